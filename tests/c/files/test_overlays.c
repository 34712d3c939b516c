/* Overlays and writable mounts against their model: the same calls on a folder of the host. */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gate/mounts.h"
#include "hostfs/apply.h"
#include "mount_support.h"
#include "vfs/contents.h"
#include "vfs/mirror.h"
#include "vfs/mount_state.h"
#include "vfs/mounts.h"
#include "vfs/resolve.h"
#include "vfs/walk.h"

#define START                                                                               \
    "mkdir -p a/a a/b b/c; echo one > a/c; echo two > a/a/b; seq 9000 > b/a; echo > b/c/c;" \
    "echo top > c; ln -s a b/b"

typedef struct pair {
    vfs files;
    host_access hosts;
    int model; /* the folder */
    vnode held;
    int held_fd;
    bool makes_hard_links;
    uint64_t seed;
} pair;

static int outcome(long result) {
    return result < 0 ? errno : 0;
}

static const char *draw_path(char *out, pair *self) {
    size_t depth = 1 + next_random(&self->seed, 3);
    for (size_t i = 0; i < depth; i++) {
        out[2 * i] = (char)('a' + next_random(&self->seed, 3));
        out[2 * i + 1] = i + 1 < depth ? '/' : 0;
    }
    return out;
}

static int locate(place *out, pair *self, const char *path, bool follow) {
    char whole[64];
    (void)snprintf(whole, sizeof whole, "/m/%s", path);
    return ortet__vfs_resolve(out, &self->files, ROOT_VNODE, ortet_text(whole), follow);
}

static void compare_contents(pair *self, vnode node, int fd) {
    static char ours[1 << 16], theirs[1 << 16];
    size_t length = sizeof ours;
    assert_int_equal(ortet__vfs_read(&self->files, node, 0, ours, &length), 0);
    assert_int_equal(pread(fd, theirs, sizeof theirs, 0), length);
    assert_memory_equal(ours, theirs, length);
}

static void compare_listing(pair *self, vnode folder, const char *path) {
    struct dirent **names = NULL;
    int count = scandirat(self->model, path, &names, NULL, alphasort);
    folder_entry entry;
    ortet_span last;
    for (int i = 0; i <= count; i++) {
        /* "." and ".." sort first. */
        if (i >= 2) {
            assert_int_equal(ortet__vfs_next(&entry, &self->files, folder, i > 2 ? &last : NULL),
                             0);
            assert_string_equal(entry.name, i < count ? names[i]->d_name : "");
            last = entry_name(&entry);
        }
        free(i < count ? names[i] : NULL);
    }
    free((void *)names);
}

static void compare_file(pair *self, const char *path) {
    place at;
    struct stat info;
    int failure = locate(&at, self, path, false);
    assert_int_equal(failure || at.node.number ? failure : ENOENT,
                     outcome(fstatat(self->model, path, &info, AT_SYMLINK_NOFOLLOW)));
    if (failure || !at.node.number)
        return;
    const inode *file = vfs_inode(&self->files, at.node);
    assert_int_equal(file->mode, info.st_mode & 07777);
    assert_int_equal(file->type == INODE_FOLDER, S_ISDIR(info.st_mode));
    assert_int_equal(file->type == INODE_LINK, S_ISLNK(info.st_mode));
    if (file->type == INODE_FOLDER) {
        compare_listing(self, at.node, path);
        return;
    }
    assert_int_equal(file->size, info.st_size);
    assert_int_equal(file->links, info.st_nlink);
    if (file->type == INODE_FILE) {
        int fd = openat(self->model, path, O_RDONLY);
        compare_contents(self, at.node, fd);
        assert_int_equal(close(fd), 0);
    }
}

static void let_go(pair *self) {
    if (self->held.number) {
        assert_int_equal(ortet__vfs_let_go(&self->files, self->held), 0);
        assert_int_equal(close(self->held_fd), 0);
    }
    self->held.number = 0;
}

