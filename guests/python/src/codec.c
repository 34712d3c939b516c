/* Python objects to and from the messages of abi.h. */
#include "runtime.h"

typedef struct encoder {
    wire_writer *out;
    uint32_t start, nodes;
} encoder;

static int encode(encoder *e, PyObject *value, uint32_t depth);

static int too_large(void) {
    PyErr_SetString(PyExc_ValueError, "the value is too large to leave the sandbox");
    return -1;
}

static int no_wire_form(PyObject *value, const char *role) {
    PyErr_Format(PyExc_TypeError,
                 "a %s of type '%T' cannot leave the sandbox; use None, bool, int, float, str, "
                 "bytes, or lists and dicts of these",
                 role, value);
    return -1;
}

static int put_span(encoder *e, uint8_t tag, const void *data, Py_ssize_t length) {
    if ((uint64_t)(e->out->length - e->start) + (uint64_t)length > ORTET_VALUE_MAX_BYTES)
        return too_large();
    wire_put_span(e->out, tag, data, (uint32_t)length);
    return 0;
}

/* The UTF-8 of `text`, which lives as long as `*owner`. PyUnicode_AsUTF8 would refuse lone
 * surrogates, and leave its copy attached to the string. */
static const char *utf8_of(PyObject *text, Py_ssize_t *length, PyObject **owner) {
    if (PyUnicode_IS_ASCII(text)) {
        *owner = Py_NewRef(text);
        *length = PyUnicode_GET_LENGTH(text);
        return PyUnicode_DATA(text);
    }
    *owner = PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass");
    if (!*owner)
        return NULL;
    *length = PyBytes_GET_SIZE(*owner);
    return PyBytes_AS_STRING(*owner);
}

static int encode_string(encoder *e, PyObject *text) {
    PyObject *owner;
    Py_ssize_t length;
    const char *data = utf8_of(text, &length, &owner);
    int status = data ? put_span(e, ORTET_WIRE_STRING, data, length) : -1;
    Py_XDECREF(owner);
    return status;
}

static int encode_int(encoder *e, PyObject *number) {
    int overflow;
    long long small = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow) {
        wire_put_int(e->out, small);
        return 0;
    }
    PyObject *hex = PyNumber_ToBase(number, 16);
    if (!hex)
        return -1;
    /* The string is new and ours alone: "-0x1f" becomes "-1f" in place. */
    char *digits = (char *)PyUnicode_DATA(hex) + 2;
    if (overflow < 0)
        digits[0] = '-';
    int status = put_span(e, ORTET_WIRE_BIGINT, digits, PyUnicode_GET_LENGTH(hex) - 2);
    Py_DECREF(hex);
    return status;
}

/* Encodes and releases a value made from another; NULL passes an error on. */
static int encode_converted(encoder *e, PyObject *converted, uint32_t depth) {
    int status = converted ? encode(e, converted, depth) : -1;
    Py_XDECREF(converted);
    return status;
}

static int changed_size(void) {
    PyErr_SetString(PyExc_RuntimeError, "the value changed while it was being sent");
    return -1;
}

static int encode_sequence(encoder *e, PyObject *items, uint32_t depth) {
    Py_ssize_t count = Py_SIZE(items);
    wire_put_count(e->out, ORTET_WIRE_LIST, (uint32_t)count);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (Py_SIZE(items) != count)
            return changed_size();
        if (encode_converted(e, Py_NewRef(PySequence_Fast_GET_ITEM(items, i)), depth + 1) < 0)
            return -1;
    }
    return 0;
}

static int encode_pair(encoder *e, PyObject *key, PyObject *value, uint32_t depth) {
    uint32_t at = e->out->length;
    Py_INCREF(key);
    Py_INCREF(value);
    int status = encode(e, key, depth);
    if (status == 0 && (e->out->data[at] == ORTET_WIRE_LIST || e->out->data[at] == ORTET_WIRE_MAP))
        status = no_wire_form(key, "dict key");
    if (status == 0)
        status = encode(e, value, depth);
    Py_DECREF(key);
    Py_DECREF(value);
    return status;
}

static int encode_dict(encoder *e, PyObject *dict, uint32_t depth) {
    /* A subclass, such as OrderedDict, may have an order of its own. */
    if (!PyDict_CheckExact(dict))
        return encode_converted(e, PyObject_CallOneArg((PyObject *)&PyDict_Type, dict), depth);
    Py_ssize_t left = PyDict_GET_SIZE(dict);
    wire_put_count(e->out, ORTET_WIRE_MAP, (uint32_t)left);
    PyObject *key, *value;
    for (Py_ssize_t at = 0; left > 0; left--) {
        if (!PyDict_Next(dict, &at, &key, &value))
            return changed_size();
        if (encode_pair(e, key, value, depth + 1) < 0)
            return -1;
    }
    return 0;
}

static bool derives_from(PyObject *value, const char *name) {
    PyObject *bases = Py_TYPE(value)->tp_mro;
    for (Py_ssize_t i = 0; bases && i < PyTuple_GET_SIZE(bases); i++)
        if (strcmp(((PyTypeObject *)PyTuple_GET_ITEM(bases, i))->tp_name, name) == 0)
            return true;
    return false;
}

