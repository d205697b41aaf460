// Convolutions and pools, each with those neighbours that it may run in bands with: an inverted residual
// block, a first layer with its Transpose and its pool, or the two halves of a squeeze-and-excite.
#include "backends/cpu/layers/bands.h"
#include "backends/cpu/layers/filters.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"

typedef enum Role {
    ROLE_INTERLEAVE,
    ROLE_GATE,
    ROLE_REPEAT,
    ROLE_PRODUCT,
    ROLE_DEPTHWISE,
    ROLE_POOL,        // over the last two axes
    ROLE_POOL_ACROSS, // over the last alone
    ROLE_POOL_DOWN,   // over the one before
    ROLE_DEPTH_POOL,  // over a third
} Role;

// What becomes a layer once the shapes are known.
typedef struct Stage {
    Role role;
    const Node *node;
    const Value *input; // NULL if it is part way through a node
    const Filters *filters;
    Tail tail; // likewise without an output
} Stage;

typedef struct Series {
    Stage stages[MOST_BANDED_LAYERS];
    int count;
    const Node *mean; // or NULL: a GlobalAveragePool of the last stage's output
} Series;

static bool is_pool(const Node *node) {
    return node_is(node, "MaxPool") || node_is(node, "AveragePool");
}

static bool supports(const Node *node, const char **out_reason) {
    if (!is_pool(node) && !node_is(node, "GlobalMaxPool") && !node_is(node, "GlobalAveragePool"))
        return sliding_supports_conv(node, out_reason);
    if (node->output_count > 1)
        return step_refuse(out_reason, "it gives indices");
    return sliding_supports(node, out_reason);
}

// ---- Compiling ----

static Stage *add_stage(Series *series, Role role, const Node *node, const Value *input,
                        const Value *output) {
    Stage *stage = &series->stages[series->count++];
    *stage = (Stage){role, node, input, .tail.output = output};
    return stage;
}

static bool windows_overlap_much(const Node *node) {
    enum { LEAST_OVERLAP = 4 };
    Ints kernel = node_ints(node, "kernel_shape");
    Ints strides = node_ints(node, "strides");
    return kernel.count == 2 && kernel.items[1] >= LEAST_OVERLAP &&
           kernel.items[0] / (strides.count == 2 ? strides.items[0] : 1) >= LEAST_OVERLAP;
}

// Pools are separable, so one with three axes is two, and so is one whose windows share most of their rows.
static void add_pool(Series *series, const Node *node) {
    if (value_rank(node->outputs[0]) == 5) {
        add_stage(series, ROLE_POOL, node, node->inputs[0], NULL);
        add_stage(series, ROLE_DEPTH_POOL, node, NULL, node->outputs[0]);
    } else if (windows_overlap_much(node)) {
        add_stage(series, ROLE_POOL_ACROSS, node, node->inputs[0], NULL);
        add_stage(series, ROLE_POOL_DOWN, node, NULL, node->outputs[0]);
    } else {
        add_stage(series, ROLE_POOL, node, node->inputs[0], node->outputs[0]);
    }
}

static bool has_multiplier(const FilterSource *source) {
    return source->channels == 1 && source->groups > 1 && source->filters > source->groups;
}

// With several filters for each channel, it is a plain depthwise convolution of the channels repeated.
static void add_convolution(Compiler *compiler, Series *series, const Node *node) {
    FilterSource source = filter_source(node);
    const Value *input = node->inputs[0];
    if (has_multiplier(&source)) {
        add_stage(series, ROLE_REPEAT, node, input, NULL);
        source.groups = source.filters;
        input = NULL;
    }
    Role role = depthwise_suits(compiler->kernels, &source) ? ROLE_DEPTHWISE : ROLE_PRODUCT;
    Stage *stage = add_stage(series, role, node, input, NULL);
    stage->filters = filters_pack(compiler, &source);
    compile_release_weights(compiler, node->inputs[1]);
    stage->tail = tail_compile(compiler, node->outputs[0], source.filters, sliding_bias(compiler, node));
}

static bool may_spill(const Compiler *compiler, const Value *value) {
    if (value_rank(value) != 4 || !compile_is_private(compiler, value))
        return false;
    return !shape_is_static(value_shape(value)) ||
           bands_would_spill(compiler->kernels, (double)tensor_bytes(&value->tensor));
}

