/* Snapshot files. */
#include "sandbox/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "base/value.h"

/* The header, and the checksum at the end, are the same in every format. */
typedef struct header {
    char magic[MAGIC_SIZE];
    uint32_t format, flags;
    uint64_t length;
} header;

enum { AUTHENTICATED = 1 };

static ortet_status check_key(ortet_span key, ortet_error *err) {
    return key.length && !key.data ? FAIL(err, ORTET_INVALID, "the key has a length but is NULL")
                                   : ORTET_OK;
}

/* ---- Bases: a file may hold only its difference from another snapshot. */

/* A base serves many files, so it is hashed once. Threads that race store the same words. */
static bool name_base(fingerprint *out, ortet_snapshot *base) {
    uint64_t words[2] = {base->world_hash[0], base->world_hash[1]};
    if (words[0] && words[1]) {
        memcpy(out, words, sizeof words);
        return true;
    }
    if (!ortet__state_hash(out, &base->saved->state, NULL))
        return false;
    memcpy(words, out, sizeof words);
    base->world_hash[0] = words[0];
    base->world_hash[1] = words[1];
    return true;
}

/* A process finds its reference by its guest's address, which only holds within a runtime. */
static ortet_status check_base(const ortet_snapshot *base, const ortet_runtime *runtime,
                               ortet_error *err) {
    return base && base->chosen.runtime != runtime
               ? FAIL(err, ORTET_INVALID, "the base belongs to another runtime")
               : ORTET_OK;
}

/* A guest that came embedded, and was pinned by someone else afterwards, has two addresses. */
static bool has_twin(const world *base, const guest *wanted) {
    const guest *each;
    for (size_t i = 0; base && (each = ortet__guest_in(base, i)); i++)
        if (each != wanted && !memcmp(&each->id, &wanted->id, sizeof each->id))
            return true;
    return false;
}

#define TWIN_GUESTS "the base has another copy of the same guest; load the base again"

static ortet_status pack_base(packer *out, ortet_snapshot *base, ortet_error *err) {
    fingerprint name;
    if (!name_base(&name, base))
        return FAIL_NOMEM(err);
    ortet__buffer_add(&out->body, &name, sizeof name);
    ortet__pack(out, "BASE");
    return ORTET_OK;
}

const world *ortet__base_unpack(unpacker *in, ortet_snapshot *base) {
    fingerprint named, given;
    if (!ortet__unpack_if(in, "BASE", sizeof named))
        return NULL;
    reader_copy(&in->body, &named, sizeof named);
    if (!ortet__unpack_done(in))
        return NULL;
    if (!base)
        ortet__refuse(in, "it is a difference, which opens only whole and with its base");
    else if (!name_base(&given, base))
        unpack_out_of_memory(in);
    else if (memcmp(&named, &given, sizeof named) != 0)
        ortet__refuse(in, "it is a difference from another base than the one given");
    else
        return &base->saved->state;
    return NULL;
}

/* ---- Saving. */

static ortet_status pack_guest(packer *out, const ortet_runtime *runtime, const guest *each,
                               const ortet_save_options *options, ortet_error *err) {
    /* Pinned, an embedded guest would run for other files without their loader's consent. */
    bool embed = options->portable || each->origin == FROM_SNAPSHOT;
    ortet_error cause;
    ortet_status status = embed ? ORTET_OK : ortet__pin(runtime, each, &cause);
    bool goes_on = options->warning && status != ORTET_NOMEM;
    ortet_error *told = goes_on ? options->warning : err;
    if (status && told)
        *told = cause;
    return status && !goes_on ? status : ortet__guest_pack(out, each, embed, err);
}

/* A paused run may be its language's first, and may have started other languages as commands. */
static const guest *mention(const ortet_snapshot *snapshot, size_t index) {
    const world *state = &snapshot->saved->state;
    size_t count = 0;
    while (count <= index && ortet__guest_in(state, count))
        count++;
    if (count > index || !snapshot->paused)
        return ortet__guest_in(state, index);
    const script *asked = snapshot->paused->asked;
    return index == count ? asked->target
                          : ortet__guest_in_events(snapshot->chosen.runtime,
                                                   buffer_span(&asked->events), index - count - 1);
}

