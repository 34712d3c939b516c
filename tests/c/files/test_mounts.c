/* Host folders and callbacks as a sandbox's files: what a guest can reach, and what it costs. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gate/private.h"
#include "hostfs/folder.h"
#include "mount_support.h"
#include "sandbox/private.h"

#define OUTCOME                                                          \
    "import errno, os\n"                                                 \
    "def outcome(call, *args):\n"                                        \
    "    try: return call(*args)\n"                                      \
    "    except OSError as error: return errno.errorcode[error.errno]\n" \
    "def read(path): return open(path).read()\n"                         \
    "def write(path, text='x', mode='w'):\n"                             \
    "    with open(path, mode) as file: file.write(text)\n"

static ortet_sandbox *ready(void **state, const char *folder, ortet_mount_mode mode) {
    ortet_sandbox *box = mounted(*state, folder, mode);
    assert_runs(box, "python", OUTCOME, NULL);
    return box;
}

static size_t open_descriptors(void) {
    size_t count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* ---- Staying inside. */

static void try_to_leave(void **state, ortet_mount_mode mode) {
    const char *base = folder_from(
        "mkdir -p outside root/sub; echo canary > outside/secret; echo in > root/sub/file; cd root;"
        "ln -s .. up; ln -s ../outside near; ln -s ../outside/secret direct; ln -s loop loop;"
        "ln -s \"$PWD/../outside\" far; ln -s \"$(dirname \"$PWD\")/outside\" absolute;"
        "ln -s ../outside/new dangling; ln -s ../../outside/ sub/deep; ln -s sub/../.. back;"
        "ln -s sub/file good; ln -s \"$(pwd -P)/sub\" sub/own; mkfifo pipe");
    buffer before = describe_folder(path_in(base, "outside"), "%T@ %C@");
    ortet_sandbox *box = ready(state, path_in(base, "root"), mode);
    assert_runs(box, "python", "read('/m/good'), read('/m/sub/own/file'), outcome(read, '/m/pipe')",
                "('in\\n', 'in\\n', 'EACCES')");
    assert_runs(box, "python",
                "ways = '''../outside up/outside near near/ far absolute sub/deep back/outside\n"
                "  sub/../../outside sub/own/../../outside loop'''.split()\n"
                "paths = [f'/m/{way}/{name}' for way in ways for name in ('secret', 'new')]\n"
                "paths += ['/m/direct/', '/m/dangling/']\n"
                "calls = [read, write, os.lstat, os.listdir, os.mkdir, os.remove, os.utime,\n"
                "  lambda p: os.chmod(p, 0), lambda p: os.truncate(p, 0),\n"
                "  lambda p: os.link(p, '/m/got'), lambda p: os.rename(p, '/m/got'),\n"
                "  lambda p: os.rename('/m/sub/file', p), lambda p: os.symlink('x', p)]\n"
                "found = {outcome(call, path) for call in calls for path in paths}\n"
                "found |= {outcome(call, path) for call in (read, write)\n"
                "          for path in ('/m/direct', '/m/dangling')}\n"
                "found - {'ENOENT', 'ELOOP', 'EROFS', 'EEXIST'}",
                "set()");
    ortet_buffer data;
    assert_fails(ortet_files_read(&data, ortet_sandbox_files(box), "/m/direct", ERR),
                 ORTET_FILE_ERROR, "No such file");
    ortet_sandbox_free(box);
    assert_same_text(describe_folder(path_in(base, "outside"), "%T@ %C@"), before);
}

static void test_links_and_dots_cannot_leave_the_root(void **state) {
    for (ortet_mount_mode mode = 0; mode <= ORTET_MOUNT_OVERLAY; mode++)
        try_to_leave(state, mode);
}

typedef struct swapper {
    int root;
    atomic_bool stop;
} swapper;

static void *keep_swapping(void *user) {
    swapper *self = user;
    while (!self->stop && !renameat2(self->root, "folder", self->root, "link", RENAME_EXCHANGE)) {
    }
    return NULL;
}

