// Sequences and optionals. TFLite has neither, so a list whose items are known is dissolved: each op that
// reads it is rewritten to read the items. An op that edits it gives a new such list, whose turn comes later.
#include "formats/formulas/arranging.h"
#include "formats/lowering/regions.h"
#include "formats/raising/regions.h"
#include "formats/tflite/raise/families.h"
#include "ops/control_flow.h"
#include "passes/regions.h"

enum {
    MAX_ITEMS = 1024,            // of a split tensor, and trips of an unrolled loop
    MAX_UNROLLED_NODES = 1 << 17 // in a graph
};

// One op that reads a list.
typedef struct Reading {
    Raising *raising; // of the reader
    Value *list;
    ValueList items;
    int slot;
} Reading;

// NULL if the reader cannot be rewritten; otherwise one value for each of its outputs.
typedef Value **(*Dissolver)(const Reading *reading);

static Value **only(const Reading *reading, Value *result) {
    return arena_copy(reading->raising->scratch, &result, sizeof(Value *));
}

static Value *build_sequence(Builder *builder, const Value *like, ValueList items) {
    if (items.count > 0)
        return build_value(builder, "SequenceConstruct", NO_ATTRIBUTES, items);
    return build_value(builder, "SequenceEmpty", ATTRIBUTES(int_attribute("dtype", like->tensor.item_dtype)),
                       items);
}

// Counted from the front. Negative unless it is a constant that lies before `end`.
static int read_position(const Reading *reading, int slot, int fallback, int end) {
    const Value *given = node_input(reading->raising->node, slot);
    if (!given)
        return fallback;
    Dim position = tensor_count(&given->tensor) == 1 ? tensor_element(&given->tensor, 0) : DIM_UNKNOWN;
    position += position < 0 ? reading->items.count : 0;
    return position >= 0 && position < end ? (int)position : -1;
}

static Value **dissolve_at(const Reading *reading) {
    ValueList items = reading->items;
    int position = read_position(reading, 1, -1, items.count);
    if (position >= 0)
        return only(reading, items.items[position]);
    Value *index = reading->raising->node->inputs[1];
    bool can_stack = items.count > 0 && !value_is_constant(index);
    for (int i = 1; i < items.count; i++)
        can_stack &= shape_same(value_shape(items.items[0]), value_shape(items.items[i]));
    if (!can_stack)
        return NULL;
    Builder *builder = reading->raising->builder;
    return only(reading,
                build(builder, "Gather", build_pack(builder, items, 0), build(builder, "Squeeze", index)));
}

static Value **splice(const Reading *reading, int position, int erased_count, ValueList inserted) {
    if (position < 0)
        return NULL;
    Arena *scratch = reading->raising->scratch;
    ValueList items = reading->items;
    ValueList front = values_joined(scratch, values_between(items, 0, position), inserted);
    items = values_joined(scratch, front, values_between(items, position + erased_count, items.count));
    return only(reading, build_sequence(reading->raising->builder, reading->list, items));
}

static Value **dissolve_insert(const Reading *reading) {
    int count = reading->items.count;
    return splice(reading, read_position(reading, 2, count, count + 1), 0,
                  VALUES(reading->raising->node->inputs[1]));
}

static Value **dissolve_erase(const Reading *reading) {
    int count = reading->items.count;
    return splice(reading, read_position(reading, 1, count - 1, count), 1, (ValueList){0});
}

static Value *build_concatenated(const Reading *reading, const Node *concat) {
    int axis = (int)CLAMP(node_int(concat, "axis"), -MAX_RANK - 1, MAX_RANK);
    return node_int(concat, "new_axis") ? build_pack(reading->raising->builder, reading->items, axis)
                                        : build_joined(reading->raising->builder, axis, reading->items);
}

static Value **dissolve_concat(const Reading *reading) {
    return reading->items.count > 0 ? only(reading, build_concatenated(reading, reading->raising->node))
                                    : NULL;
}

static Value **dissolve_length(const Reading *reading) {
    return only(reading, build_int(reading->raising->builder, reading->items.count));
}

static Value **dissolve_has_element(const Reading *reading) {
    bool has_element = !node_is(reading->list->producer, "Optional") || reading->items.count > 0;
    return only(reading, build_scalar(reading->raising->builder, RABBET_BOOL, has_element));
}

static Value **dissolve_get_element(const Reading *reading) {
    if (!node_is(reading->list->producer, "Optional"))
        return only(reading, reading->list);
    return reading->items.count > 0 ? only(reading, reading->items.items[0]) : NULL;
}

// Identity, and an Optional that holds a sequence.
static Value **dissolve_wrapper(const Reading *reading) {
    return only(reading, reading->list);
}

// ---- Control flow ----

