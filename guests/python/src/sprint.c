/* A second evaluator, for the instructions that need no call.
 *
 * Cranelift keeps on the native stack whatever lives across many calls, which in CPython's
 * evaluator is everything, and each call pays for a stack check and an epoch check. So the loop
 * below has no call, and no inner loop, whose epoch check is a call too.
 *
 * An instruction either runs whole, or returns false having changed nothing that Python code can
 * see. CPython's evaluator then runs it, so errors, finalizers, signals, tracing and specializing
 * all happen there. */
#include "checks.h"
#include "sprint/arithmetic.h"
#include "sprint/containers.h"
#include "sprint/frames.h"
#include "sprint/variables.h"

/* After these a sprint is likely to repay its own call. */
const bool ortet_starts_sprint[2 * OPCODES] = {
    [BINARY_OP_ADD_FLOAT] = true,
    [BINARY_OP_ADD_INT] = true,
    [BINARY_OP_MULTIPLY_FLOAT] = true,
    [COMPARE_OP_INT] = true,
    [FOR_ITER_GEN] = true,
    [FOR_ITER_LIST] = true,
    [FOR_ITER_RANGE] = true,
    [JUMP_BACKWARD] = true,
    [LOAD_CONST] = true,
    [LOAD_DEREF] = true,
    [LOAD_FAST] = true,
    [LOAD_FAST_LOAD_FAST] = true,
    [LOAD_GLOBAL_BUILTIN] = true,
    [LOAD_GLOBAL_MODULE] = true,
    [LOAD_NAME] = true,
    [POP_JUMP_IF_FALSE] = true,
    [POP_JUMP_IF_TRUE] = true,
    [RESUME_CHECK] = true,
    [STORE_FAST] = true,
    [STORE_FAST_STORE_FAST] = true,
    [STORE_NAME] = true,
    [UNPACK_SEQUENCE_TWO_TUPLE] = true,
};

STEP bool must_look(uintptr_t events) {
    return is_to_look(_PyThreadState_GET(), events, COST_OF_STEP);
}

STEP bool loop_again(cursor *c) {
    if (must_look(eval_breaker() & _PY_EVAL_EVENTS_MASK))
        return false;
    int distance = argument(c);
    advance(c, JUMP_CACHE_ENTRIES);
    c->at -= distance;
    if (comes(c, FOR_ITER_RANGE))
        return next_in_range(c);
    return !comes(c, FOR_ITER_LIST) || next_in_list(c);
}

STEP bool jump(cursor *c, int distance) {
    advance(c, 0);
    c->at += distance;
    return true;
}

STEP bool branch_on(cursor *c, PyObject *wanted, bool when_equal, bool is_bool) {
    PyObject *value = *slot(c, 1);
    if (!is_bool && !try_drop(value))
        return false;
    pop(c, 1);
    return branch(c, (value == wanted) == when_equal);
}

