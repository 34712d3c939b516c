/* Making runtimes, grants and sandboxes from their options. */
#include <stdio.h>
#include <stdlib.h>

#include "operations.h"

static const void *read_path(void *room, const ortet_value *item) {
    (void)room;
    return item->as.data;
}

static const void *read_tool(void *room, const ortet_value *item) {
    *(ortet_tool *)room = (ortet_tool){.size = sizeof(ortet_tool),
                                       .name = string_in(item, "name"),
                                       .description = string_in(item, "description"),
                                       .schema = ortet_value_get(item, "schema"),
                                       .returns = ortet_value_get(item, "returns")};
    return room;
}

static const void *read_step(void *room, const ortet_value *item) {
    *(ortet_chain_step *)room = (ortet_chain_step){.size = sizeof(ortet_chain_step),
                                                   .name = string_in(item, "name"),
                                                   .tools = string_in(item, "tools")};
    return room;
}

static const void *read_secret(void *room, const ortet_value *item) {
    *(ortet_secret *)room = (ortet_secret){sizeof(ortet_secret), string_in(item, "origin"),
                                           string_in(item, "header"), string_in(item, "value")};
    return room;
}

static const void *read_mount(void *room, const ortet_value *item) {
    *(ortet_mount *)room =
        (ortet_mount){.size = sizeof(ortet_mount),
                      .host_path = string_in(item, "hostPath"),
                      .guest_path = string_in(item, "guestPath"),
                      .mode = (ortet_mount_mode)number_of(ortet_value_get(item, "mode"))};
    return room;
}

/* A policy is a map, or JSON text. `*parsed` is the caller's to free. */
static ortet_status read_policy(const ortet_value **out, ortet_value **parsed, const task *self,
                                const char *key) {
    ortet_span json = span_in(self->args, key);
    ortet_error cause;
    if (json.data && ortet_value_from_json(parsed, json, &cause)) {
        *self->err = (ortet_error){.status = ORTET_BAD_POLICY};
        (void)snprintf(self->err->message, sizeof cause.message, "%s: %.480s", key, cause.message);
        return ORTET_BAD_POLICY;
    }
    *out = json.data ? *parsed : ortet_value_get(self->args, key);
    return ORTET_OK;
}

static ortet_status new_runtime(task *self) {
    const ortet_value *args = self->args, *pool = ortet_value_get(args, "pool");
    pointers guests = {0}, installed = {0};
    ortet_runtime *runtime = NULL;
    ortet_status status = read_list(&guests, self, "guests", 0, read_path);
    if (!status)
        status = read_list(&installed, self, "installed", 0, read_path);
    const ortet_runtime_options options = {
        .size = sizeof options,
        .cache_dir = string_in(args, "cacheDir"),
        .guests = (const char *const *)guests.array,
        .guest_count = guests.count,
        .pool = pool && number_of(pool) == 0 ? ORTET_POOL_NONE : (uint32_t)number_of(pool),
        .max_live = (uint32_t)number_of(ortet_value_get(args, "maxLive")),
        .pin_dir = string_in(args, "pinDir"),
        .engine = string_in(args, "engine"),
        .installed = (const char *const *)installed.array,
        .installed_count = installed.count};
    if (!status)
        status = ortet_runtime_new(&runtime, &options, self->err);
    task_made(self, RUNTIME, runtime);
    free(guests.array);
    free(installed.array);
    return status;
}

static ortet_status prepare(task *self) {
    return ortet_runtime_prepare(self->objects[0].pointer, string_in(self->args, "language"), NULL,
                                 self->err);
}

static ortet_status list_guests(task *self) {
    writer *out = &self->reply;
    size_t head = put_head(out, ORTET_LIST, 0), count = 0;
    const ortet_guest_info *each;
    for (; (each = ortet_runtime_guest(self->objects[0].pointer, count)); count++) {
        (void)put_head(out, ORTET_LIST, 4 + each->library_count);
        put_text(out, each->name);
        put_text(out, each->pack);
        put_text(out, each->description);
        put_text(out, each->folder);
        for (size_t i = 0; i < each->library_count; i++)
            put_text(out, each->libraries[i]);
    }
    set_count(out, head, count);
    return ORTET_OK;
}

