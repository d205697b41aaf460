#include "outputs.h"

#include "npz.h"
#include "summary.h"
#include "tensor.h"

// A tensor of a type that NumPy has, over the output's own memory if that will do.
static rabbet_tensor *view_for_numpy(const char *name, const rabbet_tensor *output) {
    ElementType type = element_type(rabbet_tensor_dtype(output));
    if (type.numpy != type.dtype) {
        warn("NumPy has no %s, so output '%s' is written as %s", rabbet_dtype_name(type.dtype), name,
             rabbet_dtype_name(type.numpy));
        return tensor_copy_as(output, type.numpy);
    }
    rabbet_tensor *view = NULL;
    check(rabbet_tensor_wrap(type.dtype, rabbet_tensor_rank(output), rabbet_tensor_dims(output),
                             rabbet_tensor_data(output), &view));
    return view;
}

static void add_array(NamedTensors *arrays, const char *name, const rabbet_tensor *tensor) {
    APPEND(arrays->items, arrays->count) = (NamedTensor){name, view_for_numpy(name, tensor)};
}

// A list becomes the arrays NAME.0, NAME.1 and so on.
static void add_output(NamedTensors *arrays, const char *name, const rabbet_tensor *output) {
    if (rabbet_tensor_dtype(output) != RABBET_LIST)
        add_array(arrays, name, output);
    else if (rabbet_list_length(output) <= 0)
        warn("output '%s' is %s, so no array is written for it", name, tensor_describe(output));
    for (int64_t i = 0; i < rabbet_list_length(output); i++) {
        rabbet_tensor *item = item_of_list(output, i);
        add_array(arrays, list_item_name(name, i), item);
        rabbet_tensor_free(item);
    }
}

void outputs_write(const Runner *runner, Texts names, const char *path) {
    const rabbet_graph *graph = rabbet_program_graph(runner->program);
    NamedTensors arrays = {0};
    for (int i = 0; i < rabbet_graph_output_count(graph); i++) {
        if (texts_contain(names, rabbet_graph_output_name(graph, i)))
            add_output(&arrays, rabbet_graph_output_name(graph, i),
                       rabbet_session_output(runner->session, i));
    }
    npz_write(path, arrays);
    for (int i = 0; i < arrays.count; i++)
        rabbet_tensor_free(arrays.items[i].tensor);
}
