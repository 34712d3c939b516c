/* All use of Node-API: handles as JavaScript objects, and jobs as calls and promises. */
#include <node_api.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "jobs.h"

/* Seconds for which the caller waits for a job, before it takes a promise instead. */
#define PATIENCE 100e-6

/* A longer reply is handed to V8, not copied. */
enum { MOST_COPIED = 16 << 10 };

static napi_value throw_for_memory(napi_env env) {
    (void)napi_throw_error(env, "ENOMEM", ortet_status_text(ORTET_NOMEM));
    return NULL;
}

/* ---- Handles. V8 is told their weight, so that it collects them before the host runs short. */

typedef struct holder {
    handle *held; /* NULL once it is released */
    int64_t weight;
} holder;

static void set_weight(napi_env env, holder *self, int64_t weight) {
    int64_t total;
    if (weight != self->weight)
        (void)napi_adjust_external_memory(env, weight - self->weight, &total);
    self->weight = weight;
}

static void let_go(napi_env env, holder *self) {
    if (self->held)
        handle_release(self->held);
    self->held = NULL;
    set_weight(env, self, 0);
}

static void collect_holder(napi_env env, void *data, void *hint) {
    (void)hint;
    let_go(env, data);
    free(data);
}

static holder *holder_of(napi_env env, napi_value value) {
    void *data = NULL;
    (void)napi_get_value_external(env, value, &data);
    return data;
}

static void get_arguments(napi_value *out, size_t count, napi_env env, napi_callback_info info) {
    (void)napi_get_cb_info(env, info, &count, out, NULL, NULL);
}

static int64_t integer_of(napi_env env, napi_value value) {
    int64_t number = 0;
    (void)napi_get_value_int64(env, value, &number);
    return number;
}

static bool flag_of(napi_env env, napi_value value) {
    bool flag = false;
    (void)napi_get_value_bool(env, value, &flag);
    return flag;
}

/* (isSandbox, weight) */
static napi_value new_handle(napi_env env, napi_callback_info info) {
    napi_value args[2], external;
    get_arguments(args, 2, env, info);
    holder *self = calloc(1, sizeof *self);
    if (!self || napi_create_external(env, self, collect_holder, NULL, &external)) {
        free(self);
        return throw_for_memory(env);
    }
    self->held = handle_new(flag_of(env, args[0]));
    set_weight(env, self, integer_of(env, args[1]));
    return self->held ? external : throw_for_memory(env);
}

/* (handle, weight) */
static napi_value weigh(napi_env env, napi_callback_info info) {
    napi_value args[2];
    get_arguments(args, 2, env, info);
    holder *self = holder_of(env, args[0]);
    if (self && self->held)
        set_weight(env, self, integer_of(env, args[1]));
    return NULL;
}

/* (handle) */
static napi_value release(napi_env env, napi_callback_info info) {
    napi_value given;
    get_arguments(&given, 1, env, info);
    holder *self = holder_of(env, given);
    if (self)
        let_go(env, self);
    return NULL;
}

/* ---- Jobs. */

/* The arguments of an operation: the buffers that make up its message, or undefined; the count of
 * values in that; whether it is likely to be brief; a buffer, and the place in it from which there
 * is room for a reply; and the job's handles. */
enum { CHUNKS, NODES, IS_BRIEF, SLAB, SLAB_USED, HANDLES, ARGUMENTS = HANDLES + MOST_HANDLES };

/* Returns the length of the message, and copies it unless `to` is NULL. */
static size_t join_chunks(char *to, napi_env env, napi_value chunks) {
    uint32_t count = 0;
    bool is_list = !napi_get_array_length(env, chunks, &count);
    size_t total = 0;
    for (uint32_t i = 0; i < (is_list ? count : 1); i++) {
        napi_value chunk = chunks;
        void *data = NULL;
        size_t length = 0;
        if (is_list)
            (void)napi_get_element(env, chunks, i, &chunk);
        (void)napi_get_buffer_info(env, chunk, &data, &length);
        if (to && length)
            memcpy(to + total, data, length);
        total += length;
    }
    return total;
}

