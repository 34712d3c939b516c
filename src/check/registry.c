/* The compilers of a runtime, by role and name.
 *
 * Each is a guest whose manifest lists it. One that a user adds gets a manifest made for it, and if
 * it is a program, that manifest holds the code and its guest is never loaded. */
#include <errno.h>
#include <stdlib.h>

#include "base/hostfile.h"
#include "base/value.h"
#include "base/word_list.h"
#include "check/compiler.h"
#include "runtime/catalogue.h"

static const struct {
    const char *key, *word, *usual;
} roles[] = {[ORTET_CHECKER] = {"checkers", "checker", "tsgo"},
             [ORTET_BUNDLER] = {"bundlers", "bundler", "esbuild"}};

static ortet_status check_role(const ortet_runtime *runtime, ortet_role role, ortet_error *err) {
    return runtime && (role == ORTET_CHECKER || role == ORTET_BUNDLER)
               ? ORTET_OK
               : FAIL(err, ORTET_INVALID, "the runtime is NULL, or the role is unknown");
}

/* Added compilers go in front of the installed ones, and no link changes afterwards. */
static guest *holder_of(const ortet_runtime *runtime, ortet_role role, const char *name) {
    guest *each = runtime->compilers;
    while (each && !ortet__guest_lists(each, roles[role].key, name))
        each = each->next;
    return each;
}

/* Ortet's own names stay taken where their packs are missing. */
static bool is_known(const ortet_runtime *runtime, ortet_role role, const char *name) {
    return holder_of(runtime, role, name) || !strcmp(name, roles[role].usual) ||
           (role == ORTET_CHECKER && !strcmp(name, "python"));
}

ortet_status ortet_compiler_names(ortet_value **out, ortet_runtime *runtime, ortet_role role,
                                  ortet_error *err) {
    *out = NULL;
    ortet_status status = check_role(runtime, role, err);
    if (status)
        return status;
    buffer found = {0}, list = {0};
    guest *language = NULL;
    if (role == ORTET_CHECKER && !ortet__guest_find(&language, runtime, "python", NULL))
        buffer_add_word(&found, "python");
    for (const guest *each = runtime->compilers; each; each = each->next) {
        const ortet_value *names = ortet_value_get(each->manifest, roles[role].key);
        for (size_t i = 0; names && i < names->length; i++)
            buffer_add_terminated(&found, value_span(&names->as.items[i]));
    }
    ortet__sort_words(&found, false);
    ortet__wire_words(&list, &found);
    ortet__buffer_free(&found);
    return ortet__wire_finish(out, &list, err);
}

const ortet_guest_info *ortet_compiler_guest(const ortet_runtime *runtime, size_t index) {
    for (const guest *each = runtime ? runtime->compilers : NULL; each; each = each->next)
        if (!ortet_value_get(each->manifest, "added") && index-- == 0)
            return &each->info;
    return NULL;
}

static ortet_status explain_absence(ortet_runtime *runtime, ortet_role role, const char *name,
                                    ortet_error *err) {
    ortet_role other = role == ORTET_CHECKER ? ORTET_BUNDLER : ORTET_CHECKER;
    if (!strcmp(name, roles[role].usual))
        return FAIL(err, ORTET_NO_GUEST, "%s " NEEDS_TYPESCRIPT, name);
    ortet_value *names = NULL;
    ortet_buffer listed = {0};
    ortet_status status = ortet_compiler_names(&names, runtime, role, err);
    if (!status)
        status = ortet_value_to_json(&listed, names, err);
    if (!status && is_known(runtime, other, name))
        status = FAIL(err, ORTET_INVALID, "%s is a %s, not a %s; the %s are %s", name,
                      roles[other].word, roles[role].word, roles[role].key, listed.data);
    else if (!status)
        status = FAIL(err, ORTET_INVALID, "there is no %s \"%.64s\"; the %s are %s",
                      roles[role].word, name, roles[role].key, listed.data);
    ortet_buffer_free(&listed);
    ortet_value_free(names);
    return status;
}

ortet_status ortet__compiler_find(compiler *out, ortet_runtime *runtime, ortet_role role,
                                  const char *name, ortet_error *err) {
    ortet_status status = check_role(runtime, role, err);
    if (status)
        return status;
    name = name ? name : roles[role].usual;
    *out = (compiler){name, holder_of(runtime, role, name), ortet_text("")};
    const char *language = NULL;
    if (out->target && value_field(out->target->manifest, "language", ORTET_STRING)) {
        language = value_text(out->target->manifest, "language").data;
        out->code = value_text(out->target->manifest, "code");
    } else if (!out->target && role == ORTET_CHECKER && !strcmp(name, "python")) {
        language = name;
        out->code = ortet_text(ortet__python_checker);
    }
    if (language)
        return ortet__guest_find(&out->target, runtime, language, err);
    return out->target ? ORTET_OK : explain_absence(runtime, role, name, err);
}

