#include <stdlib.h>

#include "base/huge_pages.h"
#include "base/text.h"
#include "base/value.h"

void ortet__wire_head(buffer *out, enum ortet_wire_tag tag, size_t count) {
    char *to = ortet__buffer_extend(out, 5);
    if (to) {
        to[0] = (char)tag;
        memcpy(to + 1, &(uint32_t){(uint32_t)count}, 4);
    }
}

void ortet__wire_span(buffer *out, enum ortet_wire_tag tag, ortet_span span) {
    ortet__wire_head(out, tag, span.length);
    buffer_add_span(out, span);
    if (tag != ORTET_WIRE_BYTES)
        buffer_add_u8(out, 0);
}

void ortet__wire_string(buffer *out, const char *text) {
    ortet__wire_span(out, ORTET_WIRE_STRING, ortet_text(text));
}

void ortet__wire_repaired(buffer *out, ortet_span text) {
    buffer repaired = {0};
    ortet__add_repaired(&repaired, text);
    ortet__wire_span(out, ORTET_WIRE_STRING, buffer_span(&repaired));
    out->failed |= FREE_BUFFERS(&repaired);
}

void ortet__wire_int(buffer *out, int64_t value) {
    buffer_add_u8(out, ORTET_WIRE_INT);
    buffer_add_u64(out, (uint64_t)value);
}

/* Each integer has one form, so that a check on the one cannot be dodged with the other. */
static bool is_bigint(ortet_span text) {
    bool negative = text.length && text.data[0] == '-';
    ortet_span digits = {text.data + negative, text.length - negative};
    if (digits.length < 16 || digits.data[0] == '0' || span_trim(digits, HEX_DIGITS).length)
        return false;
    return digits.length > 16 || memcmp(digits.data, "8000000000000000", 16) >= (int)negative;
}

/* What is wrong with one node, or NULL. */
static const char *flaw_of(const ortet_value *value, bool is_key) {
    if ((unsigned)value->type > ORTET_MAP)
        return "a value of unknown type";
    if (is_key && value_has_items(value))
        return "a list or map as a key";
    if (value->type == ORTET_BIGINT && !is_bigint(value_span(value)))
        return "a malformed big integer";
    if (value->type == ORTET_STRING && ortet__utf8_prefix(value_span(value), true) < value->length)
        return "a string that is not UTF-8";
    return NULL;
}

static void write_node(buffer *out, const ortet_value *value) {
    switch (value->type) {
    case ORTET_NONE:
        buffer_add_u8(out, ORTET_WIRE_NONE);
        break;
    case ORTET_BOOL:
        buffer_add_u8(out, value->as.boolean ? ORTET_WIRE_TRUE : ORTET_WIRE_FALSE);
        break;
    case ORTET_INT:
        ortet__wire_int(out, value->as.integer);
        break;
    case ORTET_FLOAT:
        buffer_add_u8(out, ORTET_WIRE_FLOAT);
        ortet__buffer_add(out, &value->as.real, sizeof value->as.real);
        break;
    case ORTET_BIGINT:
        ortet__wire_span(out, ORTET_WIRE_BIGINT, value_span(value));
        break;
    case ORTET_STRING:
        ortet__wire_span(out, ORTET_WIRE_STRING, value_span(value));
        break;
    case ORTET_BYTES:
        ortet__wire_span(out, ORTET_WIRE_BYTES, value_span(value));
        break;
    case ORTET_LIST:
        ortet__wire_head(out, ORTET_WIRE_LIST, value->length);
        break;
    case ORTET_MAP:
        ortet__wire_head(out, ORTET_WIRE_MAP, value->length);
        break;
    }
}

ortet_status ortet__wire_value(buffer *out, const ortet_value *value, const char *what,
                               ortet_error *err) {
    size_t start = out->length, nodes = 0;
    value_walk walk;
    for (ortet__walk_start(&walk, value); !out->failed && ortet__walk_next(&walk);) {
        const ortet_value *node = walk.value;
        if (walk.leaving)
            continue;
        /* One level more than a value may have, for the map of arguments around it. */
        if (walk.depth > ORTET_VALUE_MAX_DEPTH + 1)
            return FAIL(err, ORTET_LIMIT, "%s nests deeper than %u levels", what,
                        ORTET_VALUE_MAX_DEPTH);
        if (++nodes > ORTET_VALUE_MAX_NODES)
            return FAIL(err, ORTET_LIMIT, "%s has more than %u items", what, ORTET_VALUE_MAX_NODES);
        bool has_data = node->type == ORTET_BIGINT || node->type >= ORTET_STRING;
        if (out->length - start + (has_data ? node->length : 0) > ORTET_VALUE_MAX_BYTES)
            return FAIL(err, ORTET_LIMIT, "%s is larger than %s", what,
                        ortet__size_text(ORTET_VALUE_MAX_BYTES).text);
        bool is_key = walk.parent && walk.parent->type == ORTET_MAP && walk.index % 2 == 0;
        const char *flaw =
            has_data && node->length && !node->as.data ? "a NULL pointer" : flaw_of(node, is_key);
        if (flaw)
            return FAIL(err, ORTET_INVALID, "%s holds %s", what, flaw);
        write_node(out, node);
    }
    return out->failed ? FAIL_NOMEM(err) : ORTET_OK;
}

