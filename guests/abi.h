/* The contract between Ortet and a language guest, version 1.
 *
 * A guest is a statically linked wasm32-wasip1 reactor in a folder with a manifest, guest.json:
 *
 *   {"abi": 1, "name": "python", "aliases": ["py"], "pack": "science", "priority": 1,
 *    "description": "CPython 3.13.5", "libraries": ["sqlite3", "numpy 2.5.5"],
 *    "module": "guest.wasm", "module_sha256": "...",
 *    "files": "files.tar", "files_sha256": "..."}
 *
 * Only abi, name and module are required. `name` is the language; of two installed guests with one
 * name the higher `priority` wins. `files` is a plain tar archive, shown read-only at /opt/<name>.
 * `warmup` is a small run, by default 1+1, whose pages the pool faults in ahead of time.
 *
 * The host runs `_initialize` and ortet_init once, with a fixed clock and fixed randomness, and
 * keeps the memory as the golden image. Every sandbox starts from that image. Only linear memory
 * and mutable numeric globals are saved, so a guest must not change its tables.
 *
 * The guest pulls messages with ortet_take, so the host never calls a guest's allocator.
 * Descriptors 0 to 2 are the run's streams and 3 is the preopened "/". A guest should start in
 * /home/user, and must not buffer output: what it holds back is lost if the run is cut short.
 */
#ifndef ORTET_GUEST_ABI_H
#define ORTET_GUEST_ABI_H

#include <stdint.h>

#define ORTET_ABI_VERSION 1

/* A message is one value: a tag byte and its payload. Numbers are little-endian and unaligned.
 * "Text" is a u32 length, that many bytes of UTF-8 (lone surrogates may stand as three bytes) and
 * a NUL that the length does not count. */
enum ortet_wire_tag {
    ORTET_WIRE_NONE = 'N',
    ORTET_WIRE_FALSE = 'F',
    ORTET_WIRE_TRUE = 'T',
    ORTET_WIRE_INT = 'I',    /* i64 */
    ORTET_WIRE_BIGINT = 'G', /* text: an optional '-' and lower-case hex digits; only beyond i64 */
    ORTET_WIRE_FLOAT = 'D',  /* f64 */
    ORTET_WIRE_STRING = 'S', /* text */
    ORTET_WIRE_BYTES = 'B',  /* u32 length, bytes */
    ORTET_WIRE_LIST = 'L',   /* u32 count, values */
    ORTET_WIRE_MAP = 'M'     /* u32 count, key and value in turn; a key is no list or map */
};

/* A date, a decimal, a set, an array and the like go as a plain form, such as "2026-01-31". The
 * field that holds one may have a sibling, with "_types" after its name, that mirrors it:
 *
 *   "date"                       a type's name, for the value itself
 *   {type: "datetime", ...}      the same, with details
 *   [own, position, types, ...]  for a list or map: its own type or none, and then the types of
 *                                some items, in order. A map's keys and values both count
 *
 * So {value: {due: "2026-01-31"}, value_types: [none, 1, "date"]}. The fields that may have one are
 * a request's `inputs`, a call's `args` and `positional`, and the `value` of a reply or an answer.
 * A guest may ignore any type, and keep the plain form. docs/values.md lists the types. */

/* The host refuses a message past any of these. A guest keeps each value that it sends within
 * the VALUE limits, which leave room for the maps around it. */
#define ORTET_WIRE_MAX_BYTES (192u << 20)
#define ORTET_WIRE_MAX_DEPTH 256u
#define ORTET_WIRE_MAX_NODES (16u << 20)
#define ORTET_VALUE_MAX_BYTES (128u << 20)
#define ORTET_VALUE_MAX_DEPTH 200u
#define ORTET_VALUE_MAX_NODES (15u << 20)

/* Flags of ortet_eval. */
#define ORTET_EVAL_RESEED 1u /* first run of a new sandbox or fork: take new random state */

/* Results of ortet_wait other than a length. */
#define ORTET_WAIT_TIMEOUT 0
#define ORTET_WAIT_STOPPED (-1) /* the run was told to stop: raise, as for the stop flags */
#define ORTET_WAIT_IDLE (-2)    /* no call is open and no timeout was given */

/* Two spare bytes of WASI's `filestat` carry the permission bits, as a u16. */
#define ORTET_FILESTAT_MODE_OFFSET 18

#ifdef __wasm__
#define ORTET_EXPORT(name) __attribute__((export_name(#name)))
#define ORTET_IMPORT(name) __attribute__((import_module("ortet"), import_name(#name)))

/* ---- Exports. */

/* Starts the interpreter. Returns 0, or writes the cause to descriptor 2 and returns non-zero. */
ORTET_EXPORT(ortet_init) int32_t ortet_init(void);

