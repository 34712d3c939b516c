/* Importing and exporting tar files, plain or under gzip, a member at a time. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include "archive/transfer.h"
#include "base/clock.h"
#include "base/hostfile.h"
#include "vfs/tar.h"

enum { PIECE = 1 << 16, GZIP_WINDOW = MAX_WBITS + 16, MOST_HEADER_BYTES = 1 << 20 };

typedef struct tar_stream {
    transfer *job;
    int fd;
    bool is_gzip, is_between_streams, has_ended;
    z_stream zlib;
    buffer plain; /* read but not yet extracted, or made but not yet written */
    Bytef raw[PIECE];
    archive_member member;
} tar_stream;

static int refuse(tar_stream *self, const char *cause) {
    return ortet__transfer_refuse(self->job, ORTET_INVALID, "%s", cause);
}

/* ---- Importing. */

/* Fills `raw`, unless the file ends first. */
static int read_raw(tar_stream *self) {
    self->zlib.next_in = self->raw;
    self->zlib.avail_in = 0;
    for (ssize_t got = 1; got && self->zlib.avail_in < PIECE;) {
        got = read(self->fd, self->raw + self->zlib.avail_in, PIECE - self->zlib.avail_in);
        if (got < 0 && errno != EINTR)
            return ortet__transfer_fail(self->job, errno);
        self->zlib.avail_in += got > 0 ? (uInt)got : 0;
    }
    return 0;
}

static int inflate_more(tar_stream *self) {
    z_stream *zlib = &self->zlib;
    zlib->next_out = (Bytef *)ortet__buffer_extend(&self->plain, PIECE);
    zlib->avail_out = PIECE;
    int result = zlib->next_out ? inflate(zlib, Z_NO_FLUSH) : Z_MEM_ERROR;
    if (result == Z_MEM_ERROR)
        return ENOMEM;
    ortet__buffer_cut(&self->plain, self->plain.length - zlib->avail_out);
    /* A file may hold several streams, one after another. */
    self->is_between_streams = result == Z_STREAM_END;
    if (self->is_between_streams)
        result = inflateReset(zlib);
    if (result == Z_OK)
        return 0;
    return refuse(self,
                  result == Z_BUF_ERROR ? "the archive is cut short" : "the archive is damaged");
}

static int read_more(tar_stream *self) {
    int failure = self->zlib.avail_in ? 0 : read_raw(self);
    self->has_ended = !self->zlib.avail_in && (!self->is_gzip || self->is_between_streams);
    if (failure || self->has_ended)
        return failure;
    if (self->is_gzip)
        return inflate_more(self);
    ortet__buffer_add(&self->plain, self->zlib.next_in, self->zlib.avail_in);
    self->zlib.avail_in = 0;
    return self->plain.failed ? ENOMEM : 0;
}

/* A tar file starts with a name, which may look like the start of any other format. Only its
 * header's checksum tells them apart. */
static bool starts_with_header(tar_stream *self) {
    enum { HEADER_SIZE = 512 };
    ortet_span first = {(const char *)self->raw, HEADER_SIZE};
    return self->zlib.avail_in >= HEADER_SIZE &&
           (!ortet__tar_next(&self->member, &first, NULL) || self->member.missing);
}

static int recognize(tar_stream *self) {
    static const struct {
        const char *start, *cause;
    } others[] = {{"PK\3\4", "it is a zip file, not a tar file"},
                  {"SQLite format 3", "it is an SQLite database; import it as AgentFS"},
                  {"BZh", "it is compressed with bzip2, and only gzip is read"},
                  {"\3757zXZ", "it is compressed with xz, and only gzip is read"},
                  {"\50\265\57\375", "it is compressed with zstd, and only gzip is read"}};
    int failure = read_raw(self);
    if (failure || starts_with_header(self))
        return failure;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (!memcmp(self->raw, others[i].start, strlen(others[i].start)))
            return refuse(self, others[i].cause);
    self->is_gzip = !memcmp(self->raw, "\37\213", 2);
    return self->is_gzip && inflateInit2(&self->zlib, GZIP_WINDOW) != Z_OK ? ENOMEM : 0;
}

