#include "feed.h"

#include <stdlib.h>
#include <strings.h>

#include "graph.h"
#include "image.h"
#include "npy.h"
#include "npz.h"

static rabbet_tensor *create_scalar(rabbet_dtype dtype, const void *value) {
    rabbet_tensor *tensor = NULL;
    check(rabbet_tensor_create(dtype, 0, NULL, &tensor));
    memcpy(rabbet_tensor_data(tensor), value, rabbet_tensor_bytes(tensor));
    return tensor;
}

rabbet_tensor *number_parse(const char *text) {
    bool truth = strcasecmp(text, "true") == 0;
    if (truth || strcasecmp(text, "false") == 0)
        return create_scalar(RABBET_BOOL, &truth);
    int64_t integer = 0;
    if (text_to_integer(text, &integer))
        return create_scalar(RABBET_INT64, &integer);
    char *end = NULL;
    double real = strtod(text, &end);
    return end != text && *end == '\0' ? create_scalar(RABBET_FLOAT64, &real) : NULL;
}

static bool is_number(const char *text) {
    rabbet_tensor *number = number_parse(text);
    bool is_parsed = number != NULL;
    rabbet_tensor_free(number);
    return is_parsed;
}

// The = that ends the name, or NULL. Names and paths may both hold one, so the likeliest is taken.
static const char *find_separator(const char *argument, const rabbet_graph *graph) {
    if (file_exists(argument))
        return NULL;
    const char *best = NULL;
    int best_score = 0;
    for (const char *at = strchr(argument, '='); at; at = strchr(at + 1, '=')) {
        bool has_name = graph_find_value(graph, text_between(argument, at)) != NULL;
        bool has_source = is_number(at + 1) || file_exists(at + 1);
        int score = 2 * has_name + has_source;
        if (score >= best_score) {
            best = at;
            best_score = score;
        }
    }
    return best;
}

// A name picks its own array, or the only one.
static void add_archive(Feeds *feeds, NamedTensors arrays, const char *path, const char *name) {
    for (int i = 0; i < arrays.count; i++) {
        NamedTensor array = arrays.items[i];
        if (!name || arrays.count == 1 || text_equal(array.name, name))
            APPEND(feeds->items, feeds->count) = (Feed){name ? name : array.name, path, array.tensor};
        else
            rabbet_tensor_free(array.tensor);
    }
    if (name && !feeds_find(*feeds, name))
        fail("%s: there is no array named '%s'", path, name);
}

// A TensorProto has no magic number, so it is what remains.
static rabbet_tensor *open_onnx_tensor(const char *path) {
    rabbet_tensor *tensor = NULL;
    rabbet_error *error = rabbet_tensor_open(path, &tensor);
    if (error && rabbet_error_status(error) == RABBET_UNSUPPORTED)
        fail("%s; give numbers in a .npz, .npy, PNG, JPEG or ONNX tensor file", rabbet_error_message(error));
    check(error);
    return tensor;
}

static Feed decode_file(Bytes bytes, const char *path, const char *name) {
    Feed feed = {name, path};
    if (bytes.size == 0)
        fail("%s: the file is empty", path);
    if (image_is_recognized(bytes))
        feed.image = bytes;
    else if (bytes_start_with(bytes, NPY_MAGIC))
        feed.tensor = npy_decode(bytes, path);
    else
        feed.tensor = open_onnx_tensor(path);
    return feed;
}

static void add_file(Feeds *feeds, Bytes bytes, const char *path, const char *name, const char *sole_input) {
    if (bytes_start_with(bytes, NPZ_MAGIC))
        add_archive(feeds, npz_decode(bytes, path), path, name);
    else
        APPEND(feeds->items, feeds->count) = decode_file(bytes, path, name ? name : sole_input);
}

Feeds feeds_decode(Bytes bytes, const char *path) {
    Feeds feeds = {0};
    add_file(&feeds, bytes, path, NULL, NULL);
    return feeds;
}

static void add_argument(Feeds *feeds, const char *argument, const rabbet_graph *graph,
                         const char *sole_input) {
    const char *separator = find_separator(argument, graph);
    const char *name = separator ? text_between(argument, separator) : NULL;
    const char *source = separator ? separator + 1 : argument;
    if (*source == '\0')
        fail_usage("-i %s: a file or a number must follow the =", argument);
    if (is_number(source)) {
        APPEND(feeds->items, feeds->count) = (Feed){name ? name : sole_input, argument, .number = source};
        return;
    }
    Bytes bytes = file_read(source);
    add_file(feeds, bytes, source, name, sole_input);
    if (image_is_recognized(bytes))
        feeds->items[feeds->count - 1].image.data = memcpy(allocate(bytes.size, 1), bytes.data, bytes.size);
    free(bytes.data);
}

static void settle_name(Feeds earlier, Feed *feed, const rabbet_graph *graph) {
    if (!feed->name)
        fail("%s: say which input this is for, as in -i NAME=%s; %s", feed->origin, feed->origin,
             graph_describe_inputs(graph));
    if (!graph_find_value(graph, feed->name))
        fail("%s: the model has no input or value named '%s'; %s", feed->origin, feed->name,
             graph_describe_inputs(graph));
    const rabbet_value *input = graph_find_input(graph, feed->name);
    if (input) // it may have been given by its alias
        feed->name = text_format("%s", rabbet_value_name(input));
    const Feed *rival = feeds_find(earlier, feed->name);
    if (rival)
        fail("input '%s' is given twice: by %s and by %s", feed->name, rival->origin, feed->origin);
}

Feeds feeds_read(Texts arguments, const rabbet_graph *graph, const char *sole_input) {
    Feeds feeds = {0};
    for (int i = 0; i < arguments.count; i++) {
        Feeds earlier = feeds;
        add_argument(&feeds, arguments.items[i], graph, sole_input);
        for (; earlier.count < feeds.count; earlier.count++)
            settle_name((Feeds){feeds.items, earlier.count}, &feeds.items[earlier.count], graph);
    }
    return feeds;
}

Feed *feeds_find(Feeds feeds, const char *name) {
    for (int i = 0; i < feeds.count; i++)
        if (text_equal(feeds.items[i].name, name))
            return &feeds.items[i];
    return NULL;
}

void feeds_free(Feeds feeds) {
    for (int i = 0; i < feeds.count; i++)
        rabbet_tensor_free(feeds.items[i].tensor);
}
