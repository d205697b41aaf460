// The tokens of protobuf's text form. Each function first passes over white space and comments.
#pragma once

#include "base/arena.h"

enum { MAX_WORD_LENGTH = 400, END_OF_TEXT = -1 };

typedef struct Tokens {
    const uint8_t *next;
    const uint8_t *end;
    int line;
} Tokens;

// A name or a number, with its sign. It is empty if something else comes next.
typedef struct Word {
    char text[MAX_WORD_LENGTH + 1];
} Word;

Tokens tokens_begin(Bytes text);

// The next byte, or END_OF_TEXT.
int tokens_peek(Tokens *tokens);
// Takes the next byte if it is this one.
bool tokens_accept(Tokens *tokens, char symbol);
Word tokens_word(Tokens *tokens);
// One quoted string, or several that are joined. A zero byte follows the result.
Error *tokens_string(Tokens *tokens, Arena *arena, Bytes *out_string);

// Says what was found instead: the word if there is one, or else whatever comes next.
Error *tokens_expected(Tokens *tokens, const char *expected, const char *word)
    __attribute__((returns_nonnull));
