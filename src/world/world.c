#include "world/world.h"

#include <errno.h>
#include <stdlib.h>

#include "vfs/contents.h"
#include "vfs/resolve.h"
#include "vfs/versions.h"
#include "world/locks.h"
#include "world/parked.h"
#include "world/sockets.h"

enum { ROOT_DESCRIPTOR = 3 };

/* Sets `*failed` for lack of memory. */
static void *duplicate(const void *from, size_t size, bool *failed) {
    void *copy = size ? malloc(size) : NULL;
    if (copy)
        memcpy(copy, from, size);
    *failed |= size && !copy;
    return copy;
}

static void copy_pipes(world *out, bool *failed) {
    out->pipes = duplicate(out->pipes, out->pipe_count * sizeof *out->pipes, failed);
    if (!out->pipes)
        out->pipe_count = 0;
    for (pipe_state *each = out->pipes; each && each < out->pipes + out->pipe_count; each++)
        each->data = duplicate(each->data, each->length ? PIPE_CAPACITY : 0, failed);
}

static void copy_network(world *out, bool *failed) {
    struct network *all = out->network = duplicate(out->network, sizeof *all, failed);
    if (!all)
        return;
    all->sockets = duplicate(all->sockets, all->count * sizeof *all->sockets, failed);
    all->count = all->sockets ? all->count : 0;
    for (uint32_t i = 0; i < all->count; i++) {
        packet_queue *input = &all->sockets[i].input;
        uint32_t length = queue_length(input);
        char *bytes = length ? duplicate(input->bytes + input->start, length, failed) : NULL;
        *input = (packet_queue){bytes, 0, input->last - input->start, length, length};
    }
}

static void copy_list(buffer *list, bool *failed) {
    buffer copy = {0};
    buffer_add_span(&copy, buffer_span(list));
    *failed |= copy.failed;
    *list = copy;
}

bool ortet__world_copy(world *out, const world *from) {
    bool failed = false;
    *out = *from;
    out->files = ortet__vfs_share(&from->files);
    out->open = duplicate(from->open, from->open_count * sizeof *from->open, &failed);
    out->processes =
        duplicate(from->processes, from->process_count * sizeof *from->processes, &failed);
    if (!out->processes)
        out->process_count = out->parked_count = 0;
    for (uint32_t i = 0; i < out->process_count; i++) {
        process *each = &out->processes[i];
        (void)image_share(each->memory);
        ortet__parked_share(each->parked);
        each->descriptors =
            duplicate(each->descriptors, each->descriptor_count * sizeof(uint32_t), &failed);
        copy_list(&each->ended, &failed);
        copy_list(&each->links, &failed);
    }
    copy_pipes(out, &failed);
    if (from->network)
        copy_network(out, &failed);
    copy_list(&out->libraries, &failed);
    out->locks = duplicate(from->locks, from->lock_count * sizeof *from->locks, &failed);
    if (failed)
        ortet__world_release(out);
    return !failed;
}

void ortet__process_release(process *self) {
    ortet__image_release(self->memory);
    ortet__parked_release(self->parked);
    free(self->descriptors);
    FREE_BUFFERS(&self->ended, &self->links);
}

void ortet__world_release(world *self) {
    for (uint32_t i = 0; i < self->process_count; i++)
        ortet__process_release(&self->processes[i]);
    for (uint32_t i = 0; i < self->pipe_count; i++)
        free(self->pipes[i].data);
    free(self->pipes);
    for (uint32_t i = 0; self->network && i < self->network->count; i++)
        free(socket_at(self, i)->input.bytes);
    free(self->network ? self->network->sockets : NULL);
    free(self->network);
    free(self->locks);
    ortet__buffer_free(&self->libraries);
    free(self->processes);
    free(self->open);
    ortet__vfs_release(&self->files);
    *self = (world){0};
}

/* ---- Processes. */

