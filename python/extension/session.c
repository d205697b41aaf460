// The type Session. It keeps alive whatever memory the library's session has borrowed.
#include "extension.h"

typedef struct Session {
    PyObject ob_base;
    rabbet_session *session;
    const rabbet_graph *graph;
    PyObject *input_indices; // by name and by alias
    PyObject *output_names;
    int input_count;
    int output_count;
    Loan *inputs;
    Loan *outputs;
    bool is_fresh; // whether every run starts anew, with none of the last one's state or inputs
    bool is_busy;  // guarded by the GIL
} Session;

static bool index_input(Session *self, const char *name, int index) {
    PyObject *key = name_to_python(name);
    PyObject *value = key ? PyLong_FromLong(index) : NULL;
    bool is_added = value && PyDict_SetItem(self->input_indices, key, value) == 0;
    Py_XDECREF(key);
    Py_XDECREF(value);
    return is_added;
}

// Names go in last, since they come before aliases.
static bool index_names(Session *self) {
    bool is_done = true;
    for (int i = 0; is_done && i < self->input_count; i++) {
        const char *alias = rabbet_value_alias(rabbet_graph_input(self->graph, i));
        is_done = !alias || index_input(self, alias, i);
    }
    for (int i = 0; is_done && i < self->input_count; i++)
        is_done = index_input(self, rabbet_value_name(rabbet_graph_input(self->graph, i)), i);
    for (int i = 0; is_done && i < self->output_count; i++) {
        PyObject *name = name_to_python(rabbet_graph_output_name(self->graph, i));
        is_done = name && PyTuple_SetItem(self->output_names, i, name) == 0;
    }
    return is_done;
}

static bool initialize(Session *self, rabbet_program *program) {
    self->graph = rabbet_program_graph(program);
    self->input_count = rabbet_graph_input_count(self->graph);
    self->output_count = rabbet_graph_output_count(self->graph);
    self->inputs = PyMem_Calloc(self->input_count, sizeof(Loan));
    self->outputs = PyMem_Calloc(self->output_count, sizeof(Loan));
    self->input_indices = PyDict_New();
    self->output_names = PyTuple_New(self->output_count);
    if (!self->inputs || !self->outputs || !self->input_indices || !self->output_names)
        return PyErr_NoMemory();
    return index_names(self) && check(rabbet_session_create(program, &self->session));
}

static PyObject *session_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *capsule = NULL;
    int is_fresh = 0;
    if (!PyArg_ParseTuple(arguments, "Op", &capsule, &is_fresh))
        return NULL;
    rabbet_program *program = PyCapsule_GetPointer(capsule, PROGRAM_CAPSULE);
    Session *self = program ? (Session *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self)
        return NULL;
    self->is_fresh = is_fresh;
    if (!initialize(self, program))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void end_input_loans(Session *self) {
    for (int i = 0; self->inputs && i < self->input_count; i++)
        loan_end(&self->inputs[i]);
}

static void session_free(Session *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    rabbet_session_free(self->session);
    end_input_loans(self);
    PyMem_Free(self->inputs);
    PyMem_Free(self->outputs);
    Py_XDECREF(self->input_indices);
    Py_XDECREF(self->output_names);
    PyObject_Free(self);
    Py_DECREF(type);
}

static bool check_idle(const Session *self) {
    return !self->is_busy ||
           raise_status(RABBET_INVALID, "the session is in a run; give each thread a session of its own");
}

// The library words the refusal, with the names that there are.
static bool refuse_name(Session *self, PyObject *key, bool is_input) {
    const char *name = NULL;
    if (!PyArg_Parse(key, "s", &name))
        return false;
    check(is_input ? rabbet_session_set_input(self->session, name, NULL)
                   : rabbet_session_set_output(self->session, name, NULL));
    return false;
}

static bool set_input(Session *self, int index, PyObject *value) {
    const rabbet_value *input = rabbet_graph_input(self->graph, index);
    Loan loan;
    if (!loan_input(value, input, &loan))
        return false;
    if (!check(rabbet_session_set_input(self->session, rabbet_value_name(input), loan.tensor))) {
        loan_end(&loan);
        return false;
    }
    loan_end(&self->inputs[index]);
    self->inputs[index] = loan;
    return true;
}

static bool bind_input(Session *self, PyObject *key, PyObject *value) {
    PyObject *index = PyDict_GetItem(self->input_indices, key);
    return index ? set_input(self, (int)PyLong_AsLong(index), value) : refuse_name(self, key, true);
}

