/* See frames.h.
 *
 * Where C code has called Python, the callee's frame stands on an evaluator's entry frame, and the
 * caller's is in the middle of an instruction. Most such calls only pass the result on. So the
 * caller is given the state that it would have if the evaluator had made the call itself, and the
 * two frames are linked. Where there is more to do, a generator of relays.py goes between
 * them. References that the C code held are leaked. */
#include "frames.h"

#include "internal/pycore_code.h"
#include "internal/pycore_frame.h"
#include "internal/pycore_object.h"
#include "internal/pycore_opcode_metadata.h"
#include "internal/pycore_opcode_utils.h"
#include "opcode.h"

/* ---- The depth of the value stack, which a frame does not record while it runs. */

typedef struct instruction {
    int opcode, argument;
    int at, size; /* in code units, without EXTENDED_ARG and with the caches */
} instruction;

/* `code` is without specializations. */
static instruction instruction_from(const _Py_CODEUNIT *code, int at) {
    int argument = code[at].op.arg;
    while (code[at].op.code == EXTENDED_ARG)
        argument = argument << 8 | code[++at].op.arg;
    int opcode = code[at].op.code;
    return (instruction){opcode, argument, at, 1 + _PyOpcode_Caches[opcode]};
}

static void note_handlers(int *depths, const PyCodeObject *code) {
    unsigned char *at = (unsigned char *)PyBytes_AS_STRING(code->co_exceptiontable);
    for (unsigned char *end = at + PyBytes_GET_SIZE(code->co_exceptiontable); at < end;) {
        int start, size, handler, level;
        at = parse_varint(parse_varint(at, &start), &size);
        at = parse_varint(parse_varint(at, &handler), &level);
        depths[handler] = (level >> 1) + (level & 1) + 1;
    }
}

/* Spreads the known depths once through the code. Returns the depth before the instruction at
 * `wanted`, or -1 if that is not known yet. */
static int spread_depths(instruction *found, int *depths, const _Py_CODEUNIT *code, int count,
                         int wanted) {
    for (int at = 0, next; at < count; at = next) {
        instruction each = instruction_from(code, at);
        int depth = depths[at], opcode = each.opcode;
        next = each.at + each.size;
        if (depth < 0)
            continue;
        if (wanted >= at && wanted < next) {
            *found = each;
            return depth;
        }
        if (OPCODE_HAS_JUMP(opcode))
            depths[IS_BACKWARDS_JUMP_OPCODE(opcode) ? next - each.argument : next + each.argument] =
                depth + PyCompile_OpcodeStackEffectWithJump(opcode, each.argument, 1);
        if (!IS_UNCONDITIONAL_JUMP_OPCODE(opcode) && !IS_SCOPE_EXIT_OPCODE(opcode))
            depths[next] = depth + PyCompile_OpcodeStackEffectWithJump(opcode, each.argument, 0);
    }
    return -1;
}

/* A frame that is in the middle of an instruction. */
typedef struct caller {
    _PyInterpreterFrame *frame;
    instruction doing;
    PyObject **operands;
} caller;

static int find_operands(caller *out, _PyInterpreterFrame *frame) {
    enum { MOST_PASSES = 8 }; /* one more for each jump back into code that only it reaches */
    PyCodeObject *code = _PyFrame_GetCode(frame);
    int count = (int)Py_SIZE(code), depth = -1;
    PyObject *plain = PyCode_GetCode(code);
    int *depths = plain ? PyMem_New(int, (size_t)count + 1) : NULL;
    *out = (caller){.frame = frame, .doing = {.opcode = NOP}};
    if (depths) {
        memset(depths + 1, -1, (size_t)count * sizeof *depths);
        depths[0] = 0;
        note_handlers(depths, code);
        for (int pass = 0; pass < MOST_PASSES && depth < 0; pass++)
            depth = spread_depths(&out->doing, depths, (const void *)PyBytes_AS_STRING(plain),
                                  count, _PyInterpreterFrame_LASTI(frame));
    }
    Py_XDECREF(plain);
    if (!depths) {
        PyErr_NoMemory();
        return -1;
    }
    PyMem_Free(depths);
    depth -= _PyOpcode_num_popped(out->doing.opcode, out->doing.argument);
    out->operands = _PyFrame_Stackbase(frame) + Py_MAX(depth, 0);
    return 0;
}

/* ---- What the C code between two frames was doing. */

typedef enum link_kind {
    LINK_LOST,
    LINK_CALL, /* it only passes the result on */
    LINK_INIT, /* a class has called its __init__ */
    LINK_IMPORT,
    LINK_ENTER,     /* `with` has called __enter__ */
    LINK_GENERATOR, /* `for`, `await` or `yield from` has resumed one */
    LINK_SENTINEL,  /* `for` over iter(function, sentinel) */
} link_kind;

/* How both functools.partial and iter(function, sentinel) begin. */
typedef struct wrapper {
    PyObject ob_base;
    PyObject *function, *sentinel;
} wrapper;

