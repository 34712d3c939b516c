/* What the host's calls on files share. */
#ifndef ORTET_SANDBOX_FILES_H
#define ORTET_SANDBOX_FILES_H

#include "sandbox/sandbox.h"

typedef enum file_use {
    FILES_READ,
    FILES_FETCH, /* a read that a later write may rest on, as a guest's may; see baselines.h */
    FILES_CHANGE,
    FILES_IMPORT /* a change that must not reach the host, where it could not be undone */
} file_use;

/* One call's arguments and results. */
typedef struct file_call {
    vfs *files;  /* a draft, which is kept only if the action changes it and succeeds */
    vnode start; /* of relative paths */
    ortet_span path, data;
    bool recursive;
    ortet_file_info info;
    buffer found;     /* the caller's to free, unless the call fails */
    ortet_error *err; /* the caller's */
    /* An action that can say more than an errno value does sets this, and fills in `err`. */
    ortet_status status;
} file_call;

/* Returns an errno value. */
typedef int file_action(file_call *call);

ortet_status ortet__files_call(ortet_files *files, const char *path, file_action *act,
                               file_call *call, file_use use, ortet_error *err);

/* Blames a failure on `name` in `folder`, rather than on the call's path. Returns it. */
int ortet__blame(file_call *call, int failure, const char *folder, const char *name);

/* Adds the wire form of a list of changes, from a map of paths with their file_fate. */
void ortet__wire_changes(buffer *out, const map_node *fates);

#endif
