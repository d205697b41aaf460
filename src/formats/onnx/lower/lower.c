#include "formats/onnx/lower/lower.h"

#include <inttypes.h>

#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/functions.h"
#include "formats/onnx/lower/kept.h"
#include "formats/onnx/read.h"
#include "graph/constant.h"

#define ADDRESS_OF(name) &(name),
static const LoweringFamily *const families[] = {LOWERING_FAMILIES(ADDRESS_OF)};

// The lowering of one graph. The arrays go by the index of the file's value.
typedef struct Walker {
    const CallScope *scope;
    Builder builder;
    Arena *scratch;
    bool *is_needed;
    Value **lowered;
} Walker;

static Error *lower_custom(Lowering *lowering) {
    const CustomKernel *kernel = custom_kernels_find(&lowering->model->kernels, lowering->node);
    ValueList inputs = {lowering->inputs.items, lowering->inputs.count};
    build_custom(lowering->builder, kernel, lowering->node, inputs, lowering->outputs);
    return NULL;
}

static const LoweringRule *find_listed_rule(const Node *node, int64_t opset) {
    for (int family = 0; family < COUNT_OF(families); family++) {
        if (!text_equal(families[family]->domain, node->domain))
            continue;
        for (int i = 0; i < families[family]->count; i++) {
            const LoweringRule *rule = &families[family]->rules[i];
            if (rule->op_name[0] == node->op_name[0] && node_is(node, rule->op_name) &&
                opset >= rule->first_opset && opset <= rule->last_opset)
                return rule;
        }
    }
    return NULL;
}

// A model's own definition of an op holds, unless it cannot be lowered and the op is known anyway.
static const LoweringRule *find_rule(const Model *model, const Node *node, int64_t opset) {
    static const LoweringRule custom_rule = {.lower = lower_custom};
    static const LoweringRule call_rule = {.lower = lower_call};
    static const LoweringRule declared_rule = {.lower = lower_declared};
    if (custom_kernels_find(&model->kernels, node))
        return &custom_rule;
    const LoweringRule *listed = find_listed_rule(node, opset);
    const OnnxFunctionRecord *function = onnx_function(model, node);
    if (!listed && !function && kept_is_declared(model, node))
        return &declared_rule;
    return function && !(listed && function->expansion.has_unsupported_op) ? &call_rule : listed;
}

// An opset that is too new is no fault of any op's, so it is left for onnx_lower to report.
static const LoweringRule *find_nearest_rule(const Model *model, const Node *node) {
    return find_rule(model, node, MIN(onnx_node_opset(model, node), NEWEST));
}

bool onnx_supports(const Model *model, const Node *node) {
    const LoweringRule *rule = find_nearest_rule(model, node);
    return rule && !(rule->lower == lower_call && onnx_function(model, node)->expansion.has_unsupported_op);
}

const Graph *onnx_callee(const Model *model, const Node *node) {
    const OnnxFunctionRecord *function = onnx_function(model, node);
    return function && find_nearest_rule(model, node)->lower == lower_call ? function->body : NULL;
}

static Error *check_dtype(const Value *value) {
    bool is_list = value->tensor.dtype == RABBET_LIST;
    DType dtype = is_list ? value->tensor.item_dtype : value->tensor.dtype;
    if (dtype_in(dtype, DTYPES_ALL))
        return NULL;
    return error_unsupported("'%s' has %s %s, which Rabbet cannot compute with", value->name,
                             is_list ? "items of the type" : "the type", dtype_name(dtype));
}

// Constants are brought over when they are first read. A function's omitted input stays NULL.
static Error *find_lowered(Walker *walker, const Value *value, Value **out_lowered) {
    if (value_is_constant(value) && !walker->lowered[value->index]) {
        TRY(check_dtype(value));
        walker->lowered[value->index] = constant_view(walker->builder.graph, value, *value_shape(value));
    }
    *out_lowered = value ? walker->lowered[value->index] : NULL;
    return NULL;
}

// Up to the last one that is needed.
static int count_needed_outputs(const Walker *walker, const Node *node) {
    int count = node->output_count;
    while (count > 0 && !(node->outputs[count - 1] && walker->is_needed[node->outputs[count - 1]->index]))
        count--;
    return count;
}

static void mark_needed(Walker *walker, const Graph *graph, int output_count) {
    for (int i = 0; i < output_count; i++)
        walker->is_needed[graph->outputs.items[i].value->index] = true;
    FOR_EACH_NODE_BACKWARDS (node, graph) {
        bool is_live = count_needed_outputs(walker, node) > 0;
        for (int slot = 0; slot < node->input_count && is_live; slot++) {
            if (node->inputs[slot])
                walker->is_needed[node->inputs[slot]->index] = true;
        }
    }
}

// A hint about memory from the first opsets, or a tool's private note.
static bool is_hint(const Attribute *attribute) {
    return text_equal(attribute->name, "consumed_inputs") || strncmp(attribute->name, "__", 2) == 0;
}

