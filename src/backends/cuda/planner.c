#include "planner.h"

#include <inttypes.h>

#include "ops/operators.h"

static Slot *slot_of(const Planner *planner, const Value *value) {
    return &planner->slots[host->value_index(value)];
}

static Shape shape_of(rabbet_view view) {
    Shape shape = {view.rank};
    for (int axis = 0; axis < view.rank; axis++)
        shape.dims[axis] = view.dims[axis];
    return shape;
}

static Tensor create_tensor(Planner *planner, BufferKind kind, DType dtype, DType storage, Shape shape) {
    Buffer *buffer = ARENA_NEW(planner->plan->arena, Buffer);
    *buffer = (Buffer){kind, {.bytes = shape_count(&shape) * dtype_facts(storage).size}};
    return tensor_dense(buffer, dtype, storage, shape);
}

static Tensor tensor_for(Planner *planner, BufferKind kind, const Value *value) {
    rabbet_view view = host->view(planner->shapes, value);
    Tensor tensor = create_tensor(planner, kind, view.dtype, view.dtype, shape_of(view));
    tensor.buffer->contents = kind == BUFFER_BOUNDARY ? NULL : view.data;
    return tensor;
}

Tensor planned_tensor(Planner *planner, DType dtype, Shape shape, const void *contents) {
    Tensor tensor = create_tensor(planner, BUFFER_PLANNED, dtype, dtype, shape);
    tensor.buffer->contents = contents;
    return tensor;
}

Tensor fresh_tensor(Planner *planner, DType dtype, DType storage, Shape shape, bool is_constant) {
    return create_tensor(planner, is_constant ? BUFFER_PACKED : BUFFER_SCRATCH, dtype, storage, shape);
}

Tensor scratch_tensor(Planner *planner, DType dtype, DType storage, Shape shape) {
    return fresh_tensor(planner, dtype, storage, shape, false);
}

// ---- The node being planned ----

Term *input_term(Planner *planner, int slot) {
    const Value *value = host->node_input(planner->node, slot);
    if (!value)
        return NULL;
    Term **term = &slot_of(planner, value)->term;
    if (!*term)
        *term = leaf(planner,
                     tensor_for(planner, host->value_data(value) ? BUFFER_CONSTANT : BUFFER_PLANNED, value));
    return *term;
}

rabbet_view input_view(const Planner *planner, int slot) {
    return host->view(planner->shapes, host->node_input(planner->node, slot));
}

int64_t input_length(const Planner *planner, int slot) {
    if (!host->node_input(planner->node, slot))
        return 0;
    Shape shape = shape_of(input_view(planner, slot));
    return shape_count(&shape);
}

int64_t input_integer(const Planner *planner, int slot, int64_t index) {
    rabbet_view view = input_view(planner, slot);
    int size = dtype_facts(view.dtype).size;
    union {
        int32_t narrow;
        int64_t wide;
    } number = {.wide = 0};
    memcpy(&number, (const uint8_t *)view.data + index * size, size);
    return view.dtype == RABBET_INT64 ? number.wide : number.narrow;
}

Shape result_shape(const Planner *planner, int port) {
    return shape_of(host->view(planner->shapes, host->node_output(planner->node, port)));
}

DType result_dtype(const Planner *planner) {
    return host->value_dtype(host->node_output(planner->node, 0));
}

void define_result(Planner *planner, int port, Term *term) {
    Slot *slot = slot_of(planner, host->node_output(planner->node, port));
    if (term->kind == TERM_TENSOR && !term->node)
        term->node = planner->node;
    if (slot->output) {
        Tensor output = tensor_dense(slot->output, term->dtype, term->dtype, result_shape(planner, port));
        assign(planner, output, term);
        term = leaf(planner, output);
    } else if (slot->readers > 1 && term->kind != TERM_TENSOR) {
        term = leaf(planner, settle(planner, term));
    }
    slot->term = term;
}

// ---- Steps ----

static void add_nodes(Planner *planner, Step *step, const Term *term) {
    for (int i = 0; i < MOST_OPERANDS && term->operands[i]; i++)
        add_nodes(planner, step, term->operands[i]);
    if (term->source)
        add_nodes(planner, step, term->source);
    Slot *slot = term->node ? slot_of(planner, host->node_output(term->node, 0)) : NULL;
    if (slot && !slot->is_reported) {
        slot->is_reported = true;
        VECTOR_PUSH(planner->plan->arena, &step->nodes, term->node);
    }
}

static void extend_lives(Planner *planner, const Launch *launch) {
    for (int i = 0; i < launch->bindings.count; i++) {
        Buffer *buffer = launch->bindings.items[i].buffer;
        if (!buffer->is_used && buffer->kind == BUFFER_SCRATCH) {
            buffer->life.first_step = planner->plan->steps.count;
            VECTOR_PUSH(planner->arena, &planner->scratch, buffer);
        }
        buffer->is_used = true;
        buffer->life.last_step = planner->plan->steps.count;
    }
}

static uint64_t hash_launch(uint64_t hash, const Launch *launch) {
    hash = hash_bytes(hash, launch->arguments.items, launch->arguments.count * sizeof(int64_t));
    if (launch->kernel)
        return hash_bytes(hash, launch->kernel->source, strlen(launch->kernel->source));
    return hash_bytes(hash, launch->problem, sizeof *launch->problem);
}

