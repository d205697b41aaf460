#include "formats/tflite/read.h"

#include <inttypes.h>

#include "base/text.h"
#include "formats/tflite/lower/lower.h"
#include "formats/tflite/operators.h"
#include "formats/tflite/read_options.h"
#include "formats/tflite/read_tensors.h"
#include "formats/tflite/state.h"
#include "graph/sort.h"

enum {
    MAX_EXPANDED_NODES = 1 << 20,
    // Sparse weights and state may take so many bytes, and so many more for each of the file's.
    IMPLIED_BYTES = 1 << 28,
    IMPLIED_BYTES_PER_BYTE = 64,
};

typedef struct Subgraph {
    const TfliteSubgraph *table;
    Graph *graph; // NULL until something names it
    bool is_complete;
    int height;        // of the regions nested in it
    int64_t expansion; // the nodes of those regions, each as often as it is named

    // By tensor.
    Value **values;
    bool *is_computed;
    Map names;
} Subgraph;

typedef struct Reader {
    Arena *arena;
    Arena *scratch;
    const TfliteModel *model;
    TensorSource source;
    Subgraph *subgraphs;
    Graph *root;
    int depth;
} Reader;

// ---- Values ----

static Error *check_indices(const Subgraph *subgraph, FlatArray indices, int lowest) {
    int count = subgraph->table->tensors.count;
    for (int64_t i = 0; i < indices.count; i++) {
        int64_t index = flat_int(indices, i);
        REQUIRE(index >= lowest && index < count, "there is no tensor %" PRId64 " among its %d", index,
                count);
    }
    return NULL;
}

// The first to ask for a name gets it, unless it has been reserved for another tensor.
static const char *unique_name(Reader *reader, Subgraph *subgraph, int64_t index) {
    const char *given = subgraph->table->tensors.items[index]->name;
    const char *name = given && *given ? given : arena_format(reader->scratch, "tensor_%" PRId64, index);
    const char *stem = name;
    const void *owner = &subgraph->values[index];
    for (int64_t number = subgraph->graph->value_count;; number++) {
        const void *holder = map_get(&subgraph->names, name);
        if (!holder || holder == owner)
            break;
        name = arena_format(reader->scratch, "%s_%" PRId64, stem, number);
    }
    map_put(reader->scratch, &subgraph->names, name, subgraph);
    return name;
}

static void reserve_name(Reader *reader, Subgraph *subgraph, int64_t index) {
    const char *name = subgraph->table->tensors.items[index]->name;
    if (name && !map_get(&subgraph->names, name))
        map_put(reader->scratch, &subgraph->names, name, (void *)&subgraph->values[index]);
}

// Users know the inputs and outputs, so those keep their names.
static void reserve_names(Reader *reader, Subgraph *subgraph) {
    const TfliteSubgraph *table = subgraph->table;
    for (int64_t i = 0; i < table->inputs.count; i++)
        reserve_name(reader, subgraph, flat_int(table->inputs, i));
    for (int64_t i = 0; i < table->outputs.count; i++)
        reserve_name(reader, subgraph, flat_int(table->outputs, i));
    for (int i = 0; i < table->tensors.count; i++)
        reserve_name(reader, subgraph, i);
}

static Error *create_value(Reader *reader, Subgraph *subgraph, int64_t index, Value **out_value) {
    Value *value = *out_value = graph_add_value(subgraph->graph, unique_name(reader, subgraph, index));
    Error *error =
        tflite_describe_value(&reader->source, subgraph->table, subgraph->table->tensors.items[index], value);
    return error_context(error, "tensor '%s'", value->name);
}

static bool has_data(const Reader *reader, const Subgraph *subgraph, int64_t index) {
    return tflite_stored_bytes(reader->model, subgraph->table->tensors.items[index]).size > 0;
}

// A tensor that a later operator computes is a value with no producer until then.
static Error *find_operand(Reader *reader, Subgraph *subgraph, int64_t index, Value **out_value) {
    Value **value = &subgraph->values[index];
    if (!*value) {
        TRY(create_value(reader, subgraph, index, value));
        const Value *described = *value;
        if (!subgraph->is_computed[index] || has_data(reader, subgraph, index) ||
            tflite_is_variable(described))
            TRY(error_context(tflite_fill_constant(&reader->source, described, subgraph->graph, value),
                              "tensor '%s'", described->name));
    }
    *out_value = *value;
    return NULL;
}

