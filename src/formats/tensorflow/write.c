#include "formats/tensorflow/write.h"

#include "base/draft.h"
#include "formats/tensorflow/edit.h"
#include "formats/tensorflow/ports.h"
#include "formats/tensorflow/records.h"
#include "formats/tensorflow/sinks.h"

#define COLOCATION_PREFIX "loc:@"

enum { MAX_MESSAGE_BYTES = INT32_MAX }; // what protobuf's own libraries read

typedef struct Writer {
    Arena *arena;
    const Model *model;
    TensorflowNodes protos;
    Map by_name;
    Map placeholders;           // those that the file had, by their names there
    TensorflowNode **of_inputs; // by value index
    TensorflowNode **of_nodes;
} Writer;

static TensorflowNode *copy_proto(const Writer *writer, const TensorflowNode *original) {
    TensorflowNode *proto = proto_node_copy(writer->arena, original);
    proto_attributes_remove(writer->arena, &proto->attr, OUTPUTS_ATTRIBUTE);
    if (writer->model->has_stale_shapes)
        proto_attributes_remove(writer->arena, &proto->attr, "_output_shapes");
    return proto;
}

static Error *add_placeholder(Writer *writer, const Value *input) {
    Arena *arena = writer->arena;
    const TensorflowNodeRecord *record = input->record;
    TensorflowNode *proto =
        record ? copy_proto(writer, record->proto) : proto_node_create(arena, input->name, "Placeholder");
    if (record) {
        map_put(arena, &writer->placeholders, proto->name, proto);
    } else {
        int64_t type = tensorflow_data_type(input->tensor.dtype);
        if (type == 0)
            return error_unsupported("the input '%s' is %s, which TensorFlow has no type for", input->name,
                                     dtype_name(input->tensor.dtype));
        proto_node_set_type(arena, proto, "dtype", type);
    }
    if (!record || writer->model->has_stale_shapes)
        proto_node_set(arena, proto, "shape")->shape = tensorflow_encode_shape(arena, value_shape(input));
    if (!record || map_get(&writer->by_name, proto->name))
        proto->name = proto_free_name(arena, &writer->by_name, proto->name);
    proto_node_label(arena, proto, input->name);
    map_put(arena, &writer->by_name, proto->name, proto);
    VECTOR_PUSH(arena, &writer->protos, writer->of_inputs[input->index] = proto);
    return NULL;
}

static TensorflowNode *giver_of(const Writer *writer, const Value *value) {
    return value->producer ? writer->of_nodes[value->producer->index] : writer->of_inputs[value->index];
}

// The graph has no edges for the control inputs to and from placeholders. Those stay whose ends are both
// there.
static void restore_controls(Writer *writer, TensorflowNode *proto, const TensorflowNode *original,
                             const Map *sources) {
    for (int i = 0; i < original->input.count; i++) {
        const char *input = original->input.items[i];
        const TensorflowNode *source = *input == '^' ? map_get(sources, input + 1) : NULL;
        if (source && text_equal(source->name, input + 1))
            VECTOR_PUSH(writer->arena, &proto->input, input);
    }
}

// TensorFlow refuses a node that is to be placed with one that is gone.
static void prune_colocations(Writer *writer, TensorflowNode *proto) {
    if (!tensorflow_find_attribute(proto, "_class"))
        return;
    TensorflowList *list = proto_node_edit_list(writer->arena, proto, "_class");
    size_t skipped = strlen(COLOCATION_PREFIX);
    int kept = 0;
    for (int i = 0; i < list->s.count; i++) {
        Bytes entry = list->s.items[i];
        if (entry.size <= skipped ||
            map_get(&writer->by_name, arena_text(writer->arena, entry.data + skipped, entry.size - skipped)))
            list->s.items[kept++] = entry;
    }
    list->s.count = kept;
    if (kept == 0)
        proto_attributes_remove(writer->arena, &proto->attr, "_class");
}

static void connect(Writer *writer, const Node *node) {
    Arena *arena = writer->arena;
    TensorflowNode *proto = writer->of_nodes[node->index];
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        VECTOR_PUSH(arena, &proto->input,
                    tensorflow_port_name(arena, giver_of(writer, input)->name, input->port));
    }
    for (int i = 0; i < node->control_inputs.count; i++)
        VECTOR_PUSH(arena, &proto->input, arena_format(arena, "^%s", node->control_inputs.items[i]->name));
    restore_controls(writer, proto, tensorflow_proto_of(node), &writer->placeholders);
}

static void declare_outputs(Writer *writer, const Graph *graph) {
    ValueVector sinks = tensorflow_find_sinks(graph, writer->arena);
    bool are_sinks = sinks.count == graph->outputs.count;
    for (int i = 0; i < sinks.count && are_sinks; i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        are_sinks =
            sinks.items[i]->index == output->value->index && text_equal(sinks.items[i]->name, output->name);
    }
    for (int i = 0; i < graph->outputs.count && !are_sinks; i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        proto_node_declare_output(writer->arena, giver_of(writer, output->value), output->value->port, i,
                                  output->name);
    }
}

static Error *make_nodes(Writer *writer) {
    Arena *arena = writer->arena;
    const Graph *graph = writer->model->graph;
    writer->of_inputs = ARENA_ARRAY(arena, TensorflowNode *, graph->value_count);
    writer->of_nodes = ARENA_ARRAY(arena, TensorflowNode *, graph->node_count);
    FOR_EACH_NODE (node, graph) {
        writer->of_nodes[node->index] = copy_proto(writer, tensorflow_proto_of(node));
        map_put(arena, &writer->by_name, node->name, writer->of_nodes[node->index]);
    }
    for (int i = 0; i < graph->inputs.count; i++)
        TRY(add_placeholder(writer, graph->inputs.items[i]));
    for (int i = 0; i < graph->inputs.count; i++) {
        const TensorflowNodeRecord *record = graph->inputs.items[i]->record;
        if (record)
            restore_controls(writer, writer->protos.items[i], record->proto, &writer->by_name);
    }
    FOR_EACH_NODE (node, graph) {
        connect(writer, node);
        VECTOR_PUSH(arena, &writer->protos, writer->of_nodes[node->index]);
    }
    for (int i = 0; i < writer->protos.count; i++)
        prune_colocations(writer, writer->protos.items[i]);
    declare_outputs(writer, graph);
    return NULL;
}

static Error *check_frozen(const Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        const TensorflowNodeRecord *record = node->record;
        if (record->variable)
            return error_unsupported(
                "the model does more than read its variable '%s', and a GraphDef cannot hold a "
                "variable's value; ONNX and TFLite can",
                record->variable->name);
    }
    return NULL;
}

Error *tensorflow_write(const Model *model, Arena *scratch, const char *path, const Extension *extension) {
    TRY(check_frozen(model->graph));
    TensorflowGraph proto = *(const TensorflowGraph *)model->record;
    if (!model->is_as_read) {
        Writer writer = {scratch, model};
        TRY(make_nodes(&writer));
        proto.node = writer.protos;
    }
    if (extension->is_text) // its fields have no names here, and TensorFlow reads no others
        PROTO_CLEAR(&proto, debug_info);
    if (proto_encoded_size(&proto) > MAX_MESSAGE_BYTES)
        return error_unsupported("the model is larger than a GraphDef's limit of 2 GB");
    Draft *file = NULL;
    TRY(draft_create(scratch, path_resolve(scratch, path), &file));
    if (extension->is_text)
        TRY(proto_print_text(&proto, file->stream));
    else
        proto_encode(&proto, file->stream);
    return draft_publish(&file, 1);
}
