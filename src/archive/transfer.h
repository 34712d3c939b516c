/* Moving whole trees between a vfs and the formats that hold them. Archives are hostile.
 *
 * Functions return an errno value, which is about `culprit`. One that can say more sets `status`
 * and fills in `err`. After a failure the vfs may have part of an import. */
#ifndef ORTET_ARCHIVE_TRANSFER_H
#define ORTET_ARCHIVE_TRANSFER_H

#include <errno.h>

#include "vfs/tar.h"
#include "vfs/vfs.h"

typedef struct transfer {
    vfs *files;
    vnode top;
    const char *host_path; /* of the archive, for messages */
    bool keeps_existing;   /* a file that is there already is not replaced */
    ortet_error *err;
    ortet_status status;
    char culprit[MAX_PATH]; /* relative to `top` */
    buffer folders;         /* extracted, and still to be given their times */
} transfer;

/* Refuses the archive for the reason given. Returns an errno value. */
PRINTF_LIKE(3)
int ortet__transfer_refuse(transfer *self, ortet_status status, const char *format, ...);

/* The same for a failure of the host's file, if `failure` is one. */
int ortet__transfer_fail(transfer *self, int failure);

/* ---- extract.c */

/* Adds a member below `top`, with any folders on the way. It follows no link, refuses "..", and
 * takes an absolute path as relative. Sets `*out`, whose number is 0 if nothing was added. */
int ortet__extract(vnode *out, transfer *self, const archive_member *member);

/* Must end every extraction, with its outcome so far. */
int ortet__extract_end(transfer *self, int failure);

/* ---- export.c */

typedef struct exported {
    const char *path; /* relative to `top` */
    ortet_span name;
    vnode node;
    inode file;
    ortet_span target;      /* of a link */
    uint64_t number, above; /* the file's and its folder's, counting from ROOT_INODE for `top` */
    const char *first_path; /* if the file has come before, under another name */
} exported;

typedef int exporter(transfer *self, const exported *each, void *user);

/* Visits all below `top`, parents first, except the system's own folders. */
int ortet__export_walk(transfer *self, exporter *take, void *user);

/* Reads exactly `length` bytes of a file that is being exported. */
int ortet__export_read(transfer *self, const exported *each, uint64_t offset, char *to,
                       size_t length);

/* ---- The formats. A tar file may be compressed with gzip. */

int ortet__tar_import(transfer *job, int fd);
int ortet__tar_export(transfer *job, int fd, bool compresses);

/* `path` names the database itself, and no link to it. */
int ortet__agentfs_import(transfer *job, const char *path);

/* Fills a file that exists and is empty. After a failure it is of no use. */
int ortet__agentfs_export(transfer *job, const char *path);

/* Replaces the files of a database in one transaction, and keeps all else that it holds. Clears
 * `*is_database`, and does nothing, if the file is none. */
int ortet__agentfs_update(bool *is_database, transfer *job, const char *path);

#endif