static void open_both(pair *self, const char *path) {
    place at;
    let_go(self);
    int failure = locate(&at, self, path, true);
    if (!failure && !at.node.number)
        failure = ortet__vfs_create(&self->files, &at, INODE_FILE, 0644);
    if (!failure && vfs_inode(&self->files, at.node)->type == INODE_FOLDER)
        failure = EISDIR;
    self->held_fd = openat(self->model, path, O_RDWR | O_CREAT, 0644);
    assert_int_equal(failure, outcome(self->held_fd));
    if (!failure)
        assert_int_equal(ortet__vfs_hold(&self->files, self->held = at.node), 0);
}

static void change_held(pair *self) {
    uint64_t offset = next_random(&self->seed, 20000), written = 0;
    if (next_random(&self->seed, 3)) {
        ortet_span data = {(const char *)&self->seed, sizeof self->seed};
        assert_int_equal(pwrite(self->held_fd, data.data, data.length, (off_t)offset), data.length);
        assert_int_equal(ortet__vfs_write(&written, &self->files, self->held, &offset, &data, 1),
                         0);
    } else {
        assert_int_equal(ftruncate(self->held_fd, (off_t)offset), 0);
        assert_int_equal(ortet__vfs_resize(&self->files, self->held, offset), 0);
    }
    compare_contents(self, self->held, self->held_fd);
}

/* As saving and loading do. */
static void store_and_load(pair *self) {
    buffer bytes = {0}, again = {0};
    assert_int_equal(ortet__vfs_sweep(&self->files, true), 0);
    ortet__mounts_write(&bytes, &self->files, NULL);
    vfs loaded = {.own = tree_share(&self->files.own), .line = self->files.line};
    reader in = reader_of(buffer_span(&bytes));
    assert_int_equal(ortet__mounts_read(&loaded, &in, NULL, NULL, NULL), 0);
    if (self->held.number)
        assert_int_equal(ortet__mounts_reopen(&loaded, self->held), 0);
    ortet__mounts_write(&again, &loaded, NULL);
    assert_int_equal(ortet__span_compare(buffer_span(&bytes), buffer_span(&again)), 0);
    assert_int_equal(vfs_mount(&loaded, 1)->view.used, vfs_mount(&self->files, 1)->view.used);
    ortet__vfs_release(&self->files);
    self->files = loaded;
    ortet__buffer_free(&bytes);
    ortet__buffer_free(&again);
}

enum { MKDIR, SYMLINK, UNLINK, RMDIR, RENAME, LINK, CHMOD, NAME_CHANGES };

static int change_model(pair *self, uint64_t kind, const char *path, const char *other) {
    switch (kind) {
    case MKDIR:
        return outcome(mkdirat(self->model, path, 0755));
    case SYMLINK:
        return outcome(symlinkat(other, self->model, path));
    case RENAME:
        return outcome(renameat(self->model, path, self->model, other));
    case LINK:
        return outcome(linkat(self->model, path, self->model, other, 0));
    case CHMOD:
        return outcome(fchmodat(self->model, path, 0700 | (mode_t)(self->seed & 077), 0));
    default:
        return outcome(unlinkat(self->model, path, kind == RMDIR ? AT_REMOVEDIR : 0));
    }
}

static int change_vfs(pair *self, uint64_t kind, const char *path, const char *other) {
    vfs *files = &self->files;
    place at, to;
    int failure = locate(&at, self, path, kind == CHMOD);
    if (!failure && !at.node.number && kind >= LINK)
        failure = ENOENT;
    if (!failure && (kind == RENAME || kind == LINK))
        failure = locate(&to, self, other, false);
    if (failure)
        return failure;
    switch (kind) {
    case MKDIR:
        return ortet__vfs_create(files, &at, INODE_FOLDER, 0755);
    case SYMLINK:
        return ortet__vfs_symlink(files, &at, ortet_text(other));
    case RENAME:
        return ortet__vfs_rename(files, &at, &to);
    case LINK:
        return ortet__vfs_link(files, at.node, &to);
    case CHMOD:
        return ortet__vfs_set_mode(files, at.node, 0700 | (unsigned)(self->seed & 077));
    default:
        return ortet__vfs_remove(files, &at, kind == RMDIR);
    }
}

