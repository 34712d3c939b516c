/* Loading a guest: its code and golden image come from its folder or the cache, or are made. */
#include "runtime/load.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/value.h"
#include "engine/unwind/unwind.h"
#include "runtime/catalogue.h"
#include "runtime/dialect.h"
#include "runtime/golden.h"
#include "runtime/libraries.h"
#include "runtime/pins.h"
#include "runtime/programs.h"
#include "vfs/resolve.h"

/* Raise this when a golden image's file, or what a guest sees while it starts, changes. */
#define GOLDEN_VERSION "golden-1"

/* A pack's precompiled code, which guests/aot makes. */
#define PRECOMPILED "guest.so"

typedef struct loading {
    ortet_runtime *runtime;
    guest *target;
    int cache, shipped; /* folders, or -1 */
    bool unwinds;       /* the code that is wanted is that variant's */
    ortet_span wasm;
    buffer module_copy; /* these two are made only on a miss */
    prepared module;
} loading;

/* Opens the file that the manifest names under `key`, unless `*fd` is open already, and maps it. */
static ortet_status map_part(ortet_span *out, int *fd, const guest *self, const char *key,
                             ortet_error *err) {
    char path[PATH_MAX];
    const char *name = value_text(self->manifest, key).data;
    if (snprintf(path, sizeof path, "%s/%s", self->folder, name) >= (int)sizeof path)
        return FAIL(err, ORTET_BAD_GUEST, "%s: %s", name, strerror(ENAMETOOLONG));
    if (*fd < 0)
        *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int failure = *fd < 0 ? errno : ortet__map_descriptor(out, *fd);
    if (ortet__is_host_trouble(failure))
        return FAIL_OS(err, failure, "%s", name);
    return failure ? FAIL(err, ORTET_BAD_GUEST, "%s: %s", name, strerror(failure)) : ORTET_OK;
}

static void close_file(int *fd) {
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
}

/* For an archive that goes on in a second file, as one that is too large for a wheel does. */
static ortet_status join_rest(ortet_span *files, int first, const guest *self, ortet_error *err) {
    int fds[] = {first, -1};
    ortet_span rest = {"", 0};
    ortet_status status = map_part(&rest, &fds[1], self, "files_rest", err);
    ortet__unmap_file(&rest);
    ortet__unmap_file(files);
    int failure = status ? 0 : ortet__map_joined(files, fds, !self->beside_library);
    close_file(&fds[1]);
    return failure ? FAIL_OS(err, failure, "cannot join the guest's files") : status;
}

/* Hashing takes longer than a whole start from the cache. So the manifest's word is taken for
 * finding an entry, and checked before one is made. */
static digest claimed_hash(const guest *self, const char *key, ortet_span bytes) {
    digest hash;
    return ortet__digest_parse(&hash, value_text(self->manifest, key)) ? hash
                                                                       : ortet__sha256(&bytes, 1);
}

static ortet_status verify(const guest *self, const char *key, ortet_span bytes, ortet_error *err) {
    digest claimed;
    if (!ortet__digest_parse(&claimed, value_text(self->manifest, key)))
        return ORTET_OK;
    digest actual = ortet__sha256(&bytes, 1);
    if (!memcmp(&actual, &claimed, sizeof actual))
        return ORTET_OK;
    return FAIL(err, ORTET_BAD_GUEST, "the manifest's %s is wrong: the file has %s", key,
                ortet__digest_text(actual).text);
}

ortet_status ortet__module_read(buffer *out, const guest *self, ortet_error *err) {
    struct stat info;
    int failure = fstat(self->module_file, &info) ? errno : 0;
    ortet__buffer_cut(out, 0);
    char *to = failure ? NULL : ortet__buffer_extend(out, (size_t)info.st_size);
    if (!failure && !to)
        return FAIL_NOMEM(err);
    if (!failure)
        failure = ortet__read_at(self->module_file, to, out->length, 0);
    return failure
               ? FAIL_OS(err, failure, "cannot read the module of the %s guest", self->info.name)
               : ORTET_OK;
}

