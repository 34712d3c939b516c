/* The memory that wasmtime asks us for: linear memories, exception heaps and fiber stacks. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "engine/aot/aot.h"

enum { MOST_IDLE_REGIONS = 32, STACK_GUARD = 64 << 10, WARM_STACK = 256 << 10 };
#define MOST_EXCEPTION_HEAP ((size_t)64 << 20)

_Thread_local struct executor *ortet__being_created;

/* wasmtime reports this as a trap, which must not be held against the guest. */
static wasmtime_error_t *refuse(void) {
    ortet__call_refuse(ortet__being_created, ENOMEM);
    return wasmtime_error_new("cannot map memory (see vm.max_map_count)");
}

static void destroy_region(region *self) {
    (void)munmap(self->start, self->span);
    free(self);
}

/* Address space that ends at a multiple of `alignment`, unless that is 0. */
static uint8_t *reserve_aligned(size_t span, size_t alignment) {
    uint8_t *start = ortet__reserve(span + alignment);
    if (!start || !alignment)
        return start;
    size_t after = (uintptr_t)(start + span) % alignment;
    (void)munmap(start, alignment - after);
    start += alignment - after;
    if (after)
        (void)munmap(start + span, after);
    return start;
}

static region *take_region(region_cache *cache, size_t span, size_t alignment) {
    lock_take(&cache->guard);
    region *self = cache->idle;
    if (self) {
        cache->idle = self->next;
        cache->count--;
    }
    lock_release(&cache->guard);
    if (self)
        return self;
    self = malloc(sizeof *self);
    uint8_t *start = self ? reserve_aligned(span, alignment) : NULL;
    if (!start) {
        free(self);
        return NULL;
    }
    *self = (region){.start = start, .span = span, .home = cache};
    return self;
}

static void give_region(void *argument) {
    region *self = argument;
    region_cache *cache = self->home;
    lock_take(&cache->guard);
    bool kept = cache->count < MOST_IDLE_REGIONS;
    if (kept) {
        self->next = cache->idle;
        cache->idle = self;
        cache->count++;
    }
    lock_release(&cache->guard);
    if (!kept)
        destroy_region(self);
}

/* ---- Stacks. A guest cannot read its native stack, so tenants may share them. */

static uint8_t *stack_top(void *argument, size_t *size) {
    region *self = argument;
    *size = self->used;
    return self->start + self->span;
}

static void trim_stack(region *self) {
    if (ortet__is_in_memory(self->start + self->span - 2 * (size_t)WARM_STACK))
        ortet__discard(self->start + STACK_GUARD, FIBER_STACK_SIZE - WARM_STACK);
}

region *ortet__stack_take(struct executor *user) {
    region *self =
        take_region(&user->code->home->stacks, STACK_GUARD + FIBER_STACK_SIZE, STACK_ALIGNMENT);
    if (self && !self->used &&
        mprotect(self->start + STACK_GUARD, FIBER_STACK_SIZE, PROT_READ | PROT_WRITE)) {
        destroy_region(self);
        self = NULL;
    }
    if (!self) {
        ortet__call_refuse(user, ENOMEM);
        return NULL;
    }
    self->used = FIBER_STACK_SIZE;
    self->user = user;
    return self;
}

void ortet__stack_give(region *self) {
    if (!self)
        return;
    struct executor *user = self->user;
    if (user->stack == self)
        user->stack = NULL;
    if (user->spare_stack == self)
        user->spare_stack = NULL;
    for (region **link = &user->twin_stacks; *link; link = &(*link)->next)
        if (*link == self) {
            *link = self->next;
            break;
        }
    trim_stack(self);
    give_region(self);
}

static void drop_stack(void *argument) {
    ortet__stack_give(argument);
}

static wasmtime_error_t *new_stack(void *argument, size_t size, bool zeroed,
                                   wasmtime_stack_memory_t *out) {
    (void)argument;
    struct executor *user = ortet__being_created;
    if (size > FIBER_STACK_SIZE || zeroed || !user)
        return wasmtime_error_new("an unexpected kind of stack was asked for");
    region *self = ortet__stack_take(user);
    if (!self)
        return refuse();
    /* A store asks for a stack at its first call, and keeps it for later ones. */
    if (user->code->aot) {
        self->next = user->twin_stacks;
        user->twin_stacks = self;
    } else {
        user->stack = self;
    }
    *out = (wasmtime_stack_memory_t){self, stack_top, drop_stack};
    return NULL;
}

static size_t depth_of(const region *self) {
    enum { STEP = 1 << 20 };
    size_t used = 0;
    while (self && used + STEP < FIBER_STACK_SIZE &&
           ortet__is_in_memory(self->start + self->span - used - STEP))
        used += STEP;
    return used;
}

