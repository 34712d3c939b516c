/* Sections: the tagged, compressed pieces of which snapshot files and journals are made. See
 * docs/formats.md. */
#ifndef ORTET_BASE_SECTIONS_H
#define ORTET_BASE_SECTIONS_H

#include "base/buffer.h"
#include "base/hash.h"

/* Zero, with `out` set, is ready. Any failure is lack of memory, and shows in `out`. */
typedef struct packer {
    buffer *out;
    buffer body;      /* of the section being written */
    bool only_hashes; /* `out` gets each section's tag and fingerprint in its place */
    struct ZSTD_CCtx_s *zstd;
} packer;

/* Writes `body` as a section, and empties it. A tag has four letters. */
void ortet__pack(packer *self, const char *tag);
void ortet__packer_free(packer *self);

/* The first failure sticks, and after it every section is absent and empty. So a reader need check
 * `status` only before it acts on what it read. */
typedef struct unpacker {
    reader in;
    reader body; /* of the section last taken, and valid until the next is */
    ortet_limits most;
    ortet_status status;
    ortet_error cause;
    char tag[5];
    buffer scratch;
    struct ZSTD_DCtx_s *zstd;
} unpacker;

typedef struct section {
    char tag[5];
    uint32_t flags;
    uint64_t length; /* once decompressed */
    ortet_span stored;
} section;

/* Reads one section's head and passes over it. */
section ortet__section_next(reader *in);

/* Passes over the next section if it has this tag, and leaves it compressed. */
bool ortet__unpack_skip(section *out, unpacker *self, const char *tag);

/* Makes `body` the contents of a section, which may have at most `most` bytes. */
void ortet__unpack_section(unpacker *self, const section *found, uint64_t most);

/* Both in one. `need` refuses a file that lacks the section. */
bool ortet__unpack_if(unpacker *self, const char *tag, uint64_t most);
void ortet__unpack_need(unpacker *self, const char *tag, uint64_t most);

/* Refuses a body that was not read exactly to its end. True if all is well so far. */
bool ortet__unpack_done(unpacker *self);

/* Refuses any section that is left, unless it is marked as optional. */
void ortet__unpack_end(unpacker *self);

/* A value, in its wire form, that fills the rest of the body. NULL after a failure. */
ortet_value *ortet__unpack_value(unpacker *self);

PRINTF_LIKE(2) void ortet__refuse(unpacker *self, const char *format, ...);

/* Takes on the failure, if it is one, of a call that was given `&self->cause`. */
bool ortet__unpack_check(unpacker *self, ortet_status status);

static inline void unpack_out_of_memory(unpacker *self) {
    if (!self->status)
        self->status = FAIL_NOMEM(&self->cause);
}

/* Frees the unpacker and reports on it. `what` names the file. */
ortet_status ortet__unpacker_finish(unpacker *self, const char *what, ortet_error *err);

/* Adds `now` as its difference from `earlier`, which takes a few bytes if little has changed. */
void ortet__add_difference(buffer *out, ortet_span now, ortet_span earlier);

/* Makes `out` what that was given as `now`, which may have at most `most` bytes. */
void ortet__read_difference(buffer *out, unpacker *in, reader *from, ortet_span earlier,
                            uint64_t most);

/* Bytes that follow their length, as a u64. */
static inline void buffer_add_sized(buffer *out, ortet_span data) {
    buffer_add_u64(out, data.length);
    ortet__buffer_add(out, data.data, data.length);
}

static inline ortet_span reader_sized(reader *in) {
    return reader_take(in, reader_u64(in));
}

/* Zeros, if the reader has too little. */
static inline void reader_copy(reader *in, void *to, size_t length) {
    ortet_span data = reader_take(in, length);
    if (data.length == length)
        memcpy(to, data.data, length);
    else
        memset(to, 0, length);
}

#endif
