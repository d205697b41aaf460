// Sequences and optionals. Both are lists (graph/list.h), whose size in bytes only a kernel can tell.
#include "ops/sequence.h"

#include <inttypes.h>

#include "graph/list.h"
#include "ops/families.h"

static Tensor list_type(ListKind kind, DType item_dtype, int item_rank) {
    return (Tensor){.dtype = RABBET_LIST,
                    .item_dtype = item_dtype,
                    .item_rank = item_rank,
                    .list_kind = kind,
                    .shape = shape_of_rank(1)};
}

static Tensor item_type(const Tensor *list) {
    return (Tensor){.dtype = list->item_dtype, .shape = shape_of_rank(MAX(list->item_rank, RANK_UNKNOWN))};
}

static Error *allocate_list(const OpCall *call, size_t bytes) {
    return op_allocate_output(call, 0, SHAPE((Dim)bytes));
}

static Error *output_copy(const OpCall *call, Tensor tensor) {
    TRY(op_allocate_output(call, 0, tensor.shape));
    if (call->outputs[0]->data != tensor.data)
        memcpy(call->outputs[0]->data, tensor.data, tensor_bytes(&tensor));
    return NULL;
}

// ---- Making and editing sequences ----

static Error *check_sequence(const OpCall *call) {
    const Tensor *list = call->inputs[0];
    REQUIRE(tensor_is_sequence(list), "input 0 must be a sequence, but is %s",
            list->dtype == RABBET_LIST ? "an optional" : dtype_name(list->dtype));
    REQUIRE(!list->data || list_length(list) != RABBET_ABSENT, "the optional sequence has no value");
    return NULL;
}

static Error *check_position(const OpCall *call, int slot) {
    TRY(check_sequence(call));
    TRY(op_check_dtype(call, slot, DTYPES_INDEX));
    return op_check_scalar(call, slot);
}

Error *sequence_position(const Tensor *given, int64_t length, bool is_insertion, int64_t *out_position) {
    int64_t last = is_insertion ? length : length - 1;
    int64_t position = given ? tensor_int(given, 0) : last;
    REQUIRE(position >= -length && position <= last,
            "position %" PRId64 " is out of range for a sequence of length %" PRId64, position, length);
    *out_position = position < 0 ? position + length : position;
    return NULL;
}

static Error *infer_empty(const OpCall *call) {
    int64_t dtype = node_int(call->node, "dtype");
    if (dtype != (DType)dtype || !dtype_in((DType)dtype, DTYPES_ALL))
        return error_unsupported("a sequence cannot hold the type %s", dtype_name((DType)dtype));
    *call->outputs[0] = list_type(LIST_SEQUENCE, (DType)dtype, RANK_OF_NO_ITEMS);
    return NULL;
}

static Error *infer_construct(const OpCall *call) {
    int rank = RANK_OF_NO_ITEMS;
    for (int slot = 0; slot < call->input_count; slot++) {
        TRY(op_check_same_dtype(call, slot, 0));
        rank = item_rank_either(rank, call->inputs[slot]->shape.rank);
    }
    *call->outputs[0] = list_type(LIST_SEQUENCE, call->inputs[0]->dtype, rank);
    return NULL;
}

static Error *run_construct(const OpCall *call) {
    size_t data_bytes = 0;
    for (int slot = 0; slot < call->input_count; slot++)
        data_bytes += tensor_bytes(call->inputs[slot]);
    TRY(allocate_list(call, list_room(call->input_count, data_bytes)));
    list_begin(call->outputs[0]->data, call->input_count);
    for (int slot = 0; slot < call->input_count; slot++)
        list_append(call->outputs[0]->data, call->inputs[slot]);
    return NULL;
}

static Error *infer_insert(const OpCall *call) {
    const Tensor *list = call->inputs[0];
    const Tensor *item = call->inputs[1];
    TRY(check_position(call, 2));
    REQUIRE(item->dtype == list->item_dtype, "a sequence of %s cannot take %s", dtype_name(list->item_dtype),
            dtype_name(item->dtype));
    *call->outputs[0] =
        list_type(LIST_SEQUENCE, item->dtype, item_rank_either(list->item_rank, item->shape.rank));
    return NULL;
}

