#include "runtime/libraries.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "engine/side/link.h"
#include "engine/side/module.h"
#include "vfs/resolve.h"
#include "vfs/walk.h"

/* Libraries stay for the runtime's life, so files may add only so many. */
enum { MOST_EMBEDDED = 1024 };

static void free_library(library *self) {
    ortet__program_free(self->programs[0]);
    ortet__program_free(self->programs[1]);
    FREE_BUFFERS(&self->copy, &self->description);
    free(self);
}

void ortet__libraries_free(library *list) {
    for (library *next; list; list = next) {
        next = list->next;
        free_library(list);
    }
}

/* ---- The list, which only grows at its head. */

static library *with_id(library *list, digest id) {
    while (list && memcmp(&list->id, &id, sizeof id) != 0)
        list = list->next;
    return list;
}

library *ortet__library_known(const ortet_runtime *runtime, digest id) {
    return with_id(runtime->libraries, id);
}

/* Comparing is far quicker than hashing. */
digest ortet__library_id(const ortet_runtime *runtime, ortet_span module) {
    for (const library *each = runtime->libraries; each; each = each->next)
        if (!each->pack && each->module.length == module.length &&
            !memcmp(each->module.data, module.data, module.length))
            return each->id;
    return ortet__sha256(&module, 1);
}

/* Takes `fresh`, and returns it or an equal one. */
static library *enter(ortet_runtime *runtime, library *fresh) {
    fresh->next = runtime->libraries;
    library *rival;
    while (!(rival = with_id(fresh->next, fresh->id)))
        if (atomic_compare_exchange_strong(&runtime->libraries, &fresh->next, fresh))
            return fresh;
    free_library(fresh);
    return rival;
}

static ortet_status convert_and_check(library *self, ortet_runtime *runtime, ortet_error *err) {
    buffer code = {0};
    engine *home = NULL;
    ortet_status status = ortet__side_module_convert(&self->description, &code, self->module, err);
    if (!status)
        status = ortet__runtime_engine(&home, runtime, false, err);
    if (!status)
        status = ortet__validate(home, buffer_span(&code), err);
    ortet__buffer_free(&code);
    return status;
}

static ortet_status add(library **out, ortet_runtime *runtime, digest id, ortet_span module,
                        bool is_embedded, ortet_error *err) {
    *out = with_id(runtime->libraries, id);
    if (!*out) {
        library *fresh = calloc(1, sizeof *fresh);
        if (!fresh)
            return FAIL_NOMEM(err);
        fresh->id = id;
        fresh->is_embedded = is_embedded;
        ortet__buffer_add(&fresh->copy, module.data, module.length);
        fresh->module = buffer_span(&fresh->copy);
        ortet_status status =
            fresh->copy.failed ? FAIL_NOMEM(err) : convert_and_check(fresh, runtime, err);
        if (status) {
            free_library(fresh);
            return status;
        }
        *out = enter(runtime, fresh);
    }
    if (!is_embedded)
        (*out)->is_embedded = false;
    return ORTET_OK;
}

ortet_status ortet__library_add(library **out, ortet_runtime *runtime, ortet_span module,
                                ortet_error *err) {
    if (module.length > MAX_LIBRARY_BYTES)
        return FAIL(err, ORTET_BAD_GUEST, "it is larger than 256 MiB");
    return add(out, runtime, ortet__library_id(runtime, module), module, false, err);
}

/* ---- Those of packs. Snapshots hold the inode numbers of a guest's files, so these last. */

ortet_status ortet__library_of_pack(library **out, ortet_runtime *runtime, guest *pack,
                                    uint64_t file, ortet_error *err) {
    ortet_span parts[] = {ortet_text("in a pack"),
                          {(const char *)&pack->files_hash, sizeof pack->files_hash},
                          {(const char *)&file, sizeof file}};
    digest id = ortet__sha256(parts, COUNT_OF(parts));
    *out = with_id(runtime->libraries, id);
    if (*out)
        return ORTET_OK;
    library *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return FAIL_NOMEM(err);
    const inode *contents = ortet__tree_inode(pack->loaded.files.index, file);
    fresh->id = id;
    fresh->pack = pack;
    fresh->module = (ortet_span){contents->borrowed, contents->borrowed ? contents->size : 0};
    ortet_status status = ortet__side_module_convert(&fresh->description, NULL, fresh->module, err);
    if (status)
        free_library(fresh);
    else
        *out = enter(runtime, fresh);
    return status;
}

typedef struct pack_walk {
    ortet_runtime *runtime;
    guest *pack;
    library_user *use;
    void *user;
    ortet_status status;
    ortet_error *err;
} pack_walk;

