#include "driver/layers.h"

#include <inttypes.h>
#include <math.h>

#include "graph/cut.h"

// So many of the activations at one place are tried for a partner, which keeps a wide model's time linear.
enum { MAX_RIVALS = 16 };

// Where the models' depths differ, a place means less, and the values must also be this near.
static const double near_enough = 0.5;

typedef struct Trace {
    const Side *side;
    const Tensor **tensors; // by value index; NULL for what is no activation
    bool *is_paired;        // likewise
    int depth;              // of the deepest activation
} Trace;

typedef struct Pair {
    const Value *reference; // NULL if there is no pair
    const Value *other;
    ChannelMove move; // from the reference's layout to the other's
    Tally tally;
} Pair;

// The reference's activations that are at one place.
typedef struct Rivals {
    ValueVector values;
    int first_free;
} Rivals;

typedef struct Study {
    Arena *arena;
    Arena *scratch; // for one pair's numbers
    Trace reference;
    Trace other;
    Pair *pairs_by_other; // by value index
    VECTOR(Pair) pairs;   // in the other's order
} Study;

static const ValueFacts *facts_of(const Trace *trace, const Value *value) {
    return outline_facts(&trace->side->outline, value);
}

static Numbers load(const Study *study, const Trace *trace, const Value *value, const Tensor *tensor) {
    return numbers_load(study->scratch, tensor, facts_of(trace, value)->coding);
}

static Numbers load_traced(const Study *study, const Trace *trace, const Value *value) {
    return load(study, trace, value, trace->tensors[value->index]);
}

static Error *record_trace(Arena *arena, const Side *side, Trace *out_trace) {
    const Outline *outline = &side->outline;
    Trace trace = {side, ARENA_ARRAY(arena, const Tensor *, outline->graph->value_count),
                   ARENA_ARRAY(arena, bool, outline->graph->value_count)};
    const Tensor *results = NULL;
    if (outline->activations.count > 0)
        TRY(side_run(arena, side, &(Probe){outline->activations}, &results));
    for (int i = 0; i < outline->activations.count; i++) {
        const Value *value = outline->activations.items[i];
        trace.tensors[value->index] = &results[i];
        trace.depth = MAX(trace.depth, outline_facts(outline, value)->depth);
    }
    *out_trace = trace;
    return NULL;
}

// ---- Pairing ----

static bool is_free(const Trace *trace, const Value *site) {
    return site && trace->tensors[site->index] && !trace->is_paired[site->index];
}

// Past a faulty layer the numbers tell nothing, so the convolutions are asked first.
static ChannelMove find_move(const Study *study, const Pair *pair, const Numbers *expected,
                             const Numbers *found) {
    Channels from = facts_of(&study->reference, pair->reference)->channels;
    Channels to = facts_of(&study->other, pair->other)->channels;
    if (from == to && from != CHANNELS_UNKNOWN)
        return CHANNELS_STAY;
    ChannelMove move = to == CHANNELS_LAST ? CHANNELS_TO_LAST : CHANNELS_TO_FIRST;
    if (from != CHANNELS_UNKNOWN && to != CHANNELS_UNKNOWN &&
        channel_move_fits(&expected->shape, &found->shape, move))
        return move;
    return channel_move_find(study->scratch, expected, found);
}

static Pair try_pair(Study *study, const Value *reference, const Value *other) {
    Pair pair = {reference, other};
    if (!is_free(&study->reference, reference) || !is_free(&study->other, other) ||
        tensor_count(study->reference.tensors[reference->index]) !=
            tensor_count(study->other.tensors[other->index]))
        return (Pair){0};
    arena_reset(study->scratch);
    Numbers expected = load_traced(study, &study->reference, reference);
    Numbers found = load_traced(study, &study->other, other);
    pair.move = find_move(study, &pair, &expected, &found);
    pair.tally = tally_moved(study->scratch, &expected, &found, pair.move);
    return pair;
}

static void accept(Study *study, Pair pair) {
    if (!pair.reference)
        return;
    study->reference.is_paired[pair.reference->index] = true;
    study->other.is_paired[pair.other->index] = true;
    study->pairs_by_other[pair.other->index] = pair;
}

static void pair_sites_of(Study *study, const Value *reference, const Value *other) {
    accept(study, try_pair(study, facts_of(&study->reference, reference)->site,
                           facts_of(&study->other, other)->site));
}