const guest *ortet__snapshot_guest(const ortet_snapshot *snapshot, size_t index) {
    const guest *each;
    for (size_t i = 0; (each = mention(snapshot, i)); i++) {
        size_t first = 0;
        while (mention(snapshot, first) != each)
            first++;
        if (first == i && index-- == 0)
            return each;
    }
    return NULL;
}

static ortet_status pack_budgets(packer *out, authority *granted, ortet_error *err) {
    ortet_value *spent = NULL;
    ortet_status status = granted ? ortet__authority_spent(&spent, granted, err) : ORTET_OK;
    if (spent && spent->length) {
        status = ortet__wire_value(&out->body, spent, "the budgets", err);
        ortet__pack(out, "SPNT");
    }
    ortet_value_free(spent);
    return status;
}

static ortet_status pack_state(packer *out, const ortet_snapshot *snapshot, const world *before,
                               ortet_error *err) {
    ortet__settings_write(&out->body, &snapshot->chosen);
    ortet__pack(out, "SETS");
    ortet_status status = pack_budgets(out, snapshot->chosen.granted, err);
    if (status)
        return status;
    ortet__world_pack(out, &snapshot->saved->state, before);
    if (snapshot->paused)
        ortet__pause_pack(out, snapshot->paused);
    return ORTET_OK;
}

ortet_status ortet__snapshot_pack(packer *out, const ortet_snapshot *snapshot, ortet_error *err) {
    return pack_state(out, snapshot, NULL, err);
}

static void seal(buffer *file, ortet_span key) {
    size_t trailer = (key.length ? sizeof(digest) : 0) + sizeof(uint64_t);
    header first = {.format = SNAPSHOT_FORMAT,
                    .flags = key.length ? AUTHENTICATED : 0,
                    .length = file->length + trailer};
    if (file->failed)
        return;
    memcpy(first.magic, SNAPSHOT_MAGIC, MAGIC_SIZE);
    memcpy(file->data, &first, sizeof first);
    if (key.length) {
        digest proof = ortet__authenticate(key, buffer_span(file));
        ortet__buffer_add(file, &proof, sizeof proof);
    }
    buffer_add_u64(file, ortet__checksum(file->data, file->length, 0));
}

ortet_status ortet__snapshot_begin(ortet_save_options *out, packer *sections,
                                   const ortet_save_options *given, ortet_error *err) {
    ortet_status status = ortet__read_options(out, sizeof *out, given, "ortet_save_options", err);
    if (status || (status = check_key(out->key, err)))
        return status;
    if (out->warning)
        *out->warning = (ortet_error){0};
    (void)ortet__buffer_extend(sections->out, sizeof(header));
    return ORTET_OK;
}

ortet_status ortet__snapshot_finish(ortet_buffer *out, packer *sections, ortet_span key,
                                    ortet_status status, ortet_error *err) {
    buffer *file = sections->out;
    ortet__packer_free(sections);
    if (!status) {
        seal(file, key);
        status = ortet__buffer_give(out, file, err);
    }
    ortet__buffer_free(file);
    return status;
}

ortet_status ortet_snapshot_to_bytes(ortet_buffer *out, ortet_snapshot *snapshot,
                                     const ortet_save_options *options, ortet_error *err) {
    *out = (ortet_buffer){0};
    if (!snapshot)
        return FAIL(err, ORTET_INVALID, "the snapshot is NULL");
    ortet_save_options given;
    buffer file = {0};
    packer sections = {.out = &file};
    ortet_status status = ortet__snapshot_begin(&given, &sections, options, err);
    if (!status)
        status = check_base(given.base, snapshot->chosen.runtime, err);
    if (!status && given.base)
        status = pack_base(&sections, given.base, err);
    const world *before = !status && given.base ? &given.base->saved->state : NULL;
    const guest *each;
    for (size_t i = 0; !status && (each = ortet__snapshot_guest(snapshot, i)); i++)
        status = has_twin(before, each)
                     ? FAIL(err, ORTET_INVALID, TWIN_GUESTS)
                     : pack_guest(&sections, snapshot->chosen.runtime, each, &given, err);
    if (!status)
        status = pack_state(&sections, snapshot, before, err);
    return ortet__snapshot_finish(out, &sections, given.key, status, err);
}

