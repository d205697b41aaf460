// Reductions over a window that slides along every axis. The axes are reduced one after another, each by
// gathering its windows.
#include <inttypes.h>

#include "formats/formulas/elementwise.h"
#include "formats/lowering/regions.h"
#include "formats/tflite/lower/families.h"

typedef struct Reducer {
    const char *body_ops[2];
    const char *combines; // these two are core ops
    const char *reduces;
} Reducer;

// In the order of REDUCE_WINDOW's functions, which count from 1.
static const Reducer reducers[] = {
    {{"ADD", "STABLEHLO_ADD"}, "Add", "ReduceSum"},
    {{"MUL", "STABLEHLO_MULTIPLY"}, "Mul", "ReduceProd"},
    {{"MINIMUM", "STABLEHLO_MINIMUM"}, "Min", "ReduceMin"},
    {{"MAXIMUM", "STABLEHLO_MAXIMUM"}, "Max", "ReduceMax"},
    {{"LOGICAL_AND", "STABLEHLO_AND"}, "And", "ReduceMin"},
    {{"LOGICAL_OR", "STABLEHLO_OR"}, "Or", "ReduceMax"},
};

// Each has a number for each axis. The input's elements are first spaced out, and padded.
enum { SIZES, STRIDES, DILATIONS, SPACINGS, PADS_BEFORE, PADS_AFTER, PARAMETER_COUNT };

typedef struct AxisWindow {
    int64_t parameters[PARAMETER_COUNT];
} AxisWindow;

static bool changes_nothing(const AxisWindow *axis) {
    const int64_t *numbers = axis->parameters;
    return numbers[SIZES] == 1 && numbers[STRIDES] == 1 && numbers[SPACINGS] == 1 &&
           numbers[PADS_BEFORE] == 0 && numbers[PADS_AFTER] == 0;
}

static Value *build_steps(Builder *builder, Value *limit, int64_t step) {
    Value *start = build_int(builder, 0);
    return build(builder, "Range", start, build(builder, "Squeeze", limit), build_int(builder, step));
}

// A row of indices for each window along an axis. Gaps and padding have the index `length`.
static Value *build_windows(Builder *builder, const AxisWindow *axis, Value *length) {
    const int64_t *numbers = axis->parameters;
    Value *span = build_size(builder, (numbers[SIZES] - 1) * numbers[DILATIONS] + 1);
    Value *spacing = build_size(builder, numbers[SPACINGS]);
    Value *spaced = build(builder, "Mul", build_with_number(builder, "Sub", length, 1), spacing);
    spaced = build_with_number(builder, "Max", build_with_number(builder, "Add", spaced, 1), 0);
    Value *padded =
        build(builder, "Add", spaced, build_size(builder, numbers[PADS_BEFORE] + numbers[PADS_AFTER] + 1));
    Value *starts = build_steps(builder, build(builder, "Sub", padded, span), numbers[STRIDES]);
    starts =
        build_unsqueezed(builder, build(builder, "Sub", starts, build_int(builder, numbers[PADS_BEFORE])), 1);
    Value *places = build(builder, "Add", starts, build_steps(builder, span, numbers[DILATIONS]));

    Value *indices = build_with_number(builder, "Max", build(builder, "Div", places, spacing), 0);
    Value *is_element = build(builder, "Equal", build(builder, "Mul", indices, spacing), places);
    return build(builder, "Where", is_element, build(builder, "Min", indices, length), length);
}

static Error *lower_windows(Lowering *lowering, const Reducer *reducer, const AxisWindow *axes) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *initial = build(builder, "Reshape", lowering_input(lowering, 1), build_ints(builder, (Ints){0}));
    int rank = value_rank(x);
    int64_t pads[2 * MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        pads[rank + axis] = !changes_nothing(&axes[axis]);
    Value *result = build(builder, "Pad", x, build_ints(builder, (Ints){pads, 2 * rank}), initial);
    if (x->tensor.dtype == RABBET_BOOL)
        result = build_cast(builder, result, RABBET_INT32);
    for (int axis = 0; axis < rank; axis++) {
        if (changes_nothing(&axes[axis]))
            continue;
        Value *windows = build_taken(builder, result, axis,
                                     build_windows(builder, &axes[axis], build_dim(builder, x, axis)));
        result = build_reduced_along(builder, reducer->reduces, windows, axis + 1);
    }
    result = build_cast(builder, result, x->tensor.dtype);
    return lower_to(lowering, build_combined(builder, reducer->combines, result, initial));
}

