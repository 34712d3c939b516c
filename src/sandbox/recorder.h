/* What a sandbox tells src/replay, which records it in a journal. Each method does nothing for a
 * sandbox that is not recorded. `snapshot_end` is only for a snapshot that is.
 *
 * A run that has ended keeps its result even if it cannot be written down. The journal stops there,
 * and the next run, or ortet_record_finish, reports why. */
#ifndef ORTET_SANDBOX_RECORDER_H
#define ORTET_SANDBOX_RECORDER_H

#include "sandbox/sandbox.h"

typedef struct recorder_methods {
    /* Starts a journal for a sandbox that was just made, or adds it to that of its parent. */
    ortet_status (*begin)(ortet_sandbox *box, const ortet_snapshot *from,
                          const ortet_options *given, ortet_error *err);

    /* Before a run starts or is resumed, and when it starts another guest as a command. */
    ortet_status (*prepare)(ortet_sandbox *box, const guest *target, ortet_error *err);

    /* When a run opens a native library. */
    ortet_status (*library)(ortet_sandbox *box, digest id, ortet_error *err);

    /* After the checkpoint before a run: lets go of an earlier state's memory, if that is much. */
    void (*lighten)(ortet_sandbox *box);

    /* A result is noted while its job is still there, and committed once the job is over or paused.
     */
    void (*result)(ortet_sandbox *box, job_state state, const ortet_result *result);
    void (*commit)(ortet_sandbox *box);

    /* The run in progress is dropped with no result. */
    void (*abandon)(ortet_sandbox *box);

    /* Before the host changes the files; and before anything else that follows such changes. */
    void (*file_change)(ortet_sandbox *box);
    void (*flush)(ortet_sandbox *box);

    ortet_status (*snapshot)(ortet_snapshot *snapshot, ortet_sandbox *box, ortet_error *err);
    void (*snapshot_end)(ortet_snapshot *snapshot);
    ortet_status (*end)(ortet_sandbox *box, ortet_error *err);
} recorder_methods;

#endif
