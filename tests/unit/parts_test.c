// The rules that TensorFlow graphs need, on graphs of that dialect: constants as nodes, and control edges.
#include "partition/parts.h"

#include "graph/cut.h"
#include "graph/selection.h"
#include "graph/verify.h"
#include "support/testing.h"

static Nature nature_of(const Node *node) {
    return node_is(node, "Const")      ? NATURE_CONSTANT
           : node_is(node, "Identity") ? NATURE_FREE
                                       : NATURE_ORDINARY;
}

// Each line is a name, an op and the inputs, with ^ before a control input. The last is the output.
static Graph *read_lines(Arena *arena, const char *text) {
    Graph *graph = graph_create(arena);
    Map values = {0};
    map_put(arena, &values, "input", graph_add_input(graph, "input", &(Tensor){RABBET_FLOAT32}));
    char *lines = NULL;
    for (char *line = strtok_r(arena_string(arena, text), ";", &lines); line;
         line = strtok_r(NULL, ";", &lines)) {
        char *words = NULL;
        const char *name = strtok_r(line, " ", &words);
        Node *node = graph_add_node(graph, NULL, strtok_r(NULL, " ", &words), (ValueList){0}, 1);
        ValueVector inputs = {0};
        for (const char *word = NULL; (word = strtok_r(NULL, " ", &words));) {
            Value *value = map_get(&values, word + (*word == '^'));
            if (*word == '^')
                VECTOR_PUSH(arena, &node->control_inputs, value->producer);
            else
                VECTOR_PUSH(arena, &inputs, value);
        }
        node_set_inputs(node, (ValueList){inputs.items, inputs.count});
        node_set_output(node, 0, graph_add_value(graph, name));
        map_put(arena, &values, name, node->outputs[0]);
    }
    graph_set_outputs(graph, VALUES(graph->last->outputs[0]));
    return graph;
}

static bool takes(const void *selection, const Node *node, const char **out_reason) {
    *out_reason = selection_judge(selection, nature_of, node).reason;
    return !*out_reason;
}

typedef struct Engines {
    Graph *graph;
    VECTOR(Part) parts;
} Engines;

static Engines find_engines(Arena *arena, const char *text, int max_segments) {
    Engines engines = {read_lines(arena, text)};
    Selection selection = {0};
    selection_add(arena, &selection, (SelectionRule){RABBET_MATCH_OP, "Sin", NO_ENGINE});
    selection_add(arena, &selection, (SelectionRule){RABBET_MATCH_OP, "sq*ze", NO_ENGINE});
    NodeVector nodes = {0};
    FOR_EACH_NODE (node, engines.graph)
        VECTOR_PUSH(arena, &nodes, node);
    Partition *partition = partition_create(arena, &nodes, nature_of);
    partition_claim(partition, &(Claim){&selection, takes, 2, max_segments});
    PieceVector pieces = partition_pieces(partition);
    Part *parts =
        parts_find(arena, engines.graph, &pieces, nature_of, graph_find_needed(engines.graph, arena));
    for (int i = 0; i < pieces.count; i++) {
        if (pieces.items[i]->owner)
            VECTOR_PUSH(arena, &engines.parts, parts[i]);
    }
    return engines;
}

static const char *names_of(Arena *arena, const NodeVector *nodes) {
    const char *names = "";
    for (int i = 0; i < nodes->count; i++)
        names = arena_format(arena, "%s%s%s", names, i ? " " : "", node_label(nodes->items[i]));
    return names;
}

static void assert_engines(Arena *arena, const Engines *engines, const char *expected) {
    const char *found = "";
    for (int i = 0; i < engines->parts.count; i++)
        found = arena_format(arena, "%s[%s]", found, names_of(arena, &engines->parts.items[i].piece->nodes));
    assert_string_equal(found, expected);
}

#define FIRST_CHAIN "add AddV2 input c; mul Mul add add; add1 AddV2 mul mul;"

ARENA_TEST(a_constant_that_one_engine_reads_is_a_member) {
    Engines engines = find_engines(arena, "c Const;" FIRST_CHAIN "output Squeeze add1", 0);
    assert_engines(arena, &engines, "[c add mul add1]");
}

ARENA_TEST(a_shared_constant_is_copied_into_each_engine) {
    Engines engines = find_engines(arena,
                                   "c Const;" FIRST_CHAIN "incompatible Sin add1; add2 AddV2 incompatible c;"
                                   "mul1 Mul add2 add2; add3 AddV2 mul1 mul1; output Squeeze add3",
                                   0);
    assert_engines(arena, &engines, "[add mul add1][add2 mul1 add3]");
    const Tensor *types = ARENA_ARRAY(arena, Tensor, engines.graph->value_count);
    for (int i = 0; i < 2; i++) {
        const Graph *graph = part_extract(arena, engines.graph, &engines.parts.items[i], types);
        assert_succeeds(graph_verify(graph));
        assert_int_equal(graph->inputs.count, 1);
        assert_string_equal(node_label(graph->first), "c");
    }
}

ARENA_TEST(control_edges_move_to_the_engines_once_each) {
    Engines engines = find_engines(
        arena,
        "c1 Const; c2 Const; d1 Const; d2 Sin input; add AddV2 input c1 ^d1 ^d2; mul Mul add add ^d1 ^d2;"
        "add1 AddV2 mul mul ^d1 ^d2; incompatible Sin add1; add2 AddV2 incompatible c2 ^add ^d1 ^d2 ^mul;"
        "mul1 Mul add2 add2 ^add1 ^d1 ^d2 ^mul; add3 AddV2 mul1 mul1 ^add ^add1 ^d1 ^d2; output Squeeze add3",
        0);
    assert_engines(arena, &engines, "[c1 add mul add1][c2 add2 mul1 add3]");
    assert_string_equal(names_of(arena, &engines.parts.items[0].control_inputs), "d1 d2");
    assert_string_equal(names_of(arena, &engines.parts.items[1].control_inputs), "add d1 d2 mul add1");
}

static const char neighbours[] = "weights Const; conv Conv2D input weights; bias Const; mul Mul conv bias;"
                                 "incompatible Sin conv; sub Sub mul incompatible; output Squeeze sub";

ARENA_TEST(engines_stand_side_by_side_where_joining_would_close_a_cycle) {
    Engines engines = find_engines(arena, neighbours, 0);
    assert_engines(arena, &engines, "[weights conv][bias mul sub]");
}

ARENA_TEST(only_the_largest_engines_are_kept) {
    Engines engines = find_engines(arena, neighbours, 1);
    assert_engines(arena, &engines, "[bias mul sub]");
}

ARENA_TEST(free_nodes_do_not_count_towards_the_size) {
    Engines engines = find_engines(arena, "a Neg input; b Identity a; c Identity b", 0);
    assert_engines(arena, &engines, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_constant_that_one_engine_reads_is_a_member),
        cmocka_unit_test(a_shared_constant_is_copied_into_each_engine),
        cmocka_unit_test(control_edges_move_to_the_engines_once_each),
        cmocka_unit_test(engines_stand_side_by_side_where_joining_would_close_a_cycle),
        cmocka_unit_test(only_the_largest_engines_are_kept),
        cmocka_unit_test(free_nodes_do_not_count_towards_the_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
