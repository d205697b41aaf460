// A row of outer x length x inner elements, along the middle axis, that a team of threads passes over
// several times. It stays in their registers if RUNS loads each can hold it; with RUNS 0 it is read again.
//
// Constants: LANES, TEAM (a warp or the block), RUNS, ALONG_ROWS (inner is 1).
#pragma once

struct Row {
    const Arguments &given;
    Index origin;
    Index length; // 0 for a team that has no row
    float kept[RUNS > 0 ? RUNS : 1][LANES];

    DEVICE Row(const Arguments &arguments) : given(arguments) {
        Index outer = (Index)block_index() * (THREADS / TEAM) + thread_index() / TEAM;
        length = outer < given.rows ? given.length : 0;
        Index within = ALONG_ROWS ? 0 : take(outer, given.inner);
        origin = outer * length * given.inner + within;
        UNROLLED (run, RUNS) {
            if (place_of(run) < length)
                read_input(given, index_of(run), kept[run]);
        }
    }

    DEVICE Index place_of(Index run) const {
        return (run * TEAM + thread_index() % TEAM) * LANES;
    }

    DEVICE Index index_of(Index run) const {
        return origin + place_of(run) * (ALONG_ROWS ? 1 : given.inner);
    }

    template <typename Visit> DEVICE void visit_runs(Visit visit) const {
        UNROLLED (run, RUNS) {
            if (place_of(run) < length)
                visit(index_of(run), kept[run]);
        }
        for (Index run = 0; RUNS == 0 && place_of(run) < length; run++) {
            float values[LANES];
            read_input(given, index_of(run), values);
            visit(index_of(run), values);
        }
    }

    // Every thread of the team gets the answer.
    template <typename Map, typename Combine> DEVICE float fold(float total, Map map, Combine combine) const {
        visit_runs([&](Index, const float(&values)[LANES]) {
            UNROLLED (lane, LANES)
                total = combine(total, map(values[lane]));
        });
        UNROLLED (level, 5)
            total = combine(total, exchange(total, 1 << level));
        if (TEAM == WARP)
            return total;
        float *totals = (float *)shared_memory();
        await_block();
        if (thread_index() % WARP == 0)
            totals[thread_index() / WARP] = total;
        await_block();
        total = totals[0];
        UNROLLED (warp, TEAM / WARP - 1)
            total = combine(total, totals[warp + 1]);
        return total;
    }

    template <typename Map> DEVICE float sum(Map map) const {
        return fold(0, map, [](float a, float b) { return a + b; });
    }

    template <typename Map> DEVICE void write(Map map) const {
        visit_runs([&](Index index, const float(&values)[LANES]) {
            float results[LANES];
            UNROLLED (lane, LANES)
                results[lane] = map(values[lane]);
            write_result(given, index, results);
        });
    }
};
