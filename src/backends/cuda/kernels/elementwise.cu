// Copies, casts and chains of elementwise ops, for which the generated function does all the work.
//
// Constants: LANES.

KERNEL {
    await_inputs();
    Index index = global_index() * LANES;
    const float nothing[LANES] = {};
    if (index < given.count)
        write_result(given, index, nothing);
}
