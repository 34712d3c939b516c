/* What the targets for snapshot files and journals share: their groups, guests and histories. */
#ifndef ORTET_TESTS_STORED_H
#define ORTET_TESTS_STORED_H

#include <zstd.h>

#include "background_support.h"
#include "harness.h"
#include "process_support.h"
#include "stored_support.h"

#define FIXTURES TEST_SOURCE "/tests/c/fixtures"
#define ONE_BUDGET "{'tools':{'refund':{'approve':true,'max_calls':9}}}"

/* A section's group starts with its tag, and a record's with its kind. */
enum { SECTION = 's', COMPRESSED_SECTION = 'c', OPTIONAL_SECTION = 'o', RECORD = 'r' };

static inline void frame_stored(buffer *out, char kind, ortet_span whole, size_t children) {
    (void)children;
    reader in = reader_of(whole);
    uint64_t name = reader_number(&in, kind == RECORD ? 1 : 4);
    ortet_span body = reader_take(&in, in.left);
    if (kind == RECORD) {
        uint64_t head = body.length << 8 | name;
        buffer_add_u64(out, head);
        buffer_add_u64(out, ortet__checksum(&head, sizeof head, out->length - sizeof head));
        ortet__buffer_add(out, body.data, body.length);
        buffer_add_u64(out, ortet__checksum(body.data, body.length, 0));
        return;
    }
    buffer packed = {0};
    if (kind == COMPRESSED_SECTION) {
        size_t room = ZSTD_compressBound(body.length);
        char *to = ortet__buffer_extend(&packed, room);
        ortet__buffer_cut(&packed, ZSTD_compress(to, room, body.data, body.length, 1));
    }
    ortet_span stored = packed.data ? buffer_span(&packed) : body;
    buffer_add_u32(out, (uint32_t)name);
    buffer_add_u32(out, kind == OPTIONAL_SECTION ? 2 : packed.data != NULL);
    buffer_add_u64(out, body.length);
    buffer_add_u64(out, stored.length);
    ortet__buffer_add(out, stored.data, stored.length);
    ortet__buffer_free(&packed);
}

static inline bool starts_section(ortet_span data) {
    return data.length >= SECTION_HEAD && strspn(data.data, "ABCDEGIKLMNOPRSTUX") >= 4 &&
           u64_at(data.data) >> 33 == 0 && u64_at(data.data + 16) <= data.length - SECTION_HEAD;
}

/* Adds `data`, with a group for each section that is found in it. */
static inline void add_sections(buffer *seed, ortet_span data) {
    size_t plain = 0;
    for (size_t at = 0; at < data.length;) {
        const char *head = data.data + at;
        if (!starts_section((ortet_span){head, data.length - at})) {
            at++;
            continue;
        }
        size_t length = u64_at(head + 8), stored = u64_at(head + 16);
        buffer body = {0};
        ortet__buffer_add(&body, head, 4);
        if (head[4])
            assert_int_equal(ZSTD_decompress(ortet__buffer_extend(&body, length), length,
                                             head + SECTION_HEAD, stored),
                             length);
        else
            ortet__buffer_add(&body, head + SECTION_HEAD, stored);
        add_plain(seed, (ortet_span){data.data + plain, at - plain});
        /* Compressing is slow, so only one kind of section starts out that way. */
        add_group(seed, memcmp(head, "BNDL", 4) ? SECTION : COMPRESSED_SECTION, buffer_span(&body));
        ortet__buffer_free(&body);
        plain = at += SECTION_HEAD + stored;
    }
    add_plain(seed, (ortet_span){data.data + plain, data.length - plain});
}

/* With the tally guest as "wat", the one that follows lists of system calls as "unix", and WORKER.
 */
static inline ortet_runtime *stored_runtime(void) {
    const char *guests[] = {tally_guest(33), scripted_guest(), worker_guest(WORKER)};
    write_host_file(path_in(guests[1], "guest.json"),
                    ortet_text("{\"abi\": 1, \"name\": \"unix\", \"module\": \"guest.wasm\","
                               " \"programs\": []}"));
    return fuzz_runtime(guests, COUNT_OF(guests));
}

/* Leaves a pipe with bytes in it, a FIFO, a working directory, signals and a child that ended. */
static inline ortet_status use_processes(ortet_sandbox *box) {
    scripted_call list[] = {
        {.op = OP_PIPE, .args = {FIELD(1, args) + 16}},
        {.op = OP_MAKE,
         .args = {ORTET_CWD, FIELD(1, in), 1, ORTET_MAKE_FIFO | 0644},
         .in.text = "f"},
        {.op = OP_CHDIR, .args = {ORTET_CWD, FIELD(2, in), 4}, .in.text = "/tmp"},
        {.op = OP_SIGNALS, .args = {FIELD(3, in)}, .in.signals = {1, 2, 4}},
        {.op = OP_FORK, .args = {address_of(7, 0)}},
        {.op = OP_READ, .args = {3, FIELD(5, vector), 1, FIELD(5, out)}, .vector = {RECEIVED, 2}},
        {.op = OP_RETURN},
        {.op = OP_WRITE, .args = {4, FIELD(7, vector), 1, FIELD(7, out)}, .vector = {PATTERN, 9}},
        {.op = OP_EXIT, .args = {3}}};
    for (size_t i = 0; i < COUNT_OF(list); i++)
        list[i].next = (uint32_t)address_of(i + 1, 0);
    ortet_request request = {sizeof request, "unix", .input = {(const char *)list, sizeof list}};
    ortet_result *result = NULL;
    ortet_status status = ortet_run(&result, box, &request, ERR);
    ortet_result_free(result);
    return status;
}

