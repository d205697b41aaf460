#include "graph/tensor.h"

#include "base/file.h"
#include "graph/convert.h"

int item_rank_either(int a, int b) {
    if (a == RANK_OF_NO_ITEMS || b == RANK_OF_NO_ITEMS)
        return MAX(a, b);
    return a == b ? a : RANK_UNKNOWN;
}

Tensor tensor_create(Arena *arena, DType dtype, Shape shape) {
    return (Tensor){dtype, .shape = shape,
                    .data = arena_buffer(arena, dtype_bytes(dtype, shape_count(&shape)))};
}

Tensor tensor_either(const Tensor *a, const Tensor *b) {
    Tensor either = tensor_like(tensor_is_optional(b) ? b : a, shape_either(&a->shape, &b->shape));
    either.item_rank = item_rank_either(a->item_rank, b->item_rank);
    return either;
}

static void read_element(const Tensor *tensor, int64_t index, DType dtype, void *out_element) {
    int bits = dtype_bits(tensor->dtype);
    uint64_t element = 0;
    memcpy(&element, (const uint8_t *)tensor->data + index * bits / 8, dtype_size(tensor->dtype));
    element >>= index * bits % 8;
    convert_elements(out_element, dtype, &element, tensor->dtype, 1);
}

int64_t tensor_int(const Tensor *tensor, int64_t index) {
    int64_t element = 0;
    if (tensor->dtype == RABBET_INT64)
        memcpy(&element, (const uint8_t *)tensor->data + index * sizeof element, sizeof element);
    else
        read_element(tensor, index, RABBET_INT64, &element);
    return element;
}

double tensor_float(const Tensor *tensor, int64_t index) {
    double element = 0;
    read_element(tensor, index, RABBET_FLOAT64, &element);
    return element;
}

Dim tensor_element(const Tensor *tensor, int64_t index) {
    if (!tensor->data)
        return tensor->partial ? tensor->partial[index] : DIM_UNKNOWN;
    // A real number inside the band of symbols must not pass for one. Its neighbour is as far out of range.
    int64_t element = tensor_int(tensor, index);
    return dim_is_known(element) ? element : DIM_UNKNOWN + 1;
}

bool tensor_equal(const Tensor *a, const Tensor *b) {
    return a->dtype == b->dtype && shape_same(&a->shape, &b->shape) &&
           (a->data == b->data || memcmp(a->data, b->data, tensor_bytes(a)) == 0);
}

void tensor_evict(const Tensor *tensor) {
    if (tensor->is_mapped)
        file_evict((Bytes){tensor->data, tensor_bytes(tensor)});
}

Error *tensor_check_fit(const Tensor *expected, const Tensor *given) {
    REQUIRE(given->dtype == expected->dtype, "the type must be %s, but is %s", dtype_name(expected->dtype),
            dtype_name(given->dtype));
    REQUIRE(!shape_differs(&given->shape, &expected->shape), "the shape must be %s, but is %s",
            shape_text(&expected->shape).text, shape_text(&given->shape).text);
    return NULL;
}
