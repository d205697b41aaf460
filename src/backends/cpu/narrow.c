#include "backends/cpu/narrow.h"

#include <inttypes.h>
#include <math.h>

#include "backends/cpu/isa.h"
#include "graph/convert.h"
#include "ops/groups.h"
#include "ops/weights.h"

#define DTYPES_SIGNED_FIELDS (DTYPE(INT8) | DTYPE(INT4) | DTYPE(INT2))
#define DTYPES_FIELDS (DTYPES_SIGNED_FIELDS | DTYPE(UINT8) | DTYPE(UINT4) | DTYPE(UINT2))

// ---- Integers ----

// Flipping the highest bit of a signed integer and of its zero point makes both unsigned.
typedef struct Fields {
    const uint8_t *bytes;
    int bits;
    int flip;
} Fields;

static Fields fields_of(const void *data, DType dtype) {
    int bits = dtype_bits(dtype);
    return (Fields){data, bits, dtype_in(dtype, DTYPES_SIGNED_FIELDS) ? 1 << (bits - 1) : 0};
}

static inline uint8_t field_at(Fields fields, uint64_t index) {
    uint64_t bit = index * fields.bits;
    return (fields.bytes[bit / 8] >> bit % 8 & ((1 << fields.bits) - 1)) ^ fields.flip;
}

static void pack_header(const QuantizedSource *quantized, int64_t group, Range columns, int64_t width,
                        uint8_t *to) {
    const Grain *grain = &quantized->grain;
    Fields zero_points = fields_of(quantized->zero_points, quantized->dtype);
    for (int64_t i = 0; i < columns.end - columns.begin; i++) {
        int64_t index = group * grain->group_step + (columns.begin + i) * grain->column_step;
        float scale = quantized->scales[index] * quantized->source.scale;
        memcpy(to + i * sizeof scale, &scale, sizeof scale);
        to[width * sizeof scale + i] = zero_points.bytes ? field_at(zero_points, index) : zero_points.flip;
    }
}

static void pack_rows(const QuantizedSource *quantized, Range rows, Range columns, int64_t width,
                      uint8_t *to) {
    const GemmSource *source = &quantized->source;
    const Fields fields = fields_of(source->data, quantized->dtype);
    int64_t column_step = source->is_transposed ? source->stride : 1;
    int64_t channels = source->depth / MAX(source->taps, 1);
    for (int64_t i = 0; i < rows.end - rows.begin; i++) {
        int64_t row = rows.begin + i;
        int64_t place = source->taps > 1 ? row % channels * source->taps + row / channels : row;
        int64_t index =
            (source->is_transposed ? place : place * source->stride) + columns.begin * column_step;
        uint8_t *bytes = to + (fields.bits == 8 ? i : i / 2) * width;
        int shift = fields.bits == 8 ? 0 : (int)(i % 2) * 4;
        for (int64_t column = 0; column < columns.end - columns.begin; column++, index += column_step)
            bytes[column] |= field_at(fields, index) << shift;
    }
}

void narrow_pack_integers(const Kernels *kernels, const QuantizedSource *source, uint8_t *memory) {
    int64_t width = kernels->gemm->panel_columns;
    int64_t group_depth = source->grain.group_depth;
    int64_t group_bytes = narrow_group_bytes(MAX(dtype_bits(source->dtype), 4), group_depth) * width;
    Range columns;
    for (Range panels = {0, source->source.columns}; split_next_run(&panels, width, &columns);) {
        Range rows;
        for (Range groups = {0, source->source.depth}; split_next_run(&groups, group_depth, &rows);) {
            memset(memory, 0, group_bytes);
            pack_header(source, rows.begin / group_depth, columns, width, memory);
            pack_rows(source, rows, columns, width, memory + NARROW_HEADER_BYTES * width);
            memory += group_bytes;
        }
    }
}

// ---- Floats ----

