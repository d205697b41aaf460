#include "formats/tensorflow/ports.h"

#include <stdlib.h>

enum { MAX_NAMED_OUTPUTS = 7 };

// An op that has other than one output.
typedef struct KnownOp {
    const char *name;
    const char *outputs[MAX_NAMED_OUTPUTS];
    const char *length; // if its first output is a list: the attribute that gives its length or its types
} KnownOp;

#define NORM_OUTPUTS "y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2"
#define RANGED(name) \
    { name, "output_min", "output_max" }

static const KnownOp known_ops[] = {
    {"Assert"},
    {"AssignAddVariableOp"},
    {"AssignSubVariableOp"},
    {"AssignVariableOp"},
    {"BlockLSTM", {"i", "cs", "f", "o", "ci", "co", "h"}},
    {"BlockLSTMV2", {"i", "cs", "f", "o", "ci", "co", "h"}},
    {"BroadcastGradientArgs", {"r0", "r1"}},
    {"Case", {"output"}, "Tout"},
    {"CombinedNonMaxSuppression", {"nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"}},
    {"ConcatOffset", {"offset"}, "N"},
    {"ControlTrigger"},
    {"CudnnRNN", {"output", "output_h", "output_c", "reserve_space"}},
    {"CudnnRNNV3", {"output", "output_h", "output_c", "reserve_space", "host_reserved"}},
    {"DynamicPartition", {"outputs"}, "num_partitions"},
    {"EagerPyFunc", {"output"}, "Tout"},
    {"FusedBatchNorm", {NORM_OUTPUTS}},
    {"FusedBatchNormV2", {NORM_OUTPUTS}},
    {"FusedBatchNormV3", {NORM_OUTPUTS, "reserve_space_3"}},
    {"GRUBlockCell", {"r", "u", "c", "h"}},
    {"IdentityN", {"output"}, "T"},
    {"If", {"output"}, "Tout"},
    {"LSTMBlockCell", {"i", "cs", "f", "o", "ci", "co", "h"}},
    {"ListDiff", {"out", "idx"}},
    {"LogMatrixDeterminant", {"sign", "log_abs_determinant"}},
    {"MaxPoolWithArgmax", {"output", "argmax"}},
    {"Merge", {"output", "value_index"}},
    {"MergeV2Checkpoints"},
    {"NoOp"},
    {"NonMaxSuppressionV4", {"selected_indices", "valid_outputs"}},
    {"NonMaxSuppressionV5", {"selected_indices", "selected_scores", "valid_outputs"}},
    {"PartitionedCall", {"output"}, "Tout"},
    {"PrintV2"},
    {"PyFunc", {"output"}, "Tout"},
    {"PyFuncStateless", {"output"}, "Tout"},
    {"Qr", {"q", "r"}},
    {"QuantizeV2", RANGED("output")},
    {"RefMerge", {"output", "value_index"}},
    {"RefSwitch", {"output_false", "output_true"}},
    {"Requantize", RANGED("output")},
    {"RestoreV2", {"tensors"}, "dtypes"},
    {"Save"},
    {"SaveSlices"},
    {"SaveV2"},
    {"ShapeN", {"output"}, "N"},
    {"SoftmaxCrossEntropyWithLogits", {"loss", "backprop"}},
    {"SparseSoftmaxCrossEntropyWithLogits", {"loss", "backprop"}},
    {"Split", {"output"}, "num_split"},
    {"SplitV", {"output"}, "num_split"},
    {"StatefulPartitionedCall", {"output"}, "Tout"},
    {"StatelessCase", {"output"}, "Tout"},
    {"StatelessIf", {"output"}, "Tout"},
    {"StatelessWhile", {"output"}, "T"},
    {"Svd", {"s", "u", "v"}},
    {"Switch", {"output_false", "output_true"}},
    {"TensorArrayCloseV2"},
    {"TensorArrayCloseV3"},
    {"TensorArrayConcatV2", {"value", "lengths"}},
    {"TensorArrayConcatV3", {"value", "lengths"}},
    {"TensorArrayV3", {"handle", "flow"}},
    {"TensorListConcat", {"tensor", "lengths"}},
    {"TensorListConcatV2", {"tensor", "lengths"}},
    {"TensorListPopBack", {"output_handle", "tensor"}},
    {"TopK", {"values", "indices"}},
    {"TopKV2", {"values", "indices"}},
    {"Unique", {"y", "idx"}},
    {"UniqueV2", {"y", "idx"}},
    {"UniqueWithCounts", {"y", "idx", "count"}},
    {"UniqueWithCountsV2", {"y", "idx", "count"}},
    {"Unpack", {"output"}, "num"},
    {"While", {"output"}, "T"},
    {"_FusedBatchNormEx", {NORM_OUTPUTS, "reserve_space_3"}},
    {"_SwitchN", {"outputs"}, "num_outs"},
};

