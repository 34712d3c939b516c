#include "vfs/names.h"

#include "base/text.h"
#include "vfs/tree.h"

bool ortet__is_name(ortet_span name) {
    return name.length && name.length <= MAX_NAME && !memchr(name.data, '/', name.length) &&
           !memchr(name.data, 0, name.length) && !span_equals(name, ".") &&
           !span_equals(name, "..");
}

bool ortet__is_clean_path(ortet_span path) {
    if (path.length >= MAX_PATH)
        return false;
    for (size_t at = 0; path.length && at <= path.length; at++) {
        ortet_span name = {path.data + at, 0};
        for (; at < path.length && path.data[at] != '/'; at++)
            name.length++;
        if (!ortet__is_name(name))
            return false;
    }
    return true;
}

const char *ortet__path_below(const char *path, const char *folder) {
    size_t length = strlen(folder);
    if (!length)
        return *path ? path : NULL;
    return !strncmp(path, folder, length) && path[length] == '/' ? path + length + 1 : NULL;
}

bool ortet__link_stays_inside(const char *path, ortet_span target) {
    size_t depth = 0;
    for (; *path; path++)
        depth += *path == '/';
    if (!target.length || target.data[0] == '/')
        return false;
    for (; target.length; span_skip_any(&target, "/")) {
        ortet_span name = span_take_until(&target, "/");
        if (span_equals(name, "..") && !depth)
            return false;
        if (span_equals(name, ".."))
            depth--;
        else if (!span_equals(name, "."))
            depth = 0;
    }
    return true;
}
