// The inner loops of the product of 8-bit matrices, whose sums are exact. ../integer_gemm.h drives them.
//
// A word holds as much of the depth as one instruction multiplies: four bytes where there is a dot product,
// and two 16-bit halves elsewhere. The right operand stays in signed bytes either way. It is a series of
// panels, each stored as [word of the depth][column][byte]; the last is only as wide as it must be.
//
// AVX2 lies between the two. Its product of four bytes saturates unless the left ones are small, as nearly
// all activations are once they are centred on their zero point. The few words that are not, the outliers,
// are taken out and multiplied as halves; if they are many, all words are. The right operand is packed
// unsigned.
#pragma once

#include "base/common.h"

enum {
    INTEGER_TILE_ROWS = 6,
    INTEGER_ROW_SLACK = 64, // bytes after a staged row that may be overwritten
    // Up to here no sum can overflow.
    INTEGER_MAX_DEPTH = INT32_MAX / (255 * 255),
};

// A right operand as it lies in memory.
typedef struct IntegerSource {
    const void *data;
    bool is_signed;
    int64_t depth;
    int64_t columns;
    int64_t depth_stride;
    int64_t column_stride;
    // For a convolution's weights: the depth is stored as [channel][tap], and is packed as [tap][channel].
    // Otherwise 0.
    int64_t taps;
} IntegerSource;

// Copies part of the depth of some rows of the left operand, in the form that `multiply` reads. A row's parts
// must be staged in order, since each may spill over the next.
typedef struct Staging {
    const uint8_t *from;
    int64_t from_stride;
    const uint8_t *end; // of the memory that may be read
    int64_t rows;
    int64_t length;
    uint8_t flip; // the highest bit, if the bytes have another sign than the kernel wants
    uint8_t *to;
    int64_t to_stride;
} Staging;

// What the staged rows hold. All but the first two are for instruction sets without a dot product.
typedef enum IntegerForm {
    FORM_WORDS,     // as many bytes to a word as the panel has
    FORM_SEGMENTED, // likewise, in several segments; only with a dot product
    FORM_WIDE,      // halves, as the panel does too. The sums begin at 0.
    FORM_JOINED,    // centred bytes so small that the products of two words add up in 16 bits
    FORM_WIDENED,   // centred halves
} IntegerForm;

enum { OUTLIER_DEPTH = 4 };

// A word that was taken out of a centred row.
typedef struct Outlier {
    int32_t row;
    int32_t word;
    int16_t values[OUTLIER_DEPTH];
} Outlier;

// Subtracts a constant from staged rows, each of which has room for its depth in halves, and the slack.
typedef struct Centring {
    uint8_t *staged;
    int64_t stride;
    int64_t rows;
    int64_t depth;
    IntegerForm form;
    int32_t centre;
    int64_t most_outliers;
    Outlier *outliers;
    int32_t *row_sums; // of the centred values, outliers too
} Centring;

// Staged rows times one panel.
typedef struct IntegerPass {
    const uint8_t *left;
    int64_t left_stride;
    int64_t rows;
    int64_t depth;
    const int8_t *panel;
    int64_t columns;
    const int8_t *upcoming; // a panel's worth is fetched from here
    IntegerForm form;

    // Each sum begins as bias - left_zero_point * column_sums - right_zero_points * row_sums. All of these
    // but the bias are padded to whole vectors.
    const int32_t *bias; // or NULL
    int32_t left_zero_point;
    const int32_t *column_sums;
    const int32_t *right_zero_points; // or NULL
    const int32_t *row_sums;

    const Outlier *outliers; // of centred rows
    int64_t outlier_count;

    int32_t *sums; // a row of panel_columns for each row

    // In FORM_SEGMENTED a row has so many segments, each of the depth above, which is whole words.
    int64_t segments;
    int64_t segment_stride;
} IntegerPass;

typedef struct IntegerGemmKernels {
    int panel_columns;
    int word_depth;
    bool has_dot_product;
    bool wants_unsigned; // of the left operand
    // Gives the sum of each column too, in which unsigned bytes count 128 less.
    void (*pack)(const IntegerSource *source, int8_t *panels, int32_t *column_sums);
    void (*stage)(const Staging *staging);
    // One of the next two is NULL. Where there is `centre`, rows must pass through it. It gives the count of
    // outliers, or -1 if they are too many for the form; it has then changed nothing.
    int64_t (*centre)(const Centring *centring);
    void (*sum_rows)(uint8_t *staged, int64_t stride, int64_t rows, int64_t depth, int32_t *sums);
    void (*multiply)(const IntegerPass *pass);
} IntegerGemmKernels;
