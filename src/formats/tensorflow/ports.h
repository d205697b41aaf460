// A node's outputs, and how inputs refer to them. A graph gives a port by its number, as in "split:1". A
// function gives it by the name of one of the op's outputs and a place in that, as in "norm:batch_mean:0", so
// the op's declaration is needed, which only a SavedModel carries.
#pragma once

#include "base/map.h"
#include "formats/tensorflow/schema.h"

enum { MAX_PORTS = 1 << 20 };

// What a file says of ops and functions, by their names.
typedef struct Declarations {
    Map functions; // TensorflowFunction
    Map ops;       // TensorflowOp
} Declarations;

// One input of a node, taken apart.
typedef struct Reference {
    const char *node;
    const char *output; // NULL unless it is named
    int index;
    bool is_control;
} Reference;

void tensorflow_declare_functions(Arena *arena, Declarations *declarations, const TensorflowLibrary *library);
bool tensorflow_op_begins(const char *op, const char *const *prefixes, int count);
// The name of the function that a plain call runs, or NULL for any other node.
const char *tensorflow_called_function(const Declarations *declarations, const TensorflowNode *node);

Error *tensorflow_parse_reference(Arena *arena, const char *text, Reference *out_reference);
// "node" for port 0, and otherwise "node:N".
const char *tensorflow_port_name(Arena *arena, const char *node, int port);
Error *tensorflow_find_port(const Declarations *declarations, const TensorflowNode *node,
                            const Reference *reference, int *out_port);
// An op of which nothing is known has one.
int tensorflow_count_ports(const Declarations *declarations, const TensorflowNode *node);
// The type of both the first input and the first output, for the commonest ops in which they agree. So types
// are known on either side of an op that cannot be lowered.
DType tensorflow_uniform_dtype(const TensorflowNode *node);
// As far as the op's declaration or the usual names of attributes tell.
DType tensorflow_port_dtype(const Declarations *declarations, const TensorflowNode *node, int port);
// What a function returns as its output of that number, or NULL.
const char *tensorflow_returned(const TensorflowFunction *function, int index);
