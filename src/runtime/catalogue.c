/* Finding guests and reading their manifests. */
#include "runtime/catalogue.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "base/text.h"
#include "base/value.h"
#include "world/parked.h"

#define MANIFEST "guest.json"
enum { MOST_MANIFEST_BYTES = 1 << 20, MOST_NAME_BYTES = 64, MOST_PROGRAMS = 1024 };

typedef struct search {
    ortet_runtime *runtime;
    guest_origin origin;
    const char *installed; /* the real path of the guests beside the library, or "" */
    bool is_trusted;       /* though it is not under `installed` */
} search;

static void free_one(guest *self) {
    struct executable *loaded = &self->loaded;
    for (size_t i = 0; i < COUNT_OF(loaded->programs); i++)
        ortet__program_free(loaded->programs[i]);
    ortet__image_release(loaded->supply.golden);
    FREE_BUFFERS(&loaded->supply.written, &loaded->supply.read);
    ortet__archive_destroy(&loaded->files);
    ortet__unmap_file(self->bundle.length ? &self->bundle : &loaded->files.bytes);
    close_if_open(self->module_file);
    if (!self->is_program)
        ortet_value_free((ortet_value *)self->manifest);
    ortet__buffer_free(&self->copy);
    free(self->folder);
    free(self);
}

void ortet__guest_free(guest *self) {
    for (guest *each = self->programs, *next; each; each = next) {
        next = each->next;
        free_one(each);
    }
    free_one(self);
}

bool ortet__is_plain_name(ortet_span name) {
    return name.length > 0 && name.length <= MOST_NAME_BYTES && name.data[0] != '.' &&
           span_is_alnum_or(name, "_-+.");
}

static ortet_status check_manifest(const ortet_value *manifest, ortet_error *err) {
    typedef enum field_kind { NAME, TEXT, LIST, NUMBER, DIGEST } field_kind;
    static const char *const wanted[] = {"a name of letters, digits and _-+.", "a string",
                                         "a list of strings", "a whole number", "64 hex digits"};
    static const struct {
        const char *key;
        field_kind kind;
        bool required;
    } fields[] = {{"abi", NUMBER, true},           {"name", NAME, true},
                  {"module", NAME, true},          {"files", NAME, false},
                  {"pack", NAME, false},           {"description", TEXT, false},
                  {"warmup", TEXT, false},         {"aliases", LIST, false},
                  {"libraries", LIST, false},      {"checkers", LIST, false},
                  {"bundlers", LIST, false},       {"translates", LIST, false},
                  {"priority", NUMBER, false},     {"module_sha256", DIGEST, false},
                  {"files_sha256", DIGEST, false}, {"files_rest", NAME, false}};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const ortet_value *value = ortet_value_get(manifest, fields[i].key);
        ortet_span text = value_text(manifest, fields[i].key);
        digest ignored;
        bool fits[] = {[NAME] = ortet__is_plain_name(text),
                       [TEXT] = value && value->type == ORTET_STRING,
                       [LIST] = value && value_is_list_of_strings(value),
                       [NUMBER] = value && value->type == ORTET_INT,
                       [DIGEST] = ortet__digest_parse(&ignored, text)};
        if ((value || fields[i].required) && !fits[fields[i].kind])
            return FAIL(err, ORTET_BAD_GUEST, "\"%s\" must be %s", fields[i].key,
                        wanted[fields[i].kind]);
    }
    int64_t abi = ortet_value_get(manifest, "abi")->as.integer;
    if (abi != ORTET_ABI_VERSION)
        return FAIL(err, ORTET_BAD_GUEST, "it needs guest ABI %lld, and Ortet %s has ABI %d",
                    (long long)abi, ORTET_VERSION, ORTET_ABI_VERSION);
    return ORTET_OK;
}

/* The manifest has been checked. NULL for lack of memory. */
static guest *new_guest(const char *name, const ortet_value *manifest, const char *folder) {
    const ortet_value *libraries = ortet_value_get(manifest, "libraries");
    size_t count = libraries ? libraries->length : 0;
    guest *self = calloc(1, sizeof *self + (count + 1) * sizeof(const char *));
    if (!self || !(self->folder = strdup(folder))) {
        free(self);
        return NULL;
    }
    const char **names = (const char **)(self + 1); /* in the same block */
    for (size_t i = 0; i < count; i++)
        names[i] = value_span(&libraries->as.items[i]).data;
    ortet_span pack = value_text(manifest, "pack");
    self->manifest = manifest;
    self->module_file = -1;
    self->loaded.name = name;
    self->info = (ortet_guest_info){.name = name,
                                    .pack = pack.length ? pack.data : name,
                                    .description = value_text(manifest, "description").data,
                                    .folder = self->folder,
                                    .libraries = names,
                                    .library_count = count};
    return self;
}

