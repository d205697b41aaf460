// Arrays in a .npz or .npy file that may be too large for memory, read a few rows at a time.
#pragma once

#include <stdio.h>
#include <zip.h>

#include "npy.h"

typedef struct Stack {
    const char *name;   // NULL in a .npy file
    const char *origin; // for messages
    NpyHeader header;
    size_t header_size;
    size_t size; // with the header

    FILE *file; // or else:
    zip_t *archive;
    zip_int64_t index;
    zip_file_t *member;
    size_t position;
    rabbet_tensor *whole; // of an array in Fortran's order, whose rows are not in one piece
} Stack;

typedef struct Stacks {
    Stack *items;
    int count;
} Stacks;

// None if the file is neither kind.
Stacks stacks_open(const char *path);
void stacks_close(Stacks stacks);

// So many rows from `first` on, for the caller to free. A scalar has one row. Going back in a .npz file
// starts it again.
rabbet_tensor *stack_read(Stack *stack, int64_t first, int64_t count);
