/* Locals, cells, globals, the names of top-level code, and attributes. */
#ifndef ORTET_SPRINT_VARIABLES_H
#define ORTET_SPRINT_VARIABLES_H

#include "cursor.h"
#include "dicts.h"

#include "internal/pycore_moduleobject.h"
#include "internal/pycore_object.h"

STEP bool try_load(cursor *c, PyObject *value) {
    return value && load(c, value, 0);
}

/* ---- An instruction on two locals has one in each half of its argument. */

STEP PyObject **first_local(const cursor *c) {
    return &c->frame->localsplus[argument(c) >> 4];
}

STEP PyObject **second_local(const cursor *c) {
    return &c->frame->localsplus[argument(c) & 15];
}

STEP bool load_two_locals(cursor *c) {
    PyObject *first = *first_local(c), *second = *second_local(c);
    return push(c, Py_NewRef(first)) && load(c, second, 0);
}

STEP bool store_and_load_locals(cursor *c) {
    PyObject **second = second_local(c);
    return store(c, first_local(c)) && push(c, Py_NewRef(*second));
}

/* If only the first old value can go, CPython finds that local empty, as it may before any store.
 */
STEP bool store_two_locals(cursor *c) {
    PyObject **first = first_local(c), **second = second_local(c);
    if (first == second || (*first && !try_drop(*first)))
        return false;
    *first = NULL;
    if (*second && !try_drop(*second))
        return false;
    *first = *slot(c, 1);
    *second = *slot(c, 2);
    return pop(c, 2) && advance(c, 0);
}

STEP PyObject **cell(const cursor *c) {
    return &((PyCellObject *)c->frame->localsplus[argument(c)])->ob_ref;
}

/* ---- Globals. */

STEP PyDictKeysObject *keys_at_version(PyObject *dict, uint32_t version) {
    PyDictKeysObject *keys = PyDict_CheckExact(dict) ? ((PyDictObject *)dict)->ma_keys : NULL;
    return keys && keys->dk_version == version ? keys : NULL;
}

/* The argument's lowest bit asks for the NULL that stands for `self` in a call. */
STEP bool load_callable(cursor *c, PyObject *value, int cache_entries) {
    bool wants_null = argument(c) & 1;
    return load(c, value, cache_entries) && (!wants_null || push(c, NULL));
}

STEP bool load_global(cursor *c, bool is_builtin) {
    const _PyLoadGlobalCache *cache = cache_of(c);
    PyDictKeysObject *keys = keys_at_version(c->frame->f_globals, cache->module_keys_version);
    if (keys && is_builtin)
        keys = keys_at_version(c->frame->f_builtins, cache->builtin_keys_version);
    PyObject *value = keys ? DK_UNICODE_ENTRIES(keys)[cache->index].me_value : NULL;
    return value && load_callable(c, value, INLINE_CACHE_ENTRIES_LOAD_GLOBAL);
}

STEP PyObject *name_of(const cursor *c) {
    return PyTuple_GET_ITEM(code_of(c)->co_names, argument(c));
}

STEP bool load_name(cursor *c) {
    PyObject *locals = c->frame->f_locals, **place = NULL;
    if (!locals || !look_up(&place, locals, name_of(c)))
        return false;
    if (!place && locals == c->frame->f_globals)
        (void)look_up(&place, c->frame->f_builtins, name_of(c));
    return place && load(c, *place, 0);
}

STEP bool store_name(cursor *c) {
    PyObject *locals = c->frame->f_locals, **place = NULL;
    if (!locals || !look_up(&place, locals, name_of(c)) || !place)
        return false;
    /* The version is for watchers and for extensions' caches. */
    _Py_COMP_DIAG_PUSH _Py_COMP_DIAG_IGNORE_DEPR_DECLS;
    uint64_t *version = &((PyDictObject *)locals)->ma_version_tag;
    _Py_COMP_DIAG_POP;
    if (*version & DICT_WATCHER_AND_MODIFICATION_MASK || !_PyObject_GC_IS_TRACKED(locals) ||
        !store(c, place))
        return false;
    *version = DICT_NEXT_VERSION(INTERPRETER);
    return true;
}

/* ---- Attributes of the object on top. A place is NULL if the instruction's cache is stale. */

STEP uint32_t cached_version(const cursor *c) {
    return read_u32((uint16_t *)((const _PyAttrCache *)cache_of(c))->version);
}

STEP int cached_index(const cursor *c) {
    return ((const _PyAttrCache *)cache_of(c))->index;
}

STEP bool has_cached_type(const cursor *c) {
    return Py_TYPE(*slot(c, 1))->tp_version_tag == cached_version(c);
}

STEP PyDictValues *inline_values(const cursor *c) {
    return has_cached_type(c) && _PyObject_InlineValues(*slot(c, 1))->valid
               ? _PyObject_InlineValues(*slot(c, 1))
               : NULL;
}

STEP PyObject **inline_value(const cursor *c) {
    PyDictValues *values = inline_values(c);
    return values ? &values->values[cached_index(c)] : NULL;
}

STEP PyObject **declared_slot(const cursor *c) {
    return has_cached_type(c) ? (PyObject **)((char *)*slot(c, 1) + cached_index(c)) : NULL;
}

STEP PyObject **module_value(const cursor *c) {
    PyObject *module = *slot(c, 1);
    if (!PyModule_CheckExact(module))
        return NULL;
    PyDictKeysObject *keys =
        keys_at_version(((PyModuleObject *)module)->md_dict, cached_version(c));
    return keys ? &DK_UNICODE_ENTRIES(keys)[cached_index(c)].me_value : NULL;
}

STEP bool load_attribute(cursor *c, PyObject **place) {
    return place && *place && try_let_go(*slot(c, 1)) && pop(c, 1) &&
           load_callable(c, *place, INLINE_CACHE_ENTRIES_LOAD_ATTR);
}

STEP bool has_cached_keys(const cursor *c) {
    _PyLoadMethodCache *cache = (_PyLoadMethodCache *)cache_of(c);
    const PyHeapTypeObject *type = (PyHeapTypeObject *)Py_TYPE(*slot(c, 1));
    return inline_values(c) && type->ht_cached_keys->dk_version == read_u32(cache->keys_version);
}

STEP bool load_method(cursor *c) {
    PyObject *self = *slot(c, 1);
    *slot(c, 1) = Py_NewRef(read_obj(((_PyLoadMethodCache *)cache_of(c))->descr));
    return push(c, self) && advance(c, INLINE_CACHE_ENTRIES_LOAD_ATTR);
}

STEP bool store_attribute(cursor *c, PyObject **place) {
    if (!try_drop_both(*slot(c, 1), *place))
        return false;
    *place = *slot(c, 2);
    return pop(c, 2) && advance(c, INLINE_CACHE_ENTRIES_STORE_ATTR);
}

STEP bool store_declared_slot(cursor *c) {
    PyObject **place = declared_slot(c);
    return place && store_attribute(c, place);
}

STEP bool store_inline_value(cursor *c) {
    PyDictValues *values = inline_values(c);
    if (!values || _PyObject_GetManagedDict(*slot(c, 1)))
        return false;
    int index = cached_index(c);
    bool is_new = !values->values[index];
    if (!store_attribute(c, &values->values[index]))
        return false;
    if (is_new)
        _PyDictValues_AddToInsertionOrder(values, index);
    return true;
}

#endif
