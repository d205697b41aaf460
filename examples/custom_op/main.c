// Runs a model that has an op of the user's own: com.example.RowRange, the largest element of each row less
// the smallest, times the attribute `scale`.
//
//     cc main.c -lrabbet -o custom_op && ./custom_op model.onnx
#include <rabbet/rabbet.h>

#include <stdio.h>
#include <stdlib.h>

static const char *infer_row_range(void *context, const rabbet_node *node, const rabbet_operand *inputs,
                                   rabbet_operand *outputs) {
    (void)context;
    if (rabbet_node_input_count(node) != 1 || rabbet_node_output_count(node) != 1)
        return "RowRange has one input and one output";
    if (inputs[0].dtype != RABBET_FLOAT32 || inputs[0].rank != 2 || inputs[0].dims[1] == 0)
        return "RowRange takes a float32 matrix with some columns";
    outputs[0].dtype = RABBET_FLOAT32;
    outputs[0].rank = 1;
    outputs[0].dims[0] = inputs[0].dims[0];
    return NULL;
}

static const char *run_row_range(void *context, const rabbet_node *node, const rabbet_operand *inputs,
                                 rabbet_operand *outputs) {
    (void)context;
    int count = 0;
    const float *scale = rabbet_node_floats(node, "scale", &count);
    for (int64_t row = 0; row < inputs[0].dims[0]; row++) {
        const float *x = (const float *)inputs[0].data + row * inputs[0].dims[1];
        float least = x[0];
        float most = x[0];
        for (int64_t column = 1; column < inputs[0].dims[1]; column++) {
            least = x[column] < least ? x[column] : least;
            most = x[column] > most ? x[column] : most;
        }
        ((float *)outputs[0].data)[row] = (most - least) * (count == 1 ? *scale : 1);
    }
    return NULL;
}

static void check(rabbet_error *error) {
    if (!error)
        return;
    fprintf(stderr, "%s\n", rabbet_error_message(error));
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL, whose input x is a matrix and whose output is a list\n", argv[0]);
        return EXIT_FAILURE;
    }
    rabbet_options *options = NULL;
    rabbet_model *model = NULL;
    rabbet_program *program = NULL;
    rabbet_session *session = NULL;
    check(rabbet_options_create(&options));
    check(
        rabbet_options_add_kernel(options, "com.example", "RowRange", infer_row_range, run_row_range, NULL));
    check(rabbet_model_open(argv[1], options, &model));
    check(rabbet_program_compile(model, options, &program));
    check(rabbet_session_create(program, &session));

    float numbers[] = {1, 5, 2, -4, 0, 3};
    rabbet_tensor *x = NULL;
    check(rabbet_tensor_wrap(RABBET_FLOAT32, 2, (int64_t[]){2, 3}, numbers, &x));
    check(rabbet_session_set_input(session, "x", x));
    check(rabbet_session_run(session));
    const rabbet_tensor *y = rabbet_session_output(session, 0);
    for (size_t i = 0; i < rabbet_tensor_bytes(y) / sizeof(float); i++)
        printf("%g\n", ((const float *)rabbet_tensor_data(y))[i]);

    rabbet_tensor_free(x);
    rabbet_session_free(session);
    rabbet_program_free(program);
    rabbet_model_free(model);
    rabbet_options_free(options);
    return EXIT_SUCCESS;
}