/* Leaves a server in the background, as frames, once it has served. */
static inline void start_server(ortet_sandbox *box) {
    for (const char *input = "s.a."; *input; input += 2) {
        ortet_result *result = NULL;
        OK(ortet_run(&result, box, WORK(input), ERR));
        ortet_result_free(result);
    }
}

/* Wakes the background processes, if there are any. */
static inline void use_server(ortet_sandbox *box) {
    ortet_value *list = NULL;
    ortet_result *result = NULL;
    ortet_request request = *WORK("a.");
    request.timeout = patience;
    if (tolerate(ortet_sandbox_processes(&list, box, ERR)) && list->length)
        (void)tolerate(ortet_run(&result, box, &request, ERR));
    ortet_result_free(result);
    ortet_value_free(list);
}

/* A host's folder, as an overlay at /mnt. Nothing is written to it. */
static inline const ortet_mount *const *overlay(void) {
    static ortet_mount mount = {sizeof mount, .guest_path = "/mnt", .mode = ORTET_MOUNT_OVERLAY};
    static const ortet_mount *list = &mount;
    if (!mount.host_path) {
        mount.host_path = temporary_folder();
        write_host_file(path_in(mount.host_path, "in"), ortet_text("from the host"));
        write_host_file(path_in(mount.host_path, "old"), ortet_text("to be removed"));
    }
    return &list;
}

static inline ortet_sandbox *sandbox_with_files(ortet_runtime *runtime, const char *record) {
    ortet_value *env = json("{'COLOUR':'green'}");
    ortet_sandbox *box =
        sandbox_with(runtime, OPTIONS(.grants = grants_for(NULL, ONE_BUDGET), .env = env,
                                      .mounts = overlay(), .mount_count = 1, .record = record));
    ortet_files *files = ortet_sandbox_files(box);
    OK(ortet_files_write(files, "notes/a", ortet_text("own"), ERR));
    OK(ortet_files_write(files, "/mnt/new/b", ortet_text("over"), ERR));
    OK(ortet_files_remove(files, "/mnt/old", false, ERR));
    ortet_value_free(env);
    return box;
}

static inline ortet_load_options loading(void) {
    static ortet_limits most = {sizeof most, .memory = 4 << 20, .disk = 1 << 20};
    most.timeout = most.tool_wait = patience;
    return (ortet_load_options){sizeof(ortet_load_options), .embedded_guests = true,
                                .limits = &most};
}

static inline void use_files(ortet_files *files, bool may_change) {
    ortet_value *names = NULL;
    ortet_buffer text = {0};
    (void)tolerate(ortet_files_glob(&names, files, "/**", ERR));
    for (uint32_t i = 0; names && i < names->length; i++) {
        (void)tolerate(ortet_files_read(&text, files, names->as.items[i].as.data, ERR));
        ortet_buffer_free(&text);
    }
    (void)tolerate(ortet_files_diff(&text, files, NULL, ERR));
    ortet_buffer_free(&text);
    ortet_value_free(names);
    if (may_change) {
        (void)tolerate(ortet_files_remove(files, "/home", true, ERR));
        (void)tolerate(ortet_files_remove(files, "/mnt/new", true, ERR));
    }
}

/* Whatever opens must be fit to use, and to save again. Frees the snapshot. */
static inline void exercise(ortet_runtime *runtime, ortet_snapshot *snapshot, bool mounts,
                            bool forks) {
    ortet_sandbox *box = NULL;
    ortet_grants *grants = grants_for(NULL, ONE_BUDGET);
    const ortet_value no_narrowing = {.type = ORTET_MAP};
    bool made = tolerate(
        ortet_snapshot_fork(&box, snapshot,
                            OPTIONS(.grants = grants, .narrow = &no_narrowing,
                                    .mounts = mounts ? overlay() : NULL, .mount_count = mounts),
                            ERR));
    ortet_grants_free(grants);
    ortet_snapshot_free(snapshot);
    REQUIRE(made || mounts, "%s", last_error.message);
    if (!made)
        return;
    ortet_calls pending = ortet_sandbox_pending(box);
    ortet_result *result = NULL;
    ortet_request request = {sizeof request, "wat", .code = ortet_text("?>+<.")};
    if (pending.count)
        (void)tolerate(ortet_resume(&result, box, &(ortet_decision){pending.items[0]->id, true}, 1,
                                    NULL, ERR));
    else
        (void)tolerate(forks ? use_processes(box) : ortet_run(&result, box, &request, ERR));
    ortet_result_free(result);
    if (!ortet_sandbox_pending(box).count)
        use_server(box);
    use_files(ortet_sandbox_files(box), !ortet_sandbox_pending(box).count);
    assert_saves(box, runtime);
    ortet_sandbox_free(box);
}

static inline void inspect(const char *path) {
    ortet_value *about = NULL;
    (void)tolerate(ortet_inspect(&about, path, NULL, ERR));
    ortet_value_free(about);
}

#endif
