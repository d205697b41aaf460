// If and Loop.
#include "formats/tflite/raise/control_flow.h"

#include "formats/lowering/regions.h"
#include "formats/raising/names.h"
#include "formats/raising/regions.h"
#include "formats/tflite/raise/families.h"
#include "ops/control_flow.h"
#include "passes/regions.h"

static const char body_name[] = "body";

Attribute region_attribute(const char *name, int index) {
    return (Attribute){name, ATTRIBUTE_REGION, .integer = index};
}

static bool passes_lists(const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        if (node->inputs[slot] && node->inputs[slot]->tensor.dtype == RABBET_LIST)
            return true;
    }
    for (int port = 0; port < node->output_count; port++) {
        if (node->outputs[port]->tensor.dtype == RABBET_LIST)
            return true;
    }
    return false;
}

static Error *prepare_regions(Raising *raising) {
    Node *node = raising->node;
    if (passes_lists(node))
        return tflite_refuse(raising, "of sequences or optionals");
    // Weights that were folded just now must be constants where they are used.
    share_captures(node, raising->scratch);
    for (int i = 0; i < node->regions.count; i++)
        TRY(region_spell_failure(node, node->regions.items[i]));
    return NULL;
}

// LiteRT checks the shapes in both branches before it knows which one runs, but stops at the first op whose
// shape depends on data. A branch that may be valid only for some shapes therefore begins with such an op.
static Error *defer_checks(Node *node, Graph *branch) {
    Value *open = NULL;
    for (int i = 0; i < branch->inputs.count; i++) {
        Value *input = branch->inputs.items[i];
        open = !open && input->uses && !shape_is_static(value_shape(input)) ? input : open;
    }
    if (!open)
        return NULL;
    Builder builder = {.graph = branch, .before = branch->first};
    builder_inherit(&builder, node);
    Value *condition = build_lone(&builder, region_capture_one(node, node->inputs[0], branch));
    Value *stand_in = graph_add_value(branch, "");
    stand_in->tensor = open->tensor;
    value_replace(open, stand_in);
    Value *sizes = tflite_emit_shape(&builder, open);
    sizes = tflite_emit(&builder, "SELECT_V2", NO_ATTRIBUTES, VALUES(condition, sizes, sizes), RABBET_INT32,
                        *value_shape(sizes));
    value_replace(stand_in, tflite_emit_like(&builder, "RESHAPE", NO_ATTRIBUTES, VALUES(open, sizes)));
    return builder_take_error(&builder);
}

static Error *raise_if(Raising *raising) {
    Node *node = raising->node;
    TRY(prepare_regions(raising));
    for (int i = 0; i < node->regions.count; i++)
        TRY(defer_checks(node, node->regions.items[i]));
    node->regions.items[IF_THEN]->name = "then";
    node->regions.items[IF_ELSE]->name = "else";
    AttributeList options = ATTRIBUTES(region_attribute("then_subgraph_index", IF_THEN),
                                       region_attribute("else_subgraph_index", IF_ELSE));
    return tflite_raise_as(raising, "IF", options, node_inputs(node));
}

// ---- Loop ----

// A WHILE carries all that its body reads: the Loop's own body inputs, and then what is added here.
typedef struct Circuit {
    Arena *scratch;
    Builder *outer;
    Builder inner; // at the end of the body
    ValueVector initial;
    ValueVector next;
} Circuit;

// Where a stack is among what is carried.
typedef struct Stack {
    int items;
    int item_shape; // -1 if the items have their final shape from the start
} Stack;

// Returns its place. Until `next` says otherwise, the body hands it on.
static int carry(Circuit *circuit, Value *initial, Shape shape) {
    Tensor type = tensor_like(&initial->tensor, shape);
    Value *input = graph_add_input(circuit->inner.graph, "", &type);
    VECTOR_PUSH(circuit->scratch, &circuit->initial, initial);
    VECTOR_PUSH(circuit->scratch, &circuit->next, input);
    return circuit->next.count - 1;
}

static Value *build_static_zeros(Builder *builder, DType dtype, const Shape *shape) {
    return build_zeros(builder, dtype, build_ints(builder, (Ints){shape->dims, shape->rank}));
}

