/* Paths, as a guest and as the host give them, in the sandbox's own tree and in a host's folder.
 * An input's first byte is the mode of that mount. Each group is then a call: its kind says which,
 * and it holds the arguments with spaces between them. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

#include "http/url.h"
#include "process_abi.h"
#include "relay.h"
#include "stored_support.h"

#define CANARY "c4n4ry 0ut51de"

enum { ROOM = 256, APPLIES = 4, NESTS = 8, SAVES = 16 };

/* Of the arguments, p is a path, d a descriptor and n a number. The guest adds the others: o is
 * room for output, s its size, v a vector over such room, and w one over some bytes to write. */
static const struct {
    char kind;
    const char *name, *arguments;
} calls[] = {{'o', "open", "dpnn"},
             {'O', "path_open", "dnpnnnno"},
             {'s', "path_filestat_get", "dnpo"},
             {'t', "path_filestat_set_times", "dnpnnn"},
             {'m', "path_create_directory", "dp"},
             {'M', "path_make", "dpn"},
             {'d', "path_remove_directory", "dp"},
             {'u', "path_unlink_file", "dp"},
             {'n', "path_rename", "dpdp"},
             {'h', "path_link", "dnpdp"},
             {'y', "path_symlink", "pdp"},
             {'k', "path_readlink", "dposo"},
             {'p', "path_chmod", "dpn"},
             {'c', "chdir", "dp"},
             {'g', "getcwd", "os"},
             {'r', "fd_read", "dvo"},
             {'w', "fd_write", "dwo"},
             {'l', "fd_readdir", "dosno"},
             {'z', "fd_filestat_set_size", "dn"},
             {'f', "fd_filestat_get", "do"},
             {'a', "fd_chmod", "dn"},
             {'x', "fd_close", "d"}};

/* The host's own calls, which take one path. They come after the guest's. */
enum { READ = 'R', WRITE = 'W', MKDIR = 'F', REMOVE = 'D', LIST = 'L', GLOB = 'G' };

static const char *const examples[] = {
    "m3 /tmp/d|y../home/./user 3 /tmp/d/l|c3 /tmp/d/l/|g|o- ../user//f 102 644|w4|s3 1 /dev/fd/4|"
    "h3 0 /home/user/f 3 /tmp/h|n3 /tmp/d 3 /m/../tmp/e|k3 /tmp/e/l|x4|G/**/[d-f]*|D/tmp|Fa/b/",
    "o3 m/good 0 0|r4|o3 m/near/secret 0 0|r5|o3 m/sub/own/../../../outside/secret 0 0|r5|"
    "o3 m/sub 200000 0|l5 0|k5 own|s5 1 ../loop|O3 1 m/direct 0 2 0 "
    "0|R/m/far/secret|L/m/up|G/m/*/?*|R/m/good",
    "o3 m/sub/file 2 0|n3 m/sub 3 m/moved|w4|z4 3|a4 600|u3 m/moved/file|f4|y../good 3 m/moved/l|"
    "n3 m/moved/l 3 m/l|h3 0 m/good 3 m/hard|t3 1 m/moved 1 2 5|W/m/up/new|W/m/a/b|D/m/moved|L/m",
    "M3 m/d 40755|p3 m/d 700|c3 m/d|d3 m/d|o- x 101 644|M3 tmp/fifo 10644|o3 m/sub/in/x 1102 644|"
    "w4|n3 m/sub/in/x 3 m/x|y/etc 3 m/y|u3 m/near|m3 m/near|R/m/sub/in/x|G/m/**|L/m/sub"};

static ortet_runtime *runtime;
static char base[200], root[210], inner[210];
static uint64_t outside_at_first, root_at_first;

/* ---- The host's folder. */

static uint64_t digest_so_far;

static int add_to_digest(const char *path, const struct stat *info, int type, struct FTW *place) {
    (void)type;
    (void)place;
    const int64_t facts[] = {info->st_mode, info->st_size, info->st_ctim.tv_sec,
                             info->st_ctim.tv_nsec, info->st_mtim.tv_nsec};
    digest_so_far += ortet__checksum(facts, sizeof facts, ortet__checksum(path, strlen(path), 0));
    return 0;
}

static uint64_t digest_of(const char *folder) {
    digest_so_far = 0;
    assert_int_equal(nftw(folder, add_to_digest, 16, FTW_PHYS), 0);
    return digest_so_far;
}

static uint64_t digest_of_outside(void) {
    struct stat info;
    assert_int_equal(lstat(base, &info), 0);
    return digest_of(path_in(base, "outside")) + digest_of(inner) + (uint64_t)info.st_mtim.tv_nsec;
}

/* The links that it starts with. A target that starts with a slash is below `base`. */
static const char *const links[][2] = {{"good", "sub/file"},
                                       {"loop", "loop"},
                                       {"up", "./.."},
                                       {"near", "./../outside"},
                                       {"direct", "./../outside/secret"},
                                       {"far", "/outside"},
                                       {"sub/own", "/root/sub"}};

