#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>
#include <wasmtime.h>

#include "base/hostfile.h"
#include "runtime/runtime.h"

_Thread_local ortet_error last_error;

/* $TEST_FILTER selects tests by a pattern with * and ?. */
__attribute__((constructor)) static void choose_tests(void) {
    cmocka_set_test_filter(getenv("TEST_FILTER"));
}

void allow_native_code(ortet_runtime *runtime) {
    for (guest *each = runtime->guests; each; each = each->next) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s/guest.so", each->folder);
        each->beside_library |= each->origin == FROM_OPTIONS && !access(path, F_OK);
    }
}

ortet_runtime *new_runtime(const char *own_guest) {
    const char *folders[] = {TEST_GUESTS "/python", TEST_GUESTS "/js", own_guest};
    ortet_runtime_options options = {.size = sizeof options,
                                     .cache_dir = own_guest ? path_in(own_guest, "cache") : NULL,
                                     .guests = folders,
                                     .guest_count = own_guest ? 3 : 2};
    ortet_runtime *runtime = NULL;
    OK(ortet_runtime_new(&runtime, &options, ERR));
    allow_native_code(runtime);
    return runtime;
}

int set_up_runtime(void **state) {
    *state = new_runtime(NULL);
    return 0;
}

int tear_down_runtime(void **state) {
    ortet_runtime_free(*state);
    return 0;
}

ortet_sandbox *new_sandbox(ortet_runtime *runtime, const ortet_options *options) {
    ortet_sandbox *box = NULL;
    OK(ortet_sandbox_new(&box, runtime, options, ERR));
    return box;
}

ortet_result *run_code(ortet_sandbox *box, const char *language, const char *code) {
    ortet_request request = {
        .size = sizeof request, .language = language, .code = ortet_text(code)};
    ortet_result *result = NULL;
    OK(ortet_run(&result, box, &request, ERR));
    return result;
}

void assert_runs(ortet_sandbox *box, const char *language, const char *code, const char *text) {
    ortet_result *result = run_code(box, language, code);
    REQUIRE(result->ok, "%s\n%s", code, result->error ? result->error->report.data : "is paused");
    if (text)
        assert_string_equal(result->text.data ? result->text.data : "", text);
    ortet_result_free(result);
}

static buffer with_double_quotes(const char *text) {
    buffer copy = {0};
    buffer_add_text(&copy, text);
    for (size_t i = 0; i < copy.length; i++)
        if (copy.data[i] == '\'')
            copy.data[i] = '"';
    return copy;
}

ortet_value *json(const char *text) {
    buffer proper = with_double_quotes(text);
    ortet_value *value = NULL;
    OK(ortet_value_from_json(&value, buffer_span(&proper), ERR));
    ortet__buffer_free(&proper);
    return value;
}

void assert_json(const ortet_value *value, const char *expected) {
    buffer proper = with_double_quotes(expected);
    ortet_buffer text;
    OK(ortet_value_to_json(&text, value, ERR));
    assert_string_equal(text.data, proper.data);
    ortet_buffer_free(&text);
    ortet__buffer_free(&proper);
}

static char root[PATH_MAX / 2];
static pid_t root_owner;

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
    (void)info;
    (void)type;
    return walk->level ? remove(path) : 0;
}

void clear_folder(const char *folder) {
    (void)nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_root(void) {
    if (getpid() != root_owner)
        return;
    clear_folder(root);
    (void)rmdir(root);
}

const char *temporary_folder(void) {
    static char folders[1024][128];
    static size_t count;
    if (!root[0]) {
        const char *parent = getenv("TMPDIR");
        (void)snprintf(root, sizeof root, "%s/ortet-test-XXXXXX",
                       parent && strlen(parent) < 80 ? parent : "/tmp");
        REQUIRE(mkdtemp(root) && !atexit(remove_root), "cannot make %s", root);
        root_owner = getpid();
    }
    char *folder = folders[count % COUNT_OF(folders)];
    (void)snprintf(folder, sizeof *folders, "%.100s/%zu", root, count++);
    assert_int_equal(ortet__make_folders(folder, 0700), 0);
    return folder;
}

const char *path_in(const char *folder, const char *name) {
    static char paths[16][PATH_MAX];
    static size_t count;
    char joined[PATH_MAX];
    (void)snprintf(joined, sizeof joined, "%s/%s", folder, name);
    return memcpy(paths[count++ % COUNT_OF(paths)], joined, sizeof joined);
}

void write_host_file(const char *path, ortet_span data) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0, "cannot write %s", path);
    assert_int_equal(ortet__write_at(fd, data.data, data.length, 0), 0);
    assert_int_equal(close(fd), 0);
}

buffer read_host_file(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    REQUIRE(fd >= 0, "cannot read %s", path);
    buffer data = {0};
    (void)ortet__buffer_extend(&data, 0);
    char piece[16384];
    for (ssize_t got; (got = read(fd, piece, sizeof piece)) > 0;)
        ortet__buffer_add(&data, piece, (size_t)got);
    assert_int_equal(close(fd), 0);
    return data;
}

buffer assemble(const char *wat) {
    buffer text = with_double_quotes(wat), wasm = {0};
    wasm_byte_vec_t bytes;
    wasmtime_error_t *error = wasmtime_wat2wasm(text.data, text.length, &bytes);
    if (error)
        wasmtime_error_message(error, &bytes);
    REQUIRE(!error, "%.*s", (int)bytes.size, bytes.data);
    ortet__buffer_add(&wasm, bytes.data, bytes.size);
    wasm_byte_vec_delete(&bytes);
    ortet__buffer_free(&text);
    return wasm;
}

const char *wat_guest(const char *wat) {
    const char *folder = temporary_folder();
    buffer wasm = assemble(wat);
    write_host_file(path_in(folder, "guest.wasm"), buffer_span(&wasm));
    write_host_file(path_in(folder, "guest.json"),
                    ortet_text("{\"abi\": 1, \"name\": \"wat\", \"module\": \"guest.wasm\"}"));
    ortet__buffer_free(&wasm);
    if (getenv("TEST_PRECOMPILED")) {
        char command[2 * PATH_MAX];
        (void)snprintf(command, sizeof command,
                       "python3 '" TEST_SOURCE "/guests/build.py' precompile '%s'", folder);
        assert_int_equal(system(command), 0); // NOLINT(cert-env33-c, bugprone-command-processor)
    }
    return folder;
}

uint64_t next_random(uint64_t *state, uint64_t bound) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*state >> 24) % bound;
}

void assert_defined(const void *bytes, size_t length) {
    int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    REQUIRE(fd >= 0, "cannot open /dev/null");
    assert_int_equal(write(fd, bytes, length), length);
    assert_false(close(fd));
}

size_t count_mappings(void) {
    buffer text = read_host_file("/proc/self/maps");
    size_t lines = 0;
    for (size_t i = 0; i < text.length; i++)
        lines += text.data[i] == '\n';
    ortet__buffer_free(&text);
    return lines;
}

size_t count_descriptors(void) {
    DIR *listing = opendir("/proc/self/fd");
    REQUIRE(listing, "cannot list descriptors");
    size_t count = 0;
    while (readdir(listing))
        count++;
    assert_false(closedir(listing));
    return count;
}