static void step(pair *self) {
    char path[8], other[8];
    (void)draw_path(path, self);
    (void)draw_path(other, self);
    uint64_t kind = next_random(&self->seed, NAME_CHANGES + 5);
    /* A writable mount makes no hard link to a symbolic one, and an open file that loses its name
     * there parts from its other names. */
    struct stat info = {0};
    bool is_writable = vfs_mount(&self->files, 1)->kind == MOUNT_WRITABLE;
    (void)fstatat(self->model, path, &info, AT_SYMLINK_NOFOLLOW);
    bool may_link = self->makes_hard_links && !(is_writable && S_ISLNK(info.st_mode));
    if (is_writable && self->makes_hard_links && (kind == UNLINK || kind == RENAME))
        let_go(self);
    if (kind < NAME_CHANGES && (kind != LINK || may_link)) {
        int ours = change_vfs(self, kind, path, other);
        int theirs = change_model(self, kind, path, other);
        REQUIRE(ours == theirs, "call %d on %s, %s: %d, not %d", (int)kind, path, other, ours,
                theirs);
    } else if (kind == NAME_CHANGES) {
        open_both(self, path);
    } else if (kind == NAME_CHANGES + 1) {
        store_and_load(self);
    } else if (self->held.number) {
        change_held(self);
    }
    compare_file(self, path);
    compare_file(self, other);
    compare_file(self, ".");
}

static int rename_visited(vfs *files, visit *each, void *user) {
    (void)user;
    place to;
    if (!ortet__vfs_resolve(&to, files, each->at.folder, ortet_text("0"), false) &&
        each->at.folder.mount)
        each->descends = ortet__vfs_rename(files, &each->at, &to) != 0;
    return 0;
}

/* A stored overlay with a byte changed is refused, or else is sound enough to use. With `before` it
 * is stored as a difference. */
static void load_damaged(pair *self, const vfs *before) {
    buffer bytes = {0};
    size_t refused = 0;
    assert_int_equal(ortet__vfs_sweep(&self->files, true), 0);
    ortet__mounts_write(&bytes, &self->files, before);
    for (size_t at = 0; at < bytes.length; at++) {
        uint8_t *byte = (uint8_t *)bytes.data + at, kept = *byte;
        /* Digits, newlines and long runs of zeros are mostly the contents of files. */
        if ((at >= 8 && !memcmp(byte - 7, &(uint64_t){0}, 8)) || kept == '\n' ||
            (kept >= '0' && kept <= '9'))
            continue;
        *byte ^= (uint8_t)(1 + next_random(&self->seed, 3));
        vfs loaded = {.own = tree_share(&self->files.own), .line = self->files.line};
        reader in = reader_of(buffer_span(&bytes));
        bool is_refused = ortet__mounts_read(&loaded, &in, before, NULL, NULL);
        if (!is_refused && vfs_mount_count(&loaded) &&
            vfs_mount(&loaded, 1)->kind == MOUNT_OVERLAY) {
            change_list list;
            assert_int_not_equal(ortet__changes_find(&list, &loaded, 1), ENOMEM);
            ortet__changes_free(&list);
            assert_int_not_equal(ortet__vfs_walk(&loaded, ROOT_VNODE, rename_visited, NULL),
                                 ENOMEM);
            assert_int_equal(ortet__vfs_sweep(&loaded, true), 0);
        }
        refused += is_refused;
        ortet__vfs_release(&loaded);
        *byte = kept;
    }
    assert_true(refused > 0);
    ortet__buffer_free(&bytes);
}

