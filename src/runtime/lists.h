// Lists where they enter and leave a session. Callers see an optional as its value, or as an absent list.
#pragma once

#include "runtime/memory.h"

// Checks what the caller gives for an input of a list type.
Error *list_check_input(const Tensor *expected, const Tensor *given);
// The list that a run reads. `given` has no device if the input is optional and was never set.
Error *list_from_caller(const Tensor *expected, const Datum *given, Device *host, Datum *out_list);
// Turns a result that is an optional with a tensor into that tensor, and leaves any other as it is.
void list_unwrap_for_caller(Datum *result);