static int visit_file(vfs *files, visit *each, void *user) {
    pack_walk *self = user;
    const inode *file = vfs_inode(files, each->at.node);
    library *found = NULL;
    /* Only a name is looked at, so that the other files stay on the disk. */
    if (file->type != INODE_FILE || !strstr(each->path, ".so"))
        return 0;
    self->status =
        ortet__library_of_pack(&found, self->runtime, self->pack, each->at.node.number, self->err);
    if (self->status == ORTET_BAD_GUEST)
        self->status = ORTET_OK;
    else if (!self->status && self->use)
        self->status = self->use(found, self->user, self->err);
    return self->status ? ECANCELED : 0;
}

ortet_status ortet__pack_libraries(ortet_runtime *runtime, guest *pack, library_user *use,
                                   void *user, ortet_error *err) {
    if (!ortet_value_get(pack->manifest, "wheel_tags") || !pack->loaded.files.bytes.length)
        return ORTET_OK;
    pack_walk walk = {runtime, pack, use, user, ortet__archive_index(&pack->loaded.files, err),
                      err};
    int failure = walk.status ? 0
                              : ortet__vfs_walk(&(vfs){.own = *pack->loaded.files.index},
                                                ROOT_VNODE, visit_file, &walk);
    return failure == ENOMEM ? FAIL_NOMEM(err) : walk.status;
}

static ortet_status add_those_of_packs(ortet_runtime *runtime, ortet_error *err) {
    lock_take(&runtime->guard);
    guest *lists[] = {runtime->guests, runtime->adopted};
    lock_release(&runtime->guard);
    ortet_status status = ORTET_OK;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (guest *each = lists[i]; each && !status; each = each->next)
            if (each->ready[0] || each->ready[1])
                status = ortet__pack_libraries(runtime, each, NULL, NULL, err);
    return status;
}

/* ---- Pins. One is the module itself. */

static bool path_of_pin(char *out, const ortet_runtime *runtime, digest id) {
    return runtime->pin_path && snprintf(out, PATH_MAX, "%s/library-%.32s.wasm", runtime->pin_path,
                                         ortet__digest_text(id).text) < PATH_MAX;
}

ortet_status ortet__library_pin(const ortet_runtime *runtime, const library *self,
                                ortet_error *err) {
    char path[PATH_MAX];
    struct stat info;
    if (!path_of_pin(path, runtime, self->id))
        return FAIL(err, ORTET_SYSTEM,
                    "cannot pin a native library: there is no home folder; set ORTET_PIN_DIR");
    if (!stat(path, &info) && (size_t)info.st_size == self->module.length)
        return ORTET_OK;
    int failure = ortet__make_folders(runtime->pin_path, 0700);
    if (!failure)
        failure = ortet__replace_file(AT_FDCWD, path, 0644, &self->module, 1);
    return failure ? FAIL_OS(err, failure,
                             "cannot pin a native library in %.200s, which opening without its "
                             "package needs (ORTET_PIN_DIR names another folder)",
                             runtime->pin_path)
                   : ORTET_OK;
}

static int read_pin(buffer *out, const char *path) {
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno;
    int failure = fstat(fd, &info) ? errno : (size_t)info.st_size > MAX_LIBRARY_BYTES ? EFBIG : 0;
    char *to = failure ? NULL : ortet__buffer_extend(out, (size_t)info.st_size);
    if (!failure)
        failure = to ? ortet__read_at(fd, to, out->length, 0) : ENOMEM;
    (void)close(fd);
    return failure;
}

/* A damaged pin is as good as none. */
static ortet_status add_pinned(library **out, ortet_runtime *runtime, digest id, ortet_error *err) {
    char path[PATH_MAX];
    buffer pin = {0};
    int failure = path_of_pin(path, runtime, id) ? read_pin(&pin, path) : ENOENT;
    ortet_span module = buffer_span(&pin);
    digest found = ortet__sha256(&module, 1);
    ortet_status status = ORTET_OK;
    if (failure == ENOMEM)
        status = FAIL_NOMEM(err);
    else if (ortet__is_host_trouble(failure))
        status = FAIL_OS(err, failure, "cannot read %.300s", path);
    else if (!failure && !memcmp(&found, &id, sizeof id))
        status = add(out, runtime, id, module, false, err);
    ortet__buffer_free(&pin);
    return status;
}

