/* Python objects to and from ortet_value. */
#include "binding.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The library's own bounds. Applying them while converting stops a cycle, and a structure that
 * repeats one list until it is huge, before either costs the host its stack or memory. */
enum { MAX_DEPTH = 200, MAX_NODES = 16 << 20 };

enum { FEW_KEYS = 32 }; /* that cost little even if they all collide */

struct arena_block {
    struct arena_block *next;
    ortet_value items[];
};

void arena_free(arena *memory) {
    while (memory->blocks) {
        struct arena_block *block = memory->blocks;
        memory->blocks = block->next;
        free(block);
    }
    Py_CLEAR(memory->objects);
}

PyObject *arena_keep(arena *memory, PyObject *object) {
    if (!object)
        return NULL;
    if (!memory->objects)
        memory->objects = PyList_New(0);
    bool kept = memory->objects && PyList_Append(memory->objects, object) == 0;
    Py_DECREF(object);
    return kept ? object : NULL;
}

static void *arena_adopt(arena *memory, struct arena_block *block) {
    if (!block)
        return PyErr_NoMemory();
    block->next = memory->blocks;
    memory->blocks = block;
    return block->items;
}

void *arena_zeroed(arena *memory, size_t count, size_t size) {
    return arena_adopt(memory, calloc(1, sizeof(struct arena_block) + count * size));
}

static ortet_value *arena_items(arena *memory, size_t count, const char *what) {
    memory->nodes += count;
    if (memory->nodes > MAX_NODES) {
        raise_error("LimitError", "%s holds more than %d values", what, MAX_NODES);
        return NULL;
    }
    return arena_adopt(memory, malloc(sizeof(struct arena_block) + count * sizeof(ortet_value)));
}

bool wrong_type(PyObject *object, const char *what, const char *complaint) {
    raise_error("InvalidTypeError", "%s %s, not %R", what, complaint, Py_TYPE(object));
    return false;
}

static bool is_bytes_like(PyObject *object) {
    return PyBytes_Check(object) || PyByteArray_Check(object) || PyMemoryView_Check(object);
}

/* The span ends with a NUL. It points into `object` if that is immutable, which the caller keeps.
 */
static bool borrow_span(ortet_span *out, PyObject *object, arena *memory) {
    Py_ssize_t length = 0;
    if (PyUnicode_Check(object)) {
        out->data = PyUnicode_AsUTF8AndSize(object, &length);
        out->length = (size_t)length;
        if (out->data || !PyErr_ExceptionMatches(PyExc_UnicodeEncodeError))
            return out->data != NULL;
        PyErr_Clear();
        object = arena_keep(memory, PyUnicode_AsEncodedString(object, "utf-8", "surrogatepass"));
    } else if (!PyBytes_Check(object)) {
        object = arena_keep(memory, PyBytes_FromObject(object));
    }
    if (!object)
        return false;
    *out = (ortet_span){PyBytes_AsString(object), (size_t)PyBytes_Size(object)};
    return true;
}

bool span_from_python(ortet_span *out, PyObject *object, const char *what, arena *memory) {
    if (!PyUnicode_Check(object) && !is_bytes_like(object))
        return wrong_type(object, what, "must be str or bytes");
    return borrow_span(out, object, memory);
}

static bool convert(ortet_value *out, PyObject *object, const char *what, arena *memory, int depth);

static bool convert_span(ortet_value *out, ortet_type type, PyObject *object, const char *what,
                         arena *memory) {
    ortet_span span;
    if (!object || !borrow_span(&span, object, memory))
        return false;
    if (span.length > UINT32_MAX) {
        raise_error("LimitError", "%s holds a string of more than 4 GiB", what);
        return false;
    }
    *out = (ortet_value){.type = type, .length = (uint32_t)span.length, .as.data = span.data};
    return true;
}

static bool convert_int(ortet_value *out, PyObject *object, const char *what, arena *memory) {
    int overflow;
    long long integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) {
        *out = (ortet_value){.type = ORTET_INT, .as.integer = integer};
        return true;
    }
    PyObject *prefixed = arena_keep(memory, PyNumber_ToBase(object, 16));
    PyObject *digits =
        prefixed ? arena_keep(memory, PyObject_CallMethod(prefixed, "replace", "ss", "0x", ""))
                 : NULL;
    return convert_span(out, ORTET_BIGINT, digits, what, memory);
}

