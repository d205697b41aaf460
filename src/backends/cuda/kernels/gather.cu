// Gather, from a table of outer x length x inner elements. A bad index is reported, and reads nothing.
//
// Constants: LANES. Types: Number.

KERNEL {
    await_inputs();
    Index index = global_index() * LANES;
    if (index >= given.count)
        return;
    Index outer = index;
    Index within = take(outer, given.inner);
    long long picked[1];
    read_index(given, take(outer, given.index_count), picked);
    long long row = picked[0] < 0 ? picked[0] + given.length : picked[0];
    Number values[LANES] = {};
    if (row >= 0 && row < given.length) {
        read_input(given, (outer * given.length + (Index)row) * given.inner + within, values);
    } else {
        given.fault[0] = true;
        given.fault[1] = picked[0];
        given.fault[2] = given.length;
    }
    write_result(given, index, values);
}
