#include "quantize/survey.h"

#include <float.h>
#include <math.h>

#include "graph/constant.h"
#include "passes/match.h"

enum {
    ALL_OPERANDS = INT32_MAX,
    LEAST_TABLE_ELEMENTS = 1024,
    LEAST_TABLE_WIDTH = 8, // each row needs a scale
};

// A larger constant is a mask, which would swamp what it is added to.
#define LARGEST_OPERAND 1e3F

typedef struct Rule {
    const char *op_name;
    Role role;
    int operand_count; // of its first inputs, which are data
    Range domain;      // outside which its result no longer changes; an end of 0 stands for none
    Range fixed;       // the range of its result in LiteRT
} Rule;

// clang-format off
static const Rule rules[] = {
    {"Conv", ROLE_CONVOLUTION, 1}, {"ConvTranspose", ROLE_CONVOLUTION, 1},
    {"Gemm", ROLE_PRODUCT, 1}, {"MatMul", ROLE_PRODUCT, 1},

    {"Add", ROLE_ARITHMETIC, 2}, {"Mul", ROLE_ARITHMETIC, 2}, {"Sub", ROLE_ARITHMETIC, 2},
    {"PRelu", ROLE_ARITHMETIC, 2}, {"Concat", ROLE_ARITHMETIC, ALL_OPERANDS},
    {"AveragePool", ROLE_ARITHMETIC, 1}, {"GlobalAveragePool", ROLE_ARITHMETIC, 1},
    {"ReduceMean", ROLE_ARITHMETIC, 1}, {"Clip", ROLE_ARITHMETIC, 1}, {"Relu", ROLE_ARITHMETIC, 1},
    {"Elu", ROLE_ARITHMETIC, 1, {-8}}, {"Gelu", ROLE_ARITHMETIC, 1, {-4}}, {"HardSigmoid", ROLE_ARITHMETIC, 1},
    {"HardSwish", ROLE_ARITHMETIC, 1, {-3.1F}}, {"LeakyRelu", ROLE_ARITHMETIC, 1},
    {"Mish", ROLE_ARITHMETIC, 1, {-10}}, {"Swish", ROLE_ARITHMETIC, 1, {-10}},
    {"Sigmoid", ROLE_ARITHMETIC, 1, {-12, 12}, {0, 1}}, {"Tanh", ROLE_ARITHMETIC, 1, {-6, 6}, {-1, 1}},
    {"Softmax", ROLE_ARITHMETIC, 1, .fixed = {0, 1}},

    {"Flatten", ROLE_MOVER, 1}, {"Gather", ROLE_MOVER, 1}, {"GlobalMaxPool", ROLE_MOVER, 1},
    {"MaxPool", ROLE_MOVER, 1}, {"Pad", ROLE_MOVER, 1}, {"ReduceMax", ROLE_MOVER, 1}, {"Reshape", ROLE_MOVER, 1},
    {"Resize", ROLE_MOVER, 1}, {"Slice", ROLE_MOVER, 1}, {"Split", ROLE_MOVER, 1}, {"Squeeze", ROLE_MOVER, 1},
    {"Transpose", ROLE_MOVER, 1}, {"Unsqueeze", ROLE_MOVER, 1},
};
// clang-format on

static const Rule *find_rule(const Node *node) {
    for (int i = 0; i < COUNT_OF(rules); i++) {
        if (node_is(node, rules[i].op_name))
            return &rules[i];
    }
    return NULL;
}

typedef struct Surveyor {
    Survey *survey;
    const Selection *selection;
    NatureOf nature_of;
    VECTOR(Unit *) candidates;
    Map units_by_node;   // the absorbed nodes too
    Map units_by_result; // for those that can be had as integers
} Surveyor;

static bool is_real(const Value *value) {
    return value && value->tensor.dtype == RABBET_FLOAT32;
}

static bool is_constant_within(Value *value, float largest) {
    if (!is_real(value) || !value_is_constant(value))
        return false;
    const float *reals = constant_data(value);
    int64_t count = tensor_count(&value->tensor);
    bool is_within = count > 0;
    for (int64_t i = 0; i < count; i++)
        is_within &= fabsf(reals[i]) <= largest;
    return is_within;
}

// ---- Layers ----

static bool is_bias(Value *bias, Dim filters) {
    return is_constant_within(bias, FLT_MAX) && value_rank(bias) == 1 &&
           tensor_count(&bias->tensor) == filters;
}