/* `members` is a list that nothing else can change. */
static bool convert_members(ortet_value *to, size_t stride, PyObject *members, Py_ssize_t count,
                            const char *what, arena *memory, int depth) {
    for (Py_ssize_t i = 0; i < count; i++, to += stride) {
        PyObject *member = PyList_GetItem(members, i);
        if (!member || !convert(to, member, what, memory, depth + 1))
            return false;
    }
    return true;
}

static bool convert_list(ortet_value *out, PyObject *object, const char *what, arena *memory,
                         int depth) {
    PyObject *members = arena_keep(memory, PySequence_List(object));
    if (!members)
        return false;
    Py_ssize_t count = PyList_Size(members);
    ortet_value *items = arena_items(memory, (size_t)count, what);
    *out = (ortet_value){.type = ORTET_LIST, .length = (uint32_t)count, .as.items = items};
    return items && convert_members(items, 1, members, count, what, memory, depth);
}

static bool convert_map(ortet_value *out, PyObject *object, const char *what, arena *memory,
                        int depth) {
    PyObject *keys = arena_keep(memory, PyMapping_Keys(object));
    PyObject *values = keys ? arena_keep(memory, PyMapping_Values(object)) : NULL;
    if (!values)
        return false;
    Py_ssize_t count = PyList_Size(keys);
    ortet_value *items = arena_items(memory, 2 * (size_t)count, what);
    *out = (ortet_value){.type = ORTET_MAP, .length = (uint32_t)count, .as.items = items};
    if (!items || !convert_members(items, 2, keys, count, what, memory, depth))
        return false;
    for (Py_ssize_t i = 0; memory->may_split && i < count; i++)
        memory->must_split |= items[2 * i].type == ORTET_LIST;
    return !memory->must_split && convert_members(items + 1, 2, values, count, what, memory, depth);
}

static bool convert(ortet_value *out, PyObject *object, const char *what, arena *memory,
                    int depth) {
    if (depth > MAX_DEPTH + 1) { /* the map of inputs is one level around each value */
        raise_error("LimitError", "%s nests more than %d deep, or contains itself", what,
                    MAX_DEPTH);
        return false;
    }
    if (object == Py_None) {
        *out = (ortet_value){.type = ORTET_NONE};
        return true;
    }
    if (PyBool_Check(object)) {
        *out = (ortet_value){.type = ORTET_BOOL, .as.boolean = object == Py_True};
        return true;
    }
    if (PyLong_Check(object))
        return convert_int(out, object, what, memory);
    if (PyUnicode_Check(object))
        return convert_span(out, ORTET_STRING, object, what, memory);
    if (PyList_Check(object) || PyTuple_Check(object))
        return convert_list(out, object, what, memory, depth);
    if (PyDict_Check(object))
        return convert_map(out, object, what, memory, depth);
    if (PyFloat_Check(object)) {
        *out = (ortet_value){.type = ORTET_FLOAT, .as.real = PyFloat_AsDouble(object)};
        return true;
    }
    if (is_bytes_like(object))
        return convert_span(out, ORTET_BYTES, object, what, memory);
    memory->must_split = memory->may_split;
    if (memory->must_split)
        return false;
    if (!PyType_Check(object) && PyObject_HasAttrString(object, "tolist")) {
        /* numpy's scalars and arrays, array.array and the rows of a table have it. */
        PyObject *plain = arena_keep(memory, PyObject_CallMethod(object, "tolist", NULL));
        if (!plain || Py_TYPE(plain) != Py_TYPE(object))
            return plain && convert(out, plain, what, memory, depth + 1);
    }
    return wrong_type(object, what, "may hold None, bool, int, float, str, bytes, list and dict");
}

bool value_from_python(ortet_value *out, PyObject *object, const char *what, arena *memory) {
    return convert(out, object, what, memory, 0);
}

/* Loaded on first use, as most programs never need it. */
static PyObject *crossing(const char *name) {
    PyObject *module = PyImport_ImportModule("ortet._crossing.typed");
    PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return found;
}

