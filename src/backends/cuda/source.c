#include "source.h"

#include <inttypes.h>
#include <stdlib.h>

#include "planner.h"

// Leaves room for an index to run past its end by a tile.
#define LARGEST_NARROW_INDEX ((int64_t)1 << 30)

static void append(Source *source, Text *text, const char *more) {
    for (; *more; more++)
        VECTOR_PUSH(source->arena, text, *more);
}

#define PRINT(source, part, ...) append(source, &(source)->part, arena_format((source)->arena, __VA_ARGS__))

Source source_begin(Planner *planner) {
    return (Source){arena_child(planner->arena), planner->context, ARENA_NEW(planner->plan->arena, Launch),
                    .plan_arena = planner->plan->arena};
}

static void note_size(Source *source, int64_t size) {
    source->largest = MAX(source->largest, llabs(size));
}

void source_constant(Source *source, const char *name, int64_t value) {
    note_size(source, value);
    PRINT(source, constants, "#define %s %" PRId64 "\n", name, value);
}

void source_define(Source *source, const char *name, const char *text) {
    PRINT(source, constants, "#define %s %s\n", name, text);
}

const char *float_text(Arena *arena, float number) {
    uint32_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return arena_format(arena, "from_bits(0x%08" PRIX32 ")", bits);
}

// ---- Arguments ----

void source_size(Source *source, const char *name, int64_t value) {
    note_size(source, value);
    PRINT(source, fields, "    alignas(8) Index %s;\n", name);
    VECTOR_PUSH(source->plan_arena, &source->launch->arguments, value);
}

void source_sizes(Source *source, const char *name, const int64_t *values, int count) {
    PRINT(source, fields, "    long long %s[%d];\n", name, count);
    for (int i = 0; i < count; i++) {
        note_size(source, values[i]);
        VECTOR_PUSH(source->plan_arena, &source->launch->arguments, values[i]);
    }
}

void launch_bind(Arena *arena, Launch *launch, const Tensor *tensor) {
    if (tensor->buffer) {
        Binding binding = {launch->arguments.count, tensor->buffer,
                           tensor->offset * dtype_facts(tensor->storage).size};
        VECTOR_PUSH(arena, &launch->bindings, binding);
    }
    VECTOR_PUSH(arena, &launch->arguments, 0);
}

void source_pointer(Source *source, const char *name, const Tensor *tensor) {
    DTypeFacts facts = dtype_facts(tensor->storage);
    note_size(source, tensor->buffer ? (int64_t)tensor->buffer->life.bytes / facts.size : 0);
    PRINT(source, fields, "    %s *%s;\n", facts.stored_as, name);
    launch_bind(source->plan_arena, source->launch, tensor);
}

// ---- Finding elements ----

// A term's tensors over one shape, with as few axes as all of their strides allow.
typedef struct Walk {
    Shape shape;
    Tensor tensors[MOST_OPERANDS * LARGEST_TERM + 1];
    int count;
} Walk;

static void add_tensors(Walk *walk, const Term *term) {
    if (term->kind == TERM_TENSOR)
        walk->tensors[walk->count++] = tensor_broadcast(term->tensor, &walk->shape);
    for (int i = 0; i < MOST_OPERANDS && term->operands[i]; i++)
        add_tensors(walk, term->operands[i]);
}

static void merge_axes(Walk *walk) {
    Shape merged = {0};
    for (int axis = 0; axis < walk->shape.rank; axis++) {
        int64_t size = walk->shape.dims[axis];
        if (size == 1)
            continue;
        bool continues = merged.rank > 0;
        for (int i = 0; i < walk->count && continues; i++)
            continues = walk->tensors[i].strides[merged.rank - 1] == walk->tensors[i].strides[axis] * size;
        if (!continues)
            merged.dims[merged.rank++] = 1;
        merged.dims[merged.rank - 1] *= size;
        for (int i = 0; i < walk->count; i++)
            walk->tensors[i].strides[merged.rank - 1] = walk->tensors[i].strides[axis];
    }
    walk->shape = merged.rank > 0 ? merged : SHAPE(1);
    for (int i = 0; i < walk->count; i++)
        walk->tensors[i].shape = walk->shape;
}

// The destination, if there is one, is the last tensor.
static Walk walk_of(const Term *term, const Tensor *destination) {
    Walk walk = {destination ? destination->shape : term->shape};
    add_tensors(&walk, term);
    if (destination)
        walk.tensors[walk.count++] = *destination;
    merge_axes(&walk);
    return walk;
}

int writer_lanes(const Term *tail, const Tensor *destination, int64_t length) {
    Shape shape = walk_of(tail, destination).shape;
    int lanes = MOST_LANES;
    while (length % lanes != 0 || shape.dims[shape.rank - 1] % lanes != 0)
        lanes /= 2;
    return lanes;
}

int reader_lanes(const Term *term, int64_t length) {
    return writer_lanes(term, NULL, length);
}

// ---- Functions ----

typedef struct Writer {
    Source *source;
    Walk walk;
    int lanes;
    int tensors_done;
    int variable_count;
} Writer;

// Adds an argument, and returns the text that reads it.
static const char *next_size(Source *source, int64_t value) {
    const char *name = arena_format(source->arena, "size%d", source->launch->arguments.count);
    source_size(source, name, value);
    return arena_format(source->arena, "given.%s", name);
}

