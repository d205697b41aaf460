// Tensors from other libraries, through DLPack.
#include <dlpack.h>

#include "runtime/session.h"

// Older headers lack these codes.
enum { DLPACK_BOOL = 6, DLPACK_PINNED_HOST = 3 };

typedef struct TypeMatch {
    int code;
    DType dtype;
} TypeMatch;

static const TypeMatch matches[] = {
    {kDLFloat, RABBET_FLOAT16},   {kDLFloat, RABBET_FLOAT32}, {kDLFloat, RABBET_FLOAT64},
    {kDLBfloat, RABBET_BFLOAT16}, {kDLInt, RABBET_INT8},      {kDLInt, RABBET_INT16},
    {kDLInt, RABBET_INT32},       {kDLInt, RABBET_INT64},     {kDLUInt, RABBET_UINT8},
    {kDLUInt, RABBET_UINT16},     {kDLUInt, RABBET_UINT32},   {kDLUInt, RABBET_UINT64},
    {DLPACK_BOOL, RABBET_BOOL},
};

static Error *find_dtype(DLDataType type, DType *out_dtype) {
    for (int i = 0; i < COUNT_OF(matches); i++) {
        *out_dtype = matches[i].dtype;
        if (matches[i].code == type.code && dtype_bits(*out_dtype) == type.bits && type.lanes == 1)
            return NULL;
    }
    return error_unsupported("DLPack's type %d, of %d bits and %d lanes, is not supported", type.code,
                             type.bits, type.lanes);
}

// The stride of an axis of size 1 means nothing, and producers set it as they please.
static Error *check_dense(const DLTensor *source) {
    Shape shape;
    TRY(shape_from_dims(source->shape, source->ndim, &shape));
    int64_t strides[MAX_RANK];
    shape_strides(&shape, strides);
    for (int axis = 0; axis < shape.rank && source->strides && shape_count(&shape) > 0; axis++)
        REQUIRE(shape.dims[axis] == 1 || source->strides[axis] == strides[axis],
                "the tensor is not dense and row-major; make a contiguous copy");
    return NULL;
}

rabbet_error *rabbet_tensor_from_dlpack(struct DLManagedTensor *managed, rabbet_tensor **out_tensor) {
    const DLTensor *source = &managed->dl_tensor;
    DType dtype = RABBET_UNDEFINED;
    TRY(find_dtype(source->dtype, &dtype));
    TRY(check_dense(source));
    int device_type = (int)source->device.device_type;
    bool is_on_host = device_type == kDLCPU || device_type == DLPACK_PINNED_HOST;
    if (!is_on_host && source->device.device_id != 0)
        return error_unsupported("the tensor is on device %d, and back ends use device 0",
                                 source->device.device_id);
    void *data = source->data ? (char *)source->data + source->byte_offset : NULL;
    TRY(rabbet_tensor_wrap(dtype, source->ndim, source->shape, data, out_tensor));
    (*out_tensor)->device_type = is_on_host ? 0 : device_type;
    (*out_tensor)->managed = managed;
    return NULL;
}
