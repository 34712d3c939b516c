/* What surrounds a snapshot file's sections: its header, its proof of a key and its checksum. */
#include "format/snapshot_envelope.h"

#include <inttypes.h>

/* The header, and the checksum at the end, are the same in every format. */
typedef struct header {
    char magic[MAGIC_SIZE];
    uint32_t format, flags;
    uint64_t length;
} header;

enum { AUTHENTICATED = 1 };

static ortet_status check_key(ortet_span key, ortet_error *err) {
    return key.length && !key.data ? FAIL(err, ORTET_INVALID, "the key has a length but is NULL")
                                   : ORTET_OK;
}

static void seal(buffer *file, ortet_span key) {
    size_t trailer = (key.length ? sizeof(digest) : 0) + sizeof(uint64_t);
    header first = {.format = SNAPSHOT_FORMAT,
                    .flags = key.length ? AUTHENTICATED : 0,
                    .length = file->length + trailer};
    if (file->failed)
        return;
    memcpy(first.magic, SNAPSHOT_MAGIC, MAGIC_SIZE);
    memcpy(file->data, &first, sizeof first);
    if (key.length) {
        digest proof = ortet__authenticate(key, buffer_span(file));
        ortet__buffer_add(file, &proof, sizeof proof);
    }
    buffer_add_u64(file, ortet__checksum(file->data, file->length, 0));
}

ortet_status ortet__snapshot_write(ortet_buffer *out, const void *source, section_writer *write,
                                   const ortet_save_options *options, ortet_error *err) {
    *out = (ortet_buffer){0};
    if (!source)
        return FAIL(err, ORTET_INVALID, "the snapshot is NULL");
    ortet_save_options given;
    ortet_status status =
        ortet__read_options(&given, sizeof given, options, "ortet_save_options", err);
    if (status || (status = check_key(given.key, err)))
        return status;
    if (given.warning)
        *given.warning = (ortet_error){0};
    buffer file = {0};
    packer sections = {.out = &file};
    (void)ortet__buffer_extend(&file, sizeof(header));
    status = write(&sections, source, &given, err);
    ortet__packer_free(&sections);
    if (!status) {
        seal(&file, given.key);
        status = ortet__buffer_give(out, &file, err);
    }
    ortet__buffer_free(&file);
    return status;
}

ortet_status ortet__load_options(ortet_load_options *out, unpacker *in,
                                 const ortet_load_options *given, ortet_error *err) {
    *in = (unpacker){0};
    ortet_status status = ortet__read_options(out, sizeof *out, given, "ortet_load_options", err);
    if (!status)
        status = check_key(out->key, err);
    return status ? status : ortet__limits_read(&in->most, out->limits, err);
}

/* In time that does not show where they differ. */
static bool proves(ortet_span key, ortet_span data, const char *claimed) {
    digest proof = ortet__authenticate(key, data);
    volatile unsigned difference = 0;
    for (size_t i = 0; i < sizeof proof.bytes; i++)
        difference |= proof.bytes[i] ^ (uint8_t)claimed[i];
    return !difference;
}

static void check_whole(unpacker *in, header *first, ortet_span file) {
    uint64_t checksum = 0;
    if (!has_magic(file, SNAPSHOT_MAGIC)) {
        const char *kind = has_magic(file, JOURNAL_MAGIC) ? "a journal, not a snapshot"
                                                          : "not a snapshot, or is damaged";
        ortet__refuse(in, "it is %s", file.length ? kind : "empty");
        return;
    }
    if (file.length < sizeof *first + sizeof checksum) {
        ortet__refuse(in, "it is cut short");
        return;
    }
    size_t checked = file.length - sizeof checksum;
    memcpy(first, file.data, sizeof *first);
    memcpy(&checksum, file.data + checked, sizeof checksum);
    bool intact =
        first->length == file.length && ortet__checksum(file.data, checked, 0) == checksum;
    if (first->format > SNAPSHOT_FORMAT)
        ortet__refuse(in, "it %shas format %u, which needs a newer Ortet than %s",
                      intact ? "" : "is damaged, or ", first->format, ORTET_VERSION);
    else if (first->length != file.length)
        ortet__refuse(in, "it is %s: it has %zu bytes, and should have %" PRIu64,
                      first->length > file.length ? "cut short or damaged" : "damaged", file.length,
                      first->length);
    else if (!intact)
        ortet__refuse(in, "it is damaged: its checksum is wrong");
    else if (!first->format || first->flags > AUTHENTICATED)
        ortet__refuse(in, "its header is malformed, or needs a newer Ortet than %s", ORTET_VERSION);
}

void ortet__snapshot_open(unpacker *in, ortet_span file, ortet_span key) {
    header first = {0};
    check_whole(in, &first, file);
    size_t trailer = (first.flags ? sizeof(digest) : 0) + sizeof(uint64_t);
    if (in->status || file.length < sizeof first + trailer) {
        ortet__refuse(in, "it is cut short");
        return;
    }
    ortet_span proven = {file.data, file.length - trailer};
    if (first.flags && !key.length)
        ortet__refuse(in, "it was saved with a key, and none was given");
    else if (key.length && !first.flags)
        ortet__refuse(in, "a key was given, and it was saved without one");
    else if (key.length && !proves(key, proven, file.data + proven.length))
        ortet__refuse(in, "the key is wrong, or it was altered after it was saved");
    in->in = reader_of(proven);
    (void)reader_take(&in->in, sizeof first);
}
