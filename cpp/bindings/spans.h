// Byte ranges in and out of the decoders' bindings.
#pragma once

#include <stdexcept>
#include <vector>

#include "bindings/buffers.h"
#include "example_wire.h"

namespace feedline {

inline std::vector<Span> payloads_in(const InputArray<uint8_t>& data, const InputArray<int64_t>& starts,
                                     const InputArray<int64_t>& sizes) {
  if (starts.size() != sizes.size()) throw std::invalid_argument("starts and sizes differ in length");
  std::vector<Span> payloads(starts.size());
  for (size_t i = 0; i < payloads.size(); ++i) {
    const size_t start = starts.data()[i], size = sizes.data()[i];
    if (start > data.size() || size > data.size() - start)
      throw std::invalid_argument("a payload is outside the data");
    payloads[i] = {data.data() + start, size};
  }
  return payloads;
}

inline nanobind::list bytes_list(const Span* values, size_t count) {
  nanobind::list list;
  for (size_t i = 0; i < count; ++i) {
    // nanobind::bytes would abort on running out of memory.
    PyObject* value = PyBytes_FromStringAndSize(values[i].text().data(), values[i].size);
    if (!value) throw nanobind::python_error();
    list.append(nanobind::steal(value));
  }
  return list;
}

}  // namespace feedline
