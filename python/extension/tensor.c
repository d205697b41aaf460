// Python's values as tensors, and back.
#include "extension.h"

bool dims_from_python(PyObject *shape, int64_t dims[RABBET_MAX_RANK], int *out_rank) {
    Py_ssize_t rank = PyTuple_Size(shape);
    if (rank > RABBET_MAX_RANK)
        return raise_status(RABBET_UNSUPPORTED, "a rank of %zd is over the limit of %d", rank,
                            RABBET_MAX_RANK);
    for (Py_ssize_t axis = 0; axis < rank && !PyErr_Occurred(); axis++)
        dims[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    *out_rank = (int)rank;
    return !PyErr_Occurred();
}

static PyObject *dims_to_python(const rabbet_tensor *tensor) {
    PyObject *shape = PyTuple_New(rabbet_tensor_rank(tensor));
    for (int axis = 0; shape && axis < rabbet_tensor_rank(tensor); axis++) {
        PyObject *size = PyLong_FromLongLong(rabbet_tensor_dims(tensor)[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

// Borrowed. None if NumPy lacks the type.
static PyObject *plain_dtype(rabbet_dtype dtype) {
    return dtype < PyTuple_Size(imports.plain_dtypes) ? PyTuple_GetItem(imports.plain_dtypes, dtype)
                                                      : Py_None;
}

void loan_end(Loan *loan) {
    rabbet_tensor_free(loan->tensor);
    PyBuffer_Release(&loan->view);
    *loan = (Loan){0};
}

// The usual case, which needs no Python code. False only means that the value is something else.
static bool loan_plain_array(PyObject *value, rabbet_dtype dtype, Loan *loan) {
    if (!Py_IS_TYPE(value, (PyTypeObject *)imports.array_type))
        return false;
    PyObject *found = PyObject_CallFunctionObjArgs(imports.dtype_of, value, NULL);
    bool is_plain = found == plain_dtype(dtype);
    Py_XDECREF(found);
    if (is_plain && PyObject_GetBuffer(value, &loan->view, PyBUF_ND) == 0 &&
        loan->view.ndim <= RABBET_MAX_RANK) {
        int64_t dims[RABBET_MAX_RANK];
        for (int axis = 0; axis < loan->view.ndim; axis++)
            dims[axis] = loan->view.shape[axis];
        rabbet_error_free(rabbet_tensor_wrap(dtype, loan->view.ndim, dims, loan->view.buf, &loan->tensor));
    }
    if (loan->tensor)
        return true;
    PyErr_Clear();
    loan_end(loan);
    return false;
}

static bool loan_elements(PyObject *encoded, Loan *loan) {
    int dtype = 0;
    PyObject *shape = NULL;
    int64_t dims[RABBET_MAX_RANK];
    int rank = 0;
    return PyArg_ParseTuple(encoded, "iOy*", &dtype, &shape, &loan->view) &&
           dims_from_python(shape, dims, &rank) &&
           check(rabbet_tensor_wrap(dtype, rank, dims, loan->view.buf, &loan->tensor));
}

static bool loan_dlpack(PyObject *capsule, Loan *loan) {
    struct DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
    return managed && check(rabbet_tensor_from_dlpack(managed, &loan->tensor)) &&
           PyCapsule_SetName(capsule, "used_dltensor") == 0;
}

static bool loan_tensor(PyObject *encoded, Loan *loan) {
    return PyTuple_Check(encoded) ? loan_elements(encoded, loan) : loan_dlpack(encoded, loan);
}

static bool copy_list(PyObject *list, Loan *loan) {
    Py_ssize_t length = PyList_Size(list);
    Loan *loans = PyMem_Calloc(length, sizeof(Loan));
    const rabbet_tensor **items = PyMem_Calloc(length, sizeof(rabbet_tensor *));
    bool is_made = (loans && items) || PyErr_NoMemory();
    for (Py_ssize_t i = 0; is_made && i < length; i++) {
        is_made = loan_tensor(PyList_GetItem(list, i), &loans[i]);
        items[i] = loans[i].tensor;
    }
    is_made = is_made && check(rabbet_list_create(items, length, &loan->tensor));
    for (Py_ssize_t i = 0; loans && i < length; i++)
        loan_end(&loans[i]);
    PyMem_Free(items);
    PyMem_Free(loans);
    return is_made;
}

// Takes over what rabbet._arrays has encoded, which is NULL if that failed.
static bool loan_encoded(PyObject *encoded, Loan *loan) {
    if (!encoded)
        return false;
    bool is_made = false;
    if (encoded == Py_None)
        is_made = check(rabbet_list_create(NULL, RABBET_ABSENT, &loan->tensor));
    else
        is_made = PyList_Check(encoded) ? copy_list(encoded, loan) : loan_tensor(encoded, loan);
    Py_DECREF(encoded);
    if (!is_made)
        loan_end(loan);
    return is_made;
}

bool loan_input(PyObject *value, const rabbet_value *input, Loan *out_loan) {
    *out_loan = (Loan){0};
    rabbet_dtype dtype = rabbet_value_dtype(input);
    if (loan_plain_array(value, dtype, out_loan))
        return true;
    PyObject *name = name_to_python(rabbet_value_name(input));
    int rank = rabbet_value_rank(input);
    return loan_encoded(PyObject_CallFunction(imports.encode_input, "ONii", value, name, dtype, rank),
                        out_loan);
}

bool loan_output(PyObject *value, const char *name, Loan *out_loan) {
    *out_loan = (Loan){0};
    return loan_encoded(PyObject_CallFunction(imports.encode_output, "ON", value, name_to_python(name)),
                        out_loan);
}

static PyObject *copy_to_array(const rabbet_tensor *tensor, PyObject *shape, PyObject *dtype) {
    PyObject *array = PyObject_CallFunctionObjArgs(imports.create_array, shape, dtype, NULL);
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(array);
        return NULL;
    }
    if (view.len > 0)
        memcpy(view.buf, rabbet_tensor_data(tensor), view.len);
    PyBuffer_Release(&view);
    return array;
}

static PyObject *decode(const rabbet_tensor *tensor, PyObject *shape) {
    PyObject *bytes =
        PyByteArray_FromStringAndSize(rabbet_tensor_data(tensor), (Py_ssize_t)rabbet_tensor_bytes(tensor));
    return PyObject_CallFunction(imports.decode, "iON", rabbet_tensor_dtype(tensor), shape, bytes);
}

static PyObject *elements_to_python(const rabbet_tensor *tensor) {
    PyObject *shape = dims_to_python(tensor);
    if (!shape)
        return NULL;
    PyObject *dtype = plain_dtype(rabbet_tensor_dtype(tensor));
    PyObject *array = dtype == Py_None ? decode(tensor, shape) : copy_to_array(tensor, shape, dtype);
    Py_DECREF(shape);
    return array;
}

PyObject *tensor_to_python(const rabbet_tensor *tensor) {
    if (rabbet_tensor_dtype(tensor) != RABBET_LIST)
        return elements_to_python(tensor);
    int64_t length = rabbet_list_length(tensor);
    PyObject *list = length == RABBET_ABSENT ? Py_NewRef(Py_None) : PyList_New(length);
    for (int64_t i = 0; list && i < length; i++) {
        rabbet_tensor *item = NULL;
        PyObject *array = check(rabbet_list_item(tensor, i, &item)) ? elements_to_python(item) : NULL;
        rabbet_tensor_free(item);
        if (!array || PyList_SetItem(list, i, array) < 0)
            Py_CLEAR(list);
    }
    return list;
}
