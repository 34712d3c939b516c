/* The one way into a guest's memory. Elsewhere a guest address is an integer. */
#ifndef ORTET_ENGINE_MEMORY_H
#define ORTET_ENGINE_MEMORY_H

#include "image/slot.h"

/* NULL unless the whole range is in bounds. Valid until the guest next runs. */
static inline char *guest_range(const slot *memory, uint64_t at, uint64_t length) {
    if (at > memory->size || length > memory->size - at)
        return NULL;
    return (char *)memory->memory + at;
}

static inline bool guest_read(const slot *memory, uint64_t at, void *to, size_t length) {
    const char *from = guest_range(memory, at, length);
    if (from && length)
        memcpy(to, from, length);
    return from != NULL;
}

static inline bool guest_write(const slot *memory, uint64_t at, const void *from, size_t length) {
    char *to = guest_range(memory, at, length);
    if (to && length)
        memcpy(to, from, length);
    return to != NULL;
}

static inline bool guest_write_u32(const slot *memory, uint64_t at, uint32_t value) {
    return guest_write(memory, at, &value, sizeof value);
}

static inline bool guest_write_u64(const slot *memory, uint64_t at, uint64_t value) {
    return guest_write(memory, at, &value, sizeof value);
}

#endif
