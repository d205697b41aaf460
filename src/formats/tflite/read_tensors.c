#include "formats/tflite/read_tensors.h"

#include <inttypes.h>

#include "formats/tflite/sparse.h"
#include "graph/constant.h"
#include "graph/convert.h"

Bytes tflite_stored_bytes(const TfliteModel *model, const TfliteTensor *tensor) {
    bool has_buffer = tensor->buffer > 0 && tensor->buffer < model->buffers.count;
    return has_buffer ? flat_bytes(model->buffers.items[tensor->buffer]->data) : (Bytes){0};
}

static Error *take_room(TensorSource *source, size_t bytes) {
    source->room -= (int64_t)bytes;
    if (source->room < 0)
        return error_unsupported("it needs %zu bytes, far more than the file holds", bytes);
    return NULL;
}

static Error *read_shape(const TfliteTensor *table, bool is_open, Shape *out_shape) {
    TRY(shape_check_rank(table->shape.count));
    is_open = is_open && table->shape_signature.count == table->shape.count;
    *out_shape = shape_of_rank((int)table->shape.count);
    for (int axis = 0; axis < out_shape->rank; axis++) {
        int64_t size = flat_int(table->shape, axis);
        if (size >= 0 && !(is_open && flat_int(table->shape_signature, axis) < 0))
            out_shape->dims[axis] = size;
    }
    return shape_check(out_shape);
}

static Error *read_type(const TensorSource *source, const TfliteTensor *table, Tensor *out_type) {
    REQUIRE(table->buffer == 0 || table->buffer < source->model->buffers.count,
            "it is in buffer %" PRId64 ", but the file has %d", table->buffer, source->model->buffers.count);
    if (table->external_buffer != 0)
        return error_unsupported("its data is in another file, which Rabbet does not read");
    if (table->compression_type != 0)
        return error_unsupported("its data is compressed, which Rabbet does not read");
    *out_type = (Tensor){.dtype = tflite_dtype(table->type)};
    if (out_type->dtype == RABBET_LIST) {
        const TfliteItemType *item =
            table->variant_tensors.count > 0 ? table->variant_tensors.items[0] : NULL;
        out_type->item_dtype = item ? tflite_dtype(item->type) : RABBET_UNDEFINED;
        out_type->item_rank = RANK_UNKNOWN;
        return NULL;
    }
    TRY(read_shape(table, true, &out_type->shape));
    if (table->shape.count == 0 && source->tells_ranks && !table->has_rank)
        out_type->shape = SHAPE_UNKNOWN;
    return NULL;
}

static Error *check_stored(const Tensor *tensor, Bytes stored) {
    REQUIRE(stored.size >= tensor_bytes(tensor), "%s %s needs %zu bytes, but its buffer has %zu",
            dtype_name(tensor->dtype), shape_text(&tensor->shape).text, tensor_bytes(tensor), stored.size);
    return NULL;
}

// ---- Quantization ----

// Some files name an axis that the tensor lacks.
static int find_axis(const Shape *shape, int64_t declared, int64_t count) {
    if (declared >= 0 && (declared < shape->rank || shape->rank == RANK_UNKNOWN))
        return (int)declared;
    int axis = MAX(shape->rank - 1, 0);
    while (axis > 0 && shape->dims[axis] != count)
        axis--;
    return axis;
}

static Quantization read_affine(Arena *arena, const TfliteQuantization *table, const Shape *shape) {
    int count = (int)table->scale.count;
    int64_t *zero_points = ARENA_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count && table->zero_point.count > 0; i++)
        zero_points[i] = flat_int(table->zero_point, i < table->zero_point.count ? i : 0);
    return (Quantization){{arena_copy(arena, table->scale.data, count * sizeof(float)), count},
                          {zero_points, count},
                          find_axis(shape, table->quantized_dimension, count)};
}

static Error *read_block_parameter(TensorSource *source, const TfliteSubgraph *subgraph, int64_t index,
                                   Arena *arena, const Value **out_value) {
    REQUIRE(index >= 0 && index < subgraph->tensors.count, "there is no tensor %" PRId64 " for its blocks",
            index);
    const TfliteTensor *table = subgraph->tensors.items[index];
    TfliteTensorRecord *record = ARENA_NEW(arena, TfliteTensorRecord);
    *record = (TfliteTensorRecord){.table = table, .stored = tflite_stored_bytes(source->model, table)};
    Value *value = ARENA_NEW(arena, Value);
    *value =
        (Value){table->name ? table->name : "", .record = record, .tensor.dtype = tflite_dtype(table->type)};
    TRY(read_shape(table, false, &value->tensor.shape));
    REQUIRE(shape_is_static(value_shape(value)) && dtype_in(value->tensor.dtype, DTYPES_ALL) &&
                record->stored.size > 0 && !tflite_blockwise(table),
            "the parameters of its blocks are not plain constants");
    TRY(check_stored(&value->tensor, record->stored));
    TRY(take_room(source, tensor_count(&value->tensor) * (sizeof(float) + sizeof(int64_t))));
    value->tensor.data = arena_copy(arena, record->stored.data, tensor_bytes(&value->tensor));
    *out_value = value;
    return NULL;
}

