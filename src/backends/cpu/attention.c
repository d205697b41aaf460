#include "backends/cpu/attention.h"

#include <math.h>

#include "backends/cpu/gemm.h"

enum {
    BLOCK_QUERIES = 8 * GEMM_TILE_ROWS,
    FEW_QUERIES = 4, // up to here, packing costs more than it saves
    LINE_FLOATS = 16,
};

// One key head of one batch member, and a worker's scratch.
typedef struct Head {
    const Attention *job;
    int64_t batch;
    int64_t index;
    MatrixView keys;
    MatrixView values;
    PackedMatrix packed_keys;
    PackedMatrix packed_values;
    float *mask_row;
    float *scores;
} Head;

static float *heads_at(const Heads *heads, int64_t batch, int64_t head, int64_t token) {
    return heads->data + heads->offset + batch * heads->batch_stride + head * heads->head_stride +
           token * heads->token_stride;
}

// ---- The past ----

static void copy_tokens(const Attention *job, const Memory *memory, const Heads *from, int64_t head,
                        Range tokens) {
    int64_t batch = head / job->key_heads;
    int64_t count = tokens.end - tokens.begin;
    if (count == 0 || memory->width == 0)
        return;
    WordCopy copy = {heads_at(from, batch, head % job->key_heads, 0),
                     from->token_stride,
                     heads_at(&memory->all, batch, head % job->key_heads, tokens.begin),
                     memory->width,
                     count,
                     memory->width};
    if (from->token_stride == memory->width)
        memcpy(copy.to, copy.from, count * memory->width * sizeof(float));
    else
        job->kernels->copy->rows(&copy);
}

static void join_head(void *context, int64_t head, int worker) {
    (void)worker;
    const Attention *job = context;
    const Memory *memories[] = {&job->key, &job->value};
    for (int i = 0; i < COUNT_OF(memories); i++) {
        if (!memories[i]->is_joined)
            continue;
        copy_tokens(job, memories[i], &memories[i]->past, head, (Range){0, job->past_keys});
        copy_tokens(job, memories[i], &memories[i]->recent, head, (Range){job->past_keys, job->keys});
    }
}

// ---- From scores to weights ----

static int64_t visible_keys(const Attention *job, int64_t query) {
    return job->is_causal ? MIN(job->mask_length, job->past_keys + query + 1) : job->mask_length;
}

// What to add to a query's scores, or NULL.
static const float *mask_row(const Head *head, int64_t query_head, int64_t query, int64_t count) {
    const Attention *job = head->job;
    if (job->mask_kind == MASK_NONE || count == 0)
        return NULL;
    const ElementwiseKernels *kernels = job->kernels->elementwise;
    const int64_t *strides = job->mask_strides;
    int64_t at = head->batch * strides[0] + query_head * strides[1] + query * strides[2];
    const float *row = head->mask_row;
    if (job->mask_kind == MASK_ADDED)
        row = (const float *)job->mask + at;
    else
        kernels->choose((const uint8_t *)job->mask + at, 0, -INFINITY, head->mask_row,
                        strides[3] ? count : 1);
    if (strides[3])
        return row;
    kernels->spread(row, head->mask_row, 1, count);
    return head->mask_row;
}

typedef struct Weights {
    int64_t count; // those of later keys are 0, and have not been written
    float share;   // what they have yet to be multiplied by
} Weights;

static Weights weigh(const Head *head, int64_t query_head, int64_t query, float *scores) {
    const Attention *job = head->job;
    int64_t visible = visible_keys(job, query);
    float sum = job->kernels->softmax->weigh(scores, mask_row(head, query_head, query, visible), visible);
    if (sum != 0)
        return (Weights){visible, 1 / sum};
    if (job->mask_kind != MASK_BOOLEAN && visible > 0)
        return (Weights){visible, NAN};
    // As in the portable kernel, a query that sees nothing weighs all keys alike.
    job->kernels->elementwise->spread(&(float){1}, scores, 1, job->keys);
    return (Weights){job->keys, 1 / (float)MAX(job->keys, 1)};
}

// ---- The two ways to attend ----

static void attend_directly(const Head *head, int64_t query_head, int64_t query) {
    const Attention *job = head->job;
    const MatvecKernels *kernels = job->kernels->matvec;
    MatrixView keys = head->keys;
    keys.rows = visible_keys(job, query);
    kernels->dot_rows(&keys, heads_at(&job->query, head->batch, query_head, query), job->scale, head->scores);
    Weights weights = weigh(head, query_head, query, head->scores);
    MatrixView values = head->values;
    values.rows = weights.count;
    kernels->mix_rows(&values, head->scores, weights.share,
                      heads_at(&job->output, head->batch, query_head, query));
}

// Each panel is a matrix of its own, so the product can stop short of the last keys.
static void mix_values(const Head *head, int64_t rows, int64_t depth, float *output) {
    const Attention *job = head->job;
    int64_t panel = job->kernels->gemm->panel_columns;
    for (int64_t column = 0; column < job->value.width; column += panel) {
        PackedMatrix values = {head->packed_values.data + column * job->keys, depth,
                               MIN(panel, job->value.width - column)};
        gemm_multiply(&(Gemm){job->kernels, head->scores, job->score_stride, rows, values, output + column,
                              job->output.token_stride});
    }
}

