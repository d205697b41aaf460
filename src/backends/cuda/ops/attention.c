// Attention. In 16 bits it is one kernel, ours or cuDNN's; otherwise it is two products and a softmax.
// Every kind of mask becomes float32 that is added to the scores.
#include <float.h>
#include <math.h>

#include "ops/layer.h"
#include "ops/operators.h"

enum { QUERY, KEY, VALUE, MASK, FIRST_UNSUPPORTED_INPUT };
enum { BATCH, HEAD, TOKEN, FEATURE };
enum { WIDEST_HEAD = 128, TILE_KEYS = 64, TILE_QUERIES = 64, QUERIES_PER_WARP = 16, DNN_VARIANTS = 2 };

enum { SCORES_WORTH_DNN = 4 << 20 };

typedef struct Job {
    Tensor operands[3]; // with the four axes above
    Attention sizes;
    int64_t value_width;
    Term *mask;
    bool is_causal; // and the mask does not say so
} Job;

static Tensor split_heads(Planner *planner, Term *term, int64_t heads) {
    const int64_t *dims = term->shape.dims;
    DType storage = working_type(planner, term->dtype);
    if (term->kind != TERM_TENSOR || term->tensor.storage != storage ||
        !tensor_has_aligned_rows(&term->tensor, MOST_LANES))
        term = leaf(planner, settle_plain(planner, term, storage));
    if (term->shape.rank == 4)
        return term->tensor;
    return tensor_swap(settle_reshaped(planner, term, SHAPE(dims[0], dims[1], heads, dims[2] / heads)), HEAD,
                       TOKEN);
}

// ---- Masks ----

static Term *count_up(Planner *planner, Shape shape) {
    int64_t *numbers = ARENA_ARRAY(planner->plan->arena, int64_t, shape_count(&shape));
    for (int64_t i = 0; i < shape_count(&shape); i++)
        numbers[i] = i;
    return leaf(planner, planned_tensor(planner, RABBET_INT64, shape, numbers));
}

static void fold_causality(Planner *planner, Job *job, float hidden) {
    Term *is_visible = APPLY(planner, "LessOrEqual", count_up(planner, SHAPE(job->sizes.keys)),
                             count_up(planner, SHAPE(job->sizes.queries, 1)));
    job->mask = APPLY(planner, "Where", is_visible, job->mask ? job->mask : literal(planner, 0),
                      literal(planner, hidden));
    job->is_causal = false;
}

// Exporters leave such masks behind.
static bool adds_nothing(Planner *planner, const Term *mask) {
    const uint8_t *bytes = host->value_data(host->node_input(planner->node, MASK));
    for (size_t i = 0; bytes && i < mask->tensor.buffer->life.bytes; i++) {
        if (bytes[i] != (mask->dtype == RABBET_BOOL))
            return false;
    }
    return bytes != NULL;
}

static Term *lengthen(Planner *planner, Term *mask, int64_t keys, float hidden) {
    Shape shape = mask->shape;
    int last = shape.rank - 1;
    int64_t length = shape.dims[last];
    shape.dims[last] = keys;
    Tensor whole = scratch_tensor(planner, RABBET_FLOAT32, RABBET_FLOAT32, shape);
    assign(planner, tensor_slice(whole, last, 0, length), mask);
    assign(planner, tensor_slice(whole, last, length, keys - length), literal(planner, hidden));
    return leaf(planner, whole);
}

// The lowest float swallows any score, so a query that a mask of bools leaves no key weighs them all alike.
static void read_mask(Planner *planner, Job *job) {
    Term *mask = input_term(planner, MASK);
    job->is_causal = node_int(planner->node, "is_causal");
    if (!mask)
        return;
    int64_t length = mask->shape.rank > 0 ? mask->shape.dims[mask->shape.rank - 1] : 1;
    bool is_short = length != 1 && length < job->sizes.keys;
    if (!is_short && adds_nothing(planner, mask))
        return;
    bool is_boolean = mask->dtype == RABBET_BOOL;
    float hidden = is_boolean || length == 0 ? -FLT_MAX : -INFINITY;
    if (is_boolean)
        mask = APPLY(planner, "Where", mask, literal(planner, 0), literal(planner, hidden));
    else if (mask->dtype != RABBET_FLOAT32)
        mask = APPLY(planner, "Add", literal(planner, 0), mask);
    job->mask = is_short ? lengthen(planner, mask, job->sizes.keys, hidden) : mask;
    if (job->is_causal && hidden == -FLT_MAX)
        fold_causality(planner, job, hidden);
}

