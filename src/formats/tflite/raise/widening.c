#include "formats/tflite/raise/widening.h"

// Undefined if none of the types holds every value of this one.
static DType find_wider(DType dtype, DTypeSet dtypes) {
    bool is_integer = !dtype_is_float(dtype) && dtype_in(dtype, DTYPES_ALL);
    int bits = dtype_bits(dtype);
    if (is_integer && bits < 32 && dtype_in(RABBET_INT32, dtypes))
        return RABBET_INT32;
    if (is_integer && bits < 64 && dtype_in(RABBET_INT64, dtypes))
        return RABBET_INT64;
    bool fits_float = dtype_in(dtype, DTYPES_ALL) && bits < 32 && dtype_in(RABBET_FLOAT32, dtypes);
    return fits_float ? RABBET_FLOAT32 : RABBET_UNDEFINED;
}

static Value *build_wide(Builder *builder, Value *value, DType dtype, const Map *roundings) {
    if (value->producer && map_get_address(roundings, value->producer))
        value = value->producer->inputs[0];
    return build_cast(builder, value, dtype);
}

static Value *build_narrow(Raising *raising, Value *value, DType dtype, Map *roundings) {
    if (dtype != RABBET_FLOAT16 || value_is_constant(value))
        return build_cast(raising->builder, value, dtype);
    Value *rounded =
        tflite_emit(raising->builder, "CAST", NO_ATTRIBUTES, VALUES(value), dtype, *value_shape(value));
    map_put_address(raising->scratch, roundings, rounded->producer, rounded);
    return rounded;
}

Error *tflite_widen(Raising *raising, DTypeSet dtypes, Map *roundings) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    const Value *data = node_input(node, node_is(node, "Where"));
    if (!data || dtypes == 0 || dtype_in(data->tensor.dtype, dtypes))
        return NULL;
    DType narrow = data->tensor.dtype;
    DType wide = find_wider(narrow, dtypes);
    if (wide == RABBET_UNDEFINED)
        return tflite_refuse(raising, arena_format(raising->scratch, "of %s", dtype_name(narrow)));
    Value **inputs = arena_copy(raising->scratch, node->inputs, node->input_count * sizeof(Value *));
    for (int slot = node_is(node, "Where"); slot < node->input_count; slot++) {
        if (inputs[slot] && inputs[slot]->tensor.dtype == narrow && !op_is_shape_input(node->op, slot))
            inputs[slot] = build_wide(builder, inputs[slot], wide, roundings);
    }
    Value **results = ARENA_ARRAY(raising->scratch, Value *, node->output_count);
    build_op(builder, node->op, node_attributes(node), (ValueList){inputs, node->input_count},
             node->output_count, results);
    for (int port = 0; port < node->output_count; port++)
        results[port] = build_narrow(raising, results[port], node->outputs[port]->tensor.dtype, roundings);
    return raise_to_all(raising, results);
}
