// Ops that find elements by their values: the largest, the distinct, and those that are not zero.
#include <inttypes.h>

#include "ops/families.h"
#include "ops/gather.h"
#include "ops/lines.h"
#include "ops/order.h"
#include "ops/reals.h"

// ---- TopK. Of equal elements the earlier comes first, and the result is sorted even if it need not be. ----

static Error *infer_top(const OpCall *call) {
    const Tensor *given = call->inputs[1];
    Shape shape = call->inputs[0]->shape;
    TRY(op_check_list(call, 1, 1));
    Dim count = tensor_element(given, 0);
    REQUIRE(!given->data || count >= 0, "k cannot be %" PRId64, count);
    if (shape.rank != RANK_UNKNOWN) {
        int axis = 0;
        TRY(op_axis(call, "axis", shape.rank, &axis));
        REQUIRE(!dim_is_known(shape.dims[axis]) || count <= shape.dims[axis],
                "k is %" PRId64 ", which is more than axis %d of %s holds", count, axis,
                shape_text(&shape).text);
        shape.dims[axis] = count;
    }
    call->outputs[0]->shape = shape;
    if (call->output_count > 1)
        *call->outputs[1] = (Tensor){.dtype = RABBET_INT64, .shape = shape};
    return NULL;
}

typedef struct TopJob {
    const OpCall *call;
    Lines lines;
    int64_t wanted;
    int64_t room;      // for candidates
    uint64_t flip;     // makes the best key the least
    uint64_t *keys;    // a plane for each worker
    Keyed *candidates; // twice the room for each worker
} TopJob;

// Whenever the candidates fill their room they are cut to the best, whose last most later keys fail to beat.
static void select_best(const TopJob *restrict job, const uint64_t *keys, Keyed *restrict best) {
    int64_t count = 0;
    int64_t next = 0;
    for (; next < job->room; next++)
        best[count++] = (Keyed){keys[next * job->lines.inner] ^ job->flip, next};
    order_sort(best, best + job->room, count);
    while (next < job->lines.length) {
        uint64_t bar = best[job->wanted - 1].key;
        for (count = job->wanted; next < job->lines.length && count < job->room; next++) {
            uint64_t key = keys[next * job->lines.inner] ^ job->flip;
            if (key < bar)
                best[count++] = (Keyed){key, next};
        }
        order_sort(best, best + job->room, count);
    }
}

static void select_in_plane(void *context, int64_t outer, int worker) {
    const TopJob *job = context;
    const OpCall *call = job->call;
    int64_t width = job->lines.inner;
    int64_t plane = job->lines.length * width;
    uint64_t *keys = job->keys + worker * plane;
    Keyed *best = job->candidates + 2 * job->room * worker;
    size_t size = dtype_size(call->inputs[0]->dtype);
    const uint8_t *from = (const uint8_t *)call->inputs[0]->data + outer * plane * size;
    order_keys(keys, call->inputs[0], outer * plane, plane);
    for (int64_t inner = 0; inner < width; inner++) {
        select_best(job, keys + inner, best);
        for (int64_t i = 0; i < job->wanted; i++) {
            int64_t to = (outer * job->wanted + i) * width + inner;
            memcpy((uint8_t *)call->outputs[0]->data + to * size,
                   from + (best[i].index * width + inner) * size, size);
            if (call->output_count > 1)
                ((int64_t *)call->outputs[1]->data)[to] = best[i].index;
        }
    }
}

