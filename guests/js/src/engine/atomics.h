/* What Atomics needs of threads. There is one, so nothing is locked and a wait is a sleep. */
#include <stdatomic.h>
#include <time.h>

#define CONFIG_ATOMICS

typedef bool js_cond_t, js_mutex_t, js_once_t;

#define JS_ONCE_INIT false
#define js_once(...) ((void)0)
#define js_mutex_init(...) ((void)0)
#define js_mutex_lock(...) ((void)0)
#define js_mutex_unlock(...) ((void)0)
#define js_cond_init(...) ((void)0)
#define js_cond_destroy(...) ((void)0)
#define js_cond_signal(...) ((void)0)
#define js_cond_wait(...) js_cond_timedwait(__VA_ARGS__, INFINITY)

static int js_cond_timedwait(js_cond_t *condition, js_mutex_t *mutex, double nanoseconds) {
    while (nanoseconds > 0 && !engine_stop) {
        int64_t span = (int64_t)(nanoseconds < 1e15 ? nanoseconds : 1e15);
        nanosleep(&(struct timespec){span / 1000000000, (long)(span % 1000000000)}, NULL);
        nanoseconds -= 1e15;
    }
    return -1;
}