// Packs the panel that begins at a column, in float32, and returns its width.
static int64_t pack_float_panel(const Kernels *kernels, GemmSource source, int64_t column, float *to) {
    source.data =
        (const char *)source.data + column * (source.is_transposed ? source.stride : 1) * sizeof *to;
    source.columns = MIN(source.columns - column, kernels->gemm->panel_columns);
    gemm_pack(kernels, &source, to);
    return round_up(source.columns, kernels->lanes);
}

// A power of two for each column brings its largest weight near the top of float16's range. So none
// overflows, and small ones keep their digits.
static void find_scales(const float *panel, int64_t depth, int64_t width, float *scales) {
    enum { TOP_EXPONENT = 15, LEAST_EXPONENT = -126 };
    memset(scales, 0, width * sizeof *scales);
    for (int64_t row = 0; row < depth; row++) {
        for (int64_t i = 0; i < width; i++) {
            float magnitude = fabsf(panel[row * width + i]);
            scales[i] = magnitude > scales[i] && magnitude < INFINITY ? magnitude : scales[i];
        }
    }
    for (int64_t i = 0; i < width; i++) {
        int exponent = 0;
        frexpf(scales[i], &exponent);
        scales[i] = ldexpf(1, MAX(exponent - TOP_EXPONENT, LEAST_EXPONENT));
    }
}

void narrow_pack_halves(const Kernels *kernels, const GemmSource *source, uint8_t *memory, Arena *scratch) {
    int64_t whole = kernels->gemm->panel_columns;
    int64_t depth = source->depth;
    float *scales = ARENA_ARRAY(scratch, float, whole);
    float *panel = ARENA_ARRAY(scratch, float, depth *whole);
    float *scaled = ARENA_ARRAY(scratch, float, depth *whole);
    for (int64_t column = 0; column < source->columns; column += whole) {
        int64_t width = pack_float_panel(kernels, *source, column, panel);
        find_scales(panel, depth, width, scales);
        for (int64_t row = 0; row < depth; row++) {
            for (int64_t i = 0; i < width; i++)
                scaled[row * whole + i] = panel[row * width + i] / scales[i];
        }
        memcpy(memset(memory, 0, NARROW_HEADER_BYTES * whole), scales, width * sizeof *scales);
        convert_elements(memory + NARROW_HEADER_BYTES * whole, RABBET_FLOAT16, scaled, RABBET_FLOAT32,
                         depth * whole);
        memory += narrow_group_bytes(16, depth) * whole;
    }
}

void narrow_round_panel(const Bf16Kernels *bf16, const float *panel, int64_t depth, int64_t width,
                        uint16_t *to) {
    enum { WIDEST_PANEL = 64 };
    for (int64_t row = 0; row < depth; row += 2, panel += 2 * width, to += 2 * width) {
        float paired[2 * WIDEST_PANEL];
        for (int64_t i = 0; i < width; i++) {
            paired[2 * i] = panel[i];
            paired[2 * i + 1] = row + 1 < depth ? panel[width + i] : 0;
        }
        bf16->round(paired, to, 2 * width);
    }
}

void narrow_pack_bf16(const Kernels *kernels, const GemmSource *source, uint16_t *memory, Arena *scratch) {
    int64_t whole = kernels->gemm->panel_columns;
    float *panel = ARENA_ARRAY(scratch, float, source->depth *whole);
    for (int64_t column = 0; column < source->columns; column += whole) {
        int64_t width = pack_float_panel(kernels, *source, column, panel);
        narrow_round_panel(isa_bf16(kernels), panel, source->depth, width,
                           memory + column * round_up(source->depth, 2));
    }
}

// ---- Choosing ----

// False where the groups would be too short to repay their scales.
static bool find_grain(const Node *dequantize, const GemmSource *source, Grain *out_grain) {
    enum { LEAST_GROUP_DEPTH = 8 };
    Scaling scaling = scaling_of(dequantize);
    *out_grain = (Grain){source->depth, 0, 0};
    if (scaling.count == 1)
        return true;
    int64_t block_size = scaling.block_size;
    bool is_along_columns = scaling.axis == !source->is_transposed;
    out_grain->column_step = 1;
    if (block_size == 0)
        return is_along_columns;
    if (is_along_columns || scaling.scales->shape.rank != 2 || block_size < LEAST_GROUP_DEPTH)
        return false;
    int64_t row_length = scaling.scales->shape.dims[1];
    *out_grain = (Grain){MIN(block_size, source->depth), source->is_transposed ? 1 : row_length,
                         source->is_transposed ? row_length : 1};
    return true;
}

