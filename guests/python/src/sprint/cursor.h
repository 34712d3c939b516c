/* Where a sprint stands, and how it counts references with no call. */
#ifndef ORTET_SPRINT_CURSOR_H
#define ORTET_SPRINT_CURSOR_H

#include "../shortcuts.h"

#include "internal/pycore_ceval.h"
#include "internal/pycore_pystate.h"
#include "opcode_ids.h"

/* In place of a loop: runs a statement with each `i` below `count`, which is at most 4, 8 or 16.
 * The compiler cannot be made to unroll one. */
#define TURN(n, count, ...) \
    if ((n) < (count)) {    \
        const int i = (n);  \
        __VA_ARGS__;        \
    } else                  \
        break;
#define FOUR_TURNS(n, ...) \
    TURN(n, __VA_ARGS__)   \
    TURN((n) + 1, __VA_ARGS__) TURN((n) + 2, __VA_ARGS__) TURN((n) + 3, __VA_ARGS__)
#define EIGHT_TURNS(n, ...) FOUR_TURNS(n, __VA_ARGS__) FOUR_TURNS((n) + 4, __VA_ARGS__)
#define UP_TO_4(...)               \
    do {                           \
        FOUR_TURNS(0, __VA_ARGS__) \
    } while (false)
#define UP_TO_8(...)                \
    do {                            \
        EIGHT_TURNS(0, __VA_ARGS__) \
    } while (false)
#define UP_TO_16(...)                                           \
    do {                                                        \
        EIGHT_TURNS(0, __VA_ARGS__) EIGHT_TURNS(8, __VA_ARGS__) \
    } while (false)

/* A wasm load has room for an offset, but only for a positive one. */
enum { DEEPEST = 3 };

/* What a conditional or backward jump counts there is for a JIT, and none is built. */
enum { JUMP_CACHE_ENTRIES = 1 };

typedef struct cursor {
    _PyInterpreterFrame *frame;
    _Py_CODEUNIT *at;
    PyObject **stack; /* DEEPEST slots below the first free one */
} cursor;

/* Depth 1 is the top of the stack. */
STEP PyObject **slot(const cursor *c, int depth) {
    return &c->stack[DEEPEST - depth];
}

/* Volatile, or the compiler would turn two such tests into a jump through a table. */
STEP bool comes(const cursor *c, int opcode) {
    return *(volatile uint8_t *)&c->at->op.code == opcode;
}

STEP int argument(const cursor *c) {
    return c->at->op.arg;
}

STEP const void *cache_of(const cursor *c) {
    return c->at + 1;
}

STEP PyCodeObject *code_of(const cursor *c) {
    return _PyFrame_GetCode(c->frame);
}

STEP PyObject *constant_of(const cursor *c) {
    return PyTuple_GET_ITEM(code_of(c)->co_consts, argument(c));
}

/* The host writes it to ask for a stop. */
STEP uintptr_t eval_breaker(void) {
    return *(volatile uintptr_t *)&_PyThreadState_GET()->eval_breaker;
}

/* ---- References. */

/* It is an int of one digit or a float, and the caller has read its value. */
STEP void drop_number(PyObject *number) {
    if (!_Py_IsImmortal(number) && --number->ob_refcnt == 0)
        keep_spare(number);
}

/* Fails if a destructor would have to run. */
STEP bool try_drop(PyObject *object) {
    if (_Py_IsImmortal(object))
        return true;
    if (object->ob_refcnt > 1)
        object->ob_refcnt--;
    else if (is_int(object) || PyFloat_CheckExact(object))
        keep_spare(object);
    else
        return false;
    return true;
}

/* Fails unless the object lives on, so Py_INCREF undoes it. */
STEP bool try_let_go(PyObject *object) {
    if (_Py_IsImmortal(object))
        return true;
    if (object->ob_refcnt == 1)
        return false;
    object->ob_refcnt--;
    return true;
}

/* Both or neither. They may be one object, and `second` may be NULL. */
STEP bool try_drop_both(PyObject *survivor, PyObject *second) {
    if (!try_let_go(survivor))
        return false;
    if (!second || try_drop(second))
        return true;
    Py_INCREF(survivor);
    return false;
}

/* ---- The ends of instructions. Those that cannot fail return true, to fit in a chain of &&. */

STEP bool push(cursor *c, PyObject *value) {
    *slot(c, 0) = value;
    c->stack++;
    return true;
}

STEP bool pop(cursor *c, int count) {
    c->stack -= count;
    return true;
}

/* Tracing tells a new line by the last instruction that ran. */
STEP bool advance(cursor *c, int cache_entries) {
    c->frame->instr_ptr = c->at;
    c->at += 1 + cache_entries;
    return true;
}

STEP bool load(cursor *c, PyObject *borrowed, int cache_entries) {
    return push(c, Py_NewRef(borrowed)) && advance(c, cache_entries);
}

STEP bool store(cursor *c, PyObject **variable) {
    if (*variable && !try_drop(*variable))
        return false;
    *variable = *slot(c, 1);
    return pop(c, 1) && advance(c, 0);
}

STEP bool swap(cursor *c) {
    PyObject *top = *slot(c, 1), **other = slot(c, argument(c));
    *slot(c, 1) = *other;
    *other = top;
    return advance(c, 0);
}

STEP bool branch(cursor *c, bool taken) {
    int distance = taken ? argument(c) : 0;
    advance(c, JUMP_CACHE_ENTRIES);
    c->at += distance;
    return true;
}

/* These two go on to the instruction that usually follows, which saves a dispatch. */

STEP bool produce(cursor *c, PyObject *value, int cache_entries) {
    push(c, value);
    advance(c, cache_entries);
    return !comes(c, STORE_FAST) || store(c, &c->frame->localsplus[argument(c)]);
}

STEP bool decide(cursor *c, bool truth, int cache_entries) {
    advance(c, cache_entries);
    if (comes(c, POP_JUMP_IF_FALSE))
        return branch(c, !truth);
    if (comes(c, POP_JUMP_IF_TRUE))
        return branch(c, truth);
    return push(c, truth ? Py_True : Py_False);
}

/* ---- New numbers, which are NULL if they need more than a spare block. */

STEP PyObject *new_number(PyTypeObject *type) {
    if (!spares->items)
        return NULL;
    PyObject *number = take_spare();
    number->ob_refcnt = 1;
    number->ob_type = type;
    return number;
}

STEP PyObject *new_int(int32_t value) {
    if (value >= -_PY_NSMALLNEGINTS && value < _PY_NSMALLPOSINTS)
        return (PyObject *)&_PyLong_SMALL_INTS[_PY_NSMALLNEGINTS + value];
    uint32_t size = value < 0 ? 0 - (uint32_t)value : (uint32_t)value;
    PyLongObject *made = size <= PyLong_MASK ? (PyLongObject *)new_number(&PyLong_Type) : NULL;
    if (made) {
        _PyLong_SetSignAndDigitCount(made, value < 0 ? -1 : 1, 1);
        made->long_value.ob_digit[0] = size;
    }
    return (PyObject *)made;
}

#endif
