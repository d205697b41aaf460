#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const Error out_of_memory = {RABBET_OUT_OF_MEMORY, "out of memory"};

Error *error_out_of_memory(void) {
    return (Error *)&out_of_memory;
}

// The message shares the error's allocation. Returns NULL without memory.
static Error *compose(rabbet_status status, const char *cause, const char *format, va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (length < 0)
        return NULL;

    size_t size = (size_t)length + (cause ? strlen(": ") + strlen(cause) : 0) + 1;
    Error *error = malloc(sizeof *error + size);
    if (!error)
        return NULL;
    char *message = (char *)(error + 1);
    vsnprintf(message, size, format, arguments);
    if (cause)
        snprintf(message + length, size - length, ": %s", cause);
    *error = (Error){status, message};
    return error;
}

Error *error_create(rabbet_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Error *error = compose(status, NULL, format, arguments);
    va_end(arguments);
    return error ? error : error_out_of_memory();
}

Error *error_context(Error *error, const char *format, ...) {
    if (!error)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    Error *longer = compose(error->status, error->message, format, arguments);
    va_end(arguments);
    if (!longer)
        return error;
    error_free(error);
    return longer;
}

void error_free(Error *error) {
    if (error != &out_of_memory)
        free(error);
}
