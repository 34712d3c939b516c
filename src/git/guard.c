/* Names are compared without regard to letter case, as some hosts find them so. */
#include "git/guard.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/hostfile.h"
#include "base/text.h"
#include "hostfs/folder.h"
#include "vfs/resolve.h"

enum { MOST_CONFIG_BYTES = 16 << 20, MOST_INCLUDE_DEPTH = 10 /* git's own */ };

/* Within a git folder. A rebase's list of steps may hold commands. */
static const char *const guarded[] = {"hooks", "config", "config.worktree", "commondir",
                                      "rebase-merge/git-rebase-todo"};

/* What makes git take a folder for a repository, even one that is not called .git. */
static const char *const founding[] = {"HEAD", "objects", "refs"};

/* The files that git runs from its folder of hooks. */
static const char *const hook_names[] = {"applypatch-msg",
                                         "commit-msg",
                                         "fsmonitor-watchman",
                                         "p4-changelist",
                                         "p4-post-changelist",
                                         "p4-pre-submit",
                                         "p4-prepare-changelist",
                                         "post-applypatch",
                                         "post-checkout",
                                         "post-commit",
                                         "post-index-change",
                                         "post-merge",
                                         "post-receive",
                                         "post-rewrite",
                                         "post-update",
                                         "pre-applypatch",
                                         "pre-auto-gc",
                                         "pre-commit",
                                         "pre-merge-commit",
                                         "pre-push",
                                         "pre-rebase",
                                         "pre-receive",
                                         "prepare-commit-msg",
                                         "proc-receive",
                                         "push-to-checkout",
                                         "reference-transaction",
                                         "sendemail-validate",
                                         "update"};

/* ---- Git folders. */

static bool is_within(const char *path, const char *top) {
    size_t length = strlen(top);
    return !strncasecmp(path, top, length) && (!path[length] || path[length] == '/');
}

/* A link on the way to a guarded name can put anything there. */
static bool is_guarded(const char *path, inode_type type, bool is_new) {
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        if (is_within(path, guarded[i]) || (type == INODE_LINK && is_within(guarded[i], path)))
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
    inode_type type = change_type(files, each);
    /* As a file or a link, it can point git at any folder. */
    if (span_is_word(base_name(ortet_text(each->path)), ".git") &&
        (each->before.type != INODE_FOLDER || type != INODE_FOLDER))
        return EPERM;
    for (const change *above = each; (above = ortet__change_above(list, above));) {
        if (is_plain[above - list->items] ||
            !is_guarded(ortet__path_below(each->path, above->path), type, !each->before.type))
            continue;
        bool is_git = false;
        int failure = is_git_folder(&is_git, files, above);
        if (failure || is_git)
            return failure ? failure : EPERM;
        is_plain[above - list->items] = true;
    }
    return 0;
}

/* ---- Hooks and configuration that the host keeps among the project's files. */

typedef struct inquiry {
    change_list *list;
    vfs *files;
    const char *root;
    map_node *read;    /* the paths of the files of configuration so far */
    const char *hooks; /* the folder whose entries are being followed */
} inquiry;

/* NULL if the host's path lies outside the mount. */
static const char *path_in_mount(const inquiry *self, const char *path) {
    return self->root[1] ? ortet__path_below(path, self->root) : path + (*path == '/');
}

/* Of a place that is only on the way, all that matters is whether it is a link. */
static int check_place(const inquiry *self, const char *path, bool is_on_the_way) {
    const char *top = path_in_mount(self, path);
    for (size_t i = 0; top && i < self->list->count; i++) {
        const change *each = &self->list->items[i];
        if (!each->differs || !is_within(each->path, top))
            continue;
        self->list->culprit = each->path;
        bool is_link =
            change_type(self->files, each) == INODE_LINK || each->before.type == INODE_LINK;
        if (!is_on_the_way || (is_link && !each->path[strlen(top)]))
            return EPERM;
    }
    return 0;
}

/* Puts where the host's absolute `path` leads in `at`, of PATH_MAX bytes. EPERM if a change would
 * alter what is found there. */
static int follow(char *at, const inquiry *self, ortet_span path) {
    for (*at = 0; path.length; span_skip_any(&path, "/")) {
        ortet_span name = span_take_until(&path, "/");
        if (span_equals(name, ".."))
            at[folder_name(ortet_text(at)).length] = 0;
        if (!ortet__is_name(name))
            continue;
        char next[PATH_MAX];
        if (snprintf(next, sizeof next, "%s/%.*s", at, (int)name.length, name.data) >= PATH_MAX)
            return ENAMETOOLONG;
        int failure = check_place(self, next, true), trouble = realpath(next, at) ? 0 : errno;
        if (failure || ortet__is_host_trouble(trouble))
            return failure ? failure : trouble;
        if (trouble)
            memcpy(at, next, strlen(next) + 1);
    }
    return check_place(self, at, false);
}

