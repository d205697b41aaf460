#include "formats/onnx/attributes.h"

// The oldest files leave the type out.
static int64_t attribute_type(const OnnxAttribute *proto) {
    const void *const members[] = {
        [ONNX_FLOAT] = &proto->f,   [ONNX_INT] = &proto->i,           [ONNX_STRING] = &proto->s,
        [ONNX_TENSOR] = &proto->t,  [ONNX_GRAPH] = &proto->g,         [ONNX_FLOATS] = &proto->floats,
        [ONNX_INTS] = &proto->ints, [ONNX_STRINGS] = &proto->strings,
    };
    for (int type = ONNX_FLOAT; type < COUNT_OF(members) && proto->type == ONNX_UNDEFINED; type++) {
        if (proto_has(&proto->header, members[type]))
            return type;
    }
    return proto->type;
}

// Binary data is no string, so it leaves the attribute opaque.
static void read_strings(Arena *scratch, const Bytes *items, int count, bool is_list, Attribute *attribute) {
    const char **strings = ARENA_ARRAY(scratch, const char *, count);
    for (int i = 0; i < count; i++) {
        strings[i] = items[i].size > 0 ? arena_text(scratch, items[i].data, items[i].size) : "";
        if (strlen(strings[i]) != items[i].size)
            return;
    }
    *attribute = is_list ? (Attribute){attribute->name, ATTRIBUTE_STRINGS, count, .strings = strings}
                         : string_attribute(attribute->name, strings[0]);
}

static Error *read_tensor(TensorSource *source, Arena *scratch, const OnnxAttribute *proto,
                          Attribute *attribute) {
    REQUIRE(proto->t || proto->sparse_tensor, "the tensor is missing");
    Tensor *tensor = ARENA_NEW(scratch, Tensor);
    *attribute = tensor_attribute(proto->name, tensor);
    return proto->t ? onnx_tensor(source, proto->t, tensor)
                    : onnx_sparse_tensor(source, proto->sparse_tensor, tensor);
}

static Error *read_value(TensorSource *source, Arena *scratch, const OnnxAttribute *proto,
                         Attribute *attribute) {
    switch (attribute_type(proto)) {
    case ONNX_FLOAT:
        *attribute = float_attribute(proto->name, proto->f);
        break;
    case ONNX_INT:
        *attribute = int_attribute(proto->name, proto->i);
        break;
    case ONNX_FLOATS:
        *attribute = floats_attribute(proto->name, (Floats){proto->floats.items, proto->floats.count});
        break;
    case ONNX_INTS:
        *attribute = ints_attribute(proto->name, (Ints){proto->ints.items, proto->ints.count});
        break;
    case ONNX_STRING:
        read_strings(scratch, &proto->s, 1, false, attribute);
        break;
    case ONNX_STRINGS:
        read_strings(scratch, proto->strings.items, proto->strings.count, true, attribute);
        break;
    case ONNX_TENSOR:
    case ONNX_SPARSE_TENSOR:
        return read_tensor(source, scratch, proto, attribute);
    case ONNX_GRAPH:
        REQUIRE(proto->g, "the graph is missing");
        attribute->kind = ATTRIBUTE_REGION;
        break;
    default:
        break;
    }
    return NULL;
}

Error *onnx_attribute(TensorSource *source, Arena *scratch, const OnnxAttribute *proto,
                      Attribute *out_attribute) {
    *out_attribute = (Attribute){proto->name, ATTRIBUTE_OPAQUE};
    // In a function's body, a reference stands for an attribute of the caller and has no value of its own.
    if (!*proto->ref_attr_name)
        TRY(read_value(source, scratch, proto, out_attribute));
    out_attribute->record = proto;
    return NULL;
}
