// Finding and describing a graph's values.
#pragma once

#include "text.h"

// These return NULL if there is none. Values inside regions are not looked for.
const rabbet_value *graph_find_input(const rabbet_graph *graph, const char *name);
const rabbet_value *graph_find_value(const rabbet_graph *graph, const char *name);
Texts graph_input_names(const rabbet_graph *graph);
Texts graph_output_names(const rabbet_graph *graph);
// "its inputs are 'a', 'b'"
const char *graph_describe_inputs(const rabbet_graph *graph);

// "float32[batch, 3, ?]". Without a rank there are no brackets.
const char *value_describe(const rabbet_value *value);
