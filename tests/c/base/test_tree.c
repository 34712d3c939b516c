/* The persistent map and file tree, against plain arrays. */
#include <errno.h>
#include <stdio.h>

#include "support.h"
#include "vfs/tree.h"

enum { VERSIONS = 6, KEYS = 120, MOST_SIZE = 5 * CHUNK_SIZE };

static int compare_names(const void *a, const void *b) {
    return strcmp(a, b);
}

static void maps_match_a_model_through_forks_and_failed_allocations(void **state) {
    (void)state;
    char names[KEYS][8] = {{0}};
    for (size_t i = 0; i < KEYS; i++)
        for (size_t digits = i + 1, at = 0; digits > 0; digits = (digits - 1) / 3)
            names[i][at++] = "a\xff\x01"[(digits - 1) % 3];
    qsort(names, KEYS, sizeof *names, compare_names);
    map_node *maps[VERSIONS] = {0};
    char models[VERSIONS][KEYS] = {{0}};
    uint64_t seed = 3;
    for (int round = 0; round < 20000; round++) {
        size_t which = next_random(&seed, VERSIONS), key = next_random(&seed, KEYS);
        uint64_t action = next_random(&seed, 20);
        fail_allocation((long)next_random(&seed, 30));
        if (action == 0) {
            size_t other = next_random(&seed, VERSIONS);
            map_node *copy = map_share(maps[other]);
            ortet__map_release(maps[which]);
            maps[which] = copy;
            memmove(models[which], models[other], KEYS);
        } else if (action < 9) {
            if (ortet__map_remove(&maps[which], ortet_text(names[key])))
                models[which][key] = 0;
        } else {
            map_leaf *leaf = ortet__map_edit(&maps[which], ortet_text(names[key]), 1 + action);
            if (leaf)
                leaf->bytes[0] = models[which][key] = (char)action;
        }
        (void)allocation_failed();
        which = next_random(&seed, VERSIONS);
        const map_leaf *next = ortet__map_next(maps[which], NULL);
        for (size_t i = 0; i < KEYS; i++) {
            ortet_span name = ortet_text(names[i]);
            const map_leaf *found = ortet__map_find(maps[which], name);
            assert_int_equal(found ? found->bytes[0] : 0, models[which][i]);
            /* After a key that is absent comes the same leaf as before it. */
            const map_leaf *after = ortet__map_next(maps[which], &name);
            assert_ptr_equal(next, found ? found : after);
            next = after;
        }
        assert_null(next);
    }
    for (size_t i = 0; i < VERSIONS; i++)
        ortet__map_release(maps[i]);
}

static void contents_match_a_model_through_forks(void **state) {
    (void)state;
    static struct version {
        tree files;
        size_t size;
        char bytes[MOST_SIZE];
    } versions[VERSIONS];
    static char data[MOST_SIZE];
    uint64_t seed = 5, file = 0;
    for (size_t i = 0; i < VERSIONS; i++) {
        assert_int_equal(ortet__tree_init(&versions[i].files), 0);
        assert_int_equal(ortet__tree_create(&file, &versions[i].files, ROOT_INODE, ortet_text("f"),
                                            INODE_FILE, 0),
                         0);
    }
    uint64_t empty = versions[0].files.used;
    for (int round = 0; round < 6000; round++) {
        struct version *one = &versions[next_random(&seed, VERSIONS)];
        struct version *other = &versions[next_random(&seed, VERSIONS)];
        size_t at = next_random(&seed, MOST_SIZE), action = next_random(&seed, 8);
        size_t length = 1 + next_random(&seed, action % 2 ? MOST_SIZE - at : 1);
        if (action == 0 && one != other) {
            tree_release(&one->files);
            *one = *other;
            one->files = tree_share(&other->files);
        } else if (action < 3) {
            assert_int_equal(ortet__tree_resize(&one->files, file, at), 0);
            memset(one->bytes + at, 0, MOST_SIZE - at);
            one->size = at;
        } else {
            memset(one->bytes + at, 1 + round % 100, length);
            assert_int_equal(
                ortet__tree_write(&one->files, file, at, (ortet_span){one->bytes + at, length}), 0);
            one->size = at + length > one->size ? at + length : one->size;
        }
        assert_int_equal(ortet__tree_read(&other->files, file, 0, data, MOST_SIZE), other->size);
        REQUIRE(!memcmp(data, other->bytes, other->size), "round %d differs", round);
        assert_int_equal(other->files.used, empty + other->size);
    }
    for (size_t i = 0; i < VERSIONS; i++)
        tree_release(&versions[i].files);
}

static void the_disk_limit_counts_names_holes_and_unlinked_files(void **state) {
    (void)state;
    tree files;
    uint64_t file = 0, other = 0;
    assert_int_equal(ortet__tree_init(&files), 0);
    uint64_t empty = files.used;
    files.limit = 10000;
    assert_int_equal(ortet__tree_create(&file, &files, ROOT_INODE, ortet_text("f"), INODE_FILE, 0),
                     0);
    assert_int_equal(ortet__tree_write(&files, file, 1 << 20, ortet_text("x")), ENOSPC);
    assert_int_equal(ortet__tree_write(&files, file, UINT64_MAX, ortet_text("x")), EFBIG);
    assert_int_equal(ortet__tree_resize(&files, file, files.limit - files.used), 0);
    assert_int_equal(ortet__tree_open(&files, file), 0);
    assert_int_equal(ortet__tree_unlink(&files, ROOT_INODE, ortet_text("f")), 0);
    assert_int_equal(ortet__tree_create(&other, &files, ROOT_INODE, ortet_text("g"), INODE_FILE, 0),
                     ENOSPC);
    assert_int_equal(ortet__tree_close(&files, file), 0);
    assert_int_equal(files.used, empty);
    assert_null(ortet__tree_inode(&files, file));
    tree_release(&files);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_match_a_model_through_forks_and_failed_allocations),
        cmocka_unit_test(contents_match_a_model_through_forks),
        cmocka_unit_test(the_disk_limit_counts_names_holes_and_unlinked_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
