/* Keeps the pages that a run writes few, since each costs a page fault.
 *
 * What is allocated before engine_freeze is golden. It is never reused, so a sandbox's own data
 * lies together at the top of the heap, and the collector leaves it alone.
 *
 * QuickJS gives each size of small block a page of its own. The nursery serves all sizes from one
 * run of memory first, growing down from the runtime and the context, which every run writes too.
 */

#define NURSERY_SIZE (32u << 10)

/* Freed blocks from elsewhere join the nursery's lists while those are short. */
#define MOST_KEPT_BLOCKS 32

static struct {
    uint8_t blocks[NURSERY_SIZE];
    void *free_blocks[JS_ARENA_BLOCK_SIZE_COUNT];
    uint16_t free_counts[JS_ARENA_BLOCK_SIZE_COUNT];
    uint16_t most_kept; /* none until the heap is frozen */
    uint16_t shape_steps;
    uint32_t unused; /* bytes at the start of `blocks`; none until the heap is frozen */
    int pending_promises, pending_before_run;
    bool has_new_modules;
    struct {
        JSString *text;
        int count;
        uint8_t *groups[MATCH_LAST_GROUP + 1][2];
    } match; /* the latest of any regular expression */
    _Alignas(8) uint8_t roots[sizeof(JSRuntime) + sizeof(JSMallocBlockHeader) + sizeof(JSContext)];
} hot;

static struct list_head golden_objects;
static uintptr_t golden_start, golden_size;

static inline bool is_golden(const void *block) {
    return (uintptr_t)block - golden_start < golden_size;
}

static inline bool is_in_nursery(const void *block) {
    return (uintptr_t)block - (uintptr_t)hot.blocks < NURSERY_SIZE;
}

/* Each keeps a page of blocks from being freed. Returns whether there were any. */
static bool free_kept_blocks(void) {
    bool has_freed = false;
    for (int size_class = 0; size_class < JS_ARENA_BLOCK_SIZE_COUNT; size_class++) {
        for (void **link = &hot.free_blocks[size_class]; *link;) {
            void **block = *link;
            if (is_in_nursery(block)) {
                link = block;
                continue;
            }
            *link = *block;
            hot.free_counts[size_class]--;
            js_arena_free(place_runtime(), block);
            has_freed = true;
        }
    }
    return has_freed;
}

static reserve spare = {.piece_size = 16u << 10};

/* For an allocation that has failed. The heap may be full of garbage, so the next object that is
 * made starts a collection. */
static bool borrow(void) {
    if (free_kept_blocks())
        return true;
    if (reserve_spend(&spare)) {
        place_runtime()->malloc_gc_threshold = 0;
        return true;
    }
    /* As in node, running out of memory ends the program: not every failure reaches a `catch`. */
    engine_stop |= STOP_MEMORY;
    return false;
}

/* A collection that has freed much lets the run borrow again. */
static void collect_garbage(JSRuntime *rt) {
    size_t before = rt->malloc_state.malloc_size;
    JS_RunGC(rt);
    if (rt->malloc_state.malloc_size < before - before / 16)
        (void)reserve_refill(&spare);
}

bool engine_refill(JSContext *ctx) {
    if (reserve_refill(&spare))
        return true;
    JS_RunGC(ctx->rt);
    (void)free_kept_blocks();
    return reserve_refill(&spare);
}

static void *heap_calloc(void *opaque, size_t count, size_t size) {
    void *block;
    do
        block = calloc(count, size);
    while (!block && borrow());
    return block;
}

static void *heap_malloc(void *opaque, size_t size) {
    void *block;
    do
        block = malloc(size);
    while (!block && borrow());
    return block;
}

static void *heap_realloc(void *opaque, void *block, size_t size) {
    if (!is_golden(block)) {
        void *resized;
        do
            resized = realloc(block, size);
        while (!resized && borrow());
        return resized;
    }
    void *copy = heap_malloc(opaque, size);
    size_t old_size = malloc_usable_size(block);
    return copy ? memcpy(copy, block, size < old_size ? size : old_size) : NULL;
}

static const JSMallocFunctions allocator = {heap_calloc, heap_malloc, js_def_free, heap_realloc,
                                            js__malloc_usable_size};

