// Convolution and attention by cuDNN: the engines that its heuristics suggest, less those that are inexact.
#include "device/dnn_graph.h"

enum { MOST_SUGGESTIONS = 64, MOST_ENGINES = 8 };

typedef struct DnnOffer {
    Offer offer;
    Queue *queue;
    const Problem *problem;
    Describer describer;
    Descriptor configurations[MOST_ENGINES];
    Descriptor plans[MOST_ENGINES];
    int count;
} DnnOffer;

static void destroy_handle(void *handle) {
    error_free(DNN(cudnnDestroy, handle));
}

static Error *take_error(Describer *describer) {
    Error *error = describer->error;
    describer->error = NULL;
    return error;
}

static bool is_harmful(const Problem *problem, cudnnBackendNumericalNote_t note) {
    // On float32, the tensor cores would mean TF32.
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE)
        return problem->dtype == RABBET_FLOAT32;
    return note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
}

static Error *judge(DnnOffer *offer, Descriptor configuration, bool *out_is_wanted) {
    Descriptor engine = dnn_describe(&offer->describer, CUDNN_BACKEND_ENGINE_DESCRIPTOR, NULL);
    TRY(take_error(&offer->describer));
    int64_t count = 0;
    TRY(DNN(cudnnBackendGetAttribute, configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
            CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine));
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    TRY(DNN(cudnnBackendGetAttribute, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
            COUNT_OF(notes), &count, notes));
    *out_is_wanted = true;
    for (int i = 0; i < MIN(count, COUNT_OF(notes)); i++)
        *out_is_wanted &= !is_harmful(offer->problem, notes[i]);

    // Engines that compile themselves take most of a second each, and attention has no others.
    cudnnBackendBehaviorNote_t behaviors[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    TRY(DNN(cudnnBackendGetAttribute, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
            COUNT_OF(behaviors), &count, behaviors));
    for (int i = 0; i < MIN(count, COUNT_OF(behaviors)) && offer->problem->kind != PROBLEM_ATTENTION; i++)
        *out_is_wanted &= behaviors[i] != CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    return NULL;
}

static Error *add_suggestions(DnnOffer *offer, Descriptor graph, cudnnBackendHeurMode_t mode) {
    Describer *describer = &offer->describer;
    Descriptor heuristics = DESCRIBE(describer, ENGINEHEUR, LINK(ENGINEHEUR_OPERATION_GRAPH, graph),
                                     SETTING(ENGINEHEUR_MODE, HEUR_MODE, cudnnBackendHeurMode_t, mode));
    Descriptor suggestions[MOST_SUGGESTIONS];
    for (int i = 0; i < MOST_SUGGESTIONS; i++)
        suggestions[i] = dnn_describe(describer, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, NULL);
    TRY(take_error(describer));
    int64_t count = 0;
    TRY(DNN(cudnnBackendGetAttribute, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
            CUDNN_TYPE_BACKEND_DESCRIPTOR, MOST_SUGGESTIONS, &count, suggestions));
    for (int i = 0; i < MIN(count, MOST_SUGGESTIONS) && offer->count < MOST_ENGINES; i++) {
        bool is_wanted = false;
        TRY(judge(offer, suggestions[i], &is_wanted));
        if (is_wanted)
            offer->configurations[offer->count++] = suggestions[i];
    }
    return NULL;
}

static Error *prepare(Offer *base, int variant) {
    DnnOffer *offer = (DnnOffer *)base;
    if (variant >= offer->count)
        return error_unsupported("cuDNN has only %d engines", offer->count);
    if (offer->plans[variant])
        return NULL;
    Descriptor plan = DESCRIBE(&offer->describer, EXECUTION_PLAN,
                               SETTING(EXECUTION_PLAN_HANDLE, HANDLE, cudnnHandle_t, offer->queue->dnn),
                               LINK(EXECUTION_PLAN_ENGINE_CONFIG, offer->configurations[variant]));
    Error *error = take_error(&offer->describer);
    if (error) {
        // Whatever is wrong with this engine, another may do.
        Error *refusal = error_unsupported("%s", error->message);
        error_free(error);
        return refusal;
    }
    int64_t count = 0;
    int64_t bytes = 0;
    TRY(DNN(cudnnBackendGetAttribute, plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
            &count, &bytes));
    if (bytes > offer->problem->workspace_bytes)
        return error_unsupported("the engine needs too large a workspace");
    offer->plans[variant] = plan;
    return NULL;
}

static Error *execute(const DnnOffer *offer, int variant, void *const *operands, Descriptor pack) {
    const Describer *describer = &offer->describer;
    float scale = (float)offer->problem->attention.scale;
    void *addresses[OPERAND_COUNT];
    for (int i = 0; i < describer->operand_count; i++)
        addresses[i] = describer->operands[i] == OPERAND_SCALE ? &scale : operands[describer->operands[i]];
    TRY(DNN(cudnnBackendSetAttribute, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
            describer->operand_count, describer->operands));
    TRY(DNN(cudnnBackendSetAttribute, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
            describer->operand_count, addresses));
    TRY(DNN(cudnnBackendSetAttribute, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1,
            &operands[OPERAND_WORKSPACE]));
    TRY(DNN(cudnnBackendFinalize, pack));
    return DNN(cudnnBackendExecute, offer->queue->dnn, offer->plans[variant], pack);
}

static Error *run(Offer *base, int variant, void *const *operands) {
    Descriptor pack = NULL;
    TRY(DNN(cudnnBackendCreateDescriptor, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack));
    Error *error = execute((const DnnOffer *)base, variant, operands, pack);
    error_free(DNN(cudnnBackendDestroyDescriptor, pack));
    return error;
}

Error *dnn_ask(Queue *queue, Arena *arena, const Problem *problem, Offer **out_offer) {
    if (!queue->dnn) {
        TRY(DNN(cudnnCreate, &queue->dnn));
        arena_defer(queue->arena, destroy_handle, queue->dnn);
        TRY(DNN(cudnnSetStream, queue->dnn, queue->stream));
    }
    DnnOffer *offer = ARENA_NEW(arena, DnnOffer);
    *offer = (DnnOffer){{prepare, run}, queue, problem, {arena}};
    *out_offer = &offer->offer;
    Descriptor graph = dnn_describe_problem(&offer->describer, queue->dnn, problem);
    TRY(take_error(&offer->describer));
    TRY(library_forgive(add_suggestions(offer, graph, CUDNN_HEUR_MODE_A)));
    return offer->count > 0 ? NULL : add_suggestions(offer, graph, CUDNN_HEUR_MODE_FALLBACK);
}
