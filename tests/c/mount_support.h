/* What the tests of mounts and archives share. */
#ifndef ORTET_TESTS_MOUNT_SUPPORT_H
#define ORTET_TESTS_MOUNT_SUPPORT_H

#include <errno.h>
#include <stdio.h>

#include "support.h"

/* Runs a script in a host folder. It must succeed; returns what it printed. */
static inline buffer shell_output(const char *folder, const char *script) {
    buffer command = {0}, out = {0};
    ortet__buffer_format(&command, "set -e; umask 022; cd '%s'; %s", folder, script);
    FILE *pipe = popen(command.data, "r"); // NOLINT(cert-env33-c, bugprone-command-processor)
    REQUIRE(pipe, "cannot run %s", script);
    char piece[4096];
    while (!feof(pipe) && !ferror(pipe))
        ortet__buffer_add(&out, piece, fread(piece, 1, sizeof piece, pipe));
    REQUIRE(pclose(pipe) == 0, "%s failed: %s", script, buffer_span(&out).data);
    ortet__buffer_free(&command);
    return out;
}

static inline void shell(const char *folder, const char *script) {
    buffer out = shell_output(folder, script);
    ortet__buffer_free(&out);
}

/* A new folder in which `script` has run. */
static inline const char *folder_from(const char *script) {
    const char *folder = temporary_folder();
    shell(folder, script);
    return folder;
}

/* Every name with its type, mode, target and contents, and what `more` asks of find's -printf. */
static inline buffer describe_folder(const char *folder, const char *more) {
    char script[256];
    (void)snprintf(script, sizeof script,
                   "{ find . -mindepth 1 -printf '%%p %%y %%m %%l %s\\n'; "
                   "find . -type f -exec cksum {} +; } | LC_ALL=C sort",
                   more);
    return shell_output(folder, script);
}

/* Frees both. */
static inline void assert_same_text(buffer ours, buffer theirs) {
    assert_string_equal(buffer_span(&ours).data, buffer_span(&theirs).data);
    ortet__buffer_free(&ours);
    ortet__buffer_free(&theirs);
}

static inline ortet_status try_mount(ortet_sandbox **out, ortet_runtime *runtime,
                                     ortet_mount wanted) {
    wanted.size = sizeof wanted;
    const ortet_mount *mounts[] = {&wanted};
    ortet_options options = {.size = sizeof options, .mounts = mounts, .mount_count = 1};
    return ortet_sandbox_new(out, runtime, &options, ERR);
}

/* A sandbox with `folder` at /m. */
static inline ortet_sandbox *mounted(ortet_runtime *runtime, const char *folder,
                                     ortet_mount_mode mode) {
    ortet_sandbox *box = NULL;
    OK(try_mount(&box, runtime,
                 (ortet_mount){.host_path = folder, .guest_path = "/m", .mode = mode}));
    return box;
}

static inline void put(ortet_sandbox *box, const char *path, const char *text) {
    OK(ortet_files_write(ortet_sandbox_files(box), path, ortet_text(text), ERR));
}

static inline void assert_holds(ortet_sandbox *box, const char *path, const char *text) {
    ortet_buffer data;
    OK(ortet_files_read(&data, ortet_sandbox_files(box), path, ERR));
    assert_string_equal(data.data, text);
    ortet_buffer_free(&data);
}

static inline void assert_lists(ortet_sandbox *box, const char *path, const char *names) {
    ortet_value *list = NULL;
    OK(ortet_files_list(&list, ortet_sandbox_files(box), path, ERR));
    assert_json(list, names);
    ortet_value_free(list);
}

#endif
