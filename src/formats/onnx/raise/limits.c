// The types and attributes that ops gained after their first opsets.
#include "formats/onnx/raise/raising.h"

#define SHORT_INTEGERS (DTYPE(INT8) | DTYPE(UINT8) | DTYPE(INT16) | DTYPE(UINT16))

enum { FIRST_WITH_NEGATIVE_AXES = 11 };

// ---- Types ----

typedef struct LateTypes {
    DTypeSet dtypes;
    int opset;
    const char *op_names; // each between spaces; NULL for all
    DType wider;          // in which the ops give the same results, if there is one
} LateTypes;

// For any operand or result.
static const LateTypes new_types[] = {
    {DTYPE(BFLOAT16), 13},
    {DTYPES_FLOAT8 & ~DTYPE(FLOAT8_E8M0), 19},
    {DTYPE(INT4) | DTYPE(UINT4), 21},
    {DTYPE(FLOAT4_E2M1), 23},
    {DTYPE(FLOAT8_E8M0), 24},
    {DTYPE(INT2) | DTYPE(UINT2), 25},
};

// For the elements that an op works on. The first that applies counts.
static const LateTypes late_types[] = {
    {SHORT_INTEGERS, 14, " Add Sub Mul Div ", RABBET_INT32},
    {DTYPES_INTEGER, 9, " Flatten Gemm Greater Less MatMul PRelu "},
    {DTYPE(BOOL), 9, " Flatten "},
    {DTYPES_NUMBER & ~DTYPES_INDEX, 11, " Equal "},
    {DTYPES_INTEGER, 11, " Pad TopK "},
    {DTYPE(BOOL), 13, " Pad "},
    {DTYPES_INTEGER, 12, " Clip Max MaxPool Min Pow "},
    {DTYPE(INT8) | DTYPE(UINT8), 12, " ReduceMax ReduceMin ", RABBET_INT32},
    {DTYPE(BOOL), 20, " ReduceMax ReduceMin ", RABBET_UINT8},
    {DTYPE(INT8) | DTYPE(INT16), 14, " Relu ", RABBET_FLOAT32},
    {DTYPE(INT32), 14, " Relu ", RABBET_FLOAT64},
    {DTYPE(INT64), 14, " Relu "},
    {DTYPE(FLOAT16) | DTYPE(BFLOAT16), 14, " CumSum ", RABBET_FLOAT32},
    {DTYPE(FLOAT16) | DTYPE(BFLOAT16), 20, " IsInf ", RABBET_FLOAT32},
    {DTYPES_FLOAT8, 20, " IsInf IsNaN ", RABBET_FLOAT32},
    {DTYPES_FLOAT8 | DTYPE(BFLOAT16), 20, " ConstantOfShape "},
    {DTYPES_FLOAT8, 21, " Flatten Pad Squeeze Transpose Unsqueeze "},
    {DTYPE(BFLOAT16), 14, " BatchNormalization ", RABBET_FLOAT32},
    {DTYPE(BFLOAT16), 16, " GreaterOrEqual LeakyRelu LessOrEqual PRelu Where ", RABBET_FLOAT32},
    {DTYPE(BFLOAT16), 22,
     " Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cos Cosh DeformConv Det Elu "
     "GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample GRU HardSigmoid HardSwish "
     "InstanceNormalization LpNormalization LpPool LSTM MaxPool MaxRoiPool Mish RNN RoiAlign Round Selu Sin "
     "Sinh Softplus Softsign Tan ThresholdedRelu ",
     RABBET_FLOAT32},
    {DTYPE(BFLOAT16), 24, " TopK ", RABBET_FLOAT32},
    {DTYPE(FLOAT16) | DTYPE(BFLOAT16), 27, " Range ", RABBET_FLOAT32},
    {DTYPE(INT4) | DTYPE(UINT4), NEVER, " Gather ", RABBET_INT8},
    {DTYPES_SIGNED, 28, " BitShift "},
};

static bool is_listed(const Raising *raising, const char *op_names) {
    return !op_names || strstr(op_names, arena_format(raising->scratch, " %s ", raising->node->op_name));
}

// NULL if the opset has the type.
static const LateTypes *find_late(const Raising *raising, const LateTypes *table, int count, DType dtype) {
    for (int i = 0; i < count; i++) {
        if (raising->opset < table[i].opset && dtype_in(dtype, table[i].dtypes) &&
            is_listed(raising, table[i].op_names))
            return &table[i];
    }
    return NULL;
}

static Error *refuse_type(Raising *raising, int needed_opset, DType dtype) {
    return raising_refuse(raising, needed_opset, arena_format(raising->scratch, "of %s", dtype_name(dtype)));
}

static Error *check_value(Raising *raising, const Value *value) {
    const Node *node = raising->node;
    if (!value)
        return NULL;
    bool is_list = value->tensor.dtype == RABBET_LIST;
    DType dtype = is_list ? value->tensor.item_dtype : value->tensor.dtype;
    const LateTypes *late = find_late(raising, new_types, COUNT_OF(new_types), dtype);
    if (late)
        return refuse_type(raising, late->opset, dtype);
    if (!is_list || value->producer != node || !(node_is(node, "Identity") || node->regions.count > 0))
        return NULL;
    int opset = tensor_is_optional(&value->tensor) ? 16 : node_is(node, "Identity") ? 14 : 13;
    return raising->opset < opset ? refuse_type(raising, opset, RABBET_LIST) : NULL;
}

