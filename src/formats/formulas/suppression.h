// Non-maximum suppression of one list of boxes, as TensorFlow and TFLite have it.
#pragma once

#include "ops/builder.h"

typedef struct SuppressionRecipe {
    Value *boxes;  // [count, 4]: two opposite corners of each
    Value *scores; // [count]
    // These are scalars.
    Value *most;              // how many boxes may be chosen
    Value *overlap_threshold; // a box is dropped if it overlaps a chosen one by more
    Value *score_threshold;   // or if its score is no higher; it may be NULL
    Value *sigma;             // if above 0, lesser overlaps lower a box's score; it may be NULL
    Value *padded_length;     // the lists are filled up to it with zeros; it may be NULL
} SuppressionRecipe;

typedef struct ChosenBoxes {
    Value *indices; // int32, the best first
    Value *scores;
    Value *count; // an int32 scalar
} ChosenBoxes;

ChosenBoxes build_suppression(Builder *builder, const SuppressionRecipe *recipe);
