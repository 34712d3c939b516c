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

/* ---- snapshot_envelope.c */

/* Makes a snapshot file of the sections that `write` gives for `source`. */
typedef ortet_status section_writer(packer *out, const void *source,
                                    const ortet_save_options *options, ortet_error *err);
ortet_status ortet__snapshot_write(ortet_buffer *out, const void *source, section_writer *write,
                                   const ortet_save_options *options, ortet_error *err);

/* Also fills in `in->most`, and zeroes the rest of `in`. */
ortet_status ortet__load_options(ortet_load_options *out, unpacker *in,
                                 const ortet_load_options *given, ortet_error *err);

/* Checks a snapshot file's length, checksum, format and key, and points `in` at its sections. */
void ortet__snapshot_open(unpacker *in, ortet_span file, ortet_span key);

/* ---- snapshot_base.c */

/* A process finds its reference by its guest's address, which only holds within a runtime. */
ortet_status ortet__base_check(const ortet_snapshot *base, const ortet_runtime *runtime,
                               ortet_error *err);

/* A guest that came embedded, and was pinned by someone else afterwards, has two addresses. */
bool ortet__base_has_twin(const world *base, const guest *wanted);
#define TWIN_GUESTS "the base has another copy of the same guest; load the base again"

void ortet__base_pack(packer *out, ortet_snapshot *base);

/* The world from which the file is a difference, or NULL if it is whole. `base` may be NULL. */
const world *ortet__base_unpack(unpacker *in, ortet_snapshot *base);

/* ---- snapshot_libraries.c */

/* Adds each one's id, once. A paused run may have opened some that its world does not list. */
void ortet__snapshot_libraries(buffer *ids, const ortet_snapshot *snapshot);

/* Embeds the library if `portable`, or if it must not be pinned; and else pins it. One that this
 * machine lacks is an error only if `portable`. A pin that fails is told to `warning`, if that is
 * not NULL. */
ortet_status ortet__library_keep(packer *out, ortet_runtime *runtime, digest id, bool portable,
                                 ortet_error *warning, ortet_error *err);

/* ---- snapshot_save.c */

/* Adds each `const guest *` that a snapshot needs, once. */
void ortet__snapshot_guests(buffer *guests, const ortet_snapshot *snapshot);

/* All its sections but those that name guests, as a difference from `before` unless it is NULL. */
ortet_status ortet__snapshot_pack(packer *out, const ortet_snapshot *snapshot, const world *before,
                                  ortet_error *err);

/* ---- snapshot_load.c */

/* Finds the guests that the next sections name, and adds them to the list. */
void ortet__guests_unpack(buffer *guests, unpacker *in, ortet_runtime *runtime, bool consent);

/* What ortet__snapshot_pack wrote. With no `guests`, only the files are read. */
void ortet__snapshot_unpack(ortet_snapshot *out, unpacker *in, ortet_runtime *runtime,
                            const world *before, const buffer *guests);

/* A snapshot of nothing yet, which may be freed. NULL for lack of memory. */
ortet_snapshot *ortet__snapshot_blank(void);

#endif
