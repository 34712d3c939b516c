/* Headers that the host adds for one origin, and keeping their values from the guest. No message
 * made here repeats any part of a secret's entry, since a caller may have mixed its fields up. */
#include <errno.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "http/private.h"

/* Anything shorter is found all over ordinary text. */
enum { MIN_SECRET = 4, MIN_COOKIE = 8 };
/* From this length on, text that equals a secret is taken for its echo. Dates, regions and words
 * are shorter, and less will do for a value whose name says that it is a credential. */
enum { SURE_LENGTH = 12, SURE_CREDENTIAL_LENGTH = 8 };
enum { MAX_SECRET = 16 << 10, MASK_STEP = 64 << 10 };

typedef struct http_secret {
    http_url origin; /* whose text is not used */
    const char *name, *value;
} http_secret;

/* A secret's value or a part of it, to look for in what its origin sends. */
typedef struct echo {
    ortet_span text;
    const http_url *origin;
    bool is_short;
} echo;

struct http_credentials {
    arena memory;
    size_t count;
    http_secret *secrets;
    buffer masked; /* of echo, longest first */
    char *ca_file;
};

static bool names_credential(ortet_span name) {
    static const char *const words[] = {"auth", "key",    "token", "secret", "pass",
                                        "sess", "cookie", "sid",   "sign",   "credential"};
    for (; name.length; name = (ortet_span){name.data + 1, name.length - 1})
        for (size_t i = 0; i < COUNT_OF(words); i++)
            if (span_skip(&(ortet_span){name.data, name.length}, words[i]))
                return true;
    return false;
}

/* APIs want these beside their keys, and their values are the everyday text of responses. */
static bool names_format(ortet_span name) {
    return span_ends_with(name, "version") || span_is_word(name, "accept") ||
           span_is_word(name, "accept-language") || span_is_word(name, "content-type");
}

static void add_masked(http_credentials *self, const http_secret *secret, ortet_span text,
                       size_t least, bool is_credential) {
    size_t sure = is_credential ? SURE_CREDENTIAL_LENGTH : SURE_LENGTH;
    if (text.length >= least)
        ortet__buffer_add(&self->masked, &(echo){text, &secret->origin, text.length < sure},
                          sizeof(echo));
}

/* Servers also echo a token without its "Bearer", and a cookie's value without its name. */
static void list_masked(http_credentials *self, const http_secret *secret) {
    ortet_span name = ortet_text(secret->name), rest = ortet_text(secret->value);
    bool is_credential =
        names_credential(name) || span_skip(&(ortet_span){rest.data, rest.length}, "bearer ");
    if (!is_credential && names_format(name))
        return;
    add_masked(self, secret, rest, MIN_SECRET, is_credential);
    if (!span_is_word(name, "cookie")) {
        (void)span_take_until(&rest, " ");
        add_masked(self, secret, span_trim(rest, " "), is_credential ? MIN_SECRET : SURE_LENGTH,
                   is_credential);
        return;
    }
    do {
        ortet_span cookie = span_take_until(&rest, ";");
        is_credential = names_credential(span_take_until(&cookie, "="));
        (void)span_skip(&cookie, "=");
        add_masked(self, secret, span_trim(cookie, "\" "), MIN_COOKIE, is_credential);
    } while (span_skip(&rest, ";"));
}

/* If a secret that is part of another were masked first, the rest of the other would show. */
static int longest_first(const void *left, const void *right) {
    size_t a = ((const echo *)left)->text.length, b = ((const echo *)right)->text.length;
    return (a < b) - (a > b);
}

/* NULL for lack of memory. */
static const http_secret *add_secret(http_credentials *self, const http_url *origin,
                                     ortet_span name, ortet_span value) {
    http_secret *secret = &self->secrets[self->count++];
    *secret = (http_secret){*origin, ortet__arena_copy(&self->memory, name),
                            ortet__arena_copy(&self->memory, value)};
    if (!secret->name || !secret->value)
        return NULL;
    list_masked(self, secret);
    return secret;
}

