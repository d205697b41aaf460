// MaxPool on bytes, and quantized averages.
#include "backends/cpu/quantized.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"

typedef struct IntegerPool {
    const Node *node;
    bool averages;
    bool counts_padding;
    QuantizedInput input;
    QuantizedOutput output;
} IntegerPool;

typedef struct PoolJob {
    const IntegerWindowKernels *kernels;
    const IntegerPool *self;
    Plane plane;
    const uint8_t *input;
    uint8_t *output;
    int64_t tasks;
} PoolJob;

// ---- Compiling ----

static bool is_average(const Node *node) {
    return node_is(node, "AveragePool") || node_is(node, "GlobalAveragePool");
}

static bool supports(const Node *node, const char **out_reason) {
    bool takes_bytes = node_is(node, "MaxPool") && node->output_count == 1 &&
                       dtype_in(node->inputs[0]->tensor.dtype, DTYPES_BYTE);
    if (!takes_bytes && !(is_average(node) && sliding_supports(node, out_reason)))
        return false;
    int rank = value_rank(node->outputs[0]);
    return (rank == 3 || rank == 4) && node_int(node, "channels_last");
}

// A small window's mean is often a tie if the scale stays the same. ONNX Runtime's floats then break it by
// their own rounding errors, which only floats can follow.
static bool leaves_ties_to_floats(const Node *node) {
    const Node *quantize = match_quantize(node->outputs[0]);
    if (!quantize || !node_is(node, "AveragePool") || rounder_of(quantize).ties_away)
        return false;
    Scaling from = scaling_of(node->inputs[0]->producer);
    Scaling to = scaling_of(quantize);
    return scaling_equal(&from, &to);
}

static bool pays(const Compiler *compiler, const Node *node) {
    return !is_average(node) ||
           (quantized_input_is_at_hand(compiler, node->inputs[0]) &&
            quantized_output_is_at_hand(compiler, node->outputs[0]) && !leaves_ties_to_floats(node));
}

// Where the scaling stays the same, LiteRT averages the stored integers, so its ties go away from their zero.
static void round_as_stored(IntegerPool *self) {
    Coding *coding = &self->input.coding;
    Rounder *rounder = &self->output.rounder;
    if (!rounder->ties_away || self->counts_padding || self->input.scale != self->output.scale ||
        coding->zero_point - coding->flip != rounder->zero_point)
        return;
    coding->zero_point = coding->flip;
    *rounder = (Rounder){rounder->low + (float)rounder->zero_point,
                         rounder->high + (float)rounder->zero_point, 0, true};
}

static const void *compile(Compiler *compiler, const Node *node) {
    IntegerPool *self = ARENA_NEW(compiler->arena, IntegerPool);
    *self = (IntegerPool){node,
                          is_average(node),
                          node_int(node, "count_include_pad") != 0,
                          {node->inputs[0], 1, coding_of(node->inputs[0]->tensor.dtype == RABBET_INT8, 0)},
                          {node->outputs[0]}};
    if (self->averages) {
        self->input = quantized_input_take(compiler, node->inputs[0]);
        self->output = quantized_output_take(compiler, node->outputs[0]);
        round_as_stored(self);
    }
    return self;
}

// ---- Running ----

static float padded_taps(const WindowAxis *axis, int64_t output) {
    return (float)axis_taps_before(axis, output, axis->input + axis->pad_after);
}

static void pool_pixel(const PoolJob *job, const Strip *strip, Range rows, int64_t x) {
    const Plane *plane = &job->plane;
    const IntegerPool *self = job->self;
    Range columns = axis_taps(&plane->x, x);
    int64_t row_bytes = plane->x.input * plane->channels;
    ByteWindow window = {job->input, .channels = plane->channels, .coding = self->input.coding,
                         .output = job->output + (strip->pixel + x - strip->x) * plane->channels};
    if (rows.begin < rows.end && columns.begin < columns.end) {
        window.first +=
            (strip->image * plane->y.input + axis_position(&plane->y, strip->y, rows.begin)) * row_bytes +
            axis_position(&plane->x, x, columns.begin) * plane->channels;
        window.rows = rows.end - rows.begin;
        window.row_stride = MIN(plane->y.dilation, plane->y.input) * row_bytes;
        window.columns = columns.end - columns.begin;
        window.column_stride = MIN(plane->x.dilation, plane->x.input) * plane->channels;
    }
    if (!self->averages) {
        job->kernels->largest(&window);
        return;
    }
    float taps = self->counts_padding ? padded_taps(&plane->y, strip->y) * padded_taps(&plane->x, x)
                                      : (float)(window.rows * window.columns);
    job->kernels->average(&window, taps * (self->output.scale / self->input.scale), &self->output.rounder);
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const PoolJob *job = context;
    const Plane *plane = &job->plane;
    Range pixels = split_range(plane_pixels(plane), 1, job->tasks, task);
    for (Strip strip = strip_first(plane, pixels); strip.count > 0; strip_advance(&strip, plane, pixels)) {
        Range rows = axis_taps(&plane->y, strip.y);
        for (int64_t x = strip.x; x < strip.x + strip.count; x++)
            pool_pixel(job, &strip, rows, x);
    }
}

static void plan(Planner *planner, const void *compiled) {
    const IntegerPool *self = compiled;
    int64_t count = tensor_count(plan_tensor(planner, self->output.value));
    PoolJob *job = ARENA_NEW(planner->arena, PoolJob);
    *job = (PoolJob){planner->kernels->integer_windows, self, sliding_plane(planner, self->node)};
    double taps = (double)job->plane.y.kernel * (double)job->plane.x.kernel;
    job->tasks = split_tasks((double)count * taps / planner->kernels->lanes, plane_pixels(&job->plane),
                             planner->threads);
    plan_read(planner, &job->input, self->input.integers);
    plan_write(planner, &job->output, self->output.value);
    plan_tasks(planner, "integer pool", job->tasks, run, job);
}

const StepKind integer_pool_step = {supports, compile, plan, pays};
