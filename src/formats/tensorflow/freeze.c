// A handle is followed wherever it is passed: through Identity, and into and out of functions. Handles that
// may meet form a family. If a family is only read, each of its handles can be the variable's value instead.
//
// The GraphDef is read into a graph to find its edges, and is changed through the nodes' records.
#include "formats/tensorflow/freeze.h"

#include "formats/tensorflow/edit.h"

typedef struct Family {
    struct Family *parent; // itself for the one that stands for all
    DType dtype;           // of its variables
    bool must_stay;
} Family;

typedef struct Freezer {
    Arena *arena;
    Arena *scratch;
    GraphSource *source;
    Map families;           // by the addresses of values
    VECTOR(Graph *) graphs; // each once
    Map is_listed;
} Freezer;

// An op that reads through a handle, and the one that does the same to a value.
typedef struct Read {
    const char *op_name;
    const char *plain_op;
    const char *type_attribute;
} Read;

static const Read reads[] = {
    {"ReadVariableOp", "Identity", "T"},
    {"ResourceGather", "GatherV2", "Tparams"},
    {"ResourceGatherNd", "GatherNd", "Tparams"},
    {"VariableShape", "Shape", "T"},
};

static const Read *find_read(const Node *node) {
    for (int i = 0; i < COUNT_OF(reads); i++) {
        if (node_is(node, reads[i].op_name))
            return &reads[i];
    }
    return NULL;
}

static const TensorflowVariable *variable_of(const Node *node) {
    return ((const TensorflowNodeRecord *)node->record)->variable;
}

static TensorflowNode *editable(const Node *node) {
    return (TensorflowNode *)tensorflow_proto_of(node);
}

static bool is_loop(const Node *node) {
    return node_is(node, "While") || node_is(node, "StatelessWhile");
}

// The slot of the first input that a node passes to its functions, or -1 if it is no such node.
static int first_argument(const Node *node) {
    if (node_is(node, "If") || node_is(node, "StatelessIf") || node_is(node, "Case") ||
        node_is(node, "StatelessCase"))
        return 1;
    return is_loop(node) || node_is(node, "PartitionedCall") || node_is(node, "StatefulPartitionedCall") ? 0
                                                                                                         : -1;
}

// ---- Families ----

static Family *family_of(Freezer *freezer, const Value *value) {
    Family *family = map_get_address(&freezer->families, value);
    if (!family) {
        family = ARENA_NEW(freezer->scratch, Family);
        family->parent = family;
        map_put_address(freezer->scratch, &freezer->families, value, family);
    }
    while (family->parent != family)
        family = family->parent = family->parent->parent;
    return family;
}

static void give_dtype(Family *family, DType dtype) {
    family->must_stay |= family->dtype && dtype && family->dtype != dtype;
    family->dtype = dtype ? dtype : family->dtype;
}

static void join(Freezer *freezer, const Value *a, const Value *b) {
    Family *from = family_of(freezer, a);
    Family *to = family_of(freezer, b);
    give_dtype(to, from->dtype);
    to->must_stay |= from->must_stay;
    from->parent = to;
}

static void pin(Freezer *freezer, Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        family_of(freezer, values[i])->must_stay = true;
}

static void join_region(Freezer *freezer, const Node *node, const Graph *region) {
    int first = first_argument(node);
    if (first < 0 || region->inputs.count != node->input_count - first) {
        pin(freezer, node->inputs, node->input_count);
        pin(freezer, region->inputs.items, region->inputs.count);
    }
    for (int i = 0; first >= 0 && i < MIN(region->inputs.count, node->input_count - first); i++)
        join(freezer, node->inputs[first + i], region->inputs.items[i]);
    const TensorflowAttribute *condition = tensorflow_find_attribute(tensorflow_proto_of(node), "cond");
    bool is_condition = condition && condition->func && text_equal(condition->func->name, region->name);
    for (int port = 0; port < region->outputs.count; port++) {
        if (port < node->output_count && !is_condition)
            join(freezer, region->outputs.items[port].value, node->outputs[port]);
        else
            pin(freezer, &region->outputs.items[port].value, 1);
    }
}

