/* Working out from a list of paths which files the sandbox has renamed or linked. */
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "hostfs/apply_steps.h"
#include "vfs/resolve.h"

static step *find_step(const map_node *map, uint64_t key) {
    step *const *found = leaf_value(ortet__map_at(map, key));
    return found ? *found : NULL;
}

/* The first for a key stays. */
static int note_step(map_node **map, uint64_t key, step *each) {
    return find_step(*map, key)
               ? 0
               : ortet__map_put(map, NUMBER_KEY(key), (const void *)&each, sizeof(step *));
}

static void find_parent(application *self, step *each) {
    const change *above = ortet__change_above(self->list, each->item);
    if (!above)
        return;
    step *parent = each->parent = &self->steps[above - self->list->items];
    each->anchor = step_stays_a_folder(parent) ? strlen(above->path) : parent->anchor;
    each->buried_in =
        parent->old_type == INODE_FOLDER && step_makes(parent) ? parent : parent->buried_in;
    if (each->buried_in && each->old_type) {
        each->buried = each->buried_in->buried;
        each->buried_in->buried = each;
    }
}

/* A guest must not get a second name for a program that runs as its owner. */
static bool may_be_linked(const step *each) {
    return !(each->item->before.mode & (S_ISUID | S_ISGID));
}

static int find_origin(application *self, step *each, const map_node *hosts_files) {
    const inode *file = vfs_inode(self->files, each->item->now);
    step *origin = each->item->before.identity == file->identity
                       ? each
                       : find_step(hosts_files, file->identity);
    if (!origin || origin->old_type != each->new_type)
        origin = each;
    each->origin = origin->old_type == each->new_type ? origin : NULL;
    if (origin == each || origin->heir)
        return 0;
    origin->heir = each;
    if (each->new_type != INODE_FILE || origin->new_type ||
        file->mode != origin->item->before.mode || (file->links > 1 && !may_be_linked(origin)))
        return 0;
    self->list->culprit = origin->item->path;
    return ortet__changes_compare(&each->moves, self->list, self->files, each->item->now,
                                  origin->item);
}

/* Where the host ignores letter case, removing one spelling would remove the other too. */
static int note_hosts_file(application *self, map_node **hosts_files, step *each) {
    const change *item = each->item;
    const step *other = find_step(*hosts_files, item->before.identity);
    if (!other || strcasecmp(other->item->path, item->path) != 0 ||
        !(item->differs || other->item->differs))
        return note_step(hosts_files, item->before.identity, each);
    self->list->culprit = item->path;
    self->cause = "is on the host the same file as a name that differs only in letter case";
    return EEXIST;
}

int ortet__apply_plan(application *self) {
    const change_list *list = self->list;
    self->steps = calloc(list->count + 1, sizeof(step));
    if (!self->steps)
        return ENOMEM;
    for (size_t i = 0; i < list->count; i++)
        self->steps[i] = (step){.item = &list->items[i],
                                .old_type = list->items[i].before.type,
                                .new_type = change_type(self->files, &list->items[i]),
                                .draft_fd = -1};
    map_node *hosts_files = NULL, *leaders = NULL; /* by identity, and by number in the view */
    int failure = 0;
    for (step *each = self->steps; each->item && !failure; each++) {
        const change *item = each->item;
        find_parent(self, each);
        if (each->old_type)
            failure = note_hosts_file(self, &hosts_files, each);
        if (!failure && !item->differs && !item->is_left_out && each->new_type == INODE_FILE &&
            may_be_linked(each))
            failure = note_step(&leaders, item->now.number, each);
    }
    for (step *each = self->steps; each->item && !failure; each++) {
        if (!step_makes(each))
            continue;
        each->leader = find_step(leaders, each->item->now.number);
        if (each->leader)
            continue;
        failure = find_origin(self, each, hosts_files);
        if (!failure && each->new_type != INODE_FOLDER)
            failure = note_step(&leaders, each->item->now.number, each);
    }
    ortet__map_release(hosts_files);
    ortet__map_release(leaders);
    return failure;
}
