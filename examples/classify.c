// Classifies a drawn digit with the bundled model.
//
//     cc examples/classify.c $(pkg-config --cflags --libs rabbet) -o classify && ./classify
#include <rabbet/rabbet.h>
#include <stdio.h>
#include <stdlib.h>

static void check(rabbet_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", rabbet_error_message(error));
        exit(1);
    }
}

int main(int argc, char **argv) {
    float pixels[8][8] = {{0, 0, 1, 1, 1, 1, 1}, {0, 0, 0, 0, 0, 1, 1}, {0, 0, 0, 0, 0, 1},
                          {0, 0, 1, 1, 1, 1, 1}, {0, 0, 0, 0, 1},       {0, 0, 0, 1, 1},
                          {0, 0, 0, 1},          {0, 0, 1, 1}};
    rabbet_model *model = NULL;
    rabbet_program *program = NULL;
    rabbet_session *session = NULL;
    rabbet_tensor *image = NULL;
    check(rabbet_model_open(argc > 1 ? argv[1] : "examples/digits/digits.onnx", NULL, &model));
    check(rabbet_program_compile(model, NULL, &program)); // once; threads may share it
    check(rabbet_session_create(program, &session));      // one for each thread

    check(rabbet_tensor_wrap(RABBET_FLOAT32, 4, (int64_t[]){1, 1, 8, 8}, pixels, &image));
    check(rabbet_session_set_input(session, "image", image));
    check(rabbet_session_run(session));
    const float *scores = rabbet_tensor_data(rabbet_session_output(session, 0));
    int best = 0;
    for (int digit = 1; digit < 10; digit++)
        best = scores[digit] > scores[best] ? digit : best;
    printf("It is a %d, with probability %.3f\n", best, scores[best]);

    rabbet_tensor_free(image);
    rabbet_session_free(session);
    rabbet_program_free(program);
    rabbet_model_free(model);
    return 0;
}
