// Attention of 16-bit floats on the tensor cores. A warp takes 16 queries through the keys a tile at a time,
// rescaling its sums whenever a higher score turns up, so that the scores never reach memory. Scores and
// the mask are float32. Steps are those of the batch, the head and the token.
//
// Constants: WIDTH (of a head), TILE_KEYS, SCALE, IS_CAUSAL, HAS_MASK. Types: Element.

constexpr int CHUNK = 8;
constexpr int BLOCKS = (WIDTH + 15) / 16;
constexpr int PITCH = BLOCKS * 16 + CHUNK;
constexpr int TILE_QUERIES = THREADS / WARP * 16;

struct Tiles {
    Element queries[TILE_QUERIES][PITCH];
    Element keys[2][TILE_KEYS][PITCH];
    Element values[2][TILE_KEYS][PITCH];
};

template <typename Type> struct Head {
    Type *origin;
    Index step;

    DEVICE Head(Type *tensor, const long long *steps, Index batch, Index head)
        : origin(tensor + batch * (Index)steps[0] + head * (Index)steps[1]), step((Index)steps[2]) {
    }

    template <int ROWS> DEVICE void load_tile(Element (&tile)[ROWS][PITCH], Index first, Index tokens) const {
        UNROLLED (pass, ROWS * BLOCKS * 2 / THREADS) {
            int row = (pass * THREADS + thread_index()) / (BLOCKS * 2);
            int column = (pass * THREADS + thread_index()) % (BLOCKS * 2) * CHUNK;
            bool is_present = first + row < tokens && column < WIDTH;
            start_copy(&tile[row][column], origin + (is_present ? (first + row) * step + column : 0),
                       is_present);
        }
    }
};

// One thread's part of two queries, eight apart. Four neighbouring threads have the same two.
struct Queries {
    const Arguments &given;
    Index first;
    int lane = thread_index() % WARP;
    unsigned fragments[BLOCKS][4];
    float scores[TILE_KEYS / 8][4];
    float sums[2 * BLOCKS][4] = {};
    float highest[2] = {-FLOAT_INFINITY, -FLOAT_INFINITY};
    float totals[2] = {};

    DEVICE Index token(int half) const {
        return first + lane / 4 + half * 8;
    }

    DEVICE void score(const Element (&keys)[TILE_KEYS][PITCH], Index keys_left) {
        UNROLLED (group, TILE_KEYS / 16) {
            fill(scores[2 * group], 0);
            fill(scores[2 * group + 1], 0);
            if (group * 16 >= keys_left)
                continue;
            UNROLLED (block, BLOCKS) {
                unsigned right[4];
                load_matrices(right, &keys[group * 16 + lane % 16][block * 16 + lane / 16 * CHUNK]);
                multiply_add(Element(), scores[2 * group], fragments[block], right[0], right[2]);
                multiply_add(Element(), scores[2 * group + 1], fragments[block], right[1], right[3]);
            }
        }
    }

    DEVICE void apply_mask(const Head<float> &mask, Index first_key) {
        UNROLLED (half, 2) {
            const float *row = mask.origin + smaller(token(half), given.query_count - 1) * mask.step;
            Index visible = IS_CAUSAL ? smaller(token(half) + 1, given.key_count) : given.key_count;
            UNROLLED (i, TILE_KEYS / 4) {
                Index key = first_key + i / 2 * 8 + lane % 4 * 2 + i % 2;
                float &score = scores[i / 2][half * 2 + i % 2];
                float addend = HAS_MASK && key < visible ? row[key * given.mask_key_step] : 0;
                score = key < visible ? score * SCALE + addend : -FLOAT_INFINITY;
            }
        }
    }

