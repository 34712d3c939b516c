#include "sandbox/journal_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hostfile.h"

typedef struct header {
    char magic[MAGIC_SIZE];
    uint32_t format, flags;
} header;

/* The check covers the record's place in the file, so records cannot be moved or dropped. */
typedef struct record_head {
    uint64_t kind_and_length, check;
} record_head;

/* A write costs a good part of a small run. So a journal that proves busy goes on through a
 * mapping, which costs no system call and loses as little to a crash. The window grows with the
 * journal. */
enum { RECORDS_BEFORE_MAPPING = 32, LEAST_WINDOW = 16 << 10, MOST_WINDOW = 1 << 20 };
enum { WINDOW_ALIGNMENT = 64 << 10 };

static uint64_t check_of(uint64_t kind_and_length, uint64_t offset) {
    return ortet__checksum(&kind_and_length, sizeof kind_and_length, offset);
}

/* ---- Writing. */

static ortet_status check_replaceable(int fd, const char *path, ortet_error *err) {
    struct stat info;
    char magic[MAGIC_SIZE];
    ssize_t got = fstat(fd, &info);
    if (!got && S_ISREG(info.st_mode))
        got = read(fd, magic, sizeof magic);
    if (got < 0)
        return FAIL_OS(err, errno, "cannot replace the journal %.300s", path);
    if (!S_ISREG(info.st_mode) || memcmp(magic, JOURNAL_MAGIC, (size_t)got) != 0)
        return FAIL(err, ORTET_INVALID, "will not record over %.300s, which is not a journal",
                    path);
    if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return FAIL(err, ORTET_BUSY, "another sandbox is recording to %.300s", path);
    return ORTET_OK;
}

