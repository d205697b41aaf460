// Moves Transposes across the ops that do not mind the order of axes, so that they meet and cancel.
//
// Such ops form islands, joined by the values that they share. An island is reordered as a whole, and only if
// the Transposes on its shore then move no more elements than before. So the graph never gets worse, and a
// residual connection needs no special care.
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/reorder.h"

enum {
    MAX_CANDIDATES = 4,
    ASSUMED_OPEN_DIM = 32,
};

typedef struct Member {
    Node *node; // NULL unless it is in an island
    Reordering reordering;
    struct Member *leader; // towards the one that stands for the island
    struct Member *next;   // in the graph's order
    struct Member *first;  // of a leader
} Member;

typedef struct Islands {
    Member *members; // by node
    int count;
} Islands;

static Member *leader_of(Member *member) {
    while (member->leader != member) {
        member->leader = member->leader->leader;
        member = member->leader;
    }
    return member;
}

// Notes that the member reads or writes the value, and joins it to the others that do.
static void touch(Member **touched_by, Member *member, const Value *value) {
    if (!value || value_is_constant(value) || value_rank(value) != member->reordering.rank)
        return;
    if (touched_by[value->index])
        leader_of(member)->leader = leader_of(touched_by[value->index]);
    touched_by[value->index] = member;
}

static Islands find_islands(Graph *graph, Arena *scratch, bool (*admits)(const Node *node)) {
    Islands islands = {ARENA_ARRAY(scratch, Member, graph->node_count), graph->node_count};
    Member **touched_by = ARENA_ARRAY(scratch, Member *, graph->value_count);
    FOR_EACH_NODE (node, graph) {
        Member *member = &islands.members[node->index];
        if (!admits(node) || !node_can_reorder(node, &member->reordering))
            continue;
        member->node = node;
        member->leader = member;
        for (int slot = 0; slot < member->reordering.data_count; slot++)
            touch(touched_by, member, node->inputs[slot]);
        for (int port = 0; port < node->output_count; port++)
            touch(touched_by, member, node->outputs[port]);
    }
    FOR_EACH_NODE_BACKWARDS (node, graph) {
        Member *member = &islands.members[node->index];
        if (member->node) {
            member->next = leader_of(member)->first;
            leader_of(member)->first = member;
        }
    }
    return islands;
}

// One island, and an order that it might be given.
typedef struct Proposal {
    const Islands *islands;
    const Member *leader;
    Permutation order;
    bool sinks; // it cancels a Transpose before the island, and not only ones after it
} Proposal;

static Member *member_of(const Proposal *proposal, const Node *node) {
    if (!node || node->index >= proposal->islands->count)
        return NULL;
    Member *member = &proposal->islands->members[node->index];
    return member->node && leader_of(member) == proposal->leader ? member : NULL;
}

static bool is_inside(const Proposal *proposal, const Use *use) {
    const Member *member = member_of(proposal, use->node);
    return member && use->slot < member->reordering.data_count;
}

// A Shape can be read on either side of a Transpose.
static bool needs_old_order(const Proposal *proposal, const Use *use) {
    return !is_inside(proposal, use) && !node_is(use->node, "Shape");
}

static double estimated_count(const Shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= dim_is_known(shape->dims[axis]) ? (double)shape->dims[axis] : ASSUMED_OPEN_DIM;
    return count;
}

static double transpose_cost(const Shape *operand, const Permutation *order) {
    if (permutation_is_identity(order))
        return 0;
    return permutation_keeps_elements(order, operand) ? 1 : estimated_count(operand);
}

static double broadcast_input_cost(const Proposal *proposal, const Value *input) {
    Shape shape = {.rank = proposal->order.rank};
    for (int back = 1; back <= shape.rank; back++)
        shape.dims[shape.rank - back] = back <= value_rank(input) ? shape_dim(value_shape(input), -back) : 1;
    return shape_count(&shape) == 1 ? 0 : transpose_cost(&shape, &proposal->order);
}

// What bringing a value into the island would add. It is counted at the first of its uses there.
static double input_cost(const Proposal *proposal, const Node *node, int slot) {
    const Value *input = node->inputs[slot];
    if (!input || value_is_constant(input))
        return 0;
    if (value_rank(input) < proposal->order.rank)
        return broadcast_input_cost(proposal, input);
    const Use *first = input->uses;
    while (!is_inside(proposal, first))
        first = first->next;
    if (first != &node->input_uses[slot] || member_of(proposal, input->producer))
        return 0;
    Permutation earlier;
    if (!match_transpose(input, &earlier))
        return transpose_cost(value_shape(input), &proposal->order);
    Permutation undo = permutation_inverse(&earlier);
    Shape source = permutation_apply(&undo, value_shape(input));
    Permutation whole = permutation_then(&earlier, &proposal->order);
    bool stays = false;
    for (const Use *use = input->uses; use; use = use->next)
        stays |= needs_old_order(proposal, use);
    return transpose_cost(&source, &whole) - (stays ? 0 : transpose_cost(&source, &earlier));
}

