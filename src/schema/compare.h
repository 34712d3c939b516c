/* Values as JSON Schema compares them: 1 equals 1.0, true is no number, and maps have no order.
 *
 * Values given here have passed the wire's checks, which bound their depth and so the recursion. */
#ifndef ORTET_SCHEMA_COMPARE_H
#define ORTET_SCHEMA_COMPARE_H

#include <math.h>

#include "base/value.h"

/* The work left to one check: a fixed allowance, and then one in proportion to `subject`. Once
 * either flag is set, no answer that was computed with it means anything. */
typedef struct effort {
    size_t left;
    const ortet_value *subject; /* NULL once its allowance has been added */
    unsigned depth;             /* of schemas within schemas */
    bool exhausted, out_of_memory;
} effort;

enum { STEPS_PER_SCHEMA = 4 };

static inline effort effort_for(const ortet_value *subject) {
    return (effort){.left = (size_t)1 << 20, .subject = subject};
}

bool ortet__effort_extend(effort *work, size_t steps);

static inline bool effort_spend(effort *work, size_t steps) {
    if (steps > work->left)
        return ortet__effort_extend(work, steps);
    work->left -= steps;
    return true;
}

static inline bool effort_failed(const effort *work) {
    return work->exhausted || work->out_of_memory;
}

/* Begins the work on one schema. If true, the caller takes 1 from `depth` when it is done. */
static inline bool effort_enter(effort *work) {
    enum { MOST_DEPTH = 800 };
    work->exhausted |= work->depth == MOST_DEPTH;
    if (effort_failed(work) || !effort_spend(work, STEPS_PER_SCHEMA))
        return false;
    work->depth++;
    return true;
}

static inline bool value_is_number(const ortet_value *value) {
    return value->type == ORTET_INT || value->type == ORTET_BIGINT || value->type == ORTET_FLOAT;
}

static inline bool value_is_finite(const ortet_value *value) {
    return value->type == ORTET_FLOAT ? isfinite(value->as.real) : value_is_number(value);
}

static inline bool value_is_whole_float(const ortet_value *value) {
    return value->type == ORTET_FLOAT && isfinite(value->as.real) &&
           value->as.real == trunc(value->as.real);
}

typedef struct integer_room {
    char digits[264];
} integer_room;

/* The integer that equals a whole float. A big one borrows `room`. */
ortet_value ortet__integer_of(integer_room *room, double whole);

/* The exact order of two finite numbers. */
int ortet__number_compare(const ortet_value *a, const ortet_value *b);

/* Fractions count as their shortest decimals, so 19.99 is a multiple of 0.01. `number` is finite,
 * and `divisor` above 0 and below 2^63. */
bool ortet__is_multiple(effort *work, const ortet_value *number, const ortet_value *divisor);

bool ortet__values_equal(effort *work, const ortet_value *a, const ortet_value *b);

typedef struct hashed_value {
    uint64_t hash;
    const ortet_value *value;
} hashed_value;

/* Fills `set` with every `stride`th of `items`, in the order that ortet__set_has needs. */
void ortet__set_fill(hashed_value *set, effort *work, const ortet_value *items, size_t count,
                     size_t stride);
bool ortet__set_has(effort *work, const hashed_value *set, size_t count, const ortet_value *value);

/* An item that a list has twice, or a key that a map has twice; else NULL. */
const ortet_value *ortet__find_repeat(effort *work, const ortet_value *container);

#endif
