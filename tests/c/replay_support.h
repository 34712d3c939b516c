/* What the tests of recording and replaying share. */
#ifndef ORTET_TESTS_REPLAY_SUPPORT_H
#define ORTET_TESTS_REPLAY_SUPPORT_H

#include "base/value.h"
#include "stored_support.h"

/* A journal that is being recorded, and what its runs gave as text. */
typedef struct take {
    char path[200];
    buffer story;
} take;

static inline take new_take(void) {
    take self = {.story = {0}};
    (void)snprintf(self.path, sizeof self.path, "%s/journal", temporary_folder());
    return self;
}

static inline void tell_value(buffer *story, const ortet_value *value) {
    ortet_buffer text;
    OK(ortet_value_to_json(&text, value, ERR));
    ortet__buffer_format(story, " %s", text.data);
    ortet_buffer_free(&text);
}

/* Adds all that a result shows, and frees it. */
static inline void tell(buffer *story, ortet_result *result) {
    ortet__buffer_format(story, "%d%d%d %d <%s> <%s> <%s> <%s>", result->ok, result->truncated,
                         result->rolled_back, result->exit_code, result->out.data, result->err.data,
                         result->text.data ? result->text.data : "",
                         result->error ? result->error->report.data : "");
    tell_value(story, result->value);
    tell_value(story, result->displays);
    const ortet_calls lists[] = {result->calls, result->denied, result->pending};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (size_t k = 0; k < lists[i].count; k++) {
            const ortet_call *call = lists[i].items[k];
            ortet__buffer_format(story, " %zu:%u:%s:%d", i, call->id, call->tool, call->status);
            tell_value(story, call->args);
        }
    }
    buffer_add_u8(story, '\n');
    ortet_result_free(result);
}

static inline void act(take *self, ortet_sandbox *box, const char *language, const char *code) {
    ortet_result *result = run_code(box, language, code);
    REQUIRE(!result->error, "%s\n%s", code, result->error->report.data);
    tell(&self->story, result);
}

static inline void act_failing(take *self, ortet_sandbox *box, const char *language,
                               const char *code, ortet_failure_kind kind, bool rolls_back) {
    ortet_request request = {sizeof request, language, ortet_text(code),
                             .timeout = kind == ORTET_FAILED_TIMEOUT ? 0.4 : 0};
    ortet_result *result = NULL;
    OK(ortet_run(&result, box, &request, ERR));
    assert_int_equal(result->error ? result->error->kind : 0, kind);
    assert_int_equal(result->rolled_back, rolls_back);
    tell(&self->story, result);
}

static inline ortet_replay *open_replay(ortet_runtime *runtime, const char *path) {
    ortet_replay *replay = NULL;
    OK(ortet_replay_open(&replay, runtime, path, NULL, ERR));
    return replay;
}

/* Adds the results to `story`, until the end or a failure. */
static inline ortet_status play_out(buffer *story, ortet_replay *replay) {
    const ortet_replayed *each = NULL;
    ortet_status status;
    while (!(status = ortet_replay_next(&each, replay, ERR)) && each)
        tell(story, each->result);
    return status;
}

static inline ortet_snapshot *state_of(ortet_replay *replay) {
    ortet_snapshot *snapshot = NULL;
    OK(ortet_replay_snapshot(&snapshot, replay, ERR));
    return snapshot;
}

/* Ends the first sandbox, and requires the same results and the same final state of a replay. */
static inline void assert_replays(take *self, ortet_runtime *runtime, ortet_sandbox *first) {
    OK(ortet_record_finish(first, ERR));
    buffer story = {0};
    ortet_replay *replay = open_replay(runtime, self->path);
    OK(play_out(&story, replay));
    assert_string_equal(buffer_span(&story).data, buffer_span(&self->story).data);
    assert_true(ortet_replay_is_complete(replay));
    assert_same_state(take_hash(state_of(replay)), take_hash(snapshot_of(first)));
    ortet_replay_free(replay);
    ortet_sandbox_free(first);
    ortet__buffer_free(&story);
    ortet__buffer_free(&self->story);
}

#endif
