#include "calibration.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "graph.h"
#include "input.h"
#include "tensor.h"

static int input_count(const Calibration *calibration) {
    return rabbet_graph_input_count(calibration->graph);
}

static noreturn void fail_for_lack(const char *path, const rabbet_value *input, const rabbet_graph *graph) {
    fail("%s: there is no array for input '%s'; %s", path, rabbet_value_name(input),
         graph_describe_inputs(graph));
}

// A sample may come without its batch axis, and a slice of a stack with one too many. Consumes the tensor.
static rabbet_tensor *fit_rank(rabbet_tensor *tensor, const rabbet_value *input) {
    int rank = rabbet_value_rank(input);
    int extra = rabbet_tensor_rank(tensor) - rank;
    const int64_t *given = rabbet_tensor_dims(tensor);
    bool lacks_batch = extra == -1 && rabbet_value_dim(input, 0) <= 1;
    if (rank < 0 || !(lacks_batch || (extra == 1 && given[0] == 1)))
        return tensor;
    int64_t dims[RABBET_MAX_RANK] = {1};
    for (int axis = lacks_batch; axis < rank; axis++)
        dims[axis] = given[axis + extra];
    rabbet_tensor *fitted = NULL;
    check(rabbet_tensor_create(rabbet_tensor_dtype(tensor), rank, dims, &fitted));
    memcpy(rabbet_tensor_data(fitted), rabbet_tensor_data(tensor), rabbet_tensor_bytes(tensor));
    rabbet_tensor_free(tensor);
    return fitted;
}

// Takes the feed's tensor over.
static void take_input(Calibration *calibration, int index, Feed *feed) {
    const rabbet_value *input = rabbet_graph_input(calibration->graph, index);
    feed->name = rabbet_value_name(input);
    feed->is_quiet = calibration->has_read;
    input_fit(input, feed);
    calibration->inputs[index] = fit_rank(feed->tensor, input);
    feed->tensor = NULL;
}

// A lone array serves a lone input whatever its name. Other arrays, such as labels, are passed over.
static bool serves(const Calibration *calibration, const char *name, int array_count, int index) {
    const rabbet_graph *graph = calibration->graph;
    return (array_count == 1 && input_count(calibration) == 1) ||
           (name && graph_find_input(graph, name) == rabbet_graph_input(graph, index));
}

// ---- A folder ----

static int is_sample_file(const struct dirent *entry) {
    static const char *const extensions[] = {".npz", ".npy", ".pb", ".png", ".jpg", ".jpeg"};
    const char *extension = strrchr(entry->d_name, '.');
    for (int i = 0; i < COUNT_OF(extensions) && extension && entry->d_name[0] != '.'; i++)
        if (strcasecmp(extension, extensions[i]) == 0)
            return true;
    return false;
}

