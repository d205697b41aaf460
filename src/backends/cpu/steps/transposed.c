// ConvTranspose as plain convolutions. Along an axis with stride s, the outputs fall into s phases, and
// each phase meets only some of the taps. Those, reversed, are a convolution with a stride of 1.
#include <inttypes.h>

#include "backends/cpu/layers/filters.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"

enum { AXES = 3, MOST_PHASES = 4096, CHUNK_PIXELS = 144 };

// The taps t of one axis for which t * dilation % stride is the phase.
typedef struct PhaseTaps {
    int64_t phase;
    int64_t last;
    int64_t step;
    int64_t count; // perhaps 0
} PhaseTaps;

typedef struct Phase {
    PhaseTaps taps[AXES];
    const Filters *filters;
} Phase;

typedef struct Transposed {
    const Node *node;
    int64_t filters;
    Phase *phases;
    int64_t phase_count;
    Tail tail;
} Transposed;

// The first axis is the third from the end. One that the node lacks counts as 1.
static int64_t along_axis(Ints list, int axis) {
    return axis - AXES + list.count >= 0 ? list.items[axis - AXES + list.count] : 1;
}

static int64_t count_phases(const Node *node) {
    int64_t count = 1;
    for (int axis = 0; axis < AXES; axis++)
        count *= MIN(along_axis(node_ints(node, "strides"), axis), MOST_PHASES + 1);
    return count;
}

static bool supports(const Node *node, const char **out_reason) {
    return sliding_supports_transposed(node, out_reason) &&
           (count_phases(node) <= MOST_PHASES || step_refuse(out_reason, "its strides are too long"));
}

// ---- Compiling ----

static Ints kernel_of(const Node *node) {
    const Shape *weights = value_shape(node->inputs[1]);
    return (Ints){weights->dims + 2, weights->rank - 2};
}

static PhaseTaps phase_taps(const Node *node, int axis, int64_t phase) {
    int64_t stride = along_axis(node_ints(node, "strides"), axis);
    int64_t dilation = along_axis(node_ints(node, "dilations"), axis);
    PhaseTaps taps = {phase};
    for (int64_t tap = 0; tap < along_axis(kernel_of(node), axis); tap++) {
        if (tap * dilation % stride == phase)
            taps = (PhaseTaps){phase, tap, taps.count > 0 ? tap - taps.last : 0, taps.count + 1};
    }
    return taps;
}

// Where in a whole window one of a phase's taps lies.
static int64_t whole_tap(const Node *node, const Phase *phase, int64_t tap) {
    int64_t whole = 0;
    int64_t step = 1;
    for (int axis = AXES - 1; axis >= 0; axis--) {
        PhaseTaps taps = phase->taps[axis];
        whole += (taps.last - tap % taps.count * taps.step) * step;
        tap /= taps.count;
        step *= along_axis(kernel_of(node), axis);
    }
    return whole;
}

static bool meets_no_tap(const Phase *phase) {
    return phase->taps[0].count == 0 || phase->taps[1].count == 0 || phase->taps[2].count == 0;
}

// What the phases share while they are packed.
typedef struct Packing {
    const Node *node;
    const Phase *phase;
    const Tensor *weights; // NULL until a phase needs them
    float *room;
} Packing;

// The weights are [channel][filter][tap]. A phase that meets no tap gets one of zeros, in the padding.
static const void *gather_phase(Compiler *compiler, const FilterSource *source) {
    Packing *packing = source->context;
    if (!packing->weights) {
        packing->weights = compile_read_weights(compiler, source->weights);
        packing->room = arena_buffer(compiler->scratch, tensor_bytes(packing->weights));
    }
    if (meets_no_tap(packing->phase))
        return memset(packing->room, 0, source->filters * source->channels * sizeof(float));
    FilterSource whole = filter_source(packing->node);
    for (int64_t tap = 0; tap < source->taps; tap++) {
        const char *first = (const char *)packing->weights->data +
                            whole_tap(packing->node, packing->phase, tap) * sizeof(float);
        for (int64_t filter = 0; filter < source->filters; filter++) {
            int64_t pair =
                filter / whole.channels * source->channels * whole.channels + filter % whole.channels;
            float *to = packing->room + filter * source->channels * source->taps + tap;
            for (int64_t channel = 0; channel < source->channels; channel++, pair += whole.channels)
                memcpy(to + channel * source->taps, first + pair * whole.taps * sizeof(float), sizeof(float));
        }
    }
    return packing->room;
}

