#include "kernel/world.h"

#include <errno.h>
#include <stdlib.h>

enum { ROOT_DESCRIPTOR = 3 };

/* Sets `*failed` for lack of memory. */
static void *duplicate(const void *from, size_t size, bool *failed) {
    void *copy = size ? malloc(size) : NULL;
    if (copy)
        memcpy(copy, from, size);
    *failed |= size && !copy;
    return copy;
}

bool ortet__world_copy(world *out, const world *from) {
    bool failed = false;
    *out = *from;
    out->files = ortet__vfs_share(&from->files);
    out->open = duplicate(from->open, from->open_count * sizeof *from->open, &failed);
    out->processes =
        duplicate(from->processes, from->process_count * sizeof *from->processes, &failed);
    if (!out->processes)
        out->process_count = 0;
    for (uint32_t i = 0; i < out->process_count; i++) {
        process *each = &out->processes[i];
        (void)image_share(each->memory);
        each->descriptors =
            duplicate(each->descriptors, each->descriptor_count * sizeof(uint32_t), &failed);
    }
    if (failed)
        ortet__world_release(out);
    return !failed;
}

void ortet__world_release(world *self) {
    for (uint32_t i = 0; i < self->process_count; i++) {
        ortet__image_release(self->processes[i].memory);
        free(self->processes[i].descriptors);
    }
    free(self->processes);
    free(self->open);
    ortet__vfs_release(&self->files);
    *self = (world){0};
}

int ortet__process_start(world *self, executable *guest) {
    process *grown = realloc(self->processes, (self->process_count + 1) * sizeof *grown);
    if (!grown)
        return ENOMEM;
    self->processes = grown;
    process *fresh = &grown[self->process_count++];
    *fresh = (process){
        .guest = guest, .memory = image_share(guest->supply.golden), .registers = guest->start};
    open_file root = {.readable = true, .preopened = true, .node = ROOT_VNODE};
    int failure = ortet__descriptor_open(self, fresh, ROOT_DESCRIPTOR, &root);
    if (!failure && guest->files.bytes.length)
        failure = ortet__vfs_mount(&self->files, guest->name, &guest->files);
    return failure;
}

int ortet__process_open_streams(world *self, process *owner) {
    int failure = 0;
    for (uint32_t fd = 0; fd < 3 && !failure; fd++) {
        if (ortet__descriptor(self, owner, fd))
            continue;
        open_file stream = {
            .device = (uint8_t)(DEVICE_STDIN + fd), .readable = fd == 0, .writable = fd != 0};
        failure = ortet__descriptor_open(self, owner, fd, &stream);
    }
    return failure;
}

open_file *ortet__descriptor(const world *self, const process *owner, uint64_t fd) {
    if (fd >= owner->descriptor_count || !owner->descriptors[fd])
        return NULL;
    return &self->open[owner->descriptors[fd] - 1];
}

uint32_t ortet__descriptor_vacant(const process *owner, uint32_t lowest) {
    while (lowest < owner->descriptor_count && owner->descriptors[lowest])
        lowest++;
    return lowest < MAX_DESCRIPTORS ? lowest : MAX_DESCRIPTORS;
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

int ortet__descriptor_open(world *self, process *owner, uint32_t fd, const open_file *file) {
    uint32_t index = 0;
    while (index < self->open_count && self->open[index].users)
        index++;
    if (index == self->open_count) {
        enum { STEP = 4 };
        open_file *grown = realloc(self->open, (index + STEP) * sizeof *grown);
        if (!grown)
            return ENOMEM;
        memset(grown + index, 0, STEP * sizeof *grown);
        self->open = grown;
        self->open_count += STEP;
    }
    if (make_room_for(owner, fd) || ortet__vfs_hold(&self->files, file->node))
        return ENOMEM;
    self->open[index] = *file;
    self->open[index].users = 1;
    owner->descriptors[fd] = index + 1;
    return 0;
}

int ortet__descriptor_close(world *self, process *owner, uint64_t fd) {
    open_file *file = ortet__descriptor(self, owner, fd);
    if (!file)
        return EBADF;
    owner->descriptors[fd] = 0;
    return --file->users ? 0 : ortet__vfs_let_go(&self->files, file->node);
}

int ortet__descriptor_copy(world *self, process *owner, uint64_t from, uint64_t to) {
    open_file *file = ortet__descriptor(self, owner, from);
    if (!file || to >= MAX_DESCRIPTORS)
        return EBADF;
    if (from == to)
        return 0;
    if (make_room_for(owner, (uint32_t)to) || ortet__descriptor_close(self, owner, to) == ENOMEM)
        return ENOMEM;
    file->users++;
    owner->descriptors[to] = owner->descriptors[from];
    return 0;
}
