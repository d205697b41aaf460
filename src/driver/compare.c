#include "driver/compare.h"

#include <inttypes.h>

#include "driver/engine_file.h"
#include "driver/layers.h"
#include "driver/lower.h"
#include "graph/list.h"
#include "runtime/session.h"

enum { NO_PARTNER = -1 };

// Above what rounding does to a deep network in each arithmetic, and below what a wrong layer does.
static const double float32_tolerance = 1e-4;
static const double float16_tolerance = 0.01;
static const double eight_bit_tolerance = 0.05; // bfloat16 has eight significant bits too

// An input or an output.
typedef struct End {
    const char *name;
    const char *alias; // or NULL
    const Value *value;
} End;

typedef VECTOR(End) Ends;

typedef struct Comparing {
    Arena *arena;
    Side reference;
    Side other;
    const rabbet_tensor *const *inputs;
    bool by_layer;
    Arena *scratch;
    EndPairs ends;
    bool has_moved_channels; // in an input, so outputs whose shapes agree may still differ in layout
    rabbet_comparison *comparison;
} Comparing;

// ---- Pairing the ends ----

static Ends inputs_of(Arena *arena, const Side *side) {
    const Graph *core = side->outline.graph;
    Ends ends = {0};
    for (int i = 0; i < graph_visible_input_count(core); i++) {
        const Value *input = core->inputs.items[i];
        VECTOR_PUSH(arena, &ends, (End){input->name, input->alias, input});
    }
    return ends;
}

static Ends outputs_of(Arena *arena, const Side *side) {
    const Graph *core = side->outline.graph;
    const Graph *file = side->subject.model->model.graph;
    Ends ends = {0};
    for (int i = 0; i < graph_visible_output_count(core); i++) {
        const char *alias = i < file->outputs.count ? file->outputs.items[i].value->alias : NULL;
        VECTOR_PUSH(arena, &ends, (End){core->outputs.items[i].name, alias, core->outputs.items[i].value});
    }
    return ends;
}

// Converters from TensorFlow add the port, 0, to a node's name.
static const char *without_port(Arena *arena, const char *name) {
    size_t length = strlen(name);
    return length > 2 && text_equal(name + length - 2, ":0") ? arena_text(arena, name, length - 2) : name;
}

// A converter makes names up and keeps the signature's keys, so an alias counts for more than a name.
static const End *find_namesake(Arena *arena, const Map *by_name, const End *end) {
    const End *found = end->alias ? map_get(by_name, end->alias) : NULL;
    if (!found)
        found = map_get(by_name, end->name);
    return found ? found : map_get(by_name, without_port(arena, end->name));
}

// For each of `ends`, the index of its partner or NO_PARTNER. Those that no name pairs go in order.
static const int *find_partners(Arena *arena, const Ends *ends, const Ends *partners) {
    Map by_name = {0};
    for (int i = 0; i < partners->count; i++)
        map_put(arena, &by_name, without_port(arena, partners->items[i].name), &partners->items[i]);
    for (int i = 0; i < partners->count; i++) {
        End *partner = &partners->items[i];
        map_put(arena, &by_name, partner->name, partner);
        if (partner->alias)
            map_put(arena, &by_name, partner->alias, partner);
    }
    int *indices = ARENA_ARRAY(arena, int, ends->count);
    bool *is_taken = ARENA_ARRAY(arena, bool, partners->count);
    for (int i = 0; i < ends->count; i++) {
        const End *namesake = find_namesake(arena, &by_name, &ends->items[i]);
        indices[i] = namesake ? (int)(namesake - partners->items) : NO_PARTNER;
        if (namesake)
            is_taken[indices[i]] = true;
    }
    for (int i = 0, next = 0; i < ends->count; i++) {
        while (next < partners->count && is_taken[next])
            next++;
        if (indices[i] == NO_PARTNER && next < partners->count)
            indices[i] = next++;
    }
    return indices;
}

// Integers with no scale are taken to have their partner's coding.
static Coding coding_beside(const Side *side, const Value *value, const Side *far_side,
                            const Value *partner) {
    bool is_meaningful = dtype_is_float(partner->tensor.dtype) ||
                         outline_facts(&far_side->outline, partner)->coding.scale != 0;
    return is_meaningful ? outline_facts(&side->outline, value)->coding : (Coding){0};
}