const ortet_value *typed_from_python(const ortet_value **types, PyObject *object, const char *what,
                                     arena *memory) {
    ortet_value *value = PyErr_Occurred() ? NULL : arena_zeroed(memory, 1, sizeof *value);
    size_t nodes = memory->nodes;
    memory->may_split = true;
    bool is_plain = value && value_from_python(value, object, what, memory);
    bool must_split = memory->must_split;
    memory->may_split = memory->must_split = false;
    if (!must_split)
        return is_plain ? value : NULL;
    memory->nodes = nodes;
    PyObject *split = arena_keep(memory, crossing("split"));
    PyObject *pair =
        split ? arena_keep(memory, PyObject_CallFunction(split, "Os", object, what)) : NULL;
    if (!pair)
        return NULL;
    reader parts = reader_of(pair, memory);
    value_from_python(value, read_object(&parts), what, memory);
    *types = read_value(&parts, what);
    return PyErr_Occurred() ? NULL : value;
}

PyObject *text_to_python(ortet_span text) {
    return PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.length, "replace");
}

PyObject *path_to_python(const char *path) {
    return PyUnicode_DecodeUTF8(path, (Py_ssize_t)strlen(path), "surrogateescape");
}

void list_fill(PyObject **list, size_t index, PyObject *item) {
    if (!item || PyList_SetItem(*list, (Py_ssize_t)index, item) < 0)
        Py_CLEAR(*list);
}

PyObject *none_or_raise(ortet_status status, const ortet_error *err) {
    return status == ORTET_OK ? Py_NewRef(Py_None) : raise_status(err);
}

PyObject *text_take(ortet_status status, ortet_buffer *text, const ortet_error *err) {
    if (status != ORTET_OK)
        return raise_status(err);
    PyObject *string = text_to_python((ortet_span){text->data, text->length});
    ortet_buffer_free(text);
    return string;
}

PyObject *bytes_take(ortet_status status, ortet_buffer *bytes, const ortet_error *err) {
    if (status != ORTET_OK)
        return raise_status(err);
    PyObject *object = PyBytes_FromStringAndSize(bytes->data, (Py_ssize_t)bytes->length);
    ortet_buffer_free(bytes);
    return object;
}

PyObject *value_take(ortet_status status, ortet_value **value, const ortet_error *err) {
    if (status != ORTET_OK)
        return raise_status(err);
    PyObject *object = value_to_python(*value);
    ortet_value_free(*value);
    return object;
}

/* Filling a large object costs mostly page faults, which huge pages spare. */
static PyObject *bytes_to_python(const ortet_value *value) {
    enum { LARGE = 4 << 20 };
    if (value->length < LARGE)
        return PyBytes_FromStringAndSize(value->as.data, value->length);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, value->length);
    if (!bytes)
        return NULL;
    char *data = PyBytes_AsString(bytes);
#ifdef MADV_HUGEPAGE
    size_t before = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    (void)madvise(data - before, before + value->length, MADV_HUGEPAGE);
#endif
    memcpy(data, value->as.data, value->length);
    return bytes;
}

static PyObject *string_to_python(const ortet_value *value) {
    PyObject *string = PyUnicode_DecodeUTF8(value->as.data, value->length, "surrogatepass");
    if (string || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError))
        return string;
    PyErr_Clear();
    return text_to_python((ortet_span){value->as.data, value->length});
}

/* What the conversions of one thing from a guest share. */
typedef struct joining {
    PyObject *joiner; /* made when it is first needed, and the caller's to release */
    bool only_numbers, is_strict;
} joining;

static PyObject *to_python(const ortet_value *value, joining *state);

static PyObject *items_to_python(const ortet_value *items, size_t count, size_t stride,
                                 joining *state) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++)
        list_fill(&list, i, to_python(&items[i * stride], state));
    return list;
}

/* Borrowed. */
static PyObject *joiner_of(joining *state) {
    PyObject *type = state->joiner ? NULL : crossing("Joiner");
    if (type)
        state->joiner = PyObject_CallFunction(type, "i", state->only_numbers);
    Py_XDECREF(type);
    return state->joiner;
}

/* Python keeps the hashes of text and bytes secret, and those of numbers not. */
static bool may_collide(const ortet_value *map) {
    size_t numbers = 0;
    for (size_t i = 0; map->length > FEW_KEYS && i < map->length; i++)
        numbers += map->as.items[2 * i].type < ORTET_STRING;
    return numbers > FEW_KEYS;
}

