// RNN, GRU and LSTM, with the Transposes on either side that leave the features last.
#include "backends/cpu/gemm.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/sweep.h"
#include "ops/weights.h"

enum { SLOT_COUNT = RECURRENT_PEEPHOLES + 1 };

static const int parameter_slots[] = {RECURRENT_INPUT_WEIGHTS, RECURRENT_STATE_WEIGHTS, RECURRENT_BIAS,
                                      RECURRENT_PEEPHOLES};

typedef struct Recurrent {
    const Node *node;
    Recurrence recurrence;
    const Node *before; // Transposes, or NULL
    const Node *after;
    const float *parameters; // NULL if they come at run time
} Recurrent;

static bool supports(const Node *node, const char **out_reason) {
    if (!node_is_any(node, "LSTM", "GRU", "RNN"))
        return false;
    return step_takes_float32(node->inputs[RECURRENT_INPUT], out_reason);
}

// ---- Packing ----

typedef struct Packing {
    const Kernels *kernels;
    const Recurrence *recurrence;
    CellLayout layout;
    int64_t depth;
    const char *sources[SLOT_COUNT]; // at any alignment
    float *parameters;
} Packing;

static Packing describe_packing(const Kernels *kernels, const Recurrence *recurrence, const Shape *weights) {
    CellLayout layout = {.hidden = weights->dims[1] / recurrence->gates, .units = weights->dims[1]};
    layout.gate_floats = cell_gate_floats(layout.hidden, kernels->lanes);
    layout.panels = round_up(gemm_packed_floats(kernels, weights->dims[2], layout.units), LINE_FLOATS);
    layout.bias = layout.panels + recurrence->gates * layout.gate_floats;
    layout.extra = layout.bias + layout.units;
    layout.direction_floats = round_up(layout.extra + 3 * layout.hidden, LINE_FLOATS);
    return (Packing){kernels, recurrence, layout, weights->dims[2]};
}

static size_t packed_bytes(const Packing *packing) {
    return packing->recurrence->directions * packing->layout.direction_floats * sizeof(float);
}

static float source_float(const Packing *packing, int slot, int64_t index) {
    float value = 0;
    if (packing->sources[slot])
        memcpy(&value, packing->sources[slot] + index * sizeof(float), sizeof value);
    return value;
}

// The state's bias joins the input's, except where a GRU resets it with the product.
static void pack_vectors(const Packing *packing, int64_t direction, float *parameters) {
    const CellLayout *layout = &packing->layout;
    int64_t units = layout->units;
    int64_t joined = packing->recurrence->resets_late ? GRU_CANDIDATE * layout->hidden : units;
    for (int64_t i = 0; i < 3 * layout->hidden; i++)
        parameters[layout->extra + i] =
            source_float(packing, RECURRENT_PEEPHOLES, direction * 3 * layout->hidden + i);
    for (int64_t i = 0; i < units; i++) {
        float of_state = source_float(packing, RECURRENT_BIAS, (2 * direction + 1) * units + i);
        parameters[layout->bias + i] = source_float(packing, RECURRENT_BIAS, 2 * direction * units + i);
        if (i < joined)
            parameters[layout->bias + i] += of_state;
        else
            parameters[layout->extra + i - joined] = of_state;
    }
}

static void pack_direction(void *context, int64_t direction, int worker) {
    (void)worker;
    const Packing *packing = context;
    const Recurrence *recurrence = packing->recurrence;
    const CellLayout *layout = &packing->layout;
    float *parameters = packing->parameters + direction * layout->direction_floats;
    GemmSource source = {
        .data = packing->sources[RECURRENT_INPUT_WEIGHTS] +
                direction * layout->units * packing->depth * sizeof(float),
        .depth = packing->depth,
        .columns = layout->units,
        .stride = packing->depth,
        .is_transposed = true,
        .scale = 1,
    };
    gemm_pack(packing->kernels, &source, parameters);
    int together = recurrence_resets_early(recurrence) ? GRU_CANDIDATE : recurrence->gates;
    for (int gate = 0; gate < recurrence->gates; gate += together) {
        int64_t offset = (direction * layout->units + gate * layout->hidden) * layout->hidden;
        packing->kernels->cell->pack(packing->sources[RECURRENT_STATE_WEIGHTS] + offset * sizeof(float),
                                     MIN(together, recurrence->gates - gate), layout->hidden,
                                     parameters + layout->panels + gate * layout->gate_floats);
    }
    pack_vectors(packing, direction, parameters);
}

// ---- Compiling ----