size_t ortet__executor_stack_used(const struct executor *self) {
    size_t in_twin = 0;
    for (const region *each = self->twin_stacks; each; each = each->next)
        in_twin = max_u64(in_twin, depth_of(each));
    return depth_of(self->stack) + in_twin + self->stacks.held;
}

static size_t shrink(const region *self, const void *frame, size_t slack) {
    uint8_t *bottom = self->start + STACK_GUARD;
    size_t unused = (size_t)((const uint8_t *)frame - bottom);
    unused = unused < slack ? 0 : (unused - slack + STACK_GUARD - 1) / STACK_GUARD * STACK_GUARD;
    if (unused && ortet__is_in_memory(bottom + unused - STACK_GUARD))
        ortet__discard(bottom, unused);
    return FIBER_STACK_SIZE - unused + STACK_GUARD;
}

size_t ortet__stack_shrink(const struct executor *user, size_t slack) {
    const void *frame = __builtin_frame_address(0);
    for (const region *each = user->twin_stacks; each; each = each->next)
        if ((uintptr_t)frame - (uintptr_t)each->start < each->span)
            return shrink(each, frame, slack) +
                   shrink(user->stack, ortet__fiber_lowest_frame(user->call), slack);
    return shrink(user->stack, frame, slack);
}

void ortet__executor_trim(struct executor *self) {
    if (self->call)
        return;
    if (self->stack)
        trim_stack(self->stack);
    for (region *each = self->twin_stacks; each; each = each->next)
        trim_stack(each);
}

/* ---- Exception heaps. */

static uint8_t *heap_start(void *argument, size_t *size, size_t *capacity) {
    region *self = argument;
    *size = self->used;
    *capacity = SLOT_CAPACITY;
    return self->start;
}

static wasmtime_error_t *grow_heap(void *argument, size_t size) {
    region *self = argument;
    if (size > MOST_EXCEPTION_HEAP)
        return wasmtime_error_new("too many live exceptions");
    if (size && mprotect(self->start, size, PROT_READ | PROT_WRITE))
        return refuse();
    self->used = size;
    return NULL;
}

static void drop_heap(void *argument) {
    region *self = argument;
    if (ortet__unreserve(self->start, self->used)) {
        destroy_region(self);
        return;
    }
    self->used = 0;
    give_region(self);
}

static wasmtime_error_t *new_heap(engine *home, size_t size, wasmtime_linear_memory_t *out) {
    region *self = take_region(&home->heaps, SLOT_CAPACITY + SLOT_GUARD, 0);
    if (!self)
        return refuse();
    wasmtime_error_t *refused = grow_heap(self, size);
    if (refused)
        drop_heap(self);
    else
        *out = (wasmtime_linear_memory_t){self, heap_start, grow_heap, drop_heap};
    return refused;
}

/* ---- Linear memories, which are the executors' slots. */

static uint8_t *memory_start(void *argument, size_t *size, size_t *capacity) {
    const struct executor *self = argument;
    *size = self->memory->size;
    *capacity = SLOT_CAPACITY;
    return self->memory->memory;
}

static wasmtime_error_t *grow_memory(void *argument, size_t size) {
    struct executor *self = argument;
    return self->owner.grow(self->owner.self, size) ? NULL : wasmtime_error_new("memory limit");
}

static wasmtime_error_t *new_memory(void *argument, const wasmtime_memory_request_t *request,
                                    wasmtime_linear_memory_t *out) {
    /* Generated code leaves out bounds checks on the strength of these two figures. */
    if (request->reserved_size_in_bytes > SLOT_CAPACITY ||
        request->guard_size_in_bytes > SLOT_GUARD)
        return wasmtime_error_new("a larger reservation than a slot was asked for");
    if (request->kind == WASMTIME_MEMORY_KIND_GC_HEAP)
        return new_heap(argument, request->minimum, out);
    struct executor *self = ortet__being_created;
    if (!self || self->memory->size < request->minimum || self->memory->size > request->maximum)
        return wasmtime_error_new("the memory image does not fit the module");
    *out = (wasmtime_linear_memory_t){self, memory_start, grow_memory, NULL};
    return NULL;
}

void ortet__regions_init(engine *self, wasm_config_t *config) {
    ortet__lock_init(&self->stacks.guard);
    ortet__lock_init(&self->heaps.guard);
    wasmtime_config_host_memory_creator_set(config,
                                            &(wasmtime_memory_creator_t){self, new_memory, NULL});
    wasmtime_config_host_stack_creator_set(config,
                                           &(wasmtime_stack_creator_t){self, new_stack, NULL});
}

static void destroy_cache(region_cache *cache) {
    while (cache->idle) {
        region *next = cache->idle->next;
        destroy_region(cache->idle);
        cache->idle = next;
    }
    ortet__lock_destroy(&cache->guard);
}

void ortet__regions_destroy(engine *self) {
    destroy_cache(&self->stacks);
    destroy_cache(&self->heaps);
}
