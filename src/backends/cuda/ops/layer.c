#include "ops/layer.h"

#include "ops/epilogue.h"

enum { BLAS_VARIANTS = 8, FUSED_DNN_VARIANTS = 6, PLAIN_DNN_VARIANTS = 2 };

static Launch *direct_launch(Planner *planner, const Layer *layer, const Tensor *weights, const Term *tail,
                             const Tensor *destination) {
    const Convolution *geometry = &layer->geometry;
    Source source = source_begin(planner);
    source_window(&source, &geometry->window);
    source_size(&source, "filters", geometry->filters);
    source_size(&source, "group_filters", geometry->filters / geometry->groups);
    source_size(&source, "group_channels", geometry->window.channels / geometry->groups);
    source_pointer(&source, "input", &layer->input);
    source_pointer(&source, "weights", weights);
    source_writer(&source, tail, destination, 1);
    return source_finish_flat(&source, "direct.cu", shape_count(&destination->shape), 1);
}

static bool is_product(const Convolution *geometry) {
    return geometry->groups == 1 && window_is_pointwise(&geometry->window);
}

static void add_libraries(Planner *planner, Methods *methods, const Layer *layer, Tensor weights, Term *tail,
                          Tensor destination) {
    const Convolution *geometry = &layer->geometry;
    LibraryCall call = {"cudnn convolution", {PROBLEM_CONVOLUTION, .convolution = *geometry},
                        layer->input,        weights,
                        geometry->filters,   FUSED_DNN_VARIANTS};
    if (is_product(geometry)) {
        int64_t depth = geometry->window.channels;
        Product product = {
            1, window_pixels(&geometry->window), geometry->filters, depth, {false, depth}, {true, depth}};
        call.name = "cublas product";
        call.problem = (Problem){PROBLEM_PRODUCT, .product = product};
        call.variants = BLAS_VARIANTS;
    }
    add_library_methods(planner, methods, call, tail, destination);
    // cuDNN's fused kernels are few, and some shapes have none.
    if (!is_product(geometry) && tail != tail->head) {
        call.name = "cudnn unfused convolution";
        call.bias_length = 0;
        call.variants = PLAIN_DNN_VARIANTS;
        add_library_methods(planner, methods, call, tail, destination);
    }
}

static void finish_layer(Planner *planner, Term *tail, Tensor destination) {
    const Layer *layer = tail->head->work;
    Tensor weights = settle_plain(planner, layer->weights, layer->input.storage);
    Methods methods = {0};
    if (shape_count(&layer->input.shape) > 0) {
        add_libraries(planner, &methods, layer, weights, tail, destination);
        add_tiled_methods(planner, &methods, layer, &weights, tail, &destination);
    }
    Launch *direct = direct_launch(planner, layer, &weights, tail, &destination);
    add_method(planner, &methods, (Method){"direct", {direct}, .is_last_resort = true});
    add_step(planner, tail, methods);
}

Term *layer_head(Planner *planner, Layer layer, Shape shape) {
    return reading_head(planner, leaf(planner, layer.input), shape, finish_layer,
                        arena_copy(planner->arena, &layer, sizeof layer));
}

// ---- Merging ----

static const Layer *layer_under(const Term *term) {
    const Layer *layer = term->head && term->head->finish == finish_layer ? term->head->work : NULL;
    if (!layer || !is_product(&layer->geometry) || !layer->weights->is_constant ||
        layer->weights->shape.rank != 2)
        return NULL;
    bool is_bare = term == term->head && term->shape.rank > 0 &&
                   term->shape.dims[term->shape.rank - 1] == layer->geometry.filters;
    return is_bare || (term->size == 3 && bias_in(term, term->head, layer->geometry.filters)) ? layer : NULL;
}

static bool can_merge(Term *const *terms, int count) {
    for (int i = 0; i < count; i++) {
        const Layer *layer = layer_under(terms[i]);
        if (!layer)
            return false;
        const Tensor *first = &layer_under(terms[0])->input;
        if (layer->input.buffer != first->buffer || layer->input.offset != first->offset ||
            !shape_equal(&layer->input.shape, &first->shape))
            return false;
    }
    return true;
}

void layers_merge(Planner *planner, Term **terms, int count) {
    if (!can_merge(terms, count))
        return;
    Layer merged = *layer_under(terms[0]);
    int64_t *filters = &merged.geometry.filters;
    for (int i = 1; i < count; i++)
        *filters += layer_under(terms[i])->geometry.filters;
    DType dtype = merged.input.dtype;
    Tensor weights = fresh_tensor(planner, dtype, merged.input.storage,
                                  SHAPE(*filters, merged.geometry.window.channels), true);
    Tensor bias = fresh_tensor(planner, dtype, dtype, SHAPE(*filters), true);
    Shape shape = SHAPE(window_pixels(&merged.geometry.window), *filters);
    Tensor result = scratch_tensor(planner, dtype, merged.input.storage, shape);
    merged.weights = leaf(planner, weights);
    Term *head = layer_head(planner, merged, shape);
    Term *sum = APPLY(planner, "Add", head, leaf(planner, bias));
    head->node = sum->node = NULL;

    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        Term *term = terms[i];
        int64_t length = layer_under(term)->geometry.filters;
        assign(planner, tensor_slice(weights, 0, start, length), layer_under(term)->weights);
        assign(planner, tensor_slice(bias, 0, start, length),
               term == term->head ? literal(planner, 0)
                                  : leaf(planner, settle_reshaped(planner, bias_in(term, term->head, length),
                                                                  SHAPE(length))));
        // The step answers for the nodes of all the terms.
        term->head->source = head->source;
        head->source = term;
        terms[i] =
            leaf(planner, settle_reshaped(planner, leaf(planner, tensor_slice(result, 1, start, length)),
                                          term->shape));
        start += length;
    }
    assign(planner, result, sum);
}
