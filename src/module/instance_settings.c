/* From a caller's options to where an instance's imports lead. */
#include <stdlib.h>

#include "base/text.h"
#include "base/value.h"
#include "module/instance.h"

enum { MOST_WORD_BYTES = 1 << 20, MOST_LISTED_BYTES = 250 };

static const struct {
    const char *name, *parameters, *results;
} store_functions[] = {[STORE_GET] = {"get", "ii", "I"},
                       [STORE_PUT] = {"put", "iiii", "i"},
                       [STORE_LIST] = {"list", "ii", "I"}};

typedef struct linking {
    const ortet_module *module;
    const ortet_instance_options *given;
    bool has_store;
    buffer missing;
    size_t unlisted;
    const char *hint;
} linking;

static ortet_status check_type(const ortet_function *declared, const char *parameters,
                               const char *results, ortet_error *err) {
    parameters = parameters ? parameters : declared->parameters;
    results = results ? results : declared->results;
    if (!strcmp(parameters, declared->parameters) && !strcmp(results, declared->results))
        return ORTET_OK;
    return FAIL(err, ORTET_BAD_IMPORT, "the module imports %.64s.%.64s as %s, but it is %s",
                declared->module, declared->name,
                ortet__type_text(declared->parameters, declared->results).text,
                ortet__type_text(parameters, results).text);
}

static ortet_status bind_to_host(binding *out, const linking *self, const ortet_function *wanted,
                                 ortet_error *err) {
    for (size_t i = 0; i < self->given->import_count; i++) {
        ortet_import each;
        ortet_status status =
            ortet__read_options(&each, sizeof each, self->given->imports[i], "ortet_import", err);
        if (status)
            return status;
        if (!each.module || !each.name || !each.call)
            return FAIL(err, ORTET_INVALID, "an import needs a module, a name and a function");
        if (!strcmp(each.name, wanted->name) && !strcmp(each.module, wanted->module)) {
            *out = (binding){.kind = BOUND_TO_HOST, .call = each.call, .user = each.user};
            return check_type(wanted, each.parameters, each.results, err);
        }
    }
    return ORTET_OK;
}

static ortet_status bind_to_store(binding *out, linking *self, const ortet_function *wanted,
                                  ortet_error *err) {
    store_verb verb = STORE_GET;
    while (verb < STORE_LIST && strcmp(wanted->name, store_functions[verb].name) != 0)
        verb++;
    if (strcmp(wanted->name, store_functions[verb].name) != 0)
        return ORTET_OK;
    const char *served = self->given->store_module ? self->given->store_module : "ortet";
    bool is_served = !strcmp(wanted->module, served);
    if (!is_served || !self->has_store) {
        if (is_served || self->has_store)
            self->hint =
                is_served ? "; give it a store" : "; store_module says where a store is served";
        return ORTET_OK;
    }
    *out = (binding){.kind = BOUND_TO_STORE, .verb = verb};
    if (verb != STORE_PUT && !self->module->alloc)
        return FAIL(err, ORTET_NO_ALLOC,
                    "the module imports %.64s.%s, but does not export alloc(i32) -> i32, which "
                    "gives the memory for its results",
                    wanted->module, wanted->name);
    return check_type(wanted, store_functions[verb].parameters, store_functions[verb].results, err);
}

/* `out` holds the parent's binding, or zeros. */
static ortet_status bind(binding *out, linking *self, const plain_function *function,
                         ortet_error *err) {
    const ortet_function *wanted = &function->shown;
    const import *system_call = self->module->system_calls[function->index];
    ortet_status status = bind_to_host(out, self, wanted, err);
    if (out->kind == BOUND_TO_WASI && self->given->no_wasi)
        out->kind = 0;
    if (status || out->kind)
        return status;
    if (system_call && !self->given->no_wasi) {
        out->kind = BOUND_TO_WASI;
        return check_type(wanted, system_call->parameters, system_call->has_result ? "i" : "", err);
    }
    if (system_call)
        self->hint = "; WASI was declined";
    status = bind_to_store(out, self, wanted, err);
    if (!out->kind && self->missing.length > MOST_LISTED_BYTES)
        self->unlisted++;
    else if (!out->kind)
        ortet__buffer_format(&self->missing, "%s%.64s.%.64s", self->missing.length ? ", " : "",
                             wanted->module, wanted->name);
    return status;
}

