#include "stack.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "npz.h"
#include "tensor.h"
#include "text.h"

enum { MAX_HEADER_BYTES = 1 << 16, SKIP_BYTES = 1 << 16 };

static size_t read_member(Stack *stack, char *buffer, size_t size) {
    zip_int64_t count = zip_fread(stack->member, buffer, size);
    if (count < 0)
        fail("%s: the archive is damaged (%s)", stack->origin, zip_file_strerror(stack->member));
    stack->position += count;
    return count;
}

static void seek_member(Stack *stack, size_t offset) {
    if (!stack->member || offset < stack->position) {
        if (stack->member)
            zip_fclose(stack->member);
        stack->member = zip_fopen_index(stack->archive, stack->index, 0);
        stack->position = 0;
    }
    if (!stack->member)
        fail("%s: %s", stack->origin, zip_strerror(stack->archive));
    static char skipped[SKIP_BYTES];
    while (stack->position < offset &&
           read_member(stack, skipped, MIN(offset - stack->position, SKIP_BYTES)) > 0)
        continue;
}

// There are fewer bytes at the end of the file. The caller frees them.
static Bytes read_at(Stack *stack, size_t offset, size_t size) {
    char *data = check_memory(malloc(size + 1));
    if (stack->archive) {
        seek_member(stack, offset);
        size_t count = read_member(stack, data, size);
        // Only a read past the end has the checksum compared.
        if (stack->position == stack->size)
            read_member(stack, data + size, 1);
        return (Bytes){data, count};
    }
    if (fseeko(stack->file, (off_t)offset, SEEK_SET) != 0)
        fail("%s: %s", stack->origin, strerror(errno));
    return (Bytes){data, fread(data, 1, size, stack->file)};
}

static size_t row_bytes(const NpyHeader *header) {
    size_t bytes = element_type(header->dtype).bits / 8;
    for (int axis = 1; axis < header->rank; axis++)
        bytes *= header->dims[axis];
    return bytes;
}

static rabbet_tensor *read_rows(Stack *stack, NpyHeader rows, int64_t first) {
    size_t size = row_bytes(&rows) * (rows.rank > 0 ? rows.dims[0] : 1);
    Bytes bytes = read_at(stack, stack->header_size + first * row_bytes(&rows), size);
    rabbet_tensor *tensor = npy_decode_elements(rows, bytes, stack->origin);
    free(bytes.data);
    return tensor;
}

static void add_stack(Stacks *stacks, Stack stack, size_t file_size) {
    stack.size = file_size;
    Bytes start = read_at(&stack, 0, MAX_HEADER_BYTES);
    Bytes rest = start;
    stack.header = npy_take_header(&rest, stack.origin);
    stack.header_size = start.size - rest.size;
    free(start.data);
    npy_check_size(&stack.header, file_size - stack.header_size, stack.origin);
    if (stack.header.rank > RABBET_MAX_RANK)
        fail("%s: the rank is %d, and at most %d is supported", stack.origin, stack.header.rank,
             RABBET_MAX_RANK);
    if (stack.header.is_column_major)
        stack.whole = read_rows(&stack, stack.header, 0);
    APPEND(stacks->items, stacks->count) = stack;
}

static Stacks open_archive(const char *path) {
    int code = 0;
    zip_t *archive = zip_open(path, ZIP_RDONLY, &code);
    if (!archive)
        fail("%s: the .npz file is truncated or damaged", path);
    Stacks stacks = {0};
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        zip_stat_t status;
        if (zip_stat_index(archive, i, 0, &status) != 0)
            fail("%s: %s", path, zip_strerror(archive));
        const char *name = npz_array_name(status.name, path);
        Stack stack = {name, text_format("%s: array '%s'", path, name), .archive = archive, .index = i};
        add_stack(&stacks, stack, status.size);
    }
    if (stacks.count == 0)
        fail("%s: the file holds no arrays", path);
    return stacks;
}

Stacks stacks_open(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("%s: %s", path, strerror(errno));
    char magic[sizeof NPY_MAGIC];
    Bytes start = {magic, fread(magic, 1, sizeof magic, file)};
    Stacks stacks = {0};
    if (!bytes_start_with(start, NPY_MAGIC)) {
        fclose(file);
        return bytes_start_with(start, NPZ_MAGIC) ? open_archive(path) : stacks;
    }
    if (fseeko(file, 0, SEEK_END) != 0)
        fail("%s: %s", path, strerror(errno));
    add_stack(&stacks, (Stack){.origin = path, .file = file}, ftello(file));
    return stacks;
}

void stacks_close(Stacks stacks) {
    for (int i = 0; i < stacks.count; i++) {
        rabbet_tensor_free(stacks.items[i].whole);
        if (stacks.items[i].file)
            fclose(stacks.items[i].file);
        else
            zip_fclose(stacks.items[i].member);
    }
    if (stacks.count > 0 && stacks.items[0].archive)
        zip_discard(stacks.items[0].archive);
}

rabbet_tensor *stack_read(Stack *stack, int64_t first, int64_t count) {
    int64_t dims[RABBET_MAX_RANK] = {count};
    NpyHeader rows = stack->header;
    for (int axis = 1; axis < rows.rank; axis++)
        dims[axis] = rows.dims[axis];
    rows.dims = dims;
    if (!stack->whole)
        return read_rows(stack, rows, first);
    rows.is_column_major = rows.is_big_endian = false;
    char *start = (char *)rabbet_tensor_data(stack->whole) + first * row_bytes(&rows);
    return npy_decode_elements(rows, (Bytes){start, count * row_bytes(&rows)}, stack->origin);
}
