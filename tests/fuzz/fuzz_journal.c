/* Journals. An input's first byte says what is done with one, and the rest is the file. */
#include "stored.h"

enum { MOUNTS = 1, FORKS = 2, INSPECTS = 4, STOPS_EARLY = 8 };

static ortet_runtime *runtime;

static void add_journal(uint8_t how, const char *path) {
    buffer file = read_host_file(path), seed = {0};
    buffer_add_u8(&seed, how);
    add_plain(&seed, (ortet_span){file.data, JOURNAL_HEADER});
    for (size_t at = JOURNAL_HEADER; at < file.length; at = record_end(file.data, at)) {
        const char *head = file.data + at;
        open_group(&seed, RECORD);
        add_plain(&seed, (ortet_span){head, 1});
        add_sections(&seed, (ortet_span){head + RECORD_HEAD, u64_at(head) >> 8});
        close_group(&seed);
    }
    add_seed(&seed);
    ortet__buffer_free(&file);
}

static void play(ortet_sandbox *box, const char *code) {
    ortet_result_free(run_code(box, "wat", code));
}

static void use_the_gate(ortet_sandbox *box) {
    play(box, "a@?>+<.");
    OK(ortet_files_remove(ortet_sandbox_files(box), "notes", true, ERR));
}

static void pause_and_resume(ortet_sandbox *box) {
    ortet_sandbox *copy = NULL;
    play(box, "!.<!");
    OK(ortet_sandbox_fork(&copy, box, NULL, ERR));
    ortet_sandbox_free(copy);
    ortet_result_free(decide_first(box, true));
    ortet_result_free(decide_first(box, false));
}

static void fail_in_a_fork(ortet_sandbox *box) {
    ortet_sandbox *child = take_fork(
        snapshot_of(box), OPTIONS(.seed = &(uint64_t){8}, .mounts = &(const ortet_mount *){NULL}));
    ortet_request request = {sizeof request, "wat", ortet_text(".>+~"), .timeout = 0.01};
    ortet_result *result = NULL;
    OK(ortet_run(&result, child, &request, ERR));
    ortet_result_free(result);
    play(child, ".#");
    ortet_sandbox_free(child);
}

static void start_processes(ortet_sandbox *box) {
    OK(use_processes(box));
}

void fuzz_set_up(void) {
    static const struct {
        uint8_t how;
        void (*act)(ortet_sandbox *box);
    } histories[] = {{MOUNTS, use_the_gate},          {0, start_server},
                     {STOPS_EARLY, pause_and_resume}, {0, pause_and_resume},
                     {INSPECTS, fail_in_a_fork},      {FORKS, start_processes}};
    runtime = stored_runtime();
    for (size_t i = 0; i < COUNT_OF(histories); i++) {
        char path[200];
        (void)snprintf(path, sizeof path, "%s/journal", temporary_folder());
        ortet_sandbox *box = sandbox_with_files(runtime, path);
        histories[i].act(box);
        ortet_sandbox_free(box);
        add_journal(histories[i].how, path);
    }
    add_journal(0, FIXTURES "/1.journal");
}

/* True if it came to its end, or as far as was wanted. */
static bool play_out(ortet_replay *replay, bool stops_early) {
    const ortet_replayed *each = NULL;
    ortet_status status;
    while (tolerate(status = ortet_replay_next(&each, replay, ERR)) && each) {
        assert_utf8(each->result->error ? each->result->error->report : ortet_text(""));
        ortet_result_free(each->result);
        if (stops_early)
            return true;
    }
    /* The end is final, and so is a failure. */
    assert_int_equal(ortet_replay_next(&each, replay, ERR), status);
    assert_null(each);
    return !status;
}

bool fuzz_one(ortet_span input) {
    reader in = reader_of(input);
    uint8_t how = reader_u8(&in);
    buffer file = unfold(reader_take(&in, in.left), frame_stored);
    const char *path = scratch_file(&file);
    ortet__buffer_free(&file);
    if (how & INSPECTS)
        inspect(path);
    ortet_load_options options = loading();
    ortet_replay *replay = NULL;
    ortet_snapshot *snapshot = NULL;
    bool played = tolerate(ortet_replay_open(&replay, runtime, path, &options, ERR)) &&
                  play_out(replay, how & STOPS_EARLY) &&
                  tolerate(ortet_replay_snapshot(&snapshot, replay, ERR));
    ortet_replay_free(replay);
    if (played)
        exercise(runtime, snapshot, how & MOUNTS, how & FORKS);
    return played;
}
