#include "backends/cpu/layers/bands.h"

// A band has about so many pixels, which make a product's tiles repay the reading of its weights.
enum { BAND_PIXELS = 96 };

// A cache must hold a layer's input, output and weights. Wider vectors come with larger caches.
bool bands_would_spill(const Kernels *kernels, double bytes) {
    enum { BYTES_FOR_LANE = 40 << 10 };
    return bytes > MAX(kernels->lanes, 8) * BYTES_FOR_LANE;
}

bool bands_pay(const Planner *planner, const Layer *reader) {
    enum { LEAST_WINDOWS = 4 }; // in a thread's rows, or a ring would save little and much be done twice
    const Plane *plane = &reader->plane;
    double rows = (double)plane->images * (double)plane->y.input;
    double bytes = rows * (double)plane->x.input * (double)plane->channels * sizeof(float);
    return plane->z.kernel == 0 &&
           rows / planner->threads >= LEAST_WINDOWS * (double)axis_span(&plane->y, 1) &&
           bands_would_spill(planner->kernels, bytes);
}

// ---- Running. Rows are numbered through all the images. ----

static int64_t row_floats(const Layer *layer) {
    return layer->plane.x.output * layer->filters;
}

static void run_alone(void *context, int64_t task, int worker) {
    const Bands *bands = context;
    const Layer *layer = bands->layers[0];
    Block block = layer->block(layer, task);
    layer->compute(layer, &(LayerTask){{block.row, block.row + block.rows},
                                       {block.column, block.column + block.columns},
                                       bands->input,
                                       bands->output + block.row * layer->filters,
                                       epilogue_at(&bands->epilogues[0], block.row, 0),
                                       worker_scratch(&bands->scratch, worker)});
}

// What some rows of one image read.
static Range input_rows(const Layer *layer, Range rows) {
    const WindowAxis *y = &layer->plane.y;
    if (rows.begin == rows.end)
        return rows;
    int64_t top = rows.begin / y->output * y->input;
    int64_t begin = axis_position(y, rows.begin % y->output, 0);
    int64_t end = begin + axis_span(y, rows.end - rows.begin);
    return (Range){top + CLAMP(begin, 0, y->input), top + CLAMP(end, 0, y->input)};
}

static void compute_rows(const Bands *bands, int index, Range rows, char *scratch, float *output) {
    const Layer *layer = bands->layers[index];
    Range pixels = {rows.begin * layer->plane.x.output, rows.end * layer->plane.x.output};
    const float *input = index > 0 ? (const float *)(scratch + bands->ring_offsets[index - 1]) : bands->input;
    layer->compute(layer, &(LayerTask){pixels,
                                       {0, layer->filters},
                                       input,
                                       output,
                                       epilogue_at(&bands->epilogues[index], pixels.begin, 0),
                                       scratch});
}

static void sum_rows(const Bands *bands, Range rows) {
    const Layer *layer = bands->layers[bands->count - 1];
    for (int64_t row = rows.begin; row < rows.end; row++) {
        MatrixView pixels = {bands->output + row * row_floats(layer), layer->filters, layer->plane.x.output,
                             layer->filters};
        layer->kernels->reduction->down_columns[REDUCE_SUM](
            &(Reduction){pixels, bands->row_sums + row * layer->filters, 1});
    }
}

// `done` has the row that each ring has been filled up to.
static void run_band(const Bands *bands, Range rows, int64_t *done, char *scratch) {
    int last = bands->count - 1;
    Range needed[MOST_BANDED_LAYERS];
    needed[last] = rows;
    for (int i = last; i > 0; i--)
        needed[i - 1] = input_rows(bands->layers[i], needed[i]);
    for (int i = 0; i < last; i++) {
        int64_t ring_rows = bands->layers[i + 1]->plane.ring_rows;
        float *ring = (float *)(scratch + bands->ring_offsets[i]);
        Range run;
        for (Range rest = {MAX(done[i], needed[i].begin), needed[i].end};
             split_next_run(&rest, ring_rows, &run);) {
            compute_rows(bands, i, run, scratch, ring + run.begin % ring_rows * row_floats(bands->layers[i]));
            done[i] = run.end;
        }
    }
    compute_rows(bands, last, rows, scratch, bands->output + rows.begin * row_floats(bands->layers[last]));
    if (bands->row_sums)
        sum_rows(bands, rows);
}

