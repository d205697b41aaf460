// DFT and STFT. A last axis of 1 holds real numbers, and one of 2 complex ones.
#include <inttypes.h>

#include "ops/families.h"
#include "ops/fft.h"
#include "ops/reals.h"

enum { DFT_LENGTH = 1, DFT_AXIS };
enum { STFT_STEP = 1, STFT_WINDOW, STFT_LENGTH };

// The input is [outer, signal, inner, parts] and the result [outer, frames, bins, inner, parts]. A DFT has
// one frame, and an STFT has no inner axes.
typedef struct FourierJob {
    const Tensor *input;
    const Tensor *output;
    int64_t signal;
    int64_t inner;
    int64_t frames;
    int64_t frame_step;
    int64_t length;
    int64_t bins;
    const double *window;
    bool is_inverse;
    bool gives_reals; // from half of a spectrum
    Fft fft;
    Complex *buffers;
} FourierJob;

// The inverse is the conjugate of the forward transform of the conjugate.
static void load_frame(const FourierJob *job, int64_t first, Complex *to) {
    int64_t parts = shape_dim(&job->input->shape, -1);
    int64_t length = job->length;
    for (int64_t i = 0; i < length; i++) {
        bool is_mirrored = job->gives_reals && i > length / 2;
        int64_t index = is_mirrored ? length - i : i;
        Complex sample = {0};
        if (index < job->signal) {
            int64_t at = (first + index * job->inner) * parts;
            sample = (Complex){real_at(job->input, at), parts == 2 ? real_at(job->input, at + 1) : 0};
        }
        sample = job->is_inverse != is_mirrored ? complex_conjugate(sample) : sample;
        to[i] = job->window ? complex_scaled(sample, job->window[i]) : sample;
    }
}

static inline double real_sample(const FourierJob *job, int64_t first, int64_t index) {
    double sample = index < job->signal ? real_at(job->input, first + index * job->inner) : 0;
    return job->window ? sample * job->window[index] : sample;
}

static void transform_reals(const FourierJob *job, int64_t first, Complex *buffer) {
    int64_t pairs = job->fft.length;
    for (int64_t i = 0; i < pairs; i++)
        buffer[i] = (Complex){real_sample(job, first, 2 * i), real_sample(job, first, 2 * i + 1)};
    fft_transform_real(&job->fft, buffer);
    for (int64_t bin = pairs + 1; bin < job->bins; bin++)
        buffer[bin] = complex_conjugate(buffer[job->length - bin]);
}

static void transform_frame(void *context, int64_t task, int worker) {
    const FourierJob *job = context;
    Complex *buffer = job->buffers + worker * job->fft.room;
    int64_t inner = task % job->inner;
    int64_t row = task / job->inner;
    int64_t start = row / job->frames * job->signal + row % job->frames * job->frame_step;
    if (job->fft.finer_roots) {
        transform_reals(job, start * job->inner + inner, buffer);
    } else {
        load_frame(job, start * job->inner + inner, buffer);
        fft_transform(&job->fft, buffer);
    }
    double scale = 1 / (double)job->length;
    for (int64_t bin = 0; bin < job->bins; bin++) {
        Complex value = job->is_inverse ? complex_scaled(complex_conjugate(buffer[bin]), scale) : buffer[bin];
        int64_t at = (row * job->bins + bin) * job->inner + inner;
        real_put(job->output, job->gives_reals ? at : 2 * at, value.real);
        if (!job->gives_reals)
            real_put(job->output, 2 * at + 1, value.imaginary);
    }
}

static void run_frames(const OpCall *call, FourierJob *job, int64_t length) {
    job->input = call->inputs[0];
    job->output = call->outputs[0];
    job->length = length;
    bool takes_pairs = shape_dim(&job->input->shape, -1) == 1 && length % 2 == 0 && !job->gives_reals;
    job->fft = takes_pairs ? fft_plan_real(call->scratch, length / 2) : fft_plan(call->scratch, length);
    int64_t count = shape_product(&job->output->shape, 0, job->output->shape.rank - 1) / job->bins;
    Pool *pool = count > 1 ? pool_for_work(call, 16 * (double)tensor_count(job->output)) : NULL;
    job->buffers = arena_buffer(call->scratch, pool_threads(pool) * job->fft.room * sizeof(Complex));
    pool_run(pool, count, transform_frame, job);
}

static Error *check_parts(const OpCall *call) {
    const Shape *shape = &call->inputs[0]->shape;
    Dim parts = shape_dim(shape, -1);
    REQUIRE(shape->rank == RANK_UNKNOWN ||
                (shape->rank >= 2 && !(dim_differs(parts, 1) && dim_differs(parts, 2))),
            "a signal must end with an axis of 1 or 2, but has the shape %s", shape_text(shape).text);
    return NULL;
}

// A positive scalar input, which may be open.
static Error *read_size(const OpCall *call, int slot, Dim fallback, const char *what, Dim *out_size) {
    TRY(op_check_list(call, slot, 1));
    *out_size = op_input(call, slot) ? tensor_element(call->inputs[slot], 0) : fallback;
    REQUIRE(!dim_is_known(*out_size) || (*out_size > 0 && *out_size <= MAX_ELEMENTS),
            "the %s cannot be %" PRId64, what, *out_size);
    return NULL;
}

