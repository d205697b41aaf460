// Pad, Tile and Resize. Along each axis that changes, a table gives every place in the output its taps in
// the input. A tap of -1 stands for the filler.
//
// Constants: LANES, RANK, BLENDS, and TAPS, a list with 0 for an axis that stays. Types: Number.

KERNEL {
    constexpr int taps[RANK] = {TAPS};
    await_inputs();
    Index index = global_index() * LANES;
    if (index >= given.count)
        return;
    Index places[RANK];
    Index rest = index;
    int corners = 1;
    UNROLLED (back, RANK) {
        places[RANK - 1 - back] = take(rest, (Index)given.sizes[RANK - 1 - back]);
        corners *= taps[back] > 0 ? taps[back] : 1;
    }

    Number results[LANES] = {};
    for (int corner = 0; corner < corners; corner++) {
        Index choices = corner;
        Index offset = 0;
        float weight = 1;
        bool is_inside = true;
        UNROLLED (axis, RANK) {
            Index source = places[axis];
            if (taps[axis] > 0) {
                Index tap = (Index)given.starts[axis] + source * taps[axis] + take(choices, taps[axis]);
                source = (Index)given.sources[tap];
                weight *= given.weights[tap];
            }
            is_inside &= source >= 0;
            offset += source * (Index)given.strides[axis];
        }
        Number values[LANES];
        if (is_inside)
            read_input(given, offset, values);
        else
            read_filler(given, 0, values);
        UNROLLED (lane, LANES)
            results[lane] = BLENDS ? (Number)(results[lane] + weight * values[lane]) : values[lane];
    }
    write_result(given, index, results);
}
