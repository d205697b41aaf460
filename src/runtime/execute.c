#include "runtime/execute.h"

#include "runtime/control_flow.h"
#include "runtime/plan.h"
#include "runtime/profile.h"

static Error *check_cancelled(Session *session) {
    if (atomic_load_explicit(&session->is_cancelled, memory_order_relaxed))
        return error_create(RABBET_CANCELLED, "the run was cancelled");
    return NULL;
}

static Device *device_of(const Frame *frame, const Step *step) {
    return &frame->session->devices[backend_device(step->backend)];
}

static Error *fetch_input(Frame *frame, const Step *step, int slot, void **out_data) {
    Datum *datum = &frame->data[step->inputs.items[slot]->index];
    Device *device = device_of(frame, step);
    if (datum->device == device) {
        *out_data = datum->tensor.data;
        return NULL;
    }
    double start = profile_start(frame->session);
    TRY(datum_fetch(datum, device, session_host(frame->session), out_data));
    profile_copy(frame->session, device->table ? device : datum->device, start);
    return NULL;
}

static Error *place_outputs(Frame *frame, const Step *step, const PlannedStep *planned) {
    Device *device = device_of(frame, step);
    for (int port = 0; port < step->outputs.count; port++) {
        int index = step->outputs.items[port]->index;
        Datum *datum = &frame->data[index];
        *datum = (Datum){planned->outputs[port].tensor, device};
        if (frame->routine->values[index].is_pooled)
            TRY(datum_allocate(datum, device));
        else
            datum->tensor.data = device->workspace + planned->outputs[port].offset;
    }
    return NULL;
}

static bool engine_is_cancelled(const rabbet_call *call) {
    return atomic_load_explicit(&((const EngineCall *)call)->frame->session->is_cancelled,
                                memory_order_relaxed);
}

static Error *run_engine(Frame *frame, const Plan *plan, const Step *step, const PlannedStep *planned) {
    Session *session = frame->session;
    void **inputs = ARENA_ARRAY(session->scratch, void *, step->inputs.count);
    for (int slot = 0; slot < step->inputs.count; slot++)
        TRY(fetch_input(frame, step, slot, &inputs[slot]));
    TRY(place_outputs(frame, step, planned));
    void **outputs = ARENA_ARRAY(session->scratch, void *, step->outputs.count);
    for (int port = 0; port < step->outputs.count; port++)
        outputs[port] = frame->data[step->outputs.items[port]->index].tensor.data;

    EngineCall call = {.frame = frame, .plan = plan, .step = step};
    call.call = (rabbet_call){
        .size = sizeof(rabbet_call),
        .inputs = (const void *const *)inputs,
        .outputs = outputs,
        .scratch = device_of(frame, step)->workspace + planned->scratch_offset,
        .pool = session->program->pool,
        .is_cancelled = engine_is_cancelled,
    };
    if (session->profiler.report)
        return profile_engine(&call, planned->engine_plan);
    return step->backend->table->run(planned->engine_plan, &call.call);
}

// On the tensors in the frame, with the inputs brought to the host.
static Error *prepare_call(Frame *frame, const Step *step, OpCall *out_call) {
    Arena *scratch = frame->session->scratch;
    const Tensor **inputs = ARENA_ARRAY(scratch, const Tensor *, step->inputs.count);
    for (int slot = 0; slot < step->inputs.count; slot++) {
        const Datum *datum = step->inputs.items[slot] ? &frame->data[step->inputs.items[slot]->index] : NULL;
        inputs[slot] = datum ? &datum->tensor : NULL;
        if (datum && datum->device->table) {
            Tensor *fetched = arena_copy(scratch, &datum->tensor, sizeof(Tensor));
            TRY(fetch_input(frame, step, slot, &fetched->data));
            inputs[slot] = fetched;
        }
    }
    Tensor **outputs = ARENA_ARRAY(scratch, Tensor *, step->outputs.count);
    for (int port = 0; port < step->outputs.count; port++)
        outputs[port] = &frame->data[step->outputs.items[port]->index].tensor;
    *out_call = (OpCall){step->node,          inputs,  step->inputs.count,           outputs,
                         step->outputs.count, scratch, frame->session->program->pool};
    return NULL;
}

static Error *call_kernel(Session *session, const OpCall *call) {
    double start = profile_start(session);
    TRY(op_run(call));
    profile_kernel(session, call, start);
    return NULL;
}

static Error *run_kernel(Frame *frame, const Step *step, const PlannedStep *planned) {
    OpCall call;
    TRY(prepare_call(frame, step, &call));
    TRY(place_outputs(frame, step, planned));
    return call_kernel(frame->session, &call);
}

