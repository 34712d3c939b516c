/* Checkers and bundlers. A task runs without the GIL, which its callbacks take again. */
#include "binding.h"

#include <errno.h>
#include <unistd.h>

/* The first exception of a callback or a signal handler ends the task, and is raised after it. */
typedef struct job {
    PyObject *host; /* an ortet._check.Served */
    PyObject *raised[3];
} job;

static PyObject *ask(job *self, const char *method, const char *path) {
    return PyObject_CallMethod(self->host, method, "N", path_to_python(path));
}

/* Releases the reply and the GIL, and returns an errno value. None is what does not exist. */
static int conclude(job *self, PyObject *reply, PyGILState_STATE gil) {
    int failure = reply == Py_None ? ENOENT : 0;
    if (PyErr_Occurred()) {
        failure = EIO;
        if (!self->raised[0])
            PyErr_Fetch(&self->raised[0], &self->raised[1], &self->raised[2]);
        PyErr_Clear();
    }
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
    if (reply && PyTuple_Check(reply))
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

/* `reading` is the sandbox whose files the project is, or NULL. Other threads wait for it. */
static PyObject *perform(ortet_runtime *runtime, ortet_role role, ortet_project *project,
                         const ortet_task *task, sandbox_object *reading) {
    if (reading) {
        if (!sandbox_enter(reading, false))
            return NULL;
        reading->copying = getpid();
        project->files = ortet_sandbox_files(reading->box);
    }
    ortet_report *report;
    ortet_error err;
    PyThreadState *thread = gil_release();
    (void)(role == ORTET_CHECKER ? ortet_check : ortet_bundle)(&report, runtime, project, task,
                                                               &err);
    gil_take(thread);
    if (reading) {
        reading->copying = 0;
        sandbox_settle(reading);
    }
    PyObject **raised = ((job *)task->user)->raised, *converted = NULL;
    if (raised[0])
        PyErr_Restore(raised[0], raised[1], raised[2]);
    else
        converted = report ? report_to_python(report) : raise_status(&err);
    ortet_report_free(report);
    return converted;
}

static bool optional_path(const char **out, PyObject *object, const char *what, arena *memory) {
    return object == Py_None || path_from_python(out, object, what, memory);
}

PyObject *runtime_compile(PyObject *object, PyObject *args) {
    int role;
    PyObject *name, *files, *root, *entries, *options, *limits;
    if (!PyArg_ParseTuple(args, "iOOOO!OO", &role, &name, &files, &root, &PyTuple_Type, &entries,
                          &options, &limits))
        return NULL;
    job self = {.host = files};
    ortet_project_source source = {
        sizeof source,  host_read, host_file_exists, host_folder_exists, host_entries,
        host_real_path, &self};
    ortet_project project = {.size = sizeof project};
    ortet_task task = {.size = sizeof task, .is_cancelled = is_cancelled, .user = &self};
    PyObject *owner = Py_TYPE(files) == files_type ? files_owner(files) : files;
    sandbox_object *reading = Py_TYPE(owner) == sandbox_type ? (sandbox_object *)owner : NULL;
    if (Py_TYPE(owner) == snapshot_type)
        project.files = ortet_snapshot_files(((snapshot_object *)owner)->snapshot);
    else if (!reading && files != Py_None && !PyDict_Check(files))
        project.source = &source;

    arena memory = {0};
    ortet_value map, option_map;
    ortet_limits limit_storage;
    PyObject *converted = NULL;
    if (name_from_python(&task.compiler, name, "the compiler's name", &memory) &&
        optional_path(&project.root, root, "root", &memory) &&
        paths_from_python(&task.entries, &task.entry_count, entries, "each entry", &memory) &&
        optional_from_python(&task.options, &option_map, options, "options", &memory) &&
        limits_from_python(&task.limits, &limit_storage, limits) &&
        (!PyDict_Check(files) || optional_from_python(&project.map, &map, files, "files", &memory)))
        converted = perform(runtime_of(object), (ortet_role)role, &project, &task, reading);
    arena_free(&memory);
    return converted;
}

PyObject *runtime_compilers(PyObject *object, PyObject *args) {
    int role;
    if (!PyArg_ParseTuple(args, "i", &role))
        return NULL;
    ortet_value *names;
    ortet_error err;
    ortet_status status = ortet_compiler_names(&names, runtime_of(object), (ortet_role)role, &err);
    return value_take(status, &names, &err);
}

PyObject *runtime_add_compiler(PyObject *object, PyObject *args) {
    int role;
    PyObject *name, *module, *sha256, *language, *code;
    if (!PyArg_ParseTuple(args, "iOOOOO", &role, &name, &module, &sha256, &language, &code))
        return NULL;
    ortet_compiler compiler = {.size = sizeof compiler, .role = (ortet_role)role};
    arena memory = {0};
    ortet_error err;
    PyObject *result = NULL;
    if (name_from_python(&compiler.name, name, "name", &memory) &&
        optional_path(&compiler.module, module, "module", &memory) &&
        (sha256 == Py_None || name_from_python(&compiler.sha256, sha256, "sha256", &memory)) &&
        (language == Py_None ||
         name_from_python(&compiler.language, language, "language", &memory)) &&
        (code == Py_None || span_from_python(&compiler.code, code, "code", &memory)))
        result = none_or_raise(ortet_compiler_add(runtime_of(object), &compiler, &err), &err);
    arena_free(&memory);
    return result;
}
