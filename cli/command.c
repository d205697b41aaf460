#include "command.h"

#include <getopt.h>
#include <stdio.h>

typedef enum OptionKind { FLAG, TALLY, TEXT, COUNT, REPEATED } OptionKind;

typedef struct Option {
    OptionGroup group;
    char letter;
    const char *name;
    OptionKind kind;
    size_t field;
    const char *placeholder;
    const char *help;
} Option;

#define FIELD(name) offsetof(Call, name)

static const Option options[] = {
    {OPTIONS_FEED, 'i', "input", REPEATED, FIELD(feeds), "[NAME=]FILE",
     "a .npz, .npy, ONNX .pb, PNG or JPEG file, or NAME=NUMBER (default: random)"},
    {OPTIONS_RUN, 'o', "output", TEXT, FIELD(output), "FILE.npz", "write every output under its name"},
    {OPTIONS_BENCH, 0, "runs", COUNT, FIELD(runs), "N", "time N runs (default: a second's worth)"},
    {OPTIONS_BENCH, 0, "profile", FLAG, FIELD(profile), "", "show the time of each kernel and each op"},
    {OPTIONS_BENCH, 0, "trace", TEXT, FIELD(trace), "FILE", "write one run as a Chrome trace"},
    {OPTIONS_INSPECT, 0, "nodes", FLAG, FIELD(nodes), "", "list every node"},
    {OPTIONS_OPTIMIZE, 0, "optimize", FLAG, FIELD(optimize), "", "simplify the model, into standard ops"},
    {OPTIONS_CONVERT, 'o', "output", TEXT, FIELD(destination), "OUT", "another way to give OUT"},
    {OPTIONS_CONVERT, 0, "passes", REPEATED, FIELD(passes), "A,B",
     "run these passes; any other name lists them"},
    {OPTIONS_CONVERT, 0, "opset", COUNT, FIELD(opset), "N", "move to this opset of ONNX, from 13 up"},
    {OPTIONS_CONVERT, 0, "channels-last", FLAG, FIELD(channels_last), "",
     "put the channels last in image inputs and outputs"},
    {OPTIONS_PARTITION, 'o', "output", TEXT, FIELD(folder), "DIR",
     "write each part as a model, and a .conn.json"},
    {OPTIONS_PARTITION, 0, "min-segment-size", COUNT, FIELD(min_segment_size), "N",
     "make no engine of fewer nodes (default: 3 with a list of ops or nodes)"},
    {OPTIONS_PARTITION, 0, "max-engines", COUNT, FIELD(max_engines), "N", "keep only the N largest engines"},
    {OPTIONS_QUANTIZE, 'o', "output", TEXT, FIELD(output), "FILE",
     "write this .onnx, .tflite or .circle file"},
    {OPTIONS_QUANTIZE, 0, "calibration", TEXT, FIELD(calibration), "DATA",
     "a folder of .npz, .npy or image files, or one file of stacked samples"},
    {OPTIONS_QUANTIZE, 0, "mode", TEXT, FIELD(mode), "MODE", "static (the default), dynamic or weights"},
    {OPTIONS_QUANTIZE, 0, "method", TEXT, FIELD(method), "M",
     "minmax, percentile[:P], entropy or average (default: the best of a few)"},
    {OPTIONS_QUANTIZE, 0, "max-error", TEXT, FIELD(error_limit), "E",
     "keep layers in float until the relative error is at most E"},
    {OPTIONS_QUANTIZE, 0, "activations", TEXT, FIELD(activations), "TYPE",
     "int8, uint8 or int16 (default: uint8 in ONNX, and otherwise int8)"},
    {OPTIONS_QUANTIZE, 0, "weights", TEXT, FIELD(weights), "TYPE",
     "int8 (the default), or int4 with --mode weights"},
    {OPTIONS_QUANTIZE, 0, "per-tensor", FLAG, FIELD(per_tensor), "",
     "give weights one scale, not one a channel"},
    {OPTIONS_QUANTIZE, 0, "integer-inputs", FLAG, FIELD(integer_inputs), "",
     "take integers in place of floats"},
    {OPTIONS_QUANTIZE, 0, "integer-outputs", FLAG, FIELD(integer_outputs), "",
     "give integers in place of floats"},
    {OPTIONS_QUANTIZE, 0, "only-ops", REPEATED, FIELD(only_ops), "A,B",
     "keep other ops in float; * is any text"},
    {OPTIONS_QUANTIZE, 0, "exclude-ops", REPEATED, FIELD(exclude_ops), "A,B", "keep these ops in float"},
    {OPTIONS_QUANTIZE, 0, "exclude-nodes", REPEATED, FIELD(exclude_nodes), "A,B",
     "keep these nodes in float"},
    {OPTIONS_QUANTIZE, 0, "opset", COUNT, FIELD(opset), "N", "write this opset of ONNX, from 13 up"},
    {OPTIONS_QUANTIZE, 0, "threads", COUNT, FIELD(threads), "N", "run the samples on N threads"},
    {OPTIONS_BUILD, 'o', "output", TEXT, FIELD(output), "FILE",
     "write the engine file (default: only compile)"},
    {OPTIONS_BUILD, 0, "portable", FLAG, FIELD(portable), "", "leave out the weights packed for this CPU"},
    {OPTIONS_BUILD, 'd', "bit-depth", COUNT, FIELD(bit_depth), "32|16", "as --precision fp32 or fp16"},
    {OPTIONS_BUILD, 'w', "max-workspace", TEXT, FIELD(workspace_bytes), "BYTES", "as --workspace"},
    {OPTIONS_BUILD, 'b', "max-batch", COUNT, FIELD(max_batch), "N", "accepted; an open batch takes any size"},
    {OPTIONS_BUILD, 'm', "onnx", TEXT, FIELD(onnx_copy), "FILE", "also write the model as ONNX"},
    {OPTIONS_BUILD, 'O', "onnx-passes", REPEATED, FIELD(onnx_passes), "'A;B'",
     "run these passes on it first"},
    {OPTIONS_BUILD, 'F', "fixed-point", FLAG, FIELD(is_ignored), "", "accepted; passes always repeat"},
    {OPTIONS_BUILD, 'p', "list-passes", FLAG, FIELD(list_passes), "", "list those passes, and end"},
    {OPTIONS_BUILD, 't', "text", TEXT, FIELD(outline), "FILE", "also write ONNX text, without weights"},
    {OPTIONS_BUILD, 'T', "full-text", TEXT, FIELD(full_text), "FILE", "also write ONNX text, with weights"},
    {OPTIONS_BUILD, 'l', "layers", FLAG, FIELD(layers), "", "list the layers and their shapes"},
    {OPTIONS_BUILD, 'g', "debug", FLAG, FIELD(is_ignored), "", "accepted; it changes nothing"},
    {OPTIONS_BUILD, 'v', "verbose", TALLY, FIELD(verbose), "", "say more"},
    {OPTIONS_BUILD, 'q', "quiet", TALLY, FIELD(quiet), "", "say less: only errors"},
    {OPTIONS_BUILD, 'V', "version", FLAG, FIELD(version), "", "show the version, and end"},
    {OPTIONS_COMPARE, 0, "max-error", TEXT, FIELD(tolerance), "E",
     "allow this relative error (default: 0.0001, or more below fp32)"},
    {OPTIONS_COMPARE, 0, "layers", FLAG, FIELD(layers), "", "rank the layers by the error that each adds"},
    {OPTIONS_COMPARE, 0, "draw", TEXT, FIELD(draw), "FILE.svg", "draw the layers' errors as a chart"},
    {OPTIONS_DRAW, 0, "draw", TEXT, FIELD(draw), "FILE.svg|.dot", "draw the graph"},
    {OPTIONS_JSON, 0, "json", FLAG, FIELD(json), "", "print JSON"},
    {OPTIONS_ENGINE, 0, "backend", REPEATED, FIELD(backends), "A,B",
     "cpu (the default), cuda, portable or a module's path, in order of preference"},
    {OPTIONS_ENGINE, 0, "threads", COUNT, FIELD(threads), "N", "use N threads (default: all processors)"},
    {OPTIONS_ENGINE, 0, "precision", TEXT, FIELD(precision), "TYPE",
     "fp32 (the default), fp16 (on a CPU, the weights only) or bf16"},
    {OPTIONS_ENGINE, 0, "workspace", TEXT, FIELD(workspace), "SIZE",
     "limit a GPU's memory for inner values, as in 512M (default: none)"},
    {OPTIONS_ENGINE, 0, "memory-limit", TEXT, FIELD(memory_limit), "SIZE",
     "fail a run that needs more host memory, weights aside (default: none)"},
    {OPTIONS_ENGINE, 0, "only-ops", REPEATED, FIELD(only_ops), "A,B",
     "keep other ops out of engines; * is any text"},
    {OPTIONS_ENGINE, 0, "exclude-ops", REPEATED, FIELD(exclude_ops), "A,B", "keep these ops out of engines"},
    {OPTIONS_ENGINE, 0, "exclude-nodes", REPEATED, FIELD(exclude_nodes), "A,B",
     "keep these nodes out of engines"},
    {OPTIONS_ENGINE, 0, "part", TEXT, FIELD(part), "FILE.part", "give nodes to back ends as this file says"},
    {OPTIONS_COMMON, 0, "inputs", REPEATED, FIELD(inputs), "A,B", "start the model at these values"},
    {OPTIONS_COMMON, 0, "outputs", REPEATED, FIELD(outputs), "A,B", "end the model at these values"},
    {OPTIONS_COMMON, 0, "shape", REPEATED, FIELD(shapes), "NAME=1x3x224x224",
     "fix an input's shape; ? leaves a dimension open"},
    {OPTIONS_COMMON, 0, "dim", REPEATED, FIELD(dims), "NAME=N", "fix every dimension of this name"},
    {OPTIONS_COMMON, 0, "signature", TEXT, FIELD(signature), "KEY", "use this entry point of the model"},
    {OPTIONS_COMMON, 'h', "help", FLAG, FIELD(help), "", "show this help"},
};

