#include "npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "tensor.h"
#include "text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are read and written as little-endian");

enum { VERSION_OFFSET = 6, LENGTH_OFFSET = 8, HEADER_ALIGNMENT = 64 };

static noreturn void fail_damaged(const char *origin) {
    fail("%s: the .npy header is damaged", origin);
}

// Returns the header's text, and leaves the elements in `bytes`.
static const char *take_header(Bytes *bytes, const char *origin) {
    if (!bytes_start_with(*bytes, NPY_MAGIC))
        fail("%s: this is not a NumPy array", origin);
    if (bytes->size < LENGTH_OFFSET + sizeof(uint32_t))
        fail("%s: the file is truncated within its header", origin);
    int version = (uint8_t)bytes->data[VERSION_OFFSET];
    if (version < 1 || version > 3)
        fail("%s: version %d of the .npy format is not supported", origin, version);
    uint32_t length = 0;
    size_t length_size = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    memcpy(&length, bytes->data + LENGTH_OFFSET, length_size);
    size_t start = LENGTH_OFFSET + length_size;
    size_t end = start + length;
    if (end > bytes->size)
        fail("%s: the file is truncated within its header", origin);
    const char *text = text_between(bytes->data + start, bytes->data + end);
    *bytes = (Bytes){bytes->data + end, bytes->size - end};
    return text;
}

static const char *find_entry(const char *text, const char *key, const char *origin) {
    const char *entry = strstr(text, key);
    const char *colon = entry ? strchr(entry, ':') : NULL;
    if (!colon)
        fail_damaged(origin);
    return colon + 1 + strspn(colon + 1, " ");
}

static const char *name_foreign_kind(char kind) {
    static const struct {
        const char *kinds;
        const char *name;
    } names[] = {{"O", "Python objects"},
                 {"SU", "strings"},
                 {"Mm", "dates or times"},
                 {"V", "raw bytes"},
                 {"c", "complex numbers"}};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strchr(names[i].kinds, kind))
            return names[i].name;
    return "elements";
}

static void parse_type(const char *text, const char *origin, NpyHeader *header) {
    if (*text == '[')
        fail("%s: structured arrays are not supported; save each field as an array of its own", origin);
    const char *end = *text ? strchr(text + 1, *text) : NULL;
    if (!end || end - text < 3)
        fail_damaged(origin);
    const char *type = text_between(text + 1, end);
    int64_t size = 0;
    if (text_to_integer(type + 2, &size))
        header->dtype = element_type_from_numpy(type[1], (int)size);
    if (header->dtype == RABBET_UNDEFINED)
        fail("%s: %s of NumPy type '%s' are not supported; save an array of ordinary numbers", origin,
             name_foreign_kind(type[1]), type);
    header->is_big_endian = type[0] == '>';
}

static void parse_shape(const char *text, const char *origin, NpyHeader *header) {
    if (*text++ != '(')
        fail_damaged(origin);
    // Python 2 wrote an L after each number.
    while (*(text += strspn(text, "L, ")) != ')') {
        if (!isdigit((uint8_t)*text))
            fail_damaged(origin);
        char *end = NULL;
        APPEND(header->dims, header->rank) = strtoll(text, &end, 10);
        text = end;
    }
}

static NpyHeader parse_header(const char *text, const char *origin) {
    NpyHeader header = {.is_column_major = *find_entry(text, "fortran_order", origin) == 'T'};
    parse_type(find_entry(text, "descr", origin), origin, &header);
    parse_shape(find_entry(text, "shape", origin), origin, &header);
    return header;
}

void npy_check_size(const NpyHeader *header, size_t size, const char *origin) {
    // In floating point, since a damaged shape could overflow an integer.
    double needed = element_type(header->dtype).bits / 8.0;
    for (int axis = 0; axis < header->rank; axis++)
        needed *= (double)header->dims[axis];
    if (needed > (double)size)
        fail("%s: the file is truncated: its shape needs %.0f bytes, but %zu are there", origin, needed,
             size);
}

static void reverse_each(char *data, size_t size, size_t width) {
    for (char *word = data; word < data + size; word += width) {
        for (size_t i = 0; i < width / 2; i++) {
            char byte = word[i];
            word[i] = word[width - 1 - i];
            word[width - 1 - i] = byte;
        }
    }
}

static void copy_from_column_major(char *to, const char *from, const NpyHeader *header, int64_t count) {
    size_t width = element_type(header->dtype).bits / 8;
    for (int64_t source = 0; source < count; source++) {
        int64_t rest = source;
        int64_t target = 0;
        for (int axis = 0; axis < header->rank; axis++) {
            target = target * header->dims[axis] + rest % header->dims[axis];
            rest /= header->dims[axis];
        }
        memcpy(to + target * width, from + source * width, width);
    }
}

NpyHeader npy_take_header(Bytes *bytes, const char *origin) {
    return parse_header(take_header(bytes, origin), origin);
}

rabbet_tensor *npy_decode(Bytes bytes, const char *origin) {
    NpyHeader header = npy_take_header(&bytes, origin);
    return npy_decode_elements(header, bytes, origin);
}

rabbet_tensor *npy_decode_elements(NpyHeader header, Bytes bytes, const char *origin) {
    npy_check_size(&header, bytes.size, origin);
    rabbet_tensor *tensor = NULL;
    check_for(origin, rabbet_tensor_create(header.dtype, header.rank, header.dims, &tensor));
    char *data = rabbet_tensor_data(tensor);
    size_t size = rabbet_tensor_bytes(tensor);
    if (size == 0)
        return tensor;
    if (header.is_column_major)
        copy_from_column_major(data, bytes.data, &header, tensor_count(tensor));
    else
        memcpy(data, bytes.data, size);
    ElementType type = element_type(header.dtype);
    if (header.is_big_endian)
        reverse_each(data, size, type.bits / 8);
    // NumPy takes any byte but 0 as true, and a view can leave such bytes in an array.
    for (size_t i = 0; type.kind == KIND_BOOL && i < size; i++)
        data[i] = (char)(data[i] != 0);
    return tensor;
}

Bytes npy_header(const rabbet_tensor *tensor) {
    const char *shape = "";
    for (int axis = 0; axis < rabbet_tensor_rank(tensor); axis++)
        shape = text_format("%s%" PRId64 ",", shape, rabbet_tensor_dims(tensor)[axis]);
    ElementType type = element_type(rabbet_tensor_dtype(tensor));
    const char *text = text_format("{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%s)}",
                                   type.bits == 8 ? '|' : '<', type.kind, type.bits / 8, shape);

    size_t start = LENGTH_OFFSET + sizeof(uint16_t);
    size_t size = ((start + strlen(text)) / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT;
    uint16_t length = size - start;
    char *data = memset(allocate(size, 1), ' ', size);
    char *end = mempcpy(data, NPY_MAGIC "\1\0", LENGTH_OFFSET);
    end = mempcpy(end, &length, sizeof length);
    mempcpy(end, text, strlen(text));
    data[size - 1] = '\n';
    return (Bytes){data, size};
}
