#include "vfs/tar.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"

enum { BLOCK = 512 };

typedef struct header {
    char name[100], mode[8], owner[8], group[8], size[12], modified[12], checksum[8], type;
    char target[100], magic[6], version[2], owner_name[32], group_name[32], device[16];
    char prefix[155], padding[12];
} header;
_Static_assert(sizeof(header) == BLOCK, "a header is one block");

/* Octal or, as GNU tar stores large ones, binary. A negative one is 0. */
static uint64_t read_number(const char *field, size_t width) {
    uint64_t value = 0;
    size_t at = 0;
    if (field[0] & 0x80) {
        for (at = 1; at < width && !(field[0] & 0x40); at++)
            value = value >> 56 ? UINT64_MAX : value << 8 | (uint8_t)field[at];
        return value;
    }
    while (at < width && field[at] == ' ')
        at++;
    for (; at < width && field[at] >= '0' && field[at] <= '7'; at++)
        value = value * 8 + (uint64_t)(field[at] - '0');
    return value;
}

/* A decimal that may have a fraction, times `unit`. A negative one is 0. */
static uint64_t read_decimal(ortet_span text, uint64_t unit) {
    uint64_t value = 0, most = (NEVER - 1) / unit;
    size_t at = 0;
    for (; at < text.length && text.data[at] >= '0' && text.data[at] <= '9'; at++)
        value = value > most / 10
                    ? most
                    : min_u64(time_add(value * 10, (uint64_t)(text.data[at] - '0')), most);
    value *= unit;
    if (at < text.length && text.data[at] == '.')
        for (at++; at < text.length && text.data[at] >= '0' && text.data[at] <= '9'; at++)
            value = time_add(value, (unit /= 10) * (uint64_t)(text.data[at] - '0'));
    return min_u64(value, NEVER - 1);
}