static void attend_block(const Head *head, int64_t query_head, Range queries) {
    const Attention *job = head->job;
    int64_t rows = queries.end - queries.begin;
    int64_t depth = visible_keys(job, queries.end - 1);
    Gemm scoring = {job->kernels,
                    heads_at(&job->query, head->batch, query_head, queries.begin),
                    job->query.token_stride,
                    rows,
                    head->packed_keys,
                    head->scores,
                    job->score_stride};
    int64_t scored = MIN(round_up(depth, job->kernels->gemm->panel_columns), job->keys);
    gemm_multiply_block(&scoring, (Block){0, rows, 0, scored});

    Weights weights[BLOCK_QUERIES];
    for (int64_t i = 0; i < rows; i++) {
        weights[i] = weigh(head, query_head, queries.begin + i, head->scores + i * job->score_stride);
        depth = MAX(depth, weights[i].count);
    }
    for (int64_t i = 0; i < rows; i++) {
        if (weights[i].count < depth)
            memset(head->scores + i * job->score_stride + weights[i].count, 0,
                   (depth - weights[i].count) * sizeof(float));
    }
    float *output = heads_at(&job->output, head->batch, query_head, queries.begin);
    mix_values(head, rows, depth, output);
    for (int64_t i = 0; i < rows; i++) {
        float *row = output + i * job->output.token_stride;
        ChannelAffine scaling = {&(float){0}, &weights[i].share, &(float){0}};
        job->kernels->normalization->by_row(scaling, row, row, job->value.width);
    }
}

// ---- Tasks ----

static int64_t packed_key_floats(const Attention *job) {
    return job->packs ? round_up(gemm_packed_floats(job->kernels, job->key.width, job->keys), LINE_FLOATS)
                      : 0;
}

static int64_t packed_value_floats(const Attention *job) {
    return job->packs ? gemm_packed_floats(job->kernels, job->keys, job->value.width) : 0;
}

static MatrixView view_memory(const Head *head, const Memory *memory) {
    return (MatrixView){heads_at(&memory->all, head->batch, head->index, 0), memory->all.token_stride,
                        head->job->keys, memory->width};
}

static Head open_head(const Attention *job, int64_t number, float *scratch) {
    Head head = {job, number / job->key_heads, number % job->key_heads, .mask_row = scratch,
                 .scores = scratch + job->score_stride};
    head.keys = view_memory(&head, &job->key);
    head.values = view_memory(&head, &job->value);
    if (!job->packs)
        return head;
    float *packed = head.scores + job->block_queries * job->score_stride;
    GemmSource keys = {head.keys.data,   job->key.width,        job->keys,
                       head.keys.stride, .is_transposed = true, .scale = job->scale};
    GemmSource values = {head.values.data, job->keys, job->value.width, head.values.stride, .scale = 1};
    head.packed_keys = gemm_pack(job->kernels, &keys, packed);
    head.packed_values = gemm_pack(job->kernels, &values, packed + packed_key_floats(job));
    return head;
}

// A head's parts take its blocks in turn, since under a causal mask the later ones are more work.
static void attend_part(const Head *head, int64_t part) {
    const Attention *job = head->job;
    int64_t blocks = divide_up(job->queries, job->block_queries);
    for (int64_t i = part; i < job->group * blocks; i += job->query_parts) {
        int64_t query_head = head->index * job->group + i / blocks;
        if (job->packs)
            attend_block(head, query_head, split_range(job->queries, GEMM_TILE_ROWS, blocks, i % blocks));
        else
            attend_directly(head, query_head, i % blocks);
    }
}

static void run(void *context, int64_t task, int worker) {
    const Attention *job = context;
    Range parts = split_range(job->batch * job->key_heads * job->query_parts, 1, job->tasks, task);
    for (int64_t part = parts.begin; part < parts.end; part++) {
        if (job->query_parts == 1)
            join_head(context, part, worker);
        Head head = open_head(job, part / job->query_parts, worker_scratch(&job->scratch, worker));
        attend_part(&head, part % job->query_parts);
    }
}

// Every part packs its head again, so heads are cut only until the threads have even shares.
static void plan_split(Attention *job, int threads) {
    enum { MANY_PARTS = 6 };
    int64_t heads = job->batch * job->key_heads;
    int64_t blocks = job->group * divide_up(job->queries, job->block_queries);
    double scores = (double)heads * (double)job->keys * (double)(job->group * job->queries + FEW_QUERIES);
    double cycles = scores * ((double)(job->key.width + job->value.width) / 2 + 10) / job->kernels->lanes;
    int64_t wanted = split_tasks(cycles, heads * blocks, threads);
    job->query_parts = 1;
    while (wanted >= threads && job->query_parts < blocks && heads * job->query_parts % threads != 0 &&
           heads * job->query_parts < MANY_PARTS * threads)
        job->query_parts++;
    int64_t parts = heads * job->query_parts;
    job->tasks = wanted >= 2 * threads ? parts : MIN(wanted, parts);
}

void attention_plan(Planner *planner, Attention *job) {
    int64_t heads = job->batch * job->key_heads;
    job->kernels = planner->kernels;
    if (job->group * job->queries == 0 || job->value.width == 0) {
        plan_tasks(planner, "attention", heads, join_head, job);
        return;
    }
    job->packs = job->queries > FEW_QUERIES && job->mask_length > 0 && job->key.width > 0;
    job->block_queries = job->packs ? MIN(round_up(job->queries, GEMM_TILE_ROWS), BLOCK_QUERIES) : 1;
    // An odd number of cache lines, so that a tile's rows fall in different sets.
    job->score_stride = (divide_up(job->keys, LINE_FLOATS) | 1) * LINE_FLOATS;
    plan_split(job, planner->threads);
    int64_t floats =
        (1 + job->block_queries) * job->score_stride + packed_key_floats(job) + packed_value_floats(job);
    plan_worker_scratch(planner, &job->scratch, floats * sizeof(float));
    if (job->query_parts > 1 && (job->key.is_joined || job->value.is_joined))
        plan_tasks(planner, "attention", heads, join_head, job);
    plan_tasks(planner, "attention", job->tasks, run, job);
}