// A tensor that is written again becomes another value.
static Error *define_result(Reader *reader, Subgraph *subgraph, int64_t index, Node *node, int port) {
    Value **value = &subgraph->values[index];
    if (!*value || !subgraph->is_computed[index] || (*value)->producer || value_is_constant(*value))
        TRY(create_value(reader, subgraph, index, value));
    node_set_output(node, port, *value);
    return NULL;
}

static Error *read_inputs(Reader *reader, Subgraph *subgraph) {
    Graph *graph = subgraph->graph;
    for (int64_t i = 0; i < subgraph->table->inputs.count; i++) {
        int64_t index = flat_int(subgraph->table->inputs, i);
        // Some tools list the weights among the inputs.
        if (graph == reader->root && (has_data(reader, subgraph, index) || subgraph->values[index]))
            continue;
        TRY(create_value(reader, subgraph, index, &subgraph->values[index]));
        subgraph->is_computed[index] = false;
        VECTOR_PUSH(graph->arena, &graph->inputs, subgraph->values[index]);
    }
    return NULL;
}

// ---- Nodes ----

static Error *read_subgraph(Reader *reader, Subgraph *subgraph);

static Error *attach_region(Reader *reader, Subgraph *outer, Node *node, const char *name, int64_t index) {
    REQUIRE(index >= 0 && index < reader->model->subgraphs.count, "there is no subgraph %" PRId64, index);
    Subgraph *inner = &reader->subgraphs[index];
    if (inner->graph && !inner->is_complete)
        return error_unsupported("subgraph %" PRId64 " calls itself", index);
    if (reader->depth + inner->height >= MAX_REGION_DEPTH)
        return error_unsupported("subgraphs are nested more than %d deep", MAX_REGION_DEPTH);
    if (!inner->graph) {
        inner->graph = graph_create_region(reader->root);
        reader->depth++;
        TRY(error_context(read_subgraph(reader, inner), "subgraph %" PRId64, index));
        reader->depth--;
    }
    outer->height = MAX(outer->height, inner->height + 1);
    outer->expansion += inner->expansion + MAX(inner->graph->node_count, 1);
    if (outer->expansion > MAX_EXPANDED_NODES)
        return error_unsupported("the subgraphs that it calls come to more than %d nodes",
                                 MAX_EXPANDED_NODES);
    Attribute attribute = {arena_string(reader->arena, name), ATTRIBUTE_REGION,
                           .integer = node->regions.count};
    VECTOR_PUSH(reader->arena, &node->attributes, attribute);
    VECTOR_PUSH(reader->arena, &node->regions, inner->graph);
    return NULL;
}

static Error *read_options(Reader *reader, Subgraph *subgraph, Node *node, const FlatRecord *options) {
    for (int i = 0; options && options->schema && i < options->schema->field_count; i++) {
        const FlatField *field = &options->schema->fields[i];
        const union FlatMember *member = &options->members[field->slot];
        if (!tflite_option_is_subgraph(field)) {
            tflite_read_option(reader->scratch, node, field, member);
            continue;
        }
        FlatArray indices = field->label == FLAT_SINGLE ? (FlatArray){member, 1, FLAT_INT64} : member->array;
        for (int item = 0; item < indices.count; item++)
            TRY(attach_region(reader, subgraph, node, tflite_region_name(reader->scratch, field, item),
                              flat_int(indices, item)));
    }
    return NULL;
}

// LiteRT ignores a table that is meant for another op.
static const FlatRecord *own_options(const TfliteOperator *table, const TfliteOp *op) {
    const FlatRecord *candidates[] = {table->builtin_options.table, table->builtin_options_2.table};
    for (int i = 0; i < COUNT_OF(candidates); i++) {
        const FlatSchema *schema = candidates[i] ? candidates[i]->schema : NULL;
        if (schema && (!op || (op->options && text_equal(op->options, schema->name))))
            return candidates[i];
    }
    return NULL;
}

static Error *read_node_record(Reader *reader, Subgraph *subgraph, const TfliteOperator *table, Node *node) {
    int count = (int)table->intermediates.count;
    Value **intermediates = ARENA_ARRAY(reader->arena, Value *, count);
    TRY(check_indices(subgraph, table->intermediates, TFLITE_OMITTED));
    for (int i = 0; i < count; i++) {
        if (flat_int(table->intermediates, i) != TFLITE_OMITTED)
            TRY(create_value(reader, subgraph, flat_int(table->intermediates, i), &intermediates[i]));
    }
    TfliteNodeRecord record = {flat_bytes(table->custom_options), (const Value *const *)intermediates, count,
                               table};
    node->record = arena_copy(reader->arena, &record, sizeof record);
    return NULL;
}

