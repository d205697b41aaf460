#include "build.h"

#include <stdlib.h>
#include <string.h>

#include "plugin.h"
#include "threads.h"

typedef struct Input {
    EndName name;
    Form form;
    TF_Tensor *weight; // if it is compiled in: the memory that the program borrows
    bool is_read;      // by the program
} Input;

typedef struct Worker {
    rabbet_session *session;
    struct Worker *next;
} Worker;

struct Build {
    atomic_int references;
    const Segment *segment;
    rabbet_program *program; // NULL if it failed
    pthread_mutex_t lock;
    Worker *idle;
    Input inputs[];
};

// ---- Compiling ----

static rabbet_error *fix_input(rabbet_options *options, const Input *input) {
    if (!input->weight)
        return rabbet_options_set_shape(options, input->name.text, input->form.rank, input->form.dims);
    rabbet_tensor *value = NULL;
    rabbet_error *error = wrap_tensor(input->weight, &value);
    error = error ? error : rabbet_options_set_constant(options, input->name.text, value);
    rabbet_tensor_free(value);
    return error;
}

static rabbet_error *compile(Build *build, TF_OpKernelContext *context) {
    const Segment *segment = build->segment;
    rabbet_options *options = NULL;
    rabbet_model *model = NULL;
    rabbet_error *error = plugin_create_options(&options);
    error = error ? error : threads_share(options, context);
    for (int i = 0; i < segment->input_count && !error; i++)
        error = fix_input(options, &build->inputs[i]);
    for (int i = 0; i < segment->output_count && !error; i++)
        error = rabbet_options_add_output(options, end_name(RABBET_ENGINE_OUTPUT, i).text);
    if (!error)
        rabbet_options_set_precision(options, segment->precision);
    error = error ? error : rabbet_model_open_bytes(segment->graph, segment->graph_size, options, &model);
    error = error ? error : rabbet_program_compile(model, options, &build->program);
    rabbet_model_free(model);
    rabbet_options_free(options);
    plugin.compilations++;
    return error;
}

static void mark_read_inputs(Build *build) {
    const rabbet_graph *graph = rabbet_program_graph(build->program);
    for (int read = 0; read < rabbet_graph_input_count(graph); read++) {
        const char *name = rabbet_value_name(rabbet_graph_input(graph, read));
        for (int i = 0; i < build->segment->input_count; i++)
            build->inputs[i].is_read |= strcmp(name, build->inputs[i].name.text) == 0;
    }
}

// A dimension that has had two sizes stays open, so there are few builds however many shapes come.
static void open_differences(Form *form, const Form *earlier) {
    for (int axis = 0; axis < form->rank; axis++)
        form->dims[axis] = form->dims[axis] == earlier->dims[axis] ? form->dims[axis] : -1;
}

Build *build_create(const Segment *segment, const Weights *weights, const Build *earlier, const Call *call) {
    Build *build = allocate(1, sizeof(Build) + segment->input_count * sizeof(Input), call->status);
    if (!build)
        return NULL;
    build->references = 1;
    build->segment = segment;
    pthread_mutex_init(&build->lock, NULL);
    for (int i = 0; i < segment->input_count; i++) {
        Input *input = &build->inputs[i];
        *input = (Input){end_name(RABBET_ENGINE_INPUT, i), form_of(call->inputs[i])};
        if (weights->inputs[i].held)
            input->weight = weight_hold(&weights->inputs[i], call, i);
        else if (earlier)
            open_differences(&input->form, &earlier->inputs[i].form);
    }
    rabbet_error *error = compile(build, call->context);
    if (error)
        fprintf(stderr, "rabbet: TensorFlow will run a segment itself: %s\n", rabbet_error_message(error));
    else
        mark_read_inputs(build);
    rabbet_error_free(error);
    return build;
}

Build *build_retain(Build *build) {
    build->references++;
    return build;
}

void build_release(Build *build) {
    if (!build || --build->references > 0)
        return;
    while (build->idle) {
        Worker *worker = build->idle;
        build->idle = worker->next;
        rabbet_session_free(worker->session);
        free(worker);
    }
    rabbet_program_free(build->program);
    for (int i = 0; i < build->segment->input_count; i++)
        tf.DeleteTensor(build->inputs[i].weight);
    pthread_mutex_destroy(&build->lock);
    free(build);
}

// ---- Choosing ----

bool build_has_failed(const Build *build) {
    return !build->program;
}

