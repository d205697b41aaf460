// Turns a node's attributes into ours, as records.h describes them.
#pragma once

#include "formats/tensorflow/tensors.h"
#include "graph/attribute.h"

// Functions are left opaque. The record is the TensorflowAttribute.
Error *tensorflow_decode_attribute(TensorDecoder *decoder, const TensorflowAttributeEntry *entry,
                                   Attribute *out_attribute);
