// Scaled dot-product attention. A task takes a block of one head's queries from scores to output, so only
// that block of the score matrix exists at a time.
#include <inttypes.h>
#include <math.h>

#include "graph/convert.h"
#include "ops/families.h"
#include "ops/matrix.h"
#include "ops/reals.h"
#include "ops/walk.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { PRESENT_KEY = 1, PRESENT_VALUE, SCORES };
// The axes of every operand, once a 3-D one has been taken apart.
enum { BATCH, HEAD, TOKEN, FEATURE };
enum { BLOCK_QUERIES = 32 };

// The values of qk_matmul_output_mode.
typedef enum Stage { AFTER_PRODUCT, AFTER_MASK, AFTER_SOFTCAP, AFTER_SOFTMAX } Stage;

// ---- Shapes ----

// Keys and values include the past.
typedef struct Sizes {
    Dim batch;
    Dim query_heads;
    Dim key_heads;
    Dim queries;
    Dim keys;
    Dim key_width;
    Dim value_width;
} Sizes;

static Error *split_heads(const OpCall *call, int slot, Shape *out_shape) {
    const Shape *shape = &call->inputs[slot]->shape;
    const char *attribute = slot == QUERY ? "q_num_heads" : "kv_num_heads";
    *out_shape = shape->rank == 4 ? *shape : shape_of_rank(4);
    if (shape->rank == 4 || shape->rank == RANK_UNKNOWN)
        return NULL;
    REQUIRE(shape->rank == 3 && slot <= VALUE, "input %d cannot have the shape %s", slot,
            shape_text(shape).text);
    int64_t heads = node_int(call->node, attribute);
    REQUIRE(heads >= 1, "3-D inputs need a positive %s", attribute);
    Dim hidden = shape->dims[2];
    REQUIRE(!dim_is_known(hidden) || hidden % heads == 0,
            "input %d has the shape %s, which does not divide into %" PRId64 " heads", slot,
            shape_text(shape).text, heads);
    Dim width = dim_is_known(hidden) ? hidden / heads : DIM_UNKNOWN;
    *out_shape = SHAPE(shape->dims[0], heads, shape->dims[1], heads == 1 ? hidden : width);
    return shape_check(out_shape);
}

// Holds an operand to what the others have told of its four axes, and adds what it tells.
static Error *agree(const OpCall *call, int slot, Dim *batch, Dim *heads, Dim *tokens, Dim *width) {
    static const char *const names[] = {"batch size", "head count", "length", "head size"};
    Dim *known[] = {batch, heads, tokens, width};
    Shape shape;
    TRY(split_heads(call, slot, &shape));
    for (int axis = 0; axis < 4; axis++) {
        REQUIRE(!dim_differs(*known[axis], shape.dims[axis]),
                "input %d has a %s of %" PRId64 ", where %" PRId64 " is expected", slot, names[axis],
                shape.dims[axis], *known[axis]);
        *known[axis] = dim_merge(*known[axis], shape.dims[axis]);
    }
    return NULL;
}

static Error *find_sizes(const OpCall *call, Sizes *sizes) {
    *sizes =
        (Sizes){DIM_UNKNOWN, DIM_UNKNOWN, DIM_UNKNOWN, DIM_UNKNOWN, DIM_UNKNOWN, DIM_UNKNOWN, DIM_UNKNOWN};
    TRY(agree(call, QUERY, &sizes->batch, &sizes->query_heads, &sizes->queries, &sizes->key_width));
    TRY(agree(call, KEY, &sizes->batch, &sizes->key_heads, &sizes->keys, &sizes->key_width));
    TRY(agree(call, VALUE, &sizes->batch, &sizes->key_heads, &sizes->keys, &sizes->value_width));
    REQUIRE(!op_input(call, PAST_KEY) == !op_input(call, PAST_VALUE),
            "past_key and past_value must come together");
    if (op_input(call, PAST_KEY)) {
        Dim past = DIM_UNKNOWN;
        TRY(agree(call, PAST_KEY, &sizes->batch, &sizes->key_heads, &past, &sizes->key_width));
        TRY(agree(call, PAST_VALUE, &sizes->batch, &sizes->key_heads, &past, &sizes->value_width));
        sizes->keys = dim_add(past, sizes->keys);
    }
    if (dim_is_known(sizes->query_heads) && dim_is_known(sizes->key_heads)) {
        REQUIRE(sizes->key_heads > 0 && sizes->query_heads % sizes->key_heads == 0,
                "%" PRId64 " query heads cannot share %" PRId64 " key heads", sizes->query_heads,
                sizes->key_heads);
    }
    return NULL;
}

