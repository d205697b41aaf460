#include "ops/families.h"

#define ADDRESS_OF(name) &(name),
static const OpFamily *const families[] = {OP_FAMILIES(ADDRESS_OF)};

const Op *op_find(const char *name) {
    for (int family = 0; family < COUNT_OF(families); family++) {
        for (int i = 0; i < families[family]->count; i++) {
            const Op *op = &families[family]->ops[i];
            if (op->name[0] == name[0] && text_equal(op->name, name))
                return op;
        }
    }
    return NULL;
}
