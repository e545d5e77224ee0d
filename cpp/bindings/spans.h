// Byte ranges in and out of the decoders' bindings.
#pragma once

#include <stdexcept>
#include <vector>

#include "bindings/buffers.h"
#include "example_wire.h"

namespace feedline {

inline std::vector<Span> payloads_in(Span data, const int64_t* starts, size_t count, const int64_t* sizes,
                                     size_t size_count) {
  if (count != size_count) throw std::invalid_argument("starts and sizes differ in length");
  std::vector<Span> payloads(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t start = starts[i], size = sizes[i];
    if (start > data.size || size > data.size - start)
      throw std::invalid_argument("a payload is outside the data");
    payloads[i] = {data.data + start, size};
  }
  return payloads;
}

inline std::vector<Span> payloads_in(const InputArray<uint8_t>& data, const InputArray<int64_t>& starts,
                                     const InputArray<int64_t>& sizes) {
  return payloads_in({data.data(), data.size()}, starts.data(), starts.size(), sizes.data(), sizes.size());
}

// The arrays that say where some payloads lie.
struct Payloads {
  Payloads(nanobind::handle data, nanobind::handle starts, nanobind::handle sizes)
      : data(data, 'B'), starts(starts, 'l'), sizes(sizes, 'l') {}

  // It does not need the GIL.
  std::vector<Span> spans() const {
    return payloads_in(data.bytes, starts.as<int64_t>(), starts.bytes.size / 8, sizes.as<int64_t>(),
                       sizes.bytes.size / 8);
  }

  Contents data, starts, sizes;
};

}  // namespace feedline
