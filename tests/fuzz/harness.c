#include "harness.h"

#include "base/text.h"
#include "stored_support.h"

buffer seeds[MOST_SEEDS];
size_t seed_count;
double patience = 0.02;

void add_seed(buffer *input) {
    REQUIRE(seed_count < MOST_SEEDS, "there are too many seeds");
    seeds[seed_count++] = *input;
    *input = (buffer){0};
}

bool tolerate(ortet_status status) {
    if (!status)
        return true;
    REQUIRE(status != ORTET_NOMEM && status != ORTET_BUSY && status != ORTET_SYSTEM, "%s: %s",
            ortet_status_name(status), last_error.message);
    size_t length = strlen(last_error.message);
    REQUIRE(last_error.status == status && length && last_error.message[length - 1] != '\n',
            "%s came with the cause <%s>", ortet_status_name(status), last_error.message);
    /* A later failure cannot pass with this one's cause. */
    last_error.status = ORTET_OK;
    return false;
}

void assert_utf8(ortet_span text) {
    REQUIRE(ortet__utf8_prefix(text, true) == text.length, "<%.*s> is not UTF-8", (int)text.length,
            text.data);
}

ortet_runtime *fuzz_runtime(const char *const *guests, size_t count) {
    static ortet_runtime *runtime;
    leave_home();
    ortet_runtime_options options = {.size = sizeof options,
                                     .cache_dir = temporary_folder(),
                                     .guests = guests,
                                     .guest_count = count,
                                     .pool = ORTET_POOL_NONE};
    OK(ortet_runtime_new(&runtime, &options, ERR));
    return runtime;
}

const char *scratch_file(const buffer *contents) {
    static char path[200];
    if (!path[0])
        (void)snprintf(path, sizeof path, "%s/input", temporary_folder());
    (void)unlink(path); /* truncating it would wait for the disk */
    write_host_file(path, buffer_span(contents));
    return path;
}

void assert_saves(ortet_sandbox *box, ortet_runtime *runtime) {
    ortet_buffer bytes = bytes_of(box, NULL);
    ortet_snapshot *again = loaded(runtime, span_of(bytes), LOADING(.embedded_guests = true));
    assert_same_state(take_hash(again), take_hash(snapshot_of(box)));
    ortet_buffer_free(&bytes);
}
