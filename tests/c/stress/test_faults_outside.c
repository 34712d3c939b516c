/* Sweeps of faults over what reaches outside a sandbox: mounts, archives, stores and HTTP. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "mount_support.h"
#include "runtime/package_sets.h"
#include "sweep.h"

static const char *js = TEST_GUESTS "/js";

/* Holds a, d/b and the link l. */
static const char *small_tree(void) {
    const char *folder = empty_folder();
    write_host_file(path_in(folder, "a"), ortet_text("one\ntwo\n"));
    assert_false(mkdir(path_in(folder, "d"), 0755) || symlink("d/b", path_in(folder, "l")));
    write_host_file(path_in(folder, "d/b"), ortet_text("three\n"));
    return folder;
}

static void expect_on_host(const char *folder, const char *name, const char *expected) {
    buffer text = read_host_file(path_in(folder, name));
    expect_text(name, text.data, expected);
    ortet__buffer_free(&text);
}

static ortet_sandbox *try_mounting(ortet_runtime *runtime, const char *folder,
                                   ortet_mount_mode mode) {
    ortet_sandbox *box = NULL;
    TRY(try_mount(&box, runtime,
                  (ortet_mount){.host_path = folder, .guest_path = "/m", .mode = mode}));
    return box;
}

static void try_glob(ortet_files *files, const char *pattern, const char *expected) {
    ortet_value *names = NULL;
    TRY(ortet_files_glob(&names, files, pattern, ERR));
    expect_json(names, expected);
}

/* ---- Files and mounts. */

static void the_hosts_use_of_files(ortet_runtime *runtime) {
    ortet_sandbox *box = try_mounting(runtime, small_tree(), ORTET_MOUNT_READ_ONLY);
    ortet_files *files = ortet_sandbox_files(box);
    ortet_file_info info;
    ortet_value *names = NULL;
    ortet_buffer target;
    TRY(ortet_files_write(files, "x/y/z", ortet_text("first"), ERR));
    ortet_snapshot *before = snapshot_of(box);
    TRY(ortet_files_write(files, "x/y/z", ortet_text("second"), ERR));
    TRY(ortet_files_mkdir(files, "x/p/q", ERR));
    try_glob(files, "**", "['x','x/p','x/p/q','x/y','x/y/z']");
    try_reading(files, "x/y/z", "second");
    TRY(ortet_files_remove(files, "x", true, ERR));
    try_reading(ortet_snapshot_files(before), "x/y/z", "first");
    TRY(ortet_files_stat(&info, files, "/m/l", ERR));
    expect_text("a stat", info.length == 6 ? "right" : "wrong", "right");
    TRY(ortet_files_list(&names, files, "/m", ERR));
    expect_json(names, "['a','d','l']");
    TRY(ortet_files_read_link(&target, files, "/m/l", ERR));
    expect_text("a link", target.data, "d/b");
    try_glob(files, "/m/**/b", "['/m/d/b']");
    try_reading(ortet_snapshot_files(before), "/m/l", "three\n");
    ortet_buffer_free(&target);
    ortet_snapshot_free(before);
    DO(ortet_sandbox_free(box));
}

/* Each run can be made again from wherever it was cut short. */
static void change_the_tree(ortet_sandbox *box) {
    assert_runs(box, "js",
                "var fs = require('fs'), unless = (code, act) => {"
                "  try { act() } catch (error) { if (error.code != code) throw error } }",
                NULL);
    try_code(box, "js", "fs.readdirSync('/m') + fs.readFileSync('/m/l')", "'a,d,lthree\\n'");
    try_code(box, "js",
             "fs.writeFileSync('/m/a', 'one\\n2\\n345'); fs.truncateSync('/m/a', 6);"
             "fs.chmodSync('/m/a', 0o700); fs.utimesSync('/m/a', 1, 2);"
             "unless('EEXIST', () => fs.mkdirSync('/m/new'));"
             "unless('EEXIST', () => fs.symlinkSync('../a', '/m/new/up'));"
             "unless('EEXIST', () => fs.linkSync('/m/a', '/m/new/twin'));"
             "unless('ENOENT', () => fs.renameSync('/m/d', '/m/new/d'));"
             "unless('ENOENT', () => fs.unlinkSync('/m/l'));"
             "fs.readFileSync('/m/new/up', 'utf8')",
             "'one\\n2\\n'");
}

