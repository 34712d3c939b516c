/* The names in /proc. A snapshot may have put anything there, so no shape is taken for granted. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "kernel/machine/machine.h"
#include "vfs/mounts.h"
#include "vfs/resolve.h"

enum {
    DEEPEST = 3,     /* folders below /proc */
    SPARE = 32 << 10 /* past the disk limit, so that a full disk does not hide /proc */
};

typedef struct numeral {
    char text[12];
} numeral;

static numeral numeral_of(uint32_t number) {
    numeral out;
    (void)snprintf(out.text, sizeof out.text, "%" PRIu32, number);
    return out;
}

int64_t ortet__number_in(ortet_span name) {
    int64_t number = name.length && name.length < 10 ? 0 : -1;
    for (size_t i = 0; i < name.length && number >= 0; i++)
        number = name.data[i] >= '0' && name.data[i] <= '9' ? 10 * number + name.data[i] - '0' : -1;
    return number;
}

/* 0 unless there is such a folder, and it is the system's. */
static uint64_t system_folder(const tree *own, uint64_t parent, ortet_span name) {
    uint64_t number = parent ? ortet__tree_lookup(own, parent, name) : 0;
    const inode *node = number ? ortet__tree_inode(own, number) : NULL;
    return node && node->fixed && node->type == INODE_FOLDER ? number : 0;
}

/* The sandboxes of older snapshots have none. */
static uint64_t proc_folder(const tree *own) {
    return system_folder(own, ROOT_INODE, ortet_text("proc"));
}

static bool is_in_proc(const tree *own, vnode folder) {
    const inode *node = folder.mount ? NULL : ortet__tree_inode(own, folder.number);
    if (!node || !node->fixed)
        return false;
    uint64_t top = proc_folder(own), at = folder.number;
    for (int depth = 0; depth < DEEPEST && at != top; depth++)
        at = ortet__tree_inode(own, at)->parent;
    return at == top;
}

/* ---- Removing. */

static bool is_covered(const vfs *files, uint64_t folder) {
    for (uint32_t i = 1; i <= vfs_mount_count(files); i++)
        if (vfs_mount(files, i)->covers == folder)
            return true;
    return false;
}

typedef bool name_test(const struct kernel *self, ortet_span name);

static int remove_name(struct kernel *self, uint64_t folder, ortet_span name, int depth);

/* Removes each name of the folder that is not to be kept. `keeps` may be NULL. */
/* NOLINTNEXTLINE(misc-no-recursion): at most DEEPEST levels */
static int prune(struct kernel *self, uint64_t folder, name_test *keeps, int depth) {
    const tree *own = &self->state.files.own;
    char last[MAX_NAME];
    ortet_span name, after = {last, 0};
    int failure = 0;
    while (!failure && ortet__tree_next(own, folder, after.length ? &after : NULL, &name)) {
        memcpy(last, name.data, name.length);
        after.length = name.length;
        if (!keeps || !keeps(self, after))
            failure = remove_name(self, folder, after, depth);
    }
    return failure;
}

/* Leaves what is not the system's, and the folders that lead to it. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int remove_name(struct kernel *self, uint64_t folder, ortet_span name, int depth) {
    tree *own = &self->state.files.own;
    uint64_t number = ortet__tree_lookup(own, folder, name);
    if (!number || !ortet__tree_inode(own, number)->fixed)
        return 0;
    if (ortet__tree_inode(own, number)->type == INODE_FOLDER) {
        ortet_span first;
        int failure = depth < DEEPEST ? prune(self, number, NULL, depth + 1) : 0;
        if (failure || ortet__tree_next(own, number, NULL, &first) ||
            is_covered(&self->state.files, number))
            return failure;
    }
    return ortet__tree_unlink(own, folder, name);
}

int ortet__proc_clear(struct kernel *self) {
    self->job.proc_view = (proc_view){0};
    return prune(self, proc_folder(&self->state.files.own), NULL, 0);
}

/* ---- Adding. Each function leaves a name that exists as it is, and does nothing in folder 0. */

static int add(tree *own, uint64_t folder, ortet_span name, inode_type type, const char *target) {
    static const unsigned modes[] = {
        [INODE_FILE] = 0444, [INODE_FOLDER] = 0555, [INODE_LINK] = 0777};
    if (!folder || ortet__tree_lookup(own, folder, name))
        return 0;
    if (!tree_has_room(own, INODE_COST + ENTRY_COST + name.length + strlen(target)))
        return ENOSPC;
    uint64_t made = 0;
    bool failed = ortet__tree_create(&made, own, folder, name, type, modes[type]) ||
                  ortet__tree_write(own, made, 0, ortet_text(target));
    inode *node = failed ? NULL : ortet__tree_edit(own, made);
    if (node)
        node->fixed = true;
    return node ? 0 : ENOMEM;
}

