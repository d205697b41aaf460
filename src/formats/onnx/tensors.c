#include "formats/onnx/tensors.h"

#include <inttypes.h>

#include "formats/onnx/onnx.h"

// A few bytes of sparse tensor can ask for any amount of memory.
#define MAX_DENSIFIED_BYTES ((size_t)2 << 30)

DType onnx_dtype(int64_t number) {
    return number > 0 && number <= RABBET_INT2 ? (DType)number : RABBET_UNDEFINED;
}

// ---- Dense tensors ----

static Error *view_bytes(Bytes bytes, bool is_mapped, Tensor *tensor) {
    REQUIRE(bytes.size == tensor_bytes(tensor), "%s %s needs %zu bytes of data, but has %zu",
            dtype_name(tensor->dtype), shape_text(&tensor->shape).text, tensor_bytes(tensor), bytes.size);
    tensor->data = (void *)(bytes.size > 0 ? bytes.data : (const uint8_t *)"");
    tensor->is_mapped = is_mapped && bytes.size > 0;
    return NULL;
}

// Each number holds the bits of one element, or of one byte of packed elements.
static Error *unpack_integers(Arena *arena, Bytes packed, Tensor *tensor) {
    size_t width = dtype_size(tensor->dtype);
    size_t count = tensor_bytes(tensor) / width;
    Error *error = NULL;
    if (count <= packed.size) {
        tensor->data = arena_buffer(arena, count * width);
        error = proto_unpack_integers(packed, (int64_t)count, width, tensor->data);
    } else {
        error = error_invalid("there should be %zu numbers, but there are fewer", count);
    }
    return error_context(error, "the data of %s %s", dtype_name(tensor->dtype),
                         shape_text(&tensor->shape).text);
}

static Error *read_typed_field(TensorSource *source, const OnnxTensor *proto, Tensor *tensor) {
    bool holds_floats = dtype_in(tensor->dtype, DTYPE(FLOAT32) | DTYPE(COMPLEX64));
    if (holds_floats || dtype_in(tensor->dtype, DTYPE(FLOAT64) | DTYPE(COMPLEX128))) {
        const ProtoPacked *array = holds_floats ? &proto->float_data : &proto->double_data;
        return view_bytes(array->bytes, source->is_mapped && array->capacity == 0, tensor);
    }
    if (dtype_in(tensor->dtype, DTYPE(UINT32) | DTYPE(UINT64)))
        return unpack_integers(source->arena, proto->uint64_data.bytes, tensor);
    const ProtoPacked *array = tensor->dtype == RABBET_INT64 ? &proto->int64_data : &proto->int32_data;
    return unpack_integers(source->arena, array->bytes, tensor);
}

static Error *read_data(TensorSource *source, const OnnxTensor *proto, Tensor *tensor) {
    if (dtype_bits(tensor->dtype) == 0) {
        REQUIRE(tensor->dtype != RABBET_STRING || proto->string_data.count == tensor_count(tensor),
                "string %s has %d strings", shape_text(&tensor->shape).text, proto->string_data.count);
        return view_bytes((Bytes){0}, false, tensor);
    }
    if (proto->data_location == ONNX_LOCATION_EXTERNAL) {
        Bytes data;
        TRY(external_data(&source->external, proto, tensor_bytes(tensor), &data));
        return view_bytes(data, true, tensor);
    }
    if (proto->raw_data.size > 0)
        return view_bytes(proto->raw_data, source->is_mapped, tensor);
    return read_typed_field(source, proto, tensor);
}

// Kernels take a bool to be 0 or 1, and a file may hold any byte.
static void normalize_bools(Arena *arena, Tensor *tensor) {
    const uint8_t *bytes = tensor->data;
    size_t count = tensor_bytes(tensor);
    uint8_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= bytes[i];
    if (bits <= 1)
        return;
    uint8_t *bools = arena_buffer(arena, count);
    for (size_t i = 0; i < count; i++)
        bools[i] = bytes[i] != 0;
    tensor->data = bools;
    tensor->is_mapped = false;
}

Error *onnx_tensor(TensorSource *source, const OnnxTensor *proto, Tensor *out_tensor) {
    REQUIRE(proto->data_type > 0, "the tensor has no element type");
    *out_tensor = (Tensor){.dtype = onnx_dtype(proto->data_type)};
    TRY(shape_from_dims(proto->dims.items, proto->dims.count, &out_tensor->shape));
    TRY(read_data(source, proto, out_tensor));
    if (out_tensor->dtype == RABBET_BOOL)
        normalize_bools(source->arena, out_tensor);
    return NULL;
}

Error *onnx_read_tensor(Arena *arena, Bytes bytes, Tensor *out_tensor) {
    void *proto = NULL;
    Tensor tensor;
    TRY(proto_decode(arena, &onnx_tensor_schema, bytes, &proto));
    TRY(onnx_tensor(&(TensorSource){.arena = arena, .external.arena = arena}, proto, &tensor));
    if (dtype_bits(tensor.dtype) == 0)
        return error_unsupported("a tensor of type %s cannot be read", dtype_name(tensor.dtype));
    tensor.data = memcpy(arena_buffer(arena, tensor_bytes(&tensor)), tensor.data, tensor_bytes(&tensor));
    *out_tensor = tensor;
    return NULL;
}

