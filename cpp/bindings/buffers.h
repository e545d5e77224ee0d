// NumPy arrays in and out of the bindings.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "bindings/arrays.h"

namespace feedline {

// A contiguous 1-D array that is only read.
template <typename T>
using InputArray = nanobind::ndarray<const T, nanobind::ndim<1>, nanobind::c_contig, nanobind::device::cpu>;

template <typename T>
using OutputArray = nanobind::object;

// The bytes of anything with the buffer protocol. This costs much less than an ndarray argument.
class Bytes {
 public:
  explicit Bytes(nanobind::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags)) throw nanobind::python_error();
  }
  Bytes(const Bytes&) = delete;
  ~Bytes() { PyBuffer_Release(&view_); }
  uint8_t* data() const { return static_cast<uint8_t*>(view_.buf); }
  size_t size() const { return view_.len; }

 private:
  Py_buffer view_;
};

// `make_array` for a 1-D array of all that the buffer holds.
template <typename T = uint8_t>
OutputArray<T> to_array(Buffer&& buffer) {
  const char* types = std::is_floating_point_v<T> ? "??fd" : std::is_signed_v<T> ? "bhil" : "BHIL";
  const int64_t size = buffer.size() / sizeof(T);
  return make_array(std::move(buffer), std::is_same_v<T, bool> ? '?' : types[__builtin_ctz(sizeof(T))],
                    {size});
}

}  // namespace feedline
