#include "base/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <yyjson.h>

#include "base/text.h"
#include "base/value.h"

/* Changing base takes time in the square of the length. */
enum { MAX_INTEGER_DIGITS = 20000 };

static ortet_status check_digits(size_t count, ortet_error *err) {
    if (count <= MAX_INTEGER_DIGITS)
        return ORTET_OK;
    return FAIL(err, ORTET_LIMIT, "an integer in JSON may have at most %d digits",
                MAX_INTEGER_DIGITS);
}

/* Rewrites a signed integer from decimal to hex, or back. Both forms must be within the bound, so
 * that what is written can be read. */
static ortet_status change_base(buffer *out, ortet_span text, bool to_hex, ortet_error *err) {
    size_t count = 1, at = text.length && text.data[0] == '-', start = out->length + at;
    if (check_digits(text.length - at, err))
        return ORTET_LIMIT;
    uint64_t from = to_hex ? 10 : 16, limb_base = to_hex ? UINT64_C(1) << 32 : 1000000000;
    uint32_t *limbs = calloc(text.length / 7 + 2, sizeof *limbs);
    if (!limbs)
        return FAIL_NOMEM(err);
    ortet__buffer_add(out, "-", at);
    while (at < text.length) {
        uint64_t carry = 0, scale = 1;
        for (int i = 0; i < 7 && at < text.length; i++, scale *= from)
            carry = carry * from + (uint64_t)hex_value(text.data[at++]);
        for (size_t i = 0; i < count; i++) {
            carry += limbs[i] * scale;
            limbs[i] = (uint32_t)(carry % limb_base);
            carry /= limb_base;
        }
        if (carry)
            limbs[count++] = (uint32_t)carry;
    }
    for (size_t i = count; i-- > 0;) {
        int padded = i + 1 < count;
        if (to_hex)
            ortet__buffer_format(out, "%0*" PRIx32, padded * 8, limbs[i]);
        else
            ortet__buffer_format(out, "%0*" PRIu32, padded * 9, limbs[i]);
    }
    free(limbs);
    return out->failed ? FAIL_NOMEM(err) : check_digits(out->length - start, err);
}

void ortet__json_string(buffer *out, ortet_span text) {
    buffer_add_u8(out, '"');
    size_t plain = 0;
    for (size_t at = 0; at < text.length;) {
        uint8_t byte = (uint8_t)text.data[at];
        size_t step = ortet__utf8_step((ortet_span){text.data + at, text.length - at}, false);
        if (step && byte >= ' ' && byte != '"' && byte != '\\' && byte != 0x7f) {
            at += step;
            continue;
        }
        ortet__buffer_add(out, text.data + plain, at - plain);
        /* A lone surrogate is one character, and gets one replacement. */
        size_t whole = ortet__utf8_step((ortet_span){text.data + at, text.length - at}, true);
        plain = at += whole ? whole : 1;
        if (!step)
            buffer_add_text(out, "\xef\xbf\xbd");
        else if (byte == '\n')
            buffer_add_text(out, "\\n");
        else if (byte == '"' || byte == '\\')
            ortet__buffer_format(out, "\\%c", byte);
        else
            ortet__buffer_format(out, "\\u%04x", byte);
    }
    ortet__buffer_add(out, text.data + plain, text.length - plain);
    buffer_add_u8(out, '"');
}

static void write_real(buffer *out, double real) {
    if (!isfinite(real)) {
        buffer_add_text(out, "null");
        return;
    }
    yyjson_mut_val number = {0};
    yyjson_mut_set_real(&number, real);
    char *text = yyjson_mut_val_write(&number, 0, NULL);
    if (text)
        buffer_add_text(out, text);
    else
        out->failed = true;
    free(text);
}

static ortet_status write_node(buffer *out, const ortet_value *value, bool is_key,
                               ortet_error *err) {
    ortet_status status = ORTET_OK;
    bool quoted = value->type == ORTET_BYTES || (is_key && value->type != ORTET_STRING);
    ortet__buffer_add(out, "\"", quoted);
    switch (value->type) {
    case ORTET_NONE:
        buffer_add_text(out, "null");
        break;
    case ORTET_BOOL:
        buffer_add_text(out, value->as.boolean ? "true" : "false");
        break;
    case ORTET_INT:
        ortet__buffer_format(out, "%" PRId64, value->as.integer);
        break;
    case ORTET_BIGINT:
        status = change_base(out, value_span(value), false, err);
        break;
    case ORTET_FLOAT:
        write_real(out, value->as.real);
        break;
    case ORTET_STRING:
        ortet__json_string(out, value_span(value));
        break;
    case ORTET_BYTES:
        ortet__add_base64(out, value_span(value));
        break;
    default:
        if (is_key || !value_has_items(value))
            return FAIL(err, ORTET_INVALID, "the value is malformed");
        buffer_add_u8(out, value->type == ORTET_LIST ? '[' : '{');
    }
    ortet__buffer_add(out, "\"", quoted);
    return status;
}

