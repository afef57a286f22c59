// Prints one row of agent/collectors/host/python_layouts.inc, from the headers that it is compiled with.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#if PY_MINOR_VERSION >= 11
#define FUNCTION_NAME co_qualname
#else
#define FUNCTION_NAME co_name
#endif

#define AT(type, member) (int)offsetof(type, member)
#define PUBLISHED(member) AT(_PyRuntimeState, debug_offsets.member)

/// The lowest bit that is set in a string's flags.
static int flag_bit(const PyASCIIObject* string) {
  unsigned flags;
  memcpy(&flags, &string->state, sizeof flags);
  return __builtin_ctz(flags);
}
#define BIT(flag) flag_bit(&(PyASCIIObject){.state.flag = 1})

static void print_interpreter(void) {
  printf(" .runtime = {.main = %d", AT(_PyRuntimeState, interpreters.main));
#if PY_MINOR_VERSION < 12
  printf(", .gil = %d", AT(_PyRuntimeState, ceval.gil));
#endif
  printf("},\n");
#if PY_MINOR_VERSION >= 13
  printf(" .published = {.threads = %d, .gil = %d, .gc = %d, .collecting = %d},\n",
         PUBLISHED(interpreter_state.threads_head), PUBLISHED(interpreter_state.ceval_gil),
         PUBLISHED(interpreter_state.gc), PUBLISHED(gc.collecting));
#elif PY_MINOR_VERSION == 12
  printf(" .interpreter = {.threads = %d, .gil = %d, .collecting = %d},\n", AT(PyInterpreterState, threads.head),
         AT(PyInterpreterState, ceval.gil), AT(PyInterpreterState, gc.collecting));
#elif PY_MINOR_VERSION == 11
  printf(" .interpreter = {.threads = %d, .collecting = %d},\n", AT(PyInterpreterState, threads.head),
         AT(PyInterpreterState, gc.collecting));
#else
  printf(" .interpreter = {.threads = %d, .collecting = %d},\n", AT(PyInterpreterState, tstate_head),
         AT(PyInterpreterState, gc.collecting));
#endif
  printf(" .gil = {.holder = %d, .locked = %d, .size = %zu},\n", AT(struct _gil_runtime_state, last_holder),
         AT(struct _gil_runtime_state, locked), sizeof(struct _gil_runtime_state));
}

static void print_thread(void) {
  printf(" .thread = {.next = %d, .pthread = %d", AT(PyThreadState, next), AT(PyThreadState, thread_id));
#if PY_MINOR_VERSION >= 13
  printf(", .frame = %d, .attached = %d", AT(PyThreadState, current_frame), AT(PyThreadState, state));
#elif PY_MINOR_VERSION >= 11
  printf(", .frame = %d, .frame_in_cframe = %d", AT(PyThreadState, cframe), AT(_PyCFrame, current_frame));
#else
  printf(", .frame = %d", AT(PyThreadState, frame));
#endif
  printf("},\n");
}

static void print_frame(void) {
  printf(" .frame = {.caller = %d, .code = %d, .position = %d, .state = %d},\n",
#if PY_MINOR_VERSION >= 13
         AT(_PyInterpreterFrame, previous), AT(_PyInterpreterFrame, f_executable),
         AT(_PyInterpreterFrame, instr_ptr), AT(_PyInterpreterFrame, owner)
#elif PY_MINOR_VERSION >= 11
         AT(_PyInterpreterFrame, previous), AT(_PyInterpreterFrame, f_code), AT(_PyInterpreterFrame, prev_instr),
         AT(_PyInterpreterFrame, owner)
#else
         AT(PyFrameObject, f_back), AT(PyFrameObject, f_code), AT(PyFrameObject, f_lasti), AT(PyFrameObject, f_state)
#endif
  );
}

static void print_objects(void) {
  printf(" .code = {.file = %d, .name = %d, .first_line = %d, .lines = %d", AT(PyCodeObject, co_filename),
         AT(PyCodeObject, FUNCTION_NAME), AT(PyCodeObject, co_firstlineno), AT(PyCodeObject, co_linetable));
#if PY_MINOR_VERSION >= 11
  printf(", .bytecode = %d", AT(PyCodeObject, co_code_adaptive));
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
  printf(", .copies = %d", AT(PyCodeObject, co_tlbc));
#endif
  printf("},\n .object = {.type = %d, .size = %d, .bytes = %d},\n", AT(PyObject, ob_type), AT(PyVarObject, ob_size),
         AT(PyBytesObject, ob_sval));
  printf(" .string = {.flags = %d, .kind_bit = %d, .compact_bit = %d, .ascii_bit = %d, .ascii = %zu, .other = %zu}",
         AT(PyASCIIObject, state), BIT(kind), BIT(compact), BIT(ascii), sizeof(PyASCIIObject),
         sizeof(PyCompactUnicodeObject));
}

int main(void) {
#ifdef Py_GIL_DISABLED
  printf("{.minor = %d, .free_threaded = true,\n", PY_MINOR_VERSION);
#else
  printf("{.minor = %d,\n", PY_MINOR_VERSION);
#endif
  print_interpreter();
  print_thread();
  print_frame();
  print_objects();
  printf("},\n");
}
