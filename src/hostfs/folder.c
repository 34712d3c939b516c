#include "hostfs/folder.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>

#ifdef __linux__
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

#include "base/clock.h"
#include "base/draft.h"
#include "base/hash.h"
#include "base/hostfile.h"
#include "hostfs/closing.h"

#ifdef __APPLE__
#define st_atim st_atimespec
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

/* A file or folder takes about a block of the host's disk, however small it is. */
enum { NAME_COST = 4096, PERMISSIONS = 0777 };

/* In place of ENOSPC, until it has been told from the system's own. */
enum { PAST_THE_LIMIT = -1 };

typedef struct request {
    buffer *answer;
    const char *root;
    const host_query *query;
    disk_room room;
    host_place at;
} request;

static int outcome(int result) {
    return result < 0 ? errno : 0;
}

static bool spend(disk_room room, uint64_t bytes) {
    uint_least64_t spent = *room.spent;
    do {
        if (bytes && (spent > room.limit || bytes > room.limit - spent))
            return false;
    } while (!atomic_compare_exchange_weak(room.spent, &spent, spent + bytes));
    return true;
}

static void refund(disk_room room, uint64_t bytes) {
    uint_least64_t spent = *room.spent;
    while (!atomic_compare_exchange_weak(room.spent, &spent, spent - min_u64(spent, bytes))) {
    }
}

/* ---- Describing and reading. */

uint64_t ortet__file_identity(ortet_span key, uint64_t seed) {
    return ortet__checksum(key.data, key.length, seed) >> 12 | 2;
}

static uint64_t identity_of(uint64_t disk, uint64_t number) {
    return ortet__file_identity((ortet_span){(const char *)&number, sizeof number}, disk);
}

static uint16_t type_of(mode_t mode) {
    if (S_ISREG(mode) || S_ISDIR(mode))
        return S_ISREG(mode) ? INODE_FILE : INODE_FOLDER;
    return S_ISLNK(mode) ? INODE_LINK : 0;
}

static uint64_t time_of(struct timespec time) {
    if (time.tv_sec < 0)
        return 0;
    return min_u64((uint64_t)time.tv_sec, NEVER / SECOND - 1) * SECOND + (uint64_t)time.tv_nsec;
}

static int answer_stat(request *self, const struct stat *info) {
    host_stat found = {.size = (uint64_t)info->st_size,
                       .identity = identity_of((uint64_t)info->st_dev, info->st_ino),
                       .accessed = time_of(info->st_atim),
                       .modified = time_of(info->st_mtim),
                       .changed = time_of(info->st_ctim),
                       .links = (uint32_t)info->st_nlink,
                       .mode = info->st_mode & 07777,
                       .type = type_of(info->st_mode)};
    ortet__buffer_add(self->answer, &found, sizeof found);
    return found.type ? 0 : EACCES;
}

static int look(struct stat *out, host_place at) {
    return outcome(fstatat(at.folder, at.name, out, AT_SYMLINK_NOFOLLOW));
}

/* The files of /proc pass for regular, but some are the very memory of this process. */
static bool is_regular(int fd, const struct stat *info) {
#ifdef __linux__
    struct statfs system;
    if (!info->st_size &&
        (fstatfs(fd, &system) ? ortet__is_host_trouble(errno) : system.f_type == PROC_SUPER_MAGIC))
        return false;
#else
    (void)fd;
#endif
    return S_ISREG(info->st_mode);
}

/* Merely opening a device can have effects, so the name is looked at first, and the file after. */
static int open_regular(int *out, struct stat *info, host_place at, int flags) {
    *out = -1;
    int failure = look(info, at);
    if (failure || !S_ISREG(info->st_mode))
        return failure ? failure : (S_ISDIR(info->st_mode) ? EISDIR : EACCES);
    int fd = ortet__take_parked(info, flags);
    if (fd < 0)
        fd = openat(at.folder, at.name, flags | CAUTIOUSLY);
    if (fd < 0)
        return errno;
    failure = outcome(fstat(fd, info));
    if (failure || !is_regular(fd, info)) {
        (void)close(fd);
        return failure ? failure : EACCES;
    }
    *out = fd;
    return 0;
}

void ortet__add_host_entry(buffer *listing, ortet_span name, unsigned type, uint64_t identity) {
    host_entry entry = {identity, type, (uint32_t)name.length};
    ortet__buffer_add(listing, &entry, sizeof entry);
    ortet__buffer_add(listing, name.data, name.length);
}