static void run_bands(void *context, int64_t task, int worker) {
    const Bands *bands = context;
    const Plane *plane = &bands->layers[bands->count - 1]->plane;
    int64_t done[MOST_BANDED_LAYERS] = {0};
    Range image;
    for (Range rest = split_range(plane->images * plane->y.output, 1, bands->tasks, task);
         split_next_run(&rest, plane->y.output, &image);) {
        for (int64_t row = image.begin; row < image.end; row += bands->band_rows)
            run_band(bands, (Range){row, MIN(row + bands->band_rows, image.end)}, done,
                     worker_scratch(&bands->scratch, worker));
    }
}

// ---- Planning ----

// The rings follow the layers' own scratch. Returns the bytes of it all.
static size_t lay_out_rings(Bands *bands, size_t bytes) {
    int64_t rows = bands->band_rows;
    for (int i = bands->count - 1; i > 0; i--) {
        Plane *plane = &bands->layers[i]->plane;
        rows = plane->ring_rows = MIN(axis_span(&plane->y, rows), plane->y.input);
        bands->ring_offsets[i - 1] = (size_t)round_up((int64_t)bytes, BUFFER_ALIGNMENT);
        bytes = bands->ring_offsets[i - 1] + rows * row_floats(bands->layers[i - 1]) * sizeof(float);
    }
    return bytes;
}

// Every task begins by filling its rings, so there are several for a thread only if that costs little.
static int64_t count_tasks(const Bands *bands, int threads) {
    enum { AMPLE_ROWS = 28, TASKS_FOR_THREAD = 4 };
    const Layer *last = bands->layers[bands->count - 1];
    int64_t rows = last->plane.images * last->plane.y.output;
    if (bands->count == 1 || threads == 1)
        return MIN(last->tasks, bands->count == 1 ? rows : 1);
    return MIN(threads * CLAMP(rows / threads / AMPLE_ROWS, 1, TASKS_FOR_THREAD), rows);
}

void bands_plan(Planner *planner, Bands *bands, bool sums_rows) {
    const Layer *last = bands->layers[bands->count - 1];
    size_t bytes = 0;
    for (int i = 0; i < bands->count; i++)
        bytes = MAX(bytes, bands->layers[i]->scratch_bytes);
    bands->band_rows = MIN(divide_up(BAND_PIXELS, last->plane.x.output), last->plane.y.output);
    plan_worker_scratch(planner, &bands->scratch, lay_out_rings(bands, bytes));
    if (bands->count == 1 && !sums_rows) {
        plan_tasks(planner, last->name, last->tasks, run_alone, bands);
        return;
    }
    if (sums_rows)
        plan_scratch(planner, &bands->row_sums,
                     last->plane.images * last->plane.y.output * last->filters * sizeof(float));
    bands->tasks = count_tasks(bands, planner->threads);
    plan_tasks(planner, bands->count == 1 ? last->name : "bands", bands->tasks, run_bands, bands);
}

typedef struct Mean {
    const Bands *bands;
    float *output;
} Mean;

static void run_mean(void *context, int64_t image, int worker) {
    (void)worker;
    const Mean *mean = context;
    const Layer *layer = mean->bands->layers[mean->bands->count - 1];
    int64_t rows = layer->plane.y.output;
    MatrixView sums = {mean->bands->row_sums + image * rows * layer->filters, layer->filters, rows,
                       layer->filters};
    layer->kernels->reduction->down_columns[REDUCE_SUM](
        &(Reduction){sums, mean->output + image * layer->filters, 1 / (float)(rows * layer->plane.x.output)});
}

void bands_plan_mean(Planner *planner, Bands *bands, const Value *mean) {
    Mean *job = ARENA_NEW(planner->arena, Mean);
    job->bands = bands;
    plan_write(planner, &job->output, mean);
    plan_tasks(planner, "average pool", plan_shape(planner, mean)->dims[0], run_mean, job);
}
