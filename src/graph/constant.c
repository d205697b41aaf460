#include "graph/constant.h"

enum { SMALL_CONSTANT_BYTES = 8 << 10 };

typedef struct Storage {
    struct Storage *next;
    Graph *root;
    Arena *arena;
    int holders; // at least as many as the constants that are read and have their data here
} Storage;

static void give_room(Value *constant) {
    Graph *root = constant->graph->root;
    size_t bytes = tensor_bytes(&constant->tensor);
    Arena *arena = root->arena;
    constant->storage = NULL;
    if (bytes > SMALL_CONSTANT_BYTES) {
        arena = arena_child(root->arena);
        constant->storage = ARENA_NEW(root->arena, Storage);
        *constant->storage = (Storage){.next = root->storages, .root = root, .arena = arena, .holders = 1};
        root->storages = constant->storage;
    }
    constant->tensor.data = arena_buffer(arena, bytes);
    constant->tensor.is_mapped = false;
}

static void take_copy(Value *constant) {
    Tensor original = constant->tensor;
    give_room(constant);
    if (tensor_bytes(&original) > 0)
        memcpy(constant->tensor.data, original.data, tensor_bytes(&original));
}

static Value *add_constant(Graph *graph, const char *name, const Tensor *tensor) {
    Value *constant = graph_add_value(graph, name);
    constant->tensor = *tensor;
    VECTOR_PUSH(graph->arena, &graph->constants, constant);
    return constant;
}

Value *constant_borrow(Graph *graph, const char *name, const Tensor *tensor) {
    Value *constant = add_constant(graph, name, tensor);
    if (tensor_bytes(tensor) <= SMALL_CONSTANT_BYTES)
        take_copy(constant);
    return constant;
}

Value *constant_create(Graph *graph, DType dtype, Shape shape) {
    Value *constant = add_constant(graph, "", &(Tensor){.dtype = dtype, .shape = shape});
    give_room(constant);
    return constant;
}

Value *constant_view(Graph *graph, const Value *constant, Shape shape) {
    Value *view = add_constant(graph, constant->name, &constant->tensor);
    view->tensor.shape = shape;
    if (constant->storage && constant->storage->root == graph->root) {
        view->storage = constant->storage;
        view->storage->holders++;
    }
    return view;
}

const void *constant_data(Value *constant) {
    Tensor original = constant->tensor;
    if ((uintptr_t)original.data % MAX(dtype_size(original.dtype), 1) != 0) {
        take_copy(constant);
        tensor_evict(&original);
    }
    return constant->tensor.data;
}

bool constant_release(Value *constant) {
    Storage *storage = constant->storage;
    tensor_evict(&constant->tensor);
    if (!storage || storage->holders > 1 || !value_sole_reader(constant))
        return false;
    arena_destroy(storage->arena);
    storage->arena = NULL;
    return true;
}

bool constant_is_released(const Value *value) {
    return value->storage && !value->storage->arena;
}

static void keep_those_read(Graph *graph) {
    int kept = 0;
    for (int i = 0; i < graph->constants.count; i++) {
        Value *constant = graph->constants.items[i];
        if (!constant->uses || !value_is_constant(constant)) {
            tensor_evict(&constant->tensor);
            continue;
        }
        graph->constants.items[kept++] = constant;
        if (constant->storage)
            constant->storage->holders++;
    }
    graph->constants.count = kept;
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            keep_those_read(node->regions.items[i]);
    }
}

void constants_collect(Graph *root) {
    for (Storage *storage = root->storages; storage; storage = storage->next)
        storage->holders = 0;
    keep_those_read(root);
    for (Storage **link = &root->storages; *link;) {
        Storage *storage = *link;
        if (storage->holders > 0) {
            link = &storage->next;
        } else {
            *link = storage->next;
            arena_destroy(storage->arena);
        }
    }
}
