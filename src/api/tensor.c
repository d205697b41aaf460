#include <dlpack.h>

#include "base/file.h"
#include "formats/formats.h"
#include "graph/convert.h"
#include "runtime/session.h"

typedef struct Making {
    Arena *arena;
    Tensor tensor;    // given zeroed memory if it has no data
    const char *path; // if not NULL, the tensor is read from it
    rabbet_tensor *handle;
} Making;

static Error *make(void *context) {
    Making *making = context;
    Tensor *tensor = &making->tensor;
    if (making->path) {
        Bytes bytes;
        TRY(file_map(making->arena, making->path, &bytes));
        TRY(format_read_tensor(making->arena, bytes, tensor));
    }
    if (!dtype_in(tensor->dtype, DTYPES_ALL))
        return error_unsupported("a tensor cannot be of the type %s", dtype_name(tensor->dtype));
    // The caller may write to a tensor, which a mapped file would not allow.
    if (!tensor->data || making->path) {
        void *data = arena_buffer(making->arena, tensor_bytes(tensor));
        tensor->data = tensor->data ? memcpy(data, tensor->data, tensor_bytes(tensor))
                                    : memset(data, 0, tensor_bytes(tensor));
        tensor->is_mapped = false;
    }
    making->handle = ARENA_NEW(making->arena, rabbet_tensor);
    *making->handle = (rabbet_tensor){{*tensor}, .arena = making->arena};
    return NULL;
}

static Error *make_tensor(Making making, rabbet_tensor **out_tensor) {
    making.arena = arena_create();
    TRY(arena_initialize(making.arena, make, &making));
    *out_tensor = making.handle;
    return NULL;
}

rabbet_error *rabbet_tensor_create(rabbet_dtype dtype, int rank, const int64_t *dims,
                                   rabbet_tensor **out_tensor) {
    Making making = {.tensor.dtype = dtype};
    TRY(shape_from_dims(dims, rank, &making.tensor.shape));
    return make_tensor(making, out_tensor);
}

rabbet_error *rabbet_tensor_wrap(rabbet_dtype dtype, int rank, const int64_t *dims, void *data,
                                 rabbet_tensor **out_tensor) {
    Making making = {.tensor = {.dtype = dtype, .data = data}};
    TRY(shape_from_dims(dims, rank, &making.tensor.shape));
    REQUIRE(data || tensor_count(&making.tensor) == 0, "a tensor's data cannot be NULL");
    REQUIRE((uintptr_t)data % MAX(dtype_size(dtype), 1) == 0, "the data is not aligned for %s",
            dtype_name(dtype));
    return make_tensor(making, out_tensor);
}

rabbet_error *rabbet_tensor_open(const char *path, rabbet_tensor **out_tensor) {
    return error_context(make_tensor((Making){.path = path}, out_tensor), "%s", path);
}

rabbet_error *rabbet_tensor_convert(const rabbet_tensor *tensor, rabbet_dtype dtype,
                                    rabbet_tensor **out_tensor) {
    const Tensor *from = &tensor->datum.tensor;
    REQUIRE(dtype_in(from->dtype, DTYPES_ALL), "a %s cannot be converted", dtype_name(from->dtype));
    REQUIRE(!tensor->device_type, "a tensor on a device cannot be converted");
    TRY(make_tensor((Making){.tensor = {.dtype = dtype, .shape = from->shape}}, out_tensor));
    convert_elements(rabbet_tensor_data(*out_tensor), dtype, from->data, from->dtype, tensor_count(from));
    return NULL;
}

void rabbet_tensor_free(rabbet_tensor *tensor) {
    if (!tensor)
        return;
    if (tensor->managed && tensor->managed->deleter)
        tensor->managed->deleter(tensor->managed);
    arena_destroy(tensor->arena);
}

const char *rabbet_dtype_name(rabbet_dtype dtype) {
    return dtype_name(dtype);
}

rabbet_dtype rabbet_tensor_dtype(const rabbet_tensor *tensor) {
    return tensor->datum.tensor.dtype;
}

int rabbet_tensor_rank(const rabbet_tensor *tensor) {
    return tensor->datum.tensor.shape.rank;
}

const int64_t *rabbet_tensor_dims(const rabbet_tensor *tensor) {
    return tensor->datum.tensor.shape.dims;
}

size_t rabbet_tensor_bytes(const rabbet_tensor *tensor) {
    return tensor_bytes(&tensor->datum.tensor);
}

void *rabbet_tensor_data(const rabbet_tensor *tensor) {
    return tensor->datum.tensor.data;
}
