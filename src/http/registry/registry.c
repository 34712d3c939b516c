/* Reading a grant of registries, and telling which URLs it covers. */
#include <stdlib.h>

#include "base/text.h"
#include "base/value.h"
#include "base/word_list.h"
#include "http/registry/private.h"

enum { MOST_REGISTRIES = 32 };

static const struct {
    const char *key, *installer;
} kinds[REGISTRY_KINDS] = {[REGISTRY_PYPI] = {"pypi", "pip"}, [REGISTRY_NPM] = {"npm", "npm"}};

/* ---- Reading. */

typedef struct reading {
    const ortet_grants_options *options;
    registry **end;
    size_t count;
    ortet_error *err;

    registry_kind kind;
    bool is_hosts; /* the URL is from the host's settings, which have its login too */
    buffer ca_file;
} reading;

/* Adds the URL to `bare` without its user and password, and with a slash at its end. */
static void split_login(buffer *bare, registry_login *login, ortet_span url) {
    ortet_span rest = url;
    (void)span_take_until(&rest, "/");
    (void)span_skip(&rest, "//");
    ortet__buffer_add(bare, url.data, url.length - rest.length);
    ortet_span authority = span_take_until(&(ortet_span){rest.data, rest.length}, "/?#");
    const char *at = memrchr(authority.data, '@', authority.length);
    if (at) {
        const ortet_span nul = {"", 1}; /* stays escaped, since it would end the text */
        ortet_span account = {rest.data, (size_t)(at - rest.data)};
        rest = (ortet_span){at + 1, rest.length - account.length - 1};
        ortet__add_unescaped(&login->user, span_take_until(&account, ":"), nul);
        (void)span_skip(&account, ":");
        ortet__add_unescaped(&login->password, account, nul);
    }
    ortet__buffer_add(bare, rest.data, rest.length);
    buffer_add_text(bare, rest.length && rest.data[rest.length - 1] == '/' ? "" : "/");
}

static void add_basic_header(registry_login *login) {
    buffer pair = {0};
    ortet__buffer_format(&pair, "%s:%s", buffer_span(&login->user).data,
                         buffer_span(&login->password).data);
    buffer_add_text(&login->header, "Basic ");
    ortet__add_base64(&login->header, buffer_span(&pair));
    login->header.failed |= FREE_BUFFERS(&pair);
}

static ortet_status make_credentials(registry *made, registry_login *login, const reading *self) {
    if (self->is_hosts && !login->user.length && !login->password.length)
        ortet__host_login(login, self->kind, &made->url);
    if (login->user.length || login->password.length)
        add_basic_header(login);
    if (login->user.failed || login->password.failed || login->header.failed)
        return FAIL_NOMEM(self->err);
    ortet_grants_options options = *self->options;
    if (!options.ca_file && self->ca_file.length)
        options.ca_file = self->ca_file.data;
    /* Where there is no password, the user's name is a token. */
    const http_login extra = {
        &made->url, buffer_span(&login->header),
        buffer_span(login->password.length ? &login->password : &login->user)};
    return ortet__http_credentials_new(&made->credentials, &options,
                                       login->header.length ? &extra : NULL, self->err);
}

static ortet_status add_registry(reading *self, ortet_span url) {
    if (++self->count > MOST_REGISTRIES)
        return FAIL(self->err, ORTET_LIMIT, "at most %d registries may be granted",
                    MOST_REGISTRIES);
    registry *made = *self->end = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NOMEM(self->err);
    self->end = &made->next;
    made->kind = self->kind;
    buffer bare = {0};
    registry_login login = {0};
    split_login(&bare, &login, span_trim(ortet__without_bom(url), BLANKS));
    const char *problem = ortet__url_parse(&made->url, buffer_span(&bare), NULL);
    if (!problem && made->url.path_end != made->url.text.length)
        problem = "it has a query";
    if (!problem && made->url.text.data[made->url.path_end - 1] != '/')
        problem = "it has a fragment";
    ortet_status status;
    if (bare.failed || made->url.text.failed)
        status = FAIL_NOMEM(self->err);
    else if (problem)
        status =
            FAIL(self->err, ORTET_INVALID, "registries: the URL for %s%s is refused: %s",
                 kinds[self->kind].key, self->is_hosts ? " in the host's settings" : "", problem);
    else
        status = make_credentials(made, &login, self);
    FREE_BUFFERS(&bare, &login.user, &login.password, &login.header);
    return status;
}

static ortet_status add_hosts_own(reading *self) {
    buffer urls = {0};
    ortet_status status = ORTET_OK;
    if (!ortet__host_registries(&urls, &self->ca_file, self->kind))
        status = FAIL(self->err, ORTET_INVALID,
                      "registries: the host's settings for %s are not UTF-8 text",
                      kinds[self->kind].installer);
    if (urls.failed || self->ca_file.failed)
        status = FAIL_NOMEM(self->err);
    self->is_hosts = true;
    for (ortet_span rest = buffer_span(&urls); !status && (rest = span_trim(rest, BLANKS)).length;)
        status = add_registry(self, span_take_until(&rest, BLANKS));
    self->is_hosts = false;
    FREE_BUFFERS(&urls, &self->ca_file);
    return status;
}

