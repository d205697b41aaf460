// LinearAttention, as ONNX has it from opset 27. Each key head keeps a matrix from keys to values, which
// every step decays, corrects and reads. The work is in float32.
#include <inttypes.h>
#include <math.h>

#include "graph/convert.h"
#include "ops/families.h"
#include "ops/reals.h"

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA, INPUT_COUNT };

// Its place in the list has a bit for the decay and one for beta.
static const char *const update_rules[] = {"linear", "gated", "delta", "gated_delta", NULL};

typedef struct Recurrence {
    Dim batch;
    Dim steps;
    int64_t query_heads;
    int64_t heads;
    Dim key_size;
    Dim value_size;
    Dim decay_width;
    Dim beta_width;
    float scale;
    const float *inputs[INPUT_COUNT];
    float *states;
    float *results;
} Recurrence;

static Dim last_dim(const OpCall *call, int slot) {
    return op_input(call, slot) ? shape_dim(&call->inputs[slot]->shape, -1) : DIM_UNKNOWN;
}

static Error *measure(const OpCall *call, Recurrence *out_job) {
    const Shape *query = &call->inputs[QUERY]->shape;
    int64_t query_heads = node_int(call->node, "q_num_heads");
    int64_t heads = node_int(call->node, "kv_num_heads");
    REQUIRE(heads > 0 && query_heads > 0 && query_heads <= MAX_ELEMENTS && query_heads % heads == 0,
            "%" PRId64 " query heads cannot share %" PRId64 " key heads", query_heads, heads);
    Dim keys = last_dim(call, KEY);
    Dim values = last_dim(call, VALUE);
    *out_job = (Recurrence){shape_dim(query, 0), shape_dim(query, 1), query_heads, heads};
    out_job->key_size = dim_is_known(keys) ? keys / heads : DIM_UNKNOWN;
    out_job->value_size = dim_is_known(values) ? values / heads : DIM_UNKNOWN;
    out_job->decay_width = last_dim(call, DECAY);
    out_job->beta_width = last_dim(call, BETA);
    return NULL;
}

static Error *infer_linear_attention(const OpCall *call) {
    Recurrence job;
    int rule = 0;
    TRY(measure(call, &job));
    TRY(op_choice(call, "update_rule", update_rules, &rule));
    REQUIRE(rule == (op_input(call, DECAY) != NULL) + 2 * (op_input(call, BETA) != NULL),
            "the inputs decay and beta do not suit the rule '%s'", update_rules[rule]);
    Dim widths[INPUT_COUNT] = {dim_multiply(job.key_size, job.query_heads),
                               dim_multiply(job.key_size, job.heads),
                               dim_multiply(job.value_size, job.heads)};
    widths[DECAY] = dim_differs(job.decay_width, job.heads) ? widths[KEY] : job.heads;
    widths[BETA] = dim_differs(job.beta_width, 1) ? job.heads : 1;
    Shape state = SHAPE(job.batch, job.heads, job.key_size, job.value_size);
    for (int slot = 0; slot < INPUT_COUNT; slot++) {
        TRY(op_check_dtype(call, slot, DTYPES_FLOAT));
        TRY(op_check_shape(call, slot,
                           slot == PAST_STATE ? &state : &SHAPE(job.batch, job.steps, widths[slot])));
    }
    call->outputs[0]->shape = SHAPE(job.batch, job.steps, dim_multiply(job.value_size, job.query_heads));
    if (call->output_count > 1)
        *call->outputs[1] = tensor_like(call->inputs[op_input(call, PAST_STATE) ? PAST_STATE : QUERY], state);
    return NULL;
}