ortet_status ortet__journal_create(journal_writer *out, const char *path, ortet_error *err) {
    *out = (journal_writer){.fd = -1, .length = sizeof(header)};
    char target[PATH_MAX];
    int failure = ortet__follow_links(target, path);
    int old = failure ? -1 : open(target, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (failure || (old < 0 && ortet__is_host_trouble(errno)))
        return FAIL_OS(err, failure ? failure : errno, "cannot write the journal %.300s", path);
    if (old >= 0) {
        /* Unlinked, not emptied: the forks of its old writer may have it mapped. */
        ortet_status status = check_replaceable(old, path, err);
        if (!status && unlink(target))
            status = FAIL_OS(err, errno, "cannot replace the journal %.300s", path);
        (void)close(old);
        if (status)
            return status;
    }
    header first = {.format = JOURNAL_FORMAT};
    memcpy(first.magic, JOURNAL_MAGIC, MAGIC_SIZE);
    out->fd = open(target, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (out->fd >= 0)
        (void)flock(out->fd, LOCK_EX | LOCK_NB);
    failure = out->fd < 0 ? errno : ortet__write_at(out->fd, &first, sizeof first, 0);
    return failure ? FAIL_OS(err, failure, "cannot write the journal %.300s", path) : ORTET_OK;
}

bool ortet__journal_is_at(const journal_writer *self, const char *path) {
    struct stat ours, theirs;
    return !fstat(self->fd, &ours) && !stat(path, &theirs) && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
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

static void unmap_window(journal_writer *self) {
    if (self->window)
        (void)munmap(self->window, self->window_end - self->window_start);
    self->window = NULL;
}

/* The window is written out first, so that a full disk is an error here and not a signal later. */
static void move_window(journal_writer *self) {
    static const char zeros[WINDOW_ALIGNMENT];
    unmap_window(self);
    self->window_start = self->length - self->length % WINDOW_ALIGNMENT;
    self->window_end = self->length + min_u64(LEAST_WINDOW + self->length / 2, MOST_WINDOW);
    self->has_tail = true;
    int failure = 0;
    for (uint64_t at = self->length, piece; at < self->window_end && !failure; at += piece) {
        piece = min_u64(sizeof zeros - at % sizeof zeros, self->window_end - at);
        failure = ortet__write_at(self->fd, zeros, piece, at);
    }
    void *window = failure
                       ? MAP_FAILED
                       : mmap(NULL, self->window_end - self->window_start, PROT_READ | PROT_WRITE,
                              MAP_SHARED, self->fd, (off_t)self->window_start);
    self->cannot_map = window == MAP_FAILED;
    self->window = self->cannot_map ? NULL : window;
}

static bool window_has_room(journal_writer *self, size_t length) {
    if (++self->records < RECORDS_BEFORE_MAPPING || length > LEAST_WINDOW || self->cannot_map)
        return false;
    if (!self->window || self->length + length > self->window_end)
        move_window(self);
    return self->window != NULL;
}

int ortet__journal_append(journal_writer *self, record_kind kind, buffer *draft) {
    if (draft->failed)
        return ENOMEM;
    record_head head = {(draft->length - sizeof head - sizeof(uint64_t)) << 8 | kind, 0};
    head.check = check_of(head.kind_and_length, self->length);
    memcpy(draft->data, &head, sizeof head);
    int failure = 0;
    if (window_has_room(self, draft->length)) {
        /* The first word goes last: until it is there, the journal ends before this record. */
        char *to = self->window + (self->length - self->window_start);
        size_t word = sizeof head.kind_and_length;
        memcpy(to + word, draft->data + word, draft->length - word);
        atomic_thread_fence(memory_order_release);
        memcpy(to, &head.kind_and_length, word);
    } else {
        failure = ortet__write_at(self->fd, draft->data, draft->length, self->length);
    }
    self->length += failure ? 0 : draft->length;
    self->has_tail |= failure != 0;
    return failure;
}

int ortet__journal_settle(journal_writer *self) {
    unmap_window(self);
    int failure = self->has_tail && ftruncate(self->fd, (off_t)self->length) ? errno : 0;
    self->has_tail = false;
    (void)flock(self->fd, LOCK_UN);
    return failure;
}

void ortet__journal_close(journal_writer *self) {
    unmap_window(self);
    if (self->fd >= 0)
        (void)close(self->fd);
    self->fd = -1;
}

/* ---- Reading. */

static bool take(journal_reader *self, unpacker *in, void *to, size_t length) {
    if (fread(to, 1, length, self->file) == length)
        return true;
    if (ferror(self->file) && !in->status)
        in->status = FAIL_OS(&in->cause, errno, "cannot read the journal");
    return false;
}

/* A crash leaves a file that stops, or that goes on with zeros. Anything else is damage. */
record_kind ortet__journal_next(journal_reader *self, unpacker *in) {
    record_head head;
    uint64_t checksum = 0, left = self->end - self->offset;
    if (in->status || left < sizeof head + sizeof checksum || !take(self, in, &head, sizeof head) ||
        !head.kind_and_length || !head.check)
        return 0;
    uint64_t length = head.kind_and_length >> 8;
    bool intact =
        (uint8_t)head.kind_and_length && head.check == check_of(head.kind_and_length, self->offset);
    if (intact) {
        if (length > left - sizeof head - sizeof checksum)
            return 0;
        ortet__buffer_cut(&self->contents, 0);
        char *to = ortet__buffer_extend(&self->contents, length);
        if (!to)
            unpack_out_of_memory(in);
        if (!to || !take(self, in, to, length) || !take(self, in, &checksum, sizeof checksum) ||
            !checksum)
            return 0;
        intact = checksum == ortet__checksum(to, length, 0);
    }
    if (!intact) {
        ortet__refuse(in, "it is damaged in the record at byte %" PRIu64, self->offset);
        return 0;
    }
    self->offset += sizeof head + length + sizeof checksum;
    in->in = reader_of(buffer_span(&self->contents));
    return (uint8_t)head.kind_and_length;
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
    for (record_kind kind; (kind = ortet__journal_next(out, in));) {
        out->runs += kind == RECORD_RUN;
        out->sandboxes += kind == RECORD_ROOT || kind == RECORD_FORK;
        ended += kind == RECORD_END;
    }
    out->is_complete = ended && ended == out->sandboxes;
    out->end = out->offset;
    out->offset = sizeof(header);
    if (fseek(out->file, sizeof(header), SEEK_SET) && !in->status)
        in->status = FAIL_OS(&in->cause, errno, "cannot read the journal");
}

void ortet__journal_reader_close(journal_reader *self) {
    if (self->file)
        (void)fclose(self->file);
    ortet__buffer_free(&self->contents);
    self->file = NULL;
}
