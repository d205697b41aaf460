// TensorFlow: frozen graphs and SavedModels.
#pragma once

#include "formats/format.h"

extern const Format tensorflow_format;