// With every size known, the items go into their rows, and LiteRT can plan the memory beforehand.
static Stack carry_rows(Circuit *circuit, Value *item, const Shape *shape) {
    Builder *inner = &circuit->inner;
    DType dtype = item->tensor.dtype;
    int place = carry(circuit, build_static_zeros(circuit->outer, dtype, shape), *shape);
    int64_t first_axis[MAX_RANK] = {1};
    Value *start = build(inner, "Mul", build_int32(inner, inner->graph->inputs.items[LOOP_TRIP]),
                         build_int32_list(inner, (Ints){first_axis, shape->rank}));
    ValueList operands = VALUES(circuit->next.items[place], build_unsqueezed(inner, item, 0), start);
    circuit->next.items[place] = tflite_emit_like(inner, "DYNAMIC_UPDATE_SLICE", NO_ATTRIBUTES, operands);
    return (Stack){place, -1};
}

// Otherwise their elements are appended to a flat list, which the last item's shape folds in the end.
static Stack carry_elements(Circuit *circuit, Value *item) {
    Builder *inner = &circuit->inner;
    Shape empty = value_rank(item) == RANK_UNKNOWN ? SHAPE_SCALAR : *value_shape(item);
    for (int axis = 0; axis < empty.rank; axis++)
        empty.dims[axis] = dim_is_known(empty.dims[axis]) ? empty.dims[axis] : 0;
    Value *sizes = build_ints(circuit->outer, (Ints){empty.dims, empty.rank});
    Stack stack = {0};
    stack.items =
        carry(circuit, build_static_zeros(circuit->outer, item->tensor.dtype, &SHAPE(0)), shape_of_rank(1));
    stack.item_shape =
        carry(circuit, sizes, value_rank(item) == RANK_UNKNOWN ? shape_of_rank(1) : *value_shape(sizes));
    Value **next = circuit->next.items;
    next[stack.items] = build_joined(inner, 0, VALUES(next[stack.items], build_flat(inner, item)));
    next[stack.item_shape] = build(inner, "Shape", item);
    return stack;
}

static Stack carry_stack(Circuit *circuit, Value *item, const Value *stacked) {
    const Shape *shape = value_shape(stacked);
    DTypeSet updatable = TFLITE_NUMBERS | DTYPE(INT8) | DTYPE(BOOL);
    bool has_rows =
        shape_is_static(shape) && shape_count(shape) > 0 && dtype_in(item->tensor.dtype, updatable);
    return has_rows ? carry_rows(circuit, item, shape) : carry_elements(circuit, item);
}

static Value *finish_stack(Builder *builder, const Node *loop, Stack stack, const Value *stacked) {
    Value *items = loop->outputs[stack.items];
    if (stack.item_shape < 0)
        return items;
    Value *trips = build_unsqueezed(builder, loop->outputs[LOOP_TRIP], 0);
    Value *folded = build_reshaped(builder, items, VALUES(trips, loop->outputs[stack.item_shape]));
    folded->tensor.shape = *value_shape(stacked);
    return folded;
}

static void carry_operands(Circuit *circuit, const Node *loop) {
    Builder *inner = &circuit->inner;
    const Graph *body = inner->graph;
    for (int slot = 0; slot < loop->input_count; slot++) {
        bool is_captured = slot >= loop->input_count - loop->capture_count;
        VECTOR_PUSH(circuit->scratch, &circuit->initial, loop->inputs[slot]);
        VECTOR_PUSH(circuit->scratch, &circuit->next,
                    is_captured || slot == LOOP_TRIP ? body->inputs.items[slot]
                                                     : body->outputs.items[slot - 1].value);
    }
    Value **initial = circuit->initial.items;
    Value **next = circuit->next.items;
    initial[LOOP_TRIP] = build_int(circuit->outer, 0);
    next[LOOP_TRIP] = build_with_number(inner, "Add", next[LOOP_TRIP], 1);
    initial[LOOP_CONDITION] = initial[LOOP_CONDITION] ? build_lone(circuit->outer, initial[LOOP_CONDITION])
                                                      : build_scalar(circuit->outer, RABBET_BOOL, true);
    next[LOOP_CONDITION] = build_lone(inner, next[LOOP_CONDITION]);
}