static void run_view(Frame *frame, const Step *step, const PlannedStep *planned) {
    Datum *view = &frame->data[step->outputs.items[0]->index];
    *view = datum_share(&frame->data[step->inputs.items[0]->index]);
    view->tensor.shape = planned->outputs[0].tensor.shape;
}

typedef struct OpenOutputs {
    Frame *frame;
    const Step *step;
} OpenOutputs;

// The list that the step edits, if nothing else will read it; otherwise NULL.
static Buffer *find_editable(const Frame *frame, const Step *step) {
    const Value *input = node_input(step->node, 0);
    if (!op_has(step->node->op, OP_EDITS_LIST) || !input || !tensor_is_sequence(&input->tensor))
        return NULL;
    Buffer *buffer = frame->data[input->index].buffer;
    for (int i = 0; i < step->last_uses.count && buffer && buffer->references == 1; i++) {
        if (step->last_uses.items[i] == input)
            return buffer;
    }
    return NULL;
}

static void *allocate_output(void *context, int port, size_t bytes) {
    const OpenOutputs *open = context;
    Datum *datum = &open->frame->data[open->step->outputs.items[port]->index];
    datum_release(datum);
    Buffer *editable = find_editable(open->frame, open->step);
    if (editable && bytes <= buffer_capacity(editable)) {
        buffer_retain(editable);
        datum->buffer = editable;
    } else {
        datum->buffer = buffer_acquire_on_host(datum->device, bytes);
    }
    return datum->buffer->data;
}

static Error *run_data_dependent(Frame *frame, const Step *step) {
    for (int port = 0; port < step->outputs.count; port++)
        frame->data[step->outputs.items[port]->index] = (Datum){.device = session_host(frame->session)};
    OpCall call;
    TRY(prepare_call(frame, step, &call));
    OpenOutputs open = {frame, step};
    call.allocate = allocate_output;
    call.allocate_context = &open;
    TRY(op_infer(&call));
    return call_kernel(frame->session, &call);
}

static Error *run_step(Frame *frame, const Plan *plan, const Step *step, const PlannedStep *planned) {
    arena_reset(frame->session->scratch);
    switch (step->kind) {
    case STEP_ENGINE:
        return run_engine(frame, plan, step, planned);
    case STEP_KERNEL:
        return node_error(step->node, run_kernel(frame, step, planned));
    case STEP_VIEW:
        run_view(frame, step, planned);
        break;
    case STEP_DATA_DEPENDENT:
        return node_error(step->node, run_data_dependent(frame, step));
    case STEP_CONTROL_FLOW:
        return node_error(step->node, control_flow_run(frame, step));
    }
    return NULL;
}

static void release_all(Frame *frame, const ValueVector *values) {
    for (int i = 0; i < values->count; i++)
        datum_release(&frame->data[values->items[i]->index]);
}

static Error *run_stage(Frame *frame, int index) {
    Session *session = frame->session;
    const Stage *stage = &frame->routine->stages[index];
    const Plan *plan = NULL;
    TRY(plan_find(frame, index, &plan));
    for (int device = 0; device <= session->program->backend_count; device++) {
        if (session->devices[device].arena)
            TRY(device_reserve_workspace(&session->devices[device], plan->workspace_bytes[device]));
    }
    for (int i = 0; i < stage->planned_values.count; i++)
        frame->data[stage->planned_values.items[i]->index] =
            (Datum){plan->planned_values[i], session_host(session)};
    for (int i = 0; i < stage->steps.count; i++) {
        TRY(run_step(frame, plan, &stage->steps.items[i], &plan->steps[i]));
        TRY(check_cancelled(session));
        release_all(frame, &stage->steps.items[i].last_uses);
    }
    release_all(frame, &stage->last_uses);
    return NULL;
}

// Memory without a buffer may change before the result is read, so it is copied.
static Error *take_result(const Datum *output, Datum *out_result) {
    if (output->buffer) {
        *out_result = datum_share(output);
        return NULL;
    }
    out_result->tensor = output->tensor;
    TRY(datum_allocate(out_result, output->device));
    return device_copy(output->device, out_result->tensor.data, output->device, output->tensor.data,
                       tensor_bytes(&output->tensor));
}

Error *frame_run(Frame *frame) {
    const Graph *graph = frame->routine->graph;
    TRY(check_cancelled(frame->session));
    for (int stage = 0; stage < frame->routine->stage_count; stage++)
        TRY(run_stage(frame, stage));
    for (int i = 0; i < graph->outputs.count; i++)
        TRY(take_result(&frame->data[graph->outputs.items[i].value->index], &frame->results[i]));
    for (int i = 0; i < graph->outputs.count; i++)
        datum_release(&frame->data[graph->outputs.items[i].value->index]);
    return NULL;
}
