/* Opening a precompiled guest. */
#include <dlfcn.h>
#include <stdlib.h>

#include "engine/aot/fiber.h"

bool ortet__aot_has_type(const char *type, const char *parameters, size_t results) {
    size_t length = strlen(parameters);
    return !strncmp(type, parameters, length) && !strcmp(type + length, results ? ":i" : ":");
}

const ortet_aot_export *ortet__aot_export(const ortet_aot_module *self, const char *name) {
    const ortet_aot_export *all = self->exports;
    for (uint32_t i = 0; i < self->export_count; i++)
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

program *ortet__program_open(engine *home, const char *path, digest module_hash) {
    void *library =
        !home->counts_fuel && ortet__machine_fits() ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        return NULL;
    const ortet_aot_module *module = dlsym(library, ORTET_AOT_SYMBOL);
    bool fits = module && module->version == ORTET_AOT_VERSION &&
                !strcmp(module->module_sha256, ortet__digest_text(module_hash).text);
    program *self =
        fits ? calloc(1, sizeof *self + module->import_count * sizeof(const import *)) : NULL;
    for (uint32_t i = 0; self && fits && i < module->import_count; i++)
        fits = (self->imports[i] = find_import(home, &module->imports[i])) != NULL;
    if (!self || !fits) {
        free(self);
        (void)dlclose(library);
        return NULL;
    }
    self->home = home;
    self->aot = module;
    self->library = library;
    return self;
}

bool ortet__program_lacks_twin(const program *self) {
    return self->aot && !self->twin;
}

void ortet__program_give_twin(program *self, program *twin) {
    self->twin = twin;
}