static ortet_status read_secret(http_credentials *self, size_t index, const ortet_secret *theirs,
                                ortet_error *err) {
    ortet_secret given;
    ortet_status status = ortet__read_options(&given, sizeof given, theirs, "ortet_secret", err);
    if (status)
        return status;
    http_url origin;
    const char *problem = ortet__url_parse(&origin, ortet_text(given.origin), NULL);
    if (!problem && origin.text.length != origin.path_start + 1)
        problem = "it has a path or a query";
    if (FREE_BUFFERS(&origin.text))
        return FAIL_NOMEM(err);
    if (problem)
        return FAIL(err, ORTET_INVALID,
                    "secrets[%zu]: the origin must be like https://api.example.com, but %s", index,
                    problem);

    /* A key that was read from a file often comes with its BOM or its line's end. */
    ortet_span name = ortet_text(given.header);
    ortet_span value = span_trim(ortet__without_bom(ortet_text(given.value)), " \t\r\n");
    if (!ortet__http_is_token(name))
        problem = "the header's name is missing or malformed";
    else if (ortet__http_is_reserved(name))
        problem = "that header is set by Ortet itself";
    else if (ortet__http_has_secret(self, &origin, &name))
        problem = "an earlier secret has the same origin and header";
    else if (value.length < MIN_SECRET || value.length > MAX_SECRET)
        problem = "the value must have from 4 bytes to 16 KiB";
    else if (!ortet__http_is_header_value(value))
        problem = "the value has a line break or another control character";
    if (problem)
        return FAIL(err, ORTET_INVALID, "secrets[%zu]: %s", index, problem);
    return add_secret(self, &origin, name, value) ? ORTET_OK : FAIL_NOMEM(err);
}

/* libcurl reads the file only at the first https request, far from the mistake, and perhaps from
 * another working folder. */
static ortet_status read_ca_file(http_credentials *self, const char *path, ortet_error *err) {
    ortet_span content = {0};
    self->ca_file = realpath(path, NULL);
    int failure = self->ca_file ? ortet__map_file(&content, self->ca_file) : errno;
    if (failure)
        return FAIL_OS(err, failure, "cannot read ca_file %s", path);
    bool is_pem = content.length && span_holds(content, "CERTIFICATE-----");
    ortet__unmap_file(&content);
    return is_pem ? ORTET_OK
                  : FAIL(err, ORTET_INVALID, "ca_file %s holds no certificate in PEM form", path);
}

static ortet_status read_login(http_credentials *self, const http_login *login, ortet_error *err) {
    ortet_span name = ortet_text("Authorization");
    if (ortet__http_has_secret(self, login->url, &name))
        return ORTET_OK;
    if (login->header.length > MAX_SECRET || !ortet__http_is_header_value(login->header))
        return FAIL(err, ORTET_INVALID,
                    "registries: the token for %s is too long, or has a control character",
                    login->url->host);
    const http_secret *secret = add_secret(self, login->url, name, login->header);
    const char *password = ortet__arena_copy(&self->memory, login->password);
    if (!secret || !password)
        return FAIL_NOMEM(err);
    /* A shorter one would be found in packages, which masking would damage. */
    add_masked(self, secret, ortet_text(password), SURE_LENGTH, true);
    return ORTET_OK;
}

ortet_status ortet__http_credentials_new(http_credentials **out,
                                         const ortet_grants_options *options,
                                         const http_login *login, ortet_error *err) {
    *out = NULL;
    if (options->secret_count && !options->secrets)
        return FAIL(err, ORTET_INVALID, "secrets is NULL, but secret_count is not 0");
    http_credentials *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    ortet_status status = ORTET_OK;
    size_t count = options->secret_count + (login != NULL);
    if (!(self->secrets = ortet__arena_array(&self->memory, count, sizeof *self->secrets)))
        status = FAIL_NOMEM(err);
    for (size_t i = 0; !status && i < options->secret_count; i++)
        status = read_secret(self, i, options->secrets[i], err);
    if (!status && login)
        status = read_login(self, login, err);
    if (!status && self->masked.failed)
        status = FAIL_NOMEM(err);
    ortet__buffer_sort(&self->masked, sizeof(echo), longest_first);
    if (!status && options->ca_file)
        status = read_ca_file(self, options->ca_file, err);
    if (status)
        ortet__http_credentials_free(self);
    else
        *out = self;
    return status;
}

void ortet__http_credentials_free(http_credentials *self) {
    if (!self)
        return;
    ortet__arena_free(&self->memory);
    ortet__buffer_free(&self->masked);
    free(self->ca_file);
    free(self);
}

const char *ortet__http_ca_file(const http_credentials *self) {
    return self ? self->ca_file : NULL;
}

bool ortet__http_has_secret(const http_credentials *self, const http_url *url,
                            const ortet_span *name) {
    for (size_t i = 0; self && i < self->count; i++)
        if (url_same_origin(&self->secrets[i].origin, url) &&
            (!name || ortet__http_same_name(*name, self->secrets[i].name)))
            return true;
    return false;
}