guest *ortet__command_new(ortet_span module, digest hash) {
    guest *self = new_guest("command", NULL, "the sandbox");
    if (!self)
        return NULL;
    self->is_program = true;
    self->origin = FROM_COMMAND;
    self->module_hash = hash;
    buffer_add_span(&self->copy, module);
    self->bundled_module = self->loaded.command = buffer_span(&self->copy);
    if (!self->copy.failed)
        return self;
    free_one(self);
    return NULL;
}

static ortet_status new_program(guest **out, const ortet_value *entry, guest *pack,
                                ortet_error *err) {
    ortet_span name = value_text(entry, "name");
    digest hash;
    if (!ortet__is_plain_name(name) || ortet_value_get(entry, "libraries") ||
        !ortet__digest_parse(&hash, value_text(entry, "module_sha256")))
        return FAIL(err, ORTET_BAD_GUEST,
                    "each of \"programs\" must have only a name, a module and its module_sha256");
    guest *self = *out = new_guest(name.data, entry, pack->folder);
    if (!self)
        return FAIL_NOMEM(err);
    self->is_program = self->loaded.is_unix = true;
    self->module_hash = hash;
    self->pack = pack;
    self->loaded.pack = &pack->loaded;
    return ORTET_OK;
}

static bool is_map_of_links(const ortet_value *map) {
    for (size_t i = 0; i < value_item_count(map); i++)
        if (map->as.items[i].type != ORTET_STRING ||
            (i % 2 == 0 && value_span(&map->as.items[i]).data[0] != '/'))
            return false;
    return map->type == ORTET_MAP;
}

static ortet_status read_programs(guest *self, ortet_error *err) {
    const ortet_value *programs = ortet_value_get(self->manifest, "programs");
    self->loaded.links = ortet_value_get(self->manifest, "links");
    self->loaded.is_unix = programs != NULL;
    if (self->loaded.links && !is_map_of_links(self->loaded.links))
        return FAIL(err, ORTET_BAD_GUEST, "\"links\" must map absolute paths to their targets");
    if (programs && (programs->type != ORTET_LIST || programs->length > MOST_PROGRAMS))
        return FAIL(err, ORTET_BAD_GUEST, "\"programs\" must be a list of at most %d",
                    MOST_PROGRAMS);
    guest **link = &self->programs;
    for (size_t i = 0; programs && i < programs->length; i++, link = &(*link)->next) {
        ortet_status status = new_program(link, &programs->as.items[i], self, err);
        if (status)
            return status;
    }
    return ORTET_OK;
}

ortet_status ortet__guest_new(guest **out, ortet_value *manifest, const char *folder,
                              ortet_error *err) {
    *out = NULL;
    ortet_status status = check_manifest(manifest, err);
    guest *self = status ? NULL : new_guest(value_text(manifest, "name").data, manifest, folder);
    if (!self) {
        ortet_value_free(manifest);
        return status ? status : FAIL_NOMEM(err);
    }
    status = read_programs(self, err);
    if (status)
        ortet__guest_free(self);
    else
        *out = self;
    return status;
}

static int64_t priority_of(const guest *self) {
    const ortet_value *priority = ortet_value_get(self->manifest, "priority");
    return priority ? priority->as.integer : 0;
}

static bool is_compiler(const ortet_value *manifest) {
    return ortet_value_get(manifest, "checkers") || ortet_value_get(manifest, "bundlers") ||
           ortet_value_get(manifest, "translates");
}

bool ortet__guest_lists(const guest *self, const char *key, const char *name) {
    return value_lists(ortet_value_get(self->manifest, key), ortet_text(name));
}

/* Takes `fresh`. Origins are searched in order of precedence. */
static void enter(guest **link, guest *fresh) {
    while (*link && strcasecmp((*link)->info.name, fresh->info.name) < 0)
        link = &(*link)->next;
    guest *rival = *link && !strcasecmp((*link)->info.name, fresh->info.name) ? *link : NULL;
    if (rival && (rival->origin != fresh->origin || priority_of(rival) >= priority_of(fresh))) {
        ortet__guest_free(fresh);
        return;
    }
    fresh->next = rival ? rival->next : *link;
    *link = fresh;
    if (rival)
        ortet__guest_free(rival);
}

