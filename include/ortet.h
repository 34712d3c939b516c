/* Ortet: forkable sandboxes for code that AI agents write. This header is the C API's reference.
 *
 * Ownership. A `T **out` parameter comes first, belongs to the caller and is NULL on failure. A
 * returned pointer is borrowed from the object that it came from. Inputs are copied. Every `_free`
 * accepts NULL. Objects may be freed in any order: each keeps alive what it needs.
 *
 * Threads. Runtimes and snapshots may be shared by any number of threads. A sandbox has one caller
 * at a time; a second, or a call from one of its own callbacks, gets ORTET_BUSY. Only
 * ortet_interrupt may come from elsewhere, and must not race with ortet_sandbox_free. Guests run on
 * stacks of their own, and callbacks on the caller's.
 *
 * Failure. A status other than ORTET_OK is a fault of the host or of the caller, and `err`, which
 * may be NULL, names the cause. Wrong guest code is ORTET_OK with a result that holds the error.
 * The library never prints or exits.
 *
 * Options. Set `size` to the struct's sizeof. Zero, or a NULL struct, selects a bounded default.
 * Structs only grow at the end; a longer one is refused unless its unknown tail is zero.
 */
#ifndef ORTET_H
#define ORTET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define ORTET_API __attribute__((visibility("default")))
#else
#define ORTET_API
#endif

#define ORTET_VERSION "0.1.0"

/* The version of the loaded library. */
ORTET_API const char *ortet_version(void);

/* ---- Statuses ------------------------------------------------------------------------------ */

#define ORTET_STATUSES(X)                                                  \
    X(OK, 0, "no error")                                                   \
    X(NOMEM, 1, "the host is out of memory")                               \
    X(INVALID, 2, "a wrong argument, or a call at the wrong time")         \
    X(BUSY, 3, "the sandbox is in use")                                    \
    X(LIMIT, 4, "a limit was reached")                                     \
    X(FILE_ERROR, 5, "an operation on a sandbox's files failed")           \
    X(NO_GUEST, 6, "no guest is installed for that language")              \
    X(BAD_GUEST, 7, "a guest cannot be loaded")                            \
    X(SYSTEM, 8, "the operating system or the engine refused a request")   \
    X(BAD_POLICY, 9, "a policy or a tool's schema cannot be enforced")     \
    X(BAD_SNAPSHOT, 10, "a snapshot or journal cannot be opened")          \
    X(DIVERGED, 11, "a replay differs from its journal")                   \
    X(STORE_ERROR, 12, "an object store failed, or refused a call")        \
    X(BAD_MODULE, 13, "a plain module cannot be loaded")                   \
    X(MEMORY64, 14, "a module has a 64-bit memory, which was not allowed") \
    X(BAD_IMPORT, 15, "a module's import is missing, or of another type")  \
    X(NO_ALLOC, 16, "a module that reads a store exports no alloc")        \
    X(TRAP, 17, "a module trapped")                                        \
    X(TIMEOUT, 18, "a call passed its limit of time or fuel")              \
    X(INTERRUPTED, 19, "a call was interrupted")                           \
    X(EXITED, 20, "a module exited in the middle of a call")

typedef enum ortet_status {
#define ORTET_STATUS_ENUM(name, code, text) ORTET_##name = (code),
    ORTET_STATUSES(ORTET_STATUS_ENUM)
#undef ORTET_STATUS_ENUM
} ortet_status;

typedef struct ortet_error {
    ortet_status status;
    int os_error;      /* an errno value for ORTET_FILE_ERROR and ORTET_SYSTEM; 0 unless said */
    char message[504]; /* ends with NUL */
} ortet_error;

/* "OK", "NOMEM" and so on; and a sentence for the status. Both are static. */
ORTET_API const char *ortet_status_name(ortet_status status);
ORTET_API const char *ortet_status_text(ortet_status status);

/* ---- Bytes and values ---------------------------------------------------------------------- */

/* Borrowed bytes. Those in a result are followed by a NUL that `length` does not count. */
typedef struct ortet_span {
    const char *data;
    size_t length;
} ortet_span;

/* The span of a C string, without its NUL. NULL gives an empty span. */
ORTET_API ortet_span ortet_text(const char *text);

/* Bytes that the caller owns, followed by a NUL that `length` does not count. */
typedef struct ortet_buffer {
    char *data;
    size_t length;
} ortet_buffer;

ORTET_API void ortet_buffer_free(ortet_buffer *buffer);

typedef enum ortet_type {
    ORTET_NONE,
    ORTET_BOOL,   /* as.boolean */
    ORTET_INT,    /* as.integer */
    ORTET_BIGINT, /* as.data: an optional '-' and lower-case hex digits; only beyond int64_t */
    ORTET_FLOAT,  /* as.real */
    ORTET_STRING, /* as.data: UTF-8, in which a lone surrogate may stand as three bytes */
    ORTET_BYTES,  /* as.data */
    ORTET_LIST,   /* as.items[length] */
    ORTET_MAP     /* as.items[2 * length], key and value in turn; a key is no list or map */
} ortet_type;

/* What crosses between host and guest. Callers build these as plain data. Strings that the library
 * made end with an uncounted NUL. A value may nest 200 deep and hold 128 MiB. */
typedef struct ortet_value {
    ortet_type type;
    uint32_t length;
    union {
        bool boolean;
        int64_t integer;
        double real;
        const char *data;
        const struct ortet_value *items;
    } as;
} ortet_value;

/* A date, a decimal, a set, an array and the like cross as a plain value, such as "2026-01-31", and
 * a second value beside it that names their types. A caller that has no use for types can ignore
 * them. They are NULL, or mirror the plain value:
 *
 *   "date"                       a type's name, for the value itself
 *   {"type": "datetime", ...}    the same, with details
 *   [own, position, types, ...]  for a list or map: its own type or ORTET_NONE, and then the types
 *                                of some of its as.items, in their order
 *
 * So [null, 1, "date"] goes with {"due": "2026-01-31"}. docs/values.md lists the types. Those from
 * a guest may be malformed, or not fit their values. */

/* A string value that borrows `text`. */
ORTET_API ortet_value ortet_string(const char *text);

/* The value under a string key, or NULL if it is absent or `map` is NULL or no map. */
ORTET_API const ortet_value *ortet_value_get(const ortet_value *map, const char *key);

/* Writes compact JSON. JSON lacks some of our forms: bytes become base64 strings, NaN and the
 * infinities null, other keys strings, and broken UTF-8 becomes U+FFFD. */
ORTET_API ortet_status ortet_value_to_json(ortet_buffer *out, const ortet_value *value,
                                           ortet_error *err);

/* Reads JSON, with or without a BOM. Duplicate keys are refused. */
ORTET_API ortet_status ortet_value_from_json(ortet_value **out, ortet_span json, ortet_error *err);

/* Frees a value that came through an `ortet_value **out`. */
ORTET_API void ortet_value_free(ortet_value *value);

/* ---- Runtimes ------------------------------------------------------------------------------ */

/* Holds the guests, their compiled code and golden images, and the pools. Make one and share it. */
typedef struct ortet_runtime ortet_runtime;

#define ORTET_POOL_NONE UINT32_MAX

typedef struct ortet_runtime_options {
    size_t size;
    /* For compiled code and golden images. Default: $ORTET_CACHE_DIR, else ortet in
     * $XDG_CACHE_HOME or ~/.cache. If it cannot be written, each process compiles anew. */
    const char *cache_dir;
    /* The user's own guests: folders with a guest.json, or folders of such folders. They come
     * before those in $ORTET_GUESTS (a list like $PATH), which come before the installed ones in
     * share/ortet/guests beside the library and ortet/guests in $XDG_DATA_HOME. */
    const char *const *guests;
    size_t guest_count;
    uint32_t pool;     /* slots kept ready for each guest in use; default 8, or ORTET_POOL_NONE */
    uint32_t max_live; /* cap on live sandboxes; default 12,000 */
    /* Where saving keeps the guests that snapshots and journals need, so that they open after an
     * upgrade. Default: $ORTET_PIN_DIR, else ortet/pinned in $XDG_DATA_HOME or ~/.local/share. */
    const char *pin_dir;
    /* "native" runs the installed guests as the native code that they come with, where they have
     * any that fits, and all else in wasmtime. "wasmtime" runs everything there. Results are the
     * same. Default: $ORTET_ENGINE, else "native". */
    const char *engine;
    /* Folders like those in `guests`, for packs that a package manager has put apart from the
     * library. They count as installed beside it, so native code in them is loaded. */
    const char *const *installed;
    size_t installed_count;
} ortet_runtime_options;

