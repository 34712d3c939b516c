#include "schema/compare.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "schema/numeral.h"

enum {
    STEPS_PER_NODE = 512,
    STEPS_PER_BYTE = 64,
    MAX_STEPS = 1 << 29,
    BYTES_PER_STEP = 32, /* of comparing or hashing */
    DECIMAL_STEPS = 200,
    FEW = 8 /* up to this many values are compared one by one */
};

bool ortet__effort_extend(effort *work, size_t steps) {
    if (work->subject) {
        uint64_t allowance = 0;
        value_walk walk;
        for (ortet__walk_start(&walk, work->subject);
             allowance < MAX_STEPS && ortet__walk_next(&walk);) {
            allowance += STEPS_PER_NODE;
            if (!value_has_items(walk.value))
                allowance += (uint64_t)walk.value->length * STEPS_PER_BYTE;
        }
        work->left += min_u64(allowance, MAX_STEPS);
        work->subject = NULL;
    }
    work->exhausted |= steps > work->left;
    work->left = work->exhausted ? 0 : work->left - steps;
    return !work->exhausted;
}

/* ---- Numbers ------------------------------------------------------------------------------- */

ortet_value ortet__integer_of(integer_room *room, double whole) {
    if (whole >= -0x1p63 && whole < 0x1p63)
        return (ortet_value){.type = ORTET_INT, .as.integer = (int64_t)whole};
    int exponent = 0;
    uint64_t mantissa = (uint64_t)ldexp(frexp(fabs(whole), &exponent), 53);
    size_t shift = (size_t)(exponent - 53);
    size_t length = (size_t)snprintf(room->digits, sizeof room->digits, "%s%" PRIx64,
                                     whole < 0 ? "-" : "", mantissa << shift % 4);
    memset(room->digits + length, '0', shift / 4);
    return value_of_span(ORTET_BIGINT, (ortet_span){room->digits, length + shift / 4});
}

static int sign_if_big(const ortet_value *integer) {
    if (integer->type != ORTET_BIGINT)
        return 0;
    return integer->as.data[0] == '-' ? -1 : 1;
}

static int compare_integers(const ortet_value *a, const ortet_value *b) {
    int sign = sign_if_big(a), other = sign_if_big(b);
    if (sign != other)
        return sign < other ? -1 : 1;
    if (!sign)
        return (a->as.integer > b->as.integer) - (a->as.integer < b->as.integer);
    if (a->length != b->length)
        return a->length < b->length ? -sign : sign;
    int order = memcmp(a->as.data, b->as.data, a->length);
    return sign * ((order > 0) - (order < 0));
}

static int compare_with_float(const ortet_value *integer, double real) {
    integer_room room;
    double below = floor(real);
    ortet_value whole = ortet__integer_of(&room, below);
    int order = compare_integers(integer, &whole);
    return order ? order : -(real > below);
}

int ortet__number_compare(const ortet_value *a, const ortet_value *b) {
    if (a->type == ORTET_FLOAT && b->type == ORTET_FLOAT)
        return (a->as.real > b->as.real) - (a->as.real < b->as.real);
    if (a->type == ORTET_FLOAT)
        return -compare_with_float(b, a->as.real);
    return b->type == ORTET_FLOAT ? compare_with_float(a, b->as.real) : compare_integers(a, b);
}

/* A magnitude: digits / 10^places. With any places, the digits do not end in 0. */
typedef struct decimal {
    uint64_t digits;
    long places;
} decimal;

static decimal decimal_of(effort *work, const ortet_value *number) {
    if (number->type == ORTET_INT) {
        uint64_t bits = (uint64_t)number->as.integer;
        return (decimal){number->as.integer < 0 ? 0 - bits : bits, 0};
    }
    double real = fabs(number->as.real);
    if (real == trunc(real))
        return (decimal){(uint64_t)real, 0};
    (void)effort_spend(work, DECIMAL_STEPS);
    char text[48];
    int precision = 13;
    do
        (void)snprintf(text, sizeof text, "%.*e", ++precision, real);
    while (precision < 16 && strtod(text, NULL) != real);
    decimal result = {0, precision};
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9')
            result.digits = result.digits * 10 + (uint64_t)(*at - '0');
    result.places -= strtol(at + 1, NULL, 10);
    for (; result.places > 0 && result.digits % 10 == 0; result.places--)
        result.digits /= 10;
    return result;
}

