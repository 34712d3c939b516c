#include "packages/built_in.h"

#include <stdio.h>

#include "base/text.h"
#include "base/value.h"
#include "vfs/resolve.h"

#define METADATA ".dist-info"

/* NAME-VERSION.dist-info. Its inode is 0 if there is none. */
typedef struct metadata {
    uint64_t folder;
    char name[MAX_NAME + 1];
    ortet_span version; /* in `name` */
} metadata;

static void find_metadata(metadata *out, const tree *all, ortet_span project) {
    ortet_span name;
    for (out->folder = ortet__tree_next(all, ROOT_INODE, NULL, &name); out->folder;
         out->folder = ortet__tree_next(all, ROOT_INODE, &name, &name)) {
        size_t around = project.length + 1 + strlen(METADATA);
        if (name.length < around || !span_ends_with(name, METADATA) ||
            name.data[project.length] != '-' ||
            strncasecmp(name.data, project.data, project.length) != 0 ||
            ortet__tree_inode(all, out->folder)->type != INODE_FOLDER)
            continue;
        (void)snprintf(out->name, sizeof out->name, "%.*s", (int)name.length, name.data);
        out->version = (ortet_span){out->name + project.length + 1, name.length - around};
        return;
    }
}

static bool is_dependency(const tree *all, const metadata *about) {
    return ortet__tree_lookup(all, about->folder, ortet_text("INSTALLER")) &&
           !ortet__tree_lookup(all, about->folder, ortet_text("REQUESTED"));
}

/* Finds a package or a module at the top. The node's number is 0 if there is neither. */
static int find_module(place *out, vfs *files, const char *module) {
    char file[MAX_NAME];
    (void)snprintf(file, sizeof file, "%s.py", module);
    int failure = ortet__vfs_resolve(out, files, ROOT_VNODE, ortet_text(module), false);
    return failure || out->node.number
               ? failure
               : ortet__vfs_resolve(out, files, ROOT_VNODE, ortet_text(file), false);
}

static int remove_top(vfs *files, const char *name) {
    place at;
    int failure = find_module(&at, files, name);
    if (failure || !at.node.number)
        return failure;
    bool is_folder = vfs_inode(files, at.node)->type == INODE_FOLDER;
    failure = is_folder ? ortet__vfs_empty_folder(files, at.node) : 0;
    return failure ? failure : ortet__vfs_remove(files, &at, is_folder);
}

static int settle(transfer *job, native_files *natives, ortet_span project,
                  const ortet_value *facts) {
    const char *version = value_span(&facts->as.items[0]).data;
    metadata given;
    place first;
    find_metadata(&given, &job->files->own, project);
    int failure = find_module(&first, job->files, value_span(&facts->as.items[1]).data);
    if (failure || (!given.folder && !first.node.number))
        return failure;
    if (!given.folder ||
        !(span_equals(given.version, version) || is_dependency(&job->files->own, &given)))
        return ortet__transfer_refuse(
            job, ORTET_INVALID,
            "it holds %s%s%.*s, but %s %s is built into the %s pack and cannot be replaced; leave "
            "it out, or give that version",
            project.data, given.folder ? " " : "", given.folder ? (int)given.version.length : 0,
            given.folder ? given.version.data : "", project.data, version,
            natives->python->info.pack);
    failure = remove_top(job->files, given.name);
    ortet__native_drop(natives, project.data);
    for (size_t i = 1; i < facts->length && !failure; i++) {
        failure = remove_top(job->files, value_span(&facts->as.items[i]).data);
        ortet__native_drop(natives, value_span(&facts->as.items[i]).data);
    }
    return failure;
}

int ortet__settle_built_in(transfer *job, native_files *natives) {
    const ortet_value *all =
        natives->python ? value_field(natives->python->manifest, "built_in", ORTET_MAP) : NULL;
    int failure = 0;
    for (size_t i = 0; all && i < all->length && !failure; i++) {
        const ortet_value *project = &all->as.items[2 * i], *facts = project + 1;
        if (project->type == ORTET_STRING && value_is_list_of_strings(facts) && facts->length >= 2)
            failure = settle(job, natives, value_span(project), facts);
    }
    return failure;
}