static void find_bias(Unit *unit, Dim filters) {
    Node *node = unit->node;
    Node *sum = value_sole_reader(node->outputs[0]);
    bool is_plain = node_float_or(node, "alpha", 1) == 1 && node_float_or(node, "beta", 1) == 1;
    if (is_plain && is_bias(node_input(node, LAYER_BIAS), filters)) {
        unit->biased = node;
        unit->bias_slot = LAYER_BIAS;
    } else if (node_is(node, "MatMul") && node_is(sum, "Add") &&
               is_bias(sum->inputs[sum->inputs[0] == node->outputs[0]], filters)) {
        unit->last = unit->biased = sum;
        unit->bias_slot = sum->inputs[0] == node->outputs[0];
    }
}

static bool describe_layer(const Survey *survey, Unit *unit) {
    const Node *node = unit->node;
    Value *weights = node->inputs[LAYER_WEIGHTS];
    if (value_is_constant(node->inputs[LAYER_INPUT]) || !is_constant_within(weights, FLT_MAX) ||
        (unit->role == ROLE_PRODUCT && value_rank(weights) != 2))
        return false;
    bool is_transposed = node_is(node, "ConvTranspose");
    unit->filter_axis = unit->role == ROLE_PRODUCT ? !node_int(node, "transB") : is_transposed;
    find_bias(unit, value_shape(weights)->dims[unit->filter_axis]);
    // ONNX Runtime has integer products that give floats.
    unit->rounds_results = unit->role == ROLE_CONVOLUTION || survey->scheme.is_for_litert;
    if (unit->biased && !is_transposed && !node_int(node, "transA")) {
        unit->input_channels = value_shape(weights)->dims[!unit->filter_axis] * node_int_or(node, "group", 1);
        unit->input_sums = ARENA_ARRAY(survey->arena, double, unit->input_channels);
    }
    return true;
}

static bool is_table(const Node *node) {
    Value *table = node->inputs[0];
    return node_is(node, "Gather") && node_int(node, "axis") == 0 && value_rank(table) == 2 &&
           value_shape(table)->dims[1] >= LEAST_TABLE_WIDTH &&
           tensor_count(&table->tensor) >= LEAST_TABLE_ELEMENTS && is_constant_within(table, LARGEST_OPERAND);
}

// ---- The ops between layers ----

static bool is_model_end(const Survey *survey, const Value *value, bool is_output) {
    const Graph *graph = survey->graph;
    for (int i = 0; !is_output && i < graph_visible_input_count(graph); i++) {
        if (graph->inputs.items[i] == value)
            return true;
    }
    for (int i = 0; is_output && i < graph_visible_output_count(graph); i++) {
        if (graph->outputs.items[i].value == value)
            return true;
    }
    return false;
}

// A product's input does not count, or a transformer's residual stream, with its outliers, would be rounded.
static bool comes_as_integers(const Surveyor *surveyor, const Value *value) {
    for (const Use *use = value->uses; use; use = use->next) {
        if (node_is(use->node, "Conv"))
            return true;
    }
    return map_get_address(&surveyor->units_by_result, value) ||
           (surveyor->survey->scheme.has_integer_inputs && is_model_end(surveyor->survey, value, false));
}

static bool describe_follower(const Surveyor *surveyor, Unit *unit) {
    const Node *node = unit->node;
    const Scheme *scheme = &surveyor->survey->scheme;
    double fill = 0;
    if (scheme->mode != RABBET_QUANTIZE_STATIC || !is_real(node->outputs[node->output_count - 1]) ||
        (node_is(node, "Pad") && node_input(node, 2) && !(match_scalar(node->inputs[2], &fill) && fill == 0)))
        return false;
    bool has_integers = false;
    for (int slot = 0; slot < unit->operand_count; slot++) {
        Value *input = node->inputs[slot];
        if (value_is_constant(input) ? !is_constant_within(input, LARGEST_OPERAND)
                                     : !comes_as_integers(surveyor, input))
            return false;
        has_integers |= !value_is_constant(input);
    }
    if (scheme->is_for_litert && node_is(node, "AveragePool"))
        unit->role = ROLE_MOVER;
    unit->rounds_results = true;
    return has_integers;
}

