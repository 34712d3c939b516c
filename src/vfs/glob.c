#include "vfs/glob.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/hostfile.h"

/* A guest can make links that multiply the paths at each level, so a search has a budget. */
#define MOST_GLOB_BYTES ((size_t)128 << 20)

/* The paths that match the pattern so far. Each record is a vnode, a path and a NUL. */
typedef struct search {
    vfs *files;
    buffer paths;
} search;

typedef struct match {
    vnode node;
    char path[MAX_PATH];
} match;

static size_t read_match(match *out, const buffer *list, size_t at) {
    memcpy(&out->node, list->data + at, sizeof out->node);
    const char *path = list->data + at + sizeof out->node;
    size_t size = strlen(path) + 1;
    memcpy(out->path, path, size);
    return at + sizeof out->node + size;
}

static void add_match(buffer *list, vnode node, const char *folder, ortet_span name) {
    size_t length = strlen(folder);
    bool needs_slash = length && name.length && folder[length - 1] != '/';
    if (length + needs_slash + name.length >= MAX_PATH)
        return;
    ortet__buffer_add(list, &node, sizeof node);
    ortet__buffer_format(list, "%s%s%.*s", folder, needs_slash ? "/" : "", (int)name.length,
                         name.data);
    buffer_add_u8(list, 0);
}

static bool is_folder(const vfs *files, vnode node) {
    return vfs_inode(files, node)->type == INODE_FOLDER;
}

/* What may not be read matches nothing, but a mount that is missing or failing should not pass for
 * empty. */
static bool is_fatal(int failure) {
    return failure == ENODEV || ortet__is_host_trouble(failure);
}

/* Adds one entry of `folder`, if it exists. A path goes on only through a folder. */
static int add_child(buffer *list, vfs *files, const match *folder, ortet_span name, bool follow,
                     bool is_last) {
    vnode node;
    int failure = ortet__vfs_find(&node, files, folder->node, name, follow && !is_last);
    if (!failure && (is_last || is_folder(files, node)))
        add_match(list, node, folder->path, name);
    if (list->failed || is_fatal(failure))
        return list->failed ? ENOMEM : failure;
    return list->length > MOST_GLOB_BYTES ? E2BIG : 0;
}

/* `part` is NULL for every entry, without following links. */
static int add_children(buffer *list, vfs *files, const match *folder, const char *part,
                        bool is_last) {
    if (!is_folder(files, folder->node))
        return 0;
    if (part && !strpbrk(part, "*?["))
        return add_child(list, files, folder, ortet_text(part), true, is_last);
    folder_entry entry;
    ortet_span name;
    for (const ortet_span *after = NULL;; after = &name) {
        int failure = ortet__vfs_next(&entry, files, folder->node, after);
        if (failure || !entry.identity)
            return is_fatal(failure) ? failure : 0;
        name = entry_name(&entry);
        bool leads_on = is_last || entry.type == INODE_FOLDER || entry.type == INODE_LINK;
        if (leads_on && (!part || !fnmatch(part, entry.name, FNM_NOESCAPE)))
            failure = add_child(list, files, folder, name, part != NULL, is_last);
        if (failure)
            return failure;
    }
}

static int extend(search *self, const char *part, bool is_last) {
    bool is_deep = !strcmp(part, "**");
    /* "**" adds to the list that it is reading, and so descends without recursion. */
    buffer next = {0}, *target = is_deep ? &self->paths : &next;
    int failure = 0;
    match each;
    for (size_t at = 0; at < self->paths.length && !failure;) {
        at = read_match(&each, &self->paths, at);
        failure = add_children(target, self->files, &each, is_deep ? NULL : part, is_last);
    }
    if (!is_deep) {
        ortet__buffer_free(&self->paths);
        self->paths = next;
    }
    return failure;
}

int ortet__vfs_glob(buffer *out, vfs *self, vnode start, ortet_span pattern) {
    if (pattern.length == 0 || pattern.length >= MAX_PATH)
        return pattern.length ? ENAMETOOLONG : 0;
    char parts[MAX_PATH] = {0};
    memcpy(parts, pattern.data, pattern.length);
    bool is_absolute = parts[0] == '/', folders_only = parts[pattern.length - 1] == '/';
    search found = {self, {0}};
    add_match(&found.paths, is_absolute ? ROOT_VNODE : start, is_absolute ? "/" : "",
              ortet_text(""));
    int failure = found.paths.failed ? ENOMEM : 0;
    char *rest = NULL;
    for (char *part = strtok_r(parts, "/", &rest), *next; part && !failure; part = next) {
        next = strtok_r(NULL, "/", &rest);
        failure = extend(&found, part, !next && !folders_only);
    }
    match each;
    for (size_t at = 0; at < found.paths.length && !failure;) {
        at = read_match(&each, &found.paths, at);
        if (each.path[0])
            ortet__buffer_add(out, each.path, strlen(each.path) + 1);
    }
    ortet__buffer_free(&found.paths);
    return failure;
}
