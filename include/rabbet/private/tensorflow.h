// What the TensorFlow plug-in needs of the library that it ships with. This header is not installed, and
// may change from one release to the next.
//
// The Nth engine is the node RabbetEngine_N, of the op RABBET_ENGINE_OP. Its attribute `graph` is a GraphDef
// whose ends are RabbetInput_0, RabbetOutput_0 and so on. `Tin` and `Tout` are their types, `variables` lists
// the inputs that are variables' values, `exposed_variables` those whose memory can change in place, and
// `precision` is a rabbet_precision.
#pragma once

#include <rabbet/rabbet.h>

#define RABBET_ENGINE_OP "RabbetEngine"
#define RABBET_ENGINE_INPUT "RabbetInput_"
#define RABBET_ENGINE_OUTPUT "RabbetOutput_"

// Gives what TensorFlow infers of one of a node's outputs, as an encoded OpInfo.TensorProperties that lasts
// until the next call, or NULL. A node's ports are asked about in order, from 0.
typedef const void *(*rabbet_describe_function)(void *context, const char *node, int port, size_t *out_size);

// Replaces each segment of a binary GraphDef that Rabbet can run with an engine node. The options give the
// selection, the engine limits, the precision and, as outputs, the nodes that are fetched or fed, which stay.
// The caller releases the new GraphDef with free(); it is NULL if there are no engines. A graph that has
// engine nodes already is left alone, and then the partition is NULL too.
RABBET_API rabbet_error *rabbet_tensorflow_rewrite(const void *graph, size_t size,
                                                   const rabbet_options *options,
                                                   rabbet_describe_function describe, void *context,
                                                   rabbet_partition **out_partition, void **out_graph,
                                                   size_t *out_size);
