// A tile is a few pixels of one output row, and one vector of their channels. Its taps overlap, so for the
// usual windows each input is loaded once for each row of the window and used for every tap that meets it.
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/simd.h"

enum { TILE_PIXELS = DEPTHWISE_TILE_PIXELS, ANY = 0 };

// Each vector of channels has its taps together.
static void pack(const void *weights, int64_t channels, int64_t taps, float *packed) {
    memset(packed, 0, taps * round_up(channels, LANES) * sizeof(float));
    for (int64_t channel = 0; channel < channels; channel++) {
        float *to = packed + (channel - channel % LANES) * taps + channel % LANES;
        for (int64_t tap = 0; tap < taps; tap++)
            memcpy(to + tap * LANES, (const char *)weights + (channel * taps + tap) * sizeof(float),
                   sizeof(float));
    }
}

// All that the tiles at one place share, whatever their channels.
typedef struct Site {
    const float *input;
    int64_t origin; // of the first tap's column in the first row that is not padding; perhaps negative
    int64_t rows;   // of the window, that are not padding
    int64_t row_step;
    int64_t channels;
    WindowAxis x;
    int64_t first_column;
    uint32_t live_columns; // a bit for each from the first, if it is not padding and the tile needs it
    const float *weights;  // of that first row
    int64_t taps;
    int pixels;
    const float *bias;
    const float *addend;
    int64_t addend_stride;
    bool clamps;
    float low;
    float high;
    float *output;
} Site;

INLINE void add_usual_row(Vector *sums, int kernel, int stride, const Site *site, int64_t offset,
                          const float *weights, int64_t lanes, bool is_inner) {
    Vector taps[7];
    UNROLL
    for (int tap = 0; tap < kernel; tap++)
        taps[tap] = vector_load(weights + tap * LANES);
    UNROLL
    for (int column = 0; column < (TILE_PIXELS - 1) * stride + kernel; column++, offset += site->channels) {
        if (!is_inner && __builtin_expect(!(site->live_columns >> column & 1), 0))
            continue;
        Vector input = vector_load_up_to(site->input + offset, lanes);
        UNROLL
        for (int tap = 0; tap < kernel; tap++) {
            int distance = column - tap;
            if (distance >= 0 && distance % stride == 0 && distance / stride < TILE_PIXELS)
                sums[distance / stride] = vector_accumulate(sums[distance / stride], input, taps[tap]);
        }
    }
}

INLINE void add_any_row(Vector *sums, const Site *site, int64_t offset, const float *weights, int64_t lanes) {
    for (int64_t tap = 0; tap < site->x.kernel; tap++) {
        Vector weight = vector_load(weights + tap * LANES);
        int64_t column = site->first_column + tap * site->x.dilation;
        UNROLL
        for (int pixel = 0; pixel < TILE_PIXELS; pixel++, column += site->x.stride) {
            if (__builtin_expect(!axis_holds(&site->x, column), 0))
                continue;
            Vector input = vector_load_up_to(site->input + (offset + column * site->channels), lanes);
            sums[pixel] = vector_fma(input, weight, sums[pixel]);
        }
    }
}

INLINE void convolve_tile(int kernel, int stride, const Site *site, int64_t channel, int64_t lanes,
                          bool is_inner) {
    Vector sums[TILE_PIXELS];
    Vector bias = site->bias ? vector_load_up_to(site->bias + channel, lanes) : vector_zero();
    UNROLL
    for (int pixel = 0; pixel < TILE_PIXELS; pixel++)
        sums[pixel] = bias;

    const float *weights = site->weights + channel * site->taps;
    int64_t offset = site->origin + channel;
    for (int64_t row = 0; row < site->rows; row++, offset += site->row_step) {
        if (kernel == ANY)
            add_any_row(sums, site, offset, weights, lanes);
        else
            add_usual_row(sums, kernel, stride, site, offset, weights, lanes, is_inner);
        weights += (kernel == ANY ? site->x.kernel : kernel) * LANES;
    }

    UNROLL
    for (int pixel = 0; pixel < TILE_PIXELS; pixel++) {
        if (!is_inner && pixel >= site->pixels)
            break;
        Vector sum = sums[pixel];
        if (__builtin_expect(site->addend != NULL, 0))
            sum += vector_load_up_to(site->addend + pixel * site->addend_stride + channel, lanes);
        if (site->clamps)
            sum = vector_clamp(sum, site->low, site->high);
        vector_store_up_to(site->output + pixel * site->channels + channel, sum, lanes);
    }
}

