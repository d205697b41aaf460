// Sequences and optionals.
//
// Each rule first builds the core op, which checks its operands. Where the items are known, the result is
// then made from plain values instead, and the op is left for dead. A sequence whose items are known is
// always the output of a SequenceConstruct or a SequenceEmpty.
#include "formats/formulas/arranging.h"
#include "formats/lowering/regions.h"
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"
#include "formats/onnx/tensors.h"
#include "graph/constant.h"
#include "ops/sequence.h"

enum {
    // Each edit lists the items anew, so longer sequences are left to run time.
    MAX_KNOWN_ITEMS = 128
};

// The op as the file has it, or NULL if that is invalid.
static const Node *build_checked(Lowering *lowering) {
    error_free(lower_as_is(lowering));
    return lowering->outputs[0]->producer;
}

static bool find_items(const Node *reader, ValueList *out_items) {
    const Node *maker = reader ? reader->inputs[0]->producer : NULL;
    if (!node_is(maker, "SequenceConstruct") && !node_is(maker, "SequenceEmpty"))
        return false;
    *out_items = node_inputs(maker);
    return true;
}

static Error *lower_to_sequence(Lowering *lowering, ValueList items) {
    if (items.count > 0)
        return lower_to(lowering, build_value(lowering->builder, "SequenceConstruct", NO_ATTRIBUTES, items));
    Attribute dtype = int_attribute("dtype", lowering->outputs[0]->tensor.item_dtype);
    return lower_to(lowering, build_value(lowering->builder, "SequenceEmpty", ATTRIBUTES(dtype), items));
}

// Both SequenceInsert and SequenceErase.
static Error *lower_edit(Lowering *lowering) {
    const Node *edit = build_checked(lowering);
    ValueList items;
    if (!find_items(edit, &items) || items.count >= MAX_KNOWN_ITEMS)
        return NULL;
    bool is_insertion = node_is(edit, "SequenceInsert");
    const Value *given = node_input(edit, is_insertion ? 2 : 1);
    if (given && !value_is_constant(given))
        return NULL;
    int64_t position = 0;
    TRY(sequence_position(given ? &given->tensor : NULL, items.count, is_insertion, &position));
    ValueList head = values_between(items, 0, (int)position);
    if (is_insertion)
        head = values_joined(lowering->scratch, head, VALUES(edit->inputs[1]));
    ValueList tail = values_between(items, (int)position + !is_insertion, items.count);
    return lower_to_sequence(lowering, values_joined(lowering->scratch, head, tail));
}

static Value *build_slice_of_split(Builder *builder, const Node *split, Value *position) {
    Value *shape = build_ints(builder, node_int(split, "keepdims") ? INTS(1) : (Ints){0});
    return build_taken(builder, split->inputs[0], node_int(split, "axis"),
                       build(builder, "Reshape", position, shape));
}

static Error *lower_at(Lowering *lowering) {
    const Node *at = build_checked(lowering);
    const Node *maker = at ? at->inputs[0]->producer : NULL;
    if (node_is(maker, "SplitToSequence") && maker->input_count == 1)
        return lower_to(lowering, build_slice_of_split(lowering->builder, maker, at->inputs[1]));
    ValueList items;
    if (!find_items(at, &items) || !value_is_constant(at->inputs[1]))
        return NULL;
    int64_t position = 0;
    TRY(sequence_position(&at->inputs[1]->tensor, items.count, false, &position));
    return lower_to(lowering, items.items[position]);
}

static Value *build_sequence_length(Builder *builder, Value *sequence) {
    Value *length = build(builder, "SequenceLength", sequence);
    ValueList items;
    return find_items(length->producer, &items) ? build_int(builder, items.count) : length;
}

static Error *lower_length(Lowering *lowering) {
    return lower_to(lowering, build_sequence_length(lowering->builder, lowering_input(lowering, 0)));
}

static Error *lower_concat(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const Node *concat = build_checked(lowering);
    ValueList items;
    if (!find_items(concat, &items) || items.count == 0)
        return NULL;
    int64_t axis = node_int(concat, "axis");
    return lower_to(lowering, node_int(concat, "new_axis") ? build_pack(builder, items, axis)
                                                           : build_joined(builder, axis, items));
}

static Error *lower_split(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const Node *split = build_checked(lowering);
    if (!split)
        return NULL;
    Value *sizes = node_input(split, 1);
    const Tensor *given = sizes ? &sizes->tensor : NULL;
    int64_t axis = node_int(split, "axis");
    Dim size = shape_dim(value_shape(split->inputs[0]), (int)axis);
    Dim count = split_part_count(given, size);
    if (count < 1 || count > MAX_KNOWN_ITEMS || (sizes && value_rank(sizes) == 0 && !given->data))
        return NULL;
    if (!sizes || value_rank(sizes) == 0) {
        sizes = constant_create(builder->graph, RABBET_INT64, SHAPE(count));
        for (int i = 0; i < count; i++)
            ((int64_t *)sizes->tensor.data)[i] = split_part_size(given, size, i);
    }
    Value *parts[MAX_KNOWN_ITEMS];
    build_node(builder, "Split", ATTRIBUTES(int_attribute("axis", axis)),
               VALUES(split->inputs[0], build_cast(builder, sizes, RABBET_INT64)), (int)count, parts);
    for (int i = 0; i < count && !given && !node_int(split, "keepdims"); i++)
        parts[i] = build_without_axis(builder, parts[i], axis);
    return lower_to_sequence(lowering, (ValueList){parts, (int)count});
}