static void test_a_folder_swapped_for_a_link_leads_nowhere(void **state) {
    const char *base = folder_from("mkdir -p outside/a root/folder/a; ln -s ../outside root/link;"
                                   "printf canary > outside/a/f; printf in > root/folder/a/f");
    ortet_sandbox *box = ready(state, path_in(base, "root"), ORTET_MOUNT_WRITABLE);
    swapper swaps = {.root = open(path_in(base, "root"), O_RDONLY)};
    /* At the worst moment: the way is known, and the file open. */
    assert_runs(box, "python", "held = os.open('/m/folder/a/f', os.O_RDWR)", NULL);
    assert_int_equal(renameat2(swaps.root, "folder", swaps.root, "link", RENAME_EXCHANGE), 0);
    /* A fork has no descriptor of the host's, and goes by the path. */
    const char *use = "outcome(os.read, held, 9), outcome(os.write, held, b'x')";
    ortet_sandbox *copy = NULL;
    OK(ortet_sandbox_fork(&copy, box, NULL, ERR));
    assert_runs(copy, "python", use, "('ESTALE', 'ESTALE')");
    ortet_sandbox_free(copy);
    assert_runs(box, "python", use, "(b'in', 1)");
    size_t descriptors = open_descriptors();
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, keep_swapping, &swaps), 0);
    ortet_result *result = run_code(box, "python",
                                    "for _ in range(2000):\n"
                                    "    assert outcome(read, '/m/folder/a/f') != 'canary'\n"
                                    "    outcome(write, '/m/folder/a/f', 'in', 'r+')");
    swaps.stop = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(result->ok);
    assert_int_equal(open_descriptors(), descriptors);
    shell(base, "test $(cat outside/a/f) = canary");
    ortet_result_free(result);
    ortet_sandbox_free(box);
    assert_int_equal(close(swaps.root), 0);
}

static void test_the_same_holds_without_openat2(void **state) {
    ortet__walks_by_name = true;
    test_links_and_dots_cannot_leave_the_root(state);
    test_a_folder_swapped_for_a_link_leads_nowhere(state);
    ortet__walks_by_name = false;
}

static void test_a_guest_leaves_no_trap_for_the_host(void **state) {
    const char *root = folder_from("mkdir -p a/b; touch f; chmod 4755 f");
    ortet_sandbox *box = ready(state, root, ORTET_MOUNT_WRITABLE);
    assert_runs(box, "python",
                "{outcome(os.symlink, to, '/m/a/l') for to in ('/etc', '../..', 'b/../../..')}",
                "{'EPERM'}");
    assert_runs(box, "python",
                "os.symlink('../../f', '/m/a/b/l'); write('/m/a/b/l'); write('/m/g')\n"
                "os.chmod('/m/g', 0o6755)\n"
                "outcome(os.rename, '/m/a/b', '/m/b'), outcome(os.rename, '/m/a/b/l', '/m/l')",
                "('EPERM', 'EPERM')");
    shell(root, "test \"$(stat -c %a f g)\" = '755\n755'; test $(cat f) = x");
    ortet_sandbox_free(box);
}

static void test_nothing_changes_a_read_only_mount(void **state) {
    const char *root = folder_from("mkdir d empty; echo text > f; ln -s f l");
    buffer before = describe_folder(root, "%T@ %C@");
    ortet_sandbox *box = ready(state, root, ORTET_MOUNT_READ_ONLY);
    assert_runs(box, "python",
                "os.chdir('/m'); write('/tmp/own'); fd = os.open('f', os.O_RDONLY)\n"
                "{outcome(*each) for each in [(os.mkdir, 'n'), (os.rmdir, 'empty'),\n"
                "  (os.remove, 'f'), (os.remove, 'l'), (os.rename, 'f', 'd/f'),\n"
                "  (os.rename, 'f', '/tmp/f'), (os.rename, '/tmp/own', 'f'), (os.utime, 'f'),\n"
                "  (os.rename, '/tmp/own', 'n'), (os.link, 'f', 'n'), (os.link, '/tmp/own', 'n'),\n"
                "  (os.link, 'f', '/tmp/n'), (os.symlink, 'f', 'n'), (os.truncate, 'f', 0),\n"
                "  (os.chmod, 'f', 0), (os.chmod, 'd', 0), (os.utime, '.'), (os.utime, fd),\n"
                "  (os.fchmod, fd, 0), (os.rmdir, '/m'), (os.rename, '/m', '/n')]} - {'EXDEV'}",
                "{'EROFS'}");
    assert_runs(box, "python",
                "outcome(os.write, fd, b'x'), outcome(os.pwrite, fd, b'x', 0),"
                "outcome(os.ftruncate, fd, 0)",
                "('EBADF', 'EBADF', 'EINVAL')");
    assert_runs(box, "python",
                "extras = os.O_CREAT, os.O_TRUNC, os.O_APPEND, os.O_EXCL, os.O_NOFOLLOW\n"
                "opened = 0\n"
                "for access in os.O_RDONLY, os.O_WRONLY, os.O_RDWR:\n"
                "  for bits in range(32):\n"
                "    flags = access | sum(f for i, f in enumerate(extras) if bits >> i & 1)\n"
                "    for name in 'f', 'l', 'n', 'd':\n"
                "      if isinstance(fd := outcome(os.open, name, flags), int):\n"
                "        assert access == os.O_RDONLY and not flags & os.O_TRUNC and name != 'n'\n"
                "        assert outcome(os.write, fd, b'x') == 'EBADF'\n"
                "        os.close(fd); opened += 1\n"
                "opened > 0",
                "True");
    ortet_files *files = ortet_sandbox_files(box);
    assert_fails(ortet_files_write(files, "/m/f", ortet_text(""), ERR), ORTET_FILE_ERROR,
                 "Read-only");
    assert_fails(ortet_files_mkdir(files, "/m/n", ERR), ORTET_FILE_ERROR, "Read-only");
    assert_fails(ortet_files_remove(files, "/m/d", true, ERR), ORTET_FILE_ERROR, "Read-only");
    ortet_sandbox_free(box);
    assert_same_text(describe_folder(root, "%T@ %C@"), before);
}

