#include "runtime/lists.h"

#include <inttypes.h>

#include "graph/list.h"

static Error *check_item(const Tensor *list, const Tensor *item) {
    return tensor_check_fit(
        &(Tensor){.dtype = list->item_dtype, .shape = shape_of_rank(MAX(list->item_rank, RANK_UNKNOWN))},
        item);
}

Error *list_check_input(const Tensor *expected, const Tensor *given) {
    if (given->dtype == RABBET_LIST && list_length(given) == RABBET_ABSENT) {
        REQUIRE(tensor_is_optional(expected), "it is not optional, and needs a value");
        return NULL;
    }
    if (tensor_is_optional_tensor(expected))
        return check_item(expected, given);
    REQUIRE(given->dtype == RABBET_LIST, "it must be a list of %s, but is a plain tensor",
            dtype_name(expected->item_dtype));
    for (int64_t i = 0; i < list_length(given); i++) {
        Tensor item = list_item(given, i);
        TRY(error_context(check_item(expected, &item), "item %" PRId64, i));
    }
    return NULL;
}

Error *list_from_caller(const Tensor *expected, const Datum *given, Device *host, Datum *out_list) {
    if (given->tensor.dtype == RABBET_LIST) {
        *out_list = datum_share(given);
        out_list->tensor = tensor_like(expected, given->tensor.shape);
        out_list->tensor.data = given->tensor.data;
        return NULL;
    }
    int64_t length = given->device ? 1 : RABBET_ABSENT;
    size_t bytes = tensor_bytes(&given->tensor);
    out_list->tensor = tensor_like(expected, SHAPE((Dim)list_room(length, bytes)));
    TRY(datum_allocate(out_list, host));
    list_begin(out_list->tensor.data, length);
    if (!given->device)
        return NULL;
    Tensor item = tensor_like(&given->tensor, given->tensor.shape);
    return device_copy(host, list_append(out_list->tensor.data, &item), given->device, given->tensor.data,
                       bytes);
}

void list_unwrap_for_caller(Datum *result) {
    if (tensor_is_optional_tensor(&result->tensor) && list_length(&result->tensor) == 1)
        result->tensor = list_item(&result->tensor, 0);
}
