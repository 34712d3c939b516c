/* The stacks on which threads run. A thread needs one to itself only while it waits under a call of
 * C code, so most programs use two: the main thread's, and one for all others.
 *
 * When the stacks run out, turns go on top of a thread that waits, which is *buried* meanwhile. The
 * last stack is large for that. */
#include "fiber.h"

#include "machine_abi.h"

/* Nothing guards a range of linear memory, so C's recursion count has to. Their sizes fall, as each
 * counts against the limit on memory. */
enum { LARGE = 8 << 20, MEDIUM = 1 << 20, SMALL = 256 << 10, MEDIUM_COUNT = 16 };

/* For a turn on top of a thread that waits: what lies between the two, and what it must have. */
enum { LEVELS_BETWEEN = 2, LEAST_LEVELS = 100 };

#define CANARY UINT64_C(0x5ca1ab1ec0ffee15)

__asm__(".globaltype __stack_pointer, i32");

stack first_stack, *current_stack = &first_stack;
static uint32_t made, used; /* besides the first */
static bool is_out_of_memory;

int stack_levels(const stack *self) {
    if (self->holder)
        return self->holder->thread->c_recursion_remaining - LEVELS_BETWEEN;
    int levels = (int)(self->size / STACK_BYTES_PER_LEVEL) - SCHEDULER_LEVELS;
    return Py_MIN(levels, NATIVE_RECURSION_LIMIT);
}

/* Further stacks leave most of the sandbox's memory to the program. */
static bool may_take(size_t size) {
    ortet_capacity capacity;
    return !made || (ortet_get_capacity(&capacity) == 0 &&
                     capacity.memory_used + size <= capacity.memory / 2);
}

static stack *make_stack(void) {
    if (made + 1 == ORTET_MOST_STACKS || is_out_of_memory)
        return NULL;
    bool is_last = made + 2 == ORTET_MOST_STACKS;
    size_t size = made == 0 || is_last ? LARGE : made < MEDIUM_COUNT ? MEDIUM : SMALL;
    char *low = NULL;
    while (may_take(size) && !(low = aligned_alloc(16, size + sizeof(stack))) && size > SMALL)
        size /= 2;
    is_out_of_memory = !low && made;
    if (!low)
        return NULL;
    *(uint64_t *)low = CANARY;
    stack *self = (stack *)(low + size);
    *self = (stack){.low = low, .size = size, .is_spare = true};
    made++;
    return self;
}

stack *stack_for_turn(void) {
    stack **link = &first_stack.next, *roomiest = NULL;
    for (; *link; link = &(*link)->next) {
        stack *each = *link;
        if (each->is_spare)
            return each;
        if (each->holder && stack_levels(each) > (roomiest ? stack_levels(roomiest) : LEAST_LEVELS))
            roomiest = each;
    }
    *link = make_stack();
    return *link ? *link : roomiest;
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
    if (to == current_stack)
        return;
    if (current_stack->low && *(uint64_t *)current_stack->low != CANARY)
        Py_FatalError("a thread's stack has overflowed");
    if (to->low && !to->number)
        to->number = ++used;
    current_stack = to;
    switch_with_pointer(to->number, (char *)to); /* it lies at the top of its own range */
}

void stacks_forget(void) {
    for (stack *each = first_stack.next, *next; each; each = next) {
        next = each->next;
        /* Frames and other objects may point into any other. */
        if (each->is_spare || each->is_abandoned)
            free(each->low);
    }
    first_stack = (stack){0};
    current_stack = &first_stack;
    made = used = 0;
    is_out_of_memory = false;
}

void stacks_reuse(void) {
    for (stack *each = first_stack.next; each; each = each->next)
        *each = (stack){each->next, .low = each->low, .size = each->size, .is_spare = true};
    first_stack = (stack){.next = first_stack.next};
    current_stack = &first_stack;
    used = 0;
}