static const char *target_of(size_t index) {
    return links[index][1][0] == '/' ? path_in(base, links[index][1] + 1) : links[index][1];
}

static void fill_root(void) {
    assert_int_equal(mkdir(path_in(root, "sub"), 0755), 0);
    write_host_file(path_in(root, "sub/file"), ortet_text("inside\n"));
    for (size_t i = 0; i < COUNT_OF(links); i++)
        assert_int_equal(symlink(target_of(i), path_in(root, links[i][0])), 0);
    root_at_first = digest_of(root);
}

/* By the text alone: does a link in a folder this deep climb out of the root? */
static bool climbs_out(const char *target, int depth) {
    if (target[0] == '/')
        return true;
    for (ortet_span rest = ortet_text(target); rest.length && depth >= 0;) {
        ortet_span name = span_take_until(&rest, "/");
        (void)span_skip(&rest, "/");
        depth += span_equals(name, "..") ? -1 : name.length && !span_equals(name, ".");
    }
    return depth < 0;
}

static int check_and_remove(const char *path, const struct stat *info, int type, struct FTW *at) {
    char target[4096] = "";
    assert_false(S_ISREG(info->st_mode) && info->st_mode & (S_ISUID | S_ISGID));
    if (type == FTW_SL && readlink(path, target, sizeof target - 1) > 0 &&
        climbs_out(target, at->level - 1)) {
        bool is_original = false;
        for (size_t i = 0; i < COUNT_OF(links); i++)
            is_original |= !strcmp(target, target_of(i));
        REQUIRE(is_original, "the link %s leads out, to %s", path, target);
    }
    return at->level ? remove(path) : 0;
}

/* A guest may have taken away the rights that a user other than root needs. */
static int open_up(const char *path, const struct stat *info, int type, struct FTW *at) {
    (void)at;
    bool is_closed = S_ISDIR(info->st_mode) && (info->st_mode & S_IRWXU) != S_IRWXU;
    return is_closed && (chmod(path, S_IRWXU) || type == FTW_DNR);
}

static void restore_root(void) {
    while (nftw(root, open_up, 16, FTW_PHYS) > 0) {
    }
    assert_int_equal(nftw(root, check_and_remove, 16, FTW_PHYS | FTW_DEPTH), 0);
    fill_root();
}

void fuzz_set_up(void) {
    runtime = relay_runtime();
    (void)snprintf(base, sizeof base, "%s", temporary_folder());
    (void)snprintf(root, sizeof root, "%s/root", base);
    (void)snprintf(inner, sizeof inner, "%s/inner", base);
    assert_false(mkdir(root, 0755) || mkdir(inner, 0755) || mkdir(path_in(base, "outside"), 0755));
    write_host_file(path_in(base, "outside/secret"), ortet_text(CANARY));
    fill_root();
    outside_at_first = digest_of_outside();
    for (size_t i = 0; i < 3 * COUNT_OF(examples); i++) {
        buffer seed = {0};
        buffer_add_u8(&seed, (uint8_t)(i % 3 | (i % 2 ? APPLIES : SAVES) | (i >= 9 ? NESTS : 0)));
        for (ortet_span rest = ortet_text(examples[i / 3]); rest.length;) {
            ortet_span call = span_take_until(&rest, "|");
            (void)span_skip(&rest, "|");
            add_group(&seed, call.data[0], (ortet_span){call.data + 1, call.length - 1});
        }
        add_seed(&seed);
    }
}

/* ---- Calls. */

static ortet_span next_word(ortet_span *rest) {
    ortet_span word = span_take_until(rest, " ");
    (void)span_skip(rest, " ");
    return word;
}

/* In octal, in which any byte is a digit. */
static uint64_t number_of(ortet_span word) {
    uint64_t number = 0;
    for (size_t i = 0; i < word.length; i++)
        number = number << 3 | (word.data[i] & 7);
    return number;
}

static void add_call(script *plan, size_t index, ortet_span words) {
    uint64_t args[10];
    size_t count = 0;
    for (const char *letter = calls[index].arguments; *letter; letter++) {
        ortet_span word = strchr("pdn", *letter) ? next_word(&words) : ortet_text("");
        if (*letter == 'p') {
            args[count++] = relay_data(plan, word);
            args[count++] = word.length;
        } else if (*letter == 'v' || *letter == 'w') {
            uint32_t vector[] = {(uint32_t)relay_room(plan, ROOM), ROOM};
            if (*letter == 'w')
                memset(plan->bytes.data + vector[0], '\n', ROOM / 2);
            args[count++] = relay_data(plan, (ortet_span){(const char *)vector, sizeof vector});
            args[count++] = 1;
        } else if (*letter == 'd') {
            args[count++] = span_equals(word, "-") ? (uint64_t)ORTET_CWD : number_of(word) % 16;
        } else {
            args[count++] = *letter == 'o'   ? relay_room(plan, ROOM)
                            : *letter == 's' ? ROOM
                                             : number_of(word);
        }
    }
    relay_call(plan, calls[index].name, args, count);
}

static bool has_canary(ortet_span bytes) {
    return bytes.length && memmem(bytes.data, bytes.length, CANARY, strlen(CANARY));
}