/* Moves `*folder` along a relative path, or sets it to 0. */
static int descend(uint64_t *folder, tree *own, const char *path, bool makes) {
    int failure = 0;
    while (*path && !failure) {
        ortet_span name = {path, strcspn(path, "/")};
        path += name.length + (path[name.length] == '/');
        failure = makes ? add(own, *folder, name, INODE_FOLDER, "") : 0;
        *folder = failure ? 0 : system_folder(own, *folder, name);
    }
    return failure;
}

static int add_files(tree *own, uint64_t top, const proc_file *files) {
    int failure = 0;
    for (; files->name && !failure; files++) {
        uint64_t folder = top;
        failure = descend(&folder, own, files->folder, true);
        if (!failure)
            failure = add(own, folder, ortet_text(files->name), INODE_FILE, "");
    }
    return failure;
}

/* Takes `target`. If that is empty, it only removes the link. */
static int set_link(struct kernel *self, uint64_t folder, const char *name, buffer *target) {
    int failure = target->failed ? ENOMEM : remove_name(self, folder, ortet_text(name), DEEPEST);
    if (!failure && target->length)
        failure = add(&self->state.files.own, folder, ortet_text(name), INODE_LINK,
                      buffer_span(target).data);
    ortet__buffer_free(target);
    return failure;
}

/* A WASI program keeps its working directory to itself, but Python tells it before it looks. */
static int add_links(struct kernel *self, uint64_t folder, const runner *who) {
    const struct executable *own = who->owner->executable;
    buffer target = {0};
    if ((own->is_unix || (own->can_turn && who == self->job.caller)) &&
        ortet__folder_path(&target, self, who->owner) == ENOMEM)
        target.failed = true;
    int failure = set_link(self, folder, "cwd", &target);
    if (failure)
        return failure;
    buffer_add_text(&target, "/usr/bin/");
    ortet__add_process_name(&target, who);
    return set_link(self, folder, "exe", &target);
}

static int add_process(struct kernel *self, uint64_t folder, const runner *who) {
    tree *own = &self->state.files.own;
    int failure = descend(&folder, own, numeral_of(shown_pid(who)).text, true);
    if (!failure)
        failure = add_files(own, folder, ortet__process_files);
    return failure || !folder ? failure : add_links(self, folder, who);
}

/* Residents share one id, so only the one that the caller means by it has a folder. */
static bool is_listed(const struct kernel *self, const runner *who) {
    return ortet__runner_named(self, shown_pid(who)) == who;
}

static bool is_not_dead(const struct kernel *self, ortet_span name) {
    int64_t pid = ortet__number_in(name);
    return pid < 0 || ortet__runner_named(self, (uint64_t)pid);
}

static bool is_open(const struct kernel *self, ortet_span name) {
    return caller_file(self, (uint64_t)ortet__number_in(name));
}

