#include "ops/operators.h"

typedef struct Gather {
    Term *indices;
    int axis;
} Gather;

static void finish_gather(Planner *planner, Term *tail, Tensor destination) {
    const Gather *gather = tail->head->work;
    const Term *table = tail->head->source;
    int64_t inner = shape_product(&table->shape, gather->axis + 1, table->shape.rank);
    int lanes = writer_lanes(tail, &destination, reader_lanes(table, inner));
    Buffer *fault = ARENA_NEW(planner->plan->arena, Buffer);
    fault->kind = BUFFER_FAULT;

    Source source = source_begin(planner);
    source_define(&source, "Number", dtype_facts(table->dtype).computed_as);
    source_size(&source, "length", table->shape.dims[gather->axis]);
    source_size(&source, "inner", inner);
    source_size(&source, "index_count", shape_count(&gather->indices->shape));
    source_pointer(&source, "fault", &(Tensor){fault, RABBET_INT64, RABBET_INT64});
    source_reader(&source, "read_index", gather->indices, 1);
    source_reader(&source, "read_input", table, lanes);
    source_writer(&source, tail, &destination, lanes);
    add_kernel_step(planner, tail, "gather",
                    source_finish_flat(&source, "gather.cu", shape_count(&destination.shape), lanes));
}

// One index that is known to be good makes a view.
static bool plan_as_slice(Planner *planner, Term *table, int axis) {
    if (input_length(planner, 1) != 1 || !input_view(planner, 1).data)
        return false;
    int64_t index = input_integer(planner, 1, 0);
    int64_t length = table->shape.dims[axis];
    if (index < -length || index >= length)
        return false;
    Tensor slice = tensor_slice(settle(planner, table), axis, index < 0 ? index + length : index, 1);
    define_result(planner, 0,
                  leaf(planner, settle_reshaped(planner, leaf(planner, slice), result_shape(planner, 0))));
    return true;
}

static void plan_gather(Planner *planner) {
    Term *table = without_head(planner, input_term(planner, 0));
    int axis = axis_from_front(node_int(planner->node, "axis"), table->shape.rank);
    if (plan_as_slice(planner, table, axis))
        return;
    Gather *gather = ARENA_NEW(planner->arena, Gather);
    *gather = (Gather){without_head(planner, input_term(planner, 1)), axis};
    define_result(planner, 0, reading_head(planner, table, result_shape(planner, 0), finish_gather, gather));
}

const Operator gather_operators[] = {{"Gather", plan_gather}, {0}};
