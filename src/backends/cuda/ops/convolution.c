// Conv. Most are layers as they stand; depthwise ones have a kernel of their own, and those with too few
// channels for the tensor cores are unfolded into a product.
#include "ops/layer.h"
#include "ops/operators.h"

enum { MOST_DEPTHWISE_REACH = 16, MOST_UNFOLDED_TAPS = 1024 };
// A depthwise thread takes more pixels only while that leaves this many threads for each multiprocessor.
enum { PLENTY_OF_THREADS = 512 };

static int64_t reach_of(const WindowAxis *axis, int64_t span) {
    return (span - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

static Launch *depthwise_launch(Planner *planner, const Layer *layer, const Tensor *weights, int64_t span,
                                const Term *tail, const Tensor *destination) {
    const Window *window = &layer->geometry.window;
    int lanes = writer_lanes(tail, destination, window->channels);
    lanes = MIN(lanes, VECTOR_BYTES / dtype_facts(weights->storage).size);
    int64_t spans = divide_up(window->x.output, span);
    Source source = source_begin(planner);
    source_window(&source, window);
    source_define(&source, "Element", dtype_facts(weights->storage).stored_as);
    source_constant(&source, "SPAN", span);
    source_size(&source, "spans", spans);
    source_pointer(&source, "input", &layer->input);
    source_pointer(&source, "weights", weights);
    source_writer(&source, tail, destination, lanes);
    return source_finish_flat(&source, "depthwise.cu",
                              window->images * window->y.output * spans * window->channels, lanes);
}

static void finish_depthwise(Planner *planner, Term *tail, Tensor destination) {
    static const char *const names[] = {"depthwise by 1", "depthwise by 2", "depthwise by 4"};
    const Layer *layer = tail->head->work;
    const Window *window = &layer->geometry.window;
    Tensor weights = settle_plain(planner, layer->weights, layer->input.storage);
    int64_t threads = window_pixels(window) * window->channels / MOST_LANES;
    int64_t plenty = planner->context->device.multiprocessors * PLENTY_OF_THREADS;
    const char *wanted = planner->context->preferred_method;
    Methods methods = {0};
    for (int i = 0; i < COUNT_OF(names); i++) {
        bool is_worthwhile = threads >= plenty || (wanted && text_equal(wanted, names[i]));
        if (i == 0 || (is_worthwhile && reach_of(&window->x, 1 << i) <= MOST_DEPTHWISE_REACH))
            add_method(
                planner, &methods,
                (Method){names[i], {depthwise_launch(planner, layer, &weights, 1 << i, tail, &destination)}});
    }
    add_step(planner, tail, methods);
}

static bool is_depthwise(const Convolution *geometry) {
    const Window *window = &geometry->window;
    return geometry->groups == window->channels && geometry->groups == geometry->filters &&
           MAX(reach_of(&window->y, 1), reach_of(&window->x, 1)) <= MOST_DEPTHWISE_REACH;
}

static bool is_better_unfolded(const Convolution *geometry) {
    const Window *window = &geometry->window;
    return geometry->groups == 1 && window->channels > 0 && window->channels < MOST_LANES &&
           window->y.taps * window->x.taps <= MOST_UNFOLDED_TAPS;
}

static Tensor unfold(Planner *planner, const Window *window, Term *images, int64_t row_length) {
    Shape shape = SHAPE(window->images, window->y.input, window->x.input, window->channels);
    Tensor input = settle_reshaped(planner, images, shape);
    Tensor rows = scratch_tensor(planner, input.dtype, working_type(planner, input.dtype),
                                 SHAPE(window_pixels(window), row_length));
    Term *work = reading_head(planner, images, rows.shape, NULL, NULL);
    work->node = NULL;
    Source source = source_begin(planner);
    source_window(&source, window);
    source_constant(&source, "CHANNELS", window->channels);
    source_constant(&source, "ROW_LENGTH", row_length);
    source_size(&source, "image_step", input.strides[0]);
    source_size(&source, "y_step", input.strides[1]);
    source_size(&source, "x_step", input.strides[2]);
    source_size(&source, "channel_step", input.strides[3]);
    source_pointer(&source, "input", &input);
    source_writer(&source, work, &rows, MOST_LANES);
    add_kernel_step(planner, work, "unfold",
                    source_finish_flat(&source, "unfold.cu", shape_count(&rows.shape), MOST_LANES));
    return rows;
}

static Layer unfolded_layer(Planner *planner, const Convolution *geometry, Tensor weights) {
    const Window *window = &geometry->window;
    int64_t depth = window->channels * window->y.taps * window->x.taps;
    int64_t padded = round_up(depth, MOST_LANES);
    Tensor rows = unfold(planner, window, input_term(planner, 0), padded);
    Tensor matrix = fresh_tensor(planner, rows.dtype, rows.storage, SHAPE(geometry->filters, padded),
                                 tensor_is_constant(&weights));
    assign(planner, tensor_slice(matrix, 1, 0, depth),
           leaf(planner, settle_reshaped(planner, leaf(planner, weights), SHAPE(geometry->filters, depth))));
    assign(planner, tensor_slice(matrix, 1, depth, padded - depth), literal(planner, 0));
    return (Layer){
        {window_pointwise(rows.shape.dims[0], padded), geometry->filters, 1}, rows, leaf(planner, matrix)};
}

static Term *convolve(Planner *planner) {
    Term *input = input_term(planner, 0);
    Term *given = input_term(planner, 1);
    Convolution geometry = {window_resolve(planner, &input->shape, given->shape.dims + 2),
                            given->shape.dims[0], node_int(planner->node, "group")};
    Tensor weights = settle_reshaped(
        planner, given,
        SHAPE(geometry.filters, given->shape.dims[1], geometry.window.y.taps, geometry.window.x.taps));
    Shape shape = result_shape(planner, 0);
    if (is_better_unfolded(&geometry))
        return layer_head(planner, unfolded_layer(planner, &geometry, weights), shape);

    Layer layer = {geometry, settle_plain(planner, input, working_type(planner, input->dtype))};
    bool has_own_kernel = is_depthwise(&geometry);
    layer.weights =
        leaf(planner, tensor_permute(weights, has_own_kernel ? (int[]){2, 3, 1, 0} : (int[]){0, 2, 3, 1}));
    Term *head = layer_head(planner, layer, shape);
    head->finish = has_own_kernel ? finish_depthwise : head->finish;
    return head;
}

static void plan_convolution(Planner *planner) {
    Term *sums = convolve(planner);
    Term *bias = input_term(planner, 2);
    define_result(planner, 0, bias ? APPLY(planner, "Add", sums, bias) : sums);
}

static const char *refuse_convolution(const Node *node) {
    return window_refusal(
        node,
        MAX(host->value_rank(host->node_input(node, 0)), host->value_rank(host->node_input(node, 1))) - 2);
}

const Operator convolution_operators[] = {{"Conv", plan_convolution, refuse_convolution}, {0}};
