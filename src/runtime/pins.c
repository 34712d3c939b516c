#include "runtime/pins.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "base/value.h"
#include "runtime/catalogue.h"
#include "runtime/dialect.h"
#include "runtime/golden.h"
#include "runtime/load.h"

#define BUNDLE_MAGIC "ORTETGST"
#define MOST_BUNDLE_BYTES ((uint64_t)1 << 30)
/* Guests stay for the runtime's life, so files may add only so many. */
enum { MOST_EMBEDDED = 64, MOST_IDENTITY_BYTES = 256, MOST_MANIFEST_BYTES = 4 << 20 };

/* The memory is first, so that it can be mapped. */
enum { PART_MEMORY, PART_MODULE, PART_FILES, PART_MANIFEST, PART_COUNT };

typedef struct footer {
    uint64_t lengths[PART_COUNT];
    uint64_t globals[MAX_GLOBALS];
    digest id;
    uint64_t checksum; /* of the parts, and of the fields above */
    char magic[8];
} footer;
_Static_assert(sizeof(footer) == 208, "the stored form has no padding, and 16 globals");

/* ---- Identity. */

enum { IDENTITY_HEAD = offsetof(guest_identity, name) };
_Static_assert(IDENTITY_HEAD == 124, "the stored form has no padding");

/* The stored form, which lies in `room`. */
static ortet_span identity_of(guest_identity *room, const guest *self) {
    *room = (guest_identity){
        self->module_hash,        self->files_hash,
        self->golden_hash,        self->loaded.supply.golden->size,
        self->golden_clock,       (uint32_t)ortet_value_get(self->manifest, "abi")->as.integer,
        self->loaded.start.count, .stop_table = self->loaded.stop_table};
    memcpy(room->name, self->info.name, strlen(self->info.name));
    return (ortet_span){(const char *)room, IDENTITY_HEAD + strlen(room->name)};
}

digest ortet__guest_id(const guest *self) {
    guest_identity room;
    digest hashes[] = {self->module_hash, self->golden_hash};
    ortet_span stored = self->is_program ? (ortet_span){(const char *)hashes, sizeof hashes}
                                         : identity_of(&room, self);
    return ortet__sha256(&stored, 1);
}

bool ortet__guest_unpack(named_guest *out, unpacker *in) {
    if (!ortet__unpack_if(in, "GUST", MOST_IDENTITY_BYTES))
        return false;
    reader *fields = &in->body;
    guest_identity *identity = &out->identity;
    *identity = (guest_identity){.id = ortet__sha256(&(ortet_span){fields->at, fields->left}, 1)};
    reader_copy(fields, identity, IDENTITY_HEAD);
    ortet_span name = reader_take(fields, fields->left);
    fields->failed |= !ortet__is_plain_name(name) || identity->global_count > MAX_GLOBALS ||
                      !identity->golden_size || identity->golden_size % WASM_PAGE;
    if (!ortet__unpack_done(in))
        return false;
    memcpy(identity->name, name.data, name.length);
    out->is_embedded = ortet__unpack_skip(&out->bundle, in, "BNDL");
    return !in->status;
}

/* ---- Making bundles. */

typedef struct bundle {
    ortet_span parts[PART_COUNT + 1]; /* the last is the footer */
    buffer module, files, manifest;
    footer last;
} bundle;

static uint64_t checksum_of(const ortet_span *parts, const footer *last) {
    uint64_t checksum = 0;
    for (size_t i = 0; i < PART_COUNT; i++)
        checksum = ortet__checksum(parts[i].data, parts[i].length, checksum);
    return ortet__checksum(last, offsetof(footer, checksum), checksum);
}

static bool hashes_match(const ortet_span *parts, digest module_hash, digest files_hash) {
    return digest_equals(ortet__sha256(&parts[PART_MODULE], 1), module_hash) &&
           digest_equals(ortet__sha256(&parts[PART_FILES], 1), files_hash);
}

static void free_bundle(bundle *self) {
    FREE_BUFFERS(&self->module, &self->files, &self->manifest);
}

