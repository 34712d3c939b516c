#include "packages/stamp.h"

#include <errno.h>
#include <fts.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/clock.h"

/* A second change within one tick of a file system's clock leaves the time as it was. */
#define FINE_TICK (50 * MILLISECOND)
#define COARSE_TICK (3 * SECOND)

static uint64_t time_of(struct timespec time) {
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static bool add_entry(buffer *out, const FTSENT *each, uint64_t now) {
    const struct stat *info = each->fts_statp;
    const uint64_t facts[] = {info->st_dev, info->st_ino, (uint64_t)info->st_size,
                              time_of(info->st_mtim), time_of(info->st_ctim)};
    ortet__buffer_add(out, facts, sizeof facts);
    ortet__buffer_add(out, each->fts_path, each->fts_pathlen + 1U);
    uint64_t tick = info->st_ctim.tv_nsec ? FINE_TICK : COARSE_TICK;
    return time_until(now, time_of(info->st_ctim)) > tick;
}

/* Passes over what the loader does. */
static bool add_tree(buffer *out, const char *path, uint64_t now) {
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return false;
    bool is_sure = true;
    for (FTSENT *each; is_sure && (errno = 0, each = fts_read(walk));) {
        int kind = each->fts_info;
        if (each->fts_level && (*each->fts_name == '.' || !strcmp(each->fts_name, "__pycache__")))
            (void)fts_set(walk, each, FTS_SKIP);
        else if (kind != FTS_DP)
            is_sure =
                (kind == FTS_D || kind == FTS_F || kind == FTS_SL) && add_entry(out, each, now);
    }
    is_sure &= !errno;
    (void)fts_close(walk);
    return is_sure;
}

bool ortet__packages_stamp(fingerprint *out, const char *const *paths, size_t count) {
    buffer facts = {0};
    uint64_t now = clock_read(CLOCK_REALTIME);
    bool is_sure = true;
    for (size_t i = 0; i < count && is_sure; i++)
        is_sure = add_tree(&facts, paths[i], now);
    is_sure &= !facts.failed;
    *out = ortet__fingerprint(buffer_span(&facts));
    ortet__buffer_free(&facts);
    return is_sure;
}
