#include "runtime/control_flow.h"

#include <inttypes.h>

#include "ops/control_flow.h"
#include "runtime/execute.h"

// A damaged loop may never end. This is six minutes of speech, made a sample at a time.
enum { MAX_TRIPS = 1 << 23 };

static Datum *input_of(Frame *frame, const Step *step, int slot) {
    return &frame->data[step->inputs.items[slot]->index];
}

static Datum *output_of(Frame *frame, const Step *step, int port) {
    return &frame->data[step->outputs.items[port]->index];
}

static Error *read_scalar(Frame *frame, Datum *datum, const char *role, int64_t *out_number) {
    Device *host = session_host(frame->session);
    Tensor scalar = datum->tensor;
    REQUIRE(tensor_count(&scalar) == 1, "the %s must be one element, but has the shape %s", role,
            shape_text(&scalar.shape).text);
    TRY(datum_fetch(datum, host, host, &scalar.data));
    *out_number = tensor_int(&scalar, 0);
    return NULL;
}

// The body takes the datum over.
static Error *pass(Frame *body, int index, Datum datum) {
    const Value *input = body->routine->graph->inputs.items[index];
    body->data[input->index] = datum;
    return error_context(tensor_check_fit(&input->tensor, &datum.tensor), "input '%s' of the body",
                         input->name);
}

static Error *pass_scalar(Frame *body, int index, const void *number) {
    Datum datum = {{.dtype = body->routine->graph->inputs.items[index]->tensor.dtype}};
    TRY(datum_allocate(&datum, session_host(body->session)));
    memcpy(datum.tensor.data, number, tensor_bytes(&datum.tensor));
    return pass(body, index, datum);
}

static Error *pass_captures(Frame *frame, const Step *step, Frame *body) {
    for (int back = step->node->capture_count; back > 0; back--) {
        Datum capture = datum_share(input_of(frame, step, step->inputs.count - back));
        TRY(pass(body, body->routine->graph->inputs.count - back, capture));
    }
    return NULL;
}

static bool is_read_from_slot(const Value *value, const Node *node, int first_slot) {
    for (const Use *use = value->uses; use; use = use->next) {
        if (use->node == node && use->slot >= first_slot)
            return true;
    }
    return false;
}

// Lets go early of the inputs that nothing needs afterwards, unless they are also in a slot from `end` on.
// So the body holds the only reference to a list, and can edit it in place.
static void release_spent_inputs(Frame *frame, const Step *step, int end) {
    for (int i = 0; i < step->last_uses.count; i++) {
        const Value *value = step->last_uses.items[i];
        if (value->producer != step->node && !is_read_from_slot(value, step->node, end))
            datum_release(&frame->data[value->index]);
    }
}

static Error *run_if(Frame *frame, const Step *step) {
    int64_t condition = 0;
    TRY(read_scalar(frame, input_of(frame, step, 0), "condition", &condition));
    Frame *body = &frame->session->frames[step->bodies[condition ? IF_THEN : IF_ELSE]->index];
    TRY(pass_captures(frame, step, body));
    release_spent_inputs(frame, step, step->inputs.count);
    TRY(frame_run(body));
    for (int port = 0; port < step->outputs.count; port++)
        *output_of(frame, step, port) = body->results[port];
    return NULL;
}

// With no trips, the rest of the shape is what could be inferred, and 0 where nothing could.
static Error *begin_stack(Device *host, const Tensor *inferred, Datum *out_stack) {
    out_stack->tensor = tensor_like(inferred, inferred->shape);
    Shape *shape = &out_stack->tensor.shape;
    shape->rank = MAX(shape->rank, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = axis > 0 && dim_is_known(shape->dims[axis]) ? shape->dims[axis] : 0;
    return datum_allocate(out_stack, host);
}

// Buffers come in powers of two, so a stack is copied only each time it doubles.
static Error *push_on_stack(Datum *stack, const Datum *item) {
    const Shape *item_shape = &item->tensor.shape;
    TRY(shape_check_rank(item_shape->rank + 1));
    Shape shape = {item_shape->rank + 1, {stack->tensor.shape.dims[0]}};
    memcpy(shape.dims + 1, item_shape->dims, item_shape->rank * sizeof(Dim));
    REQUIRE(shape.dims[0] == 0 || shape_same(&shape, &stack->tensor.shape),
            "a result of the shape %s cannot join the earlier ones, which make %s",
            shape_text(item_shape).text, shape_text(&stack->tensor.shape).text);
    size_t used = tensor_bytes(&stack->tensor);
    shape.dims[0]++;
    TRY(shape_check(&shape));
    stack->tensor.shape = shape;
    if (tensor_bytes(&stack->tensor) > buffer_capacity(stack->buffer)) {
        Datum full = *stack;
        TRY(datum_allocate(stack, full.device));
        memcpy(stack->tensor.data, full.tensor.data, used);
        datum_release(&full);
    }
    return device_copy(stack->device, (uint8_t *)stack->tensor.data + used, item->device, item->tensor.data,
                       tensor_bytes(&item->tensor));
}

// Between trips, the loop's own outputs hold the carried values and the stacks.
static Error *run_trip(Frame *frame, const Step *step, int64_t trip, int64_t *goes_on) {
    Frame *body = &frame->session->frames[step->bodies[0]->index];
    int carried_count = loop_carried_count(step->node);
    TRY(pass_scalar(body, LOOP_TRIP, &trip));
    TRY(pass_scalar(body, LOOP_CONDITION, &(bool){*goes_on}));
    for (int i = 0; i < carried_count; i++)
        TRY(pass(body, LOOP_FIRST_CARRIED + i, *output_of(frame, step, i)));
    TRY(pass_captures(frame, step, body));
    TRY(frame_run(body));

    TRY(read_scalar(frame, &body->results[0], "condition", goes_on));
    datum_release(&body->results[0]);
    for (int port = 0; port < step->outputs.count; port++) {
        Datum *result = &body->results[1 + port];
        if (port < carried_count) {
            *output_of(frame, step, port) = *result;
        } else {
            TRY(push_on_stack(output_of(frame, step, port), result));
            datum_release(result);
        }
    }
    return NULL;
}

static Error *run_loop(Frame *frame, const Step *step) {
    int64_t trip_count = INT64_MAX;
    int64_t goes_on = true;
    if (step->inputs.items[LOOP_TRIP])
        TRY(read_scalar(frame, input_of(frame, step, LOOP_TRIP), "trip count", &trip_count));
    if (step->inputs.items[LOOP_CONDITION])
        TRY(read_scalar(frame, input_of(frame, step, LOOP_CONDITION), "condition", &goes_on));
    for (int port = 0; port < step->outputs.count; port++) {
        Datum *output = output_of(frame, step, port);
        if (port < loop_carried_count(step->node))
            *output = datum_share(input_of(frame, step, LOOP_FIRST_CARRIED + port));
        else
            TRY(begin_stack(session_host(frame->session), &step->outputs.items[port]->tensor, output));
    }
    release_spent_inputs(frame, step, step->inputs.count - step->node->capture_count);
    for (int64_t trip = 0; trip < trip_count && goes_on; trip++) {
        if (trip == MAX_TRIPS)
            return error_unsupported("the loop has not ended after %d trips, which is the limit", MAX_TRIPS);
        TRY(error_context(run_trip(frame, step, trip, &goes_on), "trip %" PRId64, trip));
    }
    return NULL;
}

Error *control_flow_run(Frame *frame, const Step *step) {
    return node_is(step->node, "If") ? run_if(frame, step) : run_loop(frame, step);
}
