#include "threads.h"

#include <stdlib.h>

#include "plugin.h"

// How a ConfigProto's first two fields are tagged.
enum { DEVICE_COUNT_TAG = 0x0a, INTRA_OP_THREADS_TAG = 0x10, MAX_THREADS = 1024 };

static uint64_t read_varint(const TF_Buffer *buffer, size_t *position) {
    const uint8_t *bytes = buffer->data;
    uint64_t number = 0;
    for (int shift = 0; *position < buffer->length && shift < 64; shift += 7) {
        uint8_t byte = bytes[(*position)++];
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

// Fields are written in the order of their numbers.
static uint64_t read_intra_op_threads(const TF_Buffer *config) {
    size_t position = 0;
    uint64_t tag = 0;
    while ((tag = read_varint(config, &position)) == DEVICE_COUNT_TAG) {
        uint64_t length = read_varint(config, &position);
        position += length;
    }
    return tag == INTRA_OP_THREADS_TAG ? read_varint(config, &position) : 0;
}

// 0 for as many as there are processors.
static int count_threads(TF_OpKernelContext *context) {
    TF_Status *status = tf.NewStatus();
    TF_Buffer *config = tf.NewBuffer();
    tf.GetSerializedConfigProto(context, config, status);
    uint64_t threads = read_intra_op_threads(config);
    tf.DeleteBuffer(config);
    tf.DeleteStatus(status);
    const char *variable = getenv("TF_NUM_INTRAOP_THREADS");
    if (threads == 0 && variable)
        threads = strtoull(variable, NULL, 10);
    return threads <= MAX_THREADS ? (int)threads : 0;
}

rabbet_error *threads_share(rabbet_options *options, TF_OpKernelContext *context) {
    // Grappler folds constants outside any step, where asking for the configuration would crash.
    if (tf.GetStepId(context) == 0) {
        rabbet_options_set_threads(options, 1);
        return NULL;
    }
    pthread_mutex_lock(&plugin.lock);
    rabbet_error *error = plugin.pool ? NULL : rabbet_pool_create(count_threads(context), &plugin.pool);
    if (!error)
        rabbet_options_set_pool(options, plugin.pool);
    pthread_mutex_unlock(&plugin.lock);
    return error;
}
