#include "tar.h"

#include <cstring>

#include "bindings/buffers.h"
#include "bindings/spans.h"

namespace nb = nanobind;
using namespace feedline;

namespace {

std::string_view text_of(const void* data, size_t size) { return {static_cast<const char*>(data), size}; }

template <typename T, typename Values>
nb::object copied(const Values& values) {
  Buffer buffer(values.size() * sizeof(T));
  if (!values.empty()) std::memcpy(buffer.data(), values.data(), values.size() * sizeof(T));
  return to_array<T>(std::move(buffer));
}

size_t find_header(nb::handle given) {
  const Bytes data(given);
  nb::gil_scoped_release released;
  return tar::find_header(text_of(data.data(), data.size()));
}

nb::tuple walk(tar::Walker& walker, nb::handle given, size_t limit) {
  const Bytes data(given);
  std::vector<int64_t> bounds;
  // A copy, so that nothing which Python can see changes without the GIL.
  tar::Walker own = walker;
  tar::Status status;
  {
    nb::gil_scoped_release released;
    status = own.walk(text_of(data.data(), data.size()), limit, bounds);
  }
  walker = std::move(own);
  return nb::make_tuple(copied<int64_t>(bounds), static_cast<int>(status));
}

nb::tuple list_members(InputArray<uint8_t> data, InputArray<int64_t> starts, InputArray<int64_t> sizes) {
  tar::Members found;
  {
    nb::gil_scoped_release released;
    std::vector<std::string_view> samples;
    for (const Span& span : payloads_in(data, starts, sizes))
      samples.push_back(text_of(span.data, span.size));
    found = tar::list_members(text_of(data.data(), data.size()), samples);
  }
  nb::list suffixes;
  for (const std::string& suffix : found.suffixes) suffixes.append(nb::bytes(suffix.data(), suffix.size()));
  return nb::make_tuple(copied<int64_t>(found.table), suffixes, copied<uint8_t>(found.keys),
                        copied<int64_t>(found.key_sizes), found.misplaced);
}

}  // namespace

void bind_tar(nb::module_& core) {
  auto module = core.def_submodule("tar", "The samples of tar archives.");
  module.attr("BLOCK") = tar::kBlock;
  module.attr("LONGEST_HEADERS") = tar::kLongestHeaders;
  module.attr("NEEDS_MORE") = static_cast<int>(tar::kNeedsMore);
  module.attr("ZERO_BLOCK") = static_cast<int>(tar::kZeroBlock);
  module.attr("BAD_HEADER") = static_cast<int>(tar::kBadHeader);
  module.def("find_header", find_header);
  module.def("list_members", list_members);
  nb::class_<tar::Walker>(module, "Walker")
      .def("__init__",
           [](tar::Walker* self, uint64_t position) { (new (self) tar::Walker)->position = position; })
      .def_ro("position", &tar::Walker::position)
      .def_ro("needed", &tar::Walker::needed)
      .def_ro("start", &tar::Walker::start)
      .def_ro("stop", &tar::Walker::stop)
      .def_prop_ro("key", [](const tar::Walker& self) { return nb::bytes(self.key.data(), self.key.size()); })
      .def("walk", walk);
}
