#include "formats/tensorflow/lower/ragged.h"

#include "formats/formulas/extents.h"
#include "formats/lowering/regions.h"

// ---- Rules. A TensorArray's ops have their operands where a TensorList's do, but for the list. ----

Value *build_ragged_empty(Builder *builder, DType dtype) {
    return build_value(builder, "SequenceEmpty", ATTRIBUTES(int_attribute("dtype", dtype)), (ValueList){0});
}

static Error *append_filler(const LoopRecipe *recipe, const Trip *trip) {
    (void)recipe;
    trip->results[1] =
        build(trip->builder, "SequenceInsert", trip->carried.items[0], trip->captures.items[0]);
    return NULL;
}

static Error *lower_write(Lowering *lowering, Value *list) {
    Builder *builder = lowering->builder;
    Value *index = build_cast(builder, build_lone(builder, lowering_input(lowering, 1)), RABBET_INT64);
    Value *item = lowering_input(lowering, 2);
    Value *missing = build(builder, "Sub", build_with_number(builder, "Add", index, 1),
                           build(builder, "SequenceLength", list));
    LoopRecipe recipe = {
        .builder = builder,
        .trip_count = build_with_number(builder, "Max", missing, 0),
        .initial = VALUES(list),
        .captures = VALUES(build_stretch(builder, item, 0, NULL, build_size(builder, 0))),
        .build_body = append_filler,
    };
    ValueList grown;
    TRY(build_loop(&recipe, &grown));
    return lower_to(lowering, build(builder, "SequenceInsert",
                                    build(builder, "SequenceErase", grown.items[0], index), item, index));
}

static Error *lower_push(Lowering *lowering, Value *list) {
    return lower_to(lowering, build(lowering->builder, "SequenceInsert", list, lowering_input(lowering, 1)));
}

static Error *lower_length(Lowering *lowering, Value *list) {
    return lower_to(lowering, build_cast(lowering->builder, build(lowering->builder, "SequenceLength", list),
                                         RABBET_INT32));
}

static Error *lower_concat(Lowering *lowering, Value *list) {
    return lower_to(lowering, build_with(lowering->builder, "ConcatFromSequence",
                                         ATTRIBUTES(int_attribute("axis", 0)), list));
}

typedef struct RaggedRule {
    const char *op_name;
    Error *(*lower)(Lowering *lowering, Value *list);
    int list_slot;
} RaggedRule;

static const RaggedRule rules[] = {
    {"TensorArrayConcatV3", lower_concat, 1}, {"TensorArraySizeV3", lower_length, 1},
    {"TensorArrayWriteV3", lower_write, 3},   {"TensorListConcat", lower_concat},
    {"TensorListConcatV2", lower_concat},     {"TensorListLength", lower_length},
    {"TensorListPushBack", lower_push},       {"TensorListSetItem", lower_write},
};

static const RaggedRule *find_rule(const Node *node) {
    for (int i = 0; i < COUNT_OF(rules); i++) {
        if (node_is(node, rules[i].op_name))
            return &rules[i];
    }
    return NULL;
}

bool tensorflow_takes_ragged(const Lowering *lowering) {
    const RaggedRule *rule = find_rule(lowering->node);
    const Value *list = rule ? lowering_optional_input(lowering, rule->list_slot) : NULL;
    return list && list->tensor.dtype == RABBET_LIST;
}

Error *tensorflow_lower_ragged(Lowering *lowering) {
    const RaggedRule *rule = find_rule(lowering->node);
    return rule->lower(lowering, lowering->inputs.items[rule->list_slot]);
}

// ---- Following a list, or an array's handle, to all that uses it ----

typedef struct Pursuit {
    Arena *arena;
    bool is_empty; // as it is made
    ValueVector pending;
    Map is_seen;
    Map callers; // by region
    bool is_joined;
} Pursuit;

static void pursue(Pursuit *pursuit, Value *value) {
    if (map_get_address(&pursuit->is_seen, value))
        return;
    map_put_address(pursuit->arena, &pursuit->is_seen, value, value);
    VECTOR_PUSH(pursuit->arena, &pursuit->pending, value);
}

// False if only a stack will do for this use.
static bool follow_use(Pursuit *pursuit, const Value *value, const Use *use) {
    Node *node = use->node ? use->node : map_get_address(&pursuit->callers, value->graph);
    if (!use->node || node_is(node, "Identity")) {
        if (node && use->slot < node->output_count)
            pursue(pursuit, node->outputs[use->slot]);
        return node != NULL;
    }
    for (int i = 0; i < node->regions.count; i++) {
        Graph *region = node->regions.items[i];
        int index = use->slot - (node->input_count - region->inputs.count);
        map_put_address(pursuit->arena, &pursuit->callers, region, node);
        if (index >= 0)
            pursue(pursuit, region->inputs.items[index]);
    }
    const RaggedRule *rule = find_rule(node);
    if (!rule)
        return node->regions.count > 0 || node_is(node, "TensorArrayCloseV3");
    if (rule->lower == lower_concat) {
        pursuit->is_joined = true;
        return node->output_count < 2 || !node->outputs[1]->uses;
    }
    if (rule->list_slot == 0 && rule->lower != lower_length && node->output_count > 0)
        pursue(pursuit, node->outputs[0]);
    return rule->lower == lower_write || pursuit->is_empty;
}

bool tensorflow_is_ragged(const Lowering *lowering, const Value *item_shape, const Value *length) {
    if (lowering->node->output_count == 0 ||
        (item_shape && value_rank(item_shape) == 1 && first_element(item_shape) >= 0))
        return false;
    Pursuit pursuit = {lowering->scratch, !length || first_element(length) == 0};
    pursue(&pursuit, lowering->node->outputs[0]);
    while (pursuit.pending.count > 0) {
        const Value *value = pursuit.pending.items[--pursuit.pending.count];
        for (const Use *use = value->uses; use; use = use->next) {
            if (!follow_use(&pursuit, value, use))
                return false;
        }
    }
    return pursuit.is_joined;
}