static void survey_node(Freezer *freezer, const Node *node) {
    if (node_is(node, "VarHandleOp") && variable_of(node) && node->output_count == 1) {
        give_dtype(family_of(freezer, node->outputs[0]), variable_of(node)->value.dtype);
        return;
    }
    bool passes_on = node_is(node, "Identity") || node_is(node, "Enter") || is_loop(node);
    for (int port = 0; passes_on && port < MIN(node->input_count, node->output_count); port++)
        join(freezer, node->inputs[port], node->outputs[port]);
    for (int i = 0; i < node->regions.count; i++)
        join_region(freezer, node, node->regions.items[i]);
    if (passes_on || (first_argument(node) >= 0 && node->regions.count > 0))
        return;
    int read_count = find_read(node) && node->input_count > 0;
    pin(freezer, node->inputs + read_count, node->input_count - read_count);
    pin(freezer, node->outputs, node->output_count);
}

static void survey(Freezer *freezer, Graph *root) {
    VECTOR_PUSH(freezer->scratch, &freezer->graphs, root);
    pin(freezer, root->inputs.items, root->inputs.count);
    for (int index = 0; index < freezer->graphs.count; index++) {
        FOR_EACH_NODE (node, freezer->graphs.items[index]) {
            survey_node(freezer, node);
            for (int i = 0; i < node->regions.count; i++) {
                Graph *region = node->regions.items[i];
                if (!map_get_address(&freezer->is_listed, region))
                    VECTOR_PUSH(freezer->scratch, &freezer->graphs, region);
                map_put_address(freezer->scratch, &freezer->is_listed, region, region);
            }
        }
    }
}

// The DataType that a handle is to have instead, or 0.
static int64_t frozen_type(Freezer *freezer, const Value *value) {
    const Family *family = value ? family_of(freezer, value) : NULL;
    return family && !family->must_stay ? tensorflow_data_type(family->dtype) : 0;
}

// ---- Changing ----

// TensorFlow 1's variables are their values, except to the ops that take a reference.
static bool is_read_only_reference(const Node *node) {
    static const char *const prefixes[] = {"Apply", "Assign",  "CountUpTo",   "IsVariableInitialized",
                                           "Ref",   "Scatter", "SparseApply", "StridedSliceAssign"};
    if (node_is(node, "VarHandleOp") || node->output_count != 1)
        return false;
    for (const Use *use = node->outputs[0]->uses; use; use = use->next) {
        if (use->node && tensorflow_op_begins(use->node->op_name, prefixes, COUNT_OF(prefixes)))
            return false;
    }
    return true;
}

static void forget_handles(Arena *arena, TensorflowAttributes *attributes) {
    static const char *const notes[] = {"_class",        "_handle_dtypes", "_handle_shapes",
                                        "_input_shapes", "_output_shapes", "_read_only_resource_inputs"};
    for (int i = 0; i < COUNT_OF(notes); i++)
        proto_attributes_remove(arena, attributes, notes[i]);
}

static void retype_list(Freezer *freezer, const Node *node, const char *key, ValueList values,
                        bool has_shapes) {
    Arena *arena = freezer->arena;
    TensorflowList *types = NULL;
    TensorflowList *shapes = NULL;
    for (int i = 0; i < values.count; i++) {
        int64_t type = frozen_type(freezer, values.items[i]);
        if (type && !types) {
            types = proto_node_edit_list(arena, editable(node), key);
            shapes = has_shapes ? proto_node_edit_list(arena, editable(node), "output_shapes") : NULL;
            forget_handles(arena, &editable(node)->attr);
            PROTO_CLEAR(editable(node), experimental_type);
        }
        if (type && i < types->type.count)
            types->type.items[i] = type;
        if (type && shapes && i < shapes->shape.count)
            shapes->shape.items[i] = tensorflow_encode_shape(arena, &SHAPE_UNKNOWN);
    }
}

