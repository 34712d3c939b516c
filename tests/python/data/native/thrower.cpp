/* An extension module that throws through the C++ runtime. */
#include <Python.h>

#include <sstream>
#include <stdexcept>
#include <string>

namespace {

struct tally {
    int &count;
    ~tally() {
        count++;
    }
};

PyObject *parse(PyObject *, PyObject *text) {
    std::ostringstream said;
    int unwound = 0;
    try {
        try {
            tally each{unwound};
            said << std::stoi(PyUnicode_AsUTF8(text));
        } catch (const std::out_of_range &) {
            said << "range, ";
            throw;
        }
    } catch (const std::logic_error &error) {
        said << error.what();
    }
    said << ", " << unwound;
    return PyUnicode_FromString(said.str().c_str());
}

PyMethodDef functions[] = {{"parse", parse, METH_O, nullptr}, {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "thrower", nullptr, -1, functions};

} // namespace

PyMODINIT_FUNC PyInit_thrower() {
    return PyModule_Create(&definition);
}
