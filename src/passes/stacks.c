// A loop that adds a row to a carried tensor on each trip, and never reads it, copies the whole tensor every
// time. This lets the Loop stack the rows instead. It is how TensorFlow's recurrent layers gather their
// results.
#include "ops/stacks.h"

#include "graph/cut.h"
#include "ops/control_flow.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"
#include "passes/views.h"

typedef struct RowWrite {
    int port;
    Value *row;
    bool appends; // otherwise row i is written on trip i
    bool grows;
} RowWrite;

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

static const Value *unsettled(const Value *stack) {
    const Value *source = match_settled(stack);
    return source ? source : stack;
}

static bool match_scatter(const Node *loop, const Node *scatter, const Value *carried, RowWrite *write) {
    if (!text_equal(node_string(scatter, "reduction"), "none") ||
        !shape_same(value_shape(scatter->inputs[1]), &SHAPE(1)) || !counts_trips(loop, scatter->inputs[1]))
        return false;
    const Value *stack = unsettled(scatter->inputs[0]);
    Value *last = NULL;
    write->row = scatter->inputs[2];
    write->grows = match_grown(stack, &last) == carried && counts_trips(loop, last);
    return write->grows || stack == carried;
}

static bool match_append(const Node *concat, const Value *carried, RowWrite *write) {
    if (concat->input_count != 2 || node_int(concat, "axis") != 0 ||
        unsettled(concat->inputs[0]) != carried || !node_is_view(concat->inputs[1]->producer))
        return false;
    write->row = concat->inputs[1]->producer->inputs[0];
    write->appends = true;
    const Shape *slab = value_shape(concat->inputs[1]);
    bool fits = slab->rank == value_rank(write->row) + 1 && shape_dim(slab, 0) == 1;
    for (int axis = 1; axis < slab->rank && fits; axis++)
        fits = dim_same(slab->dims[axis], value_shape(write->row)->dims[axis - 1]);
    return fits;
}

static bool match_row_write(const Node *loop, RowWrite *write) {
    const Graph *body = loop->regions.items[0];
    const Value *carried = body->inputs.items[LOOP_FIRST_CARRIED + write->port];
    const Node *last = body->outputs.items[1 + write->port].value->producer;
    bool fits = node_is(last, "ScatterND") ? match_scatter(loop, last, carried, write)
                                           : node_is(last, "Concat") && match_append(last, carried, write);
    return fits && value_rank(write->row) != RANK_UNKNOWN && value_rank(write->row) < MAX_RANK &&
           dtype_in(write->row->tensor.dtype, DTYPES_WHOLE_BYTES) &&
           value_rank(loop->inputs[LOOP_FIRST_CARRIED + write->port]) > 0;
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

static Value *build_in_shape(Builder *builder, Value *value, Value *length, Value *row_shape) {
    return build_literal_reshape(builder, value, build_joined(builder, length, row_shape));
}

// The rows that were written, among those that the loop did not touch. Without any trip the stack has 0 for
// its open dimensions, and only the initial value may know them.
static Value *build_whole(Builder *builder, const RowWrite *write, Value *stack, Value *initial) {
    Value *row_shape = build_row_shape(builder, stack);
    if (!value_is_constant(row_shape) && value_rank(initial) == value_rank(stack))
        row_shape = build(builder, "Max", row_shape, build_row_shape(builder, initial));
    Value *trips = build_length(builder, stack);
    Value *length = build_length(builder, initial);
    Value *written = build_in_shape(builder, stack, trips, row_shape);
    initial = build_settled(builder, initial, build_joined(builder, length, row_shape));
    if (write->appends)
        return build_joined(builder, initial, written);
    Value *rest = build(builder, "Slice", initial, trips, build_ints(builder, INTS(INT64_MAX)));
    Value *whole = build_joined(builder, written, rest);
    return write->grows ? whole : build_in_shape(builder, whole, length, row_shape);
}

// The body is changed in place, so what follows that must not fail, and is tried beforehand.
static bool can_build_whole(const Node *loop, const RowWrite *write) {
    Shape shape = {value_rank(write->row) + 1, {DIM_UNKNOWN}};
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] = value_shape(write->row)->dims[axis - 1];
    Builder trial = {.graph = graph_create_region(loop->graph)};
    Value *stack = graph_add_input(trial.graph, "", &(Tensor){write->row->tensor.dtype, .shape = shape});
    Value *initial =
        graph_add_input(trial.graph, "", &loop->inputs[LOOP_FIRST_CARRIED + write->port]->tensor);
    build_whole(&trial, write, stack, initial);
    bool is_sound = !trial.error;
    error_free(trial.error);
    return is_sound;
}

// Gives the Loop that takes its place.
static Node *replace_loop(Node *loop, const RowWrite *write, Arena *scratch) {
    int port = write->port;
    int slot = LOOP_FIRST_CARRIED + port;
    int count = loop->output_count;
    Value **inputs = arena_copy(scratch, loop->inputs, loop->input_count * sizeof(Value *));
    memmove(inputs + slot, inputs + slot + 1, (loop->input_count - slot - 1) * sizeof(Value *));
    Value **outputs = ARENA_ARRAY(scratch, Value *, count);
    Builder builder = builder_before(loop);
    build_control_flow(&builder, "Loop", (ValueList){inputs, loop->input_count - 1}, loop->capture_count,
                       loop->regions.items, 1, count, outputs);
    Value *stack = outputs[count - 1];
    memmove(outputs + port + 1, outputs + port, (count - 1 - port) * sizeof(Value *));
    outputs[port] = build_whole(&builder, write, stack, loop->inputs[slot]);
    return rewrite_outputs(&builder, loop, outputs) ? stack->producer : NULL;
}

bool stack_written_rows(Node *node) {
    if (!node_is(node, "Loop"))
        return false;
    Arena *scratch = arena_child(node->graph->arena);
    Node *loop = node;
    for (int port = loop_carried_count(node) - 1; port >= 0 && loop && !loop->is_removed; port--) {
        RowWrite write = {port};
        if (match_row_write(loop, &write) && can_build_whole(loop, &write) &&
            stack_in_body(loop->regions.items[0], port, write.row, scratch))
            loop = replace_loop(loop, &write, scratch);
    }
    arena_destroy(scratch);
    return loop != node;
}
