// NonMaxSuppression. Overlaps are computed in float32, so that those at the threshold fall as they do
// elsewhere.
//
// SoftNonMaxSuppression is an op of our own, with one more input, sigma. Each chosen box multiplies the
// scores of those that it does not drop by exp(-overlap^2 / (2 sigma)). A second output lists the scores as
// chosen.
#include <inttypes.h>
#include <math.h>

#include "graph/convert.h"
#include "ops/families.h"
#include "ops/order.h"

enum { BOXES, SCORES, MOST_PER_CLASS, OVERLAP_THRESHOLD, SCORE_THRESHOLD, SIGMA };

typedef struct Box {
    float top;
    float left;
    float bottom;
    float right;
    float area;
} Box;

typedef struct Suppression {
    int64_t box_count;
    int64_t most;
    float most_overlap;
    bool has_score_threshold;
    float score_threshold;
    float decay; // the factor of the squared overlap in that exponent
    Box *boxes;  // of the current image
    Box *kept;
    Keyed *candidates;
} Suppression;

static Error *infer_suppression(const OpCall *call) {
    const Shape *boxes = &call->inputs[BOXES]->shape;
    *call->outputs[0] = (Tensor){.dtype = RABBET_INT64, .shape = SHAPE(DIM_UNKNOWN, 3)};
    if (call->output_count > 1)
        *call->outputs[1] = (Tensor){.dtype = call->inputs[SCORES]->dtype, .shape = SHAPE(DIM_UNKNOWN)};
    int64_t is_centered = node_int(call->node, "center_point_box");
    REQUIRE(is_centered == 0 || is_centered == 1, "center_point_box must be 0 or 1, but is %" PRId64,
            is_centered);
    TRY(op_check_shape(call, BOXES, &SHAPE(DIM_UNKNOWN, DIM_UNKNOWN, 4)));
    TRY(op_check_shape(call, SCORES, &SHAPE(shape_dim(boxes, 0), DIM_UNKNOWN, shape_dim(boxes, 1))));
    for (int slot = SCORES; slot < call->input_count; slot++)
        TRY(op_check_dtype(call, slot, slot == MOST_PER_CLASS ? DTYPES_INDEX : DTYPES_FLOAT));
    for (int slot = MOST_PER_CLASS; slot < call->input_count; slot++)
        TRY(op_check_scalar(call, slot));
    return NULL;
}

// From a center and a size, or from any two opposite corners.
static Box read_box(const float *given, bool is_centered) {
    Box box = {MIN(given[0], given[2]), MIN(given[1], given[3]), MAX(given[0], given[2]),
               MAX(given[1], given[3])};
    if (is_centered)
        box = (Box){given[1] - given[3] / 2, given[0] - given[2] / 2, given[1] + given[3] / 2,
                    given[0] + given[2] / 2};
    box.area = (box.bottom - box.top) * (box.right - box.left);
    return box;
}

// The intersection over the union.
static inline float overlap_of(const Box *box, const Box *other) {
    float height = MIN(box->bottom, other->bottom) - MAX(box->top, other->top);
    float width = MIN(box->right, other->right) - MAX(box->left, other->left);
    float shared = height * width;
    return MIN(height, width) > 0 ? shared / (box->area + other->area - shared) : 0;
}

static bool overlaps_any(const Box *box, const Box *others, int64_t count, float most_overlap) {
    for (const Box *other = others; other < others + count; other++) {
        if (overlap_of(box, other) > most_overlap)
            return true;
    }
    return false;
}

static bool is_high_enough(const Suppression *job, float score) {
    return !job->has_score_threshold || score > job->score_threshold;
}

// Leaves the chosen boxes at the front of the candidates, and returns their number.
static int64_t choose_boxes(const Suppression *job, float *scores) {
    Tensor list = {RABBET_FLOAT32, .data = scores};
    int64_t count = 0;
    for (int64_t i = 0; i < job->box_count; i++) {
        if (!is_high_enough(job, scores[i]))
            continue;
        uint64_t key = 0;
        order_keys(&key, &list, i, 1);
        job->candidates[count++] = (Keyed){~key, i};
    }
    order_sort(job->candidates, job->candidates + count, count);
    int64_t chosen = 0;
    for (int64_t i = 0; i < count && chosen < job->most; i++) {
        const Box *box = &job->boxes[job->candidates[i].index];
        if (overlaps_any(box, job->kept, chosen, job->most_overlap))
            continue;
        job->kept[chosen] = *box;
        job->candidates[chosen++] = job->candidates[i];
    }
    return chosen;
}

