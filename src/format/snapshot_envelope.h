/* What surrounds a snapshot's sections: its length, checksum, format and key. */
#ifndef ORTET_FORMAT_SNAPSHOT_ENVELOPE_H
#define ORTET_FORMAT_SNAPSHOT_ENVELOPE_H

#include "format/snapshot_file.h"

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

#endif
