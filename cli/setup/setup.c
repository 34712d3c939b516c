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

struct setup setup = {.options = {sizeof(ortet_options), .limits = &setup.limits},
                      .limits.size = sizeof(ortet_limits),
                      .readable.type = ORTET_LIST,
                      .writable.type = ORTET_LIST};

/* Even if they stay empty, the lists replace those of a loaded snapshot. */
void setup_start(int argc) {
    setup.options.mounts = setup.mounts = resize(NULL, (size_t)argc * sizeof(ortet_mount *));
    setup.options.packages = setup.packages = resize(NULL, (size_t)argc * sizeof(char *));
}

void take_variable(const option_row *row, char *word) {
    size_t length = strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : getenv(word);
    if (length == 0 || !value)
        quit(EXIT_USAGE, "%s takes NAME=VALUE, or the NAME of a variable that is set, not '%s'",
             row->name, word);
    map_set(&setup.env, format_new("%.*s", (int)length, word), ortet_string(value));
    setup.options.env = &setup.env;
}

void take_key(const option_row *row, char *path) {
    ortet_span *key = row->to;
    *key = file_read(path);
    if (key->length == 0)
        quit(EXIT_USAGE, "the key in %s is empty", path);
}

void take_seed(const option_row *row, char *value) {
    setup.seed = parse_count(row->name, value, 0, UINT64_MAX);
    setup.options.seed = &setup.seed;
}

void take_fuel(const option_row *row, char *value) {
    setup.limits.fuel = parse_count(row->name, value, 1, INT64_MAX);
}

void take_processes(const option_row *row, char *value) {
    setup.limits.processes = (uint32_t)parse_count(row->name, value, 1, UINT32_MAX);
}

void setup_mount(ortet_mount mount) {
    mount.size = sizeof mount;
    setup.mounts[setup.options.mount_count++] =
        memcpy(resize(NULL, sizeof mount), &mount, sizeof mount);
}

void take_mount(const option_row *row, char *value) {
    ortet_mount mount = {0};
    must(ortet_parse_mount(&mount, row->name, value, &last_error));
    setup_mount(mount);
}

void take_package(const option_row *row, char *value) {
    take_path(&(option_row){row->name, .to = &setup.packages[setup.options.package_count++]},
              value);
}

static const char *const registry_kinds[] = {"pypi", "npm"};

void take_registry(const option_row *row, char *value) {
    size_t length = strcspn(value, "=");
    for (size_t i = 0; i < COUNT_OF(registry_kinds); i++) {
        if (strlen(registry_kinds[i]) != length || strncmp(value, registry_kinds[i], length) != 0)
            continue;
        list_add(&setup.registries[i],
                 value[length] ? ortet_string(value + length + 1) : value_of_bool(true));
        return;
    }
    quit(EXIT_USAGE, "%s takes pypi or npm, which =URL may follow", row->name);
}

ortet_load_options setup_load_options(void) {
    return (ortet_load_options){.size = sizeof(ortet_load_options),
                                .embedded_guests = setup.embedded_guests,
                                .key = setup.key,
                                .limits = &setup.limits};
}

static ortet_grants *make_grants(void) {
    if (!setup.policy && !setup.audit && !setup.all_registries && !setup.registries[0].length &&
        !setup.registries[1].length)
        return NULL;
    ortet_value registries = {0}, *policy = NULL;
    for (size_t i = 0; i < COUNT_OF(registry_kinds); i++)
        map_set(&registries, registry_kinds[i],
                setup.registries[i].length ? setup.registries[i]
                                           : value_of_bool(setup.all_registries));
    if (setup.policy && ortet_value_from_json(&policy, source_read(setup.policy), &last_error))
        quit(EXIT_USAGE, "%s: %s", setup.policy, last_error.message);
    ortet_grants_options options = {.size = sizeof options,
                                    .policy = policy,
                                    .audit_log = setup.audit,
                                    .registries = &registries};
    ortet_grants *grants;
    ortet_status status = ortet_grants_new(&grants, &options, &last_error);
    if (status == ORTET_BAD_POLICY && setup.policy)
        quit(EXIT_USAGE, "%s: %s", setup.policy, last_error.message);
    must(status);
    return grants;
}

static ortet_store *open_store(void) {
    bool is_limited = setup.readable.length || setup.writable.length;
    if (is_limited && !setup.store)
        quit(EXIT_USAGE, "--store-read and --store-write need a --store");
    if (!setup.store)
        return NULL;
    ortet_s3_options bucket = {.size = sizeof bucket, .url = setup.store};
    ortet_store *store;
    ortet_status status = strstr(setup.store, "://")
                              ? ortet_store_new_s3(&store, &bucket, &last_error)
                              : ortet_store_new_folder(&store, setup.store, &last_error);
    if (!status && is_limited)
        status = ortet_store_grant(&store, store, &setup.readable, &setup.writable, &last_error);
    if (status)
        quit(status == ORTET_SYSTEM ? EXIT_FAULT : EXIT_USAGE, "%s", last_error.message);
    return store;
}

void setup_grant(void) {
    setup.options.grants = make_grants();
    setup.options.store = open_store();
}

ortet_runtime *new_runtime(const ortet_runtime_options *options) {
    ortet_runtime *runtime;
    must(ortet_runtime_new(&runtime, options, &last_error));
    return runtime;
}

ortet_status setup_load(ortet_sandbox **out, ortet_runtime *runtime, const char *path) {
    ortet_load_options loading = setup_load_options();
    ortet_snapshot *state;
    ortet_status status = ortet_snapshot_load(&state, runtime, path, &loading, &last_error);
    /* A fork inherits what is unset, but one command's limits should not bind the next. So the
     * limits of a new sandbox are given in full. */
    ortet_sandbox *blank = NULL;
    ortet_options only_limits = {sizeof only_limits, .limits = &setup.limits};
    if (!status)
        status = ortet_sandbox_new(&blank, runtime, &only_limits, &last_error);
    ortet_options options = setup.options;
    options.limits = ortet_sandbox_limits(blank);
    if (!status)
        status = ortet_snapshot_fork(out, state, &options, &last_error);
    ortet_sandbox_free(blank);
    ortet_snapshot_free(state);
    return status;
}