/* /dev/fd stands for the caller's descriptors, so only its own are listed. */
static int list_descriptors(struct kernel *self, uint64_t folder) {
    static const char *const streams[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    tree *own = &self->state.files.own;
    int failure = descend(&folder, own, numeral_of(shown_pid(self->job.caller)).text, false);
    if (!failure)
        failure = descend(&folder, own, "fd", true);
    if (!failure && folder)
        failure = prune(self, folder, is_open, DEEPEST);
    for (uint32_t fd = 0; !failure && fd < caller_process(self)->descriptor_count; fd++) {
        const open_file *file = caller_file(self, fd);
        if (!file || file->preopened)
            continue;
        char target[32];
        (void)snprintf(target, sizeof target, "/dev/fd/%" PRIu32, fd);
        failure = add(own, folder, ortet_text(numeral_of(fd).text), INODE_LINK,
                      fd < COUNT_OF(streams) ? streams[fd] : target);
    }
    return failure;
}

static int list_processes(struct kernel *self, uint64_t top) {
    tree *own = &self->state.files.own;
    int failure = prune(self, top, is_not_dead, 0);
    if (!failure)
        failure = remove_name(self, top, ortet_text("self"), 0);
    if (!failure)
        failure = add(own, top, ortet_text("self"), INODE_LINK,
                      numeral_of(shown_pid(self->job.caller)).text);
    if (!failure)
        failure = add_files(own, top, ortet__machine_files);
    for (const runner *each = first_runner(self); each && !failure; each = each->next)
        failure = is_listed(self, each) ? add_process(self, top, each) : 0;
    return failure;
}

static int refresh(struct kernel *self, bool lists_descriptors) {
    tree *own = ortet__vfs_edit(&self->state.files, 0);
    uint64_t top = proc_folder(own), limit = own->limit;
    proc_view now = {self->job.caller->pid, self->state.last_pid, self->job.others.count,
                     self->job.caller->stay.programs};
    own->limit = time_add(limit, SPARE);
    int failure = memcmp(&now, &self->job.proc_view, sizeof now) ? list_processes(self, top) : 0;
    /* After a failure there are names to clear, and the next path tries again. */
    self->job.proc_view = failure ? (proc_view){.viewer = UINT32_MAX} : now;
    if (!failure && lists_descriptors)
        failure = list_descriptors(self, top);
    own->limit = limit;
    return failure;
}

static bool leads_to_proc(const tree *own, const place *at) {
    if (vnode_equals(at->folder, ROOT_VNODE))
        return span_equals(place_name(at), "proc") && is_in_proc(own, at->node);
    return is_in_proc(own, at->folder);
}

int ortet__proc_resolve(place *out, struct kernel *self, vnode start, ortet_span path,
                        bool follow) {
    vfs *files = &self->state.files;
    /* A path may also pass through /proc/self, and end elsewhere. */
    if (self->job.proc_view.viewer && self->job.proc_view.viewer != self->job.caller->pid &&
        refresh(self, false) == ENOMEM)
        return ENOMEM;
    out->folder = out->node = ROOT_VNODE;
    out->name_length = 0;
    int failure = ortet__vfs_resolve(out, files, start, path, follow);
    if (failure == ENOMEM || !leads_to_proc(&files->own, out))
        return failure;
    failure = refresh(self, true);
    return failure ? failure : ortet__vfs_resolve(out, files, start, path, follow);
}

/* ---- Opening. */

static const proc_file *find_file(tree *own, uint64_t top, const proc_file *files,
                                  const place *at) {
    for (; top && files->name; files++) {
        uint64_t folder = top;
        if (span_equals(place_name(at), files->name) &&
            !descend(&folder, own, files->folder, false) && folder == at->folder.number)
            return files;
    }
    return NULL;
}

/* Whoever has the file open keeps its text, and the name goes to a new one. */
static int put_text(tree *own, place *at, const buffer *text) {
    uint64_t limit = own->limit, folder = at->folder.number;
    own->limit = time_add(limit, SPARE);
    int failure = tree_has_room(own, INODE_COST + text->length) ? 0 : ENOSPC;
    if (!failure && ortet__tree_inode(own, at->node.number)->opens) {
        failure = ortet__tree_unlink(own, folder, place_name(at));
        if (!failure)
            failure = add(own, folder, place_name(at), INODE_FILE, "");
        at->node.number = ortet__tree_lookup(own, folder, place_name(at));
    }
    if (!failure)
        failure = text->failed ? ENOMEM : ortet__tree_resize(own, at->node.number, 0);
    if (!failure)
        failure = ortet__tree_write(own, at->node.number, 0, buffer_span(text));
    own->limit = limit;
    return failure;
}

int ortet__proc_open(struct kernel *self, place *at) {
    if (!self->job.proc_view.viewer || at->node.mount ||
        !is_in_proc(&self->state.files.own, at->folder))
        return 0;
    tree *own = ortet__vfs_edit(&self->state.files, 0);
    uint64_t top = proc_folder(own);
    const runner *who = first_runner(self);
    for (; who; who = who->next) {
        uint64_t folder = system_folder(own, top, ortet_text(numeral_of(shown_pid(who)).text));
        if (folder == at->folder.number && is_listed(self, who))
            break;
    }
    const proc_file *file = who ? find_file(own, at->folder.number, ortet__process_files, at)
                                : find_file(own, top, ortet__machine_files, at);
    if (!file || ortet__tree_inode(own, at->node.number)->type != INODE_FILE)
        return 0;
    buffer text = {0};
    if (file->text)
        buffer_add_text(&text, file->text);
    else if (!file->write(&text, self, who))
        log_diverge(self->log);
    int failure = log_has_diverged(self->log) ? EIO : put_text(own, at, &text);
    ortet__buffer_free(&text);
    return failure;
}
