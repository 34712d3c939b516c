#include "git/select.h"

#include <errno.h>
#include <stdlib.h>

#include "base/hostfile.h"
#include "git/ignore.h"
#include "git/index.h"

#define MOST_RULE_BYTES ((uint64_t)16 << 20)
#define MOST_INDEX_BYTES ((uint64_t)1 << 30)
#define MOST_EFFORT ((uint64_t)1 << 30)

/* What is known of a change. The first is that of the mount's root, which is never left out. */
typedef struct note {
    struct note *parent;
    change *item;
    size_t prefix; /* the length of its path and a slash */
    ignore_rules rules;
    bool has_read_rules;
    bool is_ignored, is_in_git, is_tracked;
    bool is_needed; /* whatever the rules say */
    bool holds_left_out;
} note;

typedef struct selection {
    change_list *list;
    vfs files; /* a copy, so that nothing is noted as read */
    note *notes, *end;
    uint64_t effort, rule_bytes;
} selection;

static int add_rules(selection *self, ignore_rules *rules, vnode folder, const char *path) {
    buffer text = {0};
    int failure =
        ortet__read_if_file(&text, &self->files, folder, path, MOST_RULE_BYTES - self->rule_bytes);
    self->rule_bytes += failure ? 0 : text.length;
    if (!failure)
        failure = ortet__ignore_add(rules, buffer_span(&text));
    ortet__buffer_free(&text);
    return failure == EFBIG ? ELOOP : failure;
}

static int read_rules(selection *self, note *folder) {
    vnode node = self->list->items[folder - self->notes].now;
    if (folder->has_read_rules || !node.number)
        return 0;
    folder->has_read_rules = true;
    int failure =
        folder == self->notes ? add_rules(self, &folder->rules, node, ".git/info/exclude") : 0;
    return failure ? failure : add_rules(self, &folder->rules, node, ".gitignore");
}

/* Nothing below an ignored folder can be taken back, and otherwise the nearest rules win. */
static int judge(selection *self, note *each) {
    const change *item = each->item;
    each->is_in_git = each->parent->is_in_git || !strcmp(item->path + each->parent->prefix, ".git");
    each->is_ignored = each->parent->is_ignored;
    if (each->is_ignored || each->is_in_git)
        return 0;
    inode_type type = item->now.number ? change_type(&self->files, item) : item->before.type;
    ignore_verdict verdict = IGNORE_UNSAID;
    for (note *above = each->parent; above && verdict == IGNORE_UNSAID; above = above->parent) {
        int failure = read_rules(self, above);
        if (failure)
            return failure;
        verdict = ortet__ignore_match(&above->rules, item->path + above->prefix,
                                      type == INODE_FOLDER, &self->effort);
    }
    each->is_ignored = verdict == IGNORE_YES;
    return self->effort ? 0 : ELOOP;
}

static void mark_tracked(ortet_span path, void *user) {
    selection *self = user;
    const change *found = ortet__changes_at(self->list, path);
    if (found)
        self->notes[found - self->list->items].is_tracked = true;
}

/* A file is tracked if the host's index or the sandbox's has it. Without the host's, each of the
 * host's files may be. */
static int find_tracked(selection *self) {
    change hosts = {.path = ".git/index", .now = self->notes->item->now, .before.type = INODE_FILE};
    buffer index = {0};
    int failure = ortet__change_read_before(&index, &self->files, &hosts, 0, MOST_INDEX_BYTES);
    bool is_known = !failure && ortet__git_index_read(buffer_span(&index), mark_tracked, self);
    ortet__buffer_cut(&index, 0);
    if (!ortet__is_host_trouble(failure))
        failure =
            ortet__changes_at(self->list, ortet_text(hosts.path))
                ? ortet__read_if_file(&index, &self->files, hosts.now, hosts.path, MOST_INDEX_BYTES)
                : 0;
    if (!failure)
        (void)ortet__git_index_read(buffer_span(&index), mark_tracked, self);
    ortet__buffer_free(&index);
    /* Only a submodule, or a folder of a sparse index, is tracked as a folder. */
    for (note *each = self->notes + 1; each < self->end; each++)
        each->is_tracked |= each->item->before.type && (each->parent->is_tracked || !is_known);
    return failure;
}

/* Both ends of a rename go together, and so do all the names of a file. */
static int find_needed(selection *self) {
    map_node *origins = NULL;
    int failure = 0;
    for (note *each = self->notes; each < self->end && !failure; each++)
        if (each->item->before.type)
            failure = ortet__map_put(&origins, NUMBER_KEY(each->item->before.identity),
                                     (const void *)&each, sizeof(note *));
    for (note *each = self->notes; each < self->end; each++) {
        const change *item = each->item;
        const inode *file = item->now.number ? vfs_inode(&self->files, item->now) : NULL;
        if (!file || !item->differs)
            continue;
        note *const *origin = leaf_value(ortet__map_at(origins, file->identity));
        if (origin && *origin != each)
            (*origin)->is_needed = each->is_needed = true;
        each->is_needed |=
            file->type == INODE_FOLDER ? item->before.type == INODE_FOLDER : file->links > 1;
    }
    ortet__map_release(origins);
    return failure;
}

static void choose(selection *self, bool hides_git) {
    /* From the leaves up: what is applied needs the folders above it, and a new folder that holds
     * only what is left out is left out too. */
    for (note *each = self->end - 1; each > self->notes; each--) {
        change *item = each->item;
        bool is_unwanted =
            (each->is_ignored && !each->is_tracked) || (each->holds_left_out && !item->before.type);
        item->is_left_out =
            item->differs && ((hides_git && each->is_in_git) || (is_unwanted && !each->is_needed));
        each->parent->holds_left_out |= item->is_left_out;
        each->parent->is_needed |= !item->is_left_out && (item->differs || each->is_needed);
    }
    /* From the root down: a folder that goes must be emptied. */
    for (note *each = self->notes + 1; each < self->end; each++) {
        change *item = each->item, *above = each->parent->item;
        if (above->differs && change_type(&self->files, above) != INODE_FOLDER &&
            !(hides_git && each->is_in_git))
            item->is_left_out = false;
        item->differs &= !item->is_left_out;
        self->list->differing -= item->is_left_out;
    }
}

static int judge_all(bool *has_ignored, selection *self) {
    change *items = self->list->items;
    self->notes->item = items;
    int failure = 0;
    for (size_t i = 1; i < self->list->count && !failure; i++) {
        note *each = &self->notes[i];
        *each = (note){.parent = &self->notes[ortet__change_above(self->list, &items[i]) - items],
                       .item = &items[i],
                       .prefix = strlen(items[i].path) + 1};
        self->list->culprit = items[i].path;
        failure = judge(self, each);
        *has_ignored |= each->is_ignored;
    }
    return failure;
}

int ortet__git_leave_out(change_list *list, const vfs *files, bool hides_git) {
    if (!list->differing)
        return 0;
    note *notes = calloc(list->count, sizeof *notes);
    if (!notes)
        return ENOMEM;
    selection self = {list, vfs_draft(files), notes, notes + list->count, .effort = MOST_EFFORT};
    bool has_ignored = false;
    int failure = judge_all(&has_ignored, &self);
    if (!failure && has_ignored && !(failure = find_tracked(&self)))
        failure = find_needed(&self);
    if (!failure)
        choose(&self, hides_git);
    for (note *each = notes; each < self.end; each++)
        ortet__ignore_free(&each->rules);
    ortet__vfs_release(&self.files);
    free(notes);
    return failure;
}
