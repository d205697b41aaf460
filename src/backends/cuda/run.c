#include "run.h"

#include "prepare.h"

static void *callers_memory(const Plan *plan, const rabbet_call *call, int index) {
    int input_count = plan->segment->input_count;
    return index < input_count ? (void *)call->inputs[index] : call->outputs[index - input_count];
}

// A caller's tensor may begin anywhere in a larger one, but the kernels count on alignment.
static Error *bind_boundary(Plan *plan, const rabbet_call *call) {
    plan->scratch = call->scratch;
    for (int i = 0; i < plan->boundary.count; i++) {
        Buffer *buffer = plan->boundary.items[i];
        void *memory = buffer->address = callers_memory(plan, call, i);
        if ((uintptr_t)memory % VECTOR_BYTES == 0 || buffer->life.bytes == 0)
            continue;
        if (!buffer->stand_in)
            TRY(device_allocate(buffer->life.bytes, &buffer->stand_in));
        buffer->address = buffer->stand_in;
        if (i < plan->segment->input_count)
            TRY(queue_copy(plan->stream->queue, RABBET_COPY_ON_DEVICE, buffer->address, memory,
                           buffer->life.bytes));
    }
    return NULL;
}

static Error *deliver_stand_ins(const Plan *plan, const rabbet_call *call) {
    for (int i = plan->segment->input_count; i < plan->boundary.count; i++) {
        const Buffer *buffer = plan->boundary.items[i];
        void *memory = callers_memory(plan, call, i);
        if (buffer->address != memory)
            TRY(queue_copy(plan->stream->queue, RABBET_COPY_ON_DEVICE, memory, buffer->address,
                           buffer->life.bytes));
    }
    return NULL;
}

static Error *run_steps(void *context) {
    const Plan *plan = context;
    for (int i = 0; i < plan->steps.count; i++)
        TRY(method_run(plan, plan->steps.items[i].chosen));
    return NULL;
}

static Error *run_profiled(const Plan *plan, const rabbet_call *call) {
    for (int i = 0; i < plan->steps.count && !call->is_cancelled(call); i++) {
        const Step *step = &plan->steps.items[i];
        double seconds = 0;
        TRY(method_time(plan, step->chosen, &seconds));
        call->report(call, step->chosen->name, step->nodes.items, step->nodes.count, seconds);
    }
    return NULL;
}

// ---- Recordings ----

static void *address_at(const Plan *plan, int index) {
    return index < plan->boundary.count ? plan->boundary.items[index]->address : plan->scratch;
}

static Replay *find_replay(Plan *plan) {
    for (unsigned i = 0; i < MIN(plan->replay_count, REPLAYS_PER_PLAN); i++) {
        int same = 0;
        while (same <= plan->boundary.count && plan->replays[i].addresses[same] == address_at(plan, same))
            same++;
        if (same > plan->boundary.count)
            return &plan->replays[i];
    }
    return NULL;
}

static Replay *add_replay(Plan *plan) {
    Replay *replay = &plan->replays[plan->replay_count++ % REPLAYS_PER_PLAN];
    recording_destroy(replay->recording);
    replay->recording = NULL;
    for (int i = 0; i <= plan->boundary.count; i++)
        replay->addresses[i] = address_at(plan, i);
    return replay;
}

// Recording costs several runs, so after the first it waits for addresses that have been seen before.
static Error *run_recorded(Plan *plan) {
    Replay *replay = find_replay(plan);
    if (!replay) {
        replay = add_replay(plan);
        if (plan->replay_count > 1)
            return run_steps(plan);
    }
    if (!replay->recording)
        TRY(queue_record(plan->stream->queue, run_steps, plan, &replay->recording));
    return queue_replay(plan->stream->queue, replay->recording);
}

Error *plan_run(Plan *plan, const rabbet_call *call) {
    TRY(device_enter(&plan->stream->context->device));
    TRY(bind_boundary(plan, call));
    if (!plan->is_prepared)
        TRY(plan_prepare(plan, call));
    if (!plan->is_prepared || plan->steps.count == 0)
        return NULL;
    TRY(call->report ? run_profiled(plan, call) : run_recorded(plan));
    return deliver_stand_ins(plan, call);
}

void plan_forget_runs(void *resource) {
    Plan *plan = resource;
    for (int i = 0; i < REPLAYS_PER_PLAN; i++)
        recording_destroy(plan->replays[i].recording);
    for (int i = 0; i < plan->boundary.count; i++) {
        if (plan->boundary.items[i]->stand_in)
            device_free(plan->boundary.items[i]->stand_in);
    }
}
