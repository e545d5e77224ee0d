#include "padding.h"

#include <nanobind/nanobind.h>

#include <stdexcept>

#include "best_fit.h"
#include "bindings/buffers.h"

namespace nb = nanobind;
using namespace feedline;

namespace {

using Numbers = InputArray<int64_t>;

void pad(nb::handle values, size_t entry_size, const Numbers& starts, const Numbers& lengths,
         const Numbers& slots, nb::handle fills, size_t value_size, nb::handle out) {
  const Bytes data(values), fill(fills), target(out, PyBUF_WRITABLE);
  if (lengths.size() != starts.size() || slots.size() != starts.size() || !value_size)
    throw std::invalid_argument("the arguments do not fit each other");
  nb::gil_scoped_release released;
  padding::pad(data.data(), data.size(), entry_size,
               {starts.data(), lengths.data(), slots.data(), starts.size()},
               {fill.data(), fill.size() / value_size, value_size}, target.data(), target.size());
}

OutputArray<int64_t> place(const Numbers& lengths, int64_t slot, int64_t width) {
  Buffer starts(lengths.size() * sizeof(int64_t));
  {
    nb::gil_scoped_release released;
    padding::place(lengths.data(), lengths.size(), slot, width, starts.as<int64_t>());
  }
  return to_array<int64_t>(std::move(starts));
}

OutputArray<int64_t> place_best_fit(const Numbers& lengths, int64_t width) {
  Buffer starts(lengths.size() * sizeof(int64_t));
  {
    nb::gil_scoped_release released;
    best_fit::place(lengths.data(), lengths.size(), width, starts.as<int64_t>());
  }
  return to_array<int64_t>(std::move(starts));
}

}  // namespace

void bind_padding(nb::module_& core) {
  auto module = core.def_submodule("padding");
  module.def("pad", pad);
  module.def("place", place);
  module.def("best_fit", place_best_fit);
}