static Methods preferred_methods(Planner *planner, Methods methods) {
    const char *wanted = planner->context->preferred_method;
    Methods kept = {0};
    bool is_found = false;
    for (int i = 0; wanted && i < methods.count; i++) {
        Method method = methods.items[i];
        bool matches = strstr(method.name, wanted);
        is_found |= matches;
        method.is_last_resort = !matches;
        add_method(planner, &kept, method);
    }
    return is_found ? kept : methods;
}

void add_step(Planner *planner, const Term *work, Methods methods) {
    Step step = {preferred_methods(planner, methods)};
    add_nodes(planner, &step, work);
    uint64_t hash = 0;
    for (int i = 0; i < step.methods.count; i++) {
        const Method *method = &step.methods.items[i];
        hash = hash_bytes(hash + method->is_last_resort, method->name, strlen(method->name));
        for (int j = 0; j < COUNT_OF(method->launches) && method->launches[j]; j++) {
            extend_lives(planner, method->launches[j]);
            hash = hash_launch(hash, method->launches[j]);
        }
    }
    step.key = arena_format(planner->plan->arena, "step %016" PRIx64, hash);
    VECTOR_PUSH(planner->plan->arena, &planner->plan->steps, step);
}

void add_method(Planner *planner, Methods *methods, Method method) {
    VECTOR_PUSH(planner->plan->arena, methods, method);
}

void add_kernel_step(Planner *planner, const Term *work, const char *name, Launch *launch) {
    Methods methods = {0};
    add_method(planner, &methods, (Method){name, {launch}});
    add_step(planner, work, methods);
}

Launch *library_launch(Planner *planner, Problem problem, const Tensor operands[OPERAND_WORKSPACE]) {
    Arena *arena = planner->plan->arena;
    problem.workspace_bytes = (int64_t)planner->context->library_workspace;
    Launch *launch = ARENA_NEW(arena, Launch);
    launch->problem = arena_copy(arena, &problem, sizeof problem);
    for (int i = 0; i < OPERAND_WORKSPACE; i++)
        launch_bind(arena, launch, &operands[i]);
    launch_bind(arena, launch, &planner->workspace);
    return launch;
}

// ---- The whole ----

static void add_boundary(Planner *planner) {
    Plan *plan = planner->plan;
    const rabbet_segment *segment = plan->segment;
    for (int i = 0; i < segment->input_count; i++) {
        Tensor input = tensor_for(planner, BUFFER_BOUNDARY, segment->inputs[i]);
        slot_of(planner, segment->inputs[i])->term = leaf(planner, input);
        VECTOR_PUSH(plan->arena, &plan->boundary, input.buffer);
    }
    for (int i = 0; i < segment->output_count; i++) {
        Buffer *output = tensor_for(planner, BUFFER_BOUNDARY, segment->outputs[i]).buffer;
        slot_of(planner, segment->outputs[i])->output = output;
        VECTOR_PUSH(plan->arena, &plan->boundary, output);
    }
}

static void count_readers(Planner *planner, const Node *node) {
    for (int slot = 0; slot < host->node_input_count(node); slot++) {
        if (host->node_input(node, slot))
            slot_of(planner, host->node_input(node, slot))->readers++;
    }
}

// So an op never has to make an empty result, though it may be given empty operands.
static void plan_node(Planner *planner, const Node *node) {
    planner->node = node;
    Shape shape = result_shape(planner, 0);
    if (host->node_output_count(node) > 1 || shape_count(&shape) > 0) {
        operator_find(node)->plan(planner);
        return;
    }
    DType dtype = result_dtype(planner);
    define_result(planner, 0, leaf(planner, scratch_tensor(planner, dtype, dtype, shape)));
}

static Error *lay_out(Planner *planner) {
    int count = planner->scratch.count;
    rabbet_lifetime *lives = ARENA_ARRAY(planner->arena, rabbet_lifetime, count);
    for (int i = 0; i < count; i++)
        lives[i] = planner->scratch.items[i]->life;
    // It fails only for want of memory, with an error that needs no freeing.
    if (host->lay_out(lives, count, &planner->plan->scratch_bytes))
        return error_out_of_memory();
    for (int i = 0; i < count; i++)
        planner->scratch.items[i]->life = lives[i];
    return NULL;
}

Error *planner_make_plan(Plan *plan, const rabbet_shapes *shapes) {
    const rabbet_segment *segment = plan->segment;
    Planner planner = {arena_child(plan->arena), plan->stream->context, plan, shapes};
    planner.slots = ARENA_ARRAY(planner.arena, Slot, segment->value_count);
    planner.workspace = scratch_tensor(&planner, RABBET_UINT8, RABBET_UINT8,
                                       SHAPE((int64_t)planner.context->library_workspace));
    add_boundary(&planner);
    for (int i = 0; i < segment->node_count; i++)
        count_readers(&planner, segment->nodes[i]);
    for (int i = 0; i < segment->node_count; i++)
        plan_node(&planner, segment->nodes[i]);
    Error *error = lay_out(&planner);
    arena_destroy(planner.arena);
    return error;
}
