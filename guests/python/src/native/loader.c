/* Loads native libraries; see guests/library_abi.h. All that it keeps is in linear memory, so it
 * forks, rolls back and replays with the rest. */
#include <Python.h>

#include "library_abi.h"
#include "symbols.h"
#include "trampolines.h"

#define RUNTIME_FOLDER "/opt/python/lib/native"

/* Exported by those that guests/builder/side.py has linked. */
#define OWN_ABI "ortet_own_abi"

typedef enum library_state { PLACED, BINDING, READY } library_state;

typedef struct library {
    int32_t number;
    library_state state;
    bool is_ours;
    ortet_library *is; /* its description, without the data */
    const ortet_symbol *imports, *exports, *needed, *folders;
    const char *names;
    char *memory;
    uintptr_t first_slot;
    struct library **dependencies;
    struct library *next; /* in order of loading */
    char path[];
} library;

static library *libraries;
static uint8_t *arities; /* of each slot from ortet_library_calls.first_slot on */

static library *load(const char *path);

static void *call_with_arity(void *function, void *a, void *b, void *c) {
    switch (arities[(uintptr_t)function - ortet_library_calls.first_slot]) {
    case 0:
        return ((void *(*)(void))function)();
    case 1:
        return ((void *(*)(void *))function)(a);
    case 2:
        return ((void *(*)(void *, void *))function)(a, b);
    default:
        return ((void *(*)(void *, void *, void *))function)(a, b, c);
    }
}

static void *slot_of(const library *self, uint32_t index) {
    return (void *)(self->first_slot + index); /* NOLINT(performance-no-int-to-ptr) */
}

static const void **offset_table_of(const library *self) {
    return (const void **)(void *)(self->memory + self->is->offset_table);
}

static const char *file_name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void *refuse(const char *path, const char *reason, const char *subject) {
    PyObject *where = PyUnicode_DecodeFSDefault(path);
    PyObject *message = where ? PyUnicode_FromFormat("%U: %s%s", where, reason, subject) : NULL;
    if (message)
        PyErr_SetImportError(message, NULL, where);
    Py_XDECREF(message);
    Py_XDECREF(where);
    return NULL;
}

/* ---- Symbols. */

static int compare_symbol(const void *name, const void *each) {
    return strcmp(name, ((const native_symbol *)each)->name);
}

static const void *in_interpreter(const char *name, bool for_ours) {
    const native_symbol *shims[] = {api314_symbols, emscripten_symbols};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(shims) && !for_ours; i++)
        for (const native_symbol *each = shims[i]; each->name; each++)
            if (!strcmp(each->name, name))
                return each->address;
    const native_symbol *found =
        bsearch(name, native_symbols, native_symbol_count, sizeof *found, compare_symbol);
    return found && (for_ours || !found->is_only_ours) ? found->address : NULL;
}

