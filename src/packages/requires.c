#include "packages/requires.h"

#include <ctype.h>

#include "base/text.h"

enum { PARTS = 4 };

#define SPACES " \t\n\v\f\r"

typedef struct release {
    uint32_t parts[PARTS];
    size_t count;
} release;

static bool is_at_digit(const ortet_span *in) {
    return in->length && isdigit((unsigned char)*in->data);
}

/* It takes a last dot too. */
static release take_release(ortet_span *in) {
    release found = {0};
    for (bool more = true; more && is_at_digit(in) && found.count < PARTS;
         more = span_skip(in, ".")) {
        uint32_t *part = &found.parts[found.count++];
        while (is_at_digit(in))
            *part = (*part > UINT16_MAX ? UINT16_MAX : *part * 10) +
                    (uint32_t)(*span_take(in, 1).data - '0');
    }
    return found;
}

static int compare(const release *ours, const release *named, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ours->parts[i] != named->parts[i])
            return ours->parts[i] < named->parts[i] ? -1 : 1;
    return 0;
}

ortet_span ortet__required_python(ortet_span metadata) {
    while (metadata.length) {
        ortet_span line = span_take_line(&metadata);
        (void)span_drop_end(&line, "\r");
        if (!line.length)
            break;
        if (span_skip(&line, "requires-python:"))
            return span_trim(line, SPACES);
    }
    return ortet_text("");
}

/* Takes one specifier, up to any ending such as "rc1". False if there is none. */
static bool judge(python_fit *out, const release *ours, ortet_span *in) {
    enum { BELOW = 1, SAME = 2, ABOVE = 4, COMPATIBLE = 8 };
    static const struct {
        const char *sign;
        unsigned allowed;
    } signs[] = {{"===", SAME},        {"==", SAME},         {"!=", BELOW | ABOVE},
                 {"<=", BELOW | SAME}, {">=", SAME | ABOVE}, {"~=", SAME | ABOVE | COMPATIBLE},
                 {"<", BELOW},         {">", ABOVE}};
    unsigned allowed = 0;
    for (size_t i = 0; i < COUNT_OF(signs) && !allowed; i++)
        allowed = span_skip(in, signs[i].sign) ? signs[i].allowed : 0;
    span_skip_any(in, SPACES);
    release named = take_release(in);
    if (!allowed || !named.count)
        return false;
    int order = compare(ours, &named, span_skip(in, "*") ? named.count : PARTS);
    if (!(allowed & (unsigned)BELOW << (order + 1)) ||
        ((allowed & COMPATIBLE) && compare(ours, &named, named.count - 1)))
        *out = order < 0 || *out == PYTHON_TOO_OLD ? PYTHON_TOO_OLD : PYTHON_TOO_NEW;
    return true;
}

python_fit ortet__python_fit(ortet_span version, ortet_span specifiers) {
    release ours = take_release(&version);
    python_fit fit = PYTHON_FITS;
    while (span_skip_any(&specifiers, SPACES), ours.count && specifiers.length) {
        if (!judge(&fit, &ours, &specifiers))
            return PYTHON_FITS;
        (void)span_take_until(&specifiers, ",");
        (void)span_skip(&specifiers, ",");
    }
    return fit;
}
