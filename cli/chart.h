// A chart of the errors of a comparison's layers, in SVG.
#pragma once

#include "common.h"

void chart_draw(const rabbet_comparison *comparison, const char *title, const char *path);
