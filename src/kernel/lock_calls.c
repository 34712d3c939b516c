/* The imports for locks, shadows and semaphores. */
#include <stdlib.h>

#include "kernel/processes.h"
#include "vfs/mounts.h"
#include "vfs/resolve.h"
#include "vfs/versions.h"
#include "world/locks.h"

/* Only a host's folder gives versions, so none of these calls leads to the embedder's callbacks. */
static bool is_hosts(const struct kernel *self, const open_file *file) {
    return file->version && vfs_inode(&self->state.files, file->node)->mirrors;
}

static bool reaches_host(const struct kernel *self, const open_file *file) {
    return is_hosts(self, file) &&
           vfs_mount(&self->state.files, file->node.mount)->kind == MOUNT_WRITABLE;
}

static int ask_host(ortet_span *answer, struct kernel *self, vnode node, host_lock wanted,
                    bool only_tests) {
    lock_union held;
    return ortet__vfs_lock(answer, &self->state.files, node, wanted, only_tests,
                           ortet__lock_union(&held, &self->state, node));
}

int ortet__renew_locks(struct kernel *self, const open_file *file) {
    if (!self->state.lock_count || !reaches_host(self, file) ||
        !ortet__holds_lock(&self->state, caller_process(self), file->node))
        return 0;
    return ask_host(NULL, self, file->node, (host_lock){.type = HOST_LOCK_NONE}, false);
}

static host_lock for_host(const file_lock *wanted) {
    return (host_lock){wanted->start, wanted->end, wanted->type, wanted->kind == ORTET_LOCK_FLOCK};
}

/* `out->type` is NONE if nothing of the host's is in the way. */
static int test_on_host(file_lock *out, struct kernel *self, const open_file *file,
                        const file_lock *wanted) {
    *out = (file_lock){.type = ORTET_LOCK_NONE, .pid = -1};
    host_lock request = for_host(wanted), found;
    if (!is_hosts(self, file) || request.is_flock)
        return 0;
    request.type = reaches_host(self, file) ? request.type : HOST_LOCK_READ;
    ortet_span answer;
    int failure = ask_host(&answer, self, file->node, request, true);
    if (failure || answer.length != sizeof found)
        return failure ? failure : EIO;
    memcpy(&found, answer.data, sizeof found);
    *out = (file_lock){.start = found.start, .end = found.end, .pid = -1};
    out->type = (uint8_t)found.type;
    return 0;
}

static int take_on_host(struct kernel *self, const open_file *file, const file_lock *wanted) {
    if (!reaches_host(self, file)) {
        file_lock found;
        int failure = test_on_host(&found, self, file, wanted);
        return failure || found.type == ORTET_LOCK_NONE ? failure : EAGAIN;
    }
    host_lock request = for_host(wanted);
    if (!request.is_flock && ortet__shadow_of(&self->state, file->node))
        request.type = HOST_LOCK_NONE;
    return ask_host(NULL, self, file->node, request, false);
}

static int read_request(file_lock *out, struct kernel *self, const uint64_t *args) {
    const open_file *file = caller_file(self, args[0]);
    ortet_lock request;
    if (!guest_read(caller_memory(self), args[2], &request, sizeof request))
        return EFAULT;
    bool is_test = args[1] == ORTET_LOCK_TEST, is_flock = request.kind == ORTET_LOCK_FLOCK;
    if (is_flock)
        request.start = request.length = 0;
    if (args[1] > ORTET_LOCK_TEST || request.kind > ORTET_LOCK_FLOCK || !file->node.number ||
        request.type > (is_test ? ORTET_LOCK_WRITE : ORTET_LOCK_NONE))
        return EINVAL;
    if (request.start > INT64_MAX || request.length > INT64_MAX - request.start)
        return EOVERFLOW;
    if (!is_test && !is_flock && request.type != ORTET_LOCK_NONE &&
        !(request.type == ORTET_LOCK_READ ? file->readable : file->writable))
        return EBADF;
    process *me = caller_process(self);
    bool is_own = request.kind == ORTET_LOCK_OF_PROCESS;
    if (is_own && !me->lock_owner)
        me->lock_owner = ++self->state.last_lock_owner;
    *out = (file_lock){.node = file->node,
                       .start = request.start,
                       .end = request.length ? request.start + request.length : NO_END,
                       .owner = is_own ? me->lock_owner : me->descriptors[args[0]],
                       .pid = is_own ? (int32_t)shown_pid(self->job.caller) : -1,
                       .kind = (uint8_t)request.kind,
                       .type = (uint8_t)request.type};
    return 0;
}

static int test_lock(struct kernel *self, const uint64_t *args, const file_lock *wanted) {
    const file_lock *inside = ortet__lock_in_way(&self->state, wanted);
    file_lock found = inside ? *inside : *wanted;
    int failure = inside ? 0 : test_on_host(&found, self, caller_file(self, args[0]), wanted);
    ortet_lock told = {found.start, found.end == NO_END ? 0 : found.end - found.start, wanted->kind,
                       found.type, found.pid};
    return failure ? failure : copy_out(self, args[2], &told, sizeof told);
}

