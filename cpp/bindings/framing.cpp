#include <nanobind/nanobind.h>

void bind_framing(nanobind::module_& core) { core.def_submodule("framing"); }