/* Reads the manifests and nothing more: a guest is loaded on first use. */
ORTET_API ortet_status ortet_runtime_new(ortet_runtime **out, const ortet_runtime_options *options,
                                         ortet_error *err);
ORTET_API void ortet_runtime_free(ortet_runtime *runtime);

/* How many sandboxes and instances are live, as `max_live` counts them. From any thread. */
ORTET_API size_t ortet_runtime_live(const ortet_runtime *runtime);

typedef struct ortet_guest_info {
    const char *name; /* the language */
    const char *pack;
    const char *description;
    const char *folder;
    const char *const *libraries;
    size_t library_count;
} ortet_guest_info;

/* The guests in order of name; NULL past the last. */
ORTET_API const ortet_guest_info *ortet_runtime_guest(const ortet_runtime *runtime, size_t index);

/* Loads a guest now, compiling it and making its golden image unless they are cached. With a
 * `folder`, also writes both there. A guest installed beside the library whose own folder holds
 * them starts with no compiling on any CPU that has the features of x86-64-v3, or of this machine
 * on other architectures. No other guest's folder is trusted with native code. */
ORTET_API ortet_status ortet_runtime_prepare(ortet_runtime *runtime, const char *language,
                                             const char *folder, ortet_error *err);

/* ---- Tools and policy ---------------------------------------------------------------------- */

typedef struct ortet_sandbox ortet_sandbox;
typedef struct ortet_snapshot ortet_snapshot;
typedef struct ortet_store ortet_store;

typedef enum ortet_call_kind {
    ORTET_CALL_TOOL = 1,
    ORTET_CALL_HTTP,
    ORTET_CALL_STORE
} ortet_call_kind;

typedef enum ortet_call_status {
    ORTET_CALL_OPEN = 1, /* not answered, or not before the run ended */
    ORTET_CALL_PENDING,  /* waits for ortet_resume */
    ORTET_CALL_OK,
    ORTET_CALL_FAILED,
    ORTET_CALL_DENIED
} ortet_call_status;

/* "open", "pending", "ok", "failed" or "denied". */
ORTET_API const char *ortet_call_status_name(ortet_call_status status);

/* A guest's call to the host. Made by the library, and may grow at the end. */
typedef struct ortet_call {
    uint32_t id; /* never used twice in one sandbox */
    ortet_call_kind kind;
    ortet_call_status status;
    const char *tool; /* as it was registered; or "http", "store.get", "store.put", "store.list" */
    /* The very map that was checked: positional arguments are named and defaults filled in. Of a
     * request, its method and url; of a store's call, its key or prefix, and the bytes put. A
     * result keeps the first 64 MiB of these, and then ORTET_NONE. */
    const ortet_value *args;
    const char *step; /* the step that is asked, or that waits; else NULL */
    size_t index;     /* in an event: of that step, or else of the tool, among those granted */
    double time_left; /* in an event: seconds until the guest gives up on the answer */
    const char *error_type, *error_message; /* NULL unless it failed or was denied */
    /* Of `args`; may be NULL. Only those remain that the tool's schema names with "x-type", or that
     * stand where it takes any value. */
    const ortet_value *types;
} ortet_call;

/* A tool replies with ortet_answer or ortet_answer_error, and a step with ortet_decide: before it
 * returns, or later from any thread. `call` is valid until it returns. */
typedef void ortet_call_fn(ortet_sandbox *box, const ortet_call *call, void *user);

typedef struct ortet_tool {
    size_t size;
    const char *name; /* one that is no identifier gets a safe spelling too */
    const char *description;
    /* JSON Schema of the map of arguments; NULL takes any. Positional arguments follow the order of
     * its "properties"; an array among those with "x-rest": true takes all the remaining ones.
     * Arguments that were left out get their defaults, unless it has "x-fill-defaults": false. */
    const ortet_value *schema;
    const ortet_value *returns; /* JSON Schema of the answer, for descriptions only */
    ortet_call_fn *call;        /* may be NULL if the host only uses ortet_step */
    void *user;
} ortet_tool;

/* One link of the chain that each call passes, in order, once schema and policy have allowed it.
 *
 * A step named "approve" is asked only where the policy says "approve". Without one, such a call
 * waits at the end of the chain. */
typedef struct ortet_chain_step {
    size_t size;
    const char *name;
    const char *tools; /* a name in which * matches anything; default all */
    ortet_call_fn *check;
    void *user;
} ortet_chain_step;

/* A header that the host adds to requests for one origin, such as "https://api.example.com". */
typedef struct ortet_secret {
    size_t size;
    const char *origin, *header, *value;
} ortet_secret;

typedef struct ortet_grants_options {
    size_t size;
    const ortet_tool *const *tools;
    size_t tool_count;
    const ortet_value *policy; /* see docs/policy.md; default: every tool, and no HTTP */
    const ortet_chain_step *const *steps;
    size_t step_count;
    const ortet_secret *const *secrets;
    size_t secret_count;
    const char *ca_file;   /* certificates to trust in place of the system's */
    const char *audit_log; /* a file to which each call adds JSON Lines */
    /* Says that having no steps is meant, for a loaded snapshot that was saved with some. */
    bool waives_steps;
    /* Lets pip and npm in the sandbox read package registries (docs/installing.md). It is a map
     * from "pypi" or "npm" to a URL, to true for the one in the host's own settings, or to a list
     * of those. True alone takes both from the host. A user and password in a URL stay here. */
    const ortet_value *registries;
} ortet_grants_options;

/* What guests may reach. Immutable, so any number of sandboxes and threads may share it; budgets
 * belong to sandboxes. The `user` pointers must outlive the sandboxes that it is given to. */
typedef struct ortet_grants ortet_grants;

/* ORTET_BAD_POLICY names the place of anything that would not be enforced, such as a rule or step
 * that matches no tool and nearly spells one that it leaves unrestricted. */
ORTET_API ortet_status ortet_grants_new(ortet_grants **out, const ortet_grants_options *options,
                                        ortet_error *err);
ORTET_API void ortet_grants_free(ortet_grants *grants);

/* These four may be called from any thread and from callbacks, but must not race with
 * ortet_sandbox_free. A reply that the guest no longer waits for is dropped. After a failure the
 * call is still open. */
ORTET_API ortet_status ortet_answer(ortet_sandbox *box, uint32_t id, const ortet_value *value,
                                    ortet_error *err);

/* The same for a value with types, which may be NULL. */
ORTET_API ortet_status ortet_answer_typed(ortet_sandbox *box, uint32_t id, const ortet_value *value,
                                          const ortet_value *types, ortet_error *err);

/* The guest can catch the error by `type`. That may name a built-in base class as well, as in
 * "OutOfStock(KeyError)". */
ORTET_API ortet_status ortet_answer_error(ortet_sandbox *box, uint32_t id, const char *type,
                                          const char *message, ortet_error *err);

typedef enum ortet_verdict {
    ORTET_PASS = 1,
    ORTET_DENY, /* the guest is told `reason`, which may be NULL */
    ORTET_WAIT  /* the call becomes pending, and the run pauses once nothing else is under way */
} ortet_verdict;

ORTET_API ortet_status ortet_decide(ortet_sandbox *box, uint32_t id, ortet_verdict verdict,
                                    const char *reason, ortet_error *err);

/* ---- Mounts -------------------------------------------------------------------------------- */

typedef enum ortet_file_type {
    ORTET_ABSENT,
    ORTET_REGULAR,
    ORTET_FOLDER,
    ORTET_DEVICE
} ortet_file_type;

typedef struct ortet_file_info {
    ortet_file_type type;
    uint32_t mode;
    uint64_t length;
    uint64_t modified; /* nanoseconds since 1970 */
} ortet_file_info;

typedef void ortet_name_fn(const char *name, void *sink);

/* A file tree that the host serves. Each function gets a clean path within the tree, "" for its
 * root, and returns 0 or an errno value. They are called from the thread that uses the sandbox. */
