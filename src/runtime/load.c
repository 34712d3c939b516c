#include "runtime/load.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/value.h"
#include "engine/side/module.h"
#include "engine/unwind/unwind.h"
#include "runtime/catalogue.h"
#include "runtime/dialect.h"
#include "runtime/golden.h"
#include "runtime/pins.h"
#include "runtime/programs.h"
#include "vfs/resolve.h"

/* Raise this when a golden image's file, or what a guest sees while it starts, changes. */
#define GOLDEN_VERSION "golden-1"

/* A pack's precompiled code, which guests/aot makes. */
#define PRECOMPILED "guest.so"

typedef struct loading {
    ortet_runtime *runtime;
    guest *target;       /* for a library: its pack, or NULL */
    const library *side; /* NULL unless the code that is wanted is a library's */
    bool unwinds;        /* it is that of the guest's variant */
    engine *home;        /* it is for this engine */
    program *code;       /* once it has been found */
    buffer module_copy;  /* these two are made only on a miss */
    prepared module;
} loading;

/* ---- A guest's own files. */

/* Opens and maps the file that the manifest names under `key`. */
static ortet_status map_part(ortet_span *out, int *fd, const guest *self, const char *key,
                             ortet_error *err) {
    char path[PATH_MAX];
    const char *name = value_text(self->manifest, key).data;
    if (snprintf(path, sizeof path, "%s/%s", self->folder, name) >= (int)sizeof path)
        return FAIL(err, ORTET_BAD_GUEST, "%s: %s", name, strerror(ENAMETOOLONG));
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int failure = *fd < 0 ? errno : ortet__map_descriptor(out, *fd);
    if (ortet__is_host_trouble(failure))
        return FAIL_OS(err, failure, "%s", name);
    return failure ? FAIL(err, ORTET_BAD_GUEST, "%s: %s", name, strerror(failure)) : ORTET_OK;
}

/* For an archive that goes on in a second file, as one that is too large for a wheel does. */
static ortet_status join_rest(ortet_span *files, int first, const guest *self, ortet_error *err) {
    int fds[] = {first, -1};
    ortet_span rest = {"", 0};
    ortet_status status = map_part(&rest, &fds[1], self, "files_rest", err);
    ortet__unmap_file(&rest);
    ortet__unmap_file(files);
    int failure = status ? 0 : ortet__map_joined(files, fds, !self->beside_library);
    close_if_open(fds[1]);
    return failure ? FAIL_OS(err, failure, "cannot join the guest's files") : status;
}

/* Hashing takes longer than a whole start from the cache. So the manifest's word is taken for
 * finding an entry, and checked before one is made. */
static digest claimed_hash(const guest *self, const char *key, ortet_span bytes) {
    digest hash;
    return ortet__digest_parse(&hash, value_text(self->manifest, key)) ? hash
                                                                       : ortet__sha256(&bytes, 1);
}

static ortet_status verify(const guest *self, const char *key, digest claimed, ortet_span bytes,
                           ortet_error *err) {
    digest actual = ortet__sha256(&bytes, 1);
    if (digest_equals(actual, claimed))
        return ORTET_OK;
    if (!ortet_value_get(self->manifest, key))
        return FAIL(err, ORTET_BAD_GUEST, "one of its files has changed since it was loaded");
    return FAIL(err, ORTET_BAD_GUEST, "the manifest's %s is wrong: the file has %s", key,
                ortet__digest_text(actual).text);
}

static ortet_status read_folder(guest *self, ortet_error *err) {
    archive *files = &self->loaded.files;
    ortet_span wasm = {"", 0};
    int files_file = -1;
    /* After a failure, the module may have been mended. */
    close_if_open(self->module_file);
    self->module_file = -1;
    ortet_status status = map_part(&wasm, &self->module_file, self, "module", err);
    if (!status && !files->bytes.length && ortet_value_get(self->manifest, "files"))
        status = map_part(&files->bytes, &files_file, self, "files", err);
    if (!status && files_file >= 0 && ortet_value_get(self->manifest, "files_rest")) {
        status = join_rest(&files->bytes, files_file, self, err);
    } else if (!status && files_file >= 0 && files->bytes.length && !self->beside_library) {
        files->source = (archive_source){true, files_file};
        files_file = -1;
    }
    close_if_open(files_file);
    self->module_hash = claimed_hash(self, "module_sha256", wasm);
    self->files_hash = claimed_hash(self, "files_sha256", files->bytes);
    ortet__unmap_file(&wasm);
    return status;
}

/* For a program whose pack has been loaded. */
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