static Error *run_top(const OpCall *call) {
    TopJob job = {call, .wanted = tensor_int(call->inputs[1], 0)};
    TRY(find_lines(&call->inputs[0]->shape, node_int(call->node, "axis"), &job.lines));
    job.room = MIN(2 * job.wanted, job.lines.length);
    job.flip = node_int(call->node, "largest") ? UINT64_MAX : 0;
    Pool *pool = job.lines.outer > 1 ? pool_for_work(call, (double)tensor_count(call->inputs[0])) : NULL;
    size_t workers = pool_threads(pool);
    job.keys = arena_buffer(call->scratch, workers * job.lines.length * job.lines.inner * sizeof(uint64_t));
    job.candidates = arena_buffer(call->scratch, workers * 2 * job.room * sizeof(Keyed));
    pool_run(pool, job.lines.outer, select_in_plane, &job);
    return NULL;
}

// ---- Unique, which compares the slices along an axis, or else single elements ----

enum { UNIQUE_VALUES, UNIQUE_FIRSTS, UNIQUE_INVERSE, UNIQUE_COUNTS };

static Error *unique_layout(const OpCall *call, Shape *out_shape, int *out_axis) {
    const Shape *input = &call->inputs[0]->shape;
    bool has_axis = attribute_find(node_attributes(call->node), "axis") != NULL;
    *out_shape = has_axis ? *input : SHAPE(shape_count(input));
    return out_shape->rank == RANK_UNKNOWN ? NULL : op_axis(call, "axis", out_shape->rank, out_axis);
}

static Error *infer_unique(const OpCall *call) {
    Shape *shape = &call->outputs[UNIQUE_VALUES]->shape;
    int axis = 0;
    TRY(unique_layout(call, shape, &axis));
    for (int port = UNIQUE_FIRSTS; port < call->output_count; port++) {
        Dim length = port == UNIQUE_INVERSE ? shape_dim(shape, axis) : DIM_UNKNOWN;
        *call->outputs[port] = (Tensor){.dtype = RABBET_INT64, .shape = SHAPE(length)};
    }
    shape->dims[axis] = DIM_UNKNOWN;
    return NULL;
}

// Numbers the distinct slices in ascending order, and returns how many there are. Each of a slice's elements
// in turn, from the last, splits the classes found so far.
static int64_t classify_slices(const OpCall *call, const Lines *lines, int64_t *out_classes) {
    int64_t count = lines->length;
    uint64_t *keys = ARENA_ARRAY(call->scratch, uint64_t, tensor_count(call->inputs[0]));
    Keyed *items = ARENA_ARRAY(call->scratch, Keyed, 2 * count);
    order_keys(keys, call->inputs[0], 0, tensor_count(call->inputs[0]));
    for (int64_t i = 0; i < count; i++)
        items[i].index = i;
    int64_t classes = MIN(count, 1);
    for (int64_t member = count > 0 ? lines->outer * lines->inner - 1 : -1; member >= 0; member--) {
        const uint64_t *column = keys + member / lines->inner * count * lines->inner + member % lines->inner;
        for (int64_t i = 0; i < count; i++)
            items[i].key = column[items[i].index * lines->inner];
        order_sort(items, items + count, count);
        int64_t previous = -1;
        classes = 0;
        for (int64_t i = 0; i < count; i++) {
            int64_t *number = &out_classes[items[i].index];
            classes += *number != previous || items[i].key != items[i - 1].key;
            previous = *number;
            *number = classes - 1;
        }
    }
    return classes;
}

static void renumber_by_appearance(Arena *scratch, int64_t *classes, int64_t length, int64_t class_count) {
    int64_t *ordinals = ARENA_ARRAY(scratch, int64_t, class_count);
    int64_t seen = 0;
    for (int64_t i = 0; i < length; i++) {
        if (ordinals[classes[i]] == 0)
            ordinals[classes[i]] = ++seen;
        classes[i] = ordinals[classes[i]] - 1;
    }
}

static Error *give_list(const OpCall *call, int port, const int64_t *items, int64_t count) {
    if (port >= call->output_count)
        return NULL;
    TRY(op_allocate_output(call, port, SHAPE(count)));
    memcpy(call->outputs[port]->data, items, count * sizeof(int64_t));
    return NULL;
}