/* Free `out` whatever the outcome. */
static ortet_status make_bundle(bundle *out, const guest *self, ortet_error *err) {
    const struct executable *loaded = &self->loaded;
    const image *golden = loaded->supply.golden;
    *out = (bundle){.last = {.id = self->loaded.id}};
    ortet_status status = ortet__module_read(&out->parts[PART_MODULE], &out->module, self, err);
    if (!status)
        status = ortet__archive_contents(&out->parts[PART_FILES], &out->files, &loaded->files, err);
    if (!status)
        status = ortet__wire_value(&out->manifest, self->manifest, "a manifest", err);
    if (status)
        return status;
    out->parts[PART_MEMORY] = (ortet_span){(const char *)golden->backing->view, golden->size};
    out->parts[PART_MANIFEST] = buffer_span(&out->manifest);
    out->parts[PART_COUNT] = (ortet_span){(const char *)&out->last, sizeof out->last};
    /* Loading may have taken the manifest's word for these. */
    if (!self->bundle.length && !hashes_match(out->parts, self->module_hash, self->files_hash))
        return FAIL(err, ORTET_BAD_GUEST,
                    "the files of the %s guest in %s are not those that it was loaded as",
                    self->info.name, self->folder);
    for (size_t i = 0; i < PART_COUNT; i++)
        out->last.lengths[i] = out->parts[i].length;
    memcpy(out->last.globals, loaded->start.bits, loaded->start.count * sizeof(uint64_t));
    memcpy(out->last.magic, BUNDLE_MAGIC, sizeof out->last.magic);
    out->last.checksum = checksum_of(out->parts, &out->last);
    return ORTET_OK;
}

ortet_status ortet__guest_pack(packer *out, const guest *self, bool embed, ortet_error *err) {
    guest_identity room;
    buffer_add_span(&out->body, identity_of(&room, self));
    ortet__pack(out, "GUST");
    if (!embed)
        return ORTET_OK;
    bundle whole;
    ortet_status status = make_bundle(&whole, self, err);
    for (size_t i = 0; i < COUNT_OF(whole.parts) && !status; i++)
        ortet__buffer_add(&out->body, whole.parts[i].data, whole.parts[i].length);
    free_bundle(&whole);
    if (!status && out->body.length > MOST_BUNDLE_BYTES)
        status =
            FAIL(err, ORTET_LIMIT, "the %s guest is larger than the 1 GiB that a file may embed",
                 self->info.name);
    if (!status)
        ortet__pack(out, "BNDL");
    return status;
}

static bool split_bundle(ortet_span *parts, globals *start, ortet_span bytes,
                         const guest_identity *wanted, bool trusted) {
    footer last;
    if (bytes.length < sizeof last)
        return false;
    memcpy(&last, bytes.data + bytes.length - sizeof last, sizeof last);
    reader in = reader_of(bytes);
    for (size_t i = 0; i < PART_COUNT; i++)
        parts[i] = reader_take(&in, last.lengths[i]);
    *start = (globals){.count = wanted->global_count};
    memcpy(start->bits, last.globals, start->count * sizeof *start->bits);
    if (in.left != sizeof last || memcmp(last.magic, BUNDLE_MAGIC, sizeof last.magic) != 0 ||
        !digest_equals(last.id, wanted->id) || parts[PART_MEMORY].length != wanted->golden_size ||
        parts[PART_MANIFEST].length > MOST_MANIFEST_BYTES ||
        checksum_of(parts, &last) != last.checksum)
        return false;
    return trusted ||
           (hashes_match(parts, wanted->module_hash, wanted->files_hash) &&
            digest_equals(ortet__golden_hash(parts[PART_MEMORY], start), wanted->golden_hash));
}

/* ---- Pinning. */

static bool path_of_pin(char *out, const ortet_runtime *runtime, const char *name, digest id) {
    return runtime->pin_path && snprintf(out, PATH_MAX, "%s/%s-%.32s.guest", runtime->pin_path,
                                         name, ortet__digest_text(id).text) < PATH_MAX;
}

static int set_modified(const char *path, struct timespec when) {
    return utimensat(AT_FDCWD, path, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, when}, 0);
}

/* Reading a pin can take a thousand times as long as a save. So one that is known to be sound is
 * marked by a time of modification in whole seconds, which any write to it undoes. */
static void mark_sound(const char *path, time_t seconds) {
    (void)set_modified(path, (struct timespec){.tv_sec = seconds});
}

bool ortet__pin_is_sound(const char *path, pin_checker *check, const void *owner) {
    struct stat info;
    if (stat(path, &info))
        return false;
    /* One that we cannot mark, as on a read-only disk, would be read again at each save. */
    if (!info.st_mtim.tv_nsec || set_modified(path, info.st_mtim))
        return true;
    bool is_sound = check(path, owner);
    if (is_sound)
        mark_sound(path, info.st_mtime);
    return is_sound;
}