static void retype_caller(Freezer *freezer, const Node *node) {
    int first = first_argument(node);
    ValueList outputs = {node->outputs, node->output_count};
    retype_list(freezer, node, is_loop(node) ? "T" : "Tout", outputs, first > 0 || is_loop(node));
    if (!is_loop(node) && node->input_count > first)
        retype_list(freezer, node, "Tin", (ValueList){node->inputs + first, node->input_count - first},
                    false);
}

// GatherV2 takes as an input what was the first axis past the batch's.
static void add_gather_axis(Freezer *freezer, const Node *node, TensorflowNodes *nodes) {
    Arena *arena = freezer->arena;
    TensorflowNode *gather = editable(node);
    TensorflowNode *axis =
        proto_node_create(arena, arena_format(arena, "%s/frozen_axis", gather->name), "Const");
    int32_t *number = ARENA_NEW(arena, int32_t);
    *number = (int32_t)node_int_or(node, "batch_dims", 0);
    proto_node_become_constant(arena, axis, &(Tensor){RABBET_INT32, .data = number});
    bool is_in_function = node->graph != node->graph->root;
    if (!is_in_function && gather->input.count > 1) { // this puts it in the frame of a loop
        const char *indices = gather->input.items[1];
        VECTOR_PUSH(arena, &axis->input, arena_format(arena, "^%.*s", (int)strcspn(indices, ":"), indices));
        axis->input.count = node_is(node->inputs[0]->producer, "Enter");
    }
    VECTOR_PUSH(arena, nodes, axis);
    VECTOR_PUSH(arena, &gather->input,
                is_in_function ? arena_format(arena, "%s:output:0", axis->name) : axis->name);
    const char **inputs = gather->input.items;
    for (int i = gather->input.count - 1; i > 0 && *inputs[i - 1] == '^'; i--) {
        const char *control = inputs[i - 1];
        inputs[i - 1] = inputs[i];
        inputs[i] = control;
    }
    proto_attributes_remove(arena, &gather->attr, "validate_indices");
    proto_node_set_type(arena, gather, "Taxis", TENSORFLOW_INT32);
}

static void change_node(Freezer *freezer, const Node *node, TensorflowNodes *nodes) {
    Arena *arena = freezer->arena;
    TensorflowNode *proto = editable(node);
    if (variable_of(node)) {
        if (is_read_only_reference(node) ||
            (node->output_count == 1 && frozen_type(freezer, node->outputs[0]))) {
            proto_node_become_constant(arena, proto, &variable_of(node)->value);
            map_put(arena, &freezer->source->variables, proto->name, NULL);
        }
        return;
    }
    if (first_argument(node) >= 0) {
        retype_caller(freezer, node);
        return;
    }
    int64_t type = frozen_type(freezer, node_input(node, 0));
    if (!type)
        return;
    const Read *read = find_read(node);
    if (node_is(node, "ResourceGather"))
        add_gather_axis(freezer, node, nodes);
    proto->op = read ? read->plain_op : proto->op;
    forget_handles(arena, &proto->attr);
    proto_attributes_remove(arena, &proto->attr, "dtype");
    proto_node_set_type(arena, proto, read ? read->type_attribute : "T", type);
}

static void retype_argument(Freezer *freezer, TensorflowArgument *argument, const Value *value) {
    if (!frozen_type(freezer, value))
        return;
    argument->type = frozen_type(freezer, value);
    PROTO_CLEAR(argument, handle_data);
    PROTO_CLEAR(argument, experimental_full_type);
}

static void rename_output(const Map *renamed, const char **reference) {
    const char *name = map_get(renamed, *reference);
    *reference = name ? name : *reference;
}

