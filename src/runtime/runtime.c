#include "runtime/runtime.h"

#include <stdlib.h>

#include "base/hostfile.h"
#include "runtime/catalogue.h"
#include "runtime/libraries.h"

enum { DEFAULT_POOL = 8, MOST_POOL = 4096, DEFAULT_MAX_LIVE = 12000 };

/* The folder that was given, else the one in `variable`, else the user's usual one. */
static ortet_status choose_folder(char **out, const char *given, const char *variable,
                                  const char *xdg_variable, const char *in_home, const char *tail,
                                  ortet_error *err) {
    const char *chosen = given && *given ? given : getenv(variable);
    buffer path = {0};
    if (chosen && *chosen)
        buffer_add_text(&path, chosen);
    else
        (void)ortet__user_folder(&path, xdg_variable, in_home, tail);
    *out = path.data;
    return path.failed ? FAIL_NOMEM(err) : ORTET_OK;
}

static ortet_status choose_engine(ortet_runtime *self, const char *given, ortet_error *err) {
    const char *name = given ? given : getenv("ORTET_ENGINE");
    if (!given && (!name || !*name))
        return ORTET_OK;
    self->only_wasmtime = !strcmp(name, "wasmtime");
    if (self->only_wasmtime || !strcmp(name, "native"))
        return ORTET_OK;
    return FAIL(err, ORTET_INVALID, "%s must be \"native\" or \"wasmtime\", not \"%.40s\"",
                given ? "the engine" : "ORTET_ENGINE", name);
}

static void free_guests(guest *list) {
    while (list) {
        guest *next = list->next;
        ortet__guest_free(list);
        list = next;
    }
}

static ortet_status make_empty_state(ortet_runtime *self, ortet_error *err) {
    self->empty = ortet__checkpoint_new();
    return !self->empty || ortet__vfs_init(&self->empty->state.files) ? FAIL_NOMEM(err) : ORTET_OK;
}

ortet_status ortet__runtime_new(ortet_runtime **out, const ortet_runtime_options *options,
                                ortet_error *err) {
    *out = NULL;
    ortet_runtime_options chosen;
    ortet_status status =
        ortet__read_options(&chosen, sizeof chosen, options, "ortet_runtime_options", err);
    if (status)
        return status;
    if (chosen.pool > MOST_POOL && chosen.pool != ORTET_POOL_NONE)
        return FAIL(err, ORTET_INVALID, "the pool may have at most %d slots", MOST_POOL);
    ortet_runtime *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    atomic_init(&self->refs, 1);
    self->max_live = chosen.max_live ? chosen.max_live : DEFAULT_MAX_LIVE;
    ortet__lock_init(&self->guard);
    ortet__watchdog_init(&self->timer);
    uint32_t pool_size = chosen.pool ? chosen.pool : DEFAULT_POOL;
    ortet__pool_init(&self->slots, pool_size == ORTET_POOL_NONE ? 0 : pool_size);
    status = choose_engine(self, chosen.engine, err);
    if (!status)
        status = choose_folder(&self->cache_path, chosen.cache_dir, "ORTET_CACHE_DIR",
                               "XDG_CACHE_HOME", ".cache", "ortet", err);
    if (!status)
        status = choose_folder(&self->pin_path, chosen.pin_dir, "ORTET_PIN_DIR", "XDG_DATA_HOME",
                               ".local/share", "ortet/pinned", err);
    if (!status)
        status = make_empty_state(self, err);
    if (!status)
        status = ortet__catalogue_read(self, &chosen, err);
    if (status)
        ortet_runtime_free(self);
    else
        *out = self;
    return status;
}

void ortet_runtime_free(ortet_runtime *runtime) {
    if (!runtime || !ref_drop(&runtime->refs))
        return;
    ortet__watchdog_destroy(&runtime->timer);
    ortet__pool_destroy(&runtime->slots);
    ortet__checkpoint_release(runtime->empty);
    ortet__package_sets_drop(runtime);
    ortet__libraries_free(runtime->libraries);
    free_guests(runtime->guests);
    free_guests(runtime->adopted);
    free_guests(runtime->compilers);
    ortet__engine_free(runtime->engines[0]);
    ortet__engine_free(runtime->engines[1]);
    for (size_t i = 0; i < PLAIN_KINDS; i++)
        ortet__engine_free(runtime->plain_engines[i]);
    ortet__lock_destroy(&runtime->guard);
    free(runtime->cache_path);
    free(runtime->pin_path);
    free(runtime);
}

ortet_status ortet__runtime_engine(engine **out, ortet_runtime *self, bool counts_fuel,
                                   ortet_error *err) {
    _Atomic(engine *) *shared = &self->engines[counts_fuel];
    if (!*shared) {
        engine *fresh = NULL, *rival = NULL;
        ortet_status status = ortet__engine_new(&fresh, counts_fuel, ortet__imports, err);
        if (status)
            return status;
        if (!atomic_compare_exchange_strong(shared, &rival, fresh))
            ortet__engine_free(fresh);
    }
    *out = *shared;
    return ORTET_OK;
}

size_t ortet_runtime_live(const ortet_runtime *runtime) {
    return runtime ? runtime->live : 0;
}

const ortet_guest_info *ortet_runtime_guest(const ortet_runtime *runtime, size_t index) {
    const guest *each = runtime ? runtime->guests : NULL;
    for (; each && index > 0; index--)
        each = each->next;
    return each ? &each->info : NULL;
}
