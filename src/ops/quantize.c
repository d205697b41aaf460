// QuantizeLinear and DequantizeLinear. Elements go a chunk at a time through buffers of floats, beside their
// own scales and zero points, so that one plain loop serves every type and every granularity.
#include <inttypes.h>
#include <math.h>

#include "graph/convert.h"
#include "ops/families.h"
#include "ops/reals.h"

enum { INPUT, SCALE, ZERO_POINT };
enum {
    CHUNK = 1024, // a whole number of bytes in every type
    TASK_ELEMENTS = 16 * CHUNK,
};

#define WIDE_DTYPES (DTYPE(FLOAT32) | DTYPE(FLOAT16) | DTYPE(BFLOAT16))
#define SCALE_DTYPES (WIDE_DTYPES | DTYPE(FLOAT8_E8M0))
#define NARROW_DTYPES                                                            \
    (DTYPE(INT8) | DTYPE(UINT8) | DTYPE(INT16) | DTYPE(UINT16) | DTYPES_PACKED | \
     (DTYPES_FLOAT8 & ~DTYPE(FLOAT8_E8M0)))

// ---- Shapes ----

static Error *check_blocks(const OpCall *call, int axis, int64_t block_size) {
    Shape blocks = call->inputs[INPUT]->shape;
    Dim length = blocks.dims[axis];
    blocks.dims[axis] = dim_is_known(length) ? divide_up(length, block_size) : DIM_UNKNOWN;
    return op_check_shape(call, SCALE, &blocks);
}

// Whatever the attributes say, a single scale serves the whole tensor.
static Error *check_parameters(const OpCall *call) {
    const Shape *input = &call->inputs[INPUT]->shape;
    const Shape *scale = &call->inputs[SCALE]->shape;
    int64_t block_size = node_int(call->node, "block_size");
    REQUIRE(block_size >= 0, "the attribute block_size cannot be %" PRId64, block_size);
    if (shape_count(scale) == 1)
        return op_check_scalar(call, ZERO_POINT);
    if (!dim_is_known(shape_count(scale)) || input->rank == RANK_UNKNOWN)
        return NULL;
    TRY(op_check_shape(call, ZERO_POINT, scale));
    int axis = 0;
    TRY(op_axis(call, "axis", input->rank, &axis));
    if (block_size > 0)
        return check_blocks(call, axis, block_size);
    return op_check_shape(call, SCALE, &SHAPE(input->dims[axis]));
}

// A type attribute of 0 leaves the fallback.
static Error *read_dtype(const OpCall *call, const char *attribute, DTypeSet allowed, DType *dtype) {
    int64_t number = node_int(call->node, attribute);
    REQUIRE(number == 0 || (number > 0 && number < 64 && dtype_in((DType)number, allowed)),
            "the attribute %s cannot be %" PRId64, attribute, number);
    if (number != 0)
        *dtype = (DType)number;
    return NULL;
}

static Error *read_precision(const OpCall *call, DType *out_precision) {
    DType scale = call->inputs[SCALE]->dtype;
    *out_precision = scale == RABBET_INT32         ? RABBET_FLOAT64
                     : scale == RABBET_FLOAT8_E8M0 ? RABBET_FLOAT32
                                                   : scale;
    return read_dtype(call, "precision", DTYPES_FLOAT, out_precision);
}

static Error *infer_quantize(const OpCall *call) {
    const Tensor *zero_point = op_input(call, ZERO_POINT);
    TRY(op_check_dtype(call, SCALE, SCALE_DTYPES | DTYPE(INT32)));
    TRY(op_check_dtype(call, ZERO_POINT, NARROW_DTYPES));
    DType dtype = zero_point ? zero_point->dtype : RABBET_UINT8;
    TRY(read_dtype(call, "output_dtype", NARROW_DTYPES, &dtype));
    REQUIRE(!zero_point || zero_point->dtype == dtype, "output_dtype is %s, but the zero point is %s",
            dtype_name(dtype), dtype_name(zero_point->dtype));
    *call->outputs[0] = (Tensor){dtype, .shape = call->inputs[INPUT]->shape};
    TRY(read_precision(call, &dtype));
    return check_parameters(call);
}

static Error *infer_dequantize(const OpCall *call) {
    TRY(op_check_dtype(call, SCALE, SCALE_DTYPES));
    TRY(op_check_same_dtype(call, ZERO_POINT, INPUT));
    DType dtype = call->inputs[SCALE]->dtype;
    TRY(read_dtype(call, "output_dtype", WIDE_DTYPES, &dtype));
    REQUIRE(dtype_in(dtype, WIDE_DTYPES), "a scale of %s needs the attribute output_dtype",
            dtype_name(dtype));
    *call->outputs[0] = (Tensor){dtype, .shape = call->inputs[INPUT]->shape};
    return check_parameters(call);
}

