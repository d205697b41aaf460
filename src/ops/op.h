// The core op set: ONNX at opset 25, and a few ops of our own. Every format is lowered to it.
//
// An op is one entry in its family's table, beside its shape rule and its portable kernel.
#pragma once

#include "base/pool.h"
#include "graph/graph.h"

enum { VARIADIC = INT32_MAX };

// One application of an op, to shapes alone or to data.
typedef struct OpCall {
    const Node *node;
    const Tensor *const *inputs; // NULL where omitted
    int input_count;
    Tensor *const *outputs; // never NULL; those past the count are not wanted
    int output_count;
    Arena *scratch; // lasts for this call
    Pool *pool;
    // Behind op_allocate_output.
    void *(*allocate)(void *context, int port, size_t bytes);
    void *allocate_context;
} OpCall;

typedef enum OpTrait {
    // Each output element depends on the same element of the broadcast inputs. The output may be given
    // the memory of an input that has its type and shape.
    OP_ELEMENTWISE = 1 << 0,
    // The output is the first input's bytes under another shape, so there is no kernel.
    OP_VIEW = 1 << 1,
    // The outputs are elements of the first input, or of every input with OP_JOINS_INPUTS. The kernel
    // takes those at any alignment and never looks at their values, so it can move symbols too.
    OP_MOVES_DATA = 1 << 2,
    OP_JOINS_INPUTS = 1 << 3,
    // The kernel reads its input's shape and not its data, which may be NULL.
    OP_READS_SHAPE_ONLY = 1 << 4,
    // Only the kernel finds the output shapes, and it calls op_allocate_output.
    OP_DATA_DEPENDENT = 1 << 5,
    // The runtime runs its regions; there is no kernel.
    OP_CONTROL_FLOW = 1 << 6,
    // Its results differ from run to run, so it is neither folded nor merged with its like.
    OP_RANDOM = 1 << 7,
    // Folding it would expand quantized weights.
    OP_NEVER_FOLDED = 1 << 8,
    // Where its first input is a sequence, op_allocate_output may give it that input's memory.
    OP_EDITS_LIST = 1 << 15,
} OpTrait;

typedef enum Presence { HAS_DEFAULT, OPTIONAL, REQUIRED } Presence;

typedef struct AttributeRule {
    Attribute attribute; // its name, its kind and its default
    Presence presence;
} AttributeRule;

// clang-format off
#define RULES(...) ((const AttributeRule[]){__VA_ARGS__, {{0}, OPTIONAL}})
#define INT_RULE(name, fallback) {{name, ATTRIBUTE_INT, .integer = (fallback)}, HAS_DEFAULT}
#define FLOAT_RULE(name, fallback) {{name, ATTRIBUTE_FLOAT, .real = (fallback)}, HAS_DEFAULT}
#define STRING_RULE(name, fallback) {{name, ATTRIBUTE_STRING, .string = (fallback)}, HAS_DEFAULT}
#define OPTIONAL_RULE(name, kind) {{name, ATTRIBUTE_##kind, .integer = 0}, OPTIONAL}
#define REQUIRED_RULE(name, kind) {{name, ATTRIBUTE_##kind, .integer = 0}, REQUIRED}
// clang-format on

#define INPUT_BIT(slot) (1U << (slot))

// Kernels for these four serve every type of number exactly.
#define DTYPES_WORKING (DTYPE(FLOAT32) | DTYPE(FLOAT64) | DTYPE(INT64) | DTYPE(UINT64))
// For a kernel that copies elements as bytes: packed ones are spread out for it.
#define MOVES_ANY_DTYPE .accepts = DTYPES_ALL, .computes = DTYPES_WHOLE_BYTES

struct Op {
    const char *name;
    int min_inputs; // these cannot be omitted
    int max_inputs;
    int extra_outputs; // how many it may have beyond the first
    const AttributeRule *attributes;
    unsigned traits;

    // The inputs whose contents the shape rule reads. In a plan their data is known.
    unsigned shape_inputs;

