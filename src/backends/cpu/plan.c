// Has each step plan its jobs, and then finds a place for every buffer that they bound.
#include "backends/cpu/engine.h"
#include "base/layout.h"

typedef struct Buffer {
    Home home;
    int index;        // of the input or the output
    const char *data; // of a constant
    rabbet_lifetime life;
    int last_step_bindings; // how often the last step to use it bound it
    bool is_in_place;       // it has taken over an operand's memory
    struct Buffer *heir;    // the result that takes over its memory
} Buffer;

typedef struct Place {
    Buffer *buffer;
    size_t offset;
} Place;

typedef struct Request {
    void *pointer;
    Place place;
} Request;

typedef struct Offer {
    const Value *result;
    const Value *operand;
    int step;
} Offer;

typedef struct Planning {
    Planner planner; // first, so that the steps' pointer to it leads here
    Plan *plan;
    Arena *scratch;
    Place *places; // by value index
    VECTOR(Buffer *) buffers;
    VECTOR(Request) requests;
    VECTOR(Offer) offers;
    const Step *step;
    int step_number;
} Planning;

// ---- What steps call ----

static Buffer *add_buffer(Planning *planning, Home home, size_t bytes) {
    Buffer *buffer = ARENA_NEW(planning->scratch, Buffer);
    buffer->home = home;
    buffer->life = (rabbet_lifetime){bytes, planning->step_number, planning->step_number};
    VECTOR_PUSH(planning->scratch, &planning->buffers, buffer);
    return buffer;
}

static size_t value_bytes(const Planning *planning, const Value *value) {
    return tensor_bytes(plan_tensor(&planning->planner, value));
}

// A value that is read before anything has written it is a constant, or else empty.
static Place place_of(Planning *planning, const Value *value) {
    Place *place = &planning->places[value->index];
    if (!place->buffer) {
        const char *data = plan_tensor(&planning->planner, value)->data;
        place->buffer =
            add_buffer(planning, data ? HOME_CONSTANT : HOME_SCRATCH, value_bytes(planning, value));
        place->buffer->data = data;
    }
    return *place;
}

static void bind(Planning *planning, void *pointer, Place place) {
    Buffer *buffer = place.buffer;
    if (buffer->life.last_step != planning->step_number)
        buffer->last_step_bindings = 0;
    buffer->life.last_step = planning->step_number;
    buffer->last_step_bindings++;
    VECTOR_PUSH(planning->scratch, &planning->requests, (Request){pointer, place});
}

void plan_read_unaligned(Planner *planner, void *pointer, const Value *value) {
    Planning *planning = (Planning *)planner;
    bind(planning, pointer, place_of(planning, value));
}

void plan_read(Planner *planner, void *pointer, const Value *value) {
    Planning *planning = (Planning *)planner;
    Buffer *buffer = place_of(planning, value).buffer;
    if ((uintptr_t)buffer->data % dtype_size(value->tensor.dtype) != 0)
        buffer->data =
            memcpy(arena_buffer(planner->arena, buffer->life.bytes), buffer->data, buffer->life.bytes);
    plan_read_unaligned(planner, pointer, value);
}

void plan_write(Planner *planner, void *pointer, const Value *value) {
    Planning *planning = (Planning *)planner;
    Place *place = &planning->places[value->index];
    if (!place->buffer)
        place->buffer = add_buffer(planning, HOME_SCRATCH, value_bytes(planning, value));
    bind(planning, pointer, *place);
}

void plan_offer_in_place(Planner *planner, const Value *result, const Value *operand) {
    Planning *planning = (Planning *)planner;
    VECTOR_PUSH(planning->scratch, &planning->offers, (Offer){result, operand, planning->step_number});
}

void plan_view(Planner *planner, const Value *result, const Value *operand, size_t byte_offset) {
    Planning *planning = (Planning *)planner;
    Place place = place_of(planning, operand);
    planning->places[result->index] = (Place){place.buffer, place.offset + byte_offset};
}

void plan_constant(Planner *planner, const Value *result, const void *data) {
    Planning *planning = (Planning *)planner;
    Buffer *buffer = add_buffer(planning, HOME_CONSTANT, value_bytes(planning, result));
    buffer->data = data;
    planning->places[result->index] = (Place){buffer};
}

void plan_scratch(Planner *planner, void *pointer, size_t bytes) {
    Planning *planning = (Planning *)planner;
    bind(planning, pointer, (Place){add_buffer(planning, HOME_SCRATCH, bytes)});
}

void plan_same_memory(Planner *planner, void *pointer, const void *bound_pointer) {
    Planning *planning = (Planning *)planner;
    int i = planning->requests.count - 1;
    while (planning->requests.items[i].pointer != bound_pointer)
        i--;
    bind(planning, pointer, planning->requests.items[i].place);
}

void plan_worker_scratch(Planner *planner, WorkerScratch *scratch, size_t bytes) {
    scratch->stride = (size_t)round_up((int64_t)bytes, LAYOUT_ALIGNMENT);
    size_t total = 0;
    if (__builtin_mul_overflow(scratch->stride, planner->threads, &total))
        total = SIZE_MAX;
    plan_scratch(planner, &scratch->memory, total);
}

void plan_tasks(Planner *planner, const char *name, int64_t count, PoolTask task, void *job) {
    Planning *planning = (Planning *)planner;
    VECTOR_PUSH(planner->arena, &planning->plan->jobs, (Job){planning->step, name, job, NULL, task, count});
}

void plan_call(Planner *planner, const char *name, Error *(*run)(void *job, Pool *pool), void *job) {
    Planning *planning = (Planning *)planner;
    VECTOR_PUSH(planner->arena, &planning->plan->jobs, (Job){planning->step, name, job, run});
}

