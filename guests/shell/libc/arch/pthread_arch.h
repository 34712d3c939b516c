/* The one thread's descriptor is a static object. */
extern struct __pthread __main_thread;

static inline uintptr_t __get_tp(void) {
    return (uintptr_t)&__main_thread;
}

#define MC_PC __gregs[0]