static uint64_t append_digit(uint64_t remainder, unsigned radix, int digit, uint64_t modulus) {
    return (uint64_t)(((unsigned __int128)remainder * radix + (unsigned)digit) % modulus);
}

bool ortet__is_multiple(effort *work, const ortet_value *number, const ortet_value *divisor) {
    integer_room room;
    ortet_value exact =
        value_is_whole_float(number) ? ortet__integer_of(&room, number->as.real) : *number;
    decimal unit = decimal_of(work, divisor), rest = {0, 0};
    if (!unit.digits) /* a schema with such a divisor is refused */
        return false;
    if (exact.type != ORTET_BIGINT)
        rest = decimal_of(work, &exact);
    else if (effort_spend(work, (size_t)exact.length * 4))
        for (size_t i = exact.as.data[0] == '-'; i < exact.length; i++)
            rest.digits = append_digit(rest.digits, 16, hex_value(exact.as.data[i]), unit.digits);
    if (rest.places > unit.places || !effort_spend(work, (size_t)unit.places))
        return false;
    for (rest.digits %= unit.digits; rest.places < unit.places; rest.places++)
        rest.digits = append_digit(rest.digits, 10, 0, unit.digits);
    return rest.digits == 0;
}

/* ---- Equality ------------------------------------------------------------------------------ */

/* Neither map has a key twice. The search starts in the same place, as the order seldom differs. */
static bool maps_equal(effort *work, const ortet_value *a, const ortet_value *b) {
    for (size_t i = 0; i < a->length; i++) {
        const ortet_value *pair = &a->as.items[2 * i], *match = NULL;
        for (size_t tried = 0; !match && tried < b->length && !work->exhausted; tried++) {
            const ortet_value *other = &b->as.items[2 * ((i + tried) % b->length)];
            if (ortet__values_equal(work, pair, other))
                match = other;
        }
        if (!match || !ortet__values_equal(work, pair + 1, match + 1))
            return false;
    }
    return true;
}

/* The number that a numeral exactly is, or else its text. It may borrow from `read`. */
static ortet_value meaning_of(numeral *read, effort *work, const ortet_value *value) {
    if (value->type != VALUE_NUMERAL)
        return *value;
    ortet__numeral_read(read,
                        effort_spend(work, value->length) ? value_span(value) : ortet_text(""));
    return read->is_rough ? value_of_span(ORTET_STRING, value_span(value)) : read->number;
}

__attribute__((noinline)) static bool numerals_equal(effort *work, const ortet_value *a,
                                                     const ortet_value *b) {
    if (a->type == ORTET_STRING || b->type == ORTET_STRING)
        return !ortet__span_compare(value_span(a), value_span(b));
    numeral read[2];
    ortet_value one = meaning_of(&read[0], work, a), other = meaning_of(&read[1], work, b);
    return ortet__values_equal(work, &one, &other);
}

bool ortet__values_equal(effort *work, const ortet_value *a, const ortet_value *b) {
    if (!effort_spend(work, 1))
        return false;
    if (a->type == VALUE_NUMERAL || b->type == VALUE_NUMERAL)
        return numerals_equal(work, a, b);
    if (a->type != b->type)
        return value_is_finite(a) && value_is_finite(b) && !ortet__number_compare(a, b);
    switch (a->type) {
    case ORTET_NONE:
        return true;
    case ORTET_BOOL:
        return a->as.boolean == b->as.boolean;
    case ORTET_INT:
        return a->as.integer == b->as.integer;
    case ORTET_FLOAT:
        return a->as.real == b->as.real || (isnan(a->as.real) && isnan(b->as.real));
    case ORTET_LIST:
        for (size_t i = 0; a->length == b->length && i < a->length; i++)
            if (!ortet__values_equal(work, &a->as.items[i], &b->as.items[i]))
                return false;
        return a->length == b->length;
    case ORTET_MAP:
        return a->length == b->length && maps_equal(work, a, b);
    default:
        return a->length == b->length && effort_spend(work, a->length / BYTES_PER_STEP) &&
               !ortet__span_compare(value_span(a), value_span(b));
    }
}

static uint64_t mix(uint64_t word, uint64_t seed) {
    return ortet__checksum(&word, sizeof word, seed);
}

static uint64_t hash_of(effort *work, const ortet_value *value);

