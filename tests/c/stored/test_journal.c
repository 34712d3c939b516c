/* Journals that differ, are cut short or damaged, or cannot be written. */
#include <sys/stat.h>

#include "replay_support.h"

/* ---- Journals that are not what was recorded. */

static buffer small_journal(ortet_runtime *runtime, take *self) {
    ortet_sandbox *box =
        sandbox_with(runtime, OPTIONS(.record = self->path, .grants = grants_for(NULL, NULL)));
    act(self, box, "wat", "first");
    act(self, box, "wat", "(@?!.)");
    ortet_sandbox_free(box);
    return read_host_file(self->path);
}

static ortet_status replay_bytes(buffer *story, ortet_runtime *runtime, const char *path,
                                 ortet_span file) {
    ortet_replay *replay = NULL;
    write_host_file(path, file);
    ortet_status status = ortet_replay_open(&replay, runtime, path, NULL, ERR);
    if (!status)
        status = play_out(story, replay);
    if (replay && status)
        assert_int_equal(play_out(story, replay), status);
    ortet_replay_free(replay);
    return status;
}

static void a_difference_is_named_at_its_first_event(void **state) {
    (void)state;
    static const struct {
        const char *code, *report;
    } cases[] = {
        {"(?@!.)", "in run 2 (sandbox 1) at event 2: the guest asked for random bytes, where the "
                   "journal has a reading of the clock"},
        {"[@?!.)", "at event 4: it is a call to the host, but not the recorded one"},
        {"(@?x.)", "at event 4: the guest ended, where the journal has a call to the host"},
        {"(@?#.)", "at event 4: the guest crashed"},
        {"(@?!.@", "at event 6: the guest asked for a reading of the clock, where the journal has "
                   "no more events"},
        {"(@?!..", "in run 2 (sandbox 1): its standard output is not what was recorded"},
        {"(@?!.]", "its value, error or display is not what was recorded"},
        {NULL, "at the end of sandbox 1: its state hash is not the one that was recorded"}};
    take self = new_take();
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    buffer file = small_journal(runtime, &self);
    char *code = memmem(file.data, file.length, "(@?!.)", 6);
    REQUIRE(code, "the code is not in the journal");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer story = {0};
        ortet_span changed = ortet_text(cases[i].code ? cases[i].code : "(@?!.)");
        memcpy(code, changed.data, changed.length);
        if (!cases[i].code)
            file.data[file.length - 9] ^= 1;
        reseal_journal(&file);
        assert_fails(replay_bytes(&story, runtime, self.path, buffer_span(&file)), ORTET_DIVERGED,
                     cases[i].report);
        assert_true(story.length && !strncmp(story.data, self.story.data, story.length));
        ortet__buffer_free(&story);
    }
    ortet__buffer_free(&file);
    ortet__buffer_free(&self.story);
    ortet_runtime_free(runtime);
}

static void a_cut_journal_replays_its_whole_runs_and_a_damaged_one_none(void **state) {
    (void)state;
    enum { RUN_RECORD = 7 };
    take self = new_take();
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    buffer file = small_journal(runtime, &self), story = {0};
    size_t told = 0;
    for (size_t length = JOURNAL_HEADER, at = length; length <= file.length; length++) {
        if (length == record_end(file.data, at)) {
            if (file.data[at] == RUN_RECORD)
                told += strcspn(self.story.data + told, "\n") + 1;
            at = length < file.length ? length : at;
        }
        OK(replay_bytes(&story, runtime, self.path, (ortet_span){file.data, length}));
        assert_int_equal(story.length, told);
        assert_memory_equal(buffer_span(&story).data, self.story.data, told);
        ortet__buffer_cut(&story, 0);
    }
    assert_int_equal(told, self.story.length);
    for (size_t at = 0; at < file.length; at++) {
        ((uint8_t *)file.data)[at] ^= (uint8_t)(1 << at % 8);
        assert_fails(replay_bytes(&story, runtime, self.path, buffer_span(&file)),
                     ORTET_BAD_SNAPSHOT, "damaged");
        ((uint8_t *)file.data)[at] ^= (uint8_t)(1 << at % 8);
    }
    assert_int_equal(story.length, 0);
    ortet__buffer_free(&story);
    ortet__buffer_free(&file);
    ortet__buffer_free(&self.story);
    ortet_runtime_free(runtime);
}

static buffer long_journal(ortet_runtime *runtime, take *self) {
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.record = self->path));
    for (int i = 0; i < 200; i++)
        act(self, box, "wat", "?@");
    ortet_sandbox_free(box);
    return read_host_file(self->path);
}