static bool bind_output(Session *self, PyObject *key, PyObject *value) {
    Py_ssize_t index = PySequence_Index(self->output_names, key);
    if (index < 0) {
        PyErr_Clear();
        return refuse_name(self, key, false);
    }
    const char *name = rabbet_graph_output_name(self->graph, (int)index);
    Loan *loan = &self->outputs[index];
    return loan_output(value, name, loan) &&
           check(rabbet_session_set_output(self->session, name, loan->tensor));
}

static bool bind_all(Session *self, PyObject *values, bool (*bind)(Session *, PyObject *, PyObject *)) {
    PyObject *key = NULL;
    PyObject *value = NULL;
    bool is_bound = true;
    for (Py_ssize_t position = 0; is_bound && PyDict_Next(values, &position, &key, &value);) {
        // A subclass of str may compare as it likes, and converting the value may change the dict.
        PyObject *name = PyUnicode_FromObject(key);
        Py_INCREF(value);
        is_bound = name && bind(self, name, value);
        Py_XDECREF(name);
        Py_DECREF(value);
    }
    return is_bound;
}

// The library still points at the inputs of the last run, which a fresh session has let go.
static bool replace_every_input(Session *self) {
    for (int i = 0; i < self->input_count; i++) {
        const rabbet_value *input = rabbet_graph_input(self->graph, i);
        if (self->inputs[i].tensor)
            continue;
        if (rabbet_value_dtype(input) != RABBET_LIST)
            return raise_status(RABBET_INVALID, "input '%s' has not been given", rabbet_value_name(input));
        if (!set_input(self, i, Py_None))
            return false;
    }
    return true;
}

static PyObject *collect_outputs(const Session *self, PyObject *given) {
    PyObject *outputs = PyDict_New();
    for (int i = 0; outputs && i < self->output_count; i++) {
        PyObject *name = PyTuple_GetItem(self->output_names, i);
        PyObject *value = self->outputs[i].tensor ? PyObject_GetItem(given, name)
                                                  : tensor_to_python(rabbet_session_output(self->session, i));
        if (!value || PyDict_SetItem(outputs, name, value) < 0)
            Py_CLEAR(outputs);
        Py_XDECREF(value);
    }
    return outputs;
}

static void end_run(Session *self) {
    for (int i = 0; i < self->output_count; i++) {
        if (self->outputs[i].tensor)
            rabbet_error_free(
                rabbet_session_set_output(self->session, rabbet_graph_output_name(self->graph, i), NULL));
        loan_end(&self->outputs[i]);
    }
    if (self->is_fresh) {
        rabbet_session_reset(self->session);
        end_input_loans(self);
    }
}

static PyObject *run(Session *self, PyObject *inputs, PyObject *outputs) {
    self->is_busy = true;
    bool is_done = bind_all(self, inputs, bind_input) && (!self->is_fresh || replace_every_input(self)) &&
                   (outputs == Py_None || bind_all(self, outputs, bind_output)) &&
                   interruptible_run(self->session);
    PyObject *results = is_done ? collect_outputs(self, outputs) : NULL;
    end_run(self);
    self->is_busy = false;
    return results;
}

static PyObject *to_dict(PyObject *mapping) {
    if (PyDict_Check(mapping))
        return Py_NewRef(mapping);
    if (!PyObject_HasAttrString(mapping, "keys"))
        return PyErr_Format(PyExc_TypeError, "expected a mapping from names to arrays, found %S",
                            Py_TYPE(mapping));
    return PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, mapping, NULL);
}

static PyObject *session_run(Session *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "run takes the inputs and the outputs");
    PyObject *inputs = to_dict(arguments[0]);
    if (!inputs)
        return NULL;
    PyObject *outputs = arguments[1] == Py_None ? Py_NewRef(Py_None) : to_dict(arguments[1]);
    PyObject *results = outputs && check_idle(self) ? run(self, inputs, outputs) : NULL;
    Py_DECREF(inputs);
    Py_XDECREF(outputs);
    return results;
}

static PyObject *session_carry(Session *self, PyObject *arguments) {
    const char *output = NULL;
    const char *input = NULL;
    bool is_done = PyArg_ParseTuple(arguments, "ss", &output, &input) && check_idle(self) &&
                   check(rabbet_session_carry(self->session, output, input));
    return is_done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *session_reset(Session *self, PyObject *Py_UNUSED(arguments)) {
    if (!check_idle(self))
        return NULL;
    rabbet_session_reset(self->session);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))session_run, METH_FASTCALL},
    {"carry", (PyCFunction)session_carry, METH_VARARGS},
    {"reset", (PyCFunction)session_reset, METH_NOARGS},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, session_new},
    {Py_tp_dealloc, session_free},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec session_spec = {"rabbet._core.Session", sizeof(Session), .flags = Py_TPFLAGS_DEFAULT,
                            .slots = slots};