STEP bool step(cursor *c) {
    switch (c->at->op.code) {
    case NOP:
        return advance(c, 0);
    case POP_TOP:
        return try_drop(*slot(c, 1)) && pop(c, 1) && advance(c, 0);
    case PUSH_NULL:
        return push(c, NULL) && advance(c, 0);
    case COPY:
        return load(c, *slot(c, argument(c)), 0);
    case SWAP:
        return swap(c);

    case JUMP_FORWARD:
        return jump(c, argument(c));
    case JUMP_BACKWARD_NO_INTERRUPT:
        return jump(c, -argument(c));
    case JUMP_BACKWARD:
        return loop_again(c);
    case POP_JUMP_IF_FALSE:
        return branch_on(c, Py_False, true, true);
    case POP_JUMP_IF_TRUE:
        return branch_on(c, Py_True, true, true);
    case POP_JUMP_IF_NONE:
        return branch_on(c, Py_None, true, false);
    case POP_JUMP_IF_NOT_NONE:
        return branch_on(c, Py_None, false, false);

    case LOAD_CONST:
        return load(c, constant_of(c), 0);
    case LOAD_FAST:
        return load(c, c->frame->localsplus[argument(c)], 0);
    case LOAD_FAST_CHECK:
        return try_load(c, c->frame->localsplus[argument(c)]);
    case LOAD_FAST_LOAD_FAST:
        return load_two_locals(c);
    case STORE_FAST:
        return store(c, &c->frame->localsplus[argument(c)]);
    case STORE_FAST_LOAD_FAST:
        return store_and_load_locals(c);
    case STORE_FAST_STORE_FAST:
        return store_two_locals(c);
    case LOAD_DEREF:
        return try_load(c, *cell(c));
    case STORE_DEREF:
        return store(c, cell(c));
    case LOAD_GLOBAL_MODULE:
        return load_global(c, false);
    case LOAD_GLOBAL_BUILTIN:
        return load_global(c, true);
    case LOAD_NAME:
        return load_name(c);
    case STORE_NAME:
        return store_name(c);

    case LOAD_ATTR_INSTANCE_VALUE:
        return load_attribute(c, inline_value(c));
    case LOAD_ATTR_SLOT:
        return load_attribute(c, declared_slot(c));
    case LOAD_ATTR_MODULE:
        return load_attribute(c, module_value(c));
    case LOAD_ATTR_METHOD_NO_DICT:
        return has_cached_type(c) && load_method(c);
    case LOAD_ATTR_METHOD_WITH_VALUES:
        return has_cached_keys(c) && load_method(c);
    case STORE_ATTR_INSTANCE_VALUE:
        return store_inline_value(c);
    case STORE_ATTR_SLOT:
        return store_declared_slot(c);

    case BINARY_OP_ADD_INT:
        return are_ints(c) && give_int(c, left_int(c) + right_int(c));
    case BINARY_OP_SUBTRACT_INT:
        return are_ints(c) && give_int(c, left_int(c) - right_int(c));
    case BINARY_OP_MULTIPLY_INT:
        return are_ints(c) && give_product(c);
    case BINARY_OP_ADD_FLOAT:
        return are_floats(c) && give_float(c, left_float(c) + right_float(c));
    case BINARY_OP_SUBTRACT_FLOAT:
        return are_floats(c) && give_float(c, left_float(c) - right_float(c));
    case BINARY_OP_MULTIPLY_FLOAT:
        return are_floats(c) && give_float(c, left_float(c) * right_float(c));
    case BINARY_OP:
        return other_arithmetic(c);
    case COMPARE_OP_INT:
        return are_ints(c) && compare_numbers(c, COMPARISON_BIT(left_int(c), right_int(c)));
    case COMPARE_OP_FLOAT:
        return are_floats(c) && compare_numbers(c, COMPARISON_BIT(left_float(c), right_float(c)));
    case COMPARE_OP_STR:
        return compare_strings(c);
    case IS_OP:
        return compare_identities(c);

    case TO_BOOL_BOOL:
        return PyBool_Check(*slot(c, 1)) && test_truth(c, *slot(c, 1) == Py_True);
    case TO_BOOL_NONE:
        return *slot(c, 1) == Py_None && test_truth(c, false);
    case TO_BOOL_INT:
        return is_int(*slot(c, 1)) && test_truth(c, right_int(c) != 0);
    case TO_BOOL_LIST:
        return PyList_CheckExact(*slot(c, 1)) && test_truth(c, PyList_GET_SIZE(*slot(c, 1)) > 0);
    case TO_BOOL_ALWAYS_TRUE:
        return has_cached_type(c) && test_truth(c, true);

    case BINARY_SUBSCR_LIST_INT:
        return load_item(c, list_item(c));
    case BINARY_SUBSCR_TUPLE_INT:
        return load_item(c, tuple_item(c));
    case BINARY_SUBSCR: /* a negative index is never specialized */
        return is_int(*slot(c, 1)) && right_int(c) < 0 && load_item(c, list_item(c));
    case BINARY_SUBSCR_STR_INT:
        return load_character(c);
    case BINARY_SUBSCR_DICT:
        return load_field(c);
    case STORE_SUBSCR_LIST_INT:
        return store_item(c);
    case UNPACK_SEQUENCE_TWO_TUPLE:
        return unpack_pair(c);
    case LIST_APPEND:
        return try_append(*slot(c, argument(c) + 1), *slot(c, 1)) && pop(c, 1) && advance(c, 0);
    case CALL_LIST_APPEND:
        return call_append(c);
    case CALL_LEN:
        return call_len(c);
    case FOR_ITER_RANGE:
        return next_in_range(c);
    case FOR_ITER_LIST:
        return next_in_list(c);
    case FOR_ITER_TUPLE:
        return next_in_tuple(c);

    case CALL_PY_EXACT_ARGS:
        return call_function(c);
    case COPY_FREE_VARS:
        return copy_closure(c);
    case RESUME_CHECK:
        return !must_look(eval_breaker() ^ code_of(c)->_co_instrumentation_version) &&
               advance(c, 0);
    case RETURN_VALUE:
    case RETURN_CONST:
        return return_from_function(c);
    case FOR_ITER_GEN:
        return resume_generator(c, false);
    case SEND_GEN:
        return resume_generator(c, true);
    case YIELD_VALUE:
        return yield(c);
    default:
        return false;
    }
}

/* A sprint neither allocates nor frees, so between two the spare blocks return to a sane number. */
__attribute__((noinline)) static void balance_spares(void) {
    enum { BATCH = 16 };
    if (spares->numfree > PyFloat_MAXFREELIST) {
        while (spares->numfree > PyFloat_MAXFREELIST - BATCH)
            PyObject_Free(take_spare());
        return;
    }
    while (spares->numfree >= 0 && spares->numfree < BATCH) {
        PyObject *block = PyObject_Malloc(sizeof(PyFloatObject));
        if (!block)
            return;
        keep_spare(block);
    }
}

uint64_t ortet_sprint(_PyInterpreterFrame *frame, _Py_CODEUNIT *at, PyObject **top) {
    /* Neither hook can be set during a sprint. */
    if (_PyRuntime.ref_tracer.tracer_func || INTERPRETER->eval_frame)
        return sprint_end(at, top);
    cursor c = {.frame = frame, .at = at, .stack = top - DEEPEST};
    while (step(&c))
        continue;
    uint64_t end = sprint_end(c.at, slot(&c, 0));
    if (spares->numfree == 0 || spares->numfree > PyFloat_MAXFREELIST)
        balance_spares();
    return end;
}
