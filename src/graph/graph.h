// The graph: one container for every dialect, a file's own ops and the core's alike.
//
// A node owns its outputs. A value with no producer is an input, or a constant if it has data. Nodes form
// a list with producers before readers. A region is a graph of its own: what it reads from outside is an
// explicit input of its node.
//
// Editing while walking is safe: removing a node only marks it, and graph_sweep unlinks the marked ones
// between passes. `record` fields belong to the format that read the graph, for what only it understands.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "graph/attribute.h"

typedef struct rabbet_graph Graph;
typedef struct rabbet_node Node;
typedef struct rabbet_value Value;
typedef struct Op Op;

enum {
    MAX_REGION_DEPTH = 32 // readers refuse deeper nesting, so walks may recurse into regions
};

typedef VECTOR(Node *) NodeVector;
typedef VECTOR(Value *) ValueVector;

typedef struct ValueList {
    Value *const *items;
    int count;
} ValueList;

#define VALUES(...) LIST_LITERAL(ValueList, Value *, __VA_ARGS__)

// One reading of a value: an input of a node, or with no node, an output of the graph.
typedef struct Use {
    Node *node;
    int slot;
    struct Use *next;
    struct Use **link;
} Use;

struct rabbet_value {
    const char *name;  // "" if it has none
    const char *alias; // another that users may call it by, or NULL
    Graph *graph;
    int index; // unique in its graph, and below value_count
    Node *producer;
    int port;
    Tensor tensor;
    Use *uses;
    struct Storage *storage; // what holds a constant's data, if it can be freed before the graph
    const void *record;
};

struct rabbet_node {
    const char *name; // "" if it has none
    const char *domain;
    const char *op_name;
    const Op *op; // of a core node
    Graph *graph;
    int index; // unique in its graph, and below node_count
    Node *previous;
    Node *next;
    bool is_removed;
    bool runs_back; // its output goes round a loop, so its readers may come before it; never so in the core

    Value **inputs; // NULL where omitted; changed through node_set_input
    int input_count;
    int capture_count; // so many of the last inputs are also the last inputs of every region
    Use *input_uses;
    Value **outputs; // NULL where omitted, which a core node never does
    int output_count;
    NodeVector control_inputs;
    VECTOR(Attribute) attributes;
    VECTOR(Graph *) regions;

    VECTOR(const Node *) sources; // of a core node: the file's nodes whose work it does
    const void *record;
};

typedef struct GraphOutput {
    const char *name;
    Value *value;
    Use *use;
} GraphOutput;

// A node that matters though no output depends on it, as when it assigns a variable for the next run.
typedef struct Effect {
    Node *node;
    const Node *observer; // it matters only if this one does; NULL if it always does
} Effect;

struct rabbet_graph {
    Arena *arena;
    Graph *root; // itself, unless it is a region
    const char *name;
    ValueVector inputs;
    VECTOR(GraphOutput) outputs;
    ValueVector constants;
    Node *first;
    Node *last;
    int value_count;
    int node_count;
    VECTOR(Effect) effects; // a core graph has none
    const void *record;

    // The state of a core graph: so many of its last outputs are its last inputs in the next run. Users see
    // neither.
    VECTOR(Tensor) initial_state;

    // A root keeps these for its regions too.
    VECTOR(const char *) symbol_names;
    Map symbols;
    struct Storage *storages;
};

// ---- Graphs ----

// The graph lives as long as the arena. Every function here copies the names that it is given.
Graph *graph_create(Arena *arena);
// An empty graph that may become a region of a node anywhere under `outer`'s root.
Graph *graph_create_region(Graph *outer);

// Takes the tensor's type and shape, and not its contents.
Value *graph_add_input(Graph *graph, const char *name, const Tensor *type);
// Like an input of another graph. Files reuse names such as "?" for unrelated sizes, so each open dimension
// gets a symbol of its own.
Value *graph_add_input_like(Graph *graph, const Value *input);
void graph_add_output(Graph *graph, const char *name, Value *value);
void graph_clear_outputs(Graph *graph);
// A value that is nothing yet. Readers make one when a name is used before it is defined.
Value *graph_add_value(Graph *graph, const char *name);

static inline int graph_visible_input_count(const Graph *graph) {
    return graph->inputs.count - graph->initial_state.count;
}

static inline int graph_visible_output_count(const Graph *graph) {
    return graph->outputs.count - graph->initial_state.count;
}