// ---- Which scale and zero point an element has ----

// The tensor is taken as [outer, length, inner]. Steps count parameters.
typedef struct Granularity {
    int64_t length;
    int64_t inner;
    int64_t block_size;
    int64_t outer_step;
    int64_t block_step;
    bool varies_within; // along the inner axes
} Granularity;

static Granularity granularity_of(const OpCall *call) {
    const Shape *shape = &call->inputs[INPUT]->shape;
    if (tensor_count(call->inputs[SCALE]) == 1)
        return (Granularity){.length = 1, .inner = shape_count(shape), .block_size = 1};
    int axis = 0;
    error_free(op_axis(call, "axis", shape->rank, &axis));
    int64_t length = shape->dims[axis];
    int64_t inner = shape_product(shape, axis + 1, shape->rank);
    int64_t block_size = node_int(call->node, "block_size");
    if (block_size == 0 && inner == 1)
        return (Granularity){.length = 1, .inner = length, .block_size = 1, .varies_within = true};
    if (block_size == 0)
        return (Granularity){length, inner, .block_size = 1, .block_step = 1};
    return (Granularity){length, inner, block_size, divide_up(length, block_size) * inner, inner, inner > 1};
}

// Gives each of `count` elements from `first` on its own copy of its parameter.
static void spread(const Granularity *grain, const float *parameters, int64_t first, int count, float *to) {
    for (int64_t at = first; at < first + count;) {
        int64_t within = at % grain->inner;
        int64_t along = at / grain->inner % grain->length;
        const float *from = parameters + at / grain->inner / grain->length * grain->outer_step +
                            along / grain->block_size * grain->block_step;
        int64_t rows = MIN(grain->block_size - along % grain->block_size, grain->length - along);
        int64_t run = MIN((grain->varies_within ? 1 : rows) * grain->inner - within, first + count - at);
        if (grain->varies_within) {
            memcpy(to, from + within, run * sizeof *to);
        } else {
            float parameter = *from;
            for (int64_t i = 0; i < run; i++)
                to[i] = parameter;
        }
        to += run;
        at += run;
    }
}

// ---- Kernels ----

typedef struct Chunk {
    int count;
    float values[CHUNK];
    float scales[CHUNK];
    float zero_points[CHUNK];
} Chunk;

typedef struct Job {
    const Tensor *input;
    const Tensor *output;
    Granularity grain;
    const float *scales;
    const float *zero_points; // NULL if they are omitted
    bool is_uniform;
    DType precision;
    bool saturates;
    bool ties_away;
    void (*finish)(const struct Job *job, Chunk *chunk, void *to);
} Job;

static void run_task(void *context, int64_t task, int worker) {
    (void)worker;
    const Job *job = context;
    int64_t begin = task * TASK_ELEMENTS;
    int64_t end = MIN(begin + TASK_ELEMENTS, tensor_count(job->input));
    Chunk chunk;
    if (!job->zero_points)
        memset(chunk.zero_points, 0, MIN(end - begin, CHUNK) * sizeof(float));
    for (int64_t first = begin; first < end; first += CHUNK) {
        chunk.count = (int)MIN(end - first, CHUNK);
        if (first == begin || !job->is_uniform) {
            spread(&job->grain, job->scales, first, chunk.count, chunk.scales);
            if (job->zero_points)
                spread(&job->grain, job->zero_points, first, chunk.count, chunk.zero_points);
        }
        const uint8_t *from = (const uint8_t *)job->input->data + dtype_bytes(job->input->dtype, first);
        convert_elements(chunk.values, RABBET_FLOAT32, from, job->input->dtype, chunk.count);
        job->finish(job, &chunk, (uint8_t *)job->output->data + dtype_bytes(job->output->dtype, first));
    }
}

static Error *run_chunks(const OpCall *call, Job job) {
    job.input = call->inputs[INPUT];
    job.output = call->outputs[0];
    job.grain = granularity_of(call);
    job.scales = op_read_as(call, SCALE, RABBET_FLOAT32);
    job.zero_points = op_read_as(call, ZERO_POINT, RABBET_FLOAT32);
    job.is_uniform = tensor_count(call->inputs[SCALE]) == 1;
    int64_t count = tensor_count(job.input);
    pool_run(pool_for_work(call, (double)count), divide_up(count, TASK_ELEMENTS), run_task, &job);
    return NULL;
}