static void absorb_clamp(Unit *unit) {
    Node *reader = value_sole_reader(unit->last->outputs[0]);
    bool is_clamp = node_is_any(reader, "Relu", "Clip") && node_reads_constants(reader, 1);
    if (is_clamp && (unit_is_layer(unit) || unit->operand_count == 2))
        unit->last = reader;
}

static void consider(Surveyor *surveyor, Node *node) {
    Survey *survey = surveyor->survey;
    const Rule *rule = find_rule(node);
    if (!rule || !is_real(node->inputs[0]) || map_get_address(&surveyor->units_by_node, node) ||
        selection_judge(surveyor->selection, surveyor->nature_of, node).reason)
        return;
    Unit found = {rule->role, .node = node, .last = node, MIN(rule->operand_count, node->input_count)};
    if (is_table(node))
        found = (Unit){ROLE_TABLE, .node = node, .last = node};
    else if (!(unit_is_layer(&found) ? describe_layer(survey, &found) : describe_follower(surveyor, &found)))
        return;
    absorb_clamp(&found);
    Unit *unit = arena_copy(survey->arena, &found, sizeof found);
    VECTOR_PUSH(survey->arena, &surveyor->candidates, unit);
    const Node *members[] = {node, unit->biased ? unit->biased : node, unit->last};
    for (int i = 0; i < COUNT_OF(members); i++)
        map_put_address(survey->arena, &surveyor->units_by_node, members[i], unit);
    for (int port = 0; port < node->output_count && (unit->rounds_results || node_is(node, "Gemm")); port++)
        map_put_address(survey->arena, &surveyor->units_by_result, unit->last->outputs[port], unit);
}

static void consider_all(Surveyor *surveyor, Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            consider_all(surveyor, node->regions.items[i]);
        consider(surveyor, node);
    }
}

static bool is_wanted_as_integers(const Surveyor *surveyor, const Value *value) {
    for (const Use *use = value->uses; use; use = use->next) {
        const Unit *reader = use->node ? map_get_address(&surveyor->units_by_node, use->node) : NULL;
        if (reader && reader->is_useful)
            return true;
    }
    return surveyor->survey->scheme.has_integer_outputs && is_model_end(surveyor->survey, value, true);
}

static void keep_useful(Surveyor *surveyor) {
    for (int i = surveyor->candidates.count - 1; i >= 0; i--) {
        Unit *unit = surveyor->candidates.items[i];
        unit->is_useful = unit_has_weights(unit);
        for (int port = 0; port < unit->last->output_count; port++)
            unit->is_useful |= is_wanted_as_integers(surveyor, unit->last->outputs[port]);
    }
    Survey *survey = surveyor->survey;
    for (int i = 0; i < surveyor->candidates.count; i++) {
        Unit *unit = surveyor->candidates.items[i];
        unit->index = survey->units.count;
        unit->is_calibrated = true;
        if (unit->is_useful)
            VECTOR_PUSH(survey->arena, &survey->units, unit);
    }
}

// ---- Activations ----

// Steps are not spent on values that the only reader cannot tell apart.
static Range find_limits(const Value *value) {
    const Node *reader = value_sole_reader(value);
    const Rule *rule = find_rule(reader);
    Range domain = rule && node_float_or(reader, "alpha", 1) == 1 ? rule->domain : (Range){0};
    return (Range){domain.low < 0 ? domain.low : -FLT_MAX, domain.high > 0 ? domain.high : FLT_MAX};
}

static Activation *add_activation(Survey *survey, Value *value) {
    Activation *activation = survey_activation(survey, value);
    if (activation || !is_real(value) || value_is_constant(value))
        return activation;
    activation = ARENA_NEW(survey->arena, Activation);
    *activation = (Activation){value, survey->activations.count, .statistics.limits = find_limits(value)};
    VECTOR_PUSH(survey->arena, &survey->activations, activation);
    map_put_address(survey->arena, &survey->activations_by_value, value, activation);
    return activation;
}

// What is made only to be joined is made on the grid of the whole, so it is rounded once.
static void share_with_parts(Survey *survey, const Node *concat, Activation *whole) {
    for (int slot = 0; slot < concat->input_count; slot++) {
        Activation *part = survey_activation(survey, concat->inputs[slot]);
        if (part && !part->leader && !part->fixed && is_read_once(part->value))
            part->leader = whole;
    }
}

