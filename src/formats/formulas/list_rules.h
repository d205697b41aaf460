// The rules for TensorList ops, which have the same operands in TensorFlow's files and TFLite's. What the two
// keep in different places, such as a type, is a parameter.
#pragma once

#include "formats/formulas/lists.h"

// TensorListReserve, or EmptyTensorList, whose second input is only a limit.
Error *lower_list_reserve(Lowering *lowering, DType dtype, bool is_empty);
Error *lower_list_from_tensor(Lowering *lowering);
Error *lower_list_scatter(Lowering *lowering);
Error *lower_list_split(Lowering *lowering);

Error *lower_list_set_item(Lowering *lowering, bool grows);
Error *lower_list_scatter_into(Lowering *lowering);
Error *lower_list_push(Lowering *lowering);
Error *lower_list_pop(Lowering *lowering);
Error *lower_list_resize(Lowering *lowering);

Error *lower_list_gather(Lowering *lowering);
Error *lower_list_get_item(Lowering *lowering);
Error *lower_list_stack(Lowering *lowering);
Error *lower_list_concat(Lowering *lowering);
Error *lower_list_length(Lowering *lowering);
Error *lower_list_item_shape(Lowering *lowering, DType dtype);