void ortet__process_init(process *out, struct executable *executable) {
    *out = (process){.executable = executable,
                     .memory = image_share(executable->supply.golden),
                     .registers = executable->start,
                     .umask = FIRST_UMASK};
}

static int preopen_root(world *self, process *owner) {
    open_file root = {.readable = true, .preopened = true, .node = ROOT_VNODE};
    if (owner->executable->is_unix)
        return 0;
    return ortet__descriptor_close(self, owner, ROOT_DESCRIPTOR) == ENOMEM
               ? ENOMEM
               : ortet__descriptor_open(self, owner, ROOT_DESCRIPTOR, &root, false);
}

int ortet__process_start(world *self, struct executable *executable) {
    process *grown = realloc(self->processes, (self->process_count + 1) * sizeof *grown);
    if (!grown)
        return ENOMEM;
    self->processes = grown;
    process *fresh = &grown[world_resident_count(self)];
    memmove(fresh + 1, fresh, self->parked_count * sizeof *fresh);
    self->process_count++;
    ortet__process_init(fresh, executable);
    int failure = preopen_root(self, fresh);
    return failure ? failure : ortet__executable_mount(self, executable);
}

int ortet__process_inherit(process *out, world *self, const process *parent,
                           struct executable *executable) {
    bool failed = false;
    ortet__process_init(out, executable);
    out->descriptors =
        duplicate(parent->descriptors, parent->descriptor_count * sizeof(uint32_t), &failed);
    if (failed)
        return ENOMEM;
    out->descriptor_count = parent->descriptor_count;
    for (uint32_t fd = 0; fd < out->descriptor_count; fd++)
        if (out->descriptors[fd])
            self->open[out->descriptors[fd] - 1].users++;
    memcpy(out->closes_on_exec, parent->closes_on_exec, sizeof out->closes_on_exec);
    out->folder = parent->folder;
    if (out->folder)
        self->open[out->folder - 1].users++;
    out->umask = parent->umask;
    out->guesses_paths = parent->guesses_paths;
    out->is_stock = parent->is_stock;
    out->limits = parent->limits;
    out->signals = parent->signals;
    out->signals.pending = 0;
    return 0;
}

int ortet__process_exec(world *self, process *owner, struct executable *executable) {
    owner->executable = executable;
    process_set_image(owner, image_share(executable->supply.golden));
    owner->registers = executable->start;
    owner->inherited = 0;
    ortet__buffer_cut(&owner->links, 0);
    owner->signals.caught = 0;
    owner->signals.pending &= owner->signals.blocked;
    for (uint32_t fd = 0; fd < owner->descriptor_count; fd++) {
        const open_file *file = descriptor_file(self, owner, fd);
        if (file && (file->preopened || closes_on_exec(owner, fd)) &&
            ortet__descriptor_close(self, owner, fd))
            return ENOMEM;
    }
    return preopen_root(self, owner);
}

int ortet__process_close_all(world *self, process *owner) {
    int failure = ortet__file_drop(self, owner->folder);
    owner->folder = 0;
    for (uint32_t fd = 0; fd < owner->descriptor_count && !failure; fd++)
        failure = owner->descriptors[fd] ? ortet__descriptor_close(self, owner, fd) : 0;
    return failure;
}

int ortet__process_open_streams(world *self, process *owner) {
    int failure = 0;
    for (uint32_t fd = 0; fd < 3 && !failure; fd++) {
        const open_file *present = descriptor_file(self, owner, fd);
        if (present && (!owner->executable->is_unix || present->device == DEVICE_STDIN + fd))
            continue;
        open_file stream = {
            .device = (uint8_t)(DEVICE_STDIN + fd), .readable = fd == 0, .writable = fd != 0};
        failure = present ? ortet__descriptor_close(self, owner, fd) : 0;
        if (!failure)
            failure = ortet__descriptor_open(self, owner, fd, &stream, false);
    }
    return failure;
}

/* ---- Open files and descriptors. */

