#include "ops/stacks.h"

Value *build_settled(Builder *builder, Value *value, Value *shape) {
    Value *zero = build_ints(builder, INTS(0));
    Value *is_empty = build(builder, "Equal", build(builder, "Size", value), zero);
    Value *missing = build(builder, "Where", is_empty, build(builder, "ReduceProd", shape), zero);
    Value *pads = build_with(builder, "Concat", ATTRIBUTES(int_attribute("axis", 0)), zero, missing);
    Value *flat =
        build(builder, "Pad", build(builder, "Reshape", value, build_ints(builder, INTS(-1))), pads);
    return build_with(builder, "Reshape", ATTRIBUTES(int_attribute("allowzero", 1)), flat, shape);
}

static Value *operand(const Value *value, const char *op_name, int slot) {
    return value && node_is(value->producer, op_name) ? node_input(value->producer, slot) : NULL;
}

// The Reshapes are gone where the stack is flat already.
static Value *unreshaped(Value *value) {
    Value *source = operand(value, "Reshape", 0);
    return source ? source : value;
}

Value *match_settled(const Value *value) {
    const Value *flat = operand(value, "Reshape", 0) ? operand(value, "Reshape", 0) : value;
    Value *missing = operand(operand(flat, "Pad", 1), "Concat", 1);
    Value *counted = operand(operand(operand(missing, "Where", 0), "Equal", 0), "Size", 0);
    return counted && unreshaped(operand(flat, "Pad", 0)) == counted ? counted : NULL;
}

Value *build_grown(Builder *builder, Value *stack, Value *index) {
    Value *zero = build_ints(builder, INTS(0));
    Value *length = build_with(builder, "Shape", ATTRIBUTES(int_attribute("end", 1)), stack);
    Value *last = build(builder, "Sub", length, build_int(builder, 1));
    Value *missing = build(builder, "Max", build(builder, "Sub", index, last), zero);
    Value *pads = build_with(builder, "Concat", ATTRIBUTES(int_attribute("axis", 0)), zero, missing);
    return build(builder, "Pad", stack, pads, NULL, zero);
}

Value *match_grown(const Value *value, Value **out_index) {
    Value *excess = operand(operand(operand(value, "Pad", 1), "Concat", 1), "Max", 0);
    Value *measured = operand(operand(operand(excess, "Sub", 1), "Sub", 0), "Shape", 0);
    *out_index = operand(excess, "Sub", 0);
    return measured == operand(value, "Pad", 0) ? measured : NULL;
}