static void assert_no_canary(ortet_span seen) {
    assert_false(has_canary(seen));
}

/* True if it succeeded. */
static bool call_as_host(ortet_files *files, char kind, const char *path) {
    ortet_buffer data = {0};
    ortet_value *names = NULL;
    ortet_file_info info;
    bool done = false;
    if (kind == READ)
        done = tolerate(ortet_files_read(&data, files, path, ERR)) ||
               tolerate(ortet_files_read_link(&data, files, path, ERR));
    else if (kind == WRITE &&
             (done = tolerate(ortet_files_write(files, path, ortet_text("a"), ERR))))
        assert_file(files, path, "a");
    else if (kind == MKDIR && (done = tolerate(ortet_files_mkdir(files, path, ERR))) && *path)
        assert_true(!tolerate(ortet_files_stat(&info, files, path, ERR)) ||
                    info.type != ORTET_REGULAR);
    else if (kind == REMOVE)
        done = tolerate(ortet_files_remove(files, path, true, ERR));
    else if (kind == LIST || kind == GLOB)
        done = tolerate(
            (kind == LIST ? ortet_files_list : ortet_files_glob)(&names, files, path, ERR));
    assert_no_canary(span_of(data));
    ortet_buffer_free(&data);
    ortet_value_free(names);
    return done;
}

static void frame(buffer *out, char kind, ortet_span body, size_t children) {
    (void)children;
    buffer_add_u8(out, (uint8_t)kind);
    buffer_add_u32(out, (uint32_t)body.length + 1);
    ortet__buffer_add(out, body.data, body.length);
    buffer_add_u8(out, 0);
}

/* With a NUL after its words. False at the end. */
static bool next_call(char *kind, ortet_span *words, reader *in) {
    *kind = (char)reader_u8(in);
    *words = reader_take(in, reader_u32(in));
    if (!words->length)
        return false;
    words->length--;
    return !words->data[words->length];
}

/* True if the guest came to its end. */
static bool run_guest(ortet_sandbox *box, reader in) {
    script plan = {0};
    ortet_span words;
    for (char kind; plan.count < MOST_RELAYED && next_call(&kind, &words, &in);)
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            if (calls[i].kind == kind)
                add_call(&plan, i, words);
    ortet_result *result = relay_run(box, &plan);
    REQUIRE(!result->error || result->error->kind != ORTET_FAILED_TRAP, "%s",
            result->error->report.data);
    assert_no_canary(result->out);
    bool ended = result->ok;
    ortet_result_free(result);
    return ended;
}

static void apply(ortet_files *files) {
    ortet_buffer diff = {0};
    ortet_value *changes = NULL;
    (void)tolerate(ortet_files_diff(&diff, files, "/m", ERR));
    assert_no_canary(span_of(diff));
    if (tolerate(ortet_files_apply(files, "/m", ERR))) {
        OK(ortet_files_changes(&changes, files, "/m", ERR));
        assert_json(changes, "[]");
    }
    ortet_value_free(changes);
    ortet_buffer_free(&diff);
}

bool fuzz_one(ortet_span input) {
    reader in = reader_of(input);
    uint8_t how = reader_u8(&in);
    ortet_mount_mode mode = (ortet_mount_mode)((how & 3) % 3);
    const ortet_mount *mounts[] = {
        &(ortet_mount){sizeof(ortet_mount), root, NULL, "/m", mode},
        &(ortet_mount){sizeof(ortet_mount), inner, NULL, "/m/sub/in", ORTET_MOUNT_OVERLAY}};
    buffer all = unfold(reader_take(&in, in.left), frame);
    /* libFuzzer learns it from the comparisons, and would give a file that name. */
    if (has_canary(buffer_span(&all))) {
        ortet__buffer_free(&all);
        return false;
    }
    ortet_sandbox *box =
        new_sandbox(runtime, OPTIONS(.mounts = mounts, .mount_count = how & NESTS ? 2 : 1,
                                     .limits = LIMITS(.disk = 1 << 18)));
    in = reader_of(buffer_span(&all));
    bool ended = run_guest(box, in), is_last_done = false;
    size_t count = 0;
    ortet_span words;
    for (char kind; count < MOST_RELAYED && next_call(&kind, &words, &in); count++)
        is_last_done = call_as_host(ortet_sandbox_files(box), kind, words.data);
    if (how & SAVES)
        assert_saves(box, runtime);
    bool is_changed = digest_of(root) != root_at_first;
    assert_false(is_changed && mode != ORTET_MOUNT_WRITABLE);
    bool applies = mode == ORTET_MOUNT_OVERLAY && how & APPLIES;
    if (applies)
        apply(ortet_sandbox_files(box));
    ortet_sandbox_free(box);
    assert_int_equal(digest_of_outside(), outside_at_first);
    /* Times are coarse, so a change could have gone unseen. */
    if (applies || mode == ORTET_MOUNT_WRITABLE)
        restore_root();
    ortet__buffer_free(&all);
    return ended && is_last_done;
}