static Error *check_masks(const OpCall *call, const Sizes *sizes) {
    TRY(op_check_dtype(call, MASK, DTYPES_NUMBER | DTYPE(BOOL)));
    TRY(op_check_list(call, KEY_COUNTS, sizes->batch));
    if (!op_input(call, MASK))
        return NULL;
    // A mask may stop short of the last keys, which it then hides.
    Dim length = shape_dim(&call->inputs[MASK]->shape, -1);
    bool is_short = dim_is_known(length) && length < sizes->keys;
    Shape scores = SHAPE(sizes->batch, sizes->query_heads, sizes->queries, is_short ? length : sizes->keys);
    return op_check_broadcasts_to(call, MASK, &scores);
}

static Error *infer_attention(const OpCall *call) {
    TRY(op_check_same_dtype(call, KEY, QUERY));
    TRY(op_check_same_dtype(call, PAST_KEY, KEY));
    TRY(op_check_dtype(call, VALUE, DTYPES_FLOAT));
    TRY(op_check_same_dtype(call, PAST_VALUE, VALUE));
    int64_t stage = node_int(call->node, "qk_matmul_output_mode");
    REQUIRE(stage >= AFTER_PRODUCT && stage <= AFTER_SOFTMAX, "qk_matmul_output_mode cannot be %" PRId64,
            stage);
    Sizes sizes;
    TRY(find_sizes(call, &sizes));
    TRY(check_masks(call, &sizes));

    Shape shapes[] = {
        SHAPE(sizes.batch, sizes.query_heads, sizes.queries, sizes.value_width),
        SHAPE(sizes.batch, sizes.key_heads, sizes.keys, sizes.key_width),
        SHAPE(sizes.batch, sizes.key_heads, sizes.keys, sizes.value_width),
        SHAPE(sizes.batch, sizes.query_heads, sizes.queries, sizes.keys),
    };
    int rank = call->inputs[QUERY]->shape.rank;
    if (rank == 3)
        shapes[0] = SHAPE(sizes.batch, sizes.queries, dim_multiply(sizes.query_heads, sizes.value_width));
    else if (rank == RANK_UNKNOWN)
        shapes[0] = SHAPE_UNKNOWN;
    for (int port = 0; port < call->output_count; port++)
        *call->outputs[port] = tensor_like(call->inputs[port == PRESENT_VALUE ? VALUE : QUERY], shapes[port]);
    return NULL;
}

static double attention_flops(const OpCall *call) {
    Sizes sizes;
    error_free(find_sizes(call, &sizes));
    Shape work = SHAPE(sizes.batch, sizes.query_heads, sizes.queries, sizes.keys,
                       dim_add(sizes.key_width, sizes.value_width));
    return shape_is_static(&work) ? 2 * (double)shape_count(&work) : 0;
}

// ---- The kernel ----

// An operand of either rank, with a stride for each of the four axes.
typedef struct Heads {
    Tensor tensor;
    Shape shape;
    int64_t strides[MAX_RANK];
} Heads;

static Heads view_heads(const Tensor *tensor, int64_t count) {
    const Dim *dims = tensor->shape.dims;
    if (tensor->shape.rank == 3) {
        int64_t width = dims[2] / count;
        return (Heads){
            *tensor, SHAPE(dims[0], count, dims[1], width), {dims[1] * dims[2], width, dims[2], 1}};
    }
    Heads heads = {*tensor, tensor->shape};
    shape_strides(&heads.shape, heads.strides);
    return heads;
}

static Matrix head_matrix(const Heads *heads, int64_t batch, int64_t head, int64_t token) {
    const int64_t *strides = heads->strides;
    return matrix_at(&heads->tensor, batch * strides[BATCH] + head * strides[HEAD] + token * strides[TOKEN],
                     strides[TOKEN], 1);
}

static Heads converted(const OpCall *call, Heads heads, DType dtype) {
    Tensor given = heads.tensor;
    if (given.dtype != dtype) {
        heads.tensor = tensor_create(call->scratch, dtype, given.shape);
        convert_elements(heads.tensor.data, dtype, given.data, given.dtype, tensor_count(&given));
    }
    return heads;
}

static void copy_tokens(const Heads *to, int64_t token, const Heads *from) {
    copy_strided(head_matrix(to, 0, 0, token).data, to->strides, from->tensor.data, from->strides,
                 &from->shape, dtype_size(to->tensor.dtype));
}

// The keys or the values with their past before them, which is also what the present output holds.
static Heads join_past(const OpCall *call, const Sizes *sizes, int slot) {
    int port = slot == KEY ? PRESENT_KEY : PRESENT_VALUE;
    const Tensor *past = op_input(call, slot == KEY ? PAST_KEY : PAST_VALUE);
    Heads recent = view_heads(call->inputs[slot], sizes->key_heads);
    if (!past && port >= call->output_count)
        return recent;
    Shape shape = recent.shape;
    shape.dims[TOKEN] = sizes->keys;
    Tensor present = port < call->output_count ? *call->outputs[port]
                                               : tensor_create(call->scratch, recent.tensor.dtype, shape);
    Heads joined = view_heads(&present, sizes->key_heads);
    if (past) {
        Heads earlier = view_heads(past, sizes->key_heads);
        copy_tokens(&joined, 0, &earlier);
    }
    copy_tokens(&joined, sizes->keys - recent.shape.dims[TOKEN], &recent);
    return joined;
}