int ortet__pipe_find(uint64_t *out, world *self, uint64_t fifo) {
    *out = self->pipe_count;
    for (uint32_t i = self->pipe_count; i-- > 0;) {
        bool is_free = !self->pipes[i].readers && !self->pipes[i].writers;
        if (!is_free && fifo && self->pipes[i].fifo == fifo) {
            *out = i;
            return 0;
        }
        *out = is_free ? i : *out;
    }
    if (*out == MAX_PIPES)
        return ENFILE;
    if (*out == self->pipe_count) {
        pipe_state *grown = realloc(self->pipes, (*out + 1) * sizeof *grown);
        if (!grown)
            return ENOMEM;
        self->pipes = grown;
        self->pipe_count++;
    }
    self->pipes[*out] = (pipe_state){.fifo = fifo};
    return 0;
}

int ortet__file_add(uint32_t *entry, world *self, const open_file *file) {
    uint32_t index = 0;
    while (self->open && index < self->open_count && self->open[index].users)
        index++;
    if (!self->open || index == self->open_count) {
        enum { STEP = 4 };
        open_file *grown = realloc(self->open, (index + STEP) * sizeof *grown);
        if (!grown)
            return ENOMEM;
        memset(grown + index, 0, STEP * sizeof *grown);
        self->open = grown;
        self->open_count += STEP;
    }
    if (ortet__vfs_hold(&self->files, file->node) ||
        (file->version && ortet__vfs_set_version(&self->files, file->node, file->version)))
        return ENOMEM;
    self->open[index] = *file;
    self->open[index].users = 1;
    if (file->device == DEVICE_PIPE) {
        self->pipes[file->offset].readers += file->readable;
        self->pipes[file->offset].writers += file->writable;
        self->pipe_changes++;
    }
    *entry = index + 1;
    return 0;
}

/* The host lets go of its file with the last entry that has the version. */
static int drop_version(world *self, const open_file *file) {
    for (const open_file *each = self->open; each < self->open + self->open_count; each++)
        if (each->users && each->version && vnode_equals(each->node, file->node))
            return 0;
    return ortet__vfs_unpin(&self->files, file->node);
}

static bool is_outdated(const open_file *file, const vfs *before, const vfs *after) {
    return file->users && file->version && !vfs_inode(before, file->node)->mirrors &&
           vfs_inode(after, file->node)->mirrors;
}

bool ortet__world_has_outdated(const world *self, const vfs *after) {
    for (uint32_t i = 0; i < self->open_count; i++)
        if (is_outdated(&self->open[i], &self->files, after))
            return true;
    return false;
}

int ortet__world_drop_outdated(world *self, vfs *before) {
    int failure = 0;
    for (uint32_t i = 0; i < self->open_count && !failure; i++) {
        open_file *file = &self->open[i];
        if (!is_outdated(file, before, &self->files))
            continue;
        ortet__vfs_tell(before, file->node, HOST_CLOSE, (ortet_span){0});
        file->version = 0;
        failure = ortet__vfs_set_version(&self->files, file->node, 0);
    }
    return failure;
}

int ortet__file_drop(world *self, uint32_t entry) {
    open_file *file = entry ? &self->open[entry - 1] : NULL;
    if (!file || --file->users)
        return 0;
    if (file->device == DEVICE_PIPE) {
        pipe_state *shared = &self->pipes[file->offset];
        shared->readers -= file->readable;
        shared->writers -= file->writable;
        self->pipe_changes++;
        if (!shared->readers && !shared->writers) {
            free(shared->data);
            *shared = (pipe_state){0};
        }
    }
    if (file->device == DEVICE_SOCKET && ortet__socket_close(self, (uint32_t)file->offset))
        return ENOMEM;
    if (self->lock_count)
        ortet__unlock_entry(self, entry);
    if (file->version && drop_version(self, file))
        return ENOMEM;
    return ortet__vfs_let_go(&self->files, file->node);
}

