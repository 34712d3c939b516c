/* What the files of the Python guest's runtime share.
 *
 * A fork pays for each page that it writes first, so the way of a small run stays in C and keeps
 * its writable state in one place. All else is in the Python package `_ortetlib`. */
#ifndef ORTET_PYTHON_RUNTIME_H
#define ORTET_PYTHON_RUNTIME_H

#ifndef Py_BUILD_CORE
#define Py_BUILD_CORE
#endif
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Messages are built in the nursery, not in pages of malloc's. */
#define realloc PyMem_Realloc
#include "../../common/wire.h"
#undef realloc

#define NURSERY_BYTES (2u << 20)
#define NURSERY_CLASSES 104 /* up to 20 KiB, which holds a tokenizer */

/* The most linear stack that one level of CPython's C recursion count was seen to take. */
#define STACK_BYTES_PER_LEVEL 800
#define NATIVE_RECURSION_LIMIT 10000

typedef struct source source;

/* Everything of ours that a small run writes; it shares a page with the nursery's first blocks. */
typedef struct guest_state {
    volatile uint32_t stopped; /* set by the host, and left set until the next run */
    uint32_t runs;
    int futures;        /* the `from __future__` flags of earlier runs */
    bool has_arguments; /* sys.argv holds the name or arguments of the last request */
    bool wants_file;    /* an earlier run defined a function that reads __file__ */
    bool needs_tidying; /* _ortetlib has work to do when the run ends */
    bool main_is_parkable;
    bool is_command;      /* it has one run, whose settings are made and whose value nobody sees */
    PyObject *globals;    /* of __main__ */
    PyObject *expression; /* the run's final one, borrowed, until it starts */
    source *sources;
    struct {
        void *free[NURSERY_CLASSES];
        uint32_t used, allowed;
        _Alignas(8) char bytes[NURSERY_BYTES];
    } nursery;
    bool can_go_on;           /* what the main thread's frames return is the program's outcome */
    PyObject *concludes_with; /* or else this error, borrowed, while its threads are waited for */
} guest_state;

extern guest_state guest;

/* ---- main.c */

/* Calls _ortetlib.hooks.<name> with the tuple that Py_BuildValue makes of `format`. */
PyObject *call_hook(const char *name, const char *format, ...);

/* Gives new state to all that draws random numbers and was not given a seed. */
void reseed(void);

/* What comes before a run allocates anything. */
void begin_run(bool reseeds);

/* ---- commands.c */

extern PyMethodDef command_functions[];

/* What an import of process_abi.h has returned, as an int or an exception. */
PyObject *command_result(int32_t result);

/* Ends a process whose code has given `value`, or has raised, on another native stack than the one
 * on which it began. */
_Noreturn void command_finish(PyObject *value);

/* ---- fork.c */

extern PyMethodDef fork_functions[];

/* ---- run.c */

int run_setup(void);

/* sys.stdout, borrowed, unless the code has put another there. */
PyObject *run_own_stdout(void);

/* Runs a request. Unless `reply` has failed, it then holds the answer for run_send. */
void run_request(const uint8_t *request, wire_writer *reply);

/* Gives the host the answer, if there is one. */
void run_send(const wire_writer *reply);

/* The rest of that, for code that has given `value` or has raised. */
void run_conclude(PyObject *value, wire_writer *reply);

/* ---- stop.c */

/* Linux's C library keeps these numbers for itself, so no program sets a handler for them. By the
 * first, the host tells a paused run that it goes on in a fork. */
enum { RESEED_SIGNAL = 32, STOP_SIGNAL = 33 };

int stop_setup(void);

/* Aims the stop flags at the thread that is about to run. */
void stop_follow(PyThreadState *thread);
void stop_clear(void);

/* Whether the host has asked for a stop that no KeyboardInterrupt has announced yet. */
bool stop_is_pending(void);

/* For C code that runs no bytecode: whether it is to fail now, for a pending stop. If that
 * `does_damage`, the stop is put off, and then the run is rolled back. */
bool stop_is_due(bool does_damage);

/* For a stop that has cut short what later runs may need. */
void stop_ask_for_rollback(void);
bool stop_needs_rollback(void);

/* Ends a wait by the pending stop, or by a new KeyboardInterrupt if there is none. Returns NULL. */
PyObject *stop_raise(void);

/* Has the stop strike the running thread too, at a good place. */
void stop_again(void);

/* While held, a stop raises nothing, no handler runs and no thread is preempted. Holds nest. */
void stop_hold(bool held);
bool stop_is_held(void);