// ---- SequenceMap: a Loop that captures the inputs, and carries the outputs as they grow ----

static Error *lower_mapped_body(const LoopRecipe *recipe, const Trip *trip, Value **out_items) {
    const Lowering *lowering = recipe->lowering;
    const Graph *body = recipe->context;
    Value **inputs =
        arena_copy(lowering->scratch, trip->captures.items, trip->captures.count * sizeof(Value *));
    for (int i = 0; i < lowering_operands(lowering).count; i++) {
        if (inputs[i] && tensor_is_sequence(&inputs[i]->tensor))
            inputs[i] = build(trip->builder, "SequenceAt", inputs[i], trip->number);
    }
    TRY(builder_take_error(trip->builder));
    return lower_body(lowering->scope, body, trip->builder->graph, (ValueList){inputs, trip->captures.count},
                      recipe->initial.count, out_items);
}

static Error *build_map_body(const LoopRecipe *recipe, const Trip *trip) {
    Value **results = trip->results + 1;
    TRY(lower_mapped_body(recipe, trip, results));
    for (int i = 0; i < trip->carried.count; i++)
        results[i] = build(trip->builder, "SequenceInsert", trip->carried.items[i], results[i]);
    return NULL;
}

// The outputs begin empty, with the types that the body declares.
static Error *lower_map(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const Graph *body = NULL;
    TRY(lowering_take_graph(lowering, "body", &body));
    ValueList operands = lowering_operands(lowering);
    REQUIRE(operands.count > 0 && operands.items[0], "SequenceMap lacks input 0");
    Value *length = build_sequence_length(builder, operands.items[0]);
    // As with Scan, the longest decides, so that a shorter one fails.
    for (int i = 1; i < operands.count; i++) {
        if (operands.items[i] && tensor_is_sequence(&operands.items[i]->tensor))
            length = build(builder, "Max", length, build_sequence_length(builder, operands.items[i]));
    }
    Value **initial = ARENA_ARRAY(lowering->scratch, Value *, body->outputs.count);
    for (int i = 0; i < body->outputs.count; i++) {
        DType dtype = body->outputs.items[i].value->tensor.dtype;
        Attribute attribute = int_attribute("dtype", dtype ? dtype : operands.items[0]->tensor.item_dtype);
        initial[i] = build_value(builder, "SequenceEmpty", ATTRIBUTES(attribute), (ValueList){0});
    }
    LoopRecipe recipe = {
        .lowering = lowering,
        .builder = builder,
        .trip_count = length,
        .initial = {initial, body->outputs.count},
        .captures = lowering_inputs(lowering),
        .build_body = build_map_body,
        .context = body,
    };
    ValueList results;
    TRY(build_loop(&recipe, &results));
    lowering_set_outputs(lowering, results);
    return NULL;
}

// ---- Optionals ----

static Error *lower_optional(Lowering *lowering) {
    const Attribute *attribute = lowering_take(lowering, "type", ATTRIBUTE_OPAQUE);
    if (attribute && !lowering_optional_input(lowering, 0)) {
        Tensor type;
        TRY(onnx_type(lowering->builder->graph, ((const OnnxAttribute *)attribute->record)->tp, &type));
        lowering_set(lowering, tensor_attribute("type", &type));
    }
    return lower_as_is(lowering);
}

// Says whether it is known what the value holds: NULL for nothing. What is no optional holds itself.
static bool find_element(Value *value, Value **out_element) {
    bool is_wrapped = value && node_is(value->producer, "Optional");
    *out_element = is_wrapped ? node_input(value->producer, 0) : value;
    return is_wrapped || !value || !tensor_is_optional(&value->tensor);
}

static Error *lower_has_element(Lowering *lowering) {
    Value *element = NULL;
    if (!find_element(lowering_optional_input(lowering, 0), &element))
        return lower_as_is(lowering);
    return lower_to(lowering, build_scalar(lowering->builder, RABBET_BOOL, element != NULL));
}

static Error *lower_get_element(Lowering *lowering) {
    Value *element = NULL;
    bool is_known = find_element(lowering_optional_input(lowering, 0), &element);
    return is_known && element ? lower_to(lowering, element) : lower_as_is(lowering);
}

static const LoweringRule rules[] = {
    {"SequenceEmpty", 1, NEWEST, lower_as_is},
    {"SequenceConstruct", 1, NEWEST, lower_as_is},
    {"SequenceInsert", 1, NEWEST, lower_edit},
    {"SequenceErase", 1, NEWEST, lower_edit},
    {"SequenceAt", 1, NEWEST, lower_at},
    {"SequenceLength", 1, NEWEST, lower_length},
    {"SplitToSequence", 1, NEWEST, lower_split},
    {"ConcatFromSequence", 1, NEWEST, lower_concat},
    {"SequenceMap", 1, NEWEST, lower_map},
    {"Optional", 1, NEWEST, lower_optional},
    {"OptionalHasElement", 1, NEWEST, lower_has_element},
    {"OptionalGetElement", 1, NEWEST, lower_get_element},
};

const LoweringFamily sequence_lowerings = {"", rules, COUNT_OF(rules)};