static void apply(pair *self) {
    change_list list;
    application work = {.list = &list,
                        .files = &self->files,
                        .root = self->hosts.mounts->entries[0].root},
                *failed;
    bool is_undone;
    assert_int_equal(ortet__changes_find(&list, &self->files, 1), 0);
    assert_int_equal(ortet__changes_check(&list, &self->files), 0);
    assert_int_equal(ortet__apply(&failed, &is_undone, &work, 1), 0);
    ortet__changes_free(&list);
    assert_int_equal(ortet__changes_find(&list, &self->files, 1), 0);
    assert_int_equal(list.count, 0);
    ortet__changes_free(&list);
}

static void follow_model(ortet_mount_mode mode, uint64_t seed) {
    const char *root = folder_from(START), *model = folder_from(START);
    ortet_mount wanted = {sizeof wanted, root, NULL, "/m", mode};
    host_mounts *granted = NULL;
    OK(ortet__host_mounts_new(&granted, &(const ortet_mount *){&wanted}, 1, ERR));
    pair self = {.hosts = ortet__host_access(granted, NULL, UINT64_MAX, NULL),
                 .model = open(model, O_RDONLY),
                 .makes_hard_links = seed % 2,
                 .seed = seed};
    assert_int_equal(ortet__vfs_init(&self.files), 0);
    assert_int_equal(ortet__vfs_attach(&self.files, "/m", granted->entries[0].kind), 0);
    self.files.line = &self.hosts.line;
    /* A change parts a file from its other names on the host, so applied links have no model. */
    for (int round = 0; round < (self.makes_hard_links ? 1 : 3); round++) {
        buffer before = describe_folder(root, "");
        for (int i = 0; i < 150; i++)
            step(&self);
        if (mode == ORTET_MOUNT_OVERLAY) {
            if (!round && seed % 4 < 2)
                load_damaged(&self, next_random(&self.seed, 2) ? &self.files : NULL);
            assert_same_text(describe_folder(root, ""), before);
            apply(&self);
        } else {
            ortet__buffer_free(&before);
        }
        assert_same_text(describe_folder(root, ""), describe_folder(model, ""));
    }
    let_go(&self);
    assert_int_equal(vfs_mount(&self.files, 1)->view.used, 0);
    ortet__vfs_release(&self.files);
    ortet__host_access_reset(&self.hosts);
    ortet__host_mounts_release(granted);
    assert_int_equal(close(self.model), 0);
}

static uint64_t seed_count(void) {
    const char *asked = getenv("ORTET_TEST_SEEDS");
    return asked ? strtoull(asked, NULL, 10) : 20;
}

static void test_an_overlay_behaves_as_a_folder_and_applies_to_the_same(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= seed_count(); seed++)
        follow_model(ORTET_MOUNT_OVERLAY, seed);
}

static void test_a_writable_mount_behaves_as_a_folder(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= seed_count(); seed++)
        follow_model(ORTET_MOUNT_WRITABLE, seed);
}

static void test_apply_writes_nothing_if_the_host_has_changed_meanwhile(void **state) {
    static const char *const meanwhile[][2] = {{"echo other > c", "/m/c"},
                                               {"echo TOP > c; touch -d @1 c", "/m/c"},
                                               {"rm c", "/m/c"},
                                               {"echo theirs > new", "/m/new"},
                                               {"echo edit >> b/c/c", "/m/b/c/c"},
                                               {"touch b/c/added", "/m/b/c"},
                                               {"mv a z; ln -s z a", "/m/a"}};
    for (size_t i = 0; i < COUNT_OF(meanwhile); i++) {
        const char *root = folder_from(START);
        ortet_sandbox *box = mounted(*state, root, ORTET_MOUNT_OVERLAY);
        ortet_files *files = ortet_sandbox_files(box);
        put(box, "/m/a/c", "ours");
        put(box, "/m/c", "ours");
        put(box, "/m/new", "ours");
        OK(ortet_files_remove(files, "/m/b/c", true, ERR));
        shell(root, meanwhile[i][0]);
        buffer before = describe_folder(root, "%T@");
        assert_fails(ortet_files_apply(files, "/m", ERR), ORTET_FILE_ERROR, meanwhile[i][1]);
        assert_int_equal(last_error.os_error, ESTALE);
        assert_same_text(describe_folder(root, "%T@"), before);
        assert_holds(box, "/m/a/c", "ours");
        ortet_sandbox_free(box);
    }
}