// ---- Parameters ----

// Gives every axis a window of one.
static Error *begin_axes(Lowering *lowering, AxisWindow *out_axes, int *out_rank) {
    *out_rank = value_rank(lowering_input(lowering, 0));
    if (*out_rank == RANK_UNKNOWN)
        return error_unsupported("the rank of its input must be known");
    for (int axis = 0; axis < *out_rank; axis++)
        out_axes[axis] = (AxisWindow){{[SIZES] = 1, [STRIDES] = 1, [DILATIONS] = 1, [SPACINGS] = 1}};
    return NULL;
}

static Error *set_parameter(AxisWindow *axis, int parameter, const char *name, int64_t number) {
    int64_t least = parameter >= PADS_BEFORE ? INT32_MIN : 1;
    REQUIRE(number >= least && number <= INT32_MAX, "%s cannot hold %" PRId64, name, number);
    axis->parameters[parameter] = number;
    return NULL;
}

static const char *const parameter_names[] = {"window_dimensions", "window_strides", "window_dilations",
                                              "base_dilations", "padding"};

static Error *lower_reduce_window(Lowering *lowering) {
    AxisWindow axes[MAX_RANK];
    int rank = 0;
    TRY(begin_axes(lowering, axes, &rank));
    for (int parameter = SIZES; parameter <= DILATIONS; parameter++) {
        const Value *list = lowering_input(lowering, 2 + parameter);
        const char *name = parameter_names[parameter];
        REQUIRE(value_is_constant(list) && tensor_count(&list->tensor) == rank,
                "%s must be a constant with %d numbers", name, rank);
        for (int axis = 0; axis < rank; axis++)
            TRY(set_parameter(&axes[axis], parameter, name, tensor_int(&list->tensor, axis)));
    }
    int64_t function = node_int(lowering->node, "reduce_function");
    REQUIRE(function >= 1 && function <= COUNT_OF(reducers), "there is no reduce function %" PRId64,
            function);
    return lower_windows(lowering, &reducers[function - 1], axes);
}

static Error *find_reducer(const Graph *body, const Reducer **out_reducer) {
    const Node *last = NULL;
    int count = 0;
    FOR_EACH_NODE (node, body) {
        last = node;
        count++;
    }
    for (int i = 0; i < COUNT_OF(reducers) && count == 1; i++) {
        *out_reducer = &reducers[i];
        if (node_is(last, reducers[i].body_ops[0]) || node_is(last, reducers[i].body_ops[1]))
            return NULL;
    }
    return error_unsupported("its body must be one sum, product, minimum, maximum, \"and\" or \"or\"");
}

// The padding comes in pairs. An empty list leaves the defaults.
static Error *lower_stablehlo_reduce_window(Lowering *lowering) {
    AxisWindow axes[MAX_RANK];
    int rank = 0;
    TRY(begin_axes(lowering, axes, &rank));
    for (int parameter = SIZES; parameter <= PADS_BEFORE; parameter++) {
        const char *name = parameter_names[parameter];
        Ints list = node_ints(lowering->node, name);
        int width = parameter == PADS_BEFORE ? 2 : 1;
        REQUIRE(list.count == 0 || list.count == width * rank, "%s must have %d numbers, but has %d", name,
                width * rank, list.count);
        for (int i = 0; i < list.count; i++)
            TRY(set_parameter(&axes[i / width], parameter + i % width, name, list.items[i]));
    }
    const Graph *body = NULL;
    const Reducer *reducer = NULL;
    TRY(lowering_take_graph(lowering, "body_subgraph_index", &body));
    TRY(find_reducer(body, &reducer));
    return lower_windows(lowering, reducer, axes);
}

static const TfliteRule rules[] = {
    {"REDUCE_WINDOW", lower_reduce_window, .operands = AS_STORED},
    {"STABLEHLO_REDUCE_WINDOW", lower_stablehlo_reduce_window, .operands = AS_STORED},
};

const TfliteFamily tflite_reduce_window_lowerings = {"", rules, COUNT_OF(rules)};
