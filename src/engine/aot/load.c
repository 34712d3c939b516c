/* Opening a precompiled guest. */
#include <dlfcn.h>
#include <stdlib.h>

#include "engine/aot/fiber.h"

bool ortet__aot_has_type(const char *type, const char *parameters, size_t results) {
    size_t length = strlen(parameters);
    return !strncmp(type, parameters, length) && !strcmp(type + length, results ? ":i" : ":");
}

const ortet_aot_export *ortet__aot_export(const aot_program *self, const char *name) {
    const ortet_aot_export *all = self->module->exports;
    for (uint32_t i = 0; i < self->module->export_count; i++)
        if (!strcmp(all[i].name, name))
            return &all[i];
    return NULL;
}

static const import *find_import(const engine *home, const ortet_aot_import *wanted) {
    for (const import *const *list = home->imports; *list; list++)
        for (const import *each = *list; each->name; each++)
            if (!strcmp(each->name, wanted->name) && !strcmp(each->module, wanted->module) &&
                ortet__aot_has_type(wanted->type, each->parameters, each->has_result))
                return each;
    return NULL;
}

static aot_program *bind(const engine *home, void *library, digest module_hash) {
    const ortet_aot_module *module = dlsym(library, ORTET_AOT_SYMBOL);
    if (!module || module->version != ORTET_AOT_VERSION ||
        strcmp(module->module_sha256, ortet__digest_text(module_hash).text) != 0)
        return NULL;
    aot_program *self = calloc(1, sizeof *self + module->import_count * sizeof(const import *));
    for (uint32_t i = 0; self && i < module->import_count; i++)
        if (!(self->imports[i] = find_import(home, &module->imports[i]))) {
            free(self);
            return NULL;
        }
    if (self) {
        self->library = library;
        self->module = module;
    }
    return self;
}

program *ortet__program_open(engine *home, const char *path, digest module_hash) {
    void *library =
        !home->counts_fuel && ortet__machine_fits() ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    program *self = library ? calloc(1, sizeof *self) : NULL;
    if (self && (self->aot = bind(home, library, module_hash))) {
        self->home = home;
        return self;
    }
    free(self);
    if (library)
        (void)dlclose(library);
    return NULL;
}

void ortet__aot_unload(aot_program *self) {
    if (!self)
        return;
    ortet__program_free(self->twin);
    (void)dlclose(self->library);
    free(self);
}

bool ortet__program_lacks_twin(const program *self) {
    return self->aot && !self->aot->twin;
}

void ortet__program_give_twin(program *self, program *twin) {
    self->aot->twin = twin;
}
