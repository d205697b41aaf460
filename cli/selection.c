#include "selection.h"

#include "part_file.h"

static void assign_lists(rabbet_options *options, rabbet_match match, Texts lists, const char *backend) {
    Texts patterns = texts_split(texts_join(lists, ","), ",");
    for (int i = 0; i < patterns.count; i++) {
        const char *pattern = text_trim(patterns.items[i]);
        if (*pattern)
            check(rabbet_options_assign(options, match, pattern, backend));
    }
}

static void apply_part_file(const Call *call, rabbet_options *options) {
    PartFile file = part_file_read(call->part);
    for (int i = 0; i < file.backends.count && call->backends.count == 0; i++)
        check(rabbet_options_add_backend(options, file.backends.items[i]));
    check(rabbet_options_assign(options, RABBET_MATCH_OP, "*", file.fallback));
    for (int i = 0; i < file.names.count; i++)
        check(rabbet_options_assign(options, file.match, file.names.items[i], file.choices.items[i]));
}

void selection_apply(const Call *call, rabbet_options *options) {
    // A .part file places every node, however few go together.
    int min_nodes = call->min_segment_size ? call->min_segment_size : call->part != NULL;
    rabbet_options_set_engine_limits(options, min_nodes, call->max_engines);
    if (call->part && call->only_ops.count > 0)
        fail_usage("--part places every node, so it cannot go with --only-ops");
    if (call->part)
        apply_part_file(call, options);
    if (call->only_ops.count > 0)
        check(rabbet_options_assign(options, RABBET_MATCH_OP, "*", "portable"));
    assign_lists(options, RABBET_MATCH_OP, call->only_ops, NULL);
    assign_lists(options, RABBET_MATCH_OP, call->exclude_ops, "portable");
    assign_lists(options, RABBET_MATCH_NODE, call->exclude_nodes, "portable");
}
