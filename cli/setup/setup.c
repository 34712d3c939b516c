/* From a command line to a sandbox: its limits and what it is granted. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

const char sandbox_options_help[] =
    "What the program may reach:\n"
    "      --mount HOST:GUEST[:MODE]\n"
    "                      a folder of yours: ro (the default), rw, or overlay, whose\n"
    "                      changes stay in the sandbox\n"
    "      --package PATH  a wheel or folder for Python\n"
    "      --registry KIND[=URL]\n"
    "                      let pip (KIND is pypi) or npm install from there; without a URL,\n"
    "                      from where yours would\n"
    "      --registries    both, from where yours would\n"
    "      --policy FILE   JSON whose \"http\" section allows URLs\n"
    "  -e, --env NAME[=V]  set a variable; without a value, pass on yours\n"
    "      --seed N        fix the program's randomness\n" STORE_OPTIONS_HELP "\n"
    "What is kept:\n"
    "      --session FILE  load the sandbox from FILE if it exists, and save it there after\n"
    "      --portable      store the guests in the session and the journal too\n"
    "      --embedded-guests  allow a portable session's own guests to be compiled\n"
    "      --key-file FILE authenticate the session with the bytes of FILE\n"
    "      --record FILE   write a journal for `ortet replay`\n"
    "      --audit FILE    add a line of JSON for each call to the host\n"
    "\n"
    "Limits:\n"
    "      --timeout TIME  such as 500ms, 5s or 2m (default 30s)\n"
    "      --cpu TIME      CPU time, which a busy machine does not change (default: none)\n"
    "      --memory SIZE   such as 256M or 1G (default 512M)\n"
    "      --output SIZE   output past this is dropped (default: all is passed on, and 8M\n"
    "                      is kept for --json and for displays)\n"
    "      --disk SIZE     for the sandbox's files (default 256M)\n"
    "      --fuel N        WebAssembly operations (default: not counted)\n"
    "      --processes N   (default 64)\n";

setup setup_new(int argc) {
    size_t words = (size_t)argc;
    return (setup){.limits.size = sizeof(ortet_limits),
                   .env = resize(NULL, 2 * words * sizeof(ortet_value)),
                   .mounts = resize(NULL, words * sizeof(ortet_mount)),
                   .readable.type = ORTET_LIST,
                   .writable.type = ORTET_LIST,
                   .packages = (const char **)resize(NULL, words * sizeof(char *))};
}

void setup_free(setup *self) {
    free(self->env);
    free(self->mounts);
    free((void *)self->packages);
    free(self->key.data);
    list_free(&self->registries[0]);
    list_free(&self->registries[1]);
    list_free(&self->readable);
    list_free(&self->writable);
}

bool take_variable(void *to, const char *name, char *word) {
    setup *self = to;
    size_t length = strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : getenv(word);
    if (length == 0 || !value) {
        notice("%s takes NAME=VALUE, or the NAME of a variable that is set, not '%s'", name, word);
        return false;
    }
    ortet_value *pair = self->env, *end = self->env + 2 * (size_t)self->env_count;
    while (pair < end && (pair->length != length || memcmp(pair->as.data, word, length) != 0))
        pair += 2;
    self->env_count += pair == end;
    pair[0] = value_of_span((ortet_span){word, length});
    pair[1] = ortet_string(value);
    return true;
}

bool take_key(void *to, const char *name, char *path) {
    (void)name;
    setup *self = to;
    free(self->key.data);
    if (file_read(&self->key, path) != 0)
        return false;
    if (self->key.length == 0)
        notice("the key in %s is empty", path);
    return self->key.length > 0;
}

bool take_seed(void *to, const char *name, char *value) {
    setup *self = to;
    return self->seeded = parse_count(&self->seed, name, value, 0, UINT64_MAX);
}

bool take_fuel(void *to, const char *name, char *value) {
    return parse_count(&((setup *)to)->limits.fuel, name, value, 1, INT64_MAX);
}

bool take_processes(void *to, const char *name, char *value) {
    uint64_t count;
    bool is_count = parse_count(&count, name, value, 1, UINT32_MAX);
    ((setup *)to)->limits.processes = (uint32_t)count;
    return is_count;
}

bool take_mount(void *to, const char *name, char *value) {
    setup *self = to;
    ortet_mount *mount = &self->mounts[self->mount_count++];
    ortet_error err;
    *mount = (ortet_mount){.size = sizeof *mount};
    return is_accepted(ortet_parse_mount(mount, name, value, &err), &err);
}

bool take_package(void *to, const char *name, char *value) {
    setup *self = to;
    return take_path((void *)&self->packages[self->package_count++], name, value);
}

static const char *const registry_kinds[] = {"pypi", "npm"};

bool take_registry(void *to, const char *name, char *value) {
    size_t length = strcspn(value, "=");
    for (size_t i = 0; i < COUNT_OF(registry_kinds); i++) {
        if (strlen(registry_kinds[i]) != length || strncmp(value, registry_kinds[i], length) != 0)
            continue;
        ortet_value *list = &((setup *)to)->registries[i];
        list_add(list, value[length] ? ortet_string(value + length + 1) : value_of_bool(true));
        return true;
    }
    notice("%s takes pypi or npm, which =URL may follow", name);
    return false;
}

ortet_load_options setup_load_options(const setup *self) {
    return (ortet_load_options){.size = sizeof(ortet_load_options),
                                .embedded_guests = self->embedded_guests,
                                .key = {self->key.data, self->key.length},
                                .limits = &self->limits};
}

static int make_grants(ortet_grants **out, const setup *self) {
    *out = NULL;
    if (!self->policy && !self->audit && !self->all_registries && !self->registries[0].length &&
        !self->registries[1].length)
        return 0;
    ortet_value pairs[2 * COUNT_OF(registry_kinds)];
    for (size_t i = 0; i < COUNT_OF(registry_kinds); i++) {
        pairs[2 * i] = ortet_string(registry_kinds[i]);
        pairs[2 * i + 1] =
            self->registries[i].length ? self->registries[i] : value_of_bool(self->all_registries);
    }
    const ortet_value registries = value_of_pairs(pairs, COUNT_OF(pairs));
    ortet_buffer text = {0};
    ortet_value *policy = NULL;
    ortet_error err;
    int status = self->policy ? source_read(&text, self->policy) : 0;
    if (!status && self->policy &&
        ortet_value_from_json(&policy, (ortet_span){text.data, text.length}, &err) != ORTET_OK)
        status = fail(EXIT_USAGE, "%s: %s", self->policy, err.message);
    ortet_grants_options options = {.size = sizeof options,
                                    .policy = policy,
                                    .audit_log = self->audit,
                                    .registries = &registries};
    if (!status && ortet_grants_new(out, &options, &err) != ORTET_OK)
        status = err.status == ORTET_BAD_POLICY
                     ? fail(EXIT_USAGE, "%s: %s", self->policy, err.message)
                     : fail_with(&err);
    ortet_value_free(policy);
    free(text.data);
    return status;
}

static int open_store(ortet_store **out, const setup *self) {
    bool is_limited = self->readable.length || self->writable.length;
    if (!self->store)
        return is_limited ? fail(EXIT_USAGE, "--store-read and --store-write need a --store") : 0;
    ortet_s3_options bucket = {.size = sizeof bucket, .url = self->store};
    ortet_error err;
    ortet_status status = strstr(self->store, "://")
                              ? ortet_store_new_s3(out, &bucket, &err)
                              : ortet_store_new_folder(out, self->store, &err);
    if (status == ORTET_OK && is_limited) {
        ortet_store *whole = *out;
        status = ortet_store_grant(out, whole, &self->readable, &self->writable, &err);
        ortet_store_free(whole);
    }
    return status == ORTET_OK
               ? 0
               : fail(status == ORTET_SYSTEM ? EXIT_FAULT : EXIT_USAGE, "%s", err.message);
}

/* A fork inherits what is unset, but one command's limits should not bind the next. So the limits
 * of a new sandbox are given in full. */