// ReadVariableOp and Identity have different names for their outputs.
static void rename_reads(Freezer *freezer, const Graph *body, TensorflowFunction *function) {
    Map renamed = {0};
    FOR_EACH_NODE (node, body) {
        if (node_is(node, "ReadVariableOp") && frozen_type(freezer, node_input(node, 0)))
            map_put(freezer->scratch, &renamed, arena_format(freezer->scratch, "%s:value:0", node->name),
                    arena_format(freezer->arena, "%s:output:0", node->name));
    }
    for (int i = 0; i < function->node_def.count; i++) {
        for (int slot = 0; slot < function->node_def.items[i]->input.count; slot++)
            rename_output(&renamed, &function->node_def.items[i]->input.items[slot]);
    }
    for (int i = 0; i < function->ret.count; i++)
        rename_output(&renamed, &function->ret.items[i]->value);
}

static void change_function(Freezer *freezer, const Graph *body, TensorflowFunction *function) {
    FOR_EACH_NODE (node, body)
        change_node(freezer, node, &function->node_def);
    rename_reads(freezer, body, function);
    for (int i = 0; i < body->inputs.count; i++)
        retype_argument(freezer, function->signature->input_arg.items[i], body->inputs.items[i]);
    for (int i = 0; i < body->outputs.count; i++)
        retype_argument(freezer, function->signature->output_arg.items[i], body->outputs.items[i].value);
    forget_handles(freezer->arena, &function->attr);
    PROTO_CLEAR(function, arg_attr);
    PROTO_CLEAR(function, resource_arg_unique_id);
}

// TensorFlow makes outputs wait for every read of a variable. There is no waiting for a constant.
static void drop_idle_edges(Freezer *freezer, const Graph *root) {
    Map idle = {0};
    FOR_EACH_NODE (node, root) {
        TensorflowNode *proto = editable(node);
        int kept = 0;
        for (int i = 0; i < proto->input.count; i++) {
            const char *input = proto->input.items[i];
            if (*input != '^' || !map_get(&idle, input + 1))
                proto->input.items[kept++] = input;
        }
        proto->input.count = kept;
        bool reads_constant = find_read(node) && frozen_type(freezer, node_input(node, 0)) &&
                              node_is(node->inputs[0]->producer, "VarHandleOp");
        if ((node_is(node, "NoOp") || reads_constant) && (kept == 0 || *proto->input.items[kept - 1] != '^'))
            map_put(freezer->scratch, &idle, proto->name, proto);
    }
    TensorflowNodes *nodes = &freezer->source->proto->node;
    int kept = 0;
    for (int i = 0; i < nodes->count; i++) {
        if (!text_equal(nodes->items[i]->op, "NoOp") || !map_get(&idle, nodes->items[i]->name))
            nodes->items[kept++] = nodes->items[i];
    }
    nodes->count = kept;
}

Error *tensorflow_freeze(GraphSource *source) {
    Arena *arena = source->decoder.arena;
    Freezer freezer = {arena, arena_child(arena), source};
    GraphSource trial = *source;
    trial.decoder.arena = freezer.scratch;
    Graph *root = graph_create(freezer.scratch);
    TRY(tensorflow_read_graph(&trial, root));
    survey(&freezer, root);
    FOR_EACH_NODE (node, root)
        change_node(&freezer, node, &source->proto->node);
    drop_idle_edges(&freezer, root);
    TensorflowLibrary *library = source->proto->library = proto_create(arena, &tensorflow_library_schema);
    for (int i = freezer.graphs.count - 1; i > 0; i--) {
        TensorflowFunction *function = (TensorflowFunction *)freezer.graphs.items[i]->record;
        change_function(&freezer, freezer.graphs.items[i], function);
        VECTOR_PUSH(arena, &library->function, function);
    }
    arena_destroy(freezer.scratch);
    return NULL;
}