/* Reads one node; the items of a list or map are left for the caller. */
static ortet_value read_node(reader *in) {
    uint8_t tag = reader_u8(in);
    ortet_value node = {ORTET_NONE, 0, {0}};
    switch (tag) {
    case ORTET_WIRE_NONE:
        break;
    case ORTET_WIRE_FALSE:
    case ORTET_WIRE_TRUE:
        node.type = ORTET_BOOL;
        node.as.boolean = tag == ORTET_WIRE_TRUE;
        break;
    case ORTET_WIRE_INT:
    case ORTET_WIRE_FLOAT:
        node.type = tag == ORTET_WIRE_INT ? ORTET_INT : ORTET_FLOAT;
        node.as.integer = (int64_t)reader_u64(in);
        break;
    case ORTET_WIRE_BYTES:
        node = value_of_span(ORTET_BYTES, reader_take(in, reader_u32(in)));
        break;
    case ORTET_WIRE_BIGINT:
    case ORTET_WIRE_STRING:
        node = value_of_span(tag == ORTET_WIRE_STRING ? ORTET_STRING : ORTET_BIGINT,
                             reader_take(in, reader_u32(in)));
        if (reader_u8(in))
            in->failed = true;
        break;
    case ORTET_WIRE_LIST:
    case ORTET_WIRE_MAP:
        node.type = tag == ORTET_WIRE_LIST ? ORTET_LIST : ORTET_MAP;
        node.length = reader_u32(in);
        break;
    default:
        in->failed = true;
    }
    return node;
}

/* Counts nodes as they are read, not as the heads claim, so a short message costs little. */
static ortet_status count_nodes(size_t *out, ortet_span message, ortet_error *err) {
    reader in = reader_of(message);
    size_t count = 0;
    for (size_t owed = 1; owed > 0 && !in.failed; owed--) {
        ortet_value node = read_node(&in);
        owed += value_item_count(&node);
        if (++count > ORTET_WIRE_MAX_NODES)
            return FAIL(err, ORTET_LIMIT, "a message has more than %u items", ORTET_WIRE_MAX_NODES);
    }
    if (in.failed || in.left)
        return FAIL(err, ORTET_INVALID, "a message is malformed");
    *out = count;
    return ORTET_OK;
}

/* `message` has passed count_nodes, and `nodes` has room for that many. */
static ortet_status build_tree(ortet_value *nodes, ortet_span message, ortet_error *err) {
    struct level {
        ortet_value *next;
        size_t left;
        bool is_map;
    } open[ORTET_WIRE_MAX_DEPTH + 1];
    reader in = reader_of(message);
    ortet_value *unused = nodes + 1;
    open[0] = (struct level){nodes, 1, false};
    for (size_t depth = 1; depth > 0;) {
        struct level *level = &open[depth - 1];
        if (level->left == 0) {
            depth--;
            continue;
        }
        ortet_value *node = level->next++;
        *node = read_node(&in);
        const char *flaw = flaw_of(node, level->is_map && level->left % 2 == 0);
        if (flaw)
            return FAIL(err, ORTET_INVALID, "a message holds %s", flaw);
        level->left--;
        if (!value_has_items(node))
            continue;
        if (depth == COUNT_OF(open))
            return FAIL(err, ORTET_LIMIT, "a message nests deeper than %u levels",
                        ORTET_WIRE_MAX_DEPTH);
        node->as.items = unused;
        open[depth++] = (struct level){unused, value_item_count(node), node->type == ORTET_MAP};
        unused += value_item_count(node);
    }
    return ORTET_OK;
}

static ortet_status read_tree(ortet_value **out, ortet_span message, bool copies,
                              ortet_error *err) {
    *out = NULL;
    if (message.length > ORTET_WIRE_MAX_BYTES)
        return FAIL(err, ORTET_LIMIT, "a message is larger than %s",
                    ortet__size_text(ORTET_WIRE_MAX_BYTES).text);
    size_t count = 0;
    ortet_status status = count_nodes(&count, message, err);
    if (status)
        return status;
    size_t size = count * sizeof(ortet_value) + (copies ? message.length + 1 : 0);
    ortet_value *nodes = malloc(size);
    if (!nodes)
        return FAIL_NOMEM(err);
    if (size >= WORTH_HUGE_PAGES)
        ortet__prefer_huge_pages(nodes, size);
    if (copies)
        message.data = memcpy(nodes + count, message.data, message.length);
    status = build_tree(nodes, message, err);
    if (status)
        free(nodes);
    else
        *out = nodes;
    return status;
}

ortet_status ortet__wire_read(ortet_value **out, ortet_span message, ortet_error *err) {
    return read_tree(out, message, true, err);
}

ortet_status ortet__wire_view(ortet_value **out, ortet_span message, ortet_error *err) {
    return read_tree(out, message, false, err);
}

ortet_status ortet__wire_finish(ortet_value **out, buffer *message, ortet_error *err) {
    *out = NULL;
    ortet_status status =
        message->failed ? FAIL_NOMEM(err) : ortet__wire_read(out, buffer_span(message), err);
    ortet__buffer_free(message);
    return status;
}

ortet_status ortet__value_copy(ortet_value **out, const ortet_value *value, const char *what,
                               ortet_error *err) {
    *out = NULL;
    buffer message = {0};
    ortet_status status = ortet__wire_value(&message, value, what, err);
    if (!status)
        status = ortet__wire_finish(out, &message, err);
    ortet__buffer_free(&message);
    return status;
}
