#include "native.h"

#include <stdlib.h>

struct Native {
    const Segment *segment;
    TF_Graph *graph;
    TF_Session *session;
    TF_Output ends[]; // the inputs, and then the outputs
};

// A ConfigProto. The session works on its caller's thread, since TensorFlow's others may all be waiting like
// it, and without Grappler, which would make the segment an engine again.
static const char config[] =
    "\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01" // inter_op_parallelism_threads: -1
    "\x52\x05\x52\x03\x98\x01\x01"; // graph_options { rewrite_options { disable_meta_optimizer: true } }

static void import_graph(Native *native, TF_Status *status) {
    const Segment *segment = native->segment;
    TF_ImportGraphDefOptions *options = tf.NewImportGraphDefOptions();
    tf.GraphImportGraphDef(native->graph, &(TF_Buffer){segment->graph, segment->graph_size}, options, status);
    tf.DeleteImportGraphDefOptions(options);
    for (int i = 0; i < segment->input_count + segment->output_count && is_ok(status); i++) {
        EndName name = i < segment->input_count ? end_name(RABBET_ENGINE_INPUT, i)
                                                : end_name(RABBET_ENGINE_OUTPUT, i - segment->input_count);
        native->ends[i].operation = tf.GraphOperationByName(native->graph, name.text);
        if (!native->ends[i].operation)
            tf.SetStatus(status, TF_INVALID_ARGUMENT, "the engine's graph lacks an input or an output");
    }
}

static void open_session(Native *native, TF_Status *status) {
    TF_SessionOptions *options = tf.NewSessionOptions();
    tf.SetConfig(options, config, sizeof config - 1, status);
    if (is_ok(status))
        native->session = tf.NewSession(native->graph, options, status);
    tf.DeleteSessionOptions(options);
}

Native *native_create(const Segment *segment, TF_Status *status) {
    size_t end_count = (size_t)segment->input_count + segment->output_count;
    Native *native = allocate(1, sizeof(Native) + end_count * sizeof(TF_Output), status);
    if (!native)
        return NULL;
    native->segment = segment;
    native->graph = tf.NewGraph();
    import_graph(native, status);
    if (is_ok(status))
        open_session(native, status);
    if (is_ok(status))
        return native;
    native_destroy(native);
    return NULL;
}

void native_destroy(Native *native) {
    if (!native)
        return;
    TF_Status *status = tf.NewStatus();
    tf.DeleteSession(native->session, status);
    tf.DeleteStatus(status);
    tf.DeleteGraph(native->graph);
    free(native);
}

void native_run(const Native *native, Call *call) {
    int input_count = native->segment->input_count;
    tf.SessionRun(native->session, NULL, native->ends, call->inputs, input_count, native->ends + input_count,
                  call->outputs, native->segment->output_count, NULL, 0, NULL, call->status);
}
