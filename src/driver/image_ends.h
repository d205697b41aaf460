// Turns the inputs and outputs that are images with channels first into images with channels last.
#pragma once

#include "formats/format.h"

// Edits the model's core graph, and gives a view of the model that declares the new shapes.
Error *image_ends_move_channels(const Model *model, Graph *core, Model *out_view);
