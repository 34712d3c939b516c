/* The calls of one run. A table is a value, so that a paused run can keep its own. */
#ifndef ORTET_GATE_CALL_TABLE_H
#define ORTET_GATE_CALL_TABLE_H

#include "base/clock.h"
#include "base/sections.h"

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

static inline call_table table_empty(void) {
    return (call_table){.first_id = 1};
}

static inline size_t table_count(const call_table *self) {
    return self->records.length / sizeof(void *);
}

static inline uint32_t table_in_stage(const call_table *self, call_stage stage) {
    return self->in_stage[stage];
}

/* Calls that the host is working on, against the clock. */
static inline uint32_t table_under_way(const call_table *self) {
    const uint32_t *count = self->in_stage;
    return count[STAGE_CHECKING] + count[STAGE_RUNNING] + count[STAGE_FETCHING];
}

static inline uint32_t table_made(const call_table *self) {
    return self->made;
}

static inline bool table_hit_limit(const call_table *self) {
    return self->hit_limit;
}

static inline bool table_timed_out(const call_table *self) {
    return self->timed_out;
}

/* The guest went on calling far past its limits, and must be ended. */
static inline bool table_is_flooded(const call_table *self) {
    return self->flooded;
}

/* STAGE_CLOSED if there is no such call. */
call_stage ortet__table_stage(const call_table *self, uint32_t guest_id);

/* The answered calls in turn, oldest first. `*cursor` starts at 0. False past the last. */
bool ortet__table_next_answer(uint32_t *guest_id, call_table *self, size_t *cursor);

/* The nth call if it is pending, or else NULL. */
const ortet_call *ortet__table_pending(const call_table *self, size_t index);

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

/* A run's event log and its calls have bounds of their own, beside the limit on memory. */
static inline uint64_t most_run_bytes(const ortet_limits *most) {
    return time_add(most->memory, (uint64_t)512 << 20);
}

/* Of a run that has ended, only the calls that its result lists. What is read is hostile, and a
 * failure shows in `in`. */
void ortet__table_write(buffer *out, const call_table *table, bool is_paused);
void ortet__table_read(call_table *out, unpacker *in, reader *from, bool is_paused);

#endif
