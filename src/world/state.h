/* A world as sections. A snapshot file holds a whole world; a journal also holds a world's
 * difference from an earlier one. See docs/formats.md. */
#ifndef ORTET_WORLD_STATE_H
#define ORTET_WORLD_STATE_H

#include "base/sections.h"
#include "world/world.h"

/* `before` may be NULL, and then equal worlds give equal sections. */
void ortet__world_pack(packer *out, const world *now, const world *before);
void ortet__files_pack(packer *out, const vfs *now, const vfs *before);

/* `guests` lists those that a file has named, as pointers to their executables. The first is NULL
 * past the last, and the second if none has that id. */
struct executable *ortet__executable_at(const buffer *guests, size_t index);
struct executable *ortet__executable_by_id(const buffer *guests, digest id);

/* The sections are hostile. After a failure `out` is still to be released. */
void ortet__world_unpack(world *out, unpacker *in, const world *before, const buffer *guests);

/* Only the files, for which no guest is needed. Returns the bytes of memory that were left out. */
uint64_t ortet__world_unpack_files(world *out, unpacker *in);

/* Applies what ortet__files_pack wrote to `state`. */
void ortet__files_unpack(world *state, unpacker *in, const buffer *guests);

#endif
