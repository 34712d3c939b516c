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
#include "runtime/pins.h"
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
    while (list && !digest_equals(list->id, id))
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

/* One that is not a pack's gets its own copy of the module, and is checked as compiling would. */
static ortet_status convert(library *self, ortet_runtime *runtime, ortet_error *err) {
    if (self->pack)
        return ortet__side_module_convert(&self->description, NULL, self->module, err);
    buffer_add_span(&self->copy, self->module);
    self->module = buffer_span(&self->copy);
    if (self->copy.failed)
        return FAIL_NOMEM(err);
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

/* `wanted` has its id and its module, and says where that came from. */
static ortet_status add(library **out, ortet_runtime *runtime, library wanted, ortet_error *err) {
    *out = with_id(runtime->libraries, wanted.id);
    if (!*out) {
        library *fresh = malloc(sizeof *fresh);
        if (!fresh)
            return FAIL_NOMEM(err);
        *fresh = wanted;
        ortet_status status = convert(fresh, runtime, err);
        if (status) {
            free_library(fresh);
            return status;
        }
        *out = enter(runtime, fresh);
    }
    if (!wanted.is_embedded)
        (*out)->is_embedded = false;
    return ORTET_OK;
}

ortet_status ortet__library_add(library **out, ortet_runtime *runtime, ortet_span module,
                                ortet_error *err) {
    if (module.length > MAX_LIBRARY_BYTES)
        return FAIL(err, ORTET_BAD_GUEST, "it is larger than 256 MiB");
    return add(out, runtime, (library){ortet__library_id(runtime, module), .module = module}, err);
}

/* ---- Those of packs. Snapshots hold the inode numbers of a guest's files, so these last. */

ortet_status ortet__library_of_pack(library **out, ortet_runtime *runtime, guest *pack,
                                    uint64_t file, ortet_error *err) {
    ortet_span parts[] = {ortet_text("in a pack"),
                          digest_span(&pack->files_hash),
                          {(const char *)&file, sizeof file}};
    const inode *contents = ortet__tree_inode(pack->loaded.files.index, file);
    ortet_span module = {contents->borrowed, contents->borrowed ? contents->size : 0};
    return add(out, runtime, (library){ortet__sha256(parts, COUNT_OF(parts)), module, .pack = pack},
               err);
}

typedef struct pack_walk {
    ortet_runtime *runtime;
    guest *pack;
} pack_walk;

static int visit_file(vfs *files, visit *each, void *user) {
    pack_walk *self = user;
    const inode *file = vfs_inode(files, each->at.node);
    library *found = NULL;
    /* Only a name is looked at, so that the other files stay on the disk. */
    if (file->type != INODE_FILE || !strstr(each->path, ".so"))
        return 0;
    /* Whatever else goes wrong, the file is just no library. */
    ortet_status status =
        ortet__library_of_pack(&found, self->runtime, self->pack, each->at.node.number, NULL);
    return status == ORTET_NOMEM ? ENOMEM : 0;
}

ortet_status ortet__pack_libraries(ortet_runtime *runtime, guest *pack, ortet_error *err) {
    archive *files = &pack->loaded.files;
    if (!ortet_value_get(pack->manifest, "wheel_tags") || !files->bytes.length)
        return ORTET_OK;
    ortet_status status = ortet__archive_index(files, err);
    if (!status && ortet__vfs_walk(&(vfs){.own = *files->index}, ROOT_VNODE, visit_file,
                                   &(pack_walk){runtime, pack}) == ENOMEM)
        return FAIL_NOMEM(err);
    return status;
}

static ortet_status add_those_of_packs(ortet_runtime *runtime, ortet_error *err) {
    guest *lists[] = {runtime->guests, runtime->adopted};
    ortet_status status = ORTET_OK;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (guest *each = lists[i]; each && !status; each = each->next)
            if (each->ready[0] || each->ready[1])
                status = ortet__pack_libraries(runtime, each, err);
    return status;
}

/* ---- Pins. One is the module itself. */

static bool path_of_pin(char *out, const ortet_runtime *runtime, digest id) {
    return runtime->pin_path && snprintf(out, PATH_MAX, "%s/library-%.32s.wasm", runtime->pin_path,
                                         ortet__digest_text(id).text) < PATH_MAX;
}

static int read_pin(buffer *out, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int failure = fd < 0 ? errno : ortet__read_whole(out, fd, MAX_LIBRARY_BYTES);
    close_if_open(fd);
    return failure;
}

static bool holds_module(const char *path, const void *owner) {
    const library *self = owner;
    buffer pin = {0};
    bool holds = !read_pin(&pin, path) && !ortet__span_compare(buffer_span(&pin), self->module);
    ortet__buffer_free(&pin);
    return holds;
}

ortet_status ortet__library_pin(const ortet_runtime *runtime, const library *self,
                                ortet_error *err) {
    char path[PATH_MAX];
    struct stat info;
    if (!path_of_pin(path, runtime, self->id))
        return FAIL(err, ORTET_SYSTEM,
                    "cannot pin a native library: there is no home folder; set ORTET_PIN_DIR");
    if (!stat(path, &info) && (size_t)info.st_size == self->module.length &&
        ortet__pin_is_sound(path, holds_module, self))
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

/* A damaged pin is as good as none. */
static ortet_status add_pinned(library **out, ortet_runtime *runtime, digest id, ortet_error *err) {
    char path[PATH_MAX];
    if (!path_of_pin(path, runtime, id))
        return ORTET_OK;
    buffer pin = {0};
    int failure = read_pin(&pin, path);
    ortet_span module = buffer_span(&pin);
    ortet_status status = ORTET_OK;
    if (failure == ENOMEM)
        status = FAIL_NOMEM(err);
    else if (ortet__is_host_trouble(failure))
        status = FAIL_OS(err, failure, "cannot read %.300s", path);
    else if (!failure && digest_equals(ortet__sha256(&module, 1), id))
        status = add(out, runtime, (library){id, .module = module}, err);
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
    ortet_status status =
        add(&(library *){NULL}, runtime, (library){id, module, .is_embedded = true}, &cause);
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
