/* Math, with V8's last digits. Most of it is V8's own ieee754.cc, by its C++ names. */

#define FROM_V8(length, name) \
    double v8_##name(double) __asm__("_ZN2v84base7ieee754" #length #name "Ed")
FROM_V8(3, cos);
FROM_V8(3, exp);
FROM_V8(3, log);
FROM_V8(3, sin);
FROM_V8(3, tan);
FROM_V8(4, acos);
FROM_V8(4, asin);
FROM_V8(4, atan);
FROM_V8(4, cbrt);
FROM_V8(4, cosh);
FROM_V8(4, log2);
FROM_V8(4, sinh);
FROM_V8(4, tanh);
FROM_V8(5, acosh);
FROM_V8(5, asinh);
FROM_V8(5, atanh);
FROM_V8(5, expm1);
FROM_V8(5, log10);
FROM_V8(5, log1p);
double v8_atan2(double, double) __asm__("_ZN2v84base7ieee7545atan2Edd");
double v8_pow(double, double) __asm__("_ZN2v84base7ieee7543powEdd");

/* Kahan's sum of the squares, scaled by the largest. */
static double scaled_length(const double *sides, int count) {
    double largest = 0, sum = 0, lost = 0;
    for (int i = 0; i < count; i++)
        largest = fabs(sides[i]) > largest ? fabs(sides[i]) : largest;
    if (isinf(largest))
        return largest;
    for (int i = 0; i < count; i++) {
        double part = largest ? sides[i] / largest : sides[i];
        double term = part * part - lost, next = sum + term;
        lost = next - sum - term;
        sum = next;
    }
    return sqrt(sum) * largest;
}

static JSValue v8_hypot(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    double *sides = js_malloc(ctx, (argc + 1) * sizeof *sides);
    int count = 0;
    while (sides && count < argc && !JS_ToFloat64(ctx, &sides[count], argv[count]))
        count++;
    JSValue length =
        sides && count == argc ? JS_NewFloat64(ctx, scaled_length(sides, argc)) : JS_EXCEPTION;
    js_free(ctx, sides);
    return length;
}