/* Counts the guest in `*found` if the folder holds one. */
static ortet_status read_guest(const search *where, const char *folder, size_t *found,
                               ortet_error *err) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/" MANIFEST, folder) >= (int)sizeof path)
        return ORTET_OK;
    ortet_span text;
    int failure = ortet__map_file(&text, path);
    if (failure == ENOENT || failure == ENOTDIR)
        return ORTET_OK;
    if (ortet__is_host_trouble(failure))
        return FAIL_OS(err, failure, "cannot read %s", path);
    if (failure)
        return FAIL(err, ORTET_BAD_GUEST, "%s: %s", path, strerror(failure));
    ortet_error cause;
    guest *fresh = NULL;
    ortet_value *manifest = NULL;
    ortet_status status = text.length > MOST_MANIFEST_BYTES
                              ? FAIL(&cause, ORTET_BAD_GUEST, "it is larger than 1 MiB")
                              : ortet_value_from_json(&manifest, text, &cause);
    ortet__unmap_file(&text);
    if (!status)
        status = ortet__guest_new(&fresh, manifest, folder, &cause);
    if (!status && is_compiler(manifest) && !ortet_value_get(manifest, "module_sha256")) {
        ortet__guest_free(fresh);
        status = FAIL(&cause, ORTET_BAD_GUEST, "a compiler must be pinned by \"module_sha256\"");
    }
    if (status)
        return status == ORTET_NOMEM ? FAIL_NOMEM(err)
                                     : FAIL(err, ORTET_BAD_GUEST, "%s: %s", path, cause.message);
    fresh->origin = where->origin;
    size_t length = strlen(where->installed);
    fresh->beside_library =
        where->is_trusted ||
        (length && !strncmp(folder, where->installed, length) && folder[length] == '/');
    guest *compilers = where->runtime->compilers;
    enter(is_compiler(manifest) ? &compilers : &where->runtime->guests, fresh);
    where->runtime->compilers = compilers;
    ++*found;
    return ORTET_OK;
}

/* A folder that is absent or forbidden holds no guest. One that the host failed to read may. */
static ortet_status unless_in_trouble(const char *folder, ortet_error *err) {
    return ortet__is_host_trouble(errno) ? FAIL_OS(err, errno, "cannot read %s", folder) : ORTET_OK;
}

static ortet_status read_guests_in(const search *where, const char *folder, size_t *found,
                                   ortet_error *err) {
    DIR *listing = opendir(folder);
    if (!listing)
        return unless_in_trouble(folder, err);
    ortet_status status = ORTET_OK;
    for (const struct dirent *entry; !status && (errno = 0, entry = readdir(listing));) {
        char inner[PATH_MAX];
        if (entry->d_name[0] != '.' &&
            snprintf(inner, sizeof inner, "%s/%s", folder, entry->d_name) < (int)sizeof inner)
            status = read_guest(where, inner, found, err);
    }
    if (!status)
        status = unless_in_trouble(folder, err);
    (void)closedir(listing);
    return status;
}

static ortet_status read_folder(const search *where, const char *given, ortet_error *err) {
    /* Absolute, because a guest is loaded later, perhaps from another working directory. */
    char folder[PATH_MAX];
    size_t found = 0;
    bool exists = realpath(given, folder) != NULL;
    ortet_status status =
        exists ? read_guest(where, folder, &found, err) : unless_in_trouble(given, err);
    if (exists && !status && !found)
        status = read_guests_in(where, folder, &found, err);
    if (!status && !found && where->origin == FROM_OPTIONS)
        return FAIL(err, ORTET_BAD_GUEST, "%s %s", given,
                    exists ? "holds no " MANIFEST ", nor a folder with one" : "does not exist");
    return status;
}

static ortet_status read_path_list(const search *where, const char *list, ortet_error *err) {
    ortet_status status = ORTET_OK;
    while (!status && list && *list) {
        char folder[PATH_MAX];
        size_t length = strcspn(list, ":");
        if (length && length < sizeof folder) {
            memcpy(folder, list, length);
            folder[length] = 0;
            status = read_folder(where, folder, err);
        }
        list += length + (list[length] == ':');
    }
    return status;
}

/* Fills `out`, of PATH_MAX bytes. */
static ortet_status find_installed(char *out, ortet_error *err) {
    static const char marker = 0;
    Dl_info library;
    char real[PATH_MAX], path[PATH_MAX + 32];
    *out = 0;
    errno = 0;
    if (!dladdr(&marker, &library) || !library.dli_fname || !realpath(library.dli_fname, real))
        return unless_in_trouble("the library's own folder", err);
    *strrchr(real, '/') = 0;
    (void)snprintf(path, sizeof path, "%s/../share/ortet/guests", real);
    if (realpath(path, out))
        return ORTET_OK;
    *out = 0;
    return unless_in_trouble(path, err);
}