static int compare_name(const void *name, const void *op) {
    return strcmp(name, ((const KnownOp *)op)->name);
}

static const KnownOp *find_known(const TensorflowNode *node) {
    return bsearch(node->op, known_ops, COUNT_OF(known_ops), sizeof(KnownOp), compare_name);
}

void tensorflow_declare_functions(Arena *arena, Declarations *declarations,
                                  const TensorflowLibrary *library) {
    for (int i = 0; library && i < library->function.count; i++) {
        TensorflowFunction *function = library->function.items[i];
        if (!function->signature)
            continue;
        map_put(arena, &declarations->functions, function->signature->name, function);
        map_put(arena, &declarations->ops, function->signature->name, function->signature);
    }
}

bool tensorflow_op_begins(const char *op, const char *const *prefixes, int count) {
    for (int i = 0; i < count; i++) {
        if (strncmp(op, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

const char *tensorflow_called_function(const Declarations *declarations, const TensorflowNode *node) {
    const TensorflowAttribute *callee = tensorflow_find_attribute(node, "f");
    bool is_call = text_equal(node->op, "PartitionedCall") || text_equal(node->op, "StatefulPartitionedCall");
    const char *name = is_call && callee && callee->func ? callee->func->name : node->op;
    return map_get(&declarations->functions, name) ? name : NULL;
}

Error *tensorflow_parse_reference(Arena *arena, const char *text, Reference *out_reference) {
    bool is_control = *text == '^';
    char *node = arena_string(arena, text + is_control);
    *out_reference = (Reference){node, .is_control = is_control};
    char *colon = strrchr(node, ':');
    if (colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")]) {
        long long index = strtoll(colon + 1, NULL, 10);
        REQUIRE(index < MAX_PORTS, "'%s' names a port that no node has", text);
        out_reference->index = (int)index;
        *colon = '\0';
        colon = strrchr(node, ':');
    }
    if (colon) {
        out_reference->output = colon + 1;
        *colon = '\0';
    }
    return NULL;
}

const char *tensorflow_port_name(Arena *arena, const char *node, int port) {
    return port == 0 ? node : arena_format(arena, "%s:%d", node, port);
}

static int list_length(const TensorflowNode *node, const char *attribute_name) {
    if (!attribute_name || !*attribute_name)
        return 1;
    const TensorflowAttribute *attribute = tensorflow_find_attribute(node, attribute_name);
    if (!attribute)
        return 0;
    return (int)CLAMP(attribute->list ? attribute->list->type.count : attribute->i, 0, MAX_PORTS);
}

// One of an op's outputs, which may be a list of ports.
typedef struct Output {
    const char *name; // NULL past the last
    int length;
} Output;

static Output output_of(const TensorflowOp *declared, const TensorflowNode *node, int index) {
    if (declared && index < declared->output_arg.count) {
        const TensorflowArgument *output = declared->output_arg.items[index];
        return (Output){output->name, list_length(node, *output->number_attr ? output->number_attr
                                                                             : output->type_list_attr)};
    }
    const KnownOp *known = declared ? NULL : find_known(node);
    if (!known || index >= MAX_NAMED_OUTPUTS)
        return (Output){0};
    return (Output){known->outputs[index], list_length(node, index == 0 ? known->length : NULL)};
}

Error *tensorflow_find_port(const Declarations *declarations, const TensorflowNode *node,
                            const Reference *reference, int *out_port) {
    const TensorflowOp *declared = map_get(&declarations->ops, node->op);
    *out_port = reference->index;
    if (!reference->output || (!declared && !find_known(node)))
        return NULL;
    for (int i = 0; *out_port < MAX_PORTS; i++) {
        Output output = output_of(declared, node, i);
        if (!output.name)
            break;
        if (text_equal(output.name, reference->output))
            return NULL;
        *out_port += output.length;
    }
    return error_invalid("node '%s' (%s) has no output named '%s'", node->name, node->op, reference->output);
}

int tensorflow_count_ports(const Declarations *declarations, const TensorflowNode *node) {
    const TensorflowOp *declared = map_get(&declarations->ops, node->op);
    if (!declared && !find_known(node)) {
        const TensorflowAttribute *shapes = tensorflow_find_attribute(node, "_output_shapes");
        return shapes && shapes->list ? MIN(shapes->list->shape.count, MAX_PORTS) : 1;
    }
    int count = 0;
    for (int i = 0; count < MAX_PORTS; i++) {
        Output output = output_of(declared, node, i);
        if (!output.name)
            break;
        count += output.length;
    }
    return MIN(count, MAX_PORTS);
}

static DType attribute_dtype(const TensorflowNode *node, const char *name, int index) {
    const TensorflowAttribute *attribute = tensorflow_find_attribute(node, name);
    if (!attribute || !attribute->list)
        return attribute ? tensorflow_dtype(attribute->type) : RABBET_UNDEFINED;
    return index < attribute->list->type.count ? tensorflow_dtype(attribute->list->type.items[index])
                                               : RABBET_UNDEFINED;
}

DType tensorflow_uniform_dtype(const TensorflowNode *node) {
    static const char *const ops[] = {"Abs",
                                      "Add",
                                      "AddN",
                                      "AddV2",
                                      "AvgPool",
                                      "BatchMatMulV2",
                                      "BiasAdd",
                                      "ConcatV2",
                                      "Conv2D",
                                      "Cos",
                                      "DepthwiseConv2dNative",
                                      "Enter",
                                      "Exit",
                                      "Exp",
                                      "ExpandDims",
                                      "Identity",
                                      "Log",
                                      "MatMul",
                                      "Max",
                                      "MaxPool",
                                      "Maximum",
                                      "Mean",
                                      "Merge",
                                      "Minimum",
                                      "Mul",
                                      "Neg",
                                      "Pack",
                                      "Pad",
                                      "RealDiv",
                                      "Relu",
                                      "Relu6",
                                      "Reshape",
                                      "Sigmoid",
                                      "Sin",
                                      "Slice",
                                      "Softmax",
                                      "Sqrt",
                                      "Square",
                                      "Squeeze",
                                      "StridedSlice",
                                      "Sub",
                                      "Sum",
                                      "Switch",
                                      "Tanh",
                                      "Transpose"};
    for (int i = 0; i < COUNT_OF(ops); i++) {
        if (ops[i][0] == node->op[0] && text_equal(ops[i], node->op))
            return attribute_dtype(node, "T", 0);
    }
    return RABBET_UNDEFINED;
}

DType tensorflow_port_dtype(const Declarations *declarations, const TensorflowNode *node, int port) {
    const TensorflowOp *declared = map_get(&declarations->ops, node->op);
    if (!declared) {
        const KnownOp *known = find_known(node);
        if (known && known->length)
            return attribute_dtype(node, known->length, port);
        return port == 0 ? tensorflow_uniform_dtype(node) : RABBET_UNDEFINED;
    }
    for (int i = 0; i < declared->output_arg.count; i++) {
        const TensorflowArgument *output = declared->output_arg.items[i];
        int length = output_of(declared, node, i).length;
        if (port < length && output->type)
            return tensorflow_dtype(output->type);
        if (port < length)
            return attribute_dtype(node, *output->type_attr ? output->type_attr : output->type_list_attr,
                                   port);
        port -= length;
    }
    return RABBET_UNDEFINED;
}

const char *tensorflow_returned(const TensorflowFunction *function, int index) {
    const TensorflowOp *signature = function->signature;
    for (int i = function->ret.count - 1; i >= 0 && index < signature->output_arg.count; i--) {
        if (text_equal(function->ret.items[i]->key, signature->output_arg.items[index]->name))
            return function->ret.items[i]->value;
    }
    return NULL;
}