// ---- Placing the buffers ----

static bool fills_scratch_buffer(const Planning *planning, const Value *value) {
    const Buffer *buffer = planning->places[value->index].buffer;
    return buffer && buffer->home == HOME_SCRATCH && buffer->life.bytes == value_bytes(planning, value);
}

typedef struct Copy {
    const void *from;
    void *to;
    size_t bytes;
} Copy;

static void run_copy(void *context, int64_t index, int worker) {
    (void)index;
    (void)worker;
    const Copy *copy = context;
    memcpy(copy->to, copy->from, copy->bytes);
}

// An output is computed where the caller wants it, unless it is a view of memory that has another home.
static void place_output(Planning *planning, const Value *value, int index) {
    size_t bytes = value_bytes(planning, value);
    if (bytes == 0)
        return;
    Buffer *buffer = place_of(planning, value).buffer;
    if (!fills_scratch_buffer(planning, value)) {
        Copy *copy = ARENA_NEW(planning->plan->arena, Copy);
        copy->bytes = bytes;
        buffer = add_buffer(planning, HOME_OUTPUT, bytes);
        plan_read_unaligned(&planning->planner, &copy->from, value);
        bind(planning, &copy->to, (Place){buffer});
        plan_tasks(&planning->planner, "copy", 1, run_copy, copy);
    }
    buffer->home = HOME_OUTPUT;
    buffer->index = index;
}

static void consider_offer(Planning *planning, const Offer *offer) {
    Buffer *operand = planning->places[offer->operand->index].buffer;
    Buffer *result = planning->places[offer->result->index].buffer;
    if (!result || result->is_in_place || !fills_scratch_buffer(planning, offer->operand))
        return;
    if (operand->heir || operand->life.last_step != offer->step || operand->last_step_bindings != 1 ||
        operand->life.bytes != result->life.bytes)
        return;
    operand->heir = result;
    result->is_in_place = true;
    result->life.first_step = operand->life.first_step;
}

static bool needs_room(const Buffer *buffer) {
    return buffer->home == HOME_SCRATCH && !buffer->heir;
}

static void lay_out(Planning *planning) {
    rabbet_lifetime *lives = ARENA_ARRAY(planning->scratch, rabbet_lifetime, planning->buffers.count);
    int count = 0;
    for (int i = 0; i < planning->buffers.count; i++) {
        if (needs_room(planning->buffers.items[i]))
            lives[count++] = planning->buffers.items[i]->life;
    }
    planning->plan->scratch_bytes = layout_place(planning->scratch, lives, count);
    // Backwards, since an heir is younger than the buffer that it takes over.
    for (int i = planning->buffers.count - 1; i >= 0; i--) {
        Buffer *buffer = planning->buffers.items[i];
        if (needs_room(buffer))
            buffer->life = lives[--count];
        else if (buffer->heir)
            *buffer = *buffer->heir;
    }
}

static void answer_request(Plan *plan, const Request *request) {
    const Buffer *buffer = request->place.buffer;
    size_t offset = buffer->life.offset + request->place.offset;
    if (buffer->home == HOME_CONSTANT) {
        const char *address = buffer->data + offset;
        memcpy(request->pointer, &address, sizeof address);
    } else {
        VECTOR_PUSH(plan->arena, &plan->bindings,
                    (Binding){request->pointer, buffer->home, buffer->index, offset});
    }
}

// ---- The whole plan ----

static bool leaves_step(const Step *step, const Value *value) {
    for (const Use *use = value->uses; use; use = use->next) {
        int i = 0;
        while (i < step->nodes.count && step->nodes.items[i] != use->node)
            i++;
        if (i == step->nodes.count)
            return true;
    }
    return false;
}

// What a step only makes on the way, such as dequantized weights, is no reason to run it.
static bool has_work(const Step *step, const Tensor *tensors) {
    for (int i = 0; i < step->nodes.count; i++) {
        const Node *node = step->nodes.items[i];
        for (int port = 0; port < node->output_count; port++) {
            const Value *value = node->outputs[port];
            if (tensor_count(&tensors[value->index]) != 0 && leaves_step(step, value))
                return true;
        }
    }
    return false;
}

void engine_plan(const Engine *engine, const Tensor *tensors, Plan *plan) {
    const rabbet_segment *segment = &engine->segment;
    Arena *scratch = arena_child(plan->arena);
    Planning planning = {
        .planner = {plan->arena, engine->machine.kernels, engine->machine.threads, tensors},
        .plan = plan,
        .scratch = scratch,
        .places = ARENA_ARRAY(scratch, Place, segment->value_count),
    };
    for (int i = 0; i < segment->input_count; i++) {
        Buffer *buffer = add_buffer(&planning, HOME_INPUT, 0);
        buffer->index = i;
        planning.places[segment->inputs[i]->index].buffer = buffer;
    }
    for (int i = 0; i < engine->aligned.count; i++)
        plan_constant(&planning.planner, engine->aligned.items[i].value, engine->aligned.items[i].data);
    for (; planning.step_number < engine->steps.count; planning.step_number++) {
        planning.step = engine->steps.items[planning.step_number];
        if (has_work(planning.step, tensors))
            planning.step->kind->plan(&planning.planner, planning.step->compiled);
    }
    planning.step = NULL;
    for (int i = 0; i < segment->output_count; i++)
        place_output(&planning, segment->outputs[i], i);
    for (int i = 0; i < planning.offers.count; i++)
        consider_offer(&planning, &planning.offers.items[i]);
    lay_out(&planning);
    for (int i = 0; i < planning.requests.count; i++)
        answer_request(plan, &planning.requests.items[i]);
    arena_destroy(scratch);
}