// Each band reads all the weights again.
static bool has_small_weights(const Compiler *compiler, const Node *node) {
    return !bands_would_spill(compiler->kernels, 2 * (double)tensor_bytes(&node->inputs[1]->tensor));
}

static bool is_interleaving(const Node *node) {
    enum { MOST_CHANNELS = 4 };
    static const int64_t to_last[] = {0, 2, 3, 1};
    Ints order = node_ints(node, "perm");
    Dim channels = shape_dim(value_shape(node->outputs[0]), -1);
    return node_is(node, "Transpose") && order.count == 4 &&
           memcmp(order.items, to_last, sizeof to_last) == 0 && dim_is_known(channels) &&
           channels <= MOST_CHANNELS;
}

// Whether one operand of a product has a factor for each channel of the other, whatever is open.
static bool is_gate_of(const Value *gate, const Value *images) {
    const Dim *dims = value_shape(gate)->dims;
    const Dim *others = value_shape(images)->dims;
    return value_rank(gate) == 4 && value_rank(images) == 4 && dims[1] == 1 && dims[2] == 1 &&
           (dims[0] == 1 || dim_same(dims[0], others[0])) && dim_same(dims[3], others[3]);
}

static void add_lead_in(Compiler *compiler, Series *series, const Node *node) {
    const Value *input = node->inputs[0];
    const Node *lead = input->producer;
    if (!compile_can_claim(compiler, lead) || !may_spill(compiler, input) ||
        !has_small_weights(compiler, node))
        return;
    if (is_interleaving(lead))
        add_stage(series, ROLE_INTERLEAVE, lead, lead->inputs[0], input);
    for (int slot = 0; slot < 2 && series->count == 0 && node_is(lead, "Mul"); slot++) {
        if (is_gate_of(lead->inputs[!slot], lead->inputs[slot]))
            add_stage(series, ROLE_GATE, lead, lead->inputs[slot], input);
    }
    if (series->count > 0)
        compile_claim(compiler, lead);
}

// A series runs from a product through a depthwise convolution to a pointwise one, or on to a pool. It goes
// no further, since what is done twice where threads meet grows with each window.
static bool can_follow(const Compiler *compiler, const Series *series, const Node *node) {
    const Stage *last = &series->stages[series->count - 1];
    const char *reason = NULL;
    if (!node || !may_spill(compiler, last->tail.output) || !supports(node, &reason) ||
        last->role >= ROLE_POOL || !has_small_weights(compiler, last->node))
        return false;
    if (!node_is(node, "Conv"))
        return is_pool(node);
    FilterSource source = filter_source(node);
    if (!has_small_weights(compiler, node) || has_multiplier(&source))
        return false;
    if (last->role == ROLE_DEPTHWISE)
        return source.taps == 1 && source.groups == 1;
    return depthwise_suits(compiler->kernels, &source) &&
           (series->count == 1 || last[-1].role != ROLE_DEPTHWISE);
}

static const Node *claim_mean(Compiler *compiler, const Stage *stage) {
    const Value *output = stage->tail.output;
    for (const Use *use = output->uses; use && stage->role == ROLE_DEPTHWISE; use = use->next) {
        if (node_is(use->node, "GlobalAveragePool") && node_int(use->node, "channels_last") &&
            value_rank(output) == 4 && compile_can_claim(compiler, use->node)) {
            compile_claim(compiler, use->node);
            return use->node;
        }
    }
    return NULL;
}

static const void *compile(Compiler *compiler, const Node *node) {
    Series *series = ARENA_NEW(compiler->arena, Series);
    FilterSource source = node_is(node, "Conv") ? filter_source(node) : (FilterSource){0};
    if (node_is(node, "Conv") && !has_multiplier(&source))
        add_lead_in(compiler, series, node);
    for (;;) {
        if (node_is(node, "Conv"))
            add_convolution(compiler, series, node);
        else
            add_pool(series, node);
        node = compile_follower(compiler, series->stages[series->count - 1].tail.output);
        if (!can_follow(compiler, series, node))
            break;
        compile_claim(compiler, node);
    }
    series->mean = claim_mean(compiler, &series->stages[series->count - 1]);
    return series;
}

// ---- Planning ----

