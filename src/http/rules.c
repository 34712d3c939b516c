/* The "http" section of a policy: which methods may go to which URLs, and how much they carry. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/wording.h"
#include "http/private.h"

enum { DEFAULT_BODY_BYTES = 64 << 20, MAX_METHODS = 32, MAX_SHOWN_RULES = 20, MAX_SHOWN = 200 };

typedef struct http_rule {
    http_url pattern;
    buffer methods; /* "GET,POST"; empty for any */
} http_rule;

struct http_rules {
    http_limits limits;
    size_t count;
    http_rule *allow;
};

/* The arguments of "%.*s" for the start of a policy's text. */
#define SHOWN(span) (int)ortet__utf8_cut(span, MAX_SHOWN).length, (span).data

/* ---- Reading. */

static ortet_status add_method(http_rule *rule, ortet_span text, size_t index, const char *place,
                               ortet_error *err) {
    http_method method;
    if (!ortet__http_method_parse(&method, text))
        return FAIL(err, ORTET_BAD_POLICY, "%s: \"%.*s\" is not a method, such as GET", place,
                    SHOWN(text));
    if (strcmp(method.text, "CONNECT") == 0)
        return FAIL(err, ORTET_BAD_POLICY, "%s: CONNECT cannot be allowed", place);
    if (index >= MAX_METHODS)
        return FAIL(err, ORTET_BAD_POLICY, "%s: more than %d methods", place, MAX_METHODS);
    ortet__buffer_format(&rule->methods, "%s%s", index ? "," : "", method.text);
    return rule->methods.failed ? FAIL_NOMEM(err) : ORTET_OK;
}

static ortet_status read_pattern(http_rule *rule, ortet_span text, const char *place,
                                 ortet_error *err) {
    const char *problem = ortet__url_parse_pattern(&rule->pattern, text);
    if (rule->pattern.text.failed)
        return FAIL_NOMEM(err);
    if (!problem)
        return ORTET_OK;
    if (memchr(text.data, '@', text.length)) /* It may hold a password. */
        return FAIL(err, ORTET_BAD_POLICY, "%s: not a URL pattern: %s", place, problem);
    return FAIL(err, ORTET_BAD_POLICY, "%s: \"%.*s\" is not a URL pattern: %s", place, SHOWN(text),
                problem);
}

/* "https://...", or "GET,POST https://...". */
static ortet_status read_text_rule(http_rule *rule, ortet_span text, const char *place,
                                   ortet_error *err) {
    text = span_trim(text, " \t\r\n");
    ortet_span rest = text, methods = span_take_until(&rest, ":/");
    while (methods.length && methods.data[methods.length - 1] != ' ')
        methods.length--;
    ortet_span pattern = {text.data + methods.length, text.length - methods.length};
    for (size_t i = 0; methods.length; i++) {
        ortet_span method = span_trim(span_take_until(&methods, ","), " ");
        ortet_status status = add_method(rule, method, i, place, err);
        if (status)
            return status;
        (void)span_skip(&methods, ",");
    }
    return read_pattern(rule, pattern, place, err);
}

static ortet_status read_map_rule(http_rule *rule, const ortet_value *map, const char *place,
                                  ortet_error *err) {
    static const char *const keys[] = {"url", "methods", NULL};
    ortet_status status = ortet__check_policy_keys(
        map, place, keys, "unknown key; the keys are url and methods", err);
    if (status)
        return status;
    char inner[96];
    const ortet_value *methods = ortet_value_get(map, "methods");
    if (methods && (methods->type != ORTET_LIST || !methods->length))
        return FAIL(err, ORTET_BAD_POLICY, "%s.methods: must be a list of one or more methods",
                    place);
    for (size_t i = 0; methods && i < methods->length; i++) {
        const ortet_value *method = &methods->as.items[i];
        (void)snprintf(inner, sizeof inner, "%s.methods[%zu]", place, i);
        if (method->type != ORTET_STRING)
            return FAIL(err, ORTET_BAD_POLICY, "%s: must be a string", inner);
        if ((status = add_method(rule, value_span(method), i, inner, err)))
            return status;
    }
    (void)snprintf(inner, sizeof inner, "%s.url", place);
    if (!value_field(map, "url", ORTET_STRING))
        return FAIL(err, ORTET_BAD_POLICY, "%s: must be a URL pattern", inner);
    return read_pattern(rule, span_trim(value_text(map, "url"), " \t\r\n"), inner, err);
}

static ortet_status read_size(size_t *out, const ortet_value *section, const char *key,
                              ortet_error *err) {
    const ortet_value *given = ortet_value_get(section, key);
    if (given && (given->type != ORTET_INT || given->as.integer < 0 ||
                  given->as.integer > ORTET_VALUE_MAX_BYTES))
        return FAIL(err, ORTET_BAD_POLICY, "http.%s: must be a whole number from 0 to %u", key,
                    ORTET_VALUE_MAX_BYTES);
    *out = given ? (size_t)given->as.integer : DEFAULT_BODY_BYTES;
    return ORTET_OK;
}

