#include "gate/mounts.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/hash.h"
#include "hostfs/folder.h"

/* ---- The set. */

static bool add_names(char *out, size_t *length, const char *path) {
    while (*(path += strspn(path, "/"))) {
        ortet_span name = {path, strcspn(path, "/")};
        path += name.length;
        if (span_equals(name, "."))
            continue;
        if (!ortet__is_name(name) || *length + 1 + name.length >= MAX_MOUNT_PATH)
            return false;
        out[(*length)++] = '/';
        memcpy(out + *length, name.data, name.length);
        *length += name.length;
    }
    return true;
}

bool ortet__clean_guest_path(char *out, const char *path) {
    size_t length = 0;
    bool is_clean = *path && (*path == '/' || add_names(out, &length, HOME_FOLDER)) &&
                    add_names(out, &length, path);
    if (!length)
        out[length++] = '/';
    out[length] = 0;
    return is_clean;
}

static ortet_status take_folder(host_mount *out, const char *path, ortet_error *err) {
    struct stat info;
    out->root = realpath(path, NULL);
    int failure = !out->root || stat(out->root, &info) ? errno : 0;
    if (!failure && out->root && !S_ISDIR(info.st_mode))
        failure = ENOTDIR;
    if (!failure || failure == ENOMEM)
        return failure ? FAIL_NOMEM(err) : ORTET_OK;
    ortet__set_error(err, ORTET_FILE_ERROR, failure, "cannot mount %.300s", path);
    return ORTET_FILE_ERROR;
}

static ortet_status take_source(host_mount *out, const ortet_file_source *given, ortet_error *err) {
    ortet_status status =
        ortet__read_options(&out->source, sizeof out->source, given, "ortet_file_source", err);
    if (!status && (!out->source.stat || !out->source.list || !out->source.read))
        return FAIL(err, ORTET_INVALID, "the source for %s needs stat, list and read",
                    out->guest_path);
    if (!status && out->kind == MOUNT_WRITABLE)
        return FAIL(err, ORTET_INVALID,
                    "the source for %s cannot be written; mount it read-only or as an overlay",
                    out->guest_path);
    return status;
}

static ortet_status take_mount(host_mount *out, const host_mounts *earlier,
                               const ortet_mount *given, ortet_error *err) {
    static const mount_kind kinds[] = {[ORTET_MOUNT_READ_ONLY] = MOUNT_READ_ONLY,
                                       [ORTET_MOUNT_WRITABLE] = MOUNT_WRITABLE,
                                       [ORTET_MOUNT_OVERLAY] = MOUNT_OVERLAY};
    ortet_mount wanted;
    ortet_status status = ortet__read_options(&wanted, sizeof wanted, given, "ortet_mount", err);
    if (status)
        return status;
    if (!wanted.guest_path || !wanted.host_path == !wanted.source)
        return FAIL(err, ORTET_INVALID,
                    "a mount needs a guest path, and either a host path or a source");
    if (!ortet__clean_guest_path(out->guest_path, wanted.guest_path))
        return FAIL(err, ORTET_INVALID,
                    "cannot mount at \"%.200s\": a guest path has 1 to %d bytes and no \"..\"",
                    wanted.guest_path, MAX_MOUNT_PATH - 1);
    if (ortet__host_mounts_find(earlier, out->guest_path))
        return FAIL(err, ORTET_INVALID, "two mounts have the guest path %s", out->guest_path);
    if ((size_t)wanted.mode >= COUNT_OF(kinds))
        return FAIL(err, ORTET_INVALID, "the mount at %s has an unknown mode", out->guest_path);
    out->kind = kinds[wanted.mode];
    return wanted.source ? take_source(out, wanted.source, err)
                         : take_folder(out, wanted.host_path, err);
}

static host_mounts *allocate(size_t count) {
    host_mounts *self = calloc(1, sizeof *self + count * sizeof(host_mount));
    if (self)
        atomic_init(&self->refs, 1);
    return self;
}

ortet_status ortet__host_mounts_new(host_mounts **out, const ortet_mount *const *given,
                                    size_t count, ortet_error *err) {
    /* The rest of the table is for guests and packages. */
    enum { MOST_GIVEN = MAX_MOUNTS - 16 };
    *out = NULL;
    if (count > MOST_GIVEN)
        return FAIL(err, ORTET_LIMIT, "a sandbox may have at most %d mounts", MOST_GIVEN);
    if (count && !given)
        return FAIL(err, ORTET_INVALID, "the mounts have a count but are NULL");
    host_mounts *self = allocate(count);
    if (!self)
        return FAIL_NOMEM(err);
    ortet_status status = ORTET_OK;
    for (; self->count < count && !status; self->count++) {
        status = take_mount(&self->entries[self->count], self, given[self->count], err);
        self->calls_back |= !self->entries[self->count].root;
    }
    if (status)
        ortet__host_mounts_release(self);
    else
        *out = self;
    return status;
}

