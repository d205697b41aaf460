#include "input.h"

#include <stdlib.h>

#include "graph.h"
#include "image.h"
#include "tensor.h"

// Floats may be rounded. Integers and bools become another kind only if their whole range fits.
static bool is_convertible(ElementType from, ElementType to) {
    if (from.kind == KIND_FLOAT)
        return to.kind == KIND_FLOAT;
    if (kind_is_integer(to.kind))
        return kind_is_integer(from.kind) || from.kind == KIND_BOOL;
    return to.kind == KIND_FLOAT && from.kind != KIND_NONE && from.precision <= to.precision;
}

// An integer that wraps moves so far that a float64 shows it.
static void check_values_kept(const Feed *feed, const rabbet_tensor *converted) {
    rabbet_tensor *before = tensor_copy_as(feed->tensor, RABBET_FLOAT64);
    rabbet_tensor *after = tensor_copy_as(converted, RABBET_FLOAT64);
    const double *given = rabbet_tensor_data(before);
    const double *kept = rabbet_tensor_data(after);
    for (int64_t i = 0, count = tensor_count(before); i < count; i++)
        if (given[i] != kept[i])
            fail("%s: input '%s' is %s, which cannot hold the value %.17g", feed->origin, feed->name,
                 rabbet_dtype_name(rabbet_tensor_dtype(converted)), given[i]);
    rabbet_tensor_free(before);
    rabbet_tensor_free(after);
}

static void convert(const rabbet_value *input, Feed *feed) {
    ElementType from = element_type(rabbet_tensor_dtype(feed->tensor));
    ElementType to = element_type(rabbet_value_dtype(input));
    if (from.dtype == to.dtype || to.dtype == RABBET_UNDEFINED)
        return;
    // A typed number has no type of its own, so only its value matters.
    if (!feed->number && !is_convertible(from, to))
        fail("%s: input '%s' has the wrong type: expected %s, found %s", feed->origin, feed->name,
             value_describe(input), tensor_describe(feed->tensor));
    rabbet_tensor *converted = tensor_copy_as(feed->tensor, to.dtype);
    if (to.kind != KIND_FLOAT)
        check_values_kept(feed, converted);
    rabbet_tensor_free(feed->tensor);
    feed->tensor = converted;
}

// Open dimensions are 1, and an unknown rank is 0.
static rabbet_tensor *create_smallest(const rabbet_value *input, rabbet_dtype dtype) {
    int rank = rabbet_value_rank(input) < 0 ? 0 : rabbet_value_rank(input);
    int64_t *dims = allocate(rank, sizeof(int64_t));
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = rabbet_value_dim(input, axis) < 0 ? 1 : rabbet_value_dim(input, axis);
    rabbet_tensor *tensor = NULL;
    check_for(text_format("input '%s'", rabbet_value_name(input)),
              rabbet_tensor_create(dtype, rank, dims, &tensor));
    return tensor;
}

static rabbet_tensor *shape_number(const rabbet_value *input, const Feed *feed) {
    rabbet_tensor *number = number_parse(feed->number);
    rabbet_tensor *tensor = create_smallest(input, rabbet_tensor_dtype(number));
    if (tensor_count(tensor) != 1)
        fail("%s: input '%s' is %s, not a single number", feed->origin, feed->name, value_describe(input));
    memcpy(rabbet_tensor_data(tensor), rabbet_tensor_data(number), rabbet_tensor_bytes(number));
    rabbet_tensor_free(number);
    return tensor;
}

void input_fit(const rabbet_value *input, Feed *feed) {
    if (feed->number)
        feed->tensor = shape_number(input, feed);
    else if (feed->image.data)
        feed->tensor = image_decode(feed->image, feed->origin, input, feed->is_quiet);
    convert(input, feed);
}

// Floats lie between 0 and 1, which suits logarithms and probabilities. Bytes are pixels or quantized
// data. Other integers are 0 or 1, so that they fit as indices, and start with 1, so that no mask is empty.
static float invent_element(ElementType type, int64_t index, double random) {
    if (type.kind == KIND_FLOAT)
        return (float)random;
    if (kind_is_integer(type.kind) && type.bits == 8)
        return (float)(int)(random * INT8_MAX);
    return index == 0 || random < 0.5 ? 1.0F : 0.0F;
}

rabbet_tensor *input_invent(const rabbet_value *input, int seed) {
    const char *name = rabbet_value_name(input);
    ElementType type = element_type(rabbet_value_dtype(input));
    if (type.kind == KIND_NONE)
        fail("input '%s' is of type %s, so no random values can be made for it", name,
             rabbet_dtype_name(type.dtype));
    if (rabbet_value_rank(input) < 0)
        fail("input '%s' has no shape: give it with -i, or its shape with --shape", name);
    rabbet_tensor *tensor = create_smallest(input, RABBET_FLOAT32);
    float *data = rabbet_tensor_data(tensor);
    unsigned short state[] = {0x330e, seed, 0};
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        data[i] = invent_element(type, i, erand48(state));
    return tensor_cast(tensor, type.dtype);
}
