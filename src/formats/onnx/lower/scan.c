// Scan, as a Loop that captures the scanned inputs and gathers a slice of each on every trip.
#include <inttypes.h>

#include "formats/formulas/arranging.h"
#include "formats/lowering/regions.h"
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

typedef struct Scan {
    Lowering *lowering;
    const Graph *body;
    int state_count;
    int input_count; // of those that are scanned
    int output_count;
    const int64_t *input_axes;
    const int64_t *input_directions;
} Scan;

static Error *take_list(Lowering *lowering, const char *name, int count, const int64_t **out_items) {
    const Attribute *list = lowering_take(lowering, name, ATTRIBUTE_INTS);
    REQUIRE(!list || list->count == count, "%s must have %d elements, but has %d", name, count, list->count);
    *out_items = list ? list->integers : ARENA_ARRAY(lowering->scratch, int64_t, count);
    return NULL;
}

static Error *take_directions(Lowering *lowering, const char *name, int count, const int64_t **out_items) {
    TRY(take_list(lowering, name, count, out_items));
    for (int i = 0; i < count; i++)
        REQUIRE((*out_items)[i] == 0 || (*out_items)[i] == 1, "%s must hold 0 or 1, but holds %" PRId64, name,
                (*out_items)[i]);
    return NULL;
}

static Error *read_scan(Lowering *lowering, ValueList operands, const char *directions, Scan *out_scan) {
    const Graph *body = NULL;
    TRY(lowering_take_graph(lowering, "body", &body));
    int64_t input_count = lowering_take_int(lowering, "num_scan_inputs", 0);
    REQUIRE(input_count >= 1 && input_count <= operands.count,
            "num_scan_inputs must be between 1 and %d, but is %" PRId64, operands.count, input_count);
    for (int slot = 0; slot < operands.count; slot++)
        REQUIRE(operands.items[slot], "a state or a scanned input is omitted");
    int state_count = operands.count - (int)input_count;
    REQUIRE(body->outputs.count >= state_count, "it has %d states, but its body has %d outputs", state_count,
            body->outputs.count);
    *out_scan = (Scan){lowering, body, state_count, (int)input_count, body->outputs.count - state_count};
    TRY(take_list(lowering, "scan_input_axes", out_scan->input_count, &out_scan->input_axes));
    return take_directions(lowering, directions, out_scan->input_count, &out_scan->input_directions);
}

// The inputs must agree on it. Taking the largest makes any that is shorter fail when it runs out.
static Value *build_length(Builder *builder, ValueList inputs, const int64_t *axes) {
    Value *length = NULL;
    for (int i = 0; i < inputs.count; i++) {
        Value *size =
            build(builder, "Gather", build(builder, "Shape", inputs.items[i]), build_int(builder, axes[i]));
        bool is_same =
            i == 0 || dim_same(tensor_element(&length->tensor, 0), tensor_element(&size->tensor, 0));
        length = is_same ? size : build(builder, "Max", length, size);
    }
    return length;
}

// The captures are the length, the scanned inputs, and those of the file.
static Error *build_step(const LoopRecipe *recipe, const Trip *trip) {
    const Scan *scan = recipe->context;
    Arena *scratch = scan->lowering->scratch;
    Builder *builder = trip->builder;
    Value **rest =
        arena_copy(scratch, trip->captures.items + 1, (trip->captures.count - 1) * sizeof(Value *));
    for (int i = 0; i < scan->input_count; i++) {
        Value *index = trip->number;
        if (scan->input_directions[i])
            index = build(builder, "Sub",
                          build(builder, "Sub", trip->captures.items[0], build_int(builder, 1)), index);
        rest[i] = build_taken(builder, rest[i], scan->input_axes[i], index);
    }
    TRY(builder_take_error(builder));
    ValueList inputs = values_joined(scratch, trip->carried, (ValueList){rest, trip->captures.count - 1});
    return lower_body(scan->lowering->scope, scan->body, builder->graph, inputs, scan->body->outputs.count,
                      trip->results + 1);
}

// `inputs` are the states, the scanned inputs and the file's captures.
static Error *build_scan(const Scan *scan, Builder *builder, Value *length, ValueList inputs,
                         ValueList *out_results) {
    ValueList rest = values_between(inputs, scan->state_count, inputs.count);
    LoopRecipe recipe = {
        .lowering = scan->lowering,
        .builder = builder,
        .trip_count = length,
        .initial = values_between(inputs, 0, scan->state_count),
        .captures = values_joined(scan->lowering->scratch, VALUES(length), rest),
        .stack_count = scan->output_count,
        .build_body = build_step,
        .context = scan,
    };
    return build_loop(&recipe, out_results);
}

