/* Names are compared without regard to letter case, as some hosts find them so. */
#include "git/guard.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/status.h"
#include "base/text.h"
#include "vfs/resolve.h"

enum { MOST_CONFIG_BYTES = 16 << 20 };

/* Within a git folder. A rebase's list of steps may hold commands. */
static const char *const guarded[] = {"hooks", "config", "config.worktree", "commondir",
                                      "rebase-merge/git-rebase-todo"};

/* What makes git take a folder for a repository, even one that is not called .git. */
static const char *const founding[] = {"HEAD", "objects", "refs"};

static bool is_within(const char *path, ortet_span top) {
    return !strncasecmp(path, top.data, top.length) &&
           (!path[top.length] || path[top.length] == '/');
}

static bool is_guarded(const char *path, bool is_new) {
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        if (is_within(path, ortet_text(guarded[i])))
            return true;
    for (size_t i = 0; is_new && i < COUNT_OF(founding); i++)
        if (!strcasecmp(path, founding[i]))
            return true;
    return false;
}

static int is_git_folder(bool *out, vfs *files, const change *folder) {
    *out = span_is_word(base_name(ortet_text(folder->path)), ".git");
    if (*out || change_type(files, folder) != INODE_FOLDER)
        return 0;
    bool has_head = false, has_objects = false;
    folder_entry entry;
    ortet_span name;
    for (const ortet_span *after = NULL;; after = &name) {
        int failure = ortet__vfs_next(&entry, files, folder->now, after);
        if (failure || !entry.identity)
            return failure;
        name = entry_name(&entry);
        has_head |= span_is_word(name, "head");
        has_objects |= span_is_word(name, "objects") || span_is_word(name, "commondir");
        *out = has_head && has_objects;
    }
}

/* `is_plain` is set for each folder that has turned out to be no git folder. */
static int check(change_list *list, vfs *files, const change *each, bool *is_plain) {
    /* As a file or a link, it can point git at any folder. */
    if (span_is_word(base_name(ortet_text(each->path)), ".git") &&
        (each->before.type != INODE_FOLDER || change_type(files, each) != INODE_FOLDER))
        return EPERM;
    for (const change *above = each; (above = ortet__change_above(list, above));) {
        if (is_plain[above - list->items] ||
            !is_guarded(ortet__path_below(each->path, above->path), !each->before.type))
            continue;
        bool is_git = false;
        int failure = is_git_folder(&is_git, files, above);
        if (failure || is_git)
            return failure ? failure : EPERM;
        is_plain[above - list->items] = true;
    }
    return 0;
}

static ortet_span trimmed(const char *from, const char *end) {
    while (from < end && strchr(" \t\"", *from))
        from++;
    while (from < end && strchr(" \t\r\"/", end[-1]))
        end--;
    return (ortet_span){from, (size_t)(end - from)};
}

/* A value of the configuration as a path within the mount, or nothing. An included file is found
 * from .git, and hooks from the top. */
static ortet_span path_in(ortet_span line) {
    const char *equals = memchr(line.data, '=', line.length);
    if (!equals)
        return (ortet_span){0};
    ortet_span key = trimmed(line.data, equals);
    ortet_span value = trimmed(equals + 1, line.data + line.length);
    size_t skipped = 0;
    if (span_is_word(key, "hookspath"))
        skipped = value.length > 2 && !memcmp(value.data, "./", 2) ? 2 : 0;
    else if (span_equals(key, "path") && value.length > 3 && !memcmp(value.data, "../", 3))
        skipped = 3;
    else
        return (ortet_span){0};
    return (ortet_span){value.data + skipped, value.length - skipped};
}

/* The host's configuration may keep hooks, or more of itself, among the project's files. */
static int check_configured(change_list *list, vfs *files) {
    buffer config = {0};
    int failure = ortet__read_if_file(&config, files, (vnode){list->mount, ROOT_INODE},
                                      ".git/config", MOST_CONFIG_BYTES);
    for (size_t at = 0; at < config.length && !failure;) {
        ortet_span line = {config.data + at, strcspn(buffer_span(&config).data + at, "\n")};
        ortet_span top = path_in(line);
        for (size_t i = 0; top.length && i < list->count && !failure; i++) {
            list->culprit = list->items[i].path;
            failure = list->items[i].differs && is_within(list->culprit, top) ? EPERM : 0;
        }
        at += line.length + 1;
    }
    ortet__buffer_free(&config);
    return failure;
}

int ortet__git_guard(change_list *list, const vfs *files) {
    bool *is_plain = calloc(list->count + 1, sizeof *is_plain);
    vfs draft = vfs_draft(files);
    int failure = is_plain ? 0 : ENOMEM;
    for (size_t i = 0; i < list->count && !failure; i++) {
        list->culprit = list->items[i].path;
        failure = list->items[i].differs ? check(list, &draft, &list->items[i], is_plain) : 0;
    }
    if (!failure && list->differing)
        failure = check_configured(list, &draft);
    ortet__vfs_release(&draft);
    free(is_plain);
    return failure;
}