// `limit` is the place of the trip count, or -1.
static Error *build_test(const Circuit *circuit, int limit, Graph *test) {
    const Graph *body = circuit->inner.graph;
    Builder builder = {.graph = test, .sources = circuit->inner.sources};
    for (int i = 0; i < body->inputs.count; i++)
        graph_add_input(test, "", &body->inputs.items[i]->tensor);
    Value *const *inputs = test->inputs.items;
    Value *goes_on = inputs[LOOP_CONDITION];
    if (limit >= 0)
        goes_on = build(&builder, "And", goes_on, build(&builder, "Less", inputs[LOOP_TRIP], inputs[limit]));
    graph_add_output(test, "", goes_on);
    test->name = "condition";
    return builder_take_error(&builder);
}

static Node *emit_while(Circuit *circuit, Graph *test) {
    Graph *body = circuit->inner.graph;
    int count = circuit->initial.count;
    AttributeList options =
        ATTRIBUTES(region_attribute("cond_subgraph_index", 0), region_attribute("body_subgraph_index", 1));
    Node *node =
        tflite_emit_node(circuit->outer, "WHILE", options, (ValueList){circuit->initial.items, count}, count);
    VECTOR_PUSH(node->graph->arena, &node->regions, test);
    VECTOR_PUSH(node->graph->arena, &node->regions, body);
    body->name = body_name;
    graph_clear_outputs(body);
    for (int i = 0; i < count; i++) {
        const Tensor *type = &body->inputs.items[i]->tensor;
        graph_add_output(body, "", circuit->next.items[i]);
        tflite_add_output(node, i, type->dtype, type->shape);
    }
    return node;
}

static Error *raise_loop(Raising *raising) {
    TRY(prepare_regions(raising));
    const Node *loop = raising->node;
    Builder *builder = raising->builder;
    Graph *body = loop->regions.items[0];
    Circuit circuit = {raising->scratch, builder, {.graph = body}};
    builder_inherit(&circuit.inner, loop);
    carry_operands(&circuit, loop);
    Value *trip_count = loop->inputs[LOOP_TRIP];
    int limit = trip_count ? carry(&circuit, build_lone(builder, trip_count), SHAPE_SCALAR) : -1;
    int carried_count = loop_carried_count(loop);
    Stack *stacks = ARENA_ARRAY(raising->scratch, Stack, loop->output_count);
    for (int port = carried_count; port < loop->output_count; port++) {
        if (loop->outputs[port]->uses)
            stacks[port] = carry_stack(&circuit, body->outputs.items[1 + port].value, loop->outputs[port]);
    }
    TRY(builder_take_error(&circuit.inner));
    Graph *test = graph_create_region(body);
    TRY(build_test(&circuit, limit, test));

    const Node *emitted = emit_while(&circuit, test);
    Value **results = arena_copy(raising->scratch, loop->outputs, loop->output_count * sizeof(Value *));
    for (int port = 0; port < loop->output_count; port++) {
        if (port < carried_count) {
            results[port] = emitted->outputs[LOOP_FIRST_CARRIED + port];
            results[port]->tensor.shape = *value_shape(loop->outputs[port]);
        } else {
            results[port] = loop->outputs[port]->uses
                                ? finish_stack(builder, emitted, stacks[port], loop->outputs[port])
                                : emitted->outputs[LOOP_TRIP];
        }
    }
    return raise_to_all(raising, results);
}

void tflite_separate_outputs(Graph *graph) {
    outputs_separate(graph, 0);
    if (graph == graph->root || graph->name != body_name)
        return;
    for (int i = 0; i < graph->outputs.count; i++) {
        Value *output = graph->outputs.items[i].value;
        if (node_is(output->producer, "Identity") && output->producer->inputs[0] == graph->inputs.items[i])
            value_replace(output, graph->inputs.items[i]);
    }
}

static const TfliteRaisingRule rules[] = {
    {"If", 0, raise_if},
    {"Loop", 0, raise_loop},
};

const TfliteRaisingFamily tflite_control_flow_raisings = {rules, COUNT_OF(rules)};