void ortet__http_add_secrets(buffer *lines, const http_credentials *self, const http_url *url) {
    for (size_t i = 0; self && i < self->count; i++) {
        const http_secret *secret = &self->secrets[i];
        if (url_same_origin(&secret->origin, url))
            ortet__buffer_format(lines, "%s: %s%c", secret->name, secret->value, 0);
    }
}

/* ---- Masking. */

/* Takes `prefix`, the two hex digits of `byte`, and `suffix`. */
static bool skip_hex(ortet_span *rest, const char *prefix, uint8_t byte, const char *suffix) {
    const char digits[] = {HEX_DIGITS[byte >> 4], HEX_DIGITS[byte & 15], 0};
    ortet_span after = *rest;
    if (!span_skip(&after, prefix) || !span_skip(&after, digits) || !span_skip(&after, suffix))
        return false;
    *rest = after;
    return true;
}

/* Takes one byte as itself, or as URLs, forms, JSON and HTML escape it. */
static bool skip_spelling(ortet_span *rest, char wanted) {
    if (!rest->length)
        return false;
    uint8_t byte = (uint8_t)wanted;
    char first = rest->data[0];
    if ((first == '%' && skip_hex(rest, "%", byte, "")) ||
        (first == '\\' && skip_hex(rest, "\\u00", byte, "")) ||
        (first == '&' && skip_hex(rest, "&#x", byte, ";")))
        return true;
    size_t length = 0;
    if (rest->length > 1 && first == '\\' && rest->data[1] == wanted && strchr("/\\\"", wanted))
        length = 2;
    else if (first == wanted || (wanted == ' ' && first == '+'))
        length = 1;
    return span_take(rest, length).length > 0;
}

/* How many bytes at the start of `text` spell `secret`, or 0. */
static size_t spelled_length(ortet_span text, ortet_span secret) {
    if (text.length >= secret.length && memcmp(text.data, secret.data, secret.length) == 0)
        return secret.length;
    ortet_span rest = text;
    for (size_t i = 0; i < secret.length; i++)
        if (!skip_spelling(&rest, secret.data[i]))
            return 0;
    return text.length - rest.length;
}

/* Masks the secret at the start of `text` if it is there in UTF-16 or UTF-32, which a guest's
 * library decodes as readily. In either byte order its characters lie `width` bytes apart. */
static size_t mask_wide(char *text, size_t length, ortet_span secret, size_t width) {
    size_t spread = (secret.length - 1) * width + 1;
    for (size_t at = 0; at < spread; at++)
        if (at == length || text[at] != (at % width ? 0 : secret.data[at / width]))
            return 0;
    for (size_t at = 0; at < spread; at += width)
        text[at] = '*';
    return spread;
}

static size_t mask_one(char *text, size_t length, ortet_span secret) {
    size_t found = spelled_length((ortet_span){text, length}, secret);
    memset(text, '*', found);
    for (size_t width = 2; !found && width <= 4; width *= 2)
        found = mask_wide(text, length, secret, width);
    return found;
}

/* Masks the echoes that start from progress->at up to `stop`, and moves that on. */
static void mask_until(buffer *text, mask_progress *progress, size_t stop, const echo *secret) {
    bool may_start[256] = {['%'] = true, ['\\'] = true, ['&'] = true};
    may_start[(uint8_t)secret->text.data[0]] = true;
    char *data = text->data;
    size_t at = progress->at;
    while (at < stop) {
        size_t found =
            may_start[(uint8_t)data[at]] ? mask_one(data + at, text->length - at, secret->text) : 0;
        progress->met_short |= found && secret->is_short;
        at += found ? found : 1;
    }
    progress->at = at;
}

bool ortet__http_mask_some(const http_credentials *self, const http_url *url, buffer *text,
                           mask_progress *progress) {
    size_t budget = MASK_STEP;
    for (const echo *secret; self && (secret = ITEM_AT(echo, &self->masked, progress->secret));
         progress->secret++) {
        if (url && !url_same_origin(secret->origin, url))
            continue;
        progress->at = max_u64(progress->at, progress->start);
        size_t step = min_u64(budget, time_until(text->length, progress->at));
        mask_until(text, progress, progress->at + step, secret);
        if (progress->at < text->length)
            return false;
        progress->at = 0;
        budget -= step;
    }
    return true;
}

bool ortet__http_mask(const http_credentials *self, const http_url *url, buffer *text,
                      size_t start) {
    mask_progress progress = {.start = start};
    while (!ortet__http_mask_some(self, url, text, &progress)) {
    }
    return !progress.met_short;
}
