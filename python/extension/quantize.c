// Quantizing, on samples that a Python function gives.
#include "extension.h"

typedef struct Source {
    PyObject *read; // from an index and the inputs' names to a list of their arrays
    PyObject *names;
    const rabbet_graph *graph;
    Loan *loans; // of the latest sample
    int loan_count;
} Source;

static void end_loans(Source *source) {
    while (source->loan_count > 0)
        loan_end(&source->loans[--source->loan_count]);
}

// An exception waits on the thread until the library returns.
static const char *read_sample(void *context, int64_t index, const rabbet_tensor **out_inputs,
                               const char **Py_UNUSED(out_name)) {
    Source *source = context;
    PyGILState_STATE state = PyGILState_Ensure();
    end_loans(source);
    PyObject *arrays =
        PyErr_Occurred() ? NULL : PyObject_CallFunction(source->read, "LO", (long long)index, source->names);
    bool is_read = arrays != NULL;
    for (int i = 0; is_read && i < rabbet_graph_input_count(source->graph); i++) {
        PyObject *array = PyList_GetItem(arrays, i);
        is_read = array && loan_input(array, rabbet_graph_input(source->graph, i), &source->loans[i]);
        source->loan_count += is_read;
        out_inputs[i] = source->loans[i].tensor;
    }
    Py_XDECREF(arrays);
    PyGILState_Release(state);
    return is_read ? NULL : "it cannot be read";
}

static PyObject *describe_quantization(const rabbet_quantization *done) {
    PyObject *layers = PyList_New(0);
    for (int i = 0; layers && i < done->float_layer_count; i++)
        layers = append(layers, Py_BuildValue("Nd", name_to_python(done->float_layers[i]), done->harms[i]));
    PyObject *ends = layers ? PyList_New(0) : NULL;
    for (int i = 0; ends && i < done->integer_end_count; i++)
        ends = append(ends, Py_BuildValue("Ndi", name_to_python(done->integer_ends[i]),
                                          (double)done->scales[i], done->zero_points[i]));
    return Py_BuildValue("zdLiNN", done->method, done->error, (long long)done->measured_count,
                         done->layer_count, layers, ends);
}

static PyObject *quantize_from(Source *source, rabbet_model *model, const char *path,
                               rabbet_options *options) {
    source->loans = PyMem_Calloc(rabbet_graph_input_count(source->graph), sizeof(Loan));
    if (!source->loans)
        return PyErr_NoMemory();
    rabbet_quantization *done = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    rabbet_error *error = rabbet_model_quantize(model, path, options, &done);
    PyEval_RestoreThread(thread);
    end_loans(source);
    PyMem_Free(source->loans);
    PyObject *result = check(error) ? describe_quantization(done) : NULL;
    rabbet_quantization_free(done);
    return result;
}

PyObject *quantize(PyObject *Py_UNUSED(module), PyObject *arguments) {
    rabbet_model *model = NULL;
    const char *path = NULL;
    rabbet_options *options = NULL;
    long long count = 0;
    Source source = {0};
    if (!PyArg_ParseTuple(arguments, "O&yO&LO", to_model, &model, &path, to_options, &options, &count,
                          &source.read))
        return NULL;
    source.graph = rabbet_model_graph(model);
    source.names = PyList_New(0);
    for (int i = 0; source.names && i < rabbet_graph_input_count(source.graph); i++) {
        const rabbet_value *input = rabbet_graph_input(source.graph, i);
        const char *name = rabbet_value_name(input);
        const char *alias = rabbet_value_alias(input);
        source.names = append(
            source.names, Py_BuildValue("NN", name_to_python(name), name_to_python(alias ? alias : name)));
    }
    rabbet_options_set_samples(options, count, read_sample, &source);
    PyObject *result = source.names ? quantize_from(&source, model, path, options) : NULL;
    Py_XDECREF(source.names);
    return result;
}
