// Products and convolutions of 16-bit floats on the tensor cores. Unlike the libraries' kernels it takes
// any fused ops, and it starts sooner. Rows are output pixels, columns are filters, and the depth runs
// over taps and channels. Slices of the depth arrive in a ring of STAGES buffers while others are used.
//
// Constants: LANES, TILE_ROWS, TILE_COLUMNS, TILE_DEPTH, STAGES, WARPS_DOWN, WARPS_ACROSS, WARPS_DEEP,
// IS_POINTWISE, HAS_FIXED_WEIGHTS. Types: Element.
#include "window.cuh"

constexpr int CHUNK = 8;                  // the elements of one copy
constexpr int PITCH = TILE_DEPTH + CHUNK; // so that the rows of a matrix fall in different banks
constexpr int SUM_PITCH = TILE_COLUMNS + 8;
constexpr int ROWS_PER_PASS = THREADS / (TILE_DEPTH / CHUNK);
constexpr int BLOCKS_DOWN = TILE_ROWS / WARPS_DOWN / 16;
constexpr int BLOCKS_ACROSS = TILE_COLUMNS / WARPS_ACROSS / 16;

struct Stage {
    Element input[TILE_ROWS][PITCH];
    Element weights[TILE_COLUMNS][PITCH];
};

typedef float Sums[BLOCKS_DOWN][2 * BLOCKS_ACROSS][4];
typedef float TileSums[WARPS_DEEP][TILE_ROWS][SUM_PITCH];

// One thread's share of the copying.
struct Loader {
    const Arguments &given;
    Index first_row;
    Index first_column;
    int row = thread_index() / (TILE_DEPTH / CHUNK);
    int chunk = thread_index() % (TILE_DEPTH / CHUNK) * CHUNK;
    Corner corners[TILE_ROWS / ROWS_PER_PASS];

    DEVICE void find_corners() {
        UNROLLED (pass, IS_POINTWISE ? 0 : TILE_ROWS / ROWS_PER_PASS)
            corners[pass] = corner_of(given, first_row + pass * ROWS_PER_PASS + row);
    }

    DEVICE void load_weights(Stage &stage, Index slice) const {
        Index depth = slice * TILE_DEPTH + chunk;
        UNROLLED (pass, TILE_COLUMNS / ROWS_PER_PASS) {
            Index filter = first_column + pass * ROWS_PER_PASS + row;
            bool is_present = filter < given.filters && depth < given.depth;
            start_copy(&stage.weights[pass * ROWS_PER_PASS + row][chunk],
                       given.weights + (is_present ? filter * given.depth + depth : 0), is_present);
        }
    }

    DEVICE void load_input(Stage &stage, Index slice) const {
        Index depth = slice * TILE_DEPTH + chunk;
        Index tap_y = depth;
        Index channel = IS_POINTWISE ? depth : take(tap_y, given.channels);
        Index tap_x = take(tap_y, TAPS_X);
        UNROLLED (pass, TILE_ROWS / ROWS_PER_PASS) {
            Index pixel = first_row + pass * ROWS_PER_PASS + row;
            bool is_present = pixel < given.rows && depth < given.depth;
            if (!IS_POINTWISE) {
                const Corner &corner = corners[pass];
                is_present &= is_on_image(given, corner.y(tap_y), corner.x(tap_x));
                pixel = pixel_at(given, corner.image, corner.y(tap_y), corner.x(tap_x));
            }
            start_copy(&stage.input[pass * ROWS_PER_PASS + row][chunk],
                       given.input + (is_present ? pixel * given.channels + channel : 0), is_present);
        }
    }
};

// One warp's share of the arithmetic.
struct Multiplier {
    int lane = thread_index() % WARP;
    int column = thread_index() / WARP % WARPS_ACROSS * BLOCKS_ACROSS * 16;
    int row = thread_index() / (WARP * WARPS_ACROSS) % WARPS_DOWN * BLOCKS_DOWN * 16;
    int layer = thread_index() / (WARP * WARPS_ACROSS * WARPS_DOWN);
    Sums sums = {};

    DEVICE void multiply(const Stage &stage) {
        UNROLLED (turn, TILE_DEPTH / 16 / WARPS_DEEP) {
            int depth = (turn * WARPS_DEEP + layer) * 16 + lane / 16 * CHUNK;
            unsigned left[BLOCKS_DOWN][4];
            unsigned right[BLOCKS_ACROSS][4];
            UNROLLED (i, BLOCKS_DOWN)
                load_matrices(left[i], &stage.input[row + i * 16 + lane % 16][depth]);
            UNROLLED (j, BLOCKS_ACROSS)
                load_matrices(right[j], &stage.weights[column + j * 16 + lane % 16][depth]);
            UNROLLED (i, BLOCKS_DOWN) {
                UNROLLED (j, 2 * BLOCKS_ACROSS)
                    multiply_add(Element(), sums[i][j], left[i], right[j / 2][j % 2],
                                 right[j / 2][j % 2 + 2]);
            }
        }
    }

    DEVICE void deposit(TileSums &tile) const {
        UNROLLED (i, 2 * BLOCKS_DOWN) {
            UNROLLED (j, 2 * BLOCKS_ACROSS) {
                const float pair[2] = {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
                store(pair, &tile[layer][row + i * 8 + lane / 4][column + j * 8 + lane % 4 * 2]);
            }
        }
    }
};

// The sums pass through shared memory so that each thread writes neighbours.
DEVICE void write_tile(const Arguments &given, const TileSums &tile, Index first_row, Index first_column) {
#pragma unroll 4
    for (int place = thread_index() * LANES; place < TILE_ROWS * TILE_COLUMNS; place += THREADS * LANES) {
        int row = place / TILE_COLUMNS;
        int column = place % TILE_COLUMNS;
        float totals[LANES];
        load(totals, &tile[0][row][column]);
        UNROLLED (layer, WARPS_DEEP - 1) {
            float more[LANES];
            load(more, &tile[layer + 1][row][column]);
            UNROLLED (lane, LANES)
                totals[lane] += more[lane];
        }
        if (first_row + row < given.rows && first_column + column < given.filters)
            write_result(given, (first_row + row) * given.filters + first_column + column, totals);
    }
}

KERNEL {
    Stage *stages = (Stage *)shared_memory();
    Index tile_row = block_index();
    Index tile_column = take(tile_row, given.tiles_across);
    Loader loader = {given, tile_row * TILE_ROWS, tile_column * TILE_COLUMNS};
    loader.find_corners();
    if (!HAS_FIXED_WEIGHTS)
        await_inputs();
    UNROLLED (slice, STAGES - 1)
        loader.load_weights(stages[slice], slice);
    if (HAS_FIXED_WEIGHTS)
        await_inputs();
    UNROLLED (slice, STAGES - 1) {
        loader.load_input(stages[slice], slice);
        end_copy_group();
    }

    Multiplier multiplier;
    for (Index slice = 0; slice < given.slices; slice++) {
        await_copies<STAGES - 2>();
        await_block();
        Index ahead = slice + STAGES - 1;
        if (ahead < given.slices) {
            loader.load_weights(stages[ahead % STAGES], ahead);
            loader.load_input(stages[ahead % STAGES], ahead);
        }
        end_copy_group();
        multiplier.multiply(stages[slice % STAGES]);
    }
    await_copies<0>();
    await_block();
    multiplier.deposit(*(TileSums *)stages);
    await_block();
    write_tile(given, *(TileSums *)stages, loader.first_row, loader.first_column);
}