static bool only_calls(PyObject *callable, const _PyInterpreterFrame *callee) {
    enum { MOST_WRAPPERS = 8 };
    for (int i = 0; i < MOST_WRAPPERS && callable && !PyFunction_Check(callable); i++) {
        if (PyMethod_Check(callable))
            callable = PyMethod_GET_FUNCTION(callable);
        else if (strcmp(Py_TYPE(callable)->tp_name, "functools.partial") == 0)
            callable = ((wrapper *)callable)->function;
        else
            callable = _PyType_Lookup(Py_TYPE(callable), &_Py_ID(__call__));
    }
    return callable == callee->f_funcobj;
}

static bool is_exec_or_eval(PyObject *callable, _PyInterpreterFrame *callee) {
    if (!PyCFunction_Check(callable) || (_PyFrame_GetCode(callee)->co_flags & CO_OPTIMIZED))
        return false;
    const char *name = ((PyCFunctionObject *)callable)->m_ml->ml_name;
    return strcmp(name, "exec") == 0 || strcmp(name, "eval") == 0;
}

/* The `self` of the __init__ that the class has called, or NULL. */
static PyObject *instance_in(PyObject *callable, const _PyInterpreterFrame *callee) {
    if (!PyType_Check(callable) ||
        _PyType_Lookup((PyTypeObject *)callable, &_Py_ID(__init__)) != callee->f_funcobj ||
        ((PyCodeObject *)callee->f_executable)->co_argcount == 0)
        return NULL;
    PyObject *first = callee->localsplus[0];
    if (first && PyCell_Check(first))
        first = PyCell_GET(first);
    return first && PyObject_TypeCheck(first, (PyTypeObject *)callable) ? first : NULL;
}

static bool is_call(int opcode) {
    return opcode == CALL || opcode == CALL_KW || opcode == CALL_FUNCTION_EX;
}

/* `callee` is NULL for the innermost C call. */
static link_kind kind_of_link(const caller *below, _PyInterpreterFrame *callee) {
    int opcode = below->doing.opcode;
    if (!callee)
        return is_call(opcode) ? LINK_CALL : LINK_LOST;
    PyObject *first = below->operands[0];
    if (callee->owner == FRAME_OWNED_BY_GENERATOR)
        return (opcode == FOR_ITER || opcode == SEND) &&
                       first == (PyObject *)_PyFrame_GetGenerator(callee)
                   ? LINK_GENERATOR
                   : LINK_LOST;
    if (is_call(opcode) && first && (only_calls(first, callee) || is_exec_or_eval(first, callee)))
        return LINK_CALL;
    if (is_call(opcode) && first && instance_in(first, callee))
        return LINK_INIT;
    if (opcode == IMPORT_NAME)
        return LINK_IMPORT;
    if (opcode == BEFORE_WITH &&
        only_calls(_PyType_Lookup(Py_TYPE(first), &_Py_ID(__enter__)), callee))
        return LINK_ENTER;
    if (opcode == FOR_ITER && PyCallIter_Check(first) &&
        only_calls(((wrapper *)first)->function, callee))
        return LINK_SENTINEL;
    return LINK_LOST;
}

static _PyInterpreterFrame *first_in_evaluator(_PyInterpreterFrame *frame) {
    while (frame->previous->owner != FRAME_OWNED_BY_CSTACK)
        frame = frame->previous;
    return frame;
}

static bool can_rejoin(PyThreadState *thread, bool repeats) {
    _PyInterpreterFrame *callee = NULL;
    for (_PyInterpreterFrame *frame = thread->current_frame; frame;
         frame = callee->previous->previous) {
        caller below;
        if (find_operands(&below, frame) < 0) {
            PyErr_Clear();
            return false;
        }
        if ((callee || !repeats) && kind_of_link(&below, callee) == LINK_LOST)
            return false;
        callee = first_in_evaluator(frame);
    }
    return callee != NULL;
}

bool frames_can_rejoin(PyThreadState *thread) {
    return can_rejoin(thread, false);
}

bool frames_can_repeat(PyThreadState *thread) {
    return can_rejoin(thread, true);
}

PyObject **frames_operands(PyThreadState *thread, int *opcode, int *argument) {
    caller innermost;
    if (!thread->current_frame || find_operands(&innermost, thread->current_frame) < 0) {
        PyErr_Clear();
        return NULL;
    }
    *opcode = innermost.doing.opcode;
    *argument = innermost.doing.argument;
    return innermost.operands;
}

/* ---- Linking. */

/* Puts the frame back at the start of its instruction, with the operands that it still has. */
static _PyInterpreterFrame *step_back(_PyInterpreterFrame *frame) {
    caller self;
    if (find_operands(&self, frame) < 0)
        return NULL;
    int argument = self.doing.argument;
    _PyFrame_SetStackPointer(frame,
                             self.operands + _PyOpcode_num_popped(self.doing.opcode, argument));
    frame->instr_ptr -= (argument > 0xff) + (argument > 0xffff);
    return frame;
}

