// What the reader and the lowering leave in a graph, beyond what running a model shows.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/formats.h"
#include "formats/onnx/onnx.h"
#include "graph/verify.h"
#include "support/testing.h"

// ---- Just enough of an encoder ----

static Bytes join(Arena *arena, const Bytes *parts, int count) {
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].size;
    uint8_t *joined = ARENA_ARRAY(arena, uint8_t, size + 1);
    for (size_t i = 0, at = 0; at < size; at += parts[i++].size)
        memcpy(joined + at, parts[i].data, parts[i].size);
    return (Bytes){joined, size};
}

static Bytes varint(Arena *arena, uint64_t integer) {
    VECTOR(uint8_t) bytes = {0};
    for (; integer >= 0x80; integer >>= 7)
        VECTOR_PUSH(arena, &bytes, (uint8_t)(integer | 0x80));
    VECTOR_PUSH(arena, &bytes, (uint8_t)integer);
    return (Bytes){bytes.items, bytes.count};
}

#define JOIN(...) join(arena, (Bytes[]){__VA_ARGS__}, COUNT_OF(((Bytes[]){__VA_ARGS__})))

static Bytes sized(Arena *arena, int number, Bytes payload) {
    return JOIN(varint(arena, number << 3 | 2), varint(arena, payload.size), payload);
}

static Bytes integer(Arena *arena, int number, int64_t value) {
    return JOIN(varint(arena, number << 3), varint(arena, value));
}

static Bytes text(Arena *arena, int number, const char *string) {
    return sized(arena, number, (Bytes){(const uint8_t *)string, strlen(string)});
}

#define INT(number, value) integer(arena, number, value)
#define TEXT(number, string) text(arena, number, string)
#define MESSAGE(number, ...) sized(arena, number, JOIN(__VA_ARGS__))

// Fields of a graph.
static Bytes input(Arena *arena, const char *name, Bytes type) {
    return MESSAGE(11, TEXT(1, name), MESSAGE(2, type));
}

static Bytes output(Arena *arena, const char *name) {
    return MESSAGE(12, TEXT(1, name));
}

static Bytes unary(Arena *arena, const char *op_name, const char *from, const char *to) {
    return MESSAGE(1, TEXT(1, from), TEXT(2, to), TEXT(4, op_name));
}

// The first attribute has no type, as in the oldest files.
static Bytes branch(Arena *arena, const char *to, Bytes then_graph, Bytes else_graph) {
    Bytes then_attribute = MESSAGE(5, TEXT(1, "then_branch"), MESSAGE(6, then_graph));
    Bytes else_attribute = MESSAGE(5, TEXT(1, "else_branch"), MESSAGE(6, else_graph), INT(20, 5));
    return MESSAGE(1, TEXT(1, "flag"), TEXT(2, to), TEXT(4, "If"), then_attribute, else_attribute);
}

static Bytes tensor_type(Arena *arena, DType dtype, Bytes dims) {
    return MESSAGE(1, INT(1, dtype), MESSAGE(2, dims));
}

static Bytes scalar_input(Arena *arena, const char *name) {
    return input(arena, name, tensor_type(arena, RABBET_FLOAT32, (Bytes){(const uint8_t *)"", 0}));
}

static Bytes model_file(Arena *arena, Bytes graph) {
    Bytes opset = MESSAGE(8, TEXT(1, "ai.onnx"), INT(2, 17));
    return JOIN(INT(1, 8), MESSAGE(7, graph), opset);
}

static Error *read_model(Arena *arena, ModelFile file, Model *out_model) {
    *out_model = (Model){arena};
    TRY(format_detect(file.bytes, &out_model->format));
    TRY(out_model->format->read(out_model, &file));
    return graph_verify(out_model->graph);
}

static Model read_graph(Arena *arena, Bytes graph) {
    Model model;
    assert_succeeds(read_model(arena, (ModelFile){model_file(arena, graph)}, &model));
    return model;
}

static const Graph *lower_model(Arena *arena, const Model *model) {
    Graph *core = graph_create(arena);
    assert_succeeds(onnx_format.lower(model, core));
    assert_succeeds(graph_verify(core));
    return core;
}