// The same where scores decay, as they do in place. The candidates that remain stay in their own order.
static int64_t choose_boxes_softly(const Suppression *job, float *scores) {
    Keyed *remaining = job->candidates + job->box_count;
    int64_t count = 0;
    for (int64_t i = 0; i < job->box_count; i++) {
        if (is_high_enough(job, scores[i]))
            remaining[count++].index = i;
    }
    int64_t chosen = 0;
    while (count > 0 && chosen < job->most) {
        int64_t best = remaining[0].index;
        for (int64_t i = 1; i < count; i++)
            best = scores[remaining[i].index] > scores[best] ? remaining[i].index : best;
        job->candidates[chosen++].index = best;
        int64_t left = 0;
        for (int64_t i = 0; i < count; i++) {
            int64_t index = remaining[i].index;
            float overlap = overlap_of(&job->boxes[index], &job->boxes[best]);
            if (index == best || overlap > job->most_overlap)
                continue;
            scores[index] *= overlap > 0 ? expf(job->decay * overlap * overlap) : 1;
            if (is_high_enough(job, scores[index]))
                remaining[left++].index = index;
        }
        count = left;
    }
    return chosen;
}

static Error *prepare(const OpCall *call, Suppression *out_job) {
    const int64_t *most = op_read_as(call, MOST_PER_CLASS, RABBET_INT64);
    const float *most_overlap = op_read_as(call, OVERLAP_THRESHOLD, RABBET_FLOAT32);
    const float *score_threshold = op_read_as(call, SCORE_THRESHOLD, RABBET_FLOAT32);
    REQUIRE(!most_overlap || (*most_overlap >= 0 && *most_overlap <= 1),
            "iou_threshold must be from 0 to 1, but is %g", *most_overlap);
    const float *sigma = op_read_as(call, SIGMA, RABBET_FLOAT32);
    REQUIRE(!sigma || *sigma >= 0, "sigma cannot be %g", *sigma);
    int64_t count = call->inputs[BOXES]->shape.dims[1];
    *out_job = (Suppression){
        .box_count = count,
        .most = most ? MIN(*most, count) : 0,
        .most_overlap = most_overlap ? *most_overlap : 0,
        .has_score_threshold = score_threshold != NULL,
        .score_threshold = score_threshold ? *score_threshold : 0,
        .decay = sigma && *sigma > 0 ? -0.5F / *sigma : 0,
        .boxes = arena_buffer(call->scratch, count * sizeof(Box)),
        .kept = arena_buffer(call->scratch, count * sizeof(Box)),
        .candidates = arena_buffer(call->scratch, 2 * count * sizeof(Keyed)),
    };
    return NULL;
}

static Error *give_output(const OpCall *call, int port, Shape shape, const void *elements, DType dtype) {
    if (port >= call->output_count)
        return NULL;
    TRY(op_allocate_output(call, port, shape));
    if (elements)
        convert_elements(call->outputs[port]->data, call->outputs[port]->dtype, elements, dtype,
                         shape_count(&shape));
    return NULL;
}

static Error *run_suppression(const OpCall *call) {
    Suppression job;
    TRY(prepare(call, &job));
    const Dim *sizes = call->inputs[SCORES]->shape.dims;
    const float *corners = op_read_as(call, BOXES, RABBET_FLOAT32);
    float *scores = (float *)op_read_as(call, SCORES, RABBET_FLOAT32);
    if (job.decay != 0)
        scores = arena_copy(call->scratch, scores, tensor_count(call->inputs[SCORES]) * sizeof(float));
    bool is_centered = node_int(call->node, "center_point_box");
    VECTOR(int64_t) triples = {0};
    VECTOR(float) chosen_scores = {0};
    for (int64_t image = 0; image < sizes[0] && job.most > 0; image++) {
        for (int64_t i = 0; i < job.box_count; i++)
            job.boxes[i] = read_box(corners + 4 * (image * job.box_count + i), is_centered);
        for (int64_t label = 0; label < sizes[1]; label++) {
            float *list = scores + (image * sizes[1] + label) * job.box_count;
            int64_t chosen = job.decay != 0 ? choose_boxes_softly(&job, list) : choose_boxes(&job, list);
            for (int64_t i = 0; i < chosen; i++) {
                VECTOR_PUSH(call->scratch, &triples, image);
                VECTOR_PUSH(call->scratch, &triples, label);
                VECTOR_PUSH(call->scratch, &triples, job.candidates[i].index);
                VECTOR_PUSH(call->scratch, &chosen_scores, list[job.candidates[i].index]);
            }
        }
    }
    TRY(give_output(call, 0, SHAPE(chosen_scores.count, 3), triples.items, RABBET_INT64));
    return give_output(call, 1, SHAPE(chosen_scores.count), chosen_scores.items, RABBET_FLOAT32);
}

#define SUPPRESSES                                                                     \
    .attributes = RULES(INT_RULE("center_point_box", 0)), .traits = OP_DATA_DEPENDENT, \
    .accepts = DTYPES_FLOAT, .infer = infer_suppression, .run = run_suppression

static const Op ops[] = {
    {"NonMaxSuppression", 2, 5, SUPPRESSES},
    {"SoftNonMaxSuppression", 2, 6, .extra_outputs = 1, SUPPRESSES},
};

const OpFamily suppression_ops = {ops, COUNT_OF(ops)};
