// The library's own facts, errors and thread pools.
#include "backends/cpu/cpu.h"
#include "base/pool.h"

const char *rabbet_version(void) {
    return RABBET_VERSION;
}

const char *rabbet_isa(void) {
    return cpu_isa_name();
}

rabbet_status rabbet_error_status(const rabbet_error *error) {
    return error->status;
}

const char *rabbet_error_message(const rabbet_error *error) {
    return error->message;
}

void rabbet_error_free(rabbet_error *error) {
    error_free(error);
}

rabbet_error *rabbet_pool_create(int threads, rabbet_pool **out_pool) {
    return pool_create(threads, out_pool);
}

void rabbet_pool_free(rabbet_pool *pool) {
    pool_release(pool);
}
