// Ops that read or change a shape, and those that make a tensor from one.
#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/indices.h"
#include "graph/constant.h"

// ---- Views ----

// The output's shape as a constant, in which -1 stands for the one open size. NULL if that cannot be.
static Value *build_fixed_shape(Raising *raising) {
    Shape shape = *value_shape(raising->node->outputs[0]);
    int open_count = 0;
    bool is_empty = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        is_empty |= shape.dims[axis] == 0;
        if (!dim_is_known(shape.dims[axis])) {
            shape.dims[axis] = -1;
            open_count++;
        }
    }
    if (shape.rank == RANK_UNKNOWN || open_count > (is_empty ? 0 : 1))
        return NULL;
    return build_ints(raising->builder, (Ints){shape.dims, shape.rank});
}

static Error *raise_as_reshape(Raising *raising, Value *shape) {
    return tflite_raise_as(raising, "RESHAPE", NO_ATTRIBUTES,
                           VALUES(raising->node->inputs[0], build_int32(raising->builder, shape)));
}

static bool may_copy_a_size(const Node *node) {
    const Tensor *sizes = &node->inputs[1]->tensor;
    bool may_be_zero = !sizes->data && !sizes->partial;
    for (int64_t i = 0; !may_be_zero && i < tensor_count(sizes); i++)
        may_be_zero = tensor_element(sizes, i) == 0;
    return may_be_zero && !node_int(node, "allowzero");
}

static Error *raise_reshape(Raising *raising) {
    Builder *builder = raising->builder;
    Value *fixed = build_fixed_shape(raising);
    Value *sizes = raising->node->inputs[1];
    if (fixed || !may_copy_a_size(raising->node))
        return raise_as_reshape(raising, fixed ? fixed : sizes);
    Value *enough =
        build_joined(builder, 0, VALUES(build(builder, "Shape", raising->node->inputs[0]), sizes));
    Value *copied = build_stretch(builder, enough, 0, NULL, build_dim(builder, sizes, 0));
    return raise_as_reshape(
        raising, build(builder, "Where", build_with_number(builder, "Equal", sizes, 0), copied, sizes));
}

static Error *raise_flatten(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *fixed = build_fixed_shape(raising);
    if (fixed)
        return raise_as_reshape(raising, fixed);
    int64_t axis = axis_of(raising->node);
    Value *rows =
        axis == 0 ? build_size(builder, 1) : build(builder, "ReduceProd", build_dims(builder, x, 0, axis));
    Value *columns = build(builder, "ReduceProd", build_dims(builder, x, axis, MAX_RANK));
    return raise_as_reshape(raising, build_joined(builder, 0, VALUES(rows, columns)));
}

// Which of so many axes are among those listed.
static Value *build_axis_mask(Builder *builder, Value *axes, int rank) {
    Value *listed = build_unsqueezed(builder, build_with_number(builder, "Mod", axes, rank), 1);
    Value *matches = build(builder, "Equal", listed, build_counting(builder, build_size(builder, rank)));
    return build_reduced_along(builder, "ReduceMax", matches, 0);
}

static Error *raise_squeeze(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *axes = node_input(raising->node, 1);
    Value *fixed = build_fixed_shape(raising);
    if (fixed)
        return raise_as_reshape(raising, fixed);
    if (!axes || value_is_constant(axes)) {
        Ints list = {0};
        if (axes)
            list = (Ints){constant_data(build_index_list(builder, axes)), (int)tensor_count(&axes->tensor)};
        return tflite_raise_as(raising, "SQUEEZE", ATTRIBUTES(ints_attribute("squeeze_dims", list)),
                               VALUES(x));
    }
    TRY(tflite_require_rank(raising, x, MAX_RANK));
    Value *is_kept =
        build(builder, "Not", build_axis_mask(builder, build_index_list(builder, axes), value_rank(x)));
    Value *kept = build_index_list(builder, build(builder, "NonZero", is_kept));
    return raise_as_reshape(raising, tflite_emit_gather(builder, build(builder, "Shape", x), 0, kept));
}

