// Strings. What these functions return lasts until the process ends.
#pragma once

#include <stdarg.h>

#include "common.h"

typedef struct Texts {
    const char **items;
    int count;
} Texts;

static inline bool text_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

bool text_ends_with(const char *text, const char *end);
const char *text_format(const char *format, ...) PRINTF_LIKE(1);
const char *text_vformat(const char *format, va_list arguments);
// The text from `start` up to `end`.
const char *text_between(const char *start, const char *end);
// A copy without the spaces at its ends.
const char *text_trim(const char *text);
// Safe for a terminal: control characters, and bytes that are not UTF-8, become \xNN.
const char *text_printable(const char *text);
// The whole text as a decimal integer.
bool text_to_integer(const char *text, int64_t *out_integer);
// "1 run", "2 runs".
const char *text_counted(int64_t count, const char *noun);

void texts_add(Texts *texts, const char *text);
bool texts_contain(Texts texts, const char *text);
Texts texts_split(const char *text, const char *separators);
const char *texts_join(Texts texts, const char *separator);
// "; did you mean 'x'?" if one of the candidates is a slip of the fingers away, and otherwise "".
const char *texts_suggest(Texts candidates, const char *typed);