static Layer *plan_pool(Planner *planner, const Stage *stage) {
    Plane plane = sliding_plane(planner, stage->node);
    if (stage->role == ROLE_POOL_ACROSS)
        plane.y = axis_pointwise(plane.y.input);
    if (stage->role == ROLE_POOL_DOWN)
        plane.x = axis_pointwise(plane.x.output);
    if (value_rank(stage->node->outputs[0]) < 5)
        return pooling_layer(planner, stage->node, plane);
    int64_t batch = plan_shape(planner, stage->node->inputs[0])->dims[0];
    if (stage->role == ROLE_POOL)
        return pooling_layer(planner, stage->node,
                             (Plane){plane.y, plane.x, batch * plane.z.input, plane.channels});
    WindowAxis area = axis_pointwise(plane.y.output * plane.x.output);
    return pooling_layer(planner, stage->node, (Plane){plane.z, area, batch, plane.channels});
}

static Layer *plan_layer(Planner *planner, const Stage *stage) {
    const Node *node = stage->node;
    const Shape *output = plan_shape(planner, node->outputs[0]);
    if (stage->role == ROLE_INTERLEAVE)
        return interleaving_layer(planner, output);
    if (stage->role == ROLE_GATE)
        return gating_layer(planner, output, node->inputs[node->inputs[0] == stage->input]);
    if (stage->role >= ROLE_POOL)
        return plan_pool(planner, stage);
    Plane plane = sliding_plane(planner, node);
    if (stage->role == ROLE_REPEAT)
        return repeating_layer(planner, &plane, shape_dim(output, -1) / plane.channels);
    if (stage->role == ROLE_DEPTHWISE)
        plane.channels = shape_dim(output, -1);
    return stage->filters->plan(planner, stage->filters, plane);
}

static bool joins_next(const Planner *planner, const Stage *stage, const Layer *layer, const Layer *next) {
    return !layer_is_empty(layer) && !layer_is_empty(next) && stage[1].role != ROLE_DEPTH_POOL &&
           layer->plane.x.output == next->plane.x.input && !tail_broadcasts(planner, &stage->tail) &&
           bands_pay(planner, next);
}

// `before` is the job before, for a stage that begins part way through a node.
static void plan_job(Planner *planner, Bands *bands, const Stage *stages, const Bands *before,
                     bool sums_rows) {
    int last = bands->count - 1;
    const Layer *layer = bands->layers[last];
    const Tail *tail = &stages[last].tail;
    if (stages[0].input)
        plan_read(planner, &bands->input, stages[0].input);
    else
        plan_same_memory(planner, &bands->input, &before->output);
    for (int i = 0; i < last; i++) {
        bands->epilogues[i] = stages[i].tail.epilogue;
        if (stages[i].tail.residual)
            plan_read(planner, &bands->epilogues[i].residual, stages[i].tail.residual);
    }
    if (tail->output)
        tail_plan_begin(planner, tail, &bands->epilogues[last], &bands->output);
    else
        plan_scratch(planner, &bands->output, plane_pixels(&layer->plane) * layer->filters * sizeof(float));
    if (!layer_is_empty(layer))
        bands_plan(planner, bands, sums_rows);
    tail_plan_end(planner, tail, &bands->output);
}

static void plan_mean_alone(Planner *planner, const Node *mean) {
    Stage stage = {ROLE_POOL, mean, mean->inputs[0], .tail.output = mean->outputs[0]};
    Bands *bands = ARENA_NEW(planner->arena, Bands);
    bands->layers[bands->count++] = plan_layer(planner, &stage);
    plan_job(planner, bands, &stage, NULL, false);
}

static void plan(Planner *planner, const void *compiled) {
    const Series *series = compiled;
    Layer *layers[MOST_BANDED_LAYERS] = {0};
    for (int i = 0; i < series->count; i++)
        layers[i] = plan_layer(planner, &series->stages[i]);
    int last = series->count - 1;
    bool sums_rows = series->mean && !layer_is_empty(layers[last]) &&
                     !tail_broadcasts(planner, &series->stages[last].tail);
    Bands *bands = NULL;
    for (int first = 0, next = 0; first <= last; first = next) {
        const Bands *before = bands;
        bands = ARENA_NEW(planner->arena, Bands);
        do
            bands->layers[bands->count++] = layers[next++];
        while (next <= last &&
               joins_next(planner, &series->stages[next - 1], layers[next - 1], layers[next]));
        plan_job(planner, bands, &series->stages[first], before, sums_rows && next > last);
    }
    if (sums_rows)
        bands_plan_mean(planner, bands, series->mean->outputs[0]);
    else if (series->mean)
        plan_mean_alone(planner, series->mean);
}

const StepKind layers_step = {supports, compile, plan};