// A converter may flatten in another order, and permute the next weights to suit.
static void pair_by_name(Study *study) {
    bool is_converted =
        study->reference.side->subject.model->model.format != study->other.side->subject.model->model.format;
    Map by_name = {0};
    ValueVector named = graph_named_values(study->reference.side->outline.graph, study->arena);
    for (int i = 0; i < named.count; i++)
        map_put(study->arena, &by_name, named.items[i]->name, named.items[i]);
    named = graph_named_values(study->other.side->outline.graph, study->arena);
    for (int i = 0; i < named.count; i++) {
        const Value *namesake = map_get(&by_name, named.items[i]->name);
        if (namesake && !(is_converted && facts_of(&study->reference, namesake)->is_rearranged))
            pair_sites_of(study, namesake, named.items[i]);
    }
}

// NULL unless the value is free, and lies where any form of the model must have one like it.
static const char *place_of(const Study *study, const Trace *trace, const Value *value) {
    const ValueFacts *facts = facts_of(trace, value);
    if (!is_free(trace, value) || facts->role == ROLE_NONE || facts->is_rearranged)
        return NULL;
    return arena_format(study->arena, "%d %d %" PRId64, facts->depth, facts->role,
                        tensor_count(trace->tensors[value->index]));
}

static Map gather_rivals(const Study *study) {
    Map by_place = {0};
    ValueVector activations = study->reference.side->outline.activations;
    for (int i = 0; i < activations.count; i++) {
        const char *place = place_of(study, &study->reference, activations.items[i]);
        if (!place)
            continue;
        if (!map_get(&by_place, place))
            map_put(study->arena, &by_place, place, ARENA_NEW(study->arena, Rivals));
        Rivals *rivals = map_get(&by_place, place);
        VECTOR_PUSH(study->arena, &rivals->values, activations.items[i]);
    }
    return by_place;
}

static Pair nearest_rival(Study *study, Rivals *rivals, const Value *other) {
    ValueVector values = rivals->values;
    while (rivals->first_free < values.count && !is_free(&study->reference, values.items[rivals->first_free]))
        rivals->first_free++;
    Pair best = {0};
    for (int i = rivals->first_free; i < MIN(values.count, rivals->first_free + MAX_RIVALS); i++) {
        Pair pair = try_pair(study, values.items[i], other);
        if (pair.reference &&
            (!best.reference || tally_relative_error(&pair.tally) < tally_relative_error(&best.tally)))
            best = pair;
    }
    return best;
}

static void pair_by_place(Study *study) {
    Map by_place = gather_rivals(study);
    ValueVector activations = study->other.side->outline.activations;
    for (int i = 0; i < activations.count; i++) {
        const char *place = place_of(study, &study->other, activations.items[i]);
        Rivals *rivals = place ? map_get(&by_place, place) : NULL;
        Pair pair = rivals ? nearest_rival(study, rivals, activations.items[i]) : (Pair){0};
        if (study->reference.depth == study->other.depth || tally_relative_error(&pair.tally) < near_enough)
            accept(study, pair);
    }
}

static void find_pairs(Study *study, const EndPairs *ends) {
    const Outline *outline = &study->other.side->outline;
    study->pairs_by_other = ARENA_ARRAY(study->arena, Pair, outline->graph->value_count);
    for (int i = 0; i < ends->count; i++)
        pair_sites_of(study, ends->items[i].reference, ends->items[i].other);
    pair_by_name(study);
    pair_by_place(study);
    for (int i = 0; i < outline->activations.count; i++) {
        Pair pair = study->pairs_by_other[outline->activations.items[i]->index];
        if (pair.reference)
            VECTOR_PUSH(study->arena, &study->pairs, pair);
    }
}

// ---- Each layer by itself ----

// The same numbers, in the form that the trace has them at `value`.
static Tensor restate(const Study *study, Numbers numbers, ChannelMove move, const Trace *trace,
                      const Value *value) {
    const Tensor *like = trace->tensors[value->index];
    numbers = numbers_move_channels(study->scratch, &numbers, move);
    numbers.shape = like->shape;
    return numbers_store(study->arena, &numbers, like->dtype, facts_of(trace, value)->coding);
}

