/* What the parts of an application share. */
#ifndef ORTET_HOSTFS_APPLY_STEPS_H
#define ORTET_HOSTFS_APPLY_STEPS_H

#include "hostfs/apply.h"
#include "hostfs/folder.h"

/* Where a version of a step's file lies. */
typedef enum whereabouts {
    NOWHERE,
    IN_PLACE, /* at the step's path */
    OUTSIDE,  /* in a temporary folder, which is used if it is on the same file system */
    BESIDE,   /* under a hidden name, which a later application clears away */
    KEPT      /* under a hidden name that none does, since it may be a file's only copy */
} whereabouts;

typedef struct step {
    const change *item;
    inode_type old_type, new_type; /* 0 for no file */

    struct step *parent;    /* NULL for the root */
    struct step *buried_in; /* the folder above that gives way to a file or link */
    struct step *buried;    /* from such a folder, a chain of all that it holds, entries first */
    size_t anchor;          /* the length of the path of the nearest folder above that stays */
    struct step *origin;    /* where the host has the file that this one was, or replaces */
    struct step *heir;      /* where the host's file goes, if the sandbox has renamed it */
    struct step *leader;    /* another name of the new file, to which this one is linked */
    bool moves;             /* the origin is renamed, and nothing is written */

    int draft_fd; /* while the new version has no name; else -1 */
    whereabouts draft, backup;
    bool is_prepared, is_widened; /* of a folder of the host */
    bool is_queued, is_placed;
    bool is_gone;      /* the host's file has been renamed to its heir, or removed */
    bool was_kept;     /* and is no longer, since its heir has a place */
    bool is_exchanged; /* the host's file has changed places with that of the heir */
    struct step *waiting, *previous;
} step;

static inline bool step_makes(const step *self) {
    return self->item->differs && self->new_type &&
           (self->new_type != INODE_FOLDER || self->old_type != INODE_FOLDER);
}

static inline bool step_stays_a_folder(const step *self) {
    return self->old_type == INODE_FOLDER && self->new_type == INODE_FOLDER;
}

static inline int outcome(int result) {
    return result < 0 ? errno : 0;
}

/* ---- apply_plan.c */

/* Makes the steps, and finds how they depend on each other. */
int ortet__apply_plan(application *self);

/* ---- apply_spares.c: the names under which files wait. */

#define SPARE_PREFIX ".ortet-draft-"

typedef struct spot {
    const step *of;
    whereabouts where;
    bool is_backup;
} spot;

static inline spot place_of(const step *each) {
    return (spot){each, IN_PLACE, false};
}

/* Where the host's file is that stood at the step's path at first. */
static inline spot old_place_of(const step *each) {
    return each->backup ? (spot){each, each->backup, true} : place_of(each);
}

typedef struct reached {
    host_place at; /* whose folder the caller closes */
    char path[MAX_PATH];
} reached;

int ortet__spares_begin(application *self);
void ortet__spares_end(application *self);

/* Removes what a killed application left in a folder, unless another is at work. */
void ortet__spares_sweep(const application *self, const step *folder);

int ortet__spot_reach(reached *out, const application *self, spot which);
int ortet__spot_open(int *out, const application *self, spot which, int flags);
int ortet__spot_rename(const application *self, spot from, spot to);
int ortet__spot_link(const application *self, spot from, spot to);
int ortet__spot_exchange(const application *self, spot one, spot other);
bool ortet__spots_are_apart(const application *self, spot one, spot other); /* by a mount */
int ortet__spot_remove(const application *self, spot which, int flags);
int ortet__spot_entries(const application *self, spot which, entry_taker *take, void *user);

/* ---- apply_stage.c */

int ortet__apply_stage(application *self);

/* Gives a step's nameless draft the name `to`, and closes it. */
int ortet__apply_name_draft(const application *self, step *each, whereabouts to);

/* Gives an open file or folder the owner and extended attributes of the step's origin. */
int ortet__apply_inherit(application *self, const step *each, int fd);

/* Sets the permissions of a folder, and keeps its other bits. */
int ortet__apply_folder_mode(const application *self, spot which, unsigned mode);

#endif
