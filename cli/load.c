#include "load.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "connections.h"
#include "graph.h"
#include "selection.h"

static void print_warning(void *context, const char *message) {
    (void)context;
    warn("warning: %s", message);
}

void check_option(rabbet_error *error) {
    if (error)
        fail_usage("%s", rabbet_error_message(error));
}

// The name may hold an =, but the value cannot.
static void set_shape(rabbet_options *options, const char *argument) {
    const char *separator = strrchr(argument, '=');
    bool is_valid = separator != NULL;
    Texts sizes = is_valid && separator[1] ? texts_split(separator + 1, "xX,") : (Texts){0};
    int64_t *dims = allocate(sizes.count, sizeof(int64_t));
    for (int axis = 0; axis < sizes.count; axis++) {
        const char *size = text_equal(sizes.items[axis], "?") ? "-1" : sizes.items[axis];
        is_valid = is_valid && text_to_integer(size, &dims[axis]) && dims[axis] >= -1;
    }
    if (!is_valid)
        fail_usage("--shape takes a name and sizes, as in image=1x3x224x224, not '%s'", argument);
    check_option(rabbet_options_set_shape(options, text_between(argument, separator), sizes.count, dims));
}

static void set_dim(rabbet_options *options, const char *argument) {
    const char *separator = strrchr(argument, '=');
    int64_t size = 0;
    if (!separator || !text_to_integer(separator + 1, &size) || size < 0)
        fail_usage("--dim takes a name and a size, as in batch=1, not '%s'", argument);
    check_option(rabbet_options_set_dim(options, text_between(argument, separator), size));
}

static rabbet_precision parse_precision(const char *argument) {
    static const char *const names[] = {
        [RABBET_PRECISION_FP32] = "fp32", [RABBET_PRECISION_FP16] = "fp16", [RABBET_PRECISION_BF16] = "bf16"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(argument, names[i]) == 0)
            return i;
    fail_usage("--precision takes fp32, fp16 or bf16, not '%s'", argument);
}

// Each unit is 1024 of the one before, whether it is written as M, MB or MiB.
static size_t parse_size(const char *option, const char *argument) {
    static const char letters[] = "KMGT";
    char *unit = NULL;
    double bytes = strtod(argument, &unit);
    unit += strspn(unit, " ");
    const char *letter = *unit ? strchr(letters, toupper((unsigned char)*unit)) : NULL;
    if (letter) {
        bytes *= (double)((int64_t)1024 << 10 * (letter - letters));
        unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    }
    if ((*unit && strcasecmp(unit, "B") != 0) || !(bytes >= 1 && bytes < (double)SIZE_MAX))
        fail_usage("%s takes a size in bytes, K, M, G or T, as in 512M, not '%s'", option, argument);
    return (size_t)bytes;
}

// Those that decide which graph is read, and not what is done with it.
static rabbet_options *create_reading_options(const Call *call) {
    rabbet_options *options = NULL;
    check(rabbet_options_create(&options));
    if (call->signature)
        check(rabbet_options_set_signature(options, call->signature));
    return options;
}

rabbet_options *load_options(const Call *call) {
    rabbet_options *options = create_reading_options(call);
    rabbet_options_set_warning_handler(options, print_warning, NULL);
    rabbet_options_set_threads(options, call->threads);
    if (call->precision)
        rabbet_options_set_precision(options, parse_precision(call->precision));
    if (call->workspace)
        rabbet_options_set_workspace_limit(options, parse_size("--workspace", call->workspace));
    if (call->memory_limit)
        rabbet_options_set_memory_limit(options, parse_size("--memory-limit", call->memory_limit));
    for (int i = 0; i < call->shapes.count; i++)
        set_shape(options, call->shapes.items[i]);
    for (int i = 0; i < call->dims.count; i++)
        set_dim(options, call->dims.items[i]);
    if (call->opset)
        check_option(rabbet_options_set_opset(options, call->opset));
    rabbet_options_set_channels_last(options, call->channels_last);
    Texts passes = texts_split(texts_join(call->passes, ","), ",; ");
    if (call->optimize)
        texts_add(&passes, "all");
    for (int i = 0; i < passes.count; i++) {
        if (*passes.items[i])
            check_option(rabbet_options_add_pass(options, passes.items[i]));
    }
    for (int i = 0; i < call->backends.count; i++) {
        Texts backends = texts_split(call->backends.items[i], ",");
        for (int j = 0; j < backends.count; j++)
            check_option(rabbet_options_add_backend(options, backends.items[j]));
    }
    selection_apply(call, options);
    return options;
}

