#include "config.h"

#include <sys/types.h>
#include <unistd.h>

#include <errno.h>
#include <stdio.h>

#include "shell.h"

#include "bash_request.h"
#include "builtins/common.h"
#include "json.h"

static const char *const defaults[][2] = {{"HOME", "/home/user"},
                                          {"LANG", "C.UTF-8"},
                                          {"PATH", "/usr/local/bin:/usr/bin:/bin"},
                                          {"SHELL", "/bin/bash"},
                                          {"USER", "user"}};
enum { DEFAULT_COUNT = sizeof defaults / sizeof *defaults };

/* The names that the host has set, to be unset when it no longer does. */
static WORD_LIST *host_names;

static char *setting(const char *name, const char *value) {
    char *text = xmalloc(strlen(name) + strlen(value) + 2);
    (void)sprintf(text, "%s=%s", name, value);
    return text;
}

char **first_environment(const uint8_t *request) {
    const uint8_t *env = wire_find(request, "env"), *at = env;
    uint32_t count = env ? wire_next(&at).count : 0, used = 0;
    char **list = strvec_create(DEFAULT_COUNT + (int)count + 1);
    for (int i = 0; i < DEFAULT_COUNT; i++)
        if (!env || !wire_find(env, defaults[i][0]))
            list[used++] = setting(defaults[i][0], defaults[i][1]);
    for (; count > 0; count--) {
        const char *name = wire_next(&at).as.data;
        list[used++] = setting(name, wire_next(&at).as.data);
    }
    list[used] = NULL;
    return list;
}

static void export_variable(const char *name, const char *value) {
    SHELL_VAR *variable = legal_identifier(name) ? bind_variable(name, (char *)value, 0) : NULL;
    if (variable) {
        set_auto_export(variable);
        stupidly_hack_special_variables((char *)name);
    }
}

static void set_environment(const uint8_t *env) {
    for (WORD_LIST *each = host_names; each; each = each->next) {
        if (wire_find(env, each->word->word))
            continue;
        unbind_variable(each->word->word);
        stupidly_hack_special_variables(each->word->word);
        for (int i = 0; i < DEFAULT_COUNT; i++)
            if (strcmp(defaults[i][0], each->word->word) == 0)
                export_variable(defaults[i][0], defaults[i][1]);
    }
    dispose_words(host_names);
    host_names = NULL;
    for (uint32_t count = wire_next(&env).count; count > 0; count--) {
        const char *name = wire_next(&env).as.data;
        export_variable(name, wire_next(&env).as.data);
        host_names = make_word_list(make_bare_word(name), host_names);
    }
    array_needs_making = 1;
}

static _Noreturn void refuse(const char *what, const char *why) {
    (void)fprintf(stderr, "bash: %s: %s\n", what, why);
    sh_exit(EX_BADUSAGE);
}

/* Strings and bytes as they are, nothing for None, and anything else as JSON. */
static char *text_of(const uint8_t **at, const char *name) {
    wire_writer text = {0};
    if (**at == ORTET_WIRE_STRING || **at == ORTET_WIRE_BYTES || **at == ORTET_WIRE_NONE) {
        wire_item item = wire_next(at);
        if (item.count && memchr(item.as.data, 0, item.count))
            refuse(name, "a variable cannot hold a NUL byte");
        wire_append(&text, item.as.data, item.count);
    } else {
        json_write(&text, at);
    }
    wire_put_tag(&text, 0);
    if (text.failed)
        refuse(name, strerror(ENOMEM));
    return (char *)text.data;
}

/* A list becomes an array, and a map an associative one. */
static void set_input(char *name, const uint8_t **at) {
    SHELL_VAR *old = legal_identifier(name) ? find_variable_noref(name) : NULL;
    if (!legal_identifier(name) || (old && (readonly_p(old) || noassign_p(old))))
        refuse(name, old ? "readonly variable" : "not a valid identifier");
    if (old && (array_p(old) || assoc_p(old) || integer_p(old) || nameref_p(old) ||
                **at == ORTET_WIRE_LIST || **at == ORTET_WIRE_MAP))
        unbind_variable_noref(name);
    if (**at != ORTET_WIRE_LIST && **at != ORTET_WIRE_MAP) {
        char *value = text_of(at, name);
        bind_variable(name, value, 0);
        free(value);
        stupidly_hack_special_variables(name);
        return;
    }
    wire_item all = wire_next(at);
    int is_map = all.tag == ORTET_WIRE_MAP;
    SHELL_VAR *variable = is_map ? make_new_assoc_variable(name) : make_new_array_variable(name);
    for (uint32_t i = 0; i < all.count; i++) {
        char *key = is_map ? text_of(at, name) : NULL, *value = text_of(at, name);
        if (is_map)
            assoc_insert(assoc_cell(variable), key, value); /* takes the key */
        else
            array_insert(array_cell(variable), i, value);
        free(value);
    }
}

static void set_arguments(const uint8_t *at) {
    WORD_LIST *list = NULL;
    for (uint32_t count = wire_next(&at).count; count > 0; count--)
        list = make_word_list(make_bare_word(wire_next(&at).as.data), list);
    list = REVERSE_LIST(list, WORD_LIST *);
    remember_args(list, 1);
    dispose_words(list);
}

static void set_name(const char *name) {
    if (strcmp(dollar_vars[0], name) != 0) {
        free(dollar_vars[0]);
        dollar_vars[0] = savestring(name);
    }
    /* As in a script, which may compare the two to learn that it is not being sourced. */
    SHELL_VAR *sources = find_variable("BASH_SOURCE");
    if (sources && array_p(sources))
        array_insert(array_cell(sources), 0, (char *)name);
}

/* Drops what an editor on Windows adds: a byte order mark, and a CR if every line ends in one. */
static char *clean_code(char *code) {
    code += strncmp(code, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    for (const char *end = strchr(code, '\n'); end; end = strchr(end + 1, '\n'))
        if (end == code || end[-1] != '\r')
            return code;
    char *to = code;
    for (const char *from = code; *from; from++)
        if (from[0] != '\r' || from[1] != '\n')
            *to++ = *from;
    *to = '\0';
    return code;
}

char *apply_request(uint8_t *request) {
    const uint8_t *at = wire_find(request, "env");
    if (at)
        set_environment(at);
    if ((at = wire_find(request, "args")))
        set_arguments(at);
    at = wire_find(request, "name");
    set_name(at ? wire_next(&at).as.data : "bash");
    at = wire_find(request, "inputs");
    for (uint32_t count = at ? wire_next(&at).count : 0; count > 0; count--) {
        const char *name = wire_next(&at).as.data;
        set_input((char *)name, &at);
    }
    at = wire_find(request, "code");
    wire_item code = wire_next(&at);
    if (strlen(code.as.data) != code.count)
        refuse("-c", "a script cannot hold a NUL byte");
    return clean_code((char *)code.as.data);
}
