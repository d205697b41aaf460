#include "formats/onnx/messages.h"

#include "formats/onnx/read.h"
#include "graph/cut.h"

typedef struct Composer {
    Arena *arena;
    const Model *model;
} Composer;

// A copy of the record that may be changed, or else an empty message.
static void *begin(const Composer *composer, const ProtoSchema *schema, const void *record) {
    return record ? arena_copy(composer->arena, record, schema->size) : proto_create(composer->arena, schema);
}

static OnnxValueRecord record_of(const Value *value) {
    return value && value->record ? *(const OnnxValueRecord *)value->record : (OnnxValueRecord){0};
}

// ---- Types ----

static const OnnxShape *shape_message(const Composer *composer, const Value *value,
                                      const OnnxShape *declared) {
    OnnxShape *shape = begin(composer, &onnx_shape_schema, NULL);
    bool is_declared = declared && declared->dim.count == value_rank(value);
    for (int axis = 0; axis < value_rank(value); axis++) {
        Dim size = value_shape(value)->dims[axis];
        const char *name = graph_symbol_name(value->graph, size);
        OnnxDimension *dim =
            begin(composer, &onnx_dimension_schema, is_declared ? declared->dim.items[axis] : NULL);
        PROTO_CLEAR(dim, dim_value);
        PROTO_CLEAR(dim, dim_param);
        if (dim_is_known(size))
            PROTO_SET(dim, dim_value, size);
        else if (name)
            dim->dim_param = name;
        VECTOR_PUSH(composer->arena, &shape->dim, dim);
    }
    return shape;
}

// The graph knows less of a sequence, an optional or a map than its declaration does.
static const OnnxType *without_shapes(const Composer *composer, const OnnxType *declared) {
    ProtoMessages tensor_types = {0};
    const OnnxType *type = proto_clone(composer->arena, declared, &onnx_tensor_type_schema, &tensor_types);
    for (int i = 0; i < tensor_types.count; i++)
        ((OnnxTensorType *)tensor_types.items[i])->shape = NULL;
    return type;
}

static const OnnxType *list_of(Arena *arena, const OnnxType *item, bool is_optional) {
    OnnxListType *list = proto_create(arena, &onnx_list_type_schema);
    list->elem_type = item;
    OnnxType *type = proto_create(arena, &onnx_type_schema);
    *(is_optional ? &type->optional_type : &type->sequence_type) = list;
    return type;
}

const OnnxType *onnx_shapeless_type(Arena *arena, const Tensor *tensor) {
    OnnxTensorType *elements = proto_create(arena, &onnx_tensor_type_schema);
    elements->elem_type = tensor->dtype == RABBET_LIST ? tensor->item_dtype : tensor->dtype;
    OnnxType *item = proto_create(arena, &onnx_type_schema);
    item->tensor_type = elements;
    const OnnxType *type = tensor_is_sequence(tensor) ? list_of(arena, item, false) : item;
    return tensor_is_optional(tensor) ? list_of(arena, type, true) : type;
}

static const OnnxType *type_message(const Composer *composer, const Value *value, bool may_be_stale) {
    const OnnxValueInfo *info = record_of(value).info;
    const OnnxType *declared = info ? info->type : NULL;
    bool is_stale = may_be_stale && composer->model->has_stale_shapes;
    DType dtype = value->tensor.dtype;
    if (declared && (dtype == RABBET_UNDEFINED || dtype == RABBET_LIST || declared->map_type))
        return is_stale ? without_shapes(composer, declared) : declared;
    if (dtype == RABBET_LIST)
        return onnx_shapeless_type(composer->arena, &value->tensor);
    if (dtype == RABBET_UNDEFINED)
        return NULL;
    OnnxType *type = begin(composer, &onnx_type_schema, declared && declared->tensor_type ? declared : NULL);
    OnnxTensorType *tensor = begin(composer, &onnx_tensor_type_schema, type->tensor_type);
    tensor->elem_type = dtype;
    tensor->shape =
        is_stale || value_rank(value) == RANK_UNKNOWN ? NULL : shape_message(composer, value, tensor->shape);
    type->tensor_type = tensor;
    return type;
}

static const OnnxValueInfo *declaration(const Composer *composer, const char *name, const Value *value,
                                        bool may_be_stale) {
    OnnxValueInfo *info = begin(composer, &onnx_value_info_schema, record_of(value).info);
    info->name = name;
    info->type = type_message(composer, value, may_be_stale);
    return info;
}