/* Makes the renaming last. Some file systems cannot, and the file is whole either way. */
static void sync_folder_of(const char *path) {
    char folder[PATH_MAX];
    const char *slash = strrchr(path, '/');
    (void)snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash - path) + 1 : 0, path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        (void)fsync(fd);
        (void)close(fd);
    }
}

/* A link stays a link, and a file keeps its mode. */
static ortet_status replace(const char *path, ortet_span data, ortet_error *err) {
    char target[PATH_MAX];
    struct stat old;
    int failure = ortet__follow_links(target, path);
    bool exists = !failure && !stat(target, &old);
    if (!failure && !exists && ortet__is_host_trouble(errno))
        failure = errno;
    if (exists && !S_ISREG(old.st_mode))
        return FAIL_OS(err, S_ISDIR(old.st_mode) ? EISDIR : EINVAL,
                       "cannot save to %.300s, which is not a regular file", path);
    if (!failure)
        failure = ortet__replace_file(AT_FDCWD, target, 0600, &data, 1);
    if (failure)
        return FAIL_OS(err, failure, "cannot save to %.300s", path);
    if (exists)
        (void)chmod(target, old.st_mode & 0777);
    sync_folder_of(target);
    return ORTET_OK;
}

ortet_status ortet_snapshot_save(ortet_snapshot *snapshot, const char *path,
                                 const ortet_save_options *options, ortet_error *err) {
    if (!path)
        return FAIL(err, ORTET_INVALID, "the path is NULL");
    ortet_buffer bytes;
    ortet_status status = ortet_snapshot_to_bytes(&bytes, snapshot, options, err);
    if (!status)
        status = replace(path, (ortet_span){bytes.data, bytes.length}, err);
    ortet_buffer_free(&bytes);
    return status;
}

ortet_status ortet_snapshot_hash(ortet_hash *out, ortet_snapshot *snapshot, ortet_error *err) {
    *out = (ortet_hash){{0}};
    if (!snapshot)
        return FAIL(err, ORTET_INVALID, "the snapshot is NULL");
    fingerprint hash;
    if (!ortet__state_hash(&hash, &snapshot->saved->state, snapshot->paused))
        return FAIL_NOMEM(err);
    for (size_t i = 0; i < sizeof hash.bytes; i++) {
        out->text[2 * i] = HEX_DIGITS[hash.bytes[i] >> 4];
        out->text[2 * i + 1] = HEX_DIGITS[hash.bytes[i] & 15];
    }
    return ORTET_OK;
}

/* ---- Loading. */

ortet_status ortet__load_options(ortet_load_options *out, unpacker *in,
                                 const ortet_load_options *given, ortet_error *err) {
    *in = (unpacker){0};
    ortet_status status = ortet__read_options(out, sizeof *out, given, "ortet_load_options", err);
    if (!status)
        status = check_key(out->key, err);
    return status ? status : ortet__limits_read(&in->most, out->limits, err);
}

static bool starts_with(ortet_span file, const char *magic) {
    return file.length && !memcmp(file.data, magic, min_u64(file.length, MAGIC_SIZE));
}

/* In time that does not show where they differ. */
static bool proves(ortet_span key, ortet_span data, const char *claimed) {
    digest proof = ortet__authenticate(key, data);
    volatile unsigned difference = 0;
    for (size_t i = 0; i < sizeof proof.bytes; i++)
        difference |= proof.bytes[i] ^ (uint8_t)claimed[i];
    return !difference;
}

