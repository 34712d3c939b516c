/* The wide hash of any object. */
#include "width.h"

struct hash_tap ortet_hash_tap;

static uint64_t word_at(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static int64_t unfolded(Py_hash_t narrow, uint32_t high) {
    int32_t low = (int32_t)((uint32_t)narrow - high * FOLD_FACTOR);
    return (int64_t)(((uint64_t)high << 32) + (uint64_t)low);
}

/* Text has room to keep only 32 bits of its hash, and programs that number strings by hash() count
 * on 64. The rest is made from up to 32 of its bytes. Linux's values are random in any case. */
static int64_t text_hash(Py_hash_t narrow, const char *bytes, size_t size) {
    const uint64_t factor = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t mixed = 0;
    if (narrow == -1 || size == 0)
        return narrow;
    if (size < sizeof mixed) {
        /* What lies before the text can be read in WebAssembly, and is shifted out. */
        mixed = word_at(bytes + size - sizeof mixed) >> 8 * (sizeof mixed - size);
    } else {
        size_t last = size - sizeof mixed, third = (last + 2) / 3;
        mixed = (word_at(bytes) * factor + word_at(bytes + third)) * factor;
        mixed = (mixed + word_at(bytes + last - third)) * factor + word_at(bytes + last);
    }
    return unfolded(narrow, (uint32_t)((mixed ^ mixed >> 32) * factor >> 32));
}

/* A view keeps its hash after it has let go of its bytes. The half that comes from them is kept in
 * a field that only the exporter reads, and that from another copy. */
static int64_t view_hash(PyObject *object) {
    PyMemoryViewObject *view = (PyMemoryViewObject *)object;
    Py_hash_t narrow = PyMemoryView_Type.tp_hash(object);
    if (narrow == -1)
        return -1;
    if (view->flags & _Py_MEMORYVIEW_RELEASED)
        return unfolded(narrow, (uint32_t)(uintptr_t)view->view.internal);
    PyObject *bytes = PyBytes_FromObject(object);
    int64_t wide = bytes ? ortet_hash(bytes) : -1;
    Py_XDECREF(bytes);
    view->view.internal = (void *)(uintptr_t)(((uint64_t)wide - (uint64_t)(int32_t)wide) >> 32);
    return wide;
}

Py_hash_t ortet_hash_overheard(PyObject *object) {
    ortet_hash_tap.is_on = false;
    int64_t wide = ortet_hash(object);
    ortet_hash_tap.is_on = true;
    return ortet_tell_hash(wide);
}

static int64_t overhear(hashfunc slot, PyObject *object) {
    ortet_hash_tap = (struct hash_tap){.is_on = true};
    Py_hash_t narrow = slot(object);
    ortet_hash_tap.is_on = false;
    return ortet_fold_hash(ortet_hash_tap.heard) == narrow ? ortet_hash_tap.heard : narrow;
}

static __attribute__((noinline)) int64_t other_hash(hashfunc slot, PyObject *object) {
    if (slot == PyMemoryView_Type.tp_hash)
        return view_hash(object);
    if (!slot) { /* its type is not ready yet */
        if (PyType_Ready(Py_TYPE(object)) < 0)
            return -1;
        return Py_TYPE(object)->tp_hash ? ortet_hash(object) : PyObject_HashNotImplemented(object);
    }
    /* An object that keeps its hash is overheard only once, and every answer must be the same. */
    bool was_on = ortet_hash_tap.is_on;
    int64_t wide = overhear(slot, object);
    if (wide != (Py_hash_t)wide)
        wide = overhear(slot, object);
    ortet_hash_tap.is_on = was_on;
    return wide;
}

int64_t ortet_call_hash(hashfunc slot, PyObject *object) {
    if (slot == PyUnicode_Type.tp_hash) {
        Py_hash_t kept = ((PyASCIIObject *)object)->hash;
        size_t size = (size_t)PyUnicode_GET_LENGTH(object) * PyUnicode_KIND(object);
        return text_hash(kept == -1 ? slot(object) : kept, PyUnicode_DATA(object), size);
    }
    if (slot == PyTuple_Type.tp_hash)
        return ortet_tuple_hash((PyTupleObject *)object);
    if (slot == PyLong_Type.tp_hash)
        return ortet_int_hash((PyLongObject *)object);
    if (slot == PyBaseObject_Type.tp_hash)
        return PyObject_GenericHash(object);
    if (slot == ortet_hash_slot)
        return ortet_hash_by_method(object);
    if (slot == PyFloat_Type.tp_hash)
        return ortet_double_hash(object, PyFloat_AS_DOUBLE(object));
    if (slot == PyFrozenSet_Type.tp_hash)
        return ortet_frozenset_hash(object);
    if (slot == PyBytes_Type.tp_hash)
        return text_hash(slot(object), PyBytes_AS_STRING(object), (size_t)Py_SIZE(object));
    return other_hash(slot, object);
}
