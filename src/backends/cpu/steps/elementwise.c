// Elementwise nodes on float32 and bool, gathered into chains. A chain may branch and join, as x * sigmoid(x)
// does, but only its last node's result is read outside it. Conversions from and to bytes at its ends are
// part of it.
#include "backends/cpu/chain.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"
#include "ops/weights.h"

// ---- One node ----

static const struct {
    const char *op_name;
    Formula formula;
    double exponent;
} formulas[] = {
    {"Add", FORMULA_ADD},
    {"Sub", FORMULA_SUBTRACT},
    {"Mul", FORMULA_MULTIPLY},
    {"Div", FORMULA_DIVIDE},
    {"Min", FORMULA_MIN},
    {"Max", FORMULA_MAX},
    {"PRelu", FORMULA_PRELU},
    {"Where", FORMULA_SELECT},
    {"Less", FORMULA_LESS},
    {"LessOrEqual", FORMULA_LESS_EQUAL},
    {"Greater", FORMULA_GREATER},
    {"GreaterOrEqual", FORMULA_GREATER_EQUAL},
    {"Equal", FORMULA_EQUAL},
    {"And", FORMULA_MULTIPLY},
    {"Or", FORMULA_MAX},
    {"Not", FORMULA_NOT},
    {"Log", FORMULA_LOG},
    {"Neg", FORMULA_NEGATE},
    {"Abs", FORMULA_ABS},
    {"Floor", FORMULA_FLOOR},
    {"Ceil", FORMULA_CEIL},
    {"Round", FORMULA_ROUND},
    {"Reciprocal", FORMULA_RECIPROCAL},
    {"Sqrt", FORMULA_SQRT},
    {"Exp", FORMULA_EXP},
    {"Erf", FORMULA_ERF},
    {"Softsign", FORMULA_SOFTSIGN},
    {"Pow", FORMULA_SQUARE, 2},
    {"Pow", FORMULA_CUBE, 3},
    {"Pow", FORMULA_FOURTH_POWER, 4},
    {"Pow", FORMULA_RECIPROCAL, -1},
    {"Pow", FORMULA_HALF_POWER, 0.5},
    {"Pow", FORMULA_MINUS_HALF_POWER, -0.5},
};

#define LIST_ARITY(formula, arity) arity,
static const int arities[] = {FORMULAS(LIST_ARITY)};

static bool has_exponent(const Node *node, double exponent) {
    const Value *value = node->inputs[1];
    return value_is_constant(value) && tensor_count(&value->tensor) == 1 &&
           tensor_float(&value->tensor, 0) == exponent;
}

// The link's operands are the node's first inputs.
static bool link_of_node(const Node *node, Link *out_link) {
    const DTypeSet chained = DTYPE(FLOAT32) | DTYPE(BOOL);
    if (!node_input(node, 0) || node->output_count != 1 || !dtype_in(node->outputs[0]->tensor.dtype, chained))
        return false;
    DType dtype = node->inputs[0]->tensor.dtype;
    *out_link = (Link){.formula = FORMULA_SAME_BITS, .arity = 2};
    if (!dtype_in(dtype, chained))
        return dtype == RABBET_INT32 && node_is(node, "Equal");
    *out_link = (Link){.is_activation = true, .arity = 1};
    if (node_is(node, "Cast"))
        return dtype == RABBET_BOOL;
    if (activation_of_node(node, &out_link->activation))
        return true;
    for (int i = 0; i < COUNT_OF(formulas); i++) {
        if (node_is(node, formulas[i].op_name) &&
            (formulas[i].exponent == 0 || has_exponent(node, formulas[i].exponent))) {
            *out_link = (Link){.formula = formulas[i].formula, .arity = arities[formulas[i].formula]};
            return true;
        }
    }
    return false;
}

static bool supports(const Node *node, const char **out_reason) {
    (void)out_reason;
    return link_of_node(node, &(Link){0});
}

// ---- Gathering ----

// Nodes with producers before readers.
typedef struct Group {
    const Node *nodes[CHAIN_MAX_LINKS];
    int count;
} Group;

static int place_in_group(const Group *group, const Node *node) {
    for (int i = 0; i < group->count; i++) {
        if (group->nodes[i] == node)
            return i;
    }
    return -1;
}

static bool is_read_only_by(const Group *group, const Value *value) {
    for (const Use *use = value->uses; use; use = use->next) {
        if (place_in_group(group, use->node) < 0)
            return false;
    }
    return true;
}

static bool has_one_result(const Group *group) {
    for (int i = 0; i + 1 < group->count; i++) {
        const Value *value = group->nodes[i]->outputs[0];
        if (!value->uses || !is_read_only_by(group, value))
            return false;
    }
    return true;
}

// Whether the reader is likely to repeat the value's elements. Fused, each would be computed many times.
static bool is_broadcast(const Value *value, const Node *reader) {
    const Shape *whole = value_shape(reader->outputs[0]);
    for (int back = 1; back <= whole->rank; back++) {
        Dim dim = back <= value_rank(value) ? shape_dim(value_shape(value), -back) : 1;
        if (dim == 1 && shape_dim(whole, -back) != 1)
            return true;
    }
    return false;
}