/* Runs one request of `length` bytes, which the guest takes, and answers with ortet_reply.
 *
 * The request is a map; ignore unknown keys:
 *   code    string
 *   limit   int: cut `text`, `message` and `traceback` soon after this many bytes
 *   name    string, optional: the file name that tracebacks show
 *   args    list of strings, optional: the program's arguments, after its name
 *   inputs  map, optional: variables to set first
 *   env     map of strings, optional: the whole environment, sent when the host has changed it
 *   paths   list of strings, optional: folders of the user's packages, sent when they change
 *   translated  map, optional: `code` is in a dialect, and this is what a compiler made of it;
 *           the guest runs its "code" instead. Only the js guest is sent one
 *
 * The reply is a map, in which every key is optional:
 *   value   the last expression, if it has a wire form
 *   text    string: the last expression as a REPL shows it
 *   exit    int: the status, if the code asked to exit
 *   error   map of kind, type, message, traceback (strings) and line (int). `kind` is
 *           "exception", "exit" (a status other than 0), "memory", "limit" (a call failed with
 *           ENOSPC, EFBIG or EMFILE) or "interrupted". `traceback` is the whole text that the
 *           language would print.
 *   rollback  true: the run failed, and left a state that the guest cannot vouch for
 *
 * A guest that cannot even allocate the request returns without a reply. */
ORTET_EXPORT(ortet_eval) void ortet_eval(uint32_t length, uint32_t flags);

/* Optional. To stop a run politely the host ORs each mask into the u32 at its address, between any
 * two instructions, and makes sleeps fail with EINTR. The guest then raises an error and replies.
 * It clears the flags when an eval begins. The host asks for the table's address once, after
 * ortet_init, and reads the table at each stop. Without it a stop is a trap and a rollback.
 *
 * To `count` a guest may add ORTET_RESEED_FLAGS(n), and list n more flags after those. When a fork
 * resumes a paused run, the host sets them in each process of that run, which is then inside an
 * import. The guest clears them and takes new random state, as for ORTET_EVAL_RESEED. */
#define ORTET_RESEED_FLAGS(n) ((uint32_t)(n) << 16)
typedef struct ortet_stop_table {
    uint32_t count; /* at most 8 of both kinds */
    struct {
        volatile void *address;
        uint32_t mask;
    } flags[8];
} ortet_stop_table;
ORTET_EXPORT(ortet_stop_flags) const ortet_stop_table *ortet_stop_flags(void);

/* ---- Imports, besides wasi_snapshot_preview1. An address out of bounds traps. */

/* Copies the waiting message, a request or an answer. `length` must be the one announced. */
ORTET_IMPORT(take) void ortet_take(void *to, uint32_t length);

ORTET_IMPORT(reply) void ortet_reply(const void *message, uint32_t length);

/* Adds a rich output: a map from MIME type to string or bytes. It counts as output. */
ORTET_IMPORT(display) void ortet_display(const void *message, uint32_t length);

/* Starts a call to the host and returns its id, above 0, without waiting. The message is a map:
 *   {kind: "tool", name, args: map, positional: list}     `positional` is optional
 *   {kind: "tools"}    answers a list of {name, description, signature}; names are identifiers
 *   {kind: "search", positional: [words, limit], notation}    answers the best of those, with each
 *                      name in its signature, which is Python's unless `notation` is "typescript".
 *                      A "tool" named "search" is the same call, unless the host has such a tool.
 *   {kind: "http", method, url, headers: [[name, value]], body: bytes, redirect: bool, content}
 *                      answers {status, reason, url, headers: [[name, value]], body: bytes}.
 *                      The host follows redirects unless `redirect` is false. `content` is for a
 *                      body with a Content-Encoding: "plain", the default, decodes it and makes the
 *                      headers fit. The others keep the server's headers, with a character for each
 *                      byte: "decoded"; "raw"; "checked", which is raw but fails if the stream is
 *                      cut short. A body from an origin that has a secret is always plain.
 *   {kind: "store", verb: "get" | "put" | "list", key, value: bytes}    `value` is only for "put"
 *                      answers bytes, or none for an absent key; none; or a sorted list of keys.
 * Calls still open when the eval returns are dropped, and their ids are never answered. */
ORTET_IMPORT(call) uint32_t ortet_call(const void *message, uint32_t length);

/* Waits for the answer to call `id`, or to any open call if `id` is 0, for at most `timeout`
 * nanoseconds (negative: no bound). Returns the answer's length, or an ORTET_WAIT_ value. The
 * answer is {id, value} or {id, error: {type, message}}. With no call open this is a sleep.
 * The gate's own error types are "ToolDenied", "ToolNotFound", "ToolTimeout", "LimitError",
 * "TypeError" (wrong arguments), "HTTPDenied", "HTTPFailed", "StoreDenied", "StoreFailed" and
 * "ValueError" (a wrong key); any other comes from a tool. */
ORTET_IMPORT(wait) int32_t ortet_wait(uint32_t id, int64_t timeout);

/* POSIX calls that WASI lacks. Each returns a WASI errno. fd_dup gives the lowest free descriptor
 * from `lowest` up; fd_dup2 closes `to` first. */
ORTET_IMPORT(fd_dup) int32_t ortet_fd_dup(int32_t fd, int32_t lowest, int32_t *out);
ORTET_IMPORT(fd_dup2) int32_t ortet_fd_dup2(int32_t fd, int32_t to);
ORTET_IMPORT(fd_chmod) int32_t ortet_fd_chmod(int32_t fd, uint32_t mode);
ORTET_IMPORT(path_chmod)
int32_t ortet_path_chmod(int32_t folder, const char *path, uint32_t length, uint32_t mode);
#endif

#endif
