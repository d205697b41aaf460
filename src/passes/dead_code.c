// Core graphs are pure, so a node that nothing reads can go.
#include "passes/pass.h"
#include "passes/rewrite.h"

bool remove_dead_code(Graph *graph, const PassOptions *options) {
    (void)options;
    bool has_changed = false;
    FOR_EACH_NODE_BACKWARDS (node, graph) {
        if (!node_is_read(node)) {
            node_remove(node);
            has_changed = true;
        }
    }
    return has_changed;
}
