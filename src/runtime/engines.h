// Offers a stage's nodes to the back ends, and has them compile what they take.
#pragma once

#include "partition/partition.h"
#include "runtime/program.h"

// Gives the stage's pieces, producers first, in `scratch`. A piece with an owner has a Step as its engine.
// It fails only for want of memory or of a working device.
Error *engines_compile(Program *program, const Routine *routine, int stage, const Warnings *warnings,
                       Arena *scratch, PieceVector *out_pieces);
