// What a session keeps from one run for the next: the model's own state, and the outputs that the user has
// carried to inputs. Both are inputs that follow outputs.
#pragma once

#include "runtime/session.h"

// For a new session.
void state_create(Session *session);
void state_reset(Session *session);
// Gives an input that follows an output, and has no value yet, its first.
Error *state_begin(Session *session, int input);
// Whether the main graph's results can be the next inputs.
Error *state_check(const Session *session, const Datum *results);
void state_advance(Session *session, const Datum *results);
