/* What the guest's C files share. lib/ sees their functions as the object `native`, and they call
 * lib/ through the functions that it puts in `hooks`. */
#ifndef ORTET_JS_GUEST_H
#define ORTET_JS_GUEST_H

#include "../../common/wire.h"
#include "engine.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Defines a function of `native`. Missing arguments read as undefined, up to its declared count. */
#define NATIVE(name) \
    static JSValue name(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv)

/* A file of lib/, or data for it. The build generates the table, which ends with a NULL name. */
typedef struct embedded_file {
    const char *name;
    const unsigned char *data; /* followed by a NUL */
    size_t size;
} embedded_file;
extern const embedded_file embedded_files[];

JSValue call_hook(const char *name, int argc, JSValueConst *argv);
bool guest_is_command(void);

/* Each adds its functions to `native`, and returns a negative number on failure. */
int add_bytes(JSContext *ctx, JSValueConst native);
/* As a command, node ignores SIGPIPE and SIGXFSZ. */
#define IGNORED_SIGNALS (1U << (13 - 1) | 1U << (25 - 1))

int add_children(JSContext *ctx, JSValueConst native);
int add_compression(JSContext *ctx, JSValueConst native);
int add_crypto(JSContext *ctx, JSValueConst native);
int add_files(JSContext *ctx, JSValueConst native);
int add_host(JSContext *ctx, JSValueConst native);
int add_http(JSContext *ctx, JSValueConst native);
int add_keys(JSContext *ctx, JSValueConst native);
int add_intl(JSContext *ctx, JSValueConst native);
int add_loopback(JSContext *ctx, JSValueConst native);
int add_modules(JSContext *ctx, JSValueConst native);
int add_poll(JSContext *ctx, JSValueConst native);
int add_realms(JSContext *ctx, JSValueConst native);

/* These two read an argument. After a failure they give nothing, with an exception pending. */
typedef struct byte_range {
    uint8_t *data;
    size_t size;
} byte_range;
byte_range bytes_argument(JSContext *ctx, JSValueConst value); /* a Uint8Array, or undefined */
int32_t number_argument(JSContext *ctx, JSValueConst value);

/* Zeroed memory of C's that an object owns. `release` also serves as its type. Both return NULL
 * with an exception pending. */
typedef void resource_release(void *resource);
void *new_resource(JSContext *ctx, JSValue *owner, size_t size, resource_release *release);
void *resource_of(JSContext *ctx, JSValueConst owner, resource_release *release);

/* Makes the wait that lib/loop.js has put off. The host may drop the native stack meanwhile, and
 * call ortet_turn in place of returning. */
void await_events(void);

/* The promises that were rejected without a handler, and that lib/ has not seen yet. */
bool has_rejections(void);
void drop_rejections(JSContext *ctx);

/* As JS_ToCStringLen, but with U+FFFD for each lone surrogate. */
const char *to_valid_utf8(JSContext *ctx, size_t *length, JSValueConst string);

/* What is left of the types of a list's or map's items (abi.h). */
typedef struct item_types {
    const uint8_t *next;
    uint32_t left;
} item_types;

/* Returns the container's own type. It and `types` may be NULL. */
const uint8_t *open_types(item_types *out, const uint8_t *types);

/* NULL if it has none. Positions must be asked for in order. */
const uint8_t *types_of_item(item_types *all, uint32_t position);

/* `types` may be NULL. */
JSValue value_from_wire(JSContext *ctx, const uint8_t **at, const uint8_t *types);
JSValue answer_from_wire(JSContext *ctx, const uint8_t *message);

/* Returns false with an exception pending if a part of the message has no wire form. */
bool message_to_wire(JSContext *ctx, wire_writer *out, JSValueConst message);

/* Adds a field of a reply, and another for its types if it has any. Returns their number, or 0
 * with an exception pending. */
int result_to_wire(JSContext *ctx, wire_writer *out, const char *key, JSValueConst value);

#endif
