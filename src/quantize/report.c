#include "quantize/report.h"

typedef struct Report {
    rabbet_quantization facts;
    Arena *arena; // a root
} Report;

static void report_layers(Arena *root, const Search *search, rabbet_quantization *facts) {
    const char **names = ARENA_ARRAY(root, const char *, search->kept.count);
    double *harms = ARENA_ARRAY(root, double, search->kept.count);
    for (int i = 0; i < search->kept.count; i++) {
        names[i] = arena_string(root, node_label(search->kept.items[i].unit->node));
        harms[i] = search->kept.items[i].harm;
    }
    for (int i = 0; i < search->survey->units.count; i++)
        facts->layer_count += search->choice[i] && search->survey->units.items[i]->role != ROLE_MOVER;
    facts->error = search->error;
    facts->measured_count = search->measured_count;
    facts->float_layers = names;
    facts->harms = harms;
    facts->float_layer_count = search->kept.count;
}

static void report_ends(Arena *root, const Survey *survey, rabbet_quantization *facts) {
    const Graph *graph = survey->graph;
    int input_count = survey->scheme.has_integer_inputs ? graph_visible_input_count(graph) : 0;
    int count = input_count + (survey->scheme.has_integer_outputs ? graph_visible_output_count(graph) : 0);
    const char **names = ARENA_ARRAY(root, const char *, count);
    float *scales = ARENA_ARRAY(root, float, count);
    int *zero_points = ARENA_ARRAY(root, int, count);
    for (int i = 0; i < count; i++) {
        GraphOutput end = i < input_count
                              ? (GraphOutput){graph->inputs.items[i]->name, graph->inputs.items[i]}
                              : graph->outputs.items[i - input_count];
        const Activation *activation = survey_activation(survey, end.value);
        if (!activation)
            continue;
        int place = facts->integer_end_count++;
        names[place] = arena_string(root, end.name);
        scales[place] = activation->grid.scale;
        zero_points[place] = activation->grid.zero_point;
    }
    facts->integer_ends = names;
    facts->scales = scales;
    facts->zero_points = zero_points;
}

rabbet_quantization *quantization_report(Arena *root, const Search *search, const char *method) {
    Report *report = ARENA_NEW(root, Report);
    *report = (Report){{.method = method}, root};
    report_layers(root, search, &report->facts);
    report_ends(root, search->survey, &report->facts);
    return &report->facts;
}

void quantization_free(rabbet_quantization *quantization) {
    if (quantization)
        arena_destroy(((Report *)quantization)->arena);
}
