// The families of core ops. Each is a file in this folder that defines the table named here.
#pragma once

#include "ops/op.h"

#define OP_FAMILIES(FAMILY) \
    FAMILY(binary_ops)      \
    FAMILY(reshape_ops)     \
    /* The list is in alphabetical order. */

#define DECLARE_FAMILY(name) extern const OpFamily name;
OP_FAMILIES(DECLARE_FAMILY)
#undef DECLARE_FAMILY