static const char *names(Arena *arena, Value *const *values, int count) {
    const char *list = "";
    for (int i = 0; i < count; i++)
        list = arena_format(arena, "%s%s;", list, values[i] ? values[i]->name : "");
    return list;
}

// ---- Tests ----

ARENA_TEST(captures_from_any_depth_are_inputs_of_every_region) {
    Bytes inner =
        JOIN(branch(arena, "chosen", output(arena, "late"), output(arena, "b")), output(arena, "chosen"));
    Bytes shadowing = JOIN(unary(arena, "Neg", "a", "b"), output(arena, "b"));
    Model model =
        read_graph(arena, JOIN(branch(arena, "y", inner, shadowing), unary(arena, "Abs", "a", "late"),
                               scalar_input(arena, "flag"), scalar_input(arena, "a"),
                               scalar_input(arena, "b"), output(arena, "y")));
    const Node *outer = model.graph->last;
    assert_string_equal(model.graph->first->op_name, "Abs");
    assert_string_equal(names(arena, outer->inputs, outer->input_count), "flag;late;b;flag;a;");
    assert_int_equal(outer->capture_count, 4);
    for (int i = 0; i < 2; i++) {
        const ValueVector *inputs = &outer->regions.items[i]->inputs;
        assert_string_equal(names(arena, inputs->items, inputs->count), "late;b;flag;a;");
    }
    const Node *nested = outer->regions.items[0]->first;
    assert_string_equal(names(arena, nested->inputs, nested->input_count), "flag;late;b;");
    assert_true(node_is(outer->regions.items[1]->outputs.items[0].value->producer, "Neg"));
    assert_int_equal(attribute_find(node_attributes(outer), "else_branch")->integer, 1);
}

static Error *read_nested(Arena *arena, int depth) {
    Bytes graph = output(arena, "flag");
    for (int level = 0; level < depth; level++)
        graph = JOIN(branch(arena, "y", graph, output(arena, "flag")), output(arena, "y"));
    Model model;
    return read_model(arena, (ModelFile){model_file(arena, JOIN(graph, scalar_input(arena, "flag")))},
                      &model);
}

ARENA_TEST(nesting_is_limited) {
    assert_succeeds(read_nested(arena, MAX_REGION_DEPTH));
    assert_fails(read_nested(arena, MAX_REGION_DEPTH + 1), RABBET_UNSUPPORTED, "nested");
}

ARENA_TEST(declared_types_are_read_and_open_dimensions_are_told_apart_in_the_core) {
    Bytes named = MESSAGE(1, TEXT(2, "n"));
    Bytes dims = JOIN(named, named, MESSAGE(1, INT(1, -1)), TEXT(1, ""), MESSAGE(1, INT(1, 3)));
    Bytes type = tensor_type(arena, RABBET_INT32, dims);
    Bytes list_type = MESSAGE(9, MESSAGE(1, MESSAGE(4, MESSAGE(1, type))));
    Bytes wrong = MESSAGE(12, TEXT(1, "y"), MESSAGE(2, tensor_type(arena, RABBET_INT32, named)));
    Model model = read_graph(arena, JOIN(input(arena, "x", type), input(arena, "list", list_type),
                                         unary(arena, "Identity", "x", "y"), wrong));
    Dim n = graph_symbol(model.graph, "n");
    assert_memory_equal(value_shape(model.graph->inputs.items[0])->dims,
                        ((Dim[]){n, n, DIM_UNKNOWN, DIM_UNKNOWN, 3}), 5 * sizeof(Dim));
    assert_int_equal(model.graph->inputs.items[1]->tensor.dtype, RABBET_LIST);
    assert_int_equal(model.graph->inputs.items[1]->tensor.item_dtype, RABBET_INT32);
    assert_int_equal(value_rank(model.graph->outputs.items[0].value), 1);

    const Graph *core = lower_model(arena, &model);
    const Shape *shape = value_shape(core->inputs.items[0]);
    assert_true(shape->dims[0] != shape->dims[1] && dim_is_symbol(shape->dims[2]));
    assert_string_equal(graph_symbol_name(core, shape->dims[1]), "n");
    assert_true(shape_same(shape, value_shape(core->outputs.items[0].value)));
    assert_string_equal(core->outputs.items[0].value->name, "y");
}