static float *pack_parameters(Compiler *compiler, const Node *node, const Recurrence *recurrence) {
    Packing packing =
        describe_packing(compiler->kernels, recurrence, value_shape(node->inputs[RECURRENT_INPUT_WEIGHTS]));
    Value *weights[COUNT_OF(parameter_slots)];
    for (int i = 0; i < COUNT_OF(parameter_slots); i++)
        weights[i] = node_input(node, parameter_slots[i]);
    Packed packed =
        compile_packed(compiler, (ValueList){weights, COUNT_OF(weights)}, packed_bytes(&packing),
                       arena_format(compiler->scratch, "%s %d", node->op_name, recurrence->resets_late));
    if (packed.is_filled)
        return packed.data;
    packing.parameters = packed.data;
    for (int i = 0; i < COUNT_OF(parameter_slots); i++) {
        const Value *value = node_input(node, parameter_slots[i]);
        packing.sources[parameter_slots[i]] = value ? compile_read_weights(compiler, value)->data : NULL;
    }
    for (int direction = 0; direction < recurrence->directions; direction++)
        pack_direction(&packing, direction, 0);
    tensor_evict(&node->inputs[RECURRENT_INPUT_WEIGHTS]->tensor);
    tensor_evict(&node->inputs[RECURRENT_STATE_WEIGHTS]->tensor);
    return packing.parameters;
}

// Layers that share their parameters, as the steps of an unrolled loop do, share the packed copy too.
static const float *compile_parameters(Compiler *compiler, const Node *node, const Recurrence *recurrence) {
    const char *key = arena_format(compiler->arena, "%s %d", node->op_name, recurrence->resets_late);
    for (int i = 0; i < COUNT_OF(parameter_slots); i++) {
        const Value *value = node_input(node, parameter_slots[i]);
        if (value && !value_is_weights(value))
            return NULL;
        key = arena_format(compiler->arena, "%s %d", key, value ? value->index : -1);
    }
    const float *shared = map_get(&compiler->shared, key);
    if (shared)
        return shared;
    float *parameters = pack_parameters(compiler, node, recurrence);
    map_put(compiler->arena, &compiler->shared, key, parameters);
    return parameters;
}

static const Node *claim_transpose(Compiler *compiler, const Node *node, int rank) {
    if (!node_is(node, "Transpose") || !compile_can_claim(compiler, node) ||
        transposed_axis(node, rank, rank - 1) != rank - 1)
        return NULL;
    compile_claim(compiler, node);
    return node;
}

static const void *compile(Compiler *compiler, const Node *node) {
    Recurrent *layer = ARENA_NEW(compiler->arena, Recurrent);
    layer->node = node;
    // The shape rule has passed this node.
    error_free(recurrence_read(node, &layer->recurrence));
    const Value *input = node->inputs[RECURRENT_INPUT];
    if (compile_is_private(compiler, input))
        layer->before = claim_transpose(compiler, input->producer, 3);
    layer->after = claim_transpose(compiler, compile_follower(compiler, node->outputs[0]), 4);
    layer->parameters = compile_parameters(compiler, node, &layer->recurrence);
    return layer;
}

// ---- Running ----

typedef struct RecurrentJob {
    Packing packing;
    const float *input;
    GemmSplit split; // of one direction's input product
    Sweep sweep;
} RecurrentJob;

static void multiply_inputs(void *context, int64_t task, int worker) {
    (void)worker;
    const RecurrentJob *job = context;
    const Sweep *sweep = &job->sweep;
    int64_t direction = task >= job->split.tasks;
    const float *parameters = sweep->parameters + direction * sweep->layout.direction_floats;
    Gemm gemm = {
        .kernels = sweep->kernels,
        .left = job->input,
        .left_stride = job->packing.depth,
        .rows = sweep->steps * sweep->batch,
        .right = {parameters, job->packing.depth, sweep->layout.units},
        .output = sweep->inputs.data + direction * sweep->inputs.direction_stride,
        .output_stride = MIN(sweep->inputs.time_stride, sweep->inputs.sequence_stride),
        .epilogue.bias = parameters + sweep->layout.bias,
    };
    gemm_multiply_block(&gemm, gemm_split_block(&job->split, task - direction * job->split.tasks));
}

static Error *run(void *context, Pool *pool) {
    const RecurrentJob *job = context;
    const Sweep *sweep = &job->sweep;
    pool_run(job->split.tasks > 1 ? pool : NULL, sweep->recurrence->directions * job->split.tasks,
             multiply_inputs, context);
    return sweep_run(sweep, pool);
}

// ---- Planning ----