static Error *run_insert(const OpCall *call) {
    const Tensor *list = call->inputs[0];
    int64_t position = 0;
    TRY(sequence_position(op_input(call, 2), list_length(list), true, &position));
    TRY(allocate_list(call, list_room_to_insert(list, call->inputs[1])));
    list_insert(call->outputs[0]->data, list, position, call->inputs[1]);
    return NULL;
}

static Error *infer_erase(const OpCall *call) {
    *call->outputs[0] = list_type(LIST_SEQUENCE, call->inputs[0]->item_dtype, call->inputs[0]->item_rank);
    return check_position(call, 1);
}

static Error *run_erase(const OpCall *call) {
    const Tensor *list = call->inputs[0];
    int64_t position = 0;
    TRY(sequence_position(op_input(call, 1), list_length(list), false, &position));
    TRY(allocate_list(call, tensor_bytes(list)));
    list_erase(call->outputs[0]->data, list, position);
    return NULL;
}

// ---- Reading sequences ----

static Error *infer_at(const OpCall *call) {
    TRY(check_position(call, 1));
    *call->outputs[0] = item_type(call->inputs[0]);
    return NULL;
}

static Error *run_at(const OpCall *call) {
    int64_t position = 0;
    TRY(sequence_position(call->inputs[1], list_length(call->inputs[0]), false, &position));
    return output_copy(call, list_item(call->inputs[0], position));
}

static Error *infer_length(const OpCall *call) {
    *call->outputs[0] = (Tensor){.dtype = RABBET_INT64};
    return check_sequence(call);
}

static Error *run_length(const OpCall *call) {
    return output_copy(call, (Tensor){RABBET_INT64, .data = &(int64_t){list_length(call->inputs[0])}});
}

// ---- Between a tensor and a sequence of its parts ----

// Copies between a part and its place in the whole, which starts `*offset` bytes into each row.
static void copy_part(const Tensor *whole, int axis, const Tensor *part, bool is_joining, size_t *offset) {
    if (tensor_count(part) == 0)
        return;
    int64_t rows = shape_product(&whole->shape, 0, axis);
    size_t whole_row = tensor_bytes(whole) / rows;
    size_t part_row = tensor_bytes(part) / rows;
    for (int64_t row = 0; row < rows; row++) {
        uint8_t *in_whole = (uint8_t *)whole->data + row * whole_row + *offset;
        uint8_t *in_part = (uint8_t *)part->data + row * part_row;
        memcpy(is_joining ? in_whole : in_part, is_joining ? in_part : in_whole, part_row);
    }
    *offset += part_row;
}

Dim split_part_count(const Tensor *split, Dim size) {
    if (split && split->shape.rank != 0)
        return shape_dim(&split->shape, 0);
    Dim each = split ? tensor_element(split, 0) : 1;
    return dim_is_known(size) && each > 0 ? divide_up(size, each) : DIM_UNKNOWN;
}

int64_t split_part_size(const Tensor *split, int64_t size, int64_t index) {
    if (split && split->shape.rank != 0)
        return tensor_int(split, index);
    int64_t each = split ? tensor_int(split, 0) : 1;
    return MIN(each, size - index * each);
}

static bool drops_axis(const OpCall *call) {
    return !op_input(call, 1) && !node_int(call->node, "keepdims");
}

static Error *infer_split(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    TRY(op_check_list(call, 1, DIM_UNKNOWN));
    int rank = input->shape.rank;
    if (rank != RANK_UNKNOWN) {
        TRY(op_axis(call, "axis", rank, &(int){0}));
        rank -= drops_axis(call);
    }
    *call->outputs[0] = list_type(LIST_SEQUENCE, input->dtype, rank);
    return NULL;
}

static Error *check_split_sizes(const Tensor *split, int64_t size) {
    if (!split || split->shape.rank == 0) {
        REQUIRE(!split || tensor_int(split, 0) > 0, "the size of the parts must be positive");
        return NULL;
    }
    int64_t left = size;
    for (int64_t i = 0; i < tensor_count(split) && left >= 0; i++)
        left = tensor_int(split, i) < 0 ? -1 : left - tensor_int(split, i);
    REQUIRE(left == 0, "the sizes of the parts must add up to %" PRId64 ", and none may be negative", size);
    return NULL;
}

