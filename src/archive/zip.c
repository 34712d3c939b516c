#include "archive/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/hash.h"

enum { END_SIZE = 22, MOST_COMMENT = 0xffff, ENCRYPTED = 1 };

#define DAMAGED "it is damaged"

static reader reader_at(ortet_span bytes, size_t offset) {
    reader in = reader_of(bytes);
    (void)reader_take(&in, offset);
    return in;
}

static size_t read_u16(reader *in) {
    return reader_number(in, 2);
}

const char *ortet__zip_open(zip_reader *out, ortet_span bytes) {
    for (size_t back = END_SIZE; back <= bytes.length && back <= END_SIZE + MOST_COMMENT; back++) {
        reader end = reader_at(bytes, bytes.length - back);
        if (!span_equals(reader_take(&end, 4), "PK\5\6"))
            continue;
        (void)reader_take(&end, 8);
        uint32_t size = reader_u32(&end), offset = reader_u32(&end);
        if (offset == UINT32_MAX)
            return "it is larger than 4 GiB";
        reader in = reader_at(bytes, offset);
        *out = (zip_reader){bytes, reader_of(reader_take(&in, size))};
        return in.failed ? DAMAGED : NULL;
    }
    return bytes.length > 1 && !memcmp(bytes.data, "PK", 2)
               ? "it is cut short"
               : "it is not a wheel; `pip wheel` makes one from a source archive";
}

const char *ortet__zip_next(zip_entry *out, zip_reader *self) {
    reader *in = &self->directory;
    bool is_entry = span_equals(reader_take(in, 4), "PK\1\2");
    (void)reader_u32(in); /* versions */
    size_t flags = read_u16(in), method = read_u16(in);
    (void)reader_u32(in); /* the date */
    out->checksum = reader_u32(in);
    uint32_t stored_size = reader_u32(in);
    out->size = reader_u32(in);
    size_t name_length = read_u16(in), extra_length = read_u16(in), comment_length = read_u16(in);
    (void)reader_u64(in); /* the disk, and attributes */
    reader local = reader_at(self->bytes, reader_u32(in));
    out->name = reader_take(in, name_length);
    (void)reader_take(in, extra_length + comment_length);
    out->is_deflated = method == Z_DEFLATED;

    is_entry &= span_equals(reader_take(&local, 4), "PK\3\4");
    (void)reader_take(&local, 22); /* what the directory says again */
    name_length = read_u16(&local);
    extra_length = read_u16(&local);
    /* No checksum covers a name, but each is stored twice. */
    is_entry &= !ortet__span_compare(reader_take(&local, name_length), out->name);
    (void)reader_take(&local, extra_length);
    out->stored = reader_take(&local, stored_size);
    if (!is_entry || in->failed || local.failed || !out->name.length ||
        memchr(out->name.data, 0, out->name.length))
        return DAMAGED;
    if (flags & ENCRYPTED)
        return "it is encrypted";
    return method && !out->is_deflated ? "it is compressed by a method other than deflate" : NULL;
}

const char *ortet__zip_read(buffer *out, const zip_entry *entry) {
    ortet__buffer_cut(out, 0);
    char *to = ortet__buffer_extend(out, entry->size);
    if (!to)
        return NULL;
    bool is_whole = entry->stored.length == entry->size;
    if (entry->is_deflated) {
        z_stream stream = {.next_in = (const Bytef *)entry->stored.data,
                           .avail_in = (uInt)entry->stored.length,
                           .next_out = (Bytef *)to,
                           .avail_out = entry->size};
        int result = inflateInit2(&stream, -MAX_WBITS);
        if (result == Z_OK)
            result = inflate(&stream, Z_FINISH);
        (void)inflateEnd(&stream);
        out->failed |= result == Z_MEM_ERROR;
        is_whole = result == Z_STREAM_END && !stream.avail_out;
    } else if (is_whole) {
        memcpy(to, entry->stored.data, entry->size);
    }
    is_whole = is_whole && ortet__crc32(0, buffer_span(out)) == entry->checksum;
    return is_whole || out->failed ? NULL : DAMAGED;
}
