// A loop that writes row i of a carried tensor on trip i, and never reads it, copies the whole tensor on
// every trip. This lets the Loop stack the rows instead. It is how TensorFlow's recurrent layers gather their
// results.
#include "ops/stacks.h"

#include "graph/cut.h"
#include "ops/control_flow.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

static const Value *without_views_and_casts(const Value *value) {
    while (node_is_view(value->producer) ||
           (node_is(value->producer, "Cast") && dtype_in(value->tensor.dtype, DTYPES_INDEX)))
        value = value->producer->inputs[0];
    return value;
}

// The trip number itself, or a carried integer that begins at 0 and grows by 1.
static bool counts_trips(const Node *loop, const Value *index) {
    const Graph *body = loop->regions.items[0];
    const Value *counter = without_views_and_casts(index);
    for (int i = 0; i < loop_carried_count(loop); i++) {
        double first = 0;
        double step = 0;
        if (body->inputs.items[LOOP_FIRST_CARRIED + i] == counter)
            return dtype_in(counter->tensor.dtype, DTYPES_INDEX) &&
                   match_scalar(loop->inputs[LOOP_FIRST_CARRIED + i], &first) && first == 0 &&
                   match_with_scalar(body->outputs.items[1 + i].value, "Add", &step) == counter && step == 1;
    }
    return counter == body->inputs.items[LOOP_TRIP];
}

// The ScatterND that gives the carried value its next row.
static const Node *match_row_write(const Node *loop, int port) {
    const Graph *body = loop->regions.items[0];
    const Value *carried = body->inputs.items[LOOP_FIRST_CARRIED + port];
    const Node *write = produced_by(body->outputs.items[1 + port].value, "ScatterND");
    bool fits = write && text_equal(node_string(write, "reduction"), "none") &&
                (write->inputs[0] == carried || match_settled(write->inputs[0]) == carried) &&
                shape_same(value_shape(write->inputs[1]), &SHAPE(1)) &&
                counts_trips(loop, write->inputs[1]) && value_rank(write->inputs[2]) != RANK_UNKNOWN &&
                value_rank(loop->inputs[LOOP_FIRST_CARRIED + port]) > 0;
    return fits ? write : NULL;
}

static bool is_read_by(const Value *value, const bool *is_needed, int own_slot) {
    for (const Use *use = value->uses; use; use = use->next) {
        if (use->node ? is_needed[use->node->index] : use->slot != own_slot)
            return true;
    }
    return false;
}

// Drops the carried value from the body, and adds the row as its last output, unless the rest reads it.
static bool stack_in_body(Graph *body, int port, Value *row, Arena *scratch) {
    int count = body->outputs.count;
    GraphOutput *outputs = arena_copy(scratch, body->outputs.items, count * sizeof *outputs);
    memmove(outputs + 1 + port, outputs + 2 + port, (count - 2 - port) * sizeof *outputs);
    outputs[count - 1] = (GraphOutput){"", row};
    Graph changed = *body;
    changed.outputs.items = outputs;
    const bool *is_needed = graph_find_needed(&changed, scratch);
    Value **carried = &body->inputs.items[LOOP_FIRST_CARRIED + port];
    if (*carried == row || is_read_by(*carried, is_needed, 1 + port))
        return false;
    graph_clear_outputs(body);
    for (int i = 0; i < count; i++)
        graph_add_output(body, outputs[i].name, outputs[i].value);
    FOR_EACH_NODE_BACKWARDS (node, body) {
        if (!is_needed[node->index])
            node_remove(node);
    }
    memmove(carried, carried + 1, (--body->inputs.count - LOOP_FIRST_CARRIED - port) * sizeof(Value *));
    return true;
}

static Value *build_joined(Builder *builder, Value *first, Value *second) {
    return build_with(builder, "Concat", ATTRIBUTES(int_attribute("axis", 0)), first, second);
}

static Value *build_length(Builder *builder, Value *stack) {
    return build_with(builder, "Shape", ATTRIBUTES(int_attribute("end", 1)), stack);
}

static Value *build_row_shape(Builder *builder, Value *stack) {
    return build_with(builder, "Shape", ATTRIBUTES(int_attribute("start", 1)), stack);
}

// The rows that were written, and then those that the loop did not reach. Without any trip the stack has 0
// for its open dimensions, and only the initial value may know them.
static Value *build_whole(Builder *builder, Value *stack, Value *initial) {
    Value *row_shape = build_row_shape(builder, stack);
    if (!value_is_constant(row_shape) && value_rank(initial) == value_rank(stack))
        row_shape = build(builder, "Max", row_shape, build_row_shape(builder, initial));
    Value *trips = build_length(builder, stack);
    Value *shape = build_joined(builder, build_length(builder, initial), row_shape);
    Value *rest = build(builder, "Slice", build_settled(builder, initial, shape), trips,
                        build_ints(builder, INTS(INT64_MAX)));
    AttributeList exactly = ATTRIBUTES(int_attribute("allowzero", 1));
    Value *written = build_with(builder, "Reshape", exactly, stack, build_joined(builder, trips, row_shape));
    return build_with(builder, "Reshape", exactly, build_joined(builder, written, rest), shape);
}

// The body has been changed already, so this must not fail: what may is tried beforehand.
static bool replace_loop(Node *loop, int port, Arena *scratch) {
    int slot = LOOP_FIRST_CARRIED + port;
    int count = loop->output_count;
    Value **inputs = arena_copy(scratch, loop->inputs, loop->input_count * sizeof(Value *));
    memmove(inputs + slot, inputs + slot + 1, (loop->input_count - slot - 1) * sizeof(Value *));
    Value **outputs = ARENA_ARRAY(scratch, Value *, count);
    Builder builder = builder_before(loop);
    build_control_flow(&builder, "Loop", (ValueList){inputs, loop->input_count - 1}, loop->capture_count,
                       loop->regions.items, 1, count, outputs);
    Value *whole = build_whole(&builder, outputs[count - 1], loop->inputs[slot]);
    memmove(outputs + port + 1, outputs + port, (count - 1 - port) * sizeof(Value *));
    outputs[port] = whole;
    return rewrite_outputs(&builder, loop, outputs);
}

static bool can_build_whole(Node *loop, int port, const Value *row) {
    Shape shape = {value_rank(row) + 1, {DIM_UNKNOWN}};
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] = value_shape(row)->dims[axis - 1];
    const Tensor *initial = &loop->inputs[LOOP_FIRST_CARRIED + port]->tensor;
    Builder trial = {.graph = graph_create_region(loop->graph)};
    build_whole(&trial, graph_add_input(trial.graph, "", &(Tensor){row->tensor.dtype, .shape = shape}),
                graph_add_input(trial.graph, "", initial));
    bool is_sound = !trial.error && dtype_in(row->tensor.dtype, DTYPES_WHOLE_BYTES);
    error_free(trial.error);
    return is_sound;
}

bool stack_written_rows(Node *node) {
    bool has_changed = false;
    for (int port = 0; node_is(node, "Loop") && !has_changed && port < loop_carried_count(node); port++) {
        const Node *write = match_row_write(node, port);
        if (!write || value_rank(write->inputs[2]) == MAX_RANK ||
            !can_build_whole(node, port, write->inputs[2]))
            continue;
        Arena *scratch = arena_child(node->graph->arena);
        has_changed = stack_in_body(node->regions.items[0], port, write->inputs[2], scratch) &&
                      replace_loop(node, port, scratch);
        arena_destroy(scratch);
    }
    return has_changed;
}
