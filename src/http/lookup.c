#include "http/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"

enum { MAX_THREADS = 256 };

/* Abandoned lookups outlive their run, so only a count for the whole process bounds them. It is in
 * the low half; the high half is the generation, since a forked child has none of the threads. */
static atomic_uint_least64_t threads;

static bool reserve_thread(void) {
    uint64_t generation = ortet__generation(), seen = atomic_load(&threads), count;
    do {
        count = seen >> 32 == generation ? seen & UINT32_MAX : 0;
        if (count >= MAX_THREADS)
            return false;
    } while (!atomic_compare_exchange_weak(&threads, &seen, generation << 32 | (count + 1)));
    return true;
}

static void *look_up(void *argument) {
    name_lookup *self = argument;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    self->failure = getaddrinfo(self->host, NULL, &hints, &found);
    if (!self->failure) {
        for (struct addrinfo *each = found; each && self->count < LOOKUP_MAX_ADDRESSES;
             each = each->ai_next)
            if (ortet__address_of_socket(&self->addresses[self->count], each->ai_addr,
                                         each->ai_addrlen))
                self->count++;
        freeaddrinfo(found);
        self->failure = self->count ? 0 : EAI_NONAME;
    }
    atomic_fetch_sub(&threads, 1);
    atomic_store(&self->done, true);
    (void)!write(self->pipe[1], "", 1);
    ortet__lookup_release(self);
    return NULL;
}

static void destroy(name_lookup *self) {
    (void)close(self->pipe[0]);
    (void)close(self->pipe[1]);
    free(self);
}

int ortet__lookup_start(name_lookup **out, const http_url *url) {
    *out = NULL;
    name_lookup *self = calloc(1, sizeof *self);
    if (!self)
        return ENOMEM;
    if (pipe2(self->pipe, O_CLOEXEC)) {
        free(self);
        return EAGAIN;
    }
    if (!reserve_thread()) {
        destroy(self);
        return EAGAIN;
    }
    atomic_init(&self->references, 2); /* the caller's and the thread's */
    self->started = clock_now();
    memcpy(self->host, url->host, sizeof self->host);
    pthread_t thread;
    int failure = ortet__thread_start(&thread, look_up, self);
    if (failure) {
        atomic_fetch_sub(&threads, 1);
        destroy(self);
        return failure;
    }
    (void)pthread_detach(thread);
    *out = self;
    return 0;
}

void ortet__lookup_release(name_lookup *self) {
    if (self && ref_drop(&self->references))
        destroy(self);
}
