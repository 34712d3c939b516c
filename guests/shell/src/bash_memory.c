/* bash leaves a command by longjmp on `exit`, on an error and on a stop, and loses whatever its
 * frames held. It counts on ending soon. The resident shell does not, so between calls a
 * conservative collector frees each block that its static data no longer leads to. */
#include "bash_memory.h"

#include "../../common/reserve.h"

/* dlmalloc's: a block starts at a multiple of GRAIN, and lends its last word to the next header. */
enum { GRAIN = 16, HEADER = 8 };
void malloc_inspect_all(void (*visit)(void *start, void *end, size_t used, void *user), void *user);
size_t malloc_footprint(void);
size_t malloc_usable_size(void *block);

extern char __global_base, __data_end, __heap_base; /* NOLINT(bugprone-reserved-identifier) */

/* A collection is due after some calls, and one more for so many bytes that it would read; or when
 * the heap has grown to twice what was in use, and some bytes. */
enum { FEWEST_CALLS = 64, BYTES_PER_CALL = 2048, FEWEST_BYTES = 1 << 20 };

static reserve spare = {.piece_size = 4096};
static size_t calls, live_bytes, last_footprint;

typedef struct collection {
    size_t grains, count;
    uint32_t *starts, *reached; /* a bit for each grain from __heap_base on */
    char **unread;
    size_t unread_count;
} collection;

static size_t grain_of(uintptr_t address) {
    return address / GRAIN - (uintptr_t)&__heap_base / GRAIN;
}

static char *block_at(size_t grain) {
    return &__heap_base - (uintptr_t)&__heap_base % GRAIN + grain * GRAIN;
}

static bool has_bit(const uint32_t *bits, size_t at) {
    return bits[at / 32] >> at % 32 & 1;
}

static void set_bit(uint32_t *bits, size_t at) {
    bits[at / 32] |= 1u << at % 32;
}

static void count_block(void *start, void *end, size_t used, void *user) {
    collection *self = user;
    if (!used)
        return;
    self->count++;
    if (self->grains <= grain_of((uintptr_t)end))
        self->grains = grain_of((uintptr_t)end) + 1;
}

static void note_block(void *start, void *end, size_t used, void *user) {
    collection *self = user;
    (void)end;
    if (used && start != self->starts && grain_of((uintptr_t)start) < self->grains)
        set_bit(self->starts, grain_of((uintptr_t)start));
}

static void reach(collection *self, uintptr_t address) {
    size_t grain = grain_of(address);
    if (grain >= self->grains)
        return;
    size_t word = grain / 32;
    uint32_t before = self->starts[word] & (UINT32_MAX >> (31 - grain % 32));
    while (!before && word > 0)
        before = self->starts[--word];
    if (!before)
        return;
    grain = word * 32 + 31 - (size_t)__builtin_clz(before);
    char *block = block_at(grain);
    /* What malloc has left in a block points to headers, which must keep nothing. */
    size_t size = (malloc_usable_size(block) + GRAIN - 1) / GRAIN * GRAIN - HEADER;
    if (address - (uintptr_t)block >= size || has_bit(self->reached, grain))
        return;
    set_bit(self->reached, grain);
    self->unread[self->unread_count++] = block;
}

static void scan(collection *self, const void *start, size_t size) {
    const uintptr_t *words = start;
    for (size_t i = 0; i < size / sizeof *words; i++)
        reach(self, words[i]);
}

static void collect(void) {
    collection self = {0};
    malloc_inspect_all(count_block, &self);
    size_t words = self.grains / 32 + 1;
    if (!(self.starts = calloc(2 * words + self.count, sizeof *self.starts)))
        return;
    self.reached = self.starts + words;
    self.unread = (char **)(self.reached + words);
    malloc_inspect_all(note_block, &self);

    scan(&self, &__global_base, (uintptr_t)&__data_end - (uintptr_t)&__global_base);
    live_bytes = 0;
    while (self.unread_count > 0) {
        char *block = self.unread[--self.unread_count];
        live_bytes += malloc_usable_size(block);
        scan(&self, block, malloc_usable_size(block));
    }
    for (size_t word = 0; word < words; word++)
        for (uint32_t lost = self.starts[word] & ~self.reached[word]; lost; lost &= lost - 1)
            free(block_at(word * 32 + (size_t)__builtin_ctz(lost)));
    free(self.starts);
}

int borrow_memory(void) {
    return reserve_spend(&spare);
}

bool tidy_heap(void) {
    size_t footprint = malloc_footprint();
    bool has_swollen =
        last_footprint && footprint > last_footprint && footprint / 2 > live_bytes + FEWEST_BYTES;
    if (has_swollen || ++calls > FEWEST_CALLS + live_bytes / BYTES_PER_CALL) {
        collect();
        calls = 0;
    }
    last_footprint = malloc_footprint();
    return reserve_refill(&spare);
}
