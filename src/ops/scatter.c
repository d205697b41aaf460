// Ops that write elements at indices. Updates are applied in order, so the last to name a place wins.
#include <inttypes.h>
#include <math.h>

#include "graph/convert.h"
#include "ops/families.h"
#include "ops/gather.h"
#include "ops/lines.h"

enum { SCATTER_DATA, SCATTER_INDICES, SCATTER_UPDATES };

typedef enum Combination { REPLACE, ADD, MULTIPLY, TAKE_LARGER, TAKE_SMALLER } Combination;

static const char *const combination_names[] = {"none", "add", "mul", "max", "min", NULL};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_UPDATE(Type, result)                                           \
    for (int64_t block = 0; block < blocks->count; block++) {               \
        Type *y = (Type *)data + blocks->positions[block] * blocks->length; \
        const Type *x = (const Type *)updates + block * blocks->length;     \
        for (int64_t i = 0; i < blocks->length; i++)                        \
            y[i] = result;                                                  \
    }

// Sums and products are taken as `Wrapping`, where signed integers would overflow.
#define COMBINE(name, Type, Wrapping, is_nan)                                                  \
    static void name(void *data, const void *updates, const Blocks *blocks, Combination how) { \
        if (how == ADD) {                                                                      \
            EACH_UPDATE(Wrapping, y[i] + x[i])                                                 \
        } else if (how == MULTIPLY) {                                                          \
            EACH_UPDATE(Wrapping, y[i] * x[i])                                                 \
        } else if (how == TAKE_LARGER) {                                                       \
            EACH_UPDATE(Type, x[i] > y[i] || (is_nan) ? x[i] : y[i])                           \
        } else {                                                                               \
            EACH_UPDATE(Type, x[i] < y[i] || (is_nan) ? x[i] : y[i])                           \
        }                                                                                      \
    }
// NOLINTEND(bugprone-macro-parentheses)

COMBINE(combine_float32, float, float, isnan(x[i]))
COMBINE(combine_float64, double, double, isnan(x[i]))
COMBINE(combine_int64, int64_t, uint64_t, false)
COMBINE(combine_uint64, uint64_t, uint64_t, false)

static void combine(const OpCall *call, const Blocks *blocks, Combination how) {
    static void (*const combiners[])(void *, const void *, const Blocks *,
                                     Combination) = {[RABBET_FLOAT32] = combine_float32,
                                                     [RABBET_FLOAT64] = combine_float64,
                                                     [RABBET_INT64] = combine_int64,
                                                     [RABBET_UINT64] = combine_uint64};
    const Tensor *output = call->outputs[0];
    if (dtype_in(output->dtype, DTYPES_WORKING)) {
        combiners[output->dtype](output->data, call->inputs[SCATTER_UPDATES]->data, blocks, how);
        return;
    }
    DType wide = dtype_is_float(output->dtype) ? RABBET_FLOAT32 : RABBET_INT64;
    void *data = arena_buffer(call->scratch, dtype_bytes(wide, tensor_count(output)));
    convert_elements(data, wide, output->data, output->dtype, tensor_count(output));
    combiners[wide](data, op_read_as(call, SCATTER_UPDATES, wide), blocks, how);
    convert_elements(output->data, output->dtype, data, wide, tensor_count(output));
}

// Inlined with a constant size, the memcpy is one move.
static inline void place_sized(uint8_t *to, const uint8_t *from, const Blocks *blocks, size_t size) {
    for (int64_t i = 0; i < blocks->count; i++)
        memcpy(to + blocks->positions[i] * size, from + i * size, size);
}

static Error *run_scatter(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    const Tensor *updates = call->inputs[SCATTER_UPDATES];
    int how = REPLACE;
    Blocks blocks;
    TRY(op_choice(call, "reduction", combination_names, &how));
    TRY(gather_find_blocks(call, &blocks));
    memcpy(output->data, call->inputs[SCATTER_DATA]->data, tensor_bytes(output));
    size_t size = dtype_bytes(output->dtype, blocks.length);
    if (how != REPLACE)
        combine(call, &blocks, how);
    else if (size == sizeof(float))
        place_sized(output->data, updates->data, &blocks, sizeof(float));
    else
        place_sized(output->data, updates->data, &blocks, size);
    return NULL;
}

