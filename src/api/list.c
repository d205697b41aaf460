#include "graph/list.h"

#include <inttypes.h>

#include "runtime/session.h"

typedef struct Making {
    Arena *arena;
    const rabbet_tensor *const *items;
    int64_t length;
    size_t data_bytes;
    rabbet_tensor *handle;
} Making;

static Error *make(void *context) {
    Making *making = context;
    size_t bytes = list_room(making->length, making->data_bytes);
    Tensor list = {RABBET_LIST, .shape = SHAPE((Dim)bytes), .item_rank = RANK_OF_NO_ITEMS};
    list.data = arena_buffer(making->arena, bytes);
    list_begin(list.data, making->length);
    for (int64_t i = 0; i < making->length; i++) {
        const Tensor *item = &making->items[i]->datum.tensor;
        list.item_dtype = item->dtype;
        list_append(list.data, item);
    }
    making->handle = ARENA_NEW(making->arena, rabbet_tensor);
    *making->handle = (rabbet_tensor){{list}, .arena = making->arena};
    return NULL;
}

rabbet_error *rabbet_list_create(const rabbet_tensor *const *items, int64_t length,
                                 rabbet_tensor **out_list) {
    REQUIRE(length >= RABBET_ABSENT, "a list cannot have the length %" PRId64, length);
    Making making = {.items = items, .length = length};
    for (int64_t i = 0; i < length; i++) {
        const Tensor *item = &items[i]->datum.tensor;
        REQUIRE(item->dtype != RABBET_LIST && !items[i]->device_type,
                "item %" PRId64 " must be a plain tensor in host memory", i);
        REQUIRE(item->dtype == rabbet_tensor_dtype(items[0]), "item %" PRId64 " is %s, but the first is %s",
                i, dtype_name(item->dtype), dtype_name(rabbet_tensor_dtype(items[0])));
        making.data_bytes += tensor_bytes(item);
    }
    making.arena = arena_create();
    TRY(arena_initialize(making.arena, make, &making));
    *out_list = making.handle;
    return NULL;
}

int64_t rabbet_list_length(const rabbet_tensor *list) {
    return rabbet_tensor_dtype(list) == RABBET_LIST ? list_length(&list->datum.tensor) : 0;
}

rabbet_error *rabbet_list_item(const rabbet_tensor *list, int64_t index, rabbet_tensor **out_item) {
    REQUIRE(index >= 0 && index < rabbet_list_length(list), "the list has no item %" PRId64, index);
    Tensor item = list_item(&list->datum.tensor, index);
    return rabbet_tensor_wrap(item.dtype, item.shape.rank, item.shape.dims, item.data, out_item);
}
