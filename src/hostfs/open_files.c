#include "hostfs/open_files.h"

#include <sys/file.h>
#include <sys/resource.h>

#include "base/hash.h"
#include "base/lock.h"
#include "hostfs/closing.h"

/* Descriptors are the host's to spare. Files are held while all sandboxes together have less than
 * a quarter of its allowance, and between runs an eighth. Locks may go on to a half. */
enum { MOST_HELD = 128, SHARE_FOR_LOCKS = 2, SHARE_IN_RUNS = 4, SHARE_AT_REST = 8 };
static atomic_size_t descriptors_held;

/* The locker is apart from the others, since a lock of either type needs both kinds of access. */
typedef enum use { READER, WRITER, LOCKER, USES } use;

typedef struct held_file {
    uint64_t mount, number; /* a checksum of the guest path, and the mirror */
    uint64_t version;
    dev_t disk;
    ino_t inode;
    int fds[USES];
    bool was_locked;
    unsigned generation;
} held_file;

static bool has_share(open_files *self, size_t divisor) {
    struct rlimit limit;
    if (!self->allowance && !getrlimit(RLIMIT_NOFILE, &limit))
        self->allowance = limit.rlim_cur;
    return descriptors_held < self->allowance / divisor;
}

static size_t count_of(const open_files *self) {
    return ITEM_COUNT(held_file, &self->entries);
}

static uint64_t sum_of(const char *text) {
    return ortet__checksum(text, strlen(text), 0);
}

static held_file *find(const open_files *self, const host_query *query) {
    uint64_t mount = sum_of(query->mount);
    EACH_ITEM (held_file, each, &self->entries)
        if (each->number == query->file.number && each->version == query->file.version &&
            each->mount == mount)
            return each;
    return NULL;
}

/* ---- Versions. */

/* The high bits tell the mounted folder, and the low ones the file. Its number alone would not do:
 * a file that is made just after another's removal often gets the same. */
enum { FILE_BITS = 44 };

static uint64_t version_of(int folder, const char *name, const struct stat *info,
                           const char *root) {
    uint64_t facts[] = {info->st_ino, 0, 0};
#ifdef STATX_BTIME
    struct statx more;
    if (!statx(folder, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BTIME, &more) &&
        (more.stx_mask & STATX_BTIME)) {
        facts[1] = (uint64_t)more.stx_btime.tv_sec;
        facts[2] = more.stx_btime.tv_nsec;
    }
#endif
    return (sum_of(root) + (uint64_t)info->st_dev) << FILE_BITS |
           ortet__checksum(facts, sizeof facts, 0) >> (64 - FILE_BITS) | 1;
}

static bool is_held(const held_file *file) {
    return file->fds[READER] >= 0 || file->fds[WRITER] >= 0 || file->fds[LOCKER] >= 0;
}

/* A snapshot may be given a copy of its folder, where only the size can tell. */
static bool is_same(const held_file *file, const host_query *query, const struct stat *info,
                    uint64_t version) {
    if (is_held(file))
        return file->disk == info->st_dev && file->inode == info->st_ino;
    if ((version ^ file->version) >> FILE_BITS)
        return (uint64_t)info->st_size == query->file.size;
    return version == file->version;
}

static int check_path(const held_file *file, const char *root, const host_query *query) {
    host_place at;
    struct stat info;
    int failure = ortet__open_beneath(&at, root, query->path);
    if (failure)
        return failure;
    if (fstatat(at.folder, at.name, &info, AT_SYMLINK_NOFOLLOW))
        failure = errno;
    else if (!is_same(file, query, &info, version_of(at.folder, at.name, &info, root)))
        failure = ESTALE;
    (void)close(at.folder);
    return failure;
}

/* ---- Descriptors. */

static int acquire(held_file *file, use which, const served_folder *home, const host_query *query) {
    static const int modes[] = {[READER] = O_RDONLY, [WRITER] = O_WRONLY, [LOCKER] = O_RDWR};
    if (file->fds[which] >= 0)
        return 0;
    int fd = -1;
    struct stat info;
    int failure = ortet__folder_open(&fd, &info, home, query->path, modes[which]);
    if (which == LOCKER && (failure == EACCES || failure == EROFS || failure == EPERM))
        failure = ortet__folder_open(&fd, &info, home, query->path, O_RDONLY);
    if (failure)
        return file->version && (failure == ENOENT || failure == EISDIR) ? ESTALE : failure;
    uint64_t version = version_of(fd, "", &info, home->root);
    if (file->version && !is_same(file, query, &info, version)) {
        (void)ortet__close_file(fd);
        return ESTALE;
    }
    file->version = file->version ? file->version : version;
    file->disk = info.st_dev;
    file->inode = info.st_ino;
    file->fds[which] = fd;
    descriptors_held++;
    return 0;
}

