/* One run: from the request to the reply. */
#include "runtime.h"

#include "../../quick_abi.h"
#include "internal/pycore_ast.h"
#include "internal/pycore_compile.h"
#include "internal/pycore_parser.h"
#include "internal/pycore_pyarena.h"
#include "internal/pycore_runtime.h"

/* Three texts of this size and the largest value still fit in a message. */
#define TEXT_MAX_BYTES (16u << 20)

/* For reporting an error, which must work when the code has used up either. */
#define SPARE_NURSERY_BYTES (256u << 10)
#define SPARE_RECURSION 200

enum { STREAM_COUNT = 3 };

static const char *const rich_methods[] = {
    "_repr_mimebundle_", "_repr_html_", "_repr_markdown_", "_repr_png_",
    "_repr_jpeg_",       "_repr_svg_",  "_repr_latex_",    "_repr_json_",
};

static PyObject *sys_dict;
static PyObject *stream_names[STREAM_COUNT], *streams[STREAM_COUNT];
static PyObject *rich_names[Py_ARRAY_LENGTH(rich_methods)];

typedef struct run {
    const uint8_t *code, *name, *args, *inputs, *types, *env, *paths; /* in the request, or NULL */
    uint32_t limit;
    PyObject *source;
    wire_writer *reply;
    uint32_t reply_keys;
} run;

int run_setup(void) {
    PyObject *main_module = PyImport_AddModuleRef("__main__");
    PyObject *sys = main_module ? PyImport_ImportModule("sys") : NULL;
    if (!sys)
        return -1;
    guest.globals = PyModule_GetDict(main_module);
    sys_dict = PyModule_GetDict(sys);
    stream_names[0] = &_Py_ID(stdin);
    stream_names[1] = &_Py_ID(stdout);
    stream_names[2] = &_Py_ID(stderr);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        if (!(streams[i] = PyObject_GetAttr(sys, stream_names[i])))
            return -1;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(rich_methods); i++)
        if (!(rich_names[i] = PyUnicode_InternFromString(rich_methods[i])))
            return -1;
    return 0;
}

PyObject *run_own_stdout(void) {
    bool is_own = sys_dict && PyDict_GetItemWithError(sys_dict, &_Py_ID(stdout)) == streams[1];
    return is_own ? streams[1] : NULL;
}

