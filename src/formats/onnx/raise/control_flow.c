// If, Loop and optionals.
#include "ops/control_flow.h"

#include "formats/lowering/regions.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/raise/raising.h"

Value *region_capture_one(Node *node, Value *outer, const Graph *region) {
    node_set_inputs(node, values_joined(node->graph->arena, node_inputs(node), VALUES(outer)));
    node->capture_count++;
    for (int i = 0; i < node->regions.count; i++)
        graph_add_input(node->regions.items[i], "", &outer->tensor);
    return region->inputs.items[region->inputs.count - 1];
}

// ONNX has no op that fails, so this reads past the end of a list. The index comes from a value that is not
// known before the run, or runtimes would fail as they fold constants.
static Value *build_failure(Builder *builder, Value *unknown, const Tensor *type) {
    bool is_list = type->dtype == RABBET_LIST;
    Value *index = build(builder, "Add", build_cast(builder, unknown, RABBET_INT64), build_int(builder, 1));
    int64_t ones[MAX_RANK];
    int rank = MAX(is_list ? type->item_rank : type->shape.rank, 0);
    for (int axis = 0; axis < rank; axis++)
        ones[axis] = 1;
    Value *list =
        build_unsqueezed(builder, build_scalar(builder, is_list ? type->item_dtype : type->dtype, 0), 0);
    Value *result = build(builder, "Gather", list,
                          build(builder, "Reshape", index, build_ints(builder, (Ints){ones, rank})));
    if (tensor_is_sequence(type))
        result = build(builder, "SequenceConstruct", result);
    return tensor_is_optional(type) ? build(builder, "Optional", result) : result;
}

static Error *add_region(Node *node, int index, const char *name) {
    Graph *region = node->regions.items[index];
    region->name = name;
    node_set_attribute(node, (Attribute){name, ATTRIBUTE_REGION, .integer = index});
    if (!region_fails(region))
        return NULL;
    Builder builder = {.graph = region};
    Value *unknown = node_is(node, "If") ? region_capture_one(node, node->inputs[0], region)
                                         : region->inputs.items[LOOP_TRIP];
    for (int i = 0; i < region->outputs.count; i++) {
        Value *output = region->outputs.items[i].value;
        if (!node_is(output->producer, "Fail"))
            continue;
        value_replace(output, build_failure(&builder, unknown, &output->tensor));
        node_remove(output->producer);
    }
    return builder_take_error(&builder);
}

Error *raise_if(Raising *raising) {
    TRY(add_region(raising->node, IF_THEN, "then_branch"));
    return add_region(raising->node, IF_ELSE, "else_branch");
}

Error *raise_loop(Raising *raising) {
    Node *node = raising->node;
    // By the specification, a loop that is given no condition ignores its body's.
    if (!node->inputs[LOOP_CONDITION])
        node_set_input(node, LOOP_CONDITION, build_scalar(raising->builder, RABBET_BOOL, true));
    return add_region(node, 0, "body");
}

Error *raise_optional(Raising *raising) {
    Node *node = raising->node;
    const Tensor *type = node_tensor(node, "type");
    if (!type)
        return NULL;
    Arena *arena = node->graph->arena;
    OnnxAttribute *record = proto_create(arena, &onnx_attribute_schema);
    record->name = "type";
    record->type = ONNX_TYPE_PROTO;
    record->tp = onnx_shapeless_type(arena, type);
    raising_drop(raising, "type");
    VECTOR_PUSH(arena, &node->attributes, (Attribute){"type", ATTRIBUTE_OPAQUE, .record = record});
    return NULL;
}
