#include "policy/policy.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/wording.h"

static const ortet_span no_key = {"", 0};

bool ortet__is_fit_name(ortet_span name) {
    if (!name.length || name.length > MAX_NAME || ortet__utf8_prefix(name, false) < name.length)
        return false;
    for (size_t i = 0; i < name.length; i++)
        if (ascii_is_control(name.data[i]))
            return false;
    return true;
}

ortet_status ortet__document_copy(ortet_value **out, const ortet_value *source, const char *what,
                                  ortet_error *err) {
    ortet_error cause;
    ortet_status status = ortet__value_copy(out, source, what, err);
    if (status)
        return status;
    status = ortet__value_check_keys(*out, &cause);
    if (!status)
        return ORTET_OK;
    ortet_value_free(*out);
    *out = NULL;
    return status == ORTET_NOMEM ? FAIL_NOMEM(err) : REFUSE(err, what, no_key, cause.message, NULL);
}

static ortet_status read_budget(tool_rule *rule, const ortet_value *given, ortet_error *err) {
    rule->max_calls = NO_BUDGET;
    if (!given)
        return ORTET_OK;
    integer_room room;
    ortet_value count =
        value_is_whole_float(given) ? ortet__integer_of(&room, given->as.real) : *given;
    if (count.type != ORTET_INT || count.as.integer < 0)
        return REFUSE(err, rule->place, ortet_text("max_calls"),
                      "must be a whole number, 0 or more and below 2^63", NULL);
    rule->max_calls = (uint64_t)count.as.integer;
    return ORTET_OK;
}

static ortet_status read_args(tool_rule *rule, policy *self, const ortet_value *given,
                              ortet_error *err) {
    buffer text = {0};
    ortet__buffer_format(&text, "%s.args", rule->place);
    const char *place = ortet__arena_take(&self->memory, &text);
    if (!place)
        return FAIL_NOMEM(err);
    return ortet__schema_read(&rule->args, &self->memory, given, SCHEMA_OF_POLICY, place, err);
}

static ortet_status read_rule(tool_rule *rule, policy *self, const ortet_value *pair,
                              ortet_error *err) {
    static const char *const known[] = {"args", "max_calls", "approve", NULL};
    const ortet_value *entry = pair + 1;
    if (pair->type != ORTET_STRING || !ortet__is_fit_name(value_span(pair)))
        return REFUSE(err, "tools", no_key,
                      "each key must be a name of 1 to 256 bytes with no control character", NULL);
    buffer place = {0};
    buffer_add_text(&place, "tools");
    ortet__show_key(&place, value_span(pair), false);
    rule->tools = pair->as.data;
    rule->place = ortet__arena_take(&self->memory, &place);
    if (!rule->place)
        return FAIL_NOMEM(err);
    if (entry->type != ORTET_MAP)
        return REFUSE(err, rule->place, no_key,
                      "must be an object: {} allows a tool, and {\"max_calls\": 0} denies it",
                      NULL);
    ortet_status status = ortet__check_policy_keys(
        entry, rule->place, known,
        "unknown key; an entry has \"args\", \"max_calls\" and \"approve\"", err);
    if (status)
        return status;
    const ortet_value *approve = ortet_value_get(entry, "approve");
    if (approve && approve->type != ORTET_BOOL)
        return REFUSE(err, rule->place, ortet_text("approve"), "must be true or false", NULL);
    rule->approve = approve && approve->as.boolean;
    self->asks_approval |= rule->approve;
    status = read_budget(rule, ortet_value_get(entry, "max_calls"), err);
    const ortet_value *args = ortet_value_get(entry, "args");
    return !status && args ? read_args(rule, self, args, err) : status;
}

static ortet_status read_tools(policy *self, const ortet_value *section, ortet_error *err) {
    if (section->type != ORTET_MAP)
        return REFUSE(err, "tools", no_key, "must be an object, such as {\"orders\": {}}", NULL);
    if (section->length > MAX_RULES)
        return REFUSE(err, "tools", no_key, "there may be at most 10,000 entries", NULL);
    self->rules = ortet__arena_array(&self->memory, section->length, sizeof *self->rules);
    if (!self->rules)
        return FAIL_NOMEM(err);
    self->lists_tools = true;
    self->rule_count = section->length;
    ortet_status status = ORTET_OK;
    for (size_t i = 0; !status && i < section->length; i++)
        status = read_rule(&self->rules[i], self, &section->as.items[2 * i], err);
    return status;
}

static ortet_status take_checksum(policy *self, ortet_error *err) {
    buffer wire = {0};
    ortet_status status = ortet__wire_value(&wire, self->source, "the policy", err);
    self->checksum = ortet__checksum(buffer_span(&wire).data, wire.length, 0);
    ortet__buffer_free(&wire);
    return status;
}

static ortet_status read_sections(policy *self, ortet_error *err) {
    static const char *const known[] = {"tools", "http", "$schema", NULL};
    if (self->source->type != ORTET_MAP)
        return FAIL(err, ORTET_BAD_POLICY, "a policy must be an object");
    const ortet_value *tools = ortet_value_get(self->source, "tools");
    const ortet_value *http = ortet_value_get(self->source, "http");
    ortet_status status = ortet__check_policy_keys(
        self->source, "", known, "unknown key; a policy has \"tools\" and \"http\"", err);
    if (!status && tools)
        status = read_tools(self, tools, err);
    if (!status && http)
        status = ortet__http_rules_read(&self->http, http, err);
    return status ? status : take_checksum(self, err);
}

ortet_status ortet__policy_read(policy **out, const ortet_value *source, ortet_error *err) {
    *out = NULL;
    policy *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    atomic_init(&self->references, 1);
    ortet_status status = ortet__document_copy(&self->source, source, "the policy", err);
    if (!status)
        status = read_sections(self, err);
    if (status)
        ortet__policy_release(self);
    else
        *out = self;
    return status;
}

void ortet__policy_release(policy *self) {
    if (!self || !ref_drop(&self->references))
        return;
    if (self->http)
        ortet__http_rules_free(self->http);
    ortet__arena_free(&self->memory);
    ortet_value_free(self->source);
    free(self);
}