// Names may hold commas, so the list's first name is all of it, or else the shortest start of it, that the
// graph knows. Failing both, it ends at the first comma and the library reports it.
static const char *first_name(const char *list, const rabbet_graph *graph) {
    if (graph_find_value(graph, list))
        return list;
    for (const char *comma = strchr(list, ','); comma; comma = strchr(comma + 1, ','))
        if (graph_find_value(graph, text_between(list, comma)))
            return text_between(list, comma);
    return text_between(list, strchrnul(list, ','));
}

static Texts split_names(Texts lists, const rabbet_graph *graph) {
    Texts names = {0};
    for (int i = 0; i < lists.count; i++) {
        for (const char *rest = lists.items[i]; *(rest += strspn(rest, ", "));) {
            const char *name = first_name(rest, graph);
            if (!graph_find_value(graph, name) &&
                (text_ends_with(name, ".npz") || text_ends_with(name, ".npy")))
                fail_usage(
                    "--inputs and --outputs take names in the model; a file such as %s goes with -i or -o",
                    name);
            texts_add(&names, name);
            rest += strlen(name);
        }
    }
    return names;
}

static const char *find_sole_input(Texts cut_inputs, const rabbet_graph *graph) {
    if (cut_inputs.count > 0)
        return cut_inputs.count == 1 ? cut_inputs.items[0] : NULL;
    if (rabbet_graph_input_count(graph) != 1)
        return NULL;
    // A copy, since the name outlives this graph.
    return text_format("%s", rabbet_value_name(rabbet_graph_input(graph, 0)));
}

static void cut_at_input(Loaded *loaded, const char *name, const rabbet_graph *graph) {
    const Feed *feed = feeds_find(loaded->feeds, name);
    const rabbet_tensor *tensor = feed ? feed->tensor : NULL;
    check(rabbet_options_add_input(loaded->options, name,
                                   tensor ? rabbet_tensor_dtype(tensor) : RABBET_UNDEFINED));
    if (tensor && !graph_find_input(graph, name))
        check(rabbet_options_set_shape(loaded->options, name, rabbet_tensor_rank(tensor),
                                       rabbet_tensor_dims(tensor)));
}

// Reads the feeds, and adds every cut to the options. Both need the names of the whole graph.
static void read_names(Loaded *loaded, const Call *call, const rabbet_graph *graph) {
    Texts inputs = split_names(call->inputs, graph);
    loaded->feeds = feeds_read(call->feeds, graph, find_sole_input(inputs, graph));
    for (int i = 0; i < loaded->feeds.count; i++) {
        const char *name = loaded->feeds.items[i].name;
        if (!graph_find_input(graph, name) && !texts_contain(inputs, name)) {
            warn("'%s' is not one of the model's inputs, so the model is cut there", name);
            texts_add(&inputs, name);
        }
    }
    for (int i = 0; i < inputs.count; i++)
        cut_at_input(loaded, inputs.items[i], graph);
    Texts outputs = split_names(call->outputs, graph);
    for (int i = 0; i < outputs.count; i++)
        check(rabbet_options_add_output(loaded->options, outputs.items[i]));
}

void check_extension(const char *path) {
    const char *dot = strrchr(basename(path), '.');
    rabbet_options *options = NULL;
    check(rabbet_options_create(&options));
    rabbet_error *error = rabbet_options_set_extension(options, dot ? dot : "");
    if (error)
        fail_usage("cannot write %s: %s", path, rabbet_error_message(error));
    rabbet_options_free(options);
}

Loaded load_model(const Call *call) {
    Loaded loaded = {.options = load_options(call)};
    if (call->feeds.count + call->inputs.count + call->outputs.count > 0) {
        // Weights are mapped and not read, so a first look at the whole model costs little.
        rabbet_options *uncut = create_reading_options(call);
        rabbet_model *whole = connections_open(call->model, uncut, false);
        rabbet_options_free(uncut);
        read_names(&loaded, call, rabbet_model_graph(whole));
        rabbet_model_free(whole);
    }
    double start = clock_seconds();
    loaded.model = connections_open(call->model, loaded.options, call->outputs.count > 0);
    loaded.seconds = clock_seconds() - start;
    return loaded;
}

void load_free(Loaded *loaded) {
    feeds_free(loaded->feeds);
    rabbet_model_free(loaded->model);
    rabbet_options_free(loaded->options);
}