/* ---- Adding. */

/* Loading trusts a digest whose code is cached, so it is checked here, once. */
static ortet_status verify(char **real, const ortet_compiler *given, ortet_error *err) {
    digest wanted;
    if (!ortet__digest_parse(&wanted, ortet_text(given->sha256)))
        return FAIL(err, ORTET_INVALID, "the module of %s needs its sha256, as 64 hex digits",
                    given->name);
    ortet_span bytes = {0};
    *real = realpath(given->module, NULL);
    int failure = *real ? ortet__map_file(&bytes, *real) : errno;
    if (failure || !*real)
        return FAIL_OS(err, failure, "cannot read %.300s", given->module);
    digest actual = ortet__sha256(&bytes, 1);
    ortet__unmap_file(&bytes);
    if (memcmp(&actual, &wanted, sizeof actual) != 0)
        return FAIL(err, ORTET_BAD_GUEST, "the sha256 of %.200s is %s, not the one given",
                    given->module, ortet__digest_text(actual).text);
    return ORTET_OK;
}

static ortet_status make_guest(guest **out, const ortet_compiler *given, const char *folder,
                               const char *file, ortet_error *err) {
    ortet_value name = ortet_string(given->name), none = {0};
    ortet_value fields[] = {
        ortet_string("abi"),
        {.type = ORTET_INT, .as.integer = ORTET_ABI_VERSION},
        ortet_string("name"),
        name,
        ortet_string("added"),
        none,
        ortet_string(roles[given->role].key),
        {.type = ORTET_LIST, .length = 1, .as.items = &name},
        ortet_string("module"),
        ortet_string(file),
        ortet_string(given->module ? "module_sha256" : "language"),
        ortet_string(given->module ? given->sha256 : given->language),
        ortet_string("code"),
        given->module ? none : value_of_span(ORTET_STRING, given->code),
    };
    ortet_value map = {.type = ORTET_MAP, .length = COUNT_OF(fields) / 2, .as.items = fields};
    ortet_value *manifest = NULL;
    ortet_status status = ortet__value_copy(&manifest, &map, "the compiler", err);
    return status ? status : ortet__guest_new(out, manifest, folder, err);
}

static ortet_status make_compiler(guest **out, const ortet_runtime *runtime,
                                  const ortet_compiler *given, ortet_error *err) {
    if (!ortet__is_plain_name(ortet_text(given->name)))
        return FAIL(err, ORTET_INVALID, "a compiler needs a name of letters, digits and _-+.");
    if (!given->module == !given->language || !given->language != !given->code.length ||
        given->code.length > ORTET_VALUE_MAX_BYTES)
        return FAIL(err, ORTET_INVALID, "%s needs either a module, or a language and code",
                    given->name);
    if (given->language) {
        guest *language = NULL;
        ortet_status status = ortet__guest_find(&language, runtime, given->language, err);
        return status ? status : make_guest(out, given, "", "none", err);
    }
    char *real = NULL;
    ortet_status status = verify(&real, given, err);
    char *slash = status ? NULL : strrchr(real, '/');
    if (slash) {
        *slash = 0;
        status = make_guest(out, given, real, slash + 1, err);
    }
    free(real);
    return status;
}

ortet_status ortet_compiler_add(ortet_runtime *runtime, const ortet_compiler *compiler_given,
                                ortet_error *err) {
    ortet_compiler given;
    guest *fresh = NULL;
    ortet_status status =
        ortet__read_options(&given, sizeof given, compiler_given, "ortet_compiler", err);
    if (!status)
        status = check_role(runtime, given.role, err);
    if (!status)
        status = make_compiler(&fresh, runtime, &given, err);
    if (status || !fresh)
        return status;
    lock_take(&runtime->guard);
    bool is_taken = is_known(runtime, given.role, given.name);
    if (!is_taken) {
        fresh->next = runtime->compilers;
        runtime->compilers = fresh;
    }
    lock_release(&runtime->guard);
    if (!is_taken)
        return ORTET_OK;
    ortet__guest_free(fresh);
    return FAIL(err, ORTET_INVALID, "there is a %s named %s already", roles[given.role].word,
                given.name);
}
