#include "formats/tensorflow/read.h"

#include <ctype.h>
#include <sys/stat.h>

#include "formats/tensorflow/saved_model.h"
#include "wire/protobuf_fields.h"

// Takes a field that holds a message or a string, of which the end may be missing.
static bool take_field(Bytes *rest, int number, Bytes *out_payload) {
    Bytes after = *rest;
    uint64_t tag = 0;
    uint64_t size = 0;
    if (scan_varint(&after, &tag) != SCAN_DONE || tag != tag_of(number, WIRE_SIZED) ||
        scan_varint(&after, &size) != SCAN_DONE)
        return false;
    *out_payload = (Bytes){after.data, MIN(size, after.size)};
    *rest = (Bytes){after.data + out_payload->size, after.size - out_payload->size};
    return true;
}

// A GraphDef begins with a node, and a node with its name and its op's.
static bool begins_as_graph(Bytes bytes) {
    Bytes node;
    Bytes text;
    return take_field(&bytes, 1, &node) && take_field(&node, 1, &text) && take_field(&node, 2, &text) &&
           text.size > 0 && (isalpha(text.data[0]) || text.data[0] == '_');
}

// A MetaGraphDef begins with notes, which mostly begin with a list of ops, and goes on with a graph.
static bool begins_as_meta_graph(Bytes bytes) {
    Bytes notes = {0};
    Bytes inner;
    take_field(&bytes, 1, &notes);
    take_field(&notes, 1, &inner);
    if (take_field(&notes, 2, &inner) && take_field(&inner, 1, &inner) && take_field(&inner, 1, &inner))
        return true;
    return take_field(&bytes, 2, &inner) && begins_as_graph(inner);
}

static bool begins_as_saved_model(Bytes bytes) {
    static const uint8_t version_1[] = {0x08, 0x01};
    if (bytes.size >= sizeof version_1 && memcmp(bytes.data, version_1, sizeof version_1) == 0)
        bytes = (Bytes){bytes.data + sizeof version_1, bytes.size - sizeof version_1};
    Bytes meta_graph;
    return take_field(&bytes, 2, &meta_graph) && begins_as_meta_graph(meta_graph);
}

typedef struct Container {
    const ProtoSchema *schema;
    bool (*begins)(Bytes bytes);
} Container;

static const Container containers[] = {
    {&tensorflow_graph_schema, begins_as_graph},
    {&tensorflow_saved_model_schema, begins_as_saved_model},
    {&tensorflow_meta_graph_schema, begins_as_meta_graph},
};

static const Container *container_of(Bytes bytes) {
    for (int i = 0; i < COUNT_OF(containers); i++) {
        if (containers[i].begins(bytes) || proto_is_text(containers[i].schema, bytes))
            return &containers[i];
    }
    return NULL;
}

bool tensorflow_recognizes(Bytes bytes) {
    return container_of(bytes) != NULL;
}

Error *tensorflow_read(Model *model, const ModelFile *file) {
    const Container *container = container_of(file->bytes);
    void *message = NULL;
    TRY((container->begins(file->bytes) ? proto_decode : proto_parse_text)(model->arena, container->schema,
                                                                           file->bytes, &message));
    GraphSource source = {.decoder = {model->arena, .file = file->path ? file->bytes : (Bytes){0}}};
    if (container->schema == &tensorflow_saved_model_schema) {
        TRY(tensorflow_open_saved_model(message, file, &source));
    } else if (container->schema == &tensorflow_meta_graph_schema) {
        TRY(tensorflow_open_meta_graph(message, file, &source));
    } else {
        REQUIRE(!file->signature, "there is no signature '%s', since a GraphDef has none", file->signature);
        source.proto = message;
        tensorflow_declare_functions(model->arena, &source.declarations, source.proto->library);
    }
    model->record = source.proto;
    model->graph = graph_create(model->arena);
    return tensorflow_read_graph(&source, model->graph);
}

Error *tensorflow_locate(Arena *arena, const char *path, const char **out_path) {
    static const struct {
        const char *name;
        const char *complaint; // NULL for a model
    } contents[] = {
        {"saved_model.pb"},
        {"saved_model.pbtxt"},
        {"variables.index", "this folder holds a SavedModel's variables; give the folder above it"},
        {"checkpoint",
         "this folder holds a checkpoint, not a SavedModel; export one, or give the checkpoint's .meta file"},
        {"model.weights.h5",
         "this folder holds a Keras model, not a SavedModel; export one with model.export(FOLDER)"},
    };
    struct stat status;
    *out_path = path;
    if (stat(path, &status) != 0) {
        REQUIRE(stat(arena_format(arena, "%s.index", path), &status) != 0,
                "this is a TensorFlow checkpoint, which holds weights but no graph; export a SavedModel, or "
                "give its .meta file");
        return NULL;
    }
    if (!S_ISDIR(status.st_mode))
        return NULL;
    for (int i = 0; i < COUNT_OF(contents); i++) {
        *out_path = arena_format(arena, "%s%s%s", path, *basename(path) ? "/" : "", contents[i].name);
        if (stat(*out_path, &status) == 0)
            return contents[i].complaint ? error_invalid("%s", contents[i].complaint) : NULL;
    }
    return error_create(RABBET_IO_FAILED, "this is a folder, not a file, and holds no saved_model.pb");
}