static void plan_parameters(Planner *planner, const Recurrent *layer, RecurrentJob *job) {
    job->sweep.parameters = layer->parameters;
    if (layer->parameters)
        return;
    for (int i = 0; i < COUNT_OF(parameter_slots); i++) {
        const Value *value = node_input(layer->node, parameter_slots[i]);
        if (value)
            plan_read_unaligned(planner, &job->packing.sources[parameter_slots[i]], value);
    }
    plan_scratch(planner, &job->packing.parameters, packed_bytes(&job->packing));
    plan_same_memory(planner, &job->sweep.parameters, &job->packing.parameters);
    plan_tasks(planner, "recurrent", layer->recurrence.directions, pack_direction, &job->packing);
}

// The product keeps the order that the input's rows have in memory.
static void plan_inputs(Planner *planner, const Recurrent *layer, RecurrentJob *job) {
    Sweep *sweep = &job->sweep;
    bool is_swapped = layer->before && transposed_axis(layer->before, 3, 0) == 1;
    int64_t rows = sweep->steps * sweep->batch;
    int64_t stride = odd_lines(sweep->layout.units, LINE_FLOATS);
    sweep->inputs = layer->recurrence.is_batch_first != is_swapped
                        ? (TimeRows){NULL, rows * stride, stride, sweep->steps * stride}
                        : (TimeRows){NULL, rows * stride, sweep->batch * stride, stride};
    if (rows == 0)
        return;
    job->split = gemm_split(planner->kernels, rows,
                            &(PackedMatrix){NULL, job->packing.depth, sweep->layout.units}, planner->threads);
    plan_read(planner, &job->input, (layer->before ? layer->before : layer->node)->inputs[0]);
    plan_scratch(planner, &sweep->inputs.data, layer->recurrence.directions * rows * stride * sizeof(float));
}

static void plan_outputs(Planner *planner, const Recurrent *layer, TimeRows *outputs) {
    const Value *result = (layer->after ? layer->after : layer->node)->outputs[0];
    int64_t dense[MAX_RANK];
    shape_strides(plan_shape(planner, result), dense);
    int64_t strides[4] = {0};
    for (int axis = 0; axis < COUNT_OF(strides); axis++)
        strides[layer->after ? transposed_axis(layer->after, COUNT_OF(strides), axis) : axis] = dense[axis];
    *outputs = layer->recurrence.is_batch_first ? (TimeRows){NULL, strides[2], strides[1], strides[0]}
                                                : (TimeRows){NULL, strides[1], strides[0], strides[2]};
    plan_write(planner, &outputs->data, result);
}

static void plan_states(Planner *planner, const Recurrent *layer, Sweep *sweep) {
    const Node *node = layer->node;
    int64_t hidden = sweep->layout.hidden;
    TimeRows rows = layer->recurrence.is_batch_first
                        ? (TimeRows){NULL, hidden, 0, layer->recurrence.directions * hidden}
                        : (TimeRows){NULL, sweep->batch * hidden, 0, hidden};
    for (int state = 0; state < COUNT_OF(sweep->initial); state++) {
        const Value *initial = node_input(node, RECURRENT_INITIAL_HIDDEN + state);
        sweep->initial[state] = rows;
        sweep->final[state] = rows;
        if (initial)
            plan_read(planner, &sweep->initial[state].data, initial);
        if (1 + state < node->output_count)
            plan_write(planner, &sweep->final[state].data, node->outputs[1 + state]);
    }
    if (node_input(node, RECURRENT_LENGTHS))
        plan_read(planner, &sweep->lengths, node->inputs[RECURRENT_LENGTHS]);
}

static void plan(Planner *planner, const void *compiled) {
    const Recurrent *layer = compiled;
    const Node *node = layer->node;
    const Recurrence *recurrence = &layer->recurrence;
    const Dim *dims = plan_shape(planner, node->inputs[RECURRENT_INPUT])->dims;
    RecurrentJob *job = ARENA_NEW(planner->arena, RecurrentJob);
    job->packing = describe_packing(planner->kernels, recurrence,
                                    plan_shape(planner, node->inputs[RECURRENT_INPUT_WEIGHTS]));
    job->sweep = (Sweep){
        .kernels = planner->kernels,
        .recurrence = recurrence,
        .layout = job->packing.layout,
        .has_peepholes = node_input(node, RECURRENT_PEEPHOLES) != NULL,
        .steps = dims[recurrence->is_batch_first],
        .batch = dims[!recurrence->is_batch_first],
    };
    plan_parameters(planner, layer, job);
    plan_inputs(planner, layer, job);
    plan_outputs(planner, layer, &job->sweep.outputs);
    plan_states(planner, layer, &job->sweep);
    plan_scratch(planner, &job->sweep.scratch, sweep_prepare(&job->sweep, planner->threads) * sizeof(float));
    plan_call(planner, "recurrent", run, job);
}

const StepKind recurrent_step = {supports, compile, plan};
