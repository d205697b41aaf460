// Attention in float32, a key head and a block of its queries at a time.
//
// Many queries go through kernels/attention.h, a panel at a time. One or a few, as in decoding, take turns.
#pragma once

#include "backends/cpu/step.h"

// An operand as [batch, head, token, feature], whatever its order in memory. Features are adjacent.
typedef struct Heads {
    float *data;
    int64_t offset;
    int64_t batch_stride;
    int64_t head_stride;
    int64_t token_stride;
} Heads;

// The keys or the values.
typedef struct Memory {
    Heads past;
    Heads recent;
    Heads all;      // what the queries attend to
    bool is_joined; // the job must first fill it with the past and the recent tokens
    int64_t width;
} Memory;

typedef enum MaskKind { MASK_NONE, MASK_ADDED, MASK_BOOLEAN } MaskKind;

typedef struct Attention {
    int64_t batch;
    int64_t key_heads;
    int64_t group; // query heads for each key head
    int64_t queries;
    int64_t past_keys;
    int64_t keys; // with the past
    float scale;
    bool is_causal;

    Heads query;
    Memory key;
    Memory value;
    Heads output;

    MaskKind mask_kind;
    const void *mask;
    int64_t mask_strides[MAX_RANK];
    int64_t mask_length; // any later key is hidden

    // attention_plan fills in the rest.
    const Kernels *kernels;
    bool uses_panels;
    int64_t block_queries;
    int64_t score_stride;
    int64_t query_parts;
    int64_t tasks;
    WorkerScratch scratch;
} Attention;

// The operands are bound already.
void attention_plan(Planner *planner, Attention *job);
