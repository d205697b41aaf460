#include "api/host.h"
#include "driver/compare.h"

rabbet_error *rabbet_model_compare(rabbet_model *reference, const rabbet_options *reference_options,
                                   rabbet_model *other, const rabbet_options *other_options,
                                   const rabbet_tensor *const *inputs, bool by_layer,
                                   rabbet_comparison **out_comparison) {
    return models_compare((Subject){reference, options_or_defaults(reference_options), &host_table},
                          (Subject){other, options_or_defaults(other_options), &host_table}, inputs, by_layer,
                          out_comparison);
}

void rabbet_comparison_free(rabbet_comparison *comparison) {
    if (comparison)
        arena_destroy(comparison->arena);
}

static const rabbet_difference *difference_at(const Differences *differences, int index) {
    return index >= 0 && index < differences->count ? &differences->items[index] : NULL;
}

const rabbet_difference *rabbet_comparison_output(const rabbet_comparison *comparison, int index) {
    return difference_at(&comparison->outputs, index);
}

const rabbet_difference *rabbet_comparison_layer(const rabbet_comparison *comparison, int index) {
    return difference_at(&comparison->layers, index);
}

double rabbet_comparison_tolerance(const rabbet_comparison *comparison) {
    return comparison->tolerance;
}