// What rounding does to a layer's input was counted in the layer before, so the reference gets it too.
static void make_substitutes(const Study *study, const Pair *pair, Tensor *out_reference, Tensor *out_other) {
    arena_reset(study->scratch);
    Numbers exact = load_traced(study, &study->reference, pair->reference);
    *out_other = restate(study, exact, pair->move, &study->other, pair->other);
    Numbers rounded = load(study, &study->other, pair->other, out_other);
    *out_reference =
        restate(study, rounded, channel_move_reverse(pair->move), &study->reference, pair->reference);
}

static Error *run_cut(const Study *study, const Tensor **out_expected, const Tensor **out_found) {
    Tensor *for_reference = ARENA_ARRAY(study->arena, Tensor, study->pairs.count);
    Tensor *for_other = ARENA_ARRAY(study->arena, Tensor, study->pairs.count);
    Probe reference = {.substitutes = for_reference};
    Probe other = {.substitutes = for_other};
    for (int i = 0; i < study->pairs.count; i++) {
        const Pair *pair = &study->pairs.items[i];
        make_substitutes(study, pair, &for_reference[i], &for_other[i]);
        VECTOR_PUSH(study->arena, &reference.values, (Value *)pair->reference);
        VECTOR_PUSH(study->arena, &other.values, (Value *)pair->other);
    }
    TRY(side_run(study->arena, study->reference.side, &reference, out_expected));
    return side_run(study->arena, study->other.side, &other, out_found);
}

static rabbet_difference measure_layer(const Study *study, const Pair *pair, const Tensor *expected,
                                       const Tensor *found, Arena *arena) {
    arena_reset(study->scratch);
    rabbet_difference layer = tally_describe(arena, &pair->tally);
    Numbers exact = load_traced(study, &study->reference, pair->reference);
    layer.saturated = numbers_saturated(&exact, facts_of(&study->other, pair->other)->coding);
    layer.local_error = INFINITY;
    if (!shape_same(&expected->shape, &exact.shape) || tensor_count(found) != tensor_count(expected))
        return layer;
    Numbers wanted = load(study, &study->reference, pair->reference, expected);
    Numbers given = load(study, &study->other, pair->other, found);
    Tally tally = tally_moved(study->scratch, &wanted, &given, pair->move);
    layer.local_error = tally_error_against(&tally, &pair->tally);
    return layer;
}

static const Node **main_nodes_of(const Study *study, const Trace *trace) {
    return outline_find_main_nodes(study->arena, &trace->side->outline, trace->is_paired);
}

// A layer that only quantizes an input has no node in the reference.
static void name_layer(Arena *arena, rabbet_difference *layer, const Node *reference, const Node *other) {
    const Node *node = reference ? reference : other;
    layer->name = arena_string(arena, node_label(node));
    layer->other_name = arena_string(arena, node_label(other));
    layer->op = arena_string(arena, (node->sources.count > 0 ? node->sources.items[0] : node)->op_name);
}

static Error *study_layers(Arena *arena, Study *study, const EndPairs *ends, Differences *out_layers) {
    find_pairs(study, ends);
    if (study->pairs.count == 0)
        return NULL;
    const Tensor *expected = NULL;
    const Tensor *found = NULL;
    TRY(run_cut(study, &expected, &found));
    const Node **in_reference = main_nodes_of(study, &study->reference);
    const Node **in_other = main_nodes_of(study, &study->other);
    for (int i = 0; i < study->pairs.count; i++) {
        const Pair *pair = &study->pairs.items[i];
        if (!pair->other->producer)
            continue;
        rabbet_difference layer = measure_layer(study, pair, &expected[i], &found[i], arena);
        name_layer(arena, &layer, in_reference[pair->reference->index], in_other[pair->other->index]);
        VECTOR_PUSH(arena, out_layers, layer);
    }
    return NULL;
}

Error *layers_compare(Arena *arena, const Side *reference, const Side *other, const EndPairs *ends,
                      Differences *out_layers) {
    Study study = {arena_child(arena)};
    study.scratch = arena_child(study.arena);
    TRY(record_trace(study.arena, reference, &study.reference));
    TRY(record_trace(study.arena, other, &study.other));
    TRY(study_layers(arena, &study, ends, out_layers));
    arena_destroy(study.arena);
    return NULL;
}
