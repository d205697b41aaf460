#include "runtime/plan.h"

#include "runtime/workspace.h"

static Error *read_key(Frame *frame, const StageKey *key, Tensor *out_tensor) {
    Datum *datum = &frame->data[key->value->index];
    Device *host = session_host(frame->session);
    *out_tensor = tensor_like(&datum->tensor, datum->tensor.shape);
    return key->by_contents ? datum_fetch(datum, host, host, &out_tensor->data) : NULL;
}

static bool fits(const Plan *plan, const Stage *stage, const Tensor *shapes) {
    for (int i = 0; i < stage->keys.count && plan->is_complete; i++) {
        const Tensor *now = &shapes[stage->keys.items[i].value->index];
        if (!(now->data ? tensor_equal(now, &plan->keys[i]) : shape_same(&now->shape, &plan->keys[i].shape)))
            return false;
    }
    return plan->is_complete;
}

// Engines may keep pointers to the contents of keys, so they are shown the plan's own copies.
static void keep_keys(Plan *plan, const Stage *stage, Tensor *shapes) {
    plan->keys = ARENA_ARRAY(plan->arena, Tensor, stage->keys.count);
    for (int i = 0; i < stage->keys.count; i++) {
        Tensor *key = &shapes[stage->keys.items[i].value->index];
        if (key->data)
            key->data = arena_copy(plan->arena, key->data, tensor_bytes(key));
        plan->keys[i] = *key;
    }
}

static Error *plan_node(Plan *plan, Frame *frame, const Node *node) {
    const NodeRole *role = &frame->routine->nodes[node->index];
    Arena *scratch = frame->session->scratch;
    arena_reset(scratch);
    const Tensor **inputs = ARENA_ARRAY(scratch, const Tensor *, node->input_count);
    for (int slot = 0; slot < node->input_count; slot++)
        inputs[slot] = node->inputs[slot] ? &frame->shapes[node->inputs[slot]->index] : NULL;
    Tensor **outputs = ARENA_ARRAY(scratch, Tensor *, node->output_count);
    for (int port = 0; port < node->output_count; port++)
        outputs[port] = &frame->shapes[node->outputs[port]->index];

    OpCall call = {node, inputs, node->input_count, outputs, node->output_count, .scratch = scratch};
    TRY(op_infer(&call));
    for (int port = 0; port < node->output_count; port++) {
        Tensor *output = outputs[port];
        if (!shape_is_static(&output->shape))
            return error_invalid("these inputs leave the shape of output %d open, as %s", port,
                                 shape_text(&output->shape).text);
        // Passes and engines have relied on what was inferred at compile time.
        if (shape_differs(&output->shape, value_shape(node->outputs[port])))
            return error_unsupported("these inputs give the shape %s, where %s was inferred",
                                     shape_text(&output->shape).text,
                                     shape_text(value_shape(node->outputs[port])).text);
        output->partial = NULL;
        output->data = role->is_planned ? arena_buffer(plan->arena, tensor_bytes(output)) : NULL;
    }
    plan->flops[role->place] = op_flops(&call);
    return role->is_planned ? op_run(&call) : NULL;
}

static Error *plan_engine(Plan *plan, Frame *frame, const Step *step, PlannedStep *planned,
                          size_t *out_scratch_bytes) {
    const rabbet_backend *table = step->backend->table;
    void *stream = frame->session->streams[step->backend->index];
    rabbet_shapes shapes = {frame->shapes};
    TRY(error_context(table->plan(step->engine, stream, &shapes, &planned->engine_plan, out_scratch_bytes),
                      "the %s back end", table->name));
    arena_defer(plan->arena, table->destroy_plan, planned->engine_plan);
    return NULL;
}

static Error *plan_steps(Plan *plan, Frame *frame, const Stage *stage) {
    Arena *scratch = frame->session->scratch;
    arena_reset(scratch);
    size_t *scratch_bytes = ARENA_ARRAY(scratch, size_t, stage->steps.count);
    plan->steps = ARENA_ARRAY(plan->arena, PlannedStep, stage->steps.count);
    for (int i = 0; i < stage->steps.count; i++) {
        const Step *step = &stage->steps.items[i];
        PlannedStep *planned = &plan->steps[i];
        planned->outputs = ARENA_ARRAY(plan->arena, PlannedOutput, step->outputs.count);
        for (int port = 0; port < step->outputs.count; port++)
            planned->outputs[port].tensor = frame->shapes[step->outputs.items[port]->index];
        if (step->kind == STEP_ENGINE)
            TRY(plan_engine(plan, frame, step, planned, &scratch_bytes[i]));
    }
    workspace_lay_out(plan, frame->routine, stage, scratch_bytes, scratch);
    return NULL;
}

// Engines have relied on what a body's inputs were declared to be, which an engine file only claims.
static Error *check_declared(const Stage *stage, const Tensor *shapes) {
    for (int i = 0; i < stage->keys.count; i++) {
        const Value *value = stage->keys.items[i].value;
        const Tensor *found = &shapes[value->index];
        REQUIRE(value->producer || found->dtype == RABBET_LIST ||
                    !shape_differs(&found->shape, value_shape(value)),
                "'%s' has the shape %s, where %s was declared", value->name, shape_text(&found->shape).text,
                shape_text(value_shape(value)).text);
    }
    return NULL;
}

static Error *make_plan(Plan *plan, Frame *frame, const Stage *stage) {
    arena_reset(plan->arena);
    *plan = (Plan){plan->arena};
    TRY(check_declared(stage, frame->shapes));
    keep_keys(plan, stage, frame->shapes);
    plan->flops = ARENA_ARRAY(plan->arena, double, stage->nodes.count);
    for (int i = 0; i < stage->nodes.count; i++)
        TRY(node_error(stage->nodes.items[i], plan_node(plan, frame, stage->nodes.items[i])));
    plan->planned_values = ARENA_ARRAY(plan->arena, Tensor, stage->planned_values.count);
    for (int i = 0; i < stage->planned_values.count; i++)
        plan->planned_values[i] = frame->shapes[stage->planned_values.items[i]->index];
    TRY(plan_steps(plan, frame, stage));
    plan->is_complete = true;
    return NULL;
}

// Returns the place in the cache of a plan that may be overwritten.
static int make_room(PlanCache *cache, Arena *arena) {
    if (cache->count < PLANS_PER_STAGE) {
        Plan *plan = ARENA_NEW(arena, Plan);
        plan->arena = arena_child(arena);
        cache->plans[cache->count++] = plan;
    }
    return cache->count - 1;
}

Error *plan_find(Frame *frame, int stage_index, const Plan **out_plan) {
    const Stage *stage = &frame->routine->stages[stage_index];
    PlanCache *cache = &frame->caches[stage_index];
    for (int i = 0; i < stage->keys.count; i++)
        TRY(read_key(frame, &stage->keys.items[i], &frame->shapes[stage->keys.items[i].value->index]));

    int place = 0;
    while (place < cache->count && !fits(cache->plans[place], stage, frame->shapes))
        place++;
    if (place == cache->count) {
        place = make_room(cache, frame->session->program_arena);
        TRY(make_plan(cache->plans[place], frame, stage));
    }
    Plan *plan = cache->plans[place];
    memmove(cache->plans + 1, cache->plans, place * sizeof(Plan *));
    *out_plan = cache->plans[0] = plan;
    return NULL;
}
