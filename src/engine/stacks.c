/* The further native stacks of one call, on which a guest keeps threads that wait.
 *
 * Each is a call of its own, and all share the instance's memory, its tables and its fuel. Only one
 * ever runs: the others are suspended in the import that left them.
 *
 * wasmtime's C header allows a store one future at a time. The pinned release does keep all state
 * of a suspended call with its fiber, as its components need, and allows a store 64 of them.
 * tests/c/kernel/test_stacks.c holds an upgrade to that. */
#include <errno.h>
#include <stdlib.h>

#include "engine/private.h"

#define ENTRY "ortet_stack_main"

/* What a suspended stack may keep in memory beyond its frames. */
enum { SLACK = 128 << 10 };

struct call_stack {
    void *call; /* NULL until it has begun, and while it is the active one */
    region *pages;
    size_t held;
};

/* A call that has only its first stack has no list. */
static bool need_stacks(stack_set *all, uint32_t count) {
    if (count < 2 || count <= all->count)
        return true;
    struct call_stack *grown = realloc(all->items, count * sizeof *grown);
    if (!grown)
        return false;
    for (all->items = grown; all->count < count; all->count++)
        grown[all->count] = (struct call_stack){0};
    return true;
}

int ortet__call_switch(struct executor *self, uint32_t number) {
    stack_set *all = &self->stacks;
    uint32_t count = all->count ? all->count : 1;
    if (number == all->active || number > count || !self->stack ||
        (count == 1 && !ortet__program_exports(self->code, ENTRY, "", 0)))
        return EINVAL;
    if (!need_stacks(all, number + 1))
        return ENOMEM;
    size_t held = ortet__stack_shrink(self, SLACK);
    all->items[all->active].held = held;
    all->held += held - all->items[number].held;
    all->items[number].held = 0;
    all->next = number;
    return 0;
}

size_t ortet__call_stacks_held(const struct executor *self) {
    return self->stacks.held;
}

void ortet__stacks_swap(struct executor *self) {
    stack_set *all = &self->stacks;
    struct call_stack *left = &all->items[all->active], *next = &all->items[all->next];
    left->call = self->call;
    left->pages = self->stack;
    self->call = next->call;
    self->stack = next->pages;
    *next = (struct call_stack){0};
    all->active = all->next;
    if (self->call)
        return;
    self->stack = self->spare_stack; /* or else the store asks for one */
    self->spare_stack = NULL;
    ortet__stack_begin(self, ENTRY, NULL, 0, false);
}

void ortet__stacks_drop(struct executor *self) {
    stack_set *all = &self->stacks;
    if (all->active && !self->trap && !self->error)
        self->error = wasmtime_error_new(ENTRY " did not go back to the first stack");
    for (struct call_stack *each = all->items; each < all->items + all->count; each++) {
        if (!each->call)
            continue;
        if (!self->code->aot)
            self->stack = each->pages; /* the store keeps the stack that it got back last */
        ortet__stack_end(self, each->call);
        if (self->code->aot)
            ortet__stack_give(each->pages);
    }
    free(all->items);
    *all = (stack_set){0};
}

uint32_t ortet__call_next_stack(const struct executor *self) {
    return self->stacks.next;
}

bool ortet__call_spread(struct executor *self, uint32_t count, uint32_t active) {
    stack_set *all = &self->stacks;
    if ((count > 1 && !ortet__program_exports(self->code, ENTRY, "", 0)) ||
        !need_stacks(all, count))
        return false;
    if (!active)
        return true;
    ortet__call_take_up(self, active);
    /* The pages that the store has kept go to whichever call runs first. */
    self->stack = all->items[0].pages;
    all->items[0].pages = NULL;
    return true;
}

uint32_t ortet__call_keep_stacks(struct executor *self) {
    self->stacks.are_kept = true;
    return self->stacks.count ? self->stacks.count : 1;
}

void ortet__call_take_up(struct executor *self, uint32_t number) {
    self->stacks.next = number;
    ortet__stacks_swap(self);
}
