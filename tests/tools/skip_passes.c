// Linked in place of the passes, it makes a library that runs graphs just as they were lowered.
#include "passes/passes.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
Error *__wrap_passes_optimize(Graph *graph, const PassOptions *options);

Error *__wrap_passes_optimize(Graph *graph, const PassOptions *options) {
    (void)graph;
    (void)options;
    return NULL;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
