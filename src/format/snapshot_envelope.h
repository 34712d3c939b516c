/* What surrounds a snapshot's sections: its length, checksum, format and key. */
#ifndef ORTET_FORMAT_SNAPSHOT_ENVELOPE_H
#define ORTET_FORMAT_SNAPSHOT_ENVELOPE_H

#include "format/snapshot_file.h"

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

#endif
