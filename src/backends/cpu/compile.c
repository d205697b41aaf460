// Cuts a segment into steps, and puts them in order.
#include <assert.h>

#include "backends/cpu/engine.h"
#include "backends/cpu/steps/kinds.h"
#include "base/checksum.h"
#include "graph/constant.h"
#include "ops/weights.h"

#define LIST_STEP_KIND(kind) &(kind),
static const StepKind *const kinds[] = {STEP_KINDS(LIST_STEP_KIND)};

typedef enum Progress { WAITING, ON_STACK, ORDERED } Progress;

// A step while the engine is being compiled.
typedef struct Draft {
    Step *step;
    int nodes_passed;
    Progress progress;
} Draft;

// Packed weights that go to an engine file once the step has filled them.
typedef struct Keepsake {
    uint64_t key;
    Bytes packed;
} Keepsake;

// A hash of this folder's sources, which the build makes.
extern const char cpu_fingerprint[];

typedef struct Compilation {
    Compiler compiler; // first, so that the steps' pointer to it leads here
    Engine *engine;
    Arena *scratch;
    bool *is_member; // by node index
    Draft **owners;  // likewise
    bool *is_output; // by value index
    bool *is_copied; // likewise: a constant that has been packed or aligned
    int *bypasses;   // likewise
    Draft *current;
    VECTOR(Keepsake) keepsakes; // of the current step
    bool has_freed_weights;
} Compilation;

bool engine_supports(const Node *node, const char **out_reason) {
    *out_reason = "it has no tuned kernel";
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i]->supports(node, out_reason))
            return true;
    }
    return false;
}

bool compile_can_claim(const Compiler *compiler, const Node *node) {
    const Compilation *compilation = (const Compilation *)compiler;
    return node && compilation->is_member[node->index] && !compilation->owners[node->index];
}

bool compile_is_private(const Compiler *compiler, const Value *value) {
    return !((const Compilation *)compiler)->is_output[value->index] && value_sole_reader(value);
}

const Node *compile_follower(const Compiler *compiler, const Value *value) {
    const Node *reader = value_sole_reader(value);
    return compile_is_private(compiler, value) && compile_can_claim(compiler, reader) ? reader : NULL;
}

void compile_claim(Compiler *compiler, const Node *node) {
    Compilation *compilation = (Compilation *)compiler;
    assert(compile_can_claim(compiler, node));
    compilation->owners[node->index] = compilation->current;
    VECTOR_PUSH(compiler->arena, &compilation->current->step->nodes, node);
}

void compile_bypass(Compiler *compiler, const Value *value) {
    ((Compilation *)compiler)->bypasses[value->index]++;
    if (compile_is_private(compiler, value) && compile_can_claim(compiler, value->producer))
        compile_claim(compiler, value->producer);
}

static bool is_bypassed(const Compilation *compilation, const Node *node) {
    const Value *value = node->outputs[0];
    int bypasses = compilation->bypasses[value->index];
    if (bypasses == 0 || compilation->is_output[value->index])
        return false;
    for (const Use *use = value->uses; use; use = use->next)
        bypasses -= !op_has(use->node->op, OP_READS_SHAPE_ONLY);
    return bypasses == 0;
}

static void plan_nothing(Planner *planner, const void *compiled) {
    (void)planner;
    (void)compiled;
}

static const StepKind bypassed_step = {.plan = plan_nothing};

// The constants that weights consist of.
static ValueList constants_of(const Value *const *weights) {
    const Node *dequantize = match_quantized_weights(*weights);
    return dequantize ? node_inputs(dequantize) : (ValueList){(Value *const *)weights, 1};
}

static void tell_cache(PackCache *cache, const Value *weights, void (*tell)(PackCache *, const Tensor *)) {
    ValueList constants = constants_of(&weights);
    for (int i = 0; cache && i < constants.count; i++) {
        if (constants.items[i])
            tell(cache, &constants.items[i]->tensor);
    }
}

static bool hash_weights(const PackCache *cache, const Value *weights, uint64_t *key) {
    const Node *dequantize = match_quantized_weights(weights);
    for (int i = 0; dequantize && i < dequantize->attributes.count; i++) {
        const Attribute *attribute = &dequantize->attributes.items[i];
        if (attribute->kind == ATTRIBUTE_INT)
            *key = checksum(*key, &attribute->integer, sizeof attribute->integer);
    }
    ValueList constants = constants_of(&weights);
    for (int i = 0; i < constants.count; i++) {
        *key = checksum(*key, &i, sizeof i);
        if (constants.items[i] && !pack_cache_hash(cache, &constants.items[i]->tensor, key))
            return false;
    }
    return true;
}

