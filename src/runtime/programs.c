#include "runtime/programs.h"

#include "runtime/catalogue.h"
#include "runtime/load.h"

ortet_status ortet__command_adopt(guest **out, ortet_runtime *runtime, ortet_span module,
                                  bool consent, ortet_error *err) {
    for (*out = runtime->adopted; *out; *out = (*out)->next)
        if ((*out)->origin == FROM_COMMAND && !ortet__span_compare((*out)->bundled_module, module))
            return ORTET_OK;
    digest hash = ortet__sha256(&module, 1);
    if (!consent && !ortet__module_is_cached(runtime, hash))
        return ORTET_OK;
    guest *fresh = ortet__command_new(module, hash);
    ortet_status status = fresh ? ortet__guest_adopt(out, runtime, fresh, err) : FAIL_NOMEM(err);
    /* The cache also has modules that are no commands. */
    return status == ORTET_BAD_GUEST && !consent ? ORTET_OK : status;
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

const executable_loader ortet__executable_loader = {ortet__load_variant, ortet__load_twin,
                                                    find_program};