    // The types that the first input may have; 0 if the rule checks for itself.
    DTypeSet accepts;
    // Those that the kernel is written for; 0 means all. For any other, the operands and results that have
    // the first input's type, shape inputs aside, pass through the narrowest of these that holds them.
    // uint64 passes through int64, which suits sums and products but not comparisons.
    DTypeSet computes;

    // The shape rule. It checks all that can be checked, so that the kernel may trust shapes and attributes.
    // Outputs arrive with the first input's type and an unknown rank. Any rank, dimension or contents of
    // an input may be open; when none is, the outputs must be static. NULL means "like the first input".
    Error *(*infer)(const OpCall *call);
    // The portable kernel. It is skipped when every output is empty. It checks indices that come as data.
    Error *(*run)(const OpCall *call);
    // By the direct method. NULL means one for each output element, or none for ops that only move data.
    double (*flops)(const OpCall *call);
    // For a family whose ops share a rule or a kernel.
    const void *detail;
};

typedef struct OpFamily {
    const Op *ops;
    int count;
} OpFamily;

// NULL if there is no such op.
const Op *op_find(const char *name);

static inline bool op_has(const Op *op, unsigned traits) {
    return (op->traits & traits) != 0;
}

static inline bool op_is_shape_input(const Op *op, int slot) {
    return slot < 32 && (op->shape_inputs & INPUT_BIT(slot));
}

// Whether the input is one that an OP_VIEW or OP_MOVES_DATA op moves.
static inline bool op_moves_input(const Op *op, int slot) {
    return op_has(op, OP_VIEW | OP_MOVES_DATA) && (slot == 0 || op_has(op, OP_JOINS_INPUTS));
}

// ---- Applying an op. The errors do not name the node. ----

// A call on the tensors of the node's own values.
OpCall op_call_on_values(const Node *node, Arena *scratch);
// Sets the outputs' types and shapes.
Error *op_infer(const OpCall *call);
// The outputs are as op_infer left them, and have memory unless the op is data dependent.
Error *op_run(const OpCall *call);
double op_flops(const OpCall *call);

// ---- For shape rules and kernels ----

// NULL if it is omitted or past the end.
static inline const Tensor *op_input(const OpCall *call, int slot) {
    return slot < call->input_count ? call->inputs[slot] : NULL;
}

// Most rules begin by setting the output types, and return early unless this holds.
bool op_ranks_known(const OpCall *call);
// An omitted input passes both.
Error *op_check_dtype(const OpCall *call, int slot, DTypeSet allowed);
Error *op_check_same_dtype(const OpCall *call, int slot, int other_slot);
// So it does these, which refuse only what is certain to be wrong.
Error *op_check_shape(const OpCall *call, int slot, const Shape *expected);
Error *op_check_broadcasts_to(const OpCall *call, int slot, const Shape *target);
// Whether the input can be one element, or a list of so many integers. An omitted input passes these too.
Error *op_check_scalar(const OpCall *call, int slot);
Error *op_check_list(const OpCall *call, int slot, Dim length);
// Checks the attribute against a known rank, and counts it from the front.
Error *op_axis(const OpCall *call, const char *attribute, int rank, int *out_axis);
// Finds a string attribute among `choices`, which end with NULL.
Error *op_choice(const OpCall *call, const char *attribute, const char *const *choices, int *out_index);

// A shape input read as a list, such as a shape or axes: `rank` is its length and `dims` are its elements,
// either of which may be unknown. An omitted input is an empty list.
Error *op_int_list(const OpCall *call, int slot, Shape *out_list);
// Checks a static list of axes against a rank, and returns them as bits.
Error *op_axis_mask(const Shape *axes, int rank, unsigned *out_mask);

// An input's elements in the given type, converted in scratch if need be. NULL if it is omitted.
const void *op_read_as(const OpCall *call, int slot, DType dtype);
// For OP_DATA_DEPENDENT: gives an output its shape and memory.
Error *op_allocate_output(const OpCall *call, int port, Shape shape);