// ---- Nodes ----

static const OnnxTensor *tensor_message(const Composer *composer, const char *name, const Tensor *tensor) {
    OnnxTensor *proto = begin(composer, &onnx_tensor_schema, NULL);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        VECTOR_PUSH(composer->arena, &proto->dims, tensor->shape.dims[axis]);
    proto->data_type = tensor->dtype;
    proto->name = name;
    PROTO_SET(proto, raw_data, ((Bytes){tensor->data, tensor_bytes(tensor)}));
    return proto;
}

static const OnnxGraph *graph_message(const Composer *composer, const Graph *graph, const Node *owner);

static void fill_attribute(const Composer *composer, const Attribute *attribute, OnnxAttribute *proto) {
    static const OnnxAttributeType types[] = {
        [ATTRIBUTE_INT] = ONNX_INT,         [ATTRIBUTE_FLOAT] = ONNX_FLOAT,  [ATTRIBUTE_STRING] = ONNX_STRING,
        [ATTRIBUTE_TENSOR] = ONNX_TENSOR,   [ATTRIBUTE_INTS] = ONNX_INTS,    [ATTRIBUTE_FLOATS] = ONNX_FLOATS,
        [ATTRIBUTE_STRINGS] = ONNX_STRINGS, [ATTRIBUTE_REGION] = ONNX_GRAPH,
    };
    proto->name = attribute->name;
    proto->type = types[attribute->kind];
    if (attribute->kind == ATTRIBUTE_INT)
        PROTO_SET(proto, i, attribute->integer);
    if (attribute->kind == ATTRIBUTE_FLOAT)
        PROTO_SET(proto, f, attribute->real);
    if (attribute->kind == ATTRIBUTE_STRING)
        PROTO_SET(proto, s, text_bytes(attribute->string));
    if (attribute->kind == ATTRIBUTE_TENSOR)
        proto->t = tensor_message(composer, "", attribute->tensor);
    for (int i = 0; i < attribute->count; i++) {
        if (attribute->kind == ATTRIBUTE_INTS)
            VECTOR_PUSH(composer->arena, &proto->ints, attribute->integers[i]);
        if (attribute->kind == ATTRIBUTE_FLOATS)
            VECTOR_PUSH(composer->arena, &proto->floats, attribute->reals[i]);
        if (attribute->kind == ATTRIBUTE_STRINGS)
            VECTOR_PUSH(composer->arena, &proto->strings, text_bytes(attribute->strings[i]));
    }
}

static const OnnxAttribute *attribute_message(const Composer *composer, const Node *node,
                                              const Attribute *attribute) {
    OnnxAttribute *proto = begin(composer, &onnx_attribute_schema, attribute->record);
    if (!attribute->record)
        fill_attribute(composer, attribute, proto);
    if (attribute->kind == ATTRIBUTE_REGION)
        proto->g = graph_message(composer, node->regions.items[attribute->integer], node);
    return proto;
}

static const char *name_of(const Value *value) {
    return value ? value->name : "";
}

// A cut takes the name from an output that it makes an input, but the node may need to have that output.
static const char *output_name(const Composer *composer, const Node *node, int port) {
    const Value *output = node->outputs[port];
    const OnnxNode *record = node->record;
    if (!output || *output->name || !record)
        return name_of(output);
    return arena_format(composer->arena, "%s (before the cut)", record->output.items[port]);
}

static const OnnxNode *node_message(const Composer *composer, const Node *node) {
    OnnxNode *proto = begin(composer, &onnx_node_schema, node->record);
    if (!node->record) {
        proto->op_type = node->op_name;
        proto->domain = node->domain;
    }
    proto->name = node->name;
    PROTO_CLEAR(proto, input);
    PROTO_CLEAR(proto, output);
    PROTO_CLEAR(proto, attribute);
    for (int slot = 0; slot < node->input_count - node->capture_count; slot++)
        VECTOR_PUSH(composer->arena, &proto->input, name_of(node->inputs[slot]));
    for (int port = 0; port < node->output_count; port++)
        VECTOR_PUSH(composer->arena, &proto->output, output_name(composer, node, port));
    for (int i = 0; i < node->attributes.count; i++)
        VECTOR_PUSH(composer->arena, &proto->attribute,
                    attribute_message(composer, node, &node->attributes.items[i]));
    return proto;
}

