#include "http/libcurl.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "base/lock.h"

/* An older one lets its TLS library raise SIGPIPE, which would end the host, and for S3 signs
 * neither our headers nor a body that holds a NUL. */
enum { OLDEST_VERSION = 0x075700 };

#ifdef __APPLE__
#define FILE_NAME "libcurl.4.dylib"
#else
#define FILE_NAME "libcurl.so.4"
#endif

/* The dynamic loader and libcurl's own set-up belong to the process, not to a runtime. */
static pthread_once_t started = PTHREAD_ONCE_INIT;
static lock guard;
static libcurl functions;
static atomic_bool loaded;

/* Returns what is wrong, or NULL. */
static const char *load(void) {
    void *library = dlopen(FILE_NAME, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *cause = dlerror();
        return cause ? cause : FILE_NAME;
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
    if (functions.version_info(CURLVERSION_FIRST)->version_num < OLDEST_VERSION)
        return "the one installed is older";
    return functions.global_init(CURL_GLOBAL_DEFAULT) ? "the one installed failed to start" : NULL;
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
    const char *problem = loaded ? NULL : load();
    loaded = !problem;
    if (problem)
        DENY(why, "HTTPFailed",
             "HTTP needs libcurl 7.87 or later on the host: install the package libcurl4 (Debian, "
             "Ubuntu) or libcurl (Fedora, Alpine, conda) (%s)",
             problem);
    lock_release(&guard);
    return problem ? NULL : &functions;
}
