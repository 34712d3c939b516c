#include "jobs.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

struct handle {
    work disposal;
    atomic_uint uses; /* JavaScript's, and one for each job */
    bool is_sandbox;
    object object;
    ortet_error *failure; /* why it has no object */
    _Atomic(job *) last;  /* what the next job must wait for */
};

/* Guards the links between jobs. */
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progressed = PTHREAD_COND_INITIALIZER;
static atomic_uint closing; /* sandboxes that were released, and are not yet freed */

handle *handle_new(bool is_sandbox) {
    handle *self = malloc(sizeof *self);
    if (self)
        *self = (handle){.uses = 1, .is_sandbox = is_sandbox};
    return self;
}

static void dispose(work *disposal) {
    handle *self = (handle *)disposal;
    object_free(self->object);
    if (self->is_sandbox)
        closing--;
    free(self->failure);
    free(self);
}

void handle_release(handle *self) {
    if (self->is_sandbox)
        closing++;
    if (--self->uses == 0) {
        self->disposal.run = dispose;
        threads_post(&self->disposal);
    }
}

job *job_new(const operation *what, size_t length, size_t nodes) {
    job *self = malloc(sizeof *self + nodes * sizeof(ortet_value) + length);
    if (self) {
        ortet_value *room = (ortet_value *)(self + 1);
        *self =
            (job){.what = what, .nodes = nodes ? room : NULL, .message = (char *)(room + nodes)};
    }
    return self;
}

void job_free(job *self) {
    free(self->reply.data);
    free(self);
}

/* An object that could not be made fails each of its jobs in the same way. */
static ortet_status gather_objects(task *out, const job *self) {
    for (size_t i = 0; i < MOST_OBJECTS; i++) {
        const handle *each = self->handles[i];
        if (each && !each->object.pointer)
            return each->failure ? (*out->err = *each->failure).status : fail_for_memory(out->err);
        if (each)
            out->objects[i] = each->object;
    }
    return ORTET_OK;
}

/* A sandbox that was released counts as live until it is freed, so one that the runtime has no room
 * for waits for those. More may keep coming, which is why the wait has a bound. */
static ortet_status attempt(task *asked, const job *self) {
    bool may_find_room = self->handles[MADE] && self->handles[MADE]->is_sandbox && closing;
    ortet_status status = self->what->perform(asked);
    if (status != ORTET_LIMIT || !may_find_room)
        return status;
    for (double end = monotonic_seconds() + 5; closing && monotonic_seconds() < end;)
        (void)nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    return self->what->perform(asked);
}

static void carry_out(job *self) {
    ortet_error err;
    task asked = {.args = self->nodes, .err = &err};
    if (self->nodes)
        message_read(self->nodes, self->message);
    ortet_status status = gather_objects(&asked, self);
    if (!status)
        status = attempt(&asked, self);
    if (!status && asked.reply.failed)
        status = fail_for_memory(&err);
    handle *made = self->handles[MADE];
    if (made)
        made->object = asked.made;
    if (made && status && (made->failure = malloc(sizeof err)))
        *made->failure = err;
    self->reply = asked.reply;
    self->failed = status != ORTET_OK;
    if (self->failed) {
        self->reply.length = self->reply.failed = 0;
        (void)put_head(&self->reply, ORTET_LIST, 3);
        put_text(&self->reply, ortet_status_name(status));
        put_number(&self->reply, err.os_error);
        put_text(&self->reply, err.message);
    }
}

void job_perform(job *self) {
    for (size_t i = 0; i < MOST_HANDLES; i++) {
        handle *each = self->handles[i];
        if (!each || !each->last)
            continue;
        (void)pthread_mutex_lock(&guard);
        while (each->last)
            (void)pthread_cond_wait(&progressed, &guard);
        (void)pthread_mutex_unlock(&guard);
    }
    carry_out(self);
}

static void run(work *taken) {
    job *self = (job *)taken;
    carry_out(self);
    handle *unused[MOST_HANDLES];
    size_t count = 0;
    (void)pthread_mutex_lock(&guard);
    for (size_t i = 0; i < MOST_HANDLES; i++) {
        handle *each = self->handles[i];
        if (each && each->last == self)
            each->last = NULL;
        if (each && --each->uses == 0)
            unused[count++] = each;
    }
    for (follower *each = self->followers, *next; each; each = next) {
        next = each->next;
        if (--each->job->blockers == 0)
            threads_post(&each->job->work);
    }
    void (*notify)(job *, void *) = self->notify;
    self->is_done = true; /* Unless it is to notify, the job may be freed from here on. */
    (void)pthread_cond_broadcast(&progressed);
    (void)pthread_mutex_unlock(&guard);
    if (notify)
        notify(self, self->user);
    while (count > 0)
        dispose(&unused[--count]->disposal);
}

bool job_submit(job *self, double seconds) {
    (void)pthread_mutex_lock(&guard);
    for (size_t i = 0; i < MOST_HANDLES; i++) {
        handle *each = self->handles[i];
        if (!each)
            continue;
        each->uses++;
        job *earlier = each->last;
        if (earlier) {
            self->places[i] = (follower){self, earlier->followers};
            earlier->followers = &self->places[i];
            self->blockers++;
        }
        if (each->is_sandbox || i == MADE)
            each->last = self;
    }
    bool is_ready = !self->blockers, watches = is_ready && seconds > 0;
    self->work = (work){.run = run, .is_watched = watches};
    (void)pthread_mutex_unlock(&guard);
    if (is_ready)
        threads_post(&self->work);
    if (watches && spin_until(&self->is_done, seconds))
        return true;
    if (watches)
        threads_insist(&self->work);
    return false;
}

void job_notify(job *self, void (*notify)(job *self, void *user), void *user) {
    (void)pthread_mutex_lock(&guard);
    bool is_done = self->is_done;
    self->notify = notify;
    self->user = user;
    (void)pthread_mutex_unlock(&guard);
    if (is_done)
        notify(self, user);
}
