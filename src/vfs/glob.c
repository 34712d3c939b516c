#include "vfs/glob.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/hostfile.h"
#include "vfs/resolve.h"
#include "vfs/walk.h"

/* A guest can make links that multiply the paths at each level, or that take long to follow. So all
 * the work of a search is counted, as bytes, towards MOST_PATH_BYTES. */
enum { ENTRY_EFFORT = 16, LINK_EFFORT = 8 };

/* In its lists, each record is a vnode, a path or name, and a NUL. */
typedef struct search {
    vfs *files;
    buffer paths; /* that match the pattern so far */
    uint64_t effort, followed_before;
    /* Many paths may lead to one folder, which is searched once for each part of the pattern. */
    buffer children;
    map_node *searched; /* each folder's stretch of `children` */
} search;

typedef struct stretch {
    size_t start, end;
} stretch;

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
    char *to = ortet__buffer_extend(list, sizeof node + length + needs_slash + name.length + 1);
    if (!to)
        return;
    memcpy(to, &node, sizeof node);
    to = stpcpy(to + sizeof node, folder);
    if (needs_slash)
        *to++ = '/';
    memcpy(to, name.data, name.length);
    to[name.length] = 0;
}

static int spend(search *self, uint64_t effort) {
    uint64_t followed = self->files->followed - self->followed_before;
    self->effort += effort;
    return self->effort + LINK_EFFORT * followed > MOST_PATH_BYTES ? E2BIG : 0;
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
static int add_child(search *self, vnode folder, ortet_span name, bool follow, bool is_last) {
    vnode node;
    int failure = ortet__vfs_find(&node, self->files, folder, name, follow && !is_last);
    if (!failure && (is_last || is_folder(self->files, node)))
        add_match(&self->children, node, "", name);
    if (self->children.failed || is_fatal(failure))
        return self->children.failed ? ENOMEM : failure;
    return spend(self, 0);
}

/* `part` is NULL for every entry, without following links. */
static int add_children(search *self, vnode folder, const char *part, bool is_last) {
    if (part && !strpbrk(part, "*?["))
        return add_child(self, folder, ortet_text(part), true, is_last);
    folder_entry entry;
    ortet_span name;
    for (const ortet_span *after = NULL;; after = &name) {
        int failure = ortet__vfs_next(&entry, self->files, folder, after);
        if (failure || !entry.identity)
            return is_fatal(failure) ? failure : 0;
        name = entry_name(&entry);
        bool leads_on = is_last || entry.type == INODE_FOLDER || entry.type == INODE_LINK;
        failure = spend(self, ENTRY_EFFORT + name.length);
        if (!failure && leads_on && (!part || !fnmatch(part, entry.name, FNM_NOESCAPE)))
            failure = add_child(self, folder, name, part != NULL, is_last);
        if (failure)
            return failure;
    }
}

static int find_children(stretch *out, search *self, vnode folder, const char *part, bool is_last) {
    uint64_t numbers[] = {folder.mount, folder.number};
    ortet_span key = {(const char *)numbers, sizeof numbers};
    const map_leaf *known = ortet__map_find(self->searched, key);
    if (known) {
        memcpy(out, known->bytes, sizeof *out);
        return 0;
    }
    out->start = self->children.length;
    int failure = add_children(self, folder, part, is_last);
    out->end = self->children.length;
    return failure ? failure : ortet__map_put(&self->searched, key, out, sizeof *out);
}

static int extend(search *self, const char *part, bool is_last) {
    bool is_deep = !strcmp(part, "**");
    /* "**" adds to the list that it is reading, and so descends without recursion. */
    buffer next = {0}, *target = is_deep ? &self->paths : &next;
    int failure = spend(self, is_deep ? self->paths.length : 0);
    match each, child;
    for (size_t at = 0; at < self->paths.length && !failure;) {
        at = read_match(&each, &self->paths, at);
        stretch found = {0};
        if (is_folder(self->files, each.node))
            failure = find_children(&found, self, each.node, is_deep ? NULL : part, is_last);
        while (found.start < found.end && !failure) {
            size_t before = target->length;
            found.start = read_match(&child, &self->children, found.start);
            add_match(target, child.node, each.path, ortet_text(child.path));
            failure = target->failed ? ENOMEM : spend(self, ENTRY_EFFORT + target->length - before);
        }
    }
    ortet__map_release(self->searched);
    self->searched = NULL;
    ortet__buffer_cut(&self->children, 0);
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
    search found = {.files = self, .followed_before = self->followed};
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
    FREE_BUFFERS(&found.paths, &found.children);
    return failure;
}
