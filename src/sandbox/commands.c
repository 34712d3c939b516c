/* Finding what a process asks to run, and the commands that the host installs.
 *
 * What a name stands for may differ from one runtime to the next. So unless the sandbox's own state
 * settles it, the choice is written to the event log. */
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "runtime/catalogue.h"
#include "runtime/dialect.h"
#include "runtime/load.h"
#include "runtime/programs.h"
#include "sandbox/files.h"
#include "sandbox/private.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"

#define COMMANDS_FOLDER "/usr/local/bin"
#define SYSTEM_GUEST "shell"

static ortet_status load(ortet_sandbox *box, guest *found, program_query *query, ortet_error *err) {
    if (found->ready[query->counts_fuel])
        return ORTET_OK;
    uint64_t began = clock_now();
    ortet_status status = ortet__guest_load(box->settings.runtime, found, query->counts_fuel, err);
    query->loading += clock_now() - began;
    return status;
}

static ortet_status diverge(event_log *log, ortet_error *err) {
    log_diverge(log);
    return FAIL(err, ORTET_DIVERGED,
                "a run did not repeat as its journal says: it started another command");
}

/* ---- Guests. */

static ortet_status find_installed(guest **out, ortet_sandbox *box, const char *name,
                                   program_query *query, ortet_error *err) {
    event_log *log = ortet__gate_log(box->gate);
    ortet_span id = ortet_text("");
    if (log_is_playing(log)) {
        bool played = ortet__log_play(log, EVENT_GUEST, &id);
        *out = played ? ortet__guest_with_id(box->settings.runtime, id) : NULL;
        return played && (*out || !id.length) ? ORTET_OK : diverge(log, err);
    }
    ortet_status status = ORTET_OK;
    if (ortet__guest_for(out, box->settings.runtime, ortet__kernel_world(box->kernel), name, NULL))
        *out = ortet__compiler_guest(box->settings.runtime, name);
    if (*out) {
        status = load(box, *out, query, err);
        id = digest_span(&(*out)->loaded.id);
    }
    if (!status && *out)
        status = recorder_of(box)->prepare(box, *out, err);
    ortet__log_record(log, EVENT_GUEST, id.data, id.length);
    return status;
}

static guest *find_present(const world *state, ortet_span name) {
    guest *each, *language = NULL;
    for (size_t i = 0; (each = ortet__guest_in(state, i)); i++) {
        for (guest *inner = each->programs; inner; inner = inner->next)
            if (span_equals(name, inner->info.name))
                return inner;
        language = !language && span_equals(name, each->info.name) ? each : language;
    }
    return language;
}

static ortet_status find_named(guest **out, ortet_sandbox *box, program_query *query,
                               ortet_error *err) {
    ortet_span name = query->kind == PROGRAM_SYSTEM ? ortet_text(SYSTEM_GUEST) : query->key;
    char text[MAX_NAME];
    *out = find_present(ortet__kernel_world(box->kernel), name);
    if (*out || !ortet__is_plain_name(name))
        return ORTET_OK;
    memcpy(text, name.data, name.length);
    text[name.length] = 0;
    return find_installed(out, box, text, query, err);
}

/* ---- The host's modules. */

/* The event is one byte if the module could run, and else empty. */
static ortet_status find_module(guest **out, ortet_sandbox *box, program_query *query,
                                ortet_error *err) {
    event_log *log = ortet__gate_log(box->gate);
    bool is_playing = log_is_playing(log);
    ortet_span ran = ortet_text("+");
    if (is_playing && !ortet__log_play(log, EVENT_GUEST, &ran))
        return diverge(log, err);
    uint64_t began = clock_now();
    ortet_status status = ran.length ? ortet__command_adopt(out, box->settings.runtime, query->key,
                                                            box->compiles_commands, err)
                                     : ORTET_OK;
    if (is_playing)
        query->loading += *out && box->compiles_commands ? clock_now() - began : 0;
    else
        ortet__log_record(log, EVENT_GUEST, ran.data, *out ? ran.length : 0);
    if (!status && is_playing && ran.length && !*out)
        return FAIL(err, ORTET_BAD_SNAPSHOT,
                    "the run used a module that was installed as a command: install it in this "
                    "runtime first, or give a replay your consent (embedded_guests)");
    return status;
}

ortet_status ortet__find_program(struct executable **out, void *owner, program_query *query,
                                 ortet_error *err) {
    ortet_sandbox *box = owner;
    guest *found = NULL;
    ortet_status status = query->kind == PROGRAM_MODULE ? find_module(&found, box, query, err)
                                                        : find_named(&found, box, query, err);
    if (!status && found)
        status = load(box, found, query, err);
    *out = found && !status ? &found->loaded : NULL;
    return status;
}

static int write_command(file_call *call) {
    vnode folder;
    place at;
    int failure =
        ortet__vfs_make_folders(&folder, call->files, ROOT_VNODE, ortet_text(COMMANDS_FOLDER));
    if (!failure)
        failure = ortet__vfs_resolve(&at, call->files, ROOT_VNODE, call->path, true);
    if (!failure)
        failure = ortet__vfs_put(call->files, &at, call->data);
    return failure ? failure : ortet__vfs_set_mode(call->files, at.node, 0755);
}

ortet_status ortet_sandbox_install(ortet_sandbox *box, const char *name, ortet_span module,
                                   ortet_error *err) {
    if (!box || !name || !module.data)
        return FAIL(err, ORTET_INVALID, "the sandbox, the name or the module is NULL");
    if (!ortet__is_plain_name(ortet_text(name)))
        return FAIL(err, ORTET_INVALID,
                    "a command's name must be up to 64 letters, digits and _-+., not \"%.80s\"",
                    name);
    if (module.length > min_u64(MAX_COMMAND_BYTES, box->settings.limits.disk))
        return FAIL(err, ORTET_LIMIT, "the module of %s is larger than %s", name,
                    ortet__size_text(min_u64(MAX_COMMAND_BYTES, box->settings.limits.disk)).text);
    guest *loaded = NULL;
    ortet_status status = ortet__command_adopt(&loaded, box->settings.runtime, module, true, err);
    char path[MAX_NAME];
    (void)snprintf(path, sizeof path, COMMANDS_FOLDER "/%s", name);
    return status ? status
                  : ortet__files_call(&box->files, path, write_command,
                                      &(file_call){.data = module}, FILES_IMPORT, err);
}
