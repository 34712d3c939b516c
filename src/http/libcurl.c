#include "http/libcurl.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "base/hostfile.h"
#include "base/lock.h"

enum { OLDEST_VERSION = 0x073d00 };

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
libcurl ortet__curl;
static bool loaded;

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
#define ROW(name) {"curl_" #name, (void *)&ortet__curl.name},
        LIBCURL_FUNCTIONS(ROW)
#undef ROW
    };
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        void *symbol = dlsym(library, wanted[i].name);
        if (!symbol)
            return "the one installed lacks a function";
        memcpy(wanted[i].member, (const void *)&symbol, sizeof symbol);
    }
    if (ortet__curl.global_init(CURL_GLOBAL_DEFAULT))
        return "the one installed failed to start";
    unsigned version = ortet__curl.version_info(CURLVERSION_FIRST)->version_num;
    return version < OLDEST_VERSION ? "the one installed is older" : NULL;
}

static ortet_status load(ortet_error *err) {
    char first_problem[256] = "";
    for (size_t i = 0; i < COUNT_OF(file_names) && !loaded; i++) {
        const char *problem = load_from(file_names[i]);
        loaded = !problem;
        if (problem && i == 0)
            (void)snprintf(first_problem, sizeof first_problem, "%s", problem);
    }
    if (loaded)
        return ORTET_OK;
    return FAIL(
        err, ORTET_SYSTEM,
        "HTTP needs libcurl 7.61 or later on the host: install the package libcurl4 (Debian, "
        "Ubuntu) or libcurl (Fedora, Alpine, conda) (%s)",
        first_problem);
}

static void start(void) {
    ortet__lock_init(&guard);
}

/* A failure is not remembered: the host may only have been out of descriptors. */
ortet_status ortet__libcurl_load(ortet_error *err) {
    (void)pthread_once(&started, start);
    lock_take(&guard);
    ortet_status status = load(err);
    lock_release(&guard);
    return status;
}

/* ---- Multi handles.
 *
 * Before 7.87, libcurl lets its TLS library write to a closed socket, which would end the host. So
 * SIGPIPE is held during each call that may write, as closing does. */

static int note_socket(CURL *handle, curl_socket_t fd, int what, void *user, void *assigned) {
    (void)handle, (void)assigned;
    int events = (what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0);
    return ortet__wait_for(user, fd, (short)events) ? 0 : -1;
}

ortet_status ortet__multi_open(multi *out, ortet_error *err) {
    ortet_status status = ortet__libcurl_load(err);
    if (status)
        return status;
    out->handle = ortet__curl.multi_init();
    if (!out->handle ||
        ortet__curl.multi_setopt(out->handle, CURLMOPT_SOCKETFUNCTION, note_socket) ||
        ortet__curl.multi_setopt(out->handle, CURLMOPT_SOCKETDATA, &out->sockets))
        return FAIL_NOMEM(err);
    return ORTET_OK;
}

void ortet__multi_close(multi *self) {
    held_signals held = ortet__hold_write_signals();
    if (self->handle)
        (void)ortet__curl.multi_cleanup(self->handle);
    (void)ortet__release_write_signals(&held, EPIPE);
}

CURLMcode ortet__multi_advance(multi *self, bool *moved) {
    wait_set ready = self->sockets; /* a copy, since each action may change the set */
    int running;
    CURLMcode code = CURLM_OK;
    bool has_any = ready.count && poll(ready.fds, ready.count, 0) > 0;
    held_signals held = ortet__hold_write_signals();
    for (nfds_t i = 0; has_any && i < ready.count && !code; i++)
        if (ready.fds[i].revents)
            code = ortet__curl.multi_socket_action(self->handle, ready.fds[i].fd, 0, &running);
    if (!code)
        code = ortet__curl.multi_socket_action(self->handle, CURL_SOCKET_TIMEOUT, 0, &running);
    (void)ortet__release_write_signals(&held, EPIPE);
    *moved |= has_any;
    return code;
}

void ortet__multi_await(wait_set *out, const multi *self) {
    long milliseconds = -1;
    (void)ortet__curl.multi_timeout(self->handle, &milliseconds);
    if (milliseconds >= 0)
        wait_until(out, clock_now() + (uint64_t)milliseconds * MILLISECOND);
    for (nfds_t i = 0; i < self->sockets.count; i++)
        (void)ortet__wait_for(out, self->sockets.fds[i].fd, self->sockets.fds[i].events);
}

/* ---- Easy handles. */

/* `end` resets the handle, or frees it. */
static void drop_request(easy *self, void (*end)(CURL *)) {
    if (!self->handle)
        return;
    held_signals held = ortet__hold_write_signals();
    (void)ortet__curl.multi_remove_handle(self->owner->handle, self->handle);
    end(self->handle);
    (void)ortet__release_write_signals(&held, EPIPE);
    ortet__curl.slist_free_all(self->headers);
    ortet__curl.slist_free_all(self->addresses);
}

/* The handle is kept, since it remembers TLS sessions. */
void ortet__easy_prepare(easy *self, multi *owner, const char *url) {
    drop_request(self, ortet__curl.easy_reset);
    *self = (easy){owner, .handle = self->handle ? self->handle : ortet__curl.easy_init()};
    self->code = self->handle ? CURLE_OK : CURLE_OUT_OF_MEMORY;
    EASY_SET(self, URL, url);
    EASY_SET(self, PROXY, "");
    EASY_SET(self, NOSIGNAL, 1L);
    EASY_SET(self, USERAGENT, "ortet/" ORTET_VERSION);
}

static void append(easy *self, struct curl_slist **list, const char *line) {
    struct curl_slist *longer = self->code ? NULL : ortet__curl.slist_append(*list, line);
    if (longer)
        *list = longer;
    else if (!self->code)
        self->code = CURLE_OUT_OF_MEMORY;
}

void ortet__easy_header(easy *self, const char *line) {
    append(self, &self->headers, line);
}

void ortet__easy_resolve(easy *self, const char *entry) {
    append(self, &self->addresses, entry);
}

void ortet__easy_trust(easy *self, const char *ca_file) {
    EASY_SET(self, CAINFO, ca_file);
    if (!self->code && EASY_SET(self, CAPATH, (const char *)NULL) == CURLE_NOT_BUILT_IN)
        self->code = CURLE_OK; /* This TLS library has no folder of certificates to turn off. */
}

CURLcode ortet__easy_start(easy *self) {
    EASY_SET(self, HTTPHEADER, self->headers);
    EASY_SET(self, RESOLVE, self->addresses);
    if (!self->code && ortet__curl.multi_add_handle(self->owner->handle, self->handle))
        self->code = CURLE_OUT_OF_MEMORY;
    return self->code;
}

void ortet__easy_close(easy *self) {
    drop_request(self, ortet__curl.easy_cleanup);
    *self = (easy){0};
}