static bool holds_bundle(const char *path, const void *owner) {
    const guest *self = owner;
    guest_identity wanted;
    (void)identity_of(&wanted, self);
    wanted.id = self->loaded.id;
    ortet_span bytes = {"", 0}, parts[PART_COUNT];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool holds = fd >= 0 && !ortet__own_copy(&fd) && !ortet__map_descriptor(&bytes, fd) &&
                 split_bundle(parts, &(globals){0}, bytes, &wanted, true);
    ortet__unmap_file(&bytes);
    close_if_open(fd);
    return holds;
}

/* A copy that was cut short may have kept the mark, but not the footer. */
static bool is_pinned(const char *path, const guest *self) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    footer last;
    off_t start = lseek(fd, -(off_t)sizeof last, SEEK_END);
    bool found = start > 0 && read(fd, &last, sizeof last) == sizeof last &&
                 digest_equals(last.id, self->loaded.id);
    (void)close(fd);
    return found && ortet__pin_is_sound(path, holds_bundle, self);
}

ortet_status ortet__pin(const ortet_runtime *runtime, const guest *self, ortet_error *err) {
    char path[PATH_MAX];
    if (!path_of_pin(path, runtime, self->info.name, self->loaded.id))
        return FAIL(err, ORTET_SYSTEM,
                    "cannot pin the %s guest: there is no home folder; set ORTET_PIN_DIR",
                    self->info.name);
    if (is_pinned(path, self))
        return ORTET_OK;
    /* Asked first, so that each save under a read-only home does not hash the guest in vain. */
    int failure = ortet__make_folders(runtime->pin_path, 0700);
    if (!failure && access(runtime->pin_path, W_OK | X_OK))
        failure = errno;
    ortet_status status = ORTET_OK;
    if (!failure) {
        bundle whole;
        status = make_bundle(&whole, self, err);
        if (!status)
            failure = ortet__replace_file(AT_FDCWD, path, 0644, whole.parts, COUNT_OF(whole.parts));
        if (!status && !failure)
            mark_sound(path, time(NULL));
        free_bundle(&whole);
    }
    if (failure)
        return FAIL_OS(err, failure,
                       "cannot pin the %s guest in %.200s, which opening after an upgrade needs "
                       "(ORTET_PIN_DIR names another folder)",
                       self->info.name, runtime->pin_path);
    return status;
}

/* ---- Reading bundles. */

/* The golden image is the bundle's own, and never enters the cache. Native code does, under the
 * module's true hash. */
static ortet_status read_bundle(guest **out, int *fd, const guest_identity *wanted,
                                guest_origin origin, const char *where, ortet_error *err) {
    ortet_span bytes, parts[PART_COUNT];
    globals start;
    ortet_value *manifest = NULL;
    /* What only this user could have written is what ortet__pin checked. */
    bool trusted = origin == FROM_PIN && ortet__is_private_file(*fd);
    int failure = origin == FROM_PIN ? ortet__own_copy(fd) : 0;
    if (!failure)
        failure = ortet__map_descriptor(&bytes, *fd);
    if (failure)
        return FAIL_OS(err, failure, "cannot read %.200s", where);
    ortet_status status =
        split_bundle(parts, &start, bytes, wanted, trusted)
            ? ortet__wire_read(&manifest, parts[PART_MANIFEST], err)
            : FAIL(err, ORTET_BAD_GUEST, "the %s guest in %.200s is damaged", wanted->name, where);
    guest *self = NULL;
    if (!status)
        status = ortet__guest_new(&self, manifest, where, err);
    if (status) {
        ortet__unmap_file(&bytes);
        return status;
    }
    self->origin = origin;
    self->bundle = bytes;
    self->bundled_module = parts[PART_MODULE];
    self->module_hash = wanted->module_hash;
    self->files_hash = wanted->files_hash;
    self->golden_hash = wanted->golden_hash;
    self->golden_clock = wanted->golden_clock;
    self->loaded.id = wanted->id;
    self->loaded.files.bytes = parts[PART_FILES];
    self->loaded.start = start;
    self->loaded.stop_table = wanted->stop_table;
    status = ortet__image_of_file(&self->loaded.supply.golden, *fd, wanted->golden_size, err);
    if (!status && !digest_equals(ortet__guest_id(self), wanted->id))
        status = FAIL(err, ORTET_BAD_GUEST, "the %s guest in %.200s has another's manifest",
                      wanted->name, where);
    if (status)
        ortet__guest_free(self);
    else
        *out = self;
    return status;
}

