// A tile is a few pixels of one output row, and one vector of their channels. Its taps overlap, so each input
// is loaded once for each row of the window and used for every tap that meets it. The inputs are found
// through a table of pointers, in which the padding points at zeros.
//
// With groups of several channels, a tile takes a turn for each. After a turn its sums move round by one lane
// within their groups, so each sum meets every channel of its group and then is back in its place.
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/simd.h"

enum { TILE_PIXELS = DEPTHWISE_TILE_PIXELS, LONGEST_RUN = 7, ANY = 0, RUN_OF_ANY = 4 };

extern const ActivationKernels ISA_NAME(activation_kernels);

// As [vector of channels][turn][tap].
static void pack(const void *weights, int64_t filters, int64_t group, int64_t taps, float *packed) {
    memset(packed, 0, group * taps * round_up(filters, LANES) * sizeof(float));
    for (int64_t channel = 0; channel < filters; channel++) {
        float *to = packed + (channel - channel % LANES) * group * taps + channel % LANES;
        int64_t member = channel % group;
        for (int64_t turn = 0; turn < group; turn++) {
            int64_t filter = channel - member + (member + turn) % group;
            const char *from = (const char *)weights + (filter * group + member) * taps * sizeof(float);
            for (int64_t tap = 0; tap < taps; tap++, to += LANES)
                memcpy(to, from + tap * sizeof(float), sizeof(float));
        }
    }
}

// ---- Tiles ----

// The constants that shape a tile's code.
typedef struct Tiling {
    int kernel;
    int stride;
    int pixels;
} Tiling;

// All that the tiles at one place share, whatever their channels.
typedef struct Site {
    // For each row of the window that is not padding: its weights, and then its input pixels.
    const float *const *table;
    const float *const *table_end;
    int64_t table_stride;
    int64_t shift; // to add to each input pixel
    int64_t kernel;
    int64_t tap_step; // in the table: 1, unless the taps share no pixels
    int64_t turns;
    int64_t taps;
    uint32_t rotation[LANES];
    int64_t channels;
    int pixels;
    const float *bias;
    const float *addend;
    int64_t addend_stride;
    bool clamps;
    float low;
    float high;
    float *output;
} Site;

// `tiling.kernel` taps that lie side by side.
INLINE void add_run(Vector *sums, Tiling tiling, const float *const *inputs, int64_t offset,
                    const float *weights, int64_t lanes) {
    Vector taps[LONGEST_RUN];
    UNROLL
    for (int tap = 0; tap < tiling.kernel; tap++)
        taps[tap] = vector_load(weights + tap * LANES);
    UNROLL
    for (int column = 0; column < (tiling.pixels - 1) * tiling.stride + tiling.kernel; column++) {
        Vector input = vector_load_up_to(inputs[column] + offset, lanes);
        UNROLL
        for (int tap = 0; tap < tiling.kernel; tap++) {
            int pixel = (column - tap) / tiling.stride;
            if (column >= tap && (column - tap) % tiling.stride == 0 && pixel < tiling.pixels)
                sums[pixel] = vector_accumulate(sums[pixel], input, taps[tap]);
        }
    }
}

INLINE void add_row(Vector *sums, Tiling tiling, const Site *site, const float *const *inputs, int64_t offset,
                    const float *weights, int64_t lanes) {
    if (tiling.kernel != ANY) {
        add_run(sums, tiling, inputs, offset, weights, lanes);
        return;
    }
    int64_t tap = 0;
    tiling.kernel = RUN_OF_ANY;
    for (; site->tap_step == 1 && tap + RUN_OF_ANY <= site->kernel; tap += RUN_OF_ANY)
        add_run(sums, tiling, inputs + tap, offset, weights + tap * LANES, lanes);
    tiling.kernel = 1;
    for (; tap < site->kernel; tap++)
        add_run(sums, tiling, inputs + tap * site->tap_step, offset, weights + tap * LANES, lanes);
}

INLINE void store_tile(Vector *sums, Tiling tiling, const Site *site, int64_t channel, int64_t lanes) {
    if (__builtin_expect(site->addend != NULL, 0)) {
        UNROLL
        for (int pixel = 0; pixel < tiling.pixels; pixel++) {
            int64_t row = MIN(pixel, site->pixels - 1);
            sums[pixel] += vector_load_up_to(site->addend + row * site->addend_stride + channel, lanes);
        }
    }
    if (site->clamps) {
        UNROLL
        for (int pixel = 0; pixel < tiling.pixels; pixel++)
            sums[pixel] = vector_clamp(sums[pixel], site->low, site->high);
    }
    float *output = site->output + channel;
    UNROLL
    for (int pixel = 0; pixel < tiling.pixels; pixel++, output += site->channels) {
        vector_store_up_to(output, sums[pixel], lanes);
        if (pixel + 1 == site->pixels)
            break;
    }
}

