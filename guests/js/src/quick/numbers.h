/* Numbers and dates, to and from text, where doubles can do it exactly. QuickJS uses big integers
 * for all numbers, and printf for dates. */

enum { EXACT_DIGITS = 15 }; /* no two decimals of so many digits are the same double */

static const double powers_of_ten[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

static inline bool is_int64(double number) {
    return fabs(number) < 0x1p63 && number == trunc(number);
}

/* The C library's fmod finds one bit at a time. */
static double remainder_of(double a, double b) {
    if (is_int64(a) && is_int64(b) && b != 0)
        return copysign((double)((int64_t)a % (int64_t)b), a);
    return fmod(a, b);
}

static double parse_decimal(const char *text, int radix, int flags) {
    const char *at = text + (*text == '-');
    int64_t whole = 0;
    int count = 0, before_point = -1;
    for (; count <= EXACT_DIGITS; at++) {
        if (is_digit(*at)) {
            whole = 10 * whole + (*at - '0');
            count++;
        } else if (*at == '.' && before_point < 0) {
            before_point = count;
        } else {
            break;
        }
    }
    if (radix != 10 || count > EXACT_DIGITS || *at == 'e' || *at == 'E')
        return js_atod(text, NULL, radix, flags, &(JSATODTempMem){0});
    double size = (double)whole / powers_of_ten[before_point < 0 ? 0 : count - before_point];
    return *text == '-' ? -size : size;
}

/* Writes the last `count` digits of `*number` before `end`, and drops them from it. */
static inline char *put_digits(char *end, uint64_t *number, int count) {
    for (; count > 0; count--, *number /= 10)
        *--end = (char)('0' + *number % 10);
    return end;
}

static JSValue decimal_text(JSContext *ctx, bool is_negative, uint64_t scaled, int places) {
    char text[2 * EXACT_DIGITS], *end = text + sizeof text;
    char *start = put_digits(end, &scaled, places);
    if (places > 0)
        *--start = '.';
    do
        start = put_digits(start, &scaled, 1);
    while (scaled > 0);
    if (is_negative)
        *--start = '-';
    return js_new_string8_len(ctx, start, (int)(end - start));
}

static JSValue format_decimal(JSContext *ctx, double number, int radix, int places, int flags) {
    double size = fabs(number);
    if (radix != 10 || !(size < powers_of_ten[EXACT_DIGITS]))
        return DECLINED;
    if (flags == JS_DTOA_FORMAT_FRAC && places <= EXACT_DIGITS) {
        /* The product is off by at most 2^-13, which matters only near a tie. */
        double scaled = size * powers_of_ten[places], rounded = rint(scaled);
        if (scaled < 0x1p40 && fabs(scaled - rounded) < 0.499)
            return decimal_text(ctx, number < 0, (uint64_t)rounded, places);
    }
    if (flags != JS_DTOA_FORMAT_FREE || size < 1e-6)
        return DECLINED;
    for (places = EXACT_DIGITS; size >= powers_of_ten[EXACT_DIGITS - places];)
        places--;
    double rounded = rint(size * powers_of_ten[places]);
    if (rounded / powers_of_ten[places] != size)
        return DECLINED;
    uint64_t scaled = (uint64_t)rounded;
    for (; places >= 4 && scaled % 10000 == 0; places -= 4)
        scaled /= 10000;
    for (; places > 0 && scaled % 10 == 0; places--)
        scaled /= 10;
    return decimal_text(ctx, number < 0, scaled, places);
}

/* `fields` go from the year to the millisecond, and count months from 0. */
static JSValue format_iso_date(JSContext *ctx, const double *fields) {
    static const uint8_t ends[] = {4, 7, 10, 13, 16, 19, 23};
    char text[] = "YYYY-MM-DDThh:mm:ss.sssZ";
    if (fields[0] < 0 || fields[0] > 9999)
        return DECLINED;
    for (int i = 0, start = 0; i < (int)sizeof ends; start = ends[i++] + 1)
        put_digits(text + ends[i], &(uint64_t){(uint64_t)fields[i] + (i == 1)}, ends[i] - start);
    return js_new_string8_len(ctx, text, sizeof text - 1);
}