ortet_status ortet__library_find(library **out, ortet_runtime *runtime, digest id,
                                 ortet_error *err) {
    *out = with_id(runtime->libraries, id);
    ortet_status status = *out ? ORTET_OK : add_pinned(out, runtime, id, err);
    if (!status && !*out && !(status = add_those_of_packs(runtime, err)))
        *out = with_id(runtime->libraries, id);
    if (status || *out)
        return status;
    return FAIL(err, ORTET_BAD_SNAPSHOT,
                "the sandbox has used a native library (%.12s) that is not pinned here: give the "
                "fork the same packages, or save it as portable where it was made and load that "
                "with your consent (embedded_guests)",
                ortet__digest_text(id).text);
}

/* ---- Embedding. */

void ortet__library_embed(packer *out, const library *self) {
    ortet__buffer_add(&out->body, self->module.data, self->module.length);
    ortet__pack(out, "LIBR");
}

static void add_embedded(unpacker *in, ortet_runtime *runtime) {
    ortet_span module = reader_take(&in->body, in->body.left);
    digest id = ortet__library_id(runtime, module);
    size_t embedded = 0;
    for (const library *each = runtime->libraries; each; each = each->next)
        embedded += each->is_embedded;
    if (embedded >= MOST_EMBEDDED && !with_id(runtime->libraries, id)) {
        ortet__refuse(in, "the runtime has taken %d embedded libraries already; make a new one",
                      MOST_EMBEDDED);
        return;
    }
    ortet_error cause;
    ortet_status status = add(&(library *){NULL}, runtime, id, module, true, &cause);
    if (status == ORTET_NOMEM)
        unpack_out_of_memory(in);
    else if (status)
        ortet__refuse(in, "it embeds a native library that is refused: %s", cause.message);
}

void ortet__embedded_libraries_unpack(unpacker *in, ortet_runtime *runtime, bool consent) {
    for (section found; ortet__unpack_skip(&found, in, "LIBR");) {
        if (!runtime || !consent)
            continue;
        ortet__unpack_section(in, &found, MAX_LIBRARY_BYTES);
        if (!in->status)
            add_embedded(in, runtime);
    }
}

/* ---- Native code. */

/* By content, so that packs share code, and keep it when they are built again. */
cache_key ortet__library_code_key(const library *self, const engine *home) {
    digest hash = self->pack ? ortet__sha256(&self->module, 1) : self->id;
    ortet_span parts[] = {{(const char *)&hash, sizeof hash},
                          ortet_text(CONVERTER_VERSION),
                          ortet_text(ortet__engine_flavour(home))};
    return (cache_key){ortet__sha256(parts, COUNT_OF(parts)), "code"};
}

static program *shipped_code(const library *self, engine *home, cache_key key) {
    if (!self->pack || !self->pack->beside_library)
        return NULL;
    int folder = open(self->pack->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    program *code = ortet__cache_program(home, folder, key, true);
    if (folder >= 0)
        (void)close(folder);
    return code;
}

static ortet_status compile(program **out, const library *self, engine *home, int cache,
                            cache_key key, ortet_error *err) {
    buffer description = {0}, wasm = {0}, native = {0};
    ortet_status status = ortet__side_module_convert(&description, &wasm, self->module, err);
    if (!status)
        status = ortet__compile(&native, home, buffer_span(&wasm), err);
    ortet_span part = buffer_span(&native);
    if (!status && cache >= 0)
        (void)ortet__cache_put(cache, key, &part, 1);
    if (!status)
        status = ortet__program_load(out, home, -1, part, err);
    FREE_BUFFERS(&description, &wasm, &native);
    return status;
}

/* The cache's lock keeps threads as well as processes from compiling one library at once. */
static ortet_status cached_code(program **out, const ortet_runtime *runtime, const library *self,
                                engine *home, cache_key key, ortet_error *err) {
    int cache = ortet__cache_open(runtime->cache_path);
    *out = ortet__cache_program(home, cache, key, false);
    int held = *out ? -1 : ortet__cache_lock(cache, key);
    if (held >= 0)
        *out = ortet__cache_program(home, cache, key, false);
    ortet_status status = *out ? ORTET_OK : compile(out, self, home, cache, key, err);
    ortet__cache_unlock(held);
    if (cache >= 0)
        (void)close(cache);
    return status;
}

ortet_status ortet__library_load(ortet_runtime *runtime, library *self, bool counts_fuel,
                                 ortet_error *err) {
    if (self->programs[counts_fuel])
        return ORTET_OK;
    engine *home = NULL;
    ortet_status status = ortet__runtime_engine(&home, runtime, counts_fuel, err);
    if (status)
        return status;
    cache_key key = ortet__library_code_key(self, home);
    program *code = shipped_code(self, home, key), *rival = NULL;
    if (!code)
        status = cached_code(&code, runtime, self, home, key, err);
    if (!status && !atomic_compare_exchange_strong(&self->programs[counts_fuel], &rival, code))
        ortet__program_free(code);
    return status;
}