static PyObject *watched_map_to_python(const ortet_value *value, joining *state) {
    PyObject *keys = items_to_python(value->as.items, value->length, 2, state);
    PyObject *values = keys ? items_to_python(value->as.items + 1, value->length, 2, state) : NULL;
    PyObject *joiner = values ? joiner_of(state) : NULL;
    PyObject *dict = joiner ? PyObject_CallMethod(joiner, "mapping", "OO", keys, values) : NULL;
    Py_XDECREF(keys);
    Py_XDECREF(values);
    return dict;
}

static PyObject *map_to_python(const ortet_value *value, joining *state) {
    bool is_watched = may_collide(value);
    PyObject *dict = is_watched ? watched_map_to_python(value, state) : PyDict_New();
    for (size_t i = 0; dict && !is_watched && i < value->length; i++) {
        PyObject *key = to_python(&value->as.items[2 * i], state);
        PyObject *item = key ? to_python(&value->as.items[2 * i + 1], state) : NULL;
        if (!item || PyDict_SetItem(dict, key, item) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(item);
    }
    if (dict && state->is_strict && (size_t)PyDict_Size(dict) < value->length) {
        Py_CLEAR(dict);
        PyErr_SetString(PyExc_ValueError,
                        "a map has keys that are equal in Python, as 1 and True are");
    }
    return dict;
}

/* The library has bounded the depth. */
static PyObject *to_python(const ortet_value *value, joining *state) {
    switch (value->type) {
    case ORTET_BOOL:
        return PyBool_FromLong(value->as.boolean);
    case ORTET_INT:
        return PyLong_FromLongLong(value->as.integer);
    case ORTET_BIGINT:
        return PyLong_FromString(value->as.data, NULL, 16);
    case ORTET_FLOAT:
        return PyFloat_FromDouble(value->as.real);
    case ORTET_STRING:
        return string_to_python(value);
    case ORTET_BYTES:
        return bytes_to_python(value);
    case ORTET_LIST:
        return items_to_python(value->as.items, value->length, 1, state);
    case ORTET_MAP:
        return map_to_python(value, state);
    case ORTET_NONE:
        break;
    }
    Py_RETURN_NONE;
}

PyObject *value_to_python(const ortet_value *value) {
    joining state = {0};
    PyObject *object = to_python(value, &state);
    Py_XDECREF(state.joiner);
    return object;
}

static PyObject *join(const ortet_value *value, const ortet_value *types, joining *state) {
    PyObject *object = to_python(value, state);
    if (object && types) {
        PyObject *plain = object, *read = to_python(types, state);
        PyObject *joiner = read ? joiner_of(state) : NULL;
        object = joiner ? PyObject_CallMethod(joiner, "join", "OO", plain, read) : NULL;
        Py_DECREF(plain);
        Py_XDECREF(read);
    }
    if (object || !PyErr_ExceptionMatches(PyExc_ValueError))
        return object;
    PyErr_Clear();
    Py_RETURN_NONE;
}

PyObject *typed_to_python(const ortet_value *value, const ortet_value *types) {
    joining state = {.is_strict = true};
    PyObject *object = join(value, types, &state);
    Py_XDECREF(state.joiner);
    return object;
}

PyObject *arguments_to_python(const ortet_call *call) {
    joining state = {.is_strict = true};
    PyObject *args = to_python(call->args, &state);
    if (args && call->types)
        args = Py_BuildValue("NN", args, to_python(call->types, &state));
    Py_XDECREF(state.joiner);
    return args || !PyErr_ExceptionMatches(PyExc_ValueError) ? args : exception_take();
}

static PyObject *optional_text(const char *text) {
    return text ? text_to_python(ortet_text(text)) : Py_NewRef(Py_None);
}

static PyObject *call_to_python(const ortet_call *call, joining *state) {
    static const char *const kinds[] = {
        [ORTET_CALL_TOOL] = "tool", [ORTET_CALL_HTTP] = "http", [ORTET_CALL_STORE] = "store"};
    return Py_BuildValue("INNssNNN", call->id, optional_text(call->tool),
                         join(call->args, call->types, state), kinds[call->kind],
                         ortet_call_status_name(call->status), optional_text(call->step),
                         optional_text(call->error_type), optional_text(call->error_message));
}

PyObject *calls_to_python(ortet_calls calls) {
    joining state = {.only_numbers = true, .is_strict = true};
    PyObject *list = PyList_New((Py_ssize_t)calls.count);
    for (size_t i = 0; list && i < calls.count; i++)
        list_fill(&list, i, call_to_python(calls.items[i], &state));
    Py_XDECREF(state.joiner);
    return list;
}