typedef struct Attention {
    Sizes sizes;
    Heads query;
    Heads key;
    Heads value;
    Heads output;
    Heads mask; // bool, or in the working type; without data if it is omitted
    int64_t mask_length;
    const int64_t *key_counts;
    int64_t past_length;
    bool is_causal;
    double scale;
    double softcap;
    const Tensor *reported; // NULL unless the scores are wanted
    Stage reported_stage;
    Tensor blocks; // a block of scores for each worker
    double *rows;  // and a row
} Attention;

typedef struct Query {
    int64_t batch;
    int64_t head;
    int64_t token;
} Query;

// Returns whether any key is left in sight.
static bool apply_masks(const Attention *job, Query query, double *scores) {
    int64_t visible = job->mask_length;
    // In a padded cache, the queries are the last of the keys that count.
    bool is_padded_cache = job->key_counts && job->past_length == 0;
    int64_t earlier = is_padded_cache ? job->key_counts[query.batch] - job->sizes.queries : job->past_length;
    if (job->is_causal)
        visible = CLAMP(earlier + query.token + 1, 0, visible);
    if (job->key_counts)
        visible = MIN(visible, job->key_counts[query.batch]);
    for (int64_t i = visible; i < job->sizes.keys; i++)
        scores[i] = -INFINITY;
    if (!job->mask.tensor.data)
        return visible > 0;

    Tensor row = {job->mask.tensor.dtype,
                  .data = head_matrix(&job->mask, query.batch, query.head, query.token).data};
    int64_t step = job->mask.strides[FEATURE];
    int64_t hidden = 0;
    for (int64_t i = 0; i < visible; i++) {
        if (row.dtype == RABBET_FLOAT64) {
            scores[i] += real_at(&row, i * step);
        } else if (row.dtype == RABBET_FLOAT32) {
            // Models count on a very negative float to swallow the score.
            scores[i] = (float)(scores[i] + real_at(&row, i * step));
        } else if (!((const uint8_t *)row.data)[i * step]) {
            scores[i] = -INFINITY;
            hidden++;
        }
    }
    return hidden < visible;
}

static void report(const Attention *job, Query query, Stage stage, const double *scores) {
    const Sizes *sizes = &job->sizes;
    int64_t row = (query.batch * sizes->query_heads + query.head) * sizes->queries + query.token;
    if (job->reported && job->reported_stage == stage)
        reals_store(job->reported, row * sizes->keys, scores, sizes->keys);
}

static void scores_to_weights(const Attention *job, Query query, double *scores) {
    int64_t keys = job->sizes.keys;
    for (int64_t i = 0; i < keys; i++)
        scores[i] *= job->scale;
    report(job, query, AFTER_PRODUCT, scores);
    bool sees_any = apply_masks(job, query, scores);
    report(job, query, AFTER_MASK, scores);
    for (int64_t i = 0; job->softcap > 0 && i < keys; i++)
        scores[i] = job->softcap * tanh(scores[i] / job->softcap);
    report(job, query, AFTER_SOFTCAP, scores);
    // A query that sees nothing weighs all keys alike, as in ONNX Runtime, rather than spreading NaN.
    if (!sees_any)
        memset(scores, 0, keys * sizeof *scores);
    reals_softmax(scores, keys);
    report(job, query, AFTER_SOFTMAX, scores);
}

static void attend_block(void *context, int64_t task, int worker) {
    const Attention *job = context;
    const Sizes *sizes = &job->sizes;
    int64_t blocks = divide_up(sizes->queries, BLOCK_QUERIES);
    int64_t batch = task / blocks / sizes->query_heads;
    int64_t head = task / blocks % sizes->query_heads;
    int64_t key_head = head / (sizes->query_heads / sizes->key_heads);
    int64_t first = task % blocks * BLOCK_QUERIES;
    int64_t count = MIN(BLOCK_QUERIES, sizes->queries - first);
    int64_t origin = worker * job->blocks.shape.dims[1] * sizes->keys;
    Matrix scores = matrix_at(&job->blocks, origin, sizes->keys, 1);

    Matrix keys = head_matrix(&job->key, batch, key_head, 0);
    MatrixProduct scoring = {job->blocks.dtype,
                             count,
                             sizes->keys,
                             sizes->key_width,
                             .left = head_matrix(&job->query, batch, head, first),
                             .right = {keys.data, keys.column_step, keys.row_step},
                             .result = scores};
    matrix_multiply(&scoring, NULL);
    double *row = job->rows + worker * sizes->keys;
    for (int64_t i = 0; i < count; i++) {
        reals_load(row, &job->blocks, origin + i * sizes->keys, sizes->keys);
        scores_to_weights(job, (Query){batch, head, first + i}, row);
        reals_store(&job->blocks, origin + i * sizes->keys, row, sizes->keys);
    }
    MatrixProduct mixing = {job->blocks.dtype,
                            count,
                            sizes->value_width,
                            sizes->keys,
                            .left = scores,
                            .right = head_matrix(&job->value, batch, key_head, 0),
                            .result = head_matrix(&job->output, batch, head, first)};
    matrix_multiply(&mixing, NULL);
}

