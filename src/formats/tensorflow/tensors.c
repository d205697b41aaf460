#include "formats/tensorflow/tensors.h"

// A few bytes of a file can ask for any amount of memory. No GraphDef could spell out more than this.
#define MAX_REPEATED_BYTES ((size_t)1 << 31)

Error *tensorflow_decode_shape(const TensorflowShape *proto, Shape *out_shape) {
    *out_shape = proto && proto->unknown_rank ? SHAPE_UNKNOWN : SHAPE_SCALAR;
    if (!proto || proto->unknown_rank)
        return NULL;
    TRY(shape_check_rank(proto->dim.count));
    Shape shape = {proto->dim.count};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = proto->dim.items[axis]->size < 0 ? DIM_UNKNOWN : proto->dim.items[axis]->size;
    TRY(shape_check(&shape));
    *out_shape = shape;
    return NULL;
}

// The list that holds a type whose elements lie in it as they do in memory.
static const Bytes *plain_list(const TensorflowTensor *proto, DType dtype) {
    switch (dtype) {
    case RABBET_FLOAT32:
        return &proto->float_val.bytes;
    case RABBET_FLOAT64:
        return &proto->double_val.bytes;
    case RABBET_COMPLEX64:
        return &proto->scomplex_val.bytes;
    case RABBET_COMPLEX128:
        return &proto->dcomplex_val.bytes;
    default:
        return dtype_in(dtype, DTYPES_FLOAT8) ? &proto->float8_val : NULL;
    }
}

static Bytes integer_list(const TensorflowTensor *proto, DType dtype) {
    switch (dtype) {
    case RABBET_INT64:
        return proto->int64_val.bytes;
    case RABBET_UINT32:
        return proto->uint32_val.bytes;
    case RABBET_UINT64:
        return proto->uint64_val.bytes;
    case RABBET_BOOL:
        return proto->bool_val.bytes;
    case RABBET_FLOAT16:
    case RABBET_BFLOAT16:
        return proto->half_val.bytes;
    default:
        return proto->int_val.bytes;
    }
}

static Error *read_list(Arena *arena, const TensorflowTensor *proto, DType dtype, Bytes *out_elements) {
    const Bytes *plain = plain_list(proto, dtype);
    if (plain) {
        *out_elements = *plain;
        REQUIRE(plain->size % dtype_size(dtype) == 0, "its list holds part of a number");
        return NULL;
    }
    Bytes packed = integer_list(proto, dtype);
    int64_t count = 0;
    for (size_t i = 0; i < packed.size; i++)
        count += packed.data[i] < 0x80;
    uint8_t *elements = arena_allocate(arena, count, dtype_size(dtype));
    *out_elements = (Bytes){elements, dtype_bytes(dtype, count)};
    TRY(proto_unpack_integers(packed, count, dtype_size(dtype), elements));
    for (int64_t i = 0; i < count && dtype == RABBET_BOOL; i++)
        elements[i] = elements[i] != 0;
    return NULL;
}

// A list that ends early goes on with its last value, and an empty one with zeros.
static Error *repeat_last(TensorDecoder *decoder, Bytes given, Tensor *tensor) {
    size_t size = tensor_bytes(tensor);
    decoder->repeated_bytes += size - given.size;
    if (decoder->repeated_bytes > MAX_REPEATED_BYTES)
        return error_unsupported(
            "with its shape %s, the constants that repeat a value take more than %zu bytes",
            shape_text(&tensor->shape).text, MAX_REPEATED_BYTES);
    uint8_t *data = tensor->data = arena_allocate(decoder->arena, size, 1);
    if (given.size == 0)
        return NULL;
    memcpy(data, given.data, given.size);
    size_t last = given.size - dtype_size(tensor->dtype);
    for (size_t filled = given.size; filled < size; filled += filled - last)
        memcpy(data + filled, data + last, MIN(filled - last, size - filled));
    return NULL;
}

Error *tensorflow_decode_tensor(TensorDecoder *decoder, const TensorflowTensor *proto, Tensor *out_tensor) {
    *out_tensor = (Tensor){tensorflow_dtype(proto->dtype)};
    TRY(tensorflow_decode_shape(proto->tensor_shape, &out_tensor->shape));
    if (!dtype_in(out_tensor->dtype, TENSORFLOW_PLAIN_DTYPES))
        return NULL;
    const Shape *shape = &out_tensor->shape;
    REQUIRE(shape_is_static(shape), "a tensor has the open shape %s", shape_text(shape).text);
    size_t size = tensor_bytes(out_tensor);
    Bytes given = proto->tensor_content;
    REQUIRE(given.size == 0 || given.size == size, "a tensor of %s %s should have %zu bytes, but has %zu",
            dtype_name(out_tensor->dtype), shape_text(shape).text, size, given.size);
    if (given.size == 0)
        TRY(read_list(decoder->arena, proto, out_tensor->dtype, &given));
    REQUIRE(given.size <= size || size == 0, "a tensor of the shape %s has %zu values",
            shape_text(shape).text, given.size / dtype_size(out_tensor->dtype));
    if (given.size < size || size == 0)
        return repeat_last(decoder, size == 0 ? (Bytes){0} : given, out_tensor);
    out_tensor->data = (void *)given.data;
    out_tensor->is_mapped = (uintptr_t)given.data - (uintptr_t)decoder->file.data < decoder->file.size ||
                            map_get_address(&decoder->mapped, given.data);
    return NULL;
}

TensorflowShape *tensorflow_encode_shape(Arena *arena, const Shape *shape) {
    TensorflowShape *proto = proto_create(arena, &tensorflow_shape_schema);
    proto->unknown_rank = shape->rank == RANK_UNKNOWN;
    for (int axis = 0; axis < shape->rank; axis++) {
        TensorflowDim *dim = proto_create(arena, &tensorflow_dim_schema);
        dim->size = dim_is_known(shape->dims[axis]) ? shape->dims[axis] : -1;
        VECTOR_PUSH(arena, &proto->dim, dim);
    }
    return proto;
}

TensorflowTensor *tensorflow_encode_tensor(Arena *arena, const Tensor *tensor) {
    TensorflowTensor *proto = proto_create(arena, &tensorflow_tensor_schema);
    proto->dtype = tensorflow_data_type(tensor->dtype);
    proto->tensor_shape = tensorflow_encode_shape(arena, &tensor->shape);
    proto->tensor_content = (Bytes){tensor->data, tensor_bytes(tensor)};
    return proto;
}
