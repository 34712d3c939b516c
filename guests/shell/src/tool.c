/* `tool NAME --argument value`: calls a tool of the host and prints its result as JSON. */
#include <assert.h>
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <locale.h>
#include <stdio.h>

#include <yyjson.h>

#include "gate.h"

enum { FAILED = 1, WRONG_USE = 2 };

static const char usage[] =
    "usage: tool NAME [--ARGUMENT VALUE | --ARGUMENT=VALUE | VALUE]...\n"
    "       tool NAME --json OBJECT    all arguments at once; - reads standard input\n"
    "       tool [NAME] --help         list the tools, or show one\n"
    "       tool --search WORD...      show the tools that match best\n"
    "A value is text where the tool takes text, and otherwise JSON. Repeat an argument\n"
    "to make a list. The result is printed as JSON.\n";

/* ---- Types, as the tool's signature spells them: "(name: str, limit: int = 5) -> ...". */

/* The next ',' or ')' outside brackets and strings. */
static const char *end_of_parameter(const char *at) {
    for (int depth = 0; *at && (depth > 0 || (*at != ',' && *at != ')')); at++) {
        depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
        if (*at == '"')
            for (at++; at[0] != '"' && at[0] && at[1]; at++)
                at += *at == '\\';
    }
    return at;
}

static bool starts_with_word(const char *text, const char *word) {
    size_t length = strlen(word);
    return strncmp(text, word, length) == 0 && !isalnum(text[length]) && text[length] != '_';
}

/* The type of the parameter with that name or, without a name, at that position. NULL if there is
 * none; `*args` and `**kwargs` take what no other does. */
static const char *type_of(const char *signature, const char *name, int position) {
    for (const char *at = signature; *at == '(' || *at == ','; at = end_of_parameter(at)) {
        at += 1 + (at[1] == ' ');
        const char *colon = at + strcspn(at, ":,)");
        bool matches = name ? starts_with_word(at, name) : position-- == 0 || *at == '*';
        if (*colon == ':' && (matches || strncmp(at, "**", 2) == 0))
            return colon + 2;
    }
    return NULL;
}

static bool is_text(const char *type) {
    return starts_with_word(type, "str") || strncmp(type, "Literal[\"", 9) == 0;
}

/* ---- Values. */

static void put_big_integer(wire_writer *out, const char *decimal) {
    size_t room = strlen(decimal), used = 0;
    char *hex = calloc(room + 1, 1) ?: (err(FAILED, NULL), NULL), *end = hex + room;
    for (const char *digit = decimal + (*decimal == '-'); *digit; digit++) {
        int carry = *digit - '0';
        for (size_t i = 1; i <= used || carry; i++, carry /= 16) {
            carry += end[-i] * 10;
            end[-i] = (char)(carry % 16);
            used = i > used ? i : used;
        }
    }
    for (size_t i = 1; i <= used; i++)
        end[-i] = "0123456789abcdef"[(int)end[-i]];
    if (*decimal == '-')
        end[-++used] = '-';
    wire_put_span(out, ORTET_WIRE_BIGINT, end - used, used);
    free(hex);
}

static void put_number(wire_writer *out, const char *text) {
    errno = 0;
    int64_t whole = strtoll(text, NULL, 10);
    if (strpbrk(text, ".eE"))
        wire_put_float(out, strtod(text, NULL));
    else if (errno == ERANGE)
        put_big_integer(out, text);
    else
        wire_put_int(out, whole);
}

/* */
static void put_json(wire_writer *out, yyjson_val *value, unsigned depth) {
    if (depth > ORTET_VALUE_MAX_DEPTH)
        errx(WRONG_USE, "a value is nested more than %u deep", ORTET_VALUE_MAX_DEPTH);
    yyjson_val *item = NULL;
    if (yyjson_is_arr(value)) {
        wire_put_count(out, ORTET_WIRE_LIST, yyjson_arr_size(value));
        for (yyjson_arr_iter each = yyjson_arr_iter_with(value);
             (item = yyjson_arr_iter_next(&each));)
            put_json(out, item, depth + 1);
    } else if (yyjson_is_obj(value)) {
        wire_put_count(out, ORTET_WIRE_MAP, yyjson_obj_size(value));
        for (yyjson_obj_iter each = yyjson_obj_iter_with(value);
             (item = yyjson_obj_iter_next(&each));) {
            put_json(out, item, depth + 1);
            put_json(out, yyjson_obj_iter_get_val(item), depth + 1);
        }
    } else if (yyjson_is_str(value)) {
        wire_put_span(out, ORTET_WIRE_STRING, yyjson_get_str(value), yyjson_get_len(value));
    } else if (yyjson_is_raw(value)) {
        put_number(out, yyjson_get_raw(value));
    } else {
        wire_put_tag(out, yyjson_is_null(value)   ? ORTET_WIRE_NONE
                          : yyjson_is_true(value) ? ORTET_WIRE_TRUE
                                                  : ORTET_WIRE_FALSE);
    }
}