static Error *read_masks(const OpCall *call, DType dtype, Attention *job) {
    const Sizes *sizes = &job->sizes;
    job->is_causal = node_int(call->node, "is_causal");
    job->past_length = op_input(call, PAST_KEY) ? call->inputs[PAST_KEY]->shape.dims[TOKEN] : 0;
    job->key_counts = op_read_as(call, KEY_COUNTS, RABBET_INT64);
    for (int64_t i = 0; job->key_counts && i < sizes->batch; i++) {
        REQUIRE(job->key_counts[i] >= 0 && job->key_counts[i] <= sizes->keys,
                "nonpad_kv_seqlen holds %" PRId64 ", but there are %" PRId64 " keys", job->key_counts[i],
                sizes->keys);
    }
    job->mask_length = sizes->keys;
    const Tensor *mask = op_input(call, MASK);
    if (!mask)
        return NULL;
    job->mask = converted(call, (Heads){*mask}, mask->dtype == RABBET_BOOL ? RABBET_BOOL : dtype);
    broadcast_strides(&mask->shape, 4, job->mask.strides);
    if (job->mask.strides[FEATURE] != 0)
        job->mask_length = shape_dim(&mask->shape, -1);
    return NULL;
}

static Error *run_attention(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    bool is_double = output->dtype == RABBET_FLOAT64 || call->inputs[VALUE]->dtype == RABBET_FLOAT64;
    DType dtype = is_double ? RABBET_FLOAT64 : RABBET_FLOAT32;
    Attention job = {
        .softcap = node_float(call->node, "softcap"),
        .reported = call->output_count > SCORES ? call->outputs[SCORES] : NULL,
        .reported_stage = (Stage)node_int(call->node, "qk_matmul_output_mode"),
    };
    const Sizes *sizes = &job.sizes;
    TRY(find_sizes(call, &job.sizes));
    TRY(read_masks(call, dtype, &job));
    job.key = converted(call, join_past(call, sizes, KEY), dtype);
    job.value = converted(call, join_past(call, sizes, VALUE), dtype);
    if (tensor_count(output) == 0 && (!job.reported || tensor_count(job.reported) == 0))
        return NULL;
    bool has_scale = attribute_find(node_attributes(call->node), "scale");
    job.scale = has_scale ? node_float(call->node, "scale") : 1 / sqrt((double)MAX(sizes->key_width, 1));
    job.query = converted(call, view_heads(call->inputs[QUERY], sizes->query_heads), dtype);
    Tensor result = output->dtype == dtype ? *output : tensor_create(call->scratch, dtype, output->shape);
    job.output = view_heads(&result, sizes->query_heads);

    Pool *pool = pool_for_work(call, attention_flops(call) / 8);
    int workers = pool_threads(pool);
    job.blocks =
        tensor_create(call->scratch, dtype, SHAPE(workers, MIN(sizes->queries, BLOCK_QUERIES), sizes->keys));
    job.rows = arena_buffer(call->scratch, workers * sizes->keys * sizeof(double));
    pool_run(pool, sizes->batch * sizes->query_heads * divide_up(sizes->queries, BLOCK_QUERIES), attend_block,
             &job);
    if (result.data != output->data)
        convert_elements(output->data, output->dtype, result.data, dtype, tensor_count(output));
    return NULL;
}

// The softmax is taken in double, which is at least what softmax_precision can ask for.
static const Op ops[] = {
    {"Attention", 3, 7, .extra_outputs = 3,
     .attributes =
         RULES(INT_RULE("is_causal", 0), OPTIONAL_RULE("q_num_heads", INT),
               OPTIONAL_RULE("kv_num_heads", INT), OPTIONAL_RULE("scale", FLOAT), FLOAT_RULE("softcap", 0),
               OPTIONAL_RULE("softmax_precision", INT), INT_RULE("qk_matmul_output_mode", 0)),
     .accepts = DTYPES_FLOAT, .infer = infer_attention, .run = run_attention, .flops = attention_flops},
};

const OpFamily attention_ops = {ops, COUNT_OF(ops)};
