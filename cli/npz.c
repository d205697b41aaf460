#include "npz.h"

#include <stdlib.h>
#include <time.h>
#include <zip.h>

#include "interrupt.h"
#include "json.h"
#include "npy.h"

#define MEMBER_SUFFIX ".npy"

static ssize_t read_member(void *member, void *buffer, size_t size) {
    return zip_fread(member, buffer, size);
}

const char *npz_array_name(const char *member_name, const char *path) {
    if (text_ends_with(member_name, "/data.pkl"))
        fail("%s: this is a PyTorch checkpoint, not a .npz file; save its tensors with numpy.savez", path);
    size_t suffix = text_ends_with(member_name, MEMBER_SUFFIX) ? strlen(MEMBER_SUFFIX) : 0;
    return text_between(member_name, member_name + strlen(member_name) - suffix);
}

static NamedTensor decode_member(zip_t *archive, zip_int64_t index, const char *path) {
    const char *file_name = zip_get_name(archive, index, ZIP_FL_ENC_GUESS);
    zip_file_t *member = zip_fopen_index(archive, index, 0);
    if (!file_name || !member)
        fail("%s: %s", path, zip_strerror(archive));
    const char *name = npz_array_name(file_name, path);
    const char *origin = text_format("%s: array '%s'", path, name);
    Bytes bytes;
    if (!bytes_gather(read_member, member, &bytes))
        fail("%s: the archive is damaged (%s)", origin, zip_file_strerror(member));
    zip_fclose(member);
    NamedTensor array = {name, npy_decode(bytes, origin)};
    free(bytes.data);
    return array;
}

NamedTensors npz_decode(Bytes bytes, const char *path) {
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = check_memory(zip_source_buffer_create(bytes.data, bytes.size, 0, &error));
    zip_t *archive = zip_open_from_source(source, ZIP_RDONLY, &error);
    if (!archive)
        fail("%s: the .npz file is truncated or damaged (%s)", path, zip_error_strerror(&error));
    NamedTensors arrays = {0};
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++)
        APPEND(arrays.items, arrays.count) = decode_member(archive, i, path);
    zip_discard(archive);
    return arrays;
}

// The archive borrows the tensor's memory until it is closed.
static bool add_member(zip_t *archive, NamedTensor array) {
    Bytes header = npy_header(array.tensor);
    zip_buffer_fragment_t fragments[] = {
        {(zip_uint8_t *)header.data, header.size},
        {rabbet_tensor_data(array.tensor), rabbet_tensor_bytes(array.tensor)},
    };
    zip_source_t *source =
        check_memory(zip_source_buffer_fragment(archive, fragments, COUNT_OF(fragments), 0));
    const char *file_name = text_format("%s" MEMBER_SUFFIX, json_safe(array.name));
    // A model may list an output twice.
    zip_int64_t index = zip_file_add(archive, file_name, source, ZIP_FL_ENC_UTF_8 | ZIP_FL_OVERWRITE);
    // With a fixed date, the same arrays make the same file.
    time_t date = mktime(&(struct tm){.tm_year = 80, .tm_mday = 1, .tm_isdst = -1});
    return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_mtime(archive, index, date, 0) == 0;
}

void npz_write(const char *path, NamedTensors arrays) {
    if (arrays.count == 0)
        fail("cannot write %s: there are no arrays to put in it", path);
    zip_error_t error;
    zip_error_init(&error);
    // libzip names its own temporary file after this one, so an interrupt finds that too.
    const char *draft = interrupt_draft_path(path);
    zip_source_t *file = zip_source_file_create(draft, 0, -1, &error);
    zip_t *archive = file ? zip_open_from_source(file, ZIP_CREATE | ZIP_TRUNCATE, &error) : NULL;
    if (!archive)
        fail("cannot write %s: %s", path, zip_error_strerror(&error));
    bool is_added = true;
    for (int i = 0; is_added && i < arrays.count; i++)
        is_added = add_member(archive, arrays.items[i]);
    if (!is_added || zip_close(archive) != 0)
        fail("cannot write %s: %s", path, zip_strerror(archive));
    file_publish(draft, path);
}
