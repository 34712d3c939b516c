#include "policy/catalogue.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "policy/layers.h"
#include "policy/ranking.h"
#include "schema/signature.h"

enum { USUAL_MATCHES = 10, MOST_MATCHES = 100 };

static void write_entry(buffer *out, const granted_tool *tool, const char *description,
                        const char *signature) {
    const char *const fields[] = {"name",      tool->spelling, "description",
                                  description, "signature",    signature};
    ortet__wire_head(out, ORTET_WIRE_MAP, COUNT_OF(fields) / 2);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        ortet__wire_string(out, fields[i]);
}

void ortet__catalogue_write(buffer *out, const authority *self) {
    buffer items = {0};
    size_t count = 0, index = 0;
    for (const granted_tool *tool; (tool = next_offered(&index, self)); count++)
        write_entry(&items, tool, tool->description, tool->signature);
    add_counted(out, ORTET_WIRE_LIST, count, &items);
}

/* ---- Declarations -------------------------------------------------------------------------- */

static void note_rule(buffer *notes, const rule_walk *walk) {
    const tool_rule *rule = walk->rule;
    ortet__schema_notes(notes, rule->args, walk->tool->parameters);
    if (!walk->budget)
        return;
    uint64_t spent = account_spent(walk->budget);
    ortet__buffer_format(notes, "Calls left: %" PRIu64 " of %" PRIu64,
                         spent < rule->max_calls ? rule->max_calls - spent : 0, rule->max_calls);
    if (strchr(rule->tools, '*'))
        ortet__buffer_format(notes, ", shared by all tools that match %s", rule->tools);
    buffer_add_text(notes, ".\n");
}

/* Lines that say what the signature cannot. */
static void add_notes(buffer *notes, const authority *self, const granted_tool *tool) {
    bool approve = false;
    if (*tool->description)
        ortet__buffer_format(notes, "%s\n", tool->description);
    ortet__schema_notes(notes, tool->args, NULL);
    for (rule_walk walk = {.within = self, .tool = tool}; next_rule(&walk);) {
        note_rule(notes, &walk);
        approve |= walk.rule->approve;
    }
    if (approve)
        buffer_add_text(notes, "Each call waits for approval, and may be refused.\n");
}

size_t ortet__catalogue_declare(buffer *out, const authority *self, tool_language language) {
    buffer notes = {0};
    size_t count = 0, index = 0;
    for (const granted_tool *tool; (tool = next_offered(&index, self)); count++) {
        ortet__buffer_cut(&notes, 0);
        add_notes(&notes, self, tool);
        ortet__buffer_add(out, "\n", count > 0);
        if (language != TOOLS_IN_TYPESCRIPT)
            ortet__python_declaration(out, tool->spelling, tool->args, tool->returns,
                                      language == TOOLS_IN_PYTHON, buffer_span(&notes));
        else
            ortet__typescript_declaration(out, tool->spelling, tool->parameters, tool->returns,
                                          buffer_span(&notes));
    }
    out->failed |= FREE_BUFFERS(&notes);
    return count;
}

bool ortet__catalogue_name(buffer *out, const authority *self, size_t room) {
    size_t needed = 0, index = 0, start = out->length;
    for (const granted_tool *tool; (tool = next_offered(&index, self));)
        needed += strlen(tool->spelling) + strlen(", ");
    size_t passed = 0;
    index = 0;
    for (const granted_tool *tool; (tool = next_offered(&index, self));) {
        /* It has had no more than its share of the room for the names that it has passed. */
        if ((out->length - start) * needed <= passed * room)
            ortet__buffer_format(out, "%s%s", passed ? ", " : "", tool->spelling);
        passed += strlen(tool->spelling) + strlen(", ");
    }
    return needed <= room;
}

/* ---- Search -------------------------------------------------------------------------------- */

search_name ortet__catalogue_search_name(const authority *self) {
    search_name name = {"search"};
    static_assert(sizeof name.text > MAX_NAME + 1, "no tool has the longest of these names");
    for (size_t length = strlen(name.text);
         ortet__grants_find(ortet__authority_grants(self), ortet_text(name.text));) {
        const char *more = length == strlen("search") ? "_tools" : "_";
        memcpy(name.text + length, more, strlen(more));
        length += strlen(more);
    }
    return name;
}

void ortet__catalogue_declare_search(buffer *out, const authority *self) {
    ortet__buffer_format(out,
                         "  %s(query: string | { query: string; limit?: number }, limit?: number): "
                         "Promise<{ name: string; description: string; signature: string }[]>;\n",
                         ortet__catalogue_search_name(self).text);
}

typedef struct search {
    ortet_span query;
    size_t limit;
} search;

static bool read_search(search *out, denial *why, const ortet_value *message) {
    const ortet_value *named = value_field(message, "args", ORTET_MAP);
    const ortet_value *positional = value_field(message, "positional", ORTET_LIST);
    size_t given = positional ? positional->length : 0;
    const ortet_value *query =
        given > 0 ? &positional->as.items[0] : ortet_value_get(named, "query");
    const ortet_value *limit =
        given > 1 ? &positional->as.items[1] : ortet_value_get(named, "limit");
    given += named ? named->length : 0;
    if (!query || query->type != ORTET_STRING || given != (limit ? 2U : 1U))
        DENY(why, "TypeError",
             "this searches the host's tools, and takes (query: str, limit: int = %d)",
             USUAL_MATCHES);
    else if (query->length > MOST_QUERY_BYTES)
        DENY(why, "ValueError", "a search for tools takes at most %d bytes", MOST_QUERY_BYTES);
    else if (limit && (limit->type != ORTET_INT || limit->as.integer < 1))
        DENY(why, "ValueError", "the limit of a search for tools must be a whole number from 1");
    else if (limit && limit->as.integer > MOST_MATCHES)
        DENY(why, "ValueError", "a search for tools gives at most %d matches", MOST_MATCHES);
    else
        *out = (search){value_span(query), limit ? (size_t)limit->as.integer : USUAL_MATCHES};
    return !why->type;
}

static void write_match(buffer *out, const authority *self, const granted_tool *tool,
                        bool in_typescript) {
    buffer notes = {0}, signature = {0};
    add_notes(&notes, self, tool);
    ortet__buffer_cut(&notes, notes.length - (notes.length > 0));
    buffer_add_text(&signature, tool->spelling);
    if (in_typescript)
        ortet__typescript_signature(&signature, tool->parameters, tool->returns);
    else
        buffer_add_text(&signature, tool->signature);
    write_entry(out, tool, buffer_span(&notes).data, buffer_span(&signature).data);
    out->failed |= FREE_BUFFERS(&notes, &signature);
}

void ortet__catalogue_search(buffer *out, denial *why, const authority *self,
                             const ortet_value *message) {
    search asked = {0};
    if (!read_search(&asked, why, message))
        return;
    ranked_tool *tools = calloc(tool_count(self) + 1, sizeof *tools);
    size_t count = 0, index = 0;
    while (tools && (tools[count].tool = next_offered(&index, self)))
        count++;
    if (tools && ortet__rank_tools(tools, &count, asked.query)) {
        count = min_u64(count, asked.limit);
        ortet__wire_head(out, ORTET_WIRE_LIST, count);
        for (size_t i = 0; i < count; i++)
            write_match(out, self, tools[i].tool,
                        span_equals(value_text(message, "notation"), "typescript"));
    } else {
        out->failed = true;
    }
    free(tools);
}
