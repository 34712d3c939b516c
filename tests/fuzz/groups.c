#include "groups.h"

#include "base/clock.h"
#include "base/value.h"

enum { MOST_RUN_BYTES = 1 << 20, SHORTEST_RUN = 24 };

typedef struct token {
    char mark; /* '(', ')' or '*'; 0 for plain bytes */
    char byte; /* a group's kind, or what a run repeats */
    size_t count;
    ortet_span plain;
} token;

static token next_token(reader *in) {
    const char *escape = memchr(in->at, ESCAPE[0], in->left);
    if (escape != in->at)
        return (token){.plain = reader_take(in, escape ? (size_t)(escape - in->at) : in->left)};
    (void)reader_u8(in);
    token found = {.mark = (char)reader_u8(in)};
    if (found.mark == '(' || found.mark == '*')
        found.byte = (char)reader_u8(in);
    else if (found.mark != ')')
        return (token){.plain = {escape, 1}};
    if (found.mark == '*')
        found.count = reader_number(in, 2);
    return found;
}

buffer unfold(ortet_span input, framer *frame) {
    struct {
        buffer body;
        size_t children;
        char kind;
    } open[DEEPEST_GROUP + 1] = {0};
    size_t depth = 0, runs = 0;
    for (reader in = reader_of(input); in.left || depth;) {
        token next = in.left ? next_token(&in) : (token){.mark = ')'};
        buffer *body = &open[depth].body;
        if (next.mark == '(' && depth < DEEPEST_GROUP) {
            open[depth++].children++;
            open[depth].kind = next.byte;
            open[depth].children = 0;
        } else if (next.mark == ')' && depth) {
            frame(&open[depth - 1].body, open[depth].kind, buffer_span(body), open[depth].children);
            ortet__buffer_free(body);
            depth--;
        } else if (next.mark == '*' && (runs += next.count) < MOST_RUN_BYTES) {
            memset(ortet__buffer_extend(body, next.count), next.byte, next.count);
        } else if (!next.mark) {
            ortet__buffer_add(body, next.plain.data, next.plain.length);
        }
    }
    /* With no room to spare, ASan sees a read past the end. */
    buffer whole = open[0].body;
    whole.capacity = whole.length;
    whole.data = whole.length ? realloc(whole.data, whole.length) : whole.data;
    return whole;
}

size_t find_groups(group *out, size_t most, ortet_span input) {
    group open[DEEPEST_GROUP];
    size_t depth = 0, count = 0;
    for (reader in = reader_of(input); in.left && count < most;) {
        size_t start = input.length - in.left;
        token next = next_token(&in);
        if (next.mark == '(' && depth < DEEPEST_GROUP) {
            open[depth++] = (group){.start = start, .kind = next.byte};
        } else if (next.mark == ')' && depth) {
            out[count] = open[--depth];
            out[count++].end = input.length - in.left;
        }
    }
    return count;
}

void add_plain(buffer *out, ortet_span bytes) {
    for (size_t at = 0, run; at < bytes.length; at += run) {
        char byte = bytes.data[at];
        for (run = 1; at + run < bytes.length && run < UINT16_MAX && bytes.data[at + run] == byte;)
            run++;
        if (run >= SHORTEST_RUN) {
            ortet__buffer_add(out, (char[]){ESCAPE[0], '*', byte, (char)run, (char)(run >> 8)}, 5);
        } else {
            ortet__buffer_add(out, (char[]){byte, byte}, byte == ESCAPE[0] ? 2 : 1);
            run = 1;
        }
    }
}

void open_group(buffer *out, char kind) {
    ortet__buffer_add(out, (char[]){ESCAPE[0], '(', kind}, 3);
}

void close_group(buffer *out) {
    buffer_add_text(out, ESCAPE ")");
}

void add_group(buffer *out, char kind, ortet_span bytes) {
    open_group(out, kind);
    add_plain(out, bytes);
    close_group(out);
}

void frame_value(buffer *out, char kind, ortet_span body, size_t children) {
    uint64_t number = 0;
    memcpy(&number, body.data, min_u64(body.length, sizeof number));
    switch (kind) {
    case ORTET_WIRE_NONE:
    case ORTET_WIRE_FALSE:
    case ORTET_WIRE_TRUE:
        buffer_add_u8(out, (uint8_t)kind);
        break;
    case ORTET_WIRE_INT:
    case ORTET_WIRE_FLOAT:
        buffer_add_u8(out, (uint8_t)kind);
        buffer_add_u64(out, number);
        break;
    case ORTET_WIRE_STRING:
    case ORTET_WIRE_BIGINT:
        ortet__wire_span(out, (enum ortet_wire_tag)kind, body);
        break;
    case ORTET_WIRE_LIST:
    case ORTET_WIRE_MAP:
        ortet__wire_head(out, (enum ortet_wire_tag)kind,
                         kind == ORTET_WIRE_MAP ? (children + 1) / 2 : children);
        ortet__buffer_add(out, body.data, body.length);
        if (kind == ORTET_WIRE_MAP && children % 2)
            buffer_add_u8(out, ORTET_WIRE_NONE);
        break;
    default:
        ortet__wire_span(out, ORTET_WIRE_BYTES, body);
    }
}

static void add_scalar(buffer *out, const ortet_value *value) {
    ortet_span bits = {(const char *)&value->as, sizeof value->as};
    while (bits.length && !bits.data[bits.length - 1])
        bits.length--;
    if (value->type == ORTET_INT || value->type == ORTET_FLOAT)
        add_group(out, value->type == ORTET_INT ? ORTET_WIRE_INT : ORTET_WIRE_FLOAT, bits);
    else if (value->type == ORTET_BOOL)
        add_group(out, value->as.boolean ? ORTET_WIRE_TRUE : ORTET_WIRE_FALSE, ortet_text(""));
    else if (value->type == ORTET_NONE)
        add_group(out, ORTET_WIRE_NONE, ortet_text(""));
    else if (value->type == ORTET_BIGINT)
        add_group(out, ORTET_WIRE_BIGINT, value_span(value));
    else if (value->length && value->as.data[0] == '@')
        add_group(out, ORTET_WIRE_BYTES, (ortet_span){value->as.data + 1, value->length - 1});
    else
        add_group(out, ORTET_WIRE_STRING, value_span(value));
}

void add_json(buffer *out, const char *text) {
    ortet_value *whole = json(text);
    value_walk walk;
    for (ortet__walk_start(&walk, whole); ortet__walk_next(&walk);) {
        if (walk.leaving)
            close_group(out);
        else if (value_has_items(walk.value))
            open_group(out, walk.value->type == ORTET_MAP ? ORTET_WIRE_MAP : ORTET_WIRE_LIST);
        else
            add_scalar(out, walk.value);
    }
    ortet_value_free(whole);
}