static size_t padding_of(uint64_t size) {
    return (BLOCK - size % BLOCK) % BLOCK;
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

/* What pax records say of the member that follows them, besides its names. NEVER if nothing. */
typedef struct overrides {
    uint64_t size, modified;
    bool is_sparse;
} overrides;

/* Records read "<length> <key>=<value>\n". */
static bool read_pax(archive_member *out, overrides *said, ortet_span records) {
    for (reader in = reader_of(records); in.left;) {
        ortet_span value = reader_take(&in, read_decimal((ortet_span){in.at, in.left}, 1));
        span_skip_any(&value, "0123456789");
        bool has_length = span_skip(&value, " ");
        ortet_span key = span_take_until(&value, "=");
        if (!has_length || !span_skip(&value, "=") || !span_drop_end(&value, "\n"))
            return false;
        /* An empty value leaves the matter to the header. */
        if (span_equals(key, "size"))
            said->size = value.length ? read_decimal(value, 1) : NEVER;
        if (span_equals(key, "mtime"))
            said->modified = value.length ? read_decimal(value, SECOND) : NEVER;
        said->is_sparse |= key.length > 10 && !memcmp(key.data, "GNU.sparse", 10);
        if ((span_equals(key, "path") && !copy_name(out->path, value)) ||
            (span_equals(key, "linkpath") && !copy_name(out->target, value)))
            return false;
    }
    return true;
}

static ortet_status describe(archive_member *out, const header *head, overrides said,
                             ortet_error *err) {
    if (!out->path[0]) {
        bool prefixed = !memcmp(head->magic, "ustar", sizeof head->magic) && head->prefix[0];
        (void)snprintf(out->path, sizeof out->path, "%.*s%s%.100s", prefixed ? 155 : 0,
                       head->prefix, prefixed ? "/" : "", head->name);
    }
    if (!out->target[0])
        (void)copy_name(out->target, (ortet_span){head->target, sizeof head->target});
    out->mode = (unsigned)read_number(head->mode, sizeof head->mode) & 07777;
    uint64_t seconds = read_number(head->modified, sizeof head->modified);
    out->modified =
        said.modified == NEVER ? min_u64(seconds, NEVER / SECOND) * SECOND : said.modified;
    out->is_hard_link = head->type == '1';
    if (said.is_sparse || head->type == 'S')
        return FAIL(err, ORTET_INVALID, "%.200s in the archive is sparse; make it without --sparse",
                    out->path);
    /* The oldest archives mark a folder only by a slash. */
    const char *slash = strrchr(out->path, '/');
    if (head->type == 0 || head->type == '0' || head->type == '7')
        out->type = slash && !slash[1] ? INODE_FOLDER : INODE_FILE;
    else if (out->is_hard_link)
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

/* No data follows a folder or a link, whatever size it states. */
static bool has_data(const header *head, const archive_member *member) {
    return head->type == '0' || head->type == '7' || (!head->type && member->type == INODE_FILE);
}

static uint64_t checksum_of(const header *head) {
    return sum_of((const char *)head, BLOCK) + ' ' * sizeof head->checksum -
           sum_of(head->checksum, sizeof head->checksum);
}

static ortet_status cut_short(archive_member *out, uint64_t missing, ortet_error *err) {
    out->missing = missing;
    return FAIL(err, ORTET_INVALID, "the archive is cut short, or is not a tar file");
}

ortet_status ortet__tar_next(archive_member *out, ortet_span *rest, ortet_error *err) {
    enum { MOST_EXTENSIONS = 8 };
    overrides said = {NEVER, NEVER, false};
    out->path[0] = out->target[0] = 0;
    out->type = 0;
    out->missing = 0;
    reader in = reader_of(*rest);
    for (int extensions = 0; extensions < MOST_EXTENSIONS; extensions++) {
        if (in.left < BLOCK)
            return cut_short(out, BLOCK - in.left, err);
        const header *head = (const header *)reader_take(&in, BLOCK).data;
        if (!sum_of((const char *)head, BLOCK))
            return ORTET_OK;
        if (checksum_of(head) != read_number(head->checksum, sizeof head->checksum))
            break;
        bool is_extension = head->type && strchr("xgLK", head->type);
        uint64_t size = is_extension || said.size == NEVER
                            ? read_number(head->size, sizeof head->size)
                            : said.size;
        ortet_status status = is_extension ? ORTET_OK : describe(out, head, said, err);
        if (!is_extension && !has_data(head, out))
            size = 0;
        uint64_t padded = time_add(size, padding_of(size));
        if (status || padded > in.left)
            return status ? status : cut_short(out, padded - in.left, err);
        out->data = (ortet_span){reader_take(&in, padded).data, size};
        if (!is_extension) {
            *rest = (ortet_span){in.at, in.left};
            return ORTET_OK;
        }
        if (head->type == 'x'
                ? !read_pax(out, &said, out->data)
                : head->type != 'g' &&
                      !copy_name(head->type == 'L' ? out->path : out->target, out->data))
            return FAIL(err, ORTET_INVALID, "the archive has a malformed or overlong name");
    }
    return FAIL(err, ORTET_INVALID, "the archive is damaged, or is not a tar file");
}

/* ---- Writing. */

static void add_zeros(buffer *out, size_t count) {
    char *to = ortet__buffer_extend(out, count);
    if (to)
        memset(to, 0, count);
}

void ortet__tar_add_padding(buffer *out, uint64_t size) {
    add_zeros(out, padding_of(size));
}

void ortet__tar_add_end(buffer *out) {
    add_zeros(out, (size_t)2 * BLOCK);
}

/* A record's length counts its own digits. */
static void add_record(buffer *out, const char *key, const char *value) {
    size_t rest = strlen(key) + strlen(value) + strlen(" =\n"), length = rest + 1;
    for (size_t bound = 10; length >= bound; bound *= 10)
        length++;
    ortet__buffer_format(out, "%zu %s=%s\n", length, key, value);
}

/* False if it does not fit, and was written as 0. */
static bool write_number(char *field, size_t width, uint64_t value) {
    bool fits = !(value >> 3 * (width - 1));
    field[--width] = 0;
    for (value = fits ? value : 0; width; value /= 8)
        field[--width] = (char)('0' + value % 8);
    return fits;
}

static void write_name(char *field, size_t width, buffer *records, const char *key,
                       const char *name) {
    ortet_span text = ortet_text(name);
    memcpy(field, name, min_u64(text.length, width));
    if (text.length <= width)
        return;
    if (ortet__utf8_prefix(text, false) < text.length)
        add_record(records, "hdrcharset", "BINARY");
    add_record(records, key, name);
}

static void add_block(buffer *out, header head) {
    memcpy(head.magic, "ustar", sizeof head.magic);
    memset(head.version, '0', sizeof head.version);
    (void)write_number(head.owner, sizeof head.owner, 0);
    (void)write_number(head.group, sizeof head.group, 0);
    (void)write_number(head.checksum, sizeof head.checksum, checksum_of(&head));
    ortet__buffer_add(out, &head, sizeof head);
}

void ortet__tar_add_header(buffer *out, const archive_member *member, uint64_t size) {
    static const char types[] = {[INODE_FILE] = '0', [INODE_FOLDER] = '5', [INODE_LINK] = '2'};
    header head = {.type = types[member->type]};
    if (member->is_hard_link)
        head.type = '1';
    buffer records = {0};
    char text[MAX_PATH + 1];
    (void)snprintf(text, sizeof text, "%s%s", member->path, head.type == '5' ? "/" : "");
    write_name(head.name, sizeof head.name, &records, "path", text);
    write_name(head.target, sizeof head.target, &records, "linkpath", member->target);
    (void)write_number(head.mode, sizeof head.mode, member->mode);
    (void)snprintf(text, sizeof text, "%" PRIu64, size);
    if (!write_number(head.size, sizeof head.size, size))
        add_record(&records, "size", text);
    uint64_t seconds = member->modified / SECOND, fraction = member->modified % SECOND;
    (void)snprintf(text, sizeof text, "%" PRIu64 ".%09" PRIu64, seconds, fraction);
    if (!write_number(head.modified, sizeof head.modified, seconds) || fraction)
        add_record(&records, "mtime", text);
    if (records.length) {
        header extension = {.name = "PaxHeader", .mode = "0000644", .modified = "0", .type = 'x'};
        (void)write_number(extension.size, sizeof extension.size, records.length);
        add_block(out, extension);
        ortet__buffer_add(out, records.data, records.length);
        ortet__tar_add_padding(out, records.length);
    }
    out->failed |= FREE_BUFFERS(&records);
    add_block(out, head);
}