static Error *raise_unsqueeze(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *fixed = build_fixed_shape(raising);
    if (fixed)
        return raise_as_reshape(raising, fixed);
    Value *axes = build_index_list(builder, raising->node->inputs[1]);
    Dim count = tensor_count(&axes->tensor);
    if (count == 1)
        return tflite_raise_as(raising, "EXPAND_DIMS", NO_ATTRIBUTES,
                               VALUES(x, build_int32(builder, build_lone(builder, axes))));
    if (value_rank(x) == RANK_UNKNOWN || !dim_is_known(count))
        return tflite_refuse(raising, "of unknown rank");
    // The axes that stay are numbered from 1, and the new ones get 0.
    Value *is_new = build_axis_mask(builder, axes, value_rank(x) + (int)count);
    Value *stays = build_cast(builder, build(builder, "Not", is_new), RABBET_INT32);
    Value *numbers = build(builder, "Mul", stays, build(builder, "CumSum", stays, build_int(builder, 0)));
    Value *sizes = build_joined(builder, 0, VALUES(build_size(builder, 1), build(builder, "Shape", x)));
    return raise_as_reshape(raising, tflite_emit_gather(builder, sizes, 0, numbers));
}

// ---- Reading shapes ----

static Error *raise_shape(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *sizes = tflite_emit_shape(builder, x);
    int64_t start = node_int(raising->node, "start");
    int64_t end = node_int_or(raising->node, "end", MAX_RANK);
    if (start != 0 || end < MAX_RANK)
        sizes = build_stretch(builder, sizes, 0, build_size(builder, start), build_size(builder, end));
    return tflite_raise_to_formula(raising, build_cast(builder, sizes, RABBET_INT64));
}

static Error *raise_size(Raising *raising) {
    Builder *builder = raising->builder;
    Value *sizes = build(builder, "Shape", raising->node->inputs[0]);
    return tflite_raise_to_formula(
        raising, build_with(builder, "ReduceProd", ATTRIBUTES(int_attribute("keepdims", 0)), sizes));
}

// ---- Making tensors ----

static Error *raise_fill(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    const Tensor *given = node_tensor(node, "value");
    Value *value = given ? build_lone(builder, constant_borrow(builder->graph, "", given))
                         : build_scalar(builder, RABBET_FLOAT32, 0);
    if (!dtype_in(value->tensor.dtype, TFLITE_NUMBERS | DTYPE(BOOL)))
        return tflite_raise_to_formula(raising, build(builder, "Expand", value, node->inputs[0]));
    return tflite_raise_as(raising, "FILL", NO_ATTRIBUTES,
                           VALUES(build_int32(builder, node->inputs[0]), value));
}

// LiteRT fails on a limit that lies behind the start.
static Error *raise_range(Raising *raising) {
    Builder *builder = raising->builder;
    DType dtype = raising->node->outputs[0]->tensor.dtype;
    Value *start = build_lone(builder, raising->node->inputs[0]);
    Value *limit = build_lone(builder, raising->node->inputs[1]);
    Value *delta = build_lone(builder, raising->node->inputs[2]);
    if (dtype == RABBET_FLOAT64)
        return tflite_refuse(raising, "of float64");
    if (!dtype_in(dtype, TFLITE_NUMBERS)) {
        DType wide = dtype_is_float(dtype) ? RABBET_FLOAT32 : RABBET_INT32;
        Value *range = build(builder, "Range", build_cast(builder, start, wide),
                             build_cast(builder, limit, wide), build_cast(builder, delta, wide));
        return raise_to(raising, build_cast(builder, range, dtype));
    }
    Value *above = build(builder, "Max", limit, start);
    Value *below = build(builder, "Min", limit, start);
    if (value_is_constant(delta))
        limit = tensor_float(&delta->tensor, 0) > 0 ? above : below;
    else
        limit = build(builder, "Where", build_with_number(builder, "Less", delta, 0), below, above);
    return tflite_raise_as(raising, "RANGE", NO_ATTRIBUTES, VALUES(start, limit, delta));
}

#define VIEWABLE (TFLITE_MOVABLE | DTYPES_INTEGER | DTYPE(FLOAT16) | DTYPE(FLOAT64))

static const TfliteRaisingRule rules[] = {
    {"ConstantOfShape", .raise = raise_fill}, {"Flatten", VIEWABLE, raise_flatten},
    {"Range", .raise = raise_range},          {"Reshape", VIEWABLE, raise_reshape},
    {"Shape", .raise = raise_shape},          {"Size", .raise = raise_size},
    {"Squeeze", VIEWABLE, raise_squeeze},     {"Unsqueeze", VIEWABLE, raise_unsqueeze},
};

const TfliteRaisingFamily tflite_shape_raisings = {rules, COUNT_OF(rules)};
