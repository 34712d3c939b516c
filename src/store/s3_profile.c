#include "store/s3_profile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

#define BLANKS " \t\r"

enum { MOST_FILE_BYTES = 16 << 20 };

int ortet__s3_read_file(buffer *out, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC), failure = fd < 0 ? errno : 0;
    char piece[4096];
    for (ssize_t got; !failure && (got = read(fd, piece, sizeof piece));) {
        if (got > 0)
            ortet__buffer_add(out, piece, (size_t)got);
        else if (errno != EINTR)
            failure = errno;
        if (out->failed || out->length > MOST_FILE_BYTES)
            failure = out->failed ? ENOMEM : EFBIG;
    }
    if (fd >= 0)
        (void)close(fd);
    return failure;
}

static ortet_status read_shared_file(buffer *out, const char *variable, const char *usual,
                                     ortet_error *err) {
    const char *chosen = getenv(variable), *home = getenv("HOME");
    const char *given = chosen && *chosen ? chosen : usual;
    bool is_at_home = !strncmp(given, "~/", 2);
    if (is_at_home && !home)
        return ORTET_OK;
    buffer path = {0};
    ortet__buffer_format(&path, "%s%s", is_at_home ? home : "", given + is_at_home);
    int failure = path.failed ? ENOMEM : ortet__s3_read_file(out, path.data);
    ortet__buffer_free(&path);
    if (failure == ENOMEM)
        return FAIL_NOMEM(err);
    /* A service often keeps the $HOME of the user who started it, and may not look there. */
    if (failure && failure != ENOENT && failure != ENOTDIR && (failure != EACCES || given != usual))
        return FAIL_OS(err, failure, "cannot read the AWS profiles in %.300s", given);
    if (out->length && memchr(out->data, 0, out->length))
        return FAIL(err, ORTET_INVALID, "the AWS profiles in %.300s are not UTF-8 text", given);
    return ORTET_OK;
}

ortet_status ortet__s3_profile_open(s3_profile *out, const char *name, ortet_error *err) {
    *out = (s3_profile){.name = name};
    ortet_status status = read_shared_file(&out->credentials, "AWS_SHARED_CREDENTIALS_FILE",
                                           "~/.aws/credentials", err);
    return status ? status
                  : read_shared_file(&out->config, "AWS_CONFIG_FILE", "~/.aws/config", err);
}

void ortet__s3_profile_free(s3_profile *self) {
    FREE_BUFFERS(&self->credentials, &self->config);
}

/* A setting's place in a file: under the heading "[kind name]", and indented below "group =". Each
 * of `kind` and `group` may be empty. */
typedef struct setting_place {
    const char *kind;
    ortet_span name;
    const char *group, *key;
} setting_place;

static bool is_heading_of(ortet_span heading, const setting_place *place) {
    heading = span_trim(span_take_until(&heading, "]"), BLANKS);
    if (!*place->kind || span_equals(heading, "default"))
        return !ortet__span_compare(heading, place->name);
    return span_is_word(span_take_until(&heading, BLANKS), place->kind) &&
           !ortet__span_compare(span_trim(heading, BLANKS "\"'"), place->name);
}

static ortet_span without_comment(ortet_span line) {
    for (size_t i = 0; i < line.length; i++)
        if (strchr("#;", line.data[i]) && (!i || strchr(BLANKS, line.data[i - 1])))
            line.length = i;
    return line;
}

/* The last value that is given. Its data is NULL only if the file has no such heading. */
static ortet_span find_setting(const buffer *file, const setting_place *place) {
    ortet_span found = {0}, group = ortet_text("");
    size_t group_indent = 0;
    bool is_inside = false;
    for (ortet_span rest = ortet__without_bom(buffer_span(file)); rest.length;) {
        ortet_span whole = without_comment(span_take_line(&rest));
        ortet_span line = span_trim(whole, BLANKS);
        size_t indent = (size_t)(line.data - whole.data);
        if (span_skip(&line, "[")) {
            is_inside = is_heading_of(line, place);
            group = ortet_text("");
            found = is_inside && !found.data ? ortet_text("") : found;
        } else if (is_inside && line.length) {
            ortet_span key = span_trim(span_take_until(&line, "=:"), BLANKS);
            (void)(span_skip(&line, "=") || span_skip(&line, ":"));
            ortet_span value = span_trim(line, BLANKS);
            group = indent > group_indent ? group : ortet_text("");
            if (span_is_word(group, place->group) && span_is_word(key, place->key))
                found = value;
            if (!group.length && !value.length) {
                group = key;
                group_indent = indent;
            }
        }
    }
    return found;
}

static ortet_span find_in_profile(const s3_profile *self, const char *key) {
    ortet_span name = ortet_text(self->name);
    ortet_span first = find_setting(&self->credentials, &(setting_place){"", name, "", key});
    ortet_span second = find_setting(&self->config, &(setting_place){"profile", name, "", key});
    return first.length || !second.data ? first : second;
}

bool ortet__s3_profile_exists(const s3_profile *self) {
    return find_in_profile(self, "region").data;
}

ortet_span ortet__s3_profile_get(const s3_profile *self, const char *key) {
    ortet_span found = find_in_profile(self, key);
    return found.data ? found : ortet_text("");
}

ortet_span ortet__s3_profile_endpoint(const s3_profile *self) {
    setting_place place = {"services", ortet__s3_profile_get(self, "services"), "s3",
                           "endpoint_url"};
    ortet_span own = find_setting(&self->config, &place);
    return own.length ? own : ortet__s3_profile_get(self, "endpoint_url");
}