ARENA_TEST(an_unknown_op_is_kept_and_is_not_lowered_when_dead) {
    Bytes binary = MESSAGE(5, TEXT(1, "blob"), MESSAGE(4, INT(1, 0)), INT(20, 3));
    Bytes node = MESSAGE(1, TEXT(1, ""), TEXT(1, "x"), TEXT(2, ""), TEXT(2, "z"), TEXT(4, "Identity"), binary,
                         TEXT(7, "vendor"));
    Model model = read_graph(arena, JOIN(node, scalar_input(arena, "x"), output(arena, "x")));
    const Node *unknown = model.graph->first;
    assert_string_equal(unknown->domain, "vendor");
    assert_string_equal(names(arena, unknown->inputs, unknown->input_count), ";x;");
    assert_string_equal(names(arena, unknown->outputs, unknown->output_count), ";z;");
    assert_int_equal(unknown->attributes.items[0].kind, ATTRIBUTE_OPAQUE);
    assert_non_null(unknown->attributes.items[0].record);
    assert_false(onnx_format.supports(&model, unknown));
    assert_null(lower_model(arena, &model)->first);
}

static Bytes weight(Arena *arena, const char *name, int data_field, int count) {
    Bytes data = {ARENA_ARRAY(arena, uint8_t, count * sizeof(float)), count * sizeof(float)};
    return JOIN(INT(1, count), INT(2, RABBET_FLOAT32), TEXT(8, name), MESSAGE(data_field, data));
}

ARENA_TEST(weights_stay_in_the_mapped_file) {
    enum { FLOAT_DATA = 4, RAW_DATA = 9, COUNT = 4096 };
    Bytes raw = MESSAGE(5, weight(arena, "raw", RAW_DATA, COUNT));
    Bytes typed = MESSAGE(5, weight(arena, "typed", FLOAT_DATA, COUNT));
    Bytes bytes = model_file(arena, JOIN(raw, typed, output(arena, "raw"), output(arena, "typed")));
    char path[] = P_tmpdir "/onnx_read_test_XXXXXX";
    int descriptor = mkstemp(path);
    assert_int_equal(write(descriptor, bytes.data, bytes.size), bytes.size);
    close(descriptor);
    ModelFile file = {.path = path};
    assert_succeeds(file_map(arena, path, &file.bytes));
    unlink(path);

    Model model;
    assert_succeeds(read_model(arena, file, &model));
    const Graph *core = lower_model(arena, &model);
    for (int i = 0; i < 2; i++) {
        const Tensor *tensor = &core->outputs.items[i].value->tensor;
        assert_true(tensor->is_mapped);
        assert_in_range((const uint8_t *)tensor->data - file.bytes.data, 1, bytes.size);
    }
    assert_succeeds(read_model(arena, (ModelFile){bytes}, &model));
    assert_false(model.graph->constants.items[0]->tensor.is_mapped);
}

ARENA_TEST(a_lone_tensor_is_aligned) {
    Tensor tensor;
    Bytes bytes = JOIN(INT(1, 2), INT(2, RABBET_INT16), TEXT(9, "\1\2\3\4"));
    assert_succeeds(onnx_read_tensor(arena, bytes, &tensor));
    assert_int_equal((uintptr_t)tensor.data % BUFFER_ALIGNMENT, 0);
    assert_true(shape_same(&tensor.shape, &SHAPE(2)) && tensor_int(&tensor, 1) == 0x403);
    bytes.size--;
    assert_fails(onnx_read_tensor(arena, bytes, &tensor), RABBET_INVALID, "truncated");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(captures_from_any_depth_are_inputs_of_every_region),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(declared_types_are_read_and_open_dimensions_are_told_apart_in_the_core),
        cmocka_unit_test(an_unknown_op_is_kept_and_is_not_lowered_when_dead),
        cmocka_unit_test(weights_stay_in_the_mapped_file),
        cmocka_unit_test(a_lone_tensor_is_aligned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
