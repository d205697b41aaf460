// Finds how long each value that passes between steps must live, and where.
#pragma once

#include "runtime/program.h"

// Numbers the steps, and fills in the value roles and the lists of last uses.
void lifetimes_assign(Routine *routine, Arena *arena);
