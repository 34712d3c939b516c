/* Snapshot files: whole, as differences, and of plain modules. An input's first byte says how it is
 * opened. The rest is the file, whose length and checksum are put right. */
#include "stored.h"

enum { MOUNTS = 1, FORKS = 2, INSPECTS = 4, FILES_ONLY = 8, OF_INSTANCE = 16, UNSEALED = 32 };

static ortet_runtime *runtime;
static ortet_snapshot *base;
static ortet_module *counter;
static const ortet_function *count;

static void add_file(uint8_t how, ortet_span file) {
    buffer seed = {0};
    buffer_add_u8(&seed, how);
    add_sections(&seed, file);
    add_seed(&seed);
}

static void add_saved(uint8_t how, ortet_buffer file) {
    add_file(how, span_of(file));
    ortet_buffer_free(&file);
}

static void add_fixture(uint8_t how, const char *name) {
    buffer file = read_host_file(path_in(FIXTURES, name));
    add_file(how, buffer_span(&file));
    ortet__buffer_free(&file);
}

static void add_instance(void) {
    buffer wasm = assemble("(module (memory 1 9) (global (mut i32) (i32.const 1))"
                           "(func (export 'count') (i32.store (global.get 0) (global.get 0))"
                           " (global.set 0 (i32.add (global.get 0) (i32.const 1)))))");
    ortet_instance *inst = NULL;
    ortet_instance_snapshot *snapshot = NULL;
    ortet_buffer file;
    OK(ortet_module_new(&counter, runtime, buffer_span(&wasm), NULL, ERR));
    OK(ortet_module_function(&count, counter, "count", ERR));
    OK(ortet_instance_new(&inst, counter, NULL, ERR));
    OK(ortet_instance_call(NULL, inst, count, NULL, 0, ERR));
    OK(ortet_instance_save(&snapshot, inst, ERR));
    OK(ortet_instance_snapshot_to_bytes(&file, snapshot, NULL, ERR));
    add_saved(OF_INSTANCE, file);
    ortet_instance_snapshot_free(snapshot);
    ortet_instance_free(inst);
    ortet__buffer_free(&wasm);
}

void fuzz_set_up(void) {
    runtime = stored_runtime();
    ortet_sandbox *box = sandbox_with_files(runtime, NULL);
    (void)tally(box, "ab?>+<.");
    add_saved(MOUNTS, bytes_of(box, NULL));
    add_saved(FILES_ONLY | INSPECTS, bytes_of(box, NULL));
    ortet_sandbox *other = new_sandbox(runtime, NULL);
    add_saved(0, bytes_of(other, NULL));
    ortet_sandbox_free(other);
    /* The base must be the same each time, or no finding could name it. */
    ortet_load_options options = {sizeof options, .embedded_guests = true};
    OK(ortet_snapshot_load(&base, runtime, FIXTURES "/1-plain.snapshot", &options, ERR));
    OK(ortet_snapshot_fork(&other, base, NULL, ERR));
    (void)tally(other, ">+");
    OK(ortet_files_remove(ortet_sandbox_files(other), "notes", true, ERR));
    add_saved(0, bytes_of(other, SAVING(.base = base)));
    ortet_sandbox_free(other);

    ortet_result_free(run_code(box, "wat", "!<.@?>!."));
    ortet_result_free(decide_first(box, true));
    add_saved(MOUNTS | INSPECTS, bytes_of(box, NULL));
    ortet_sandbox_free(box);
    box = new_sandbox(runtime, NULL);
    OK(use_processes(box));
    add_saved(FORKS, bytes_of(box, NULL));
    ortet_sandbox_free(box);
    box = new_sandbox(runtime, NULL);
    start_server(box);
    add_saved(0, bytes_of(box, NULL));
    ortet_sandbox_free(box);
    add_fixture(0, "1-paused.snapshot");
    add_instance();
}

static bool open_instance(ortet_span file) {
    ortet_load_options options = loading();
    ortet_instance_snapshot *snapshot = NULL;
    ortet_instance *inst = NULL, *copy = NULL;
    bool opened =
        tolerate(ortet_instance_snapshot_from_bytes(&snapshot, counter, file, &options, ERR));
    if (opened && tolerate(ortet_instance_snapshot_fork(&inst, snapshot, NULL, ERR))) {
        (void)tolerate(ortet_instance_call(NULL, inst, count, NULL, 0, ERR));
        use_files(ortet_instance_files(inst), true);
        OK(ortet_instance_fork(&copy, inst, NULL, ERR));
    }
    ortet_instance_free(copy);
    ortet_instance_free(inst);
    ortet_instance_snapshot_free(snapshot);
    return opened;
}

static bool open_sandbox(ortet_span file, uint8_t how) {
    ortet_load_options options = loading();
    ortet_snapshot *snapshot = NULL;
    options.files_only = how & FILES_ONLY;
    options.base = base;
    if (!tolerate(ortet_snapshot_from_bytes(&snapshot, runtime, file, &options, ERR)))
        return false;
    exercise(runtime, snapshot, how & MOUNTS, how & FORKS);
    return true;
}

bool fuzz_one(ortet_span input) {
    reader in = reader_of(input);
    uint8_t how = reader_u8(&in);
    buffer file = unfold(reader_take(&in, in.left), frame_stored);
    if (file.length >= SNAPSHOT_HEADER + 8 && !(how & UNSEALED))
        reseal_snapshot(file.data, file.length);
    if (how & INSPECTS)
        inspect(scratch_file(&file));
    bool opened = how & OF_INSTANCE ? open_instance(buffer_span(&file))
                                    : open_sandbox(buffer_span(&file), how);
    ortet__buffer_free(&file);
    return opened;
}
