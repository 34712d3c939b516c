/* Python objects to and from the messages of abi.h. Plain values are handled here alone, and
 * _ortetlib.crossing takes the others to their plain forms and back. */
#include "runtime.h"

typedef struct encoder {
    wire_writer *out;
    uint32_t start, nodes;
    bool is_split;   /* the value is a plain form already */
    bool may_split;  /* else what is not plain is an error */
    bool must_split; /* it has stopped for that, with no exception */
} encoder;

static bool keeps_tuples;

static int encode(encoder *e, PyObject *value, uint32_t depth);

static int too_large(void) {
    PyErr_SetString(PyExc_ValueError, "the value is too large to leave the sandbox");
    return -1;
}

static bool is_plain_scalar(PyObject *value) {
    return PyUnicode_Check(value) || PyLong_Check(value) || value == Py_None ||
           PyFloat_Check(value) || PyBytes_Check(value) || PyMemoryView_Check(value);
}

static int not_plain(encoder *e, PyObject *value) {
    e->must_split = e->may_split;
    if (!e->must_split)
        PyErr_Format(PyExc_TypeError, "a value of type '%T' cannot be sent here", value);
    return -1;
}

static int put_span(encoder *e, uint8_t tag, const void *data, Py_ssize_t length) {
    if ((uint64_t)(e->out->length - e->start) + (uint64_t)length > ORTET_VALUE_MAX_BYTES)
        return too_large();
    wire_put_span(e->out, tag, data, (uint32_t)length);
    return 0;
}

const char *codec_utf8(PyObject *text, Py_ssize_t *length, PyObject **owner) {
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
    const char *data = codec_utf8(text, &length, &owner);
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
    Py_INCREF(key);
    Py_INCREF(value);
    int status = is_plain_scalar(key) ? encode(e, key, depth) : not_plain(e, key);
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

/* Writes a table from its columns, which spares making a dict of each row. */
static int encode_rows(encoder *e, PyObject *keys, PyObject *columns, uint32_t depth) {
    Py_ssize_t width = PyList_Size(keys);
    PyObject *first = width > 0 ? PyList_GetItem(columns, 0) : NULL;
    Py_ssize_t count = first ? PyList_Size(first) : -1;
    if (count < 0)
        return PyErr_Occurred() ? -1 : changed_size();
    wire_put_count(e->out, ORTET_WIRE_LIST, (uint32_t)count);
    e->nodes += (uint32_t)count;
    for (Py_ssize_t row = 0; row < count; row++) {
        wire_put_count(e->out, ORTET_WIRE_MAP, (uint32_t)width);
        for (Py_ssize_t i = 0; i < width; i++) {
            PyObject *key = PyList_GetItem(keys, i), *column = PyList_GetItem(columns, i);
            PyObject *cell = key && column ? PyList_GetItem(column, row) : NULL;
            if (!cell || encode_pair(e, key, cell, depth + 2) < 0)
                return -1;
        }
    }
    return 0;
}

static int encode_foreign(encoder *e, PyObject *value, uint32_t depth) {
    if (!e->is_split) /* In a plain form it can only be a values.Rows. */
        return not_plain(e, value);
    PyObject *keys = PyObject_GetAttrString(value, "keys");
    PyObject *columns = keys ? PyObject_GetAttrString(value, "columns") : NULL;
    int status = columns ? encode_rows(e, keys, columns, depth) : -1;
    Py_XDECREF(keys);
    Py_XDECREF(columns);
    return status;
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
    else if (PyList_Check(value) || (PyTuple_Check(value) && !(e->may_split && keeps_tuples)))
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

/* On failure it leaves the writer as it was. */
static int write_whole(encoder *e, PyObject *value) {
    if (e->out->failed) {
        PyErr_NoMemory();
        return -1;
    }
    if (encode(e, value, 1) == 0)
        return 0;
    e->out->length = e->start;
    e->out->failed = false;
    return -1;
}

int codec_write(wire_writer *out, PyObject *value) {
    return write_whole(&(encoder){.out = out, .start = out->length}, value);
}

int codec_write_typed(wire_writer *out, PyObject *value, const char *types_key, bool is_result) {
    encoder e = {.out = out, .start = out->length, .may_split = true};
    int status = write_whole(&e, value);
    if (!e.must_split)
        return status;
    PyObject *parts = call_hook("split", "(Oii)", value, is_result, keeps_tuples), *plain, *types;
    /* The two share the limits of one value. */
    e = (encoder){.out = out, .start = out->length, .is_split = true};
    status = parts && PyArg_ParseTuple(parts, "OO", &plain, &types) ? write_whole(&e, plain) : -1;
    if (status == 0 && types != Py_None) {
        wire_put_string(out, types_key);
        status = write_whole(&e, types) < 0 ? -1 : 1;
    }
    Py_XDECREF(parts);
    return status;
}

int codec_write_text(wire_writer *out, PyObject *text, uint32_t limit) {
    /* No more characters than bytes are needed. One byte past the limit tells the host of the cut.
     */
    PyObject *head = (size_t)PyUnicode_GET_LENGTH(text) > limit
                         ? PyUnicode_Substring(text, 0, (Py_ssize_t)limit + 1)
                         : Py_NewRef(text);
    PyObject *owner = NULL;
    Py_ssize_t length;
    const char *data = head ? codec_utf8(head, &length, &owner) : NULL;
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

PyObject *codec_read_typed(const uint8_t *value, const uint8_t *types) {
    PyObject *plain = codec_read(&value);
    return plain && types ? call_hook("join", "(NN)", plain, codec_read(&types)) : plain;
}

static PyObject *keep_tuples(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    keeps_tuples = true;
    Py_RETURN_NONE;
}

PyMethodDef codec_functions[] = {
    {"keep_tuples", keep_tuples, METH_NOARGS, "Make tuples reach the host as tuples."},
    {0},
};
