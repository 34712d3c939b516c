/* Reads that can be made anew. A worker that waits for a line of its input does so under C code,
 * but that code has taken nothing yet. So its stack can be dropped, and the instruction begun
 * again. */
#include "fiber.h"

#include "frames.h"
#include "opcode.h"

/* What the dropped C code had allocated is lost. Past this much, the stack is kept instead. */
enum { MOST_LOST_BYTES = 16 << 20, LOST_BESIDES_DATA = 512, TRACKED_DESCRIPTORS = 64 };

static struct {
    uint64_t has_read, is_within_line; /* a bit for each descriptor */
    size_t lost, at_stake;
    PyObject *buffer; /* of the read in progress, whose lock it holds; borrowed, and may be NULL */
} reads;

void rereading_note(int fd, const char *data, size_t size) {
    if (!size || fd < 0 || fd >= TRACKED_DESCRIPTORS)
        return;
    uint64_t bit = (uint64_t)1 << fd;
    reads.has_read |= bit;
    reads.is_within_line = (reads.is_within_line & ~bit) | (data[size - 1] == '\n' ? 0 : bit);
}

static bool is_of_type(PyObject *object, const char *name) {
    return object && strcmp(Py_TYPE(object)->tp_name, name) == 0;
}

/* True if it is a file of the kind that open() gives for reading. */
static bool find_buffer(PyObject *file) {
    bool is_text = is_of_type(file, "_io.TextIOWrapper");
    reads.buffer = is_text ? PyObject_GetAttr(file, &_Py_ID(buffer)) : file;
    if (is_text)
        Py_XDECREF(reads.buffer); /* the wrapper keeps it */
    PyErr_Clear();
    return is_of_type(reads.buffer, "_io.BufferedReader");
}

/* A call's operands are what is called, its `self` or NULL, and the arguments. */
static bool is_harmless_call(PyObject **operands, int count, bool is_between_lines, bool is_first) {
    PyObject *called = operands[0], *self = operands[1];
    const char *name = "";
    if (Py_IS_TYPE(called, &PyMethodDescr_Type)) {
        name = ((PyMethodDescrObject *)called)->d_method->ml_name;
    } else if (PyCFunction_Check(called) && !self) {
        name = ((PyCFunctionObject *)called)->m_ml->ml_name;
        self = PyCFunction_GET_SELF(called);
    }
    if (self && PyModule_Check(self) && strcmp(name, "read") == 0)
        return true; /* os.read() */
    if (self && PyModule_Check(self) && strcmp(name, "input") == 0)
        return !count && is_between_lines && find_buffer(PySys_GetObject("stdin"));
    bool has_taken_nothing =
        strcmp(name, "readline") == 0 ? is_between_lines : is_first && strcmp(name, "read") == 0;
    return !count && has_taken_nothing && find_buffer(self);
}

bool rereading_is_possible(PyThreadState *thread, int fd, size_t size) {
    int opcode = 0, argument = 0;
    reads.buffer = NULL;
    reads.at_stake = size + LOST_BESIDES_DATA;
    if (fd < 0 || fd >= TRACKED_DESCRIPTORS || reads.lost + reads.at_stake > MOST_LOST_BYTES)
        return false;
    bool is_between_lines = !(reads.is_within_line >> fd & 1),
         is_first = !(reads.has_read >> fd & 1);
    PyObject **operands = frames_operands(thread, &opcode, &argument);
    if (operands && opcode == FOR_ITER)
        return is_between_lines && find_buffer(operands[0]);
    return operands && opcode == CALL &&
           is_harmless_call(operands, argument, is_between_lines, is_first);
}

/* The buffer is empty, so setting it up anew changes only its lock. */
int rereading_begin(void) {
    reads.lost += reads.at_stake;
    if (!reads.buffer)
        return 0;
    PyObject *raw = PyObject_GetAttr(reads.buffer, &_Py_ID(raw));
    PyObject *done = raw ? PyObject_CallMethodOneArg(reads.buffer, &_Py_ID(__init__), raw) : NULL;
    Py_XDECREF(raw);
    return done ? 0 : -1; /* it is None */
}
