#include "formats/tensorflow/read.h"

#include <ctype.h>
#include <sys/stat.h>

#include "formats/foreign.h"
#include "formats/tensorflow/saved_model.h"
#include "wire/protobuf_fields.h"

// The first field of that number that holds a message or a string, whose end may be missing; else nothing.
static Bytes field_in(Bytes message, int number) {
    for (Scan scan = SCAN_DONE; message.size > 0 && scan == SCAN_DONE;) {
        Record record;
        scan = scan_record(&message, &record);
        if (scan != SCAN_MALFORMED && record.number == number && record.wire_type == WIRE_SIZED)
            return scan == SCAN_DONE ? record.payload : message;
    }
    return (Bytes){0};
}

static bool is_op_name(Bytes text) {
    bool is_name = text.size > 0 && !isdigit(text.data[0]);
    for (size_t i = 0; i < text.size && is_name; i++)
        is_name = isalnum(text.data[i]) || text.data[i] == '_' || text.data[i] == '>';
    return is_name;
}

// These files have no signature, but each has an op's name in a place of its own: here, in the first node.
static bool fits_graph(Bytes bytes) {
    return is_op_name(field_in(field_in(bytes, 1), 2));
}

// A list of ops usually comes before the graph, and serves if the file is cut short.
static bool fits_meta_graph(Bytes bytes) {
    Bytes ops = field_in(field_in(bytes, 1), 2);
    return fits_graph(field_in(bytes, 2)) || is_op_name(field_in(field_in(ops, 1), 1));
}

static bool fits_saved_model(Bytes bytes) {
    return fits_meta_graph(field_in(bytes, 2));
}

typedef struct Container {
    const ProtoSchema *schema;
    bool (*fits)(Bytes bytes);
} Container;

static const Container containers[] = {
    {&tensorflow_graph_schema, fits_graph},
    {&tensorflow_saved_model_schema, fits_saved_model},
    {&tensorflow_meta_graph_schema, fits_meta_graph},
};

static const Container *container_of(Bytes bytes) {
    for (int i = 0; i < COUNT_OF(containers); i++) {
        if (containers[i].fits(bytes) || proto_is_text(containers[i].schema, bytes))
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
    TRY((container->fits(file->bytes) ? proto_decode : proto_parse_text)(model->arena, container->schema,
                                                                         file->bytes, &message));
    GraphSource source = {.decoder = {model->arena, .file = file->path ? file->bytes : (Bytes){0},
                                      .copies_files = file->is_copied}};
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
    static const char *const names[] = {"saved_model.pb", "saved_model.pbtxt"};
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
    for (int i = 0; i < COUNT_OF(names); i++) {
        *out_path = arena_format(arena, "%s%s%s", path, *basename(path) ? "/" : "", names[i]);
        if (stat(*out_path, &status) == 0)
            return NULL;
    }
    return foreign_explain_folder(path);
}