static ortet_status need_module(loading *self, ortet_error *err) {
    if (self->module.wasm.length)
        return ORTET_OK;
    /* What is prepared points into the module for as long as compiling takes. */
    ortet_span wasm = self->target->bundled_module;
    ortet_status status = ORTET_OK;
    if (!wasm.data) {
        status = ortet__module_read(&self->module_copy, self->target, err);
        wasm = buffer_span(&self->module_copy);
    }
    if (!status)
        status = verify(self->target, "module_sha256", wasm, err);
    return status ? status : ortet__prepare(&self->module, wasm, err);
}

static ortet_span digest_span(const digest *hash) {
    return (ortet_span){(const char *)hash->bytes, sizeof hash->bytes};
}

static cache_key code_key(const guest *self, bool counts_fuel) {
    ortet_span parts[] = {digest_span(&self->module_hash),
                          ortet_text(ortet__engine_flavour(self->loaded.engines[counts_fuel]))};
    return (cache_key){ortet__sha256(parts, COUNT_OF(parts)), "code"};
}

static cache_key wanted_key(const loading *self, bool counts_fuel) {
    cache_key key = code_key(self->target, counts_fuel);
    if (self->unwinds)
        key.hash =
            ortet__sha256((ortet_span[]){digest_span(&key.hash), ortet_text(UNWIND_VERSION)}, 2);
    return key;
}

static cache_key golden_key(const guest *self) {
    ortet_span parts[] = {
        digest_span(&self->module_hash), digest_span(&self->files_hash),
        ortet_text(self->is_program ? GOLDEN_VERSION "/program/" : GOLDEN_VERSION "/"),
        ortet_text(self->info.name)};
    return (cache_key){ortet__sha256(parts, COUNT_OF(parts)), "image"};
}

static ortet_status need_engine(loading *self, bool counts_fuel, ortet_error *err) {
    return ortet__runtime_engine(&self->target->loaded.engines[counts_fuel], self->runtime,
                                 counts_fuel, err);
}

/* The cache is opened, and so created, only when the guest's own folder lacks an entry. */
static int folder_for(loading *self, bool installed) {
    if (!installed && self->cache < 0)
        self->cache = ortet__cache_open(self->runtime->cache_path);
    return installed ? self->shipped : self->cache;
}

static bool find_entry(cache_entry *out, loading *self, cache_key key, bool installed) {
    return ortet__cache_get(out, folder_for(self, installed), key, installed);
}

static program *stored_code(loading *self, bool counts_fuel, bool installed) {
    return ortet__cache_program(self->target->loaded.engines[counts_fuel],
                                folder_for(self, installed), wanted_key(self, counts_fuel),
                                installed);
}

static ortet_status compile(program **out, loading *self, bool counts_fuel, ortet_error *err) {
    engine *home = self->target->loaded.engines[counts_fuel];
    buffer native = {0}, variant = {0};
    ortet_status status = need_module(self, err);
    if (!status && self->unwinds)
        status = ortet__make_unwindable(&variant, buffer_span(&self->module.wasm), err);
    if (!status)
        status = ortet__compile(&native, home,
                                buffer_span(self->unwinds ? &variant : &self->module.wasm), err);
    ortet__buffer_free(&variant);
    ortet_span part = buffer_span(&native);
    if (!status && self->cache >= 0)
        (void)ortet__cache_put(self->cache, wanted_key(self, counts_fuel), &part, 1);
    if (!status)
        status = ortet__program_load(out, home, -1, part, err);
    ortet__buffer_free(&native);
    return status;
}

static ortet_status check_exports(guest *self, const program *code, ortet_error *err) {
    struct executable *loaded = &self->loaded;
    /* The other copy may be running already. */
    if (!loaded->programs[0] && !loaded->programs[1]) {
        loaded->can_start = ortet__program_exports(code, "_start", "", 0);
        loaded->can_turn = ortet__program_exports(code, "ortet_turn", "", 0);
        loaded->has_preamble = ortet__program_exports(code, PREAMBLE_EXPORT, "", 0);
        loaded->can_fork = ortet__program_exports(code, "ortet_forked", "i", 0);
    }
    if (self->is_program ? loaded->can_start : ortet__program_exports(code, "ortet_eval", "ii", 0))
        return ORTET_OK;
    return FAIL(err, ORTET_BAD_GUEST, "the module does not export %s",
                self->is_program ? "_start(), so it is no command" : "ortet_eval(i32, i32)");
}

