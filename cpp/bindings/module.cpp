#include <nanobind/nanobind.h>

#include "bindings/buffers.h"
#include "cpu.h"

namespace nb = nanobind;

// Each adds a submodule.
void bind_csv(nb::module_& core);
void bind_example(nb::module_& core);
void bind_framing(nb::module_& core);
void bind_image(nb::module_& core);
void bind_mindrecord_decode(nb::module_& core);
void bind_mindrecord_encode(nb::module_& core);

NB_MODULE(_core, core) {
  // Daemon threads may still hold our objects when the interpreter exits.
  nb::set_leak_warnings(false);
  core.def("empty", [](size_t nbytes) { return feedline::to_array(feedline::Buffer(nbytes)); });
  core.def("force_portable", &feedline::force_portable);
  core.def("use_vector_paths", &feedline::use_vector_paths);
  bind_csv(core);
  bind_example(core);
  bind_framing(core);
  bind_image(core);
  bind_mindrecord_decode(core);
  bind_mindrecord_encode(core);
}
