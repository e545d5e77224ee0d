// The images of a block, and arguments with a line for each image, in and out of the image bindings.
//
// These use the buffer protocol, which costs far less for each array than nanobind's ndarray. Making and
// destroying them needs the GIL, and reading them does not.
#pragma once

#include <nanobind/nanobind.h>

#include <deque>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "render.h"

namespace feedline::image {

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

struct View : Py_buffer {
  View(nanobind::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), this, flags | PyBUF_STRIDES | PyBUF_FORMAT))
      throw nanobind::python_error();
  }
  View(const View&) = delete;
  ~View() { PyBuffer_Release(this); }

  // The codes are those of `struct`. NumPy puts a sign before them if the array is unaligned or swapped.
  bool holds(std::string_view codes) const {
    return format[0] && !format[1] && codes.find(format[0]) != codes.npos;
  }
  const uint8_t* bytes() const { return static_cast<const uint8_t*>(buf); }
};

// A list or tuple, or an array of one axis, is the line of every image. An array of two has a line for each.
template <typename T>
class Numbers {
 public:
  Numbers(nanobind::handle given, size_t images, size_t least_width) {
    if (PyTuple_Check(given.ptr()) || PyList_Check(given.ptr())) {
      for (nanobind::handle value : given) own_.push_back(converted(value));
      data_ = own_.data(), width = own_.size();
    } else {
      const View& view = view_.emplace(given, PyBUF_C_CONTIGUOUS);
      require(view.holds(std::is_same_v<T, double> ? "d" : "lq") && view.itemsize == sizeof(T),
              "an argument has the wrong type");
      require(view.ndim == 1 || (view.ndim == 2 && size_t(view.shape[0]) == images),
              "an argument needs one line, or one for each image");
      data_ = static_cast<const T*>(view.buf), width = view.shape[view.ndim - 1], varies = view.ndim == 2;
    }
    require(width >= least_width, "an argument has too few numbers");
  }

  const T* operator[](size_t image) const { return data_ + (varies ? image * width : 0); }

  size_t width;
  bool varies = false;

 private:
  static T converted(nanobind::handle value) {
    T number;
    require(nanobind::try_cast(value, number), "an argument is out of range");
    return number;
  }

  std::optional<View> view_;
  std::vector<T> own_;
  const T* data_;
};

// A list of H x W or H x W x C arrays, or one array with an axis of images before those. Rows are contiguous.
class Arrays {
 public:
  Arrays(nanobind::handle given, int flags) : stacked_(!PyList_Check(given.ptr())) {
    if (stacked_)
      views_.emplace_back(given, flags);
    else
      for (nanobind::handle each : given) views_.emplace_back(each, flags);
    for (const View& view : views_) {
      require(view.holds("Bf"), "pixels must be uint8 or float32");
      require(view.format[0] == views_[0].format[0], "the images differ in type");
      require(view.ndim - stacked_ == 2 || view.ndim - stacked_ == 3, "an image has two or three axes");
      Py_ssize_t expected = view.itemsize;
      for (int axis = view.ndim - 1; axis > stacked_; expected *= view.shape[axis--])
        require(view.shape[axis] == 1 || view.strides[axis] == expected,
                "each row of pixels must be contiguous");
    }
  }

  size_t size() const { return stacked_ ? views_[0].shape[0] : views_.size(); }

  size_t channels(size_t image) const {
    const View& view = of(image);
    return view.ndim - stacked_ == 3 ? view.shape[view.ndim - 1] : 1;
  }

  bool alike(size_t one, size_t other) const {
    return of(one).ndim == of(other).ndim && channels(one) == channels(other);
  }

  Source source(size_t image) const {
    const View& view = of(image);
    const Region region{0, 0, size_t(view.shape[stacked_]), size_t(view.shape[stacked_ + 1])};
    const bool floats = view.itemsize > 1;
    return {view.bytes() + (stacked_ ? ptrdiff_t(image) * view.strides[0] : 0), floats, region,
            view.strides[stacked_] / (floats ? 4 : 1)};
  }

  // Only for contiguous arrays.
  Target target(size_t image) const {
    const auto [data, floats, region, stride] = source(image);
    return {const_cast<void*>(data), floats, region.height * region.width * channels(image)};
  }

 private:
  const View& of(size_t image) const { return views_[stacked_ ? 0 : image]; }

  const int stacked_;
  std::deque<View> views_;
};

// A list of bytes, or a tuple of a uint8 array and an int64 array with each file's start and size in it.
class Files {
 public:
  explicit Files(nanobind::handle given) {
    if (PyList_Check(given.ptr())) {
      for (nanobind::handle each : given) {
        const View& view = views_.emplace_back(each, PyBUF_C_CONTIGUOUS);
        files.emplace_back(view.bytes(), view.len);
      }
      return;
    }
    const View& data = views_.emplace_back(given[0], PyBUF_C_CONTIGUOUS);
    const nanobind::object lines = given[1];
    const size_t count = nanobind::len(lines), total = data.len;
    const Numbers<int64_t> spans(lines, count, 2);
    for (size_t i = 0; i < count; ++i) {
      const size_t start = spans[i][0], size = spans[i][1];
      require(start <= total && size <= total - start, "a file is outside the data");
      files.emplace_back(data.bytes() + start, size);
    }
  }

  std::vector<std::pair<const uint8_t*, size_t>> files;

 private:
  std::deque<View> views_;
};

}  // namespace feedline::image