static void check_whole(unpacker *in, header *first, ortet_span file) {
    uint64_t checksum = 0;
    if (!starts_with(file, SNAPSHOT_MAGIC)) {
        const char *kind = starts_with(file, JOURNAL_MAGIC) ? "a journal, not a snapshot"
                                                            : "not a snapshot, or is damaged";
        ortet__refuse(in, "it is %s", file.length ? kind : "empty");
        return;
    }
    if (file.length < sizeof *first + sizeof checksum) {
        ortet__refuse(in, "it is cut short");
        return;
    }
    size_t checked = file.length - sizeof checksum;
    memcpy(first, file.data, sizeof *first);
    memcpy(&checksum, file.data + checked, sizeof checksum);
    bool intact =
        first->length == file.length && ortet__checksum(file.data, checked, 0) == checksum;
    if (first->format > SNAPSHOT_FORMAT)
        ortet__refuse(in, "it %shas format %u, which needs a newer Ortet than %s",
                      intact ? "" : "is damaged, or ", first->format, ORTET_VERSION);
    else if (first->length != file.length)
        ortet__refuse(in, "it is %s: it has %zu bytes, and should have %" PRIu64,
                      first->length > file.length ? "cut short or damaged" : "damaged", file.length,
                      first->length);
    else if (!intact)
        ortet__refuse(in, "it is damaged: its checksum is wrong");
    else if (!first->format || first->flags > AUTHENTICATED)
        ortet__refuse(in, "its header is malformed, or needs a newer Ortet than %s", ORTET_VERSION);
}

void ortet__snapshot_open(unpacker *in, ortet_span file, ortet_span key) {
    header first = {0};
    check_whole(in, &first, file);
    size_t trailer = (first.flags ? sizeof(digest) : 0) + sizeof(uint64_t);
    if (in->status || file.length < sizeof first + trailer) {
        ortet__refuse(in, "it is cut short");
        return;
    }
    ortet_span proven = {file.data, file.length - trailer};
    if (first.flags && !key.length)
        ortet__refuse(in, "it was saved with a key, and none was given");
    else if (key.length && !first.flags)
        ortet__refuse(in, "a key was given, and it was saved without one");
    else if (key.length && !proves(key, proven, file.data + proven.length))
        ortet__refuse(in, "the key is wrong, or it was altered after it was saved");
    in->in = reader_of(proven);
    (void)reader_take(&in->in, sizeof first);
}

void ortet__guests_unpack(buffer *guests, unpacker *in, ortet_runtime *runtime, bool consent) {
    for (named_guest named; ortet__guest_unpack(&named, in);) {
        if (!runtime)
            continue;
        if (ortet__guest_by_id(guests, named.identity.id) ||
            guests->length == MOST_GUESTS * sizeof(guest *)) {
            ortet__refuse(in, "it names a guest twice, or too many");
            return;
        }
        guest *found = ortet__guest_resolve(runtime, in, &named, consent);
        if (found)
            ortet__buffer_add(guests, (const void *)&found, sizeof(guest *));
        if (guests->failed)
            unpack_out_of_memory(in);
    }
}

ortet_snapshot *ortet__snapshot_blank(void) {
    ortet_snapshot *self = calloc(1, sizeof *self);
    checkpoint *saved = self ? ortet__checkpoint_new() : NULL;
    if (!saved) {
        free(self);
        return NULL;
    }
    self->saved = saved;
    self->files.snapshot = self;
    return self;
}

static void unpack_budgets(authority **out, unpacker *in) {
    ortet_value *spent =
        ortet__unpack_if(in, "SPNT", MOST_SETTINGS_BYTES) ? ortet__unpack_value(in) : NULL;
    if (!in->status)
        (void)ortet__unpack_check(in, ortet__authority_load(out, spent, &in->cause));
    ortet_value_free(spent);
}

static void unpack_state(ortet_snapshot *out, unpacker *in, ortet_runtime *runtime,
                         const world *before, const buffer *guests) {
    section skipped;
    ortet__unpack_need(in, "SETS", MOST_SETTINGS_BYTES);
    ortet__settings_read(&out->chosen, in, &in->body, runtime);
    (void)ortet__unpack_done(in);
    unpack_budgets(&out->chosen.granted, in);
    if (guests) {
        ortet__world_unpack(&out->saved->state, in, before, guests);
        out->paused = ortet__pause_unpack(in, guests);
    } else {
        (void)ortet__world_unpack_files(&out->saved->state, in);
        (void)ortet__unpack_skip(&skipped, in, "PAUS");
    }
    ortet__unpack_end(in);
}

void ortet__snapshot_unpack(ortet_snapshot *out, unpacker *in, ortet_runtime *runtime,
                            const buffer *guests) {
    unpack_state(out, in, runtime, NULL, guests);
}

