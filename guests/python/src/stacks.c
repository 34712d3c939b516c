/* The stacks on which threads run. A thread needs one to itself only while it waits under a call of
 * C code, so most programs use two: the main thread's, and one for all others. */
#include "fiber.h"

/* Nothing guards a range of linear memory, so C's recursion count has to. Their sizes fall, as each
 * counts against the limit on memory. */
enum { LARGE = 8 << 20, MEDIUM = 1 << 20, SMALL = 256 << 10, MEDIUM_COUNT = 16 };

#define CANARY UINT64_C(0x5ca1ab1ec0ffee15)

__asm__(".globaltype __stack_pointer, i32");

stack first_stack, *current_stack = &first_stack;
static uint32_t made, used; /* besides the first */

int stack_levels(void) {
    int levels = (int)(current_stack->size / STACK_BYTES_PER_LEVEL) - SCHEDULER_LEVELS;
    return current_stack->low ? Py_MIN(levels, NATIVE_RECURSION_LIMIT) : NATIVE_RECURSION_LIMIT;
}

static stack *make_stack(void) {
    size_t size = made == 0 ? LARGE : made < MEDIUM_COUNT ? MEDIUM : SMALL;
    if (made + 1 == ORTET_MOST_STACKS)
        return NULL;
    char *low = NULL;
    while (!(low = aligned_alloc(16, size + sizeof(stack))) && size > SMALL)
        size /= 2;
    if (!low)
        return NULL;
    *(uint64_t *)low = CANARY;
    stack *self = (stack *)(low + size);
    *self = (stack){.low = low, .size = size, .is_spare = true};
    made++;
    return self;
}

stack *stack_spare(void) {
    stack **link = &first_stack.next;
    while (*link && !(*link)->is_spare)
        link = &(*link)->next;
    return *link ? *link : (*link = make_stack());
}

/* A new stack begins with whatever pointer it finds, and any other puts back its own. */
__attribute__((noinline)) static void switch_with_pointer(uint32_t number, char *pointer) {
    char *own;
    __asm__ volatile("global.get __stack_pointer\n\tlocal.set %0" : "=r"(own));
    __asm__ volatile("local.get %0\n\tglobal.set __stack_pointer" : : "r"(pointer));
    ortet_stack_switch(number);
    __asm__ volatile("local.get %0\n\tglobal.set __stack_pointer" : : "r"(own));
}

void stack_switch(stack *to) {
    to->is_spare = false;
    if (to == current_stack)
        return;
    if (current_stack->low && *(uint64_t *)current_stack->low != CANARY)
        Py_FatalError("a thread's stack has overflowed");
    if (to->low && !to->number)
        to->number = ++used;
    current_stack = to;
    switch_with_pointer(to->number, to->low + to->size);
}

void stacks_forget(void) {
    for (stack *each = first_stack.next, *next; each; each = next) {
        next = each->next;
        if (each->is_spare ||
            each->is_abandoned) /* frames and other objects may point into any other */
            free(each->low);
    }
    first_stack = (stack){0};
    current_stack = &first_stack;
    made = used = 0;
}