host_mounts *ortet__host_mounts_of_tree(const tree *files, const char *guest_path) {
    host_mounts *self = allocate(1);
    if (!self)
        return NULL;
    host_mount *only = &self->entries[self->count++];
    *only = (host_mount){.kind = MOUNT_READ_ONLY, .fixed = tree_share(files)};
    (void)ortet__clean_guest_path(only->guest_path, guest_path);
    return self;
}

host_mounts *ortet__host_mounts_renew(const host_mounts *self) {
    host_mounts *copy = allocate(self->count);
    for (size_t i = 0; copy && i < self->count; i++) {
        host_mount *each = &copy->entries[copy->count++];
        *each = self->entries[i];
        (void)map_share(each->fixed.inodes);
        copy->calls_back = self->calls_back;
        if (each->root && !(each->root = strdup(each->root))) {
            ortet__host_mounts_release(copy);
            return NULL;
        }
    }
    return copy;
}

host_mounts *ortet__host_mounts_share(host_mounts *self) {
    if (self)
        ref_take(&self->refs);
    return self;
}

void ortet__host_mounts_release(host_mounts *self) {
    if (!self || !ref_drop(&self->refs))
        return;
    for (size_t i = 0; i < self->count; i++) {
        free(self->entries[i].root);
        tree_release(&self->entries[i].fixed);
    }
    free(self);
}

const host_mount *ortet__host_mounts_find(const host_mounts *self, const char *guest_path) {
    for (size_t i = 0; self && i < self->count; i++)
        if (!strcmp(self->entries[i].guest_path, guest_path))
            return &self->entries[i];
    return NULL;
}

/* ---- Trees that callbacks serve. */

static void collect_target(const char *target, void *sink) {
    buffer_add_text(sink, target ? target : "");
}

/* Adds nothing for what is no link. */
static int read_source_link(buffer *out, const ortet_file_source *source, const char *path) {
    int failure =
        source->read_link && *path ? source->read_link(path, collect_target, out, source->user) : 0;
    return out->failed ? ENOMEM : failure;
}

static int describe(host_stat *out, const ortet_file_source *source, const char *path) {
    ortet_file_info info = {0};
    buffer target = {0};
    int failure = read_source_link(&target, source, path);
    *out = (host_stat){.size = target.length,
                       .identity = ortet__file_identity(ortet_text(path), 0),
                       .links = 1,
                       .mode = 0777,
                       .type = INODE_LINK};
    ortet__buffer_free(&target);
    if (failure || out->size)
        return failure;
    failure = source->stat(&info, path, source->user);
    if (!*path && (failure == ENOENT || (!failure && !info.type)))
        info = (ortet_file_info){.type = ORTET_FOLDER};
    else if (failure || (info.type != ORTET_REGULAR && info.type != ORTET_FOLDER))
        return failure ? failure : (info.type ? EACCES : ENOENT);
    bool is_folder = info.type == ORTET_FOLDER;
    uint16_t usual = is_folder ? 0755 : 0644;
    out->size = info.length;
    out->accessed = out->modified = out->changed = info.modified;
    out->mode = info.mode & 0777 ? info.mode & 0777 : usual;
    out->type = is_folder ? INODE_FOLDER : INODE_FILE;
    return 0;
}

