#include "quantize/rounding.h"

#include <float.h>

#include "formats/lowering/kept.h"
#include "graph/constant.h"
#include "graph/convert.h"
#include "graph/copy.h"
#include "quantize/weights.h"

enum { BLOCK_SIZE = 32 };

typedef struct Rounder {
    const Survey *survey;
    const Scheme *scheme;
    Arena *scratch;
    Map copies;
    Value **rounded;    // by activation: the result of its DequantizeLinear, once that is built
    Map dynamic_inputs; // from a value to the three results of its DynamicQuantizeLinear
} Rounder;

static void *copy_of(const Rounder *rounder, const void *original) {
    return map_get_address(&rounder->copies, original);
}

// ---- Activations ----

static Value *build_on_grid(Builder *builder, const char *op_name, Value *x, Grid grid, DType dtype) {
    return build(builder, op_name, x, build_scalar(builder, RABBET_FLOAT32, grid.scale),
                 build_scalar(builder, dtype, grid.zero_point));
}

// The readers that stay in float go on reading the value itself, unless it is `for_all`.
static Error *round_activation(Rounder *rounder, const Activation *activation, bool for_all) {
    Value *reals = copy_of(rounder, activation->value);
    Value **rounded = &rounder->rounded[activation->index];
    if (!*rounded) {
        Builder builder = builder_after(reals);
        DType dtype = rounder->scheme->activations;
        const Outliers *outliers = &activation->outliers;
        Value *scaled = outliers->bound > 0
                            ? build(&builder, "Mul", reals, outliers_factors(outliers, reals->graph))
                            : reals;
        Value *integers = build_on_grid(&builder, "QuantizeLinear", scaled, activation->grid, dtype);
        *rounded = build_on_grid(&builder, "DequantizeLinear", integers, activation->grid, dtype);
        TRY(builder_take_error(&builder));
        if (*reals->name && scaled == reals)
            integers->name = arena_format(reals->graph->arena, "%s_quantized", reals->name);
    }
    if (for_all) {
        value_replace(reals, *rounded);
        node_set_input((*rounded)->producer->inputs[0]->producer, 0, reals);
    }
    return NULL;
}

static Value *build_rounded_constant(Builder *builder, const Value *reals, DType dtype) {
    int64_t count = tensor_count(&reals->tensor);
    const float *elements = reals->tensor.data;
    Statistics statistics = {{-FLT_MAX, FLT_MAX}};
    statistics_add(&statistics, elements, count);
    Grid grid = grid_covering(statistics.extremes, dtype);
    Value *integers = constant_create(builder->graph, dtype, *value_shape(reals));
    for (int64_t i = 0; i < count; i++) {
        int32_t integer = grid_round(grid, dtype, elements[i]);
        convert_elements((char *)integers->tensor.data + i * dtype_size(dtype), dtype, &integer, RABBET_INT32,
                         1);
    }
    return build_on_grid(builder, "DequantizeLinear", integers, grid, dtype);
}

static Error *round_activations(Rounder *rounder, const Unit *unit) {
    Node *node = copy_of(rounder, unit->node);
    Builder builder = {node->graph, node};
    for (int slot = 0; slot < unit->operand_count; slot++) {
        const Value *operand = unit->node->inputs[slot];
        const Activation *activation = survey_activation(rounder->survey, operand);
        if (activation)
            TRY(round_activation(rounder, activation, false));
        node_set_input(node, slot,
                       activation ? rounder->rounded[activation->index]
                                  : build_rounded_constant(&builder, operand, rounder->scheme->activations));
        TRY(builder_take_error(&builder));
    }
    for (int port = 0; port < node->output_count && unit->rounds_results; port++)
        TRY(round_activation(rounder, survey_activation(rounder->survey, unit->last->outputs[port]), true));
    return NULL;
}

// ---- Weights ----

// Whether ONNX Runtime gives it to its matrix product of bytes. Depthwise convolutions have another kernel.
static bool multiplies_bytes(const Scheme *scheme, const Unit *layer) {
    const Node *node = layer->node;
    if (scheme->is_for_litert || scheme->mode == RABBET_QUANTIZE_WEIGHTS ||
        scheme->activations == RABBET_INT16)
        return false;
    const Dim *dims = value_shape(node->inputs[LAYER_WEIGHTS])->dims;
    bool is_depthwise = dims[0] == node_int(node, "group") && dims[1] == 1;
    return layer->role == ROLE_PRODUCT ||
           (node_is(node, "Conv") && scheme->mode == RABBET_QUANTIZE_STATIC && !is_depthwise);
}

// Four bits are for products alone. LiteRT has no blocks, and takes uint8 only with one scale.
static WeightForm form_of(const Scheme *scheme, const Unit *layer) {
    WeightForm form = {layer->role == ROLE_PRODUCT ? scheme->weights : RABBET_INT8, layer->filter_axis,
                       .filter_axis = layer->filter_axis, .limits_pairs = multiplies_bytes(scheme, layer)};
    if (scheme->is_for_litert && scheme->activations == RABBET_UINT8)
        form.dtype = RABBET_UINT8;
    bool has_shared_filters = node_is(layer->node, "ConvTranspose") && node_int(layer->node, "group") > 1;
    if (scheme->is_per_tensor || form.dtype == RABBET_UINT8 || has_shared_filters)
        form.axis = ONE_SCALE;
    else if (form.dtype == RABBET_INT4 && !scheme->is_for_litert)
        form = (WeightForm){RABBET_INT4, !layer->filter_axis, BLOCK_SIZE};
    return form;
}

