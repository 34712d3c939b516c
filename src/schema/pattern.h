/* Regular expressions as JSON Schema has them (ECMA-262, by code point), matched by PCRE2. */
#ifndef ORTET_SCHEMA_PATTERN_H
#define ORTET_SCHEMA_PATTERN_H

#include "base/arena.h"
#include "schema/compare.h"

typedef struct pattern pattern;

typedef struct pattern_problem {
    char text[160];
} pattern_problem;

/* `source` is UTF-8. With ORTET_BAD_POLICY, `problem` holds a sentence. */
ortet_status ortet__pattern_compile(const pattern **out, pattern_problem *problem, arena *memory,
                                    ortet_span source);

/* True if any part of a string matches. In bytes, each one counts as a character. */
bool ortet__pattern_matches(effort *work, const pattern *self, const ortet_value *text);

#endif
