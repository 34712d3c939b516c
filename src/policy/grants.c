#include "policy/grants.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "base/wording.h"
#include "http/registry/registry.h"
#include "schema/signature.h"

enum { MAX_STEPS = 1000, MAX_COVERAGE = 1 << 22 };

/* ---- Names --------------------------------------------------------------------------------- */

/* JavaScript takes any keyword after a dot, but looks for some names on every object. The rest are
 * members of Python's `tools`. */
static bool is_reserved(ortet_span name) {
    static const char *const names[] = {"then",      "toJSON",       "Tool",        "ToolDenied",
                                        "ToolError", "ToolNotFound", "ToolTimeout", "LimitError"};
    return span_is_among(name, names, COUNT_OF(names)) || ortet__is_python_keyword(name);
}

static void spell(buffer *out, ortet_span name) {
    for (size_t at = 0; at < name.length;) {
        ortet_span next = {name.data + at, name.length - at};
        next.length = ortet__utf8_step(next, false);
        uint32_t code = (uint8_t)next.data[0];
        bool is_letter = (code | 0x20) >= 'a' && (code | 0x20) <= 'z';
        bool is_digit = code >= '0' && code <= '9';
        /* Python's `tools` keeps names that start with an underscore to itself. */
        if (!at && !is_letter && code < 0x80)
            buffer_add_text(out, is_digit ? "tool_" : "tool");
        if (code < 0x80) {
            buffer_add_u8(out, is_letter || is_digit ? (uint8_t)code : '_');
        } else {
            ortet__buffer_format(out, "u%04x", utf8_code(next));
        }
        at += next.length;
    }
    if (is_reserved(buffer_span(out)))
        buffer_add_u8(out, '_');
}

static int compare_names(const void *left, const void *right) {
    return ortet__span_compare(((const tool_name *)left)->name, ((const tool_name *)right)->name);
}

static ortet_status index_names(ortet_grants *self, ortet_error *err) {
    self->names = ortet__arena_array(&self->memory, 2 * self->tool_count, sizeof *self->names);
    if (!self->names)
        return FAIL_NOMEM(err);
    for (size_t i = 0; i < self->tool_count; i++) {
        const granted_tool *tool = &self->tools[i];
        self->names[self->name_count++] = (tool_name){ortet_text(tool->name), tool};
        if (strcmp(tool->spelling, tool->name) != 0)
            self->names[self->name_count++] = (tool_name){ortet_text(tool->spelling), tool};
    }
    qsort(self->names, self->name_count, sizeof *self->names, compare_names);
    for (size_t i = 1; i < self->name_count; i++) {
        if (compare_names(&self->names[i - 1], &self->names[i]))
            continue;
        const char *one = self->names[i - 1].tool->name;
        const char *other = self->names[i].tool->name;
        if (!strcmp(one, other))
            return FAIL(err, ORTET_INVALID, "two tools are named \"%s\"", one);
        return FAIL(err, ORTET_INVALID,
                    "the tools \"%s\" and \"%s\" would both be called as tools.%s; rename one", one,
                    other, self->names[i].name.data);
    }
    return ORTET_OK;
}

const granted_tool *ortet__grants_find(const ortet_grants *self, ortet_span name) {
    tool_name key = {name, NULL};
    const tool_name *found =
        self ? bsearch(&key, self->names, self->name_count, sizeof key, compare_names) : NULL;
    return found ? found->tool : NULL;
}

bool ortet__tool_matches(const granted_tool *tool, const char *wildcard) {
    return ortet__wildcard_matches(wildcard, tool->name) ||
           ortet__wildcard_matches(wildcard, tool->spelling);
}

const granted_tool *ortet__next_match(size_t *cursor, const ortet_grants *self,
                                      const char *wildcard) {
    if (!strchr(wildcard, '*'))
        return (*cursor)++ ? NULL : ortet__grants_find(self, ortet_text(wildcard));
    while (*cursor < self->tool_count)
        if (ortet__tool_matches(&self->tools[(*cursor)++], wildcard))
            return &self->tools[*cursor - 1];
    return NULL;
}

/* ---- Rules for tools ----------------------------------------------------------------------- */

