// Reductions and global pools. What comes before and after the sum is fused as any other formula is.
#include "ops/operators.h"

enum { THREADS = 256, LOADS_PER_THREAD = 4, WIDEST_NUMBER = 8 };

typedef struct Fold {
    const char *start;
    const char *combine;
} Fold;

static const Fold sum = {"0", "a + b"};
static const Fold product = {"1", "a * b"};
static const Fold maximum = {"-FLOAT_INFINITY", "larger(a, b)"};
static const Fold minimum = {"FLOAT_INFINITY", "smaller(a, b)"};

typedef struct Reduction {
    const Fold *fold;
    int64_t length;
    int64_t inner;
} Reduction;

static Launch *reduction_launch(Planner *planner, const Reduction *reduction, const Term *input,
                                const Term *tail, const Tensor *destination) {
    int lanes = writer_lanes(tail, destination, reader_lanes(input, reduction->inner));
    int64_t count = shape_count(&destination->shape);
    // Across rows, a few neighbouring threads must still make a whole line of the cache.
    int most_slices = reduction->inner == 1 ? THREADS : THREADS / 8;
    int slices = 1;
    while (slices < most_slices && slices * LOADS_PER_THREAD < reduction->length)
        slices *= 2;

    Source source = source_begin(planner);
    source_constant(&source, "SLICES", slices);
    source_constant(&source, "ALONG_ROWS", reduction->inner == 1);
    source_define(&source, "START", reduction->fold->start);
    source_define(&source, "COMBINE", reduction->fold->combine);
    source_define(&source, "Number", dtype_is_float(input->dtype) ? "float" : "Wrapping");
    source_size(&source, "count", count);
    source_size(&source, "length", reduction->length);
    source_size(&source, "inner", reduction->inner);
    source_reader(&source, "read_input", input, lanes);
    source_writer(&source, tail, destination, lanes);
    Grid grid = {divide_up(count / lanes, THREADS / slices), THREADS, THREADS * lanes * WIDEST_NUMBER};
    return source_finish(&source, "reduce.cu", grid);
}

Launch *sum_launch(Planner *planner, const Term *term, int64_t length, int64_t inner, const Term *tail,
                   const Tensor *destination) {
    return reduction_launch(planner, &(Reduction){&sum, length, inner}, term, tail, destination);
}

static void finish_reduction(Planner *planner, Term *tail, Tensor destination) {
    const Term *head = tail->head;
    add_kernel_step(planner, tail, "reduce",
                    reduction_launch(planner, head->work, head->source, tail, &destination));
}

static Term *reduce(Planner *planner, const Fold *fold, Term *term, unsigned axes, Shape shape) {
    Reduction *reduction = ARENA_NEW(planner->arena, Reduction);
    *reduction = (Reduction){fold, 1, 1};
    bool is_scattered = false;
    int order[MAX_RANK];
    int kept_count = 0;
    int reduced_place = term->shape.rank - __builtin_popcount(axes);
    for (int axis = 0; axis < term->shape.rank; axis++) {
        int64_t size = term->shape.dims[axis];
        bool is_reduced = axes >> axis & 1;
        order[is_reduced ? reduced_place++ : kept_count++] = axis;
        is_scattered |= is_reduced && size != 1 && reduction->inner != 1;
        reduction->inner *= !is_reduced && reduction->length != 1 ? size : 1;
        reduction->length *= is_reduced ? size : 1;
    }
    if (is_scattered) {
        term = leaf(planner, tensor_permute(settle(planner, term), order));
        reduction->inner = 1;
    }
    Term *result = reading_head(planner, without_head(planner, term), shape, finish_reduction, reduction);
    // A sum may be beyond the range of float16.
    result->is_narrow = false;
    return result;
}

Term *reduce_mean(Planner *planner, Term *term, unsigned axes, Shape shape) {
    Term *total = reduce(planner, &sum, term, axes, shape);
    return APPLY(planner, "Div", total, literal(planner, (float)((const Reduction *)total->work)->length));
}

typedef struct Recipe {
    const char *op;
    const char *before;
    const Fold *fold; // NULL for a mean
    const char *after;
} Recipe;

static const Recipe recipes[] = {
    {"GlobalAveragePool"},
    {"GlobalMaxPool", NULL, &maximum},
    {"ReduceL1", "Abs", &sum},
    {"ReduceL2", "square", &sum, "Sqrt"},
    {"ReduceLogSum", NULL, &sum, "Log"},
    {"ReduceMax", NULL, &maximum},
    {"ReduceMean"},
    {"ReduceMin", NULL, &minimum},
    {"ReduceProd", NULL, &product},
    {"ReduceSum", NULL, &sum},
    {"ReduceSumSquare", "square", &sum},
};

static const Recipe *recipe_for(const Node *node) {
    const Recipe *recipe = recipes;
    while (!node_is(node, recipe->op))
        recipe++;
    return recipe;
}

static void plan_over(Planner *planner, unsigned axes) {
    const Recipe *recipe = recipe_for(planner->node);
    Shape shape = result_shape(planner, 0);
    Term *term = input_term(planner, 0);
    bool stays_in_range = term->is_narrow && (term->kind == TERM_TENSOR || term->head) &&
                          recipe->fold != &sum && recipe->fold != &product;
    term = recipe->before ? APPLY(planner, recipe->before, term) : term;
    term = recipe->fold ? reduce(planner, recipe->fold, term, axes, shape)
                        : reduce_mean(planner, term, axes, shape);
    term->is_narrow = stays_in_range;
    define_result(planner, 0, recipe->after ? APPLY(planner, recipe->after, term) : term);
}

static void plan_reduction(Planner *planner) {
    int rank = input_term(planner, 0)->shape.rank;
    unsigned axes = 0;
    for (int64_t i = 0; i < input_length(planner, 1); i++)
        axes |= 1U << axis_from_front(input_integer(planner, 1, i), rank);
    plan_over(planner, axes || node_int(planner->node, "noop_with_empty_axes") ? axes : (1U << rank) - 1);
}

static void plan_global_pool(Planner *planner) {
    unsigned axes = (1U << (input_term(planner, 0)->shape.rank - 2)) - 1;
    plan_over(planner, axes << (node_int(planner->node, "channels_last") ? 1 : 2));
}

static const char *refuse_reduction(const Node *node) {
    const Recipe *recipe = recipe_for(node);
    bool suits_integers = (recipe->fold == &sum || recipe->fold == &product) && !recipe->after;
    return suits_integers || dtype_is_float(node_input_dtype(node, 0))
               ? NULL
               : "the GPU has this op only for floats";
}

#define REDUCTION(name) \
    { name, plan_reduction, refuse_reduction }

const Operator reduction_operators[] = {
    {"GlobalAveragePool", plan_global_pool},
    {"GlobalMaxPool", plan_global_pool},
    REDUCTION("ReduceL1"),
    REDUCTION("ReduceL2"),
    REDUCTION("ReduceLogSum"),
    REDUCTION("ReduceMax"),
    REDUCTION("ReduceMean"),
    REDUCTION("ReduceMin"),
    REDUCTION("ReduceProd"),
    REDUCTION("ReduceSum"),
    REDUCTION("ReduceSumSquare"),
    {0},
};