static void add_scaled(float *restrict to, const float *restrict from, float factor, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

static void read_state(const Recurrence *job, const float *state, const float *key, float factor, float *to) {
    for (int64_t row = 0; row < job->key_size; row++)
        add_scaled(to, state + row * job->value_size, factor * key[row], job->value_size);
}

static void decay_state(const Recurrence *job, float *state, int64_t slice) {
    bool is_per_head = job->decay_width == job->heads;
    int64_t parts = is_per_head ? 1 : job->key_size;
    int64_t length = is_per_head ? job->key_size * job->value_size : job->value_size;
    for (int64_t part = 0; part < parts; part++) {
        float factor = expf(job->inputs[DECAY][slice * parts + part]);
        for (int64_t i = 0; i < length; i++)
            state[part * length + i] *= factor;
    }
}

// `slice` counts through the batch, the steps and the key heads.
static void take_step(const Recurrence *job, float *state, int64_t slice) {
    int64_t group = job->query_heads / job->heads;
    const float *key = job->inputs[KEY] + slice * job->key_size;
    float *results = job->results + slice * group * job->value_size;
    if (job->inputs[DECAY])
        decay_state(job, state, slice);
    // The results' room first holds what the step writes into the state.
    memcpy(results, job->inputs[VALUE] + slice * job->value_size, job->value_size * sizeof(float));
    float rate = 1;
    if (job->inputs[BETA]) {
        read_state(job, state, key, -1, results);
        rate = job->inputs[BETA][job->beta_width == 1 ? slice / job->heads : slice];
    }
    for (int64_t row = 0; row < job->key_size; row++)
        add_scaled(state + row * job->value_size, results, rate * key[row], job->value_size);
    memset(results, 0, group * job->value_size * sizeof(float));
    for (int64_t member = 0; member < group; member++) {
        const float *query = job->inputs[QUERY] + (slice * group + member) * job->key_size;
        read_state(job, state, query, job->scale, results + member * job->value_size);
    }
}

static void run_head(void *context, int64_t task, int worker) {
    (void)worker;
    const Recurrence *job = context;
    float *state = job->states + task * job->key_size * job->value_size;
    for (int64_t step = 0; step < job->steps; step++)
        take_step(job, state, (task / job->heads * job->steps + step) * job->heads + task % job->heads);
}

static Error *run_linear_attention(const OpCall *call) {
    Recurrence job;
    TRY(measure(call, &job));
    job.scale = node_float(call->node, "scale") != 0 ? node_float(call->node, "scale")
                                                     : 1 / sqrtf((float)job.key_size);
    for (int slot = 0; slot < INPUT_COUNT; slot++)
        job.inputs[slot] = op_read_as(call, slot, RABBET_FLOAT32);
    Shape state = SHAPE(job.batch, job.heads, job.key_size, job.value_size);
    TRY(shape_check(&state));
    job.states = ARENA_ARRAY(call->scratch, float, shape_count(&state));
    if (job.inputs[PAST_STATE])
        memcpy(job.states, job.inputs[PAST_STATE], shape_count(&state) * sizeof(float));
    job.results = arena_buffer(call->scratch, tensor_count(call->outputs[0]) * sizeof(float));
    pool_run(pool_for_work(call, (double)job.steps * (double)shape_count(&state)), job.batch * job.heads,
             run_head, &job);
    for (int port = 0; port < call->output_count; port++) {
        const Tensor *output = call->outputs[port];
        convert_elements(output->data, output->dtype, port == 0 ? job.results : job.states, RABBET_FLOAT32,
                         tensor_count(output));
    }
    return NULL;
}

static const Op ops[] = {
    {"LinearAttention", 3, INPUT_COUNT, .extra_outputs = 1,
     .attributes =
         RULES(REQUIRED_RULE("q_num_heads", INT), REQUIRED_RULE("kv_num_heads", INT),
               STRING_RULE("update_rule", "gated_delta"), FLOAT_RULE("scale", 0), INT_RULE("chunk_size", 64)),
     .accepts = DTYPES_FLOAT, .infer = infer_linear_attention, .run = run_linear_attention},
};

const OpFamily linear_attention_ops = {ops, COUNT_OF(ops)};
