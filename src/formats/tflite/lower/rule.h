// How TFLite's lowering rules are listed, and what they share.
#pragma once

#include "formats/lowering/shaping.h"
#include "formats/tflite/records.h"

// What is done around a rule, so that most need know nothing of quantization.
typedef enum Operands {
    // Quantized inputs of up to 16 bits arrive as float32. Afterwards the fused activation is applied, unless
    // the rule has taken that attribute, and the results are quantized as the outputs say.
    ON_REALS,
    // The same for an op that copies elements and ignores their scales: all go by the first output's.
    ON_COPIES,
    // Nothing is done.
    AS_STORED,
} Operands;

typedef struct TfliteRule {
    const char *op_name;
    Error *(*lower)(Lowering *lowering); // NULL if the core op takes the inputs as they are
    const char *core_op;                 // for rules that serve several ops
    Operands operands;
    // A complex number arrives as a last axis of 2, which the file's shapes and axes do not count. A node
    // with a complex input or output is refused unless its rule says here that it allows for that.
    bool takes_complex;
} TfliteRule;

typedef struct TfliteFamily {
    const char *domain;
    const TfliteRule *rules;
    int count;
} TfliteFamily;

// The `core_op` of the node's rule.
const char *tflite_core_op(const Lowering *lowering);
// The type that the file gives an output.
DType tflite_output_dtype(const Lowering *lowering, int port);

// For a value of the file's, such as node_input gives; the core's are never complex. False for NULL.
static inline bool tflite_is_complex(const Value *value) {
    return value && dtype_in(value->tensor.dtype, DTYPE(COMPLEX64) | DTYPE(COMPLEX128));
}

// Whether it is an integer tensor of up to 16 bits that stands for reals. False for NULL.
bool tflite_is_quantized(const Value *value);
Value *tflite_dequantize(Builder *builder, Value *integers, const Quantization *quantization);
// From and to the form of the file's tensor `like`. They change nothing unless that is quantized.
Value *tflite_as_reals(Builder *builder, Value *stored, const Value *like);
Value *tflite_as_stored(Builder *builder, Value *reals, const Value *like);
// An input as the file stores it, in float32 if it is quantized. NULL if it is omitted.
Value *tflite_real_input(Lowering *lowering, int slot);
// Takes one of the FUSED_ codes.
Value *tflite_activate(Builder *builder, Value *value, int64_t activation);

// A variable tensor among the node's inputs: its value now, and its value from now on. They are as the file
// stores them. An input that is no variable is only read.
Value *tflite_read_state(Lowering *lowering, int slot);
void tflite_write_state(Lowering *lowering, int slot, Value *value);
// Whether it is a random op with a seed, and for one that is, the variable that tells how far it has drawn.
bool tflite_draws_from_seed(const Node *node);
struct Variable *tflite_stream_position(const CallScope *scope, const Node *node);
// Runs what CALL_ONCE names, and declares the variable tensors.
Error *tflite_initialize(const CallScope *scope, Graph *core);
