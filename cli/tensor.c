#include "tensor.h"

#include <inttypes.h>

#include "text.h"

static const ElementType element_types[] = {
    {RABBET_BOOL, KIND_BOOL, 8, 1, RABBET_BOOL},
    {RABBET_INT2, KIND_SIGNED, 2, 1, RABBET_INT8},
    {RABBET_INT4, KIND_SIGNED, 4, 3, RABBET_INT8},
    {RABBET_INT8, KIND_SIGNED, 8, 7, RABBET_INT8},
    {RABBET_INT16, KIND_SIGNED, 16, 15, RABBET_INT16},
    {RABBET_INT32, KIND_SIGNED, 32, 31, RABBET_INT32},
    {RABBET_INT64, KIND_SIGNED, 64, 63, RABBET_INT64},
    {RABBET_UINT2, KIND_UNSIGNED, 2, 2, RABBET_UINT8},
    {RABBET_UINT4, KIND_UNSIGNED, 4, 4, RABBET_UINT8},
    {RABBET_UINT8, KIND_UNSIGNED, 8, 8, RABBET_UINT8},
    {RABBET_UINT16, KIND_UNSIGNED, 16, 16, RABBET_UINT16},
    {RABBET_UINT32, KIND_UNSIGNED, 32, 32, RABBET_UINT32},
    {RABBET_UINT64, KIND_UNSIGNED, 64, 64, RABBET_UINT64},
    {RABBET_FLOAT4_E2M1, KIND_FLOAT, 4, 2, RABBET_FLOAT32},
    {RABBET_FLOAT8_E4M3FN, KIND_FLOAT, 8, 4, RABBET_FLOAT32},
    {RABBET_FLOAT8_E4M3FNUZ, KIND_FLOAT, 8, 4, RABBET_FLOAT32},
    {RABBET_FLOAT8_E5M2, KIND_FLOAT, 8, 3, RABBET_FLOAT32},
    {RABBET_FLOAT8_E5M2FNUZ, KIND_FLOAT, 8, 3, RABBET_FLOAT32},
    {RABBET_FLOAT8_E8M0, KIND_FLOAT, 8, 0, RABBET_FLOAT32},
    {RABBET_BFLOAT16, KIND_FLOAT, 16, 8, RABBET_FLOAT32},
    {RABBET_FLOAT16, KIND_FLOAT, 16, 11, RABBET_FLOAT16},
    {RABBET_FLOAT32, KIND_FLOAT, 32, 24, RABBET_FLOAT32},
    {RABBET_FLOAT64, KIND_FLOAT, 64, 53, RABBET_FLOAT64},
};

ElementType element_type(rabbet_dtype dtype) {
    for (int i = 0; i < COUNT_OF(element_types); i++)
        if (element_types[i].dtype == dtype)
            return element_types[i];
    return (ElementType){dtype};
}

rabbet_dtype element_type_from_numpy(char kind, int bytes) {
    for (const ElementType *type = element_types; type < element_types + COUNT_OF(element_types); type++)
        if (type->numpy == type->dtype && (char)type->kind == kind && type->bits / 8 == bytes)
            return type->dtype;
    return RABBET_UNDEFINED;
}

int64_t tensor_count(const rabbet_tensor *tensor) {
    // Unsigned, because the other dimensions of an empty tensor may be huge.
    uint64_t count = 1;
    for (int axis = 0; axis < rabbet_tensor_rank(tensor); axis++)
        count *= rabbet_tensor_dims(tensor)[axis];
    return (int64_t)count;
}

const char *tensor_describe(const rabbet_tensor *tensor) {
    int64_t length = rabbet_list_length(tensor);
    if (length == RABBET_ABSENT)
        return "an optional without a value";
    if (rabbet_tensor_dtype(tensor) == RABBET_LIST)
        return text_format("a list of %s", text_counted(length, "tensor"));
    Texts dims = {0};
    for (int axis = 0; axis < rabbet_tensor_rank(tensor); axis++)
        texts_add(&dims, text_format("%" PRId64, rabbet_tensor_dims(tensor)[axis]));
    return text_format("%s[%s]", rabbet_dtype_name(rabbet_tensor_dtype(tensor)), texts_join(dims, ", "));
}

rabbet_tensor *tensor_copy_as(const rabbet_tensor *tensor, rabbet_dtype dtype) {
    rabbet_tensor *copy = NULL;
    check(rabbet_tensor_convert(tensor, dtype, &copy));
    return copy;
}

rabbet_tensor *tensor_cast(rabbet_tensor *tensor, rabbet_dtype dtype) {
    if (rabbet_tensor_dtype(tensor) == dtype)
        return tensor;
    rabbet_tensor *copy = tensor_copy_as(tensor, dtype);
    rabbet_tensor_free(tensor);
    return copy;
}

rabbet_tensor *item_of_list(const rabbet_tensor *list, int64_t index) {
    rabbet_tensor *item = NULL;
    check(rabbet_list_item(list, index, &item));
    return item;
}

const char *list_item_name(const char *list_name, int64_t index) {
    return text_format("%s.%" PRId64, list_name, index);
}
