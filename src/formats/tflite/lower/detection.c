// The custom op that ends an SSD: it decodes boxes against their anchors, and keeps the best that do not
// overlap. Its outputs are the boxes, their classes and their scores, padded with zeros, and their number.
#include <inttypes.h>
#include <math.h>

#include "formats/tflite/lower/families.h"

enum { ENCODINGS, SCORES, ANCHORS };
enum { CHOSEN_CLASS = 1, CHOSEN_BOX }; // the columns of NonMaxSuppression's result

typedef struct Detector {
    Builder *builder;
    int64_t most;
    int64_t most_per_class;
    int64_t classes_per_box;
    int64_t class_count;
    float least_score;
    float most_overlap;
    Value *corners; // [box, 4]
    Value *scores;  // [box, class]
} Detector;

// As many as there may be. Each is [detection, label], and the boxes have their corners as a third axis.
typedef struct Detections {
    Value *boxes;
    Value *classes;
    Value *scores;
    Value *count; // of those that are real
} Detections;

// FlexBuffers lets a writer store a whole number either way.
static float take_number(Lowering *lowering, const char *name) {
    const Attribute *given = attribute_find(node_attributes(lowering->node), name);
    return given && given->kind == ATTRIBUTE_INT ? (float)given->integer
                                                 : lowering_take_float(lowering, name, 0);
}

static Value *build_columns(Builder *builder, Value *matrix, int64_t start, int64_t end) {
    return build_stretch(builder, matrix, 1, build_size(builder, start), build_size(builder, end));
}

// An anchor is a center and a size. An encoding moves the one and stretches the other; key points may follow.
static Value *build_corners(Lowering *lowering, Value *encodings) {
    Builder *builder = lowering->builder;
    Value *anchors = lowering_input(lowering, ANCHORS);
    float scales[] = {take_number(lowering, "y_scale"), take_number(lowering, "x_scale"),
                      take_number(lowering, "h_scale"), take_number(lowering, "w_scale")};
    Value *changes = build(builder, "Div", build_columns(builder, encodings, 0, 4),
                           build_floats(builder, (Floats){scales, COUNT_OF(scales)}));
    Value *sizes = build_columns(builder, anchors, 2, 4);
    Value *shifts = build(builder, "Mul", build_columns(builder, changes, 0, 2), sizes);
    Value *centers = build(builder, "Add", shifts, build_columns(builder, anchors, 0, 2));
    Value *stretches = build(builder, "Exp", build_columns(builder, changes, 2, 4));
    Value *halves = build(builder, "Mul", stretches, build_with_number(builder, "Mul", sizes, 0.5));
    Value *first = build(builder, "Sub", centers, halves);
    return build_joined(builder, 1, VALUES(first, build(builder, "Add", centers, halves)));
}

// The scores are [class, box], and one that equals the threshold passes. Rows of zeros follow those that are
// chosen, so that what comes after has static shapes and meets no empty tensor, on which ONNX Runtime fails.
static Value *build_survivors(const Detector *detector, Value *scores, int64_t most, Value **out_count) {
    Builder *builder = detector->builder;
    float just_too_low = nextafterf(detector->least_score, -INFINITY);
    Value *chosen = build(builder, "NonMaxSuppression", build_unsqueezed(builder, detector->corners, 0),
                          build_unsqueezed(builder, scores, 0), build_size(builder, most),
                          build_floats(builder, (Floats){&detector->most_overlap, 1}),
                          build_floats(builder, (Floats){&just_too_low, 1}));
    *out_count = build_dim(builder, chosen, 0);
    return build(builder, "Pad", chosen, build_ints(builder, INTS(0, 0, detector->most, 0)));
}

// Replaces all but the first so many items along the first axis.
static Value *build_masked(Builder *builder, Value *items, Value *count, double filler) {
    Value *is_real = build(builder, "Less", build_counting(builder, build_dim(builder, items, 0)), count);
    return build(builder, "Where", build_aligned(builder, is_real, items, 0), items,
                 build_scalar(builder, items->tensor.dtype, filler));
}

// Each box competes once, with its best score, and is then labelled with its best classes.
static Detections detect_fast(const Detector *detector) {
    Builder *builder = detector->builder;
    Value *best = build_reduced_along(builder, "ReduceMax", detector->scores, 1);
    Value *count = NULL;
    Value *chosen = build_survivors(detector, build_unsqueezed(builder, best, 0), detector->most, &count);
    chosen = build(builder, "Gather", chosen, build_counting(builder, build_size(builder, detector->most)));
    Value *indices = build_columns(builder, chosen, CHOSEN_BOX, CHOSEN_BOX + 1);
    int64_t labels = MIN(detector->classes_per_box, detector->class_count);
    Value *top[2];
    build_node(builder, "TopK", NO_ATTRIBUTES,
               VALUES(build(builder, "GatherND", detector->scores, indices), build_size(builder, labels)), 2,
               top);
    Value *boxes = build(builder, "Gather", detector->corners, indices);
    return (Detections){build(builder, "Tile", boxes, build_ints(builder, INTS(1, labels, 1))), top[1],
                        top[0], count};
}