enum { FIRST_LONG_CODE = 256, MAX_COUNT = 10000000 };

static bool takes(const Command *command, const Option *option) {
    return (command->option_groups | OPTIONS_COMMON) & option->group;
}

static bool takes_value(const Option *option) {
    return option->kind != FLAG && option->kind != TALLY;
}

// What getopt_long returns for the option.
static int code_of(const Option *option) {
    return option->letter ? option->letter : FIRST_LONG_CODE + (int)(option - options);
}

// Commands may give one letter different meanings.
static const Option *option_with_code(const Command *command, int code) {
    for (int i = 0; i < COUNT_OF(options); i++)
        if (code_of(&options[i]) == code && takes(command, &options[i]))
            return &options[i];
    return NULL;
}

// The options of one command, as getopt_long wants them.
typedef struct Syntax {
    const char *letters;
    struct option long_options[COUNT_OF(options) + 1];
    Texts names;
} Syntax;

static Syntax syntax_of(const Command *command) {
    // "-" returns operands in order, and ":" leaves the messages to us.
    Syntax syntax = {.letters = "-:"};
    for (const Option *option = options; option < options + COUNT_OF(options); option++) {
        if (!takes(command, option))
            continue;
        bool has_value = takes_value(option);
        if (option->letter)
            syntax.letters = text_format("%s%c%s", syntax.letters, option->letter, has_value ? ":" : "");
        syntax.long_options[syntax.names.count] =
            (struct option){option->name, has_value ? required_argument : no_argument, NULL, code_of(option)};
        texts_add(&syntax.names, text_format("--%s", option->name));
    }
    return syntax;
}