/* NULL if it has thrown. */
static job *read_job(napi_value args[ARGUMENTS], napi_env env, napi_callback_info info) {
    size_t count = ARGUMENTS;
    void *what;
    (void)napi_get_cb_info(env, info, &count, args, NULL, &what);
    size_t nodes = (size_t)integer_of(env, args[NODES]);
    job *self = job_new(what, nodes ? join_chunks(NULL, env, args[CHUNKS]) : 0, nodes);
    if (!self) {
        (void)throw_for_memory(env);
        return NULL;
    }
    if (nodes)
        (void)join_chunks(self->message, env, args[CHUNKS]);
    for (size_t i = 0; i < MOST_HANDLES; i++) {
        const holder *each = holder_of(env, args[HANDLES + i]);
        if (each && !each->held) {
            job_free(self);
            (void)napi_throw_error(env, "ERR_ORTET_CLOSED", "the object is closed");
            return NULL;
        }
        self->handles[i] = each ? each->held : NULL;
    }
    return self;
}

static void collect_reply(napi_env env, void *data, void *hint) {
    (void)env, (void)hint;
    free(data);
}

/* Frees the job. Gives its reply in a buffer, or undefined; a failure's is put in an array. */
static napi_value take_reply(napi_env env, job *done) {
    writer *reply = &done->reply;
    napi_value buffer = NULL, failure = NULL;
    if (reply->length > MOST_COPIED) {
        (void)napi_create_external_buffer(env, reply->length, reply->data, collect_reply, NULL,
                                          &buffer);
        reply->data = NULL;
    } else if (reply->length) {
        (void)napi_create_buffer_copy(env, reply->length, reply->data, NULL, &buffer);
    }
    bool is_lost = reply->failed || (reply->length && !buffer);
    if ((done->failed || is_lost) && !napi_create_array(env, &failure) && !is_lost)
        (void)napi_set_element(env, failure, 0, buffer);
    if (!buffer)
        (void)napi_get_undefined(env, &buffer);
    job_free(done);
    return failure ? failure : buffer;
}

/* A buffer of its own would cost a tenth of a small run. So a reply that fits goes in the caller's,
 * and this gives its length. */
static napi_value take_reply_at_once(napi_env env, job *done, const napi_value *args) {
    char *slab = NULL;
    size_t size = 0, used = (size_t)integer_of(env, args[SLAB_USED]), length = done->reply.length;
    napi_value number = NULL;
    if (done->failed || !length || napi_get_buffer_info(env, args[SLAB], (void **)&slab, &size) ||
        used + length > size)
        return take_reply(env, done);
    memcpy(slab + used, done->reply.data, length);
    job_free(done);
    (void)napi_create_uint32(env, (uint32_t)length, &number);
    return number;
}

static napi_value perform(napi_env env, napi_callback_info info) {
    napi_value args[ARGUMENTS];
    job *self = read_job(args, env, info);
    if (!self)
        return NULL;
    job_perform(self);
    return take_reply_at_once(env, self, args);
}

/* ---- Promises. */

/* Where the threads leave finished jobs for one thread of JavaScript. It outlives a worker that
 * ends with jobs under way. */
typedef struct mailbox {
    pthread_mutex_t guard;
    napi_threadsafe_function bell; /* NULL once that thread has ended */
    size_t uses;                   /* the bell's, and one for each job that has yet to ring it */
    size_t promises;               /* that are unsettled; they keep the event loop alive */
} mailbox;

typedef struct promise {
    mailbox *home;
    napi_deferred deferred;
    job *awaited;
} promise;

static void unlock_and_drop(mailbox *self) {
    bool is_last = --self->uses == 0;
    (void)pthread_mutex_unlock(&self->guard);
    if (is_last) {
        (void)pthread_mutex_destroy(&self->guard);
        free(self);
    }
}

static void close_mailbox(napi_env env, void *data, void *hint) {
    (void)env, (void)hint;
    mailbox *self = data;
    (void)pthread_mutex_lock(&self->guard);
    self->bell = NULL;
    unlock_and_drop(self);
}

