#include "runtime/workspace.h"

#include "base/layout.h"

// Something that needs an offset, and the buffer whose offset it gets.
typedef struct Tenant {
    size_t *offset;
    int buffer;
    const Value *value; // NULL for scratch
    const Tensor *tensor;
} Tenant;

typedef struct Workspace {
    Arena *scratch;
    const Routine *routine;
    VECTOR(rabbet_lifetime) buffers;
    VECTOR(Tenant) tenants;
} Workspace;

// Only the latest are looked at. An input that dies here is nearly always among them, and a miss only costs
// room.
static const Tenant *find_tenant(const Workspace *workspace, const Value *value) {
    enum { LATEST = 64 };
    const Value *owner = workspace->routine->values[value->index].owner;
    for (int i = workspace->tenants.count - 1; i >= MAX(workspace->tenants.count - LATEST, 0); i--) {
        if (workspace->tenants.items[i].value == owner)
            return &workspace->tenants.items[i];
    }
    return NULL;
}

// The buffer of an input that dies in this step and that the output can overwrite, or -1.
static int find_overwritable(const Workspace *workspace, const Step *step, const Tensor *output) {
    if (step->kind != STEP_KERNEL || !op_has(step->node->op, OP_ELEMENTWISE) || step->outputs.count != 1)
        return -1;
    for (int slot = 0; slot < step->inputs.count; slot++) {
        const Tenant *input =
            step->inputs.items[slot] ? find_tenant(workspace, step->inputs.items[slot]) : NULL;
        if (input && workspace->buffers.items[input->buffer].last_step == step->position &&
            input->tensor->dtype == output->dtype && tensor_count(input->tensor) == tensor_count(output))
            return input->buffer;
    }
    return -1;
}

static int add_buffer(Workspace *workspace, size_t bytes, int position) {
    VECTOR_PUSH(workspace->scratch, &workspace->buffers, (rabbet_lifetime){bytes, position, position});
    return workspace->buffers.count - 1;
}

static void add_step(Workspace *workspace, const Step *step, PlannedStep *planned, size_t scratch_bytes) {
    if (step->kind == STEP_ENGINE) {
        int buffer = add_buffer(workspace, scratch_bytes, step->position);
        VECTOR_PUSH(workspace->scratch, &workspace->tenants, (Tenant){&planned->scratch_offset, buffer});
    }
    for (int port = 0; port < step->outputs.count; port++) {
        const Value *value = step->outputs.items[port];
        const ValueRole *role = &workspace->routine->values[value->index];
        PlannedOutput *output = &planned->outputs[port];
        if (role->is_pooled)
            continue;
        int buffer = find_overwritable(workspace, step, &output->tensor);
        if (buffer < 0)
            buffer = add_buffer(workspace, tensor_bytes(&output->tensor), step->position);
        workspace->buffers.items[buffer].last_step = role->last_position;
        VECTOR_PUSH(workspace->scratch, &workspace->tenants,
                    (Tenant){&output->offset, buffer, value, &output->tensor});
    }
}

void workspace_lay_out(Plan *plan, const Routine *routine, const Stage *stage, const size_t *scratch_bytes,
                       Arena *scratch) {
    Workspace workspaces[MAX_DEVICES];
    for (int device = 0; device < MAX_DEVICES; device++)
        workspaces[device] = (Workspace){scratch, routine};
    for (int i = 0; i < stage->steps.count; i++) {
        const Step *step = &stage->steps.items[i];
        if (step->kind == STEP_ENGINE || step->kind == STEP_KERNEL)
            add_step(&workspaces[backend_device(step->backend)], step, &plan->steps[i], scratch_bytes[i]);
    }
    for (int device = 0; device < MAX_DEVICES; device++) {
        const Workspace *workspace = &workspaces[device];
        plan->workspace_bytes[device] =
            layout_place(scratch, workspace->buffers.items, workspace->buffers.count);
        for (int i = 0; i < workspace->tenants.count; i++) {
            const Tenant *tenant = &workspace->tenants.items[i];
            *tenant->offset = workspace->buffers.items[tenant->buffer].offset;
        }
    }
}
