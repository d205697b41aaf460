// Errors are values: NULL is success, and anything else is a message that gains context on its way up.
//
//     model.onnx: node 'conv1' (Conv): the input has 4 channels, but the weights expect 3
#pragma once

#include <rabbet/rabbet.h>

#include "base/common.h"

typedef struct rabbet_error Error;

struct rabbet_error {
    rabbet_status status;
    const char *message;
};

// Never NULL: without memory for the message, the error is error_out_of_memory().
Error *error_create(rabbet_status status, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((returns_nonnull));
Error *error_out_of_memory(void) __attribute__((returns_nonnull));
void error_free(Error *error);

#define error_invalid(...) error_create(RABBET_INVALID, __VA_ARGS__)
#define error_unsupported(...) error_create(RABBET_UNSUPPORTED, __VA_ARGS__)
#define error_internal(...) error_create(RABBET_INTERNAL, __VA_ARGS__)

// Puts "context: " before the message, consuming `error`. NULL stays NULL.
Error *error_context(Error *error, const char *format, ...) PRINTF_LIKE(2);

// Returns from the calling function if the expression fails.
#define TRY(expression)                    \
    do {                                   \
        Error *tried_error = (expression); \
        if (tried_error)                   \
            return tried_error;            \
    } while (0)

// Returns an invalid-input error unless the condition holds.
#define REQUIRE(condition, ...)                \
    do {                                       \
        if (!(condition))                      \
            return error_invalid(__VA_ARGS__); \
    } while (0)
