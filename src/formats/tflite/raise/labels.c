#include "formats/tflite/raise/labels.h"

#include "formats/tflite/raise/quantized.h"
#include "graph/constant.h"
#include "passes/match.h"

// LiteRT's kernels for these never look at labels.
static const char *const rearrangers[] = {"EXPAND_DIMS", "RESHAPE", "SQUEEZE", "TRANSPOSE", NULL};
static const char *const indifferent_readers[] = {"ASSIGN_VARIABLE", "CAST",  "DEQUANTIZE", "IF",
                                                  "QUANTIZE",        "SHAPE", "WHILE",      NULL};

Quantization quantization_of(Arena *arena, const Scaling *scaling) {
    int count = (int)scaling->count;
    float *scales = ARENA_ARRAY(arena, float, count);
    int64_t *zero_points = ARENA_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count; i++) {
        scales[i] = scaling_scale(scaling, i);
        zero_points[i] = scaling_zero_point(scaling, i);
    }
    return (Quantization){{scales, count}, {zero_points, count}, scaling->axis};
}

static bool quantization_equal(const Quantization *a, const Quantization *b) {
    int count = a->scales.count;
    return count == b->scales.count && (count == 1 || a->axis == b->axis) &&
           memcmp(a->scales.items, b->scales.items, count * sizeof(float)) == 0 &&
           memcmp(a->zero_points.items, b->zero_points.items, count * sizeof(int64_t)) == 0;
}

void value_label(Value *value, const Quantization *quantization) {
    TfliteTensorRecord *record = ARENA_NEW(value->graph->arena, TfliteTensorRecord);
    record->quantization = *quantization;
    value->record = record;
}

void value_label_like(Value *value, const Node *like) {
    Scaling scaling = scaling_of(like);
    Quantization quantization = quantization_of(value->graph->arena, &scaling);
    value->tensor.dtype = scaling.dtype;
    value_label(value, &quantization);
}

static bool can_take_label(const Value *value) {
    const Node *node = value->producer;
    return !tflite_quantization(value) &&
           (!node || node->regions.count > 0 || node_is(node, "READ_VARIABLE") || node_is(node, "CAST") ||
            node_is_one_of(node, rearrangers));
}

// The same integers under that label: the value itself if it has that one or can take it, or else a copy.
static Value *build_labelled(Builder *builder, Value *value, const Quantization *quantization) {
    if (node_is(value->producer, "QuantizeLinear") && tflite_is_label(value->producer))
        value_label_like(value, value->producer);
    if (tflite_quantization(value) && quantization_equal(tflite_quantization(value), quantization))
        return value;
    if (value_is_constant(value) && tflite_quantization(value))
        value = constant_view(builder->graph, value, *value_shape(value));
    else if (!can_take_label(value))
        value = tflite_emit_copy(builder, value);
    value_label(value, quantization);
    // So an input that is only transposed at first tells its scale too.
    for (Value *same = value; quantization->scales.count == 1 && same->producer &&
                              node_is_one_of(same->producer, rearrangers) &&
                              can_take_label(same->producer->inputs[0]);) {
        same = same->producer->inputs[0];
        same->record = value->record;
    }
    return value;
}

Value *build_stored(Builder *builder, const Node *dequantize) {
    Scaling scaling = scaling_of(dequantize);
    Quantization quantization = quantization_of(builder->graph->arena, &scaling);
    return build_labelled(builder, dequantize->inputs[0], &quantization);
}

static void strip_labels(Node *node) {
    Builder builder = builder_before(node);
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *input = node->inputs[slot];
        if (tflite_quantization(input))
            node_set_input(node, slot,
                           value_is_constant(input) ? constant_view(node->graph, input, *value_shape(input))
                                                    : tflite_emit_copy(&builder, input));
    }
}

// A node that was kept whole reads what its source read.
static void restore_labels(Node *node) {
    Builder builder = builder_before(node);
    for (int slot = 0; slot < node->input_count && node->sources.count > 0; slot++) {
        const Value *declared = node_input(node->sources.items[0], slot);
        if (node->inputs[slot] && tflite_quantization(declared) && !value_is_constant(declared))
            node_set_input(node, slot,
                           build_labelled(&builder, node->inputs[slot], tflite_quantization(declared)));
    }
}

void labels_settle(Graph *graph, const Map *heeds_labels) {
    FOR_EACH_NODE (node, graph) {
        const Quantization *quantization = tflite_quantization(node_input(node, 0));
        if (!node->record && node_is_one_of(node, rearrangers)) {
            // XNNPACK takes a TRANSPOSE of bytes, and then fails if its result has no label.
            bool needs_label = value_is_output(node->outputs[0]) || node_is(node, "TRANSPOSE");
            if (quantization && quantization->scales.count == 1 && !node->outputs[0]->record && needs_label)
                value_label(node->outputs[0], quantization);
        } else if (node->record) {
            restore_labels(node);
        } else if (!map_get_address(heeds_labels, node) && !node_is_one_of(node, indifferent_readers)) {
            strip_labels(node);
        }
    }
}
