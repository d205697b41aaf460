// Mutations that keep a file's framing sound, so that most mutants get past the parser.
#pragma once

#include "dice.h"

typedef struct Mutant {
    uint8_t *data;
    size_t size;
    size_t capacity;
} Mutant;

typedef void (*Mutator)(Mutant *mutant, Dice *dice);

void mutate_protobuf(Mutant *mutant, Dice *dice);
void mutate_engine_file(Mutant *mutant, Dice *dice);
// For FlatBuffers, whose numbers are aligned.
void mutate_words(Mutant *mutant, Dice *dice);
void mutate_text(Mutant *mutant, Dice *dice);

// Uses the mutator, or now and then libFuzzer's own, which knows no format. Returns the new size.
size_t mutate(Mutator mutator, Mutant mutant, unsigned seed);