/* ---- Cost. */

static struct {
    int (*ask)(host_line *self, ortet_span *answer, const host_query *query);
    size_t calls, bytes;
} counted;

static int count_and_ask(host_line *self, ortet_span *answer, const host_query *query) {
    int failure = counted.ask(self, answer, query);
    counted.calls++;
    counted.bytes += failure ? 0 : answer->length;
    return failure;
}

static void test_files_cost_nothing_until_they_are_used(void **state) {
    const char *root = folder_from("truncate -s 2G big; printf end >> big; mkdir many");
    /* Hard links are the cheapest names to make. */
    int many = open(path_in(root, "many"), O_RDONLY);
    REQUIRE(many >= 0, "cannot open the folder");
    char name[16], first[16] = "";
    for (int i = 0; i < 100000; i++) {
        (void)snprintf(name, sizeof name, "%d", i);
        if (i % 1000 == 0)
            memcpy(first, name, sizeof first);
        assert_int_equal(i % 1000 ? linkat(many, first, many, name, 0)
                                  : mknodat(many, name, S_IFREG | 0644, 0),
                         0);
    }
    int watch = inotify_init1(IN_NONBLOCK);
    assert_true(inotify_add_watch(watch, root, IN_ACCESS) >= 0);
    ortet_sandbox *box = mounted(*state, root, ORTET_MOUNT_OVERLAY), *fork = NULL;
    counted.ask = box->gate->hosts.line.ask;
    box->gate->hosts.line.ask = count_and_ask;
    assert_runs(box, "python", OUTCOME, NULL);
    OK(ortet_sandbox_fork(&fork, box, NULL, ERR));
    char event[4096];
    assert_int_equal(read(watch, event, sizeof event), -1);
    assert_int_equal(counted.calls, 0);

    assert_runs(box, "python",
                "big = open('/m/big', 'rb'); big.seek(-3, 2); big.read(), read('/m/many/77777')",
                "(b'end', '')");
    assert_in_range(counted.calls, 2, 24);
    assert_in_range(counted.bytes, 3, 2000);
    counted.calls = 0;
    assert_runs(box, "python", "len(os.listdir('/m/many'))", "100000");
    assert_in_range(counted.calls, 1, 8);
    counted.bytes = 0;
    assert_runs(box, "python",
                "outcome(write, '/m/big', 'x', 'a'), write('/m/big'), read('/m/big')",
                "('ENOSPC', None, 'x')");
    assert_in_range(counted.bytes, 1, 2000);
    ortet_sandbox_free(fork);
    ortet_sandbox_free(box);
    assert_int_equal(close(many) + close(watch), 0);
}

/* ---- Callbacks. A tree of one file, whose contents are the number of reads so far. */

typedef struct served {
    int reads, failure;
    const char *listed;
    const char *stack; /* of the caller of ortet_run */
} served;