static Error *compute_in(Raising *raising, DType narrow, DType wide) {
    const Node *node = raising->node;
    Value **inputs = ARENA_ARRAY(raising->scratch, Value *, node->input_count);
    Value **results = ARENA_ARRAY(raising->scratch, Value *, node->output_count);
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *input = node->inputs[slot];
        inputs[slot] =
            input && input->tensor.dtype == narrow ? build_cast(raising->builder, input, wide) : input;
    }
    build_op(raising->builder, node->op, node_attributes(node), (ValueList){inputs, node->input_count},
             node->output_count, results);
    for (int port = 0; port < node->output_count; port++)
        results[port] = build_cast(raising->builder, results[port], node->outputs[port]->tensor.dtype);
    return raise_to_all(raising, results);
}

Error *raising_fit_types(Raising *raising) {
    const Node *node = raising->node;
    for (int slot = 0; slot < node->input_count; slot++)
        TRY(check_value(raising, node->inputs[slot]));
    for (int port = 0; port < node->output_count; port++)
        TRY(check_value(raising, node->outputs[port]));
    bool goes_by_result = node_is(node, "Where") || node_is(node, "ConstantOfShape");
    const Value *worked_on = goes_by_result ? node->outputs[0] : node_input(node, 0);
    DType dtype = worked_on ? worked_on->tensor.dtype : RABBET_UNDEFINED;
    const LateTypes *late = find_late(raising, late_types, COUNT_OF(late_types), dtype);
    if (!late)
        return NULL;
    return late->wider ? compute_in(raising, dtype, late->wider) : refuse_type(raising, late->opset, dtype);
}

// ---- Attributes ----

typedef struct LateAttribute {
    const char *name;
    const char *string; // NULL for any value but the default
    int opset;
    const char *op_names;
} LateAttribute;

// Of those that apply, the one of the latest opset comes first.
static const LateAttribute late_attributes[] = {
    {"channels_last", NULL, NEVER},
    {"antialias", NULL, 18, " Resize "},
    {"batch_dims", NULL, 12, " GatherND "},
    {"block_size", NULL, 21, " QuantizeLinear "},
    {"ceil_mode", NULL, 10, " AveragePool MaxPool "},
    {"ceil_mode", NULL, 18, " LpPool "},
    {"coordinate_transformation_mode", "half_pixel_symmetric", 19, " Resize "},
    {"coordinate_transformation_mode", "tf_half_pixel_for_nn", NEVER, " Resize "},
    {"dilations", NULL, 10, " MaxPool "},
    {"dilations", NULL, 18, " LpPool "},
    {"dilations", NULL, 19, " AveragePool "},
    {"keep_aspect_ratio_policy", NULL, 18, " Resize "},
    {"largest", NULL, 11, " TopK "},
    {"mode", "wrap", 19, " Pad "},
    {"precision", NULL, 23, " QuantizeLinear "},
    {"reduction", "max", 18, " ScatterElements ScatterND "},
    {"reduction", "min", 18, " ScatterElements ScatterND "},
    {"reduction", NULL, 16, " ScatterElements ScatterND "},
    {"select_last_index", NULL, 12, " ArgMax ArgMin "},
    {"sorted", NULL, 11, " TopK "},
    {"storage_order", NULL, 8, " MaxPool "},
};

static Error *check_attribute(Raising *raising, const Attribute *attribute) {
    const char *string = attribute->kind == ATTRIBUTE_STRING ? attribute->string : "";
    for (const LateAttribute *late = late_attributes; late < late_attributes + COUNT_OF(late_attributes);
         late++) {
        if (raising->opset < late->opset && text_equal(attribute->name, late->name) &&
            (!late->string || text_equal(string, late->string)) && is_listed(raising, late->op_names))
            return raising_refuse(
                raising, late->opset,
                arena_format(raising->scratch, "with %s%s%s", attribute->name, *string ? "=" : "", string));
    }
    return NULL;
}

static Error *count_axes_from_front(Raising *raising, Attribute *attribute) {
    const Node *node = raising->node;
    bool is_list = text_equal(attribute->name, "axes");
    if (!is_list && !text_equal(attribute->name, "axis"))
        return NULL;
    int64_t *axes = &attribute->integer;
    if (is_list)
        attribute->integers = axes =
            arena_copy(node->graph->arena, attribute->integers, attribute->count * sizeof *axes);
    bool adds_axes = node_is(node, "Unsqueeze") || node_is(node, "OneHot");
    int rank = value_rank(adds_axes ? node->outputs[0] : node->inputs[0]);
    for (int i = 0; i < (is_list ? attribute->count : 1); i++) {
        if (axes[i] < 0 && rank == RANK_UNKNOWN)
            return raising_refuse(raising, FIRST_WITH_NEGATIVE_AXES, "with a negative axis");
        axes[i] += axes[i] < 0 ? rank : 0;
    }
    return NULL;
}

Error *raising_fit_attributes(Raising *raising) {
    Node *node = raising->node;
    for (const AttributeRule *rule = node->op->attributes; rule && rule->attribute.name; rule++) {
        const Attribute *given = attribute_find(node_attributes(node), rule->attribute.name);
        bool is_implied = rule->presence == HAS_DEFAULT && !node_is(node, "STFT"); // see raise_stft
        if (given && is_implied && attribute_equal(given, &rule->attribute))
            raising_drop(raising, given->name);
    }
    for (int i = 0; i < node->attributes.count; i++) {
        Attribute *attribute = &node->attributes.items[i];
        // The source's record of it may have another name or value.
        if (attribute->kind != ATTRIBUTE_OPAQUE)
            attribute->record = NULL;
        TRY(check_attribute(raising, attribute));
        if (raising->opset < FIRST_WITH_NEGATIVE_AXES)
            TRY(count_axes_from_front(raising, attribute));
    }
    return NULL;
}
