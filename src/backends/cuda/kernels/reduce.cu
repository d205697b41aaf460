// Reduces the middle axis of outer x length x inner elements. SLICES threads share each result, and
// neighbouring threads read neighbouring elements.
//
// Constants: LANES, SLICES, ALONG_ROWS (inner is 1), START, and COMBINE, a formula in a and b. Types: Number.

DEVICE Number combine(Number a, Number b) {
    return (Number)(COMBINE);
}

KERNEL {
    constexpr int COLUMNS = THREADS / SLICES;
    constexpr int SLICE_STEP = ALONG_ROWS ? 1 : COLUMNS;
    await_inputs();
    int slice = thread_index() / SLICE_STEP % SLICES;
    int column = ALONG_ROWS ? thread_index() / SLICES : thread_index() % COLUMNS;
    Index index = ((Index)block_index() * COLUMNS + column) * LANES;
    Index outer = index;
    Index within = take(outer, given.inner);

    Number totals[LANES];
    fill(totals, START);
#pragma unroll 4
    for (Index i = slice; i < given.length && index < given.count; i += SLICES) {
        Number values[LANES];
        read_input(given, (outer * given.length + i) * given.inner + within, values);
        UNROLLED (lane, LANES)
            totals[lane] = combine(totals[lane], values[lane]);
    }

    Number *own = (Number *)shared_memory() + thread_index();
    for (int half = SLICES / 2; half > 0; half /= 2) {
        UNROLLED (lane, LANES) {
            if (slice >= half && slice < 2 * half)
                own[lane * THREADS] = totals[lane];
        }
        await_block();
        UNROLLED (lane, LANES) {
            if (slice < half)
                totals[lane] = combine(totals[lane], own[lane * THREADS + half * SLICE_STEP]);
        }
    }
    if (slice == 0 && index < given.count)
        write_result(given, index, totals);
}
