#include "ops/reals.h"

#include <math.h>

#include "graph/convert.h"

// About so many elements go to one task.
enum { TASK_ELEMENTS = 4096 };

void reals_load(double *to, const Tensor *tensor, int64_t offset, int64_t count) {
    const uint8_t *from = (const uint8_t *)tensor->data + offset * dtype_size(tensor->dtype);
    convert_elements(to, RABBET_FLOAT64, from, tensor->dtype, count);
}

void reals_store(const Tensor *tensor, int64_t offset, const double *from, int64_t count) {
    uint8_t *to = (uint8_t *)tensor->data + offset * dtype_size(tensor->dtype);
    convert_elements(to, tensor->dtype, from, RABBET_FLOAT64, count);
}

typedef struct LaneJob {
    const Tensor *input;
    const Tensor *output;
    int64_t count;
    int64_t length;
    int64_t step;
    int64_t per_task;
    double *buffers; // two lanes for each worker
    LaneFunction function;
    const void *context;
} LaneJob;

static void map_lane(const LaneJob *job, const Lane *lane) {
    int64_t offset = lane->index / job->step * job->step * job->length + lane->index % job->step;
    if (job->step == 1) {
        reals_load(lane->values, job->input, offset, job->length);
        job->function(lane, job->context);
        reals_store(job->output, offset, lane->values, job->length);
        return;
    }
    for (int64_t i = 0; i < job->length; i++)
        lane->values[i] = real_at(job->input, offset + i * job->step);
    job->function(lane, job->context);
    for (int64_t i = 0; i < job->length; i++)
        real_put(job->output, offset + i * job->step, lane->values[i]);
}

static void map_some_lanes(void *context, int64_t task, int worker) {
    const LaneJob *job = context;
    double *values = job->buffers + 2 * job->length * worker;
    int64_t end = MIN((task + 1) * job->per_task, job->count);
    for (int64_t index = task * job->per_task; index < end; index++)
        map_lane(job, &(Lane){values, values + job->length, job->length, index});
}

void map_lanes(const OpCall *call, int begin, int end, LaneFunction function, const void *context) {
    const Shape *shape = &call->inputs[0]->shape;
    LaneJob job = {call->inputs[0], call->outputs[0], .function = function, .context = context};
    job.length = shape_product(shape, begin, end);
    job.step = shape_product(shape, end, shape->rank);
    job.count = shape_product(shape, 0, begin) * job.step;
    job.per_task = divide_up(TASK_ELEMENTS, MAX(job.length, 1));
    int64_t tasks = divide_up(job.count, job.per_task);
    Pool *pool = tasks > 1 ? pool_for_work(call, (double)shape_count(shape)) : NULL;
    job.buffers = arena_buffer(call->scratch, 2 * job.length * sizeof(double) * pool_threads(pool));
    pool_run(pool, tasks, map_some_lanes, &job);
}

void reals_softmax(double *values, int64_t count) {
    double largest = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        largest = MAX(values[i], largest);
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        values[i] = exp(values[i] - largest);
        sum += values[i];
    }
    for (int64_t i = 0; i < count; i++)
        values[i] /= sum;
}