/* Releases the result of a call that was made for its effect. */
static int discard(PyObject *result) {
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* ---- The request. */

static void read_request(run *r, const uint8_t *at) {
    for (uint32_t pairs = wire_next(&at).count; pairs > 0; pairs--) {
        const char *key = wire_next(&at).as.data;
        const uint8_t *value = at;
        wire_skip(&at);
        if (strcmp(key, "code") == 0)
            r->code = value;
        else if (strcmp(key, "limit") == 0)
            r->limit = (uint32_t)fmin((double)(uint64_t)wire_next(&value).as.integer, r->limit);
        else if (strcmp(key, "name") == 0)
            r->name = value;
        else if (strcmp(key, "args") == 0)
            r->args = value;
        else if (strcmp(key, "inputs") == 0)
            r->inputs = value;
        else if (strcmp(key, "inputs_types") == 0)
            r->types = value;
        else if (strcmp(key, "env") == 0)
            r->env = value;
        else if (strcmp(key, "paths") == 0)
            r->paths = value;
    }
}

static PyObject *read_optional(const uint8_t *at) {
    return at ? codec_read(&at) : Py_None;
}

static int apply_settings(const run *r) {
    int status = 0;
    if (guest.is_command)
        return 0;
    if (r->env || r->paths || r->name || r->args || guest.has_arguments) {
        /* The host sends `env` and `paths` once, so a stop must not cut this short. */
        stop_hold(true);
        status =
            discard(call_hook("configure", "(NNNN)", read_optional(r->name), read_optional(r->args),
                              read_optional(r->env), read_optional(r->paths)));
        stop_hold(false);
        guest.has_arguments = r->name || r->args;
    }
    if (status == 0 && r->inputs) {
        PyObject *inputs = codec_read_typed(r->inputs, r->types);
        status = inputs ? PyDict_Update(guest.globals, inputs) : -1;
        Py_XDECREF(inputs);
    }
    /* It knows warnings by line number, which means nothing from one run to the next. */
    if (status == 0 && PyDict_Pop(guest.globals, &_Py_ID(__warningregistry__), NULL) < 0)
        status = -1;
    return status;
}

static PyObject *name_of_run(const run *r) {
    if (r->name)
        return read_optional(r->name);
    static const char prefix[] = "<run-";
    char text[32], *end = text + sizeof text, *at = end;
    *--at = '>';
    for (uint32_t number = guest.runs; number > 0; number /= 10)
        *--at = (char)('0' + number % 10);
    at -= sizeof prefix - 1;
    memcpy(at, prefix, sizeof prefix - 1);
    return PyUnicode_FromStringAndSize(at, end - at);
}

/* ---- Compiling and running. */

/* A coding line counts only where the text is not UTF-8: the host has decoded all other code. */
static bool is_utf8(wire_item code) {
    uint8_t bits = 0;
    for (uint32_t i = 0; i < code.count; i++)
        bits |= (uint8_t)code.as.data[i];
    if (bits < 0x80 ||
        discard(PyUnicode_DecodeUTF8(code.as.data, (Py_ssize_t)code.count, NULL)) == 0)
        return true;
    PyErr_Clear();
    return false;
}

/* Compiles the statements and the final expression apart. Either may be absent, and is then None.
 */
static int compile(const run *r, wire_item code, PyObject **statements, PyObject **expression) {
    if (strlen(code.as.data) != code.count) {
        PyErr_SetString(PyExc_SyntaxError, "source code cannot contain null bytes");
        return -1;
    }
    PyCompilerFlags flags = {
        .cf_flags = guest.futures | (guest.is_command ? 0 : PyCF_ALLOW_TOP_LEVEL_AWAIT) |
                    (is_utf8(code) ? PyCF_IGNORE_COOKIE | PyCF_SOURCE_IS_UTF8 : 0),
        .cf_feature_version = PY_MINOR_VERSION,
    };
    PyArena *arena = _PyArena_New();
    if (!arena)
        return -1;
    mod_ty tree = _PyParser_ASTFromString(code.as.data, r->source, Py_file_input, &flags, arena);
    if (tree) {
        asdl_stmt_seq *body = tree->v.Module.body;
        stmt_ty last = asdl_seq_LEN(body) > 0 ? asdl_seq_GET(body, body->size - 1) : NULL;
        bool has_value = last && last->kind == Expr_kind;
        if (has_value)
            body->size--;
        if (asdl_seq_LEN(body) > 0)
            *statements = (PyObject *)_PyAST_Compile(tree, r->source, &flags, -1, arena);
        if (*statements && has_value) {
            struct _mod final = {.kind = Expression_kind, .v.Expression.body = last->v.Expr.value};
            *expression = (PyObject *)_PyAST_Compile(&final, r->source, &flags, -1, arena);
        }
    }
    _PyArena_Free(arena);
    if (!tree || !*statements || !*expression)
        return -1;
    guest.futures = flags.cf_flags & PyCF_MASK;
    return 0;
}

/* For code with a syntax error, which may be a notebook's cell. If it is none, the error stands. */
static int compile_cell(run *r, wire_item code, PyObject **statements, PyObject **expression) {
    if (guest.is_command || !PyErr_ExceptionMatches(PyExc_SyntaxError))
        return -1;
    PyObject *error = PyErr_GetRaisedException();
    PyObject *texts = call_hook("translate_cell", "(y#)", code.as.data, (Py_ssize_t)code.count);
    if (texts == Py_None) {
        PyErr_SetRaisedException(error);
        return -1;
    }
    Py_DECREF(error);
    if (!texts)
        return -1;
    PyObject *shown = PyTuple_GET_ITEM(texts, 0), *python = PyTuple_GET_ITEM(texts, 1);
    Py_SETREF(r->source,
              source_new(r->source, PyBytes_AS_STRING(shown), (uint32_t)PyBytes_GET_SIZE(shown)));
    code.as.data = PyBytes_AS_STRING(python);
    code.count = (uint32_t)PyBytes_GET_SIZE(python);
    int status = r->source ? compile(r, code, statements, expression) : -1;
    Py_DECREF(texts);
    return status;
}

static bool awaits(PyObject *code) {
    return code != Py_None && (((PyCodeObject *)code)->co_flags & CO_COROUTINE);
}

static int offer_file(wire_item code) {
    if (guest.is_command || !(guest.wants_file || strstr(code.as.data, "__file__")))
        return 0;
    PyObject *lasts = call_hook("offer_file", "(y#)", code.as.data, (Py_ssize_t)code.count);
    guest.wants_file |= lasts == Py_True;
    return discard(lasts);
}

static PyObject *execute(run *r) {
    if (!r->code)
        return PyErr_Format(PyExc_SystemError, "the request has no code");
    wire_item code = wire_next(&r->code);
    if (code.count >= 3 && memcmp(code.as.data, "\xEF\xBB\xBF", 3) == 0) {
        code.as.data += 3;
        code.count -= 3;
    }
    PyObject *name = apply_settings(r) == 0 && offer_file(code) == 0 ? name_of_run(r) : NULL;
    r->source = name ? source_new(name, code.as.data, code.count) : NULL;
    Py_XDECREF(name);
    if (!r->source)
        return NULL;

    PyObject *statements = Py_None, *expression = Py_None, *value = NULL;
    /* Only the parser's errors leave both as they were, and a cell fails there. */
    if (compile(r, code, &statements, &expression) == 0 ||
        (statements == Py_None && expression == Py_None &&
         compile_cell(r, code, &statements, &expression) == 0)) {
        if (awaits(statements) || awaits(expression))
            value = call_hook("run_awaiting", "(OOO)", statements, expression, guest.globals);
        else
            value = fiber_run_code(statements, expression);
    }
    Py_XDECREF(statements);
    Py_XDECREF(expression);
    return value;
}

/* ---- The reply. */

static void put_key(run *r, const char *key) {
    wire_put_string(r->reply, key);
    r->reply_keys++;
}

/* A value that cannot be shown is no failure of the run; a stop that comes meanwhile is. */
static int forgive(void) {
    if (guest.stopped)
        return -1;
    PyErr_Clear();
    return 0;
}

/* Takes back the key that starts at `start`, and its value. */
static int drop_key(run *r, uint32_t start) {
    r->reply->length = start;
    r->reply->failed = false;
    r->reply_keys--;
    return forgive();
}

static bool has_rich_form(PyObject *value) {
    PyTypeObject *type = Py_TYPE(value);
    if (type->tp_flags & _Py_TPFLAGS_STATIC_BUILTIN)
        return false;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(rich_names); i++)
        if (_PyType_Lookup(type, rich_names[i]))
            return true;
    return false;
}

