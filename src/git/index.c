#include "git/index.h"

#include "base/sections.h"
#include "vfs/tree.h"

enum { STAT_BYTES = 40, HASH_BYTES = 20, IS_EXTENDED = 0x4000, NAME_LENGTH = 0xFFF };

static uint32_t read_big_endian(reader *in, size_t width) {
    uint32_t number = 0;
    while (width--)
        number = number << 8 | reader_u8(in);
    return number;
}

/* How much of the previous path version 4 drops. */
static size_t read_dropped(reader *in) {
    uint8_t byte = reader_u8(in);
    size_t number = byte & 0x7F;
    while (byte & 0x80 && number <= MAX_PATH) {
        byte = reader_u8(in);
        number = (number + 1) << 7 | (byte & 0x7F);
    }
    return number;
}

/* `path` holds the previous entry's. */
static bool read_entry(char path[MAX_PATH], size_t *length, reader *in, uint32_t version) {
    size_t before = in->left;
    (void)reader_take(in, STAT_BYTES + HASH_BYTES);
    uint32_t flags = read_big_endian(in, 2);
    (void)reader_take(in, flags & IS_EXTENDED ? 2 : 0);
    size_t dropped = version == 4 ? read_dropped(in) : *length;
    const char *end = in->failed || !in->at ? NULL : memchr(in->at, 0, in->left);
    if (!end || dropped > *length)
        return false;
    size_t kept = *length - dropped, added = (size_t)(end - in->at);
    *length = kept + added;
    if (*length >= MAX_PATH || *length != (flags & NAME_LENGTH))
        return false;
    reader_copy(in, path + kept, added + 1);
    (void)reader_take(in, version == 4 ? 0 : (in->left - before) % 8);
    return *length && !in->failed;
}

bool ortet__git_index_read(ortet_span file, void (*visit)(ortet_span path, void *user),
                           void *user) {
    reader in = reader_of(file);
    bool is_index = span_equals(reader_take(&in, 4), "DIRC");
    uint32_t version = read_big_endian(&in, 4), count = read_big_endian(&in, 4);
    if (!is_index || version < 2 || version > 4)
        return false;
    char path[MAX_PATH];
    for (size_t length = 0; count--;) {
        if (!read_entry(path, &length, &in, version))
            return false;
        visit((ortet_span){path, length - (path[length - 1] == '/')}, user);
    }
    while (in.left > HASH_BYTES && !in.failed) {
        if (span_equals(reader_take(&in, 4), "link"))
            return false;
        (void)reader_take(&in, read_big_endian(&in, 4));
    }
    return in.left == HASH_BYTES && !in.failed;
}