// Each class has a contest of its own, and the best of all the winners are kept.
static Detections detect_by_class(const Detector *detector) {
    Builder *builder = detector->builder;
    Value *scores = build_permuted(builder, detector->scores, INTS(1, 0));
    Value *count = NULL;
    Value *chosen = build_survivors(detector, scores, MIN(detector->most_per_class, detector->most), &count);
    Value *pairs = build_columns(builder, chosen, CHOSEN_CLASS, CHOSEN_BOX + 1);
    Value *winners = build_masked(builder, build(builder, "GatherND", scores, pairs), count, -INFINITY);
    Value *most = build_size(builder, detector->most);
    Value *top[2];
    build_node(builder, "TopK", NO_ATTRIBUTES, VALUES(winners, most), 2, top);
    pairs = build(builder, "Gather", pairs, top[1]);
    return (Detections){build(builder, "Gather", detector->corners, build_columns(builder, pairs, 1, 2)),
                        build_columns(builder, pairs, 0, 1), build_unsqueezed(builder, top[0], 1),
                        build(builder, "Min", count, most)};
}

// Pads the first two axes to the `room` for detections and labels, and joins them.
static Value *build_report(Builder *builder, Value *found, Value *count, Ints room) {
    Value *present = build_dims(builder, found, 0, 2);
    Value *missing = build(builder, "Sub", build_ints(builder, room), present);
    Value *pads = build_joined(builder, 0, VALUES(build_ints(builder, INTS(0, 0)), missing));
    Value *real = build_masked(builder, build_cast(builder, found, RABBET_FLOAT32), count, 0);
    Value *padded = build(builder, "Pad", real, pads, NULL, build_ints(builder, INTS(0, 1)));
    Value *rest = build_dims(builder, found, 2, MAX_RANK);
    return build_reshaped(builder, padded, VALUES(build_ints(builder, INTS(1, -1)), rest));
}

static Error *take_detector(Lowering *lowering, Detector *out_detector) {
    Builder *builder = lowering->builder;
    *out_detector = (Detector){builder, .least_score = take_number(lowering, "nms_score_threshold"),
                               .most_overlap = take_number(lowering, "nms_iou_threshold")};
    TRY(lowering_take_count(lowering, "max_detections", 0, &out_detector->most));
    TRY(lowering_take_count(lowering, "max_classes_per_detection", 0, &out_detector->classes_per_box));
    TRY(lowering_take_count(lowering, "num_classes", 0, &out_detector->class_count));
    Value *encodings = lowering_input(lowering, ENCODINGS);
    Value *scores = lowering_input(lowering, SCORES);
    TRY(require_rank(encodings, 3, "the boxes"));
    TRY(require_rank(scores, 3, "the scores"));
    TRY(require_rank(lowering_input(lowering, ANCHORS), 2, "the anchors"));
    // The first column may be the background's.
    int64_t classes = out_detector->class_count;
    Dim columns = shape_dim(value_shape(scores), 2);
    REQUIRE(!dim_is_known(columns) || columns == classes || columns == classes + 1,
            "there are %" PRId64 " classes, but scores for %" PRId64, classes, columns);
    Value *batch_axis = build_size(builder, 0);
    out_detector->corners = build_corners(lowering, build(builder, "Squeeze", encodings, batch_axis));
    out_detector->scores =
        build_columns(builder, build(builder, "Squeeze", scores, batch_axis), -classes, INT64_MAX);
    return NULL;
}

static Error *lower_detection(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Detector detector;
    TRY(take_detector(lowering, &detector));
    bool is_by_class = lowering_take_int(lowering, "use_regular_nms", 0);
    if (is_by_class)
        TRY(lowering_take_count(lowering, "detections_per_class", 100, &detector.most_per_class));
    Detections found = is_by_class ? detect_by_class(&detector) : detect_fast(&detector);
    int64_t labels = is_by_class ? 1 : detector.classes_per_box;
    Ints room = INTS(detector.most * detector.classes_per_box / labels, labels);
    Value *boxes = build_report(builder, found.boxes, found.count, room);
    Value *classes = build_report(builder, found.classes, found.count, room);
    Value *scores = build_report(builder, found.scores, found.count, room);
    lowering_set_outputs(lowering,
                         VALUES(boxes, classes, scores, build_cast(builder, found.count, RABBET_FLOAT32)));
    return NULL;
}

static const TfliteRule rules[] = {{"TFLite_Detection_PostProcess", lower_detection}};

const TfliteFamily tflite_detection_lowerings = {CUSTOM_DOMAIN, rules, COUNT_OF(rules)};