/* Allocates every hole, so that malloc has only new memory to give. */
static void freeze_heap(void) {
    extern char __heap_base;
    uintptr_t end = (uintptr_t)sbrk(0);
    for (size_t size = 1u << 16; size >= 8; size /= 2) {
        void *volatile block;
        do
            block = malloc(size);
        while (block && (uintptr_t)block < end);
        free(block);
    }
    (void)reserve_refill(&spare);
    /* Room for a small program, so that a first run need not grow the memory. */
    void *volatile room = malloc(256u << 10);
    free(room);
    golden_start = (uintptr_t)&__heap_base;
    golden_size = end - golden_start;
}

ALWAYS_INLINE void *take_free_block(int size_class) {
    void **block = hot.free_blocks[size_class];
    if (block) {
        hot.free_blocks[size_class] = *block;
        hot.free_counts[size_class]--;
    }
    return block;
}

ALWAYS_INLINE void give_free_block(void *block, int size_class) {
    *(void **)block = hot.free_blocks[size_class];
    hot.free_blocks[size_class] = block;
    hot.free_counts[size_class]++;
}

/* These two come before QuickJS's allocator, and so keep its accounts. */
ALWAYS_INLINE void *reuse_block(JSRuntime *rt, size_t size) {
    if (size - 1 >= JS_ARENA_MAX_SMALL_SIZE - sizeof(JSMallocBlockHeader))
        return NULL;
    int size_class = arena_get_size_index(size + sizeof(JSMallocBlockHeader));
    void *block = take_free_block(size_class);
    if (block)
        rt->malloc_state.malloc_size +=
            arena_block_sizes[size_class] - sizeof(JSMallocBlockHeader) + MALLOC_OVERHEAD;
    return block;
}

ALWAYS_INLINE bool keep_block(JSRuntime *rt, void *block) {
    if (!block || js_rc(block)->u.block_idx == JS_ARENA_FREE_NIL || is_golden(block))
        return false;
    int size_class = js_rc(block)->block_size_idx;
    if (hot.free_counts[size_class] >= hot.most_kept)
        return false;
    rt->malloc_state.malloc_size -=
        arena_block_sizes[size_class] - sizeof(JSMallocBlockHeader) + MALLOC_OVERHEAD;
    give_free_block(block, size_class);
    return true;
}

static inline void *nursery_take(int size_class) {
    void *reused = take_free_block(size_class);
    if (reused)
        return reused;
    if (hot.unused < arena_block_sizes[size_class])
        return NULL;
    hot.unused -= arena_block_sizes[size_class];
    JSMallocBlockHeader *header = (JSMallocBlockHeader *)(hot.blocks + hot.unused);
    header->block_size_idx = size_class;
    return header->user_data;
}

/* Returns whether the block is dealt with. */
static inline bool nursery_give(void *block) {
    if (!is_in_nursery(block))
        return is_golden(block);
    give_free_block(block, js_rc(block)->block_size_idx);
    return true;
}

ALWAYS_INLINE void release_value(JSContext *ctx, JSValue value) {
    if (JS_VALUE_HAS_REF_COUNT(value) && unlikely(--JS_REF_COUNT(JS_VALUE_GET_PTR(value)) <= 0))
        js_free_value_rt(ctx->rt, value);
}

static JSRuntime *place_runtime(void) {
    return (JSRuntime *)hot.roots;
}

/* Those of `vm` lie in the heap. */
static JSContext *place_context(void) {
    if (!list_empty(&place_runtime()->context_list))
        return js_mallocz_rt(place_runtime(), sizeof(JSContext));
    return (JSContext *)(hot.roots + sizeof(JSRuntime) + sizeof(JSMallocBlockHeader));
}

void engine_freeze(JSContext *ctx) {
    JSRuntime *rt = ctx->rt;
    JS_RunGC(rt);

    /* Growing either table rewrites every entry, so leave room for a program of some size. */
    if (rt->atom_count + 2000 > rt->atom_count_resize)
        JS_ResizeAtomHash(rt, rt->atom_hash_size * 2);
    if (2 * (rt->shape_hash_count + 1000) > rt->shape_hash_size)
        resize_shape_hash(rt, rt->shape_hash_bits + 1);

    /* References from objects outside the collector's list count as roots. */
    init_list_head(&golden_objects);
    while (!list_empty(&rt->gc_obj_list)) {
        struct list_head *link = rt->gc_obj_list.next;
        list_del(link);
        list_add_tail(link, &golden_objects);
    }
    rt->malloc_gc_threshold = rt->malloc_state.malloc_size + (2u << 20);

    js_arena_init(rt);
    freeze_heap();
    hot.unused = NURSERY_SIZE;
    hot.most_kept = MOST_KEPT_BLOCKS;
    hot.shape_steps = 0;
}