static void expect_changed(const char *folder) {
    expect_on_host(folder, "new/up", "one\n2\n");
    expect_on_host(folder, "new/twin", "one\n2\n");
    expect_on_host(folder, "new/d/b", "three\n");
    assert_true(access(path_in(folder, "d"), F_OK) && access(path_in(folder, "l"), F_OK));
}

static void a_writable_mount(ortet_runtime *runtime) {
    const char *folder = small_tree();
    ortet_sandbox *box = try_mounting(runtime, folder, ORTET_MOUNT_WRITABLE);
    change_the_tree(box);
    TRY(ortet_files_write(ortet_sandbox_files(box), "/m/by/host", ortet_text("given"), ERR));
    expect_changed(folder);
    expect_on_host(folder, "by/host", "given");
    DO(ortet_sandbox_free(box));
}

static void a_guest_in_an_overlay(ortet_runtime *runtime) {
    const char *folder = small_tree();
    ortet_sandbox *box = try_mounting(runtime, folder, ORTET_MOUNT_OVERLAY);
    change_the_tree(box);
    expect_on_host(folder, "a", "one\ntwo\n");
    OK(ortet_files_apply(ortet_sandbox_files(box), NULL, ERR));
    expect_changed(folder);
    DO(ortet_sandbox_free(box));
}

/* Each run opens /m/a, locks it and takes its shadow, as far as it can. */
#define LOCKING_GUEST                                                                         \
    "(module (import 'ortet' 'open' (func $open (param i32 i32 i32 i32 i32) (result i32)))"   \
    "(import 'ortet' 'fd_lock' (func $lock (param i32 i32 i32) (result i32)))"                \
    "(import 'ortet' 'fd_shadow' (func $shadow (param i32) (result i32)))"                    \
    "(import 'ortet' 'reply' (func $reply (param i32 i32)))"                                  \
    "(memory (export 'memory') 1) (data (i32.const 0) '/m/a') (data (i32.const 64) 'M')"      \
    "(func (export 'ortet_init') (result i32) (i32.const 0))"                                 \
    "(func (export 'ortet_eval') (param i32 i32) (local $fd i32)"                             \
    "  (local.set $fd (call $open (i32.const -100) (i32.const 0) (i32.const 4) (i32.const 2)" \
    "    (i32.const 0)))"                                                                     \
    "  (drop (call $lock (local.get $fd) (i32.const 0) (i32.const 16)))"                      \
    "  (drop (call $shadow (local.get $fd))) (call $reply (i32.const 64) (i32.const 5))))"

static void locks_on_a_mount(ortet_runtime *runtime) {
    const char *folder = small_tree();
    ortet_sandbox *box = mounted(runtime, folder, ORTET_MOUNT_WRITABLE);
    ortet_result_free(try_request(box, REQUEST("wat", "", .timeout = 0)));
    ortet_result_free(try_request(box, REQUEST("wat", "", .timeout = 0)));
    ortet_snapshot *snapshot = snapshot_of(box), *stored = NULL;
    ortet_buffer bytes;
    OK(ortet_snapshot_to_bytes(&bytes, snapshot, NULL, ERR));
    TRY(ortet_snapshot_from_bytes(&stored, runtime, span_of(bytes), NULL, ERR));
    DO(ortet_sandbox_free(box));
    int fd = open(path_in(folder, "a"), O_RDWR);
    assert_int_equal(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}), 0);
    assert_int_equal(close(fd), 0);
    ortet_buffer_free(&bytes);
    ortet_snapshot_free(stored);
    ortet_snapshot_free(snapshot);
}