INLINE void convolve_tile(Tiling tiling, const Site *site, int64_t channel, int64_t lanes) {
    Vector sums[TILE_PIXELS];
    Vector bias = site->bias ? vector_load_up_to(site->bias + channel, lanes) : vector_zero();
    UNROLL
    for (int pixel = 0; pixel < tiling.pixels; pixel++)
        sums[pixel] = bias;
    int64_t weights = channel * site->turns * site->taps;
    int64_t turn = 0;
    do {
        for (const float *const *row = site->table; row != site->table_end; row += site->table_stride)
            add_row(sums, tiling, site, row + 1, site->shift + channel, row[0] + weights, lanes);
        if (__builtin_expect(site->turns == 1, 1))
            break;
        UNROLL
        for (int pixel = 0; pixel < tiling.pixels; pixel++)
            sums[pixel] = vector_permute(sums[pixel], site->rotation);
        weights += site->taps * LANES;
    } while (++turn < site->turns);
    store_tile(sums, tiling, site, channel, lanes);
}

INLINE void convolve_site(Tiling tiling, const Site *restrict site) {
    int64_t channel = 0;
    for (; channel + LANES <= site->channels; channel += LANES)
        convolve_tile(tiling, site, channel, LANES);
    if (channel < site->channels)
        convolve_tile(tiling, site, channel, (site->channels - channel) % LANES);
}

typedef struct SiteLoop {
    Tiling tiling;
    void (*convolve)(const Site *site);
} SiteLoop;

// Seven pixels suit the many maps whose side is a multiple of that.
#define TILE_WIDTHS(TILING, kernel, stride) TILING(kernel, stride, 7) TILING(kernel, stride, 8)
// clang-format off
#define TILINGS(TILING)                                                           \
    TILE_WIDTHS(TILING, 3, 1) TILE_WIDTHS(TILING, 3, 2) TILE_WIDTHS(TILING, 5, 1) \
    TILE_WIDTHS(TILING, 5, 2) TILE_WIDTHS(TILING, 7, 1) TILING(ANY, 2, 8) TILING(ANY, 1, 8)
// clang-format on
#define DEFINE_TILING(kernel, stride, pixels)                                        \
    static void convolve_##kernel##_##stride##_##pixels(const Site *restrict site) { \
        convolve_site((Tiling){kernel, stride, pixels}, site);                       \
    }