static ortet_status read_folders(const search *where, const char *const *folders, size_t count,
                                 ortet_error *err) {
    ortet_status status = ORTET_OK;
    for (size_t i = 0; i < count && !status; i++)
        status = folders && folders[i] ? read_folder(where, folders[i], err)
                                       : FAIL(err, ORTET_INVALID, "guest folder %zu is NULL", i);
    return status;
}

ortet_status ortet__catalogue_read(ortet_runtime *self, const ortet_runtime_options *options,
                                   ortet_error *err) {
    char installed[PATH_MAX];
    ortet_status status = find_installed(installed, err);
    search where = {self, FROM_OPTIONS, installed, false};
    if (!status)
        status = read_folders(&where, options->guests, options->guest_count, err);
    where.origin = FROM_ENVIRONMENT;
    if (!status)
        status = read_path_list(&where, getenv("ORTET_GUESTS"), err);
    where.origin = FROM_INSTALL;
    if (!status)
        status = read_folders(&(search){self, FROM_INSTALL, installed, true}, options->installed,
                              options->installed_count, err);
    if (!status && *installed)
        status = read_folder(&where, installed, err);
    buffer own = {0};
    if (!status && ortet__user_folder(&own, "XDG_DATA_HOME", ".local/share", "ortet/guests"))
        status = own.failed ? FAIL_NOMEM(err) : read_folder(&where, own.data, err);
    ortet__buffer_free(&own);
    return status;
}

static bool has_alias(const guest *self, const char *language) {
    const ortet_value *aliases = ortet_value_get(self->manifest, "aliases");
    for (size_t i = 0; aliases && i < aliases->length; i++)
        if (!strcasecmp(value_span(&aliases->as.items[i]).data, language))
            return true;
    return false;
}

ortet_status ortet__guest_find(guest **out, const ortet_runtime *self, const char *language,
                               ortet_error *err) {
    for (*out = self->guests; *out; *out = (*out)->next)
        if (!strcasecmp((*out)->info.name, language))
            return ORTET_OK;
    for (*out = self->guests; *out; *out = (*out)->next)
        if (has_alias(*out, language))
            return ORTET_OK;
    char names[200] = "";
    for (const guest *each = self->guests; each; each = each->next)
        (void)snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s",
                       names[0] ? ", " : "", each->info.name);
    return FAIL(err, ORTET_NO_GUEST,
                "no guest is installed for the language \"%.64s\" (installed: %s); if it has a "
                "pack, `ortet guests build %.64s` adds it",
                language, names[0] ? names : "none", language);
}

guest *ortet__guest_with_id(const ortet_runtime *self, ortet_span id) {
    guest *lists[] = {self->guests, self->compilers, self->adopted};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (guest *each = lists[i]; each; each = each->next)
            if (!each->is_program && (each->ready[0] || each->ready[1]) &&
                !ortet__span_compare(digest_span(&each->loaded.id), id))
                return each;
    return NULL;
}

guest *ortet__guest_in(const world *state, size_t index) {
    if (index < world_resident_count(state))
        return guest_of(world_resident(state, index));
    index -= world_resident_count(state);
    for (uint32_t i = 1; i <= vfs_mount_count(&state->files); i++) {
        struct executable *shown = ortet__mounted_executable(&state->files, i);
        if (shown && index-- == 0)
            return guest_of(shown);
    }
    struct executable *behind = ortet__parked_guest(state, index);
    return behind ? guest_of(behind) : NULL;
}

static guest *resident_named(const world *state, const char *name, bool or_alias) {
    guest *each;
    for (size_t i = 0; (each = ortet__guest_in(state, i)); i++) {
        if (!strcasecmp(each->info.name, name) || (or_alias && has_alias(each, name)))
            return each;
    }
    return NULL;
}

ortet_status ortet__guest_for(guest **out, const ortet_runtime *self, const world *state,
                              const char *language, ortet_error *err) {
    *out = resident_named(state, language, false);
    if (*out)
        return ORTET_OK;
    ortet_status status = ortet__guest_find(out, self, language, err);
    guest *resident = status ? resident_named(state, language, true)
                             : resident_named(state, (*out)->info.name, false);
    if (!resident)
        return status;
    *out = resident;
    return ORTET_OK;
}
