#include "replay/journal_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "format/snapshot_disk.h"

typedef struct header {
    char magic[MAGIC_SIZE];
    uint32_t format, flags;
} header;

/* The check covers the record's place in the file, so records cannot be moved or dropped. */
typedef struct record_head {
    uint64_t kind_and_length, check;
} record_head;

enum { RECORD_FRAME = sizeof(record_head) + sizeof(uint64_t) };

static uint64_t check_of(uint64_t kind_and_length, uint64_t offset) {
    return ortet__checksum(&kind_and_length, sizeof kind_and_length, offset);
}

/* ---- Writing. The file is never mapped: whoever cut it short would crash the host. */

static bool is_file_at(int fd, const char *path) {
    struct stat ours, theirs;
    return !fstat(fd, &ours) && !stat(path, &theirs) && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
}

static bool is_taken(char *name, const char *target, uint64_t number) {
    struct stat info;
    (void)snprintf(name, PATH_MAX + 24, "%s.%" PRIu64, target, number);
    return !lstat(name, &info);
}

/* Renames `target` to a numbered name that follows a taken one. It is found by doubling and
 * halving, since a program that starts often leaves many. */
static int set_aside(const char *target) {
    char name[PATH_MAX + 24];
    uint64_t taken = 0, unused = 1;
    for (; unused < UINT32_MAX && is_taken(name, target, unused); unused *= 2)
        taken = unused;
    while (unused - taken > 1) {
        uint64_t middle = taken + (unused - taken) / 2;
        *(is_taken(name, target, middle) ? &taken : &unused) = middle;
    }
    (void)is_taken(name, target, unused);
    /* Made first, since a rename would replace a file that has come since. */
    int placeholder = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (placeholder < 0)
        return errno;
    (void)close(placeholder);
    int failure = rename(target, name) ? errno : 0;
    if (failure)
        (void)unlink(name);
    return failure;
}

/* `fd` is the file at `target`, where `path` leads. */
static ortet_status make_way(int fd, const char *target, const char *path, ortet_error *err) {
    struct stat info;
    char magic[MAGIC_SIZE];
    ssize_t got = fstat(fd, &info);
    if (!got && S_ISREG(info.st_mode))
        got = read(fd, magic, sizeof magic);
    if (got < 0)
        return FAIL_OS(err, errno, "cannot read the earlier journal %.300s", path);
    if (!S_ISREG(info.st_mode) || memcmp(magic, JOURNAL_MAGIC, (size_t)got) != 0)
        return FAIL(err, ORTET_INVALID, "will not record over %.300s, which is not a journal",
                    path);
    bool is_busy = flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
    errno = 0;
    /* A rival may have set this file aside, and begun its own, before the lock was ours. */
    if (is_busy || (!is_file_at(fd, target) && !ortet__is_host_trouble(errno)))
        return FAIL(err, ORTET_BUSY, "another sandbox is recording to %.300s", path);
    int failure = errno;
    if (!failure)
        failure = got ? set_aside(target) : (unlink(target) ? errno : 0);
    return failure ? FAIL_OS(err, failure, "cannot rename the earlier journal %.300s", path)
                   : ORTET_OK;
}

