// From a file's tensors to values.
#pragma once

#include "formats/tflite/records.h"
#include "formats/tflite/schema.h"

// What the subgraphs of a file share.
typedef struct TensorSource {
    const TfliteModel *model;
    bool is_mapped;
    bool tells_ranks; // older files cannot tell a scalar from a tensor of unknown rank
    int64_t room;     // bytes left for data that the file only implies
} TensorSource;

// Its bytes in the file, if it has any.
Bytes tflite_stored_bytes(const TfliteModel *model, const TfliteTensor *tensor);

// Gives a value the type and record of one of a subgraph's tensors.
Error *tflite_describe_value(TensorSource *source, const TfliteSubgraph *subgraph, const TfliteTensor *table,
                             Value *value);
// Makes a described value a constant. Without stored bytes, it stands for zeros.
Error *tflite_fill_constant(TensorSource *source, const Value *described, Graph *graph, Value **out_constant);