// The site is a copy, which the compiler can see that no store changes.
INLINE void convolve_site(int kernel, int stride, Site site) {
    bool is_inner = false;
    if (kernel != ANY) {
        int64_t begin = CLAMP(-site.first_column, 0, 31);
        int64_t end =
            CLAMP(site.x.input - site.first_column, begin, MAX((site.pixels - 1) * stride + kernel, begin));
        site.live_columns = (1U << end) - (1U << begin);
        site.origin += site.first_column * site.channels;
        is_inner = end - begin == (TILE_PIXELS - 1) * stride + kernel;
    }
    int64_t channel = 0;
    for (; is_inner && channel + LANES <= site.channels; channel += LANES)
        convolve_tile(kernel, stride, &site, channel, LANES, true);
    for (; channel + LANES <= site.channels; channel += LANES)
        convolve_tile(kernel, stride, &site, channel, LANES, false);
    if (channel < site.channels)
        convolve_tile(kernel, stride, &site, channel, (site.channels - channel) % LANES, false);
}

typedef void (*SiteLoop)(const Site *site);

#define USUAL_WINDOWS(WINDOW) WINDOW(3, 1) WINDOW(3, 2) WINDOW(5, 1) WINDOW(5, 2) WINDOW(7, 1)
#define DEFINE_WINDOW(kernel, stride)                               \
    static void convolve_##kernel##_by_##stride(const Site *site) { \
        convolve_site(kernel, stride, *site);                       \
    }
#define LIST_WINDOW(kernel, stride) {kernel, stride, convolve_##kernel##_by_##stride},

USUAL_WINDOWS(DEFINE_WINDOW)
DEFINE_WINDOW(ANY, ANY)

static SiteLoop loop_for(const WindowAxis *x) {
    static const struct {
        int kernel;
        int stride;
        SiteLoop loop;
    } usual[] = {USUAL_WINDOWS(LIST_WINDOW)};
    for (int i = 0; i < COUNT_OF(usual); i++) {
        if (x->kernel == usual[i].kernel && x->stride == usual[i].stride && x->dilation == 1)
            return usual[i].loop;
    }
    return convolve_ANY_by_ANY;
}

extern const ActivationKernels ISA_NAME(activation_kernels);

static void convolve_strip(const Depthwise *depthwise, const Strip *strip, SiteLoop loop, Site *site) {
    const Plane *plane = &depthwise->plane;
    Range rows = axis_taps(&plane->y, strip->y);
    site->rows = rows.end - rows.begin;
    site->origin = site->rows > 0 ? plane_row_offset(plane, strip, rows.begin) : 0;
    site->weights = depthwise->weights + rows.begin * plane->x.kernel * LANES;
    for (int64_t done = 0; done < strip->count; done += TILE_PIXELS) {
        Epilogue epilogue = epilogue_at(&depthwise->epilogue, strip->pixel + done, 0);
        site->first_column = axis_position(&plane->x, strip->x + done, 0);
        site->pixels = (int)MIN(strip->count - done, TILE_PIXELS);
        site->addend = epilogue.residual_is_last ? NULL : epilogue.residual;
        site->output = depthwise->output + (strip->pixel + done) * plane->channels;
        loop(site);
        if (epilogue_needs_finish(&epilogue))
            ISA_NAME(activation_kernels)
                .finish(&epilogue, site->output, plane->channels, site->pixels, plane->channels);
    }
}

static void convolve(const Depthwise *depthwise, Range pixels) {
    const Plane *plane = &depthwise->plane;
    const Epilogue *epilogue = &depthwise->epilogue;
    Site site = {
        .input = depthwise->input,
        .row_step = MIN(plane->y.dilation, plane->y.input) * plane->x.input * plane->channels,
        .channels = plane->channels,
        .x = plane->x,
        .taps = plane->y.kernel * plane->x.kernel,
        .bias = epilogue->bias,
        .addend_stride = epilogue->residual_stride,
        .clamps = epilogue_clamps(epilogue),
        .low = epilogue->activation.alpha,
        .high = epilogue->activation.beta,
    };
    SiteLoop loop = loop_for(&plane->x);
    for (Strip strip = strip_first(plane, pixels); strip.count > 0; strip_advance(&strip, plane, pixels))
        convolve_strip(depthwise, &strip, loop, &site);
}

const DepthwiseKernels ISA_NAME(depthwise_kernels) = {pack, convolve};