static void saving_and_applying_an_overlay(ortet_runtime *runtime) {
    const char *folder = small_tree();
    ortet_sandbox *box = mounted(runtime, folder, ORTET_MOUNT_OVERLAY), *copy = NULL;
    put(box, "/m/a", "one\n2\n");
    put(box, "/m/new/c", "four\n");
    OK(ortet_files_remove(ortet_sandbox_files(box), "/m/d", true, ERR));
    ortet_snapshot *snapshot = snapshot_of(box), *stored = NULL;
    ortet_buffer bytes, diff;
    ortet_value *changes = NULL;
    const ortet_mount *again =
        &(ortet_mount){sizeof *again, folder, NULL, "/m", ORTET_MOUNT_OVERLAY};
    TRY(ortet_snapshot_to_bytes(&bytes, snapshot, NULL, ERR));
    TRY(ortet_snapshot_from_bytes(&stored, runtime, span_of(bytes), NULL, ERR));
    TRY(ortet_snapshot_fork(&copy, stored, OPTIONS(.mounts = &again, .mount_count = 1), ERR));
    ortet_files *files = ortet_sandbox_files(copy);
    TRY(ortet_files_changes(&changes, files, NULL, ERR));
    assert_int_equal(changes->length, 5);
    TRY(ortet_files_diff(&diff, files, "/m", ERR));
    assert_contains(diff.data, " one\n-two\n+2\n");
    assert_contains(diff.data, "-three\n");
    TRY(ortet_files_apply(files, NULL, ERR));
    expect_on_host(folder, "a", "one\n2\n");
    expect_on_host(folder, "new/c", "four\n");
    assert_true(access(path_in(folder, "d"), F_OK));
    ortet_value_free(changes);
    ortet_buffer_free(&bytes);
    ortet_buffer_free(&diff);
    ortet_snapshot_free(snapshot);
    ortet_snapshot_free(stored);
    ortet_sandbox_free(copy);
    ortet_sandbox_free(box);
}

static const char *packages[3];

static void pure_packages(ortet_runtime *runtime) {
    ortet_sandbox *box = NULL;
    TRY(ortet_sandbox_new(&box, runtime, OPTIONS(.packages = packages, .package_count = 3), ERR));
    try_glob(ortet_sandbox_files(box), "/opt/packages/**/*.py",
             "['/opt/packages/lone.py','/opt/packages/own/__init__.py',"
             "'/opt/packages/packed/__init__.py']");
    try_reading(ortet_sandbox_files(box), "/opt/packages/packed/__init__.py", "x = 1\n");
    DO(ortet_sandbox_free(box));
    ortet__package_sets_drop(runtime); /* or the next play would not read them */
}

/* ---- Archives. */

static void through_an_archive(ortet_runtime *runtime, ortet_archive_format format) {
    const char *folder = small_tree(), *path = path_in(folder, "d/archive");
    ortet_sandbox *box = mounted(runtime, folder, ORTET_MOUNT_OVERLAY);
    ortet_files *files = ortet_sandbox_files(box);
    put(box, "/m/a", "changed");
    put(box, "/to/kept", "kept");
    OK(ortet_files_remove(files, "/m/d", true, ERR));
    TRY(ortet_files_export(files, "/m", path, format, ERR));
    TRY(ortet_files_import(files, "/to", path, format, ERR));
    try_glob(files, "/to/*", "['/to/a','/to/kept','/to/l']");
    assert_holds(box, "/to/a", "changed");
    ortet_sandbox_free(box);
}

static void tar_files(ortet_runtime *runtime) {
    through_an_archive(runtime, ORTET_TAR);
}

