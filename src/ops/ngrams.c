// TfIdfVectorizer for integer tokens, which counts the n-grams of a pool in each row.
#include <inttypes.h>

#include "ops/families.h"

typedef enum Weighting { TF, IDF, TF_IDF } Weighting;

static const char *const weightings[] = {"TF", "IDF", "TFIDF", NULL};

typedef struct Gram {
    const int64_t *tokens; // NULL in an empty slot
    int64_t length;
    int64_t column;
} Gram;

// An open hash table.
typedef struct GramTable {
    Gram *slots;
    uint64_t mask;
} GramTable;

// The tokens that the pool gives to n-grams of one length end where the next length's begin.
static int64_t pool_end(const Node *node, int length) {
    Ints starts = node_ints(node, "ngram_counts");
    return length < starts.count ? starts.items[length] : node_ints(node, "pool_int64s").count;
}

static Error *check_pool(const Node *node) {
    Ints starts = node_ints(node, "ngram_counts");
    int64_t grams = 0;
    for (int length = 1; length <= starts.count; length++) {
        int64_t start = starts.items[length - 1];
        int64_t end = pool_end(node, length);
        REQUIRE(start >= 0 && start <= end && end <= INT32_MAX && (end - start) % length == 0,
                "ngram_counts does not give whole %d-grams of the pool", length);
        grams += (end - start) / length;
    }
    int columns = node_ints(node, "ngram_indexes").count;
    REQUIRE(grams > 0 && grams <= columns, "the pool has %" PRId64 " n-grams, and ngram_indexes has %d",
            grams, columns);
    return NULL;
}

static Error *infer_ngrams(const OpCall *call) {
    const Node *node = call->node;
    const Shape *input = &call->inputs[0]->shape;
    int weighting = TF;
    TRY(op_choice(call, "mode", weightings, &weighting));
    TRY(check_pool(node));
    int64_t shortest = node_int(node, "min_gram_length");
    REQUIRE(shortest >= 1 && shortest <= node_int(node, "max_gram_length") &&
                node_int(node, "max_skip_count") >= 0,
            "the n-grams' lengths must be positive and in order, and their skips not negative");
    Ints columns = node_ints(node, "ngram_indexes");
    int weights = node_floats(node, "weights").count;
    int64_t width = 0;
    for (int i = 0; i < columns.count; i++) {
        REQUIRE(columns.items[i] >= 0 && columns.items[i] < (weights > 0 ? weights : MAX_ELEMENTS),
                "ngram_indexes cannot hold %" PRId64, columns.items[i]);
        width = MAX(width, columns.items[i] + 1);
    }
    REQUIRE(input->rank <= 2, "the input must be a list or a batch of them, but is %s",
            shape_text(input).text);
    call->outputs[0]->dtype = RABBET_FLOAT32;
    if (input->rank != RANK_UNKNOWN)
        call->outputs[0]->shape = input->rank == 2 ? SHAPE(input->dims[0], width) : SHAPE(width);
    return NULL;
}

// The slot that holds the tokens, which lie `step` apart, or else the empty one where they belong.
static Gram *find_gram(const GramTable *table, const int64_t *tokens, int64_t length, int64_t step) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < length; i++)
        hash = (hash + 1 + (uint64_t)tokens[i * step]) * 0x9E3779B97F4A7C15U;
    for (hash >>= 32;; hash++) {
        Gram *gram = &table->slots[hash & table->mask];
        int64_t same = 0;
        while (gram->length == length && same < length && gram->tokens[same] == tokens[same * step])
            same++;
        if (!gram->tokens || same == length)
            return gram;
    }
}

static GramTable index_pool(const OpCall *call) {
    Ints starts = node_ints(call->node, "ngram_counts");
    Ints columns = node_ints(call->node, "ngram_indexes");
    const int64_t *pool = node_ints(call->node, "pool_int64s").items;
    GramTable table = {.mask = 1};
    while (table.mask < 2 * (uint64_t)columns.count)
        table.mask = 2 * table.mask + 1;
    table.slots = ARENA_ARRAY(call->scratch, Gram, table.mask + 1);
    const int64_t *column = columns.items;
    for (int length = 1; length <= starts.count; length++) {
        int64_t end = pool_end(call->node, length);
        for (int64_t at = starts.items[length - 1]; at < end; at += length)
            *find_gram(&table, pool + at, length, 1) = (Gram){pool + at, length, *column++};
    }
    return table;
}

static void count_grams(const Node *node, const GramTable *table, Ints row, float *counts) {
    int64_t longest = MIN(node_int(node, "max_gram_length"), node_ints(node, "ngram_counts").count);
    for (int64_t length = node_int(node, "min_gram_length"); length <= longest; length++) {
        int64_t most_skipped = length > 1 ? MIN(node_int(node, "max_skip_count"), row.count) : 0;
        for (int64_t step = 1; step <= most_skipped + 1; step++) {
            for (int64_t start = 0; start + (length - 1) * step < row.count; start++) {
                const Gram *gram = find_gram(table, row.items + start, length, step);
                if (gram->tokens)
                    counts[gram->column]++;
            }
        }
    }
}

// As in ONNX Runtime and the reference evaluator, the weights go by the result's columns.
static Error *run_ngrams(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    const int64_t *tokens = op_read_as(call, 0, RABBET_INT64);
    Floats weights = node_floats(call->node, "weights");
    int weighting = TF;
    TRY(op_choice(call, "mode", weightings, &weighting));
    int64_t width = shape_dim(&output->shape, -1);
    int64_t rows = tensor_count(output) / width;
    int64_t length = tensor_count(call->inputs[0]) / rows;
    REQUIRE(length <= INT32_MAX, "a row of %" PRId64 " tokens is too long", length);
    GramTable table = index_pool(call);
    memset(output->data, 0, tensor_bytes(output));
    for (int64_t row = 0; row < rows; row++) {
        float *counts = (float *)output->data + row * width;
        count_grams(call->node, &table, (Ints){tokens + row * length, (int)length}, counts);
        for (int64_t i = 0; i < width && weighting != TF; i++)
            counts[i] = (weighting == IDF ? MIN(counts[i], 1) : counts[i]) *
                        (weights.count > 0 ? weights.items[i] : 1);
    }
    return NULL;
}

static const Op ops[] = {
    {"TfIdfVectorizer", 1, 1,
     .attributes = RULES(REQUIRED_RULE("mode", STRING), REQUIRED_RULE("min_gram_length", INT),
                         REQUIRED_RULE("max_gram_length", INT), REQUIRED_RULE("max_skip_count", INT),
                         REQUIRED_RULE("ngram_counts", INTS), REQUIRED_RULE("ngram_indexes", INTS),
                         REQUIRED_RULE("pool_int64s", INTS), OPTIONAL_RULE("weights", FLOATS)),
     .accepts = DTYPES_INDEX, .infer = infer_ngrams, .run = run_ngrams},
};

const OpFamily ngram_ops = {ops, COUNT_OF(ops)};