static ortet_status read_section(http_rules *self, const ortet_value *section, ortet_error *err) {
    static const char *const keys[] = {"allow", "max_request_bytes", "max_response_bytes", NULL};
    if (!section || section->type != ORTET_MAP)
        return FAIL(err, ORTET_BAD_POLICY,
                    "http: must be a map, such as {\"allow\": [\"https://api.example.com/*\"]}");
    ortet_status status = ortet__check_policy_keys(
        section, "http", keys,
        "unknown key; the keys are allow, max_request_bytes and max_response_bytes", err);
    if (status ||
        (status = read_size(&self->limits.request_bytes, section, "max_request_bytes", err)) ||
        (status = read_size(&self->limits.response_bytes, section, "max_response_bytes", err)))
        return status;
    const ortet_value *allow = value_field(section, "allow", ORTET_LIST);
    if (!allow)
        return FAIL(err, ORTET_BAD_POLICY, "http.allow: must be a list of URL patterns");
    if (allow->length && !(self->allow = calloc(allow->length, sizeof *self->allow)))
        return FAIL_NOMEM(err);
    self->count = allow->length;
    for (size_t i = 0; i < self->count && !status; i++) {
        const ortet_value *entry = &allow->as.items[i];
        char place[40];
        (void)snprintf(place, sizeof place, "http.allow[%zu]", i);
        if (entry->type == ORTET_STRING)
            status = read_text_rule(&self->allow[i], value_span(entry), place, err);
        else if (entry->type == ORTET_MAP)
            status = read_map_rule(&self->allow[i], entry, place, err);
        else
            status = FAIL(err, ORTET_BAD_POLICY,
                          "%s: must be a URL pattern, or a map of url and methods", place);
    }
    return status;
}

ortet_status ortet__http_rules_read(http_rules **out, const ortet_value *section,
                                    ortet_error *err) {
    *out = NULL;
    http_rules *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    ortet_status status = read_section(self, section, err);
    if (status)
        ortet__http_rules_free(self);
    else
        *out = self;
    return status;
}

void ortet__http_rules_free(http_rules *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++) {
        url_free(&self->allow[i].pattern);
        ortet__buffer_free(&self->allow[i].methods);
    }
    free(self->allow);
    free(self);
}

/* ---- Applying. */

static void describe_rule(buffer *out, const http_rule *rule) {
    if (rule->methods.length)
        ortet__buffer_format(out, "%s %s", rule->methods.data, rule->pattern.text.data);
    else
        ortet__buffer_format(out, "%s (any method)", rule->pattern.text.data);
}

void ortet__http_rules_describe(buffer *out, const http_rules *self) {
    for (size_t i = 0; i < self->count; i++) {
        buffer_add_text(out, "- ");
        describe_rule(out, &self->allow[i]);
        buffer_add_u8(out, '\n');
    }
}

static bool takes_method(const http_rule *rule, const char *method) {
    ortet_span rest = buffer_span(&rule->methods);
    do {
        if (span_equals(span_take_until(&rest, ","), method))
            return true;
    } while (span_skip(&rest, ","));
    return !rule->methods.length;
}

static bool allows(const http_rules *self, const char *method, const http_url *url) {
    for (size_t i = 0; i < self->count; i++)
        if (takes_method(&self->allow[i], method) &&
            ortet__url_matches(&self->allow[i].pattern, url))
            return true;
    return false;
}

static void explain(denial *why, const http_rules *self, const char *method, const http_url *url) {
    buffer *message = &why->message;
    DENY(why, HTTP_DENIED, "%s %.*s%s is not allowed: http.allow permits ", method, MAX_SHOWN,
         url->text.data, url->text.length > MAX_SHOWN ? "..." : "");
    buffer_add_text(message, self->count ? "only " : "nothing");
    bool has_any_host = false;
    for (size_t i = 0; i < self->count; i++) {
        has_any_host |= strcmp(self->allow[i].pattern.host, "*") == 0;
        if (i < MAX_SHOWN_RULES) {
            buffer_add_text(message, i ? "; " : "");
            describe_rule(message, &self->allow[i]);
        }
    }
    if (self->count > MAX_SHOWN_RULES)
        ortet__buffer_format(message, "; and %zu more", self->count - MAX_SHOWN_RULES);
    if (has_any_host && ortet__url_is_private(url))
        ortet__buffer_format(message, ". %s is not public, so * does not match it", url->host);
}

const http_access ortet__local_access = {0};

bool ortet__http_permits(denial *why, const http_access *access, const char *method,
                         const http_url *url) {
    if (!access->rule_count && access != &ortet__local_access)
        return REJECT(why, HTTP_DENIED,
                      "%s %.*s is not allowed: HTTP is off in this sandbox, since the policy has "
                      "no http.allow",
                      method, MAX_SHOWN, url->text.data);
    if (strcmp(method, "CONNECT") == 0)
        return REJECT(why, HTTP_DENIED, "CONNECT is never allowed");
    for (size_t i = 0; i < access->rule_count; i++) {
        if (!allows(access->rules[i], method, url)) {
            explain(why, access->rules[i], method, url);
            return false;
        }
    }
    if ((strcmp(method, "TRACE") == 0 || strcmp(method, "TRACK") == 0) &&
        ortet__http_has_secret(access->credentials, url, NULL))
        return REJECT(why, HTTP_DENIED, "%s is not allowed for %s, since it would echo a secret",
                      method, url->host);
    return true;
}

http_limits ortet__http_limits(const http_access *access) {
    http_limits least = {ORTET_VALUE_MAX_BYTES, ORTET_VALUE_MAX_BYTES};
    /* Where there are rules, the narrowing ones are among them. */
    const http_rules *const *rules = access->rule_count ? access->rules : access->narrowings;
    for (size_t i = 0; i < max_u64(access->rule_count, access->narrowing_count); i++) {
        const http_limits *each = &rules[i]->limits;
        least.request_bytes = min_u64(least.request_bytes, each->request_bytes);
        least.response_bytes = min_u64(least.response_bytes, each->response_bytes);
    }
    return least;
}
