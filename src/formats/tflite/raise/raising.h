// What a rule that raises to TFLite or Circle works with. Most respell their node, perhaps with operands that
// they build from core ops, which are then raised in their turn:
//
//     return tflite_raise_as(raising, "TILE", NO_ATTRIBUTES, VALUES(x, build_int32(builder, repeats)));
//
// Others build a formula of core ops and emitted ones, and give that to raise_to. What is made of constants
// alone is folded afterwards, at any size, and Transposes and views of quantized or float16 weights go into
// the weights.
//
// Rules know nothing of quantization: they see float operands, and groups.c later merges the ops that they
// emit with the DequantizeLinear and QuantizeLinear nodes around them.
#pragma once

#include "formats/raising/raising.h"
#include "formats/tflite/raise/raise.h"
#include "formats/tflite/records.h"

// The types that most of LiteRT's kernels compute in, and those that most can move. To most arithmetic, 8-bit
// and 16-bit integers are quantized reals.
#define TFLITE_REALS DTYPE(FLOAT32)
#define TFLITE_NUMBERS (DTYPE(FLOAT32) | DTYPES_INDEX)
#define TFLITE_MOVABLE (TFLITE_NUMBERS | DTYPE(INT8) | DTYPE(UINT8) | DTYPE(INT16) | DTYPE(BOOL))

// Types, as options name them.
enum { TFLITE_INT32 = 2, TFLITE_INT64 = 4 };

typedef struct TfliteRaisingRule {
    const char *op_name;
    // The types that the rule takes for the first input, or for Where, the second; 0 means any. A node of
    // another type first goes between Casts to one that holds its own, or else is refused.
    DTypeSet dtypes;
    Error *(*raise)(Raising *raising); // NULL if `tflite_op` takes the inputs as they are, or with `expand`
    const char *tflite_op;             // also for rules that serve several ops
    Expander expand;
} TfliteRaisingRule;

typedef struct TfliteRaisingFamily {
    const TfliteRaisingRule *rules;
    int count;
} TfliteRaisingFamily;

// The `tflite_op` of the node's rule.
const char *tflite_op_of(const Raising *raising);

// ---- Finishing, beside raise_to and raise_to_all ----

// Respells the node, which keeps its outputs and regions. Options go by the schema's names, and those that
// are left out have its defaults. NULL omits an input.
Error *tflite_raise_as(Raising *raising, const char *op_name, AttributeList options, ValueList inputs);
// Refuses a node of unknown rank if the expansion does.
Error *tflite_raise_expanded(Raising *raising, Expander expand);

// `detail` follows the op's name, as in "with reduction=max". It may be "".
static inline Error *tflite_refuse(Raising *raising, const char *detail) {
    return raising_refuse(raising, NEVER, detail);
}

// Refuses the node unless the value's rank is known, and at most `limit`.
Error *tflite_require_rank(Raising *raising, const Value *value, int limit);

// ---- Emitting ops of the target. No shape rule runs, so the caller gives the types. ----

// Its outputs are omitted until tflite_add_output gives them.
Node *tflite_emit_node(Builder *builder, const char *op_name, AttributeList options, ValueList inputs,
                       int output_count);
Value *tflite_add_output(Node *node, int port, DType dtype, Shape shape);
// With one output.
Value *tflite_emit(Builder *builder, const char *op_name, AttributeList options, ValueList inputs,
                   DType dtype, Shape shape);
// With one output, of the first input's type and shape.
Value *tflite_emit_like(Builder *builder, const char *op_name, AttributeList options, ValueList inputs);
// A SHAPE, in int32.
Value *tflite_emit_shape(Builder *builder, Value *value);
// A RESHAPE to the value's own shape, which LiteRT runs on any type.
Value *tflite_emit_copy(Builder *builder, Value *value);

// Removes dead nodes, raised or not. An op without outputs is there for its effect, and stays.
void tflite_remove_unread(Graph *graph);

// ---- Operands ----

// Shapes, axes and indices as LiteRT wants them. Constants saturate, so that "to the end" stays so.
Value *build_int32(Builder *builder, Value *integers);
// Constants: a list and a scalar.
Value *build_int32_list(Builder *builder, Ints ints);
Value *build_int32_scalar(Builder *builder, int64_t integer);

// The option of an op that can take on a later activation. Without it, none is fused.
static inline Attribute no_activation(void) {
    return int_attribute("fused_activation_function", FUSED_NONE);
}