static void collect_name(const char *name, void *sink) {
    if (name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
        buffer_add_word(sink, name);
}

static int list_source(buffer *answer, const ortet_file_source *source, const char *folder) {
    buffer names = {0}, path = {0};
    int failure = source->list(folder, collect_name, &names, source->user);
    for (size_t at = 0; !failure && at < names.length; at += strlen(names.data + at) + 1) {
        const char *name = names.data + at;
        ortet__buffer_cut(&path, 0);
        ortet__buffer_format(&path, "%s%s%s", folder, *folder ? "/" : "", name);
        host_stat found = {0};
        if (path.failed || !ortet__is_name(ortet_text(name)))
            failure = EIO;
        else if (!(failure = describe(&found, source, path.data)))
            ortet__add_host_entry(answer, ortet_text(name), found.type, found.identity);
        else if (failure == ENOENT || failure == EACCES)
            failure = 0;
    }
    answer->failed |= FREE_BUFFERS(&names, &path);
    return failure;
}

static int serve_source(buffer *answer, const ortet_file_source *source, const host_query *query) {
    if (query->operation == HOST_LIST)
        return list_source(answer, source, query->path);
    if (query->operation == HOST_STAT) {
        host_stat found = {0};
        int failure = describe(&found, source, query->path);
        ortet__buffer_add(answer, &found, sizeof found);
        return failure;
    }
    if (query->operation == HOST_READ_LINK) {
        int failure = read_source_link(answer, source, query->path);
        return failure || answer->length ? failure : EINVAL;
    }
    if (query->operation != HOST_READ)
        return EROFS;
    size_t length = query->length;
    char *to = ortet__buffer_extend(answer, length);
    int failure = to ? source->read(query->path, query->offset, to, &length, source->user) : ENOMEM;
    ortet__buffer_cut(answer, length);
    return !failure && length > query->length ? EIO : failure;
}

/* ---- Trees that the library holds. */

static uint64_t find_in_tree(const tree *files, const char *path) {
    uint64_t number = ROOT_INODE;
    while (number && *path) {
        ortet_span name = {path, strcspn(path, "/")};
        path += name.length + (path[name.length] == '/');
        bool is_folder = ortet__tree_inode(files, number)->type == INODE_FOLDER;
        number = is_folder ? ortet__tree_lookup(files, number, name) : 0;
    }
    return number;
}

static int serve_tree(buffer *answer, const tree *files, const host_query *query) {
    uint64_t number = find_in_tree(files, query->path), now = files->now;
    const inode *file = ortet__tree_inode(files, number);
    if (!file)
        return ENOENT;
    if (query->operation == HOST_STAT) {
        host_stat found = {file->size, number, now, now, now, 1, file->mode, file->type};
        ortet__buffer_add(answer, &found, sizeof found);
        return 0;
    }
    if ((query->operation == HOST_LIST) != (file->type == INODE_FOLDER))
        return file->type == INODE_FOLDER ? EISDIR : ENOENT;
    if (query->operation == HOST_LIST) {
        ortet_span name;
        for (uint64_t each = ortet__tree_next(files, number, NULL, &name); each;
             each = ortet__tree_next(files, number, &name, &name))
            ortet__add_host_entry(answer, name, ortet__tree_inode(files, each)->type, each);
        return 0;
    }
    size_t length = query->operation == HOST_READ ? min_u64(query->length, file->size) : file->size;
    char *to = ortet__buffer_extend(answer, length);
    if (to)
        ortet__buffer_cut(answer, ortet__tree_read(files, number, query->offset, to, length));
    return 0;
}

/* ---- Open files of those two. There is nothing to hold, so one that changes goes stale. */

static int version_in_source(uint64_t *out, const ortet_file_source *source, const char *path) {
    host_stat found = {0};
    int failure = describe(&found, source, path);
    uint64_t facts[] = {found.type, found.size, found.modified};
    *out = ortet__checksum(facts, sizeof facts, 0) | 1;
    return failure == ENOENT ? ESTALE : failure;
}

static int serve_open_source(buffer *answer, const host_mount *granted, const host_query *query) {
    uint64_t version = query->file.version, now = 0;
    bool is_fixed = granted->fixed.inodes;
    int failure = 0;
    if (query->operation == HOST_LOCK) {
        ortet__buffer_add(answer, &(host_lock){.type = HOST_LOCK_NONE}, sizeof(host_lock));
        return 0;
    }
    if (query->operation != HOST_OPEN)
        failure = is_fixed ? ESTALE : serve_source(answer, &granted->source, query);
    else if (!version && !is_fixed)
        failure = version_in_source(&version, &granted->source, query->path);
    if (!failure && !is_fixed)
        failure = version_in_source(&now, &granted->source, query->path);
    /* A source that dates its files by the clock knows no versions. */
    if (query->operation == HOST_OPEN)
        buffer_add_u64(answer, now == version ? version : 0);
    return !failure && query->file.version && now != version ? ESTALE : failure;
}

/* ---- The line. */

/* An event log holds a failure as its place here, since systems number them differently. */
static const int failures[] = {0,      EIO,    ENODEV,  ENOENT,       EACCES,    EPERM,
                               EEXIST, EISDIR, ENOTDIR, EINVAL,       ENOTEMPTY, ELOOP,
                               EROFS,  ENOSPC, EFBIG,   ENAMETOOLONG, EBUSY,     EXDEV,
                               EMLINK, ESTALE, EDQUOT,  ENFILE,       EAGAIN,    ENOLCK};

static uint8_t code_of(int failure) {
    for (size_t code = 0; code < COUNT_OF(failures); code++)
        if (failures[code] == (failure == EMFILE ? ENFILE : failure))
            return (uint8_t)code;
    return 1;
}

static int serve(host_access *self, const host_query *query) {
    host_mounts *set = self->mounts;
    const host_mount *granted = ortet__host_mounts_find(set, query->mount);
    if (!granted)
        granted = ortet__host_mounts_find(set = self->packages, query->mount);
    if (!granted)
        return ENODEV;
    bool may_write = granted->kind == MOUNT_WRITABLE && !self->only_reads;
    if (query->operation >= HOST_MAY_WRITE && query->operation < HOST_OPEN && !may_write)
        return EROFS;
    bool is_open = query->operation == HOST_OPEN || query->file.version;
    if (is_open && !granted->root)
        return serve_open_source(&self->answer, granted, query);
    if (granted->fixed.inodes)
        return serve_tree(&self->answer, &granted->fixed, query);
    served_folder home = {granted->root, may_write, {&set->written, self->disk}, &self->recent};
    int failure = 0;
    if (is_open)
        failure = ortet__open_files_serve(&self->answer, &self->held, &home, query);
    else
        failure = granted->root ? ortet__folder_serve(&self->answer, &home, query)
                                : serve_source(&self->answer, &granted->source, query);
    return failure == ENODEV ? EIO : failure;
}

/* Enough of a query to notice that a replay asks another. */
static uint32_t query_sum(const host_query *query) {
    uint64_t numbers[] = {query->operation, query->offset, query->length, query->mode};
    ortet_span parts[] = {{(const char *)numbers, sizeof numbers},
                          ortet_text(query->mount),
                          ortet_text(query->path),
                          ortet_text(query->other),
                          query->data};
    uint64_t sum = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        sum = ortet__checksum(parts[i].data, parts[i].length, sum);
    return (uint32_t)sum;
}

/* An event is the answer, then the u32 sum of its query and the u8 code of its failure. */
enum { TRAILER = 5 };

static int play(ortet_span *answer, event_log *log, const host_query *query) {
    ortet_span event;
    if (!ortet__log_play(log, EVENT_FILE, &event))
        return EIO;
    reader in = reader_of(event);
    *answer = reader_take(&in, event.length - TRAILER);
    bool is_same = reader_u32(&in) == query_sum(query);
    uint8_t code = reader_u8(&in);
    log->diverged |= in.failed || !is_same || code >= COUNT_OF(failures);
    return log->diverged ? EIO : failures[code];
}

static int ask_host(ortet_span *answer, host_access *self, const host_query *query) {
    buffer *event = &self->answer;
    ortet__buffer_cut(event, 0);
    uint8_t code = code_of(serve(self, query));
    size_t length = code ? 0 : event->length;
    ortet__buffer_cut(event, length);
    if (self->log) {
        buffer_add_u32(event, query_sum(query));
        buffer_add_u8(event, code);
    }
    if (event->failed) {
        ortet__buffer_free(event);
        return ENOMEM;
    }
    if (self->log)
        ortet__log_record(self->log, EVENT_FILE, event->data, event->length);
    *answer = (ortet_span){buffer_span(event).data, length};
    return failures[code];
}

static int ask(host_line *line, ortet_span *answer, const host_query *query) {
    host_access *self = (host_access *)line;
    if (query->operation == HOST_UNLOCK || query->operation == HOST_CLOSE) {
        ortet__open_files_release(&self->held, query);
        return 0;
    }
    if (query->operation == HOST_OPEN && self->log && !ortet__log_is_revised(self->log)) {
        static const uint64_t no_version = 0;
        *answer = (ortet_span){(const char *)&no_version, sizeof no_version};
        return 0;
    }
    int failure = self->log && log_is_playing(self->log) ? play(answer, self->log, query)
                                                         : ask_host(answer, self, query);
    if (failure == ENODEV && !self->missing.length)
        buffer_add_text(&self->missing, query->mount);
    return failure;
}

host_access ortet__host_access(host_mounts *mounts, host_mounts *packages, uint64_t disk,
                               event_log *log) {
    return (host_access){
        .line = {.ask = ask}, .mounts = mounts, .packages = packages, .disk = disk, .log = log};
}

void ortet__host_access_rest(host_access *self) {
    ortet__open_files_rest(&self->held);
    FREE_BUFFERS(&self->answer, &self->missing);
}

void ortet__host_access_reset(host_access *self) {
    ortet__open_files_free(&self->held);
    ortet__host_access_rest(self);
}

void ortet__explain_missing(buffer *out, const host_access *self) {
    if (span_equals(buffer_span(&self->missing), PACKAGES_FOLDER))
        buffer_add_text(out, "a snapshot does not hold its packages; give them to the fork again");
    else if (self->missing.length)
        ortet__buffer_format(out,
                             "the mount at %s is not attached: a snapshot does not hold the host's "
                             "files; give the mount to the fork again",
                             self->missing.data);
}
