// The module rabbet._core: the C API for Python, on the stable ABI and without NumPy's headers.
// It runs plain arrays itself, and leaves every conversion to rabbet._arrays.
// A function that returns false or NULL has set a Python exception.
#ifndef RABBET_PYTHON_EXTENSION_H
#define RABBET_PYTHON_EXTENSION_H

#include <Python.h>
#include <rabbet/rabbet.h>
#include <string.h>

#define OPTIONS_CAPSULE "rabbet.options"
#define PROGRAM_CAPSULE "rabbet.program"

// What the extension takes from the rest of the package, when it is imported.
typedef struct Imports {
    PyObject *array_type;
    PyObject *create_array;
    PyObject *dtype_of;
    PyObject *plain_dtypes;
    PyObject *encode_input;
    PyObject *encode_output;
    PyObject *decode;
    PyObject *create_error;
    PyObject *warn;
} Imports;

extern Imports imports;

// Raises and frees the error. A warning that a filter has made an exception counts as a failure too.
bool check(rabbet_error *error);
PyObject *raise_status(rabbet_status status, const char *format, ...);

// Names from a model need not be UTF-8, and survive the round trip all the same.
PyObject *name_to_python(const char *name);

// Converters from capsules, for PyArg_ParseTuple.
int to_options(PyObject *capsule, rabbet_options **out_options);
int to_model(PyObject *capsule, rabbet_model **out_model);
// Takes the item over, and the list too if the item could not be made or added.
PyObject *append(PyObject *list, PyObject *item);

// ---- quantize.c ----

PyObject *quantize(PyObject *module, PyObject *arguments);

// ---- options.c ----

PyObject *options_create(PyObject *module, PyObject *settings);

// ---- tensor.c ----

// A tensor, and the Python object's memory that it borrows.
typedef struct Loan {
    rabbet_tensor *tensor;
    Py_buffer view;
} Loan;

bool loan_input(PyObject *value, const rabbet_value *input, Loan *out_loan);
bool loan_output(PyObject *value, const char *name, Loan *out_loan);
void loan_end(Loan *loan);
// A copy: an array, a list of arrays or None.
PyObject *tensor_to_python(const rabbet_tensor *tensor);
bool dims_from_python(PyObject *shape, int64_t dims[RABBET_MAX_RANK], int *out_rank);

// ---- session.c ----

extern PyType_Spec session_spec;

// ---- interrupt.c ----

bool interrupt_initialize(void);
// Runs without the GIL. On the main thread, Ctrl-C cancels the run.
bool interruptible_run(rabbet_session *session);

#endif