// ---- In one kernel ----

static Launch *own_launch(Planner *planner, const Job *job, const Tensor *result) {
    const Attention *sizes = &job->sizes;
    Tensor mask = {.storage = RABBET_FLOAT32};
    if (job->mask)
        mask = tensor_broadcast(settle_plain(planner, job->mask, RABBET_FLOAT32),
                                &SHAPE(sizes->batch, sizes->heads, sizes->queries, sizes->keys));
    int64_t query_tiles = divide_up(sizes->queries, TILE_QUERIES);
    Source source = source_begin(planner);
    source_define(&source, "Element", dtype_facts(result->storage).stored_as);
    source_define(&source, "SCALE", float_text(planner->arena, (float)sizes->scale));
    source_constant(&source, "WIDTH", sizes->width);
    source_constant(&source, "TILE_KEYS", TILE_KEYS);
    source_constant(&source, "IS_CAUSAL", job->is_causal);
    source_constant(&source, "HAS_MASK", job->mask != NULL);
    source_size(&source, "heads", sizes->heads);
    source_size(&source, "sharing", sizes->heads / sizes->key_heads);
    source_size(&source, "query_count", sizes->queries);
    source_size(&source, "query_tiles", query_tiles);
    source_size(&source, "key_count", sizes->keys);
    source_size(&source, "mask_key_step", mask.strides[FEATURE]);
    static const char *const names[] = {"query", "key", "value", "mask", "result"};
    const Tensor *tensors[] = {&job->operands[QUERY], &job->operands[KEY], &job->operands[VALUE], &mask,
                               result};
    for (int i = 0; i < COUNT_OF(names); i++) {
        source_pointer(&source, names[i], tensors[i]);
        source_sizes(&source, arena_format(source.arena, "%s_steps", names[i]), tensors[i]->strides, FEATURE);
    }
    int64_t row_bytes = (round_up(sizes->width, 16) + MOST_LANES) * (int64_t)sizeof(uint16_t);
    Grid grid = {sizes->batch * sizes->heads * query_tiles, TILE_QUERIES / QUERIES_PER_WARP * WARP,
                 (TILE_QUERIES + 4 * TILE_KEYS) * row_bytes};
    return source_finish(&source, "attention.cu", grid);
}

static Launch *dnn_launch(Planner *planner, const Job *job, const Tensor *result) {
    Problem problem = {PROBLEM_ATTENTION, result->storage, .attention = job->sizes};
    for (int axis = 0; axis < FEATURE; axis++) {
        problem.attention.query_steps[axis] = job->operands[QUERY].strides[axis];
        problem.attention.key_steps[axis] = job->operands[KEY].strides[axis];
        problem.attention.value_steps[axis] = job->operands[VALUE].strides[axis];
        problem.attention.result_steps[axis] = result->strides[axis];
    }
    Tensor operands[OPERAND_WORKSPACE] = {job->operands[QUERY], job->operands[KEY],
                                          job->operands[VALUE], [OPERAND_RESULT] = *result};
    return library_launch(planner, problem, operands);
}

static bool suits_dnn(const Planner *planner, const Job *job) {
    bool is_forward = true;
    for (int i = 0; i < COUNT_OF(job->operands) * FEATURE; i++)
        is_forward &= job->operands[i / FEATURE].strides[i % FEATURE] > 0;
    // It compiles a kernel for each shape, which a small problem would never earn back.
    const Attention *sizes = &job->sizes;
    const char *wanted = planner->context->preferred_method;
    bool is_large = sizes->batch * sizes->heads * sizes->queries * sizes->keys >= SCORES_WORTH_DNN;
    return is_forward && !job->mask && !job->is_causal &&
           (is_large || (wanted && strstr("cudnn attention", wanted)));
}