static void agentfs_files(ortet_runtime *runtime) {
    through_an_archive(runtime, ORTET_AGENTFS);
}

/* ---- Stores. */

static void use_a_store(ortet_store *whole) {
    ortet_value *prefixes = json("['in/', 'out/']"), *keys = NULL;
    ortet_store *store = NULL;
    ortet_buffer value;
    TRY(ortet_store_grant(&store, whole, prefixes, prefixes, ERR));
    TRY(ortet_store_put(store, "in/a", ortet_text("old"), ERR));
    bool stored = false;
    ortet_span old = ortet_text("old");
    TRY(ortet_store_put_if(&stored, store, "in/a", ortet_text("new"), &old, ERR));
    TRY(ortet_store_put_if(&stored, store, "in/a", ortet_text("late"), &old, ERR));
    assert_false(stored);
    TRY(ortet_store_put(store, "in/gone", old, ERR));
    TRY(ortet_store_delete(store, "in/gone", ERR));
    TRY(ortet_store_put(store, "in/../aside", ortet_text("odd"), ERR));
    TRY(ortet_store_put(store, "out/d/b", ortet_text("deep"), ERR));
    TRY(ortet_store_get(&value, store, "in/a", ERR));
    expect_text("a get", value.data, "new");
    TRY(ortet_store_list(&keys, store, "", ERR));
    expect_json(keys, "['in/../aside','in/a','out/d/b']");
    ortet_buffer_free(&value);
    ortet_value_free(prefixes);
    DO(ortet_store_free(store));
}

static void a_store_in_memory(ortet_runtime *runtime) {
    ortet_store *store = NULL;
    ortet_snapshot *back = NULL;
    TRY(ortet_store_new_memory(&store, 0, ERR));
    use_a_store(store);
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.store = store));
    put(box, "note", "kept");
    ortet_snapshot *snapshot = snapshot_of(box);
    try_code(box, "js", "store.put('k', store.get('in/a')); store.list('k') + store.get('k')",
             "'knew'");
    TRY(ortet_snapshot_put(snapshot, store, "saved", NULL, ERR));
    TRY(ortet_snapshot_get(&back, runtime, store, "saved", NULL, ERR));
    assert_same_state(take_hash(back), take_hash(snapshot));
    ortet_sandbox_free(box);
    ortet_store_free(store);
}

static void a_store_in_a_folder(ortet_runtime *unused) {
    (void)unused;
    ortet_store *store = NULL;
    TRY(ortet_store_new_folder(&store, path_in(empty_folder(), "made/here"), ERR));
    use_a_store(store);
    ortet_store_free(store);
}

/* ---- HTTP, with a server on the loopback interface. */

#define MODULE "(module (func (export \"f\") (result i32) (i32.const 7)))"
static char origin[32];

static void reply(int peer, const char *request) {
    const char *head = "200 OK", *body = "stored";
    if (strstr(request, "/moved "))
        head = "302 Found\r\nLocation: /echo";
    else if (strstr(request, "/echo "))
        body = strstr(request, "Bearer hush-hush-hush") ? "it is hush-hush-hush" : "no token";
    else if (strstr(request, "/packed ")) {
        head = "200 OK\r\nContent-Encoding: deflate";
        body = "\xb3\xb4\x50\xc8\x28\x2d\xce\xd0\x85\x13\x80";
    } else if (strstr(request, "/simple/a/ ")) {
        head = "200 OK\r\nContent-Type: text/html";
        body = "<base href=/x/><a href='../simple/b/'><a href='../file?a&amp;b'>";
    } else if (strstr(request, "/simple/b/ ")) {
        head = "200 OK\r\nContent-Type: application/json";
        body = "{\"files\": [{\"url\": \"/moved\"}]}";
    } else if (strstr(request, "/keys "))
        body = "{\"AccessKeyId\": \"key\", \"SecretAccessKey\": \"secret\", \"Token\": \"token\"}";
    else if (strstr(request, "/module "))
        body = MODULE;
    else if (strstr(request, "list-type=2"))
        body = "<ListBucketResult><IsTruncated>false</IsTruncated>"
               "<Contents><Key>in/a</Key></Contents></ListBucketResult>";
    char text[512];
    int length = snprintf(text, sizeof text,
                          "HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s", head,
                          strlen(body), body);
    (void)send(peer, text, (size_t)length, MSG_NOSIGNAL);
}