/* NULL if it is no JSON. The document is kept until the command ends. */
static yyjson_val *parse(const char *text) {
    return yyjson_doc_get_root(yyjson_read(text, strlen(text), YYJSON_READ_NUMBER_AS_RAW));
}

static void put_value(wire_writer *out, const char *text, const char *type) {
    yyjson_val *json = type && is_text(type) ? NULL : parse(text);
    if (type && starts_with_word(type, "bytes"))
        wire_put_span(out, ORTET_WIRE_BYTES, text, strlen(text));
    else if (json)
        put_json(out, json, 0);
    else if (mbstowcs(NULL, text, 0) == (size_t)-1)
        errx(WRONG_USE, "an argument is not UTF-8");
    else
        wire_put_string(out, text);
}

/* ---- Arguments. */

typedef struct argument {
    const char *name; /* NULL if it is positional */
    const char *text;
    bool is_taken;
} argument;

static int split_arguments(argument *out, char **words, const char *signature) {
    int count = 0;
    for (bool has_options = true; *words; words++) {
        if (!has_options || strncmp(*words, "--", 2) != 0) {
            out[count++] = (argument){.text = *words};
            continue;
        }
        char *name = *words + 2, *equals = strchr(name, '=');
        if (!*name) {
            has_options = false;
            continue;
        }
        if (equals)
            *equals = '\0';
        char *plain = strdup(name) ?: name;
        for (char *dash = strchr(plain, '-'); dash; dash = strchr(dash, '-'))
            *dash = '_';
        const char *type = type_of(signature, plain, 0), *next = words[1];
        bool is_flag = type && starts_with_word(type, "bool");
        bool has_value = next && (!is_flag || !strcmp(next, "true") || !strcmp(next, "false"));
        if (!equals && !has_value && !is_flag)
            errx(WRONG_USE, "--%s needs a value", name);
        const char *text = equals ? equals + 1 : has_value ? *++words : "true";
        out[count++] = (argument){strstr(signature, plain) ? plain : name, text, false};
    }
    return count;
}

/* Puts the value of `first`, together with those of later arguments of its name. */
static void put_named(wire_writer *out, argument *first, const argument *end, const char *type) {
    wire_writer items = {0};
    uint32_t count = 0;
    bool is_list = type && starts_with_word(type, "list");
    assert(first->name);
    for (argument *each = first; each < end; each++)
        if (each->name && strcmp(each->name, first->name) == 0) {
            put_value(&items, each->text, is_list ? type + strlen("list[") : type);
            each->is_taken = true;
            count++;
        }
    if (count == 1 && (!is_list || yyjson_is_arr(parse(first->text)))) {
        put_value(out, first->text, type);
    } else {
        wire_put_count(out, ORTET_WIRE_LIST, count);
        wire_append(out, items.data, items.length);
    }
    free(items.data);
}

static void put_object(wire_writer *out, const char *text) {
    wire_writer input = {0};
    if (strcmp(text, "-") == 0 && !append_file(&input, "-"))
        err(WRONG_USE, "standard input");
    yyjson_val *json = parse(input.data ? text_end(&input) : text);
    if (!yyjson_is_obj(json))
        errx(WRONG_USE, "--json needs a JSON object");
    put_json(out, json, 0);
    free(input.data);
}

