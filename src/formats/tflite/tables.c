#include "formats/tflite/tables.h"

#include "formats/tflite/records.h"
#include "formats/tflite/state.h"
#include "formats/tflite/write_options.h"
#include "graph/convert.h"

// These name tensors or operators by number.
static const char *const fragile_metadata[] = {
    "OfflineMemoryAllocation",    "ONE_op_table", "ONE_source_table", "debug_metadata",
    "model_control_dependencies",
};

typedef struct Maker {
    Arena *arena;
    const Model *model;
    const TfliteModelRecord *record;
    TfliteVariant variant;
    TfliteModel *tables;
    Map codes;     // their indices, by op and version
    Map subgraphs; // their indices, by graph
} Maker;

typedef struct Sheet {
    TfliteSubgraph *table;
    int64_t *numbers; // by value: its tensor's index, plus one
} Sheet;

static int64_t *boxed(Arena *arena, int64_t number) {
    return arena_copy(arena, &number, sizeof number);
}

static int64_t add_buffer(Maker *maker, Bytes bytes) {
    if (bytes.size == 0 && maker->tables->buffers.count > 0)
        return 0;
    TfliteBuffer *buffer = flat_create(maker->arena, &tflite_buffer_schema);
    buffer->data = flat_array_of(bytes);
    VECTOR_PUSH(maker->arena, &maker->tables->buffers, buffer);
    return maker->tables->buffers.count - 1;
}

// ---- Tensors ----

// An open dimension has the size that the file gave it, or else 1.
static Error *write_shape(const Maker *maker, const Value *value, TfliteTensor *table) {
    const Shape *shape = value_shape(value);
    bool is_stale = maker->model->has_stale_shapes && value->producer && !value_is_output(value);
    int rank = MAX(shape->rank, 0);
    int64_t sizes[MAX_RANK];
    int64_t signature[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        Dim dim = shape->dims[axis];
        if (dim > INT32_MAX)
            return error_unsupported("the shape %s is too large", shape_text(shape).text);
        sizes[axis] = dim_is_known(dim) ? dim : table->shape.count == rank ? flat_int(table->shape, axis) : 1;
        signature[axis] = dim_is_known(dim) && !is_stale ? dim : -1;
    }
    table->has_rank = shape->rank != RANK_UNKNOWN;
    table->shape = flat_pack(maker->arena, FLAT_INT32, sizes, rank);
    bool is_open = rank > 0 && (is_stale || !shape_is_static(shape));
    table->shape_signature = is_open ? flat_pack(maker->arena, FLAT_INT32, signature, rank) : (FlatArray){0};
    return NULL;
}

static Error *add_tensor(Maker *maker, Sheet *sheet, const Value *value, int64_t *out_index);

static const Value *block_parameter(Arena *arena, const Value *owner, const char *role, Tensor tensor) {
    Value parameter = {arena_format(arena, "%s/%s", owner->name, role), .tensor = tensor};
    return arena_copy(arena, &parameter, sizeof parameter);
}

// LiteRT wants scales in float16, and no zero points.
static void make_block_parameters(Arena *arena, const Value *value, TfliteTensorRecord *record) {
    const Quantization *quantization = &record->quantization;
    int count = quantization->scales.count;
    Tensor scales = {RABBET_FLOAT16, .shape = SHAPE(count), .data = ARENA_ARRAY(arena, uint16_t, count)};
    convert_elements(scales.data, scales.dtype, quantization->scales.items, RABBET_FLOAT32, count);
    record->block_scales = block_parameter(arena, value, "scales", scales);
    Tensor zero_points = {RABBET_INT32, .shape = SHAPE(count), .data = ARENA_ARRAY(arena, int32_t, count)};
    convert_elements(zero_points.data, zero_points.dtype, quantization->zero_points.items, RABBET_INT64,
                     count);
    for (int i = 0; i < count && !record->block_zero_points; i++) {
        if (quantization->zero_points.items[i] != 0)
            record->block_zero_points = block_parameter(arena, value, "zero_points", zero_points);
    }
}

