#include "sandbox/libraries.h"

#include <errno.h>

#include "base/clock.h"
#include "packages/packages.h"
#include "runtime/load.h"
#include "sandbox/private.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"
#include "world/libraries.h"

ortet_status ortet__offer_wheel(void *owner, const char *file_name, ortet_span wheel,
                                ortet_error *err) {
    ortet_sandbox *box = owner;
    return ortet__wheel_libraries(&box->offered, box->settings.runtime, file_name, wheel, err);
}

/* The library's id, or NULL if the sandbox may not use it. */
typedef const digest *library_chooser(ortet_sandbox *box, ortet_span key);

/* The event is the id, or empty. */
static ortet_status choose(bool *is_found, ortet_sandbox *box, library_query *query,
                           library_chooser *chooser, ortet_span key, ortet_error *err) {
    event_log *log = ortet__gate_log(box->gate);
    ortet_span id = ortet_text("");
    if (!log_is_playing(log)) {
        const digest *chosen = chooser(box, key);
        id = chosen ? digest_span(chosen) : id;
        ortet__log_record(log, EVENT_LIBRARY, id.data, id.length);
    } else if (!ortet__log_play(log, EVENT_LIBRARY, &id) ||
               (id.length && id.length != sizeof query->id)) {
        log_diverge(log);
        return FAIL(err, ORTET_DIVERGED,
                    "a run did not repeat as its journal says: it opened another library");
    }
    *is_found = id.length;
    memcpy(&query->id, id.data, id.length);
    return *is_found ? recorder_of(box)->library(box, query->id, err) : ORTET_OK;
}

static const digest *by_path(ortet_sandbox *box, ortet_span path) {
    return library_set_at(box->settings.libraries, path);
}

static const digest *by_contents(ortet_sandbox *box, ortet_span contents) {
    const world *state = ortet__kernel_world(box->kernel);
    digest id = ortet__library_id(box->settings.runtime, contents);
    const digest *found = ortet__world_library(state, ortet__library_number(state, id));
    found = found ? found : ortet__library_set_find(box->settings.libraries, id);
    return found ? found : ortet__library_set_find(box->offered, id);
}

static ortet_status open_in_pack(ortet_sandbox *box, library_query *query, guest *pack, vnode file,
                                 ortet_error *err) {
    library *found = NULL;
    ortet_status status =
        ortet__library_of_pack(&found, box->settings.runtime, pack, file.number, err);
    query->failure = status ? ENOEXEC : 0;
    if (!status)
        query->id = found->id;
    return status == ORTET_BAD_GUEST ? ORTET_OK : status;
}

static ortet_status open_file_at(ortet_sandbox *box, library_query *query, ortet_error *err) {
    vfs *files = &ortet__kernel_world(box->kernel)->files;
    vnode file;
    query->failure = ortet__vfs_find(&file, files, ROOT_VNODE, query->path, true);
    if (query->failure)
        return ORTET_OK;
    if (vfs_inode(files, file)->type != INODE_FILE ||
        vfs_inode(files, file)->size > MAX_LIBRARY_BYTES) {
        query->failure = ENOEXEC;
        return ORTET_OK;
    }
    struct executable *pack = file.mount ? ortet__mounted_executable(files, file.mount) : NULL;
    if (pack)
        return open_in_pack(box, query, guest_of(pack), file, err);
    buffer contents = {0};
    bool is_found = true;
    query->failure = ortet__vfs_read_all(&contents, files, file);
    ortet_status status =
        query->failure ? ORTET_OK
                       : choose(&is_found, box, query, by_contents, buffer_span(&contents), err);
    query->failure = is_found ? query->failure : EPERM;
    ortet__buffer_free(&contents);
    return status;
}

/* One of the packages' is known by its path, which keeps its bytes out of the event log. */
static ortet_status open_path(ortet_sandbox *box, library_query *query, ortet_error *err) {
    static const char folder[] = PACKAGES_FOLDER "/";
    reader path = reader_of(query->path);
    bool is_found = false;
    ortet_status status = ORTET_OK;
    if (query->path.length < MAX_PATH && !memchr(path.at, 0, path.left) &&
        span_equals(reader_take(&path, sizeof folder - 1), folder))
        status = choose(&is_found, box, query, by_path, (ortet_span){path.at, path.left}, err);
    return status || is_found ? status : open_file_at(box, query, err);
}

ortet_status ortet__find_library(void *owner, library_query *query, ortet_error *err) {
    ortet_sandbox *box = owner;
    if (query->path.data)
        return open_path(box, query, err);
    library *found = ortet__library_known(box->settings.runtime, query->id);
    if (!found || (query->needs_code && !found->programs[query->counts_fuel])) {
        uint64_t began = clock_now();
        ortet_status status = ortet__library_find(&found, box->settings.runtime, query->id, err);
        if (!status && query->needs_code)
            status = ortet__library_load(box->settings.runtime, found, query->counts_fuel, err);
        query->loading = clock_now() - began;
        if (status)
            return status;
    }
    query->description = buffer_span(&found->description);
    query->code = found->programs[query->counts_fuel];
    return ORTET_OK;
}