static unsigned entry_type(int folder, const struct dirent *entry) {
    struct stat info;
    if (entry->d_type != DT_UNKNOWN)
        return type_of((mode_t)DTTOIF(entry->d_type));
    return look(&info, (host_place){folder, entry->d_name}) ? 0 : type_of(info.st_mode);
}

int ortet__take_entries(host_place folder, entry_taker *take, void *user) {
    struct stat info;
    int fd = openat(folder.folder, folder.name, O_RDONLY | O_DIRECTORY | CAUTIOUSLY);
    DIR *stream = fd < 0 || fstat(fd, &info) ? NULL : fdopendir(fd);
    if (!stream) {
        int failure = errno;
        close_if_open(fd);
        return failure == ELOOP || failure == ENOTDIR ? ENOENT : failure;
    }
    int failure = 0;
    for (const struct dirent *each; !failure && (errno = 0, each = readdir(stream));) {
        host_entry entry = {identity_of((uint64_t)info.st_dev, each->d_ino), entry_type(fd, each),
                            (uint32_t)strlen(each->d_name)};
        if (ortet__is_name(ortet_text(each->d_name)))
            failure = take((host_place){fd, each->d_name}, entry, user);
    }
    failure = failure ? failure : errno;
    (void)closedir(stream);
    return failure;
}

static int add_listed(host_place at, host_entry entry, void *listing) {
    if (entry.type)
        ortet__add_host_entry(listing, ortet_text(at.name), entry.type, entry.identity);
    return 0;
}

static int read_file(request *self, int fd, const struct stat *info) {
    uint64_t offset = self->query->offset, size = (uint64_t)info->st_size;
    return ortet__read_into(self->answer, fd, offset,
                            min_u64(self->query->length, size - min_u64(size, offset)));
}

static int read_target(char *out, host_place at) {
    ssize_t length = readlinkat(at.folder, at.name, out, MAX_PATH);
    if (length < 0 || length == MAX_PATH)
        return length < 0 ? errno : ENAMETOOLONG;
    out[length] = 0;
    return 0;
}

/* The host's name for something in the root means nothing in a sandbox, so it is made relative. */
static int read_link(request *self) {
    char target[MAX_PATH] = {0};
    int failure = read_target(target, self->at);
    size_t length = strcmp(self->root, "/") ? strlen(self->root) : 0;
    if (failure || strncmp(target, self->root, length) != 0 ||
        (target[length] && target[length] != '/')) {
        buffer_add_text(self->answer, target);
        return failure;
    }
    for (const char *each = self->query->path; *each; each++)
        if (*each == '/')
            buffer_add_text(self->answer, "../");
    const char *rest = target + length + strspn(target + length, "/");
    buffer_add_text(self->answer, *rest ? rest : ".");
    return 0;
}

/* ---- Changing files. */

