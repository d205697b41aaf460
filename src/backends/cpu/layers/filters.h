// A convolution's weights, packed for whichever kernel suits them, and the layers that apply them.
#pragma once

#include "backends/cpu/layers/layer.h"

typedef struct FilterSource {
    Value *weights; // [filter][channel][tap], unless they are rearranged
    int64_t filters;
    int64_t groups;
    int64_t channels; // of a group
    int64_t taps;
    // How many taps in a row lie side by side in the input: the window's width, or 1 if that is dilated.
    int64_t adjacent_taps;

    // Optional: gives that arrangement, and the text says how it differs from the weights'.
    const void *(*rearrange)(Compiler *compiler, const struct FilterSource *source);
    void *context;
    const char *arrangement;
} FilterSource;

// A Conv's.
FilterSource filter_source(const Node *node);

// Each kind keeps its weights in a struct that begins with this.
typedef struct Filters Filters;
struct Filters {
    Layer *(*plan)(Planner *planner, const Filters *filters, Plane plane);
};

const Filters *filters_pack(Compiler *compiler, const FilterSource *source);

// ---- The kinds, among which filters_pack chooses ----

// As compile_packed, for the kind of this name.
Packed filters_memory(Compiler *compiler, const FilterSource *source, const char *kind, size_t bytes);
// What fills it: [filter][channel][tap], at any alignment.
const void *filters_read(Compiler *compiler, const FilterSource *source);

// A channel to a group, or a few with as many filters.
bool depthwise_suits(const Kernels *kernels, const FilterSource *source);
const Filters *depthwise_pack(Compiler *compiler, const FilterSource *source);

// A matrix product, which suits them all. With few filters it is taken as dot products.
bool product_prefers_dots(const Kernels *kernels, const FilterSource *source);
const Filters *product_pack(Compiler *compiler, const FilterSource *source);