static int parse_count(const Option *option, const char *value) {
    int64_t count = 0;
    if (!text_to_integer(value, &count) || count < 1 || count > MAX_COUNT)
        fail_usage("--%s takes a whole number from 1 to %d, not '%s'", option->name, MAX_COUNT, value);
    return (int)count;
}

static void store(Call *call, const Option *option, const char *value) {
    void *field = (char *)call + option->field;
    if (takes_value(option) && *value == '\0')
        fail_usage("--%s needs a value: %s", option->name, option->placeholder);
    switch (option->kind) {
    case FLAG:
        *(bool *)field = true;
        break;
    case TALLY:
        ++*(int *)field;
        break;
    case TEXT:
        *(const char **)field = value;
        break;
    case COUNT:
        *(int *)field = parse_count(option, value);
        break;
    case REPEATED:
        texts_add(field, value);
        break;
    }
}

static noreturn void refuse_option(const Command *command, const Syntax *syntax, const char *word) {
    const Option *known = option_with_code(command, optopt);
    if (known)
        fail_usage("--%s takes no value", known->name);
    const char *typed = optopt ? text_format("-%c", optopt) : texts_split(word, "=").items[0];
    const char *hint = texts_suggest(syntax->names, typed);
    fail_usage("%s has no option '%s'%s", command->name, typed,
               *hint ? hint : text_format("; see 'rabbet %s --help'", command->name));
}