static Value **dissolve_if(const Reading *reading) {
    Raising *raising = reading->raising;
    const Node *node = raising->node;
    if (!value_is_constant(node->inputs[0]))
        return NULL;
    const Graph *branch = node->regions.items[tensor_int(&node->inputs[0]->tensor, 0) ? IF_THEN : IF_ELSE];
    return region_fails(branch) ? NULL
                                : build_inlined(raising->builder, branch, node->inputs + 1, raising->scratch);
}

// Unrolls it, if the trips can be counted now.
static Value **dissolve_loop(const Reading *reading) {
    Raising *raising = reading->raising;
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    const Graph *body = node->regions.items[0];
    const Value *count = node->inputs[LOOP_TRIP];
    if (!value_is_constant(count) || tensor_count(&count->tensor) != 1 || region_fails(body))
        return NULL;
    int64_t trips = tensor_int(&count->tensor, 0);
    int carried_count = loop_carried_count(node);
    if (trips > MAX_ITEMS || (trips <= 0 && node->output_count > carried_count))
        return NULL;
    Value **inputs = arena_copy(raising->scratch, node->inputs, node->input_count * sizeof(Value *));
    if (!inputs[LOOP_CONDITION])
        inputs[LOOP_CONDITION] = build_scalar(builder, RABBET_BOOL, true);
    ValueVector *stacks = ARENA_ARRAY(raising->scratch, ValueVector, node->output_count);
    for (int64_t trip = 0; trip < trips; trip++) {
        const Tensor *condition = &inputs[LOOP_CONDITION]->tensor;
        if (!condition->data || tensor_count(condition) != 1 || !tensor_int(condition, 0) ||
            builder->graph->node_count > MAX_UNROLLED_NODES)
            return NULL;
        inputs[LOOP_TRIP] = build_int(builder, trip);
        Value **outputs = build_inlined(builder, body, inputs, raising->scratch);
        memcpy(&inputs[LOOP_CONDITION], outputs, (1 + carried_count) * sizeof(Value *));
        for (int port = carried_count; port < node->output_count; port++)
            VECTOR_PUSH(raising->scratch, &stacks[port], build_unsqueezed(builder, outputs[1 + port], 0));
    }
    Value **results = ARENA_ARRAY(raising->scratch, Value *, node->output_count);
    for (int port = 0; port < node->output_count; port++) {
        results[port] = port < carried_count
                            ? inputs[LOOP_FIRST_CARRIED + port]
                            : build_joined(builder, 0, (ValueList){stacks[port].items, stacks[port].count});
    }
    return results;
}

// The SequenceInsert of a loop that does nothing with the list but append one item on each trip, or NULL.
static Node *find_append(const Reading *reading) {
    const Node *loop = reading->raising->node;
    const Graph *body = loop->regions.items[0];
    Node *append = value_sole_reader(body->inputs.items[reading->slot]);
    if (!node_is(append, "SequenceInsert") || node_input(append, 2))
        return NULL;
    const Value *longer = append->outputs[0];
    return body->outputs.items[reading->slot - 1].value == longer && !longer->uses->next ? append : NULL;
}

// What has been joined so far takes the item's other sizes, which it lacks while it is empty.
static Value *build_appended(Builder *builder, Value *joined, Value *item, int axis) {
    Value *before = build_dims(builder, item, 0, axis);
    Value *after = build_dims(builder, item, axis + 1, MAX_RANK);
    Value *fitted = build_reshaped(builder, joined, VALUES(before, build_dim(builder, joined, axis), after));
    return build_joined(builder, axis, VALUES(fitted, item));
}

// If a loop only appends to a list that is then concatenated, it can carry the concatenation instead.
static bool join_in_loop(const Reading *reading) {
    Builder *outer = reading->raising->builder;
    Node *loop = reading->raising->node;
    Value *result = loop->outputs[reading->slot - LOOP_FIRST_CARRIED];
    Node *concat = value_sole_reader(result);
    Node *append = find_append(reading);
    if (!append || !node_is(concat, "ConcatFromSequence") || value_rank(concat->outputs[0]) < 1)
        return false;
    int rank = value_rank(concat->outputs[0]);
    int axis = (int)((node_int(concat, "axis") % rank + rank) % rank);
    Tensor type = tensor_like(&concat->outputs[0]->tensor, shape_of_rank(rank));
    int64_t zeros[MAX_RANK] = {0};
    node_set_input(loop, reading->slot,
                   reading->items.count > 0
                       ? build_concatenated(reading, concat)
                       : build_zeros(outer, type.dtype, build_ints(outer, (Ints){zeros, rank})));
    Builder inner = builder_before(append);
    Value *item = append->inputs[1];
    append->inputs[0]->tensor = result->tensor = type;
    item = node_int(concat, "new_axis") ? build_unsqueezed(&inner, item, axis) : item;
    value_replace(append->outputs[0], build_appended(&inner, append->inputs[0], item, axis));
    value_replace(concat->outputs[0], result);
    node_remove(append);
    node_remove(concat);
    if (inner.error)
        builder_fail(outer, builder_take_error(&inner));
    return true;
}