typedef struct ortet_file_source {
    size_t size;
    int (*stat)(ortet_file_info *out, const char *path, void *user);
    int (*list)(const char *path, ortet_name_fn *each, void *sink, void *user);
    /* Fills `to`, and sets `*length` lower only at the end of the file. */
    int (*read)(const char *path, uint64_t offset, char *to, size_t *length, void *user);
    void *user;
    /* Optional, and asked before `stat`. For a symbolic link it gives the target, else nothing. */
    int (*read_link)(const char *path, ortet_name_fn *give, void *sink, void *user);
} ortet_file_source;

typedef enum ortet_mount_mode {
    ORTET_MOUNT_READ_ONLY,
    ORTET_MOUNT_WRITABLE, /* host folders only; a rollback does not undo what was written */
    ORTET_MOUNT_OVERLAY   /* changes stay in the sandbox, and fork with it */
} ortet_mount_mode;

typedef struct ortet_mount {
    size_t size;
    const char *host_path; /* a folder; or else `source` */
    const ortet_file_source *source;
    const char *guest_path;
    ortet_mount_mode mode;
} ortet_mount;

/* ---- Sandboxes and snapshots --------------------------------------------------------------- */

typedef struct ortet_limits {
    size_t size;
    double timeout;      /* seconds for each run; default 30 */
    uint64_t fuel;       /* wasm operations for each run; default: not counted */
    uint64_t output;     /* bytes kept of each run's streams and displays; default 8 MiB */
    uint64_t memory;     /* bytes of growth beyond the golden images; default 512 MiB */
    uint64_t disk;       /* bytes of files and their names; default 256 MiB */
    uint32_t tool_calls; /* for each run; default 10,000 */
    uint32_t processes;  /* at one time, interpreters included; default 64 */
    /* Seconds that each run may wait for tools and HTTP, which `timeout` does not count; default
     * four times the run's timeout, and at least 3. */
    double tool_wait;
    /* Seconds of CPU time for each run, over all its processes, whatever the host's load; default:
     * no limit. Passing it is a timeout. The default `timeout` is at least ten times this. A
     * timeout that equals it counts CPU time and sleep, and no wait for a processor. */
    double cpu;
} ortet_limits;

/* In a fork, what is unset is inherited; that holds for each field of `limits` too. */
typedef struct ortet_options {
    size_t size;
    const ortet_limits *limits;
    const ortet_value *env; /* a map of strings: the guests' whole environment; default empty */
    /* Fixes randomness, in this sandbox and in its forks. Without a seed, each draws its own. */
    const uint64_t *seed;
    /* Forks only: start budgets anew, which nothing else does, and share no reused memory. */
    bool fresh;
    /* Default: none. A rule of a new policy goes on with the parent's budget under the same key.
     * A loaded snapshot that was saved under a policy, a narrowing one or steps refuses tools
     * without them; the empty policy {} says that this is meant. */
    ortet_grants *grants;
    /* A further policy that calls must also satisfy, here and in all forks. It can only take away,
     * and calls still spend the parent's budgets. */
    const ortet_value *narrow;
    /* In a fork, a list that is not NULL replaces all the parent's, even if it is empty. */
    const ortet_mount *const *mounts;
    size_t mount_count;
    const char *const *packages; /* wheels and folders for Python; likewise */
    size_t package_count;
    const char *
        record; /* a journal to write; forks add to their parent's. An earlier one becomes NAME.N */
    ortet_store *store; /* guests' `store`; a fork that is given one starts a new tenant */
    /* Forks only: use the grants of this snapshot, and share its budgets, in place of the parent's.
     * So a loaded snapshot can join sandboxes that have spent more since it was saved. */
    const ortet_snapshot *grants_of;
    bool portable_record; /* embed the guests in a journal that `record` starts */
} ortet_options;

/* Fails with ORTET_LIMIT at the runtime's cap on live sandboxes, as forks do. */
ORTET_API ortet_status ortet_sandbox_new(ortet_sandbox **out, ortet_runtime *runtime,
                                         const ortet_options *options, ortet_error *err);

/* Abandons a run in progress. From one of the sandbox's own callbacks it takes effect when the
 * enclosing call returns. */
ORTET_API void ortet_sandbox_free(ortet_sandbox *box);

/* The limits in force, with defaults filled in. */
ORTET_API const ortet_limits *ortet_sandbox_limits(const ortet_sandbox *box);

/* A prompt for a model: languages, libraries, limits, and the tools that it may call. Of many tools
 * it gives only names, and says how to search them. */
ORTET_API ortet_status ortet_sandbox_describe(ortet_buffer *out, ortet_sandbox *box,
                                              ortet_error *err);

/* Compiles a WASI command and writes it to /usr/local/bin/`name`, where the shell and subprocesses
 * find it. The file forks and saves as any other. A module in a sandbox's files runs only if the
 * host has installed those very bytes, in this runtime or in one with the same cache. */
ORTET_API ortet_status ortet_sandbox_install(ortet_sandbox *box, const char *name,
                                             ortet_span module, ortet_error *err);

/* The processes that earlier runs have left in the background, oldest first: a list of maps, each
 * with a "pid" and a "command". ORTET_BUSY during a run; a paused one shows those from before it.
 */
ORTET_API ortet_status ortet_sandbox_processes(ortet_value **out, ortet_sandbox *box,
                                               ortet_error *err);

/* An independent sandbox in the state of `box`. ORTET_BUSY during a run, unless it is paused. */
ORTET_API ortet_status ortet_sandbox_fork(ortet_sandbox **out, ortet_sandbox *box,
                                          const ortet_options *options, ortet_error *err);

/* The state of `box` as an immutable value. ORTET_BUSY during a run, unless it is paused. */
ORTET_API ortet_status ortet_sandbox_snapshot(ortet_snapshot **out, ortet_sandbox *box,
                                              ortet_error *err);

ORTET_API ortet_status ortet_snapshot_fork(ortet_sandbox **out, ortet_snapshot *snapshot,
                                           const ortet_options *options, ortet_error *err);
ORTET_API void ortet_snapshot_free(ortet_snapshot *snapshot);

/* Counts a call that a copy in another process has made against each budget that applies to it,
 * whether or not there is room. A name that is no tool's is ignored. From any thread. */
ORTET_API void ortet_snapshot_spend(ortet_snapshot *snapshot, const char *tool);

/* ---- Runs ---------------------------------------------------------------------------------- */

typedef enum ortet_stream { ORTET_STDOUT = 1, ORTET_STDERR = 2 } ortet_stream;

/* A chunk may end inside a UTF-8 sequence. */
typedef void ortet_output_fn(ortet_stream stream, ortet_span data, void *user);

/* The host's own answer to a pending call, whose tool is then not run. */
typedef struct ortet_pending_answer {
    size_t size;
    uint32_t id;
    const ortet_value *value, *types;       /* as for ortet_answer_typed */
    const char *error_type, *error_message; /* or else, as for ortet_answer_error */
} ortet_pending_answer;

typedef struct ortet_request {
    size_t size;
    const char *language;       /* default "python" */
    ortet_span code;            /* UTF-8, at most 64 MiB; a BOM is dropped */
    ortet_span input;           /* standard input */
    const ortet_value *inputs;  /* a map of variables to set first */
    const ortet_value *args;    /* a list of strings: the program's arguments */
    const char *name;           /* the file name that tracebacks show */
    double timeout;             /* seconds; default: the sandbox's limit */
    bool stream_output;         /* make ortet_step report output as it comes */
    bool stream_input;          /* make ortet_step ask for more input once `input` is used up */
    ortet_output_fn *on_output; /* for ortet_run and ortet_snapshot_map */
    void *user;
    /* For "ts": check the code against the tools' signatures and earlier runs. If that finds
     * errors the run fails with a TypeError, and none of it is run. */
    bool check_types;
    uint64_t flags;
    const ortet_value *input_types; /* of `inputs` */
    /* In place of code: a request to a server in the sandbox, which has turns until it has
     * answered. It is a map of "method", "url" and, if wanted, "headers" (a list of [name, value])
     * and "body" (bytes). The result's value is a map of "status", "reason", "headers" and "body",
     * as the server sent them. Else its error has the type "ConnectionRefused", "HTTPFailed", or
     * for a malformed request "HTTPDenied" or "TypeError". In all else this is a run like any
     * other. */
    const ortet_value *http;
    const ortet_pending_answer *const *answers; /* for ortet_resume */
    size_t answer_count;
} ortet_request;

