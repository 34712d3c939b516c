#include "runtime/package_sets.h"

#include "runtime/runtime.h"

enum { MOST_KEPT_BYTES = 512 << 20 };

static package_set share(const package_set *set) {
    return (package_set){set->stamp, ortet__host_mounts_share(set->files),
                         map_share(set->libraries)};
}

static void release_all(package_set *sets, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ortet__host_mounts_release(sets[i].files);
        ortet__map_release(sets[i].libraries);
    }
}

/* The runtime's are in the order of their last use. Returns the one whose place is taken. */
static package_set put_first(package_set *sets, size_t at, package_set set) {
    package_set replaced = sets[at];
    memmove(sets + 1, sets, at * sizeof *sets);
    sets[0] = set;
    return replaced;
}

/* The place of the set with that stamp, or else the last. */
static bool find_place(size_t *out, const package_set *sets, fingerprint stamp) {
    for (*out = 0; !sets[*out].files || memcmp(&sets[*out].stamp, &stamp, sizeof stamp) != 0;
         ++*out)
        if (*out == KEPT_PACKAGE_SETS - 1)
            return false;
    return true;
}

bool ortet__package_set_find(package_set *set, ortet_runtime *runtime) {
    package_set *sets = runtime->package_sets;
    size_t at;
    lock_take(&runtime->guard);
    bool is_found = find_place(&at, sets, set->stamp);
    if (is_found)
        *set = share((package_set[]){put_first(sets, at, sets[at])});
    lock_release(&runtime->guard);
    return is_found;
}

void ortet__package_set_keep(ortet_runtime *runtime, const package_set *set) {
    package_set *sets = runtime->package_sets, dropped[KEPT_PACKAGE_SETS] = {0};
    size_t at;
    lock_take(&runtime->guard);
    (void)find_place(&at, sets, set->stamp);
    dropped[0] = put_first(sets, at, share(set));
    uint64_t bytes = set->files->entries[0].fixed.used;
    for (size_t i = 1; i < KEPT_PACKAGE_SETS && sets[i].files; i++) {
        bytes += sets[i].files->entries[0].fixed.used;
        if (bytes > MOST_KEPT_BYTES) {
            dropped[i] = sets[i];
            sets[i] = (package_set){0};
        }
    }
    lock_release(&runtime->guard);
    release_all(dropped, COUNT_OF(dropped));
}

void ortet__package_sets_drop(ortet_runtime *runtime) {
    release_all(runtime->package_sets, KEPT_PACKAGE_SETS);
    memset(runtime->package_sets, 0, sizeof runtime->package_sets);
}
