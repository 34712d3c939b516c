/* Reading tar files: ustar, with the long names of pax and of GNU tar. */
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "vfs/archive.h"

enum { BLOCK = 512 };

typedef struct header {
    char name[100], mode[8], owner[8], group[8], size[12], modified[12], checksum[8], type;
    char target[100], magic[6], version[2], owner_name[32], group_name[32], device[16];
    char prefix[155], padding[12];
} header;
_Static_assert(sizeof(header) == BLOCK, "a header is one block");

static uint64_t read_octal(const char *field, size_t width) {
    uint64_t value = 0;
    size_t at = 0;
    while (at < width && field[at] == ' ')
        at++;
    for (; at < width && field[at] >= '0' && field[at] <= '7'; at++)
        value = value * 8 + (uint64_t)(field[at] - '0');
    return value;
}

static uint64_t sum_of(const char *bytes, size_t length) {
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += (uint8_t)bytes[i];
    return sum;
}

static bool copy_name(char *to, ortet_span name) {
    size_t length = strnlen(name.data, name.length);
    if (length >= MAX_PATH)
        return false;
    memcpy(to, name.data, length);
    to[length] = 0;
    return true;
}

/* Records read "<length> <key>=<value>\n". */
static bool read_pax(archive_member *out, ortet_span records) {
    for (reader in = reader_of(records); in.left;) {
        size_t digits = 0, length = 0;
        for (; digits < in.left && digits < 9 && in.at[digits] >= '0' && in.at[digits] <= '9';
             digits++)
            length = length * 10 + (size_t)(in.at[digits] - '0');
        ortet_span record = reader_take(&in, length);
        const char *equals = memchr(record.data, '=', record.length);
        if (!equals || length < digits + 3 || equals < record.data + digits + 1 ||
            record.data[length - 1] != '\n')
            return false;
        ortet_span key = {record.data + digits + 1, (size_t)(equals - record.data) - digits - 1};
        ortet_span value = {equals + 1, length - (size_t)(equals - record.data) - 2};
        if ((span_equals(key, "path") && !copy_name(out->path, value)) ||
            (span_equals(key, "linkpath") && !copy_name(out->target, value)))
            return false;
    }
    return true;
}

static ortet_status describe(archive_member *out, const header *head, ortet_error *err) {
    if (!out->path[0]) {
        bool prefixed = !memcmp(head->magic, "ustar", sizeof head->magic) && head->prefix[0];
        (void)snprintf(out->path, sizeof out->path, "%.*s%s%.100s", prefixed ? 155 : 0,
                       head->prefix, prefixed ? "/" : "", head->name);
    }
    if (!out->target[0])
        (void)copy_name(out->target, (ortet_span){head->target, sizeof head->target});
    out->mode = (unsigned)read_octal(head->mode, sizeof head->mode) & 07777;
    out->modified =
        min_u64(read_octal(head->modified, sizeof head->modified), NEVER / SECOND) * SECOND;
    out->is_hard_link = head->type == '1';
    if (head->type == 0 || head->type == '0' || head->type == '1')
        out->type = INODE_FILE;
    else if (head->type == '2')
        out->type = INODE_LINK;
    else if (head->type == '5')
        out->type = INODE_FOLDER;
    else
        return FAIL(err, ORTET_INVALID, "%.200s in the archive is no file, folder or link",
                    out->path);
    return ORTET_OK;
}

ortet_status ortet__tar_next(archive_member *out, ortet_span *rest, ortet_error *err) {
    out->path[0] = out->target[0] = 0;
    out->type = 0;
    for (reader in = reader_of(*rest);;) {
        ortet_span block = reader_take(&in, BLOCK);
        if (in.failed)
            return FAIL(err, ORTET_INVALID, "the archive is cut short");
        const header *head = (const header *)block.data;
        uint64_t sum = sum_of(block.data, BLOCK);
        if (sum == 0)
            return ORTET_OK;
        sum += ' ' * sizeof head->checksum - sum_of(head->checksum, sizeof head->checksum);
        if (sum != read_octal(head->checksum, sizeof head->checksum) || (head->size[0] & 0x80))
            return FAIL(err, ORTET_INVALID, "the archive is damaged, or is not a plain tar file");
        ortet_span data = reader_take(&in, read_octal(head->size, sizeof head->size));
        (void)reader_take(&in, (BLOCK - data.length % BLOCK) % BLOCK);
        if (in.failed)
            return FAIL(err, ORTET_INVALID, "the archive is cut short");
        bool understood = true;
        if (head->type == 'x') {
            understood = read_pax(out, data);
        } else if (head->type == 'L' || head->type == 'K') {
            understood = copy_name(head->type == 'L' ? out->path : out->target, data);
        } else if (head->type != 'g') {
            out->data = data;
            *rest = (ortet_span){in.at, in.left};
            return describe(out, head, err);
        }
        if (!understood)
            return FAIL(err, ORTET_INVALID, "the archive has a malformed or overlong name");
    }
}