static ValueList scanned_inputs(const Scan *scan, ValueList inputs) {
    return values_between(inputs, scan->state_count, scan->state_count + scan->input_count);
}

static Value *build_first_axis_moved(Builder *builder, Value *stack, int64_t place) {
    int rank = value_rank(stack);
    if (rank == RANK_UNKNOWN) {
        Value *items =
            build_with(builder, "SplitToSequence", ATTRIBUTES(int_attribute("keepdims", 0)), stack);
        return build_with(builder, "ConcatFromSequence",
                          ATTRIBUTES(int_attribute("axis", place), int_attribute("new_axis", 1)), items);
    }
    return build_axis_moved(builder, stack, 0, known_axis(builder, place, rank));
}

static Error *lower_scan(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Scan scan;
    const int64_t *axes = NULL;
    const int64_t *directions = NULL;
    TRY(read_scan(lowering, lowering_operands(lowering), "scan_input_directions", &scan));
    TRY(take_list(lowering, "scan_output_axes", scan.output_count, &axes));
    TRY(take_directions(lowering, "scan_output_directions", scan.output_count, &directions));
    ValueList inputs = lowering_inputs(lowering);
    ValueList results;
    TRY(build_scan(&scan, builder, build_length(builder, scanned_inputs(&scan, inputs), scan.input_axes),
                   inputs, &results));
    lowering_set_outputs(lowering, results);
    for (int i = 0; i < MIN(scan.output_count, lowering->output_count - scan.state_count); i++) {
        Value **stack = &lowering->outputs[scan.state_count + i];
        if (directions[i])
            *stack = build_backwards(builder, *stack, 0);
        if (axes[i] != 0)
            *stack = build_first_axis_moved(builder, *stack, axes[i]);
    }
    return NULL;
}

// ---- At opset 8, everything has a batch axis first, and each sample may have a length of its own. ----

// The captures are all of the node's inputs: first the lengths, which may be omitted.
static Error *build_sample(const LoopRecipe *recipe, const Trip *trip) {
    const Scan *scan = recipe->context;
    Builder *builder = trip->builder;
    Value **sample =
        arena_copy(scan->lowering->scratch, trip->captures.items, trip->captures.count * sizeof(Value *));
    for (int i = 0; i <= scan->state_count + scan->input_count; i++)
        sample[i] = sample[i] ? build_taken(builder, sample[i], 0, trip->number) : NULL;
    ValueList inputs = {sample + 1, trip->captures.count - 1};
    Value *longest = build_length(builder, scanned_inputs(scan, inputs), scan->input_axes);
    ValueList results;
    TRY(build_scan(scan, builder, sample[0] ? sample[0] : longest, inputs, &results));
    for (int i = 0; i < results.count; i++)
        trip->results[1 + i] = results.items[i];
    if (!sample[0])
        return NULL;
    Value *pads =
        build(builder, "Mul", build(builder, "Sub", longest, sample[0]), build_ints(builder, INTS(0, 1)));
    for (int i = scan->state_count; i < results.count; i++)
        trip->results[1 + i] = build(builder, "Pad", results.items[i], pads, NULL, build_size(builder, 0));
    return NULL;
}

static Error *lower_batched_scan(Lowering *lowering) {
    ValueList operands = lowering_operands(lowering);
    REQUIRE(operands.count > 1, "it has nothing to scan");
    operands = values_between(operands, 1, operands.count);
    REQUIRE(!lowering_has(lowering, "scan_input_axes"), "scan_input_axes needs opset 9");
    Scan scan;
    TRY(read_scan(lowering, operands, "directions", &scan));
    const int64_t *batch_axes = ARENA_ARRAY(lowering->scratch, int64_t, operands.count);
    LoopRecipe recipe = {
        .lowering = lowering,
        .builder = lowering->builder,
        .trip_count = build_length(lowering->builder, operands, batch_axes),
        .captures = lowering_inputs(lowering),
        .stack_count = scan.body->outputs.count,
        .build_body = build_sample,
        .context = &scan,
    };
    ValueList results;
    TRY(build_loop(&recipe, &results));
    lowering_set_outputs(lowering, results);
    return NULL;
}

static const LoweringRule rules[] = {{"Scan", 8, 8, lower_batched_scan}, {"Scan", 9, NEWEST, lower_scan}};

const LoweringFamily scan_lowerings = {"", rules, COUNT_OF(rules)};
