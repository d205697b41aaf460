#include "tensor.h"

DTypeFacts dtype_facts(DType dtype) {
    static const DTypeFacts facts[] = {
        [RABBET_FLOAT32] = {4, "float", "float"},
        [RABBET_FLOAT16] = {2, "Half", "float"},
        [RABBET_BFLOAT16] = {2, "Brain", "float"},
        [RABBET_INT64] = {8, "long long", "long long"},
        [RABBET_INT32] = {4, "int", "int"},
        [RABBET_INT8] = {1, "signed char", "signed char"},
        [RABBET_UINT8] = {1, "unsigned char", "unsigned char"},
        [RABBET_BOOL] = {1, "unsigned char", "bool"},
    };
    return (int)dtype < COUNT_OF(facts) ? facts[dtype] : (DTypeFacts){0};
}

// The other axes of an empty shape may be so long that their product wraps.
int64_t shape_product(const Shape *shape, int first, int end) {
    uint64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= (uint64_t)shape->dims[axis];
    return (int64_t)product;
}

int64_t shape_count(const Shape *shape) {
    return shape_product(shape, 0, shape->rank);
}

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

Shape shape_broadcast(const Shape *a, const Shape *b) {
    Shape shape = a->rank > b->rank ? *a : *b;
    const Shape *shorter = a->rank > b->rank ? b : a;
    for (int back = 1; back <= shorter->rank; back++) {
        if (shape.dims[shape.rank - back] == 1)
            shape.dims[shape.rank - back] = shorter->dims[shorter->rank - back];
    }
    return shape;
}

Tensor tensor_dense(Buffer *buffer, DType dtype, DType storage, Shape shape) {
    Tensor tensor = {buffer, dtype, storage, shape};
    for (int axis = 0; axis < shape.rank; axis++)
        tensor.strides[axis] = shape_product(&shape, axis + 1, shape.rank);
    return tensor;
}

bool tensor_is_dense(const Tensor *tensor) {
    const Shape *shape = &tensor->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] > 1 && tensor->strides[axis] != shape_product(shape, axis + 1, shape->rank))
            return false;
    }
    return true;
}

bool tensor_is_plain(const Tensor *tensor, DType storage) {
    return tensor->storage == storage && tensor_is_dense(tensor) &&
           tensor->offset * dtype_facts(storage).size % VECTOR_BYTES == 0;
}

bool tensor_has_aligned_rows(const Tensor *tensor, int64_t multiple) {
    int last = tensor->shape.rank - 1;
    for (int axis = 0; axis < last; axis++) {
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] % multiple != 0)
            return false;
    }
    return tensor->offset % multiple == 0 && tensor->strides[last] == 1;
}

bool tensor_is_constant(const Tensor *tensor) {
    return tensor->buffer->kind == BUFFER_CONSTANT || tensor->buffer->kind == BUFFER_PACKED;
}

Tensor tensor_broadcast(Tensor tensor, const Shape *shape) {
    Tensor wider = tensor;
    wider.shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        int own = axis - (shape->rank - tensor.shape.rank);
        wider.strides[axis] = own >= 0 && tensor.shape.dims[own] != 1 ? tensor.strides[own] : 0;
    }
    return wider;
}

Tensor tensor_permute(Tensor tensor, const int *order) {
    Tensor turned = tensor;
    for (int axis = 0; axis < tensor.shape.rank; axis++) {
        turned.shape.dims[axis] = tensor.shape.dims[order[axis]];
        turned.strides[axis] = tensor.strides[order[axis]];
    }
    return turned;
}

Tensor tensor_swap(Tensor tensor, int axis, int other_axis) {
    int order[MAX_RANK];
    for (int i = 0; i < MAX_RANK; i++)
        order[i] = i == axis ? other_axis : i == other_axis ? axis : i;
    return tensor_permute(tensor, order);
}

Tensor tensor_slice(Tensor tensor, int axis, int64_t start, int64_t count) {
    tensor.offset += start * tensor.strides[axis];
    tensor.shape.dims[axis] = count;
    return tensor;
}

// From the last axis on, each new axis is carved out of a run of elements that are evenly spaced.
bool tensor_reshape(Tensor *tensor, Shape shape) {
    Tensor reshaped = tensor_dense(tensor->buffer, tensor->dtype, tensor->storage, shape);
    reshaped.offset = tensor->offset;
    int old_axis = tensor->shape.rank;
    int64_t run_length = 1;
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0 && shape_count(&shape) > 0; axis--) {
        while (run_length % shape.dims[axis] != 0) {
            int64_t size = tensor->shape.dims[--old_axis];
            if (run_length == 1)
                stride = tensor->strides[old_axis];
            else if (size > 1 && tensor->strides[old_axis] != stride * run_length)
                return false;
            run_length *= size;
        }
        reshaped.strides[axis] = stride;
        stride *= shape.dims[axis];
        run_length /= shape.dims[axis];
    }
    *tensor = reshaped;
    return true;
}