int ortet__change_mode(host_place at, mode_t mode) {
    struct stat info;
    int failure = look(&info, at);
    if (failure || !(S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
        return failure ? failure : EPERM;
    int fd = ortet__take_parked(&info, O_RDONLY);
    if (fd < 0)
        fd = openat(at.folder, at.name, O_RDONLY | CAUTIOUSLY);
    if (fd < 0)
        return errno == EACCES ? outcome(fchmodat(at.folder, at.name, mode, AT_SYMLINK_NOFOLLOW))
                               : errno;
    failure = outcome(fchmod(fd, mode));
    (void)ortet__close_file(fd);
    return failure;
}

/* The guest's descriptor was opened when the file could be written, and its mode may have changed
 * since. */
static int reopen_to_write(int *out, struct stat *info, host_place at) {
    int failure = open_regular(out, info, at, O_WRONLY);
    mode_t mode = !failure || failure == EACCES ? info->st_mode : S_IWUSR;
    if (failure == EACCES && S_ISREG(mode) && !(mode & S_IWUSR) &&
        !ortet__change_mode(at, (mode & PERMISSIONS) | S_IWUSR)) {
        failure = open_regular(out, info, at, O_WRONLY);
        (void)ortet__change_mode(at, mode & PERMISSIONS);
    }
    return failure;
}

static int append(int fd, ortet_span data) {
    int failure = outcome(fcntl(fd, F_SETFL, O_APPEND));
    if (!failure)
        failure = ortet__write_all(fd, data);
    (void)fcntl(fd, F_SETFL, 0);
    return failure;
}

/* Holes are charged like data, as they are in the sandbox's own files. A file that a guest writes
 * keeps no setuid or setgid bit, even if this process is root. */
static int change_contents(request *self, int fd, struct stat info) {
    const host_query *query = self->query;
    bool resizes = query->operation == HOST_RESIZE;
    bool appends = !resizes && query->offset == HOST_AT_END;
    int failure = 0;
    if (info.st_mode & (S_ISUID | S_ISGID))
        (void)fchmod(fd, info.st_mode & PERMISSIONS);
    uint64_t before = (uint64_t)info.st_size;
    uint64_t end =
        resizes ? query->length : time_add(appends ? before : query->offset, query->data.length);
    uint64_t claimed = max_u64(before, end);
    if (end > INT64_MAX || !spend(self->room, claimed - before))
        return end > INT64_MAX ? EFBIG : PAST_THE_LIMIT;
    if (resizes)
        failure = ortet__resize_file(fd, end);
    else if (appends)
        failure = append(fd, query->data);
    else
        failure = ortet__write_at(fd, query->data.data, query->data.length, query->offset);
    if (!fstat(fd, &info))
        refund(self->room, claimed - min_u64(claimed, (uint64_t)info.st_size));
    else if (!failure)
        failure = errno;
    return failure ? failure : answer_stat(self, &info);
}

static int use_file(request *self, int fd, const struct stat *info) {
    switch (self->query->operation) {
    case HOST_STAT:
        return answer_stat(self, info);
    case HOST_READ:
        return read_file(self, fd, info);
    case HOST_MAY_WRITE:
        return 0;
    case HOST_SYNC:
        return outcome(fsync(fd));
    default:
        return change_contents(self, fd, *info);
    }
}

static int open_and_use(request *self) {
    host_operation operation = self->query->operation;
    int fd = -1, access = operation == HOST_MAY_WRITE ? O_WRONLY : O_RDONLY;
    struct stat info = {0};
    int failure = operation == HOST_WRITE || operation == HOST_RESIZE
                      ? reopen_to_write(&fd, &info, self->at)
                      : open_regular(&fd, &info, self->at, access);
    if (failure == EISDIR && operation == HOST_SYNC) {
        fd = openat(self->at.folder, self->at.name, O_RDONLY | O_DIRECTORY | CAUTIOUSLY);
        failure = outcome(fd);
    }
    if (failure)
        return failure;
    failure = use_file(self, fd, &info);
    int closing = ortet__close_file(fd);
    return failure ? failure : closing;
}

static int set_times(const request *self) {
    uint64_t given[] = {self->query->offset, self->query->length};
    struct timespec times[2];
    for (size_t i = 0; i < COUNT_OF(times); i++)
        times[i] = (struct timespec){(time_t)(given[i] / SECOND),
                                     given[i] == NEVER ? UTIME_OMIT : (long)(given[i] % SECOND)};
    return outcome(utimensat(self->at.folder, self->at.name, times, AT_SYMLINK_NOFOLLOW));
}

/* ---- Changing names. */

/* What taking a name away gives back; 0 if there is none. */
static uint64_t worth_of(host_place at) {
    struct stat info;
    if (look(&info, at))
        return 0;
    return NAME_COST + (S_ISREG(info.st_mode) && info.st_nlink == 1 ? (uint64_t)info.st_size : 0);
}

static int make_file(host_place at, mode_t mode) {
    int fd = openat(at.folder, at.name, O_WRONLY | O_CREAT | O_EXCL | CAUTIOUSLY, mode);
    return fd < 0 ? errno : outcome(close(fd));
}

static int inherit(int draft, host_place at) {
    int fd = -1;
    struct stat info;
    int failure = open_regular(&fd, &info, at, O_WRONLY);
    if (failure)
        return failure == ENOENT ? 0 : failure;
    failure = ortet__draft_inherit(draft, fd);
    (void)ortet__close_file(fd);
    return failure;
}

static int replace(host_place at, ortet_span data, mode_t mode) {
    uint64_t unique = 0;
    char draft[32];
    int failure = ortet__entropy(&unique, sizeof unique);
    (void)snprintf(draft, sizeof draft, ".ortet-%016" PRIx64, unique);
    int fd =
        failure ? -1 : openat(at.folder, draft, O_WRONLY | O_CREAT | O_EXCL | CAUTIOUSLY, 0600);
    if (fd < 0)
        return failure ? failure : errno;
    failure = ortet__write_at(fd, data.data, data.length, 0);
    if (!failure)
        failure = inherit(fd, at);
    if (!failure && (fchmod(fd, mode) || fsync(fd)))
        failure = errno;
    if (close(fd) && !failure)
        failure = errno;
    if (!failure)
        failure = outcome(renameat(at.folder, draft, at.folder, at.name));
    if (failure)
        (void)unlinkat(at.folder, draft, 0);
    return failure;
}

static int make_link(const request *self) {
    char target[MAX_PATH] = {0};
    ortet_span given = self->query->data;
    if (given.length >= sizeof target || !ortet__link_stays_inside(self->query->path, given))
        return EPERM;
    memcpy(target, given.data, given.length);
    return outcome(symlinkat(target, self->at.folder, self->at.name));
}

static int make_hard_link(const request *self, host_place to) {
    struct stat info;
    int failure = look(&info, self->at);
    if (failure || !S_ISREG(info.st_mode) || (info.st_mode & (S_ISUID | S_ISGID)))
        return failure ? failure : EPERM;
    return outcome(linkat(self->at.folder, self->at.name, to.folder, to.name, 0));
}

static int make(const request *self, host_place to) {
    const host_query *query = self->query;
    bool replaces = query->operation == HOST_REPLACE;
    uint64_t cost = NAME_COST + (replaces ? query->data.length : 0);
    uint64_t freed = replaces ? worth_of(self->at) : 0, growth = cost - min_u64(cost, freed);
    mode_t mode = query->mode & PERMISSIONS;
    if (!spend(self->room, growth))
        return PAST_THE_LIMIT;
    int failure = 0;
    if (replaces)
        failure = replace(self->at, query->data, mode);
    else if (query->operation == HOST_MAKE_FILE)
        failure = make_file(self->at, mode);
    else if (query->operation == HOST_MAKE_FOLDER)
        failure = outcome(mkdirat(self->at.folder, self->at.name, mode));
    else
        failure = query->operation == HOST_MAKE_LINK ? make_link(self) : make_hard_link(self, to);
    refund(self->room, failure ? growth : freed - min_u64(cost, freed));
    return failure;
}

static size_t depth_of(const char *path) {
    size_t depth = 0;
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

/* Checks the file that is at `rest` below the source of a rename, and adds to `queue` the folders
 * and links that it holds. */
static int check_moved(buffer *queue, const request *self, const char *rest) {
    char from[MAX_PATH], to[MAX_PATH], target[MAX_PATH] = {0};
    if (snprintf(from, sizeof from, "%s%s", self->query->path, rest) >= MAX_PATH ||
        snprintf(to, sizeof to, "%s%s", self->query->other, rest) >= MAX_PATH)
        return ENAMETOOLONG;
    rest = from + strlen(self->query->path); /* the queue may move */
    host_place at;
    struct stat info;
    buffer listing = {0};
    int failure = ortet__open_beneath(&at, self->root, from);
    if (failure)
        return failure;
    failure = look(&info, at);
    if (!failure && S_ISDIR(info.st_mode))
        failure = ortet__take_entries(at, add_listed, &listing);
    else if (!failure && S_ISLNK(info.st_mode))
        failure = read_target(target, at);
    (void)close(at.folder);
    if (strstr(target, "..") && *target != '/' && !ortet__link_stays_inside(to, ortet_text(target)))
        failure = EPERM;
    for (reader in = reader_of(buffer_span(&listing)); in.left;) {
        host_entry entry;
        ortet_span name = read_host_entry(&entry, &in);
        if (entry.type != INODE_FILE)
            ortet__buffer_format(queue, "%s/%.*s%c", rest, (int)name.length, name.data, 0);
    }
    queue->failed |= FREE_BUFFERS(&listing);
    return queue->failed ? ENOMEM : failure;
}

/* A link that climbs, and is harmless where it is, may lead out from nearer the root. */
static int move(const request *self, host_place to) {
    buffer queue = {0};
    int failure = depth_of(self->query->other) < depth_of(self->query->path)
                      ? check_moved(&queue, self, "")
                      : 0;
    for (size_t at = 0; at < queue.length && !failure; at += strlen(queue.data + at) + 1)
        failure = check_moved(&queue, self, queue.data + at);
    ortet__buffer_free(&queue);
    uint64_t freed = worth_of(to);
    if (!failure)
        failure = outcome(renameat(self->at.folder, self->at.name, to.folder, to.name));
    /* Between two names of one file, a rename does nothing. */
    if (!failure && !worth_of(self->at))
        refund(self->room, freed);
    return failure;
}

static int with_other(const request *self, int (*act)(const request *, host_place)) {
    host_place to;
    int failure = ortet__open_beneath(&to, self->root, self->query->other);
    if (failure)
        return failure;
    failure = act(self, to);
    (void)close(to.folder);
    return failure;
}

static int take_away(const request *self, int flags) {
    uint64_t freed = worth_of(self->at);
    int failure = outcome(unlinkat(self->at.folder, self->at.name, flags));
    refund(self->room, failure ? 0 : freed);
    return failure;
}

static int serve(request *self) {
    struct stat info;
    int failure = 0;
    switch (self->query->operation) {
    case HOST_STAT:
        failure = look(&info, self->at);
        return failure ? failure : answer_stat(self, &info);
    case HOST_LIST:
        return ortet__take_entries(self->at, add_listed, self->answer);
    case HOST_READ_LINK:
        return read_link(self);
    case HOST_READ:
    case HOST_MAY_WRITE:
    case HOST_WRITE:
    case HOST_RESIZE:
    case HOST_SYNC:
        return open_and_use(self);
    case HOST_MAKE_FILE:
    case HOST_MAKE_FOLDER:
    case HOST_MAKE_LINK:
    case HOST_REPLACE:
        return make(self, self->at);
    case HOST_HARD_LINK:
        return with_other(self, make);
    case HOST_RENAME:
        return with_other(self, move);
    case HOST_REMOVE_FILE:
        return take_away(self, 0);
    case HOST_REMOVE_FOLDER:
        return take_away(self, AT_REMOVEDIR);
    case HOST_SET_MODE:
        return ortet__change_mode(self->at, self->query->mode & PERMISSIONS);
    case HOST_SET_TIMES:
        return set_times(self);
    default:
        return EINVAL;
    }
}

static int conclude(request *self, int failure) {
    self->answer->failed |= failure == ENOMEM;
    if (failure == PAST_THE_LIMIT)
        return ENOSPC;
    return failure == ENOSPC ? EDQUOT : failure;
}

static lock moving;
static pthread_once_t moving_once = PTHREAD_ONCE_INIT;

static void start_moving(void) {
    ortet__lock_init(&moving);
}

lock *ortet__moving_lock(void) {
    (void)pthread_once(&moving_once, start_moving);
    return &moving;
}

int ortet__folder_serve(buffer *answer, const served_folder *home, const host_query *query) {
    request self = {answer, home->root, query, home->room, {-1, ""}};
    bool moves = query->operation == HOST_RENAME || query->operation == HOST_MAKE_LINK;
    if (moves)
        lock_take(ortet__moving_lock());
    int failure =
        ortet__place_reach(&self.at, home, query->path, query->operation < HOST_MAY_WRITE);
    if (!failure) {
        failure = serve(&self);
        ortet__place_leave(self.at, home);
    }
    if (moves)
        lock_release(&moving);
    return conclude(&self, failure);
}

int ortet__folder_open(int *out, struct stat *info, const served_folder *home, const char *path,
                       int access) {
    host_place at;
    int failure = ortet__place_reach(&at, home, path, access == O_RDONLY);
    if (failure)
        return failure;
    failure =
        access == O_WRONLY ? reopen_to_write(out, info, at) : open_regular(out, info, at, access);
    ortet__place_leave(at, home);
    return failure;
}

bool ortet__serves_open_file(host_operation operation) {
    return operation == HOST_STAT || operation == HOST_READ || operation == HOST_WRITE ||
           operation == HOST_RESIZE || operation == HOST_SYNC;
}

/* Most reads are whole, or end where the guest was told that the file does, and take one call. */
static bool read_at_once(buffer *answer, int fd, const host_query *query) {
    size_t start = answer->length;
    char *to = ortet__buffer_extend(answer, query->length);
    ssize_t got = to ? pread(fd, to, query->length, (off_t)query->offset) : -1;
    bool is_all = got >= 0 && ((uint64_t)got == query->length ||
                               query->offset + (uint64_t)got == query->file.size);
    ortet__buffer_cut(answer, start + (is_all ? (size_t)got : 0));
    return is_all;
}

int ortet__serve_open_file(buffer *answer, int fd, const host_query *query, disk_room room) {
    /* The system's own files have no size, and are not to be read. */
    if (query->operation == HOST_READ && query->file.size && read_at_once(answer, fd, query))
        return 0;
    request self = {answer, NULL, query, room, {-1, ""}};
    struct stat info;
    return conclude(&self, fstat(fd, &info) ? errno : use_file(&self, fd, &info));
}