static bool find_key(const Machine *machine, ValueList weights, const char *layout, uint64_t *out_key) {
    const char *texts[] = {cpu_fingerprint, machine->kernels->name, layout};
    *out_key = 0;
    for (int i = 0; i < COUNT_OF(texts); i++)
        *out_key = checksum(*out_key, texts[i], strlen(texts[i]));
    for (int i = 0; i < weights.count; i++) {
        if (!hash_weights(machine->cache, weights.items[i], out_key))
            return false;
    }
    return true;
}

static void claim_weights(Compiler *compiler, const Value *weights) {
    ((Compilation *)compiler)->is_copied[weights->index] = true;
    if (compile_is_private(compiler, weights) && compile_can_claim(compiler, weights->producer))
        compile_claim(compiler, weights->producer);
}

Packed compile_packed(Compiler *compiler, ValueList weights, size_t bytes, const char *layout) {
    Compilation *compilation = (Compilation *)compiler;
    PackCache *cache = compilation->engine->machine.cache;
    uint64_t key = 0;
    bool has_key = cache && find_key(&compilation->engine->machine, weights, layout, &key);
    const void *cached = has_key ? pack_cache_take(cache, key, bytes) : NULL;
    for (int i = 0; i < weights.count; i++) {
        if (!weights.items[i])
            continue;
        claim_weights(compiler, weights.items[i]);
        if (cached && compile_is_private(compiler, weights.items[i]))
            tell_cache(cache, weights.items[i], pack_cache_spare);
    }
    if (cached)
        return (Packed){(void *)cached, true};
    void *memory = arena_buffer(compiler->arena, bytes);
    // Padding is zeroed, so that building gives the same file every time.
    if (has_key && cache->keep)
        VECTOR_PUSH(compilation->scratch, &compilation->keepsakes,
                    (Keepsake){key, {memset(memory, 0, bytes), bytes}});
    return (Packed){memory, false};
}

const Tensor *compile_read_weights(Compiler *compiler, const Value *weights) {
    claim_weights(compiler, weights);
    tell_cache(((Compilation *)compiler)->engine->machine.cache, weights, pack_cache_need);
    return weights_read(weights, compiler->scratch);
}

void compile_release_weights(Compiler *compiler, const Value *weights) {
    ((Compilation *)compiler)->is_copied[weights->index] = true;
    ((Compilation *)compiler)->has_freed_weights |= constant_release((Value *)weights);
}

float *compile_floats(Compiler *compiler, const Value *weights, int64_t count) {
    const Tensor *tensor = compile_read_weights(compiler, weights);
    float *floats = arena_buffer(compiler->arena, count * sizeof(float));
    if (tensor_count(tensor) == count)
        return memcpy(floats, tensor->data, count * sizeof(float));
    for (int64_t i = 0; i < count; i++)
        memcpy(&floats[i], tensor->data, sizeof(float));
    return floats;
}

static void compile_step(Compilation *compilation, const StepKind *kind, const Node *node) {
    Step *step = ARENA_NEW(compilation->engine->arena, Step);
    compilation->current = ARENA_NEW(compilation->scratch, Draft);
    compilation->current->step = step;
    compile_claim(&compilation->compiler, node);
    step->kind = kind;
    step->compiled = kind->compile ? kind->compile(&compilation->compiler, node) : node;
    const PackCache *cache = compilation->engine->machine.cache;
    for (int i = 0; i < compilation->keepsakes.count; i++)
        cache->keep(cache->keeper, compilation->keepsakes.items[i].key,
                    compilation->keepsakes.items[i].packed);
    compilation->keepsakes.count = 0;
    arena_reset(compilation->compiler.scratch);
}

// Another step whose result this one reads, and that has no place in the order yet.
static Draft *unmet_need(const Compilation *compilation, const Draft *draft) {
    for (int i = 0; i < draft->step->nodes.count; i++) {
        const Node *node = draft->step->nodes.items[i];
        for (int slot = 0; slot < node->input_count; slot++) {
            const Node *producer = node->inputs[slot] ? node->inputs[slot]->producer : NULL;
            Draft *owner = producer ? compilation->owners[producer->index] : NULL;
            if (owner && owner != draft && owner->progress != ORDERED)
                return owner;
        }
    }
    return NULL;
}