ortet_status ortet__module_read(ortet_span *out, buffer *copy, const guest *self,
                                ortet_error *err) {
    *out = self->bundled_module;
    if (out->data)
        return ORTET_OK;
    int failure = ortet__read_whole(copy, self->module_file, UINT64_MAX);
    *out = buffer_span(copy);
    if (copy->failed)
        return FAIL_NOMEM(err);
    return failure
               ? FAIL_OS(err, failure, "cannot read the module of the %s guest", self->info.name)
               : ORTET_OK;
}

/* What is prepared points into the module for as long as compiling takes. */
static ortet_status need_module(loading *self, ortet_error *err) {
    if (self->module.wasm.length)
        return ORTET_OK;
    const guest *target = self->target;
    ortet_span wasm;
    ortet_status status = ortet__module_read(&wasm, &self->module_copy, target, err);
    if (!status)
        status = verify(target, "module_sha256", target->module_hash, wasm, err);
    return status ? status : ortet__prepare(&self->module, wasm, err);
}

/* ---- Stored entries. */

static cache_key code_key(digest module_hash, const char *converter, const engine *home) {
    ortet_span parts[] = {digest_span(&module_hash), ortet_text(converter),
                          ortet_text(ortet__engine_flavour(home))};
    return (cache_key){ortet__sha256(parts, COUNT_OF(parts)), "code"};
}

/* By content, so that packs share code, and keep it when they are built again. */
static cache_key library_key(const library *self, const engine *home) {
    return code_key(self->pack ? ortet__sha256(&self->module, 1) : self->id, CONVERTER_VERSION,
                    home);
}

static cache_key golden_key(const guest *self) {
    ortet_span parts[] = {
        digest_span(&self->module_hash), digest_span(&self->files_hash),
        ortet_text(self->is_program ? GOLDEN_VERSION "/program/" : GOLDEN_VERSION "/"),
        ortet_text(self->info.name)};
    return (cache_key){ortet__sha256(parts, COUNT_OF(parts)), "image"};
}

