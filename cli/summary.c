#include "summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "tensor.h"
#include "text.h"

enum { MAX_SHOWN_IN_FULL = 16, SHOWN_OF_MANY = 6 };

// The elements as float64, and as int64 too, since a float64 cannot hold every integer.
typedef struct Elements {
    Kind kind;
    int64_t count;
    const double *reals;
    const int64_t *integers;
} Elements;

typedef struct Statistics {
    int64_t smallest; // indices, or -1 if all are NaN
    int64_t largest;
    int64_t nan_count;
    double sum;
} Statistics;

static const char *format_element(Elements elements, int64_t index) {
    switch (elements.kind) {
    case KIND_BOOL:
        return elements.integers[index] ? "true" : "false";
    case KIND_SIGNED:
        return text_format("%" PRId64, elements.integers[index]);
    case KIND_UNSIGNED:
        return text_format("%" PRIu64, (uint64_t)elements.integers[index]);
    default:
        return isnan(elements.reals[index]) ? "nan" : text_format("%.6g", elements.reals[index]);
    }
}

static Statistics measure(Elements elements) {
    Statistics statistics = {.smallest = -1, .largest = -1};
    const double *reals = elements.reals;
    for (int64_t i = 0; i < elements.count; i++) {
        if (isnan(reals[i])) {
            statistics.nan_count++;
            continue;
        }
        statistics.sum += reals[i];
        if (statistics.smallest < 0 || reals[i] < reals[statistics.smallest])
            statistics.smallest = i;
        if (statistics.largest < 0 || reals[i] > reals[statistics.largest])
            statistics.largest = i;
    }
    return statistics;
}

static void print_values(Elements elements) {
    bool is_short = elements.count <= MAX_SHOWN_IN_FULL;
    Texts values = {0};
    for (int64_t i = 0; i < (is_short ? elements.count : SHOWN_OF_MANY); i++)
        texts_add(&values, format_element(elements, i));
    printf("  %s%s\n", texts_join(values, ", "), is_short ? "" : ", ...");
}

static void print_elements(Elements elements, bool is_row) {
    print_values(elements);
    Statistics statistics = measure(elements);
    if (statistics.nan_count > 0)
        printf("  %" PRId64 " of %" PRId64 " are NaN\n", statistics.nan_count, elements.count);
    if (statistics.largest < 0)
        return;
    if (elements.count > MAX_SHOWN_IN_FULL)
        printf("  min %s, max %s, mean %.6g\n", format_element(elements, statistics.smallest),
               format_element(elements, statistics.largest),
               statistics.sum / (double)(elements.count - statistics.nan_count));
    if (is_row)
        printf("  largest at index %" PRId64 ": %s\n", statistics.largest,
               format_element(elements, statistics.largest));
}

// Floats or quantized bytes, along one axis.
static bool is_row_of_scores(const rabbet_tensor *tensor, ElementType type) {
    int long_axes = 0;
    for (int axis = 0; axis < rabbet_tensor_rank(tensor); axis++)
        long_axes += rabbet_tensor_dims(tensor)[axis] > 1;
    return long_axes == 1 && (type.kind == KIND_FLOAT || (kind_is_integer(type.kind) && type.bits == 8));
}

void summary_print(const char *name, const rabbet_tensor *tensor) {
    printf("%s: %s\n", text_printable(name), tensor_describe(tensor));
    for (int64_t i = 0; i < rabbet_list_length(tensor) && i < MAX_SHOWN_IN_FULL; i++) {
        rabbet_tensor *item = item_of_list(tensor, i);
        summary_print(list_item_name(name, i), item);
        rabbet_tensor_free(item);
    }
    ElementType type = element_type(rabbet_tensor_dtype(tensor));
    if (type.kind == KIND_NONE || tensor_count(tensor) == 0)
        return;
    rabbet_tensor *reals = tensor_copy_as(tensor, RABBET_FLOAT64);
    rabbet_tensor *integers = type.kind == KIND_FLOAT ? NULL : tensor_copy_as(tensor, RABBET_INT64);
    Elements elements = {type.kind, tensor_count(tensor), rabbet_tensor_data(reals),
                         integers ? rabbet_tensor_data(integers) : NULL};
    print_elements(elements, is_row_of_scores(tensor, type));
    rabbet_tensor_free(reals);
    rabbet_tensor_free(integers);
}
