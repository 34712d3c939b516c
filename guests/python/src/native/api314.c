/* CPython 3.14's additions to the C API, for wheels. pythoncapi_compat.h has most of them. */
#include <Python.h>

#include <pythoncapi_compat.h>

#include "symbols.h"

/* pybind11, PyO3 and Cython compare these with the version that they were built for. */
static const unsigned long shim_Py_Version = 0x030e00f0;

static const char *shim_Py_GetVersion(void) {
    return "3.14.0";
}

static uint32_t shim_Py_PACK_FULL_VERSION(int major, int minor, int micro, int level, int serial) {
    return (uint32_t)(major & 255) << 24 | (minor & 255) << 16 | (micro & 255) << 8 |
           (level & 15) << 4 | (serial & 15);
}

static uint32_t shim_Py_PACK_VERSION(int major, int minor) {
    return shim_Py_PACK_FULL_VERSION(major, minor, 0, 0, 0);
}

static int shim_PyUnicode_KIND(PyObject *text) {
    return PyUnicode_KIND(text);
}

static int64_t shim__PyLong_NumBits(PyObject *number) {
    return (int64_t)_PyLong_NumBits(number);
}

/* Either may always answer no. */
static int is_never(PyObject *Py_UNUSED(object)) {
    return 0;
}

static int shim_PyMutex_IsLocked(PyMutex *mutex) {
    return mutex->_bits & _Py_LOCKED;
}

static int shim_PyWeakref_IsDead(PyObject *reference) {
    PyObject *target = NULL;
    int is_alive = PyWeakref_GetRef(reference, &target);
    Py_XDECREF(target);
    return is_alive < 0 ? -1 : !is_alive;
}

static void shim_PyCriticalSection_BeginMutex(void *Py_UNUSED(section), PyMutex *Py_UNUSED(mutex)) {
}

static void shim_PyCriticalSection2_BeginMutex(void *Py_UNUSED(section), PyMutex *Py_UNUSED(first),
                                               PyMutex *Py_UNUSED(second)) {}

static PyObject *shim_Py_CompileStringFlags(const char *text, const char *name, int start,
                                            PyCompilerFlags *flags) {
    return Py_CompileStringExFlags(text, name, start, flags, -1);
}

static PyObject *attribute_of_module(PyObject *module, PyObject *name) {
    PyObject *found = module && name ? PyObject_GetAttr(module, name) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(name);
    return found;
}

static PyObject *shim_PyImport_ImportModuleAttr(PyObject *module, PyObject *name) {
    return attribute_of_module(PyImport_Import(module), Py_NewRef(name));
}

static PyObject *shim_PyImport_ImportModuleAttrString(const char *module, const char *name) {
    PyObject *imported = PyImport_ImportModule(module);
    return attribute_of_module(imported, imported ? PyUnicode_FromString(name) : NULL);
}

/* Takes `text`, which may be NULL. */
static int write_new_text(PyUnicodeWriter *writer, PyObject *text) {
    int status = text ? PyUnicodeWriter_WriteStr(writer, text) : -1;
    Py_XDECREF(text);
    return status;
}

static int shim_PyUnicodeWriter_WriteUCS4(PyUnicodeWriter *writer, Py_UCS4 *text, Py_ssize_t size) {
    return write_new_text(writer, PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, text, size));
}

static int shim_PyUnicodeWriter_DecodeUTF8Stateful(PyUnicodeWriter *writer, const char *text,
                                                   Py_ssize_t size, const char *errors,
                                                   Py_ssize_t *consumed) {
    size = size < 0 ? (Py_ssize_t)strlen(text) : size;
    return write_new_text(writer, PyUnicode_DecodeUTF8Stateful(text, size, errors, consumed));
}

/* ---- Types. */

enum { SLOT_VECTORCALL = 82, SLOT_TOKEN };

static void *token_of(PyTypeObject *type) {
    return PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) ? ((PyHeapTypeObject *)type)->ht_token
                                                        : NULL;
}

/* Makes the type without the two slots that are new, and then fills those in. */
static PyObject *make_type(PyTypeObject *metaclass, PyObject *module, PyType_Spec *spec,
                           PyObject *bases, bool takes_metaclass) {
    size_t count = 0, kept = 0;
    while (spec->slots[count].slot)
        count++;
    PyType_Spec known = *spec;
    known.slots = PyMem_Calloc(count + 1, sizeof *known.slots);
    if (!known.slots)
        return PyErr_NoMemory();
    void *vectorcall = NULL, *token = NULL;
    for (const PyType_Slot *each = spec->slots; each->slot; each++) {
        if (each->slot == SLOT_VECTORCALL)
            vectorcall = each->pfunc;
        else if (each->slot == SLOT_TOKEN)
            token = each->pfunc ? each->pfunc : spec;
        else
            known.slots[kept++] = *each;
    }
    PyObject *type = takes_metaclass ? PyType_FromMetaclass(metaclass, module, &known, bases)
                                     : PyType_FromModuleAndSpec(module, &known, bases);
    PyMem_Free(known.slots);
    if (type) {
        ((PyTypeObject *)type)->tp_vectorcall = (vectorcallfunc)vectorcall;
        ((PyHeapTypeObject *)type)->ht_token = token;
    }
    return type;
}

static PyObject *shim_PyType_FromMetaclass(PyTypeObject *metaclass, PyObject *module,
                                           PyType_Spec *spec, PyObject *bases) {
    return make_type(metaclass, module, spec, bases, true);
}