static double output_cost(const Proposal *proposal, const Value *output, unsigned dropped) {
    Permutation order = permutation_without(&proposal->order, dropped);
    Permutation back = permutation_inverse(&order);
    Shape reordered = permutation_apply(&order, value_shape(output));
    double cost = 0;
    bool is_restored = false;
    for (const Use *use = output->uses; use; use = use->next) {
        Permutation later;
        if (node_is(use->node, "Transpose") && match_transpose(use->node->outputs[0], &later)) {
            Permutation whole = permutation_then(&back, &later);
            cost += transpose_cost(&reordered, &whole) - transpose_cost(value_shape(output), &later);
        } else {
            is_restored |= dropped || needs_old_order(proposal, use);
        }
    }
    return cost + (is_restored ? transpose_cost(&reordered, &back) : 0);
}

// Softmax is fast only along the last axis, and along another is counted as a Transpose and a half.
static double softmax_cost(const Proposal *proposal, const Node *node) {
    int last = proposal->order.rank - 1;
    int axis = axis_from_front(node_int(node, "axis"), proposal->order.rank);
    int change = (axis == last) - (axis == proposal->order.axes[last]);
    return 1.5 * change * estimated_count(value_shape(node->inputs[0]));
}

static double added_cost(const Proposal *proposal) {
    double cost = 0;
    for (const Member *member = proposal->leader->first; member; member = member->next) {
        const Node *node = member->node;
        for (int slot = 0; slot < member->reordering.data_count; slot++)
            cost += input_cost(proposal, node, slot);
        for (int port = 0; port < node->output_count; port++)
            cost += output_cost(proposal, node->outputs[port], member->reordering.dropped);
        if (node_is(node, "Softmax") || node_is(node, "LogSoftmax"))
            cost += softmax_cost(proposal, node);
    }
    return cost;
}

typedef struct Candidates {
    Proposal items[MAX_CANDIDATES];
    int count;
} Candidates;

static void propose(Candidates *candidates, Proposal proposal) {
    if (proposal.order.rank != proposal.leader->reordering.rank || permutation_is_identity(&proposal.order))
        return;
    for (int i = 0; i < candidates->count; i++) {
        if (permutation_equal(&candidates->items[i].order, &proposal.order)) {
            candidates->items[i].sinks |= proposal.sinks;
            return;
        }
    }
    if (candidates->count < MAX_CANDIDATES)
        candidates->items[candidates->count++] = proposal;
}

// The orders that would cancel a Transpose next to this member.
static void propose_around(Candidates *candidates, const Islands *islands, Member *member) {
    const Node *node = member->node;
    Permutation order;
    for (int slot = 0; slot < member->reordering.data_count; slot++) {
        if (match_transpose(node->inputs[slot], &order))
            propose(candidates, (Proposal){islands, leader_of(member), permutation_inverse(&order), true});
    }
    for (int port = 0; port < node->output_count; port++) {
        for (const Use *use = node->outputs[port]->uses; use; use = use->next) {
            if (node_is(use->node, "Transpose") && match_transpose(use->node->outputs[0], &order))
                propose(candidates, (Proposal){islands, leader_of(member), order, false});
        }
    }
}

static bool reorder_island(const Islands *islands, const Member *leader) {
    Candidates candidates = {0};
    for (Member *member = leader->first; member; member = member->next) {
        if (member->node->is_removed)
            return false;
        propose_around(&candidates, islands, member);
    }
    const Proposal *best = NULL;
    double least = 0;
    for (int i = 0; i < candidates.count; i++) {
        // At equal cost Transposes go down, which leaves an activation next to its convolution.
        double cost = added_cost(&candidates.items[i]) - (candidates.items[i].sinks ? 0.5 : 0);
        if (cost < least) {
            least = cost;
            best = &candidates.items[i];
        }
    }
    for (const Member *member = leader->first; member && best; member = member->next) {
        if (!member->node->is_removed)
            node_reorder(member->node, &best->order);
    }
    return best != NULL;
}

static bool reorder_islands(Graph *graph, bool (*admits)(const Node *node)) {
    Arena *scratch = arena_child(graph->arena);
    Islands islands = find_islands(graph, scratch, admits);
    bool has_changed = false;
    for (int i = 0; i < islands.count; i++) {
        if (islands.members[i].first)
            has_changed |= reorder_island(&islands, &islands.members[i]);
    }
    arena_destroy(scratch);
    return has_changed;
}

static bool is_any(const Node *node) {
    (void)node;
    return true;
}

static bool is_elementwise(const Node *node) {
    return op_has(node->op, OP_ELEMENTWISE);
}

// Where no whole island is worth reordering, a part of one may be.
bool sink_transposes(Graph *graph, const PassOptions *options) {
    (void)options;
    return reorder_islands(graph, is_any) || reorder_islands(graph, is_elementwise);
}
