// Tells the bodies of If and Loop what is known outside them, and opens an If whose condition is constant.
#include "passes/regions.h"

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

bool share_captures(Node *node, Arena *scratch) {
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

static Graph **copy_regions(Builder *outer, const Node *node, Arena *scratch) {
    Graph **copies = ARENA_ARRAY(scratch, Graph *, node->regions.count);
    for (int i = 0; i < node->regions.count; i++) {
        const Graph *region = node->regions.items[i];
        Builder builder = {.graph = copies[i] = graph_create_region(outer->graph)};
        for (int slot = 0; slot < region->inputs.count; slot++) {
            const Value *input = region->inputs.items[slot];
            graph_add_input(builder.graph, input->name, &input->tensor)->tensor.partial =
                input->tensor.partial;
        }
        Value **outputs = build_inlined(&builder, region, builder.graph->inputs.items, scratch);
        for (int port = 0; port < region->outputs.count; port++)
            graph_add_output(builder.graph, region->outputs.items[port].name, outputs[port]);
        if (builder.error)
            builder_fail(outer, builder_take_error(&builder));
    }
    return copies;
}

// `copies` has what stands for each of the region's values, by index.
static void copy_node(Builder *builder, const Node *node, Graph *const *regions, Value **copies,
                      Arena *scratch) {
    Value **inputs = ARENA_ARRAY(scratch, Value *, node->input_count);
    Value **outputs = ARENA_ARRAY(scratch, Value *, node->output_count);
    for (int slot = 0; slot < node->input_count; slot++)
        inputs[slot] = node->inputs[slot] ? copies[node->inputs[slot]->index] : NULL;
    ValueList list = {inputs, node->input_count};
    builder->sources.count = 0;
    builder_inherit(builder, node);
    if (op_has(node->op, OP_CONTROL_FLOW))
        build_control_flow(builder, node->op_name, list, node->capture_count, regions, node->regions.count,
                           node->output_count, outputs);
    else
        build_op(builder, node->op, node_attributes(node), list, node->output_count, outputs);
    for (int port = 0; port < node->output_count; port++)
        copies[node->outputs[port]->index] = outputs[port];
}

static Value **inline_region(Builder *builder, const Graph *region, Value *const *inputs, bool keeps_regions,
                             Arena *scratch) {
    Value **copies = ARENA_ARRAY(scratch, Value *, region->value_count);
    for (int i = 0; i < region->inputs.count; i++)
        copies[region->inputs.items[i]->index] = inputs[i];
    for (int i = 0; i < region->constants.count; i++) {
        const Value *constant = region->constants.items[i];
        copies[constant->index] = constant_view(builder->graph, constant, *value_shape(constant));
    }
    FOR_EACH_NODE (node, region)
        copy_node(builder, node, keeps_regions ? node->regions.items : copy_regions(builder, node, scratch),
                  copies, scratch);
    Value **outputs = ARENA_ARRAY(scratch, Value *, region->outputs.count);
    for (int port = 0; port < region->outputs.count; port++)
        outputs[port] = copies[region->outputs.items[port].value->index];
    return outputs;
}

Value **build_inlined(Builder *builder, const Graph *region, Value *const *inputs, Arena *scratch) {
    return inline_region(builder, region, inputs, false, scratch);
}

static bool inline_branch(Node *node, Arena *scratch) {
    if (!node_is(node, "If") || !value_is_constant(node->inputs[0]) ||
        tensor_count(&node->inputs[0]->tensor) != 1)
        return false;
    const Graph *branch = node->regions.items[tensor_int(&node->inputs[0]->tensor, 0) ? IF_THEN : IF_ELSE];
    if (region_fails(branch))
        return false;
    Builder builder = builder_before(node);
    Value *const *captures = node->inputs + node->input_count - branch->inputs.count;
    return rewrite_outputs(&builder, node, inline_region(&builder, branch, captures, true, scratch));
}

bool simplify_regions(Node *node) {
    if (!op_has(node->op, OP_CONTROL_FLOW))
        return false;
    Arena *scratch = arena_child(node->graph->arena);
    bool has_changed = inline_branch(node, scratch) || share_captures(node, scratch);
    arena_destroy(scratch);
    return has_changed;
}