static void zeros_are_a_crash_only_at_the_end(void **state) {
    (void)state;
    enum { END_RECORD = 48 };
    take self = new_take();
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    buffer file = long_journal(runtime, &self), bad = {0}, story = {0};
    for (size_t width = 8; width < file.length; width *= 7) {
        for (size_t at = JOURNAL_HEADER; at + width <= file.length - END_RECORD; at += 331) {
            ortet__buffer_cut(&bad, 0);
            ortet__buffer_add(&bad, file.data, file.length);
            memset(bad.data + at, 0, width);
            if (memcmp(bad.data, file.data, file.length) != 0)
                assert_fails(replay_bytes(&story, runtime, self.path, buffer_span(&bad)),
                             ORTET_BAD_SNAPSHOT, "damaged");
        }
    }
    assert_int_equal(story.length, 0);
    ortet__buffer_free(&file);
    ortet__buffer_free(&self.story);
    file = small_journal(runtime, &self);
    for (size_t at = JOURNAL_HEADER; at < file.length; at++) {
        ortet__buffer_cut(&bad, 0);
        ortet__buffer_add(&bad, file.data, at);
        memset(ortet__buffer_extend(&bad, 4096), 0, 4096);
        OK(replay_bytes(&story, runtime, self.path, buffer_span(&bad)));
        assert_memory_equal(buffer_span(&story).data, self.story.data, story.length);
        ortet__buffer_cut(&story, 0);
    }
    /* A writer that maps the file stores a record's first word last. */
    REQUIRE(bad.data, "the journal is empty");
    memset(bad.data + file.length - END_RECORD, 0, sizeof(uint64_t));
    OK(replay_bytes(&story, runtime, self.path, buffer_span(&bad)));
    assert_string_equal(story.data, self.story.data);
    buffer *all[] = {&file, &bad, &story, &self.story};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        ortet__buffer_free(all[i]);
    ortet_runtime_free(runtime);
}

static void a_journal_that_is_cut_during_its_replay_is_an_error(void **state) {
    (void)state;
    take self = new_take();
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    buffer file = long_journal(runtime, &self), story = {0};
    ortet_replay *replay = open_replay(runtime, self.path);
    assert_int_equal(truncate(self.path, (off_t)file.length / 2), 0);
    assert_fails(play_out(&story, replay), ORTET_BAD_SNAPSHOT, "cut short while");
    ortet_replay_free(replay);
    ortet__buffer_free(&story);
    ortet__buffer_free(&file);
    ortet__buffer_free(&self.story);
    ortet_runtime_free(runtime);
}

/* ---- Faults while recording. */

static void a_journal_that_is_cut_while_it_records_is_an_error(void **state) {
    (void)state;
    take self = new_take();
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.record = self.path));
    int64_t sum = 0;
    for (int i = 0; i < 100; i++)
        sum = tally(box, "");
    assert_int_equal(truncate(self.path, 0), 0);
    assert_int_equal(tally(box, "a"), sum * 31 + 'a');
    assert_fails(ortet_record_finish(box, ERR), ORTET_SYSTEM, "another program has changed");
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

static void a_killed_process_loses_no_run_that_had_ended(void **state) {
    (void)state;
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    for (int64_t runs = 3; runs < 10000; runs *= 50) {
        take self = new_take();
        pid_t child = fork();
        if (child == 0) {
            ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.record = self.path));
            for (int64_t i = 0; i < runs; i++)
                (void)tally(box, "?@");
            (void)raise(SIGKILL);
        }
        assert_int_equal(waitpid(child, NULL, 0), child);
        ortet_value *about = NULL;
        OK(ortet_inspect(&about, self.path, NULL, ERR));
        assert_int_equal(ortet_value_get(about, "runs")->as.integer, runs);
        assert_json(ortet_value_get(about, "complete"), "false");
        ortet_replay *replay = open_replay(runtime, self.path);
        OK(play_out(&self.story, replay));
        assert_false(ortet_replay_is_complete(replay));
        int64_t lines = 0;
        for (size_t i = 0; i < self.story.length; i++)
            lines += self.story.data[i] == '\n';
        assert_int_equal(lines, runs);
        ortet_replay_free(replay);
        ortet_value_free(about);
        ortet__buffer_free(&self.story);
    }
    ortet_runtime_free(runtime);
}

static void a_full_disk_is_reported_and_keeps_the_earlier_runs(void **state) {
    (void)state;
    take self = new_take();
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.record = self.path));
    act(&self, box, "wat", "a");
    struct stat info;
    assert_int_equal(stat(self.path, &info), 0);
    limit_file_size((rlim_t)info.st_size + 50);
    (void)signal(SIGXFSZ, SIG_DFL);
    int64_t sum = tally(box, "b");
    limit_file_size(RLIM_INFINITY);
    ortet_result *result = NULL;
    ortet_request request = {sizeof request, "wat", .code = ortet_text("c")};
    assert_fails(ortet_run(&result, box, &request, ERR), ORTET_SYSTEM, "cannot write the journal");
    assert_fails(ortet_record_finish(box, ERR), ORTET_SYSTEM, "cannot write the journal");
    assert_int_equal(tally(box, "c"), sum * 31 + 'c');
    buffer story = {0};
    ortet_replay *replay = open_replay(runtime, self.path);
    OK(play_out(&story, replay));
    assert_string_equal(story.data, self.story.data);
    ortet_replay_free(replay);
    ortet__buffer_free(&story);
    ortet__buffer_free(&self.story);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

