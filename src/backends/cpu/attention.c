#include "backends/cpu/attention.h"

#include <math.h>

#include "backends/cpu/gemm.h"

enum {
    FEW_QUERIES = 4, // up to here, a panel's lanes would be mostly idle
};

// One key head of one batch member, and a worker's scratch.
typedef struct Head {
    const Attention *job;
    int64_t batch;
    int64_t index;
    MatrixView keys;
    MatrixView values;
    float *scores;    // of one query
    float *mask_rows; // one for each query of a block
    float *panel;     // the packed queries, and the kernel's scratch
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

// What to add to a query's scores, or NULL. It may be made in `room`.
static const float *mask_row(const Head *head, int64_t query_head, int64_t query, int64_t count,
                             float *room) {
    const Attention *job = head->job;
    if (job->mask_kind == MASK_NONE || count == 0)
        return NULL;
    const ElementwiseKernels *kernels = job->kernels->elementwise;
    const int64_t *strides = job->mask_strides;
    int64_t at = head->batch * strides[0] + query_head * strides[1] + query * strides[2];
    const float *row = room;
    if (job->mask_kind == MASK_ADDED)
        row = (const float *)job->mask + at;
    else
        kernels->choose((const uint8_t *)job->mask + at, 0, -INFINITY, room, strides[3] ? count : 1);
    if (strides[3])
        return row;
    kernels->spread(row, room, 1, count);
    return room;
}

typedef struct Weights {
    int64_t count; // those of later keys are 0, and have not been written
    float share;   // what they have yet to be multiplied by
} Weights;

static Weights weigh(const Head *head, int64_t query_head, int64_t query) {
    const Attention *job = head->job;
    int64_t visible = visible_keys(job, query);
    const float *mask = mask_row(head, query_head, query, visible, head->mask_rows);
    float sum = job->kernels->softmax->weigh(head->scores, mask, visible);
    if (sum != 0)
        return (Weights){visible, 1 / sum};
    if (job->mask_kind != MASK_BOOLEAN && visible > 0)
        return (Weights){visible, NAN};
    // As in the portable kernel, a query that sees nothing weighs all keys alike.
    job->kernels->elementwise->spread(&(float){1}, head->scores, 1, job->keys);
    return (Weights){job->keys, 1 / (float)MAX(job->keys, 1)};
}

// ---- The two ways to attend ----

static void attend_directly(const Head *head, int64_t query_head, int64_t query) {
    const Attention *job = head->job;
    const MatvecKernels *kernels = job->kernels->matvec;
    MatrixView keys = head->keys;
    keys.rows = visible_keys(job, query);
    kernels->dot_rows(&keys, heads_at(&job->query, head->batch, query_head, query), job->scale, head->scores);
    Weights weights = weigh(head, query_head, query);
    MatrixView values = head->values;
    values.rows = weights.count;
    kernels->mix_rows(&values, head->scores, weights.share,
                      heads_at(&job->output, head->batch, query_head, query));
}

static void attend_panel(const Head *head, int64_t query_head, int64_t first) {
    const Attention *job = head->job;
    int64_t count = MIN(job->block_queries, job->queries - first);
    GemmSource queries = {heads_at(&job->query, head->batch, query_head, first),
                          job->key.width,
                          count,
                          job->query.token_stride,
                          .is_transposed = true,
                          .scale = job->scale};
    const float *mask_rows[ATTENTION_MOST_QUERIES];
    float sums[ATTENTION_MOST_QUERIES];
    AttentionPanel panel = {
        .queries = gemm_pack(job->kernels, &queries, head->panel).data,
        .count = count,
        .keys = head->keys,
        .values = head->values,
        .mask_rows = mask_rows,
        .mask_row_count = job->mask_kind == MASK_NONE ? 0
                          : job->mask_strides[2]      ? count
                                                      : 1,
        .first_visible = visible_keys(job, first),
        .output = heads_at(&job->output, head->batch, query_head, first),
        .output_stride = job->output.token_stride,
        .sums = sums,
        .scratch = head->panel + job->block_queries * job->key.width,
    };
    panel.keys.rows = visible_keys(job, first + count - 1);
    for (int64_t i = 0; i < panel.mask_row_count; i++)
        mask_rows[i] =
            mask_row(head, query_head, first + i, panel.keys.rows, head->mask_rows + i * job->score_stride);
    job->kernels->attention->attend(&panel);
    for (int64_t i = 0; i < count; i++) {
        if (sums[i] == 0)
            attend_directly(head, query_head, first + i);
    }
}

// ---- Tasks ----

static int64_t panel_floats(const Attention *job) {
    return round_up(job->block_queries * (job->key.width + ATTENTION_BLOCK_KEYS + job->value.width),
                    LINE_FLOATS);
}

// The keys and values are read again for each panel, and mostly lie spread among those of other heads.
static int64_t gathered_floats(const Attention *job) {
    bool is_reread = job->group * job->queries > job->block_queries;
    return job->uses_panels && is_reread
               ? job->keys * (job->key.width + odd_lines(job->value.width, LINE_FLOATS))
               : 0;
}

static MatrixView gather_rows(const Attention *job, MatrixView rows, float *to, int64_t stride) {
    job->kernels->copy->rows(&(WordCopy){rows.data, rows.stride, to, stride, rows.rows, rows.columns});
    return (MatrixView){to, stride, rows.rows, rows.columns};
}

static MatrixView view_memory(const Head *head, const Memory *memory) {
    return (MatrixView){heads_at(&memory->all, head->batch, head->index, 0), memory->all.token_stride,
                        head->job->keys, memory->width};
}

static Head open_head(const Attention *job, int64_t number, float *scratch) {
    Head head = {job, number / job->key_heads, number % job->key_heads, .scores = scratch,
                 .mask_rows = scratch + job->score_stride};
    head.panel = head.mask_rows + job->block_queries * job->score_stride;
    head.keys = view_memory(&head, &job->key);
    head.values = view_memory(&head, &job->value);
    if (gathered_floats(job) == 0)
        return head;
    float *gathered = head.panel + panel_floats(job);
    head.values = gather_rows(job, head.values, gathered, odd_lines(job->value.width, LINE_FLOATS));
    head.keys = gather_rows(job, head.keys, gathered + job->keys * head.values.stride, job->key.width);
    return head;
}

// A head's parts take its blocks in turn, since under a causal mask the later ones are more work.
static void attend_part(const Head *head, int64_t part) {
    const Attention *job = head->job;
    int64_t blocks = divide_up(job->queries, job->block_queries);
    for (int64_t i = part; i < job->group * blocks; i += job->query_parts) {
        int64_t query_head = head->index * job->group + i / blocks;
        if (job->uses_panels)
            attend_panel(head, query_head, i % blocks * job->block_queries);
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

// Every part gathers its head again, so heads are cut only until the threads have even shares.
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
    job->uses_panels = job->queries > FEW_QUERIES && job->mask_length > 0 && job->key.width > 0;
    job->block_queries = job->uses_panels ? job->kernels->gemm->panel_columns : 1;
    job->score_stride = odd_lines(job->keys, LINE_FLOATS);
    plan_split(job, planner->threads);
    int64_t floats = (1 + job->block_queries) * job->score_stride + panel_floats(job) + gathered_floats(job);
    plan_worker_scratch(planner, &job->scratch, floats * sizeof(float));
    if (job->query_parts > 1 && (job->key.is_joined || job->value.is_joined))
        plan_tasks(planner, "attention", heads, join_head, job);
    plan_tasks(planner, "attention", job->tasks, run, job);
}