ortet_status ortet__grants_cover(coverage *out, arena *memory, const ortet_grants *self,
                                 const policy *rules, ortet_error *err) {
    uint32_t *starts = ortet__arena_array(memory, self->tool_count + 1, sizeof *starts);
    if (!starts)
        return FAIL_NOMEM(err);
    /* Each of `starts` is first its tool's count of rules, and then the end of their room, which
     * is filled from there back. */
    const granted_tool *tool = NULL;
    size_t total = 0;
    for (size_t i = 0; i < rules->rule_count && total <= MAX_COVERAGE; i++)
        for (size_t at = 0; (tool = ortet__next_match(&at, self, rules->rules[i].tools)); total++)
            starts[tool->index]++;
    if (total > MAX_COVERAGE)
        return FAIL(err, ORTET_BAD_POLICY, "tools: too many entries match too many tools");
    for (size_t i = 0; i < self->tool_count; i++)
        starts[i + 1] += starts[i];
    uint32_t *indexes = ortet__arena_array(memory, total, sizeof *indexes);
    for (size_t i = rules->rule_count; indexes && i-- > 0;)
        for (size_t at = 0; (tool = ortet__next_match(&at, self, rules->rules[i].tools));)
            indexes[--starts[tool->index]] = (uint32_t)i;
    *out = (coverage){starts, indexes};
    return indexes ? ortet__check_rules(self, rules, *out, err) : FAIL_NOMEM(err);
}

bool ortet__policy_shuts(const policy *rules, coverage covered, size_t tool) {
    for (size_t i = covered.starts[tool]; i < covered.starts[tool + 1]; i++) {
        const tool_rule *rule = &rules->rules[covered.rules[i]];
        if (!rule->max_calls || (rule->args && rule->args->is_never))
            return true;
    }
    return rules->lists_tools && covered.starts[tool] == covered.starts[tool + 1];
}

/* ---- Reading the options ------------------------------------------------------------------- */

static ortet_status read_schema(const schema **out, ortet_value **copy, arena *memory,
                                const ortet_tool *given, schema_role role, ortet_error *err) {
    const ortet_value *source = role == SCHEMA_OF_TOOL ? given->schema : given->returns;
    if (!source)
        return ORTET_OK;
    buffer text = {0};
    ortet__buffer_format(&text, "the tool \"%s\": %s", given->name,
                         role == SCHEMA_OF_TOOL ? "schema" : "returns");
    const char *place = ortet__arena_take(memory, &text);
    ortet_status status = place ? ortet__document_copy(copy, source, place, err) : FAIL_NOMEM(err);
    if (!status)
        status = ortet__schema_read(out, memory, *copy, role, place, err);
    if (!status && role == SCHEMA_OF_TOOL && !((*out)->kinds & KIND_OBJECT))
        return FAIL(err, ORTET_BAD_POLICY, "%s: must describe an object, the map of arguments",
                    place);
    return status;
}

static size_t index_of_rest(const schema *parameters) {
    for (size_t i = 0; parameters && i < parameters->properties.count; i++)
        if (parameters->properties.items[i].rule->is_rest)
            return i;
    return SIZE_MAX;
}

static bool names_types(const ortet_value *source) {
    value_walk walk;
    for (ortet__walk_start(&walk, source); source && ortet__walk_next(&walk);)
        if (ortet_value_get(walk.value, "x-type"))
            return true;
    return false;
}

static ortet_status read_tool(granted_tool *tool, ortet_grants *self, const ortet_tool *theirs,
                              ortet_error *err) {
    ortet_tool given;
    ortet_status status = ortet__read_options(&given, sizeof given, theirs, "ortet_tool", err);
    if (status)
        return status;
    *tool = (granted_tool){
        .index = (size_t)(tool - self->tools), .call = given.call, .user = given.user};
    ortet_span name = ortet_text(given.name), description = ortet_text(given.description);
    if (!ortet__is_fit_name(name))
        return FAIL(err, ORTET_INVALID,
                    "tools[%zu] needs a name of 1 to %d bytes of UTF-8, with no control character",
                    tool->index, MAX_NAME);
    if (ortet__utf8_prefix(description, false) < description.length)
        return FAIL(err, ORTET_INVALID, "the description of \"%s\" is not UTF-8", given.name);
    arena *memory = &self->memory;
    status = read_schema(&tool->args, &tool->args_source, memory, &given, SCHEMA_OF_TOOL, err);
    if (!status)
        status = read_schema(&tool->returns, &tool->returns_source, memory, &given,
                             SCHEMA_OF_ANSWER, err);
    if (status)
        return status;
    tool->name = ortet__arena_copy(memory, name);
    tool->parameters = ortet__schema_shape(tool->args, KIND_OBJECT);
    tool->rest = index_of_rest(tool->parameters);
    tool->names_types = names_types(tool->args_source);
    tool->description = ortet__arena_copy(memory, description);
    buffer text = {0};
    spell(&text, name);
    tool->letters = ortet__letters_of(name);
    if (tool->letters != ortet__letters_of(buffer_span(&text)))
        tool->letters = UINT64_MAX;
    tool->spelling = ortet__arena_take(memory, &text);
    ortet__python_signature(&text, tool->args, tool->returns, true);
    tool->signature = ortet__arena_take(memory, &text);
    bool whole = tool->name && tool->description && tool->spelling && tool->signature;
    return whole ? ORTET_OK : FAIL_NOMEM(err);
}

