#include "formats/tensorflow/tensorflow.h"

#include "formats/tensorflow/lower/lower.h"
#include "formats/tensorflow/parts.h"
#include "formats/tensorflow/read.h"
#include "formats/tensorflow/restate/restate.h"
#include "formats/tensorflow/write.h"
#include "formats/tensorflow/zones.h"

static Nature nature_of(const Node *node) {
    if (node_is(node, "Const") && node->input_count == 0)
        return NATURE_CONSTANT;
    bool passes_on = node_is(node, "Identity") || node_is(node, "Snapshot") || node_is(node, "StopGradient");
    return passes_on ? NATURE_FREE : NATURE_ORDINARY;
}

const Format tensorflow_format = {
    .name = "tensorflow",
    .has_signatures = true,
    .has_channels_last = true,
    .recognizes = tensorflow_recognizes,
    .read = tensorflow_read,
    .supports = tensorflow_supports,
    .nature_of = nature_of,
    .find_zones = tensorflow_find_zones,
    .restate = tensorflow_restate,
    .lower = tensorflow_lower,
    .check_part = tensorflow_check_part,
    .extensions = (const Extension[]){{".pb"}, {".pbtxt", .is_text = true}, {0}},
    .write = tensorflow_write,
};