static PyObject *make_relay(const caller *below, _PyInterpreterFrame *callee, link_kind kind) {
    PyObject *relays = PyImport_ImportModule("_ortetlib.concurrency.relays"),
             **operands = below->operands;
    if (!relays)
        return NULL;
    Py_DECREF(relays); /* sys.modules has it */
    switch (kind) {
    case LINK_INIT:
        return PyObject_CallMethod(relays, "initializing", "(O)", instance_in(operands[0], callee));
    case LINK_IMPORT:
        return PyObject_CallMethod(
            relays, "importing", "OOOO",
            PyTuple_GET_ITEM(_PyFrame_GetCode(below->frame)->co_names, below->doing.argument),
            below->frame->f_globals, operands[1], operands[0]);
    case LINK_SENTINEL:
        return PyObject_CallMethod(relays, "calling_until", "OO",
                                   ((wrapper *)operands[0])->function,
                                   ((wrapper *)operands[0])->sentinel);
    default:
        return PyObject_CallMethod(relays, "lost", NULL);
    }
}

/* Returns a relay that waits at its first `yield`, and counts as running on the thread. */
static PyGenObject *start_relay(PyObject *relay, PyThreadState *thread,
                                _PyErr_StackItem *handling) {
    PyObject *yielded;
    if (!relay || PyIter_Send(relay, Py_None, &yielded) != PYGEN_NEXT)
        return NULL;
    PyGenObject *generator = (PyGenObject *)relay;
    generator->gi_frame_state = FRAME_EXECUTING;
    generator->gi_exc_state.previous_item = handling;
    ((_PyInterpreterFrame *)generator->gi_iframe)->return_offset = 0;
    thread->py_recursion_remaining--;
    return generator;
}

/* Returns the frame that `callee` is to return to. `handling` is the caller's exception state. */
static _PyInterpreterFrame *relink(PyThreadState *thread, _PyInterpreterFrame *frame,
                                   _PyInterpreterFrame *callee, _PyErr_StackItem *handling) {
    caller below;
    if (find_operands(&below, frame) < 0)
        return NULL;
    link_kind kind = kind_of_link(&below, callee);
    PyGenObject *relay = NULL;
    if (kind != LINK_CALL && kind != LINK_ENTER && kind != LINK_GENERATOR) {
        if (!(relay = start_relay(make_relay(&below, callee, kind), thread, handling)))
            return NULL;
        ((_PyInterpreterFrame *)relay->gi_iframe)->previous = frame;
    }
    if (kind == LINK_SENTINEL)
        below.operands[0] = (PyObject *)relay;
    if (kind == LINK_ENTER &&
        !(below.operands[0] = _PyObject_LookupSpecial(below.operands[0], &_Py_ID(__exit__))))
        return NULL;
    /* A generator stays on the stack, and its return leaves the loop. So does __exit__ stay. */
    bool is_loop = kind == LINK_GENERATOR || kind == LINK_SENTINEL;
    _PyFrame_SetStackPointer(frame, below.operands + (is_loop || kind == LINK_ENTER));
    frame->return_offset = (uint16_t)(below.doing.size + (is_loop ? below.doing.argument : 0));
    return relay ? (_PyInterpreterFrame *)relay->gi_iframe : frame;
}

static int rejoin(PyThreadState *thread, bool repeats, _PyInterpreterFrame **top,
                  _PyInterpreterFrame **bottom) {
    _PyInterpreterFrame *frame = thread->current_frame, **link = top;
    _PyErr_StackItem *handling = thread->exc_info;
    thread->current_frame = *bottom = NULL;
    while (frame) {
        *link = repeats && !*bottom ? step_back(frame) : relink(thread, frame, *bottom, handling);
        if (!*link)
            return -1;
        for (; frame->owner != FRAME_OWNED_BY_CSTACK; frame = frame->previous) {
            if (frame->owner == FRAME_OWNED_BY_GENERATOR)
                handling = _PyFrame_GetGenerator(frame)->gi_exc_state.previous_item;
            *bottom = frame;
        }
        link = &(*bottom)->previous;
        frame = frame->previous;
    }
    *link = NULL;
    return 0;
}

static int rejoin_undisturbed(PyThreadState *thread, bool repeats, _PyInterpreterFrame **top,
                              _PyInterpreterFrame **bottom) {
    stop_hold(true);
    int status = rejoin(thread, repeats, top, bottom);
    stop_hold(false);
    return status;
}

int frames_rejoin(PyThreadState *thread, _PyInterpreterFrame **top, _PyInterpreterFrame **bottom) {
    return rejoin_undisturbed(thread, false, top, bottom);
}

int frames_repeat(PyThreadState *thread, _PyInterpreterFrame **top, _PyInterpreterFrame **bottom) {
    return rejoin_undisturbed(thread, true, top, bottom);
}
