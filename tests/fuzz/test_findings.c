/* What the fuzzers found, each with the value that is right. */
#include "stored.h"
#include "vfs/archive.h"
#include "vfs/tar.h"

/* A snapshot file with no section compressed, so that its bytes can be changed in place. */
static buffer inflated(ortet_sandbox *box) {
    ortet_buffer file = bytes_of(box, NULL);
    buffer groups = {0};
    add_sections(&groups, span_of(file));
    buffer plain = unfold(buffer_span(&groups), frame_stored);
    ortet__buffer_free(&groups);
    ortet_buffer_free(&file);
    return plain;
}

static char *find(const buffer *file, const char *bytes, size_t length) {
    char *found = memmem(file->data, file->length, bytes, length);
    REQUIRE(found, "the file lacks what is to be changed");
    return found;
}

static void a_forged_pause_diverges_and_is_no_fault_of_the_system(void **state) {
    /* The heads of the run's first event, a clock, and of a later one, its random bytes. */
    static const char *const events[] = {"\1\10\0\0\0", "\2\10\0\0\0"};
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        ortet_sandbox *box = sandbox_with(*state, OPTIONS(.grants = grants_for(NULL, ONE_BUDGET)));
        ortet_result *result = run_code(box, "wat", "?!");
        ortet_decision decision = {result->pending.items[0]->id, true};
        buffer file = inflated(box);
        ortet_result_free(result);
        ortet_sandbox_free(box);
        char *pause = find(&file, "PAUS", 4);
        buffer rest = {.data = pause, .length = file.length - (size_t)(pause - file.data)};
        *find(&rest, events[i], 5) = 4;
        reseal_snapshot(file.data, file.length);
        box = take_fork(loaded(*state, buffer_span(&file), NULL),
                        OPTIONS(.grants = grants_for(NULL, ONE_BUDGET)));
        assert_fails(ortet_resume(&result, box, &decision, 1, NULL, ERR), ORTET_DIVERGED,
                     "did not repeat");
        ortet_sandbox_free(box);
        ortet__buffer_free(&file);
    }
}

static void the_latest_times_come_back_from_a_tar_file(void **state) {
    (void)state;
    static const uint64_t times[] = {UINT64_C(18446744070000000001), UINT64_C(18446744073000000000),
                                     UINT64_MAX - 1};
    static archive_member member;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        buffer file = {0};
        member = (archive_member){.path = "a", .type = INODE_FILE, .modified = times[i]};
        ortet__tar_add_header(&file, &member, 0);
        ortet_span rest = buffer_span(&file);
        OK(ortet__tar_next(&member, &rest, ERR));
        assert_int_equal(member.modified, times[i]);
        ortet__buffer_free(&file);
    }
}

static void a_first_name_may_look_like_another_format(void **state) {
    static const char *const names[] = {"SQLite format 3.txt", "BZh91AY", "PK\3\4", "\37\213\10"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        static archive_member member = {.type = INODE_FILE};
        buffer file = {0};
        (void)snprintf(member.path, sizeof member.path, "%s", names[i]);
        ortet__tar_add_header(&file, &member, 4);
        buffer_add_text(&file, "text");
        ortet__tar_add_padding(&file, 4);
        ortet__tar_add_end(&file);
        ortet_sandbox *box = new_sandbox(*state, NULL);
        OK(ortet_files_import(ortet_sandbox_files(box), ".", scratch_file(&file), ORTET_TAR, ERR));
        assert_file(ortet_sandbox_files(box), names[i], "text");
        ortet_sandbox_free(box);
        ortet__buffer_free(&file);
    }
}

static int set_up(void **state) {
    *state = stored_runtime();
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forged_pause_diverges_and_is_no_fault_of_the_system),
        cmocka_unit_test(the_latest_times_come_back_from_a_tar_file),
        cmocka_unit_test(a_first_name_may_look_like_another_format)};
    return cmocka_run_group_tests(tests, set_up, NULL);
}