static ortet_status edit_and_apply(ortet_runtime *runtime, const char *root) {
    ortet_sandbox *box = NULL;
    ortet_value *changes = NULL;
    ortet_buffer diff = {0};
    ortet_status status = try_mount(
        &box, runtime,
        (ortet_mount){.host_path = root, .guest_path = "/m", .mode = ORTET_MOUNT_OVERLAY});
    ortet_files *files = ortet_sandbox_files(box);
    if (!status && !(status = ortet_files_write(files, "/m/b/b", ortet_text("1\n"), ERR)) &&
        !(status = ortet_files_write(files, "/m/new/f", ortet_text("2\n"), ERR)) &&
        !(status = ortet_files_remove(files, "/m/a", true, ERR)) &&
        !(status = ortet_files_changes(&changes, files, NULL, ERR)) &&
        !(status = ortet_files_diff(&diff, files, NULL, ERR)))
        status = ortet_files_apply(files, NULL, ERR);
    ortet_value_free(changes);
    ortet_buffer_free(&diff);
    ortet_sandbox_free(box);
    return status;
}

static void test_any_allocation_may_fail(void **state) {
    const char *root = folder_from(START);
    for (long nth = 0;; nth++) {
        if (access(path_in(root, "a/c"), F_OK) || access(path_in(root, "a/a/b"), F_OK))
            shell(root, "rm -r ./*;" START);
        fail_allocation(nth);
        ortet_status status = edit_and_apply(*state, root);
        bool failed = allocation_failed();
        REQUIRE(status == (failed ? ORTET_NOMEM : ORTET_OK), "%ld: %s", nth, last_error.message);
        if (!failed)
            break;
    }
}

/* Each file holds its first name. Some swap places, some follow one another, and some move into
 * their own way. */
#define TANGLE                                                                              \
    "rm -rf ./* ./.ortet-*; mkdir -p d e k/s; for f in a b log log1 x d/f e/g m n k/s/z y;" \
    "do echo $f > $f; done"
static const char *const renames[][2] = {
    {"a", "t"}, {"b", "a"},     {"t", "b"},   {"log1", "log2"}, {"log", "log1"}, {"x", "t"},
    {"", "x"},  {"t", "x/x"},   {"d/f", "t"}, {"d", ""},        {"t", "d"},      {"e", "h"},
    {"m", "n"}, {"k/s/z", "z"}, {"k/s", ""},  {"k", ""},        {"y", "k"}};
static const char *const journeys[][2] = {
    {"a", "b"}, {"b", "a"},   {"log1", "log2"}, {"log", "log1"}, {"e/g", "h/g"},
    {"m", "n"}, {"x", "x/x"}, {"d/f", "d"},     {"k/s/z", "z"},  {"y", "k"}};

static void tangle(pair *self, const char *root) {
    shell(root, TANGLE);
    ortet__vfs_release(&self->files);
    assert_int_equal(ortet__vfs_init(&self->files), 0);
    assert_int_equal(ortet__vfs_attach(&self->files, "/m", MOUNT_OVERLAY), 0);
    self->files.line = &self->hosts.line;
    for (size_t i = 0; i < COUNT_OF(renames); i++) {
        const char *from = renames[i][0], *to = renames[i][1];
        uint64_t kind = *from && *to ? RENAME : (*to ? MKDIR : RMDIR);
        assert_int_equal(change_vfs(self, kind, *from ? from : to, to), 0);
    }
}