static Error *gather_operands(Walker *walker, Lowering *lowering) {
    const Node *node = lowering->node;
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *input = NULL;
        TRY(find_lowered(walker, node->inputs[slot], &input));
        VECTOR_PUSH(walker->scratch, &lowering->inputs, input);
    }
    for (int i = 0; i < node->attributes.count; i++) {
        Attribute attribute;
        TRY(scope_resolve(walker->scope, &node->attributes.items[i], &attribute));
        if (attribute.name && !is_hint(&attribute))
            VECTOR_PUSH(walker->scratch, &lowering->attributes, attribute);
    }
    return NULL;
}

static Error *keep_outputs(Walker *walker, const Lowering *lowering) {
    for (int port = 0; port < lowering->node->output_count; port++) {
        const Value *output = lowering->node->outputs[port];
        Value *lowered = lowering->outputs[port];
        if (!output)
            continue;
        REQUIRE(lowered || !walker->is_needed[output->index], "the op has no output %d", port);
        // The names in a function may mean other things outside it.
        if (lowered && !*lowered->name && !walker->scope->outermost_call)
            lowered->name = output->name;
        walker->lowered[output->index] = lowered;
    }
    return NULL;
}

static Error *lower_node(Walker *walker, const Node *node) {
    const CallScope *scope = walker->scope;
    int64_t opset = onnx_node_opset(scope->model, node);
    const LoweringRule *rule = find_rule(scope->model, node, opset);
    if (!rule)
        return error_unsupported("this op is not supported at opset %" PRId64, opset);
    Lowering lowering = {
        .model = scope->model,
        .node = node,
        .opset = (int)opset,
        .builder = &walker->builder,
        .scratch = walker->scratch,
        .outputs = ARENA_ARRAY(walker->scratch, Value *, node->output_count),
        .output_count = count_needed_outputs(walker, node),
        .scope = scope,
    };
    TRY(gather_operands(walker, &lowering));
    builder_set_source(&walker->builder, scope->outermost_call ? scope->outermost_call : node);
    // The builder's failure came first, and may be the cause of the rule's.
    Error *error = lower_or_keep(&lowering, rule);
    if (error)
        builder_fail(&walker->builder, error);
    TRY(builder_take_error(&walker->builder));
    return keep_outputs(walker, &lowering);
}

static Error *walk_graph(Walker *walker, const Graph *graph, ValueList inputs, int output_count,
                         Value **out_outputs) {
    REQUIRE(inputs.count == graph->inputs.count, "the graph takes %d inputs, and is given %d",
            graph->inputs.count, inputs.count);
    for (int i = 0; i < inputs.count; i++)
        walker->lowered[graph->inputs.items[i]->index] = inputs.items[i];
    mark_needed(walker, graph, output_count);
    FOR_EACH_NODE (node, graph) {
        if (count_needed_outputs(walker, node) > 0)
            TRY(node_error(node, lower_node(walker, node)));
    }
    for (int i = 0; i < output_count; i++) {
        TRY(find_lowered(walker, graph->outputs.items[i].value, &out_outputs[i]));
        REQUIRE(out_outputs[i], "the output '%s' is an input that was omitted", graph->outputs.items[i].name);
    }
    return NULL;
}

Error *lower_body(const CallScope *scope, const Graph *graph, Graph *core, ValueList inputs, int output_count,
                  Value **out_outputs) {
    Arena *scratch = arena_child(core->arena);
    Walker walker = {
        .scope = scope,
        .builder = {.graph = core},
        .scratch = scratch,
        .is_needed = ARENA_ARRAY(scratch, bool, graph->value_count),
        .lowered = ARENA_ARRAY(scratch, Value *, graph->value_count),
    };
    Error *error = walk_graph(&walker, graph, inputs, output_count, out_outputs);
    arena_destroy(scratch);
    return error;
}

Error *onnx_lower(const Model *model, Graph *core) {
    const Graph *graph = model->graph;
    if (onnx_opset(model, "") > NEWEST)
        return error_unsupported("the model uses opset %" PRId64 ", and the newest that Rabbet knows is %d",
                                 onnx_opset(model, ""), NEWEST);
    TRY(functions_check(model));
    core->name = graph->name;
    for (int i = 0; i < graph->inputs.count; i++) {
        TRY(check_dtype(graph->inputs.items[i]));
        graph_add_input_like(core, graph->inputs.items[i]);
    }
    Value **outputs = ARENA_ARRAY(core->arena, Value *, graph->outputs.count);
    Memo memo = {arena_child(core->arena)};
    ValueList inputs = {core->inputs.items, core->inputs.count};
    Error *error = lower_body(&(CallScope){model, &memo}, graph, core, inputs, graph->outputs.count, outputs);
    arena_destroy(memo.arena);
    TRY(error);
    for (int i = 0; i < graph->outputs.count; i++)
        graph_add_output(core, graph->outputs.items[i].name, outputs[i]);
    graph_sweep(core);
    return NULL;
}
