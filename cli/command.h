// Commands and their options. A command is a file that defines a Command, and a line in main.c.
// An option is a field of Call, and a line in command.c.
#pragma once

#include "text.h"

// What the user typed after the command's name.
typedef struct Call {
    const char *model;
    const char *destination;
    const char *other_model;
    Texts feeds;
    const char *output;
    int runs; // 0 if not given, as is `threads`
    bool profile;
    const char *trace;
    bool nodes;
    bool json;
    bool optimize;
    Texts passes;
    int opset;
    bool channels_last;
    Texts inputs;
    Texts outputs;
    Texts shapes;
    Texts dims;
    const char *signature;
    Texts backends;
    int threads;
    const char *precision;
    const char *workspace;
    const char *memory_limit;
    Texts only_ops;
    Texts exclude_ops;
    Texts exclude_nodes;
    const char *part;
    int min_segment_size;
    int max_engines;
    const char *folder;
    const char *draw;
    bool portable;
    const char *calibration;
    const char *mode;
    const char *method;
    const char *activations;
    const char *weights;
    bool per_tensor;
    bool integer_inputs;
    bool integer_outputs;
    const char *error_limit;
    const char *onnx_copy;
    const char *outline;
    const char *full_text;
    Texts onnx_passes;
    const char *workspace_bytes;
    int bit_depth;
    int max_batch; // it changes nothing, and nor does `is_ignored`
    bool is_ignored;
    bool list_passes;
    bool layers;
    const char *tolerance;
    int verbose;
    int quiet;
    bool version;
    bool help;
} Call;

// Options come in groups, so that commands can share them.
typedef enum OptionGroup {
    OPTIONS_FEED = 1 << 0,
    OPTIONS_RUN = 1 << 1,
    OPTIONS_BENCH = 1 << 2,
    OPTIONS_INSPECT = 1 << 3,
    OPTIONS_JSON = 1 << 4,
    OPTIONS_ENGINE = 1 << 5,
    OPTIONS_CONVERT = 1 << 6,
    OPTIONS_OPTIMIZE = 1 << 7,
    OPTIONS_PARTITION = 1 << 8,
    OPTIONS_DRAW = 1 << 9,
    OPTIONS_COMMON = 1 << 10, // every command has these
    OPTIONS_QUANTIZE = 1 << 15,
    OPTIONS_BUILD = 1 << 20,
    OPTIONS_COMPARE = 1 << 21,
} OptionGroup;

typedef struct Command {
    const char *name;
    const char *summary;
    const char *examples;
    bool takes_destination; // as a second operand
    bool takes_other_model; // likewise, but it may be left out
    unsigned option_groups;
    void (*perform)(const Call *call);
} Command;

extern const Command bench_command;
extern const Command build_command;
extern const Command compare_command;
extern const Command convert_command;
extern const Command inspect_command;
extern const Command partition_command;
extern const Command quantize_command;
extern const Command run_command;

// `words` begins with the command's name.
Call command_parse(const Command *command, int count, char **words);
void command_print_help(const Command *command);