static int set_lock(int fd, int command, struct flock *out, host_lock wanted) {
    static const short types[] = {
        [HOST_LOCK_READ] = F_RDLCK, [HOST_LOCK_WRITE] = F_WRLCK, [HOST_LOCK_NONE] = F_UNLCK};
    static const int operations[] = {
        [HOST_LOCK_READ] = LOCK_SH, [HOST_LOCK_WRITE] = LOCK_EX, [HOST_LOCK_NONE] = LOCK_UN};
    *out = (struct flock){.l_type = types[wanted.type],
                          .l_start = (off_t)wanted.start,
                          .l_len = wanted.end == NO_END ? 0 : (off_t)(wanted.end - wanted.start)};
    if (!(wanted.is_flock ? flock(fd, operations[wanted.type] | LOCK_NB) : fcntl(fd, command, out)))
        return 0;
    return errno == EAGAIN || errno == EACCES ? EAGAIN : ENOLCK;
}

static int take_lock(int fd, host_lock wanted) {
    return set_lock(fd, F_OFD_SETLK, &(struct flock){0}, wanted);
}

/* Makes the descriptor's locks just those of the list, which is in order. */
static int match_locks(int fd, ortet_span list) {
    host_lock gap = {.type = HOST_LOCK_NONE}, whole = {.type = HOST_LOCK_NONE, .is_flock = true};
    int failure = 0;
    for (reader in = reader_of(list); in.left && !failure;) {
        host_lock each;
        memcpy(&each, reader_take(&in, sizeof each).data, sizeof each);
        if (each.is_flock) {
            whole = each;
            continue;
        }
        gap.end = each.start;
        failure = take_lock(fd, each);
        if (gap.start < gap.end)
            (void)take_lock(fd, gap);
        gap.start = each.end > gap.start ? each.end : gap.start;
    }
    gap.end = NO_END;
    if (gap.start < gap.end)
        (void)take_lock(fd, gap);
    return failure ? failure : take_lock(fd, whole);
}

/* Closing would leave the locks to any child that the host has forked meanwhile. */
static void give_up(held_file *file, use which) {
    int fd = file->fds[which];
    if (fd < 0)
        return;
    bool is_ours = file->generation == ortet__generation();
    if (which == LOCKER && is_ours)
        (void)match_locks(fd, (ortet_span){0});
    if (!is_ours)
        (void)close(fd);
    else if (file->was_locked)
        ortet__park_file(fd);
    else
        (void)ortet__close_file(fd);
    file->fds[which] = -1;
    descriptors_held--;
}

static void give_up_all(held_file *file) {
    for (use each = 0; each < USES; each++)
        give_up(file, each);
}

static void forget(open_files *self, held_file *file) {
    give_up_all(file);
    *file = *ITEM_AT(held_file, &self->entries, count_of(self) - 1);
    ortet__buffer_cut(&self->entries, self->entries.length - sizeof *file);
}

/* ---- Queries. */

static int test_lock(buffer *answer, int fd, host_lock wanted) {
    struct flock found;
    host_lock told = {.type = HOST_LOCK_NONE};
    if (!set_lock(fd, F_OFD_GETLK, &found, wanted) && found.l_type != F_UNLCK)
        told = (host_lock){(uint64_t)found.l_start,
                           found.l_len ? (uint64_t)found.l_start + (uint64_t)found.l_len : NO_END,
                           found.l_type == F_RDLCK ? HOST_LOCK_READ : HOST_LOCK_WRITE, false};
    ortet__buffer_add(answer, &told, sizeof told);
    return 0;
}