static uint64_t hash_of_float(effort *work, const ortet_value *value) {
    if (!value_is_whole_float(value))
        return mix(isnan(value->as.real) ? 0 : (uint64_t)value->as.integer, ORTET_FLOAT);
    integer_room room;
    ortet_value integer = ortet__integer_of(&room, value->as.real);
    return hash_of(work, &integer);
}

static uint64_t hash_of_bytes(effort *work, ortet_span bytes, ortet_type type) {
    bool has_time = effort_spend(work, bytes.length / BYTES_PER_STEP);
    return has_time ? ortet__checksum(bytes.data, bytes.length, type) : 0;
}

/* A numeral equals both its number and its text, so all three must have one hash. */
__attribute__((noinline)) static uint64_t hash_of_text(effort *work, ortet_span text) {
    if (text.length && strchr("+-.0123456789", text.data[0]) && effort_spend(work, text.length)) {
        numeral read;
        ortet__numeral_read(&read, text);
        if (!read.is_rough)
            return hash_of(work, &read.number);
    }
    return hash_of_bytes(work, text, ORTET_STRING);
}

/* Values made to collide gain nothing: comparing them spends effort. */
static uint64_t hash_of(effort *work, const ortet_value *value) {
    uint64_t hash = value->type;
    if (!effort_spend(work, 2))
        return 0;
    if (value->type == VALUE_NUMERAL || value->type == ORTET_STRING)
        return hash_of_text(work, value_span(value));
    switch (value->type) {
    case ORTET_NONE:
        return hash;
    case ORTET_BOOL:
        return mix(value->as.boolean, hash);
    case ORTET_INT:
        return mix((uint64_t)value->as.integer, hash);
    case ORTET_FLOAT:
        return hash_of_float(work, value);
    case ORTET_LIST:
        for (size_t i = 0; i < value->length && !work->exhausted; i++)
            hash = mix(hash_of(work, &value->as.items[i]), hash);
        return hash;
    case ORTET_MAP:
        for (size_t i = 0; i < value->length && !work->exhausted; i++) {
            const ortet_value *pair = &value->as.items[2 * i];
            hash += mix(hash_of(work, pair), mix(hash_of(work, pair + 1), 0));
        }
        return hash;
    default:
        return hash_of_bytes(work, value_span(value), value->type);
    }
}

static int compare_hashes(const void *left, const void *right) {
    const hashed_value *a = left, *b = right;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

void ortet__set_fill(hashed_value *set, effort *work, const ortet_value *items, size_t count,
                     size_t stride) {
    for (size_t i = 0; i < count; i++)
        set[i] = (hashed_value){hash_of(work, &items[i * stride]), &items[i * stride]};
    if (effort_spend(work, count * 24))
        qsort(set, count, sizeof *set, compare_hashes);
}

bool ortet__set_has(effort *work, const hashed_value *set, size_t count, const ortet_value *value) {
    size_t low = 0, high = count;
    if (count > FEW) {
        uint64_t hash = hash_of(work, value);
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (set[middle].hash < hash)
                low = middle + 1;
            else
                high = middle;
        }
        while (high < count && set[high].hash == hash)
            high++;
    }
    for (; low < high; low++)
        if (ortet__values_equal(work, set[low].value, value))
            return true;
    return false;
}

const ortet_value *ortet__find_repeat(effort *work, const ortet_value *container) {
    const ortet_value *items = container->as.items, *repeat = NULL;
    size_t count = container->length, stride = container->type == ORTET_MAP ? 2 : 1;
    if (count <= FEW) {
        for (size_t i = 1; i < count; i++)
            for (size_t j = 0; j < i; j++)
                if (ortet__values_equal(work, &items[i * stride], &items[j * stride]))
                    return &items[i * stride];
        return NULL;
    }
    hashed_value *set = malloc(count * sizeof *set);
    if (!set) {
        work->out_of_memory = true;
        return NULL;
    }
    ortet__set_fill(set, work, items, count, stride);
    for (size_t i = 1; !repeat && i < count && !work->exhausted; i++)
        for (size_t j = i; !repeat && j > 0 && set[j - 1].hash == set[i].hash; j--)
            if (ortet__values_equal(work, set[j - 1].value, set[i].value))
                repeat = set[i].value;
    free(set);
    return repeat;
}