static PyObject *shim_PyType_FromModuleAndSpec(PyObject *module, PyType_Spec *spec,
                                               PyObject *bases) {
    return make_type(NULL, module, spec, bases, false);
}

static PyObject *shim_PyType_FromSpecWithBases(PyType_Spec *spec, PyObject *bases) {
    return make_type(NULL, NULL, spec, bases, false);
}

static PyObject *shim_PyType_FromSpec(PyType_Spec *spec) {
    return make_type(NULL, NULL, spec, NULL, false);
}

static void *shim_PyType_GetSlot(PyTypeObject *type, int slot) {
    if (slot == SLOT_VECTORCALL)
        return (void *)type->tp_vectorcall;
    return slot == SLOT_TOKEN ? token_of(type) : PyType_GetSlot(type, slot);
}

static int shim_PyType_GetBaseByToken(PyTypeObject *type, void *token, PyTypeObject **result) {
    if (result)
        *result = NULL;
    if (!token || !PyType_Check(type)) {
        PyErr_SetString(token ? PyExc_TypeError : PyExc_SystemError, "expected a type and a token");
        return -1;
    }
    Py_ssize_t count = type->tp_mro ? PyTuple_GET_SIZE(type->tp_mro) : 1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyTypeObject *base = i ? (PyTypeObject *)PyTuple_GET_ITEM(type->tp_mro, i) : type;
        if (token_of(base) != token)
            continue;
        if (result)
            *result = (PyTypeObject *)Py_NewRef(base);
        return 1;
    }
    return 0;
}

static int shim_PyType_Freeze(PyTypeObject *type) {
    type->tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
    PyType_Modified(type);
    return 0;
}

const native_symbol api314_symbols[] = {
    OFFER(PyBytes_Join),
    OFFER(PyConfig_Get),
    OFFER(PyConfig_GetInt),
    OFFER(PyIter_NextItem),
    OFFER(PyLongWriter_Create),
    OFFER(PyLongWriter_Discard),
    OFFER(PyLongWriter_Finish),
    OFFER(PyLong_AsInt32),
    OFFER(PyLong_AsInt64),
    OFFER(PyLong_AsUInt32),
    OFFER(PyLong_AsUInt64),
    OFFER(PyLong_Export),
    OFFER(PyLong_FreeExport),
    OFFER(PyLong_FromInt32),
    OFFER(PyLong_FromInt64),
    OFFER(PyLong_FromUInt32),
    OFFER(PyLong_FromUInt64),
    OFFER(PyLong_GetNativeLayout),
    OFFER(PyLong_GetSign),
    OFFER(PyLong_IsNegative),
    OFFER(PyLong_IsPositive),
    OFFER(PyLong_IsZero),
    OFFER(PyUnicodeWriter_Create),
    OFFER(PyUnicodeWriter_Discard),
    OFFER(PyUnicodeWriter_Finish),
    OFFER(PyUnicodeWriter_Format),
    OFFER(PyUnicodeWriter_WriteASCII),
    OFFER(PyUnicodeWriter_WriteChar),
    OFFER(PyUnicodeWriter_WriteRepr),
    OFFER(PyUnicodeWriter_WriteStr),
    OFFER(PyUnicodeWriter_WriteSubstring),
    OFFER(PyUnicodeWriter_WriteUTF8),
    OFFER(PyUnicodeWriter_WriteWideChar),
    OFFER(PyUnicode_DATA),
    OFFER(PyUnicode_Equal),
    OFFER(PyUnstable_EnableTryIncRef),
    OFFER(PyUnstable_Object_IsUniquelyReferenced),
    OFFER(PyUnstable_TryIncRef),
    OFFER(Py_HashBuffer),
    OFFER(Py_REFCNT),
    OFFER(Py_TYPE),
    OFFER(Py_fclose),
    OFFER(Py_fopen),
    OFFER_SHIM(PyCriticalSection2_BeginMutex),
    OFFER_SHIM(PyCriticalSection_BeginMutex),
    OFFER_SHIM(PyImport_ImportModuleAttr),
    OFFER_SHIM(PyImport_ImportModuleAttrString),
    OFFER_SHIM(PyMutex_IsLocked),
    OFFER_SHIM(PyType_Freeze),
    OFFER_SHIM(PyType_FromMetaclass),
    OFFER_SHIM(PyType_FromModuleAndSpec),
    OFFER_SHIM(PyType_FromSpec),
    OFFER_SHIM(PyType_FromSpecWithBases),
    OFFER_SHIM(PyType_GetBaseByToken),
    OFFER_SHIM(PyType_GetSlot),
    OFFER_SHIM(PyUnicodeWriter_DecodeUTF8Stateful),
    OFFER_SHIM(PyUnicodeWriter_WriteUCS4),
    OFFER_SHIM(PyUnicode_KIND),
    OFFER_SHIM(PyWeakref_IsDead),
    OFFER_SHIM(Py_CompileStringFlags),
    OFFER_SHIM(Py_GetVersion),
    OFFER_SHIM(Py_PACK_FULL_VERSION),
    OFFER_SHIM(Py_PACK_VERSION),
    OFFER_SHIM(Py_Version),
    OFFER_SHIM(_PyLong_NumBits),
    OFFER_AS(PyUnstable_IsImmortal, _Py_IsImmortal),
    OFFER_AS(PyUnstable_Object_EnableDeferredRefcount, is_never),
    OFFER_AS(PyUnstable_Object_IsUniqueReferencedTemporary, is_never),
    {0},
};
