/* --session. Commands on one file take turns, so that each starts from what the last one saved. */
#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

typedef struct session {
    const char *path;
    char *lock_path; /* NULL unless the lock is held */
    int lock;
    struct stat found; /* the file as it was loaded; zeros if there was none */
} session;

static session own;

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static struct stat look_at(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 ? info : (struct stat){0};
}

bool is_same_path(const char *path, const char *other) {
    struct stat a, b;
    return path && stat(path, &a) == 0 && stat(other, &b) == 0 && is_same_file(&a, &b);
}

/* Saving replaces the session's file, so the lock is on another. Its holder removes it at the end;
 * whoever was waiting on the removed one starts again. Returns an errno value. */
static int take_lock(session *self, const char *lock_path) {
    for (bool has_told = false;;) {
        int fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (fd < 0)
            return errno;
        int failed = flock(fd, LOCK_EX | LOCK_NB);
        if (failed && errno == EWOULDBLOCK) {
            if (!has_told)
                notice("waiting for another command that is using %s", self->path);
            has_told = true;
            failed = flock(fd, LOCK_EX);
        }
        struct stat held = {0}, named = look_at(lock_path);
        int failure = failed || fstat(fd, &held) ? errno : 0;
        if (!failure && is_same_file(&held, &named)) {
            self->lock = fd;
            return 0;
        }
        close(fd);
        if (failure && failure != EINTR)
            return failure;
    }
}

/* Every link to one file must lead to one lock, even before that file is made. */
static char *lock_path_of(const char *path) {
    enum { MOST_LINKS = 40 };
    char *name = format_new("%s", path), target[PATH_MAX];
    ssize_t length;
    for (int i = 0; i < MOST_LINKS && (length = readlink(name, target, sizeof target)) > 0; i++) {
        const char *slash = *target == '/' ? NULL : strrchr(name, '/');
        int kept = slash ? (int)(slash - name) + 1 : 0;
        char *next = format_new("%.*s%.*s", kept, name, (int)length, target);
        free(name);
        name = next;
    }
    char *lock_path = format_new("%s.lock", name);
    free(name);
    return lock_path;
}

static int session_open(session *self, const char *path) {
    *self = (session){.path = path};
    char *lock_path = lock_path_of(path);
    int failure = take_lock(self, lock_path);
    if (failure) {
        free(lock_path);
        return fail(EXIT_USAGE, "cannot keep a session in %s: %s", path, strerror(failure));
    }
    self->lock_path = lock_path;
    self->found = look_at(path);
    return 0;
}

static void session_close(session *self) {
    if (self->lock_path) {
        unlink(self->lock_path);
        close(self->lock);
        free(self->lock_path);
    }
}

void session_end(void) {
    session_close(&own);
}

ortet_sandbox *session_sandbox(ortet_runtime *runtime) {
    setup_grant();
    if (setup.session && session_open(&own, setup.session))
        end_program(EXIT_USAGE);
    if (setup.session || setup.options.record)
        put_off_endings();
    /* An empty file, as mktemp makes, holds nothing that could be lost. */
    bool is_new = !own.found.st_mode || (S_ISREG(own.found.st_mode) && own.found.st_size == 0);
    ortet_sandbox *box = NULL;
    must(is_new ? ortet_sandbox_new(&box, runtime, &setup.options, &last_error)
                : setup_load(&box, runtime, own.path));
    return box;
}

/* By a program that does not take the lock, such as one that calls Snapshot.save. */
static bool was_changed(const session *self) {
    struct stat now = look_at(self->path);
    const struct stat *then = &self->found;
    return now.st_mode && (!is_same_file(&now, then) || now.st_size != then->st_size ||
                           now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
                           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

static char *unused_name(const char *path) {
    for (unsigned number = 1;; number++) {
        char *name = format_new("%s.conflict-%u", path, number);
        if (access(name, F_OK) != 0)
            return name;
        free(name);
    }
}

static int save(session *self, ortet_snapshot *state) {
    ortet_error warning = {0};
    ortet_save_options options = {.size = sizeof options,
                                  .portable = setup.options.portable_record,
                                  .key = setup.key,
                                  .warning = &warning};
    char *aside = was_changed(self) ? unused_name(self->path) : NULL;
    int status = 0;
    if (ortet_snapshot_save(state, aside ? aside : self->path, &options, &last_error))
        status = fail(EXIT_FAULT, "%s", last_error.message);
    else if (aside)
        status = fail(EXIT_FAULT, "another program changed %s meanwhile, so this session is in %s",
                      self->path, aside);
    else
        self->found = look_at(self->path);
    if (warning.status != ORTET_OK)
        notice("%s", warning.message);
    free(aside);
    return status;
}

int session_save(const char *path, ortet_snapshot *state) {
    char *lock_path = lock_path_of(path);
    bool is_own = path == own.path || is_same_path(own.lock_path, lock_path);
    free(lock_path);
    if (is_own)
        return save(&own, state);
    session other;
    int status = session_open(&other, path);
    if (!status)
        status = save(&other, state);
    session_close(&other);
    return status;
}

int session_save_sandbox(const char *path, ortet_sandbox *box) {
    ortet_snapshot *state;
    int status = told(ortet_sandbox_snapshot(&state, box, &last_error));
    if (!status)
        status = session_save(path, state);
    ortet_snapshot_free(state);
    return status;
}
