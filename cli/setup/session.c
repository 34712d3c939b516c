/* --session. Commands on one file take turns, so that each starts from what the last one saved. */
#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static struct stat look_at(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 ? info : (struct stat){0};
}

/* Saving replaces the session's file, so the lock is on another. Its holder removes it at the end;
 * whoever was waiting on the removed one starts again. Returns an errno value. */
static int take_lock(session *self) {
    for (bool told = false;;) {
        int fd = open(self->lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (fd < 0)
            return errno;
        int failed = flock(fd, LOCK_EX | LOCK_NB);
        if (failed && errno == EWOULDBLOCK) {
            if (!told)
                notice("waiting for another command that is using %s", self->path);
            told = true;
            failed = flock(fd, LOCK_EX);
        }
        struct stat held = {0}, named = look_at(self->lock_path);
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

bool session_holds(const session *self, const char *path) {
    char *lock_path = lock_path_of(path);
    struct stat held, named = look_at(lock_path);
    free(lock_path);
    return self->path && fstat(self->lock, &held) == 0 && is_same_file(&held, &named);
}

static int session_open(session *self, const char *path) {
    *self = (session){.path = format_new("%s", path), .lock_path = lock_path_of(path), .lock = -1};
    int failure = take_lock(self);
    if (failure)
        return fail(EXIT_USAGE, "cannot keep a session in %s: %s", path, strerror(failure));
    self->found = look_at(path);
    return 0;
}

static int session_load(ortet_snapshot **out, const session *self, const setup *settings,
                        ortet_runtime *runtime) {
    *out = NULL;
    /* An empty file, as mktemp makes, holds nothing that could be lost. */
    if (!self->found.st_mode || (S_ISREG(self->found.st_mode) && self->found.st_size == 0))
        return 0;
    ortet_load_options options = setup_load_options(settings);
    ortet_error err;
    return ortet_snapshot_load(out, runtime, self->path, &options, &err) ? fail_with(&err) : 0;
}

int session_sandbox(ortet_sandbox **out, session *self, const setup *settings,
                    ortet_runtime *runtime) {
    ortet_snapshot *loaded = NULL;
    int status = settings->session ? session_open(self, settings->session) : 0;
    if (settings->session || settings->record)
        put_off_endings();
    if (!status && self->path)
        status = session_load(&loaded, self, settings, runtime);
    if (!status)
        status = setup_sandbox(out, settings, runtime, loaded);
    ortet_snapshot_free(loaded);
    return status;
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

int session_save(session *self, const setup *settings, ortet_snapshot *state) {
    ortet_error err, warning = {0};
    ortet_save_options options = {.size = sizeof options,
                                  .portable = settings->portable,
                                  .key = {settings->key.data, settings->key.length},
                                  .warning = &warning};
    char *aside = was_changed(self) ? unused_name(self->path) : NULL;
    int status = 0;
    if (ortet_snapshot_save(state, aside ? aside : self->path, &options, &err) != ORTET_OK)
        status = fail(EXIT_FAULT, "%s", err.message);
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

int session_save_as(const char *path, const setup *settings, ortet_snapshot *state) {
    session kept;
    int status = session_open(&kept, path);
    if (!status)
        status = session_save(&kept, settings, state);
    session_close(&kept);
    return status;
}

void session_close(session *self) {
    if (self->path && self->lock >= 0) {
        unlink(self->lock_path);
        close(self->lock);
    }
    free(self->path);
    free(self->lock_path);
}
