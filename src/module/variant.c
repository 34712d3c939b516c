/* Choosing between a module's two variants, call by call.
 *
 * The usual code traps by signals, so each entry into it must first check the handlers, with three
 * system calls. The signal-free code needs no check, but it tests each address, which slows long
 * calls. So we count what the second would have gained, and an instance moves when that pays.
 * A move is a fork in place: a new executor on the same memory, with the same globals. */
#include <stdlib.h>

#include "base/clock.h"
#include "module/instance.h"

/* In nanoseconds. Testing addresses is taken to add a quarter to a call, and compiling to cost a
 * microsecond for each byte. One long call outweighs all the short ones that came before it. */
enum { CHECK_COST = 600, SLOWER_BY_ONE_IN = 4, MOST_GAIN = 100000 };
enum { LEAST_COMPILE_COST = 1000000, COMPILE_COST_PER_BYTE = 1000, GAINS_PER_MOVE = 8 };

static void *build(void *argument) {
    program *unused = NULL;
    (void)ortet__module_program(&unused, argument, PLAIN_SIGNAL_FREE, NULL);
    return NULL;
}

/* No call waits for the compiler, which starts once checks have cost about as much as it will. If
 * it fails, the module does without. */
static void ask_for_build(ortet_module *module, uint64_t gain) {
    uint64_t cost = LEAST_COMPILE_COST + module->shape.module.wasm.length * COMPILE_COST_PER_BYTE;
    unsigned generation = ortet__generation();
    if (atomic_fetch_add(&module->variant.forgone, gain) + gain >= cost &&
        atomic_exchange(&module->variant.asked_in, generation) != generation &&
        !ortet__thread_start(&module->variant.builder, build, module))
        module->variant.builder_generation = generation;
}

static ortet_status move_to(ortet_instance *self, plain_kind kind, ortet_error *err) {
    const plain_shape *shape = &self->module->shape;
    uint64_t began = clock_now(), *bits = calloc(shape->global_count + 1, sizeof *bits);
    plain *moved = NULL;
    if (!bits)
        return FAIL_NOMEM(err);
    /* A heap of references holds nothing between calls, and goes with the old executor. */
    uint64_t used = self->memory_used;
    self->memory_used = self->memory ? self->memory->size : 0;
    ortet_status status =
        ortet__plain_sibling(&moved, self->executor, self->module->programs[kind], err);
    if (status) {
        self->memory_used = used;
    } else {
        ortet__plain_save_globals(bits, self->executor);
        ortet__plain_load_globals(moved, bits);
        ortet__plain_free(self->executor);
        self->executor = moved;
        self->kind = kind;
        self->move_cost = (int64_t)(clock_now() - began);
    }
    free(bits);
    return status;
}

static int64_t gain_needed(const ortet_instance *self) {
    int64_t for_moving = GAINS_PER_MOVE * self->move_cost;
    return for_moving > MOST_GAIN ? for_moving : MOST_GAIN;
}

void ortet__variant_inherit(ortet_instance *self, bool will_start) {
    const variant_record *record = &self->module->variant;
    self->kind = self->outer->limits.fuel ? PLAIN_FUEL : PLAIN_USUAL;
    if (self->kind == PLAIN_FUEL || will_start)
        return;
    self->gain = record->last_gain;
    if (record->was_signal_free)
        self->kind = PLAIN_SIGNAL_FREE;
}

void ortet__variant_bequeath(const ortet_instance *self) {
    variant_record *record = &self->module->variant;
    atomic_store_explicit(&record->last_gain, self->gain, memory_order_relaxed);
    atomic_store_explicit(&record->was_signal_free, self->kind == PLAIN_SIGNAL_FREE,
                          memory_order_release);
}

/* Either variant can serve any call, so a move that fails is only put off. */
void ortet__variant_choose(ortet_instance *self, const plain_function *function) {
    ortet_module *module = self->module;
    if (module->variant.export_gains[function->index] <= 0)
        self->gain = 0;
    if (self->kind == PLAIN_SIGNAL_FREE && !self->gain) {
        (void)move_to(self, PLAIN_USUAL, NULL);
    } else if (self->kind == PLAIN_USUAL && self->gain >= gain_needed(self)) {
        if (!module->programs[PLAIN_SIGNAL_FREE])
            ask_for_build(module, (uint64_t)self->gain);
        else if (!move_to(self, PLAIN_SIGNAL_FREE, NULL))
            return;
        self->gain = 0;
    }
}

static int64_t within(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

void ortet__variant_count(ortet_instance *self, const plain_function *function) {
    if (self->kind == PLAIN_FUEL || self->module->shape.unsaveable)
        return;
    int64_t gain = CHECK_COST * (1 + (int64_t)self->call.callbacks) -
                   (int64_t)((clock_now() - self->call.began) / SLOWER_BY_ONE_IN);
    /* Threads may lose each other's counts. A steady one is not written, so they share it cheaply.
     */
    _Atomic(int32_t) *shared = &self->module->variant.export_gains[function->index];
    int32_t before = *shared, after = (int32_t)within(before + gain, -MOST_GAIN, MOST_GAIN);
    if (after != before)
        atomic_store_explicit(shared, after, memory_order_relaxed);
    self->gain = within(self->gain + gain, 0, gain_needed(self));
}