static const void *exported(const library *self, const char *name) {
    for (uint32_t low = 0, high = self->is->exports; low < high;) {
        uint32_t middle = (low + high) / 2;
        const ortet_symbol *each = &self->exports[middle];
        int order = strcmp(name, self->names + each->name);
        if (!order)
            return each->kind == ORTET_SYMBOL_DATA ? self->memory + each->value
                                                   : slot_of(self, each->value);
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

static const void *in_any_library(const char *name) {
    const void *found = NULL;
    for (const library *each = libraries; each && !found; each = each->next)
        found = each->state == PLACED ? NULL : exported(each, name);
    return found;
}

/* Emscripten's main module holds these. Here they are libraries, since only those can throw, and
 * each is loaded for the first symbol that looks like its own. NULL may come with an error. */
static const void *in_runtime(const char *name) {
    static const struct {
        const char *start, *path;
    } homes[] = {{"_Unwind_RaiseException", RUNTIME_FOLDER "/libunwind.so"},
                 {"_Unwind_DeleteException", RUNTIME_FOLDER "/libunwind.so"},
                 {"__wasm_setjmp", RUNTIME_FOLDER "/libunwind.so"},
                 {"__wasm_longjmp", RUNTIME_FOLDER "/libunwind.so"},
                 {"_Z", RUNTIME_FOLDER "/libc++.so"},
                 {"_Unwind_", RUNTIME_FOLDER "/libc++.so"},
                 {"__cxa_", RUNTIME_FOLDER "/libc++.so"},
                 {"__gxx_", RUNTIME_FOLDER "/libc++.so"},
                 {"__dynamic_cast", RUNTIME_FOLDER "/libc++.so"},
                 {"__wasm_lpad_context", RUNTIME_FOLDER "/libc++.so"}};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(homes); i++) {
        if (strncmp(name, homes[i].start, strlen(homes[i].start)) != 0)
            continue;
        const library *home = load(homes[i].path);
        return home ? exported(home, name) : NULL;
    }
    return NULL;
}

static const void *resolve(const library *self, const ortet_symbol *import) {
    const char *name = self->names + import->name;
    const void *found = in_interpreter(name, self->is_ours);
    for (uint32_t i = 0; i < self->is->needed && !found; i++)
        found = exported(self->dependencies[i], name);
    if (!found)
        found = exported(self, name);
    if (!found && !import->is_weak)
        found = in_runtime(name);
    return found || PyErr_Occurred() ? found : in_any_library(name);
}

static _Noreturn void trap_for_absent(const void **word) {
    const library *self = libraries;
    while (word < offset_table_of(self) || word >= offset_table_of(self) + self->is->imports)
        self = self->next;
    char text[200];
    (void)snprintf(text, sizeof text, "%.80s called %.80s, which a sandbox lacks",
                   file_name_of(self->path),
                   self->names + self->imports[word - offset_table_of(self)].name);
    ortet_library_trap(text, strlen(text));
}

static bool fill_offset_table(const library *self) {
    const void **words = offset_table_of(self);
    for (uint32_t i = 0; i < self->is->imports; i++) {
        const ortet_symbol *each = &self->imports[i];
        const void *unnamed[] = {[ORTET_SYMBOL_NUMBER] =
                                     (void *)(uintptr_t)each->value, /* NOLINT(*-int-to-ptr) */
                                 [ORTET_SYMBOL_OWN_DATA] = self->memory + each->value,
                                 [ORTET_SYMBOL_OWN_SLOT] = slot_of(self, each->value),
                                 [ORTET_SYMBOL_HANDLER] = (const void *)trap_for_absent};
        words[i] = each->kind > ORTET_SYMBOL_DATA ? unnamed[each->kind] : resolve(self, each);
        if (!words[i] && PyErr_Occurred())
            return false;
        if (!words[i] && each->kind == ORTET_SYMBOL_CALLED)
            words[i] = slot_of(self, each->value);
        if (!words[i] && each->kind == ORTET_SYMBOL_DATA && !each->is_weak)
            return refuse(self->path, "undefined symbol: ", self->names + each->name);
    }
    return true;
}

/* ---- Placing a library: its memory, and its slots. */

static void free_library(library *self) {
    free(self->memory);
    free((void *)self->dependencies);
    free(self->is);
    free(self);
}

static library *describe(int32_t number, const char *path) {
    ortet_library head;
    ortet_library_read(number, 0, &head, sizeof head);
    uint32_t names = ortet_library_names(&head), alignment = Py_MAX(head.alignment, 16);
    library *self = calloc(1, sizeof *self + strlen(path) + 1);
    if (!self)
        return NULL;
    self->is = malloc(names + head.names_size);
    self->dependencies = (library **)calloc(head.needed + 1, sizeof *self->dependencies);
    self->memory = aligned_alloc(alignment, _Py_SIZE_ROUND_UP(head.memory_size, alignment));
    if (!self->is || !self->dependencies || !self->memory) {
        free_library(self);
        return NULL;
    }
    ortet_library_read(number, 0, self->is, names + head.names_size);
    memcpy(self->path, path, strlen(path) + 1);
    self->number = number;
    self->imports = (const ortet_symbol *)(self->is + 1);
    self->exports = self->imports + head.imports;
    self->needed = self->exports + head.exports;
    self->folders = self->needed + head.needed;
    self->names = (const char *)self->is + names;
    self->is_ours = exported(self, OWN_ABI);
    return self;
}

static void copy_data(const library *self) {
    const ortet_segment *segments = (const ortet_segment *)(self->folders + self->is->folders);
    uint32_t at = ortet_library_names(self->is) + self->is->names_size;
    memset(self->memory, 0, self->is->memory_size);
    for (uint32_t i = 0; i < self->is->segments; at += segments[i++].size)
        ortet_library_read(self->number, at, self->memory + segments[i].offset, segments[i].size);
}

/* Nothing may fail once the host has linked it, which cannot be undone. */
static library *place(int32_t number, const char *path) {
    static size_t slot_count;
    library *self = describe(number, path);
    uint8_t *grown = self ? realloc(arities, slot_count + self->is->slots + 1) : NULL;
    arities = grown ? grown : arities;
    int32_t first_slot = grown ? ortet_library_link(number, self->memory) : -ENOMEM;
    if (first_slot < 0) {
        if (self)
            free_library(self);
        return grown ? refuse(path, "the process has too many native functions", "")
                     : (void *)PyErr_NoMemory();
    }
    self->first_slot = first_slot;
    memcpy(arities + slot_count, self->names - self->is->slots, self->is->slots);
    slot_count += self->is->slots;
    if (!libraries)
        ortet_library_calls = (library_calls){first_slot, call_with_arity};
    library **end = &libraries;
    while (*end)
        end = &(*end)->next;
    copy_data(self);
    return *end = self;
}

/* ---- Loading. */

/* $ORIGIN is the folder of the library that needs it. */
static bool is_in_folder(char *path, const library *self, const char *folder, const char *name) {
    size_t skipped = strncmp(folder, "$ORIGIN", 7) ? 0 : 7;
    skipped = strncmp(folder, "${ORIGIN}", 9) ? skipped : 9;
    int origin = skipped ? (int)(file_name_of(self->path) - self->path) - 1 : 0;
    return snprintf(path, PATH_MAX, "%.*s%s/%s", origin, self->path, folder + skipped, name) <
               PATH_MAX &&
           !access(path, F_OK);
}

static library *load_needed(const library *self, const char *name) {
    char path[PATH_MAX];
    for (uint32_t i = 0; i < self->is->folders; i++)
        if (is_in_folder(path, self, self->names + self->folders[i].name, name))
            return load(path);
    if (is_in_folder(path, self, "$ORIGIN", name) || is_in_folder(path, self, RUNTIME_FOLDER, name))
        return load(path);
    for (library *each = libraries; each; each = each->next)
        if (each->state != PLACED && !strcmp(file_name_of(each->path), name))
            return each;
    return refuse(self->path, "it needs a library that is not there: ", name);
}

static bool bind(library *self) {
    for (uint32_t i = 0; i < self->is->needed; i++) {
        self->dependencies[i] = load_needed(self, self->names + self->needed[i].name);
        if (!self->dependencies[i])
            return false;
    }
    if (!fill_offset_table(self))
        return false;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(self->is->initializers); i++)
        if (self->is->initializers[i] != ORTET_NO_SLOT)
            ((void (*)(void))slot_of(self, self->is->initializers[i]))();
    return true;
}