static void attend_at_once(Planner *planner, const Job *job, const Tensor *result) {
    Methods methods = {0};
    Launch *own = own_launch(planner, job, result);
    Launch *library = suits_dnn(planner, job) ? dnn_launch(planner, job, result) : NULL;
    for (int variant = 0; library && variant < DNN_VARIANTS; variant++)
        add_method(planner, &methods, (Method){"cudnn attention", {library}, variant});
    add_method(planner, &methods, (Method){"tiled attention", {own}});
    add_step(planner, &(Term){.node = planner->node}, methods);
}

// ---- In three steps ----

// The heads that share a key have an axis of their own, over which it is broadcast.
static Term *by_groups(Planner *planner, Tensor tensor, int64_t key_heads) {
    const int64_t *dims = tensor.shape.dims;
    tensor_reshape(&tensor,
                   SHAPE(dims[BATCH], key_heads, dims[HEAD] / key_heads, dims[TOKEN], dims[FEATURE]));
    return leaf(planner, tensor);
}

static void attend_in_steps(Planner *planner, Job *job, const Tensor *result) {
    const Attention *sizes = &job->sizes;
    if (job->is_causal)
        fold_causality(planner, job, -INFINITY);
    Term *query = by_groups(planner, job->operands[QUERY], sizes->key_heads);
    Term *key = by_groups(planner, tensor_swap(job->operands[KEY], TOKEN, FEATURE), sizes->key_heads);
    Term *products = multiply_matrices(planner, query, key,
                                       SHAPE(sizes->batch, sizes->heads, sizes->queries, sizes->keys));
    Term *scores =
        APPLY(planner, "Mul", without_head(planner, products), literal(planner, (float)sizes->scale));
    scores = job->mask ? APPLY(planner, "Add", scores, without_head(planner, job->mask)) : scores;
    Tensor weights = settle_plain(planner, softmax(planner, scores, FEATURE, false), result->storage);
    assign(planner, *result,
           multiply_matrices(planner, by_groups(planner, weights, sizes->key_heads),
                             by_groups(planner, job->operands[VALUE], sizes->key_heads), result->shape));
}

static Job read_operands(Planner *planner) {
    Term *terms[] = {input_term(planner, QUERY), input_term(planner, KEY), input_term(planner, VALUE)};
    layers_merge(planner, terms, COUNT_OF(terms));
    Job job = {0};
    for (int i = 0; i < COUNT_OF(terms); i++)
        job.operands[i] = split_heads(planner, terms[i],
                                      node_int(planner->node, i == QUERY ? "q_num_heads" : "kv_num_heads"));
    const int64_t *query = job.operands[QUERY].shape.dims;
    const int64_t *value = job.operands[VALUE].shape.dims;
    float usual_scale = (float)(1 / sqrt((double)MAX(query[FEATURE], 1)));
    job.sizes = (Attention){query[BATCH],
                            query[HEAD],
                            value[HEAD],
                            query[TOKEN],
                            value[TOKEN],
                            query[FEATURE],
                            .scale = node_float(planner->node, "scale", usual_scale)};
    job.value_width = value[FEATURE];
    return job;
}

static void plan_attention(Planner *planner) {
    Job job = read_operands(planner);
    read_mask(planner, &job);
    DType storage = job.operands[QUERY].storage;
    Term *result =
        leaf(planner, scratch_tensor(planner, result_dtype(planner), storage, result_shape(planner, 0)));
    Tensor heads = split_heads(planner, result, job.sizes.heads);
    int64_t width = job.sizes.width;
    if (job.sizes.keys == 0)
        assign(planner, heads, literal(planner, 0));
    else if (dtype_is_narrow(storage) && width == job.value_width && width % MOST_LANES == 0 &&
             width <= WIDEST_HEAD)
        attend_at_once(planner, &job, &heads);
    else
        attend_in_steps(planner, &job, &heads);
    define_result(planner, 0, result);
}

static const char *refuse_attention(const Node *node) {
    for (int slot = FIRST_UNSUPPORTED_INPUT; slot < host->node_input_count(node); slot++) {
        if (host->node_input(node, slot))
            return "the GPU's attention takes no past and no counts of keys";
    }
    if (node_float(node, "softcap", 0) > 0)
        return "the GPU's attention has no softcap";
    return node_input_dtype(node, VALUE) == node_input_dtype(node, QUERY)
               ? NULL
               : "the values have another type than the queries";
}

const Operator attention_operators[] = {{"Attention", plan_attention, refuse_attention}, {0}};
