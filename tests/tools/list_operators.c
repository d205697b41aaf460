// Prints docs/operators.md from the tables of lowerings. A test checks that the file is this output.
#include <stdio.h>
#include <stdlib.h>

#include "formats/onnx/lower/families.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tflite/lower/families.h"

enum { MAX_RULES = 1024 };

typedef struct Row {
    const char *domain;
    LoweringRule rule;
} Row;

#define ADDRESS_OF(name) &(name),
static const LoweringFamily *const families[] = {LOWERING_FAMILIES(ADDRESS_OF)};
static const TensorflowFamily *const tensorflow_families[] = {TENSORFLOW_FAMILIES(ADDRESS_OF)};
static const TfliteFamily *const tflite_families[] = {TFLITE_FAMILIES(ADDRESS_OF)};

static int by_domain_and_name(const void *left, const void *right) {
    const Row *a = left;
    const Row *b = right;
    int order = strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->rule.op_name, b->rule.op_name);
}

static int gather_rows(Row *rows) {
    int count = 0;
    for (int family = 0; family < COUNT_OF(families); family++) {
        for (int i = 0; i < families[family]->count && count < MAX_RULES; i++)
            rows[count++] = (Row){families[family]->domain, families[family]->rules[i]};
    }
    qsort(rows, count, sizeof *rows, by_domain_and_name);
    return count;
}

static int gather_tflite_rows(Row *rows) {
    int count = 0;
    for (int index = 0; index < COUNT_OF(tflite_families); index++) {
        const TfliteFamily *family = tflite_families[index];
        for (int i = 0; i < family->count && count < MAX_RULES; i++)
            rows[count++] = (Row){*family->domain ? "TFLite, custom" : "TFLite and Circle",
                                  {.op_name = family->rules[i].op_name, .last_opset = NEWEST}};
    }
    qsort(rows, count, sizeof *rows, by_domain_and_name);
    return count;
}

static int gather_tensorflow_rows(Row *rows) {
    int count = 0;
    for (int index = 0; index < COUNT_OF(tensorflow_families); index++) {
        const TensorflowFamily *family = tensorflow_families[index];
        for (int i = 0; i < family->count && count < MAX_RULES; i++)
            rows[count++] = (Row){"TensorFlow", {.op_name = family->rules[i].op_name, .last_opset = NEWEST}};
    }
    qsort(rows, count, sizeof *rows, by_domain_and_name);
    return count;
}

// An op has a rule for each of its forms.
static int merge_forms(Row *rows, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (kept == 0 || by_domain_and_name(&rows[kept - 1], &rows[i]) != 0)
            rows[kept++] = rows[i];
        LoweringRule *merged = &rows[kept - 1].rule;
        merged->first_opset = MIN(merged->first_opset, rows[i].rule.first_opset);
        merged->last_opset = MAX(merged->last_opset, rows[i].rule.last_opset);
    }
    return kept;
}

static void print_op(const LoweringRule *rule) {
    printf("%s", rule->op_name);
    if (rule->last_opset < NEWEST)
        printf(" (opsets %d to %d)", rule->first_opset, rule->last_opset);
    else if (rule->first_opset > 1)
        printf(" (from opset %d)", rule->first_opset);
}

// A line for each initial.
static void print_domain(const Row *rows, int count) {
    printf("\n## %s: %d ops\n\n- ", *rows->domain ? rows->domain : "The default domain", count);
    for (int i = 0; i < count; i++) {
        if (i > 0)
            printf(rows[i].rule.op_name[0] == rows[i - 1].rule.op_name[0] ? ", " : "\n- ");
        print_op(&rows[i].rule);
    }
    printf("\n");
}

static void print_domains(const Row *rows, int count) {
    for (int begin = 0, end = 0; begin < count; begin = end) {
        while (end < count && text_equal(rows[end].domain, rows[begin].domain))
            end++;
        print_domain(rows + begin, end - begin);
    }
}

int main(void) {
    static Row rows[MAX_RULES];
    printf("# Operators\n\n"
           "The ops that Rabbet runs: those of ONNX at every opset up to %d unless a range is given.\n"
           "`rabbet inspect MODEL` names those that a model has and Rabbet lacks, and\n"
           "[ONNX models](onnx.md), [TFLite models](tflite.md) and [TensorFlow models](tensorflow.md) "
           "say what is lacking.\n"
           "`make docs` writes this page from the lowering tables.\n",
           NEWEST);
    print_domains(rows, merge_forms(rows, gather_rows(rows)));
    print_domains(rows, merge_forms(rows, gather_tflite_rows(rows)));
    print_domains(rows, merge_forms(rows, gather_tensorflow_rows(rows)));
    return EXIT_SUCCESS;
}
