// Has a node compute in a wider type, where LiteRT has no kernel for its own.
#pragma once

#include "formats/tflite/raise/raising.h"

// Replaces or refuses the node unless its type is among `dtypes`. `roundings` holds the CASTs to float16
// that earlier calls have made: what follows one reads the result as it was before rounding.
Error *tflite_widen(Raising *raising, DTypeSet dtypes, Map *roundings);
