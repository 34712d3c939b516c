/* Jobs, which carry operations to the threads, and the handles of the objects that they use.
 *
 * A job waits for the one that makes each of its objects, and for the earlier jobs of a sandbox. So
 * JavaScript may use an object before it has been made, and a sandbox has one caller at a time. A
 * handle belongs to one thread of JavaScript, which alone adds jobs for it. */
#ifndef ORTET_NODE_JOBS_H
#define ORTET_NODE_JOBS_H

#include "operations.h"
#include "threads.h"

typedef struct handle handle;

/* It has no object yet. NULL for lack of memory. */
handle *handle_new(bool is_sandbox);

/* The object is freed after its last job, and never on the caller's thread. */
void handle_release(handle *self);

/* In a job's handles: those of the task's objects, and then that of the object that it makes. */
enum { MADE = MOST_OBJECTS, MOST_HANDLES };

typedef struct follower {
    struct job *job;
    struct follower *next;
} follower;

typedef struct job {
    work work;
    const operation *what;
    handle *handles[MOST_HANDLES]; /* each may be NULL */
    char *message;

    /* Once it is done. The reply of a failure is its status's name, errno and message. */
    writer reply;
    bool failed;

    /* Private. */
    atomic_bool is_done;
    void (*notify)(struct job *self, void *user);
    void *user;
    unsigned blockers;
    follower *followers, places[MOST_HANDLES];
    ortet_value *nodes;
} job;

/* The caller fills in the handles, and the message, which has `length` bytes and `nodes` values.
 * NULL for lack of memory. */
job *job_new(const operation *what, size_t length, size_t nodes);
void job_free(job *self);

/* Does the job on this thread. */
void job_perform(job *self);

/* Hands the job to the threads, and waits for `seconds` at most. Unless it returns true, for done,
 * job_notify must follow. That has `notify` called once the job is done, on any thread. */
bool job_submit(job *self, double seconds);
void job_notify(job *self, void (*notify)(job *self, void *user), void *user);

#endif
