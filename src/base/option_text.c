/* Durations, sizes and mounts as users write them on a command line. */
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/status.h"

typedef struct unit {
    const char *names[4];
    double scale;
} unit;

static const unit durations[] = {
    {{"", "s", "sec"}, 1}, {{"ms"}, 1e-3}, {{"m", "min"}, 60}, {{"h"}, 3600}, {{NULL}, 0},
};

static const unit sizes[] = {
    {{"", "b"}, 1},
    {{"k", "kb", "kib"}, 0x1p10},
    {{"m", "mb", "mib"}, 0x1p20},
    {{"g", "gb", "gib"}, 0x1p30},
    {{NULL}, 0},
};

/* A decimal number and a unit. Anything else gives 0, which no caller accepts. */
static ortet_status read_quantity(double *out, const char *text, const unit *units,
                                  ortet_error *err) {
    *out = 0;
    if (!text)
        return FAIL(err, ORTET_INVALID, "the text is NULL");
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* the host's may want a decimal comma */
    if (!plain)
        return FAIL_NOMEM(err);
    char *rest;
    double number = strtod_l(text, &rest, plain);
    /* It also reads "inf", "nan" and hex. */
    bool is_decimal = strspn(text, "0123456789.eE+-") >= (size_t)(rest - text);
    rest += *rest == ' ';
    for (; is_decimal && units->scale > 0; units++)
        for (const char *const *name = units->names; *name; name++)
            if (strcasecmp_l(rest, *name, plain) == 0)
                *out = number * units->scale;
    freelocale(plain);
    return ORTET_OK;
}

static ortet_status refuse(ortet_error *err, const char *option, const char *wanted,
                           const char *text) {
    return FAIL(err, ORTET_INVALID, "%s takes %s, not '%s'", option ? option : "it", wanted, text);
}

ortet_status ortet_parse_duration(double *seconds, const char *option, const char *text,
                                  ortet_error *err) {
    ortet_status status = read_quantity(seconds, text, durations, err);
    if (status || (*seconds > 0 && isfinite(*seconds)))
        return status;
    *seconds = 0;
    return refuse(err, option, "a time above 0, such as 500ms, 5s, 2m or 1h", text);
}

ortet_status ortet_parse_size(uint64_t *bytes, const char *option, const char *text,
                              ortet_error *err) {
    double size;
    ortet_status status = read_quantity(&size, text, sizes, err);
    *bytes = size >= 1 && size < 0x1p63 ? (uint64_t)size : 0;
    if (status || *bytes)
        return status;
    return refuse(err, option, "a size above 0, such as 4096, 64K, 256M or 1G", text);
}

/* Read from the right, so that the host's path may hold colons. */
ortet_status ortet_parse_mount(ortet_mount *out, const char *option, char *text, ortet_error *err) {
    static const char *const modes[] = {[ORTET_MOUNT_READ_ONLY] = ":ro",
                                        [ORTET_MOUNT_WRITABLE] = ":rw",
                                        [ORTET_MOUNT_OVERLAY] = ":overlay"};
    if (!text)
        return FAIL(err, ORTET_INVALID, "the text is NULL");
    ortet_mount_mode mode = ORTET_MOUNT_READ_ONLY;
    char *end = text + strlen(text), *colon = strrchr(text, ':');
    for (size_t i = 0; colon && i < COUNT_OF(modes); i++) {
        if (strcasecmp(colon, modes[i]) == 0) {
            mode = (ortet_mount_mode)i;
            end = colon;
        }
    }
    colon = memrchr(text, ':', (size_t)(end - text));
    const char *earlier = colon ? memrchr(text, ':', (size_t)(colon - text)) : NULL;
    bool has_unknown_mode = earlier && earlier[1] == '/' && colon[1] != '/';
    if (!colon || colon == text || colon + 1 == end || has_unknown_mode)
        return refuse(err, option, "HOST:GUEST, and then :ro, :rw or :overlay", text);
    *colon = *end = '\0';
    /* Field by field, since the caller's struct may be shorter than a later release's. */
    out->host_path = text;
    out->guest_path = colon + 1;
    out->mode = mode;
    return ORTET_OK;
}