/* Leaves the absolute path in `whole`. Negative, with an ImportError, if the host refuses. */
static int32_t open_library(char *whole, const char *path) {
    char folder[PATH_MAX] = "";
    if (*path != '/' && !getcwd(folder, sizeof folder))
        folder[0] = 0;
    int length = snprintf(whole, PATH_MAX, "%s%s%s", folder, *path == '/' ? "" : "/", path);
    int32_t number = length < PATH_MAX ? ortet_library_open(whole, length) : -ENAMETOOLONG;
    if (number == -EPERM)
        refuse(path,
               "a sandbox runs only the native code that its host has given it, as with packages=",
               "");
    else if (number == -EMFILE)
        refuse(path, "the sandbox has opened too many native libraries", "");
    else if (number < 0)
        refuse(path, strerror(-number), "");
    return number;
}

/* One that is being bound is taken as it is, since libraries may need each other. */
static library *load(const char *path) {
    library *self = libraries;
    while (self && (strcmp(self->path, path) != 0 ||
                    strncmp(path, RUNTIME_FOLDER, strlen(RUNTIME_FOLDER)) != 0))
        self = self->next;
    if (!self) {
        char whole[PATH_MAX];
        int32_t number = open_library(whole, path);
        if (number < 0)
            return NULL;
        for (self = libraries; self && self->number != number;)
            self = self->next;
        self = self ? self : place(number, whole);
    }
    if (self && self->state == PLACED) {
        self->state = BINDING;
        self->state = bind(self) ? READY : PLACED;
    }
    return self && self->state != PLACED ? self : NULL;
}