const Bf16Kernels *narrow_bf16(const Compiler *compiler, int64_t depth) {
    enum { LEAST_DEPTH = 32 }; // a shorter one leaves little to gain
    return compiler->precision == RABBET_PRECISION_BF16 && depth >= LEAST_DEPTH ? isa_bf16(compiler->kernels)
                                                                                : NULL;
}

// Small weights stay in the cache as they are.
static bool choose_for_floats(const Compiler *compiler, PackedMatrix *matrix) {
    enum { LEAST_HALVED_WEIGHTS = 32 << 10 };
    if (compiler->precision == RABBET_PRECISION_FP16 &&
        matrix->depth * matrix->columns >= LEAST_HALVED_WEIGHTS)
        matrix->bits = 16;
    matrix->bf16 = narrow_bf16(compiler, matrix->depth);
    return !gemm_has_floats(matrix);
}

static void pack_quantized(Compiler *compiler, const Node *dequantize, GemmSource source, Grain grain,
                           uint8_t *memory) {
    const Tensor *integers = compile_read_weights(compiler, dequantize->inputs[0]);
    const Tensor *stored = compile_read_weights(compiler, dequantize->inputs[1]);
    const Value *zero_points = node_input(dequantize, 2);
    float *scales = ARENA_ARRAY(compiler->scratch, float, tensor_count(stored));
    convert_elements(scales, RABBET_FLOAT32, stored->data, stored->dtype, tensor_count(stored));
    source.data = integers->data;
    QuantizedSource quantized = {source, integers->dtype, grain, scales,
                                 zero_points ? compile_read_weights(compiler, zero_points)->data : NULL};
    narrow_pack_integers(compiler->kernels, &quantized, memory);
    tensor_evict(integers);
    tensor_evict(stored);
}

static void pack_floats(Compiler *compiler, const Value *weights, GemmSource source, bool is_bf16,
                        void *memory) {
    source.data = compile_read_weights(compiler, weights)->data;
    if (is_bf16)
        narrow_pack_bf16(compiler->kernels, &source, memory, compiler->scratch);
    else
        narrow_pack_halves(compiler->kernels, &source, memory, compiler->scratch);
}

bool narrow_compile(Compiler *compiler, const Value *weights, GemmSource source, PackedMatrix *out_matrix) {
    const Node *dequantize = match_quantized_weights(weights);
    PackedMatrix matrix = {.depth = source.depth, .columns = source.columns, .group_depth = source.depth};
    Grain grain = {0};
    bool keeps_integers = dequantize && dtype_in(dequantize->inputs[0]->tensor.dtype, DTYPES_FIELDS) &&
                          find_grain(dequantize, &source, &grain);
    if (keeps_integers) {
        matrix.bits = MAX(dtype_bits(dequantize->inputs[0]->tensor.dtype), 4);
        matrix.group_depth = grain.group_depth;
    } else if (!choose_for_floats(compiler, &matrix)) {
        return false;
    }
    compiler->uses_precision |= !keeps_integers;
    const char *layout = arena_format(compiler->scratch, "narrow %d %d %" PRId64 " %a", matrix.bits,
                                      source.is_transposed, source.taps, source.scale);
    Packed packed = compile_packed(compiler, VALUES((Value *)weights),
                                   gemm_narrow_bytes(compiler->kernels, &matrix), layout);
    if (!packed.is_filled && keeps_integers)
        pack_quantized(compiler, dequantize, source, grain, packed.data);
    else if (!packed.is_filled)
        pack_floats(compiler, weights, source, matrix.bf16 != NULL, packed.data);
    matrix.data = packed.data;
    *out_matrix = matrix;
    return true;
}
