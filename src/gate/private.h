/* What only the files of src/gate may see. */
#ifndef ORTET_GATE_PRIVATE_H
#define ORTET_GATE_PRIVATE_H

#include "gate/gate.h"
#include "store/store.h"

enum { MOST_DENIED_BYTES = 4 << 20 }; /* of the arguments that a result lists as denied */

/* Shared by all the copies of a pending call, of which only one may be made. */
typedef struct ticket {
    refcount refs;
    atomic_bool used;
} ticket;

typedef struct call_record {
    ortet_call shown; /* points into what follows */
    call_stage stage;
    bool was_made, is_listed; /* listed: it will appear in the result */
    bool needs_approval;
    bool met_approver; /* on its way along the chain */
    bool has_place;    /* it waited at `next_step` itself, and not in another chain */
    size_t next_step;
    buffer approved;          /* the step that the host has approved it for, until that is used */
    const granted_tool *tool; /* NULL in a copy, until it is resumed */
    shared_value *args;       /* may be NULL; with their types they are a list of the two */
    size_t weight;            /* bytes of its message */
    size_t cost;              /* bytes that the host may hold for that: see ortet__value_cost */
    buffer name, step, error_type, error_message;
    buffer answer; /* the message for the guest */
    ticket *once;  /* NULL unless it has been pending */
    ortet_value *request;
    http_transfer *transfer;
    store_operation *operation;
} call_record;

typedef struct host_reply {
    struct host_reply *next;
    uint32_t id;
    ortet_verdict verdict; /* 0 for a tool's reply */
    buffer answer;         /* empty for an error */
    buffer type, message;
} host_reply;

struct calls {
    /* Set by the owner, who keeps them alive. */
    authority *granted;
    const ortet_limits *limits;
    uint64_t sandbox_number; /* for the audit log */
    ortet_store *store;      /* may be NULL */
    wheel_taker *take_wheel;
    void *owner;

    call_table table;
    _Atomic(host_reply *) inbox; /* newest first */
    http_client *client;
    http_access access; /* the authority's, with `links` */
    registry_links links;
    uint64_t put_bytes; /* that the run has put in the store */
    buffer fetching;    /* of call_record pointers */
    buffer delivered;   /* the answer that the guest is about to take */
    bool failed;        /* for lack of memory; the run cannot go on */
};

struct gate {
    gate_state *state;
    randomness random;
    bool frozen;               /* a fixed clock, for making golden images */
    uint64_t monotonic_offset; /* hides the host's uptime; wraps, and is 0 until the first run */
    event_log log;
    uint64_t wake_at; /* the end of the wait in progress; 0 if there is none */
    buffer input;     /* what the host has given and the guest has not yet been shown */
    bool has_input;
    struct calls calls;
    host_access hosts;  /* zero if there is no host to ask */
    bool awaits_answer; /* the guest is blocked in ortet__gate_wait */
};

/* NULL if there is none. */
static inline call_record *table_record(const call_table *self, size_t index) {
    return index < table_count(self) ? ((call_record **)(void *)self->records.data)[index] : NULL;
}

/* ---- call_table.c */

/* The memory that a value takes here and again as the objects of a host's language, for which
 * Python's stand. That can be fifty times its length on the wire. */
size_t ortet__value_cost(const ortet_value *value);

/* Adds a record in STAGE_QUEUED that is in no queue yet. NULL for lack of memory. */
call_record *ortet__table_add(call_table *self, ortet_call_kind kind, ortet_span name);
void ortet__table_move(call_table *self, call_record *record, call_stage stage);

/* Frees what a denied call holds, but for its arguments if the list of denials has room. */
void ortet__table_deny(call_table *self, call_record *record);

/* Forgets a record whose answer the guest has taken, unless it is listed. */
void ortet__table_close(call_table *self, call_record *record);

/* The oldest record that was moved to the queue's stage and is still there, or NULL. */
call_record *ortet__table_next(call_table *self, call_stage stage);

/* Points `shown` at the record's own fields again, after one has changed. */
void ortet__record_refresh(call_record *self);

/* Takes `args` in place of those that it has. False if it is left with none. */
bool ortet__record_set_arguments(call_record *self, ortet_value *args);

/* False for lack of memory. */
bool ortet__record_take_ticket(call_record *self);
void ortet__record_drop_ticket(call_record *self);

/* Frees its request, and abandons the transfer or the store's operation if one is under way. */
void ortet__record_end_transfer(call_record *self);

/* ---- calls.c */

/* The guest is far past the limits that it is told of, and has gone on sending; or it is `halfway`
 * from them to that. */
bool ortet__calls_are_flooded(const struct calls *self, bool halfway);

/* Takes a guest's message, which may be hostile. False if it is malformed, if the table is
 * `flooded`, or if `failed` is set; the guest cannot go on. */
bool ortet__calls_open(struct calls *self, uint32_t guest_id, ortet_span message);

/* Drops the run's calls. */
void ortet__calls_reset(struct calls *self);

/* ---- replies.c */

/* All that has come, oldest first. */
host_reply *ortet__replies_take(struct calls *self);

/* Returns the next one. */
host_reply *ortet__reply_free(host_reply *self);

/* A reply that is in no inbox. */
ortet_status ortet__reply_of(host_reply **out, const ortet_pending_answer *given, ortet_error *err);

/* An answer is this head and then a value. Its id is filled in last. */
void ortet__answer_begin(buffer *out, const char *key);
void ortet__answer_address(buffer *answer, uint32_t guest_id);

/* ---- store_calls.c */

/* "store.get" and so on. */
ortet_span ortet__store_call_name(const ortet_value *message);

/* What the list of calls shows: the key or prefix, and the size of a value. NULL for lack of
 * memory. */
ortet_value *ortet__store_call_args(const ortet_value *message);

/* Checks the message, which is hostile, against grants and limits, and does no I/O. */
void ortet__store_call_check(denial *why, struct calls *self, const ortet_value *message);

/* For a message that passed the check, and outlives the operation. NULL for lack of memory. */
store_operation *ortet__store_call_begin(const struct calls *self, const ortet_value *message);

/* Moves it on, and never waits for the network. False while it is under way. Else it adds the wire
 * form of the answer's value to `answer`, or fills in `why`. */
bool ortet__store_call_outcome(buffer *answer, denial *why, store_operation *operation);

/* ---- audit.c */

/* Logs that `event` has befallen the call. Returns an errno value. */
int ortet__audit(struct calls *self, const call_record *record, const char *event);

/* At the end of a run: logs how many lines were left out, if any were. */
void ortet__audit_omissions(const struct calls *self);

#endif
