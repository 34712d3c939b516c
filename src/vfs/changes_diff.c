#include "vfs/changes_diff.h"

#include <errno.h>

#include "base/clock.h"
#include "base/diff.h"
#include "vfs/contents.h"

static unsigned git_mode(unsigned type, unsigned mode) {
    if (type != INODE_FILE)
        return type == INODE_LINK ? 0120000 : 0;
    return 0100000 | (mode & 0777);
}

static int identify_before(blob_id *out, vfs *files, const change *each) {
    SHA1_CTX state;
    buffer piece = {0};
    int failure = 0;
    ortet__blob_begin(&state, each->before.size);
    for (uint64_t at = 0; at < each->before.size && !failure; at += MOST_HOST_READ) {
        ortet__buffer_cut(&piece, 0);
        failure = ortet__change_read_before(&piece, files, each, at, MOST_HOST_READ);
        SHA1Update(&state, (const uint8_t *)buffer_span(&piece).data, piece.length);
    }
    *out = ortet__blob_end(&state);
    ortet__buffer_free(&piece);
    return failure;
}

static int show(buffer *out, const change *each, vfs *files, const char *prefix) {
    const inode *file = each->now.number ? vfs_inode(files, each->now) : &(inode){0};
    diff_side before = {.mode = git_mode(each->before.type, each->before.mode)};
    diff_side now = {.mode = git_mode(file->type, file->mode)};
    buffer theirs = {0}, ours = {0}, name = {0};
    int failure = 0;
    if (before.mode && each->before.size > MOST_DIFF_TEXT)
        failure = identify_before(&before.withheld, files, each);
    else if (before.mode)
        failure = ortet__change_read_before(&theirs, files, each, 0, MOST_DIFF_TEXT);
    if (now.mode && !failure)
        failure = ortet__vfs_read_all(&ours, files, each->now);
    before.text = buffer_span(&theirs);
    now.text = buffer_span(&ours);
    ortet__buffer_format(&name, "%s%s", prefix, each->path);
    if (!failure && !name.failed)
        ortet__diff(out, name.data, before, now);
    failure = name.failed || out->failed ? ENOMEM : failure;
    FREE_BUFFERS(&theirs, &ours, &name);
    return failure;
}

static int check_size(change_list *self, const vfs *files) {
    uint64_t held = vfs_mount(files, self->mount)->view.used, written = 0, replaced = 0;
    for (size_t i = 0; i < self->count; i++) {
        const change *each = &self->items[i];
        if (!each->differs)
            continue;
        self->culprit = each->path;
        written += each->now.number ? vfs_inode(files, each->now)->size : 0;
        replaced = time_add(replaced, each->before.type == INODE_FILE ? each->before.size : 0);
        if (written > held + MOST_DIFF_REPEATS)
            return EMLINK;
        if (replaced > held + MOST_DIFF_REPLACED)
            return EFBIG;
    }
    return 0;
}

int ortet__changes_diff(buffer *out, change_list *self, vfs *files, const char *prefix) {
    int failure = check_size(self, files);
    for (size_t i = 0; i < self->count && !failure; i++) {
        self->culprit = self->items[i].path;
        failure = self->items[i].differs ? show(out, &self->items[i], files, prefix) : 0;
    }
    /* The old side was read from the host, so an edit of the host's would show as undone. */
    return failure ? failure : ortet__changes_find_conflict(self, files);
}