// ---- Graphs ----

static void add_constant(const Composer *composer, const Value *constant, OnnxGraph *proto) {
    OnnxValueRecord record = record_of(constant);
    if (record.sparse_initializer)
        VECTOR_PUSH(composer->arena, &proto->sparse_initializer, record.sparse_initializer);
    else if (record.initializer)
        VECTOR_PUSH(composer->arena, &proto->initializer, record.initializer);
    else
        VECTOR_PUSH(composer->arena, &proto->initializer,
                    tensor_message(composer, constant->name, &constant->tensor));
    if (record.info)
        VECTOR_PUSH(composer->arena, &proto->input, record.info);
}

// What the file says of the values that are still there.
static void add_notes(const Composer *composer, const Graph *graph, OnnxGraph *proto) {
    const OnnxGraph *record = graph->record;
    Map values = {0};
    ValueVector named = graph_named_values(graph, composer->arena);
    for (int i = 0; i < named.count; i++)
        map_put(composer->arena, &values, named.items[i]->name, named.items[i]);
    for (int i = 0; i < record->value_info.count; i++) {
        const OnnxValueInfo *info = record->value_info.items[i];
        const Value *value = map_get(&values, info->name);
        if (value && value->producer && record_of(value).info == info && !value_is_output(value))
            VECTOR_PUSH(composer->arena, &proto->value_info, declaration(composer, info->name, value, true));
        else if (value_is_constant(value) && value->record)
            VECTOR_PUSH(composer->arena, &proto->value_info, info);
    }
    for (int i = 0; i < record->quantization_annotation.count; i++) {
        const OnnxAnnotation *annotation = record->quantization_annotation.items[i];
        bool is_whole = map_get(&values, annotation->tensor_name) != NULL;
        for (int j = 0; j < annotation->quant_parameter_tensor_names.count; j++) {
            Bytes name = annotation->quant_parameter_tensor_names.items[j]->value;
            is_whole &= name.size > 0 && map_get(&values, arena_text(composer->arena, name.data, name.size));
        }
        if (is_whole)
            VECTOR_PUSH(composer->arena, &proto->quantization_annotation, annotation);
    }
}

// `owner` is the node of which the graph is a region, if it is one.
static const OnnxGraph *graph_message(const Composer *composer, const Graph *graph, const Node *owner) {
    Arena *arena = composer->arena;
    OnnxGraph *proto = begin(composer, &onnx_graph_schema, graph->record);
    void *const lists[] = {&proto->node,   &proto->initializer, &proto->sparse_initializer,     &proto->input,
                           &proto->output, &proto->value_info,  &proto->quantization_annotation};
    for (int i = 0; i < COUNT_OF(lists); i++)
        proto_mark(&proto->header, lists[i], false);
    proto->name = *graph->name ? graph->name : "graph";
    for (int i = 0; i < graph->inputs.count - (owner ? owner->capture_count : 0); i++) {
        const Value *input = graph->inputs.items[i];
        VECTOR_PUSH(arena, &proto->input, declaration(composer, input->name, input, owner != NULL));
    }
    for (int i = 0; i < graph->constants.count; i++)
        add_constant(composer, graph->constants.items[i], proto);
    // An input that has an initializer need not be given, so a first run can leave out the state.
    for (int i = 0; i < graph->initial_state.count; i++) {
        const char *name = graph->inputs.items[graph_visible_input_count(graph) + i]->name;
        VECTOR_PUSH(arena, &proto->initializer,
                    tensor_message(composer, name, &graph->initial_state.items[i]));
    }
    FOR_EACH_NODE (node, graph)
        VECTOR_PUSH(arena, &proto->node, node_message(composer, node));
    for (int i = 0; i < graph->outputs.count; i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        VECTOR_PUSH(arena, &proto->output, declaration(composer, output->name, output->value, owner != NULL));
    }
    if (graph->record)
        add_notes(composer, graph, proto);
    return proto;
}

const OnnxModel *onnx_model_message(const Model *model, Arena *arena) {
    Composer composer = {arena, model};
    const OnnxModelRecord *record = model->record;
    OnnxModel *proto = begin(&composer, &onnx_model_schema, record->proto);
    proto->graph = graph_message(&composer, model->graph, NULL);
    // It is bound to the graph as that was.
    PROTO_CLEAR(proto, training_info);
    return proto;
}