static ortet_status bind_all(binding *bindings, linking *self, ortet_error *err) {
    const plain_shape *shape = &self->module->shape;
    ortet_status status = ORTET_OK;
    for (uint32_t i = 0; i < shape->import_count && !status; i++)
        status = bind(&bindings[i], self, &shape->imports[i], err);
    if (self->unlisted)
        ortet__buffer_format(&self->missing, " and %zu more", self->unlisted);
    if (!status && self->missing.failed)
        status = FAIL_NOMEM(err);
    else if (!status && self->missing.length)
        status =
            FAIL(err, ORTET_BAD_IMPORT, "missing import: %s%s", self->missing.data, self->hint);
    ortet__buffer_free(&self->missing);
    return status;
}

/* The name and the arguments each replace their own part of `inherited`. */
static ortet_status read_words(buffer *out, ortet_span inherited, const char *name,
                               const ortet_value *args, ortet_error *err) {
    if (args && (args->type != ORTET_LIST || (args->length && !args->as.items)))
        return FAIL(err, ORTET_INVALID, "args must be a list of strings");
    ortet_span first = span_take(&inherited, strlen(inherited.data) + 1);
    buffer_add_word(out, name ? name : first.data);
    if (!args)
        buffer_add_span(out, inherited);
    for (size_t i = 0; args && i < args->length; i++) {
        const ortet_value *each = &args->as.items[i];
        bool is_text = each->type == ORTET_STRING || each->type == ORTET_BYTES;
        if (!is_text || memchr(value_span(each).data, 0, each->length))
            return FAIL(err, ORTET_INVALID, "args must be a list of strings that hold no NUL");
        if (out->length + each->length >= MOST_WORD_BYTES)
            return FAIL(err, ORTET_LIMIT, "args are larger than 1 MiB");
        buffer_add_terminated(out, value_span(each));
    }
    return out->failed ? FAIL_NOMEM(err) : ORTET_OK;
}

ortet_status ortet__instance_settings_derive(instance_settings *out, const ortet_module *module,
                                             const instance_settings *parent,
                                             const ortet_instance_options *given, bool has_store,
                                             ortet_error *err) {
    *out = parent ? *parent : (instance_settings){0};
    out->bindings = NULL;
    out->words = (buffer){0};
#define OVERRIDE(field) out->field = given->field ? given->field : out->field
    OVERRIDE(on_input);
    OVERRIDE(on_output);
    OVERRIDE(stream_all);
    OVERRIDE(should_stop);
    OVERRIDE(user);
#undef OVERRIDE
    bool has_words = parent && parent->words.length;
    ortet_span words =
        has_words ? buffer_span(&parent->words) : (ortet_span){"module", sizeof "module"};
    ortet_status status = read_words(&out->words, words, given->name, given->args, err);
    if (status)
        return status;

    const plain_shape *shape = &module->shape;
    if (shape->unlinkable.length)
        return FAIL(err, ORTET_BAD_IMPORT, "missing import: %s", shape->unlinkable.data);
    if (given->import_count && !given->imports)
        return FAIL(err, ORTET_INVALID, "the imports have a count but are NULL");
    if (!shape->import_count)
        return ORTET_OK;
    out->bindings = calloc(shape->import_count, sizeof *out->bindings);
    if (!out->bindings)
        return FAIL_NOMEM(err);
    if (parent && parent->bindings)
        memcpy(out->bindings, parent->bindings, shape->import_count * sizeof *out->bindings);
    return bind_all(out->bindings, &(linking){module, given, has_store, .hint = ""}, err);
}

void ortet__instance_settings_release(instance_settings *self) {
    free(self->bindings);
    ortet__buffer_free(&self->words);
}