static PyObject *text_of(PyObject *value, uint32_t limit) {
    PyObject *text = brief_repr(value, (Py_ssize_t)limit);
    if (text || guest.stopped)
        return text;
    PyObject *error = PyErr_GetRaisedException();
    text = call_hook("failed_repr", "(OO)", value, error);
    Py_DECREF(error);
    return text;
}

/* A large value whose bytes the reply leaves out. The host takes them from the object itself. */
static struct {
    PyObject *owner;
    const void *data;
    uint32_t length, offset;
} lent;

static bool lend(wire_writer *reply, PyObject *value) {
    enum { LEAST_BYTES = 1 << 20, HEAD_BYTES = 16 };
    bool is_text = PyUnicode_CheckExact(value);
    Py_ssize_t length = is_text || PyBytes_CheckExact(value) ? PyObject_Length(value) : 0;
    if (length < LEAST_BYTES)
        return false;
    lent.data = is_text ? codec_utf8(value, &length, &lent.owner)
                        : PyBytes_AS_STRING(lent.owner = Py_NewRef(value));
    if (lent.data && length <= ORTET_VALUE_MAX_BYTES - HEAD_BYTES) {
        lent.length = (uint32_t)length;
        wire_put_count(reply, is_text ? ORTET_WIRE_STRING : ORTET_WIRE_BYTES, lent.length);
        lent.offset = reply->length;
        if (is_text)
            wire_put_tag(reply, 0);
        if (!reply->failed)
            return true;
    }
    PyErr_Clear();
    Py_CLEAR(lent.owner);
    return false;
}

