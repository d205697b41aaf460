// A graph that gathers its survey's statistics as it runs, in the bodies of If and Loop too.
#pragma once

#include "quantize/survey.h"

// Fills the empty root with a copy of the surveyed graph, with probes in it.
Error *probes_build(const Survey *survey, Graph *root);