static Error *run_split(const OpCall *call) {
    const Tensor *whole = call->inputs[0];
    const Tensor *split = op_input(call, 1);
    int axis = 0;
    TRY(op_axis(call, "axis", whole->shape.rank, &axis));
    int64_t size = whole->shape.dims[axis];
    TRY(check_split_sizes(split, size));
    int64_t count = split_part_count(split, size);
    TRY(allocate_list(call, list_room(count, tensor_bytes(whole))));
    list_begin(call->outputs[0]->data, count);
    size_t offset = 0;
    for (int64_t i = 0; i < count; i++) {
        Tensor part = tensor_like(whole, whole->shape);
        Dim *dims = part.shape.dims;
        dims[axis] = split_part_size(split, size, i);
        if (drops_axis(call))
            memmove(dims + axis, dims + axis + 1, (--part.shape.rank - axis) * sizeof(Dim));
        part.data = list_append(call->outputs[0]->data, &part);
        copy_part(whole, axis, &part, false, &offset);
    }
    return NULL;
}

// An item's shape as a part of the whole, and the axis along which the parts lie.
static Error *shape_as_part(const OpCall *call, Shape item, Shape *out_shape, int *out_axis) {
    bool adds_axis = node_int(call->node, "new_axis") != 0;
    TRY(shape_check_rank(item.rank + adds_axis));
    TRY(op_axis(call, "axis", item.rank + adds_axis, out_axis));
    if (adds_axis) {
        memmove(item.dims + *out_axis + 1, item.dims + *out_axis, (item.rank++ - *out_axis) * sizeof(Dim));
        item.dims[*out_axis] = 1;
    }
    *out_shape = item;
    return NULL;
}

static Error *infer_concat(const OpCall *call) {
    TRY(check_sequence(call));
    Tensor *whole = call->outputs[0];
    *whole = item_type(call->inputs[0]);
    if (!dtype_in(whole->dtype, DTYPES_WHOLE_BYTES))
        return error_unsupported("a sequence of %s cannot be joined", dtype_name(whole->dtype));
    if (whole->shape.rank == RANK_UNKNOWN)
        return NULL;
    TRY(shape_as_part(call, whole->shape, &whole->shape, &(int){0}));
    whole->shape = shape_of_rank(whole->shape.rank);
    return NULL;
}

static Error *find_joined_shape(const OpCall *call, Shape *out_shape, int *out_axis) {
    const Tensor *list = call->inputs[0];
    REQUIRE(list_length(list) > 0, "the sequence is empty");
    Tensor first = list_item(list, 0);
    TRY(shape_as_part(call, first.shape, out_shape, out_axis));
    for (int64_t i = 1; i < list_length(list); i++) {
        Tensor item = list_item(list, i);
        Shape joined;
        int axis = 0;
        TRY(shape_as_part(call, item.shape, &joined, &axis));
        joined.dims[axis] = out_shape->dims[axis] = dim_add(joined.dims[axis], out_shape->dims[axis]);
        REQUIRE(shape_same(&joined, out_shape), "item %" PRId64 " has the shape %s, and the first has %s", i,
                shape_text(&item.shape).text, shape_text(&first.shape).text);
    }
    return NULL;
}

static Error *run_concat(const OpCall *call) {
    Shape shape;
    int axis = 0;
    TRY(find_joined_shape(call, &shape, &axis));
    TRY(op_allocate_output(call, 0, shape));
    size_t offset = 0;
    for (int64_t i = 0; i < list_length(call->inputs[0]); i++) {
        Tensor part = list_item(call->inputs[0], i);
        copy_part(call->outputs[0], axis, &part, true, &offset);
    }
    return NULL;
}

// ---- Optionals. That of a tensor has one item, and that of a sequence has the sequence's bytes. ----