static Dim count_bins(const OpCall *call, Dim length) {
    if (!node_int(call->node, "onesided") || node_int(call->node, "inverse"))
        return length;
    return dim_is_known(length) ? length / 2 + 1 : DIM_UNKNOWN;
}

static bool gives_reals(const OpCall *call) {
    return node_int(call->node, "onesided") && node_int(call->node, "inverse");
}

// The axis is -1 while it is unknown.
static Error *resolve_dft(const OpCall *call, int *out_axis, Dim *out_length) {
    const Shape *shape = &call->inputs[0]->shape;
    TRY(op_check_list(call, DFT_AXIS, 1));
    Dim given = op_input(call, DFT_AXIS) ? tensor_element(call->inputs[DFT_AXIS], 0) : -2;
    *out_axis = -1;
    if (!dim_is_known(given) || shape->rank == RANK_UNKNOWN)
        return NULL;
    TRY(shape_axis(given, shape->rank, out_axis));
    REQUIRE(*out_axis < shape->rank - 1, "the last axis holds the parts of a number, and has no transform");
    Dim size = shape->dims[*out_axis];
    return read_size(call, DFT_LENGTH, gives_reals(call) ? dim_add(dim_multiply(size, 2), -2) : size,
                     "length", out_length);
}

static Error *infer_dft(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Shape *output = &call->outputs[0]->shape;
    int axis = -1;
    Dim length = 0;
    TRY(check_parts(call));
    TRY(resolve_dft(call, &axis, &length));
    if (input->rank == RANK_UNKNOWN)
        return NULL;
    *output = axis < 0 ? shape_of_rank(input->rank) : *input;
    if (axis >= 0)
        output->dims[axis] = count_bins(call, length);
    output->dims[output->rank - 1] = gives_reals(call) ? 1 : 2;
    return NULL;
}

static Error *run_dft(const OpCall *call) {
    const Shape *shape = &call->inputs[0]->shape;
    int axis = 0;
    Dim length = 0;
    TRY(resolve_dft(call, &axis, &length));
    FourierJob job = {
        .signal = shape_dim(shape, axis),
        .inner = shape_product(shape, axis + 1, shape->rank - 1),
        .frames = 1,
        .bins = count_bins(call, length),
        .is_inverse = node_int(call->node, "inverse") != 0,
        .gives_reals = gives_reals(call),
    };
    run_frames(call, &job, length);
    return NULL;
}

static Error *resolve_stft(const OpCall *call, Dim *out_step, Dim *out_length) {
    const Tensor *window = op_input(call, STFT_WINDOW);
    Dim fallback = window ? tensor_count(window) : shape_dim(&call->inputs[0]->shape, 1);
    TRY(read_size(call, STFT_STEP, 1, "frame step", out_step));
    TRY(read_size(call, STFT_LENGTH, fallback, "frame length", out_length));
    *out_length = window ? dim_merge(fallback, *out_length) : *out_length;
    return op_check_shape(call, STFT_WINDOW, &SHAPE(*out_length));
}

static Error *infer_stft(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Shape expected = shape_of_rank(3);
    Dim step = 1;
    Dim length = 1;
    TRY(op_check_shape(call, 0, &expected));
    TRY(check_parts(call));
    TRY(op_check_dtype(call, STFT_WINDOW, DTYPES_FLOAT));
    TRY(resolve_stft(call, &step, &length));
    Dim signal = shape_dim(input, 1);
    Dim frames = DIM_UNKNOWN;
    if (shape_is_static(&SHAPE(signal, length, step))) {
        REQUIRE(length <= signal, "a frame of %" PRId64 " does not fit a signal of %" PRId64, length, signal);
        frames = (signal - length) / step + 1;
    }
    call->outputs[0]->shape = SHAPE(shape_dim(input, 0), frames, count_bins(call, length), 2);
    return NULL;
}

static Error *run_stft(const OpCall *call) {
    FourierJob job = {
        .signal = call->inputs[0]->shape.dims[1],
        .inner = 1,
        .frames = call->outputs[0]->shape.dims[1],
        .bins = call->outputs[0]->shape.dims[2],
        .window = op_read_as(call, STFT_WINDOW, RABBET_FLOAT64),
    };
    Dim length = 1;
    TRY(resolve_stft(call, &job.frame_step, &length));
    run_frames(call, &job, length);
    return NULL;
}

static const Op ops[] = {
    {"DFT", 1, 3, .attributes = RULES(INT_RULE("inverse", 0), INT_RULE("onesided", 0)),
     .shape_inputs = INPUT_BIT(DFT_LENGTH) | INPUT_BIT(DFT_AXIS), .accepts = DTYPES_FLOAT,
     .computes = REAL_DTYPES, .infer = infer_dft, .run = run_dft},
    {"STFT", 2, 4, .attributes = RULES(INT_RULE("onesided", 1)),
     .shape_inputs = INPUT_BIT(STFT_STEP) | INPUT_BIT(STFT_LENGTH), .accepts = DTYPES_FLOAT,
     .computes = REAL_DTYPES, .infer = infer_stft, .run = run_stft},
};

const OpFamily fourier_ops = {ops, COUNT_OF(ops)};