static const Filters *pack_phase(Compiler *compiler, Packing *packing, const Phase *phase) {
    const Node *node = packing->node;
    packing->phase = phase;
    FilterSource whole = filter_source(node);
    FilterSource source = {whole.weights,
                           whole.channels * whole.groups,
                           whole.groups,
                           whole.filters / whole.groups,
                           1,
                           1,
                           gather_phase,
                           packing,
                           "phase"};
    if (meets_no_tap(phase))
        return filters_pack(compiler, &source);
    for (int axis = 0; axis < AXES; axis++) {
        PhaseTaps taps = phase->taps[axis];
        source.taps *= taps.count;
        source.arrangement = arena_format(compiler->scratch, "%s %" PRId64 " %" PRId64 " %" PRId64,
                                          source.arrangement, taps.last, taps.step, taps.count);
    }
    PhaseTaps across = phase->taps[AXES - 1];
    if (across.step * along_axis(node_ints(node, "dilations"), AXES - 1) ==
        along_axis(node_ints(node, "strides"), AXES - 1))
        source.adjacent_taps = across.count;
    return filters_pack(compiler, &source);
}

static const void *compile(Compiler *compiler, const Node *node) {
    const Tensor *weights = &node->inputs[1]->tensor;
    Transposed *self = ARENA_NEW(compiler->arena, Transposed);
    *self = (Transposed){node, weights->shape.dims[1] * node_int(node, "group"), NULL, count_phases(node)};
    self->phases = ARENA_ARRAY(compiler->arena, Phase, self->phase_count);
    Packing packing = {node};
    const Filters *zeros = NULL;
    for (int64_t i = 0; i < self->phase_count; i++) {
        Phase *phase = &self->phases[i];
        int64_t rest = i;
        for (int axis = AXES - 1; axis >= 0; axis--) {
            int64_t stride = along_axis(node_ints(node, "strides"), axis);
            phase->taps[axis] = phase_taps(node, axis, rest % stride);
            rest /= stride;
        }
        phase->filters = meets_no_tap(phase) && zeros ? zeros : pack_phase(compiler, &packing, phase);
        if (meets_no_tap(phase))
            zeros = phase->filters;
    }
    compile_release_weights(compiler, node->inputs[1]);
    self->tail = tail_compile(compiler, node->outputs[0], self->filters, sliding_bias(compiler, node));
    return self;
}

// ---- Running. A phase computes a chunk of its pixels in scratch, and then spreads them out. ----

typedef struct PhaseJob {
    Layer *layer;
    int64_t first[AXES]; // of its outputs
} PhaseJob;

typedef struct TransposedJob {
    WindowAxis axes[AXES];
    const float *input;
    float *output;
    Epilogue epilogue;
    PhaseJob *phases;
    int64_t phase_count;
    WorkerScratch chunks;
    WorkerScratch scratch;
} TransposedJob;

static int64_t output_pixel(const TransposedJob *job, const PhaseJob *phase, const Strip *strip) {
    int64_t slices = MAX(phase->layer->plane.z.output, 1);
    int64_t places[AXES] = {strip->image % slices, strip->y, strip->x};
    int64_t pixel = strip->image / slices;
    for (int axis = 0; axis < AXES; axis++)
        pixel = pixel * job->axes[axis].output + phase->first[axis] + places[axis] * job->axes[axis].stride;
    return pixel;
}

// Fetches the task's residual, or stores its output.
static void move_chunk(const TransposedJob *job, const PhaseJob *phase, const LayerTask *task,
                       float *residual) {
    const Layer *layer = phase->layer;
    const Plane *plane = &layer->plane;
    int64_t stride = job->axes[AXES - 1].stride * layer->filters;
    for (Strip strip = strip_first(plane, task->pixels); strip.count > 0;
         strip_advance(&strip, plane, task->pixels)) {
        int64_t spread = output_pixel(job, phase, &strip) * layer->filters + task->filters.begin;
        int64_t dense = (strip.pixel - task->pixels.begin) * layer->filters + task->filters.begin;
        WordCopy copy = {task->output + dense, layer->filters,
                         job->output + spread, stride,
                         strip.count,          task->filters.end - task->filters.begin};
        if (residual)
            copy = (WordCopy){job->epilogue.residual + spread,
                              stride,
                              residual + dense,
                              layer->filters,
                              copy.rows,
                              copy.columns};
        layer->kernels->copy->rows(&copy);
    }
}

