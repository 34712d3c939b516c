/* Says where a value is and which rule it breaks, without showing a default that is a secret. */
#include "base/wording.h"
#include "schema/checker.h"

enum { MAX_SHOWN_STEPS = 12 };

const schema *ortet__declared_at(checker *run, const trail *path) {
    if (!path)
        return run->declared;
    (void)effort_spend(&run->work, STEPS_PER_SCHEMA);
    const schema *shape = ortet__schema_shape(ortet__declared_at(run, path->before),
                                              path->key ? KIND_OBJECT : KIND_ARRAY);
    if (!shape)
        return NULL;
    if (!path->key)
        return path->index < shape->prefix.count ? shape->prefix.items[path->index] : shape->items;
    const schema_member *member = path->key->type == ORTET_STRING
                                      ? ortet__schema_property(shape, value_span(path->key))
                                      : NULL;
    if (member)
        return member->rule;
    return shape->patterns.count ? NULL : shape->additional;
}

static void show_path(buffer *out, const trail *path, unsigned steps) {
    if (steps == MAX_SHOWN_STEPS) {
        buffer_add_text(out, "...");
        return;
    }
    if (path->before)
        show_path(out, path->before, steps + 1);
    if (!path->key) {
        ortet__buffer_format(out, "[%zu]", path->index);
    } else if (path->key->type == ORTET_STRING) {
        ortet__show_key(out, value_span(path->key), !path->before);
    } else {
        buffer_add_u8(out, '[');
        ortet__show(out, path->key, BRIEFLY, AS_JSON);
        buffer_add_u8(out, ']');
    }
}

/* True if the argument holds a default that is not to be shown, as it does once that is filled in.
 */
static bool holds_secret(checker *run, const ortet_value *pair) {
    const schema *declared = ortet__declared_at(run, &(trail){NULL, pair, 0});
    return ortet__schema_hides_default(declared) &&
           ortet__values_equal(&run->work, declared->fallback, pair + 1);
}

const trail *ortet__secret_on(checker *run, const trail *path) {
    if (run->absent && ortet__schema_hides_default(ortet__declared_at(run, run->absent)))
        return run->absent;
    while (path && path->before)
        path = path->before;
    for (size_t i = 0; path && run->args->type == ORTET_MAP && i < run->args->length; i++)
        if (path->key == &run->args->as.items[2 * i])
            return holds_secret(run, path->key) ? path : NULL;
    return NULL;
}

static void show_arguments(checker *run, buffer *out) {
    enum { MOST_SHOWN = BRIEFLY / 4 }; /* more than can fit */
    ortet_value pairs[2 * MOST_SHOWN], shown = *run->args;
    if (shown.type == ORTET_MAP) {
        shown = (ortet_value){ORTET_MAP, 0, {.items = pairs}};
        for (size_t i = 0; i < run->args->length && shown.length < MOST_SHOWN; i++)
            if (!holds_secret(run, &run->args->as.items[2 * i]))
                memcpy(&pairs[2 * (size_t)shown.length++], &run->args->as.items[2 * i],
                       2 * sizeof *pairs);
    }
    ortet__show(out, &shown, BRIEFLY, AS_JSON);
}

buffer *ortet__begin_reason(checker *run, const ortet_value *value, const trail *path) {
    buffer *out = run->why;
    if (!out)
        return NULL;
    const trail *secret = ortet__secret_on(run, path);
    if (secret) {
        show_path(out, secret, 0);
        buffer_add_text(out, secret == path ? " has its default, but must "
                                            : " has its default, but a part of that must ");
        return out;
    }
    if (path)
        show_path(out, path, 0);
    buffer_add_text(out, path ? " is " : "the arguments are ");
    if (!path)
        show_arguments(run, out);
    else if (value)
        ortet__show(out, value, BRIEFLY, AS_JSON);
    else
        buffer_add_text(out, "missing");
    buffer_add_text(out, ", but must ");
    return out;
}

void ortet__name_rule(const checker *run, const schema *node, keyword key) {
    if (!node->is_policy)
        return;
    ortet__buffer_format(run->why, " (rule %s%s%s)", node->place, key < KEY_COUNT ? "." : "",
                         key < KEY_COUNT ? ortet__keywords[key].name : "");
}
