"""Edits of CPython for threads and signals. What they call is in src/threads/checks.h.

The bytecode compiler links none of src/, and gets the weak definitions.
"""

from pathlib import Path

from builder.edits import Edit, after, append, before, replace

_INCLUDE = (Path(__file__).parent / "src/threads/checks.h").read_text()

_CHECKS = r"""
#undef CHECK_EVAL_BREAKER
#define IS_TO_LOOK(cost) is_to_look(tstate, \
    _Py_atomic_load_uintptr_relaxed(&tstate->eval_breaker) & _PY_EVAL_EVENTS_MASK, cost)
#define CHECK_EVAL_BREAKER() \
    if (IS_TO_LOOK(COST_OF_C_CALL) && ortet_look(tstate, false)) goto error;
"""

# A parked frame goes on with the same jump, from the start of its prefixes.
_AT_JUMP = """\
            if (IS_TO_LOOK(COST_OF_STEP)) {
                int outcome = ortet_look(tstate, true);
                if (outcome == LOOK_FAILED) goto error;
                if (outcome == LOOK_PARKED) {
                    _PyFrame_SetStackPointer(frame, stack_pointer);
                    frame->instr_ptr -= (oparg > 0xff) + (oparg > 0xffff);
                    tstate->current_frame = entry_frame.previous;
                    tstate->c_recursion_remaining += PY_EVAL_C_STACK_UNITS;
                    return Py_None;
                }
            }
"""
_JUMP = "            assert(oparg <= INSTR_OFFSET());\n            JUMPBY(-oparg);\n"

_UNPARK = """\
        if (throwflag == RESUMES_PARKED) {
            frame = tstate->current_frame = ortet_unpark();
            goto take_up_frame;
        }
"""

_EVALUATOR_ALONE = """
__attribute__((weak)) int ortet_look(PyThreadState *thread, bool is_at_jump)
{ return _Py_HandlePending(thread); }
__attribute__((weak)) _PyInterpreterFrame *ortet_unpark(void) { return NULL; }
"""

_SIGNALS_ALONE = """
__attribute__((weak)) int ortet_before_handlers(PyThreadState *thread) { return 0; }
__attribute__((weak)) bool ortet_handler_may_run(int signal) { return true; }
__attribute__((weak)) bool ortet_is_main_thread(void) { return true; }
"""

_PUT_OFF = """\
        if (!ortet_handler_may_run(i)) {
            _Py_atomic_store_int(&is_tripped, 1);
            continue;
        }
"""

_AWAIT_BUFFER = """\
    while (!PyThread_acquire_lock(self->lock, 0))
        if (ortet_nap() < 0) return 0;
    return 1;
"""

_OPEN_ALONE = """
__attribute__((weak)) int ortet_open_in_turn(const char *path, int flags, int mode)
{ return open(path, flags, mode); }
"""

EDITS = [
    Edit(
        "preemption",
        "The evaluator counts its work, and lets the scheduler look when the count runs out.",
        {
            "Python/ceval.c": [
                after('#include "ceval_macros.h"\n', _INCLUDE + _CHECKS),
                after("    if (throwflag) {\n", _UNPARK),
                before("    next_instr = frame->instr_ptr;\nresume_frame:", "take_up_frame:\n"),
                append(_EVALUATOR_ALONE),
            ],
            "Python/generated_cases.c.h": [
                replace("            CHECK_EVAL_BREAKER();\n" + _JUMP, _AT_JUMP + _JUMP),
                replace(
                    "DEOPT_IF(eval_breaker != version, RESUME);",
                    "DEOPT_IF(is_to_look(tstate, eval_breaker ^ version, COST_OF_STEP), RESUME);",
                ),
            ],
        },
    ),
    Edit(
        "signals",
        "A signal has to be fetched from the host, and CPython takes every fiber for main thread.",
        {
            "Modules/signalmodule.c": [
                after('#include "Python.h"\n', _INCLUDE),
                before(
                    "    if (_Py_eval_breaker_bit_is_set(tstate, _PY_GC_SCHEDULED_BIT)) {\n",
                    "    if (ortet_before_handlers(tstate) < 0) return -1;\n",
                ),
                before(
                    "        _Py_atomic_store_int_relaxed(&Handlers[i].tripped, 0);\n\n", _PUT_OFF
                ),
                replace(
                    "(tstate->interp)) {\n        _PyErr_SetString(tstate, PyExc_ValueError,",
                    "(tstate->interp) || !ortet_is_main_thread()) {\n"
                    "        _PyErr_SetString(tstate, PyExc_ValueError,",
                    times=2,
                ),
                append(_SIGNALS_ALONE),
            ]
        },
    ),
    Edit(
        "a buffered file's lock",
        "A thread may wait while it holds the lock, and another must then wait for it in turn.",
        {
            "Modules/_io/bufferedio.c": [
                after('#include "Python.h"\n', _INCLUDE),
                replace("PyThread_get_thread_ident()", "(uintptr_t)PyThreadState_Get()", times=2),
                before(
                    "    PyInterpreterState *interp = _PyInterpreterState_GET();\n    relax_",
                    _AWAIT_BUFFER,
                ),
                append("\n__attribute__((weak)) int ortet_nap(void) { return 0; }\n"),
            ]
        },
    ),
    Edit(
        "opening a FIFO",
        "The other end may be opened by another thread.",
        {
            "Modules/_io/fileio.c": [
                after('#include "Python.h"\n', _INCLUDE),
                replace("= open(name,", "= ortet_open_in_turn(name,"),
                append(_OPEN_ALONE),
            ],
            "Modules/posixmodule.c": [
                after('#include "Python.h"\n', _INCLUDE),
                replace("fd = open(path->narrow,", "fd = ortet_open_in_turn(path->narrow,"),
            ],
        },
    ),
    Edit(
        "a connection's thread",
        "check_same_thread must tell fibers apart.",
        {
            "Modules/_sqlite/connection.c": [
                after('#include "module.h"\n', _INCLUDE),
                replace("PyThread_get_thread_ident()", "ortet_thread_ident()", times=3),
            ]
        },
    ),
    Edit(
        "Linux's SIG_IGN",
        "Here the constant is a function's place in a table.",
        {"Modules/signalmodule.c": [replace("FromVoidPtr((void *)SIG_IGN)", "FromLong(1)")]},
    ),
    Edit(
        "Linux's EINTR",
        "An OSError has Linux's number, and WASI's EINTR is Linux's EFBIG.",
        {"Modules/_io/bufferedio.c": [replace("(myerrno == EINTR)", "(myerrno == 4)")]},
    ),
]
