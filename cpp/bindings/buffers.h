// NumPy arrays in and out of the bindings.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "buffer.h"

namespace feedline {

// A contiguous 1-D array that is only read.
template <typename T>
using InputArray = nanobind::ndarray<const T, nanobind::ndim<1>, nanobind::c_contig, nanobind::device::cpu>;

template <typename T>
using OutputArray = nanobind::ndarray<nanobind::numpy, T, nanobind::ndim<1>>;

// Hands a buffer over as a writable 1-D array, and takes it back when the last view dies. Needs the GIL.
template <typename T = uint8_t>
OutputArray<T> to_array(Buffer&& buffer) {
  if (!buffer.data()) buffer.room(sizeof(T));
  auto* held = new Buffer(std::move(buffer));
  nanobind::capsule owner(held, [](void* pointer) noexcept { delete static_cast<Buffer*>(pointer); });
  return OutputArray<T>(held->data(), {held->size() / sizeof(T)}, owner);
}

}  // namespace feedline
