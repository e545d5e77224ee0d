#include "framing.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "bindings/buffers.h"
#include "gather.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;

namespace {

template <typename T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Numbers = Vector<const int64_t>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void require(bool holds) {
  if (!holds) throw std::invalid_argument("the arguments do not fit each other");
}

std::optional<uint64_t> stated_length(nb::handle data) {
  const Bytes bytes(data);
  return framing::stated_length(bytes.data(), bytes.size());
}

size_t find_header(nb::handle data) {
  const Bytes bytes(data);
  nb::gil_scoped_release released;
  return framing::find_header(bytes.data(), bytes.size());
}

nb::tuple walk(nb::handle data, size_t limit) {
  const Bytes bytes(data);
  framing::Walk found;
  {
    nb::gil_scoped_release released;
    found = framing::walk(bytes.data(), bytes.size(), limit);
  }
  return nb::make_tuple(to_array<int64_t>(std::move(found.starts)), to_array<int64_t>(std::move(found.sizes)),
                        found.end, found.needed);
}

std::vector<int64_t> verify(nb::handle data, const Numbers& starts, const Numbers& sizes) {
  const Bytes bytes(data);
  require(starts.size() == sizes.size());
  nb::gil_scoped_release released;
  return framing::verify(bytes.data(), bytes.size(), starts.data(), sizes.data(), starts.size());
}

void seal(nb::handle data, const Numbers& offsets) {
  const Bytes bytes(data, PyBUF_WRITABLE);
  require(offsets.size() > 0);
  nb::gil_scoped_release released;
  framing::seal(bytes.data(), bytes.size(), offsets.data(), offsets.size() - 1);
}

int read_at(int descriptor, int64_t file_size, int64_t mtime_ns, int64_t offset, nb::handle out,
            size_t threads) {
  const Bytes bytes(out, PyBUF_WRITABLE);
  nb::gil_scoped_release released;
  return files::read_at(descriptor, file_size, mtime_ns, offset, bytes.data(), bytes.size(), threads);
}

}  // namespace

void bind_framing(nb::module_& core) {
  auto module = core.def_submodule("framing", "TFRecord framing, and reading ranges of files.");
  module.attr("CHANGED") = files::kChanged;
  module.def("stated_length", stated_length);
  module.def("find_header", find_header);
  module.def("walk", walk);
  module.def("verify", verify);
  module.def("seal", seal);
  module.def("read_at", read_at);
  module.def("start_writeback", files::start_writeback, WithoutGil());
}