typedef struct Codings {
    Coding reference;
    Coding other;
} Codings;

static Codings add_end_pair(Comparing *comparing, const Value *reference, const Value *other) {
    VECTOR_PUSH(comparing->scratch, &comparing->ends, (EndPair){reference, other});
    return (Codings){coding_beside(&comparing->reference, reference, &comparing->other, other),
                     coding_beside(&comparing->other, other, &comparing->reference, reference)};
}

// ---- Inputs ----

static Error *take_inputs(Comparing *comparing) {
    const Graph *core = comparing->reference.outline.graph;
    for (int i = 0; i < graph_visible_input_count(core); i++) {
        const rabbet_tensor *input = comparing->inputs ? comparing->inputs[i] : NULL;
        REQUIRE(input && !input->device_type, "input '%s' must be given, in host memory",
                core->inputs.items[i]->name);
        comparing->reference.inputs[i] = input->datum.tensor;
    }
    return NULL;
}

// What still does not fit is left for the session to refuse.
static Tensor adapt_input(Comparing *comparing, const Tensor *given, const Tensor *wanted, Codings codings) {
    if (given->dtype == RABBET_LIST || wanted->dtype == RABBET_LIST)
        return *given;
    ChannelMove move = shape_differs(&given->shape, &wanted->shape)
                           ? channel_move_between(&given->shape, &wanted->shape)
                           : CHANNELS_STAY;
    if (move == CHANNELS_STAY && given->dtype == wanted->dtype && codings.other.scale == 0)
        return *given;
    comparing->has_moved_channels |= move != CHANNELS_STAY;
    Numbers numbers = numbers_load(comparing->scratch, given, codings.reference);
    numbers = numbers_move_channels(comparing->scratch, &numbers, move);
    return numbers_store(comparing->scratch, &numbers, wanted->dtype, codings.other);
}

static Error *share_inputs(Comparing *comparing) {
    Ends given = inputs_of(comparing->scratch, &comparing->reference);
    Ends wanted = inputs_of(comparing->scratch, &comparing->other);
    const int *partners = find_partners(comparing->scratch, &wanted, &given);
    for (int i = 0; i < wanted.count; i++) {
        REQUIRE(partners[i] != NO_PARTNER, "the reference has no input to match '%s'", wanted.items[i].name);
        const Value *input = wanted.items[i].value;
        Codings codings = add_end_pair(comparing, given.items[partners[i]].value, input);
        comparing->other.inputs[i] =
            adapt_input(comparing, &comparing->reference.inputs[partners[i]], &input->tensor, codings);
    }
    return NULL;
}

// ---- Outputs ----

// These return the problem, or NULL.
static const char *tally_tensors(const Comparing *comparing, const Tensor *expected, const Tensor *found,
                                 Codings codings, Tally *tally) {
    bool is_alike = shape_same(&expected->shape, &found->shape);
    ChannelMove move = is_alike ? CHANNELS_STAY : channel_move_between(&expected->shape, &found->shape);
    if (!is_alike && move == CHANNELS_STAY)
        return arena_format(comparing->arena, "the shapes differ: %s and %s",
                            shape_text(&expected->shape).text, shape_text(&found->shape).text);
    Arena *scratch = arena_child(comparing->scratch);
    Numbers reference = numbers_load(scratch, expected, codings.reference);
    Numbers other = numbers_load(scratch, found, codings.other);
    if (is_alike && comparing->has_moved_channels)
        move = channel_move_find(scratch, &reference, &other);
    reference = numbers_move_channels(scratch, &reference, move);
    tally_add(tally, &reference, &other);
    arena_destroy(scratch);
    return NULL;
}

static const char *tally_outputs(const Comparing *comparing, const Tensor *expected, const Tensor *found,
                                 Codings codings, Tally *tally) {
    if (expected->dtype != RABBET_LIST && found->dtype != RABBET_LIST)
        return tally_tensors(comparing, expected, found, codings, tally);
    if (expected->dtype != found->dtype)
        return "only one is a list";
    if (list_length(expected) != list_length(found))
        return arena_format(comparing->arena, "the lengths differ: %" PRId64 " and %" PRId64,
                            list_length(expected), list_length(found));
    const char *problem = NULL;
    for (int64_t i = 0; i < list_length(expected) && !problem; i++) {
        Tensor expected_item = list_item(expected, i);
        Tensor found_item = list_item(found, i);
        problem = tally_tensors(comparing, &expected_item, &found_item, codings, tally);
    }
    return problem;
}

