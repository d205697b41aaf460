#include "formats/raising/regions.h"

#include "formats/lowering/regions.h"
#include "formats/lowering/shaping.h"
#include "ops/control_flow.h"

Value *region_capture_one(Node *node, Value *outer, const Graph *region) {
    node_set_inputs(node, values_joined(node->graph->arena, node_inputs(node), VALUES(outer)));
    node->capture_count++;
    for (int i = 0; i < node->regions.count; i++)
        graph_add_input(node->regions.items[i], "", &outer->tensor);
    return region->inputs.items[region->inputs.count - 1];
}

// No format has an op that fails, so this reads past the end of a list. The index comes from a value that is
// not known before the run, or runtimes would fail as they fold constants.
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

Error *region_spell_failure(Node *node, Graph *region) {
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
