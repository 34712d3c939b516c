/* Diffs in git's format. `git apply` reads all of it, and `patch -p1` fails on a binary file. */
#ifndef ORTET_BASE_DIFF_H
#define ORTET_BASE_DIFF_H

#include <sha1.h>

#include "base/buffer.h"

/* A larger file is not compared by lines, and goes as a binary one. */
enum { MOST_DIFF_TEXT = 8 << 20 };

/* git's name for some contents. */
typedef struct blob_id {
    char text[SHA1_DIGEST_STRING_LENGTH];
} blob_id;

/* The contents are hashed between these two. */
void ortet__blob_begin(SHA1_CTX *state, uint64_t size);
blob_id ortet__blob_end(SHA1_CTX *state);

typedef struct diff_side {
    unsigned mode; /* with the bits of its type; 0 if there is no file */
    ortet_span text;
    blob_id withheld; /* unless empty, it stands for the text of an old version that is large */
} diff_side;

/* Adds the difference between two versions of the file `name`, if there is any. */
void ortet__diff(buffer *out, const char *name, diff_side before, diff_side after);

#endif
