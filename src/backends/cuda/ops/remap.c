// Pad, Tile and Resize, as tables of taps along each axis for kernels/remap.cu.
#include <math.h>

#include "ops/operators.h"

typedef struct Remap {
    Shape shape;
    Term *filler;
    int taps[MAX_RANK];
    int64_t starts[MAX_RANK];
    VECTOR(int64_t) sources;
    VECTOR(float) weights;
} Remap;

static void finish_remap(Planner *planner, Term *tail, Tensor destination) {
    const Remap *remap = tail->head->work;
    const Term *input = tail->head->source;
    int rank = remap->shape.rank;
    int64_t inner = 1;
    for (int axis = rank - 1; axis >= 0 && remap->taps[axis] == 0; axis--)
        inner *= remap->shape.dims[axis];
    int lanes = writer_lanes(tail, &destination, reader_lanes(input, inner));
    const char *taps = "";
    bool blends = false;
    for (int axis = 0; axis < rank; axis++) {
        taps = arena_format(planner->arena, "%s%d, ", taps, remap->taps[axis]);
        blends |= remap->taps[axis] > 1;
    }
    Tensor sources = planned_tensor(planner, RABBET_INT64, SHAPE(remap->sources.count), remap->sources.items);
    Tensor weights =
        planned_tensor(planner, RABBET_FLOAT32, SHAPE(remap->weights.count), remap->weights.items);

    Source source = source_begin(planner);
    source_constant(&source, "RANK", rank);
    source_constant(&source, "BLENDS", blends);
    source_define(&source, "TAPS", taps);
    source_define(&source, "Number", dtype_facts(input->dtype).computed_as);
    source_sizes(&source, "sizes", remap->shape.dims, rank);
    source_sizes(&source, "strides", tensor_dense(NULL, 0, 0, input->shape).strides, rank);
    source_sizes(&source, "starts", remap->starts, rank);
    source_pointer(&source, "sources", &sources);
    source_pointer(&source, "weights", &weights);
    source_reader(&source, "read_input", input, lanes);
    source_reader(&source, "read_filler", remap->filler, lanes);
    source_writer(&source, tail, &destination, lanes);
    add_kernel_step(planner, tail, "remap",
                    source_finish_flat(&source, "remap.cu", shape_count(&remap->shape), lanes));
}

static Remap *begin_remap(Planner *planner) {
    Remap *remap = ARENA_NEW(planner->arena, Remap);
    *remap = (Remap){result_shape(planner, 0), literal(planner, 0)};
    return remap;
}

static void begin_axis(Remap *remap, int axis, int taps) {
    remap->taps[axis] = taps;
    remap->starts[axis] = remap->sources.count;
}

static void add_tap(Planner *planner, Remap *remap, int64_t source, float weight) {
    VECTOR_PUSH(planner->plan->arena, &remap->sources, source);
    VECTOR_PUSH(planner->plan->arena, &remap->weights, weight);
}

static void end_remap(Planner *planner, Remap *remap) {
    Term *input = input_term(planner, 0);
    define_result(planner, 0,
                  remap->sources.count == 0 ? copy_of(planner, input)
                                            : reading_head(planner, without_head(planner, input),
                                                           remap->shape, finish_remap, remap));
}

// ---- Tile and Pad ----

static void plan_tile(Planner *planner) {
    Remap *remap = begin_remap(planner);
    for (int axis = 0; axis < remap->shape.rank; axis++) {
        int64_t size = input_term(planner, 0)->shape.dims[axis];
        begin_axis(remap, axis, size != remap->shape.dims[axis]);
        for (int64_t place = 0; remap->taps[axis] && place < remap->shape.dims[axis]; place++)
            add_tap(planner, remap, place % size, 1);
    }
    end_remap(planner, remap);
}

// For a place counted from the first of the `size` elements that are kept.
static int64_t padded_source(const Node *node, int64_t place, int64_t size) {
    if (place >= 0 && place < size)
        return place;
    if (node_says(node, "mode", "constant") || size <= 0)
        return -1;
    if (node_says(node, "mode", "edge") || size == 1)
        return place < 0 ? 0 : size - 1;
    int64_t period = node_says(node, "mode", "wrap") ? size : 2 * size - 2;
    int64_t turn = place % period + (place % period < 0 ? period : 0);
    return turn < size ? turn : period - turn;
}