// A step runs where its last node stood, or sooner if another needs it.
static Error *order_steps(Compilation *compilation) {
    Engine *engine = compilation->engine;
    Draft **stack = ARENA_ARRAY(compilation->scratch, Draft *, engine->segment.node_count);
    for (int i = 0; i < engine->segment.node_count; i++) {
        const Node *node = engine->segment.nodes[i];
        Draft *draft = compilation->owners[node->index];
        if (!draft)
            return node_error(node, error_internal("no step takes it"));
        if (++draft->nodes_passed < draft->step->nodes.count || draft->progress == ORDERED)
            continue;
        stack[0] = draft;
        for (int height = 1; height > 0;) {
            Draft *top = stack[height - 1];
            top->progress = ON_STACK;
            Draft *need = unmet_need(compilation, top);
            if (need && need->progress == ON_STACK)
                return node_error(node, error_internal("fusing it made a cycle"));
            if (need) {
                stack[height++] = need;
            } else {
                top->progress = ORDERED;
                VECTOR_PUSH(engine->arena, &engine->steps, top->step);
                height--;
            }
        }
    }
    return NULL;
}

// These ops compute on their constants where they lie, and each plan would otherwise make a copy of its own.
static void align_constants(Compilation *compilation, const Node *node) {
    Engine *engine = compilation->engine;
    if (!op_has(node->op, OP_ELEMENTWISE) &&
        !node_is_any(node, "MatMul", "Gemm", "Attention", "LayerNormalization", "RMSNormalization"))
        return;
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *value = node->inputs[slot];
        if (!value_is_constant(value) || compilation->is_copied[value->index] ||
            value->tensor.dtype != RABBET_FLOAT32 || (uintptr_t)value->tensor.data % sizeof(float) == 0)
            continue;
        size_t bytes = tensor_bytes(&value->tensor);
        void *copy = memcpy(arena_buffer(engine->arena, bytes), value->tensor.data, bytes);
        VECTOR_PUSH(engine->arena, &engine->aligned, (AlignedConstant){value, copy});
        compilation->is_copied[value->index] = true;
        tensor_evict(&value->tensor);
    }
}

Error *engine_compile(Engine *engine) {
    const rabbet_segment *segment = &engine->segment;
    Arena *scratch = arena_child(engine->arena);
    int node_limit = segment->nodes[0]->graph->node_count;
    Compilation compilation = {
        .compiler = {engine->arena, engine->machine.kernels, engine->machine.threads, arena_child(scratch),
                     .precision = engine->machine.precision},
        .engine = engine,
        .scratch = scratch,
        .is_member = ARENA_ARRAY(scratch, bool, node_limit),
        .owners = ARENA_ARRAY(scratch, Draft *, node_limit),
        .is_output = ARENA_ARRAY(scratch, bool, segment->value_count),
        .bypasses = ARENA_ARRAY(scratch, int, segment->value_count),
        .is_copied = ARENA_ARRAY(scratch, bool, segment->value_count),
    };
    for (int i = 0; i < segment->node_count; i++)
        compilation.is_member[segment->nodes[i]->index] = true;
    for (int i = 0; i < segment->output_count; i++)
        compilation.is_output[segment->outputs[i]->index] = true;

    for (int kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (int i = 0; i < segment->node_count; i++) {
            const Node *node = segment->nodes[i];
            const char *reason = NULL;
            if (compilation.owners[node->index] || !kinds[kind]->supports(node, &reason))
                continue;
            if (is_bypassed(&compilation, node))
                compile_step(&compilation, &bypassed_step, node);
            else if (!kinds[kind]->pays || kinds[kind]->pays(&compilation.compiler, node))
                compile_step(&compilation, kinds[kind], node);
        }
    }
    for (int i = 0; i < segment->node_count; i++)
        align_constants(&compilation, segment->nodes[i]);
    engine->machine.uses_precision = compilation.compiler.uses_precision;
    Error *error = order_steps(&compilation);
    // No other back end can take these nodes now. After this status, the model is compiled afresh or not at
    // all.
    if (error && compilation.has_freed_weights)
        error->status = RABBET_DEVICE_FAILED;
    arena_destroy(scratch);
    return error;
}
