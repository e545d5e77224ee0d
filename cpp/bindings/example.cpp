#include <nanobind/nanobind.h>

void bind_example(nanobind::module_& core) { core.def_submodule("example"); }