static Error *write_blocks(Maker *maker, Sheet *sheet, const Value *value, TfliteQuantization *table) {
    TfliteTensorRecord record = *(const TfliteTensorRecord *)value->record;
    if (record.quantization.axis != value_rank(value) - 1)
        return error_unsupported("it is quantized in blocks that do not lie along its last axis");
    if (!record.block_scales)
        make_block_parameters(maker->arena, value, &record);
    TfliteBlockwise *blocks = flat_create(maker->arena, tflite_blockwise_schema(maker->variant));
    table->details = (FlatUnion){tflite_blockwise_tag(maker->variant), blocks};
    blocks->block_size = record.quantization.block_size;
    blocks->zero_points = TFLITE_OMITTED;
    TRY(add_tensor(maker, sheet, record.block_scales, &blocks->scales));
    return record.block_zero_points ? add_tensor(maker, sheet, record.block_zero_points, &blocks->zero_points)
                                    : NULL;
}

static Error *write_quantization(Maker *maker, Sheet *sheet, const Value *value, TfliteTensor *tensor) {
    const Quantization *quantization = tflite_quantization(value);
    if (!quantization || (tensor->quantization && quantization->block_size <= 0))
        return NULL;
    TfliteQuantization *table = tensor->quantization = flat_create(maker->arena, &tflite_quantization_schema);
    if (quantization->block_size > 0)
        return write_blocks(maker, sheet, value, table);
    table->scale = (FlatArray){quantization->scales.items, quantization->scales.count, FLAT_FLOAT};
    table->zero_point =
        (FlatArray){quantization->zero_points.items, quantization->zero_points.count, FLAT_INT64};
    table->quantized_dimension = quantization->scales.count > 1 ? quantization->axis : 0;
    return NULL;
}

static Error *write_type(const Maker *maker, const Tensor *type, bool was_read, TfliteTensor *table) {
    if (was_read && type->dtype == RABBET_UNDEFINED)
        return NULL;
    // Whether the variant has the type is asked later, of all tensors at once.
    table->type = tflite_type_of(type->dtype);
    if (table->type == TFLITE_NO_TYPE)
        return error_unsupported("the format has no type %s", dtype_name(type->dtype));
    if (type->dtype == RABBET_LIST && !was_read && type->item_dtype != RABBET_UNDEFINED) {
        TfliteItemType *item = flat_create(maker->arena, &tflite_item_type_schema);
        item->type = tflite_type_of(type->item_dtype);
        VECTOR_PUSH(maker->arena, &table->variant_tensors, item);
    }
    return NULL;
}

// State has no data in the file, and sparse weights and strings stay as they were stored.
static Bytes bytes_to_store(const Value *value, const TfliteTensor *table) {
    const TfliteTensorRecord *record = value->record;
    if (!value_is_constant(value))
        return (Bytes){0};
    if (record && (record->is_variable || table->sparsity || dtype_bits(value->tensor.dtype) == 0))
        return record->stored;
    return (Bytes){value->tensor.data, tensor_bytes(&value->tensor)};
}

static Error *add_tensor(Maker *maker, Sheet *sheet, const Value *value, int64_t *out_index) {
    const TfliteTensorRecord *record = value->record;
    const TfliteTensor *original = record ? record->table : NULL;
    TfliteTensor *table = original ? arena_copy(maker->arena, original, sizeof *original)
                                   : flat_create(maker->arena, &tflite_tensor_schema);
    *out_index = sheet->table->tensors.count;
    VECTOR_PUSH(maker->arena, &sheet->table->tensors, table);
    table->name = value->name;
    table->is_variable = tflite_is_variable(value);
    table->sparsity = value_is_constant(value) ? table->sparsity : NULL;
    table->buffer = add_buffer(maker, bytes_to_store(value, table));
    TRY(write_type(maker, &value->tensor, original != NULL, table));
    TRY(write_shape(maker, value, table));
    return write_quantization(maker, sheet, value, table);
}

// Each value is numbered when it is first met, and never again.
static Error *number_values(Maker *maker, Sheet *sheet, ValueList values, FlatArray *out_indices) {
    int64_t *indices = ARENA_ARRAY(maker->arena, int64_t, values.count);
    for (int i = 0; i < values.count; i++) {
        const Value *value = values.items[i];
        if (value && sheet->numbers[value->index] == 0) {
            TRY(error_context(add_tensor(maker, sheet, value, &indices[i]), "tensor '%s'", value->name));
            sheet->numbers[value->index] = indices[i] + 1;
        }
        indices[i] = value ? sheet->numbers[value->index] - 1 : TFLITE_OMITTED;
    }
    *out_indices = flat_pack(maker->arena, FLAT_INT32, indices, values.count);
    return NULL;
}

// ---- Operators ----