/* The guest's own folder, if it is trusted with native code; else -1. `self` may be NULL. */
static int open_shipped(const guest *self) {
    bool is_trusted = self && (self->pack ? self->pack : self)->beside_library;
    return is_trusted ? open(self->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

/* For either, the folder may be -1. */
typedef bool entry_reader(loading *self, int folder, cache_key key, bool installed);
typedef ortet_status entry_maker(loading *self, int cache, cache_key key, ortet_error *err);

/* The cache is opened, and so created, only when the guest's own folder lacks the entry. Its lock
 * keeps threads as well as processes from making one entry at once. */
static ortet_status take_or_make(loading *self, cache_key key, entry_reader *take,
                                 entry_maker *make, ortet_error *err) {
    int folder = open_shipped(self->target);
    bool is_shipped = take(self, folder, key, true);
    close_if_open(folder);
    if (is_shipped)
        return ORTET_OK;
    ortet_status status = ORTET_OK;
    folder = ortet__cache_open(self->runtime->cache_path);
    if (!take(self, folder, key, false)) {
        int held = ortet__cache_lock(folder, key);
        if (!take(self, folder, key, false))
            status = make(self, folder, key, err);
        ortet__cache_unlock(held);
    }
    close_if_open(folder);
    return status;
}

bool ortet__module_is_cached(ortet_runtime *runtime, digest hash) {
    engine *home = NULL;
    int cache = ortet__cache_open(runtime->cache_path);
    bool found = !ortet__runtime_engine(&home, runtime, false, NULL) &&
                 ortet__cache_has_had(cache, code_key(hash, "", home));
    close_if_open(cache);
    return found;
}

/* ---- Native code. */

static bool take_code(loading *self, int folder, cache_key key, bool installed) {
    return (self->code = ortet__cache_program(self->home, folder, key, installed));
}

static ortet_status make_code(loading *self, int cache, cache_key key, ortet_error *err) {
    buffer description = {0}, rewritten = {0};
    ortet_status status =
        self->side ? ortet__side_module_convert(&description, &rewritten, self->side->module, err)
                   : need_module(self, err);
    if (!status && self->unwinds)
        status = ortet__make_unwindable(&rewritten, buffer_span(&self->module.wasm), err);
    const buffer *wasm = rewritten.length ? &rewritten : &self->module.wasm;
    if (!status)
        status = ortet__cache_compile(&self->code, self->home, cache, key, buffer_span(wasm), err);
    FREE_BUFFERS(&description, &rewritten);
    return status;
}

ortet_status ortet__library_load(ortet_runtime *runtime, library *side, bool counts_fuel,
                                 ortet_error *err) {
    if (side->programs[counts_fuel])
        return ORTET_OK;
    loading self = {.runtime = runtime, .target = side->pack, .side = side};
    program *rival = NULL;
    ortet_status status = ortet__runtime_engine(&self.home, runtime, counts_fuel, err);
    if (!status)
        status = take_or_make(&self, library_key(side, self.home), take_code, make_code, err);
    if (!status && !atomic_compare_exchange_strong(&side->programs[counts_fuel], &rival, self.code))
        ortet__program_free(self.code);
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

/* The guest's module as wasmtime runs it. */
static ortet_status find_code(loading *self, ortet_error *err) {
    cache_key key = code_key(self->target->module_hash, "", self->home);
    if (self->unwinds)
        key.hash =
            ortet__sha256((ortet_span[]){digest_span(&key.hash), ortet_text(UNWIND_VERSION)}, 2);
    return take_or_make(self, key, take_code, make_code, err);
}

static program *precompiled(const loading *self) {
    const guest *target = self->target;
    char path[PATH_MAX];
    if (!target->beside_library || self->unwinds || self->runtime->only_wasmtime ||
        snprintf(path, sizeof path, "%s/" PRECOMPILED, target->folder) >= (int)sizeof path)
        return NULL;
    return ortet__program_open(self->home, path, target->module_hash);
}

static ortet_status load_code(loading *self, bool counts_fuel, ortet_error *err) {
    struct executable *loaded = &self->target->loaded;
    size_t index = program_index(counts_fuel, self->unwinds);
    if (loaded->programs[index])
        return ORTET_OK;
    ortet_status status = ortet__runtime_engine(&self->home, self->runtime, counts_fuel, err);
    if (status)
        return status;
    loaded->engines[counts_fuel] = self->home;
    if (!(self->code = precompiled(self)))
        status = find_code(self, err);
    if (!status)
        status = check_exports(self->target, self->code, err);
    if (status)
        ortet__program_free(self->code);
    else
        loaded->programs[index] = self->code;
    return status;
}

/* ---- Guests. */

static bool take_golden(loading *self, int folder, cache_key key, bool installed) {
    cache_entry entry;
    bool found = ortet__cache_get(&entry, folder, key, installed) &&
                 ortet__golden_read(self->target, &entry);
    ortet__cache_close(&entry);
    return found;
}

static ortet_status make_golden(loading *self, int cache, cache_key key, ortet_error *err) {
    guest *target = self->target;
    archive *files = &target->loaded.files;
    ortet_status status = need_module(self, err);
    if (!status && !target->is_program)
        status = verify(target, "files_sha256", target->files_hash, files->bytes, err);
    if (!status && files->bytes.length)
        status = ortet__archive_index(files, err);
    if (!status)
        status = load_code(self, false, err);
    return status ? status
                  : ortet__golden_make(self->runtime, target, &self->module, cache, key, err);
}

static ortet_status load_golden(loading *self, ortet_error *err) {
    guest *target = self->target;
    ortet_status status = ORTET_OK;
    if (!target->is_program)
        status = read_folder(target, err);
    else if (target->pack)
        status = find_module(target, err);
    return status ? status : take_or_make(self, golden_key(target), take_golden, make_golden, err);
}

/* One thread at a time loads anything of a guest's. */
static loading start_loading(ortet_runtime *runtime, guest *target) {
    lock_take(&runtime->guard);
    while (target->loader == ortet__generation())
        ortet__lock_wait(&runtime->guard, NEVER);
    target->loader = ortet__generation();
    lock_release(&runtime->guard);
    return (loading){.runtime = runtime, .target = target};
}

static void finish_loading(loading *self) {
    ortet__prepared_free(&self->module);
    ortet__buffer_free(&self->module_copy);
    lock_take(&self->runtime->guard);
    self->target->loader = 0;
    lock_wake(&self->runtime->guard);
    lock_release(&self->runtime->guard);
}

ortet_status ortet__guest_load(ortet_runtime *runtime, guest *found, bool counts_fuel,
                               ortet_error *err) {
    if (found->ready[counts_fuel])
        return ORTET_OK;
    loading self = start_loading(runtime, found);
    ortet_error cause;
    ortet_status status = found->loaded.supply.golden ? ORTET_OK : load_golden(&self, &cause);
    if (!status)
        status = load_code(&self, counts_fuel, &cause);
    if (!status && !found->runtime) {
        found->runtime = runtime;
        found->loaded.id = ortet__guest_id(found);
        found->loaded.loader = &ortet__executable_loader;
    }
    found->ready[counts_fuel] = !status;
    finish_loading(&self);
    if (!status)
        return ORTET_OK;
    status = status == ORTET_NOMEM || status == ORTET_SYSTEM ? status : ORTET_BAD_GUEST;
    (void)FAIL(err, status, "cannot load the %s %s in %s: %s", found->info.name,
               found->is_program ? "program" : "guest", found->folder, cause.message);
    if (err && status == ORTET_SYSTEM)
        err->os_error = cause.os_error;
    return status;
}

ortet_status ortet__load_variant(struct executable *loaded, bool counts_fuel, bool unwinds,
                                 ortet_error *err) {
    guest *found = guest_of(loaded);
    if (!unwinds)
        return ortet__guest_load(found->runtime, found, counts_fuel, err);
    loading self = start_loading(found->runtime, found);
    self.unwinds = true;
    ortet_status status = load_code(&self, counts_fuel, err);
    /* A module that could be read and still was refused will be refused again. */
    bool is_refused = status == ORTET_BAD_GUEST && self.module.wasm.length;
    if (is_refused)
        loaded->cannot_unwind = true;
    finish_loading(&self);
    return is_refused ? ORTET_OK : status;
}

ortet_status ortet__load_twin(struct executable *loaded, ortet_error *err) {
    loading self = start_loading(guest_of(loaded)->runtime, guest_of(loaded));
    self.home = loaded->engines[0];
    ortet_status status =
        ortet__program_lacks_twin(loaded->programs[0]) ? find_code(&self, err) : ORTET_OK;
    if (self.code)
        ortet__program_give_twin(loaded->programs[0], self.code);
    finish_loading(&self);
    return status;
}

guest *ortet__guest_adopted(const ortet_runtime *runtime, guest_origin origin, digest id) {
    guest *each = runtime->adopted;
    while (each && (each->origin != origin || !digest_equals(each->loaded.id, id)))
        each = each->next;
    return each;
}

ortet_status ortet__guest_adopt(guest **out, ortet_runtime *runtime, guest *fresh,
                                ortet_error *err) {
    ortet_status status = ortet__guest_load(runtime, fresh, false, err);
    lock_take(&runtime->guard);
    *out = status ? NULL : ortet__guest_adopted(runtime, fresh->origin, fresh->loaded.id);
    if (!status && !*out) {
        fresh->next = runtime->adopted;
        runtime->adopted = *out = fresh;
    }
    lock_release(&runtime->guard);
    if (*out != fresh)
        ortet__guest_free(fresh);
    return status;
}

/* ---- Writing a loaded guest's entries to a folder. */

static ortet_status copy_entry(const guest *owner, cache_key key, int folder, ortet_error *err) {
    cache_entry entry;
    errno = 0;
    int shipped = open_shipped(owner), cache = ortet__cache_open(owner->runtime->cache_path);
    bool found =
        ortet__cache_get(&entry, shipped, key, true) || ortet__cache_get(&entry, cache, key, false);
    int failure = found ? ortet__cache_install(folder, key, &entry.contents, 1) : errno;
    ortet__cache_close(&entry);
    close_if_open(shipped);
    close_if_open(cache);
    if (!found)
        return FAIL_OS(err, ortet__is_host_trouble(failure) ? failure : 0,
                       "writing a guest's code needs a usable cache folder");
    return failure ? FAIL_OS(err, failure, "cannot write the guest's %s", key.suffix) : ORTET_OK;
}

/* `folder` may be -1. */
static ortet_status prepare_one(ortet_runtime *runtime, guest *each, int folder, ortet_error *err) {
    ortet_status status = ortet__guest_load(runtime, each, false, err);
    if (status || folder < 0)
        return status;
    status = ortet__load_twin(&each->loaded, err);
    if (!status)
        status =
            copy_entry(each, code_key(each->module_hash, "", runtime->engines[0]), folder, err);
    return status ? status : copy_entry(each, golden_key(each), folder, err);
}

static ortet_status prepare_libraries(ortet_runtime *runtime, guest *pack, int folder,
                                      ortet_error *err) {
    ortet_status status = ortet__pack_libraries(runtime, pack, err);
    for (library *each = runtime->libraries; each && !status; each = each->next) {
        if (!each->pack || !digest_equals(each->pack->files_hash, pack->files_hash))
            continue;
        status = ortet__library_load(runtime, each, false, err);
        if (!status)
            status = copy_entry(each->pack, library_key(each, runtime->engines[0]), folder, err);
    }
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
        status = prepare_libraries(runtime, found, target, err);
    close_if_open(target);
    return status;
}
