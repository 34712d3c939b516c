#include "http/libcurl.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/lock.h"

enum {
    OLDEST_VERSION = 0x073d00,
    /* From 7.87 on, TLS goes through libcurl's own send(), which asks for no signal. */
    FIRST_WITHOUT_SIGPIPE = 0x075700
};

static const char *const file_names[] = {
#ifdef __APPLE__
    "libcurl.4.dylib",
#else
    "libcurl.so.4",
    "libcurl-gnutls.so.4",
#endif
};

/* The dynamic loader and libcurl's own set-up belong to the process, not to a runtime. */
static pthread_once_t started = PTHREAD_ONCE_INIT;
static lock guard;
static libcurl functions;
static atomic_bool loaded;
static char first_problem[256];

/* Returns what is wrong, or NULL. */
static const char *load_from(const char *file_name) {
    void *library = dlopen(file_name, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *cause = dlerror();
        return cause ? cause : file_name;
    }
    static const struct {
        const char *name;
        void *member;
    } wanted[] = {
#define ROW(name) {"curl_" #name, (void *)&functions.name},
        LIBCURL_FUNCTIONS(ROW)
#undef ROW
    };
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        void *symbol = dlsym(library, wanted[i].name);
        if (!symbol)
            return "the one installed lacks a function";
        memcpy(wanted[i].member, (const void *)&symbol, sizeof symbol);
    }
    if (functions.global_init(CURL_GLOBAL_DEFAULT))
        return "the one installed failed to start";
    unsigned version = functions.version_info(CURLVERSION_FIRST)->version_num;
    functions.may_raise_sigpipe = version < FIRST_WITHOUT_SIGPIPE;
    return version < OLDEST_VERSION ? "the one installed is older" : NULL;
}

static void load(void) {
    for (size_t i = 0; i < COUNT_OF(file_names) && !loaded; i++) {
        const char *problem = load_from(file_names[i]);
        loaded = !problem;
        if (problem && i == 0)
            (void)snprintf(first_problem, sizeof first_problem, "%s", problem);
    }
}

static void start(void) {
    ortet__lock_init(&guard);
}

/* A failure is not remembered: the host may only have been out of descriptors. */
const libcurl *ortet__libcurl(denial *why) {
    if (loaded)
        return &functions;
    (void)pthread_once(&started, start);
    lock_take(&guard);
    load();
    bool is_loaded = loaded;
    if (!is_loaded)
        DENY(why, "HTTPFailed",
             "HTTP needs libcurl 7.61 or later on the host: install the package libcurl4 (Debian, "
             "Ubuntu) or libcurl (Fedora, Alpine, conda) (%s)",
             first_problem);
    lock_release(&guard);
    return is_loaded ? &functions : NULL;
}

static int note_socket(CURL *easy, curl_socket_t fd, int what, void *user, void *assigned) {
    (void)easy, (void)assigned;
    int events = (what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0);
    return ortet__wait_for(user, fd, (short)events) ? 0 : -1;
}

bool ortet__multi_open(multi *out, const libcurl *curl) {
    out->curl = curl;
    wait_init(&out->sockets, NEVER);
    out->handle = curl->multi_init();
    return out->handle && !curl->multi_setopt(out->handle, CURLMOPT_SOCKETFUNCTION, note_socket) &&
           !curl->multi_setopt(out->handle, CURLMOPT_SOCKETDATA, &out->sockets);
}

CURLMcode ortet__multi_advance(multi *self) {
    wait_set ready = self->sockets; /* a copy, since each action may change the set */
    int running;
    CURLMcode code = CURLM_OK;
    bool has_any = ready.count && poll(ready.fds, ready.count, 0) > 0;
    for (nfds_t i = 0; has_any && i < ready.count && !code; i++)
        if (ready.fds[i].revents)
            code = self->curl->multi_socket_action(self->handle, ready.fds[i].fd, 0, &running);
    return code ? code
                : self->curl->multi_socket_action(self->handle, CURL_SOCKET_TIMEOUT, 0, &running);
}

void ortet__multi_await(wait_set *out, const multi *self) {
    long milliseconds = -1;
    (void)self->curl->multi_timeout(self->handle, &milliseconds);
    if (milliseconds >= 0)
        wait_until(out, clock_now() + (uint64_t)milliseconds * MILLISECOND);
    for (nfds_t i = 0; i < self->sockets.count; i++)
        (void)ortet__wait_for(out, self->sockets.fds[i].fd, self->sockets.fds[i].events);
}
