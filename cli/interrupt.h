// An interrupt leaves every file as it was, with no draft beside it.
#pragma once

#include <stdbool.h>

// The name under which a file is written until it is whole. It begins as the library's drafts do.
const char *interrupt_draft_path(const char *destination);
// From now on an interrupt removes this process's drafts from the destination's folder, and then takes
// effect.
void interrupt_watch(const char *destination);
// While they are held, interrupts wait.
void interrupt_hold(bool holds);
bool interrupt_is_waiting(void);