static ortet_status read_step(granted_step *step, ortet_grants *self,
                              const ortet_chain_step *theirs, ortet_error *err) {
    ortet_chain_step given;
    ortet_status status =
        ortet__read_options(&given, sizeof given, theirs, "ortet_chain_step", err);
    if (status)
        return status;
    if (!ortet__is_fit_name(ortet_text(given.name)) ||
        (given.tools && !ortet__is_fit_name(ortet_text(given.tools))))
        return FAIL(err, ORTET_INVALID,
                    "the name of steps[%zu], and its pattern of tools if it has one, must be 1 to "
                    "%d bytes of UTF-8, with no control character",
                    (size_t)(step - self->steps), MAX_NAME);
    *step = (granted_step){
        ortet__arena_copy(&self->memory, ortet_text(given.name)),
        ortet__arena_copy(&self->memory, ortet_text(given.tools ? given.tools : "*")),
        !strcmp(given.name, "approve"), given.check, given.user};
    return step->name && step->tools ? ORTET_OK : FAIL_NOMEM(err);
}

static ortet_status read_lists(ortet_grants *self, const ortet_grants_options *options,
                               ortet_error *err) {
    if (options->tool_count > MAX_TOOLS || options->step_count > MAX_STEPS)
        return FAIL(err, ORTET_LIMIT, "grants may have at most %d tools and %d steps", MAX_TOOLS,
                    MAX_STEPS);
    if ((options->tool_count && !options->tools) || (options->step_count && !options->steps))
        return FAIL(err, ORTET_INVALID, "tools or steps is NULL, but its count is not 0");
    self->tools = ortet__arena_array(&self->memory, options->tool_count, sizeof *self->tools);
    self->steps = ortet__arena_array(&self->memory, options->step_count, sizeof *self->steps);
    if (!self->tools || !self->steps)
        return FAIL_NOMEM(err);
    self->tool_count = options->tool_count;
    self->step_count = options->step_count;
    ortet_status status = ORTET_OK;
    for (size_t i = 0; !status && i < self->tool_count; i++)
        status = read_tool(&self->tools[i], self, options->tools[i], err);
    for (size_t i = 0; !status && i < self->step_count; i++)
        status = read_step(&self->steps[i], self, options->steps[i], err);
    return status ? status : index_names(self, err);
}

ortet_status ortet_grants_new(ortet_grants **out, const ortet_grants_options *options,
                              ortet_error *err) {
    *out = NULL;
    ortet_grants_options given;
    ortet_status status =
        ortet__read_options(&given, sizeof given, options, "ortet_grants_options", err);
    if (status)
        return status;
    ortet_grants *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    atomic_init(&self->references, 1);
    self->audit_log = -1;
    self->waives_steps = given.waives_steps;
    status = read_lists(self, &given, err);
    if (!status && given.policy)
        status = ortet__policy_read(&self->rules, given.policy, err);
    if (!status && self->rules)
        status = ortet__grants_cover(&self->covered, &self->memory, self, self->rules, err);
    if (!status)
        status = ortet__check_steps(self, err);
    if (!status)
        status = ortet__http_credentials_new(&self->credentials, &given, NULL, err);
    if (!status)
        status = ortet__registries_new(&self->registries, &given, err);
    if (!status && given.audit_log) {
        self->audit_log =
            open(given.audit_log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
        if (self->audit_log < 0)
            status = FAIL_OS(err, errno, "cannot open the audit log %s", given.audit_log);
    }
    if (status)
        ortet_grants_free(self);
    else
        *out = self;
    return status;
}

void ortet_grants_free(ortet_grants *grants) {
    if (!grants || !ref_drop(&grants->references))
        return;
    for (size_t i = 0; i < grants->tool_count; i++) {
        ortet_value_free(grants->tools[i].args_source);
        ortet_value_free(grants->tools[i].returns_source);
    }
    if (grants->credentials)
        ortet__http_credentials_free(grants->credentials);
    ortet__registries_free(grants->registries);
    if (grants->audit_log >= 0)
        (void)close(grants->audit_log);
    ortet__policy_release(grants->rules);
    ortet__arena_free(&grants->memory);
    free(grants);
}
