/* Checkers and bundlers. A task runs without the GIL, which its callbacks take again. */
#include "binding.h"

#include <errno.h>

/* The first exception of a callback or a signal handler ends the task, and is raised after it. */
typedef struct job {
    PyObject *host; /* an ortet._check.Served */
    PyObject *raised;
} job;

static PyObject *ask(job *self, const char *method, const char *path) {
    return PyObject_CallMethod(self->host, method, "N", path_to_python(path));
}

/* Releases the reply and the GIL, and returns an errno value. None is what does not exist. */
static int conclude(job *self, PyObject *reply, PyGILState_STATE gil) {
    int failure = reply == Py_None ? ENOENT : 0;
    if (exception_keep(&self->raised))
        failure = EIO;
    Py_XDECREF(reply);
    PyGILState_Release(gil);
    return failure;
}

static int host_read(const char *path, ortet_bytes_fn *give, void *sink, void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *reply = ask(user, "read", path);
    give_bytes(reply, "a file's contents", give, sink);
    return conclude(user, reply, gil);
}

static int ask_truth(bool *out, job *self, const char *method, const char *path) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *reply = ask(self, method, path);
    *out = reply == Py_True;
    return conclude(self, reply, gil);
}

static int host_file_exists(bool *out, const char *path, void *user) {
    return ask_truth(out, user, "file_exists", path);
}

static int host_folder_exists(bool *out, const char *path, void *user) {
    return ask_truth(out, user, "folder_exists", path);
}

static int ask_names(job *self, const char *method, const char *path, ortet_name_fn *each,
                     void *sink) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *reply = ask(self, method, path);
    give_names(reply, method, each, sink);
    return conclude(self, reply, gil);
}

static int host_entries(const char *path, ortet_name_fn *each, void *sink, void *user) {
    return ask_names(user, "entries", path, each, sink);
}

static int host_real_path(const char *path, ortet_name_fn *give, void *sink, void *user) {
    return ask_names(user, "real_path", path, give, sink);
}

static bool is_cancelled(void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    (void)PyErr_CheckSignals();
    return conclude(user, NULL, gil) != 0;
}

static PyObject *report_to_python(const ortet_report *report) {
    PyObject *list = PyList_New((Py_ssize_t)report->count);
    for (size_t i = 0; list && i < report->count; i++) {
        const ortet_diagnostic *each = report->diagnostics[i];
        list_fill(&list, i,
                  Py_BuildValue("sIIssss", each->file, each->line, each->column, each->severity,
                                each->code, each->message, each->checker));
    }
    return list ? Py_BuildValue("NN", text_to_python(report->code), list) : NULL;
}

/* The project is a map, a source, an owner of files, or with none of them a folder of the host. */
METHOD(runtime_compile) {
    job self = {0};
    ortet_project_source source = {
        sizeof source,  host_read, host_file_exists, host_folder_exists, host_entries,
        host_real_path, &self};
    ortet_project project = {.size = sizeof project};
    ortet_task task = {.size = sizeof task, .is_cancelled = is_cancelled, .user = &self};
    bool is_check = read_number(in) == ORTET_CHECKER;
    task.compiler = read_name(in, "the compiler's name");
    task.entries = read_paths(&task.entry_count, in, "each entry");
    task.options = read_value(in, "options");
    task.limits = read_limits(in);
    project.root = read_optional_path(in, "root");
    project.map = read_value(in, "files");
    self.host = read_object(in);
    project.source = self.host == Py_None ? NULL : &source;
    PyObject *owner = read_object(in);
    project.files = owner == Py_None ? NULL : enter_files(owner, in->memory);
    if (PyErr_Occurred())
        return NULL;

    sandbox_object *sandbox = object_as(owner, &sandbox_class);
    ortet_report *report;
    PyThreadState *thread = sandbox ? begin_copy(sandbox) : gil_release();
    (void)(is_check ? ortet_check : ortet_bundle)(&report, runtime_of(object), &project, &task,
                                                  err);
    if (sandbox)
        end_copy(sandbox, thread);
    else
        gil_take(thread);
    PyObject *converted = NULL;
    if (self.raised)
        exception_raise(&self.raised);
    else
        converted = report ? report_to_python(report) : raise_status(err);
    ortet_report_free(report);
    return converted;
}

METHOD(runtime_compilers) {
    ortet_role role = (ortet_role)read_number(in);
    ortet_value *names;
    return value_take(ortet_compiler_names(&names, runtime_of(object), role, err), &names, err);
}

METHOD(runtime_add_compiler) {
    ortet_compiler compiler = {.size = sizeof compiler};
    compiler.role = (ortet_role)read_number(in);
    compiler.name = read_name(in, "name");
    compiler.module = read_optional_path(in, "module");
    compiler.sha256 = read_optional_name(in, "sha256");
    compiler.language = read_optional_name(in, "language");
    compiler.code = read_optional_span(in, "code");
    if (PyErr_Occurred())
        return NULL;
    return none_or_raise(ortet_compiler_add(runtime_of(object), &compiler, err), err);
}
