#include "formats/lowering/lowering.h"

#include <inttypes.h>

static AttributeList attributes_of(const Lowering *lowering) {
    return (AttributeList){lowering->attributes.items, lowering->attributes.count};
}

Error *lower_as(Lowering *lowering, const char *op_name) {
    build_node(lowering->builder, op_name, attributes_of(lowering), lowering_inputs(lowering),
               lowering->output_count, lowering->outputs);
    return NULL;
}

Error *lower_as_is(Lowering *lowering) {
    return lower_as(lowering, lowering->node->op_name);
}

Error *lower_axes_attribute(Lowering *lowering) {
    lowering_move_to_input(lowering, "axes", 1);
    return lower_as_is(lowering);
}

Error *lower_custom(Lowering *lowering) {
    const CustomKernel *kernel = custom_kernels_find(&lowering->model->kernels, lowering->node);
    build_custom(lowering->builder, kernel, lowering->node, lowering_inputs(lowering), lowering->outputs);
    return NULL;
}

const Value *lowering_declared_output(const Lowering *lowering, int port) {
    return port < lowering->node->output_count ? lowering->node->outputs[port] : NULL;
}

Error *lower_to(Lowering *lowering, Value *result) {
    lowering->outputs[0] = result;
    return NULL;
}

void lowering_set_outputs(Lowering *lowering, ValueList results) {
    for (int port = 0; port < MIN(results.count, lowering->output_count); port++)
        lowering->outputs[port] = results.items[port];
}

Value *lowering_build(Lowering *lowering, const char *op_name, ValueList inputs) {
    return build_value(lowering->builder, op_name, attributes_of(lowering), inputs);
}

ValueList lowering_inputs(const Lowering *lowering) {
    return (ValueList){lowering->inputs.items, lowering->inputs.count};
}

Value *lowering_optional_input(const Lowering *lowering, int slot) {
    return slot < lowering->inputs.count ? lowering->inputs.items[slot] : NULL;
}

Value *lowering_input(Lowering *lowering, int slot) {
    Value *input = lowering_optional_input(lowering, slot);
    if (input)
        return input;
    return builder_fail(lowering->builder, error_invalid("%s lacks input %d", lowering->node->op_name, slot));
}

void lowering_set_input(Lowering *lowering, int slot, Value *value) {
    while (lowering->inputs.count <= slot)
        VECTOR_PUSH(lowering->scratch, &lowering->inputs, NULL);
    lowering->inputs.items[slot] = value;
}

void lowering_omit_if_empty(Lowering *lowering, int slot) {
    const Value *input = lowering_optional_input(lowering, slot);
    if (input && tensor_count(&input->tensor) == 0)
        lowering_set_input(lowering, slot, NULL);
}

bool lowering_has(const Lowering *lowering, const char *name) {
    return attribute_find(attributes_of(lowering), name) != NULL;
}

static const Attribute *remove_attribute(Lowering *lowering, const char *name) {
    const Attribute *found = attribute_find(attributes_of(lowering), name);
    if (!found)
        return NULL;
    const Attribute *removed = arena_copy(lowering->scratch, found, sizeof *found);
    Attribute *items = lowering->attributes.items;
    items[found - items] = items[--lowering->attributes.count];
    return removed;
}

void lowering_set(Lowering *lowering, Attribute attribute) {
    remove_attribute(lowering, attribute.name);
    VECTOR_PUSH(lowering->scratch, &lowering->attributes, attribute_copy(lowering->scratch, &attribute));
}

const Attribute *lowering_take(Lowering *lowering, const char *name, AttributeKind kind) {
    const Attribute *attribute = remove_attribute(lowering, name);
    if (!attribute || attribute->kind == kind)
        return attribute;
    builder_fail(lowering->builder,
                 error_invalid("the attribute %s must be %s, but is %s", name, attribute_kind_name(kind),
                               attribute_kind_name(attribute->kind)));
    return NULL;
}

int64_t lowering_take_int(Lowering *lowering, const char *name, int64_t fallback) {
    const Attribute *attribute = lowering_take(lowering, name, ATTRIBUTE_INT);
    return attribute ? attribute->integer : fallback;
}

float lowering_take_float(Lowering *lowering, const char *name, float fallback) {
    const Attribute *attribute = lowering_take(lowering, name, ATTRIBUTE_FLOAT);
    return attribute ? attribute->real : fallback;
}

const char *lowering_take_string(Lowering *lowering, const char *name, const char *fallback) {
    const Attribute *attribute = lowering_take(lowering, name, ATTRIBUTE_STRING);
    return attribute ? attribute->string : fallback;
}

int lowering_take_choice(Lowering *lowering, const char *name, const char *fallback,
                         const char *const *choices) {
    const char *given = lowering_take_string(lowering, name, fallback);
    for (int i = 0; choices[i]; i++) {
        if (text_equal(choices[i], given))
            return i;
    }
    builder_fail(lowering->builder, error_invalid("the attribute %s cannot be '%s'", name, given));
    return 0;
}

Error *lowering_take_count(Lowering *lowering, const char *name, int64_t fallback, int64_t *out_count) {
    *out_count = lowering_take_int(lowering, name, fallback);
    REQUIRE(*out_count > 0 && *out_count <= INT32_MAX, "the attribute %s cannot be %" PRId64, name,
            *out_count);
    return NULL;
}

void lowering_move_to_input(Lowering *lowering, const char *name, int slot) {
    const Attribute *list = lowering_take(lowering, name, ATTRIBUTE_INTS);
    if (list)
        lowering_set_input(lowering, slot,
                           build_ints(lowering->builder, (Ints){list->integers, list->count}));
}

void lowering_move_float_to_input(Lowering *lowering, const char *name, int slot) {
    const Attribute *number = lowering_take(lowering, name, ATTRIBUTE_FLOAT);
    DType dtype = lowering_input(lowering, 0)->tensor.dtype;
    if (number)
        lowering_set_input(lowering, slot, build_scalar(lowering->builder, dtype, number->real));
}