static int served_stat(ortet_file_info *out, const char *path, void *user) {
    const served *self = user;
    /* A guest's own stack is mapped far away. */
    intptr_t depth = (intptr_t)self->stack - (intptr_t)__builtin_frame_address(0);
    assert_in_range(depth, 0, 1 << 20);
    out->type = *path ? ORTET_REGULAR : ORTET_FOLDER;
    out->length = 1;
    return !*path || !strcmp(path, "n") ? 0 : ENOENT;
}

static int served_list(const char *path, ortet_name_fn *each, void *sink, void *user) {
    assert_string_equal(path, "");
    each(((served *)user)->listed, sink);
    return 0;
}

static int served_read(const char *path, uint64_t offset, char *to, size_t *length, void *user) {
    served *self = user;
    assert_string_equal(path, "n");
    *length = offset ? 0 : 1;
    if (!offset)
        *to = (char)('0' + ++self->reads);
    return self->failure;
}

static void test_callbacks_serve_a_tree_and_a_rollback_needs_no_host(void **state) {
    served host = {.listed = "n", .stack = __builtin_frame_address(0)};
    ortet_file_source source = {.size = sizeof source,
                                .stat = served_stat,
                                .list = served_list,
                                .read = served_read,
                                .user = &host};
    ortet_mount wanted = {.source = &source, .guest_path = "/m", .mode = ORTET_MOUNT_OVERLAY};
    ortet_sandbox *box = NULL;
    OK(try_mount(&box, *state, wanted));
    assert_runs(box, "python", OUTCOME "first = read('/m/./../m/n'); os.listdir('/m')", "['n']");
    /* The state is now a checkpoint before that run, and its journal. */
    assert_non_null(box->history.first);
    ortet__roll_back(box);
    assert_runs(box, "python", "first, read('/m/n'), outcome(read, '/m/o')",
                "('1', '2', 'ENOENT')");
    host.failure = EACCES;
    host.listed = "../n";
    assert_runs(box, "python", "outcome(read, '/m/n'), outcome(os.listdir, '/m')",
                "('EACCES', 'EIO')");
    put(box, "/m/n", "own");
    assert_holds(box, "/m/n", "own");
    assert_fails(ortet_files_apply(ortet_sandbox_files(box), NULL, ERR), ORTET_INVALID,
                 "only read");
    ortet_sandbox_free(box);
    wanted.mode = ORTET_MOUNT_WRITABLE;
    assert_fails(try_mount(&box, *state, wanted), ORTET_INVALID, "cannot be written");
}

static void test_a_rollback_repeats_no_write(void **state) {
    const char *root = temporary_folder();
    ortet_sandbox *box = mounted(*state, root, ORTET_MOUNT_WRITABLE);
    assert_runs(box, "python", OUTCOME "write('/m/log', 'once', 'a'); seen = read('/m/log')", NULL);
    assert_non_null(box->history.first);
    shell(root, "printf ' more' >> log");
    ortet__roll_back(box);
    assert_runs(box, "python", "seen, read('/m/log')", "('once', 'once more')");
    ortet_sandbox_free(box);
}

static void test_wrong_mounts_are_refused_with_the_cause(void **state) {
    const char *root = folder_from("touch file");
    static const struct {
        const char *host, *guest, *cause;
    } cases[] = {{"absent", "/m", "No such file"},
                 {"file", "/m", "Not a directory"},
                 {".", "/a/../b", "no \"..\""},
                 {".", "", "guest path"},
                 {".", "/", "its own files"},
                 {".", "/dev/x", "its own files"},
                 {".", "/opt/packages", "its own files"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ortet_sandbox *box = NULL;
        ortet_mount wanted = {.host_path = path_in(root, cases[i].host),
                              .guest_path = cases[i].guest};
        assert_int_not_equal(try_mount(&box, *state, wanted), ORTET_OK);
        assert_contains(last_error.message, cases[i].cause);
        assert_null(box);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_links_and_dots_cannot_leave_the_root),
        cmocka_unit_test(test_a_folder_swapped_for_a_link_leads_nowhere),
        cmocka_unit_test(test_the_same_holds_without_openat2),
        cmocka_unit_test(test_a_guest_leaves_no_trap_for_the_host),
        cmocka_unit_test(test_nothing_changes_a_read_only_mount),
        cmocka_unit_test(test_files_cost_nothing_until_they_are_used),
        cmocka_unit_test(test_callbacks_serve_a_tree_and_a_rollback_needs_no_host),
        cmocka_unit_test(test_a_rollback_repeats_no_write),
        cmocka_unit_test(test_wrong_mounts_are_refused_with_the_cause)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