static void a_journal_displaces_only_an_idle_journal(void **state) {
    take self = new_take();
    ortet_sandbox *box = NULL;
    write_host_file(self.path, ortet_text("a user's notes"));
    assert_fails(ortet_sandbox_new(&box, *state, OPTIONS(.record = self.path), ERR), ORTET_INVALID,
                 "not a journal");
    assert_int_equal(unlink(self.path), 0);
    ortet_sandbox *first = new_sandbox(*state, OPTIONS(.record = self.path));
    assert_fails(ortet_sandbox_new(&box, *state, OPTIONS(.record = self.path), ERR), ORTET_BUSY,
                 "another sandbox is recording");
    assert_runs(first, "js", "'old'", NULL);
    ortet_sandbox_free(first);
    box = new_sandbox(*state, OPTIONS(.record = self.path));
    act(&self, box, "js", "'new'");
    assert_replays(&self, *state, box);
}

static void earlier_journals_are_kept_in_order(void **state) {
    (void)state;
    enum { STARTS = 12 };
    take self = new_take();
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    write_host_file(self.path, ortet_text("")); /* as mktemp leaves it, and not worth keeping */
    for (int64_t runs = 1; runs <= STARTS; runs++) {
        ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.record = self.path));
        for (int64_t i = 0; i < runs; i++)
            (void)tally(box, "a");
        ortet_sandbox_free(box);
    }
    for (int runs = 1; runs <= STARTS; runs++) {
        buffer name = {0};
        ortet_value *about = NULL;
        ortet__buffer_format(&name, "%s.%d", self.path, runs);
        OK(ortet_inspect(&about, runs < STARTS ? name.data : self.path, NULL, ERR));
        assert_int_equal(ortet_value_get(about, "runs")->as.integer, runs);
        ortet_value_free(about);
        ortet__buffer_free(&name);
    }
    ortet_runtime_free(runtime);
}

static void a_journal_outlives_a_rebuild_of_its_guest(void **state) {
    (void)state;
    const char *folders[] = {temporary_folder(), NO_PINS};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        take self = new_take();
        ortet_runtime *runtime = bare_runtime(tally_guest(31), folders[i]);
        buffer file = small_journal(runtime, &self), story = {0};
        ortet_runtime_free(runtime);
        runtime = bare_runtime(tally_guest(1000), folders[i]);
        ortet_replay *replay = NULL;
        /* What cannot be pinned is embedded. */
        OK(ortet_replay_open(&replay, runtime, self.path, LOADING(.embedded_guests = i == 1), ERR));
        OK(play_out(&story, replay));
        assert_string_equal(story.data, self.story.data);
        ortet_replay_free(replay);
        ortet__buffer_free(&story);
        ortet__buffer_free(&file);
        ortet__buffer_free(&self.story);
        ortet_runtime_free(runtime);
    }
}

static void every_allocation_of_a_replay_may_fail(void **state) {
    (void)state;
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    take self = new_take();
    ortet_sandbox *box =
        sandbox_with(runtime, OPTIONS(.record = self.path, .grants = grants_for(NULL, APPROVALS)));
    act_failing(&self, box, "wat", ">+~", ORTET_FAILED_TIMEOUT, false);
    OK(ortet_files_write(ortet_sandbox_files(box), "note", ortet_text("hello"), ERR));
    act(&self, box, "wat", "?!.");
    ortet_sandbox_free(take_fork(snapshot_of(box), OPTIONS(.seed = &(uint64_t){1})));
    ortet_result_free(decide_first(box, true));
    ortet_sandbox_free(box);
    for (long nth = 0, failed = true; failed; nth++) {
        ortet_replay *replay = NULL;
        const ortet_replayed *each = NULL;
        fail_allocation(nth);
        ortet_status status = ortet_replay_open(&replay, runtime, self.path, NULL, ERR);
        while (!status && !(status = ortet_replay_next(&each, replay, ERR)) && each)
            ortet_result_free(each->result);
        ortet_replay_free(replay);
        failed = allocation_failed();
        REQUIRE(!status || (failed && status == ORTET_NOMEM), "%ld: %s", nth, last_error.message);
    }
    ortet__buffer_free(&self.story);
    ortet_runtime_free(runtime);
}

int main(void) {
    leave_home();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_difference_is_named_at_its_first_event),
        cmocka_unit_test(a_cut_journal_replays_its_whole_runs_and_a_damaged_one_none),
        cmocka_unit_test(a_killed_process_loses_no_run_that_had_ended),
        cmocka_unit_test(a_full_disk_is_reported_and_keeps_the_earlier_runs),
        cmocka_unit_test(a_journal_displaces_only_an_idle_journal),
        cmocka_unit_test(earlier_journals_are_kept_in_order),
        cmocka_unit_test(zeros_are_a_crash_only_at_the_end),
        cmocka_unit_test(a_journal_that_is_cut_during_its_replay_is_an_error),
        cmocka_unit_test(a_journal_that_is_cut_while_it_records_is_an_error),
        cmocka_unit_test(a_journal_outlives_a_rebuild_of_its_guest),
        cmocka_unit_test(every_allocation_of_a_replay_may_fail)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
