// Ops that run other subgraphs.
#include "formats/lowering/control_flow.h"

#include "formats/lowering/regions.h"
#include "formats/tflite/lower/families.h"
#include "ops/control_flow.h"

static Error *lower_if(Lowering *lowering) {
    const Graph *branches[2];
    TRY(lowering_take_graph(lowering, "then_subgraph_index", &branches[IF_THEN]));
    TRY(lowering_take_graph(lowering, "else_subgraph_index", &branches[IF_ELSE]));
    ValueList operands = lowering_operands(lowering);
    REQUIRE(operands.count > 0 && operands.items[0], "it has no condition");
    return lower_branching(lowering, operands.items[0], branches,
                           values_between(operands, 1, operands.count));
}

static Error *lower_tflite_while(Lowering *lowering) {
    const Graph *condition = NULL;
    const Graph *body = NULL;
    TRY(lowering_take_graph(lowering, "cond_subgraph_index", &condition));
    TRY(lowering_take_graph(lowering, "body_subgraph_index", &body));
    return lower_while(lowering, condition, body);
}

static Error *lower_inline(Lowering *lowering) {
    const Graph *callee = NULL;
    const char *option = node_is(lowering->node, "CALL") ? "subgraph" : "decomposition_subgraph_index";
    TRY(lowering_take_graph(lowering, option, &callee));
    return lower_body(lowering->scope, callee, lowering->builder->graph, lowering_operands(lowering),
                      lowering->output_count, lowering->outputs);
}

static const TfliteRule rules[] = {
    {"CALL", lower_inline, .operands = AS_STORED, .takes_complex = true},
    {"IF", lower_if, .operands = AS_STORED, .takes_complex = true},
    {"STABLEHLO_COMPOSITE", lower_inline, .operands = AS_STORED, .takes_complex = true},
    {"WHILE", lower_tflite_while, .operands = AS_STORED, .takes_complex = true},
};

const TfliteFamily tflite_control_flow_lowerings = {"", rules, COUNT_OF(rules)};