static int encode_foreign(encoder *e, PyObject *value, uint32_t depth) {
    /* The item() of a numpy time may be a bare count of nanoseconds. */
    if (derives_from(value, "numpy.datetime64") || derives_from(value, "numpy.timedelta64"))
        return no_wire_form(value, "value");
    if (derives_from(value, "numpy.floating"))
        return encode_converted(e, PyNumber_Float(value), depth + 1);
    if (derives_from(value, "numpy.generic"))
        return encode_converted(e, PyObject_CallMethod(value, "item", NULL), depth + 1);
    if (PyIndex_Check(value)) {
        PyObject *number = PyNumber_Index(value);
        if (number || !PyErr_ExceptionMatches(PyExc_TypeError))
            return encode_converted(e, number, depth);
        PyErr_Clear();
    }
    return no_wire_form(value, "value");
}

static int encode_node(encoder *e, PyObject *value, uint32_t depth) {
    if (PyUnicode_Check(value))
        return encode_string(e, value);
    if (value == Py_None)
        wire_put_tag(e->out, ORTET_WIRE_NONE);
    else if (PyBool_Check(value))
        wire_put_tag(e->out, value == Py_True ? ORTET_WIRE_TRUE : ORTET_WIRE_FALSE);
    else if (PyLong_Check(value))
        return encode_int(e, value);
    else if (PyList_Check(value) || PyTuple_Check(value))
        return encode_sequence(e, value, depth);
    else if (PyDict_Check(value))
        return encode_dict(e, value, depth);
    else if (PyFloat_Check(value))
        wire_put_float(e->out, PyFloat_AS_DOUBLE(value));
    else if (PyBytes_Check(value))
        return put_span(e, ORTET_WIRE_BYTES, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value));
    else if (PyByteArray_Check(value))
        return put_span(e, ORTET_WIRE_BYTES, PyByteArray_AS_STRING(value), Py_SIZE(value));
    else if (PyMemoryView_Check(value))
        return encode_converted(e, PyBytes_FromObject(value), depth);
    else
        return encode_foreign(e, value, depth);
    return 0;
}

static int encode(encoder *e, PyObject *value, uint32_t depth) {
    if (depth > ORTET_VALUE_MAX_DEPTH) {
        PyErr_Format(PyExc_ValueError, "the value contains itself, or nests more than %u deep",
                     ORTET_VALUE_MAX_DEPTH);
        return -1;
    }
    if (++e->nodes > ORTET_VALUE_MAX_NODES)
        return too_large();
    if ((e->nodes % 65536 == 0 && PyErr_CheckSignals() < 0) || encode_node(e, value, depth) < 0)
        return -1;
    if (e->out->failed) {
        PyErr_NoMemory();
        return -1;
    }
    return e->out->length - e->start > ORTET_VALUE_MAX_BYTES ? too_large() : 0;
}

int codec_write(wire_writer *out, PyObject *value) {
    if (out->failed) {
        PyErr_NoMemory();
        return -1;
    }
    encoder e = {.out = out, .start = out->length};
    if (encode(&e, value, 1) == 0)
        return 0;
    out->length = e.start;
    out->failed = false;
    return -1;
}

int codec_write_text(wire_writer *out, PyObject *text, uint32_t limit) {
    /* No more characters than bytes are needed. One byte past the limit tells the host of the cut.
     */
    PyObject *head = (size_t)PyUnicode_GET_LENGTH(text) > limit
                         ? PyUnicode_Substring(text, 0, (Py_ssize_t)limit + 1)
                         : Py_NewRef(text);
    PyObject *owner = NULL;
    Py_ssize_t length;
    const char *data = head ? utf8_of(head, &length, &owner) : NULL;
    if (data) {
        Py_ssize_t end = Py_MIN(length, (Py_ssize_t)limit + 1);
        while (end < length && (data[end] & 0xC0) == 0x80)
            end++;
        wire_put_span(out, ORTET_WIRE_STRING, data, (uint32_t)end);
    }
    Py_XDECREF(owner);
    Py_XDECREF(head);
    return data ? 0 : -1;
}

static PyObject *read_list(const uint8_t **at, uint32_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (uint32_t i = 0; list && i < count; i++) {
        PyObject *item = codec_read(at);
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *read_dict(const uint8_t **at, uint32_t count) {
    PyObject *dict = PyDict_New();
    for (uint32_t i = 0; dict && i < count; i++) {
        PyObject *key = codec_read(at);
        PyObject *value = key ? codec_read(at) : NULL;
        if (!value || PyDict_SetItem(dict, key, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return dict;
}

static PyObject *read_string(wire_item item) {
    PyObject *text = PyUnicode_DecodeUTF8(item.as.data, (Py_ssize_t)item.count, "surrogatepass");
    if (text || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError))
        return text;
    /* Arguments and environments may hold any bytes, as they may for a process. */
    PyErr_Clear();
    return PyUnicode_DecodeUTF8(item.as.data, (Py_ssize_t)item.count, "surrogateescape");
}

PyObject *codec_read(const uint8_t **at) {
    wire_item item = wire_next(at);
    switch (item.tag) {
    case ORTET_WIRE_FALSE:
        Py_RETURN_FALSE;
    case ORTET_WIRE_TRUE:
        Py_RETURN_TRUE;
    case ORTET_WIRE_INT:
        return PyLong_FromLongLong(item.as.integer);
    case ORTET_WIRE_BIGINT:
        return PyLong_FromString(item.as.data, NULL, 16);
    case ORTET_WIRE_FLOAT:
        return PyFloat_FromDouble(item.as.real);
    case ORTET_WIRE_STRING:
        return read_string(item);
    case ORTET_WIRE_BYTES:
        return PyBytes_FromStringAndSize(item.as.data, (Py_ssize_t)item.count);
    case ORTET_WIRE_LIST:
        return read_list(at, item.count);
    case ORTET_WIRE_MAP:
        return read_dict(at, item.count);
    default:
        Py_RETURN_NONE;
    }
}
