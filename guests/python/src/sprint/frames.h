/* Entering and leaving Python functions and generators. */
#ifndef ORTET_SPRINT_FRAMES_H
#define ORTET_SPRINT_FRAMES_H

#include "cursor.h"

enum { MOST_ARGUMENTS = 8, MOST_LOCALS = 16, MOST_CELLS = 4 };

STEP void set_aside(cursor *c) {
    c->frame->instr_ptr = c->at;
    _PyFrame_SetStackPointer(c->frame, slot(c, 0));
}

STEP void take_up(cursor *c, _PyInterpreterFrame *frame, int skip) {
    _PyThreadState_GET()->current_frame = c->frame = frame;
    c->at = frame->instr_ptr + skip;
    c->stack = _PyFrame_GetStackPointer(frame) - DEEPEST;
}

/* The caller goes on `return_offset` units after the present instruction. */
STEP bool enter(cursor *c, _PyInterpreterFrame *callee, int return_offset) {
    set_aside(c);
    c->frame->return_offset = (uint16_t)return_offset;
    callee->previous = c->frame;
    _PyThreadState_GET()->py_recursion_remaining--;
    take_up(c, callee, 0);
    return true;
}

STEP bool leave(cursor *c, _PyInterpreterFrame *caller, int skip, PyObject *value) {
    _PyThreadState_GET()->py_recursion_remaining++;
    take_up(c, caller, skip);
    return push(c, value);
}

/* ---- Functions. */

STEP bool call_function(cursor *c) {
    int given = argument(c);
    PyObject **callable = slot(c, given + 2);
    PyFunctionObject *function = (PyFunctionObject *)callable[0];
    if (!PyFunction_Check(function) ||
        function->func_version != read_u32(((_PyCallCache *)cache_of(c))->func_version))
        return false;
    PyCodeObject *code = (PyCodeObject *)function->func_code;
    PyObject **arguments = callable[1] ? callable + 1 : callable + 2;
    int count = callable[1] ? given + 1 : given;
    PyThreadState *thread = _PyThreadState_GET();
    if (count != code->co_argcount || count > MOST_ARGUMENTS ||
        code->co_nlocalsplus > MOST_LOCALS || thread->py_recursion_remaining <= 1 ||
        !_PyThreadState_HasStackSpace(thread, code->co_framesize + MOST_LOCALS))
        return false;

    _PyInterpreterFrame *callee = _PyFrame_PushUnchecked(thread, function, INT_MAX);
    /* INT_MAX left the locals to this, which may run past the frame, into the room that was just
     * checked for. */
    __builtin_memset_inline(callee->localsplus, 0, MOST_LOCALS * sizeof(PyObject *));
    UP_TO_8(count, callee->localsplus[i] = arguments[i]);
    return pop(c, given + 2) && enter(c, callee, 1 + INLINE_CACHE_ENTRIES_CALL);
}

STEP bool copy_closure(cursor *c) {
    int count = argument(c);
    if (count > MOST_CELLS)
        return false;
    PyObject *closure = ((PyFunctionObject *)c->frame->f_funcobj)->func_closure;
    PyObject **cells = c->frame->localsplus + code_of(c)->co_nlocalsplus - count;
    UP_TO_4(count, cells[i] = Py_NewRef(PyTuple_GET_ITEM(closure, i)));
    return advance(c, 0);
}

STEP bool try_empty(PyObject **locals, int count) {
    UP_TO_16(count, {
        if (locals[i] && !try_drop(locals[i]))
            return false;
        locals[i] = NULL;
    });
    return true;
}

/* It may stop after emptying some locals. CPython then empties the rest, in the same order, and
 * nothing can look at them in between. */
STEP bool return_from_function(cursor *c) {
    _PyInterpreterFrame *frame = c->frame;
    int count = code_of(c)->co_nlocalsplus;
    if (frame->owner != FRAME_OWNED_BY_THREAD || frame->frame_obj || frame->f_locals ||
        count > MOST_LOCALS || (PyObject **)frame == _PyThreadState_GET()->datastack_chunk->data)
        return false;
    if (!try_empty(frame->localsplus, count) ||
        !try_drop_both(frame->f_funcobj, frame->f_executable))
        return false;
    _PyThreadState_GET()->datastack_top = (PyObject **)frame;
    PyObject *result = comes(c, RETURN_CONST) ? Py_NewRef(constant_of(c)) : *slot(c, 1);
    return leave(c, frame->previous, frame->previous->return_offset, result);
}

/* ---- Generators, and coroutines when a value is sent. */

STEP bool resume_generator(cursor *c, bool sends) {
    PyGenObject *generator = (PyGenObject *)*slot(c, sends ? 2 : 1);
    PyThreadState *thread = _PyThreadState_GET();
    if (!(PyGen_CheckExact(generator) || (sends && PyCoro_CheckExact(generator))) ||
        generator->gi_frame_state >= FRAME_EXECUTING || thread->py_recursion_remaining <= 1)
        return false;
    _PyInterpreterFrame *frame = (_PyInterpreterFrame *)generator->gi_iframe;
    _PyFrame_StackPush(frame, sends ? *slot(c, 1) : Py_None);
    generator->gi_frame_state = FRAME_EXECUTING;
    generator->gi_exc_state.previous_item = thread->exc_info;
    thread->exc_info = &generator->gi_exc_state;
    return pop(c, sends) && enter(c, frame, 1 + (int)INLINE_CACHE_ENTRIES_SEND + argument(c));
}

_Static_assert(INLINE_CACHE_ENTRIES_SEND == INLINE_CACHE_ENTRIES_FOR_ITER, "both resume alike");

STEP bool yield(cursor *c) {
    _PyInterpreterFrame *frame = c->frame, *caller = frame->previous;
    PyGenObject *generator = _PyFrame_GetGenerator(frame);
    PyObject *value = *slot(c, 1);
    generator->gi_frame_state = (int8_t)(FRAME_SUSPENDED + argument(c));
    _PyThreadState_GET()->exc_info = generator->gi_exc_state.previous_item;
    generator->gi_exc_state.previous_item = NULL;
    frame->previous = NULL;
    c->at++; /* it resumes at the next instruction */
    pop(c, 1);
    set_aside(c);
    return leave(c, caller, 1 + INLINE_CACHE_ENTRIES_SEND, value);
}

#endif