static bool holds_name(const char *root, const char *path, const char *name) {
    char text[16] = {0};
    int fd = open(path_in(root, path), O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    assert_true(fd < 0 || !close(fd));
    return length == (ssize_t)strlen(name) + 1 && !strncmp(text, name, strlen(name));
}

static size_t count_hidden(const char *root, const char *pattern) {
    glob_t found = {0};
    size_t count = glob(path_in(root, pattern), 0, NULL, &found) ? 0 : found.gl_pathc;
    globfree(&found);
    return count;
}

/* A call that fails with all that follow it leaves the host as a kill at that point would. If the
 * list is applied a second time, that meets a conflict, and the first is undone. */
static bool apply_with_fault(pair *self, const char *root, long nth, bool is_kill, size_t times) {
    vfs draft = ortet__vfs_share(&self->files);
    draft.line = self->files.line;
    change_list list;
    assert_int_equal(ortet__changes_find(&list, &draft, 1), 0);
    assert_int_equal(ortet__changes_check(&list, &draft), 0);
    application work = {.list = &list, .files = &draft, .root = root}, *failed;
    bool is_undone;
    planned_fault = (fault_plan){.is_on = true, .persists = is_kill, .left = nth};
    int failure = ortet__apply(&failed, &is_undone, (application[]){work, work}, times);
    bool was_hit = planned_fault.call;
    planned_fault = (fault_plan){0};
    ortet__changes_free(&list);
    ortet__vfs_release(&draft);
    assert_true(was_hit || (times == 1 ? !failure : failure == ESTALE && is_undone));
    size_t old = 0;
    for (size_t i = 0; i < COUNT_OF(journeys); i++) {
        const char *name = journeys[i][0];
        bool is_old = holds_name(root, name, name), is_new = holds_name(root, journeys[i][1], name);
        old += is_old && !is_new;
        if (is_new || (is_old && failure))
            continue;
        REQUIRE(is_kill && failure && strchr("abxd", *name), "%s is lost at %ld", name, nth);
        char script[64];
        (void)snprintf(script, sizeof script, "grep -qx %s .ortet-kept-*", name);
        shell(root, script);
    }
    REQUIRE(!count_hidden(root, ".ortet-kept-*/"), "a folder is kept at %ld", nth);
    if (!is_kill && (is_undone || !failure))
        REQUIRE(!count_hidden(root, ".ortet-*") && old == (failure ? COUNT_OF(journeys) : 0),
                "at %ld", nth);
    if (old < COUNT_OF(journeys) || count_hidden(root, ".ortet-*") || !is_undone)
        tangle(self, root);
    return was_hit;
}

static void test_no_failure_and_no_kill_loses_a_file(void **state) {
    (void)state;
    ortet_mount wanted = {sizeof wanted, temporary_folder(), NULL, "/m", ORTET_MOUNT_OVERLAY};
    host_mounts *granted = NULL;
    OK(ortet__host_mounts_new(&granted, &(const ortet_mount *){&wanted}, 1, ERR));
    pair self = {.hosts = ortet__host_access(granted, NULL, UINT64_MAX, NULL)};
    tangle(&self, wanted.host_path);
    size_t descriptors = count_descriptors();
    for (int is_kill = 0; is_kill <= 1; is_kill++)
        for (long nth = 0; apply_with_fault(&self, granted->entries[0].root, nth, is_kill, 1);
             nth++) {
        }
    for (long nth = 0; apply_with_fault(&self, granted->entries[0].root, nth, true, 2); nth++) {
    }
    assert_int_equal(count_descriptors(), descriptors);
    ortet__vfs_release(&self.files);
    ortet__host_access_reset(&self.hosts);
    ortet__host_mounts_release(granted);
}

int main(void) {
    (void)umask(022);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_overlay_behaves_as_a_folder_and_applies_to_the_same),
        cmocka_unit_test(test_a_writable_mount_behaves_as_a_folder),
        cmocka_unit_test(test_apply_writes_nothing_if_the_host_has_changed_meanwhile),
        cmocka_unit_test(test_no_failure_and_no_kill_loses_a_file),
        cmocka_unit_test(test_any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
