/* Regular expressions as JSON Schema has them (ECMA-262, by code point), matched by PCRE2. */
#ifndef ORTET_SCHEMA_PATTERN_H
#define ORTET_SCHEMA_PATTERN_H

#include "base/arena.h"
#include "schema/compare.h"

typedef struct pattern pattern;

/* `source` is UTF-8. With ORTET_BAD_POLICY, the message is a sentence that names no place. */
ortet_status ortet__pattern_compile(const pattern **out, arena *memory, ortet_span source,
                                    ortet_error *err);

/* True if any part of a string matches. In bytes, each one counts as a character. */
bool ortet__pattern_matches(effort *work, const pattern *self, const ortet_value *text);

#endif