static Error *read_node(Reader *reader, Subgraph *subgraph, const TfliteOperator *table) {
    REQUIRE(table->opcode_index < reader->model->operator_codes.count, "there is no op code %" PRId64,
            table->opcode_index);
    const TfliteOperatorCode *code = reader->model->operator_codes.items[table->opcode_index];
    int64_t number = tflite_builtin_code(code);
    const TfliteOp *op = tflite_op_of_code(number);
    const char *op_name = op ? op->name : arena_format(reader->scratch, "OP_%" PRId64, number);

    TRY(check_indices(subgraph, table->inputs, TFLITE_OMITTED));
    Value **inputs = ARENA_ARRAY(reader->scratch, Value *, table->inputs.count);
    for (int slot = 0; slot < table->inputs.count; slot++) {
        if (flat_int(table->inputs, slot) != TFLITE_OMITTED)
            TRY(find_operand(reader, subgraph, flat_int(table->inputs, slot), &inputs[slot]));
    }
    Node *node = graph_add_node(subgraph->graph, NULL, op_name, (ValueList){inputs, (int)table->inputs.count},
                                (int)table->outputs.count);
    for (int port = 0; port < node->output_count; port++) {
        if (flat_int(table->outputs, port) != TFLITE_OMITTED)
            TRY(define_result(reader, subgraph, flat_int(table->outputs, port), node, port));
    }
    TRY(read_node_record(reader, subgraph, table, node));
    if (number != TFLITE_CODE_CUSTOM)
        return read_options(reader, subgraph, node, own_options(table, op));
    node->domain = CUSTOM_DOMAIN;
    node->op_name = code->custom_code ? code->custom_code : "";
    tflite_read_custom_options(reader->scratch, node, flat_bytes(table->custom_options));
    return NULL;
}

// ---- Subgraphs ----

static Error *survey_tensors(Reader *reader, Subgraph *subgraph) {
    const TfliteSubgraph *table = subgraph->table;
    TRY(error_context(check_indices(subgraph, table->inputs, 0), "the inputs"));
    TRY(error_context(check_indices(subgraph, table->outputs, 0), "the outputs"));
    subgraph->values = ARENA_ARRAY(reader->scratch, Value *, table->tensors.count);
    subgraph->is_computed = ARENA_ARRAY(reader->scratch, bool, table->tensors.count);
    for (int i = 0; i < table->operators.count; i++) {
        FlatArray outputs = table->operators.items[i]->outputs;
        TRY(error_context(check_indices(subgraph, outputs, TFLITE_OMITTED), "operator %d", i));
        for (int port = 0; port < outputs.count; port++) {
            if (flat_int(outputs, port) != TFLITE_OMITTED)
                subgraph->is_computed[flat_int(outputs, port)] = true;
        }
    }
    reserve_names(reader, subgraph);
    return NULL;
}

static Error *read_subgraph(Reader *reader, Subgraph *subgraph) {
    const TfliteSubgraph *table = subgraph->table;
    Graph *graph = subgraph->graph;
    graph->name = table->name ? table->name : "";
    graph->record = table;
    TRY(survey_tensors(reader, subgraph));
    TRY(read_inputs(reader, subgraph));
    for (int i = 0; i < table->operators.count; i++)
        TRY(error_context(read_node(reader, subgraph, table->operators.items[i]), "operator %d", i));
    for (int64_t i = 0; i < table->outputs.count; i++) {
        Value *output = NULL;
        TRY(find_operand(reader, subgraph, flat_int(table->outputs, i), &output));
        graph_add_output(graph, output->name, output);
    }
    TRY(graph_sort(graph));
    tflite_find_effects(graph);
    subgraph->is_complete = true;
    return NULL;
}

// ---- The model ----