// Scaling is for reals that one product alone reads. Sixteen bits have room for outliers.
static void watch_outliers(Survey *survey, const Unit *product) {
    const Node *node = product->node;
    Activation *input = survey_activation(survey, node->inputs[LAYER_INPUT]);
    if (!input->producer && input->value->producer && is_read_once(input->value) &&
        !node_int(node, "transA") && survey->scheme.activations != RABBET_INT16)
        input->outliers = outliers_create(
            survey->arena, value_shape(node->inputs[LAYER_WEIGHTS])->dims[!product->filter_axis]);
}

static void add_activations_of(Survey *survey, Unit *unit) {
    const Node *node = unit->node;
    for (int slot = 0; slot < unit->operand_count; slot++)
        add_activation(survey, node->inputs[slot]);
    if (unit->role == ROLE_PRODUCT)
        watch_outliers(survey, unit);
    const Range *fixed = &find_rule(node)->fixed;
    for (int port = 0; port < node->output_count && unit->role != ROLE_TABLE; port++) {
        Activation *result = add_activation(survey, unit->last->outputs[port]);
        result->producer = unit;
        if (unit->role == ROLE_MOVER)
            result->leader = survey_activation(survey, node->inputs[0]);
        else if (fixed->high > 0 && survey->scheme.is_for_litert)
            result->fixed = fixed;
        else if (node_is(node, "Concat") && unit->last == node)
            share_with_parts(survey, node, result);
    }
}

static void add_activations(Survey *survey) {
    const Graph *graph = survey->graph;
    for (int i = 0; i < survey->units.count; i++)
        add_activations_of(survey, survey->units.items[i]);
    for (int i = 0; survey->scheme.has_integer_inputs && i < graph_visible_input_count(graph); i++)
        add_activation(survey, graph->inputs.items[i]);
    for (int i = 0; survey->scheme.has_integer_outputs && i < graph_visible_output_count(graph); i++)
        add_activation(survey, graph->outputs.items[i].value);
}

Survey *survey_create(Arena *arena, Graph *graph, const Scheme *scheme, const Selection *selection,
                      NatureOf nature_of) {
    Survey *survey = ARENA_NEW(arena, Survey);
    *survey = (Survey){arena, graph, *scheme};
    Surveyor surveyor = {survey, selection, nature_of};
    consider_all(&surveyor, graph);
    keep_useful(&surveyor);
    if (scheme->mode == RABBET_QUANTIZE_STATIC)
        add_activations(survey);
    return survey;
}

// ---- After calibration ----

static const Activation *owner_of_grid(const Activation *activation) {
    while (activation->leader)
        activation = activation->leader;
    return activation;
}

static Range choose_range(Activation *activation, Method method) {
    Range range = statistics_range(&activation->statistics, method);
    outliers_settle(&activation->outliers);
    float bound = activation->outliers.bound;
    return bound > 0 ? (Range){MAX(range.low, -bound), MIN(range.high, bound)} : range;
}

void survey_set_grids(Survey *survey, Method method) {
    DType dtype = survey->scheme.activations;
    for (int i = 0; i < survey->activations.count; i++) {
        Activation *activation = survey->activations.items[i];
        if (activation->fixed)
            activation->grid = grid_dividing(*activation->fixed, dtype);
        else if (!activation->leader)
            activation->grid = grid_covering(choose_range(activation, method), dtype);
    }
    for (int i = 0; i < survey->activations.count; i++) {
        Activation *activation = survey->activations.items[i];
        const Activation *owner = owner_of_grid(activation);
        activation->grid = owner->grid;
        if (activation->producer && owner->statistics.runs == 0)
            activation->producer->is_calibrated = false;
    }
}

static bool is_given_integers(const Survey *survey, const Unit *unit, const bool *choice) {
    for (int slot = 0; slot < unit->operand_count; slot++) {
        const Activation *input = survey_activation(survey, unit->node->inputs[slot]);
        if (input && (input->producer ? choice[input->producer->index] : survey->scheme.has_integer_inputs))
            return true;
    }
    return false;
}

void survey_settle(const Survey *survey, bool *choice) {
    for (int i = 0; i < survey->units.count; i++) {
        const Unit *unit = survey->units.items[i];
        if (!unit_has_weights(unit))
            choice[i] = (choice[i] || unit->role == ROLE_MOVER) && is_given_integers(survey, unit, choice);
        choice[i] &= unit->is_calibrated;
    }
}
