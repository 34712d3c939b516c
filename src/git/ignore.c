#include "git/ignore.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/clock.h"
#include "base/text.h"
#include "vfs/tree.h"

typedef struct pattern {
    size_t start, end; /* its parts, in `text` */
    bool negates, needs_folder;
    bool is_anchored; /* else it has one part, for a name at any depth */
} pattern;

/* Spaces at the end count only after a backslash. */
static size_t trimmed_length(ortet_span line) {
    size_t length = 0;
    for (size_t at = 0; at < line.length; at++)
        if (line.data[at] == '\\' && at + 1 < line.length)
            length = ++at + 1;
        else if (line.data[at] != ' ')
            length = at + 1;
    return length;
}

static void add_line(ignore_rules *self, ortet_span line) {
    line.length -= line.length && line.data[line.length - 1] == '\r';
    line.length = trimmed_length(line);
    if (!line.length || *line.data == '#')
        return;
    pattern each = {.start = self->text.length,
                    .negates = *line.data == '!',
                    .needs_folder = line.data[line.length - 1] == '/'};
    const char *from = line.data + each.negates, *end = line.data + line.length - each.needs_folder;
    if (from >= end)
        return;
    each.is_anchored = memchr(from, '/', (size_t)(end - from)) != NULL;
    for (from += *from == '/'; from < end; from++)
        buffer_add_u8(&self->text, *from == '/' ? 0 : (uint8_t)*from);
    buffer_add_u8(&self->text, 0);
    each.end = self->text.length;
    ortet__buffer_add(&self->patterns, &each, sizeof each);
}

int ortet__ignore_add(ignore_rules *self, ortet_span file) {
    for (ortet_span rest = ortet__without_bom(file); rest.length;)
        add_line(self, span_take_line(&rest));
    return self->text.failed || self->patterns.failed ? ENOMEM : 0;
}

void ortet__ignore_free(ignore_rules *self) {
    FREE_BUFFERS(&self->text, &self->patterns);
}

static const char *next_name(const char *path) {
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : path + strlen(path);
}

static bool fits_name(const char *part, const char *path, uint64_t *effort) {
    char name[MAX_NAME + 1];
    size_t length = min_u64(strcspn(path, "/"), MAX_NAME);
    memcpy(name, path, length);
    name[length] = 0;
    *effort = time_until(*effort, 16 + strlen(part) * length / 8);
    return *effort && !fnmatch(part, name, 0);
}

/* A "**" takes as few names as it can, and only the last one met ever has to take more. At the end
 * of a pattern it needs at least one. */
static bool fits_path(const char *part, const char *end, const char *path, uint64_t *effort) {
    const char *again_part = NULL, *again_path = NULL;
    while (*path && *effort) {
        if (part < end && !strcmp(part, "**")) {
            part += sizeof "**";
            if (part == end)
                return true;
            again_part = part;
            again_path = path;
            --*effort;
        } else if (part < end && fits_name(part, path, effort)) {
            part += strlen(part) + 1;
            path = next_name(path);
        } else if (again_part) {
            part = again_part;
            path = again_path = next_name(again_path);
        } else {
            return false;
        }
    }
    return part == end && !*path;
}

ignore_verdict ortet__ignore_match(const ignore_rules *self, const char *path, bool is_folder,
                                   uint64_t *effort) {
    const char *name = base_name(ortet_text(path)).data;
    const pattern *patterns = (const pattern *)(const void *)self->patterns.data;
    for (size_t i = self->patterns.length / sizeof *patterns; i-- && *effort;) {
        const pattern *each = &patterns[i];
        const char *part = self->text.data + each->start;
        --*effort;
        if ((is_folder || !each->needs_folder) &&
            (each->is_anchored ? fits_path(part, self->text.data + each->end, path, effort)
                               : fits_name(part, name, effort)))
            return each->negates ? IGNORE_NO : IGNORE_YES;
    }
    return IGNORE_UNSAID;
}
