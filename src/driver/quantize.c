#include "driver/quantize.h"

#include "driver/boundary.h"
#include "driver/compile.h"
#include "driver/lower.h"
#include "driver/selecting.h"
#include "formats/formats.h"
#include "formats/onnx/onnx.h"
#include "graph/copy.h"
#include "graph/cut.h"
#include "quantize/probes.h"
#include "quantize/rounding.h"
#include "quantize/search.h"

enum { FIRST_OPSET_WITH_CHANNELS = 13, FIRST_OPSET_WITH_BLOCKS = 21 };

typedef struct Job {
    Arena *root;
    Arena *arena; // goes when the job is done
    rabbet_model *handle;
    const char *path;
    const Options *options;
    const rabbet_host *host;
    const Format *format; // of the file to be written
    const Extension *extension;
    int opset;
    Model source;
    Pool *pool;
    Search search;
    const char *method; // of calibration, if there was any
    rabbet_quantization *report;
} Job;

// ---- Preparing ----

static Error *find_target(Job *job) {
    const Options *options = job->options;
    const char *name = options->extension ? options->extension : job->path;
    TRY(format_for_path(job->arena, name, &job->format, &job->extension));
    if (!job->format->raise)
        return error_unsupported("a quantized model is written as .onnx, .tflite or .circle");
    REQUIRE(!options->opset || job->format->has_opsets, "the format %s has no opsets", job->format->name);
    return NULL;
}

static Error *check_request(const Request *request) {
    bool needs_samples = request->scheme.mode == RABBET_QUANTIZE_STATIC;
    REQUIRE(request->max_error >= 0, "the largest error cannot be %g", request->max_error);
    REQUIRE(!needs_samples || (request->samples.read && request->samples.count > 0),
            "static quantization needs samples");
    REQUIRE(request->max_error == 0 || (request->samples.read && request->samples.count > 1),
            "meeting an error takes at least 2 samples, since some are held out");
    return NULL;
}

// On x86, ONNX Runtime's integer kernels take unsigned activations.
static Error *settle_scheme(Job *job, Scheme *scheme) {
    scheme->is_for_litert = job->format != &onnx_format;
    if (!scheme->activations)
        scheme->activations = scheme->is_for_litert ? RABBET_INT8 : RABBET_UINT8;
    if (!scheme->weights)
        scheme->weights = RABBET_INT8;
    job->opset = job->options->opset ? job->options->opset : job->format->natural_opset(&job->source);
    if (scheme->is_for_litert)
        return NULL;
    bool is_new = scheme->activations == RABBET_INT16 || scheme->weights == RABBET_INT4;
    int least = is_new ? FIRST_OPSET_WITH_BLOCKS : FIRST_OPSET_WITH_CHANNELS;
    REQUIRE(!job->options->opset || job->opset >= least, "int16 and int4 need opset %d, not %d", least,
            job->opset);
    job->opset = MAX(job->opset, least);
    return NULL;
}

static const Node *find_dequantize(const Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        const Node *found = node_is(node, "DequantizeLinear") ? node : NULL;
        for (int i = 0; i < node->regions.count && !found; i++)
            found = find_dequantize(node->regions.items[i]);
        if (found)
            return found;
    }
    return NULL;
}

static Error *survey_model(Job *job) {
    const Options *options = job->options;
    const Model *source = &job->source;
    TRY(model_type_outputs(&job->handle->model, job->arena, &options->warnings, &job->source));
    Scheme scheme = options->quantizing.scheme;
    TRY(settle_scheme(job, &scheme));
    TRY(selection_check(source, &options->selection, &options->warnings, job->arena));
    Graph *core = NULL;
    TRY(model_lower(source, job->arena, &core));
    const Node *dequantize = find_dequantize(core);
    REQUIRE(!dequantize, "the model is already quantized, as at node '%s'; start from its float original",
            node_label(dequantize));
    // Weights must be plain constants, even where folding makes them larger for now.
    PassOptions passes = {job->format->has_channels_last, .widens_halves = true,
                          .skipped = job->format->unwanted_passes(job->opset)};
    TRY(selection_optimize(source, &options->selection, core, &passes));
    Survey *survey = survey_create(job->arena, core, &scheme, &options->selection, source->format->nature_of);
    job->search.survey = survey;
    for (int i = 0; i < survey->units.count; i++) {
        if (unit_has_weights(survey->units.items[i]))
            return NULL;
    }
    return error_invalid(
        "there is nothing to quantize: no convolution, product or table%s has constant weights",
        options->selection.count > 0 ? " in the selection" : "");
}

