// Carries out a plan.
#include "backends/cpu/engine.h"
#include "base/clock.h"

static void fill_pointers(const Plan *plan, const rabbet_call *call) {
    for (int i = 0; i < plan->bindings.count; i++) {
        const Binding *binding = &plan->bindings.items[i];
        const char *address = call->scratch;
        if (binding->home == HOME_INPUT)
            address = call->inputs[binding->index];
        else if (binding->home == HOME_OUTPUT)
            address = call->outputs[binding->index];
        address += binding->offset;
        memcpy(binding->pointer, &address, sizeof address);
    }
}

static Error *run_job(const Job *job, Pool *pool) {
    if (job->run)
        return node_error(job->step->nodes.items[0], job->run(job->context, pool));
    pool_run(pool, job->task_count, job->task, job->context);
    return NULL;
}

Error *engine_run(const Plan *plan, const rabbet_call *call) {
    fill_pointers(plan, call);
    for (int next = 0; next < plan->jobs.count;) {
        if (call->is_cancelled && call->is_cancelled(call))
            return NULL;
        const Job *first = &plan->jobs.items[next];
        const Step *step = first->step;
        double start = call->report ? clock_seconds() : 0;
        for (; next < plan->jobs.count && plan->jobs.items[next].step == step; next++)
            TRY(run_job(&plan->jobs.items[next], call->pool));
        if (call->report && step)
            call->report(call, first->name, step->nodes.items, step->nodes.count, clock_seconds() - start);
    }
    return NULL;
}
