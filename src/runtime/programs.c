#include "runtime/programs.h"

#include "base/value.h"
#include "runtime/catalogue.h"
#include "runtime/load.h"

/* With the lock held. */
static guest *find_command(const ortet_runtime *runtime, ortet_span module) {
    guest *each = runtime->adopted;
    while (each &&
           (each->origin != FROM_COMMAND || ortet__span_compare(each->bundled_module, module) != 0))
        each = each->next;
    return each;
}

static ortet_status new_command(guest **out, ortet_span module, ortet_error *err) {
    digest_text hash = ortet__digest_text(ortet__sha256(&module, 1));
    ortet_value fields[] = {ortet_string("name"), ortet_string("command"),
                            ortet_string("module_sha256"), ortet_string(hash.text)};
    ortet_value *manifest = NULL;
    ortet_status status =
        ortet__value_copy(&manifest, &(ortet_value){ORTET_MAP, 2, {.items = fields}}, "", err);
    if (!status)
        status = ortet__program_new(out, manifest, NULL, err);
    if (status)
        return status;
    guest *self = *out;
    self->origin = FROM_COMMAND;
    ortet__buffer_add(&self->copy, module.data, module.length);
    self->bundled_module = self->loaded.command = buffer_span(&self->copy);
    return self->copy.failed ? FAIL_NOMEM(err) : ORTET_OK;
}

ortet_status ortet__command_adopt(guest **out, ortet_runtime *runtime, ortet_span module,
                                  bool consent, ortet_error *err) {
    lock_take(&runtime->guard);
    *out = find_command(runtime, module);
    lock_release(&runtime->guard);
    if (*out)
        return ORTET_OK;
    guest *fresh = NULL;
    ortet_status status = new_command(&fresh, module, err);
    bool is_wanted = !status && (consent || ortet__program_is_cached(runtime, fresh));
    if (is_wanted)
        status = ortet__guest_load(runtime, fresh, false, err);
    if (is_wanted && !status) {
        lock_take(&runtime->guard);
        *out = find_command(runtime, module);
        if (!*out) {
            fresh->next = runtime->adopted;
            runtime->adopted = *out = fresh;
        }
        lock_release(&runtime->guard);
    }
    if (fresh && *out != fresh)
        ortet__guest_free(fresh);
    /* The cache also has modules that are no commands. */
    return status == ORTET_BAD_GUEST && !consent ? ORTET_OK : status;
}

static ortet_status load_code(struct executable *self, bool counts_fuel, bool unwinds,
                              ortet_error *err) {
    guest *own = guest_of(self);
    return unwinds ? ortet__guest_load_unwindable(own, counts_fuel, err)
                   : ortet__guest_load(own->runtime, own, counts_fuel, err);
}

static ortet_status find_program(struct executable **out, struct executable *host, bool is_command,
                                 ortet_span key, ortet_error *err) {
    ortet_runtime *runtime = guest_of(host)->runtime;
    guest *found = is_command ? NULL : guest_of(host)->programs;
    while (found && !span_equals(key, found->info.name))
        found = found->next;
    ortet_status status =
        is_command ? ortet__command_adopt(&found, runtime, key, false, err) : ORTET_OK;
    if (!status && found)
        status = ortet__guest_load(runtime, found, false, err);
    *out = found && !status ? &found->loaded : NULL;
    return status;
}

static ortet_status load_twin(struct executable *self, ortet_error *err) {
    return ortet__guest_load_twin(guest_of(self), err);
}

const executable_loader ortet__executable_loader = {load_code, load_twin, find_program};