/* A flag of a request whose output is streamed: report all of it, though the result keeps no more
 * than the limit. The displays then have that limit to themselves. */
#define ORTET_STREAM_ALL 1U

/* A flag for a run that supervises the sandbox's other processes: like Linux's init, its
 * interpreter gets no signal that they send, so `kill -9 -1` cannot roll the run back. Nor can
 * their fork bombs, their memory or their floods of calls: those at fault are killed instead. */
#define ORTET_SUPERVISOR 2U

typedef enum ortet_failure_kind {
    ORTET_FAILED_EXCEPTION = 1,
    ORTET_FAILED_EXIT,
    ORTET_FAILED_TIMEOUT,
    ORTET_FAILED_MEMORY,
    ORTET_FAILED_FUEL,
    ORTET_FAILED_LIMIT,
    ORTET_FAILED_INTERRUPTED,
    ORTET_FAILED_TRAP
} ortet_failure_kind;

/* "exception", "exit", "timeout", "memory", "fuel", "limit", "interrupted" or "trap". */
ORTET_API const char *ortet_failure_name(ortet_failure_kind kind);

typedef struct ortet_failure {
    ortet_failure_kind kind;
    uint32_t line; /* in the run's code, from 1; 0 if unknown */
    ortet_span type, message, traceback;
    ortet_span report; /* what to show a model: all of the above, and any rollback */
} ortet_failure;

typedef struct ortet_stats {
    double duration;      /* seconds */
    uint64_t peak_memory; /* bytes of guest memory, golden images included */
    uint64_t fuel;        /* 0 unless fuel is limited */
    uint64_t tool_calls;
} ortet_stats;

typedef struct ortet_calls {
    const ortet_call *const *items;
    size_t count;
} ortet_calls;

/* Made by the library, and outlives its sandbox. */
typedef struct ortet_result {
    bool ok;          /* the code ran to its end, or exited with status 0 */
    bool truncated;   /* output past the limit was dropped; the run went on */
    bool rolled_back; /* the sandbox is back in its state before this run */
    /* The code's own status; else 1 for an exception or a limit, 124 for a timeout or fuel, 130 for
     * an interrupt, 134 for a trap and 137 for memory. */
    int exit_code;
    const ortet_failure *error;  /* NULL if there was none */
    const ortet_value *value;    /* never NULL; ORTET_NONE where the value has no host form */
    ortet_span text;             /* the value as a REPL shows it; data is NULL if there is none */
    ortet_span out, err;         /* as the guest wrote them, so not always UTF-8 */
    const ortet_value *displays; /* a list of maps from MIME type to string or bytes */
    ortet_stats stats;
    ortet_calls calls;  /* those that were made; a rollback does not undo them */
    ortet_calls denied; /* the first thousand that were not */
    /* If there are any the run is paused, and the result describes it so far. */
    ortet_calls pending;
    bool displays_truncated;        /* `truncated`, and a display is among what was dropped */
    const ortet_value *value_types; /* of `value`; may be NULL */
    double cpu;                     /* seconds of CPU time, over all the run's processes */
    /* The files and links that the run added, modified or removed, as ortet_files_changes lists
     * them. The list stops once its paths pass 16 MiB, at 64 bytes more for each. */
    const ortet_value *changes;
    bool changes_truncated;
} ortet_result;

ORTET_API void ortet_result_free(ortet_result *result);

/* Runs code to its end. A timeout or interrupt first raises inside the guest, which keeps its
 * state. If the guest finds no safe place to stop, traps, or ends on the memory limit, the sandbox
 * returns to its state before the run. Either way it stays usable. */
ORTET_API ortet_status ortet_run(ortet_result **out, ortet_sandbox *box,
                                 const ortet_request *request, ortet_error *err);

/* The calls for which a paused run waits; valid until the next call on the sandbox. */
ORTET_API ortet_calls ortet_sandbox_pending(ortet_sandbox *box);

typedef struct ortet_decision {
    uint32_t id;
    bool approved;
} ortet_decision;

/* Goes on with a paused run; calls left undecided stay pending. Schema, policy and budgets are
 * checked again. Of all the forks of a paused sandbox, only the first to approve a call makes it.
 * A fork's own limits and random numbers count from here on; the run keeps its time and fuel.
 * Of `request`, which may be NULL, only `answers` and the fields on output count. */
ORTET_API ortet_status ortet_resume(ortet_result **out, ortet_sandbox *box,
                                    const ortet_decision *decisions, size_t count,
                                    const ortet_request *request, ortet_error *err);

/* Runs each request in a fork of its own, on `threads` threads (0: all cores), and fills
 * results[count]. On failure all are NULL. Callbacks come from any of the threads. */
ORTET_API ortet_status ortet_snapshot_map(ortet_result **results, ortet_snapshot *snapshot,
                                          const ortet_request *const *requests, size_t count,
                                          const ortet_options *options, unsigned threads,
                                          ortet_error *err);

/* ortet_snapshot_map for a caller that drives each fork itself, reports progress or stops early. */
typedef struct ortet_batch {
    size_t size;
    ortet_snapshot *const *snapshots; /* the parent of each fork; they need not differ */
    size_t count;
    const ortet_options *options; /* of each fork */
    unsigned threads;             /* the caller's is one of them; default: all cores */
    /* Borrows the fork of snapshots[index], on any of the threads. */
    ortet_status (*use)(ortet_sandbox *box, size_t index, void *user, ortet_error *err);
    void (*on_thread_end)(void *user); /* optional; on each thread that the batch has started */
    void *user;
} ortet_batch;

/* Makes, uses and frees each fork. After the first failure, which is the one returned, no more are
 * made, and every run of those in use is interrupted. */
ORTET_API ortet_status ortet_fork_each(const ortet_batch *batch, ortet_error *err);

/* The same run in steps, for event loops and bindings: ortet_start, then ortet_step until
 * ORTET_EVENT_DONE. Steps may come from different threads. The run's clock starts once the guest
 * is loaded, which ortet_start does, and keeps going between steps. */
ORTET_API ortet_status ortet_start(ortet_sandbox *box, const ortet_request *request,
                                   ortet_error *err);

/* ortet_resume in steps. */
ORTET_API ortet_status ortet_start_resume(ortet_sandbox *box, const ortet_decision *decisions,
                                          size_t count, const ortet_request *request,
                                          ortet_error *err);

typedef enum ortet_event_kind {
    ORTET_EVENT_DONE = 1, /* `result` is the caller's to free */
    ORTET_EVENT_OUTPUT,   /* `stream` and `data`, valid until the next call on the sandbox */
    ORTET_EVENT_INPUT,    /* the guest waits for ortet_give_input, for at most `wait` seconds */
    ORTET_EVENT_YIELD,    /* the slice is over */
    ORTET_EVENT_SLEEP,    /* the guest has nothing to do for `wait` seconds, or until a reply */
    ORTET_EVENT_CALL,     /* `call` wants ortet_answer; valid until the next step */
    ORTET_EVENT_CHECK     /* `call` wants ortet_decide from its `step`; likewise */
} ortet_event_kind;

typedef struct ortet_event {
    ortet_event_kind kind;
    ortet_stream stream;
    ortet_span data;
    ortet_result *result;
    double wait;
    const ortet_call *call;
} ortet_event;

/* Runs the guest until there is an event, and never sleeps. A `slice` above 0 bounds the step to
 * about that many seconds. Stepping early, after SLEEP or INPUT, is harmless. A failed step ends
 * the run and rolls it back. */
ORTET_API ortet_status ortet_step(ortet_event *out, ortet_sandbox *box, double slice,
                                  ortet_error *err);

/* Sleeps for `seconds`, or until the run can go on sooner: after an interrupt, a reply, or progress
 * in a transfer. */
ORTET_API void ortet_sleep(ortet_sandbox *box, double seconds);

/* ortet_sleep for an event loop: a descriptor that becomes readable when the run can go on sooner.
 * After SLEEP or INPUT, poll it for at most the event's `wait`, and then step. It belongs to the
 * sandbox, and the next ortet_step or ortet_sandbox_free closes it, so stop watching it first. Do
 * not read it. A wait takes two of the process's descriptors, or three during a transfer. */
