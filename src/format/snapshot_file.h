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

/* Around the sections of a snapshot file. `status` is how writing them went. */
ortet_status ortet__snapshot_begin(ortet_save_options *out, packer *sections,
                                   const ortet_save_options *given, ortet_error *err);
ortet_status ortet__snapshot_finish(ortet_buffer *out, packer *sections, ortet_span key,
                                    ortet_status status, ortet_error *err);

/* Also fills in `in->most`, and zeroes the rest of `in`. */
ortet_status ortet__load_options(ortet_load_options *out, unpacker *in,
                                 const ortet_load_options *given, ortet_error *err);

/* Checks a snapshot file's length, checksum, format and key, and points `in` at its sections. */
void ortet__snapshot_open(unpacker *in, ortet_span file, ortet_span key);

/* ---- snapshot_disk.c */

/* A regular file, opened to read. */
ortet_status ortet__open_stored(int *fd, uint64_t *size, const char *path, ortet_error *err);

/* Adds up to `length` bytes of the file to `out`, fewer at its end. */
ortet_status ortet__read_stored(buffer *out, int fd, uint64_t offset, uint64_t length,
                                ortet_error *err);

/* The whole file, unless its start shows that it is no snapshot. */
ortet_status ortet__read_snapshot_file(buffer *out, const char *path, ortet_error *err);

/* All or nothing. A link stays a link, and a file keeps its mode. */
ortet_status ortet__replace_stored(const char *path, ortet_span data, ortet_error *err);

/* ---- snapshot_base.c */

/* A process finds its reference by its guest's address, which only holds within a runtime. */
ortet_status ortet__base_check(const ortet_snapshot *base, const ortet_runtime *runtime,
                               ortet_error *err);

/* A guest that came embedded, and was pinned by someone else afterwards, has two addresses. */
bool ortet__base_has_twin(const world *base, const guest *wanted);
#define TWIN_GUESTS "the base has another copy of the same guest; load the base again"

ortet_status ortet__base_pack(packer *out, ortet_snapshot *base, ortet_error *err);

/* The world from which the file is a difference, or NULL if it is whole. `base` may be NULL. */
const world *ortet__base_unpack(unpacker *in, ortet_snapshot *base);

/* ---- snapshot_save.c */

/* The guests that a snapshot needs, in turn; NULL past the last. */
const guest *ortet__snapshot_guest(const ortet_snapshot *snapshot, size_t index);

/* All its sections but those that name guests. */
ortet_status ortet__snapshot_pack(packer *out, const ortet_snapshot *snapshot, ortet_error *err);

/* ---- snapshot_load.c */

/* Finds the guests that the next sections name, and adds them to the list. */
void ortet__guests_unpack(buffer *guests, unpacker *in, ortet_runtime *runtime, bool consent);

/* What ortet__snapshot_pack wrote. With no `guests`, only the files are read. */
void ortet__snapshot_unpack(ortet_snapshot *out, unpacker *in, ortet_runtime *runtime,
                            const buffer *guests);

/* A snapshot of nothing yet, which may be freed. NULL for lack of memory. */
ortet_snapshot *ortet__snapshot_blank(void);

#endif