// ---- Making and running models ----

// Raisers take the types of inputs and outputs from the source.
static Value *declare_like(Arena *arena, Value *declared, const Value *actual) {
    if (declared->tensor.dtype == actual->tensor.dtype)
        return declared;
    Value *copy = arena_copy(arena, declared, sizeof *copy);
    copy->tensor.dtype = actual->tensor.dtype;
    copy->record = NULL;
    return copy;
}

static Model declare_ends(const Model *source, const Graph *core) {
    Arena *arena = core->arena;
    Model view = *source;
    Graph *graph = view.graph = graph_view(source->graph, arena);
    Value **inputs = graph->inputs.items;
    GraphOutput *outputs = graph->outputs.items;
    for (int i = 0; i < graph->inputs.count; i++)
        inputs[i] = declare_like(arena, inputs[i], core->inputs.items[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i].value = declare_like(arena, outputs[i].value, core->outputs.items[i].value);
    return view;
}

// Unless the user chose the opset, a later one is taken if need be.
static Error *make_model(Job *job, Arena *arena, const bool *choice, bool is_final, Model *out_model) {
    const Survey *survey = job->search.survey;
    for (;;) {
        Graph *core = graph_create(arena);
        TRY(rounding_build(survey, choice, is_final, core));
        Model declared = declare_ends(&job->source, core);
        Target target = {job->opset, .makes_hybrids = survey->scheme.mode == RABBET_QUANTIZE_DYNAMIC};
        Error *error = job->format->raise(&declared, core, &target, out_model);
        if (!error || job->options->opset || target.better_opset <= job->opset)
            return model_error(job->handle, error);
        error_free(error);
        job->opset = target.better_opset;
    }
}

// It lasts as long as the arena, which holds the one reference to the model that is never given up.
static Error *open_session(const Job *job, Arena *arena, const Model *model, Session **out_session) {
    rabbet_model *handle = ARENA_NEW(arena, rabbet_model);
    *handle = (rabbet_model){*model, job->handle->path, .references = 1};
    Options options = {.pool = job->pool, .memory_limit = job->options->memory_limit};
    return model_open_session(arena, handle, &options, job->host, out_session);
}

static Error *lower_by_copying(const Model *model, Graph *core) {
    graph_copy(model->record, core, core->arena);
    return NULL;
}

// The compiler takes a core graph as a model of a format of its own, which has no nodes until it is lowered.
static Model wrap_core(const Graph *core) {
    static const Format format = {"core", .lower = lower_by_copying};
    return (Model){core->arena, &format, graph_create(core->arena), .record = core};
}

// What is measured has been raised, so it has the target's roundings too. But raising gives state a form
// that only the file can start afresh.
static Error *make_measurable(Job *job, Arena *arena, const bool *choice, Model *out_model) {
    if (job->search.survey->graph->initial_state.count == 0)
        return make_model(job, arena, choice, false, out_model);
    Graph *core = graph_create(arena);
    *out_model = wrap_core(core);
    return rounding_build(job->search.survey, choice, false, core);
}

static Error *run_trial(void *context, const bool *choice, Subset subset, const char *task,
                        double *out_error) {
    Job *job = context;
    Arena *arena = arena_child(job->arena);
    Model model;
    Session *session = NULL;
    TRY(make_measurable(job, arena, choice, &model));
    TRY(open_session(job, arena, &model, &session));
    TRY(samples_measure(job->search.samples, subset, session, task, out_error));
    arena_destroy(arena);
    return NULL;
}

static Error *open_samples(Job *job) {
    TRY(options_open_pool(job->arena, job->options, &job->pool));
    Session *reference = NULL;
    TRY(open_session(job, job->arena, &job->handle->model, &reference));
    return samples_open(job->arena, &job->options->quantizing, reference, &job->search.samples);
}

// ---- Calibrating ----

static Error *gather_statistics(Job *job, bool has_histograms) {
    Survey *survey = job->search.survey;
    Samples *samples = job->search.samples;
    Arena *arena = arena_child(job->arena);
    Graph *core = graph_create(arena);
    TRY(probes_build(survey, core));
    Model probed = wrap_core(core);
    Session *session = NULL;
    TRY(open_session(job, arena, &probed, &session));
    Subset subset = samples_for_calibration(samples, INT64_MAX);
    TRY(samples_run(samples, subset, session, "Finding ranges"));
    if (has_histograms) {
        for (int i = 0; i < survey->activations.count; i++)
            statistics_begin_histograms(&survey->activations.items[i]->statistics, survey->arena);
        TRY(samples_run(samples, subset, session, "Filling histograms"));
    }
    arena_destroy(arena);
    return NULL;
}

static Error *check_coverage(const Job *job) {
    const Survey *survey = job->search.survey;
    StringVector missed = {0};
    bool reaches_any = false;
    for (int i = 0; i < survey->units.count; i++) {
        const Unit *unit = survey->units.items[i];
        reaches_any |= unit_has_weights(unit) && unit->is_calibrated;
        if (unit_has_weights(unit) && !unit->is_calibrated)
            VECTOR_PUSH(job->arena, &missed, node_label(unit->node));
    }
    REQUIRE(reaches_any, "no sample reaches any layer, so there is nothing to quantize");
    if (missed.count > 0)
        warning_report(&job->options->warnings,
                       error_invalid("these layers stay in float, since no sample reaches them: %s",
                                     text_join(job->arena, &missed, "'", NAMES_IN_A_MESSAGE)));
    return NULL;
}

static Error *calibrate(Job *job) {
    Method method = job->options->quantizing.method;
    TRY(gather_statistics(job, method_needs_histograms(method)));
    if (method.kind == METHOD_AUTOMATIC)
        TRY(search_method(&job->search, &method));
    else
        survey_set_grids(job->search.survey, method);
    job->method = method_name(method, job->root);
    return check_coverage(job);
}

// ---- The whole ----

static Error *quantize(void *context) {
    Job *job = context;
    const Request *request = &job->options->quantizing;
    job->arena = arena_child(job->root);
    job->search = (Search){.trial = run_trial, .context = job};
    TRY(check_request(request));
    TRY(error_context(find_target(job), "cannot write %s", job->path));
    TRY(model_error(job->handle, survey_model(job)));
    if (request->samples.read && request->samples.count > 0)
        TRY(open_samples(job));
    if (request->scheme.mode == RABBET_QUANTIZE_STATIC)
        TRY(calibrate(job));
    TRY(search_choice(&job->search));

    Model model;
    TRY(make_model(job, job->arena, job->search.choice, true, &model));
    job->report = quantization_report(job->root, &job->search, job->method);
    TRY(error_context(job->format->write(&model, job->arena, job->path, job->extension), "cannot write %s",
                      job->path));
    arena_destroy(job->arena);
    return NULL;
}

Error *model_quantize(rabbet_model *model, const char *path, const Options *options, const rabbet_host *host,
                      rabbet_quantization **out_quantization) {
    Job job = {arena_create(), .handle = model, .path = path, .options = options, .host = host};
    TRY(arena_initialize(job.root, quantize, &job));
    *out_quantization = job.report;
    return NULL;
}