#define LIST_TILING(kernel, stride, pixels) \
    {{kernel, stride, pixels}, convolve_##kernel##_##stride##_##pixels},

TILINGS(DEFINE_TILING)

static bool taps_share_pixels(const WindowAxis *x) {
    return x->dilation == 1 && x->stride <= 2;
}

static const SiteLoop *loop_for(const WindowAxis *x) {
    static const SiteLoop loops[] = {TILINGS(LIST_TILING)};
    int64_t tiles = divide_up(x->output, TILE_PIXELS);
    for (int i = 0; i < COUNT_OF(loops) && taps_share_pixels(x); i++) {
        Tiling tiling = loops[i].tiling;
        bool is_even = x->output % tiling.pixels == 0 || x->output <= tiles * tiling.pixels;
        if ((tiling.kernel == ANY || tiling.kernel == x->kernel) && tiling.stride == x->stride && is_even)
            return &loops[i];
    }
    return &loops[COUNT_OF(loops) - 1];
}

// ---- Strips ----

static void list_columns(const Depthwise *depthwise, const float *row, int64_t column, int64_t step,
                         int64_t count, const float **to) {
    WindowAxis x = depthwise->plane.x;
    int64_t channels = depthwise->plane.channels;
    const float *zeros = depthwise->zeros;
    for (int64_t i = 0; i < count; i++, column += step)
        to[i] = axis_holds(&x, column) ? row + column * channels : zeros;
}

// Returns the table's end.
static const float **fill_table(const Depthwise *depthwise, const Strip *strip, int64_t x, const Site *site) {
    const Plane *plane = &depthwise->plane;
    const float **entry = depthwise->table;
    for (int64_t tap = 0; tap < plane_window_rows(plane); tap++) {
        const float *row = plane_row(plane, depthwise->input, strip, tap);
        if (!row)
            continue;
        entry[0] = depthwise->weights + tap * site->kernel * LANES;
        if (site->tap_step == 1)
            list_columns(depthwise, row, axis_position(&plane->x, x, 0), 1, site->table_stride - 1,
                         entry + 1);
        for (int64_t i = 0; site->tap_step > 1 && i < site->kernel; i++)
            list_columns(depthwise, row, axis_position(&plane->x, x, i), plane->x.stride, TILE_PIXELS,
                         entry + 1 + i * TILE_PIXELS);
        entry += site->table_stride;
    }
    return entry;
}

// Between the edges, one table serves every site.
static void convolve_strip(const Depthwise *depthwise, const Strip *strip, int64_t first_pixel,
                           const SiteLoop *loop, Site *site) {
    const Plane *plane = &depthwise->plane;
    int width = loop->tiling.pixels;
    bool was_inner = false;
    for (int64_t done = 0; done < strip->count; done += width) {
        int64_t x = strip->x + done;
        bool is_inner = axis_position(&plane->x, x, 0) >= 0 &&
                        axis_position(&plane->x, x + width - 1, site->kernel - 1) < plane->x.input;
        if (is_inner && was_inner) {
            site->shift += width * plane->x.stride * plane->channels;
        } else {
            site->shift = 0;
            site->table_end = fill_table(depthwise, strip, x, site);
        }
        was_inner = is_inner;
        Epilogue epilogue = epilogue_at(&depthwise->epilogue, first_pixel + done, 0);
        site->pixels = (int)MIN(strip->count - done, width);
        site->addend = epilogue.residual_is_last ? NULL : epilogue.residual;
        site->output = depthwise->output + (first_pixel + done) * plane->channels;
        loop->convolve(site);
        if (epilogue_needs_finish(&epilogue))
            ISA_NAME(activation_kernels)
                .finish(&epilogue, site->output, plane->channels, site->pixels, plane->channels);
    }
}

static void convolve(const Depthwise *depthwise, Range pixels) {
    const Plane *plane = &depthwise->plane;
    const Epilogue *epilogue = &depthwise->epilogue;
    const SiteLoop *loop = loop_for(&plane->x);
    Site site = {
        .table = depthwise->table,
        .table_stride = 1 + plane->x.kernel * TILE_PIXELS,
        .kernel = plane->x.kernel,
        .tap_step = TILE_PIXELS,
        .turns = depthwise->group,
        .taps = plane_window_rows(plane) * plane->x.kernel,
        .channels = plane->channels,
        .bias = epilogue->bias,
        .addend_stride = epilogue->residual_stride,
        .clamps = epilogue_clamps(epilogue),
        .low = epilogue->activation.alpha,
        .high = epilogue->activation.beta,
    };
    if (taps_share_pixels(&plane->x)) {
        site.table_stride = 1 + (loop->tiling.pixels - 1) * plane->x.stride + plane->x.kernel;
        site.tap_step = 1;
    }
    uint32_t in_group = (uint32_t)site.turns - 1;
    for (uint32_t lane = 0; lane < LANES; lane++)
        site.rotation[lane] = (lane & ~in_group) | ((lane + 1) & in_group);
    for (Strip strip = strip_first(plane, pixels); strip.count > 0; strip_advance(&strip, plane, pixels))
        convolve_strip(depthwise, &strip, strip.pixel - pixels.begin, loop, &site);
}

// ---- Channel by channel ----

static void scale(const float *from, const float *factors, float *to, int64_t pixels, int64_t channels) {
    for (int64_t pixel = 0; pixel < pixels; pixel++, from += channels, to += channels) {
        int64_t i = 0;
        for (; i + LANES <= channels; i += LANES)
            vector_store(to + i, vector_load(from + i) * vector_load(factors + i));
        int rest = (int)(channels - i);
        if (rest > 0)
            vector_store_partial(
                to + i, vector_load_partial(from + i, rest) * vector_load_partial(factors + i, rest), rest);
    }
}

// A step repeats as many floats as fill a vector, and the next overwrites what it wrote past those.
static void repeat(const float *from, float *to, int64_t count, int64_t times) {
    uint32_t sources[LANES];
    for (int lane = 0; lane < LANES; lane++)
        sources[lane] = (uint32_t)(lane / times);
    int64_t step = MAX(LANES / times, 1);
    for (int64_t i = 0; i < count; i += step) {
        Vector repeated = vector_permute(vector_load_up_to(from + i, count - i), sources);
        for (int64_t at = i * times; at < (i + 1) * times; at += LANES)
            vector_store_up_to(to + at, repeated, count * times - at);
    }
}

const DepthwiseKernels ISA_NAME(depthwise_kernels) = {pack, convolve, scale, repeat};