/* Without `env`, the thread of JavaScript has ended. */
static void settle(napi_env env, napi_value callback, void *context, void *data) {
    (void)callback;
    promise *self = data;
    mailbox *home = context;
    if (!env) {
        job_free(self->awaited);
    } else {
        if (--home->promises == 0)
            (void)napi_unref_threadsafe_function(env, home->bell);
        (void)napi_resolve_deferred(env, self->deferred, take_reply(env, self->awaited));
    }
    free(self);
}

static void ring(job *done, void *user) {
    (void)done;
    mailbox *home = ((promise *)user)->home;
    (void)pthread_mutex_lock(&home->guard);
    if (!home->bell || napi_call_threadsafe_function(home->bell, user, napi_tsfn_nonblocking))
        settle(NULL, NULL, home, user);
    unlock_and_drop(home);
}

/* Gives the reply if it comes at once, and else a promise of it. */
static napi_value submit(napi_env env, napi_callback_info info) {
    napi_value args[ARGUMENTS];
    void *data = NULL;
    job *asked = read_job(args, env, info);
    if (!asked)
        return NULL;
    promise *later = malloc(sizeof *later);
    if (!later || napi_get_instance_data(env, &data)) {
        free(later);
        job_free(asked);
        return throw_for_memory(env);
    }
    /* With other jobs under way, the event loop has better things to do than to wait. */
    mailbox *home = data;
    if (job_submit(asked, flag_of(env, args[IS_BRIEF]) && !home->promises ? PATIENCE : 0)) {
        free(later);
        return take_reply_at_once(env, asked, args);
    }
    napi_value result = NULL;
    *later = (promise){.home = home, .awaited = asked};
    /* This fails only while the thread is being ended, and then nothing is settled any more. */
    (void)napi_create_promise(env, &later->deferred, &result);
    if (home->promises++ == 0)
        (void)napi_ref_threadsafe_function(env, home->bell);
    (void)pthread_mutex_lock(&home->guard);
    home->uses++;
    (void)pthread_mutex_unlock(&home->guard);
    job_notify(asked, ring, later);
    return result;
}

static bool open_mailbox(napi_env env) {
    mailbox *self = malloc(sizeof *self);
    napi_value name;
    if (!self)
        return false;
    *self = (mailbox){.guard = PTHREAD_MUTEX_INITIALIZER, .uses = 1};
    if (napi_create_string_utf8(env, "ortet", NAPI_AUTO_LENGTH, &name) ||
        napi_create_threadsafe_function(env, NULL, NULL, name, 0, 1, self, close_mailbox, self,
                                        settle, &self->bell)) {
        free(self);
        return false;
    }
    return !napi_unref_threadsafe_function(env, self->bell) &&
           !napi_set_instance_data(env, self, NULL, NULL);
}

/* ---- The module. */

static bool define(napi_env env, napi_value owner, const char *name, napi_callback function,
                   const void *data) {
    napi_value value;
    return !napi_create_function(env, name, NAPI_AUTO_LENGTH, function, (void *)data, &value) &&
           !napi_set_named_property(env, owner, name, value);
}

/* An object with a function for each operation. */
static bool define_operations(napi_env env, napi_value exports, const char *name,
                              napi_callback way) {
    const operation *const tables[] = {creating_operations, sandbox_operations, run_operations,
                                       file_operations, stored_operations};
    napi_value all;
    bool ok = !napi_create_object(env, &all) && !napi_set_named_property(env, exports, name, all);
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        for (const operation *each = tables[i]; ok && each->name; each++)
            ok = define(env, all, each->name, way, each);
    return ok;
}

NAPI_MODULE_EXPORT int32_t NODE_API_MODULE_GET_API_VERSION(void);

NAPI_MODULE_INIT() {
    napi_value version;
    if (threads_start() && open_mailbox(env) && define(env, exports, "handle", new_handle, NULL) &&
        define(env, exports, "weigh", weigh, NULL) &&
        define(env, exports, "release", release, NULL) &&
        define_operations(env, exports, "perform", perform) &&
        define_operations(env, exports, "submit", submit) &&
        !napi_create_string_utf8(env, ortet_version(), NAPI_AUTO_LENGTH, &version) &&
        !napi_set_named_property(env, exports, "version", version))
        return exports;
    (void)napi_throw_error(env, NULL, "Ortet cannot start: the host is out of threads or memory");
    return NULL;
}
