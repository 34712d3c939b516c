#include "json.h"

#include <math.h>
#include <stdio.h>

void base64_write(wire_writer *out, const void *data, size_t length) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *bytes = data;
    for (size_t at = 0; at < length; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < length ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            wire_put_tag(out, at + i <= length ? digits[group >> (18 - 6 * i) & 63] : '=');
    }
}

static void write_string(wire_writer *out, wire_item text) {
    static const char plain[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    wire_put_tag(out, '"');
    for (uint32_t i = 0; i < text.count; i++) {
        uint8_t byte = text.as.data[i];
        const char *special = byte ? strchr(plain, byte) : NULL;
        char escape[8] = {(char)byte};
        if (special)
            (void)snprintf(escape, sizeof escape, "\\%c", letters[special - plain]);
        else if (byte < ' ')
            (void)snprintf(escape, sizeof escape, "\\u%04x", byte);
        text_add(out, escape);
    }
    wire_put_tag(out, '"');
}

static void write_float(wire_writer *out, double value) {
    char text[32] = "null";
    for (int digits = 15; isfinite(value) && digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    text_add(out, text);
    if (!strpbrk(text, ".en"))
        text_add(out, ".0");
}

/* From hexadecimal, by way of groups of nine decimal digits. */
static void write_big_integer(wire_writer *out, wire_item number) {
    enum { GROUP = 1000000000 };
    uint32_t *groups = calloc(number.count / 7 + 1, sizeof *groups), used = 1;
    out->failed |= !groups;
    for (const char *digit = number.as.data; groups && *digit; digit++) {
        if (*digit == '-') {
            wire_put_tag(out, '-');
            continue;
        }
        uint64_t carry = *digit <= '9' ? *digit - '0' : *digit - 'a' + 10;
        for (uint32_t i = 0; i < used; i++, carry /= GROUP)
            groups[i] = (carry += groups[i] * 16ULL) % GROUP;
        if (carry)
            groups[used++] = carry;
    }
    for (uint32_t i = used; groups && i-- > 0;) {
        char text[16];
        (void)snprintf(text, sizeof text, "%0*u", i + 1 == used ? 1 : 9, groups[i]);
        text_add(out, text);
    }
    free(groups);
}

/* The host keeps to ORTET_WIRE_MAX_DEPTH. */
void json_write(wire_writer *out, const uint8_t **at) {
    wire_item item = wire_next(at);
    bool is_map = item.tag == ORTET_WIRE_MAP;
    char number[24];
    switch (item.tag) {
    case ORTET_WIRE_INT:
        (void)snprintf(number, sizeof number, "%lld", (long long)item.as.integer);
        text_add(out, number);
        break;
    case ORTET_WIRE_BIGINT:
        write_big_integer(out, item);
        break;
    case ORTET_WIRE_FLOAT:
        write_float(out, item.as.real);
        break;
    case ORTET_WIRE_STRING:
        write_string(out, item);
        break;
    case ORTET_WIRE_BYTES:
        wire_put_tag(out, '"');
        base64_write(out, item.as.data, item.count);
        wire_put_tag(out, '"');
        break;
    case ORTET_WIRE_LIST:
    case ORTET_WIRE_MAP:
        wire_put_tag(out, is_map ? '{' : '[');
        for (uint32_t i = 0; i < item.count; i++) {
            text_add(out, i ? "," : "");
            if (is_map) {
                bool is_text = **at == ORTET_WIRE_STRING || **at == ORTET_WIRE_BYTES;
                text_add(out, is_text ? "" : "\"");
                json_write(out, at);
                text_add(out, is_text ? ":" : "\":");
            }
            json_write(out, at);
        }
        wire_put_tag(out, is_map ? '}' : ']');
        break;
    default:
        text_add(out, item.tag == ORTET_WIRE_NONE   ? "null"
                      : item.tag == ORTET_WIRE_TRUE ? "true"
                                                    : "false");
    }
}