static ortet_status add_one(reading *self, const ortet_value *given) {
    if (given->type == ORTET_STRING)
        return add_registry(self, value_span(given));
    if (given->type == ORTET_BOOL || given->type == ORTET_NONE)
        return given->type == ORTET_BOOL && given->as.boolean ? add_hosts_own(self) : ORTET_OK;
    return FAIL(self->err, ORTET_INVALID,
                "registries: %s takes a URL, true for the host's own, or a list of those",
                kinds[self->kind].key);
}

static ortet_status add_kind(reading *self, const ortet_value *key, const ortet_value *given) {
    for (self->kind = 0; self->kind < REGISTRY_KINDS; self->kind++)
        if (key->type == ORTET_STRING && span_equals(value_span(key), kinds[self->kind].key))
            break;
    if (self->kind == REGISTRY_KINDS)
        return FAIL(self->err, ORTET_INVALID, "registries: the keys are \"pypi\" and \"npm\"");
    if (given->type != ORTET_LIST)
        return add_one(self, given);
    ortet_status status = ORTET_OK;
    for (size_t i = 0; i < given->length && !status; i++)
        status = add_one(self, &given->as.items[i]);
    return status;
}

static ortet_status add_all(reading *self, const ortet_value *given) {
    ortet_status status = ORTET_OK;
    if (given->type != ORTET_MAP && given->type != ORTET_BOOL)
        return FAIL(self->err, ORTET_INVALID,
                    "registries must be true, or a map such as {\"pypi\": URL}");
    for (size_t i = 0; given->type == ORTET_MAP && i < given->length && !status; i++)
        status = add_kind(self, &given->as.items[2 * i], &given->as.items[2 * i + 1]);
    for (self->kind = 0; given->type == ORTET_BOOL && self->kind < REGISTRY_KINDS && !status;
         self->kind++)
        status = add_one(self, given);
    return status;
}

ortet_status ortet__registries_new(registry **out, const ortet_grants_options *options,
                                   ortet_error *err) {
    *out = NULL;
    if (!options->registries)
        return ORTET_OK;
    ortet_value *given = NULL;
    ortet_status status = ortet__value_copy(&given, options->registries, "registries", err);
    if (!status)
        status = add_all(&(reading){.options = options, .end = out, .err = err}, given);
    ortet_value_free(given);
    if (status) {
        ortet__registries_free(*out);
        *out = NULL;
    }
    return status;
}

void ortet__registries_free(registry *list) {
    for (registry *next; list; list = next) {
        next = list->next;
        url_free(&list->url);
        ortet__http_credentials_free(list->credentials);
        free(list);
    }
}

/* ---- Telling. */

void ortet__registries_write(buffer *out, const registry *list) {
    ortet__wire_head(out, ORTET_WIRE_MAP, REGISTRY_KINDS);
    for (registry_kind kind = 0; kind < REGISTRY_KINDS; kind++) {
        buffer urls = {0};
        for (const registry *each = list; each; each = each->next)
            if (each->kind == kind)
                buffer_add_word(&urls, each->url.text.data);
        ortet__wire_string(out, kinds[kind].key);
        ortet__wire_words(out, &urls);
        ortet__buffer_free(&urls);
    }
}

void ortet__registries_describe(buffer *out, const registry *list) {
    for (const registry *each = list; each; each = each->next)
        ortet__buffer_format(out, "%s%s can read %s and the files that it lists.",
                             each == list ? "" : " ", kinds[each->kind].installer,
                             each->url.text.data);
}

/* ---- Applying. */

/* A query is how a server is most often made to redirect to anywhere. */
bool ortet__registry_holds(const registry *self, const http_url *url) {
    return url->path_end == url->text.length &&
           !strncmp(url->text.data, self->url.text.data, self->url.text.length);
}

/* A Python index may also serve pages that anyone has uploaded, but not in a project's place. */
static bool is_page(const registry *self, const http_url *url) {
    const char *slash = strchr(url->text.data + self->url.text.length, '/');
    return self->kind == REGISTRY_NPM || !slash || !slash[1];
}

registry_pass ortet__registry_pass(const http_access *access, const http_url *url) {
    const registry *nearest = NULL;
    for (const registry *each = access->registries; each; each = each->next)
        if (ortet__registry_holds(each, url) &&
            (!nearest || each->url.text.length > nearest->url.text.length))
            nearest = each;
    if (nearest)
        return (registry_pass){
            .from = nearest, .is_page = is_page(nearest, url), .may_be_private = true};
    return ortet__registry_link(access->links, url);
}
