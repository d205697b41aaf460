#include "json.h"

#include <stdlib.h>

const char *json_safe(const char *name) {
    json_t *string = json_string(name);
    const char *safe = string ? name : text_printable(name);
    json_decref(string);
    return safe;
}

json_t *json_names(Texts names) {
    json_t *array = json_array();
    for (int i = 0; i < names.count; i++)
        json_array_append_new(array, json_string(json_safe(names.items[i])));
    return array;
}

double json_number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

const char *json_text_at(const json_t *object, const char *key) {
    return text_printable(json_string_value(json_object_get(object, key)));
}

const char *json_join_at(const json_t *object, const char *key, const char *separator) {
    const json_t *array = json_object_get(object, key);
    Texts texts = {0};
    for (size_t i = 0; i < json_array_size(array); i++)
        texts_add(&texts, json_string_value(json_array_get(array, i)));
    return text_printable(texts_join(texts, separator));
}

void json_count(json_t *object, const char *key) {
    json_object_set_new(object, key, json_integer(json_integer_value(json_object_get(object, key)) + 1));
}

void json_accumulate(json_t *object, const char *key, double amount) {
    json_object_set_new(object, key, json_real(json_number_at(object, key) + amount));
}

typedef struct Ranked {
    json_t *row;
    double number;
    int position;
} Ranked;

static int compare_ranked(const void *left, const void *right) {
    const Ranked *a = left;
    const Ranked *b = right;
    if (a->number == b->number)
        return a->position - b->position;
    return a->number < b->number ? 1 : -1;
}

json_t *json_rank(json_t *rows, const char *key) {
    Ranked *ranking = allocate(json_object_size(rows), sizeof(Ranked));
    int count = 0;
    for (void *at = json_object_iter(rows); at; at = json_object_iter_next(rows, at), count++) {
        json_t *row = json_object_iter_value(at);
        ranking[count] = (Ranked){row, json_number_at(row, key), count};
    }
    qsort(ranking, count, sizeof(Ranked), compare_ranked);
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append(array, ranking[i].row);
    return array;
}

const char *json_format(const json_t *json) {
    // As ASCII, so that no name can steer a terminal.
    char *dump = check_memory(json_dumps(json, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9)));
    const char *text = text_format("%s\n", dump);
    free(dump);
    return text;
}
