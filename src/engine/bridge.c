#include "engine/bridge.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "image/system.h"

enum { GUARD = 64 << 10 };

struct bridge {
    ucontext_t sides[2]; /* the thread's own stack, and ours */
    bool is_far;
    unsigned depth;
    void (*task)(void *); /* NULL in a reply */
    void *argument;
    uint8_t *stack;
    size_t size;
};

static _Thread_local struct {
    uintptr_t low, high;
    bridge *starting; /* makecontext passes only ints */
} here;

static void find_stack(void) {
    here.low = here.high = 1;
#ifdef __linux__
    pthread_attr_t attributes;
    void *start = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes))
        return;
    if (!pthread_attr_getstack(&attributes, &start, &size)) {
        here.low = (uintptr_t)start;
        here.high = here.low + size;
    }
    (void)pthread_attr_destroy(&attributes);
#endif
}

bool ortet__stack_has_room(size_t size) {
    if (!here.high)
        find_stack();
    uintptr_t now = (uintptr_t)__builtin_frame_address(0);
    return now < here.high && now > here.low + size;
}

bridge *ortet__bridge_new(size_t size) {
    bridge *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->size = size;
    self->stack = ortet__reserve(GUARD + size);
    if (self->stack && !mprotect(self->stack + GUARD, size, PROT_READ | PROT_WRITE))
        return self;
    ortet__bridge_free(self);
    return NULL;
}

void ortet__bridge_free(bridge *self) {
    if (self && self->stack)
        (void)munmap(self->stack, GUARD + self->size);
    free(self);
}

static void switch_sides(bridge *self) {
    self->is_far = !self->is_far;
    (void)swapcontext(&self->sides[!self->is_far], &self->sides[self->is_far]);
}

/* Runs the other side's tasks until it replies. */
static void serve(bridge *self) {
    while (self->task) {
        self->task(self->argument);
        self->task = NULL;
        switch_sides(self);
    }
}

/* The near side never replies to this one, so it never returns. */
static void begin_far_side(void) {
    serve(here.starting);
}

/* Anew for each outermost crossing, since a context holds its thread's signal mask. */
static void prepare_far_side(bridge *self) {
    ucontext_t *far = &self->sides[1];
    (void)getcontext(far);
    far->uc_stack = (stack_t){.ss_sp = self->stack + GUARD, .ss_size = self->size};
    far->uc_link = NULL;
    makecontext(far, begin_far_side, 0);
    here.starting = self;
}

void ortet__bridge_cross(bridge *self, void (*task)(void *), void *argument) {
    if (!self->depth++)
        prepare_far_side(self);
    self->task = task;
    self->argument = argument;
    switch_sides(self);
    serve(self);
    self->depth--;
}
