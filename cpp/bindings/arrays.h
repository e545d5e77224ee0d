// NumPy arrays through NumPy's own C API, which takes a tenth of the time that nanobind's do. It counts where
// a block has many columns. All of these need the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

#include "buffer.h"
#include "text.h"

namespace feedline {

void import_numpy();

// Hands a buffer over as a writable array, and takes it back when the last view dies. `type` is NumPy's
// character for the dtype.
nanobind::object make_array(Buffer&& buffer, char type, const int64_t* shape, size_t axes);

inline nanobind::object make_array(Buffer&& buffer, char type, std::initializer_list<int64_t> shape) {
  return make_array(std::move(buffer), type, shape.begin(), shape.size());
}

// A 1-D array of objects, whose `slots` are null until the caller gives each a reference.
nanobind::object make_object_array(size_t size, PyObject**& slots);

// A 1-D object array of bytes, or of str.
nanobind::object make_objects(const Span* values, size_t count, bool is_str = false);

// `rows[index] = value`, if both are contiguous numbers of one type and the shapes agree; otherwise false.
// For the small rows that a user's function gives, NumPy's checks cost more than the copy.
bool set_row(nanobind::handle rows, size_t index, nanobind::handle value);

// The values of an array of any shape, end to end. It is a copy only if the array is not contiguous.
struct Contents {
  Contents(nanobind::handle array, char type);

  template <typename T>
  const T* as() const {
    return reinterpret_cast<const T*>(bytes.data);
  }

  Source source() const { return {bytes, pinned_}; }

  nanobind::object owner;
  Span bytes;

 private:
  size_t pinned_;
};

// The `data` of a Text, given the array that was its Source.
nanobind::object data_of(PackedText& packed, nanobind::handle source);

// (data, spans)
nanobind::tuple as_tuple(PackedText&& packed, nanobind::handle source = {});

// The two arrays of a Text.
struct TextArrays {
  TextArrays(nanobind::handle data, nanobind::handle spans) : data(data, 'B'), spans(spans, 'l') {}

  TextView view() const { return {data.bytes, spans.as<Extent>(), spans.bytes.size / sizeof(Extent)}; }

  Contents data, spans;
};

// Taking the GIL back may mean a wait, which less work than this does not pay for.
constexpr size_t kLeastReleased = 64 << 10;

class ReleasedFor {
 public:
  explicit ReleasedFor(size_t bytes) {
    if (bytes >= kLeastReleased) released_.emplace();
  }
  explicit ReleasedFor(const TextView& text) : ReleasedFor(text.total_size() + text.count * sizeof(Extent)) {}

 private:
  std::optional<nanobind::gil_scoped_release> released_;
};

}  // namespace feedline