/* In a process of its own, so that its descriptors are not taken for the library's. */
static void serve(int listener) {
    for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; (void)close(peer)) {
        char request[4096] = {0};
        ssize_t length = 0;
        for (ssize_t got = 1; got > 0 && !strstr(request, "\r\n\r\n"); length += got)
            got = read(peer, request + length, sizeof request - 1 - (size_t)length);
        reply(peer, request);
        /* Closing with a body unread would reset the connection. */
        while (read(peer, request, sizeof request) > 0) {
        }
    }
    _exit(0);
}

static pid_t start_server(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(listener >= 0 && !bind(listener, (struct sockaddr *)&address, sizeof address) &&
                !getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) &&
                !listen(listener, 16),
            "cannot listen");
    (void)snprintf(origin, sizeof origin, "http://127.0.0.1:%d", ntohs(address.sin_port));
    pid_t server = fork();
    if (!server && !prctl(PR_SET_PDEATHSIG, SIGKILL))
        serve(listener);
    assert_true(server > 0 && !close(listener));
    return server;
}

static void requests(ortet_runtime *runtime) {
    char text[256];
    (void)snprintf(text, sizeof text, "{'http':{'allow':['GET,POST %s/*']}}", origin);
    ortet_value *policy = json(text);
    const ortet_secret *secret =
        &(ortet_secret){sizeof *secret, origin, "Authorization", "Bearer hush-hush-hush"};
    ortet_grants_options options = {sizeof options, .policy = policy, .secrets = &secret,
                                    .secret_count = 1};
    ortet_grants *grants = NULL;
    TRY(ortet_grants_new(&grants, &options, ERR));
    ortet_sandbox *box = sandbox_with(runtime, OPTIONS(.grants = grants));
    (void)snprintf(text, sizeof text,
                   "await (await fetch('%s/moved', {method: 'POST', body: 'b', headers: {a: 'b'}}))"
                   ".text()",
                   origin);
    try_code(box, "js", text, "'it is **************'");
    (void)snprintf(text, sizeof text, "await (await fetch('%s/packed')).text()", origin);
    try_code(box, "js", text, "'98 **************'");
    ortet_value_free(policy);
    DO(ortet_sandbox_free(box));
}

static void a_registry(ortet_runtime *runtime) {
    char text[512];
    (void)snprintf(text, sizeof text, "{'pypi':'http://user:password@%s/simple'}",
                   origin + strlen("http://"));
    ortet_value *registries = json(text);
    ortet_grants_options options = {sizeof options, .registries = registries};
    ortet_grants *grants = NULL;
    TRY(ortet_grants_new(&grants, &options, ERR));
    ortet_sandbox *box = sandbox_with(runtime, OPTIONS(.grants = grants));
    (void)snprintf(text, sizeof text,
                   "for (const path of ['simple/a/', 'file?a&b', 'simple/b/']) "
                   "await fetch('%s/' + path); await (await fetch('%s/moved')).text()",
                   origin, origin);
    try_code(box, "js", text, "'no token'");
    ortet_value_free(registries);
    DO(ortet_sandbox_free(box));
}

