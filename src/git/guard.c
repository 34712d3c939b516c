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

static bool is_within(const char *path, const char *top) {
    size_t length = strlen(top);
    return !strncasecmp(path, top, length) && (!path[length] || path[length] == '/');
}

/* A link on the way to `top` can put anything there. */
static bool alters(const char *path, inode_type type, const char *top) {
    return is_within(path, top) || (type == INODE_LINK && is_within(top, path));
}

static bool is_guarded(const char *path, inode_type type, bool is_new) {
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        if (alters(path, type, guarded[i]))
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

/* Adds the path within the mount that a line of the configuration names, if any. An included file
 * is found from .git, and hooks from the top. */
static void add_named_path(buffer *out, ortet_span line, const char *root) {
    span_skip_any(&line, " \t");
    if (span_skip(&line, "["))
        (void)span_take_until(&line, "]");
    ortet_span key = span_trim(span_take_until(&line, "="), "] \t");
    bool is_included = span_is_word(key, "path");
    if (!is_included && !span_is_word(key, "hookspath"))
        return;
    span_skip_any(&line, "= \t");
    const char *ends = span_skip(&line, "\"") ? "\"" : "#;";
    ortet_span value = span_trim(span_take_until(&line, ends), " \t\r");
    (void)span_drop_end(&value, "/");
    (void)span_skip(&value, "./");
    size_t top = strlen(root);
    if (value.length > top && !memcmp(value.data, root, top) && value.data[top] == '/')
        (void)span_take(&value, top + 1);
    else if (is_included && !span_skip(&value, "../"))
        buffer_add_text(out, ".git/");
    buffer_add_span(out, value);
}

/* The host's configuration may keep hooks, or more of itself, among the project's files. */
static int check_configured(change_list *list, vfs *files, const char *root) {
    buffer config = {0}, top = {0};
    int failure =
        ortet__read_if_file(&config, files, list->items->now, ".git/config", MOST_CONFIG_BYTES);
    for (ortet_span rest = ortet__without_bom(buffer_span(&config)); rest.length && !failure;) {
        ortet__buffer_cut(&top, 0);
        add_named_path(&top, span_take_line(&rest), root);
        for (size_t i = 0; top.length && i < list->count && !failure; i++) {
            const change *each = &list->items[i];
            list->culprit = each->path;
            if (each->differs && alters(each->path, change_type(files, each), top.data))
                failure = EPERM;
        }
    }
    return FREE_BUFFERS(&config, &top) ? ENOMEM : failure;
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