ORTET_API ortet_status ortet_wake_descriptor(int *out, ortet_sandbox *box, ortet_error *err);

/* Whether a transfer is under way: an HTTP request, or a call to an S3 store. Otherwise only the
 * host's own replies and interrupts end a wait early, so a host can do without a descriptor.
 * During a transfer `wait` is at most 4 ms for INPUT. So it is for SLEEP, until the run has waited
 * in one of the two ways above; from then on, keep to those. */
ORTET_API bool ortet_is_transferring(ortet_sandbox *box);

/* Leaves `seconds` of the time since the last step out of the run's `timeout` and `tool_wait`. It
 * is for time in which the run could have gone on, but waited for its turn in the host's queue. */
ORTET_API ortet_status ortet_exclude_time(ortet_sandbox *box, double seconds, ortet_error *err);

/* Answers ORTET_EVENT_INPUT. Empty data is the end of the input. */
ORTET_API ortet_status ortet_give_input(ortet_sandbox *box, ortet_span data, ortet_error *err);

/* Stops the run in progress, if there is one. From any thread, but not from a signal handler. */
ORTET_API void ortet_interrupt(ortet_sandbox *box);

/* ---- Files --------------------------------------------------------------------------------- */

/* The file tree of a sandbox or, read-only, of a snapshot; borrowed from it. Relative paths start
 * at /home/user. Failures are ORTET_FILE_ERROR with `os_error` set, ORTET_LIMIT for a full disk,
 * and ORTET_BUSY for a change during a run. */
typedef struct ortet_files ortet_files;

ORTET_API ortet_files *ortet_sandbox_files(ortet_sandbox *box);
ORTET_API ortet_files *ortet_snapshot_files(ortet_snapshot *snapshot);

/* Follows links. A path that leads nowhere is ORTET_OK with ORTET_ABSENT. */
ORTET_API ortet_status ortet_files_stat(ortet_file_info *out, ortet_files *files, const char *path,
                                        ortet_error *err);
ORTET_API ortet_status ortet_files_read(ortet_buffer *out, ortet_files *files, const char *path,
                                        ortet_error *err);

/* The target of a symbolic link; `os_error` is EINVAL for anything else. */
ORTET_API ortet_status ortet_files_read_link(ortet_buffer *out, ortet_files *files,
                                             const char *path, ortet_error *err);

/* Creates or replaces a file, and makes missing folders. On failure nothing has changed. */
ORTET_API ortet_status ortet_files_write(ortet_files *files, const char *path, ortet_span data,
                                         ortet_error *err);

/* Makes a folder and its missing parents. One that exists is no error. */
ORTET_API ortet_status ortet_files_mkdir(ortet_files *files, const char *path, ortet_error *err);

/* Removes a file, a link or an empty folder; with `recursive`, a folder and all that it holds. */
ORTET_API ortet_status ortet_files_remove(ortet_files *files, const char *path, bool recursive,
                                          ortet_error *err);

/* The names in a folder, as a sorted list of strings. Free it with ortet_value_free. */
ORTET_API ortet_status ortet_files_list(ortet_value **out, ortet_files *files, const char *path,
                                        ortet_error *err);

/* The sorted paths that match a pattern with *, ?, [...] and **, relative if the pattern is. */
ORTET_API ortet_status ortet_files_glob(ortet_value **out, ortet_files *files, const char *pattern,
                                        ortet_error *err);

typedef enum ortet_archive_format { ORTET_TAR, ORTET_AGENTFS } ortet_archive_format;

/* Writes the tree under `path` to a host file, or adds a host file's tree under it. AgentFS needs
 * the system's SQLite. A failed import changes nothing. */
ORTET_API ortet_status ortet_files_export(ortet_files *files, const char *path,
                                          const char *host_path, ortet_archive_format format,
                                          ortet_error *err);
ORTET_API ortet_status ortet_files_import(ortet_files *files, const char *path,
                                          const char *host_path, ortet_archive_format format,
                                          ortet_error *err);

/* For the overlay mounted at `path`, or all overlays if it is NULL: a sorted list of maps with a
 * "path" and a "kind" of "added", "modified" or "removed"; the same as a unified diff; and writing
 * the changes to the host. The last two leave out untracked files that a .gitignore names, which
 * stay in the overlay. A diff also leaves out .git, and applying refuses a change to git's hooks or
 * configuration. */
ORTET_API ortet_status ortet_files_changes(ortet_value **out, ortet_files *files, const char *path,
                                           ortet_error *err);
ORTET_API ortet_status ortet_files_diff(ortet_buffer *out, ortet_files *files, const char *path,
                                        ortet_error *err);
ORTET_API ortet_status ortet_files_apply(ortet_files *files, const char *path, ortet_error *err);

/* The changes that applying leaves out, listed in the same way. */
ORTET_API ortet_status ortet_files_ignored(ortet_value **out, ortet_files *files, const char *path,
                                           ortet_error *err);

#define ORTET_WITH_IGNORED 1U    /* leave nothing out */
#define ORTET_WITH_GIT_CONFIG 2U /* apply changes to git's hooks and configuration */
ORTET_API ortet_status ortet_files_diff_with(ortet_buffer *out, ortet_files *files,
                                             const char *path, unsigned flags, ortet_error *err);
ORTET_API ortet_status ortet_files_apply_with(ortet_files *files, const char *path, unsigned flags,
                                              ortet_error *err);

/* ---- Stored snapshots and journals --------------------------------------------------------- */

typedef struct ortet_save_options {
    size_t size;
    /* Embed the guests. Otherwise they are pinned in the runtime's `pin_dir`, and named by hash. A
     * guest that came embedded in a file is never pinned, and is always embedded again. */
    bool portable;
    ortet_span key; /* authenticates the file; it does not encrypt it */
    /* A guest that cannot be pinned, as under a read-only home, fails the save if this is NULL.
     * Else the save goes on, and this gets the cause, for the user to see: the snapshot then opens
     * only where that very guest is installed. Its status is ORTET_OK if all were pinned. */
    ortet_error *warning;
    /* Sandboxes' snapshots only: store just what differs from this snapshot of the same runtime.
     * Loading then needs a snapshot in that very state. */
    ortet_snapshot *base;
} ortet_save_options;

typedef struct ortet_load_options {
    size_t size;
    bool embedded_guests; /* consent to compile guests that the file brings */
    ortet_span key;       /* if one is given the file must have it, and the other way round */
    /* The most that the file may ask for; default: the defaults. Higher limits in the file are
     * lowered to these, and memory, files or processes beyond them are refused. */
    const ortet_limits *limits;
    /* Snapshots only: leave out the interpreters and any paused run, so that no guest is needed. */
    bool files_only;
    ortet_snapshot *base; /* for bytes that were saved with one; other bytes make no use of it */
} ortet_load_options;

/* A stored snapshot holds no native code, grants or secrets; it does hold `env`. Saving to a path
 * is atomic, and a new file is for its owner alone. */
ORTET_API ortet_status ortet_snapshot_to_bytes(ortet_buffer *out, ortet_snapshot *snapshot,
                                               const ortet_save_options *options, ortet_error *err);
ORTET_API ortet_status ortet_snapshot_save(ortet_snapshot *snapshot, const char *path,
                                           const ortet_save_options *options, ortet_error *err);

/* The bytes may be hostile. ORTET_BAD_SNAPSHOT names the cause, which may be a missing guest. A
 * path that cannot be read is ORTET_SYSTEM, with `os_error` set. */
ORTET_API ortet_status ortet_snapshot_from_bytes(ortet_snapshot **out, ortet_runtime *runtime,
                                                 ortet_span data, const ortet_load_options *options,
                                                 ortet_error *err);
ORTET_API ortet_status ortet_snapshot_load(ortet_snapshot **out, ortet_runtime *runtime,
                                           const char *path, const ortet_load_options *options,
                                           ortet_error *err);

typedef struct ortet_hash {
    char text[33]; /* hex digits and a NUL */
} ortet_hash;

/* A hash of memory, files, descriptors and any paused run, which forking, saving and replaying
 * keep. It shows differences, and is no defence against a forger. */
