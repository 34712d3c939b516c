/* A word list is a buffer of strings, each with its NUL, as buffer_add_word makes it. */
#ifndef ORTET_BASE_WORD_LIST_H
#define ORTET_BASE_WORD_LIST_H

#include "base/buffer.h"

/* The list must not change meanwhile. One that has failed has no words. */
#define EACH_WORD(name, list)                                                     \
    for (const char *(name) = buffer_span(list).data,                             \
                    *name##_end = (name) + ((list)->failed ? 0 : (list)->length); \
         (name) < name##_end; (name) += strlen(name) + 1)

size_t ortet__word_count(const buffer *list);

/* Adds the wire form of a list of those strings, or the list's failure. */
void ortet__wire_words(buffer *out, const buffer *list);

/* Sorts it, and drops each word that is the one before it or, with `as_prefixes`, starts with it.
 */
void ortet__sort_words(buffer *list, bool as_prefixes);

#endif