static int fd_lock(struct kernel *self, const uint64_t *args) {
    world *state = &self->state;
    file_lock wanted;
    int failure = read_request(&wanted, self, args);
    if (failure || args[1] == ORTET_LOCK_TEST)
        return failure ? failure : test_lock(self, args, &wanted);
    bool takes = wanted.type != ORTET_LOCK_NONE;
    bool is_refused = takes && ortet__lock_in_way(state, &wanted);
    failure = is_refused ? EAGAIN : ortet__lock_reserve(state, &wanted);
    if (!failure && takes)
        failure = take_on_host(self, caller_file(self, args[0]), &wanted);
    /* As on Linux, flock gives up the old lock first, so two who both want more do not deadlock. */
    if (failure == EAGAIN && wanted.kind == ORTET_LOCK_FLOCK)
        wanted.type = ORTET_LOCK_NONE;
    if (!failure || (failure == EAGAIN && wanted.kind == ORTET_LOCK_FLOCK))
        ortet__lock_set(state, &wanted);
    return is_refused && args[1] == ORTET_LOCK_WAIT ? ortet__await(self, WAIT_PIPES, 0) : failure;
}

/* Each opening has a lock of its own, by which the next one finds the shadow. */
static int fd_shadow(struct kernel *self, const uint64_t *args) {
    world *state = &self->state;
    process *me = caller_process(self);
    const open_file *file = caller_file(self, args[0]);
    if (file->device || vfs_inode(&state->files, file->node)->type != INODE_FILE)
        return EINVAL;
    uint32_t fd = ortet__descriptor_vacant(me, 0);
    if (fd == MAX_DESCRIPTORS)
        return EMFILE;
    tree *own = ortet__vfs_edit(&state->files, 0);
    uint32_t known = ortet__shadow_of(state, file->node);
    file_lock claim = {file->node, 0, NO_END, 0, -1, LOCK_OF_SHADOW, ORTET_LOCK_WRITE};
    open_file shadow = {.readable = true, .writable = true};
    int failure =
        known || tree_has_room(own, INODE_COST) ? ortet__lock_reserve(state, &claim) : ENOSPC;
    if (!failure && reaches_host(self, file))
        failure = take_on_host(self, file, &claim);
    if (!failure && known)
        shadow.node = state->open[known - 1].node;
    else if (!failure)
        failure = ortet__tree_create_unnamed(&shadow.node.number, own);
    if (!failure)
        failure = ortet__descriptor_open(state, me, fd, &shadow, true);
    if (failure)
        return failure;
    claim.owner = me->descriptors[fd];
    ortet__lock_set(state, &claim);
    return give(self, fd);
}

static int fd_sharing(struct kernel *self, const uint64_t *args) {
    static const enum ortet_sharing kinds[] = {[MOUNT_READ_ONLY] = ORTET_SHARED_READ_ONLY,
                                               [MOUNT_WRITABLE] = ORTET_SHARED_WRITABLE,
                                               [MOUNT_OVERLAY] = ORTET_SHARED_OVERLAY};
    const open_file *file = caller_file(self, args[0]);
    const vfs *files = &self->state.files;
    bool is_shared = vfs_is_hosted(files, file->node) &&
                     (file->version || !vfs_inode(files, file->node)->mirrors);
    return give(self, is_shared ? kinds[vfs_mount(files, file->node.mount)->kind] : ORTET_UNSHARED);
}

/* ---- Semaphores (guests/semaphore_abi.h). One is a pipe with both ends in one open file. It
 * holds the value as four bytes, or nothing for 0, so it is polled, copied and stored as a pipe.
 * Appending means nothing to a pipe: here that flag says that someone has been refused. */

enum { VALUE_BYTES = 4 };

static int make_semaphore(struct kernel *self, const uint64_t *args) {
    (void)args;
    process *me = caller_process(self);
    uint32_t fd = ortet__descriptor_vacant(me, 0);
    open_file file = {.device = DEVICE_PIPE, .readable = true, .writable = true};
    int failure = fd == MAX_DESCRIPTORS ? EMFILE : ortet__pipe_find(&file.offset, &self->state, 0);
    if (!failure)
        failure = ortet__descriptor_open(&self->state, me, fd, &file, true);
    return failure ? failure : give(self, fd);
}

static int store_value(world *state, pipe_state *to, int64_t value) {
    if (!to->data && !(to->data = malloc(PIPE_CAPACITY)))
        return ENOMEM;
    put_field(to->data, 0, (uint64_t)value, VALUE_BYTES);
    state->pipe_changes += !to->length;
    to->start = 0;
    to->length = value ? VALUE_BYTES : 0;
    return 0;
}

static int add_to_semaphore(struct kernel *self, const uint64_t *args) {
    open_file *file = caller_file(self, args[0]);
    if (file->device != DEVICE_PIPE || !file->readable || !file->writable)
        return EBADF;
    pipe_state *shared = &self->state.pipes[file->offset];
    int64_t change = (int32_t)args[1], before = 0;
    if (shared->length >= VALUE_BYTES)
        before = (int64_t)(get_field(shared->data, shared->start, VALUE_BYTES) & INT32_MAX);
    if (!change)
        return give(self, before);
    if (before + change < 0) {
        file->appends = true;
        return EAGAIN;
    }
    if (change > 0 && before + change > (int32_t)args[2])
        return EOVERFLOW;
    /* Or a loop that takes it again at once would starve whoever waits. */
    if (change > 0 && file->appends) {
        file->appends = false;
        ortet__yield(self);
    }
    return store_value(&self->state, shared, before + change) ? ENOMEM : give(self, before);
}

const import ortet__lock_imports[] = {
    {"ortet", "semaphore", "", true, false, SIGNED, make_semaphore},
    {"ortet", "semaphore_add", "iii", true, true, SIGNED | ON_DESCRIPTOR, add_to_semaphore},
    {"ortet", "fd_lock", "iii", true, true, SIGNED | ON_DESCRIPTOR, fd_lock},
    {"ortet", "fd_shadow", "i", true, true, SIGNED | ON_DESCRIPTOR, fd_shadow},
    {"ortet", "fd_sharing", "i", true, false, SIGNED | ON_DESCRIPTOR, fd_sharing},
    {0}};