static bool is_allowed(const process *owner, uint64_t fd) {
    return fd < min_u64(MAX_DESCRIPTORS, soft_limit(&owner->limits, ORTET_RLIMIT_NOFILE));
}

uint32_t ortet__descriptor_vacant(const process *owner, uint32_t lowest) {
    while (lowest < owner->descriptor_count && owner->descriptors[lowest])
        lowest++;
    return is_allowed(owner, lowest) ? lowest : MAX_DESCRIPTORS;
}

static int make_room_for(process *owner, uint32_t fd) {
    if (fd < owner->descriptor_count)
        return 0;
    uint32_t count = (fd | 7) + 1;
    uint32_t *grown = realloc(owner->descriptors, count * sizeof *grown);
    if (!grown)
        return ENOMEM;
    memset(grown + owner->descriptor_count, 0, (count - owner->descriptor_count) * sizeof *grown);
    owner->descriptors = grown;
    owner->descriptor_count = count;
    return 0;
}

int ortet__descriptor_open(world *self, process *owner, uint32_t fd, const open_file *file,
                           bool cloexec) {
    set_closes_on_exec(owner, fd, cloexec);
    return make_room_for(owner, fd) ? ENOMEM : ortet__file_add(&owner->descriptors[fd], self, file);
}

int ortet__descriptor_set(world *self, process *owner, uint32_t fd, uint32_t entry) {
    if (make_room_for(owner, fd))
        return ENOMEM;
    self->open[entry - 1].users++;
    owner->descriptors[fd] = entry;
    return 0;
}

int ortet__descriptor_close(world *self, process *owner, uint64_t fd) {
    if (!descriptor_file(self, owner, fd))
        return EBADF;
    uint32_t entry = owner->descriptors[fd];
    owner->descriptors[fd] = 0;
    set_closes_on_exec(owner, fd, false);
    if (self->lock_count)
        ortet__unlock_process(self, owner, self->open[entry - 1].node);
    return ortet__file_drop(self, entry);
}

int ortet__descriptor_copy(world *self, process *owner, uint64_t from, uint64_t to) {
    open_file *file = descriptor_file(self, owner, from);
    if (!file || !is_allowed(owner, to))
        return EBADF;
    if (from == to)
        return 0;
    if (ortet__descriptor_close(self, owner, to) == ENOMEM)
        return ENOMEM;
    return ortet__descriptor_set(self, owner, (uint32_t)to, owner->descriptors[from]);
}

static uint32_t parked_id(const parked_record *record) {
    return record ? record->head.pid : 0;
}

const process *ortet__process_like(const world *self, const struct executable *executable,
                                   const parked_record *parked) {
    for (const process *each = self->processes;
         each && each < self->processes + self->process_count; each++)
        if (each->executable == executable && parked_id(each->parked) == parked_id(parked))
            return each;
    return NULL;
}

epochs ortet__resident_epochs(const world *self, const struct executable *executable) {
    const process *found = ortet__process_like(self, executable, NULL);
    return found ? (epochs){found->seed_epoch, found->env_epoch} : (epochs){0};
}

void ortet__resident_update(world *self, uint32_t index, epochs told, uint64_t clock) {
    self->processes[index].seed_epoch = told.seed;
    self->processes[index].env_epoch = told.env;
    gate_state_pass(&self->outside, clock);
}

uint64_t ortet__world_bytes_beyond(const world *self, const world *newer) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < self->process_count; i++) {
        const process *each = &self->processes[i];
        const process *same = ortet__process_like(newer, each->executable, each->parked);
        bytes += ortet__image_bytes_beyond(each->memory, same ? same->memory : NULL);
    }
    return bytes;
}

image *ortet__sole_memory(const world *self) {
    return self->process_count == 1 ? self->processes[0].memory : NULL;
}

bool ortet__set_sole_memory(world *self, struct executable *module, image *memory) {
    if (!self->process_count && ortet__process_start(self, module))
        return false;
    process_set_image(&self->processes[0], image_share(memory));
    return true;
}