static Texts list_folder(const char *path) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_sample_file, versionsort);
    if (count < 0)
        fail("%s: %s", path, strerror(errno));
    if (count == 0)
        fail("%s: the folder holds no .npz, .npy, PNG or JPEG files", path);
    Texts files = {0};
    for (int i = 0; i < count; i++) {
        texts_add(&files,
                  text_format("%s%s%s", path, text_ends_with(path, "/") ? "" : "/", entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return files;
}

static void read_file(Calibration *calibration, const char *path) {
    Bytes bytes = file_read(path);
    Feeds feeds = feeds_decode(bytes, path);
    for (int index = 0; index < input_count(calibration); index++) {
        int found = 0;
        while (found < feeds.count && !serves(calibration, feeds.items[found].name, feeds.count, index))
            found++;
        if (found == feeds.count)
            fail_for_lack(path, rabbet_graph_input(calibration->graph, index), calibration->graph);
        take_input(calibration, index, &feeds.items[found]);
    }
    feeds_free(feeds);
    free(bytes.data);
}

// ---- A file of stacks ----

// The samples lie along the input's batch axis, or along an axis in front of it.
static Slicing slice(Stack *stack, const rabbet_value *input) {
    const NpyHeader *header = &stack->header;
    if (header->rank == 0)
        return (Slicing){stack, 1, 1};
    int64_t batch = header->rank == rabbet_value_rank(input) ? rabbet_value_dim(input, 0) : 1;
    batch = batch > 0 ? batch : 1;
    if (header->dims[0] == 0)
        fail("%s: it is empty", stack->origin);
    if (header->dims[0] % batch != 0)
        fail("%s: input '%s' is %s, so its %" PRId64 " rows do not make whole samples", stack->origin,
             rabbet_value_name(input), value_describe(input), header->dims[0]);
    return (Slicing){stack, batch, header->dims[0] / batch};
}

static void slice_stacks(Calibration *calibration) {
    Stacks stacks = calibration->stacks;
    calibration->slicings = allocate(input_count(calibration), sizeof(Slicing));
    calibration->count = 1;
    for (int index = 0; index < input_count(calibration); index++) {
        const rabbet_value *input = rabbet_graph_input(calibration->graph, index);
        Stack *stack = stacks.items;
        while (!serves(calibration, stack->name, stacks.count, index))
            if (++stack == stacks.items + stacks.count)
                fail_for_lack(calibration->path, input, calibration->graph);
        int64_t count = (calibration->slicings[index] = slice(stack, input)).sample_count;
        if (count > 1 && calibration->count > 1 && count != calibration->count)
            fail("%s: it has %" PRId64 " samples, but an earlier array has %" PRId64, stack->origin, count,
                 calibration->count);
        calibration->count = count > 1 ? count : calibration->count;
    }
}

static void read_slices(Calibration *calibration, int64_t sample) {
    free(calibration->name);
    if (asprintf(&calibration->name, "%s: sample %" PRId64, calibration->path, sample) < 0)
        check_memory(NULL);
    for (int index = 0; index < input_count(calibration); index++) {
        const Slicing *slicing = &calibration->slicings[index];
        int64_t first = sample % slicing->sample_count * slicing->rows;
        Feed feed = {.origin = calibration->name, .tensor = stack_read(slicing->stack, first, slicing->rows)};
        take_input(calibration, index, &feed);
    }
}

// ---- Either ----

static void free_inputs(Calibration *calibration) {
    for (int i = 0; i < input_count(calibration); i++)
        rabbet_tensor_free(calibration->inputs[i]);
}

static const char *read_sample(void *context, int64_t index, const rabbet_tensor **out_inputs,
                               const char **out_name) {
    Calibration *calibration = context;
    free_inputs(calibration);
    if (calibration->slicings)
        read_slices(calibration, index);
    else
        read_file(calibration, calibration->files.items[index]);
    calibration->has_read = true;
    for (int i = 0; i < input_count(calibration); i++)
        out_inputs[i] = calibration->inputs[i];
    *out_name = calibration->slicings ? calibration->name : calibration->files.items[index];
    return NULL;
}

Calibration *calibration_open(const char *path, const rabbet_graph *graph, rabbet_options *options) {
    Calibration *calibration = allocate(1, sizeof(Calibration));
    *calibration = (Calibration){path, graph};
    calibration->inputs = allocate(input_count(calibration), sizeof(rabbet_tensor *));
    struct stat status;
    if (stat(path, &status) != 0)
        fail("%s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        calibration->files = list_folder(path);
    else if (S_ISREG(status.st_mode))
        calibration->stacks = stacks_open(path);
    else
        fail("%s: the samples are read several times, so they cannot come from a pipe or a device", path);
    if (calibration->stacks.count > 0)
        slice_stacks(calibration);
    else if (calibration->files.count == 0)
        texts_add(&calibration->files, path);
    calibration->count = calibration->slicings ? calibration->count : calibration->files.count;
    rabbet_options_set_samples(options, calibration->count, read_sample, calibration);
    return calibration;
}

void calibration_close(Calibration *calibration) {
    if (!calibration)
        return;
    free_inputs(calibration);
    free(calibration->name);
    stacks_close(calibration->stacks);
}
