#include "base/sections.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

#include "base/text.h"
#include "base/value.h"

enum { COMPRESSED = 1, OPTIONAL = 2 };
enum { TAG_SIZE = 4, HEAD_SIZE = 24, LEAST_TO_COMPRESS = 256, LEVEL = 1 };

/* Adds the body compressed, if that makes it shorter. */
static bool compress(packer *self) {
    buffer *out = self->out;
    size_t start = out->length, room = self->body.length - 1;
    if (self->body.length < LEAST_TO_COMPRESS)
        return false;
    if (!self->zstd)
        self->zstd = ZSTD_createCCtx();
    out->failed |= !self->zstd;
    char *to = ortet__buffer_extend(out, room);
    if (!to)
        return false;
    size_t length =
        ZSTD_compressCCtx(self->zstd, to, room, self->body.data, self->body.length, LEVEL);
    ortet__buffer_cut(out, start + (ZSTD_isError(length) ? 0 : length));
    return !ZSTD_isError(length);
}

static void add_section(packer *self, const char *tag) {
    buffer *out = self->out;
    size_t start = out->length;
    (void)ortet__buffer_extend(out, HEAD_SIZE);
    uint32_t flags = compress(self) ? COMPRESSED : 0;
    if (!flags)
        ortet__buffer_add(out, self->body.data, self->body.length);
    if (out->failed)
        return;
    uint64_t lengths[] = {self->body.length, out->length - start - HEAD_SIZE};
    memcpy(out->data + start, tag, TAG_SIZE);
    memcpy(out->data + start + TAG_SIZE, &flags, sizeof flags);
    memcpy(out->data + start + TAG_SIZE + sizeof flags, lengths, sizeof lengths);
}

void ortet__pack(packer *self, const char *tag) {
    self->out->failed |= self->body.failed;
    if (self->only_hashes) {
        fingerprint hash = ortet__fingerprint(buffer_span(&self->body));
        ortet__buffer_add(self->out, tag, TAG_SIZE);
        ortet__buffer_add(self->out, &hash, sizeof hash);
    } else if (!self->out->failed) {
        add_section(self, tag);
    }
    ortet__buffer_cut(&self->body, 0);
}

void ortet__packer_free(packer *self) {
    ortet__buffer_free(&self->body);
    (void)ZSTD_freeCCtx(self->zstd);
    self->zstd = NULL;
}

void ortet__refuse(unpacker *self, const char *format, ...) {
    if (self->status)
        return;
    char message[sizeof self->cause.message];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    self->status = FAIL(&self->cause, ORTET_BAD_SNAPSHOT, "%s", message);
}

bool ortet__unpack_check(unpacker *self, ortet_status status) {
    bool is_ours = status == ORTET_NOMEM || status == ORTET_SYSTEM || status == ORTET_DIVERGED;
    if (status && !self->status)
        self->status = is_ours ? status : ORTET_BAD_SNAPSHOT;
    return !self->status;
}

section ortet__section_next(reader *in) {
    section found = {0};
    reader_copy(in, found.tag, TAG_SIZE);
    for (size_t i = 0; i < TAG_SIZE; i++)
        if (found.tag[i] < ' ' || found.tag[i] > '~')
            found.tag[i] = '?';
    found.flags = reader_u32(in);
    found.length = reader_u64(in);
    found.stored = reader_sized(in);
    return found;
}

/* The next section that is not optional. `*after` is where it ends. */
static bool peek(section *out, reader *after, unpacker *self) {
    for (; !self->status && self->in.left; self->in = *after) {
        *after = self->in;
        *out = ortet__section_next(after);
        if (after->failed)
            ortet__refuse(self, "its section %s is cut short", out->tag);
        else if (!(out->flags & OPTIONAL))
            return true;
    }
    return false;
}

bool ortet__unpack_skip(section *out, unpacker *self, const char *tag) {
    reader after;
    if (!peek(out, &after, self) || strcmp(out->tag, tag) != 0)
        return false;
    self->in = after;
    return true;
}

/* Makes `out` the `length` bytes of a frame that follows on from `earlier`. False if it has not. */
static bool decompress(buffer *out, unpacker *self, ortet_span frame, size_t length,
                       ortet_span earlier) {
    if (!self->zstd)
        self->zstd = ZSTD_createDCtx();
    ortet__buffer_cut(out, 0);
    char *to = ortet__buffer_extend(out, length);
    if (!self->zstd || !to ||
        ZSTD_isError(ZSTD_DCtx_refPrefix(self->zstd, earlier.data, earlier.length))) {
        unpack_out_of_memory(self);
        return false;
    }
    return ZSTD_decompressDCtx(self->zstd, to, length, frame.data, frame.length) == length;
}