static void store_operands(Call *call, const Command *command, Texts operands) {
    bool needs_destination = command->takes_destination && !call->destination;
    int count = 1 + needs_destination;
    const char *wanted = needs_destination ? "model and a file to write" : "model";
    if (operands.count < count)
        fail_usage("%s needs a %s; see 'rabbet %s --help'", command->name, wanted, command->name);
    if (command->takes_other_model && operands.count > count)
        call->other_model = operands.items[count++];
    if (operands.count > count)
        fail_usage("%s takes one %s, but '%s' follows '%s'%s", command->name,
                   call->other_model ? "model or two" : wanted, operands.items[count],
                   operands.items[count - 1],
                   command->option_groups & OPTIONS_FEED ? "; each input needs -i" : "");
    call->model = operands.items[0];
    call->destination = needs_destination ? operands.items[1] : call->destination;
}

Call command_parse(const Command *command, int count, char **words) {
    Syntax syntax = syntax_of(command);
    Call call = {0};
    Texts operands = {0};
    for (int code; (code = getopt_long(count, words, syntax.letters, syntax.long_options, NULL)) != -1;) {
        if (code == 1)
            texts_add(&operands, optarg);
        else if (code == '?')
            refuse_option(command, &syntax, words[optind - 1]);
        else if (code == ':')
            store(&call, option_with_code(command, optopt), "");
        else
            store(&call, option_with_code(command, code), optarg);
    }
    for (int i = optind; i < count; i++)
        texts_add(&operands, words[i]);
    if (!call.help && !call.version && !call.list_passes)
        store_operands(&call, command, operands);
    return call;
}

void command_print_help(const Command *command) {
    printf("%s.\n\nUsage: rabbet %s MODEL%s [options]\n\nOptions:\n", command->summary, command->name,
           command->takes_destination   ? " OUT"
           : command->takes_other_model ? " [OTHER]"
                                        : "");
    for (const Option *option = options; option < options + COUNT_OF(options); option++) {
        if (!takes(command, option))
            continue;
        printf("  %-3s %-25s %s\n", option->letter ? text_format("-%c,", option->letter) : "",
               text_format("--%s %s", option->name, option->placeholder), option->help);
    }
    printf("\nExamples:\n%s", command->examples);
}
