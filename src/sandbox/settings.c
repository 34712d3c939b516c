/* From a caller's options to a sandbox's settings. */
#include <stdlib.h>

#include "base/value.h"
#include "sandbox/attach.h"
#include "store/store.h"

enum { MOST_ENV_BYTES = 1 << 20, TIMEOUT_PER_CPU = 10 };

static const ortet_limits default_limits = {.size = sizeof(ortet_limits),
                                            .timeout = 30,
                                            .output = 8 << 20,
                                            .memory = 512 << 20,
                                            .disk = 256 << 20,
                                            .tool_calls = 10000,
                                            .processes = 64};

static ortet_status apply_limits(ortet_limits *limits, bool is_default, const ortet_limits *given,
                                 ortet_error *err) {
    ortet_limits wanted;
    ortet_status status = ortet__read_options(&wanted, sizeof wanted, given, "ortet_limits", err);
    if (status)
        return status;
    if (!(wanted.timeout >= 0 && wanted.tool_wait >= 0 && wanted.cpu >= 0))
        return FAIL(err, ORTET_INVALID, "a time limit must be a number of seconds above 0");
#define OVERRIDE(field) limits->field = wanted.field > 0 ? wanted.field : limits->field
    OVERRIDE(timeout);
    OVERRIDE(fuel);
    OVERRIDE(output);
    OVERRIDE(memory);
    OVERRIDE(disk);
    OVERRIDE(tool_calls);
    OVERRIDE(processes);
    OVERRIDE(tool_wait);
    OVERRIDE(cpu);
#undef OVERRIDE
    /* On a busy host, real time must not run out before CPU time does. */
    if (is_default && wanted.timeout == 0 && TIMEOUT_PER_CPU * limits->cpu > limits->timeout)
        limits->timeout = TIMEOUT_PER_CPU * limits->cpu;
    return ORTET_OK;
}

ortet_status ortet__limits_read(ortet_limits *out, const ortet_limits *given, ortet_error *err) {
    *out = default_limits;
    return apply_limits(out, true, given, err);
}

static ortet_status check_env(const ortet_value *env, ortet_error *err) {
    if (env->type != ORTET_MAP)
        return FAIL(err, ORTET_INVALID, "env must be a map");
    size_t bytes = 0;
    for (size_t i = 0; i < value_item_count(env); i++) {
        const ortet_value *item = &env->as.items[i];
        if (item->type != ORTET_STRING)
            return FAIL(err, ORTET_INVALID, "the names and values of env must be strings");
        ortet_span text = value_span(item);
        if (strlen(text.data) < text.length)
            return FAIL(err, ORTET_INVALID, "a name or value in env holds a NUL");
        if (i % 2 == 0 && (!text.length || strchr(text.data, '=')))
            return FAIL(err, ORTET_INVALID, "\"%.64s\" cannot be a name in env", text.data);
        bytes += text.length + 1;
    }
    if (bytes > MOST_ENV_BYTES)
        return FAIL(err, ORTET_LIMIT, "env is larger than 1 MiB");
    return ortet__value_check_keys(env, err);
}

static ortet_status replace_env(struct settings *self, const ortet_value *env, ortet_error *err) {
    ortet_value *copy = NULL;
    ortet_status status = ortet__value_copy(&copy, env, "env", err);
    if (status)
        return status;
    ortet__shared_value_release(self->env);
    self->env = ortet__shared_value(copy);
    self->env_epoch++;
    return self->env ? check_env(self->env->value, err) : FAIL_NOMEM(err);
}

static ortet_status derive_authority(struct settings *self, const ortet_options *given,
                                     ortet_error *err) {
    authority *inherited = self->granted;
    if (given->grants_of && ortet__authority_is_narrowed(inherited))
        return FAIL(err, ORTET_INVALID, "a narrowed sandbox's fork cannot take another's grants");
    authority *from = given->grants_of ? given->grants_of->settings.granted : inherited;
    ortet_status status = ortet__authority_derive(&self->granted, inherited, from, given->grants,
                                                  given->narrow, given->fresh, err);
    ortet__authority_release(inherited);
    if (status)
        self->granted = NULL;
    return status;
}

static void release_tenant(struct settings *self) {
    tenant *owner = self->owner;
    if (owner && ref_drop(&owner->refs)) {
        if (owner->left_slots)
            ortet__pool_forget(&self->runtime->slots, owner->id);
        free(owner);
    }
}

static ortet_status start_tenant(struct settings *self, ortet_error *err) {
    release_tenant(self);
    self->owner = malloc(sizeof *self->owner);
    if (!self->owner)
        return FAIL_NOMEM(err);
    *self->owner = (tenant){.refs = 1, .id = ++self->runtime->last_tenant};
    return ORTET_OK;
}

ortet_status ortet__settings_derive(struct settings *out, const struct settings *parent,
                                    ortet_options given, ortet_error *err) {
    bool is_new = !parent->owner;
    *out = is_new ? (struct settings){runtime_share(parent->runtime), .limits = default_limits}
                  : ortet__settings_share(parent);
    /* With nothing to take away, an empty list is no news, and a guest need not be told of it. */
    if (is_new && !given.package_count)
        given.packages = NULL;
    if (is_new && !given.mount_count)
        given.mounts = NULL;
    /* The fork of a seeded sandbox goes on with the same numbers. Any other starts anew. */
    if (given.seed)
        out->random = (randomness){true, *given.seed, out->random.epoch + 1};
    else if (!out->random.seeded)
        out->random.epoch++;
    ortet_status status = apply_limits(&out->limits, is_new, given.limits, err);
    if (!status && given.env)
        status = replace_env(out, given.env, err);
    if (!status)
        status = derive_authority(out, &given, err);
    if (!status)
        status = ortet__choose_mounts(out, &given, err);
    if (given.store) {
        ortet_store_free(out->store);
        out->store = ortet__store_share(given.store);
    }
    if (!status && (is_new || given.fresh || given.grants || given.grants_of || given.narrow ||
                    given.mounts || given.store))
        status = start_tenant(out, err);
    if (status)
        ortet__settings_release(out);
    return status;
}

void ortet_snapshot_spend(ortet_snapshot *snapshot, const char *tool) {
    if (snapshot)
        ortet__authority_charge(snapshot->settings.granted, ortet_text(tool));
}

struct settings ortet__settings_share(const struct settings *self) {
    (void)runtime_share(self->runtime);
    ref_take(&self->owner->refs);
    (void)ortet__authority_share(self->granted);
    (void)ortet__host_mounts_share(self->mounts);
    (void)ortet__host_mounts_share(self->packages);
    (void)map_share(self->libraries);
    (void)ortet__store_share(self->store);
    if (self->env)
        ref_take(&self->env->refs);
    return *self;
}

void ortet__settings_release(struct settings *self) {
    ortet__shared_value_release(self->env);
    ortet__authority_release(self->granted);
    ortet__host_mounts_release(self->mounts);
    ortet__host_mounts_release(self->packages);
    ortet__map_release(self->libraries);
    ortet_store_free(self->store);
    release_tenant(self);
    ortet_runtime_free(self->runtime);
    *self = (struct settings){0};
}
