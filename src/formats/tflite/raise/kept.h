// Gives a node that was kept whole its own op again, with its options and the labels of its tensors.
#pragma once

#include "formats/lowering/kept.h"
#include "formats/tflite/raise/raising.h"

// `constants` maps the source's constants to their copies, which nodes share as they shared those.
Error *tflite_raise_kept(Raising *raising, const Kept *kept, Map *constants);