/* Puts the value of "args", and then "positional" with its own. */
static void put_arguments(wire_writer *out, argument *all, int count, const char *signature) {
    wire_writer named = {0}, positional = {0};
    int named_count = 0, positional_count = 0;
    bool is_object = count == 1 && all->name && strcmp(all->name, "json") == 0 &&
                     !strstr(signature, "(json:") && !strstr(signature, " json:");
    for (argument *each = all; each < all + count && !is_object; each++) {
        if (!each->name) {
            put_value(&positional, each->text, type_of(signature, NULL, positional_count++));
        } else if (!each->is_taken) {
            put_value(&named, each->name, "str");
            put_named(&named, each, all + count, type_of(signature, each->name, 0));
            named_count++;
        }
    }
    if (is_object)
        put_object(out, all->text);
    else
        wire_put_count(out, ORTET_WIRE_MAP, named_count);
    wire_append(out, named.data, named.length);
    wire_put_string(out, "positional");
    wire_put_count(out, ORTET_WIRE_LIST, positional_count);
    wire_append(out, positional.data, positional.length);
    out->failed |= named.failed || positional.failed;
}

/* ---- The command. */

static const uint8_t *checked(answer reply, const char *name) {
    if (!reply.value)
        errx(FAILED, "%s: %s: %s", name, reply.type, reply.message);
    return reply.value;
}

/* The signature of the tool, or "" if it is not listed. `shows` prints it, or all without a name.
 */
static const char *look_up(const char *name, bool shows) {
    wire_writer request = {0};
    wire_put_count(&request, ORTET_WIRE_MAP, 1);
    wire_put_string(&request, "kind");
    wire_put_string(&request, "tools");
    const uint8_t *at = checked(gate_call(&request, -1), "--help");
    for (uint32_t left = wire_next(&at).count; left > 0; left--, wire_skip(&at)) {
        const char *about = text_field(at, "description");
        if (name && strcmp(name, text_field(at, "name")) != 0)
            continue;
        if (shows)
            printf("%s%s%s%s\n", text_field(at, "name"), text_field(at, "signature"),
                   *about ? "\n    " : "", about);
        if (name)
            return text_field(at, "signature");
    }
    return "";
}

static void search(char **words) {
    wire_writer query = {0}, request = {0};
    for (; *words; words++) {
        wire_append(&query, *words, strlen(*words));
        wire_append(&query, " ", words[1] != NULL);
    }
    wire_put_count(&request, ORTET_WIRE_MAP, 2);
    wire_put_string(&request, "kind");
    wire_put_string(&request, "search");
    wire_put_string(&request, "positional");
    wire_put_count(&request, ORTET_WIRE_LIST, 1);
    put_value(&request, text_end(&query), "str");
    const uint8_t *at = checked(gate_call(&request, -1), "--search");
    uint32_t left = wire_next(&at).count;
    if (!left)
        errx(FAILED, "no tool matches");
    for (; left > 0; left--, wire_skip(&at)) {
        puts(text_field(at, "signature"));
        for (const char *line = text_field(at, "description"); *line; line += *line == '\n') {
            int length = (int)strcspn(line, "\n");
            printf("    %.*s\n", length, line);
            line += length;
        }
    }
}

static void call(const char *name, char **words, int word_count) {
    const char *signature = look_up(name, false);
    argument *all = calloc(word_count + 1, sizeof *all) ?: (err(FAILED, NULL), NULL);
    wire_writer request = {0}, json = {0};
    wire_put_count(&request, ORTET_WIRE_MAP, 4);
    wire_put_string(&request, "kind");
    wire_put_string(&request, "tool");
    wire_put_string(&request, "name");
    put_value(&request, name, "str");
    wire_put_string(&request, "args");
    put_arguments(&request, all, split_arguments(all, words, signature), signature);
    const uint8_t *value = checked(gate_call(&request, -1), name);
    json_write(&json, &value);
    puts(text_end(&json));
    free(all);
}

int main(int argc, char **argv) {
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    if (argc > 1 && strcmp(argv[1], "--search") == 0) {
        if (argc == 2)
            errx(WRONG_USE, "--search needs some words");
        search(argv + 2);
    } else if (argc == 1 || argv[1][0] == '-') {
        if (argc > 1 && strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0)
            errx(WRONG_USE, "unknown option %s\n%s", argv[1], usage);
        printf("%s\n", usage);
        look_up(NULL, true);
    } else if (argc == 3 && strcmp(argv[2], "--help") == 0) {
        if (!*look_up(argv[1], true))
            errx(FAILED, "%s: ToolNotFound: there is no such tool", argv[1]);
    } else {
        call(argv[1], argv + 2, argc - 2);
    }
    if (fflush(stdout) != 0)
        err(FAILED, "standard output");
    return 0;
}