// Without an input, the attribute tells what it might have held.
static Error *infer_optional(const OpCall *call) {
    const Tensor *input = op_input(call, 0);
    const Tensor *held = input ? input : node_tensor(call->node, "type");
    REQUIRE(held, "Optional needs an input or a type");
    bool is_list = held->dtype == RABBET_LIST;
    REQUIRE(!is_list || tensor_is_sequence(held), "an optional cannot hold another");
    int rank = is_list ? held->item_rank : held->shape.rank;
    *call->outputs[0] = list_type(is_list ? LIST_OPTIONAL_SEQUENCE : LIST_OPTIONAL_TENSOR,
                                  is_list ? held->item_dtype : held->dtype, input ? rank : RANK_OF_NO_ITEMS);
    return NULL;
}

static Error *run_optional(const OpCall *call) {
    const Tensor *input = op_input(call, 0);
    if (input)
        return input->dtype == RABBET_LIST ? output_copy(call, *input) : run_construct(call);
    TRY(allocate_list(call, list_room(RABBET_ABSENT, 0)));
    list_begin(call->outputs[0]->data, RABBET_ABSENT);
    return NULL;
}

static Error *infer_has_element(const OpCall *call) {
    *call->outputs[0] = (Tensor){.dtype = RABBET_BOOL};
    return NULL;
}

static Error *run_has_element(const OpCall *call) {
    return output_copy(call,
                       (Tensor){RABBET_BOOL, .data = &(bool){list_length(call->inputs[0]) != RABBET_ABSENT}});
}

static Error *infer_get_element(const OpCall *call) {
    const Tensor *list = call->inputs[0];
    *call->outputs[0] = tensor_is_sequence(list) ? list_type(LIST_SEQUENCE, list->item_dtype, list->item_rank)
                                                 : item_type(list);
    return NULL;
}

static Error *run_get_element(const OpCall *call) {
    const Tensor *list = call->inputs[0];
    REQUIRE(list_length(list) != RABBET_ABSENT, "the optional has no value");
    return output_copy(call, tensor_is_sequence(list) ? *list : list_item(list, 0));
}

// No constant is a list, so that what is known of a list is always in the node that made it.
enum { ON_LISTS = OP_DATA_DEPENDENT | OP_NEVER_FOLDED, EDITS_LIST = ON_LISTS | OP_EDITS_LIST };

static const Op ops[] = {
    {"SequenceEmpty", 0, 0, .attributes = RULES(INT_RULE("dtype", RABBET_FLOAT32)), .traits = ON_LISTS,
     .infer = infer_empty, .run = run_construct},
    {"SequenceConstruct", 1, VARIADIC, .traits = ON_LISTS | OP_JOINS_INPUTS, .accepts = DTYPES_ALL,
     .infer = infer_construct, .run = run_construct},
    {"SequenceInsert", 2, 3, .traits = EDITS_LIST, .infer = infer_insert, .run = run_insert},
    {"SequenceErase", 1, 2, .traits = EDITS_LIST, .infer = infer_erase, .run = run_erase},
    {"SequenceAt", 2, 2, .traits = ON_LISTS, .infer = infer_at, .run = run_at},
    {"SequenceLength", 1, 1, .traits = ON_LISTS, .infer = infer_length, .run = run_length},
    {"SplitToSequence", 1, 2, .attributes = RULES(INT_RULE("axis", 0), INT_RULE("keepdims", 1)),
     .traits = ON_LISTS, .accepts = DTYPES_WHOLE_BYTES, .infer = infer_split, .run = run_split},
    {"ConcatFromSequence", 1, 1, .attributes = RULES(REQUIRED_RULE("axis", INT), INT_RULE("new_axis", 0)),
     .traits = ON_LISTS, .infer = infer_concat, .run = run_concat},
    {"Optional", 0, 1, .attributes = RULES(OPTIONAL_RULE("type", TENSOR)), .traits = EDITS_LIST,
     .infer = infer_optional, .run = run_optional},
    {"OptionalHasElement", 1, 1, .traits = ON_LISTS, .accepts = DTYPE(LIST), .infer = infer_has_element,
     .run = run_has_element},
    {"OptionalGetElement", 1, 1, .traits = EDITS_LIST, .accepts = DTYPE(LIST), .infer = infer_get_element,
     .run = run_get_element},
};

const OpFamily sequence_ops = {ops, COUNT_OF(ops)};
