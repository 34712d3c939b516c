/* Compiles Python sources to marshalled code, as a WASI command made of the guest's own objects.
 * So the build needs no native CPython, and the bytecode cannot depend on one.
 *
 * Input, repeated: a file name, NUL, its source, NUL.
 * Output for each: the u32 size of the code, the u64 source hash that a .pyc holds, the code.
 *
 * Frozen modules are among its products, so it runs without any, and without importlib. */
#include <Python.h>
#include <marshal.h>
#include <pycore_import.h>
#include <pycore_pathconfig.h>
#include <pycore_pyhash.h>

const struct _frozen *_PyImport_FrozenBootstrap;
const struct _frozen *_PyImport_FrozenStdlib;
const struct _frozen *_PyImport_FrozenTest;
const struct _frozen *PyImport_FrozenModules;
const struct _module_alias *_PyImport_FrozenAliases;
struct _inittab _PyImport_Inittab[] = {{NULL, NULL}};

PyObject *PyInit_unicodedata(void);

PyStatus _PyConfig_InitPathConfig(PyConfig *config, int compute) {
    (void)config;
    (void)compute;
    return PyStatus_Ok();
}

/* The parser imports unicodedata for \N{...} and for names beyond ASCII. */
static int provide_unicodedata(void) {
    PyModuleDef *definition = (PyModuleDef *)PyInit_unicodedata();
    PyObject *module = PyImport_AddModuleRef("unicodedata");
    return module && PyModule_AddFunctions(module, definition->m_methods) == 0 &&
           PyModule_ExecDef(module, definition) == 0;
}

static int marshal_source(const char *name, const char *source, uint64_t hash_key) {
    PyObject *code = Py_CompileStringExFlags(source, name, Py_file_input, NULL, 0);
    PyObject *bytes = code ? PyMarshal_WriteObjectToString(code, Py_MARSHAL_VERSION) : NULL;
    Py_XDECREF(code);
    if (!bytes)
        return 0;
    uint32_t size = (uint32_t)PyBytes_GET_SIZE(bytes);
    uint64_t hash = _Py_KeyedHash(hash_key, source, (Py_ssize_t)strlen(source));
    int written = fwrite(&size, sizeof size, 1, stdout) && fwrite(&hash, sizeof hash, 1, stdout) &&
                  fwrite(PyBytes_AS_STRING(bytes), size, 1, stdout);
    Py_DECREF(bytes);
    return written;
}

static int fail(const char *subject) {
    PyObject *error = PyErr_GetRaisedException();
    PyObject *text = error ? PyObject_Str(error) : NULL;
    (void)fprintf(stderr, "%s: %s\n", subject, text ? PyUnicode_AsUTF8(text) : "failed");
    return 1;
}

/* The one argument is the magic number of .pyc files, which keys the source hash. */
int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    uint64_t hash_key = strtoull(argv[1], NULL, 10);
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    config.use_hash_seed = 1;
    config._install_importlib = 0;
    config._init_main = 0;
    PyStatus status = Py_InitializeFromConfig(&config);
    if (PyStatus_Exception(status))
        Py_ExitStatusException(status);
    if (!provide_unicodedata())
        return fail("unicodedata");

    static char *name, *source; /* in use until the program ends */
    size_t name_capacity = 0, source_capacity = 0;
    while (getdelim(&name, &name_capacity, '\0', stdin) > 0) {
        if (getdelim(&source, &source_capacity, '\0', stdin) <= 0 ||
            !marshal_source(name, source, hash_key))
            return fail(name);
    }
    return fflush(stdout) != 0;
}
