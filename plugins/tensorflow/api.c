#include "api.h"

#include <dlfcn.h>
#include <stdlib.h>

Tensorflow tf;

// Python loads TensorFlow's libraries with their symbols hidden from others. This one leads to them all.
#define TENSORFLOW_LIBRARY "libtensorflow_cc.so.2"

#define LIST_SYMBOL(Result, name, ...) {"TF_" #name, (void **)&tf.name},

const char *tensorflow_find(void) {
    static const struct {
        const char *name;
        void **address;
    } symbols[] = {TENSORFLOW_FUNCTIONS(LIST_SYMBOL)};
    void *library = dlopen(TENSORFLOW_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return TENSORFLOW_LIBRARY;
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        *symbols[i].address = dlsym(library, symbols[i].name);
        if (!*symbols[i].address)
            return symbols[i].name;
    }
    return NULL;
}

void *allocate(size_t count, size_t size, TF_Status *status) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        tf.SetStatus(status, TF_RESOURCE_EXHAUSTED, "Rabbet is out of memory");
    return memory;
}

rabbet_dtype dtype_of(int tensorflow_type) {
    static const rabbet_dtype dtypes[] = {
        [1] = RABBET_FLOAT32,   [2] = RABBET_FLOAT64, [3] = RABBET_INT32,    [4] = RABBET_UINT8,
        [5] = RABBET_INT16,     [6] = RABBET_INT8,    [9] = RABBET_INT64,    [10] = RABBET_BOOL,
        [14] = RABBET_BFLOAT16, [17] = RABBET_UINT16, [19] = RABBET_FLOAT16, [22] = RABBET_UINT32,
        [23] = RABBET_UINT64};
    return (size_t)tensorflow_type < sizeof dtypes / sizeof *dtypes ? dtypes[tensorflow_type]
                                                                    : RABBET_UNDEFINED;
}

Form form_of(const TF_Tensor *tensor) {
    Form form = {dtype_of(tf.TensorType(tensor)), tf.NumDims(tensor)};
    if (form.rank > RABBET_MAX_RANK)
        return (Form){RABBET_UNDEFINED};
    for (int axis = 0; axis < form.rank; axis++)
        form.dims[axis] = tf.Dim(tensor, axis);
    return form;
}

rabbet_error *wrap_tensor(const TF_Tensor *tensor, rabbet_tensor **out_wrapper) {
    Form form = form_of(tensor);
    return rabbet_tensor_wrap(form.dtype, form.rank, form.dims, tf.TensorData(tensor), out_wrapper);
}