/* ---- codec.c */

/* Appends a value. On failure raises, and leaves the writer as it was. */
int codec_write(wire_writer *out, PyObject *value);

/* The same for the value of a message's field, which may have types. They follow under `types_key`.
 * Returns the number of fields that this adds, or -1; the writer must then be cut back. */
int codec_write_typed(wire_writer *out, PyObject *value, const char *types_key, bool is_result);

/* Appends a string, cut at the first character boundary after `limit` bytes. */
int codec_write_text(wire_writer *out, PyObject *text, uint32_t limit);

/* The UTF-8 of `text`, which lives as long as `*owner`. PyUnicode_AsUTF8 would refuse lone
 * surrogates, and leave its copy attached to the string. */
const char *codec_utf8(PyObject *text, Py_ssize_t *length, PyObject **owner);

PyObject *codec_read(const uint8_t **at);

/* `types` may be NULL. */
PyObject *codec_read_typed(const uint8_t *value, const uint8_t *types);

extern PyMethodDef codec_functions[];

/* ---- source.c */

/* A file name, which is a str, that owns the text of the run. */
extern PyTypeObject source_type;
PyObject *source_new(PyObject *name, const char *text, uint32_t length);
extern PyMethodDef source_functions[];

/* ---- fiber.c */

extern PyTypeObject fiber_type;
extern PyMethodDef fiber_functions[];

/* The fiber that is running, borrowed. */
PyObject *fiber_current(void);

/* Keeps count of the locks that a fiber holds. */
void fiber_count_hold(PyObject *holder, int change);

/* Whether the running thread is an earlier run's, or a pool's between its jobs. */
bool fiber_outlasts_run(void);

bool fiber_holds_lock(void);

/* Whether any thread but the main one has been started and has not ended. */
bool fiber_has_company(void);

/* Runs two code objects, either of which may be None, or calls a Python function with the tuple
 * `arguments`, as the main thread: other threads run while it waits. */
PyObject *fiber_run_code(PyObject *statements, PyObject *expression);
PyObject *fiber_run_function(PyObject *function, PyObject *arguments);

/* The same for frames as frames_rejoin leaves them. */
PyObject *fiber_run_frames(struct _PyInterpreterFrame *top, struct _PyInterpreterFrame *bottom);

/* What comes before the host's call returns. */
void fiber_end_call(void);

/* ---- background.c */

extern PyMethodDef background_functions[];

/* As a call of the resident ends: asks for turns, if it has threads that could use them. */
void background_linger(void);

/* ---- preempt.c, signals.c and idle.c. fiber.h has the rest. */

extern PyMethodDef preempt_functions[], signal_functions[], idle_functions[];

void preempt_begin_run(void);

/* From now on, other processes may send signals. A command also takes over those that it ignores.
 */
void signals_expect(void);
void signals_inherit(void);

/* Whether a signal could come during a wait. */
bool signals_may_come(void);

/* ---- lock.c */

extern PyTypeObject lock_type;

/* ---- calls.c */

extern PyTypeObject tool_type;
extern PyMethodDef call_functions[];

/* ---- answers.c */

void answers_setup(void);
extern PyMethodDef answer_functions[];

/* Returns `value`, which may be NULL. `await` then accepts it. */
PyObject *answers_note(PyObject *value);

/* ---- patches.c */

int patches_install(void);
extern PyMethodDef patch_functions[];

/* Flushes the files that the code has opened for writing and not closed. */
int patches_flush_files(void);

/* Makes unseeded generators take new state before their next use. */
void patches_reseed(void);

/* ---- machine.c, scrypt.c and sha2.c */

extern PyMethodDef machine_functions[], scrypt_functions[], sha2_functions[];

/* ---- brief.c */

/* repr(value), or a text that shares its first `limit` + 1 characters. */
PyObject *brief_repr(PyObject *value, Py_ssize_t limit);

/* ---- sqlite.c */

int sqlite_setup(void);
void sqlite_reseed(void);

/* ---- heap.c */

/* Makes the heap the golden image's: immortal, out of the collector's sight and without holes. */
int heap_seal(void);

/* Lets the nursery grow by `bytes` from now on. */
void heap_allow(uint32_t bytes);

/* Takes back what a full heap was lent. Returns whether another run would have room. */
bool heap_refill(void);

/* ---- native/loader.c */

extern PyMethodDef library_functions[];

/* ---- module.c */

PyObject *PyInit__ortet(void);

#endif