// ---- Sparse tensors ----

// An index is one number, or a number for each axis.
static Error *sparse_position(const Tensor *indices, int64_t entry, const Shape *dense,
                              int64_t *out_position) {
    Shape space = indices->shape.rank == 1 ? SHAPE(shape_count(dense)) : *dense;
    *out_position = 0;
    for (int axis = 0; axis < space.rank; axis++) {
        int64_t index = tensor_int(indices, entry * space.rank + axis);
        REQUIRE(index >= 0 && index < space.dims[axis], "the sparse index %" PRId64 " lies outside %s", index,
                shape_text(dense).text);
        *out_position = *out_position * space.dims[axis] + index;
    }
    return NULL;
}

static Error *scatter_values(const Tensor *values, const Tensor *indices, const Tensor *dense) {
    int64_t count = tensor_count(values);
    REQUIRE(dtype_in(indices->dtype, DTYPES_SIGNED), "sparse indices cannot be %s",
            dtype_name(indices->dtype));
    REQUIRE(shape_same(&indices->shape, &SHAPE(count)) ||
                shape_same(&indices->shape, &SHAPE(count, dense->shape.rank)),
            "%" PRId64 " sparse values cannot have indices of shape %s", count,
            shape_text(&indices->shape).text);
    size_t size = dtype_size(dense->dtype);
    for (int64_t entry = 0; entry < count; entry++) {
        int64_t position = 0;
        TRY(sparse_position(indices, entry, &dense->shape, &position));
        memcpy((char *)dense->data + position * size, (const char *)values->data + entry * size, size);
    }
    return NULL;
}

Error *onnx_sparse_tensor(TensorSource *source, const OnnxSparseTensor *proto, Tensor *out_dense) {
    REQUIRE(proto->values, "the sparse tensor has no values");
    Tensor values;
    TRY(onnx_tensor(source, proto->values, &values));
    *out_dense = (Tensor){.dtype = values.dtype};
    TRY(shape_from_dims(proto->dims.items, proto->dims.count, &out_dense->shape));
    if (dtype_in(values.dtype, DTYPES_PACKED) || tensor_bytes(out_dense) > MAX_DENSIFIED_BYTES)
        return error_unsupported("sparse %s %s cannot be made dense", dtype_name(values.dtype),
                                 shape_text(&out_dense->shape).text);
    out_dense->data = arena_allocate(source->arena, MAX(tensor_bytes(out_dense), 1), 1);
    if (tensor_bytes(&values) == 0)
        return NULL;
    REQUIRE(proto->indices, "the sparse tensor has no indices");
    Tensor indices;
    TRY(onnx_tensor(source, proto->indices, &indices));
    return scatter_values(&values, &indices, out_dense);
}

// ---- Declared types ----

static Dim read_dim(Graph *graph, const OnnxDimension *dim) {
    if (*dim->dim_param)
        return graph_symbol(graph, dim->dim_param);
    return PROTO_HAS(dim, dim_value) && dim->dim_value >= 0 ? dim->dim_value : DIM_UNKNOWN;
}

static Error *read_shape(Graph *graph, const OnnxShape *proto, Shape *out_shape) {
    TRY(shape_check_rank(proto->dim.count));
    Shape shape = {.rank = proto->dim.count};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = read_dim(graph, proto->dim.items[axis]);
    TRY(shape_check(&shape));
    *out_shape = shape;
    return NULL;
}

// Lists of anything but tensors are left without an item type.
static void read_list_type(const OnnxType *proto, Tensor *out_type) {
    bool is_optional = proto->optional_type != NULL;
    const OnnxType *item = is_optional ? proto->optional_type->elem_type : proto;
    bool is_sequence = item && item->sequence_type;
    item = is_sequence ? item->sequence_type->elem_type : item;
    const OnnxTensorType *tensor = item ? item->tensor_type : NULL;
    out_type->dtype = RABBET_LIST;
    out_type->list_kind = !is_sequence  ? LIST_OPTIONAL_TENSOR
                          : is_optional ? LIST_OPTIONAL_SEQUENCE
                                        : LIST_SEQUENCE;
    out_type->item_dtype = tensor ? onnx_dtype(tensor->elem_type) : RABBET_UNDEFINED;
    // Files declare an empty shape for items of any rank.
    int rank = tensor && tensor->shape ? tensor->shape->dim.count : 0;
    out_type->item_rank = rank > 0 && rank <= MAX_RANK ? rank : RANK_UNKNOWN;
}

Error *onnx_type(Graph *graph, const OnnxType *proto, Tensor *out_type) {
    *out_type = (Tensor){.shape = SHAPE_UNKNOWN};
    if (proto && (proto->sequence_type || proto->optional_type))
        read_list_type(proto, out_type);
    const OnnxTensorType *tensor = proto ? proto->tensor_type : NULL;
    if (!tensor || out_type->dtype == RABBET_LIST)
        return NULL;
    out_type->dtype = onnx_dtype(tensor->elem_type);
    return tensor->shape ? read_shape(graph, tensor->shape, &out_type->shape) : NULL;
}
