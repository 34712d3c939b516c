/* From a regular expression of ECMA-262 to one that means the same to PCRE2. */
#ifndef ORTET_SCHEMA_PATTERN_SYNTAX_H
#define ORTET_SCHEMA_PATTERN_SYNTAX_H

#include "base/buffer.h"

typedef struct translation {
    buffer text;         /* for PCRE2_EXTRA_ALT_BSUX; the caller frees it */
    const char *problem; /* a static sentence, or NULL */
    bool has_backreference, has_lookbehind;
} translation;

/* `source` is UTF-8. PCRE2 finds most of what may be malformed in it. */
translation ortet__pattern_translate(ortet_span source);

#endif