ORTET_API ortet_status ortet_snapshot_hash(ortet_hash *out, ortet_snapshot *snapshot,
                                           ortet_error *err);

/* Describes a snapshot file or a journal, and needs no guest. The map has "kind" ("snapshot" or
 * "journal"), "format", "bytes" and "guests": a list of maps with "name", "id", "module_sha256"
 * and "embedded". A snapshot adds "authenticated", "limits" (a map), "memory" and "disk" (bytes in
 * use), "sections" (a map from name to stored bytes) and "pending" (a list of maps with "id",
 * "tool" and "args"). A journal adds "runs", "sandboxes" and "complete". */
ORTET_API ortet_status ortet_inspect(ortet_value **out, const char *path,
                                     const ortet_load_options *options, ortet_error *err);

/* Ends this sandbox's part in its journal (see ortet_options.record) with its state hash, and
 * reports any failure to write the journal. ortet_sandbox_free does the same but cannot report.
 * After such a failure, runs fail until this is called. ORTET_OK if nothing is being recorded. */
ORTET_API ortet_status ortet_record_finish(ortet_sandbox *box, ortet_error *err);

/* Repeats a journal's runs in the order in which they ended. It needs no tools, network or host
 * files, and has one caller at a time. */
typedef struct ortet_replay ortet_replay;

/* One result as the recording's caller got it: a run that paused has one more for each resume.
 * Made by the library, and may grow at the end. */
typedef struct ortet_replayed {
    ortet_result *result; /* the caller's to free */
    uint64_t number;      /* of the run in the journal, from 1 */
    uint64_t sandbox;     /* 1 for the first, and then forks in the order of their making */
    uint64_t parent;      /* the sandbox that it, or its snapshot, came from; 0 for the first */
    const char *language;
    ortet_span code;
    bool resumed; /* it went on from a pause */
    bool applied; /* it cannot be repeated, as after a timeout: its stored effects were applied */
} ortet_replayed;

/* The journal may be hostile. Its runs get at most the limits in `options`. */
ORTET_API ortet_status ortet_replay_open(ortet_replay **out, ortet_runtime *runtime,
                                         const char *path, const ortet_load_options *options,
                                         ortet_error *err);

/* Replays the next run. `*out` is valid until the next call, and NULL after the last whole run,
 * by when the final state hashes have been checked. ORTET_DIVERGED names the first event, output or
 * state that differs. A failure is final: later calls repeat it. */
ORTET_API ortet_status ortet_replay_next(const ortet_replayed **out, ortet_replay *replay,
                                         ortet_error *err);

/* The state of the sandbox of the run just replayed, to fork from; like a loaded snapshot, it has
 * no grants. Before the first run and after the last, the state of sandbox 1. */
ORTET_API ortet_status ortet_replay_snapshot(ortet_snapshot **out, ortet_replay *replay,
                                             ortet_error *err);

/* A run that had ORTET_STREAM_ALL may have written more than its result keeps. If it is repeated,
 * and did not pause, ortet_replay_next gives all its output to `on_overflow` as well. */
ORTET_API void ortet_replay_on_overflow(ortet_replay *replay, ortet_output_fn *on_overflow,
                                        void *user);

/* Writes a copy of a journal that embeds its guests, for a machine that lacks them. `to` is treated
 * as ortet_options.record is, and may be `path` itself. Of `options` only `embedded_guests` counts.
 */
ORTET_API ortet_status ortet_journal_make_portable(ortet_runtime *runtime, const char *path,
                                                   const char *to,
                                                   const ortet_load_options *options,
                                                   ortet_error *err);

/* False if the journal was cut short, or is still being written. */
ORTET_API bool ortet_replay_is_complete(const ortet_replay *replay);
ORTET_API void ortet_replay_free(ortet_replay *replay);

/* ---- Plain modules ------------------------------------------------------------------------- */

/* Your own WebAssembly, compiled once. Any number of threads may share it. */
typedef struct ortet_module ortet_module;

typedef struct ortet_module_options {
    size_t size;
    const char *sha256; /* in hex; other bytes are refused with ORTET_BAD_MODULE */
    bool memory64;      /* without it, a module with a 64-bit memory is ORTET_MEMORY64 */
} ortet_module_options;

/* `wasm` is a core module of at most 256 MiB, in binary or as text. It may be hostile, but the time
 * and memory of compiling are bounded only by its size. Compiled code goes to the cache. */
ORTET_API ortet_status ortet_module_new(ortet_module **out, ortet_runtime *runtime, ortet_span wasm,
                                        const ortet_module_options *options, ortet_error *err);

/* From a file, or from an http or https URL, which needs `sha256` and the system's libcurl. */
ORTET_API ortet_status ortet_module_open(ortet_module **out, ortet_runtime *runtime,
                                         const char *location, const ortet_module_options *options,
                                         ortet_error *err);
ORTET_API void ortet_module_free(ortet_module *module);

/* In hex. */
ORTET_API const char *ortet_module_sha256(const ortet_module *module);

/* Made by the library. A type is a letter, and crosses as this kind of value:
 *
 *   i  i32        ORTET_INT, signed or unsigned going in, and signed coming out
 *   I  i64        ORTET_INT
 *   f  f32        ORTET_FLOAT; ORTET_INT too, going in
 *   F  f64        likewise
 *   v  v128       16 ORTET_BYTES
 *   x  externref  ORTET_NONE, or an ORTET_INT of the host's choosing
 *   ?  any other reference, which cannot cross */
typedef struct ortet_function {
    const char *module; /* of an import; NULL for an export */
    const char *name;
    const char *parameters, *results;
} ortet_function;

/* The functions that it imports, and those that it exports in order of name; NULL past the last. */
ORTET_API const ortet_function *ortet_module_import(const ortet_module *module, size_t index);
ORTET_API const ortet_function *ortet_module_export(const ortet_module *module, size_t index);

/* An export by name, for any of the module's instances. ORTET_INVALID lists those that it has. */
ORTET_API ortet_status ortet_module_function(const ortet_function **out, const ortet_module *module,
                                             const char *name, ortet_error *err);

/* An instance has one caller at a time, as a sandbox has. Its code runs on the caller's stack if
 * 5 MiB of that are free, and else on one of its own; callbacks always run on the caller's. */
typedef struct ortet_instance ortet_instance;
typedef struct ortet_instance_snapshot ortet_instance_snapshot;

/* Fills in a result for each of `function->results`. It may read and write the instance's memory
 * and call its exports. Returning false traps, with `err->message` as the cause. */
typedef bool ortet_import_fn(ortet_value *results, ortet_instance *inst,
                             const ortet_function *function, const ortet_value *args,
                             ortet_error *err, void *user);

/* It takes the type that the module declares, and comes before WASI's and the store's. */
typedef struct ortet_import {
    size_t size;
    const char *module, *name;
    const char *parameters, *results; /* if given, a module that declares others is refused */
    ortet_import_fn *call;
    void *user;
} ortet_import;

/* In a fork, what is unset is inherited. */
typedef struct ortet_instance_options {
    size_t size;
    /* Its limits, env, seed, mounts, store and `fresh`; the rest is refused. Here `timeout` is for
     * each call, waiting included, and defaults to 5 s. `memory` is all that the instance has, not
     * its growth, and defaults to 16 MiB. */
    const ortet_options *sandbox;
    const ortet_value *files; /* a map from path to string or bytes, written first */
    const char *name;         /* WASI's first argument; default "module" */
    const ortet_value *args;  /* a list of strings: those after it */
    const ortet_import *const *imports;
    size_t import_count;
    const char *store_module; /* the import module of the store's functions; default "ortet" */
    bool no_wasi;

    /* Standard input: `input`, for ortet_module_run only, and then what `on_input` gives. That
     * waits up to `wait` seconds, and returns false if nothing came; `*length` 0 is the end. What a
     * call leaves unread is dropped. */
    ortet_span input;
    bool (*on_input)(char *to, size_t *length, double wait, void *user);
    ortet_output_fn *on_output; /* without it, only ortet_module_run keeps output */
    /* Asked about every 50 ms while a call or the start function runs. True interrupts it. */
    bool (*should_stop)(void *user);
    void *user;
    bool stream_all; /* `on_output` also gets what passes the limit on output */
} ortet_instance_options;

