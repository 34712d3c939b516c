/* The reactor: start-up, and the entry point of each run. */
#include "runtime.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "system/mappings.h"
#include "system/paths.h"

#define MODULE(name, init) PyObject *init(void);
#include "modules.inc"
#undef MODULE

#define MODULE(name, init) {name, init},
static struct _inittab linked_modules[] = {
#include "modules.inc"
    {"_ortet", PyInit__ortet},
    {NULL, NULL},
};
#undef MODULE

/* What a run may add to the nursery: room to compile a short program. */
#define NURSERY_BYTES_PER_RUN (64u << 10)

extern char __stack_low, __stack_high; /* NOLINT(bugprone-reserved-identifier): the linker's */

_Alignas(4096) guest_state guest;

static PyObject *hooks;
static PyObject *preload_reseed;

PyObject *call_hook(const char *name, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    /* The cache of attributes would keep each new copy of the name. */
    PyObject *key = arguments ? PyUnicode_InternFromString(name) : NULL;
    PyObject *function = key ? PyObject_GetAttr(hooks, key) : NULL;
    Py_XDECREF(key);
    PyObject *result = function ? fiber_run_function(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    return result;
}

static PyStatus start_interpreter(void) {
    if (PyImport_ExtendInittab(linked_modules) < 0)
        return PyStatus_NoMemory();
    PyPreConfig early;
    PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1;
    PyStatus status = Py_PreInitialize(&early);
    if (PyStatus_Exception(status))
        return status;

    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    /* The image is made with no variables. Programs, pdb and asyncio among them, heed these. */
    config.isolated = config.safe_path = 0;
    config.use_environment = 1;
    config.write_bytecode = 0;
    config.buffered_stdio = 0;
    config.install_signal_handlers = 1;
    /* The image holds one hash seed for all sandboxes, however it is chosen. */
    config.use_hash_seed = 1;
    config.hash_seed = 0;
    status = PyConfig_SetString(&config, &config.home, L"/opt/python");
    if (!PyStatus_Exception(status))
        status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    return status;
}

/* Fills CPython's caches along the way of a run, so that forks only read them. */
static int warm_up(void) {
    PyObject *programs = call_hook("warm_up_programs", "()");
    if (!programs)
        return -1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(programs); i++) {
        wire_writer request = {0}, reply = {0};
        wire_put_count(&request, ORTET_WIRE_MAP, 1);
        wire_put_string(&request, "code");
        if (codec_write(&request, PyList_GET_ITEM(programs, i)) < 0)
            return -1;
        run_request(request.data, &reply);
        PyMem_Free(request.data);
        PyMem_Free(reply.data);
    }
    Py_DECREF(programs);
    guest.runs = 0;
    return 0;
}

static int prepare_image(void) {
    PyThreadState *thread = PyThreadState_Get();
    int levels =
        (int)(((uintptr_t)&__stack_high - (uintptr_t)&__stack_low) / STACK_BYTES_PER_LEVEL);
    thread->c_recursion_remaining = Py_MIN(levels, NATIVE_RECURSION_LIMIT);
    answers_setup();

    hooks = PyImport_ImportModule("_ortetlib.hooks");
    if (!hooks || stop_setup() < 0 || patches_install() < 0 || sqlite_setup() < 0)
        return -1;
    preload_reseed = call_hook("start", "()");
    if (!preload_reseed || run_setup() < 0 || warm_up() < 0 || !call_hook("seal", "()"))
        return -1;
    patches_reseed();
    return heap_seal();
}

__attribute__((noinline)) static int32_t initialize(void) {
    if (paths_setup() != 0) {
        perror("python: cannot enter /home/user");
        return 1;
    }
    PyStatus status = start_interpreter();
    if (PyStatus_Exception(status)) {
        (void)fprintf(stderr, "python: cannot start: %s\n", status.err_msg ? status.err_msg : "");
        return 1;
    }
    if (prepare_image() < 0) {
        PyErr_Print();
        return 1;
    }
    return 0;
}

int32_t ortet_init(void) {
    int32_t status = initialize();
    /* Pages of zeros cost the image nothing. The stack may start at address 0, and the loop must
     * not become a call, whose frame would lie in the range. */
    char mark;
    uintptr_t end = (uintptr_t)&mark - 64;
    for (uintptr_t at = (uintptr_t)&__stack_low + 8; at < end; at += 8) {
        volatile uint64_t *word = (volatile uint64_t *)at; /* NOLINT(performance-no-int-to-ptr) */
        if (*word)
            *word = 0;
    }
    return status;
}

void reseed(void) {
    patches_reseed();
    sqlite_reseed();
    if (preload_reseed == Py_None)
        return;
    stop_hold(true);
    PyObject *result = PyObject_CallNoArgs(preload_reseed);
    stop_hold(false);
    if (!result)
        PyErr_WriteUnraisable(preload_reseed);
    Py_XDECREF(result);
}

void begin_run(bool reseeds) {
    stop_clear();
    preempt_begin_run();
    heap_allow(NURSERY_BYTES_PER_RUN);
    (void)mappings_sync();
    if (reseeds)
        reseed();
}

void ortet_eval(uint32_t length, uint32_t flags) {
    begin_run(flags & ORTET_EVAL_RESEED);
    uint8_t *request = PyMem_Malloc(length);
    if (!request)
        return;
    ortet_take(request, length);
    wire_writer reply = {0};
    run_request(request, &reply);
    fiber_end_call();
    background_linger();
    run_send(&reply);
    PyMem_Free(reply.data);
    PyMem_Free(request);
}