static void compare_outputs(Comparing *comparing, const Tensor *expected, const Tensor *found) {
    Arena *arena = comparing->arena;
    Ends ends = outputs_of(comparing->scratch, &comparing->reference);
    Ends others = outputs_of(comparing->scratch, &comparing->other);
    const int *partners = find_partners(comparing->scratch, &ends, &others);
    for (int i = 0; i < ends.count; i++) {
        rabbet_difference difference = difference_of_problem("the other model has no such output");
        if (partners[i] != NO_PARTNER) {
            const End *other = &others.items[partners[i]];
            Codings codings = add_end_pair(comparing, ends.items[i].value, other->value);
            Tally tally = {0};
            const char *problem =
                tally_outputs(comparing, &expected[i], &found[partners[i]], codings, &tally);
            difference = problem ? difference_of_problem(problem) : tally_describe(arena, &tally);
            difference.other_name = arena_string(arena, other->name);
        }
        difference.name = arena_string(arena, ends.items[i].name);
        VECTOR_PUSH(arena, &comparing->comparison->outputs, difference);
    }
}

// ---- The whole ----

static double tolerance_of(Arena *arena, const Side *side) {
    const EngineFile *file = engine_file_of(&side->subject.model->model);
    rabbet_precision precision = engine_file_options(arena, file, side->subject.options).precision;
    DTypeSet dtypes = side->outline.dtypes;
    if (side->outline.is_quantized || precision == RABBET_PRECISION_BF16 ||
        (dtypes & (DTYPE(BFLOAT16) | DTYPES_FLOAT8)))
        return eight_bit_tolerance;
    return precision == RABBET_PRECISION_FP16 || (dtypes & DTYPE(FLOAT16)) ? float16_tolerance
                                                                           : float32_tolerance;
}

static Error *outline_side(Arena *arena, Side *side) {
    const rabbet_model *model = side->subject.model;
    Graph *core = NULL;
    TRY(model_error(model, model_lower(&model->model, arena, &core)));
    side->outline = outline_take(arena, core);
    side->inputs = ARENA_ARRAY(arena, Tensor, core->inputs.count);
    return NULL;
}

static Error *run_plainly(Comparing *comparing) {
    Arena *runs = arena_child(comparing->scratch);
    const Tensor *expected = NULL;
    const Tensor *found = NULL;
    TRY(model_error(comparing->reference.subject.model, take_inputs(comparing)));
    TRY(side_run(runs, &comparing->reference, NULL, &expected));
    TRY(model_error(comparing->other.subject.model, share_inputs(comparing)));
    TRY(side_run(runs, &comparing->other, NULL, &found));
    compare_outputs(comparing, expected, found);
    arena_destroy(runs);
    return NULL;
}

static Error *compare(void *context) {
    Comparing *comparing = context;
    Arena *scratch = comparing->scratch = arena_child(comparing->arena);
    rabbet_comparison *comparison = comparing->comparison = ARENA_NEW(comparing->arena, rabbet_comparison);
    comparison->arena = comparing->arena;
    TRY(outline_side(scratch, &comparing->reference));
    TRY(outline_side(scratch, &comparing->other));
    comparison->tolerance =
        MAX(tolerance_of(scratch, &comparing->reference), tolerance_of(scratch, &comparing->other));
    TRY(run_plainly(comparing));
    if (comparing->by_layer)
        TRY(error_context(layers_compare(comparing->arena, &comparing->reference, &comparing->other,
                                         &comparing->ends, &comparison->layers),
                          "comparing the layers"));
    arena_destroy(scratch);
    return NULL;
}

Error *models_compare(Subject reference, Subject other, const rabbet_tensor *const *inputs, bool by_layer,
                      rabbet_comparison **out_comparison) {
    Comparing comparing = {arena_create(), {reference}, {other}, inputs, by_layer};
    TRY(arena_initialize(comparing.arena, compare, &comparing));
    *out_comparison = comparing.comparison;
    return NULL;
}
