#include "packages/requires.h"

#include <ctype.h>

#include "packages/native.h"

enum { PARTS = 4 };

typedef struct release {
    uint32_t parts[PARTS];
    size_t count;
} release;

static void skip_spaces(reader *in) {
    while (in->left && isspace((unsigned char)*in->at))
        (void)reader_take(in, 1);
}

static bool take_word(reader *in, const char *word) {
    bool is_there = in->left >= strlen(word) && !strncasecmp(in->at, word, strlen(word));
    (void)reader_take(in, is_there ? strlen(word) : 0);
    return is_there;
}

static bool is_at_digit(const reader *in) {
    return in->left && isdigit((unsigned char)*in->at);
}

/* It takes a last dot too. */
static release take_release(reader *in) {
    release found = {0};
    for (bool more = true; more && is_at_digit(in) && found.count < PARTS;
         more = take_word(in, ".")) {
        uint32_t *part = &found.parts[found.count++];
        while (is_at_digit(in))
            *part = (*part > UINT16_MAX ? UINT16_MAX : *part * 10) + reader_u8(in) - '0';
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
    for (reader in = reader_of(metadata); in.left;) {
        reader line = reader_of(ortet__take_line(&in));
        line.left -= line.left && line.at[line.left - 1] == '\r';
        if (!line.left)
            break;
        if (take_word(&line, "Requires-Python:")) {
            skip_spaces(&line);
            return (ortet_span){line.at, line.left};
        }
    }
    return ortet_text("");
}

/* Takes one specifier, up to any ending such as "rc1". False if there is none. */
static bool judge(python_fit *out, const release *ours, reader *in) {
    enum { BELOW = 1, SAME = 2, ABOVE = 4, COMPATIBLE = 8 };
    static const struct {
        const char *sign;
        unsigned allowed;
    } signs[] = {{"===", SAME},        {"==", SAME},         {"!=", BELOW | ABOVE},
                 {"<=", BELOW | SAME}, {">=", SAME | ABOVE}, {"~=", SAME | ABOVE | COMPATIBLE},
                 {"<", BELOW},         {">", ABOVE}};
    unsigned allowed = 0;
    for (size_t i = 0; i < COUNT_OF(signs) && !allowed; i++)
        allowed = take_word(in, signs[i].sign) ? signs[i].allowed : 0;
    skip_spaces(in);
    release named = take_release(in);
    if (!allowed || !named.count)
        return false;
    int order = compare(ours, &named, take_word(in, "*") ? named.count : PARTS);
    if (!(allowed & (unsigned)BELOW << (order + 1)) ||
        ((allowed & COMPATIBLE) && compare(ours, &named, named.count - 1)))
        *out = order < 0 || *out == PYTHON_TOO_OLD ? PYTHON_TOO_OLD : PYTHON_TOO_NEW;
    return true;
}

python_fit ortet__python_fit(ortet_span version, ortet_span specifiers) {
    reader in = reader_of(version);
    release ours = take_release(&in);
    python_fit fit = PYTHON_FITS;
    for (in = reader_of(specifiers); skip_spaces(&in), ours.count && in.left;) {
        if (!judge(&fit, &ours, &in))
            return PYTHON_FITS;
        while (in.left && reader_u8(&in) != ',') {
        }
    }
    return fit;
}