/* The module as wasmtime runs it. */
static ortet_status stored_or_compiled(program **out, loading *self, bool counts_fuel,
                                       ortet_error *err) {
    if ((*out = stored_code(self, counts_fuel, true)) ||
        (*out = stored_code(self, counts_fuel, false)))
        return ORTET_OK;
    int held = ortet__cache_lock(self->cache, wanted_key(self, counts_fuel));
    *out = stored_code(self, counts_fuel, false);
    ortet_status status = *out ? ORTET_OK : compile(out, self, counts_fuel, err);
    ortet__cache_unlock(held);
    return status;
}

static program *precompiled(const loading *self, bool counts_fuel) {
    const guest *target = self->target;
    char path[PATH_MAX];
    if (!target->beside_library || self->unwinds || self->runtime->only_wasmtime ||
        snprintf(path, sizeof path, "%s/" PRECOMPILED, target->folder) >= (int)sizeof path)
        return NULL;
    return ortet__program_open(target->loaded.engines[counts_fuel], path, target->module_hash);
}

static ortet_status load_code(loading *self, bool counts_fuel, ortet_error *err) {
    size_t index = program_index(counts_fuel, self->unwinds);
    if (self->target->loaded.programs[index])
        return ORTET_OK;
    ortet_status status = need_engine(self, counts_fuel, err);
    if (status)
        return status;
    program *code = precompiled(self, counts_fuel);
    if (!code)
        status = stored_or_compiled(&code, self, counts_fuel, err);
    if (!status && check_exports(self->target, code, err)) {
        ortet__program_free(code);
        return ORTET_BAD_GUEST;
    }
    self->target->loaded.programs[index] = code;
    return status;
}

static bool stored_golden(loading *self, bool installed) {
    cache_entry entry;
    bool found = find_entry(&entry, self, golden_key(self->target), installed) &&
                 ortet__golden_read(self->target, &entry);
    ortet__cache_close(&entry);
    return found;
}

static ortet_status make_golden(loading *self, ortet_error *err) {
    archive *files = &self->target->loaded.files;
    ortet_status status = need_module(self, err);
    if (!status)
        status = verify(self->target, "files_sha256", files->bytes, err);
    if (!status && files->bytes.length)
        status = ortet__archive_index(files, err);
    if (!status)
        status = load_code(self, false, err);
    return status ? status
                  : ortet__golden_make(self->runtime, self->target, &self->module, self->cache,
                                       golden_key(self->target), err);
}

static ortet_status load_golden(loading *self, ortet_error *err) {
    if (self->target->loaded.supply.golden || stored_golden(self, true) ||
        stored_golden(self, false))
        return ORTET_OK;
    int held = ortet__cache_lock(self->cache, golden_key(self->target));
    ortet_status status = stored_golden(self, false) ? ORTET_OK : make_golden(self, err);
    ortet__cache_unlock(held);
    return status;
}

