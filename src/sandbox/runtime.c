#include "sandbox/runtime.h"

#include <stdlib.h>

#include "base/hostfile.h"
#include "sandbox/sandbox.h"

enum { DEFAULT_POOL = 8, MOST_POOL = 4096, DEFAULT_MAX_LIVE = 12000 };

static ortet_status choose_cache(ortet_runtime *self, const char *given, ortet_error *err) {
    const char *chosen = given && *given ? given : getenv("ORTET_CACHE_DIR");
    buffer path = {0};
    if (chosen && *chosen)
        buffer_add_text(&path, chosen);
    else
        (void)ortet__user_folder(&path, "XDG_CACHE_HOME", ".cache", "ortet");
    self->cache_path = path.data;
    return path.failed ? FAIL_NOMEM(err) : ORTET_OK;
}

static ortet_status make_empty_state(ortet_runtime *self, ortet_error *err) {
    self->empty = ortet__checkpoint_new();
    return !self->empty || ortet__vfs_init(&self->empty->state.files) ? FAIL_NOMEM(err) : ORTET_OK;
}

ortet_status ortet_runtime_new(ortet_runtime **out, const ortet_runtime_options *options,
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
    status = choose_cache(self, chosen.cache_dir, err);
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
    while (runtime->guests) {
        guest *next = runtime->guests->next;
        ortet__guest_free(runtime->guests);
        runtime->guests = next;
    }
    ortet__engine_free(runtime->engines[0]);
    ortet__engine_free(runtime->engines[1]);
    ortet__lock_destroy(&runtime->guard);
    free(runtime->cache_path);
    free(runtime);
}

const ortet_guest_info *ortet_runtime_guest(const ortet_runtime *runtime, size_t index) {
    const guest *each = runtime ? runtime->guests : NULL;
    for (; each && index > 0; index--)
        each = each->next;
    return each ? &each->info : NULL;
}