// At most: one that is read twice is counted twice.
static int count_inputs(const Group *group) {
    int count = 0;
    for (int i = 0; i < group->count; i++) {
        const Node *node = group->nodes[i];
        for (int slot = 0; slot < node->input_count; slot++)
            count += node->inputs[slot] && place_in_group(group, node->inputs[slot]->producer) < 0;
    }
    return count;
}

static bool insert(const Compiler *compiler, Group *group, int place, const Node *node) {
    if (group->count == CHAIN_MAX_LINKS || count_inputs(group) + FORMULA_MAX_OPERANDS > CHAIN_MAX_INPUTS)
        return false;
    if (!compile_can_claim(compiler, node) || !supports(node, NULL))
        return false;
    memmove(group->nodes + place + 1, group->nodes + place, (group->count - place) * sizeof(Node *));
    group->nodes[place] = node;
    group->count++;
    return true;
}

// Adds a node if it reads the group's values, and repeats none of them.
static bool append(const Compiler *compiler, Group *group, const Node *node) {
    bool reads_group = false;
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (!input || place_in_group(group, input->producer) < 0)
            continue;
        if (is_broadcast(input, node))
            return false;
        reads_group = true;
    }
    return reads_group && insert(compiler, group, group->count, node);
}

// Adds the reader of the group's result, or if it has several, the nodes up to where their branches join.
static bool extend(const Compiler *compiler, Group *group) {
    enum { SEARCHED_NODES = 32 };
    const Node *node = group->nodes[group->count - 1];
    const Node *follower = compile_follower(compiler, node->outputs[0]);
    if (follower)
        return append(compiler, group, follower);
    Group trial = *group;
    for (int i = 0; i < SEARCHED_NODES && (node = node->next); i++) {
        if (!node->is_removed && append(compiler, &trial, node) && has_one_result(&trial)) {
            *group = trial;
            return true;
        }
    }
    return false;
}

// Adds a node whose result only the one at `place` reads.
static bool add_tributary(const Compiler *compiler, Group *group, int place) {
    const Node *node = group->nodes[place];
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (input && place_in_group(group, input->producer) < 0 && compile_is_private(compiler, input) &&
            !is_broadcast(input, node) && insert(compiler, group, place, input->producer))
            return true;
    }
    return false;
}

static Group gather(const Compiler *compiler, const Node *first) {
    Group group = {{first}, 1};
    while (extend(compiler, &group))
        continue;
    for (int place = 0; place < group.count;)
        place += !add_tributary(compiler, &group, place);
    return group;
}

// ---- Giving out the slots ----

static int input_slot(Compiler *compiler, Chain *chain, const Value *value) {
    QuantizedInput quantized = {0};
    if (!value_is_weights(value) && quantized_input_is_at_hand(compiler, value)) {
        quantized = quantized_input_take(compiler, value);
    } else {
        for (int i = 0; i < chain->input_count; i++) {
            if (chain->inputs[i] == value)
                return i;
        }
    }
    chain->quantized[chain->input_count] = quantized;
    chain->inputs[chain->input_count] = quantized.integers ? quantized.integers : value;
    return chain->input_count++;
}

// A result takes the slot of an operand that no later link reads, so that few are in the cache at once.
static void link_results(const Group *group, Chain *chain) {
    chain->slot_count = chain->input_count;
    for (int i = 0; i < group->count; i++) {
        Link *link = &chain->links[i];
        Group so_far = *group;
        so_far.count = i + 1;
        link->result = chain->slot_count;
        for (int slot = 0; slot < link->arity; slot++) {
            const Value *operand = group->nodes[i]->inputs[slot];
            int place = place_in_group(group, operand->producer);
            if (place >= 0)
                link->operands[slot] = chain->links[place].result;
            if (place >= 0 && is_read_only_by(&so_far, operand))
                link->result = link->operands[slot];
        }
        chain->slot_count += link->result == chain->slot_count;
    }
}

static const void *compile(Compiler *compiler, const Node *first) {
    Group group = gather(compiler, first);
    Chain *chain = ARENA_NEW(compiler->arena, Chain);
    chain->link_count = group.count;
    chain->output = group.nodes[group.count - 1]->outputs[0];
    for (int i = 0; i < group.count; i++) {
        const Node *node = group.nodes[i];
        Link *link = &chain->links[i];
        if (node != first)
            compile_claim(compiler, node);
        link_of_node(node, link);
        for (int slot = 0; slot < link->arity; slot++) {
            if (place_in_group(&group, node->inputs[slot]->producer) < 0)
                link->operands[slot] = input_slot(compiler, chain, node->inputs[slot]);
        }
    }
    link_results(&group, chain);
    if (quantized_output_is_at_hand(compiler, chain->output)) {
        QuantizedOutput output = quantized_output_take(compiler, chain->output);
        chain->output = output.value;
        chain->scale = output.scale;
        chain->rounder = output.rounder;
    }
    return chain;
}

static void plan(Planner *planner, const void *compiled) {
    chain_plan(planner, compiled);
}

const StepKind elementwise_step = {supports, compile, plan};