static Error *infer_scatter(const OpCall *call) {
    call->outputs[0]->shape = call->inputs[SCATTER_DATA]->shape;
    int how = REPLACE;
    TRY(op_choice(call, "reduction", combination_names, &how));
    TRY(op_check_same_dtype(call, SCATTER_UPDATES, SCATTER_DATA));
    Shape named = call->inputs[SCATTER_INDICES]->shape;
    TRY(node_is(call->node, "ScatterND") ? gather_tuples_shape(call, &named) : gather_check_elements(call));
    return op_check_shape(call, SCATTER_UPDATES, &named);
}

// ---- TensorScatter, which writes each sample's new steps into a cache ----

enum { CACHE_PAST, CACHE_UPDATE, CACHE_STARTS };

static const char *const cache_modes[] = {"linear", "circular", NULL};

static Error *infer_tensor_scatter(const OpCall *call) {
    const Shape *cache = &call->inputs[CACHE_PAST]->shape;
    const Shape *update = &call->inputs[CACHE_UPDATE]->shape;
    call->outputs[0]->shape = *cache;
    int is_circular = 0;
    TRY(op_choice(call, "mode", cache_modes, &is_circular));
    TRY(op_check_same_dtype(call, CACHE_UPDATE, CACHE_PAST));
    TRY(op_check_list(call, CACHE_STARTS, shape_dim(cache, 0)));
    if (cache->rank == RANK_UNKNOWN)
        return NULL;
    int axis = 0;
    TRY(op_axis(call, "axis", cache->rank, &axis));
    REQUIRE(axis > 0, "the sequence axis cannot be the batch axis");
    Shape expected = *cache;
    expected.dims[axis] = shape_dim(update, axis);
    REQUIRE(!dim_is_known(cache->dims[axis]) || expected.dims[axis] <= cache->dims[axis],
            "the update %s is longer than the cache %s", shape_text(update).text, shape_text(cache).text);
    return op_check_shape(call, CACHE_UPDATE, &expected);
}

static Error *run_tensor_scatter(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    const Tensor *update = call->inputs[CACHE_UPDATE];
    Lines cache;
    Lines steps;
    int is_circular = 0;
    TRY(find_lines(&output->shape, node_int(call->node, "axis"), &cache));
    TRY(find_lines(&update->shape, node_int(call->node, "axis"), &steps));
    TRY(op_choice(call, "mode", cache_modes, &is_circular));
    const int64_t *starts = op_read_as(call, CACHE_STARTS, RABBET_INT64);
    size_t row = dtype_bytes(output->dtype, cache.inner);
    memcpy(output->data, call->inputs[CACHE_PAST]->data, tensor_bytes(output));
    for (int64_t outer = 0; outer < cache.outer; outer++) {
        int64_t start = starts ? starts[outer / (cache.outer / output->shape.dims[0])] : 0;
        REQUIRE(start >= 0 && (is_circular || start <= cache.length - steps.length),
                "%" PRId64 " steps from index %" PRId64 " do not fit a cache of %" PRId64, steps.length,
                start, cache.length);
        start %= cache.length;
        int64_t before_wrap = MIN(steps.length, cache.length - start);
        uint8_t *to = (uint8_t *)output->data + outer * cache.length * row;
        const uint8_t *from = (const uint8_t *)update->data + outer * steps.length * row;
        memcpy(to + start * row, from, before_wrap * row);
        memcpy(to, from + before_wrap * row, (steps.length - before_wrap) * row);
    }
    return NULL;
}

#define SCATTERS MOVES_ANY_DTYPE, .infer = infer_scatter, .run = run_scatter

static const Op ops[] = {
    {"ScatterElements", 3, 3, .attributes = RULES(INT_RULE("axis", 0), STRING_RULE("reduction", "none")),
     SCATTERS},
    {"ScatterND", 3, 3, .attributes = RULES(STRING_RULE("reduction", "none")), SCATTERS},
    {"TensorScatter", 2, 3, .attributes = RULES(INT_RULE("axis", -2), STRING_RULE("mode", "linear")),
     MOVES_ANY_DTYPE, .infer = infer_tensor_scatter, .run = run_tensor_scatter},
};

const OpFamily scatter_ops = {ops, COUNT_OF(ops)};
