// The builtin ops of TFLite and Circle, and the tables of their options.
#pragma once

#include "formats/tflite/schema.h"

enum { TFLITE_OPTIONS_TAGS = 255, TFLITE_OPTIONS_2_TAGS = 24 };

// An operator has two unions of options, since the first ran out of tags.
extern const FlatSchema tflite_options[TFLITE_OPTIONS_TAGS];
extern const FlatSchema tflite_options_2[TFLITE_OPTIONS_2_TAGS];

typedef struct TfliteOp {
    int code; // negative for Circle's own
    const char *name;
    const char *options; // the name of its table, or NULL
    int least_version;   // 0 stands for 1
} TfliteOp;

// NULL if there is none.
const TfliteOp *tflite_op_of_code(int64_t code);
const TfliteOp *tflite_op_named(const char *name);

typedef struct TfliteOptionsKind {
    const FlatSchema *schema; // NULL if the op has no options
    int tag;
    bool is_second;
} TfliteOptionsKind;

TfliteOptionsKind tflite_options_of(const TfliteOp *op);

bool tflite_option_is_subgraph(const FlatField *field);
// The region attribute for such an option. Those of a list are numbered: "called_computations.0".
const char *tflite_region_name(Arena *arena, const FlatField *field, int index);
