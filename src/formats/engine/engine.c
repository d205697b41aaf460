#include "formats/engine/engine.h"

#include "formats/engine/schema.h"

static bool recognizes(Bytes bytes) {
    // The last byte is left to the reader, which explains a copy that changed the ends of lines.
    size_t length = strlen(ENGINE_MAGIC) - 1;
    return bytes.size >= length && memcmp(bytes.data, ENGINE_MAGIC, length) == 0;
}

static bool supports(const Model *model, const Node *node) {
    return node->op || text_equal(node->domain, ENGINE_DOMAIN) || custom_kernels_find(&model->kernels, node);
}

static Nature nature_of(const Node *node) {
    Nature own = node_is(node, "QuantizeLinear")     ? NATURE_QUANTIZE
                 : node_is(node, "DequantizeLinear") ? NATURE_DEQUANTIZE
                 : node_is_engine_op(node, "Output") ? NATURE_FREE
                                                     : NATURE_ORDINARY;
    return (Nature)node_int_or(node, SOURCE_NATURE, own);
}

static Error *check_part(const Model *whole, const NodeVector *nodes, Arena *scratch) {
    (void)nodes;
    (void)scratch;
    if (engine_file_of(whole)->state_count > 0)
        return error_unsupported(
            "an engine file with state cannot be split; split the model that it was built from");
    return NULL;
}

bool engine_can_name_backend(const char *name) {
    return text_equal(name, "cpu") || text_equal(name, "cuda") || text_equal(name, "portable");
}

static const Extension extensions[] = {{".rabbet"}, {0}};

// It has no `write`, since its files are made by compiling.
const Format engine_format = {
    .name = "rabbet",
    .recognizes = recognizes,
    .read = engine_read,
    .supports = supports,
    .nature_of = nature_of,
    .lower = engine_lower,
    .check_part = check_part,
    .extensions = extensions,
};
