/* What only the files of src/sandbox may see. */
#ifndef ORTET_SANDBOX_PRIVATE_H
#define ORTET_SANDBOX_PRIVATE_H

#include "base/wakeup.h"
#include "sandbox/recorder.h"
#include "sandbox/sandbox.h"
#include "vfs/watch.h"

struct ortet_sandbox {
    atomic_uint use; /* IN_USE, DOOMED */
    struct settings settings;
    struct gate *gate; /* these two lie in the same allocation */
    struct kernel *kernel;
    struct history history;
    struct run run;
    file_watch watch; /* since the run began */
    alarm_clock alarm;
    atomic_bool interrupted;
    atomic_bool is_cancelled; /* each run begins as interrupted */
    wakeup wakeup;            /* under the runtime's lock */
    bool compiles_commands;   /* a replay has consent for the modules in its files */
    guest *compiler;          /* if it is set, what runs in place of the request's language */
    map_node *offered;        /* see libraries.h */
    ortet_files files;
    trace *recording; /* may be NULL */
};

/* For the sandbox's kernel, whose `owner` it is. */
ortet_status ortet__find_program(struct executable **out, void *owner, program_query *query,
                                 ortet_error *err);
ortet_status ortet__find_bytecode(buffer *out, void *owner, struct executable *asker,
                                  ortet_span source, ortet_error *err);

static inline const recorder_methods *recorder_of(const ortet_sandbox *box) {
    return box->settings.runtime->recorder;
}

#endif
