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

// Each is [detection, label], and the boxes have their corners as a third axis.
typedef struct Detections {
    Value *boxes;
    Value *classes;
    Value *scores;
} Detections;

// FlexBuffers lets a writer store a whole number either way.
static float take_number(Lowering *lowering, const char *name) {
    const Attribute *given = attribute_find(node_attributes(lowering->node), name);
    return given && given->kind == ATTRIBUTE_INT ? (float)given->integer
                                                 : lowering_take_float(lowering, name, 0);
}

static Error *take_count(Lowering *lowering, const char *name, int64_t fallback, int64_t *out_count) {
    *out_count = lowering_take_int(lowering, name, fallback);
    REQUIRE(*out_count > 0 && *out_count <= INT32_MAX, "the option %s cannot be %" PRId64, name, *out_count);
    return NULL;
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

// The scores are [class, box]. One that equals the threshold passes.
static Value *build_suppression(const Detector *detector, Value *scores, int64_t most) {
    Builder *builder = detector->builder;
    return build(builder, "NonMaxSuppression", build_unsqueezed(builder, detector->corners, 0),
                 build_unsqueezed(builder, scores, 0), build_size(builder, most),
                 build_floats(builder, (Floats){&detector->most_overlap, 1}),
                 build_floats(builder, (Floats){&(float){nextafterf(detector->least_score, -INFINITY)}, 1}));
}

static Value *build_column(Builder *builder, Value *matrix, int64_t column) {
    return build_with(builder, "Gather", ATTRIBUTES(int_attribute("axis", 1)), matrix,
                      build_int(builder, column));
}

// Each box competes once, with its best score, and is then labelled with its best classes.
static Detections detect_fast(const Detector *detector) {
    Builder *builder = detector->builder;
    Value *best = build_with(builder, "ReduceMax", ATTRIBUTES(int_attribute("keepdims", 0)), detector->scores,
                             build_size(builder, 1));
    Value *chosen = build_suppression(detector, build_unsqueezed(builder, best, 0), detector->most);
    Value *indices = build_column(builder, chosen, CHOSEN_BOX);
    int64_t labels = MIN(detector->classes_per_box, detector->class_count);
    Value *top[2];
    build_node(builder, "TopK", NO_ATTRIBUTES,
               VALUES(build(builder, "Gather", detector->scores, indices), build_size(builder, labels)), 2,
               top);
    Value *boxes = build(builder, "Gather", detector->corners, build_unsqueezed(builder, indices, 1));
    return (Detections){build(builder, "Tile", boxes, build_ints(builder, INTS(1, labels, 1))), top[1],
                        top[0]};
}

// Each class has a contest of its own, and the best of all the winners are kept.
static Detections detect_by_class(const Detector *detector) {
    Builder *builder = detector->builder;
    Value *scores = build_permuted(builder, detector->scores, INTS(1, 0));
    Value *chosen = build_suppression(detector, scores, MIN(detector->most_per_class, detector->most));
    Value *pairs = build_columns(builder, chosen, CHOSEN_CLASS, CHOSEN_BOX + 1);
    Value *count = build_with_number(builder, "Min", build_dim(builder, chosen, 0), (double)detector->most);
    Value *top[2];
    build_node(builder, "TopK", NO_ATTRIBUTES, VALUES(build(builder, "GatherND", scores, pairs), count), 2,
               top);
    pairs = build(builder, "Gather", pairs, top[1]);
    return (Detections){build(builder, "Gather", detector->corners, build_columns(builder, pairs, 1, 2)),
                        build_columns(builder, pairs, 0, 1), build_unsqueezed(builder, top[0], 1)};
}

// Pads the first two axes to so many detections and labels, and joins them.
static Value *build_report(Builder *builder, Value *found, int64_t detections, int64_t labels,
                           bool has_corners) {
    Value *present = build_with(builder, "Shape", ATTRIBUTES(int_attribute("end", 2)), found);
    Value *missing = build(builder, "Sub", build_ints(builder, INTS(detections, labels)), present);
    Value *pads = build_joined(builder, 0, VALUES(build_ints(builder, INTS(0, 0)), missing));
    Value *padded = build(builder, "Pad", build_cast(builder, found, RABBET_FLOAT32), pads, NULL,
                          build_ints(builder, INTS(0, 1)));
    int64_t shape[] = {1, detections * labels, 4};
    return build(builder, "Reshape", padded, build_ints(builder, (Ints){shape, has_corners ? 3 : 2}));
}

static Error *take_detector(Lowering *lowering, Detector *out_detector) {
    Builder *builder = lowering->builder;
    *out_detector = (Detector){builder, .least_score = take_number(lowering, "nms_score_threshold"),
                               .most_overlap = take_number(lowering, "nms_iou_threshold")};
    TRY(take_count(lowering, "max_detections", 0, &out_detector->most));
    TRY(take_count(lowering, "max_classes_per_detection", 0, &out_detector->classes_per_box));
    TRY(take_count(lowering, "num_classes", 0, &out_detector->class_count));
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
        TRY(take_count(lowering, "detections_per_class", 100, &detector.most_per_class));
    Detections found = is_by_class ? detect_by_class(&detector) : detect_fast(&detector);
    int64_t labels = is_by_class ? 1 : detector.classes_per_box;
    int64_t rows = detector.most * detector.classes_per_box / labels;
    Value *boxes = build_report(builder, found.boxes, rows, labels, true);
    Value *classes = build_report(builder, found.classes, rows, labels, false);
    Value *scores = build_report(builder, found.scores, rows, labels, false);
    Value *count = build_cast(builder, build_dim(builder, found.scores, 0), RABBET_FLOAT32);
    lowering_set_outputs(lowering, VALUES(boxes, classes, scores, count));
    return NULL;
}

static const TfliteRule rules[] = {{"TFLite_Detection_PostProcess", lower_detection}};

const TfliteFamily tflite_detection_lowerings = {CUSTOM_DOMAIN, rules, COUNT_OF(rules)};