void run_send(const wire_writer *reply) {
    if (!reply->failed)
        ortet_reply(reply->data, reply->length);
    if (!reply->failed && lent.owner)
        ortet_reply_insert(lent.data, lent.length, lent.offset);
    Py_CLEAR(lent.owner);
}

static int put_value(run *r, PyObject *value) {
    if (value == Py_None || guest.is_command)
        return 0;
    uint32_t start = r->reply->length;
    put_key(r, "value");
    int more = lend(r->reply, value) ? 0 : codec_write_typed(r->reply, value, "value_types", true);
    if (more < 0 && drop_key(r, start) < 0)
        return -1;
    r->reply_keys += more > 0;

    PyObject *text = text_of(value, r->limit);
    if (!text)
        return forgive();
    start = r->reply->length;
    put_key(r, "text");
    int status = 0;
    if (codec_write_text(r->reply, text, r->limit) < 0 || r->reply->failed)
        status = drop_key(r, start);
    if (status == 0 && has_rich_form(value) && discard(call_hook("show", "(OO)", value, text)) < 0)
        status = forgive();
    Py_DECREF(text);
    if (status < 0 && !PyErr_Occurred())
        stop_raise();
    return status;
}

static void put_text(run *r, const char *key, PyObject *text) {
    wire_put_string(r->reply, key);
    if (codec_write_text(r->reply, text, r->limit) < 0) {
        PyErr_Clear();
        wire_put_string(r->reply, "");
    }
}

/* For when not even the hook could run. */
static void put_bare_error(run *r, PyObject *error) {
    const char *kind = "exception";
    if (guest.stopped)
        kind = "interrupted";
    else if (PyErr_GivenExceptionMatches(error, PyExc_MemoryError))
        kind = "memory";
    put_key(r, "error");
    wire_put_count(r->reply, ORTET_WIRE_MAP, 3);
    wire_put_string(r->reply, "kind");
    wire_put_string(r->reply, kind);
    wire_put_string(r->reply, "type");
    wire_put_string(r->reply, _PyType_Name(Py_TYPE(error)));
    wire_put_string(r->reply, "traceback");
    wire_put_string(r->reply, _PyType_Name(Py_TYPE(error)));
}

static void put_error(run *r, PyObject *error) {
    PyThreadState *thread = PyThreadState_Get();
    heap_allow(SPARE_NURSERY_BYTES);
    thread->py_recursion_remaining += SPARE_RECURSION;
    PyObject *report = call_hook("describe", "(OO)", error, r->source ? r->source : Py_None);
    thread->py_recursion_remaining -= SPARE_RECURSION;

    PyObject *status, *kind, *type, *message, *traceback;
    int line;
    if (!report ||
        !PyArg_ParseTuple(report, "OUUUUi", &status, &kind, &type, &message, &traceback, &line)) {
        PyErr_Clear();
        put_bare_error(r, error);
        Py_XDECREF(report);
        return;
    }
    if (status != Py_None) {
        put_key(r, "exit");
        wire_put_int(r->reply, PyLong_AsLong(status));
    }
    if (PyUnicode_GET_LENGTH(kind) > 0) {
        put_key(r, "error");
        wire_put_count(r->reply, ORTET_WIRE_MAP, 5);
        wire_put_string(r->reply, "kind");
        wire_put_string(r->reply, PyUnicode_AsUTF8(kind));
        wire_put_string(r->reply, "type");
        (void)codec_write_text(r->reply, type, TEXT_MAX_BYTES);
        put_text(r, "message", message);
        put_text(r, "traceback", traceback);
        wire_put_string(r->reply, "line");
        wire_put_int(r->reply, line);
    }
    Py_DECREF(report);
}

