#include "formats/engine/tensors.h"

#include <inttypes.h>

// ---- Writing ----

EngineTensor *engine_describe(Arena *arena, const Graph *graph, const Tensor *tensor) {
    EngineTensor *message = proto_create(arena, &engine_tensor_schema);
    message->dtype = tensor->dtype;
    message->lacks_rank = tensor->shape.rank == RANK_UNKNOWN;
    bool has_names = false;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Dim dim = tensor->shape.dims[axis];
        const char *name = graph ? graph_symbol_name(graph, dim) : NULL;
        has_names |= name != NULL;
        VECTOR_PUSH(arena, &message->dims, MAX(dim, -1));
        VECTOR_PUSH(arena, &message->dim_names, name ? name : "");
    }
    if (!has_names)
        message->dim_names.count = 0;
    if (tensor->dtype == RABBET_LIST) {
        message->item_dtype = tensor->item_dtype;
        message->list_kind = tensor->list_kind;
        message->item_rank = tensor->item_rank;
    }
    return message;
}

EngineTensor *engine_tensor_message(Arena *arena, const Tensor *tensor) {
    EngineTensor *message = engine_describe(arena, NULL, tensor);
    if (tensor->data)
        PROTO_SET(message, data, ((Bytes){tensor->data, tensor_bytes(tensor)}));
    return message;
}

void engine_add_attribute(Arena *arena, const Attribute *attribute, EngineAttributes *attributes) {
    AttributeKind kind = attribute->kind;
    if (!engine_kind_name(kind))
        return;
    EngineAttribute *message = proto_create(arena, &engine_attribute_schema);
    message->name = attribute->name;
    message->kind = engine_kind_name(kind);
    bool is_list = kind == ATTRIBUTE_INTS || kind == ATTRIBUTE_FLOATS || kind == ATTRIBUTE_STRINGS;
    for (int i = 0; i < (is_list ? attribute->count : 1); i++) {
        if (kind == ATTRIBUTE_INT || kind == ATTRIBUTE_INTS)
            VECTOR_PUSH(arena, &message->ints, is_list ? attribute->integers[i] : attribute->integer);
        else if (kind == ATTRIBUTE_FLOAT || kind == ATTRIBUTE_FLOATS)
            VECTOR_PUSH(arena, &message->floats, is_list ? attribute->reals[i] : attribute->real);
        else if (kind == ATTRIBUTE_STRING || kind == ATTRIBUTE_STRINGS)
            VECTOR_PUSH(arena, &message->strings, is_list ? attribute->strings[i] : attribute->string);
        else
            message->tensor = engine_tensor_message(arena, attribute->tensor);
    }
    VECTOR_PUSH(arena, attributes, message);
}

// ---- Reading ----

static Error *read_dtype(int64_t number, DTypeSet allowed, DType *out_dtype) {
    if (number < 0 || number > RABBET_LIST || !dtype_in((DType)number, allowed))
        return error_unsupported("Rabbet does not know the element type %" PRId64, number);
    *out_dtype = (DType)number;
    return NULL;
}

static Error *read_list_type(const EngineTensor *message, Tensor *type) {
    TRY(read_dtype(message->item_dtype, DTYPES_ALL | DTYPE(UNDEFINED), &type->item_dtype));
    REQUIRE(message->list_kind >= LIST_SEQUENCE && message->list_kind <= LIST_OPTIONAL_TENSOR &&
                message->item_rank >= RANK_OF_NO_ITEMS && message->item_rank <= MAX_RANK,
            "a list has the kind %" PRId64 " and items of the rank %" PRId64, message->list_kind,
            message->item_rank);
    type->list_kind = (ListKind)message->list_kind;
    type->item_rank = (int)message->item_rank;
    return NULL;
}