/* The library gets no callbacks: a run reports each call by the index of its tool or step. */
static ortet_status new_grants(task *self) {
    const ortet_value *args = self->args, *policy = NULL;
    pointers tools = {0}, steps = {0}, secrets = {0};
    ortet_value *parsed = NULL;
    ortet_grants *grants = NULL;
    bool failed = read_list(&tools, self, "tools", sizeof(ortet_tool), read_tool) ||
                  read_list(&steps, self, "steps", sizeof(ortet_chain_step), read_step) ||
                  read_list(&secrets, self, "secrets", sizeof(ortet_secret), read_secret) ||
                  read_policy(&policy, &parsed, self, "policy");
    const ortet_grants_options options = {.size = sizeof options,
                                          .tools = (const ortet_tool *const *)tools.array,
                                          .tool_count = tools.count,
                                          .policy = policy,
                                          .steps = (const ortet_chain_step *const *)steps.array,
                                          .step_count = steps.count,
                                          .secrets = (const ortet_secret *const *)secrets.array,
                                          .secret_count = secrets.count,
                                          .ca_file = string_in(args, "caFile"),
                                          .audit_log = string_in(args, "audit"),
                                          .waives_steps = flag_in(args, "waivesSteps"),
                                          .registries = ortet_value_get(args, "registries")};
    failed = failed || ortet_grants_new(&grants, &options, self->err);
    task_made(self, GRANTS, grants);
    ortet_value_free(parsed);
    free(tools.array);
    free(steps.array);
    free(secrets.array);
    return failed ? self->err->status : ORTET_OK;
}

static ortet_status create(ortet_sandbox **out, object from, const ortet_options *options,
                           ortet_error *err) {
    if (from.kind == RUNTIME)
        return ortet_sandbox_new(out, from.pointer, options, err);
    if (from.kind == SANDBOX)
        return ortet_sandbox_fork(out, from.pointer, options, err);
    return ortet_snapshot_fork(out, from.pointer, options, err);
}

static ortet_status write_files(ortet_sandbox *box, const ortet_value *files, ortet_error *err) {
    ortet_status status = ORTET_OK;
    for (size_t i = 0; files && i < files->length && !status; i++) {
        const ortet_value *file = &files->as.items[i];
        status = ortet_files_write(ortet_sandbox_files(box), string_in(file, "path"),
                                   span_in(file, "data"), err);
    }
    return status;
}

/* From a runtime, a sandbox or a snapshot. The other objects are `grants` and `grants_of`. */
static ortet_status new_sandbox(task *self) {
    const ortet_value *args = self->args, *seed = ortet_value_get(args, "seed"), *narrow = NULL;
    pointers mounts = {0}, packages = {0};
    ortet_limits limits;
    ortet_value *parsed = NULL;
    ortet_sandbox *box = NULL;
    bool failed = read_limits(&limits, ortet_value_get(args, "limits"), self->err) ||
                  read_list(&mounts, self, "mounts", sizeof(ortet_mount), read_mount) ||
                  read_list(&packages, self, "packages", 0, read_path) ||
                  read_policy(&narrow, &parsed, self, "narrow");
    const ortet_options options = {.size = sizeof options,
                                   .limits = &limits,
                                   .env = ortet_value_get(args, "env"),
                                   .seed = seed ? &(uint64_t){(uint64_t)seed->as.integer} : NULL,
                                   .fresh = flag_in(args, "fresh"),
                                   .grants = self->objects[1].pointer,
                                   .narrow = narrow,
                                   .mounts = (const ortet_mount *const *)mounts.array,
                                   .mount_count = mounts.count,
                                   .packages = (const char *const *)packages.array,
                                   .package_count = packages.count,
                                   .record = string_in(args, "record"),
                                   .grants_of = self->objects[2].pointer};
    failed = failed || create(&box, self->objects[0], &options, self->err) ||
             write_files(box, ortet_value_get(args, "files"), self->err);
    if (failed)
        ortet_sandbox_free(box);
    else
        task_made(self, SANDBOX, box);
    ortet_value_free(parsed);
    free(mounts.array);
    free(packages.array);
    return failed ? self->err->status : ORTET_OK;
}

const operation creating_operations[] = {
    {"newRuntime", new_runtime}, {"prepare", prepare},        {"guests", list_guests},
    {"newGrants", new_grants},   {"newSandbox", new_sandbox}, {0},
};