ortet_status ortet__json_write(buffer *out, const ortet_value *value, ortet_error *err) {
    value_walk walk;
    for (ortet__walk_start(&walk, value); ortet__walk_next(&walk);) {
        if (walk.leaving) {
            buffer_add_u8(out, walk.value->type == ORTET_LIST ? ']' : '}');
            continue;
        }
        bool in_map = walk.parent && walk.parent->type == ORTET_MAP;
        if (walk.index > 0)
            buffer_add_u8(out, in_map && walk.index % 2 ? ':' : ',');
        ortet_status status = write_node(out, walk.value, in_map && walk.index % 2 == 0, err);
        if (status)
            return status;
    }
    if (walk.too_deep)
        return FAIL(err, ORTET_LIMIT, "the value nests deeper than %u levels",
                    ORTET_WIRE_MAX_DEPTH);
    return out->failed ? FAIL_NOMEM(err) : ORTET_OK;
}

ortet_status ortet_value_to_json(ortet_buffer *out, const ortet_value *value, ortet_error *err) {
    *out = (ortet_buffer){0};
    if (!value)
        return FAIL(err, ORTET_INVALID, "the value is NULL");
    buffer text = {0};
    ortet_status status = ortet__json_write(&text, value, err);
    if (!status)
        status = ortet__buffer_give(out, &text, err);
    ortet__buffer_free(&text);
    return status;
}

static ortet_status read_big_number(buffer *message, ortet_span text, ortet_error *err) {
    if (strspn(text.data, "-0123456789") < text.length)
        return FAIL(err, ORTET_INVALID, "the number %.40s is too large for a float", text.data);
    buffer hex = {0};
    ortet_status status = change_base(&hex, text, true, err);
    ortet__wire_span(message, ORTET_WIRE_BIGINT, buffer_span(&hex));
    message->failed |= FREE_BUFFERS(&hex);
    return status;
}

static ortet_status read_node(buffer *message, yyjson_val *node, ortet_error *err) {
    if (yyjson_is_raw(node))
        return read_big_number(message, (ortet_span){yyjson_get_raw(node), yyjson_get_len(node)},
                               err);
    if (yyjson_is_uint(node) && yyjson_get_uint(node) > INT64_MAX) {
        char hex[17];
        (void)snprintf(hex, sizeof hex, "%" PRIx64, yyjson_get_uint(node));
        ortet__wire_span(message, ORTET_WIRE_BIGINT, ortet_text(hex));
    } else if (yyjson_is_int(node)) {
        ortet__wire_int(message, yyjson_get_sint(node));
    } else if (yyjson_is_real(node)) {
        buffer_add_u8(message, ORTET_WIRE_FLOAT);
        ortet__buffer_add(message, &(double){yyjson_get_real(node)}, sizeof(double));
    } else if (yyjson_is_str(node)) {
        ortet__wire_span(message, ORTET_WIRE_STRING,
                         (ortet_span){yyjson_get_str(node), yyjson_get_len(node)});
    } else if (yyjson_is_ctn(node)) {
        ortet__wire_head(message, yyjson_is_arr(node) ? ORTET_WIRE_LIST : ORTET_WIRE_MAP,
                         yyjson_get_len(node));
    } else if (yyjson_is_bool(node)) {
        buffer_add_u8(message, yyjson_get_bool(node) ? ORTET_WIRE_TRUE : ORTET_WIRE_FALSE);
    } else {
        buffer_add_u8(message, ORTET_WIRE_NONE);
    }
    return ORTET_OK;
}

static ortet_status explain(ortet_span json, const yyjson_read_err *cause, ortet_error *err) {
    if (cause->code == YYJSON_READ_ERROR_MEMORY_ALLOCATION)
        return FAIL_NOMEM(err);
    size_t line = 1, column = 1;
    (void)yyjson_locate_pos(json.data, json.length, cause->pos, &line, &column, NULL);
    return FAIL(err, ORTET_INVALID, "invalid JSON at line %zu, column %zu: %s", line, column,
                cause->msg);
}

ortet_status ortet_value_from_json(ortet_value **out, ortet_span json, ortet_error *err) {
    *out = NULL;
    json = ortet__without_bom(json);
    if (json.length > ORTET_VALUE_MAX_BYTES)
        return FAIL(err, ORTET_LIMIT, "the JSON is larger than %s",
                    ortet__size_text(ORTET_VALUE_MAX_BYTES).text);
    yyjson_read_err cause;
    yyjson_doc *doc =
        yyjson_read_opts((char *)json.data, json.length, YYJSON_READ_BIGNUM_AS_RAW, NULL, &cause);
    if (!doc)
        return explain(json, &cause, err);
    /* yyjson keeps its nodes in one array in document order, which is the wire's order too. */
    ortet_status status = ORTET_OK;
    buffer message = {0};
    for (size_t i = 0; !status && i < yyjson_doc_get_val_count(doc); i++)
        status = read_node(&message, yyjson_doc_get_root(doc) + i, err);
    yyjson_doc_free(doc);
    if (!status)
        status = ortet__wire_finish(out, &message, err);
    ortet__buffer_free(&message);
    if (!status)
        status = ortet__value_check_keys(*out, err);
    if (status) {
        ortet_value_free(*out);
        *out = NULL;
    }
    return status;
}