static int64_t add_code(Maker *maker, int64_t number, const char *custom_code, int64_t version) {
    const char *key =
        arena_format(maker->arena, "%d %d %s", (int)number, (int)version, custom_code ? custom_code : "");
    const int64_t *known = map_get(&maker->codes, key);
    if (known)
        return *known;
    TfliteOperatorCode code = {&tflite_operator_code_schema, MIN(number, TFLITE_CODE_EXTENDED), custom_code,
                               version, number};
    map_put(maker->arena, &maker->codes, key, boxed(maker->arena, maker->tables->operator_codes.count));
    VECTOR_PUSH(maker->arena, &maker->tables->operator_codes, arena_copy(maker->arena, &code, sizeof code));
    return maker->tables->operator_codes.count - 1;
}

static Error *add_subgraph(Maker *maker, const Graph *graph, int64_t *out_index);

static Error *write_op(Maker *maker, const Node *node, bool was_read, TfliteOperator *table) {
    bool is_custom = text_equal(node->domain, CUSTOM_DOMAIN);
    const TfliteOp *op = tflite_op_named(is_custom ? "CUSTOM" : node->op_name);
    if (was_read) {
        const TfliteOperatorCode *code = maker->record->table->operator_codes.items[table->opcode_index];
        table->opcode_index = add_code(maker, tflite_builtin_code(code), code->custom_code, code->version);
    } else if (op) {
        table->opcode_index =
            add_code(maker, op->code, is_custom ? node->op_name : NULL, tflite_op_version(node, op));
    } else {
        return error_internal("there is no such op");
    }
    if (was_read && node->regions.count == 0)
        return NULL;
    if (!op)
        return error_unsupported("an unknown op that has subgraphs can only be written with its whole model");
    int64_t *subgraphs = ARENA_ARRAY(maker->arena, int64_t, node->regions.count);
    for (int i = 0; i < node->regions.count; i++)
        TRY(add_subgraph(maker, node->regions.items[i], &subgraphs[i]));
    tflite_write_options(maker->arena, node, op, subgraphs, table);
    if (is_custom && !table->custom_options.data)
        table->custom_options = flat_array_of(tflite_write_custom_options(maker->arena, node));
    return NULL;
}

static Error *add_operator(Maker *maker, Sheet *sheet, const Node *node) {
    static const TfliteNodeRecord no_record;
    const TfliteNodeRecord *record = node->record ? node->record : &no_record;
    bool was_read = record->table && maker->record->table;
    TfliteOperator *table = was_read ? arena_copy(maker->arena, record->table, sizeof *table)
                                     : flat_create(maker->arena, &tflite_operator_schema);
    VECTOR_PUSH(maker->arena, &sheet->table->operators, table);
    table->debug_metadata_index = -1;
    table->custom_options = flat_array_of(record->custom_options);
    TRY(number_values(maker, sheet, node_inputs(node), &table->inputs));
    TRY(number_values(maker, sheet, (ValueList){node->outputs, node->output_count}, &table->outputs));
    int64_t *indices = ARENA_ARRAY(maker->arena, int64_t, record->intermediate_count);
    for (int i = 0; i < record->intermediate_count; i++) {
        indices[i] = TFLITE_OMITTED;
        if (record->intermediates[i])
            TRY(add_tensor(maker, sheet, record->intermediates[i], &indices[i]));
    }
    if (record->intermediate_count > 0)
        table->intermediates = flat_pack(maker->arena, FLAT_INT32, indices, record->intermediate_count);
    return write_op(maker, node, was_read, table);
}

// ---- Subgraphs ----

// Whatever uses a resource needs what initializes it, even in a part or a cut that has lost that.
static Error *add_operators(Maker *maker, Sheet *sheet, const Graph *graph) {
    NodeVector initializers = graph == maker->model->graph ? maker->record->initializers : (NodeVector){0};
    for (int i = 0; i < initializers.count && tflite_has_resources(graph); i++)
        TRY(add_operator(maker, sheet, initializers.items[i]));
    FOR_EACH_NODE (node, graph) {
        if (initializers.count == 0 || !tflite_is_initializer(node))
            TRY(node_error(node, add_operator(maker, sheet, node)));
    }
    return NULL;
}

