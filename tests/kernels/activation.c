#include <float.h>
#include <math.h>

#include "kernels/harness.h"

#define NAME_OF(kind) #kind,
static const char *const names[] = {ACTIVATION_KINDS(NAME_OF)};

static double clamp(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

static double softplus(double x) {
    return x > 40 ? x : log1p(exp(x));
}

static double reference_activation(const Activation *activation, double x, int64_t channel) {
    double alpha = activation->alpha;
    double beta = activation->beta;
    switch (activation->kind) {
    case ACTIVATION_CLAMP:
        return clamp(x, alpha, beta);
    case ACTIVATION_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case ACTIVATION_PRELU:
        return x < 0 ? activation->slopes[channel] * x : x;
    case ACTIVATION_ELU:
        return x < 0 ? alpha * expm1(x) : beta * x;
    case ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACTIVATION_HARD_SIGMOID:
        return clamp(alpha * x + beta, 0, 1);
    case ACTIVATION_SWISH:
        return x / (1 + exp(-alpha * x));
    case ACTIVATION_HARD_SWISH:
        return x * clamp(alpha * x + beta, 0, 1);
    case ACTIVATION_TANH:
        return tanh(x);
    case ACTIVATION_GELU:
        return x * erfc(-x / sqrt(2)) / 2;
    case ACTIVATION_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case ACTIVATION_SOFTPLUS:
        return softplus(x);
    case ACTIVATION_MISH:
        return x * tanh(softplus(x));
    default:
        return x;
    }
}

static Activation activation_of_kind(Harness *harness, int64_t kind, int64_t channels) {
    return (Activation){(ActivationKind)kind, 0.25F, 0.75F, harness_floats(harness, channels)};
}

Epilogue harness_epilogue(Harness *harness, int64_t rows, int64_t columns) {
    int64_t last_kind = harness_between(harness, 0, 1) ? ACTIVATION_CLAMP : ACTIVATION_KIND_COUNT - 1;
    Epilogue epilogue = {.activation =
                             activation_of_kind(harness, harness_between(harness, 0, last_kind), columns)};
    if (harness_between(harness, 0, 1))
        epilogue.bias = harness_floats(harness, columns);
    if (harness_between(harness, 0, 1)) {
        epilogue.residual_stride = columns + harness_between(harness, 0, 2);
        epilogue.residual = harness_floats(harness, (rows - 1) * epilogue.residual_stride + columns);
        epilogue.residual_is_last = harness_between(harness, 0, 1);
    }
    return epilogue;
}

double reference_epilogue(const Epilogue *epilogue, double sum, int64_t row, int64_t column) {
    double residual = epilogue->residual ? epilogue->residual[row * epilogue->residual_stride + column] : 0;
    sum += epilogue->bias ? epilogue->bias[column] : 0;
    if (epilogue->residual_is_last)
        return reference_activation(&epilogue->activation, sum, column) + residual;
    return reference_activation(&epilogue->activation, sum + residual, column);
}

// These lose their leading digits near 0, as their formulas do. The others are held to a relative error.
static double absolute_tolerance(ActivationKind kind) {
    bool cancels = kind == ACTIVATION_GELU || kind == ACTIVATION_GELU_TANH || kind == ACTIVATION_HARD_SWISH ||
                   kind == ACTIVATION_HARD_SIGMOID;
    return cancels ? 2e-7 : 1e-35;
}

void check_activation(Harness *harness) {
    static const float special[] = {0,       -0.0F,    NAN,     INFINITY, -INFINITY,
                                    FLT_MAX, -FLT_MAX, FLT_MIN, 88.5F,    -88.5F};
    for (int kind = 0; kind < ACTIVATION_KIND_COUNT; kind++) {
        int64_t count = 5000 + kind;
        float *from = harness_floats(harness, count);
        float *to = harness_floats(harness, count);
        for (int64_t i = 0; i < count; i++)
            from[i] =
                i < COUNT_OF(special) ? special[i] : ldexpf(from[i], (int)harness_between(harness, -10, 8));
        Activation activation = activation_of_kind(harness, kind, count);
        harness->kernels->activation->apply(&activation, from, to, count);
        for (int64_t i = 0; i < count; i++) {
            double expected = reference_activation(&activation, from[i], i);
            harness_compare(names[kind], i, to[i], expected, absolute_tolerance(activation.kind), 5e-7);
        }
        arena_reset(harness->arena);
    }
}

enum { TIMED_COUNT = 4096 };

typedef struct Timed {
    const Kernels *kernels;
    Activation activation;
    const float *from;
    float *to;
} Timed;

static void run_timed(void *context) {
    const Timed *timed = context;
    timed->kernels->activation->apply(&timed->activation, timed->from, timed->to, TIMED_COUNT);
}

void time_activation(Harness *harness) {
    for (int kind = 0; kind < ACTIVATION_KIND_COUNT; kind++) {
        Timed timed = {harness->kernels, activation_of_kind(harness, kind, TIMED_COUNT),
                       harness_floats(harness, TIMED_COUNT), harness_floats(harness, TIMED_COUNT)};
        harness_time(harness, names[kind], TIMED_COUNT, "element", run_timed, &timed);
    }
}
