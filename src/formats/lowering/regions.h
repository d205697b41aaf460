// Builds the regions of If and Loop, for the lowerings of the ops that have bodies.
#pragma once

#include "formats/lowering/lowering.h"

// Takes the attribute that holds one of the node's graphs.
Error *lowering_take_graph(Lowering *lowering, const char *name, const Graph **out_graph);
// The inputs that the file gives the node, and those that its graphs read from outside.
ValueList lowering_operands(const Lowering *lowering);
ValueList lowering_captures(const Lowering *lowering);

ValueList values_between(ValueList values, int begin, int end);
ValueList values_joined(Arena *arena, ValueList first, ValueList second);

// Gives a region an input for each capture that is neither constant nor omitted, and returns what stands
// there for every capture.
ValueList region_capture(Graph *region, ValueList captures, Arena *arena);
// The node's inputs for those captures.
ValueList captures_passed(ValueList captures, Arena *arena);

// A loop's body while it is built. All of its values belong to the builder's graph.
typedef struct Trip {
    Builder *builder;
    Value *number;
    ValueList carried;
    ValueList captures;
    Value **results; // to be set: the condition or NULL for true, the carried values, an item for each stack
} Trip;

typedef struct LoopRecipe {
    Lowering *lowering; // NULL for a formula's loop, which holds no other
    Builder *builder;
    Value *trip_count; // either may be NULL
    Value *condition;
    ValueList initial;
    ValueList captures;
    int stack_count;
    // Called until the types of the carried values settle.
    Error *(*build_body)(const struct LoopRecipe *recipe, const Trip *trip);
    const void *context;
} LoopRecipe;

// The results are the carried values and then the stacks.
Error *build_loop(const LoopRecipe *recipe, ValueList *out_results);
