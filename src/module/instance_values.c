/* Values on their way into and out of a plain module. */
#include <inttypes.h>
#include <stdio.h>

#include "module/instance.h"

static const char *name_of(char type) {
    static const char letters[] = "iIfFvx";
    static const char *const names[] = {"i32", "i64", "f32", "f64", "v128", "externref"};
    const char *found = type ? strchr(letters, type) : NULL;
    return found ? names[found - letters] : "ref";
}

type_text ortet__type_text(const char *parameters, const char *results) {
    buffer text = {0};
    for (int list = 0; list < 2; list++) {
        const char *types = list ? results : parameters;
        bool is_bare = list && strlen(types) == 1;
        ortet__buffer_format(&text, "%s%s", list ? " -> " : "", is_bare ? "" : "(");
        for (size_t i = 0; types[i]; i++)
            ortet__buffer_format(&text, "%s%s", i ? ", " : "", name_of(types[i]));
        buffer_add_text(&text, is_bare ? "" : ")");
    }
    type_text out;
    (void)snprintf(out.text, sizeof out.text, "%s", buffer_span(&text).data);
    ortet__buffer_free(&text);
    return out;
}

static bool to_guest(plain_value *out, const ortet_value *value, char type) {
    bool is_whole = value->type == ORTET_INT || value->type == ORTET_BOOL;
    int64_t whole = value->type == ORTET_BOOL ? value->as.boolean : value->as.integer;
    switch (type) {
    case 'i':
        out->i64 = (uint32_t)whole;
        return is_whole && whole >= INT32_MIN && whole <= UINT32_MAX;
    case 'I':
        out->i64 = whole;
        return is_whole;
    case 'f':
        out->f32 = is_whole ? (float)whole : (float)value->as.real;
        return is_whole || value->type == ORTET_FLOAT;
    case 'F':
        out->f64 = is_whole ? (double)whole : value->as.real;
        return is_whole || value->type == ORTET_FLOAT;
    case 'v':
        if (value->type != ORTET_BYTES || value->length != sizeof out->v128 || !value->as.data)
            return false;
        memcpy(out->v128, value->as.data, sizeof out->v128);
        return true;
    default:
        out->reference.is_set = value->type == ORTET_INT;
        out->reference.handle = whole;
        return value->type == ORTET_INT || value->type == ORTET_NONE;
    }
}

static ortet_status refuse(const ortet_value *value, size_t index, char type,
                           const ortet_function *function, const char *role, ortet_error *err) {
    static const char *const kinds[] = {
        "none",  "a boolean", "an integer", "an integer beyond 64 bits", "a float", "a string",
        "bytes", "a list",    "a map"};
    char number[24];
    const char *given = (size_t)value->type < COUNT_OF(kinds) ? kinds[value->type] : "unknown";
    if (value->type == ORTET_INT && snprintf(number, sizeof number, "%" PRId64, value->as.integer))
        given = number;
    return FAIL(err, ORTET_INVALID, "%s %zu of %.100s must be %s %s%s, not %s", role, index + 1,
                function->name, type == 'v' ? "a" : "an", name_of(type),
                type == 'v' ? " of 16 bytes" : "", given);
}

ortet_status ortet__values_to_guest(plain_value *out, const ortet_value *values, const char *types,
                                    const ortet_function *function, const char *role,
                                    ortet_error *err) {
    for (size_t i = 0; types[i]; i++)
        if (!to_guest(&out[i], &values[i], types[i]))
            return refuse(&values[i], i, types[i], function, role, err);
    return ORTET_OK;
}

void ortet__values_to_host(ortet_value *out, const plain_value *values, const char *types) {
    for (; *types; types++, values++, out++) {
        if (*types == 'i' || *types == 'I')
            *out =
                (ortet_value){ORTET_INT, 0, {.integer = *types == 'i' ? values->i32 : values->i64}};
        else if (*types == 'f' || *types == 'F')
            *out =
                (ortet_value){ORTET_FLOAT, 0, {.real = *types == 'f' ? values->f32 : values->f64}};
        else if (*types == 'v')
            *out = (ortet_value){ORTET_BYTES, sizeof values->v128, {.data = values->v128}};
        else
            *out = (ortet_value){values->reference.is_set ? ORTET_INT : ORTET_NONE,
                                 0,
                                 {.integer = values->reference.handle}};
    }
}