static Error *run_unique(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    Shape shape;
    Lines lines;
    int axis = 0;
    TRY(unique_layout(call, &shape, &axis));
    TRY(find_lines(&shape, axis, &lines));
    int64_t *classes = ARENA_ARRAY(call->scratch, int64_t, lines.length);
    int64_t count = classify_slices(call, &lines, classes);
    if (!node_int(call->node, "sorted"))
        renumber_by_appearance(call->scratch, classes, lines.length, count);
    int64_t *firsts = ARENA_ARRAY(call->scratch, int64_t, count);
    int64_t *sizes = ARENA_ARRAY(call->scratch, int64_t, count);
    for (int64_t i = lines.length - 1; i >= 0; i--) {
        firsts[classes[i]] = i;
        sizes[classes[i]]++;
    }
    shape.dims[axis] = count;
    TRY(op_allocate_output(call, UNIQUE_VALUES, shape));
    size_t row = dtype_bytes(input->dtype, lines.inner);
    for (int64_t outer = 0; outer < lines.outer && count * row > 0; outer++)
        gather_blocks((uint8_t *)call->outputs[UNIQUE_VALUES]->data + outer * count * row,
                      (const uint8_t *)input->data + outer * lines.length * row, firsts, count, row);
    TRY(give_list(call, UNIQUE_FIRSTS, firsts, count));
    TRY(give_list(call, UNIQUE_INVERSE, classes, lines.length));
    return give_list(call, UNIQUE_COUNTS, sizes, count);
}

// ---- NonZero. As in ONNX Runtime, a scalar counts as a list of one. ----

static Error *infer_nonzero(const OpCall *call) {
    int rank = call->inputs[0]->shape.rank;
    Dim rows = rank == RANK_UNKNOWN ? DIM_UNKNOWN : MAX(rank, 1);
    *call->outputs[0] = (Tensor){.dtype = RABBET_INT64, .shape = SHAPE(rows, DIM_UNKNOWN)};
    return NULL;
}

static Error *run_nonzero(const OpCall *call) {
    const Shape *shape = &call->inputs[0]->shape;
    const uint8_t *flags = op_read_as(call, 0, RABBET_BOOL);
    int64_t total = shape_count(shape);
    int64_t count = 0;
    for (int64_t i = 0; i < total; i++)
        count += flags[i] != 0;
    int last = MAX(shape->rank - 1, 0);
    TRY(op_allocate_output(call, 0, SHAPE(last + 1, count)));
    int64_t *coordinates = call->outputs[0]->data;
    // The first row holds the positions, from which the later axes' coordinates are then divided off.
    for (int64_t i = 0, found = 0; found < count; i++) {
        coordinates[found] = i;
        found += flags[i] != 0;
    }
    for (int axis = last; axis > 0; axis--) {
        for (int64_t i = 0; i < count; i++) {
            int64_t position = coordinates[i];
            coordinates[i] = position / shape->dims[axis];
            coordinates[axis * count + i] = position - coordinates[i] * shape->dims[axis];
        }
    }
    return NULL;
}

static const Op ops[] = {
    {"TopK", 2, 2, 1, RULES(INT_RULE("axis", -1), INT_RULE("largest", 1), INT_RULE("sorted", 1)),
     .shape_inputs = INPUT_BIT(1), .accepts = DTYPES_NUMBER, .infer = infer_top, .run = run_top},
    {"Unique", 1, 1, 3, RULES(OPTIONAL_RULE("axis", INT), INT_RULE("sorted", 1)), .traits = OP_DATA_DEPENDENT,
     .accepts = DTYPES_WHOLE_BYTES, .infer = infer_unique, .run = run_unique},
    {"NonZero", 1, 1, .traits = OP_DATA_DEPENDENT, .accepts = DTYPES_ALL, .infer = infer_nonzero,
     .run = run_nonzero},
};

const OpFamily search_ops = {ops, COUNT_OF(ops)};