static ortet_status load(ortet_snapshot **out, ortet_runtime *runtime, ortet_span data,
                         const char *what, const ortet_load_options *options, ortet_error *err) {
    if (!runtime || (data.length && !data.data))
        return FAIL(err, ORTET_INVALID, "the runtime or the data is NULL");
    ortet_load_options given;
    unpacker in;
    ortet_status status = ortet__load_options(&given, &in, options, err);
    if (status || (status = check_base(given.base, runtime, err)))
        return status;
    ortet_snapshot *self = ortet__snapshot_blank();
    if (!self)
        return FAIL_NOMEM(err);
    ortet__snapshot_open(&in, data, given.key);
    section skipped;
    if (ortet__unpack_skip(&skipped, &in, MODULE_SECTION) && !given.files_only)
        ortet__refuse(&in, "it is a plain module's instance, which only that module can restore");
    const world *before = ortet__base_unpack(&in, given.files_only ? NULL : given.base);
    buffer guests = {0};
    ortet__guests_unpack(&guests, &in, given.files_only ? NULL : runtime, given.embedded_guests);
    for (size_t i = 0; i < guests.length / sizeof(guest *); i++)
        if (has_twin(before, ((guest *const *)(const void *)guests.data)[i]))
            ortet__refuse(&in, TWIN_GUESTS);
    unpack_state(self, &in, runtime, before, given.files_only ? NULL : &guests);
    ortet__buffer_free(&guests);
    status = ortet__unpacker_finish(&in, what, err);
    if (status)
        ortet_snapshot_free(self);
    else
        *out = self;
    return status;
}

ortet_status ortet_snapshot_from_bytes(ortet_snapshot **out, ortet_runtime *runtime,
                                       ortet_span data, const ortet_load_options *options,
                                       ortet_error *err) {
    *out = NULL;
    return load(out, runtime, data, "the snapshot", options, err);
}

ortet_status ortet__open_stored(int *fd, uint64_t *size, const char *path, ortet_error *err) {
    if (!path)
        return FAIL(err, ORTET_INVALID, "the path is NULL");
    struct stat info;
    /* Without O_NONBLOCK, a FIFO in the file's place would hang the open. */
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0)
        return FAIL_OS(err, errno, "cannot open %.300s", path);
    int failure = fstat(*fd, &info) ? errno : 0;
    if (!failure && S_ISREG(info.st_mode)) {
        *size = (uint64_t)info.st_size;
        return ORTET_OK;
    }
    (void)close(*fd);
    *fd = -1;
    if (!failure)
        failure = S_ISDIR(info.st_mode) ? EISDIR : EINVAL;
    return FAIL_OS(err, failure, "cannot open %.300s as a regular file", path);
}

/* Adds up to `length` bytes of the file to `out`. They are read, not mapped: another process could
 * change a mapping between its check and its use. */
ortet_status ortet__read_stored(buffer *out, int fd, uint64_t offset, uint64_t length,
                                ortet_error *err) {
    size_t start = out->length, done = 0;
    char *to = ortet__buffer_extend(out, length);
    if (!to)
        return FAIL_NOMEM(err);
    while (done < length) {
        ssize_t got = pread(fd, to + done, length - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return FAIL_OS(err, errno, "cannot read the file");
        if (got == 0)
            break;
        done += got > 0 ? (size_t)got : 0;
    }
    ortet__buffer_cut(out, start + done);
    return ORTET_OK;
}

ortet_status ortet__read_snapshot_file(buffer *out, const char *path, ortet_error *err) {
    int fd = -1;
    uint64_t size = 0;
    ortet_status status = ortet__open_stored(&fd, &size, path, err);
    if (status)
        return status;
    status = ortet__read_stored(out, fd, 0, min_u64(size, MAGIC_SIZE), err);
    if (!status && starts_with(buffer_span(out), SNAPSHOT_MAGIC))
        status = ortet__read_stored(out, fd, out->length, size - out->length, err);
    (void)close(fd);
    return status;
}

ortet_status ortet_snapshot_load(ortet_snapshot **out, ortet_runtime *runtime, const char *path,
                                 const ortet_load_options *options, ortet_error *err) {
    *out = NULL;
    buffer file = {0};
    ortet_status status = ortet__read_snapshot_file(&file, path, err);
    if (!status)
        status = load(out, runtime, buffer_span(&file), path, options, err);
    ortet__buffer_free(&file);
    return status;
}
