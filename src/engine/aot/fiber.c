#include "engine/aot/fiber.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

_Static_assert(ORTET_AOT_STACK_SIZE == WASM_STACK_SIZE, "the engines' stacks must be alike");
_Static_assert(ORTET_AOT_STACK_ALIGNMENT == STACK_ALIGNMENT, "a guest could not find its context");
_Static_assert(ORTET_AOT_GUARD <= SLOT_GUARD, "a guest could reach past its slot");
_Static_assert(ORTET_AOT_GLOBALS == MAX_GLOBALS, "a guest's globals must fit");

ortet_status ortet__aot_start(struct executor *self, const globals *saved, ortet_error *err) {
    const ortet_aot_module *module = self->code->aot;
    size_t pages = self->memory->size / WASM_PAGE;
    if (pages < module->least_pages || pages > module->most_pages)
        return FAIL(err, ORTET_SYSTEM,
                    "cannot start a guest: the memory image does not fit the module");
    if (saved && saved->count > module->global_count)
        return FAIL(err, ORTET_BAD_GUEST, UNFIT_GLOBALS_TEXT);
    self->values.count = module->global_count;
    for (uint32_t i = 0; i < module->global_count; i++) {
        uint64_t bits = saved && i < saved->count ? saved->bits[i] : module->globals[i];
        self->values.bits[i] = module->global_sizes[i] == sizeof bits ? bits : (uint32_t)bits;
    }
    return ORTET_OK;
}

void ortet__aot_globals(globals *out, struct executor *self) {
    const fiber *active = self->call;
    if (active && active->crossing && active->is_running) {
        ortet__wasmtime_globals(out, self);
        return;
    }
    const uint64_t *bits =
        active && active->is_running ? active->context.globals : self->values.bits;
    out->count = self->values.count;
    memcpy(out->bits, bits, out->count * sizeof *bits);
}

void ortet__fiber_suspend(fiber *self) {
    ortet__machine_switch(&self->own_frames, self->host_frames);
}

void ortet__fiber_trap(fiber *self, trap_kind kind, const char *text) {
    self->user->trapped = kind;
    self->user->error = wasmtime_error_new(text);
    self->has_ended = true;
    ortet__fiber_suspend(self);
}

static void run(void) {
    fiber *self = this_fiber();
    enter_guest(self);
    uint32_t result = self->function(self->args[0], self->args[1]);
    if (self->has_result)
        self->user->result.of.i32 = (int32_t)result;
    self->has_ended = true;
    ortet__fiber_suspend(self);
}

fiber *ortet__fiber_begin(struct executor *self, const char *name, const uint32_t *args,
                          size_t count, bool has_result) {
    if (!self->stack && !(self->stack = ortet__stack_take(self)))
        return NULL;
    fiber *fresh = (fiber *)(void *)(self->stack->start + self->stack->span) - 1;
    *fresh = (fiber){
        .user = self,
        .has_result = has_result,
        .own_frames = ortet__machine_frames(fresh, run),
        /* The calling convention lets a function ignore arguments, and its caller the result. */
        .function =
            (uint32_t (*)(uint32_t, uint32_t))ortet__aot_export(self->code->aot, name)->function,
        .context = {.memory_size = &self->memory->size, .host = &ortet__aot_host}};
    for (size_t i = 0; i < count; i++)
        fresh->args[i] = args[i];
    return fresh;
}

/* The stacks of one call share its globals, so they are the executor's between turns. */
bool ortet__fiber_poll(fiber *self) {
    globals *values = &self->user->values;
    memcpy(self->context.globals, values->bits, values->count * sizeof *values->bits);
    aot_turn began = ortet__thread_enter(self);
    self->is_running = true;
    if (!self->crossing)
        ortet__machine_switch(&self->host_frames, self->own_frames);
    if (self->crossing)
        ortet__twin_serve(self);
    self->is_running = false;
    ortet__thread_leave(began);
    memcpy(values->bits, self->context.globals, values->count * sizeof *values->bits);
    return self->has_ended;
}

void ortet__fiber_end(fiber *self) {
    if (self->server)
        wasmtime_call_future_delete(self->server);
    /* Frames that never returned have left their marks. */
    ASAN_UNPOISON_MEMORY_REGION(self->own_frames,
                                (size_t)((char *)self - (char *)self->own_frames));
}

const void *ortet__fiber_lowest_frame(const fiber *self) {
    return self->own_frames;
}