/* Runs the start function and then any `_initialize`, which fail as calls do. A memory, table or
 * tag that the module imports is made for it. ORTET_BAD_IMPORT names any other that is missing. */
ORTET_API ortet_status ortet_instance_new(ortet_instance **out, ortet_module *module,
                                          const ortet_instance_options *options, ortet_error *err);

/* From one of its own callbacks, it interrupts the call and takes effect when that returns. */
ORTET_API void ortet_instance_free(ortet_instance *inst);

/* The `user` of its options, for imports that forks share. */
ORTET_API void *ortet_instance_user(const ortet_instance *inst);

/* `results` has room for all of the function's, and any bytes in them last until the next call.
 *
 * Here wrong guest code is a status: ORTET_TRAP, ORTET_TIMEOUT, ORTET_INTERRUPTED, or ORTET_EXITED
 * with the exit status in `os_error`. Nothing is rolled back, and the instance can be called again.
 * Exiting with 0 from a function that has no results is success. */
ORTET_API ortet_status ortet_instance_call(ortet_value *results, ortet_instance *inst,
                                           const ortet_function *function, const ortet_value *args,
                                           size_t arg_count, ortet_error *err);

/* Stops the call in progress, if there is one. From any thread, but not from a signal handler. */
ORTET_API void ortet_instance_interrupt(ortet_instance *inst);

/* Its first memory, exported or not. A range that is out of bounds is ORTET_INVALID. */
ORTET_API uint64_t ortet_instance_memory_size(const ortet_instance *inst);
ORTET_API ortet_status ortet_instance_read(void *to, ortet_instance *inst, uint64_t address,
                                           size_t length, ortet_error *err);
ORTET_API ortet_status ortet_instance_write(ortet_instance *inst, uint64_t address, ortet_span data,
                                            ortet_error *err);

/* The value of an exported global that is a number. */
ORTET_API ortet_status ortet_instance_global(ortet_value *out, ortet_instance *inst,
                                             const char *name, ortet_error *err);

/* What WASI shows it. Not during a call. */
ORTET_API ortet_files *ortet_instance_files(ortet_instance *inst);

/* Forks and snapshots hold memory, globals, files and descriptors. For a module that has other
 * state, such as a table that it changes, they fail with ORTET_INVALID and the reason. */
ORTET_API ortet_status ortet_instance_fork(ortet_instance **out, ortet_instance *inst,
                                           const ortet_instance_options *options, ortet_error *err);
ORTET_API ortet_status ortet_instance_save(ortet_instance_snapshot **out, ortet_instance *inst,
                                           ortet_error *err);
ORTET_API ortet_status ortet_instance_snapshot_fork(ortet_instance **out,
                                                    ortet_instance_snapshot *snapshot,
                                                    const ortet_instance_options *options,
                                                    ortet_error *err);
ORTET_API void ortet_instance_snapshot_free(ortet_instance_snapshot *snapshot);

/* The bytes name the module by hash, and hold no imports, arguments, mounts or store. Of the
 * options only the keys and `limits` count. */
ORTET_API ortet_status ortet_instance_snapshot_to_bytes(ortet_buffer *out,
                                                        ortet_instance_snapshot *snapshot,
                                                        const ortet_save_options *options,
                                                        ortet_error *err);
ORTET_API ortet_status ortet_instance_snapshot_from_bytes(ortet_instance_snapshot **out,
                                                          ortet_module *module, ortet_span data,
                                                          const ortet_load_options *options,
                                                          ortet_error *err);

/* Runs a WASI command's `_start` in an instance of its own. As with ortet_run, a trap, a timeout or
 * an exit status is ORTET_OK with a result that tells of it. */
ORTET_API ortet_status ortet_module_run(ortet_result **out, ortet_module *module,
                                        const ortet_instance_options *options, ortet_error *err);

/* ---- Object stores ------------------------------------------------------------------------- */

/* Bytes under keys. A key is 1 to 1,024 bytes of UTF-8 with no NUL, and is never read as a path.
 * Any number of threads, sandboxes and instances may share a store. A failure of the back end is
 * ORTET_STORE_ERROR, as is a call that is not granted, which has the `os_error` EACCES. */

/* `capacity` bounds the bytes of keys and values; 0 is 1 GiB. */
ORTET_API ortet_status ortet_store_new_memory(ortet_store **out, uint64_t capacity,
                                              ortet_error *err);

/* A key is a file below `path`, which is made if need be. Links are never followed. A file
 * keeps its mode when it is replaced, and a snapshot is for its owner alone. */
ORTET_API ortet_status ortet_store_new_folder(ortet_store **out, const char *path,
                                              ortet_error *err);

typedef struct ortet_s3_options {
    size_t size;
    /* https://HOST/BUCKET, https://BUCKET.s3.REGION.HOST or s3://BUCKET; each may go on with a
     * /PREFIX for all keys. The last form is at `endpoint`. */
    const char *url;
    /* Default: the host's own, $AWS_REGION, $AWS_DEFAULT_REGION, the profile's, us-east-1. */
    const char *region;
    /* Default: $AWS_ACCESS_KEY_ID, $AWS_SECRET_ACCESS_KEY and $AWS_SESSION_TOKEN, unless `profile`
     * is given; else the profile's. With no access key, or an empty one, requests are not signed.
     */
    const char *access_key, *secret_key, *session_token;
    const char *ca_file; /* certificates to trust in place of the system's */
    double timeout;      /* seconds without progress before an attempt is given up; default 30 */
    uint32_t attempts;   /* for each request; default 4 */
    uint32_t page_size;  /* keys in each request of a list; default 1,000 */
    const char *profile; /* in ~/.aws/credentials and ~/.aws/config; default $AWS_PROFILE */
    /* Default: $AWS_ENDPOINT_URL_S3, $AWS_ENDPOINT_URL, the profile's, AWS. */
    const char *endpoint;
    /* A metadata service to ask for keys: EC2's if it has no path, else a container's. Default:
     * $ORTET_S3_METADATA_URL, where no other keys are found. No other is ever asked. */
    const char *metadata_url;
} ortet_s3_options;

/* Sends nothing yet. Needs the system's libcurl, 7.87 or later. */
ORTET_API ortet_status ortet_store_new_s3(ortet_store **out, const ortet_s3_options *options,
                                          ortet_error *err);

/* The server that was chosen for an s3:// URL, which lasts as long as the store. Else NULL. */
ORTET_API const char *ortet_store_endpoint(const ortet_store *store);

typedef void ortet_bytes_fn(ortet_span data, void *sink);

/* A store that the host serves. Its functions may be called from several threads at once. Each
 * returns false if it failed, and may then say why in `err->message`, which guests get to see. */
typedef struct ortet_store_source {
    size_t size;
    /* Calls `give` with the value, or with its pieces in order; not at all if the key is absent. */
    bool (*get)(const char *key, ortet_bytes_fn *give, void *sink, ortet_error *err, void *user);
    /* Either of these two may be NULL, and then its calls fail. Keys may be listed in any order. */
    bool (*put)(const char *key, ortet_span value, ortet_error *err, void *user);
    bool (*list)(const char *prefix, ortet_name_fn *each, void *sink, ortet_error *err, void *user);
    void (*release)(void *user); /* once nothing uses the store, if it was made; may be NULL */
    void *user;
    /* As ortet_store_put_if and ortet_store_delete. These may be NULL too. */
    bool (*put_if)(bool *stored, const char *key, ortet_span value, const ortet_span *expected,
                   ortet_error *err, void *user);
    bool (*remove)(const char *key, ortet_error *err, void *user);
} ortet_store_source;

ORTET_API ortet_status ortet_store_new(ortet_store **out, const ortet_store_source *source,
                                       ortet_error *err);

/* The same store, limited to keys that start with one of these strings; "" matches all. Each is a
 * list of at most 1,000, and NULL grants nothing. Reading covers listing. It can only take away. */
ORTET_API ortet_status ortet_store_grant(ortet_store **out, ortet_store *store,
                                         const ortet_value *read, const ortet_value *write,
                                         ortet_error *err);
ORTET_API void ortet_store_free(ortet_store *store);

/* An absent key is ORTET_OK, with `out->data` NULL. */
ORTET_API ortet_status ortet_store_get(ortet_buffer *out, ortet_store *store, const char *key,
                                       ortet_error *err);

