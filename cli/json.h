// Jansson, with what a report on a model needs: names that may not be UTF-8, tallies and ranking.
#pragma once

#include <jansson.h>

#include "text.h"

// The name itself if it is UTF-8, and otherwise its printable form.
const char *json_safe(const char *name);
json_t *json_names(Texts names);

double json_number_at(const json_t *object, const char *key);
// Printable.
const char *json_text_at(const json_t *object, const char *key);
// An array of strings as one printable text.
const char *json_join_at(const json_t *object, const char *key, const char *separator);

// These add to the number under the key, which starts at 0.
void json_count(json_t *object, const char *key);
void json_accumulate(json_t *object, const char *key, double amount);

// A new array of the values of `rows`, the one with the largest number under `key` first.
// Ties keep their order.
json_t *json_rank(json_t *rows, const char *key);

const char *json_format(const json_t *json);
