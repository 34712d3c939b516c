/* A run's calls to the host, from the guest's message to its answer.
 *
 * A call is checked against schema, policy and budgets, passes its chain of steps, spends its
 * budgets, and only then reaches the host. The host hears of it through an event, never on the
 * guest's fiber, and its reply comes through an inbox that any thread may add to. */
#ifndef ORTET_GATE_CALLS_H
#define ORTET_GATE_CALLS_H

#include "base/value.h"
#include "gate/store_calls.h"
#include "policy/authority.h"

#define APPROVAL_STEP "approve"

enum { MOST_DENIED_BYTES = 4 << 20 }; /* of the arguments that a result lists as denied */

typedef enum call_stage {
    STAGE_QUEUED,    /* is due to move along its chain */
    STAGE_CHECKING,  /* a step has been asked */
    STAGE_APPROVING, /* the approver has; it may be a person, so no clock runs */
    STAGE_PENDING,
    STAGE_RUNNING,
    STAGE_FETCHING,
    STAGE_ANSWERED, /* the guest has yet to take the answer */
    STAGE_CLOSED,
    STAGE_COUNT
} call_stage;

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
    bool step_is_passed; /* the host has approved it for `step` */
    size_t next_step;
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

typedef struct index_queue {
    buffer items; /* of uint32_t */
    size_t taken;
} index_queue;

/* One run's calls. The nth has the ids first_id + n for the host and first_guest_id + n for the
 * guest. The host's never repeat, so a reply that comes after a rollback finds no call. */
typedef struct call_table {
    uint32_t first_id, first_guest_id;
    buffer records; /* of call_record pointers; NULL once one is closed and not listed */
    index_queue queued, answered;
    uint32_t in_stage[STAGE_COUNT];
    uint32_t made, denied;
    size_t open_bytes;                 /* the costs of open calls, and their answers */
    size_t listed_bytes, denied_bytes; /* the costs of the arguments that are kept for the result */
    size_t unmade_lines, unmade_bytes; /* of the audit log, about calls that were not made */
    bool hit_limit, timed_out, flooded;
} call_table;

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
    store_access objects;

    call_table table;
    _Atomic(host_reply *) inbox; /* newest first */
    http_client *client;
    buffer fetching;  /* of call_record pointers */
    buffer delivered; /* the answer that the guest is about to take */
    bool failed;      /* for lack of memory; the run cannot go on */
};

static inline size_t table_count(const call_table *self) {
    return self->records.length / sizeof(call_record *);
}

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

/* Only of a table in which no call is with the host. False for lack of memory. */
bool ortet__table_copy(call_table *out, const call_table *from);

/* Makes pending calls pass their whole chain again, as they must under other grants. */
void ortet__table_restart_chains(call_table *self);

/* Leaves it empty, with its ids going on. */
void ortet__table_clear(call_table *self);

typedef enum call_filter { CALLS_MADE, CALLS_DENIED, CALLS_PENDING } call_filter;

/* Copies that outlive the table. False for lack of memory. */
bool ortet__table_list(ortet_calls *out, const call_table *self, call_filter filter);
void ortet__call_list_free(ortet_calls *list);

/* ---- calls.c. The guest's side is in gate.h. */

/* Takes a guest's message, which may be hostile. False if it is malformed, if the table is
 * `flooded`, or if `failed` is set; the guest cannot go on. */
bool ortet__calls_open(struct calls *self, uint32_t guest_id, ortet_span message);

/* Takes in replies and moves transfers on. True if there is more to do at once. */
bool ortet__calls_poll(struct calls *self);

/* Moves calls along until one needs the host. False if none does. */
bool ortet__calls_event(ortet_event *out, struct calls *self, double time_left);

/* Hands an event to its callback. False if it has none. */
bool ortet__calls_invoke(const struct calls *self, ortet_sandbox *box, const ortet_event *event);

/* Fails each call that is with the host, and refuses all later ones. */
void ortet__calls_time_out(struct calls *self);

/* The decisions are checked before any takes effect. */
ortet_status ortet__calls_decide(struct calls *self, const ortet_decision *decisions, size_t count,
                                 ortet_error *err);

/* Drops the run's calls. */
void ortet__calls_reset(struct calls *self);

/* Calls that the host is working on, against the clock. */
static inline uint32_t calls_under_way(const struct calls *self) {
    const uint32_t *count = self->table.in_stage;
    return count[STAGE_CHECKING] + count[STAGE_RUNNING] + count[STAGE_FETCHING];
}

/* ---- replies.c */

/* Safe from any thread. Exactly one of `value`, `type` and `verdict` is given. `value_types` may be
 * NULL. */
ortet_status ortet__reply_post(struct calls *self, uint32_t id, const ortet_value *value,
                               const ortet_value *value_types, const char *type,
                               ortet_verdict verdict, const char *message, ortet_error *err);

/* All that has come, oldest first. */
host_reply *ortet__replies_take(struct calls *self);
void ortet__reply_free(host_reply *self);

/* An answer is this head and then a value. Its id is filled in last. */
void ortet__answer_begin(buffer *out, const char *key);
void ortet__answer_address(buffer *answer, uint32_t guest_id);

/* ---- audit.c */

/* Logs that `event` has befallen the call. Returns an errno value. */
int ortet__audit(struct calls *self, const call_record *record, const char *event);

/* At the end of a run: logs how many lines were left out, if any were. */
void ortet__audit_omissions(const struct calls *self);

#endif
