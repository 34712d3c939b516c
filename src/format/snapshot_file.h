/* What the readers and writers of snapshot files and journals share. See docs/formats.md. */
#ifndef ORTET_FORMAT_SNAPSHOT_FILE_H
#define ORTET_FORMAT_SNAPSHOT_FILE_H

#include "base/clock.h"
#include "runtime/pins.h"
#include "sandbox/run_state.h"
#include "sandbox/settings_state.h"

#define SNAPSHOT_MAGIC "ORTETSNP"
#define JOURNAL_MAGIC "ORTETJNL"
#define MODULE_SECTION "MODL" /* comes first in the snapshot of a plain module's instance */
enum { MAGIC_SIZE = 8, SNAPSHOT_FORMAT = 1, JOURNAL_FORMAT = 1 };
enum { MOST_SETTINGS_BYTES = 16 << 20, MOST_GUESTS = 1024 };

/* Whether the file starts with `magic`, or is cut short within it. */
static inline bool has_magic(ortet_span file, const char *magic) {
    return file.length && !memcmp(file.data, magic, min_u64(file.length, MAGIC_SIZE));
}

#endif
