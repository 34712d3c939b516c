/* The table of locks, against a model that keeps each byte apart. */
#include "support.h"
#include "world/locks.h"

enum { OWNERS = 3, BYTES = 24 };

static bool model_refuses(uint8_t model[OWNERS][BYTES], const file_lock *wanted) {
    for (uint64_t other = 0; other < OWNERS; other++)
        for (uint64_t at = wanted->start; other != wanted->owner && at < wanted->end; at++)
            if (model[other][at] != ORTET_LOCK_NONE &&
                (model[other][at] == ORTET_LOCK_WRITE || wanted->type == ORTET_LOCK_WRITE))
                return true;
    return false;
}

/* The table has one lock for each longest stretch of one type, and no other. */
static void assert_matches(const world *state, uint8_t model[OWNERS][BYTES]) {
    uint8_t seen[OWNERS][BYTES];
    uint32_t stretches = 0;
    memset(seen, ORTET_LOCK_NONE, sizeof seen);
    for (uint32_t i = 0; i < state->lock_count; i++) {
        const file_lock *each = &state->locks[i];
        memset(seen[each->owner] + each->start, each->type, each->end - each->start);
    }
    for (size_t owner = 0; owner < OWNERS; owner++)
        for (size_t at = 0; at < BYTES; at++)
            stretches += model[owner][at] != ORTET_LOCK_NONE &&
                         (!at || model[owner][at - 1] != model[owner][at]);
    assert_memory_equal(seen, model, sizeof seen);
    assert_int_equal(state->lock_count, stretches);
}

static void record_locks_match_a_model(void **unused) {
    (void)unused;
    world state = {0};
    uint8_t model[OWNERS][BYTES];
    uint64_t seed = 5;
    memset(model, ORTET_LOCK_NONE, sizeof model);
    for (int round = 0; round < 20000; round++) {
        file_lock wanted = {.node = ROOT_VNODE, .start = next_random(&seed, BYTES)};
        wanted.end = wanted.start + 1 + next_random(&seed, BYTES - wanted.start);
        wanted.owner = next_random(&seed, OWNERS);
        wanted.type = (uint8_t)next_random(&seed, 3);
        if (wanted.type != ORTET_LOCK_NONE) {
            bool is_refused = ortet__lock_in_way(&state, &wanted);
            assert_int_equal(is_refused, model_refuses(model, &wanted));
            if (is_refused)
                continue;
        }
        assert_int_equal(ortet__lock_reserve(&state, &wanted), 0);
        ortet__lock_set(&state, &wanted);
        memset(model[wanted.owner] + wanted.start, wanted.type, wanted.end - wanted.start);
        assert_matches(&state, model);
    }
    ortet__world_release(&state);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(record_locks_match_a_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