// The regions capture the items in its place, and each builds the list anew.
static Error *capture_items(const Reading *reading) {
    Node *node = reading->raising->node;
    const Node *maker = reading->list->producer;
    int from_end = node->input_count - reading->slot;
    for (int i = 0; i < reading->items.count; i++)
        region_capture_one(node, reading->items.items[i], node->regions.items[0]);
    for (int i = 0; i < node->regions.count; i++) {
        Graph *region = node->regions.items[i];
        Value **items = region->inputs.items + region->inputs.count - reading->items.count;
        Builder builder = {.graph = region, .before = region->first};
        builder_inherit(&builder, maker);
        value_replace(items[-from_end], build_value(&builder, maker->op_name, node_attributes(maker),
                                                    (ValueList){items, reading->items.count}));
        TRY(builder_take_error(&builder));
    }
    share_captures(node, reading->raising->scratch);
    return NULL;
}

// ---- Lists ----

static Dissolver find_dissolver(const Node *reader) {
    static const struct {
        const char *op_name;
        Dissolver dissolve;
    } dissolvers[] = {
        {"ConcatFromSequence", dissolve_concat},
        {"Identity", dissolve_wrapper},
        {"If", dissolve_if},
        {"Loop", dissolve_loop},
        {"Optional", dissolve_wrapper},
        {"OptionalGetElement", dissolve_get_element},
        {"OptionalHasElement", dissolve_has_element},
        {"SequenceAt", dissolve_at},
        {"SequenceErase", dissolve_erase},
        {"SequenceInsert", dissolve_insert},
        {"SequenceLength", dissolve_length},
    };
    for (int i = 0; i < COUNT_OF(dissolvers); i++) {
        if (node_is(reader, dissolvers[i].op_name))
            return dissolvers[i].dissolve;
    }
    return NULL;
}

static Error *dissolve_use(Raising *raising, Use use) {
    Dissolver dissolve = find_dissolver(use.node);
    if (!dissolve)
        return tflite_refuse(raising, "whose list is an output");
    Builder builder = builder_before(use.node);
    Raising of_reader = {use.node, raising->opset, &builder, raising->scratch};
    Reading reading = {&of_reader, raising->node->outputs[0], node_inputs(raising->node), use.slot};
    bool is_captured = use.slot >= use.node->input_count - use.node->capture_count;
    if (!is_captured && node_is(use.node, "Loop") && join_in_loop(&reading))
        return node_error(use.node, builder_take_error(&builder));
    Value **results = is_captured && node_is(use.node, "Loop") ? NULL : dissolve(&reading);
    if (results)
        return node_error(use.node, raise_to_all(&of_reader, results));
    TRY(builder_take_error(&builder));
    if (is_captured)
        return capture_items(&reading);
    return tflite_refuse(
        raising, arena_format(raising->scratch, "whose reader %s only a run can resolve", use.node->op_name));
}

static Error *raise_list(Raising *raising) {
    const Value *list = raising->node->outputs[0];
    while (list->uses)
        TRY(dissolve_use(raising, *list->uses));
    node_remove(raising->node);
    return NULL;
}

static Error *raise_split(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    Value *sizes = node_input(node, 1);
    TRY(tflite_require_rank(raising, x, MAX_RANK));
    int axis = (int)node_int(node, "axis");
    Dim size = shape_dim(value_shape(x), axis);
    bool is_listed = sizes && value_rank(sizes) != 0;
    Dim chunk = sizes && !is_listed ? tensor_element(&sizes->tensor, 0) : 1;
    Dim count = size >= 0 && chunk > 0 ? size / chunk + (size % chunk != 0) : DIM_UNKNOWN;
    if (is_listed)
        count = value_rank(sizes) == 1 ? tensor_count(&sizes->tensor) : DIM_UNKNOWN;
    if (count < 0 || count > MAX_ITEMS)
        return tflite_refuse(raising, "into an open or very great number of items");
    Value **items = ARENA_ARRAY(raising->scratch, Value *, count);
    if (is_listed && count > 0) {
        build_node(builder, "Split", ATTRIBUTES(int_attribute("axis", axis)),
                   VALUES(x, build_cast(builder, sizes, RABBET_INT64)), (int)count, items);
    }
    for (int i = 0; !is_listed && i < count; i++) {
        items[i] = build_stretch(builder, x, axis, build_size(builder, i * chunk),
                                 build_size(builder, (i + 1) * chunk));
        if (!sizes && !node_int(node, "keepdims"))
            items[i] = build_without_axis(builder, items[i], axis);
    }
    return raise_to(raising, build_sequence(builder, node->outputs[0], (ValueList){items, (int)count}));
}

static const TfliteRaisingRule rules[] = {
    {"Optional", 0, raise_list},
    {"SequenceConstruct", 0, raise_list},
    {"SequenceEmpty", 0, raise_list},
    {"SplitToSequence", 0, raise_split},
};

const TfliteRaisingFamily tflite_sequence_raisings = {rules, COUNT_OF(rules)};