static bool takes(const Build *build, const Call *call, bool minds_sizes) {
    for (int i = 0; i < build->segment->input_count; i++) {
        const Form *form = &build->inputs[i].form;
        if (build->inputs[i].weight)
            continue;
        Form given = form_of(call->inputs[i]);
        if (given.dtype != form->dtype || given.rank != form->rank)
            return false;
        for (int axis = 0; axis < form->rank && minds_sizes; axis++) {
            if (form->dims[axis] >= 0 && form->dims[axis] != given.dims[axis])
                return false;
        }
    }
    return true;
}

bool build_takes_ranks(const Build *build, const Call *call) {
    return takes(build, call, false);
}

bool build_takes_shapes(const Build *build, const Call *call) {
    return takes(build, call, true);
}

// ---- Running. Whatever goes wrong, TensorFlow runs the segment next, and says what it was. ----

static bool succeeds(rabbet_error *error) {
    bool is_success = !error;
    rabbet_error_free(error);
    return is_success;
}

static bool bind_input(rabbet_session *session, const char *name, const TF_Tensor *tensor) {
    rabbet_tensor *wrapper = NULL;
    bool is_bound =
        succeeds(wrap_tensor(tensor, &wrapper)) && succeeds(rabbet_session_set_input(session, name, wrapper));
    rabbet_tensor_free(wrapper);
    return is_bound;
}

static bool allocate_output(Call *call, int index, rabbet_dtype dtype, int rank, const int64_t *dims) {
    int type = tf.ExpectedOutputDataType(call->context, index);
    size_t bytes = tf.DataTypeSize(type);
    for (int axis = 0; axis < rank; axis++)
        bytes *= dims[axis];
    if (dtype == dtype_of(type))
        call->outputs[index] = tf.AllocateTensor(type, dims, rank, bytes);
    return call->outputs[index] && (bytes == 0 || tf.TensorData(call->outputs[index]));
}

// Where the shape is known before the run, the result goes straight to TensorFlow's memory.
static bool bind_output(rabbet_session *session, const rabbet_graph *graph, Call *call, int index) {
    const rabbet_value *value = rabbet_graph_output(graph, index);
    int rank = rabbet_value_rank(value);
    int64_t dims[RABBET_MAX_RANK];
    bool is_known = rank >= 0;
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = rabbet_value_dim(value, axis);
        is_known &= dims[axis] > 0;
    }
    rabbet_tensor *wrapper = NULL;
    bool is_bound =
        !is_known ||
        (allocate_output(call, index, rabbet_value_dtype(value), rank, dims) &&
         succeeds(wrap_tensor(call->outputs[index], &wrapper)) &&
         succeeds(rabbet_session_set_output(session, rabbet_graph_output_name(graph, index), wrapper)));
    rabbet_tensor_free(wrapper);
    return is_bound;
}

static bool copy_output(const rabbet_session *session, Call *call, int index) {
    const rabbet_tensor *result = rabbet_session_output(session, index);
    if (!allocate_output(call, index, rabbet_tensor_dtype(result), rabbet_tensor_rank(result),
                         rabbet_tensor_dims(result)))
        return false;
    if (rabbet_tensor_bytes(result) > 0)
        memcpy(tf.TensorData(call->outputs[index]), rabbet_tensor_data(result), rabbet_tensor_bytes(result));
    return true;
}

static bool run_session(const Build *build, rabbet_session *session, Call *call) {
    bool is_well = true;
    for (int i = 0; i < build->segment->input_count && is_well; i++)
        is_well =
            !build->inputs[i].is_read || bind_input(session, build->inputs[i].name.text, call->inputs[i]);
    for (int i = 0; i < build->segment->output_count && is_well; i++)
        is_well = bind_output(session, rabbet_program_graph(build->program), call, i);
    is_well = is_well && succeeds(rabbet_session_run(session));
    for (int i = 0; i < build->segment->output_count && is_well; i++)
        is_well = call->outputs[i] || copy_output(session, call, i);
    return is_well;
}

static Worker *take_worker(Build *build) {
    pthread_mutex_lock(&build->lock);
    Worker *worker = build->idle;
    build->idle = worker ? worker->next : NULL;
    pthread_mutex_unlock(&build->lock);
    if (worker)
        return worker;
    worker = calloc(1, sizeof *worker);
    if (worker && succeeds(rabbet_session_create(build->program, &worker->session)))
        return worker;
    free(worker);
    return NULL;
}

bool build_run(Build *build, Call *call) {
    Worker *worker = build->program ? take_worker(build) : NULL;
    if (!worker)
        return false;
    bool is_done = run_session(build, worker->session, call);
    pthread_mutex_lock(&build->lock);
    worker->next = build->idle;
    build->idle = worker;
    pthread_mutex_unlock(&build->lock);
    return is_done;
}
