#include <algorithm>

#include "bindings/buffers.h"
#include "crc32c.h"
#include "deflate_blocks.h"

namespace nb = nanobind;
using namespace feedline;

namespace {

// It keeps the GIL, as it is given a few KiB at a time.
size_t find_block(nb::handle given, size_t from, size_t to) {
  const Bytes data(given);
  return deflate::find_block(data.data(), data.size(), from, std::min(to, 8 * data.size()));
}

nb::bytes checksums(nb::handle given, size_t granule) {
  const Bytes data(given);
  if (!granule) throw std::invalid_argument("a granule cannot be empty");
  std::vector<uint32_t> sums;
  {
    const ReleasedFor released(data.size() / 16);
    const Crc32c crc32c = choose_crc32c();
    for (size_t at = 0; at < data.size(); at += granule)
      sums.push_back(crc32c(data.data() + at, std::min(granule, data.size() - at), nullptr));
  }
  return nb::bytes(sums.data(), sums.size() * sizeof(uint32_t));
}

}  // namespace

void bind_compressed(nb::module_& core) {
  auto module = core.def_submodule("compressed", "Indexing compressed files.");
  module.def("find_block", find_block);
  module.def("checksums", checksums);
}