static ortet_status fork_with_own_limits(ortet_sandbox **out, ortet_runtime *runtime,
                                         ortet_snapshot *from, ortet_options options,
                                         ortet_error *err) {
    ortet_sandbox *blank;
    ortet_options only_limits = {.size = sizeof only_limits, .limits = options.limits};
    ortet_status status = ortet_sandbox_new(&blank, runtime, &only_limits, err);
    if (status == ORTET_OK) {
        options.limits = ortet_sandbox_limits(blank);
        status = ortet_snapshot_fork(out, from, &options, err);
    }
    ortet_sandbox_free(blank);
    return status;
}

int setup_grant(granted *out, const setup *self) {
    const ortet_mount **mounts =
        (const ortet_mount **)resize(NULL, self->mount_count * sizeof(ortet_mount *));
    for (size_t i = 0; i < self->mount_count; i++)
        mounts[i] = &self->mounts[i];
    out->env = value_of_pairs(self->env, 2 * (size_t)self->env_count);
    out->options = (ortet_options){.size = sizeof out->options,
                                   .limits = &self->limits,
                                   .env = self->env_count ? &out->env : NULL,
                                   .seed = self->seeded ? &self->seed : NULL,
                                   .mounts = mounts,
                                   .mount_count = self->mount_count,
                                   .packages = self->packages,
                                   .package_count = self->package_count,
                                   .record = self->record,
                                   .portable_record = self->portable};
    int status = make_grants(&out->options.grants, self);
    return status ? status : open_store(&out->options.store, self);
}

void granted_free(granted *self) {
    ortet_grants_free(self->options.grants);
    ortet_store_free(self->options.store);
    free((void *)self->options.mounts);
}

int setup_sandbox(ortet_sandbox **out, const setup *self, ortet_runtime *runtime,
                  ortet_snapshot *from) {
    *out = NULL;
    granted reach;
    ortet_error err;
    int status = setup_grant(&reach, self);
    if (!status && (from ? fork_with_own_limits(out, runtime, from, reach.options, &err)
                         : ortet_sandbox_new(out, runtime, &reach.options, &err)) != ORTET_OK)
        status = fail_with(&err);
    granted_free(&reach);
    return status;
}
