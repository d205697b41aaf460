// Feeds: what the user gives with -i, read as far as is possible before the inputs' shapes are known.
#pragma once

#include "file.h"
#include "text.h"

// It holds a tensor, an image or a number.
typedef struct Feed {
    const char *name;
    const char *origin; // for messages
    rabbet_tensor *tensor;
    Bytes image;
    const char *number; // as typed
    bool is_quiet;      // an image is resized with no warning
} Feed;

typedef struct Feeds {
    Feed *items;
    int count;
} Feeds;

// Each feed is for a different value of the graph. `sole_input`, which may be NULL, takes a file that
// comes without a name.
Feeds feeds_read(Texts arguments, const rabbet_graph *graph, const char *sole_input);
// What one file holds. Only the arrays of a .npz file have names. An image borrows the bytes.
Feeds feeds_decode(Bytes bytes, const char *path);
// NULL if there is none.
Feed *feeds_find(Feeds feeds, const char *name);
void feeds_free(Feeds feeds);

// A scalar of type bool, int64 or float64, or NULL if the text is no number.
rabbet_tensor *number_parse(const char *text);