// Blocks lie along the last axis.
static Error *read_blocks(TensorSource *source, const TfliteSubgraph *subgraph, const Value *value,
                          TfliteTensorRecord *record) {
    Arena *arena = value->graph->arena;
    const TfliteBlockwise *table = tflite_blockwise(record->table);
    TRY(read_block_parameter(source, subgraph, table->scales, arena, &record->block_scales));
    if (table->zero_points != TFLITE_OMITTED)
        TRY(read_block_parameter(source, subgraph, table->zero_points, arena, &record->block_zero_points));
    int64_t size = table->block_size;
    for (int64_t axis = 0; axis < table->block_shape.count; axis++) {
        size = flat_int(table->block_shape, axis);
        if (size != 1 && axis + 1 < table->block_shape.count)
            return error_unsupported("its blocks span several axes");
    }
    REQUIRE(size > 0 && value_rank(value) > 0, "its blocks have no size");
    const Tensor *stored = &record->block_scales->tensor;
    int count = (int)tensor_count(stored);
    float *scales = ARENA_ARRAY(arena, float, count);
    int64_t *zero_points = ARENA_ARRAY(arena, int64_t, count);
    convert_elements(scales, RABBET_FLOAT32, stored->data, stored->dtype, count);
    if (record->block_zero_points) {
        stored = &record->block_zero_points->tensor;
        REQUIRE(tensor_count(stored) == count, "its blocks have not as many zero points as scales");
        convert_elements(zero_points, RABBET_INT64, stored->data, stored->dtype, count);
    }
    record->quantization =
        (Quantization){{scales, count}, {zero_points, count}, value_rank(value) - 1, (int)size};
    return NULL;
}

Error *tflite_describe_value(TensorSource *source, const TfliteSubgraph *subgraph, const TfliteTensor *table,
                             Value *value) {
    Arena *arena = value->graph->arena;
    TRY(read_type(source, table, &value->tensor));
    TfliteTensorRecord *record = ARENA_NEW(arena, TfliteTensorRecord);
    *record = (TfliteTensorRecord){.is_variable = table->is_variable,
                                   .table = table,
                                   .stored = tflite_stored_bytes(source->model, table)};
    value->record = record;
    if (tflite_blockwise(table))
        return read_blocks(source, subgraph, value, record);
    const TfliteQuantization *quantization = table->quantization;
    const FlatRecord *details = quantization ? quantization->details.table : NULL;
    if (details && details->schema && text_equal(details->schema->name, "MultiAxisQuantization"))
        return error_unsupported("it is quantized along several axes");
    if (!quantization || quantization->scale.count == 0)
        return NULL;
    TRY(take_room(source, quantization->scale.count * (sizeof(float) + sizeof(int64_t))));
    record->quantization = read_affine(arena, quantization, value_shape(value));
    return NULL;
}

// ---- Constants ----

static Error *imply_constant(TensorSource *source, const Value *described, const Tensor *type, Graph *graph,
                             Value **out_constant) {
    const TfliteTensorRecord *record = described->record;
    TRY(take_room(source, tensor_bytes(type)));
    Value *constant = *out_constant = constant_create(graph, type->dtype, type->shape);
    constant->name = described->name;
    const Quantization *quantization = tflite_quantization(described);
    // As in LiteRT, only 8-bit state starts at its zero point.
    bool starts_at_zero_point = record->is_variable && quantization && dtype_bits(type->dtype) == 8;
    memset(constant->tensor.data, starts_at_zero_point ? (uint8_t)quantization->zero_points.items[0] : 0,
           tensor_bytes(type));
    if (!record->table->sparsity || record->stored.size == 0)
        return NULL;
    return tflite_densify(record->table->sparsity, record->stored, &constant->tensor);
}

Error *tflite_fill_constant(TensorSource *source, const Value *described, Graph *graph,
                            Value **out_constant) {
    const TfliteTensorRecord *record = described->record;
    Tensor tensor = {.dtype =
                         described->tensor.dtype == RABBET_LIST ? RABBET_UNDEFINED : described->tensor.dtype};
    TRY(read_shape(record->table, false, &tensor.shape));
    REQUIRE(shape_is_static(&tensor.shape), "a constant cannot have the shape %s",
            shape_text(&tensor.shape).text);
    if (record->stored.size == 0 || record->table->sparsity) {
        TRY(imply_constant(source, described, &tensor, graph, out_constant));
    } else {
        TRY(check_stored(&tensor, record->stored));
        tensor.data = (void *)record->stored.data;
        tensor.is_mapped = source->is_mapped;
        *out_constant = constant_borrow(graph, described->name, &tensor);
    }
    (*out_constant)->record = record;
    return NULL;
}
