// Elementwise nodes that lead from one tensor of bytes to another, as a lookup table: an activation, a change
// of scale, or a chain such as x * sigmoid(x). The portable kernels fill the table, so it gives what they do.
#include "backends/cpu/quantized.h"
#include "backends/cpu/steps/kinds.h"
#include "ops/weights.h"

enum { MOST_NODES = 24, MOST_INPUTS = 3, ENTRIES = 256 };

// Nodes with producers before readers. The first is the DequantizeLinear of the bytes.
typedef struct Nodes {
    const Node *nodes[MOST_NODES];
    int count;
} Nodes;

typedef struct Table {
    const Value *input;
    const Value *output;
    uint8_t entries[ENTRIES];
} Table;

typedef struct TableJob {
    const IntegerKernels *kernels;
    const uint8_t *entries;
    const uint8_t *from;
    uint8_t *to;
    int64_t count;
    int64_t tasks;
} TableJob;

// ---- Gathering ----

static bool supports(const Node *node, const char **out_reason) {
    return elementwise_step.supports(node, out_reason) || quantize_step.supports(node, out_reason);
}

static int place_of(const Nodes *chain, const Node *node) {
    for (int i = 0; i < chain->count; i++) {
        if (chain->nodes[i] == node)
            return i;
    }
    return -1;
}

static bool is_number(const Value *value) {
    return value_is_weights(value) && tensor_count(&value->tensor) == 1;
}

static bool can_join(const Nodes *chain, const Node *node) {
    const char *reason = NULL;
    if (chain->count == MOST_NODES || node->input_count > MOST_INPUTS || !supports(node, &reason))
        return false;
    int rank = node_has_scaling(node) ? MAX_RANK : MAX(value_rank(chain->nodes[0]->outputs[0]), 0);
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (input && place_of(chain, input->producer) < 0 && !(is_number(input) && value_rank(input) <= rank))
            return false;
    }
    return true;
}

// Whether it ends in bytes, and nothing else that it computes is needed outside it.
static bool is_closed(const Nodes *chain) {
    if (!dtype_in(chain->nodes[chain->count - 1]->outputs[0]->tensor.dtype, DTYPES_BYTE))
        return false;
    for (int i = 1; i + 1 < chain->count; i++) {
        const Value *value = chain->nodes[i]->outputs[0];
        for (const Use *use = value->uses; use; use = use->next) {
            if (place_of(chain, use->node) < 0)
                return false;
        }
    }
    return true;
}

static const Node *next_to_join(const Compiler *compiler, const Nodes *chain) {
    for (int i = chain->count - 1; i >= 1; i--) {
        for (const Use *use = chain->nodes[i]->outputs[0]->uses; use; use = use->next) {
            if (compile_can_claim(compiler, use->node) && place_of(chain, use->node) < 0 &&
                can_join(chain, use->node))
                return use->node;
        }
    }
    return NULL;
}

// The longest chain that begins at the node. It is empty if there is none.
static Nodes gather_chain(const Compiler *compiler, const Node *node) {
    Nodes closed = {0};
    const Value *input = is_number(node->inputs[0]) ? node_input(node, 1) : node->inputs[0];
    if (!quantized_input_is_at_hand(compiler, input) || is_number(input))
        return closed;
    Nodes chain = {{input->producer}, 1};
    for (node = can_join(&chain, node) ? node : NULL; node; node = next_to_join(compiler, &chain)) {
        chain.nodes[chain.count++] = node;
        if (is_closed(&chain))
            closed = chain;
    }
    return closed;
}

static bool pays(const Compiler *compiler, const Node *node) {
    return gather_chain(compiler, node).count > 0;
}

// ---- Filling ----

static Tensor read_number(Compiler *compiler, const Value *value) {
    Tensor number = tensor_create(compiler->scratch, value->tensor.dtype, SHAPE_SCALAR);
    memcpy(number.data, compile_read_weights(compiler, value)->data, tensor_bytes(&number));
    return number;
}

static void fill_table(Compiler *compiler, const Nodes *chain, Table *table) {
    Tensor bytes = {table->input->tensor.dtype, .shape = SHAPE(ENTRIES), .data = table->entries};
    for (int i = 0; i < ENTRIES; i++)
        table->entries[i] = (uint8_t)i;
    Tensor *results = ARENA_ARRAY(compiler->scratch, Tensor, chain->count);
    for (int i = 0; i < chain->count; i++) {
        const Node *node = chain->nodes[i];
        Tensor operands[MOST_INPUTS];
        const Tensor *inputs[MOST_INPUTS] = {0};
        for (int slot = 0; slot < node->input_count; slot++) {
            const Value *input = node->inputs[slot];
            if (!input)
                continue;
            int place = place_of(chain, input->producer);
            operands[slot] = input == table->input ? bytes
                             : place >= 0          ? results[place]
                                                   : read_number(compiler, input);
            inputs[slot] = &operands[slot];
        }
        Tensor *result = &results[i];
        *result = tensor_create(compiler->scratch, node->outputs[0]->tensor.dtype, SHAPE(ENTRIES));
        // Only the shape rule can fail, and the node has passed it.
        error_free(
            op_run(&(OpCall){node, inputs, node->input_count, &result, 1, .scratch = compiler->scratch}));
    }
    memcpy(table->entries, results[chain->count - 1].data, ENTRIES);
}

static const void *compile(Compiler *compiler, const Node *node) {
    Nodes chain = gather_chain(compiler, node);
    const Value *reals = chain.nodes[0]->outputs[0];
    for (int i = 1; i < chain.count; i++) {
        if (i > 1)
            compile_claim(compiler, chain.nodes[i]);
        for (int slot = 0; slot < chain.nodes[i]->input_count; slot++) {
            if (chain.nodes[i]->inputs[slot] == reals)
                compile_bypass(compiler, reals);
        }
    }
    Table *table = ARENA_NEW(compiler->arena, Table);
    *table = (Table){chain.nodes[0]->inputs[0], chain.nodes[chain.count - 1]->outputs[0]};
    fill_table(compiler, &chain, table);
    return table;
}

// ---- Running ----

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const TableJob *job = context;
    Range range = split_range(job->count, LINE_BYTES, job->tasks, task);
    job->kernels->look_up(job->entries, job->from + range.begin, job->to + range.begin,
                          range.end - range.begin);
}

static void plan(Planner *planner, const void *compiled) {
    const Table *table = compiled;
    TableJob *job = ARENA_NEW(planner->arena, TableJob);
    *job = (TableJob){planner->kernels->integer, table->entries,
                      .count = tensor_count(plan_tensor(planner, table->output))};
    job->tasks = split_tasks((double)job->count / 2, job->count, planner->threads);
    plan_read(planner, &job->from, table->input);
    plan_write(planner, &job->to, table->output);
    plan_offer_in_place(planner, table->output, table->input);
    plan_tasks(planner, "table", job->tasks, run, job);
}

const StepKind table_step = {supports, compile, plan, pays};