static int serve_lock(buffer *answer, held_file *file, const served_folder *home,
                      const host_query *query) {
    host_lock wanted = {query->offset, query->length, query->mode & HOST_LOCK_TYPE,
                        (query->mode & HOST_LOCK_FLOCK) != 0};
    bool only_tests = query->mode & HOST_LOCK_TEST;
    if (!home->is_writable && !only_tests)
        return EROFS;
    use which = home->is_writable ? LOCKER : READER;
    bool is_fresh = file->fds[which] < 0;
    int failure = acquire(file, which, home, query);
    /* No one else can open a file that has lost its name. */
    if (failure == ESTALE && is_held(file))
        return only_tests ? test_lock(answer, -1, wanted) : 0;
    if (failure)
        return failure;
    file->was_locked = true;
    if (which == LOCKER && is_fresh && (failure = match_locks(file->fds[LOCKER], query->data))) {
        give_up(file, LOCKER);
        return failure;
    }
    if (only_tests)
        return test_lock(answer, file->fds[which], wanted);
    return wanted.type == HOST_LOCK_NONE ? 0 : take_lock(file->fds[LOCKER], wanted);
}

static int serve_open(buffer *answer, held_file *file, const served_folder *home,
                      const host_query *query) {
    int failure = query->mode ? 0 : check_path(file, home->root, query);
    if (query->mode & HOST_OPEN_READ)
        failure = acquire(file, READER, home, query);
    if (!failure && (query->mode & HOST_OPEN_WRITE))
        failure = home->is_writable ? acquire(file, WRITER, home, query) : EROFS;
    buffer_add_u64(answer, file->version);
    return failure;
}

static int serve(buffer *answer, held_file *file, const served_folder *home,
                 const host_query *query) {
    host_operation operation = query->operation;
    if (operation == HOST_OPEN)
        return serve_open(answer, file, home, query);
    if (operation == HOST_LOCK)
        return serve_lock(answer, file, home, query);
    if (!ortet__serves_open_file(operation)) {
        int failure = check_path(file, home->root, query);
        return failure ? failure : ortet__folder_serve(answer, home, query);
    }
    bool writes = operation == HOST_WRITE || operation == HOST_RESIZE;
    use which = writes || (operation != HOST_READ && file->fds[WRITER] >= 0) ? WRITER : READER;
    int failure = acquire(file, which, home, query);
    return failure ? failure : ortet__serve_open_file(answer, file->fds[which], query, home->room);
}

int ortet__open_files_serve(buffer *answer, open_files *self, const served_folder *home,
                            const host_query *query) {
    held_file *known = find(self, query);
    if (known && known->generation == ortet__generation())
        return serve(answer, known, home, query);
    if (known)
        forget(self, known);
    bool locks = query->operation == HOST_LOCK && home->is_writable;
    bool has_room = locks
                        ? count_of(self) < (size_t)2 * MOST_HELD && has_share(self, SHARE_FOR_LOCKS)
                        : count_of(self) < MOST_HELD && has_share(self, SHARE_IN_RUNS);
    if (locks && !has_room)
        return ENOLCK;
    held_file fresh = {.mount = sum_of(query->mount),
                       .number = query->file.number,
                       .version = query->file.version,
                       .fds = {-1, -1, -1},
                       .generation = ortet__generation()};
    int failure = serve(answer, &fresh, home, query);
    bool is_kept = has_room && !failure && is_held(&fresh);
    if (is_kept)
        ortet__buffer_add(&self->entries, &fresh, sizeof fresh);
    if (!is_kept || self->entries.failed)
        give_up_all(&fresh);
    answer->failed |= self->entries.failed;
    return failure;
}

void ortet__open_files_release(open_files *self, const host_query *query) {
    held_file *file = find(self, query);
    if (file && (query->operation == HOST_CLOSE || file->generation != ortet__generation()))
        forget(self, file);
    else if (file && file->fds[LOCKER] >= 0)
        (void)match_locks(file->fds[LOCKER], query->data);
}

void ortet__open_files_rest(open_files *self) {
    for (size_t i = count_of(self); i-- > 0;) {
        held_file *each = ITEM_AT(held_file, &self->entries, i);
        give_up(each, LOCKER);
        if (!is_held(each) || !has_share(self, SHARE_AT_REST))
            forget(self, each);
    }
    self->allowance = 0;
}

void ortet__open_files_free(open_files *self) {
    EACH_ITEM (held_file, each, &self->entries)
        give_up_all(each);
    ortet__buffer_free(&self->entries);
    ortet__close_parked();
}