ortet_status ortet__journal_create(journal_writer *out, const char *path, ortet_error *err) {
    *out = (journal_writer){.fd = -1, .length = sizeof(header)};
    char target[PATH_MAX];
    int failure = ortet__follow_links(target, path);
    int old = failure ? -1 : open(target, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (failure || (old < 0 && ortet__is_host_trouble(errno)))
        return FAIL_OS(err, failure ? failure : errno, "cannot write the journal %.300s", path);
    if (old >= 0) {
        ortet_status status = make_way(old, target, path, err);
        (void)close(old);
        if (status)
            return status;
    }
    header first = {.format = JOURNAL_FORMAT};
    memcpy(first.magic, JOURNAL_MAGIC, MAGIC_SIZE);
    out->fd = open(target, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (out->fd < 0)
        return FAIL_OS(err, errno, "cannot write the journal %.300s", path);
    /* Until it is locked, a rival takes the file for an empty one that it may remove. */
    bool is_busy = flock(out->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
    struct stat info;
    failure = fstat(out->fd, &info) ? errno : 0;
    if (is_busy || (!failure && !info.st_nlink))
        return FAIL(err, ORTET_BUSY, "another sandbox is recording to %.300s", path);
    if (!failure)
        failure = ortet__write_at(out->fd, &first, sizeof first, 0);
    return failure ? FAIL_OS(err, failure, "cannot write the journal %.300s", path) : ORTET_OK;
}

bool ortet__journal_is_at(const journal_writer *self, const char *path) {
    return is_file_at(self->fd, path);
}

void ortet__draft_begin(buffer *draft) {
    ortet__buffer_cut(draft, 0);
    (void)ortet__buffer_extend(draft, sizeof(record_head));
}

void ortet__draft_seal(buffer *draft) {
    if (!draft->failed)
        buffer_add_u64(draft, ortet__checksum(draft->data + sizeof(record_head),
                                              draft->length - sizeof(record_head), 0));
}

int ortet__journal_append(journal_writer *self, record_kind kind, buffer *draft) {
    if (draft->failed)
        return ENOMEM;
    off_t end = lseek(self->fd, 0, SEEK_END);
    if (end < 0 || (uint64_t)end != self->length)
        return end < 0 ? errno : ESTALE;
    record_head head = {(draft->length - RECORD_FRAME) << 8 | kind, 0};
    head.check = check_of(head.kind_and_length, self->length);
    memcpy(draft->data, &head, sizeof head);
    int failure = ortet__write_at(self->fd, draft->data, draft->length, self->length);
    self->length += failure ? 0 : draft->length;
    return failure;
}

void ortet__journal_unlock(journal_writer *self) {
    (void)flock(self->fd, LOCK_UN);
}

void ortet__journal_close(journal_writer *self) {
    close_if_open(self->fd);
    self->fd = -1;
}

/* ---- Reading. */

/* The file had these bytes when it was opened. */
static bool take(journal_reader *self, unpacker *in, void *to, size_t length) {
    if (fread(to, 1, length, self->file) == length)
        return true;
    if (ferror(self->file) && !in->status)
        in->status = FAIL_OS(&in->cause, errno, "cannot read the journal");
    ortet__refuse(in, "it was cut short while it was being read");
    return false;
}

static bool seek(journal_reader *self, unpacker *in, uint64_t offset) {
    if (!in->status && fseek(self->file, (long)offset, SEEK_SET))
        in->status = FAIL_OS(&in->cause, errno, "cannot read the journal");
    return !in->status;
}

static bool is_head(record_head head, uint64_t offset) {
    return (uint8_t)head.kind_and_length && head.check == check_of(head.kind_and_length, offset);
}

/* Why there is no record at `offset`. */
typedef struct flaw {
    bool is_cut;     /* by the end of the file */
    bool has_zero;   /* for its head, check or checksum */
    uint64_t length; /* from the record's start to the end of the field that is wrong */
} flaw;

static record_kind read_record(flaw *why, journal_reader *self, unpacker *in) {
    record_head head;
    uint64_t checksum = 0, left = self->end - self->offset;
    *why = (flaw){.is_cut = true};
    if (in->status || left < RECORD_FRAME || !take(self, in, &head, sizeof head))
        return 0;
    if (!is_head(head, self->offset)) {
        *why = (flaw){.has_zero = !head.kind_and_length || !head.check, .length = sizeof head};
        return 0;
    }
    uint64_t length = head.kind_and_length >> 8;
    if (length > left - RECORD_FRAME)
        return 0;
    ortet__buffer_cut(&self->contents, 0);
    char *to = ortet__buffer_extend(&self->contents, length);
    if (!to)
        unpack_out_of_memory(in);
    if (!to || !take(self, in, to, length) || !take(self, in, &checksum, sizeof checksum))
        return 0;
    *why = (flaw){.has_zero = !checksum, .length = RECORD_FRAME + length};
    if (checksum != ortet__checksum(to, length, 0))
        return 0;
    self->offset += RECORD_FRAME + length;
    in->in = reader_of(buffer_span(&self->contents));
    return (uint8_t)head.kind_and_length;
}

/* A crash leaves a file that stops, or whose last record has zeros for what was never written.
 * Zeros that another record follows are damage. A head vouches for its own place in the file, so
 * such a record can be found without knowing where the flawed one ends. */
static bool is_torn_tail(journal_reader *self, unpacker *in, flaw why) {
    enum { PIECE = 16 << 10, OVERLAP = sizeof(record_head) - 1 };
    if (why.is_cut)
        return true;
    char piece[PIECE];
    uint64_t zeros_from = self->offset;
    for (uint64_t at = self->offset + 1; at < self->end; at += PIECE - OVERLAP) {
        size_t length = min_u64(PIECE, self->end - at);
        if (!seek(self, in, at) || !take(self, in, piece, length))
            return false;
        for (size_t i = 0; i < length; i++) {
            record_head head = {0};
            if (!piece[i])
                continue;
            zeros_from = at + i + 1;
            if (i + sizeof head <= length)
                memcpy(&head, piece + i, sizeof head);
            if (is_head(head, at + i))
                return false;
        }
    }
    return why.has_zero ||
           (zeros_from < self->offset + why.length && self->end - zeros_from >= sizeof(uint64_t));
}

static void refuse_damage(const journal_reader *self, unpacker *in) {
    ortet__refuse(in, "it is damaged in the record at byte %" PRIu64, self->offset);
}

record_kind ortet__journal_next(journal_reader *self, unpacker *in) {
    flaw why;
    record_kind kind = read_record(&why, self, in);
    if (!kind && self->offset < self->end)
        refuse_damage(self, in);
    return kind;
}

static void check_header(journal_reader *self, unpacker *in) {
    header first = {0};
    size_t got = fread(&first, 1, sizeof first, self->file);
    if (ferror(self->file))
        in->status = FAIL_OS(&in->cause, errno, "cannot read the journal");
    else if (!memcmp(first.magic, SNAPSHOT_MAGIC, MAGIC_SIZE))
        ortet__refuse(in, "it is a snapshot, not a journal");
    else if (memcmp(first.magic, JOURNAL_MAGIC, got < MAGIC_SIZE ? got : MAGIC_SIZE) != 0)
        ortet__refuse(in, "it is not a journal, or is damaged");
    else if (got < sizeof first || self->size < sizeof first)
        ortet__refuse(in, "it is %s", got ? "cut short within its header" : "empty");
    else if (first.format != JOURNAL_FORMAT || first.flags)
        ortet__refuse(in, "it is damaged, or has format %u and needs a newer Ortet than %s",
                      first.format, ORTET_VERSION);
}

void ortet__journal_open(journal_reader *out, unpacker *in, const char *path) {
    *out = (journal_reader){.offset = sizeof(header)};
    int fd = -1;
    in->status = ortet__open_stored(&fd, &out->size, path, &in->cause);
    if (in->status)
        return;
    out->file = fdopen(fd, "rb");
    if (!out->file) {
        (void)close(fd);
        unpack_out_of_memory(in);
        return;
    }
    check_header(out, in);
    out->end = out->size;
    uint64_t ended = 0;
    flaw why;
    for (record_kind kind; (kind = read_record(&why, out, in));) {
        out->runs += kind == RECORD_RUN;
        out->sandboxes += kind == RECORD_ROOT || kind == RECORD_FORK;
        ended += kind == RECORD_END;
    }
    if (!in->status && !is_torn_tail(out, in, why))
        refuse_damage(out, in);
    out->is_complete = ended && ended == out->sandboxes;
    out->end = out->offset;
    ortet__journal_rewind(out, in);
}

void ortet__journal_rewind(journal_reader *self, unpacker *in) {
    self->offset = sizeof(header);
    (void)seek(self, in, self->offset);
}

void ortet__journal_reader_close(journal_reader *self) {
    if (self->file)
        (void)fclose(self->file);
    ortet__buffer_free(&self->contents);
    self->file = NULL;
}
