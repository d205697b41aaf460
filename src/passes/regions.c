// Tells the bodies of If and Loop what is known outside them, and opens an If whose condition is constant.
#include "graph/constant.h"
#include "ops/control_flow.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

static Value **captures_of(const Graph *region, int capture_count) {
    return region->inputs.items + region->inputs.count - capture_count;
}

void inform_regions(const Node *node) {
    for (int capture = 0; capture < node->capture_count; capture++) {
        const Tensor *outer = &node->inputs[node->input_count - node->capture_count + capture]->tensor;
        for (int i = 0; i < node->regions.count; i++) {
            Tensor *inner = &captures_of(node->regions.items[i], node->capture_count)[capture]->tensor;
            *inner = tensor_like(outer, outer->shape);
            inner->partial = outer->partial;
        }
    }
}

// Whether a region still needs the capture afterwards.
static bool share_capture(const Node *node, int capture) {
    const Value *outer = node->inputs[node->input_count - node->capture_count + capture];
    bool is_needed = false;
    for (int i = 0; i < node->regions.count; i++) {
        Graph *region = node->regions.items[i];
        Value *inner = captures_of(region, node->capture_count)[capture];
        if (value_is_constant(outer) && inner->uses)
            value_replace(inner, constant_view(region, outer, *value_shape(outer)));
        is_needed |= inner->uses != NULL;
    }
    return is_needed;
}

static bool share_captures(Node *node, Arena *scratch) {
    Value **inputs = arena_copy(scratch, node->inputs, node->input_count * sizeof(Value *));
    Value **outer = inputs + node->input_count - node->capture_count;
    int kept = 0;
    for (int capture = 0; capture < node->capture_count; capture++) {
        if (!share_capture(node, capture))
            continue;
        for (int i = 0; i < node->regions.count; i++) {
            Value **inner = captures_of(node->regions.items[i], node->capture_count);
            inner[kept] = inner[capture];
        }
        outer[kept++] = outer[capture];
    }
    int dropped = node->capture_count - kept;
    if (dropped == 0)
        return false;
    for (int i = 0; i < node->regions.count; i++)
        node->regions.items[i]->inputs.count -= dropped;
    node_set_inputs(node, (ValueList){inputs, node->input_count - dropped});
    node->capture_count = kept;
    return true;
}

// `copies` has what stands for each of the region's values, by index.
static void copy_node(Builder *builder, const Node *node, Value **copies, Arena *scratch) {
    Value **inputs = ARENA_ARRAY(scratch, Value *, node->input_count);
    Value **outputs = ARENA_ARRAY(scratch, Value *, node->output_count);
    for (int slot = 0; slot < node->input_count; slot++)
        inputs[slot] = node->inputs[slot] ? copies[node->inputs[slot]->index] : NULL;
    ValueList list = {inputs, node->input_count};
    builder->sources.count = 0;
    builder_inherit(builder, node);
    if (op_has(node->op, OP_CONTROL_FLOW))
        build_control_flow(builder, node->op_name, list, node->capture_count, node->regions.items,
                           node->regions.count, node->output_count, outputs);
    else
        build_op(builder, node->op, node_attributes(node), list, node->output_count, outputs);
    for (int port = 0; port < node->output_count; port++)
        copies[node->outputs[port]->index] = outputs[port];
}

static bool inline_branch(Node *node, Arena *scratch) {
    if (!node_is(node, "If") || !value_is_constant(node->inputs[0]) ||
        tensor_count(&node->inputs[0]->tensor) != 1)
        return false;
    const Graph *branch = node->regions.items[tensor_int(&node->inputs[0]->tensor, 0) ? IF_THEN : IF_ELSE];
    if (region_fails(branch))
        return false;
    Value **copies = ARENA_ARRAY(scratch, Value *, branch->value_count);
    for (int i = 0; i < branch->inputs.count; i++)
        copies[branch->inputs.items[i]->index] = node->inputs[node->input_count - branch->inputs.count + i];
    for (int i = 0; i < branch->constants.count; i++) {
        const Value *constant = branch->constants.items[i];
        copies[constant->index] = constant_view(node->graph, constant, *value_shape(constant));
    }
    Builder builder = builder_before(node);
    FOR_EACH_NODE (inner, branch)
        copy_node(&builder, inner, copies, scratch);
    Value **outputs = ARENA_ARRAY(scratch, Value *, node->output_count);
    for (int port = 0; port < node->output_count; port++)
        outputs[port] = copies[branch->outputs.items[port].value->index];
    return rewrite_outputs(&builder, node, outputs);
}

bool simplify_regions(Node *node) {
    if (!op_has(node->op, OP_CONTROL_FLOW))
        return false;
    Arena *scratch = arena_child(node->graph->arena);
    bool has_changed = inline_branch(node, scratch) || share_captures(node, scratch);
    arena_destroy(scratch);
    return has_changed;
}