/* The same for a path as the configuration has it. */
static int find(char *found, const inquiry *self, ortet_span folder, ortet_span path) {
    const char *home = getenv("HOME");
    buffer whole = {0};
    if (home && span_skip(&path, "~/"))
        folder = ortet_text(home);
    else if (span_skip(&path, "/"))
        folder = ortet_text("");
    ortet__buffer_format(&whole, "%.*s/%.*s", (int)folder.length, folder.data, (int)path.length,
                         path.data);
    int failure = follow(found, self, buffer_span(&whole));
    return FREE_BUFFERS(&whole) ? ENOMEM : failure;
}

static int check_hook(host_place at, host_entry entry, void *user) {
    const inquiry *self = user;
    char found[PATH_MAX];
    return entry.type == INODE_LINK
               ? find(found, self, ortet_text(self->hooks), ortet_text(at.name))
               : 0;
}

static int check_hooks(inquiry self, ortet_span path) {
    char folder[PATH_MAX];
    int failure = find(folder, &self, ortet_text(self.root), path);
    /* The top of the mount cannot be guarded whole, so there the hooks are told by their names. */
    bool is_top = !failure && !strcmp(folder, self.root);
    for (size_t i = 0; is_top && i < COUNT_OF(hook_names) && !failure; i++) {
        char found[PATH_MAX];
        failure = find(found, &self, ortet_text(folder), ortet_text(hook_names[i]));
    }
    if (failure)
        return failure;
    self.hooks = folder;
    failure = ortet__take_entries((host_place){AT_FDCWD, folder}, check_hook, &self);
    return failure == EPERM || ortet__is_host_trouble(failure) ? failure : 0;
}

static ortet_span value_in(ortet_span rest) {
    span_skip_any(&rest, "= \t");
    const char *ends = span_skip(&rest, "\"") ? "\"" : "#;";
    return span_trim(span_take_until(&rest, ends), " \t\r");
}

/* An included file is found from the one that names it, and hooks from the top. */
static int check_config(inquiry *self, ortet_span folder, ortet_span name, unsigned depth) {
    char found[PATH_MAX];
    int failure = find(found, self, folder, name);
    const char *path = failure ? NULL : path_in_mount(self, found);
    if (!path || depth > MOST_INCLUDE_DEPTH || ortet__map_find(self->read, ortet_text(path)))
        return failure;
    buffer text = {0};
    failure = ortet__map_edit(&self->read, ortet_text(path), 0)
                  ? ortet__read_if_file(&text, self->files, self->list->items->now, path,
                                        MOST_CONFIG_BYTES)
                  : ENOMEM;
    bool includes = false;
    for (ortet_span rest = ortet__without_bom(buffer_span(&text)); rest.length && !failure;) {
        ortet_span line = span_trim(span_take_line(&rest), " \t");
        if (span_skip(&line, "[")) {
            includes = span_skip(&line, "include");
            (void)span_take_until(&line, "]");
        }
        ortet_span key = span_trim(span_take_until(&line, "="), "] \t"), value = value_in(line);
        if (value.length && span_is_word(key, "hookspath"))
            failure = check_hooks(*self, value);
        else if (value.length && includes && span_is_word(key, "path"))
            failure = check_config(self, folder_name(ortet_text(found)), value, depth + 1);
    }
    ortet__buffer_free(&text);
    return failure;
}

static int check_configured(change_list *list, vfs *files, const char *root) {
    static const char *const configs[] = {".git/config", ".git/config.worktree"};
    inquiry self = {.list = list, .files = files, .root = root};
    int failure = check_hooks(self, ortet_text(".git/hooks"));
    for (size_t i = 0; i < COUNT_OF(configs) && !failure; i++)
        failure = check_config(&self, ortet_text(root), ortet_text(configs[i]), 0);
    ortet__map_release(self.read);
    return failure;
}

int ortet__git_guard(change_list *list, const vfs *files, const char *root) {
    bool *is_plain = calloc(list->count + 1, sizeof *is_plain);
    vfs draft = vfs_draft(files);
    int failure = is_plain ? 0 : ENOMEM;
    for (size_t i = 0; i < list->count && !failure; i++) {
        list->culprit = list->items[i].path;
        failure = list->items[i].differs ? check(list, &draft, &list->items[i], is_plain) : 0;
    }
    if (!failure && list->differing)
        failure = check_configured(list, &draft, root);
    ortet__vfs_release(&draft);
    free(is_plain);
    return failure;
}
