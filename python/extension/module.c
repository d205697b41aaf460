// The module itself, with models and programs, which Python holds as capsules.
#include "extension.h"

#define MODEL_CAPSULE "rabbet.model"

Imports imports;

PyObject *name_to_python(const char *name) {
    return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "surrogateescape");
}

PyObject *raise_status(rabbet_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    PyObject *exception = PyObject_CallFunction(imports.create_error, "iN", status, message);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

bool check(rabbet_error *error) {
    if (error && !PyErr_Occurred())
        raise_status(rabbet_error_status(error), "%s", rabbet_error_message(error));
    rabbet_error_free(error);
    return !PyErr_Occurred();
}

static void free_model(PyObject *capsule) {
    rabbet_model_free(PyCapsule_GetPointer(capsule, MODEL_CAPSULE));
}

static void free_program(PyObject *capsule) {
    rabbet_program_free(PyCapsule_GetPointer(capsule, PROGRAM_CAPSULE));
}

int to_options(PyObject *capsule, rabbet_options **out_options) {
    *out_options = PyCapsule_GetPointer(capsule, OPTIONS_CAPSULE);
    return *out_options != NULL;
}

int to_model(PyObject *capsule, rabbet_model **out_model) {
    *out_model = PyCapsule_GetPointer(capsule, MODEL_CAPSULE);
    return *out_model != NULL;
}

static PyObject *hold_model(rabbet_error *error, rabbet_model *model) {
    PyObject *capsule = check(error) ? PyCapsule_New(model, MODEL_CAPSULE, free_model) : NULL;
    if (!capsule)
        rabbet_model_free(model);
    return capsule;
}

static PyObject *open_path(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path = NULL;
    rabbet_options *options = NULL;
    if (!PyArg_ParseTuple(arguments, "yO&", &path, to_options, &options))
        return NULL;
    rabbet_model *model = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    rabbet_error *error = rabbet_model_open(path, options, &model);
    PyEval_RestoreThread(thread);
    return hold_model(error, model);
}

static PyObject *open_bytes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer bytes;
    rabbet_options *options = NULL;
    if (!PyArg_ParseTuple(arguments, "y*O&", &bytes, to_options, &options))
        return NULL;
    rabbet_model *model = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    rabbet_error *error = rabbet_model_open_bytes(bytes.buf, bytes.len, options, &model);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&bytes);
    return hold_model(error, model);
}

static PyObject *save(PyObject *Py_UNUSED(module), PyObject *arguments) {
    rabbet_model *model = NULL;
    const char *path = NULL;
    rabbet_options *options = NULL;
    if (!PyArg_ParseTuple(arguments, "O&yO&", to_model, &model, &path, to_options, &options))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    rabbet_error *error = rabbet_model_save(model, path, options);
    PyEval_RestoreThread(thread);
    return check(error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *compile(PyObject *Py_UNUSED(module), PyObject *arguments) {
    rabbet_model *model = NULL;
    rabbet_options *options = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_model, &model, to_options, &options))
        return NULL;
    rabbet_program *program = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    rabbet_error *error = rabbet_program_compile(model, options, &program);
    PyEval_RestoreThread(thread);
    PyObject *capsule = check(error) ? PyCapsule_New(program, PROGRAM_CAPSULE, free_program) : NULL;
    if (!capsule)
        rabbet_program_free(program);
    return capsule;
}

PyObject *append(PyObject *list, PyObject *item) {
    if (!item || PyList_Append(list, item) < 0)
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *describe_dim(const rabbet_value *value, int axis) {
    if (rabbet_value_dim(value, axis) >= 0)
        return PyLong_FromLongLong(rabbet_value_dim(value, axis));
    const char *name = rabbet_value_dim_name(value, axis);
    return name ? name_to_python(name) : Py_NewRef(Py_None);
}

static PyObject *describe_value(const char *name, const rabbet_value *value) {
    PyObject *shape = rabbet_value_rank(value) < 0 ? Py_NewRef(Py_None) : PyList_New(0);
    for (int axis = 0; shape && axis < rabbet_value_rank(value); axis++)
        shape = append(shape, describe_dim(value, axis));
    return shape ? Py_BuildValue("NiN", name_to_python(name), rabbet_value_dtype(value), shape) : NULL;
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const rabbet_program *program = PyCapsule_GetPointer(capsule, PROGRAM_CAPSULE);
    if (!program)
        return NULL;
    const rabbet_graph *graph = rabbet_program_graph(program);
    PyObject *inputs = PyList_New(0);
    for (int i = 0; inputs && i < rabbet_graph_input_count(graph); i++) {
        const rabbet_value *input = rabbet_graph_input(graph, i);
        inputs = append(inputs, describe_value(rabbet_value_name(input), input));
    }
    PyObject *outputs = inputs ? PyList_New(0) : NULL;
    for (int i = 0; outputs && i < rabbet_graph_output_count(graph); i++) {
        const rabbet_value *output = rabbet_graph_output(graph, i);
        outputs = append(outputs, describe_value(rabbet_graph_output_name(graph, i), output));
    }
    return Py_BuildValue("NNi", inputs, outputs, rabbet_program_threads(program));
}

static bool import_helpers(void) {
    const struct {
        PyObject **object;
        const char *module;
        const char *name;
    } wanted[] = {
        {&imports.array_type, "numpy", "ndarray"},
        {&imports.create_array, "numpy", "empty"},
        {&imports.dtype_of, "rabbet._arrays", "dtype_of"},
        {&imports.plain_dtypes, "rabbet._arrays", "PLAIN_DTYPES"},
        {&imports.encode_input, "rabbet._arrays", "encode_input"},
        {&imports.encode_output, "rabbet._arrays", "encode_output"},
        {&imports.decode, "rabbet._arrays", "decode"},
        {&imports.create_error, "rabbet._errors", "create_error"},
        {&imports.warn, "rabbet._errors", "warn"},
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        PyObject *module = PyImport_ImportModule(wanted[i].module);
        *wanted[i].object = module ? PyObject_GetAttrString(module, wanted[i].name) : NULL;
        Py_XDECREF(module);
        if (!*wanted[i].object)
            return false;
    }
    return true;
}

static PyMethodDef functions[] = {
    {"create_options", options_create, METH_O},
    {"open_path", open_path, METH_VARARGS},
    {"open_bytes", open_bytes, METH_VARARGS},
    {"save", save, METH_VARARGS},
    {"quantize", quantize, METH_VARARGS},
    {"compile", compile, METH_VARARGS},
    {"describe", describe, METH_O},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "rabbet._core", .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void); // NOLINT(readability-identifier-naming): Python chooses the name

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = import_helpers() && interrupt_initialize() ? PyModule_Create(&definition) : NULL;
    PyObject *session_type = module ? PyType_FromSpec(&session_spec) : NULL;
    if (!session_type || PyModule_AddObjectRef(module, "Session", session_type) < 0 ||
        PyModule_AddStringConstant(module, "VERSION", rabbet_version()) < 0)
        Py_CLEAR(module);
    Py_XDECREF(session_type);
    return module;
}
