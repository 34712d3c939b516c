/* The notation of the fuzzers' inputs. A mutation soon breaks a length or a checksum, so an input
 * marks where each part starts and ends, and its target works those out:
 *
 *   ESCAPE ( kind ... ESCAPE )   a group, which the target frames according to its kind
 *   ESCAPE * byte count          a run of one byte; the count has 16 bits
 *   ESCAPE ESCAPE                the escape itself
 *
 * All else stands for itself, so wrong frames are still within reach. */
#ifndef ORTET_TESTS_GROUPS_H
#define ORTET_TESTS_GROUPS_H

#include "support.h"

#define ESCAPE "\365"

enum { DEEPEST_GROUP = 300 };

/* Adds a group to what comes before it in its parent. `children` counts the groups in `body`. */
typedef void framer(buffer *out, char kind, ortet_span body, size_t children);

/* The bytes that an input stands for, in a block of just their size. */
buffer unfold(ortet_span input, framer *frame);

/* For seeds. */
void add_plain(buffer *out, ortet_span bytes);
void open_group(buffer *out, char kind);
void close_group(buffer *out);
void add_group(buffer *out, char kind, ortet_span bytes);

/* Values in their wire form: a kind is a tag, and any other frames bytes. */
framer frame_value;

/* Adds the groups of JSON in which ' stands for ". A string that starts with @ stands for bytes. */
void add_json(buffer *out, const char *text);

/* Where a group lies in an input, with its marks. */
typedef struct group {
    size_t start, end;
    char kind;
} group;

/* The groups that are closed, in the order of their ends. */
size_t find_groups(group *out, size_t most, ortet_span input);

#endif