static Error *add_subgraph(Maker *maker, const Graph *graph, int64_t *out_index) {
    Arena *arena = maker->arena;
    const int64_t *known = map_get_address(&maker->subgraphs, graph);
    *out_index = known ? *known : maker->tables->subgraphs.count;
    if (known)
        return NULL;
    map_put_address(arena, &maker->subgraphs, graph, boxed(arena, *out_index));
    Sheet sheet = {flat_create(arena, &tflite_subgraph_schema),
                   ARENA_ARRAY(arena, int64_t, graph->value_count)};
    TfliteSubgraph *table = sheet.table;
    VECTOR_PUSH(arena, &maker->tables->subgraphs, table);
    table->name = *graph->name || *out_index > 0 ? graph->name : "main";
    // LiteRT wants these lists even if they are empty.
    table->tensors.items = ARENA_ARRAY(arena, TfliteTensor *, 0);
    table->operators.items = ARENA_ARRAY(arena, TfliteOperator *, 0);
    TRY(number_values(maker, &sheet, (ValueList){graph->inputs.items, graph->inputs.count}, &table->inputs));
    // The outputs come before the nodes, since they may be copies that know their types better.
    Value **outputs = ARENA_ARRAY(arena, Value *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i] = graph->outputs.items[i].value;
    TRY(number_values(maker, &sheet, (ValueList){outputs, graph->outputs.count}, &table->outputs));
    return add_operators(maker, &sheet, graph);
}

// ---- The model ----

static void add_to_signature(Arena *arena, const char *key, int64_t index, Map *keys,
                             TfliteTensorMaps *maps) {
    if (map_get(keys, key))
        return;
    TfliteTensorMap map = {&tflite_tensor_map_schema, key, index};
    map_put(arena, keys, key, maps);
    VECTOR_PUSH(arena, maps, arena_copy(arena, &map, sizeof map));
}

static void add_signature(Maker *maker) {
    Arena *arena = maker->arena;
    const Graph *graph = maker->model->graph;
    const TfliteSubgraph *subgraph = maker->tables->subgraphs.items[0];
    TfliteSignature *signature = flat_create(arena, &tflite_signature_schema);
    signature->signature_key =
        maker->record->signature ? maker->record->signature->signature_key : DEFAULT_SIGNATURE;
    signature->inputs.items = ARENA_ARRAY(arena, TfliteTensorMap *, 0);
    signature->outputs.items = ARENA_ARRAY(arena, TfliteTensorMap *, 0);
    Map input_keys = {0};
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        add_to_signature(arena, input->alias ? input->alias : input->name, flat_int(subgraph->inputs, i),
                         &input_keys, &signature->inputs);
    }
    Map output_keys = {0};
    for (int i = 0; i < graph->outputs.count; i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        add_to_signature(arena, output->value->alias ? output->value->alias : output->name,
                         flat_int(subgraph->outputs, i), &output_keys, &signature->outputs);
    }
    VECTOR_PUSH(arena, &maker->tables->signature_defs, signature);
}

static void keep_metadata(Maker *maker, const TfliteModel *original) {
    for (int index = 0; index < original->metadata.count; index++) {
        TfliteMetadata entry = *original->metadata.items[index];
        bool holds = entry.name && entry.buffer < original->buffers.count &&
                     (maker->record->has_same_ends || !text_equal(entry.name, "TFLITE_METADATA"));
        for (int i = 0; i < COUNT_OF(fragile_metadata) && holds; i++)
            holds = !text_equal(entry.name, fragile_metadata[i]);
        if (!holds)
            continue;
        entry.buffer = add_buffer(maker, flat_bytes(original->buffers.items[entry.buffer]->data));
        VECTOR_PUSH(maker->arena, &maker->tables->metadata, arena_copy(maker->arena, &entry, sizeof entry));
    }
}

Error *tflite_make_tables(const Model *model, TfliteVariant variant, Arena *arena,
                          const TfliteModel **out_tables) {
    const TfliteModelRecord *record = model->record ? model->record : tflite_empty_record(arena);
    Maker maker = {arena, model, record, variant, flat_create(arena, &tflite_model_schema)};
    *out_tables = maker.tables;
    maker.tables->version = tflite_file_version(variant);
    maker.tables->description = record->table ? record->table->description : "Converted by Rabbet.";
    maker.tables->operator_codes.items = ARENA_ARRAY(arena, TfliteOperatorCode *, 0);
    add_buffer(&maker, (Bytes){0});
    int64_t index = 0;
    TRY(add_subgraph(&maker, model->graph, &index));
    if (record->signature || !record->table)
        add_signature(&maker);
    if (record->table)
        keep_metadata(&maker, record->table);
    return NULL;
}
