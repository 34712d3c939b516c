/* What the tests of schemas and policies share. */
#ifndef ORTET_TESTS_POLICY_SUPPORT_H
#define ORTET_TESTS_POLICY_SUPPORT_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/value.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static inline void expect_within(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_msg("<%s> lacks <%s>", text ? text : "", part);
}

static inline void expect_without(const char *text, const char *part) {
    if (!text || strstr(text, part))
        fail_msg("<%s> has <%s>", text ? text : "", part);
}

/* JSON with ' for ", or NULL. What JSON lacks is written as a string: '@nan', '@inf', '@-inf',
 * '@bytes' and '@1' for an integer key; '@a' becomes 'a', to give a map that key twice. */
static inline ortet_value *value_of(const char *text) {
    if (!text)
        return NULL;
    buffer json = {0};
    for (; *text; text++)
        buffer_add_u8(&json, (uint8_t)(*text == '\'' ? '"' : *text));
    ortet_value *value = NULL;
    ortet_error err;
    if (ortet_value_from_json(&value, buffer_span(&json), &err))
        fail_msg("%s: %s", json.data, err.message);
    ortet__buffer_free(&json);
    value_walk walk;
    for (ortet__walk_start(&walk, value); value && ortet__walk_next(&walk);) {
        ortet_value *node = (ortet_value *)walk.value;
        if (node->type != ORTET_STRING || node->as.data[0] != '@')
            continue;
        const char *name = node->as.data + 1;
        if (!strcmp(name, "bytes"))
            node->type = ORTET_BYTES;
        else if (!strcmp(name, "1"))
            *node = (ortet_value){.type = ORTET_INT, .as.integer = 1};
        else if (!strcmp(name, "a"))
            *node = ortet_string(name);
        else
            *node = (ortet_value){.type = ORTET_FLOAT, .as.real = strtod(name, NULL)};
    }
    return value;
}

#endif