    DEVICE void weigh() {
        UNROLLED (half, 2) {
            float peak = highest[half];
            UNROLLED (i, TILE_KEYS / 4)
                peak = fmaxf(peak, scores[i / 2][half * 2 + i % 2]);
            peak = fmaxf(peak, exchange(peak, 1));
            peak = fmaxf(peak, exchange(peak, 2));
            float base = peak == -FLOAT_INFINITY ? 0 : peak;
            float decay = quick_exp(highest[half] - base);
            highest[half] = peak;
            totals[half] *= decay;
            UNROLLED (i, 4 * BLOCKS)
                sums[i / 2][half * 2 + i % 2] *= decay;
            UNROLLED (i, TILE_KEYS / 4) {
                float &score = scores[i / 2][half * 2 + i % 2];
                score = quick_exp(score - base);
                totals[half] += score;
            }
        }
    }

    DEVICE void mix(const Element (&values)[TILE_KEYS][PITCH], Index keys_left) {
        UNROLLED (group, TILE_KEYS / 16) {
            if (group * 16 >= keys_left)
                continue;
            unsigned weights[4];
            UNROLLED (i, 4) {
                const float *pair = &scores[2 * group + i / 2][i % 2 * 2];
                weights[i] = pair_of(Element(), pair[0], pair[1]);
            }
            UNROLLED (block, BLOCKS) {
                unsigned right[4];
                load_matrices_transposed(right,
                                         &values[group * 16 + lane % 16][block * 16 + lane / 16 * CHUNK]);
                multiply_add(Element(), sums[2 * block], weights, right[0], right[1]);
                multiply_add(Element(), sums[2 * block + 1], weights, right[2], right[3]);
            }
        }
    }

    DEVICE void write(const Head<Element> &result) {
        UNROLLED (half, 2) {
            totals[half] += exchange(totals[half], 1);
            totals[half] += exchange(totals[half], 2);
            float factor = 1 / totals[half];
            UNROLLED (i, WIDTH / 8) {
                unsigned pair =
                    pair_of(Element(), sums[i][half * 2] * factor, sums[i][half * 2 + 1] * factor);
                if (token(half) < given.query_count)
                    *(unsigned *)(result.origin + token(half) * result.step + i * 8 + lane % 4 * 2) = pair;
            }
        }
    }
};

KERNEL {
    Tiles &tiles = *(Tiles *)shared_memory();
    Index batch = block_index();
    Index first_query = take(batch, given.query_tiles) * TILE_QUERIES;
    Index head = take(batch, given.heads);
    Head<Element> keys(given.key, given.key_steps, batch, head / given.sharing);
    Head<Element> values(given.value, given.value_steps, batch, head / given.sharing);
    Head<float> mask(given.mask, given.mask_steps, batch, head);
    Index key_count = IS_CAUSAL ? smaller(given.key_count, first_query + TILE_QUERIES) : given.key_count;
    int warp_row = thread_index() / WARP * 16;
    Queries queries = {given, first_query + warp_row};

    await_inputs();
    Head<Element>(given.query, given.query_steps, batch, head)
        .load_tile(tiles.queries, first_query, given.query_count);
    keys.load_tile(tiles.keys[0], 0, key_count);
    values.load_tile(tiles.values[0], 0, key_count);
    end_copy_group();
    for (Index first_key = 0, side = 0; first_key < key_count; first_key += TILE_KEYS, side ^= 1) {
        await_copies<0>();
        await_block();
        if (first_key + TILE_KEYS < key_count) {
            keys.load_tile(tiles.keys[side ^ 1], first_key + TILE_KEYS, key_count);
            values.load_tile(tiles.values[side ^ 1], first_key + TILE_KEYS, key_count);
        }
        end_copy_group();
        if (queries.first >= given.query_count)
            continue;
        UNROLLED (block, BLOCKS) {
            if (first_key == 0)
                load_matrices(
                    queries.fragments[block],
                    &tiles.queries[warp_row + queries.lane % 16][block * 16 + queries.lane / 16 * CHUNK]);
        }
        queries.score(tiles.keys[side], key_count - first_key);
        queries.apply_mask(mask, first_key);
        queries.weigh();
        queries.mix(tiles.values[side], key_count - first_key);
    }
    queries.write(Head<Element>(given.result, given.result_steps, batch, head));
}