/* ---- What CPython's importdl.c asks of a platform. */

/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *_PyImport_DynLoadFiletab[] = {SUFFIXES, NULL};

const void *_PyImport_FindSharedFuncptr(const char *prefix, const char *module, const char *path,
                                        FILE *Py_UNUSED(file)) {
    char name[512];
    (void)snprintf(name, sizeof name, "%s_%s", prefix, module);
    const library *self = load(path);
    return self ? exported(self, name) : NULL;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static PyObject *keep_library(PyObject *Py_UNUSED(module), PyObject *argument) {
    char whole[PATH_MAX];
    PyObject *path = NULL;
    if (!PyUnicode_FSConverter(argument, (void *)&path))
        return NULL;
    int32_t number = open_library(whole, PyBytes_AS_STRING(path));
    Py_DECREF(path);
    return number < 0 ? NULL : Py_None;
}

PyMethodDef library_functions[] = {
    {"keep_library", keep_library, METH_O,
     "Make the file's native library the sandbox's for good."},
    {0},
};

/* ---- dlopen, for libraries that load others. Its caller may have let go of the GIL. */

static char dl_message[300];
static bool has_dl_message;

static void note_dl_failure(const char *start, const char *rest) {
    (void)snprintf(dl_message, sizeof dl_message, "%s%s", start, rest ? rest : "");
    has_dl_message = true;
}

void *native_dlopen(const char *path, int Py_UNUSED(flags)) {
    if (!path)
        return (void *)&libraries;
    PyGILState_STATE before = PyGILState_Ensure();
    PyObject *pending = PyErr_GetRaisedException();
    library *self = load(path);
    PyObject *error = PyErr_GetRaisedException(), *text = error ? PyObject_Str(error) : NULL;
    if (!self)
        note_dl_failure("", text ? PyUnicode_AsUTF8(text) : NULL);
    Py_XDECREF(text);
    Py_XDECREF(error);
    PyErr_SetRaisedException(pending);
    PyGILState_Release(before);
    return self;
}

void *native_dlsym(void *handle, const char *name) {
    bool is_global = !handle || handle == (void *)&libraries;
    const void *found = is_global ? in_interpreter(name, false) : exported(handle, name);
    if (!found && is_global)
        found = in_any_library(name);
    if (!found)
        note_dl_failure("undefined symbol: ", name);
    return (void *)found;
}

int native_dlclose(void *Py_UNUSED(handle)) {
    return 0;
}

char *native_dlerror(void) {
    bool has_message = has_dl_message;
    has_dl_message = false;
    return has_message ? dl_message : NULL;
}