/* ---- Finding. Each step leaves `*out` NULL if it has no such guest. */

static ortet_status find_installed(guest **out, ortet_runtime *runtime,
                                   const guest_identity *wanted, ortet_error *err) {
    guest *found = NULL;
    digest claimed;
    if (ortet__guest_find(&found, runtime, wanted->name, NULL) &&
        !(found = ortet__compiler_guest(runtime, wanted->name)))
        return ORTET_OK;
    /* Another build is not worth compiling to learn that it is one. */
    if (ortet__digest_parse(&claimed, value_text(found->manifest, "module_sha256")) &&
        !digest_equals(claimed, wanted->module_hash))
        return ORTET_OK;
    ortet_status status = ortet__guest_load(runtime, found, false, err);
    if (!status && digest_equals(found->loaded.id, wanted->id))
        *out = found;
    return status == ORTET_BAD_GUEST ? ORTET_OK : status;
}

/* Takes `fd`. */
static ortet_status adopt(guest **out, ortet_runtime *runtime, int fd, const guest_identity *wanted,
                          guest_origin origin, const char *where, ortet_error *err) {
    guest *fresh = NULL;
    ortet_status status = read_bundle(&fresh, &fd, wanted, origin, where, err);
    (void)close(fd);
    return status ? status : ortet__guest_adopt(out, runtime, fresh, err);
}

/* Consent is for one load, so a guest that an earlier file brought does not count. */
static ortet_status find_pinned(guest **out, ortet_runtime *runtime, const guest_identity *wanted,
                                ortet_error *err) {
    char path[PATH_MAX];
    *out = ortet__guest_adopted(runtime, FROM_PIN, wanted->id);
    if (*out || !path_of_pin(path, runtime, wanted->name, wanted->id))
        return ORTET_OK;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0)
        return adopt(out, runtime, fd, wanted, FROM_PIN, path, err);
    bool is_absent = errno == ENOENT || errno == ENOTDIR;
    return is_absent ? ORTET_OK : FAIL_OS(err, errno, "cannot open %.300s", path);
}

static guest *find_embedded(ortet_runtime *runtime, unpacker *in, const named_guest *wanted) {
    guest *found = ortet__guest_adopted(runtime, FROM_SNAPSHOT, wanted->identity.id);
    if (found)
        return found;
    size_t embedded = 0;
    for (const guest *each = runtime->adopted; each; each = each->next)
        embedded += each->origin == FROM_SNAPSHOT;
    if (embedded >= MOST_EMBEDDED)
        ortet__refuse(in, "the runtime has taken %d embedded guests already; make a new one",
                      MOST_EMBEDDED);
    else
        ortet__unpack_section(in, &wanted->bundle, MOST_BUNDLE_BYTES);
    if (in->status)
        return NULL;
    int fd = -1, failure = ortet__memory_file(&fd, in->body.left);
    if (!failure)
        failure = ortet__write_at(fd, in->body.at, in->body.left, 0);
    ortet__buffer_free(&in->scratch);
    if (failure) {
        close_if_open(fd);
        in->status = FAIL_OS(&in->cause, failure, "cannot hold an embedded guest");
        return NULL;
    }
    ortet__memory_file_seal(fd);
    (void)ortet__unpack_check(
        in, adopt(&found, runtime, fd, &wanted->identity, FROM_SNAPSHOT, "the file", &in->cause));
    return found;
}

guest *ortet__guest_resolve(ortet_runtime *runtime, unpacker *in, const named_guest *wanted,
                            bool consent) {
    const guest_identity *identity = &wanted->identity;
    guest *found = NULL;
    if (!ortet__unpack_check(in, find_installed(&found, runtime, identity, &in->cause)) || found)
        return found;
    ortet_status status = find_pinned(&found, runtime, identity, &in->cause);
    if (!found && wanted->is_embedded && consent && status != ORTET_NOMEM)
        return find_embedded(runtime, in, wanted);
    if (!ortet__unpack_check(in, status) || found)
        return found;
    ortet__refuse(
        in, "it needs a build of the %s guest (%.12s) that is neither installed nor pinned; %s",
        identity->name, ortet__digest_text(identity->id).text,
        wanted->is_embedded
            ? "the file embeds it, and compiling that needs your consent (embedded_guests)"
            : "save it as portable where it was made; for a journal, that is make_portable or "
              "`ortet replay --make-portable`");
    return NULL;
}
