// Ctrl-C during a run. Python's handler only sets a flag, which nothing reads until the run returns. So for
// the length of a run on the main thread, SIGINT cancels the session; afterwards it is raised again for
// the handler that was there before.
#include "extension.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

static unsigned long main_thread;
static struct sigaction former_action;
static _Atomic(rabbet_session *) watched;
static atomic_bool was_interrupted;
static atomic_int running_handlers;

static void handle_interrupt(int Py_UNUSED(number)) {
    atomic_fetch_add(&running_handlers, 1);
    atomic_store(&was_interrupted, true);
    rabbet_session *session = atomic_load(&watched);
    if (session)
        rabbet_session_cancel(session); // NOLINT(bugprone-signal-handler): its contract allows this
    atomic_fetch_sub(&running_handlers, 1);
}

static void begin_watching(rabbet_session *session) {
    atomic_store(&watched, session);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = handle_interrupt}, &former_action);
}

// The handler may be running on another thread, and must be done with the session before that can be freed.
static void end_watching(void) {
    sigaction(SIGINT, &former_action, NULL);
    atomic_store(&watched, NULL);
    while (atomic_load(&running_handlers) > 0)
        sched_yield();
}

// The thread that forked is the child's main thread, and no run goes on there.
static void start_child(void) {
    main_thread = PyThread_get_thread_ident();
    atomic_store(&running_handlers, 0);
    atomic_store(&was_interrupted, false);
    if (atomic_load(&watched))
        end_watching();
}

bool interrupt_initialize(void) {
    PyObject *threading = PyImport_ImportModule("threading");
    PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    PyObject *identity = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    main_thread = identity ? PyLong_AsUnsignedLong(identity) : 0;
    Py_XDECREF(identity);
    Py_XDECREF(thread);
    Py_XDECREF(threading);
    pthread_atfork(NULL, NULL, start_child);
    return !PyErr_Occurred();
}

static rabbet_error *run_once(rabbet_session *session) {
    bool watches = PyThread_get_thread_ident() == main_thread && !atomic_load(&watched);
    PyThreadState *thread = PyEval_SaveThread();
    if (watches)
        begin_watching(session);
    rabbet_error *error = rabbet_session_run(session);
    if (watches)
        end_watching();
    PyEval_RestoreThread(thread);
    if (watches && atomic_exchange(&was_interrupted, false))
        (void)raise(SIGINT);
    return error;
}

// A program may have a handler that raises nothing. Its run then starts over, from the same state.
bool interruptible_run(rabbet_session *session) {
    for (;;) {
        rabbet_error *error = run_once(session);
        if (!error || rabbet_error_status(error) != RABBET_CANCELLED)
            return check(error);
        rabbet_error_free(error);
        if (PyErr_Occurred() || PyErr_CheckSignals() < 0)
            return false;
    }
}