static void plan_pad(Planner *planner) {
    enum { PADS = 1, FILLER, AXES };
    Remap *remap = begin_remap(planner);
    if (input_length(planner, FILLER) > 0)
        remap->filler = leaf(planner, settle_reshaped(planner, input_term(planner, FILLER), (Shape){0}));
    int64_t count = input_length(planner, PADS) / 2;
    for (int64_t i = 0; i < count; i++) {
        int axis = axis_from_front(input_length(planner, AXES) ? input_integer(planner, AXES, i) : i,
                                   remap->shape.rank);
        int64_t before = input_integer(planner, PADS, i);
        int64_t after = input_integer(planner, PADS, count + i);
        // Negative pads crop first.
        int64_t kept = input_term(planner, 0)->shape.dims[axis] + MIN(before, 0) + MIN(after, 0);
        begin_axis(remap, axis, before != 0 || after != 0);
        for (int64_t place = 0; remap->taps[axis] && place < remap->shape.dims[axis]; place++) {
            int64_t source = padded_source(planner->node, place - MAX(before, 0), kept);
            add_tap(planner, remap, source < 0 ? -1 : source - MIN(before, 0), 1);
        }
    }
    end_remap(planner, remap);
}

// ---- Resize. Coordinates are rounded to float at each step, which decides the nearest neighbour. ----

enum { SCALES = 2, SIZES };

static float source_coordinate(const Node *node, double place, double input, double output, double scale) {
    const char *mapping = host->node_string(node, "coordinate_transformation_mode");
    if (text_equal(mapping, "asymmetric"))
        return (float)(place / scale);
    if (text_equal(mapping, "align_corners"))
        return output > 1 ? (float)((float)(place * (input - 1)) / (output - 1)) : 0;
    if (text_equal(mapping, "pytorch_half_pixel") && output <= 1)
        return 0;
    return (float)((place + 0.5) / scale) - 0.5F;
}

static double nearest_place(const Node *node, double coordinate) {
    const char *rounding = host->node_string(node, "nearest_mode");
    return text_equal(rounding, "floor")               ? floor(coordinate)
           : text_equal(rounding, "ceil")              ? ceil(coordinate)
           : text_equal(rounding, "round_prefer_ceil") ? floor(coordinate + 0.5)
                                                       : ceil(coordinate - 0.5);
}

static void resize_axis(Planner *planner, Remap *remap, int axis, int64_t input, float scale) {
    const Node *node = planner->node;
    bool is_nearest = node_says(node, "mode", "nearest");
    int64_t output = remap->shape.dims[axis];
    begin_axis(remap, axis, is_nearest ? 1 : 2);
    for (int64_t place = 0; place < output; place++) {
        double coordinate = source_coordinate(node, (double)place, (double)input, (double)output, scale);
        int64_t first = (int64_t)(is_nearest ? nearest_place(node, coordinate) : floor(coordinate));
        float share = is_nearest ? 0 : (float)(coordinate - floor(coordinate));
        add_tap(planner, remap, CLAMP(first, 0, input - 1), 1 - share);
        if (!is_nearest)
            add_tap(planner, remap, CLAMP(first + (share > 0), 0, input - 1), share);
    }
}

static void plan_resize(Planner *planner) {
    Remap *remap = begin_remap(planner);
    const Shape *input = &input_term(planner, 0)->shape;
    int named = node_list_length(planner->node, "axes");
    for (int i = 0; i < (named > 0 ? named : input->rank) && !shape_equal(input, &remap->shape); i++) {
        int axis = axis_from_front(node_item(planner->node, "axes", i, i), input->rank);
        float scale = (float)((double)remap->shape.dims[axis] / (double)input->dims[axis]);
        if (input_length(planner, SIZES) == 0)
            memcpy(&scale, (const uint8_t *)input_view(planner, SCALES).data + i * sizeof scale,
                   sizeof scale);
        if (scale != 1)
            resize_axis(planner, remap, axis, input->dims[axis], scale);
    }
    end_remap(planner, remap);
}

static const char *refuse_resize(const Node *node) {
    bool blends_floats = node_says(node, "mode", "linear") && dtype_is_float(node_input_dtype(node, 0));
    if ((!node_says(node, "mode", "nearest") && !blends_floats) || node_int(node, "antialias"))
        return "the GPU resizes only by nearest neighbours, or floats linearly, and without antialiasing";
    if (node_says(node, "coordinate_transformation_mode", "tf_crop_and_resize") ||
        node_says(node, "coordinate_transformation_mode", "half_pixel_symmetric") ||
        !node_says(node, "keep_aspect_ratio_policy", "stretch"))
        return "the GPU does not crop, center or keep the aspect ratio as it resizes";
    if (host->node_input(node, SCALES) && node_input_dtype(node, SCALES) != RABBET_FLOAT32)
        return "the GPU takes only float32 scales";
    return NULL;
}

const Operator remap_operators[] = {
    {"Pad", plan_pad},
    {"Resize", plan_resize, refuse_resize},
    {"Tile", plan_tile},
    {0},
};
