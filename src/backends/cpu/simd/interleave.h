// Include this first in a file whose loops evaluate long polynomials. On x86, GCC otherwise leaves the
// independent chains of an unrolled loop one after the other, and the processor cannot look far enough ahead
// to overlap them.
#pragma once

#ifndef __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif
