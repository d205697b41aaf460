#include "formats/formulas/einsum.h"

#include "formats/lowering/shaping.h"

// ---- Labels ----

// An axis is labelled by its letter's place in ASCII order, or past those, by its place in the ellipsis.
enum { LETTER_COUNT = 52, LABEL_COUNT = LETTER_COUNT + MAX_RANK };
_Static_assert(LABEL_COUNT <= 64, "a set of labels is 64 bits");

typedef uint64_t LabelSet;

typedef struct Labels {
    int count;
    int items[2 * MAX_RANK]; // the ops that are built refuse more than MAX_RANK
} Labels;

typedef struct Term {
    Value *value;
    Labels labels;
} Term;

static LabelSet label_bit(int label) {
    return (LabelSet)1 << label;
}

static LabelSet set_of(const Labels *labels) {
    LabelSet set = 0;
    for (int i = 0; i < labels->count; i++)
        set |= label_bit(labels->items[i]);
    return set;
}

// Its first place, or -1.
static int find_label(const Labels *labels, int label) {
    for (int i = 0; i < labels->count; i++) {
        if (labels->items[i] == label)
            return i;
    }
    return -1;
}

static Labels labels_in(const Labels *labels, LabelSet set) {
    Labels found = {0};
    for (int i = 0; i < labels->count; i++) {
        if (set & label_bit(labels->items[i]))
            found.items[found.count++] = labels->items[i];
    }
    return found;
}

static Labels chain(Labels first, Labels second) {
    for (int i = 0; i < second.count; i++)
        first.items[first.count++] = second.items[i];
    return first;
}

// ---- The equation ----

// Reads up to a comma, an arrow or the end. The ellipsis, if any, is left out and its place is given.
static Error *parse_letters(const char **cursor, Labels *out_letters, int *out_ellipsis) {
    *out_letters = (Labels){0};
    *out_ellipsis = -1;
    for (; **cursor && **cursor != ',' && **cursor != '-'; ++*cursor) {
        char letter = **cursor;
        if (strncmp(*cursor, "...", 3) == 0 && *out_ellipsis < 0) {
            *out_ellipsis = out_letters->count;
            *cursor += 2;
        } else if (letter != ' ') {
            bool is_capital = letter >= 'A' && letter <= 'Z';
            REQUIRE(is_capital || (letter >= 'a' && letter <= 'z'), "a letter is expected at '%s'", *cursor);
            TRY(shape_check_rank(out_letters->count + 1));
            out_letters->items[out_letters->count++] =
                is_capital ? letter - 'A' : letter - 'a' + LETTER_COUNT / 2;
        }
    }
    return NULL;
}

// Ellipses line up at their ends, as shapes do when they broadcast.
static void insert_ellipsis(Labels *labels, int place, int length) {
    memmove(labels->items + place + length, labels->items + place, (labels->count - place) * sizeof(int));
    for (int i = 0; i < length; i++)
        labels->items[place + i] = LABEL_COUNT - length + i;
    labels->count += length;
}

static Error *parse_operand(const char **cursor, Term *term) {
    int ellipsis = -1;
    int rank = value_rank(term->value);
    TRY(parse_letters(cursor, &term->labels, &ellipsis));
    if (ellipsis >= 0 && rank == RANK_UNKNOWN)
        return error_unsupported("an ellipsis needs an operand of known rank");
    if (ellipsis >= 0 && rank > term->labels.count)
        insert_ellipsis(&term->labels, ellipsis, rank - term->labels.count);
    return require_rank(term->value, term->labels.count, "an operand");
}

// With no arrow, the result has the ellipsis and then the letters that occur once.
static Error *parse_result(const char *cursor, LabelSet seen, LabelSet repeated, Labels *out_result) {
    int ellipsis = 0;
    *out_result = (Labels){0};
    if (*cursor) {
        REQUIRE(strncmp(cursor, "->", 2) == 0, "'->' is expected at '%s'", cursor);
        cursor += 2;
        TRY(parse_letters(&cursor, out_result, &ellipsis));
        REQUIRE(!*cursor, "the end is expected at '%s'", cursor);
        LabelSet set = set_of(out_result);
        REQUIRE(__builtin_popcountll(set & seen) == out_result->count,
                "the result repeats a letter, or has one that no operand has");
    } else {
        TRY(shape_check_rank(__builtin_popcountll(seen & ~repeated)));
        for (int label = 0; label < LETTER_COUNT; label++) {
            if (seen & ~repeated & label_bit(label))
                out_result->items[out_result->count++] = label;
        }
    }
    if (ellipsis >= 0)
        insert_ellipsis(out_result, ellipsis, __builtin_popcountll(seen >> LETTER_COUNT));
    return shape_check_rank(out_result->count);
}

static Error *parse_equation(const char *cursor, Term *terms, int count, Labels *out_result) {
    LabelSet seen = 0;
    LabelSet repeated = 0;
    for (int i = 0; i < count; i++) {
        TRY(parse_operand(&cursor, &terms[i]));
        REQUIRE((*cursor == ',') == (i + 1 < count), "there must be a term for each of the %d inputs", count);
        cursor += *cursor == ',';
        for (int axis = 0; axis < terms[i].labels.count; axis++) {
            repeated |= seen & label_bit(terms[i].labels.items[axis]);
            seen |= label_bit(terms[i].labels.items[axis]);
        }
    }
    return parse_result(cursor, seen, repeated, out_result);
}

// ---- The formula ----

static Value *sizes_of(Builder *builder, const Term *term, Labels labels) {
    int64_t axes[2 * MAX_RANK] = {0};
    for (int i = 0; i < labels.count; i++)
        axes[i] = find_label(&term->labels, labels.items[i]);
    return build(builder, "Gather", build(builder, "Shape", term->value),
                 build_ints(builder, (Ints){axes, labels.count}));
}

static Value *merged_size(Builder *builder, const Term *term, Labels labels) {
    if (labels.count == 0)
        return build_size(builder, 1);
    Value *size = sizes_of(builder, term, (Labels){1, {labels.items[0]}});
    for (int i = 1; i < labels.count; i++)
        size = build(builder, "Mul", size, sizes_of(builder, term, (Labels){1, {labels.items[i]}}));
    return size;
}

// The term with its axes in the given order, and with one of size 1 for each label that it lacks.
static Value *arranged(Builder *builder, const Term *term, Labels order) {
    int64_t axes[2 * MAX_RANK];
    int64_t added[2 * MAX_RANK];
    int count = 0;
    int added_count = 0;
    bool moves = false;
    for (int i = 0; i < order.count; i++) {
        int axis = find_label(&term->labels, order.items[i]);
        moves |= axis >= 0 && axis != count;
        if (axis >= 0)
            axes[count++] = axis;
        else
            added[added_count++] = i;
    }
    Value *value = moves ? build_permuted(builder, term->value, (Ints){axes, count}) : term->value;
    return added_count > 0
               ? build(builder, "Unsqueeze", value, build_ints(builder, (Ints){added, added_count}))
               : value;
}

// With two axes of size n last and merged, their diagonal is every (n + 1)th element.
static void take_diagonal(Builder *builder, Term *term, int first, int second) {
    Labels others = {0};
    for (int axis = 0; axis < term->labels.count; axis++) {
        if (axis != first && axis != second)
            others.items[others.count++] = axis;
    }
    int64_t axes[MAX_RANK];
    Labels labels = {others.count + 1};
    for (int i = 0; i < labels.count; i++) {
        axes[i] = i < others.count ? others.items[i] : first;
        labels.items[i] = term->labels.items[axes[i]];
    }
    axes[labels.count] = second;
    Value *value = build_permuted(builder, term->value, (Ints){axes, term->labels.count});
    Value *shape = build(builder, "Shape", value);
    Value *leading = build_stretch(builder, shape, 0, NULL, build_size(builder, -2));
    Value *size = build_dim(builder, value, -1);
    Value *area = build(builder, "Mul", size, size);
    Value *step = build(builder, "Add", size, build_size(builder, 1));
    value = build_reshaped(builder, value, VALUES(leading, area));
    value = build(builder, "Slice", value, build_size(builder, 0), area, build_size(builder, -1), step);
    *term = (Term){value, labels};
}

static void take_diagonals(Builder *builder, Term *term) {
    for (int axis = 1; axis < term->labels.count; axis++) {
        int first = find_label(&term->labels, term->labels.items[axis]);
        if (first < axis) {
            take_diagonal(builder, term, first, axis);
            axis = 0;
        }
    }
}

static void sum_all_but(Builder *builder, Term *term, LabelSet kept) {
    int64_t axes[2 * MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < term->labels.count; axis++) {
        if (!(kept & label_bit(term->labels.items[axis])))
            axes[count++] = axis;
    }
    if (count == 0)
        return;
    Value *list = build_ints(builder, (Ints){axes, count});
    term->value =
        build_with(builder, "ReduceSum", ATTRIBUTES(int_attribute("keepdims", 0)), term->value, list);
    term->labels = labels_in(&term->labels, kept);
}

// An axis of size 1 broadcasts, so the other operand can be summed along it alone.
static LabelSet labels_not_broadcast(const Term *term) {
    LabelSet set = 0;
    for (int axis = 0; axis < term->labels.count; axis++)
        set |= shape_dim(value_shape(term->value), axis) == 1 ? 0 : label_bit(term->labels.items[axis]);
    return set;
}

static Value *as_matrices(Builder *builder, const Term *term, Labels batch, Labels rows, Labels columns) {
    Value *value = arranged(builder, term, chain(chain(batch, rows), columns));
    if (rows.count == 1 && columns.count == 1)
        return value;
    return build_reshaped(builder, value,
                          VALUES(sizes_of(builder, term, batch), merged_size(builder, term, rows),
                                 merged_size(builder, term, columns)));
}

// Whether the result has an axis that is the right term's alone before any that is the left's alone.
static bool wants_right_first(const Term *left, const Term *right, const Labels *result) {
    LabelSet unshared = set_of(&left->labels) ^ set_of(&right->labels);
    Labels order = labels_in(result, unshared);
    return order.count > 0 && find_label(&right->labels, order.items[0]) >= 0 &&
           (unshared & set_of(&left->labels) & set_of(result)) != 0;
}

static Term multiply(Builder *builder, Term left, Term right, LabelSet needed) {
    LabelSet kept = needed | (labels_not_broadcast(&left) & labels_not_broadcast(&right));
    sum_all_but(builder, &left, kept);
    sum_all_but(builder, &right, kept);
    LabelSet shared = set_of(&left.labels) & set_of(&right.labels);
    Labels batch = labels_in(&left.labels, shared & needed);
    Labels depth = labels_in(&left.labels, shared & ~needed);
    Labels rows = labels_in(&left.labels, ~shared);
    Labels columns = labels_in(&right.labels, ~shared);
    if (depth.count == 0) {
        Labels all = chain(left.labels, columns);
        Value *factor = arranged(builder, &left, all);
        return (Term){build(builder, "Mul", factor, arranged(builder, &right, all)), all};
    }
    Value *factors = as_matrices(builder, &right, batch, depth, columns);
    // MatMul broadcasts a single matrix, so the rows need not be merged.
    if (batch.count == 0 && rows.count > 1) {
        batch = rows;
        rows = (Labels){1, {batch.items[--batch.count]}};
    }
    Value *product = build(builder, "MatMul", as_matrices(builder, &left, batch, rows, depth), factors);
    if (rows.count != 1 || columns.count != 1) {
        Value *batch_sizes = sizes_of(builder, &(Term){product, batch}, batch);
        product = build_reshaped(
            builder, product,
            VALUES(batch_sizes, sizes_of(builder, &left, rows), sizes_of(builder, &right, columns)));
    }
    return (Term){product, chain(chain(batch, rows), columns)};
}

Error *lower_einsum(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const char *equation = lowering_take_string(lowering, "equation", NULL);
    REQUIRE(equation, "the attribute equation is missing");
    DType dtype = lowering_input(lowering, 0)->tensor.dtype;
    bool is_narrow = dtype_in(dtype, DTYPES_INTEGER) && dtype_bits(dtype) < 32;
    int count = MAX(lowering->inputs.count, 1);
    Term *terms = ARENA_ARRAY(lowering->scratch, Term, count);
    for (int i = 0; i < count; i++) {
        Value *input = lowering_input(lowering, i);
        terms[i].value = is_narrow ? build_cast(builder, input, RABBET_INT32) : input;
    }
    Labels result;
    TRY(error_context(parse_equation(equation, terms, count, &result), "the equation '%s'", equation));

    LabelSet *needed_after = ARENA_ARRAY(lowering->scratch, LabelSet, count);
    for (int i = count - 1; i >= 0; i--) {
        take_diagonals(builder, &terms[i]);
        needed_after[i] =
            i + 1 < count ? needed_after[i + 1] | set_of(&terms[i + 1].labels) : set_of(&result);
    }
    Term product = terms[0];
    for (int i = 1; i < count; i++) {
        // The order that spares a Transpose, though weights stay on the right, where they are packed.
        bool swaps = !value_is_constant(terms[i].value) && wants_right_first(&product, &terms[i], &result);
        product = swaps ? multiply(builder, terms[i], product, needed_after[i])
                        : multiply(builder, product, terms[i], needed_after[i]);
        TRY(shape_check_rank(product.labels.count));
    }
    sum_all_but(builder, &product, set_of(&result));
    Value *value = build_cast(builder, arranged(builder, &product, result), dtype);
    return lower_to(lowering, build(builder, "Identity", value));
}