/* Gathers the member that starts at `*start` of `plain`, and moves that past it. */
static int next_member(tar_stream *self, size_t *start) {
    archive_member *member = &self->member;
    buffer *plain = &self->plain;
    for (;;) {
        ortet_span rest = {buffer_span(plain).data + *start, plain->length - *start};
        ortet_error cause;
        if (!ortet__tar_next(member, &rest, &cause)) {
            *start = plain->length - rest.length;
            return 0;
        }
        if (!member->missing || self->has_ended)
            return refuse(self, cause.message);
        uint64_t wanted = time_add(rest.length, member->missing);
        if (wanted > time_add(self->job->files->own.limit, MOST_HEADER_BYTES)) {
            (void)snprintf(self->job->culprit, sizeof self->job->culprit, "%s", member->path);
            return ENOSPC;
        }
        if (*start)
            memmove(plain->data, rest.data, rest.length);
        ortet__buffer_cut(plain, rest.length);
        *start = 0;
        while (plain->length < wanted && !self->has_ended) {
            int failure = read_more(self);
            if (failure)
                return failure;
        }
    }
}

int ortet__tar_import(transfer *job, int fd) {
    tar_stream *self = calloc(1, sizeof *self);
    if (!self)
        return ENOMEM;
    self->job = job;
    self->fd = fd;
    int failure = recognize(self);
    size_t start = 0;
    vnode added;
    while (!failure && !(failure = next_member(self, &start)) && self->member.type)
        failure = ortet__extract(&added, job, &self->member);
    /* The checksum of the contents is at the very end. */
    while (!failure && self->is_gzip && !self->is_between_streams) {
        ortet__buffer_cut(&self->plain, 0);
        failure = read_more(self);
    }
    (void)inflateEnd(&self->zlib);
    ortet__buffer_free(&self->plain);
    free(self);
    return ortet__extract_end(job, failure);
}

/* ---- Exporting. */

static int flush(tar_stream *self, bool is_last) {
    z_stream *zlib = &self->zlib;
    if (self->plain.failed || (self->plain.length < PIECE && !is_last))
        return self->plain.failed ? ENOMEM : 0;
    int failure = self->is_gzip ? 0 : ortet__write_all(self->fd, buffer_span(&self->plain));
    zlib->next_in = (const Bytef *)self->plain.data;
    zlib->avail_in = (uInt)self->plain.length;
    for (bool more = self->is_gzip; more && !failure; more = !zlib->avail_out) {
        zlib->next_out = self->raw;
        zlib->avail_out = PIECE;
        (void)deflate(zlib, is_last ? Z_FINISH : Z_NO_FLUSH);
        failure = ortet__write_all(self->fd,
                                   (ortet_span){(const char *)self->raw, PIECE - zlib->avail_out});
    }
    ortet__buffer_cut(&self->plain, 0);
    return ortet__transfer_fail(self->job, failure);
}

static int write_member(transfer *job, const exported *each, void *user) {
    tar_stream *self = user;
    archive_member *member = &self->member;
    ortet_span target = each->first_path ? ortet_text(each->first_path) : each->target;
    (void)snprintf(member->path, sizeof member->path, "%s", each->path);
    (void)snprintf(member->target, sizeof member->target, "%.*s", (int)target.length, target.data);
    member->type = each->file.type;
    member->is_hard_link = each->first_path;
    member->mode = each->file.mode;
    member->modified = each->file.modified;
    uint64_t size = member->type == INODE_FILE && !member->is_hard_link ? each->file.size : 0;
    ortet__tar_add_header(&self->plain, member, size);
    int failure = flush(self, false);
    for (uint64_t done = 0; done < size && !failure; done += MOST_HOST_READ) {
        size_t length = min_u64(size - done, MOST_HOST_READ);
        char *to = ortet__buffer_extend(&self->plain, length);
        failure = to ? ortet__export_read(job, each, done, to, length) : ENOMEM;
        if (!failure)
            failure = flush(self, false);
    }
    ortet__tar_add_padding(&self->plain, size);
    return failure;
}

int ortet__tar_export(transfer *job, int fd, bool compresses) {
    enum { USUAL_MEMORY_LEVEL = 8 };
    tar_stream *self = calloc(1, sizeof *self);
    if (!self)
        return ENOMEM;
    self->job = job;
    self->fd = fd;
    self->is_gzip = compresses;
    int failure = compresses && deflateInit2(&self->zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                                             GZIP_WINDOW, USUAL_MEMORY_LEVEL, Z_DEFAULT_STRATEGY)
                      ? ENOMEM
                      : ortet__export_walk(job, write_member, self);
    ortet__tar_add_end(&self->plain);
    if (!failure)
        failure = flush(self, true);
    (void)deflateEnd(&self->zlib);
    ortet__buffer_free(&self->plain);
    free(self);
    return failure;
}
