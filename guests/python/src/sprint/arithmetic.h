/* Operators on floats and on ints of one digit, comparisons, and truth. */
#ifndef ORTET_SPRINT_ARITHMETIC_H
#define ORTET_SPRINT_ARITHMETIC_H

#include "cursor.h"

#include "opcode.h"

STEP bool are_ints(const cursor *c) {
    return is_int(*slot(c, 2)) && is_int(*slot(c, 1));
}

STEP bool are_floats(const cursor *c) {
    return PyFloat_CheckExact(*slot(c, 2)) && PyFloat_CheckExact(*slot(c, 1));
}

STEP int32_t left_int(const cursor *c) {
    return int_of(*slot(c, 2));
}

STEP int32_t right_int(const cursor *c) {
    return int_of(*slot(c, 1));
}

STEP double left_float(const cursor *c) {
    return PyFloat_AS_DOUBLE(*slot(c, 2));
}

STEP double right_float(const cursor *c) {
    return PyFloat_AS_DOUBLE(*slot(c, 1));
}

STEP void drop_operands(cursor *c) {
    PyObject *left = *slot(c, 2), *right = *slot(c, 1);
    drop_number(left);
    drop_number(right);
    pop(c, 2);
}

STEP bool give(cursor *c, PyObject *result) {
    if (!result)
        return false;
    drop_operands(c);
    return produce(c, result, INLINE_CACHE_ENTRIES_BINARY_OP);
}

STEP bool give_int(cursor *c, int32_t value) {
    return give(c, new_int(value));
}

STEP bool give_float(cursor *c, double value) {
    PyObject *result = new_number(&PyFloat_Type);
    if (result)
        ((PyFloatObject *)result)->ob_fval = value;
    return give(c, result);
}

STEP bool give_product(cursor *c) {
    int64_t product = (int64_t)left_int(c) * right_int(c);
    return product == (int32_t)product && give_int(c, (int32_t)product);
}

/* Python rounds a quotient down, and C towards zero. They agree unless a sign is negative. */
STEP bool int_arithmetic(cursor *c, int operation) {
    int32_t left = left_int(c), right = right_int(c), result;
    bool divides_like_c = left >= 0 && right > 0;
    if (operation == NB_REMAINDER && divides_like_c)
        result = (int32_t)((uint32_t)left % (uint32_t)right);
    else if (operation == NB_FLOOR_DIVIDE && divides_like_c)
        result = (int32_t)((uint32_t)left / (uint32_t)right);
    else if (operation == NB_AND)
        result = left & right;
    else if (operation == NB_OR)
        result = left | right;
    else if (operation == NB_XOR)
        result = left ^ right;
    else if (operation == NB_RSHIFT && right >= 0 && right < 32)
        result = left >> right;
    else
        return false;
    return give_int(c, result);
}

STEP bool read_number(double *out, PyObject *object) {
    if (PyFloat_CheckExact(object))
        *out = PyFloat_AS_DOUBLE(object);
    else if (is_int(object))
        *out = int_of(object);
    else
        return false;
    return true;
}

/* Only what CPython has no special instruction for, since it picks one when it runs this. */
STEP bool other_arithmetic(cursor *c) {
    int operation = argument(c);
    if (operation >= NB_INPLACE_ADD) /* no number changes in place */
        operation -= NB_INPLACE_ADD - NB_ADD;
    if (operation != NB_TRUE_DIVIDE && are_ints(c))
        return int_arithmetic(c, operation);
    double left, right, result;
    if (!read_number(&left, *slot(c, 2)) || !read_number(&right, *slot(c, 1)))
        return false;
    bool is_mixed = Py_TYPE(*slot(c, 2)) != Py_TYPE(*slot(c, 1));
    if (operation == NB_TRUE_DIVIDE && right != 0)
        result = left / right;
    else if (operation == NB_MULTIPLY && is_mixed)
        result = left * right;
    else if (operation == NB_ADD && is_mixed)
        result = left + right;
    else if (operation == NB_SUBTRACT && is_mixed)
        result = left - right;
    else
        return false;
    return give_float(c, result);
}

STEP bool compare_numbers(cursor *c, int order) {
    drop_operands(c);
    return decide(c, order & argument(c), INLINE_CACHE_ENTRIES_COMPARE_OP);
}

/* This instruction is only ever == or !=. */
STEP bool compare_strings(cursor *c) {
    PyObject *left = *slot(c, 2), *right = *slot(c, 1);
    if (!PyUnicode_CheckExact(left) || !PyUnicode_CheckExact(right))
        return false;
    const PyASCIIObject *a = (PyASCIIObject *)left, *b = (PyASCIIObject *)right;
    bool differ = a->length != b->length || (a != b && a->state.interned && b->state.interned);
    if ((a != b && !differ) || !try_drop_both(left, right))
        return false;
    int order = differ ? COMPARISON_NOT_EQUALS : COMPARISON_EQUALS;
    return pop(c, 2) && decide(c, order & argument(c), INLINE_CACHE_ENTRIES_COMPARE_OP);
}

STEP bool compare_identities(cursor *c) {
    PyObject *left = *slot(c, 2), *right = *slot(c, 1);
    return try_drop_both(right, left) && pop(c, 2) && decide(c, (left == right) != argument(c), 0);
}

STEP bool test_truth(cursor *c, bool truth) {
    return try_drop(*slot(c, 1)) && pop(c, 1) && decide(c, truth, INLINE_CACHE_ENTRIES_TO_BOOL);
}

#endif