static void a_bucket(ortet_runtime *unused) {
    (void)unused;
    ortet_s3_options options = {
        sizeof options, path_in(origin, "bucket"), "here", "key", "secret", "token", .attempts = 1};
    ortet_store *store = NULL;
    ortet_buffer value;
    ortet_value *keys = NULL;
    TRY(ortet_store_new_s3(&store, &options, ERR));
    TRY(ortet_store_put(store, "in/a b", ortet_text("stored"), ERR));
    TRY(ortet_store_get(&value, store, "in/a b", ERR));
    expect_text("a get", value.data, "stored");
    TRY(ortet_store_list(&keys, store, "in/", ERR));
    expect_json(keys, "['in/a']");
    ortet_buffer_free(&value);
    DO(ortet_store_free(store));
    options = (ortet_s3_options){sizeof options, "s3://bucket", .attempts = 1, .endpoint = origin,
                                 .metadata_url = path_in(origin, "keys")};
    TRY(ortet_store_new_s3(&store, &options, ERR));
    TRY(ortet_store_put(store, "in//odd", ortet_text("stored"), ERR));
    DO(ortet_store_free(store));
}

static void fetching_a_module(ortet_runtime *runtime) {
    const char *path = path_in(empty_folder(), "module.wat");
    write_host_file(path, ortet_text(MODULE));
    ortet_module *local = NULL, *remote = NULL;
    TRY(ortet_module_open(&local, runtime, path, NULL, ERR));
    ortet_module_options options = {sizeof options, .sha256 = ortet_module_sha256(local)};
    TRY(ortet_module_open(&remote, runtime, path_in(origin, "module"), &options, ERR));
    assert_string_equal(ortet_module_export(remote, 0)->name, "f");
    ortet_module_free(local);
    ortet_module_free(remote);
}

SWEEP(the_hosts_use_of_files, js)
SWEEP(a_writable_mount, js)
SWEEP(a_guest_in_an_overlay, js)
SWEEP(saving_and_applying_an_overlay, js)
SWEEP(locks_on_a_mount, wat_guest(LOCKING_GUEST))
SWEEP(pure_packages, js)
SWEEP(tar_files, js)
SWEEP(agentfs_files, js)
SWEEP(a_store_in_memory, js)
SWEEP(a_store_in_a_folder, js)
SWEEP(requests, js)
SWEEP(a_registry, js)
SWEEP(a_bucket, js)
SWEEP(fetching_a_module, js)

int main(void) {
    prepare_sweeps();
    pid_t server = start_server();
    const char *folder =
        folder_from("mkdir own packed p-1.dist-info; echo 'x = 1' | tee lone.py own/__init__.py "
                    ">packed/__init__.py;"
                    "printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' "
                    ">p-1.dist-info/WHEEL;"
                    "python3 -m zipfile -c p-1-py3-none-any.whl packed p-1.dist-info");
    static const char *const names[] = {"own", "lone.py", "p-1-py3-none-any.whl"};
    static char paths[COUNT_OF(names)][PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        (void)snprintf(paths[i], sizeof paths[i], "%s/%s", folder, names[i]);
        packages[i] = paths[i];
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_in_the_hosts_use_of_files),
                                       cmocka_unit_test(faults_in_a_writable_mount),
                                       cmocka_unit_test(faults_in_locks_on_a_mount),
                                       cmocka_unit_test(faults_in_a_guest_in_an_overlay),
                                       cmocka_unit_test(faults_in_saving_and_applying_an_overlay),
                                       cmocka_unit_test(faults_in_pure_packages),
                                       cmocka_unit_test(faults_in_tar_files),
                                       cmocka_unit_test(faults_in_agentfs_files),
                                       cmocka_unit_test(faults_in_a_store_in_memory),
                                       cmocka_unit_test(faults_in_a_store_in_a_folder),
                                       cmocka_unit_test(faults_in_requests),
                                       cmocka_unit_test(faults_in_a_registry),
                                       cmocka_unit_test(faults_in_a_bucket),
                                       cmocka_unit_test(faults_in_fetching_a_module)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    (void)kill(server, SIGKILL);
    (void)waitpid(server, NULL, 0);
    return failures;
}
