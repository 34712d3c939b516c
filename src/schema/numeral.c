#include "schema/numeral.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

/* A double tells apart all decimals of 15 digits, and 128 bits hold all integers of 38. */
enum { EXACT_DIGITS = DBL_DIG, INTEGER_DIGITS = 38, KEPT_DIGITS = 40, MOST_EXPONENT = 1 << 28 };

/* The magnitude 0.digits * 10^point. Its first and last digit are not 0. One digit past those kept
 * stands for all the rest. */
typedef struct expansion {
    char digits[KEPT_DIGITS + 2];
    size_t count, zeros; /* the zeros are yet to be added, should another digit follow */
    long point;
} expansion;

static void add_digit(expansion *self, unsigned digit, bool is_before_point) {
    if (!self->count && !digit) {
        self->point -= !is_before_point;
        return;
    }
    self->point += is_before_point;
    self->zeros += !digit;
    for (; digit && self->zeros && self->count < KEPT_DIGITS; self->zeros--)
        self->digits[self->count++] = '0';
    if (digit && self->count <= KEPT_DIGITS)
        self->digits[self->count++] = (char)('0' + digit);
}

static ortet_span take_digits(ortet_span *rest) {
    size_t count = 0;
    while (count < rest->length && (unsigned)(rest->data[count] - '0') < 10)
        count++;
    return span_take(rest, count);
}

static bool take_minus(ortet_span *rest) {
    return !span_skip(rest, "+") && span_skip(rest, "-");
}

/* False if there are no digits, or more than it holds. */
static bool small_integer(uint64_t *out, ortet_span digits) {
    *out = 0;
    for (size_t i = 0; i < digits.length && digits.length <= 18; i++)
        *out = *out * 10 + (uint64_t)(digits.data[i] - '0');
    return digits.length && digits.length <= 18;
}

static void add_digits(expansion *self, ortet_span digits, bool are_before_point) {
    for (size_t i = 0; i < digits.length; i++)
        add_digit(self, (unsigned)(digits.data[i] - '0'), are_before_point);
}

static bool is_fraction(ortet_span rest) {
    bool has_line = take_digits(&rest).length && span_skip(&rest, "/");
    span_skip_any(&rest, "0");
    return has_line && take_digits(&rest).length && !rest.length;
}

static bool divide(expansion *out, ortet_span above, ortet_span below) {
    uint64_t rest = 0, divisor = 0;
    if (!small_integer(&divisor, below) || !divisor || !above.length)
        return false;
    for (size_t i = 0; i < above.length || (rest && out->count <= KEPT_DIGITS); i++) {
        rest = rest * 10 + (i < above.length ? (uint64_t)(above.data[i] - '0') : 0);
        add_digit(out, (unsigned)(rest / divisor), i < above.length);
        rest %= divisor;
    }
    return true;
}

static bool expand(expansion *out, ortet_span rest) {
    ortet_span whole = take_digits(&rest);
    if (span_skip(&rest, "/"))
        return divide(out, whole, take_digits(&rest)) && !rest.length;
    ortet_span part = span_skip(&rest, ".") ? take_digits(&rest) : (ortet_span){"", 0};
    add_digits(out, whole, true);
    add_digits(out, part, false);
    if (span_skip(&rest, "e")) {
        bool is_down = take_minus(&rest);
        uint64_t exponent = 0;
        if (!small_integer(&exponent, take_digits(&rest)) || exponent > MOST_EXPONENT)
            return false;
        out->point += is_down ? -(long)exponent : (long)exponent;
    }
    return (whole.length || part.length) && !rest.length;
}

/* With no point in it, the text reads the same in any locale. */
static double nearest_to(const char *digits, long exponent) {
    char text[KEPT_DIGITS + 32];
    (void)snprintf(text, sizeof text, "0%se%ld", digits, exponent);
    return strtod(text, NULL);
}

static ortet_value integer_of(integer_room *room, const expansion *self, bool is_negative) {
    unsigned __int128 size = 0;
    for (size_t i = 0; self->count && i < (size_t)self->point; i++)
        size = size * 10 + (i < self->count ? (unsigned)(self->digits[i] - '0') : 0);
    uint64_t high = (uint64_t)(size >> 64), low = (uint64_t)size;
    if (size <= (uint64_t)INT64_MAX + is_negative)
        return (ortet_value){.type = ORTET_INT, .as.integer = (int64_t)(is_negative ? -low : low)};
    (void)snprintf(room->digits, sizeof room->digits, "%s%.0" PRIx64 "%016" PRIx64,
                   is_negative ? "-" : "", high, low);
    return value_of_span(ORTET_BIGINT, ortet_text(room->digits));
}

/* Moves a double off the two decimals of 15 digits that lie around a longer one. */
static double between_neighbours(double nearest, const expansion *self) {
    uint64_t head = 0;
    (void)small_integer(&head, (ortet_span){self->digits, EXACT_DIGITS});
    double ends[2];
    for (uint64_t i = 0; i < 2; i++) {
        char digits[24];
        (void)snprintf(digits, sizeof digits, "%" PRIu64, head + i);
        ends[i] = nearest_to(digits, self->point - EXACT_DIGITS);
    }
    return fmin(fmax(nearest, nextafter(ends[0], INFINITY)), nextafter(ends[1], 0));
}

void ortet__numeral_read(numeral *out, ortet_span text) {
    out->number = (ortet_value){.type = ORTET_FLOAT, .as.real = NAN};
    out->nearest = NAN;
    out->is_rough = true;
    expansion found = {0};
    bool is_negative = take_minus(&text);
    bool is_infinite = span_equals(text, "Infinity"), is_finite = expand(&found, text);
    out->is_number = is_finite || is_infinite || is_fraction(text) || span_equals(text, "NaN");
    if (is_infinite)
        out->nearest = is_negative ? -INFINITY : INFINITY;
    if (!is_finite)
        return;
    double size = nearest_to(found.digits, found.point - (long)found.count);
    out->nearest = is_negative ? -size : size;
    if (!found.count || (found.point >= (long)found.count && found.point <= INTEGER_DIGITS)) {
        out->number = integer_of(&out->room, &found, is_negative);
        out->is_rough = false;
    } else if (found.point <= EXACT_DIGITS && size >= DBL_MIN) {
        out->is_rough = found.count > EXACT_DIGITS;
        size = out->is_rough ? between_neighbours(size, &found) : size;
        out->number.as.real = is_negative ? -size : size;
    }
}
