// If, Loop and optionals.
#include "ops/control_flow.h"

#include "formats/onnx/messages.h"
#include "formats/onnx/raise/raising.h"
#include "formats/raising/regions.h"

static Error *add_region(Node *node, int index, const char *name) {
    Graph *region = node->regions.items[index];
    region->name = name;
    node_set_attribute(node, (Attribute){name, ATTRIBUTE_REGION, .integer = index});
    return region_spell_failure(node, region);
}

Error *raise_if(Raising *raising) {
    TRY(add_region(raising->node, IF_THEN, "then_branch"));
    return add_region(raising->node, IF_ELSE, "else_branch");
}

Error *raise_loop(Raising *raising) {
    Node *node = raising->node;
    // By the specification, a loop that is given no condition ignores its body's.
    if (!node->inputs[LOOP_CONDITION])
        node_set_input(node, LOOP_CONDITION, build_scalar(raising->builder, RABBET_BOOL, true));
    return add_region(node, 0, "body");
}

Error *raise_optional(Raising *raising) {
    Node *node = raising->node;
    const Tensor *type = node_tensor(node, "type");
    if (!type)
        return NULL;
    Arena *arena = node->graph->arena;
    OnnxAttribute *record = proto_create(arena, &onnx_attribute_schema);
    record->name = "type";
    record->type = ONNX_TYPE_PROTO;
    record->tp = onnx_shapeless_type(arena, type);
    raising_drop(raising, "type");
    VECTOR_PUSH(arena, &node->attributes, (Attribute){"type", ATTRIBUTE_OPAQUE, .record = record});
    return NULL;
}
