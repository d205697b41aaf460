#include "image.h"

#include <limits.h>
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stdlib.h>

#include "graph.h"
#include "tensor.h"

enum { MAX_SIDE = 1 << 14, MAX_IMAGE_RANK = 4 };

typedef struct Size {
    int height;
    int width;
    int channels;
} Size;

// A layout has a letter for each axis: batch, channels, height, width, or all the pixels in a row.
// Of those that suit an input equally, the first is taken.
static const char *const layouts[] = {"NCHW", "NHWC", "NHW", "CHW", "HWC", "NP", "HW"};

bool image_is_recognized(Bytes bytes) {
    return bytes_start_with(bytes, "\x89PNG") || bytes_start_with(bytes, "\xff\xd8\xff");
}

// How much an axis of a fixed size speaks for a layout; negative if it rules the layout out.
static int score_axis(char letter, int64_t dim, Size file) {
    if (letter == 'N')
        return dim == 1 ? 0 : -1;
    if (letter == 'C')
        return dim == 1 || dim == 3 || dim == 4 ? 3 : -1;
    if (letter == 'P')
        return dim == (int64_t)file.height * file.width ? 3 : -1;
    if (dim == (letter == 'H' ? file.height : file.width))
        return 1;
    // Nobody means an image to be squeezed into one row or column.
    return dim > 1 && dim <= MAX_SIDE ? 0 : -1;
}

static int score_layout(const char *layout, const rabbet_value *input, Size file) {
    if ((int)strlen(layout) != rabbet_value_rank(input))
        return -1;
    int total = 0;
    for (int axis = 0; layout[axis]; axis++) {
        int64_t dim = rabbet_value_dim(input, axis);
        // A row of pixels is known only by its length.
        int score = dim >= 0 || layout[axis] == 'P' ? score_axis(layout[axis], dim, file) : 0;
        if (score < 0)
            return -1;
        total += score;
    }
    return total;
}

static const char *choose_layout(const char *path, const rabbet_value *input, Size file) {
    const char *best = NULL;
    int best_score = -1;
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        int score = score_layout(layouts[i], input, file);
        if (score > best_score) {
            best = layouts[i];
            best_score = score;
        }
    }
    if (!best)
        fail("%s: input '%s' is %s, which is not the shape of one image with 1, 3 or 4 channels%s", path,
             rabbet_value_name(input), value_describe(input),
             rabbet_value_rank(input) < 0 ? "; give its shape with --shape" : "");
    return best;
}

static int fixed_dim(const char *layout, char letter, const rabbet_value *input, int otherwise) {
    const char *axis = strchr(layout, letter);
    int64_t dim = axis ? rabbet_value_dim(input, (int)(axis - layout)) : -1;
    return dim >= 0 ? (int)dim : otherwise;
}

static Size wanted_size(const char *layout, const rabbet_value *input, Size file) {
    bool has_colour = file.channels >= 3 && strchr(layout, 'C');
    return (Size){
        .height = fixed_dim(layout, 'H', input, file.height),
        .width = fixed_dim(layout, 'W', input, file.width),
        .channels = fixed_dim(layout, 'C', input, has_colour ? 3 : 1),
    };
}

// Bilinear, and averaging where it shrinks. Consumes the pixels.
static uint16_t *resize(uint16_t *pixels, Size from, Size to) {
    uint16_t *resized = check_memory(calloc((size_t)to.height * to.width * to.channels, sizeof(uint16_t)));
    bool is_done = stbir_resize_uint16_generic(
        pixels, from.width, from.height, 0, resized, to.width, to.height, 0, to.channels,
        STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, NULL);
    free(pixels);
    return check_memory(is_done ? resized : NULL);
}

static rabbet_tensor *create_tensor(const char *layout, Size size, rabbet_dtype dtype) {
    static const char letters[] = "NCHWP";
    const int64_t sizes[] = {1, size.channels, size.height, size.width, (int64_t)size.height * size.width};
    int64_t dims[MAX_IMAGE_RANK];
    for (int axis = 0; layout[axis]; axis++)
        dims[axis] = sizes[strchr(letters, layout[axis]) - letters];
    rabbet_tensor *tensor = NULL;
    check(rabbet_tensor_create(dtype, (int)strlen(layout), dims, &tensor));
    return tensor;
}

static rabbet_tensor *lay_out(const uint16_t *pixels, Size size, const char *layout, bool as_floats) {
    rabbet_tensor *tensor = create_tensor(layout, size, as_floats ? RABBET_FLOAT32 : RABBET_UINT8);
    void *data = rabbet_tensor_data(tensor);
    bool is_interleaved = text_ends_with(layout, "C");
    size_t area = (size_t)size.height * size.width;
    for (size_t from = 0; from < area * size.channels; from++) {
        size_t to = is_interleaved ? from : from % size.channels * area + from / size.channels;
        float level = (float)pixels[from] / UINT16_MAX;
        if (as_floats)
            ((float *)data)[to] = level;
        else
            ((uint8_t *)data)[to] = (uint8_t)(level * UINT8_MAX + 0.5F);
    }
    return tensor;
}

static noreturn void fail_to_decode(const char *path) {
    // Some of stb's reasons are only a code.
    const char *reason = stbi_failure_reason();
    fail("%s: the image is truncated, damaged or too large%s", path,
         reason && strchr(reason, ' ') ? text_format(" (%s)", reason) : "");
}

rabbet_tensor *image_decode(Bytes bytes, const char *path, const rabbet_value *input, bool is_quiet) {
    const stbi_uc *data = (const stbi_uc *)bytes.data;
    int length = bytes.size > INT_MAX ? INT_MAX : (int)bytes.size;
    Size file;
    if (!stbi_info_from_memory(data, length, &file.width, &file.height, &file.channels))
        fail_to_decode(path);
    const char *layout = choose_layout(path, input, file);
    Size size = wanted_size(layout, input, file);
    // Sixteen bits hold the levels of every file exactly.
    uint16_t *pixels =
        stbi_load_16_from_memory(data, length, &file.width, &file.height, &file.channels, size.channels);
    if (!pixels)
        fail_to_decode(path);
    if (size.height != file.height || size.width != file.width) {
        if (!is_quiet)
            warn("%s: resized from %dx%d to %dx%d", path, file.width, file.height, size.width, size.height);
        pixels = resize(pixels, file, size);
    }
    bool as_floats = element_type(rabbet_value_dtype(input)).kind == KIND_FLOAT;
    rabbet_tensor *tensor = lay_out(pixels, size, layout, as_floats);
    free(pixels);
    return tensor;
}
