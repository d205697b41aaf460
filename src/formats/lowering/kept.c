#include "formats/lowering/kept.h"

// Declared sizes are often for one size of input only.
Error *lower_declared(Lowering *lowering) {
    for (int port = 0; port < lowering->node->output_count; port++) {
        const Value *declared = lowering->node->outputs[port];
        if (!declared)
            continue;
        lowering->outputs[port] = graph_add_value(lowering->builder->graph, "");
        lowering->outputs[port]->tensor = tensor_like(&declared->tensor, shape_of_rank(value_rank(declared)));
    }
    return NULL;
}

// Nothing else tells the types of an unknown op's outputs, so they are not inferred again.
static Error *infer_kept(const OpCall *call) {
    for (int port = 0; port < call->output_count; port++)
        *call->outputs[port] = kept_of(call->node)->types[port];
    return NULL;
}

const Kept *kept_of(const Node *node) {
    return node->op->infer == infer_kept ? node->op->detail : NULL;
}

static Kept *create_kept(Arena *arena, const Node *source) {
    Kept *kept = ARENA_NEW(arena, Kept);
    Op op = {"Kept", 0, VARIADIC, VARIADIC, .traits = OP_RANDOM, .infer = infer_kept, .detail = kept};
    *kept = (Kept){op, source, .types = ARENA_ARRAY(arena, Tensor, source->output_count)};
    return kept;
}

void build_kept(Builder *builder, const char *op_name, ValueList inputs, const Tensor *types,
                int output_count, Value **out_outputs) {
    Arena *arena = builder->graph->arena;
    Node source = {.name = "", .domain = "", .op_name = op_name, .output_count = output_count};
    Kept *kept = create_kept(arena, arena_copy(arena, &source, sizeof source));
    memcpy(kept->types, types, output_count * sizeof(Tensor));
    build_op(builder, &kept->op, NO_ATTRIBUTES, inputs, output_count, out_outputs);
}

static Kept *begin_kept(const Lowering *lowering) {
    Arena *arena = lowering->builder->graph->arena;
    int count = lowering->attributes.count;
    Attribute *attributes = ARENA_ARRAY(arena, Attribute, count);
    for (int i = 0; i < count; i++) {
        attributes[i] = attribute_copy(arena, &lowering->attributes.items[i]);
        // In a function, the record is the caller's attribute, which has another name.
        if (attributes[i].kind != ATTRIBUTE_OPAQUE)
            attributes[i].record = NULL;
    }
    Kept *kept = create_kept(arena, lowering->node);
    kept->opset = lowering->opset;
    kept->attributes = (AttributeList){attributes, count};
    return kept;
}

// The expansion is left for dead, once it has told the types.
Error *lower_keeping(Lowering *lowering, Error *(*lower)(Lowering *lowering)) {
    Kept *kept = begin_kept(lowering);
    ValueList inputs = {
        arena_copy(lowering->scratch, lowering->inputs.items, lowering->inputs.count * sizeof(Value *)),
        lowering->inputs.count};
    int count = lowering->output_count = lowering->node->output_count;
    while (count > 1 && !lowering->node->outputs[count - 1])
        lowering->output_count = --count;
    TRY(lower(lowering));
    bool is_constant = true;
    for (int port = 0; port < count; port++) {
        const Value *output = lowering->outputs[port];
        kept->types[port] =
            output ? tensor_like(&output->tensor, *value_shape(output)) : (Tensor){.shape = SHAPE_UNKNOWN};
        is_constant &= value_is_constant(output);
    }
    if (!is_constant)
        build_op(lowering->builder, &kept->op, NO_ATTRIBUTES, inputs, count, lowering->outputs);
    return NULL;
}