static void write_coordinates(Writer *writer) {
    Source *source = writer->source;
    const Shape *shape = &writer->walk.shape;
    note_size(source, shape_count(shape));
    PRINT(source, functions, "    Index at0 = index;\n");
    for (int axis = shape->rank - 1; axis > 0; axis--)
        PRINT(source, functions, "    Index at%d = take(at0, %s);\n", axis,
              next_size(source, shape->dims[axis]));
}

// The arguments of `load` or `store`: an address, and a step unless the lanes are one aligned vector.
static const char *locate(Writer *writer, const Tensor *tensor, int lanes) {
    Source *source = writer->source;
    const char *name = arena_format(source->arena, "tensor%d", source->launch->arguments.count);
    source_pointer(source, name, tensor);
    bool is_dense = tensor_is_dense(tensor);
    const char *text = arena_format(source->arena, "given.%s%s", name, is_dense ? " + index" : "");
    int last = tensor->shape.rank - 1;
    for (int axis = 0; axis <= last && !is_dense; axis++) {
        int64_t stride = tensor->strides[axis];
        if (stride != 0)
            text = arena_format(source->arena, "%s + at%d * %s", text, axis,
                                stride == 1 ? "1" : next_size(source, stride));
    }
    if (lanes == 1 || tensor_has_aligned_rows(tensor, lanes))
        return text;
    int64_t step = tensor->strides[last];
    return arena_format(source->arena, "%s, %s", text, step == 0 ? "0" : next_size(source, step));
}

// Returns the number of the variable that holds the term.
static int write_term(Writer *writer, const Term *term) {
    Source *source = writer->source;
    int operands[MOST_OPERANDS];
    int count = 0;
    for (; count < MOST_OPERANDS && term->operands[count]; count++)
        operands[count] = write_term(writer, term->operands[count]);
    int own = writer->variable_count++;
    const char *type = dtype_facts(term->dtype).computed_as;
    PRINT(source, functions, "    %s term%d[%d];\n", type, own, writer->lanes);
    if (term->kind == TERM_LITERAL) {
        PRINT(source, functions, "    fill(term%d, %s);\n", own, float_text(source->arena, term->literal));
    } else if (term->kind == TERM_TENSOR) {
        const char *place = locate(writer, &writer->walk.tensors[writer->tensors_done++], writer->lanes);
        PRINT(source, functions, "    load(term%d, %s);\n", own, place);
    } else if (term->kind == TERM_HEAD) {
        PRINT(source, functions, "    load(term%d, values, 1);\n", own);
    } else {
        PRINT(source, functions, "    UNROLLED (lane, %d) {\n", writer->lanes);
        for (int i = 0; i < count; i++)
            PRINT(source, functions, "        auto %c = term%d[lane];\n", 'a' + i, operands[i]);
        PRINT(source, functions, "        term%d[lane] = (%s)(%s);\n    }\n", own, type, term->formula);
    }
    return own;
}

void source_reader(Source *source, const char *name, const Term *term, int lanes) {
    Writer writer = {source, walk_of(term, NULL), lanes};
    PRINT(source, functions,
          "template <typename Type> DEVICE void %s(const Arguments &given, Index index, Type (&values)[%d]) "
          "{\n",
          name, lanes);
    write_coordinates(&writer);
    int result = write_term(&writer, term);
    PRINT(source, functions, "    load(values, term%d, 1);\n}\n", result);
}

void source_writer(Source *source, const Term *tail, const Tensor *destination, int lanes) {
    Writer writer = {source, walk_of(tail, destination), lanes};
    source_constant(source, "LANES", lanes);
    PRINT(source, functions,
          "template <typename Type>\n"
          "DEVICE void write_result(const Arguments &given, Index index, const Type (&values)[LANES]) {\n");
    write_coordinates(&writer);
    int result = write_term(&writer, tail);
    if (destination->storage != destination->dtype)
        PRINT(source, functions, "    saturate(term%d, %s());\n", result,
              dtype_facts(destination->storage).stored_as);
    const char *place = locate(&writer, &writer.walk.tensors[writer.tensors_done], lanes);
    PRINT(source, functions, "    store(term%d, %s);\n}\n", result, place);
}

// ---- The whole ----

static Kernel *find_kernel(Context *context, const char *text) {
    Kernel *kernel = map_get(&context->kernels, text);
    if (!kernel) {
        kernel = ARENA_NEW(context->arena, Kernel);
        kernel->source = arena_string(context->arena, text);
        map_put(context->arena, &context->kernels, kernel->source, kernel);
    }
    return kernel;
}

Launch *source_finish(Source *source, const char *file, Grid grid) {
    source_constant(source, "THREADS", grid.threads);
    const char *index = source->largest > LARGEST_NARROW_INDEX ? "long long" : "int";
    const char *text = arena_format(source->arena,
                                    "typedef %s Index;\ntypedef unsigned %s UnsignedIndex;\n%.*s"
                                    "#include <common.cuh>\nstruct Arguments {\n%.*s};\n%.*s#include <%s>\n",
                                    index, index, source->constants.count, source->constants.items,
                                    source->fields.count, source->fields.items, source->functions.count,
                                    source->functions.count > 0 ? source->functions.items : "", file);
    source->launch->kernel = find_kernel(source->context, text);
    source->launch->grid = grid;
    arena_destroy(source->arena);
    return source->launch;
}

Launch *source_finish_flat(Source *source, const char *file, int64_t count, int lanes) {
    source_size(source, "count", count);
    return source_finish(source, file, (Grid){divide_up(count / lanes, FLAT_THREADS), FLAT_THREADS});
}