Error *engine_read_type(Graph *graph, const EngineTensor *message, Tensor *out_type) {
    TRY(shape_check_rank(message->dims.count));
    Tensor type = {.shape = shape_of_rank(message->lacks_rank ? RANK_UNKNOWN : message->dims.count)};
    TRY(read_dtype(message->dtype, DTYPES_ALL | DTYPE(LIST), &type.dtype));
    if (type.dtype == RABBET_LIST)
        TRY(read_list_type(message, &type));
    for (int axis = 0; axis < type.shape.rank; axis++) {
        const char *name = axis < message->dim_names.count ? message->dim_names.items[axis] : "";
        if (message->dims.items[axis] >= 0)
            type.shape.dims[axis] = message->dims.items[axis];
        else if (*name)
            type.shape.dims[axis] = graph_symbol(graph, name);
    }
    TRY(shape_check(&type.shape));
    *out_type = type;
    return NULL;
}

Error *engine_set_data(Tensor *tensor, Bytes data) {
    REQUIRE(tensor->dtype != RABBET_LIST && shape_is_static(&tensor->shape),
            "a constant is a list, or has an open shape");
    REQUIRE(data.size == tensor_bytes(tensor), "a constant of %s%s needs %zu bytes, but has %zu",
            dtype_name(tensor->dtype), shape_text(&tensor->shape).text, tensor_bytes(tensor), data.size);
    tensor->data = data.size > 0 ? (void *)data.data : "";
    return NULL;
}

Error *engine_read_tensor(Graph *graph, const EngineTensor *message, Tensor *out_tensor) {
    TRY(engine_read_type(graph, message, out_tensor));
    TRY(engine_set_data(out_tensor, message->data));
    out_tensor->data = arena_copy(graph->arena, out_tensor->data, message->data.size);
    return NULL;
}

// Only an attribute called `type` may be a tensor without elements, whose dimensions have no symbols.
static Error *read_tensor_attribute(Graph *graph, const EngineAttribute *message, Tensor *out_tensor) {
    REQUIRE(message->tensor && message->tensor->dim_names.count == 0, "its tensor is missing or malformed");
    return text_equal(message->name, "type") && !PROTO_HAS(message->tensor, data)
               ? engine_read_type(graph, message->tensor, out_tensor)
               : engine_read_tensor(graph, message->tensor, out_tensor);
}

static Error *read_attribute(const EngineAttribute *message, Node *node) {
    int kind = ATTRIBUTE_INT;
    while (engine_kind_name(kind) && !text_equal(engine_kind_name(kind), message->kind))
        kind++;
    Attribute attribute = {message->name, kind};
    Tensor tensor;
    switch (kind) {
    case ATTRIBUTE_INT:
        attribute.integer = message->ints.count > 0 ? message->ints.items[0] : 0;
        break;
    case ATTRIBUTE_FLOAT:
        attribute.real = message->floats.count > 0 ? message->floats.items[0] : 0;
        break;
    case ATTRIBUTE_STRING:
        attribute.string = message->strings.count > 0 ? message->strings.items[0] : "";
        break;
    case ATTRIBUTE_TENSOR:
        TRY(read_tensor_attribute(node->graph, message, &tensor));
        attribute.tensor = &tensor;
        break;
    case ATTRIBUTE_INTS:
        attribute = ints_attribute(message->name, (Ints){message->ints.items, message->ints.count});
        break;
    case ATTRIBUTE_FLOATS:
        attribute = floats_attribute(message->name, (Floats){message->floats.items, message->floats.count});
        break;
    case ATTRIBUTE_STRINGS:
        attribute.strings = message->strings.items;
        attribute.count = message->strings.count;
        break;
    default:
        return error_unsupported("Rabbet does not know its kind, '%s'", message->kind);
    }
    node_set_attribute(node, attribute);
    return NULL;
}

Error *engine_read_attributes(const EngineAttributes *messages, Node *node) {
    for (int i = 0; i < messages->count; i++)
        TRY(error_context(read_attribute(messages->items[i], node), "attribute '%s'",
                          messages->items[i]->name));
    return NULL;
}
