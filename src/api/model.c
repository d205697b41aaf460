// Models, and the programs compiled from them.
#include "api/host.h"
#include "driver/compile.h"
#include "driver/convert.h"

rabbet_error *rabbet_model_open(const char *path, const rabbet_options *options, rabbet_model **out_model) {
    return model_load(path, (Bytes){0}, options_or_defaults(options), out_model);
}

rabbet_error *rabbet_model_open_bytes(const void *bytes, size_t size, const rabbet_options *options,
                                      rabbet_model **out_model) {
    return model_load(NULL, (Bytes){bytes, size}, options_or_defaults(options), out_model);
}

void rabbet_model_free(rabbet_model *model) {
    model_release(model);
}

const char *rabbet_model_format(const rabbet_model *model) {
    return model->model.format->name;
}

const rabbet_graph *rabbet_model_graph(const rabbet_model *model) {
    return model->model.graph;
}

bool rabbet_model_supports(const rabbet_model *model, const rabbet_node *node) {
    return model->model.format->supports(&model->model, node);
}

rabbet_error *rabbet_model_save(const rabbet_model *model, const char *path, const rabbet_options *options) {
    return model_convert(model, path, options_or_defaults(options), &host_table);
}

rabbet_error *rabbet_program_compile(rabbet_model *model, const rabbet_options *options,
                                     rabbet_program **out_program) {
    return model_compile(model, options_or_defaults(options), &host_table, out_program);
}

void rabbet_program_free(rabbet_program *program) {
    program_release(program);
}

const rabbet_graph *rabbet_program_graph(const rabbet_program *program) {
    return program_graph(program);
}

int rabbet_program_threads(const rabbet_program *program) {
    return pool_threads(program->pool);
}
