// What a back-end module is given, so that it need not link with the library.
#pragma once

#include <rabbet/backend.h>

extern const rabbet_host host_table;