// The phases take turns, so that they find the input and the output in the cache.
static void run(void *context, int64_t index, int worker) {
    const TransposedJob *job = context;
    const PhaseJob *phase = &job->phases[index % job->phase_count];
    const Layer *layer = phase->layer;
    if (index / job->phase_count >= layer->tasks)
        return;
    Block block = layer->block(layer, index / job->phase_count);
    LayerTask task = {.filters = {block.column, block.column + block.columns},
                      .input = job->input,
                      .output = worker_scratch(&job->chunks, worker),
                      .epilogue = job->epilogue,
                      .scratch = worker_scratch(&job->scratch, worker)};
    float *residual = job->epilogue.residual ? task.output + CHUNK_PIXELS * layer->filters : NULL;
    task.epilogue.residual = residual;
    for (int64_t done = 0; done < block.rows; done += CHUNK_PIXELS) {
        task.pixels = (Range){block.row + done, block.row + MIN(done + CHUNK_PIXELS, block.rows)};
        if (residual)
            move_chunk(job, phase, &task, residual);
        layer->compute(layer, &task);
        move_chunk(job, phase, &task, NULL);
    }
}

// ---- Planning ----

static WindowAxis phase_axis(const WindowAxis *whole, PhaseTaps taps, int64_t *out_first) {
    int64_t stride = whole->stride;
    *out_first = ((taps.phase - whole->pad_before) % stride + stride) % stride;
    WindowAxis axis = axis_pointwise(whole->input);
    axis.output = divide_up(MAX(whole->output - *out_first, 0), stride);
    axis.kernel = MAX(taps.count, 1);
    axis.dilation = MAX(taps.step * whole->dilation / stride, 1);
    axis.pad_before = taps.count > 0 ? (taps.last * whole->dilation - *out_first - whole->pad_before) / stride
                                     : axis.output;
    return axis;
}

static void plan_phase(Planner *planner, const TransposedJob *job, const Plane *whole, const Phase *phase,
                       PhaseJob *out_phase) {
    WindowAxis axes[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        PhaseTaps taps = meets_no_tap(phase) ? (PhaseTaps){phase->taps[axis].phase} : phase->taps[axis];
        axes[axis] = phase_axis(&job->axes[axis], taps, &out_phase->first[axis]);
    }
    Plane plane = {axes[1], axes[2], whole->images / job->axes[0].output * axes[0].output, whole->channels};
    if (whole->z.kernel > 0)
        plane.z = axes[0];
    out_phase->layer = phase->filters->plan(planner, phase->filters, plane);
}

static void plan_phases(Planner *planner, const Transposed *self, TransposedJob *job) {
    Plane whole = sliding_plane(planner, self->node);
    job->axes[0] = whole.z.kernel > 0 ? whole.z : axis_pointwise(1);
    job->axes[1] = whole.y;
    job->axes[2] = whole.x;
    job->phase_count = self->phase_count;
    job->phases = ARENA_ARRAY(planner->arena, PhaseJob, job->phase_count);
    int64_t tasks = 0;
    size_t bytes = 0;
    for (int64_t i = 0; i < job->phase_count; i++) {
        plan_phase(planner, job, &whole, &self->phases[i], &job->phases[i]);
        tasks = MAX(tasks, job->phases[i].layer->tasks);
        bytes = MAX(bytes, job->phases[i].layer->scratch_bytes);
    }
    plan_worker_scratch(planner, &job->scratch, bytes);
    plan_worker_scratch(planner, &job->chunks, 2 * CHUNK_PIXELS * self->filters * sizeof(float));
    plan_tasks(planner, "transposed convolution", tasks * job->phase_count, run, job);
}

static void plan(Planner *planner, const void *compiled) {
    const Transposed *self = compiled;
    TransposedJob *job = ARENA_NEW(planner->arena, TransposedJob);
    plan_read(planner, &job->input, self->node->inputs[0]);
    tail_plan_begin(planner, &self->tail, &job->epilogue, &job->output);
    plan_phases(planner, self, job);
    tail_plan_end(planner, &self->tail, &job->output);
}

const StepKind transposed_step = {supports, compile, plan};