static void dequantize_chunk(const Job *job, Chunk *chunk, void *to) {
    float *results = job->output->dtype == RABBET_FLOAT32 ? to : chunk->values;
    int count = chunk->count;
    for (int i = 0; i < count; i++)
        results[i] = (chunk->values[i] - chunk->zero_points[i]) * chunk->scales[i];
    if (results != to)
        convert_elements(to, job->output->dtype, results, RABBET_FLOAT32, count);
}

static Error *run_dequantize(const OpCall *call) {
    return run_chunks(call, (Job){.finish = dequantize_chunk});
}

static void round_to_precision(float *values, int count, DType precision) {
    uint16_t narrow[CHUNK];
    if (precision == RABBET_FLOAT32)
        return;
    convert_elements(narrow, precision, values, RABBET_FLOAT32, count);
    convert_elements(values, RABBET_FLOAT32, narrow, precision, count);
}

static void divide_by_scales(const Job *job, Chunk *chunk) {
    int count = chunk->count;
    if (job->precision == RABBET_FLOAT64) {
        // Rounding to float32 first could make a tie that was not there.
        bool gives_integers = !dtype_is_float(job->output->dtype);
        for (int i = 0; i < count; i++) {
            double quotient = (double)chunk->values[i] / chunk->scales[i];
            chunk->values[i] = (float)(gives_integers ? nearbyint(quotient) : quotient);
        }
        return;
    }
    round_to_precision(chunk->values, count, job->precision);
    round_to_precision(chunk->scales, count, job->precision);
    for (int i = 0; i < count; i++)
        chunk->values[i] /= chunk->scales[i];
    round_to_precision(chunk->values, count, job->precision);
}

static void quantize_to_floats(const Job *job, Chunk *chunk, void *to) {
    divide_by_scales(job, chunk);
    // Subtracting keeps the sign of a zero.
    for (int i = 0; i < chunk->count; i++)
        chunk->values[i] -= 0 - chunk->zero_points[i];
    convert_rounded(to, job->output->dtype, chunk->values, RABBET_FLOAT32, chunk->count,
                    (Rounding){.saturate = job->saturates});
}

// NaN becomes the least integer.
static void quantize_to_integers(const Job *job, Chunk *chunk, void *to) {
    // Next to this number floats are whole, so adding it rounds, with ties to even.
    const float rounder = 0x1.8p23F;
    DType dtype = job->output->dtype;
    float low = (float)dtype_lowest(dtype);
    float high = (float)dtype_highest(dtype);
    int count = chunk->count;
    int32_t integers[CHUNK];
    divide_by_scales(job, chunk);
    for (int i = 0; job->ties_away && i < count; i++)
        chunk->values[i] = roundf(chunk->values[i]);
    for (int i = 0; i < count; i++) {
        float whole = (chunk->values[i] + rounder) - rounder + chunk->zero_points[i];
        whole = whole > low ? whole : low;
        chunk->values[i] = whole < high ? whole : high;
    }
    for (int i = 0; i < count; i++)
        integers[i] = (int32_t)chunk->values[i];
    convert_elements(to, dtype, integers, RABBET_INT32, count);
}

static Error *run_quantize(const OpCall *call) {
    Job job = {.saturates = node_int(call->node, "saturate") != 0,
               .ties_away = node_int(call->node, "ties_away") != 0,
               .finish = dtype_is_float(call->outputs[0]->dtype) ? quantize_to_floats : quantize_to_integers};
    TRY(read_precision(call, &job.precision));
    return run_chunks(call, job);
}

// `ties_away` is our own attribute. It says that the model's own runtime rounds as LiteRT does: ties go away
// from zero, and convolutions are rescaled in fixed point, which integer kernels follow to the bit.
#define SHARED_RULES INT_RULE("axis", 1), INT_RULE("block_size", 0), INT_RULE("output_dtype", 0)

static const Op ops[] = {
    {"QuantizeLinear", 2, 3,
     .attributes = RULES(SHARED_RULES, INT_RULE("precision", 0), INT_RULE("saturate", 1),
                         OPTIONAL_RULE("ties_away", INT)),
     .accepts = WIDE_DTYPES | DTYPE(INT32), .infer = infer_quantize, .run = run_quantize},
    {"DequantizeLinear", 2, 3, .attributes = RULES(SHARED_RULES), .traits = OP_NEVER_FOLDED,
     .accepts = NARROW_DTYPES | DTYPES_INDEX | DTYPE(UINT32), .infer = infer_dequantize,
     .run = run_dequantize},
};

const OpFamily quantize_ops = {ops, COUNT_OF(ops)};
