/* Names and values as they appear in denials, load errors and descriptions. */
#ifndef ORTET_BASE_WORDING_H
#define ORTET_BASE_WORDING_H

#include "base/value.h"

enum { BRIEFLY = 80, AT_LENGTH = 400, IN_FULL = 4000 };

/* A schema is JSON, less its defaults, which may hold secrets. */
typedef enum notation { AS_JSON, AS_PYTHON, AS_SCHEMA } notation;

/* Adds a value on one line, cut short near `limit` bytes. The cost follows the limit alone. */
void ortet__show(buffer *out, const ortet_value *value, size_t limit, notation style);

/* Adds a key to a dotted path, in quotes and brackets unless it is plain. */
void ortet__show_key(buffer *out, ortet_span key, bool is_first);

/* ASCII letters, digits and underscores, with no digit first. */
bool ortet__is_identifier(ortet_span name);
bool ortet__is_python_keyword(ortet_span name);

/* In `pattern`, * matches anything. */
bool ortet__wildcard_matches(const char *pattern, const char *name);

/* True if `written`, in which * matches anything, looks like a slip of the pen for `name`. This is
 * much stricter than the nearness of a suggestion, as it is a reason to refuse. */
bool ortet__is_slip(ortet_span written, ortet_span name);

/* A bit for each digit that a name has, and for the first and second use of each letter. */
uint64_t ortet__letters_of(ortet_span name);

/* False only if ortet__is_slip is, and far quicker. Each letter that the name lacks takes one of
 * the two edits, and none can mend a number. */
static inline bool may_be_slip(uint64_t written_letters, uint64_t name_letters) {
    enum { DIGITS = (1 << 10) - 1 };
    uint64_t lacking = written_letters & ~name_letters, but_one = lacking & (lacking - 1);
    return !(but_one & (but_one - 1)) && !(lacking & DIGITS && name_letters & DIGITS);
}

/* Keeps the few candidates that are nearest to `wanted`. Start with only that field set. */
typedef struct near_names {
    ortet_span wanted;
    size_t count, distance;
    ortet_span best[3];
} near_names;

void ortet__near_consider(near_names *self, ortet_span candidate);

/* Adds `; did you mean "a" or "b"?`, if any candidate was near. */
void ortet__near_suggest(buffer *out, const near_names *self);

/* ORTET_BAD_POLICY with the message "place.key: problem" and any suggestion. `key` may be empty,
 * and `near` NULL. */
void ortet__refuse_policy(ortet_error *err, const char *place, ortet_span key, const char *problem,
                          const near_names *near);

#define REFUSE(...) (ortet__refuse_policy(__VA_ARGS__), (ortet_status)ORTET_BAD_POLICY)

/* Refuses any key of `map` but "$comment" and those in `known`, which ends with NULL. `problem`
 * says what they are. */
ortet_status ortet__check_policy_keys(const ortet_value *map, const char *place,
                                      const char *const *known, const char *problem,
                                      ortet_error *err);

#endif
