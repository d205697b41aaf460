#include "formats/tensorflow/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "formats/foreign.h"
#include "formats/tensorflow/table.h"
#include "formats/tensorflow/tensors.h"

// Checking larger tensors would mean reading weights that may never be needed.
enum { MAX_CHECKED_BYTES = 16 << 10 };

// Part of a tensor.
typedef struct Box {
    Dim starts[MAX_RANK];
    Shape shape;
} Box;

static const char *hexadecimal(Arena *arena, Bytes bytes) {
    char *text = arena_allocate(arena, 2 * bytes.size + 1, 1);
    for (size_t i = 0; i < 2 * bytes.size; i++)
        text[i] = "0123456789abcdef"[bytes.data[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return text;
}

static Error *map_part(const Checkpoint *checkpoint, const char *path, Bytes *out_bytes) {
    TRY((checkpoint->is_copied ? file_map_copy : file_map)(checkpoint->arena, path, out_bytes));
    return foreign_check_weights(*out_bytes);
}

static Error *read_index(Checkpoint *checkpoint, const char *path) {
    Arena *arena = checkpoint->arena;
    Bytes file;
    TableEntries entries;
    TRY(map_part(checkpoint, path, &file));
    TRY(table_read(arena, file, &entries));
    REQUIRE(entries.count > 0 && entries.items[0].key.size == 0, "it has no header");
    void *message = NULL;
    TRY(proto_decode(arena, &tensorflow_bundle_header_schema, entries.items[0].value, &message));
    const TensorflowBundleHeader *header = message;
    if (header->endianness != 0)
        return error_unsupported("the checkpoint is big-endian");
    checkpoint->shard_count = header->num_shards;
    for (int i = 1; i < entries.count; i++)
        map_put(arena, &checkpoint->entries, hexadecimal(arena, entries.items[i].key),
                &entries.items[i].value);
    return NULL;
}

Error *checkpoint_open(Arena *arena, const char *prefix, bool is_copied, Checkpoint *out_checkpoint) {
    *out_checkpoint = (Checkpoint){arena, prefix, is_copied};
    const char *path = arena_format(arena, "%s.index", prefix);
    return error_context(read_index(out_checkpoint, path), "%s", path);
}

// ---- Entries ----

static Error *find_entry(Checkpoint *checkpoint, const char *hexadecimal_key,
                         TensorflowBundleEntry **out_entry) {
    const Bytes *bytes = map_get(&checkpoint->entries, hexadecimal_key);
    REQUIRE(bytes, "the checkpoint does not hold it");
    void *message = NULL;
    TRY(proto_decode(checkpoint->arena, &tensorflow_bundle_entry_schema, *bytes, &message));
    *out_entry = message;
    return NULL;
}

static Error *find_in_shard(Checkpoint *checkpoint, const char *path, const TensorflowBundleEntry *entry,
                            Tensor *tensor) {
    Bytes *shard = map_get(&checkpoint->shards, path);
    if (!shard) {
        shard = ARENA_NEW(checkpoint->arena, Bytes);
        TRY(map_part(checkpoint, path, shard));
        map_put(checkpoint->arena, &checkpoint->shards, path, shard);
    }
    size_t size = tensor_bytes(tensor);
    REQUIRE((uint64_t)entry->offset <= shard->size && size <= shard->size - entry->offset,
            "the file is truncated: it has %zu bytes, and the tensor's %zu begin at %" PRId64, shard->size,
            size, entry->offset);
    Bytes data = {shard->data + entry->offset, size};
    uint32_t stored = 0;
    memcpy(&stored, &entry->crc32c, sizeof stored);
    REQUIRE(size > MAX_CHECKED_BYTES || checksum_matches(table_checksum(data), stored),
            "the file is damaged: the tensor does not match its checksum");
    tensor->data = (void *)data.data;
    tensor->is_mapped = true;
    return NULL;
}

// For a tensor that has its type and shape.
static Error *find_data(Checkpoint *checkpoint, const TensorflowBundleEntry *entry, Tensor *tensor) {
    REQUIRE((uint64_t)entry->size == tensor_bytes(tensor), "%s %s should have %zu bytes, but has %" PRId64,
            dtype_name(tensor->dtype), shape_text(&tensor->shape).text, tensor_bytes(tensor), entry->size);
    REQUIRE(entry->shard_id >= 0 && entry->shard_id < checkpoint->shard_count,
            "it is in shard %" PRId64 " of %" PRId64, entry->shard_id, checkpoint->shard_count);
    const char *path = arena_format(checkpoint->arena, "%s.data-%05" PRId64 "-of-%05" PRId64,
                                    checkpoint->prefix, entry->shard_id, checkpoint->shard_count);
    return error_context(find_in_shard(checkpoint, path, entry, tensor), "%s", path);
}

// ---- Slices ----

// A length of -1 means the whole axis.
static Error *narrow(Box *box, int axis, int64_t start, int64_t length) {
    Dim whole = box->shape.dims[axis];
    REQUIRE(start >= 0 && start <= whole && length >= -1 && length <= whole - start &&
                (length >= 0 || start == 0),
            "a slice of %" PRId64 " from %" PRId64 " does not fit in an axis of %" PRId64, length, start,
            whole);
    box->starts[axis] = start;
    box->shape.dims[axis] = length < 0 ? whole : length;
    return NULL;
}

static Error *parse_slice(const char *slice, Box *box) {
    const char *space = strrchr(slice, ' ');
    char *rest = (char *)(space ? space : slice);
    for (int axis = 0; axis < box->shape.rank && *slice; axis++) {
        REQUIRE(*rest++ == (axis == 0 ? ' ' : ':'), "the slice '%s' is malformed", slice);
        if (*rest == '-') {
            rest++;
            continue;
        }
        int64_t start = strtoll(rest, &rest, 10);
        REQUIRE(*rest == ',', "the slice '%s' is malformed", slice);
        TRY(narrow(box, axis, start, strtoll(rest + 1, &rest, 10)));
    }
    return NULL;
}

// In the encoding that sorts as the numbers do: as many ones as it has bytes, a zero, and then the number.
static const char *ordered_number(Arena *arena, int64_t number) {
    if (number < 0)
        return "7f"; // only -1 is met
    int size = 1;
    while (number >> (7 * size - 1) != 0)
        size++;
    return arena_format(arena, "%" PRIx64, (((uint64_t)1 << size) - 1) << 7 * size | (uint64_t)number);
}

// A slice that is stored under a key of its own.
typedef struct Piece {
    Box box;
    Tensor tensor;
} Piece;

static Error *read_piece(Checkpoint *checkpoint, const char *key, const Tensor *whole,
                         const TensorflowSlice *slice, Piece *out_piece) {
    Arena *arena = checkpoint->arena;
    int rank = whole->shape.rank;
    REQUIRE(slice->extent.count == rank, "it has rank %d, and a slice of rank %d", rank, slice->extent.count);
    const char *name = arena_format(arena, rank ? "00%s000101%02x" : "00%s0001%02x",
                                    hexadecimal(arena, text_bytes(key)), rank);
    Box box = {.shape = whole->shape};
    for (int axis = 0; axis < rank; axis++) {
        const TensorflowExtent *extent = slice->extent.items[axis];
        int64_t length = PROTO_HAS(extent, length) ? extent->length : -1;
        TRY(narrow(&box, axis, extent->start, length));
        name = arena_format(arena, "%s%s%s", name, ordered_number(arena, extent->start),
                            ordered_number(arena, length));
    }
    TensorflowBundleEntry *entry = NULL;
    TRY(error_context(find_entry(checkpoint, name, &entry), "one of its slices"));
    *out_piece = (Piece){box, tensor_like(whole, box.shape)};
    return find_data(checkpoint, entry, &out_piece->tensor);
}

static Box overlap(const Box *a, const Box *b) {
    Box both = *a;
    for (int axis = 0; axis < a->shape.rank; axis++) {
        Dim end = MIN(a->starts[axis] + a->shape.dims[axis], b->starts[axis] + b->shape.dims[axis]);
        both.starts[axis] = MAX(a->starts[axis], b->starts[axis]);
        both.shape.dims[axis] = MAX(end - both.starts[axis], 0);
    }
    return both;
}

// Where element `index` of a box lies in another that contains it.
static int64_t place_in(const Box *outer, const Box *inner, int64_t index) {
    int64_t place = 0;
    int64_t stride = 1;
    for (int axis = inner->shape.rank - 1; axis >= 0; axis--) {
        place += (inner->starts[axis] + index % inner->shape.dims[axis] - outer->starts[axis]) * stride;
        index /= inner->shape.dims[axis];
        stride *= outer->shape.dims[axis];
    }
    return place;
}

static void copy_overlap(const Piece *from, Piece *to) {
    Box both = overlap(&from->box, &to->box);
    int64_t count = shape_count(&both.shape);
    int64_t row = both.shape.rank > 0 ? shape_dim(&both.shape, -1) : 1;
    size_t size = dtype_size(to->tensor.dtype);
    for (int64_t index = 0; index < count; index += row)
        memcpy((char *)to->tensor.data + place_in(&to->box, &both, index) * size,
               (const char *)from->tensor.data + place_in(&from->box, &both, index) * size, row * size);
}

static Error *assemble(Arena *arena, const Piece *pieces, int count, Piece *wanted) {
    int64_t missing = tensor_count(&wanted->tensor);
    for (int i = 0; i < count && missing >= 0; i++) {
        Box both = overlap(&pieces[i].box, &wanted->box);
        if (shape_same(&both.shape, &wanted->box.shape) && shape_same(&both.shape, &pieces[i].box.shape)) {
            wanted->tensor = pieces[i].tensor;
            return NULL;
        }
        missing -= shape_count(&both.shape);
    }
    REQUIRE(missing == 0, "its slices do not add up to the shape %s", shape_text(&wanted->box.shape).text);
    wanted->tensor.data = arena_allocate(arena, tensor_bytes(&wanted->tensor), 1);
    for (int i = 0; i < count; i++)
        copy_overlap(&pieces[i], wanted);
    return NULL;
}

static Error *read_tensor(Checkpoint *checkpoint, const char *key, const char *slice, Tensor *out_tensor) {
    TensorflowBundleEntry *entry = NULL;
    TRY(find_entry(checkpoint, hexadecimal(checkpoint->arena, text_bytes(key)), &entry));
    Tensor whole = {tensorflow_dtype(entry->dtype)};
    TRY(tensorflow_decode_shape(entry->shape, &whole.shape));
    REQUIRE(shape_is_static(&whole.shape), "it has the open shape %s", shape_text(&whole.shape).text);
    Piece wanted = {.box.shape = whole.shape};
    TRY(parse_slice(slice, &wanted.box));
    *out_tensor = wanted.tensor = tensor_like(&whole, wanted.box.shape);
    if (!dtype_in(whole.dtype, TENSORFLOW_PLAIN_DTYPES))
        return NULL;
    int count = MAX(entry->slices.count, 1);
    Piece *pieces = ARENA_ARRAY(checkpoint->arena, Piece, count);
    pieces[0] = (Piece){{.shape = whole.shape}, whole};
    if (entry->slices.count == 0)
        TRY(find_data(checkpoint, entry, &pieces[0].tensor));
    for (int i = 0; i < entry->slices.count; i++)
        TRY(read_piece(checkpoint, key, &whole, entry->slices.items[i], &pieces[i]));
    TRY(assemble(checkpoint->arena, pieces, count, &wanted));
    *out_tensor = wanted.tensor;
    return NULL;
}

Error *checkpoint_read(Checkpoint *checkpoint, const char *key, const char *slice, Tensor *out_tensor) {
    return error_context(read_tensor(checkpoint, key, slice, out_tensor), "tensor '%s'", key);
}