// Data that lies outside the FlatBuffer becomes like any other.
static Error *bring_inside(Bytes file, int64_t *offset, int64_t *size, FlatArray *data) {
    uint64_t start = *offset;
    uint64_t length = *size;
    *offset = 0;
    *size = 0;
    if (start <= 1)
        return NULL;
    REQUIRE(start <= file.size && length <= file.size - start,
            "the file is truncated or damaged: it has %zu bytes, but refers to %" PRIu64
            " from byte %" PRIu64,
            file.size, length, start);
    *data = flat_array_of((Bytes){file.data + start, length});
    return NULL;
}

static Error *survey_model(Reader *reader, Bytes file) {
    const TfliteModel *model = reader->model;
    for (int i = 0; i < model->buffers.count; i++) {
        TfliteBuffer *buffer = model->buffers.items[i];
        TRY(bring_inside(file, &buffer->offset, &buffer->size, &buffer->data));
    }
    reader->subgraphs = ARENA_ARRAY(reader->scratch, Subgraph, model->subgraphs.count);
    for (int index = 0; index < model->subgraphs.count; index++) {
        const TfliteSubgraph *table = reader->subgraphs[index].table = model->subgraphs.items[index];
        for (int i = 0; i < table->tensors.count; i++)
            reader->source.tells_ranks |= table->tensors.items[i]->has_rank != 0;
        for (int i = 0; i < table->operators.count; i++) {
            TfliteOperator *op = table->operators.items[i];
            TRY(bring_inside(file, &op->large_custom_options_offset, &op->large_custom_options_size,
                             &op->custom_options));
        }
    }
    return NULL;
}

// Without a key: the default one, or else the first of the first subgraph, if there is any.
static Error *choose_signature(const Reader *reader, const char *key, const TfliteSignature **out_signature) {
    StringVector keys = {0};
    for (int i = 0; i < reader->model->signature_defs.count; i++) {
        const TfliteSignature *signature = reader->model->signature_defs.items[i];
        const char *own = signature->signature_key ? signature->signature_key : "";
        bool is_wanted = text_equal(own, key ? key : DEFAULT_SIGNATURE);
        if (is_wanted || (!key && !*out_signature && signature->subgraph_index == 0))
            *out_signature = signature;
        if (is_wanted)
            return NULL;
        VECTOR_PUSH(reader->scratch, &keys, own);
    }
    REQUIRE(!key, "the model has no signature '%s'; it has %s", key,
            keys.count > 0 ? text_join(reader->scratch, &keys, "'", NAMES_IN_A_MESSAGE) : "none");
    return NULL;
}

static void give_aliases(const Subgraph *subgraph, const TfliteTensorMaps *maps) {
    for (int i = 0; i < maps->count; i++) {
        const TfliteTensorMap *map = maps->items[i];
        Value *value =
            map->tensor_index < subgraph->table->tensors.count ? subgraph->values[map->tensor_index] : NULL;
        if (value && !value->alias && map->name && *map->name)
            value->alias = map->name;
    }
}

Error *tflite_read(Model *model, const ModelFile *file) {
    TfliteVariant variant = tflite_variant_of(file->bytes);
    void *root = NULL;
    TRY(flat_decode(model->arena, &tflite_model_schema, (int)variant, file->bytes, &root));
    TfliteModelRecord *record = ARENA_NEW(model->arena, TfliteModelRecord);
    *record = (TfliteModelRecord){root, .file = file->bytes};
    model->record = record;
    model->graph = graph_create(model->arena);
    int64_t room = IMPLIED_BYTES + IMPLIED_BYTES_PER_BYTE * (int64_t)file->bytes.size;
    Reader reader = {model->arena, arena_child(model->arena), root,
                     .source = {root, file->path != NULL, .room = room}, .root = model->graph};
    TRY(survey_model(&reader, file->bytes));
    TRY(choose_signature(&reader, file->signature, &record->signature));
    model->has_other_signatures = !file->signature && reader.model->signature_defs.count > 1;
    int64_t index = record->signature ? record->signature->subgraph_index : 0;
    REQUIRE(index < reader.model->subgraphs.count, "the model has no subgraph %" PRId64, index);
    Subgraph *entry = &reader.subgraphs[index];
    entry->graph = model->graph;
    TRY(read_subgraph(&reader, entry));
    if (record->signature) {
        give_aliases(entry, &record->signature->inputs);
        give_aliases(entry, &record->signature->outputs);
    }
    FOR_EACH_NODE (node, model->graph) {
        if (tflite_is_initializer(node))
            VECTOR_PUSH(model->arena, &record->initializers, node);
    }
    arena_destroy(reader.scratch);
    return NULL;
}