// Those of its input. Only static quantization has activations.
static const Outliers *outliers_of(const Rounder *rounder, const Unit *layer) {
    static const Outliers none = {0};
    const Activation *input = survey_activation(rounder->survey, layer->node->inputs[LAYER_INPUT]);
    return input ? &input->outliers : &none;
}

static Value *correct_bias(const Rounder *rounder, const Unit *layer, const Value *reals,
                           const Weights *weights) {
    const Value *bias = weights->form.bias;
    if (layer->summed_count == 0)
        return copy_of(rounder, bias);
    double *means = ARENA_ARRAY(rounder->scratch, double, layer->input_channels);
    for (int64_t i = 0; i < layer->input_channels; i++)
        means[i] = layer->input_sums[i] / (double)layer->summed_count *
                   outliers_factor(outliers_of(rounder, layer), i);
    return bias_correct(weights->integers->graph, bias, reals, weights, means, layer->input_channels);
}

static Error *round_layer(Rounder *rounder, const Unit *layer) {
    const Scheme *scheme = rounder->scheme;
    Node *node = copy_of(rounder, layer->node);
    Builder builder = {node->graph, node};
    WeightForm form = form_of(scheme, layer);
    if (layer->biased && scheme->mode == RABBET_QUANTIZE_STATIC) {
        form.bias = layer->biased->inputs[layer->bias_slot];
        form.input_scale = survey_activation(rounder->survey, layer->node->inputs[LAYER_INPUT])->grid.scale;
    }
    const Value *reals = layer->node->inputs[LAYER_WEIGHTS];
    if (outliers_of(rounder, layer)->bound > 0)
        reals = outliers_weights(outliers_of(rounder, layer), node->graph, reals, !layer->filter_axis);
    Weights weights = weights_round(node->graph, reals, form);
    node_set_input(node, LAYER_WEIGHTS, build_dequantized_weights(&builder, &weights));
    if (form.bias) {
        Value *bias = correct_bias(rounder, layer, reals, &weights);
        // TFLite's raiser rounds biases itself, to 64 bits where need be.
        bool is_rounded = layer->biased == layer->node && !scheme->is_for_litert;
        node_set_input(copy_of(rounder, layer->biased), layer->bias_slot,
                       is_rounded ? build_rounded_bias(&builder, bias, &weights) : bias);
    }
    return builder_take_error(&builder);
}

static Error *replace_result(Builder *builder, Node *node, Value *result) {
    TRY(builder_take_error(builder));
    result->name = node->outputs[0]->name;
    value_replace(node->outputs[0], result);
    node_remove(node);
    return NULL;
}

// Each row has a scale, which is looked up with it, so no runtime expands the table.
static Error *round_table(Rounder *rounder, const Unit *unit) {
    Node *node = copy_of(rounder, unit->node);
    Builder builder = builder_before(node);
    bool has_one_scale = rounder->scheme->is_per_tensor;
    Weights table = weights_round(node->graph, unit->node->inputs[0],
                                  (WeightForm){RABBET_INT8, has_one_scale ? ONE_SCALE : 0});
    Value *rows =
        build_cast(&builder, build(&builder, "Gather", table.integers, node->inputs[1]), RABBET_FLOAT32);
    Value *scales = table.scales;
    if (!has_one_scale) {
        Value *column = constant_view(node->graph, scales, SHAPE(tensor_count(&scales->tensor), 1));
        scales = build(&builder, "Gather", column, node->inputs[1]);
    }
    return replace_result(&builder, node, build(&builder, "Mul", rows, scales));
}

// ---- ONNX's dynamic products, in the form that ONNX Runtime fuses ----

enum { INTEGERS, SCALE, ZERO_POINT, DYNAMIC_PARTS };

static Value **build_dynamic_input(Rounder *rounder, Builder *builder, Value *x) {
    Value **parts = map_get_address(&rounder->dynamic_inputs, x);
    if (parts)
        return parts;
    parts = ARENA_ARRAY(rounder->scratch, Value *, DYNAMIC_PARTS);
    const Tensor types[] = {{RABBET_UINT8, .shape = *value_shape(x)}, {RABBET_FLOAT32}, {RABBET_UINT8}};
    build_kept(builder, "DynamicQuantizeLinear", VALUES(x), types, DYNAMIC_PARTS, parts);
    map_put_address(rounder->scratch, &rounder->dynamic_inputs, x, parts);
    return parts;
}

static Value *transpose_bytes(const Value *matrix) {
    int64_t rows = value_shape(matrix)->dims[0];
    int64_t columns = value_shape(matrix)->dims[1];
    Value *result = constant_create(matrix->graph, matrix->tensor.dtype, SHAPE(columns, rows));
    result->name = matrix->name;
    const uint8_t *from = matrix->tensor.data;
    uint8_t *to = result->tensor.data;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++)
            to[column * rows + row] = *from++;
    }
    return result;
}

