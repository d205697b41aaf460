// Options, from a list of settings: each is a name in the table below and a tuple of arguments.
#include "extension.h"

typedef struct Setter {
    const char *name;
    bool (*apply)(const struct Setter *setter, rabbet_options *options, PyObject *arguments);
    union {
        rabbet_error *(*text)(rabbet_options *options, const char *text);
        void (*flag)(rabbet_options *options, bool flag);
    };
} Setter;

static bool set_text(const Setter *setter, rabbet_options *options, PyObject *arguments) {
    const char *text = NULL;
    return PyArg_ParseTuple(arguments, "s", &text) && check(setter->text(options, text));
}

static bool set_flag(const Setter *setter, rabbet_options *options, PyObject *arguments) {
    int flag = 0;
    if (!PyArg_ParseTuple(arguments, "p", &flag))
        return false;
    setter->flag(options, flag);
    return true;
}

static bool set_engine(const Setter *Py_UNUSED(setter), rabbet_options *options, PyObject *arguments) {
    int threads = 0;
    int precision = 0;
    Py_ssize_t memory_limit = 0;
    if (!PyArg_ParseTuple(arguments, "iin", &threads, &precision, &memory_limit))
        return false;
    rabbet_options_set_threads(options, threads);
    rabbet_options_set_precision(options, precision);
    rabbet_options_set_memory_limit(options, memory_limit);
    return true;
}

static bool set_opset(const Setter *Py_UNUSED(setter), rabbet_options *options, PyObject *arguments) {
    int opset = 0;
    return PyArg_ParseTuple(arguments, "i", &opset) && check(rabbet_options_set_opset(options, opset));
}

static bool set_dim(const Setter *Py_UNUSED(setter), rabbet_options *options, PyObject *arguments) {
    const char *name = NULL;
    long long size = 0;
    return PyArg_ParseTuple(arguments, "sL", &name, &size) &&
           check(rabbet_options_set_dim(options, name, size));
}

static bool set_shape(const Setter *Py_UNUSED(setter), rabbet_options *options, PyObject *arguments) {
    const char *name = NULL;
    PyObject *shape = NULL;
    int64_t dims[RABBET_MAX_RANK];
    int rank = 0;
    return PyArg_ParseTuple(arguments, "sO", &name, &shape) && dims_from_python(shape, dims, &rank) &&
           check(rabbet_options_set_shape(options, name, rank, dims));
}

static bool assign(const Setter *Py_UNUSED(setter), rabbet_options *options, PyObject *arguments) {
    int match = 0;
    const char *pattern = NULL;
    const char *backend = NULL;
    return PyArg_ParseTuple(arguments, "isz", &match, &pattern, &backend) &&
           check(rabbet_options_assign(options, match, pattern, backend));
}

static bool set_quantization(const Setter *Py_UNUSED(setter), rabbet_options *options, PyObject *arguments) {
    int mode = 0;
    int activations = 0;
    int weights = 0;
    unsigned flags = 0;
    double max_error = 0;
    if (!PyArg_ParseTuple(arguments, "iiiId", &mode, &activations, &weights, &flags, &max_error))
        return false;
    rabbet_options_set_max_error(options, max_error);
    return check(rabbet_options_set_quantization(options, mode, activations, weights, flags));
}

static rabbet_error *add_input(rabbet_options *options, const char *name) {
    return rabbet_options_add_input(options, name, RABBET_UNDEFINED);
}

static const Setter setters[] = {
    {"assign", assign},
    {"backend", set_text, .text = rabbet_options_add_backend},
    {"calibration", set_text, .text = rabbet_options_set_calibration},
    {"channels_last", set_flag, .flag = rabbet_options_set_channels_last},
    {"copy", set_flag, .flag = rabbet_options_set_copy_files},
    {"dim", set_dim},
    {"engine", set_engine},
    {"extension", set_text, .text = rabbet_options_set_extension},
    {"input", set_text, .text = add_input},
    {"opset", set_opset},
    {"output", set_text, .text = rabbet_options_add_output},
    {"pass", set_text, .text = rabbet_options_add_pass},
    {"portable", set_flag, .flag = rabbet_options_set_portable},
    {"quantization", set_quantization},
    {"shape", set_shape},
    {"signature", set_text, .text = rabbet_options_set_signature},
};

static bool apply_setting(rabbet_options *options, PyObject *setting) {
    const char *name = NULL;
    PyObject *arguments = NULL;
    if (!PyArg_ParseTuple(setting, "sO!", &name, &PyTuple_Type, &arguments))
        return false;
    for (size_t i = 0; i < sizeof setters / sizeof *setters; i++) {
        if (strcmp(setters[i].name, name) == 0)
            return setters[i].apply(&setters[i], options, arguments);
    }
    return raise_status(RABBET_INVALID, "there is no setting '%s'", name);
}

// If a filter makes it an exception, that waits on the thread until the library returns.
static void report_warning(void *Py_UNUSED(context), const char *message) {
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallFunction(imports.warn, "N", name_to_python(message)));
    PyGILState_Release(state);
}

static void free_options(PyObject *capsule) {
    rabbet_options_free(PyCapsule_GetPointer(capsule, OPTIONS_CAPSULE));
}

PyObject *options_create(PyObject *Py_UNUSED(module), PyObject *settings) {
    Py_ssize_t count = PyList_Size(settings);
    rabbet_options *options = NULL;
    if (count < 0 || !check(rabbet_options_create(&options)))
        return NULL;
    rabbet_options_set_warning_handler(options, report_warning, NULL);
    bool is_set = true;
    for (Py_ssize_t i = 0; is_set && i < count; i++)
        is_set = apply_setting(options, PyList_GetItem(settings, i));
    PyObject *capsule = is_set ? PyCapsule_New(options, OPTIONS_CAPSULE, free_options) : NULL;
    if (!capsule)
        rabbet_options_free(options);
    return capsule;
}
