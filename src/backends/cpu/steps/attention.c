// The Attention op, with the Split that parts its queries, keys and values if they come as one tensor.
#include "backends/cpu/attention.h"

#include <math.h>

#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "ops/walk.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { PRESENT_KEY = 1, PRESENT_VALUE, SCORES };

typedef struct Fusion {
    const Node *node;
    const Node *split; // or NULL
} Fusion;

static bool supports(const Node *node, const char **out_reason) {
    if (!node_is(node, "Attention") || !step_takes_float32(node->inputs[QUERY], out_reason) ||
        !step_takes_float32(node->inputs[VALUE], out_reason))
        return false;
    const Value *mask = node_input(node, MASK);
    if (mask && !dtype_in(mask->tensor.dtype, DTYPE(FLOAT32) | DTYPE(BOOL)))
        return step_refuse(out_reason, "its mask is neither float32 nor bool");
    if (node->output_count > SCORES)
        return step_refuse(out_reason, "it gives its scores");
    if (node_input(node, KEY_COUNTS))
        return step_refuse(out_reason, "it takes nonpad_kv_seqlen");
    return !(node_float(node, "softcap") > 0) || step_refuse(out_reason, "it caps its scores");
}

static bool splits_features_for(const Compiler *compiler, const Node *split, const Node *node) {
    if (!node_is(split, "Split") || !compile_can_claim(compiler, split) ||
        value_rank(split->inputs[0]) != 3 || node_axis(split, 3) != 2)
        return false;
    for (int port = 0; port < split->output_count; port++) {
        const Value *part = split->outputs[port];
        if (!compile_is_private(compiler, part) || value_sole_reader(part) != node ||
            part->uses->slot > VALUE)
            return false;
    }
    return true;
}

static const void *compile(Compiler *compiler, const Node *node) {
    Fusion *fusion = ARENA_NEW(compiler->arena, Fusion);
    fusion->node = node;
    const Node *split = node->inputs[KEY]->producer;
    if (splits_features_for(compiler, split, node)) {
        compile_claim(compiler, split);
        fusion->split = split;
    }
    return fusion;
}

// As [batch, head, token, feature].
static Shape shape_in_heads(const Planner *planner, const Node *node, int slot) {
    const Shape *shape = plan_shape(planner, node->inputs[slot]);
    if (shape->rank == 4)
        return *shape;
    int64_t heads = node_int(node, slot == QUERY ? "q_num_heads" : "kv_num_heads");
    return SHAPE(shape->dims[0], heads, shape->dims[1], shape->dims[2] / heads);
}

static Heads lay_out_heads(const Shape *shape, int64_t width) {
    int64_t strides[MAX_RANK];
    shape_strides(shape, strides);
    if (shape->rank == 3)
        return (Heads){.batch_stride = strides[0], .head_stride = width, .token_stride = strides[1]};
    return (Heads){.batch_stride = strides[0], .head_stride = strides[1], .token_stride = strides[2]};
}

static void read_heads(Planner *planner, const Fusion *fusion, int slot, int64_t width, Heads *heads) {
    const Value *value = fusion->node->inputs[slot];
    const Node *split = value->producer == fusion->split ? fusion->split : NULL;
    const Value *source = split ? split->inputs[0] : value;
    *heads = lay_out_heads(plan_shape(planner, source), width);
    for (int port = 0; split && port < value->port; port++)
        heads->offset += plan_shape(planner, split->outputs[port])->dims[2];
    plan_read(planner, &heads->data, source);
}

static void plan_memory(Planner *planner, const Fusion *fusion, const Attention *job, int slot,
                        Memory *memory) {
    const Node *node = fusion->node;
    int past_slot = slot == KEY ? PAST_KEY : PAST_VALUE;
    int port = slot == KEY ? PRESENT_KEY : PRESENT_VALUE;
    bool is_output = port < node->output_count;
    memory->width = shape_in_heads(planner, node, slot).dims[3];
    memory->is_joined = is_output || job->past_keys > 0;
    read_heads(planner, fusion, slot, memory->width, memory->is_joined ? &memory->recent : &memory->all);
    if (!memory->is_joined)
        return;
    if (job->past_keys > 0)
        read_heads(planner, fusion, past_slot, memory->width, &memory->past);
    Shape shape = SHAPE(job->batch, job->key_heads, job->keys, memory->width);
    memory->all = lay_out_heads(&shape, memory->width);
    if (is_output)
        plan_write(planner, &memory->all.data, node->outputs[port]);
    else
        plan_scratch(planner, &memory->all.data, shape_count(&shape) * sizeof(float));
}

static void plan_mask(Planner *planner, const Value *mask, Attention *job) {
    job->mask_length = job->keys;
    if (!mask)
        return;
    const Shape *shape = plan_shape(planner, mask);
    job->mask_kind = mask->tensor.dtype == RABBET_BOOL ? MASK_BOOLEAN : MASK_ADDED;
    broadcast_strides(shape, 4, job->mask_strides);
    if (job->mask_strides[3] != 0)
        job->mask_length = shape_dim(shape, -1);
    plan_read(planner, &job->mask, mask);
}

static void plan(Planner *planner, const void *compiled) {
    const Fusion *fusion = compiled;
    const Node *node = fusion->node;
    Shape query = shape_in_heads(planner, node, QUERY);
    Shape key = shape_in_heads(planner, node, KEY);
    Attention *job = ARENA_NEW(planner->arena, Attention);
    job->batch = query.dims[0];
    job->key_heads = key.dims[1];
    job->group = query.dims[1] / key.dims[1];
    job->queries = query.dims[2];
    job->past_keys = node_input(node, PAST_KEY) ? plan_shape(planner, node->inputs[PAST_KEY])->dims[2] : 0;
    job->keys = job->past_keys + key.dims[2];
    job->scale = node_float_or(node, "scale", (float)(1 / sqrt((double)MAX(key.dims[3], 1))));
    job->is_causal = node_int(node, "is_causal") != 0;
    read_heads(planner, fusion, QUERY, query.dims[3], &job->query);
    plan_memory(planner, fusion, job, KEY, &job->key);
    plan_memory(planner, fusion, job, VALUE, &job->value);
    plan_mask(planner, node_input(node, MASK), job);
    job->output = lay_out_heads(plan_shape(planner, node->outputs[0]), job->value.width);
    plan_write(planner, &job->output.data, node->outputs[0]);
    attention_plan(planner, job);
}

const StepKind attention_step = {supports, compile, plan};