/* Readers see the old value or the new one. */
ORTET_API ortet_status ortet_store_put(ortet_store *store, const char *key, ortet_span value,
                                       ortet_error *err);

/* Puts only if the key holds the `expected` bytes or, with NULL, is absent. No other writer comes
 * between the check and the put, in any process. The key must be granted for reading and writing.
 * After a failure the value may or may not have been stored. */
ORTET_API ortet_status ortet_store_put_if(bool *stored, ortet_store *store, const char *key,
                                          ortet_span value, const ortet_span *expected,
                                          ortet_error *err);

/* An absent key is no error. It needs the grant for writing. */
ORTET_API ortet_status ortet_store_delete(ortet_store *store, const char *key, ortet_error *err);

/* The keys that start with `prefix` and may be read, as a list of strings in the order of their
 * bytes. Free it with ortet_value_free. */
ORTET_API ortet_status ortet_store_list(ortet_value **out, ortet_store *store, const char *prefix,
                                        ortet_error *err);

/* ortet_snapshot_save and ortet_snapshot_load, on a store. An absent key is ORTET_BAD_SNAPSHOT. */
ORTET_API ortet_status ortet_snapshot_put(ortet_snapshot *snapshot, ortet_store *store,
                                          const char *key, const ortet_save_options *options,
                                          ortet_error *err);
ORTET_API ortet_status ortet_snapshot_get(ortet_snapshot **out, ortet_runtime *runtime,
                                          ortet_store *store, const char *key,
                                          const ortet_load_options *options, ortet_error *err);

/* ---- For front ends ------------------------------------------------------------------------ */

/* These read an option as a user writes it. A wrong one is ORTET_INVALID, with a message that names
 * `option`, which may be NULL. A duration is a number above 0 and "ms", "s", "sec", "m", "min", "h"
 * or nothing. A size has "K", "M" or "G", with or without "B" or "iB"; all count in 1024s. */
ORTET_API ortet_status ortet_parse_duration(double *seconds, const char *option, const char *text,
                                            ortet_error *err);
ORTET_API ortet_status ortet_parse_size(uint64_t *bytes, const char *option, const char *text,
                                        ortet_error *err);

/* HOST:GUEST, and maybe ":ro", ":rw" or ":overlay". On success it cuts `text` in pieces, and sets
 * the mode and both paths of `out`, which point into it. */
ORTET_API ortet_status ortet_parse_mount(ortet_mount *out, const char *option, char *text,
                                         ortet_error *err);

/* One object with "ok", "value", "text", "stdout", "stderr", "truncated", "exit_code", "error",
 * "rolled_back", "displays", "calls", "denied", "pending" and "stats". Values are written as by
 * ortet_value_to_json. */
ORTET_API ortet_status ortet_result_to_json(ortet_buffer *out, const ortet_result *result,
                                            ortet_error *err);

/* A text of more than `most` characters keeps its start and its end, where a failure is told, with
 * a line between them that counts what is left out. So does `cut`, which may be NULL. */
ORTET_API ortet_status ortet_shorten(ortet_buffer *out, size_t *cut, ortet_span text, size_t most,
                                     ortet_error *err);

/* The MIME type of a picture that models take: a PNG, JPEG or GIF of at most 3 MiB. Else NULL. */
ORTET_API const char *ortet_picture_type(ortet_span data);

typedef struct ortet_summary {
    ortet_buffer json; /* the caller's to free */
    size_t picture_count;
    ortet_span pictures[16]; /* they point into the result, and the JSON refers to them in order */
} ortet_summary;

/* ortet_result_to_json, cut for a model. Each text is shortened to `most` characters, a value that
 * does not fit in as many is null, and a list stops at 50 items, which share that room. The list
 * "notices" says what was left out. A call has its message alone, as "error". */
ORTET_API ortet_status ortet_result_summarize(ortet_summary *out, const ortet_result *result,
                                              size_t most, ortet_error *err);

/* ---- Checkers and bundlers ----------------------------------------------------------------- */

typedef enum ortet_role { ORTET_CHECKER = 1, ORTET_BUNDLER } ortet_role;

/* A compiler of the user's, in one role; docs/typescript.md says what it is asked and answers. */
typedef struct ortet_compiler {
    size_t size;
    const char *name;
    ortet_role role;
    const char *module; /* the path of a guest's module, which must have the digest `sha256` */
    const char *sha256;
    const char *language; /* or else a program, in one of the runtime's languages */
    ortet_span code;
} ortet_compiler;

/* A name that the role has already is refused. From any thread. */
ORTET_API ortet_status ortet_compiler_add(ortet_runtime *runtime, const ortet_compiler *compiler,
                                          ortet_error *err);

/* The sorted names of a role's compilers. Free the list with ortet_value_free. */
ORTET_API ortet_status ortet_compiler_names(ortet_value **out, ortet_runtime *runtime,
                                            ortet_role role, ortet_error *err);

/* The installed guests that hold compilers, and are no language; NULL past the last.
 * ortet_runtime_prepare takes their names too. */
ORTET_API const ortet_guest_info *ortet_compiler_guest(const ortet_runtime *runtime, size_t index);

/* A project that the host serves. Each function gets a clean path within the root, "" for the root
 * itself, and returns 0 or an errno value. Any but ENOENT fails the whole task. They are called
 * from the caller's thread. */
typedef struct ortet_project_source {
    size_t size;
    int (*read)(const char *path, ortet_bytes_fn *give, void *sink, void *user);
    int (*file_exists)(bool *out, const char *path, void *user);
    int (*folder_exists)(bool *out, const char *path, void *user);
    int (*entries)(const char *path, ortet_name_fn *each, void *sink, void *user);
    /* Optional. Gives the path with its links followed: from the root, or absolute under the
     * project's `root`. What leads anywhere else is not read. */
    int (*real_path)(const char *path, ortet_name_fn *give, void *sink, void *user);
    void *user;
} ortet_project_source;

/* Set at most one of `map`, `files` and `source`. With none, `root` is a folder of the host. */
typedef struct ortet_project {
    size_t size;
    const ortet_value *map; /* from relative names to strings or bytes */
    ortet_files *files;     /* those under `root`; default /home/user */
    const ortet_project_source *source;
    const char *root;
} ortet_project;

typedef struct ortet_task {
    size_t size;
    const char *compiler; /* default "tsgo" or "esbuild" */
    /* Files or folders. One that leaves the root is ORTET_INVALID. Default: the whole project. */
    const char *const *entries;
    size_t entry_count;
    const ortet_value *options; /* a map of the compiler's own */
    const ortet_limits *limits; /* default 120 seconds and 2 GiB; passing one is ORTET_LIMIT */
    /* Optional, and asked about every 20 ms. True ends the task, with ORTET_LIMIT. */
    bool (*is_cancelled)(void *user);
    void *user;
} ortet_task;

/* Made by the library, and may grow at the end. No string is NULL, and all are UTF-8. */
typedef struct ortet_diagnostic {
    const char *file;      /* relative to the root; empty if there is none */
    uint32_t line, column; /* from 1, or both 0; columns count UTF-16 units */
    const char *severity;  /* "error" or "warning" */
    const char *code;      /* such as "TS2322"; may be empty */
    const char *message;
    const char *checker; /* the compiler's name */
} ortet_diagnostic;

typedef struct ortet_report {
    bool ok;                                    /* no diagnostic is an error */
    const ortet_diagnostic *const *diagnostics; /* in order of file and place */
    size_t count;
    ortet_span code; /* the bundle; empty unless `ok` */
} ortet_report;

/* Each task runs in a sandbox of its own, which sees the project alone. Wrong code is ORTET_OK with
 * diagnostics. A compiler that is asked for in a role that it lacks is ORTET_INVALID. */
ORTET_API ortet_status ortet_check(ortet_report **out, ortet_runtime *runtime,
                                   const ortet_project *project, const ortet_task *task,
                                   ortet_error *err);
ORTET_API ortet_status ortet_bundle(ortet_report **out, ortet_runtime *runtime,
                                    const ortet_project *project, const ortet_task *task,
                                    ortet_error *err);
ORTET_API void ortet_report_free(ortet_report *report);

#ifdef __cplusplus
}
#endif

#endif