// The symbol of that name. For NULL, a symbol unlike any other.
Dim graph_symbol(Graph *graph, const char *name);

// Gives a root that has no symbols yet those of another graph, so that its shapes can be copied.
void graph_copy_symbols(Graph *root, const Graph *from);
// NULL unless the dimension is a symbol with a name.
const char *graph_symbol_name(const Graph *graph, Dim dim);

// Inserts a node before another, or last if that is NULL. Its outputs begin omitted.
Node *graph_add_node(Graph *graph, Node *before, const char *op_name, ValueList inputs, int output_count);
// Unlinks the removed nodes, in regions too.
void graph_sweep(Graph *graph);

// ---- Walking. A node added ahead of the walk is visited, and a removed one is not. ----

Node *node_or_next_live(Node *node);
Node *node_or_previous_live(Node *node);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_NODE(node, graph) \
    for (Node *node = node_or_next_live((graph)->first); node; node = node_or_next_live(node->next))
#define FOR_EACH_NODE_BACKWARDS(node, graph)                      \
    for (Node *node = node_or_previous_live((graph)->last); node; \
         node = node_or_previous_live(node->previous))
// NOLINTEND(bugprone-macro-parentheses)

// ---- Nodes ----

// False for NULL, so that it can be asked of any value's producer.
static inline bool node_is(const Node *node, const char *op_name) {
    return node && text_equal(node->op_name, op_name);
}

// The list ends with NULL.
bool node_is_one_of(const Node *node, const char *const *op_names);
#define node_is_any(node, ...) node_is_one_of(node, (const char *const[]){__VA_ARGS__, NULL})

// NULL if it is omitted or past the end.
static inline Value *node_input(const Node *node, int slot) {
    return slot >= 0 && slot < node->input_count ? node->inputs[slot] : NULL;
}

static inline ValueList node_inputs(const Node *node) {
    return (ValueList){node->inputs, node->input_count};
}

static inline AttributeList node_attributes(const Node *node) {
    return (AttributeList){node->attributes.items, node->attributes.count};
}

// Whether every input from that slot on is a constant, or is omitted.
bool node_reads_constants(const Node *node, int first_slot);

void node_set_input(Node *node, int slot, Value *value);
// Replaces them all, and may change their number.
void node_set_inputs(Node *node, ValueList inputs);
// Makes the node the producer of a value from graph_add_value.
void node_set_output(Node *node, int port, Value *value);
// Adds or replaces.
void node_set_attribute(Node *node, Attribute attribute);
void node_add_source(Node *node, const Node *source);
// Marks the node and lets go of its inputs. Its outputs must have no readers by the next sweep.
void node_remove(Node *node);

// An attribute's value, or the fallback, an empty list or NULL if it is absent or of another kind.
int64_t node_int_or(const Node *node, const char *name, int64_t fallback);
float node_float_or(const Node *node, const char *name, float fallback);
const char *node_string_or(const Node *node, const char *name, const char *fallback);
Ints node_ints(const Node *node, const char *name);
Floats node_floats(const Node *node, const char *name);
const Tensor *node_tensor(const Node *node, const char *name);

// For core nodes, whose defaults are filled in.
#define node_int(node, name) node_int_or(node, name, 0)
#define node_float(node, name) node_float_or(node, name, 0)
#define node_string(node, name) node_string_or(node, name, "")

// The name that users know: its own or else its first output's, and for a core node, its first source's.
const char *node_label(const Node *node);
// Puts "node 'conv1' (Conv)" before the message, in the user's names. NULL stays NULL.
Error *node_error(const Node *node, Error *error);

// ---- Values ----

// False for NULL.
static inline bool value_is_constant(const Value *value) {
    return value && value->tensor.data;
}

static inline const Shape *value_shape(const Value *value) {
    return &value->tensor.shape;
}

static inline int value_rank(const Value *value) {
    return value->tensor.shape.rank;
}

static inline bool value_answers_to(const Value *value, const char *name) {
    return text_equal(value->name, name) || (value->alias && text_equal(value->alias, name));
}

bool value_is_output(const Value *value);
// The node that reads it, if that is its only use; otherwise NULL.
Node *value_sole_reader(const Value *value);
// Every use of `value`, the graph's outputs among them, now reads `replacement`.
void value_replace(Value *value, Value *replacement);