static Value *build_times(Builder *builder, Value *x, float factor) {
    return factor == 1 ? x : build(builder, "Mul", x, build_scalar(builder, RABBET_FLOAT32, factor));
}

static Error *round_dynamic_product(Rounder *rounder, const Unit *layer) {
    Node *node = copy_of(rounder, layer->node);
    Builder builder = builder_before(node);
    Weights weights =
        weights_round(node->graph, layer->node->inputs[LAYER_WEIGHTS], form_of(rounder->scheme, layer));
    Value *x = node->inputs[LAYER_INPUT];
    Value **input = build_dynamic_input(rounder, &builder,
                                        node_int(node, "transA") ? build(&builder, "Transpose", x) : x);
    Value *matrix = layer->filter_axis == 0 ? transpose_bytes(weights.integers) : weights.integers;
    Value *sums = NULL;
    build_kept(&builder, "MatMulInteger",
               VALUES(input[INTEGERS], matrix, input[ZERO_POINT], weights.zero_points),
               &(Tensor){RABBET_INT32, .shape = *value_shape(node->outputs[0])}, 1, &sums);
    Value *scales = build(&builder, "Mul", input[SCALE], weights.scales);
    Value *result = build(&builder, "Mul", build_cast(&builder, sums, RABBET_FLOAT32), scales);
    result = build_times(&builder, result, node_float_or(node, "alpha", 1));
    if (node_input(node, LAYER_BIAS) && node_float(node, "beta") != 0) {
        Value *bias = build_times(&builder, node->inputs[LAYER_BIAS], node_float(node, "beta"));
        result = build(&builder, "Add", result, bias);
    }
    return replace_result(&builder, node, result);
}

static Error *round_unit(Rounder *rounder, const Unit *unit) {
    const Scheme *scheme = rounder->scheme;
    if (unit->role == ROLE_TABLE)
        return NULL;
    if (unit->role == ROLE_PRODUCT && scheme->mode == RABBET_QUANTIZE_DYNAMIC && !scheme->is_for_litert)
        return round_dynamic_product(rounder, unit);
    if (unit_is_layer(unit))
        TRY(round_layer(rounder, unit));
    return scheme->mode == RABBET_QUANTIZE_STATIC ? round_activations(rounder, unit) : NULL;
}

// ---- Inputs and outputs ----

static Error *round_inputs(Rounder *rounder, Graph *root, bool changes_types) {
    for (int i = 0; i < graph_visible_input_count(root); i++) {
        const Activation *activation =
            survey_activation(rounder->survey, rounder->survey->graph->inputs.items[i]);
        if (!activation)
            continue;
        TRY(round_activation(rounder, activation, true));
        if (!changes_types)
            continue;
        Node *quantize = value_sole_reader(root->inputs.items[i]);
        root->inputs.items[i]->tensor.dtype = rounder->scheme->activations;
        value_replace(quantize->outputs[0], root->inputs.items[i]);
        node_remove(quantize);
    }
    return NULL;
}

static Error *round_outputs(Rounder *rounder, Graph *root, bool changes_types) {
    int count = root->outputs.count;
    int visible_count = graph_visible_output_count(root);
    GraphOutput *outputs = arena_copy(rounder->scratch, root->outputs.items, count * sizeof(GraphOutput));
    graph_clear_outputs(root);
    for (int i = 0; i < count; i++) {
        const Activation *activation =
            survey_activation(rounder->survey, rounder->survey->graph->outputs.items[i].value);
        if (activation && i < visible_count) {
            TRY(round_activation(rounder, activation, false));
            Value *rounded = rounder->rounded[activation->index];
            outputs[i].value = changes_types ? rounded->producer->inputs[0] : rounded;
        }
        graph_add_output(root, outputs[i].name, outputs[i].value);
    }
    return NULL;
}

Error *rounding_build(const Survey *survey, const bool *choice, bool changes_ends, Graph *root) {
    Arena *scratch = arena_child(root->arena);
    Rounder rounder = {survey, &survey->scheme, scratch, graph_copy(survey->graph, root, scratch),
                       ARENA_ARRAY(scratch, Value *, survey->activations.count)};
    for (int i = 0; i < survey->units.count; i++) {
        if (choice[i])
            TRY(node_error(survey->units.items[i]->node, round_unit(&rounder, survey->units.items[i])));
    }
    if (survey->scheme.has_integer_inputs)
        TRY(round_inputs(&rounder, root, changes_ends));
    if (survey->scheme.has_integer_outputs)
        TRY(round_outputs(&rounder, root, changes_ends));
    // Tables come last, since their results are replaced, and the steps above find values by their originals.
    for (int i = 0; i < survey->units.count; i++) {
        if (choice[i] && survey->units.items[i]->role == ROLE_TABLE)
            TRY(round_table(&rounder, survey->units.items[i]));
    }
    arena_destroy(scratch);
    graph_sweep(root);
    constants_collect(root);
    return NULL;
}
