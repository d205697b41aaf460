// Offers a stage's nodes to the back ends, and has them compile what they take.
#pragma once

#include "partition/partition.h"
#include "runtime/program.h"

// Returns the stage's pieces, producers first, in `scratch`. A piece with an owner has a Step as its engine.
PieceVector engines_compile(Program *program, const Routine *routine, int stage, const Warnings *warnings,
                            Arena *scratch);