void ortet__unpack_section(unpacker *self, const section *found, uint64_t most) {
    self->body = (reader){.failed = true};
    memcpy(self->tag, found->tag, sizeof self->tag);
    if (found->flags & ~(uint32_t)COMPRESSED)
        ortet__refuse(self, "its section %s needs a newer Ortet than %s", found->tag,
                      ORTET_VERSION);
    else if (found->length > most)
        ortet__refuse(self, "its section %s is larger than the %s that the limits allow",
                      found->tag, ortet__size_text(most).text);
    else if (!found->flags && found->length != found->stored.length)
        ortet__refuse(self, "its section %s has a wrong length", found->tag);
    else if (!found->flags)
        self->body = reader_of(found->stored);
    else if (decompress(&self->scratch, self, found->stored, found->length, (ortet_span){0}))
        self->body = reader_of(buffer_span(&self->scratch));
    else
        ortet__refuse(self, "its section %s does not decompress", found->tag);
}

void ortet__add_difference(buffer *out, ortet_span now, ortet_span earlier) {
    enum { LEAST_WINDOW_LOG = 10, MOST_WINDOW_LOG = 30 };
    int window_log = LEAST_WINDOW_LOG;
    while (window_log < MOST_WINDOW_LOG && (earlier.length + now.length) >> window_log)
        window_log++;
    size_t room = ZSTD_compressBound(now.length);
    char *frame = malloc(room);
    ZSTD_CCtx *zstd = frame ? ZSTD_createCCtx() : NULL;
    size_t length = 0;
    if (zstd) {
        (void)ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, LEVEL);
        (void)ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, window_log);
        (void)ZSTD_CCtx_setParameter(zstd, ZSTD_c_enableLongDistanceMatching, 1);
        (void)ZSTD_CCtx_refPrefix(zstd, earlier.data, earlier.length);
        length = ZSTD_compress2(zstd, frame, room, now.data, now.length);
    }
    out->failed |= !zstd || ZSTD_isError(length);
    buffer_add_u64(out, ortet__checksum(earlier.data, earlier.length, 0));
    buffer_add_u64(out, now.length);
    if (!out->failed)
        buffer_add_sized(out, (ortet_span){frame, length});
    (void)ZSTD_freeCCtx(zstd);
    free(frame);
}

void ortet__read_difference(buffer *out, unpacker *in, reader *from, ortet_span earlier,
                            uint64_t most) {
    uint64_t checksum = reader_u64(from), length = reader_u64(from);
    ortet_span frame = reader_sized(from);
    if (from->failed || checksum != ortet__checksum(earlier.data, earlier.length, 0))
        ortet__refuse(in, "it has a difference from something other than what came before");
    else if (length > most)
        ortet__refuse(in, "it has a difference that is larger than the %s that the limits allow",
                      ortet__size_text(most).text);
    else if (!in->status && !decompress(out, in, frame, length, earlier))
        ortet__refuse(in, "it has a difference that does not decompress");
}

bool ortet__unpack_if(unpacker *self, const char *tag, uint64_t most) {
    section found;
    self->body = (reader){.failed = true};
    if (!ortet__unpack_skip(&found, self, tag))
        return false;
    ortet__unpack_section(self, &found, most);
    return !self->status;
}

void ortet__unpack_need(unpacker *self, const char *tag, uint64_t most) {
    if (ortet__unpack_if(self, tag, most))
        return;
    ortet__unpack_end(self);
    ortet__refuse(self, "it lacks the section %s", tag);
}

bool ortet__unpack_done(unpacker *self) {
    if (self->body.failed || self->body.left)
        ortet__refuse(self, "its section %s is malformed", self->tag);
    return !self->status;
}

void ortet__unpack_end(unpacker *self) {
    section found;
    reader after;
    if (peek(&found, &after, self))
        ortet__refuse(self, "its section %s is out of place, or needs a newer Ortet than %s",
                      found.tag, ORTET_VERSION);
}

ortet_value *ortet__unpack_value(unpacker *self) {
    ortet_value *value = NULL;
    ortet_span message = reader_take(&self->body, self->body.left);
    if (ortet__unpack_done(self))
        (void)ortet__unpack_check(self, ortet__wire_read(&value, message, &self->cause));
    return value;
}

ortet_status ortet__unpacker_finish(unpacker *self, const char *what, ortet_error *err) {
    ortet__buffer_free(&self->scratch);
    (void)ZSTD_freeDCtx(self->zstd);
    self->zstd = NULL;
    if (self->status == ORTET_BAD_SNAPSHOT)
        return FAIL(err, ORTET_BAD_SNAPSHOT, "cannot open %.120s: %s", what, self->cause.message);
    if (self->status && err)
        *err = self->cause;
    return self->status;
}