static loading start_loading(ortet_runtime *runtime, guest *target) {
    bool is_trusted = (target->pack ? target->pack : target)->beside_library;
    int shipped = is_trusted ? open(target->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return (loading){.runtime = runtime, .target = target, .cache = -1, .shipped = shipped};
}

static void finish_loading(loading *self) {
    ortet__prepared_free(&self->module);
    ortet__buffer_free(&self->module_copy);
    if (!self->target->bundled_module.data)
        ortet__unmap_file(&self->wasm);
    close_file(&self->cache);
    close_file(&self->shipped);
}

static ortet_status read_folder(loading *self, ortet_error *err) {
    guest *target = self->target;
    archive *files = &target->loaded.files;
    int files_file = -1;
    /* After a failure, the module may have been mended. */
    if (!target->loaded.supply.golden)
        close_file(&target->module_file);
    ortet_status status = map_part(&self->wasm, &target->module_file, target, "module", err);
    if (!status && !files->bytes.length && ortet_value_get(target->manifest, "files"))
        status = map_part(&files->bytes, &files_file, target, "files", err);
    if (!status && files_file >= 0 && ortet_value_get(target->manifest, "files_rest")) {
        status = join_rest(&files->bytes, files_file, target, err);
    } else if (!status && files_file >= 0 && files->bytes.length && !target->beside_library) {
        files->source = (archive_source){true, files_file};
        files_file = -1;
    }
    close_file(&files_file);
    if (!status && !target->loaded.supply.golden) {
        target->module_hash = claimed_hash(target, "module_sha256", self->wasm);
        target->files_hash = claimed_hash(target, "files_sha256", files->bytes);
        status = load_golden(self, err);
        if (!status)
            target->loaded.id = ortet__guest_id(target);
    } else if (!status && !ortet_value_get(target->manifest, "module_sha256")) {
        digest now = ortet__sha256(&self->wasm, 1);
        if (memcmp(&now, &target->module_hash, sizeof now) != 0)
            status = FAIL(err, ORTET_BAD_GUEST, "its module has changed since it was loaded");
    }
    return status;
}

/* Its pack has been loaded. */
static ortet_status find_module(guest *self, ortet_error *err) {
    archive *files = &self->pack->loaded.files;
    ortet_span path = value_text(self->manifest, "module");
    ortet_status status = ortet__archive_index(files, err);
    if (status)
        return status;
    vfs inside = {.own = *files->index};
    vnode found;
    if (ortet__vfs_find(&found, &inside, ROOT_VNODE, path, true) ||
        !vfs_inode(&inside, found)->borrowed)
        return FAIL(err, ORTET_BAD_GUEST, "%.200s is not among the guest's files", path.data);
    const inode *file = vfs_inode(&inside, found);
    self->bundled_module = (ortet_span){file->borrowed, file->size};
    return ORTET_OK;
}

bool ortet__program_is_cached(ortet_runtime *self, guest *wanted) {
    loading probe = start_loading(self, wanted);
    bool found = !need_engine(&probe, false, NULL) &&
                 ortet__cache_has_had(folder_for(&probe, false), code_key(wanted, false));
    finish_loading(&probe);
    return found;
}

static ortet_status load(ortet_runtime *runtime, guest *target, bool counts_fuel,
                         ortet_error *err) {
    ortet_status status = target->pack ? find_module(target, err) : ORTET_OK;
    loading self = start_loading(runtime, target);
    self.wasm = target->bundled_module;
    if (!status && !target->bundle.length)
        status = target->is_program ? load_golden(&self, err) : read_folder(&self, err);
    if (!status)
        status = load_code(&self, counts_fuel, err);
    finish_loading(&self);
    if (!status && target->is_program && !target->runtime)
        target->loaded.id = ortet__sha256(
            (ortet_span[]){digest_span(&target->module_hash), digest_span(&target->golden_hash)},
            2);
    if (!status && !target->runtime) {
        target->runtime = runtime;
        target->loaded.loader = &ortet__executable_loader;
    }
    return status;
}

/* One thread at a time loads anything of a guest's. */
static void take_guest(ortet_runtime *self, guest *found) {
    lock_take(&self->guard);
    while (found->loader == ortet__generation())
        ortet__lock_wait(&self->guard, NEVER);
    found->loader = ortet__generation();
    lock_release(&self->guard);
}

static void give_guest(ortet_runtime *self, guest *found) {
    lock_take(&self->guard);
    found->loader = 0;
    lock_wake(&self->guard);
    lock_release(&self->guard);
}

ortet_status ortet__guest_load_unwindable(guest *found, bool counts_fuel, ortet_error *err) {
    take_guest(found->runtime, found);
    loading self = start_loading(found->runtime, found);
    self.unwinds = true;
    ortet_status status = load_code(&self, counts_fuel, err);
    /* A module that could be read and still was refused will be refused again. */
    bool is_refused = status == ORTET_BAD_GUEST && self.module.wasm.length;
    if (is_refused)
        found->loaded.cannot_unwind = true;
    finish_loading(&self);
    give_guest(found->runtime, found);
    return is_refused ? ORTET_OK : status;
}

ortet_status ortet__guest_load_twin(guest *found, ortet_error *err) {
    take_guest(found->runtime, found);
    loading self = start_loading(found->runtime, found);
    program *code = found->loaded.programs[0], *twin = NULL;
    ortet_status status =
        ortet__program_lacks_twin(code) ? stored_or_compiled(&twin, &self, false, err) : ORTET_OK;
    if (twin)
        ortet__program_give_twin(code, twin);
    finish_loading(&self);
    give_guest(found->runtime, found);
    return status;
}

ortet_status ortet__guest_load(ortet_runtime *self, guest *found, bool counts_fuel,
                               ortet_error *err) {
    if (found->ready[counts_fuel])
        return ORTET_OK;
    take_guest(self, found);
    ortet_error cause;
    ortet_status status =
        found->ready[counts_fuel] ? ORTET_OK : load(self, found, counts_fuel, &cause);
    found->ready[counts_fuel] = !status;
    give_guest(self, found);
    if (!status)
        return ORTET_OK;
    status = status == ORTET_NOMEM || status == ORTET_SYSTEM ? status : ORTET_BAD_GUEST;
    (void)FAIL(err, status, "cannot load the %s %s in %s: %s", found->info.name,
               found->is_program ? "program" : "guest", found->folder, cause.message);
    if (err && status == ORTET_SYSTEM)
        err->os_error = cause.os_error;
    return status;
}

static ortet_status copy_entry(loading *self, cache_key key, int folder, ortet_error *err) {
    cache_entry entry;
    errno = 0;
    if (!find_entry(&entry, self, key, true) && !find_entry(&entry, self, key, false))
        return FAIL_OS(err, ortet__is_host_trouble(errno) ? errno : 0,
                       "writing a guest's code needs a usable cache folder");
    int failure = ortet__cache_install(folder, key, &entry.contents, 1);
    ortet__cache_close(&entry);
    return failure ? FAIL_OS(err, failure, "cannot write the guest's %s", key.suffix) : ORTET_OK;
}

/* `folder` may be -1. */
static ortet_status prepare_one(ortet_runtime *runtime, guest *each, int folder, ortet_error *err) {
    ortet_status status = ortet__guest_load(runtime, each, false, err);
    if (!status && folder >= 0)
        status = ortet__guest_load_twin(each, err);
    if (status || folder < 0)
        return status;
    loading self = start_loading(runtime, each);
    status = copy_entry(&self, code_key(each, false), folder, err);
    if (!status)
        status = copy_entry(&self, golden_key(each), folder, err);
    finish_loading(&self);
    return status;
}

typedef struct preparing {
    ortet_runtime *runtime;
    int folder;
} preparing;

static ortet_status prepare_library(library *each, void *user, ortet_error *err) {
    const preparing *goal = user;
    ortet_status status = ortet__library_load(goal->runtime, each, false, err);
    if (status)
        return status;
    loading self = start_loading(goal->runtime, each->pack);
    status = copy_entry(&self, ortet__library_code_key(each, goal->runtime->engines[0]),
                        goal->folder, err);
    finish_loading(&self);
    return status;
}

ortet_status ortet_runtime_prepare(ortet_runtime *runtime, const char *language, const char *folder,
                                   ortet_error *err) {
    if (!runtime || !language)
        return FAIL(err, ORTET_INVALID, "the runtime or the language is NULL");
    guest *found = ortet__compiler_guest(runtime, language);
    ortet_status status = found ? ORTET_OK : ortet__guest_find(&found, runtime, language, err);
    if (status)
        return status;
    int target = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder && target < 0)
        return FAIL_OS(err, errno, "cannot open %s", folder);
    status = prepare_one(runtime, found, target, err);
    for (guest *each = found->programs; each && !status; each = each->next)
        status = prepare_one(runtime, each, target, err);
    if (!status && folder) /* most are never imported, and together they take minutes */
        status = ortet__pack_libraries(runtime, found, prepare_library,
                                       &(preparing){runtime, target}, err);
    close_file(&target);
    return status;
}