/* ---- The end of a run. */

static bool streams_are_intact(void) {
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        if (PyDict_GetItemWithError(sys_dict, stream_names[i]) != streams[i])
            return false;
        PyObject *closed = PyObject_GetAttr(streams[i], &_Py_ID(closed));
        Py_XDECREF(closed);
        if (closed != Py_False) {
            PyErr_Clear();
            return false;
        }
    }
    return true;
}

/* Of two failures the first is reported, unless it was only a request to exit. */
static void note_failure(PyObject **error) {
    PyObject *later = PyErr_GetRaisedException();
    if (later && (!*error || PyErr_GivenExceptionMatches(*error, PyExc_SystemExit)))
        Py_XSETREF(*error, later);
    else
        Py_XDECREF(later);
}

/* Takes `value`, or else the raised exception. */
static void conclude(run *r, PyObject *value) {
    wire_writer *reply = r->reply;
    uint32_t head_length = reply->length;
    PyObject *error = PyErr_GetRaisedException();
    (void)heap_refill(); /* so that the reply can borrow, even if the code has */
    if (value && put_value(r, value) < 0)
        note_failure(&error);
    Py_XDECREF(value);
    guest.concludes_with = error;
    if ((guest.needs_tidying || guest.stopped) &&
        discard(call_hook("wind_down", "(O)", error ? error : Py_None)) < 0)
        note_failure(&error);
    guest.can_go_on = false;
    guest.concludes_with = NULL;

    bool tidy = guest.needs_tidying || !streams_are_intact();
    bool held = error || tidy || guest.stopped;
    if (held)
        stop_hold(true);
    if (tidy) {
        guest.needs_tidying = false;
        if (discard(call_hook("tidy", "()")) < 0)
            note_failure(&error);
    }
    if (patches_flush_files() < 0)
        note_failure(&error);
    if (!heap_refill() && !guest.is_command) {
        if (!PyErr_GivenExceptionMatches(error, PyExc_MemoryError)) {
            PyErr_NoMemory();
            Py_XSETREF(error, PyErr_GetRaisedException());
        }
        stop_ask_for_rollback(); /* in case it is reported as a stop */
    }
    if (error) {
        Py_CLEAR(lent.owner);
        reply->length = head_length;
        reply->failed = false;
        r->reply_keys = 0;
        put_error(r, error);
        Py_DECREF(error);
    }
    if (stop_needs_rollback()) {
        put_key(r, "rollback");
        wire_put_tag(reply, ORTET_WIRE_TRUE);
    }
    if (held)
        stop_hold(false);
    Py_XDECREF(r->source);
    memcpy(reply->data + 1, &r->reply_keys, sizeof r->reply_keys);
}

void run_request(const uint8_t *request, wire_writer *reply) {
    run r = {.limit = TEXT_MAX_BYTES, .reply = reply};
    guest.runs++;
    guest.can_go_on = true;
    read_request(&r, request);
    wire_put_count(reply, ORTET_WIRE_MAP, 0);
    if (!reply->failed)
        conclude(&r, execute(&r));
}

void run_conclude(PyObject *value, wire_writer *reply) {
    wire_put_count(reply, ORTET_WIRE_MAP, 0);
    if (!reply->failed)
        conclude(&(run){.limit = TEXT_MAX_BYTES, .reply = reply}, value);
}
