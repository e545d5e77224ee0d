#include "float_images.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>

#include <algorithm>

#include "bindings/buffers.h"
#include "bindings/image_arrays.h"

namespace nb = nanobind;
using namespace feedline::image;

namespace {

struct Floats {
  float* data;
  size_t count, channels;
};

Floats floats_of(const Arrays& arrays, size_t image) {
  const auto [data, floats, size] = arrays.target(image);
  require(floats && size, "an image needs some pixels of float32");
  return {static_cast<float*>(data), size / arrays.channels(image), arrays.channels(image)};
}

size_t rough_bytes(const Arrays& arrays) {
  return arrays.size() ? arrays.size() * arrays.target(0).size * sizeof(float) : 0;
}

// `change` gets each image, its line of `numbers` and where its result goes.
template <typename Change>
void change_each(nb::handle given, nb::handle given_numbers, nb::handle given_out, Change change) {
  const Arrays pixels(given, PyBUF_C_CONTIGUOUS), out(given_out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  const Numbers<double> numbers(given_numbers, pixels.size(), 1);
  require(pixels.size() == out.size(), "the output has the wrong number of images");
  const feedline::ReleasedFor released(rough_bytes(pixels));
  for (size_t i = 0; i < pixels.size(); ++i) {
    const Floats from = floats_of(pixels, i), to = floats_of(out, i);
    require(from.count == to.count, "the output has the wrong size");
    change(from, numbers[i], numbers.width, to);
  }
}

template <auto kChange>
void change_colors(nb::handle pixels, nb::handle amounts, nb::handle out) {
  change_each(pixels, amounts, out, [](Floats from, const double* amount, size_t, Floats to) {
    require(from.channels == 3 && to.channels == 3, "an image needs 3 channels");
    kChange(from.data, from.count, *amount, to.data);
  });
}

template <auto kConvert>
void convert_colors(nb::handle given, nb::handle given_out) {
  const View pixels(given, PyBUF_C_CONTIGUOUS), out(given_out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  require(pixels.holds("f") && out.holds("f") && pixels.len == out.len && pixels.len % 12 == 0,
          "both must be float32 pixels of 3 channels, and of one size");
  const feedline::ReleasedFor released(out.len);
  kConvert(static_cast<const float*>(pixels.buf), pixels.len / 12, static_cast<float*>(out.buf));
}

void sample_one(nb::handle given, nb::handle given_down, nb::handle given_across, float outside,
                nb::handle given_out) {
  const View pixels(given, PyBUF_C_CONTIGUOUS), down(given_down, PyBUF_C_CONTIGUOUS),
      across(given_across, PyBUF_C_CONTIGUOUS), out(given_out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  require(pixels.holds("Bf") && pixels.ndim == 3 && pixels.len,
          "an image needs some pixels of uint8 or float32");
  require(out.holds("f") && out.ndim == 3 && out.shape[2] == pixels.shape[2],
          "the output has the wrong type or channels");
  const auto positions = [&](const View& view, int axis) {
    require(view.holds("f") && view.ndim == 1 && view.shape[0] == out.shape[axis],
            "each row and column needs a position, in float32");
    return Positions{static_cast<const float*>(view.buf), size_t(view.shape[0]), size_t(pixels.shape[axis])};
  };
  const Positions rows = positions(down, 0), columns = positions(across, 1);
  const auto run = [&](auto* from) {
    sample(from, pixels.shape[2], rows, columns, outside, static_cast<float*>(out.buf));
  };
  const feedline::ReleasedFor released(out.len);
  pixels.holds("B") ? run(pixels.bytes()) : run(static_cast<const float*>(pixels.buf));
}

void mix_all(nb::handle pixels, nb::handle weights, nb::handle out) {
  change_each(pixels, weights, out, [](Floats from, const double* line, size_t width, Floats to) {
    require(width == from.channels * to.channels, "the weights do not match the channels");
    mix_channels(from.data, from.count, from.channels, line, to.channels, to.data);
  });
}

auto all_means(nb::handle given, nb::handle given_centres) {
  const Arrays pixels(given, PyBUF_C_CONTIGUOUS);
  std::optional<Numbers<double>> centres;
  if (!given_centres.is_none()) centres.emplace(given_centres, pixels.size(), 1);
  const size_t channels = pixels.size() ? pixels.channels(0) : 0;
  feedline::Buffer means(pixels.size() * channels * sizeof(double));
  {
    const feedline::ReleasedFor released(rough_bytes(pixels));
    for (size_t i = 0; i < pixels.size(); ++i) {
      const Floats image = floats_of(pixels, i);
      require(image.channels == channels, "the images differ in their channels");
      const float centre = centres ? *(*centres)[i] : 0;
      channel_means(image.data, image.count, channels, centres ? &centre : nullptr,
                    means.as<double>() + i * channels);
    }
  }
  return feedline::to_array<double>(std::move(means));
}

void copy_all(nb::handle given, nb::handle given_out) {
  const View from(given, 0), to(given_out, PyBUF_WRITABLE);
  require(from.ndim == 4 && to.ndim == 4 && std::equal(from.shape, from.shape + 4, to.shape),
          "the arrays need four axes and one shape");
  require(from.holds("Bf") && to.holds(from.format), "the pixels must both be uint8 or float32");
  for (const View* view : {&from, &to})
    require(view->shape[3] < 2 || view->strides[3] == view->itemsize, "each pixel must be contiguous");
  if (!from.len) return;
  const feedline::ReleasedFor released(from.len);
  for (ptrdiff_t i = 0; i < from.shape[0]; ++i)
    copy_pixels(static_cast<const char*>(from.buf) + i * from.strides[0], {from.strides[1], from.strides[2]},
                static_cast<char*>(to.buf) + i * to.strides[0], {to.strides[1], to.strides[2]}, from.shape[1],
                from.shape[2], from.shape[3] * from.itemsize);
}

// The stride, the dilation and the zeros in front.
using Steps = std::array<uint16_t, 3>;

void correlate_all(nb::handle given, nb::handle given_filters, Steps down, Steps across,
                   nb::handle given_out) {
  const View pixels(given, PyBUF_C_CONTIGUOUS), filters(given_filters, PyBUF_C_CONTIGUOUS),
      out(given_out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  for (const View* view : {&pixels, &filters, &out})
    require(view->holds("fd") && view->itemsize == pixels.itemsize && view->ndim == 4 && view->len &&
                view->shape[3] == pixels.shape[3],
            "the arrays need four axes, one type of float and the same channels");
  const size_t count = pixels.shape[0], channels = pixels.shape[3], kinds = filters.shape[0];
  require(size_t(out.shape[0]) == count && count % kinds == 0, "there is a wrong number of images");
  const auto sweep = [&](int axis, Steps steps) {
    require(steps[0] && steps[1], "strides and dilations are at least 1");
    return Sweep{size_t(pixels.shape[axis]), size_t(filters.shape[axis]), steps[0], steps[1], steps[2],
                 size_t(out.shape[axis])};
  };
  const Sweep rows = sweep(1, down), columns = sweep(2, across);
  const auto run = [&](auto* to) {
    using T = std::remove_pointer_t<decltype(to)>;
    const auto part = [](const View& view, size_t i) { return i * (view.len / view.shape[0] / sizeof(T)); };
    for (size_t i = 0; i < count; ++i)
      correlate(static_cast<const T*>(pixels.buf) + part(pixels, i), channels,
                static_cast<const T*>(filters.buf) + part(filters, i / (count / kinds)), rows, columns,
                to + part(out, i));
  };
  const feedline::ReleasedFor released(out.len);
  pixels.holds("f") ? run(static_cast<float*>(out.buf)) : run(static_cast<double*>(out.buf));
}

}  // namespace

void bind_float_images(nb::module_& core) {
  nb::module_ module = core.def_submodule("float_images");
  module.def("turn_hue", &change_colors<turn_hue>);
  module.def("scale_saturation", &change_colors<scale_saturation>);
  module.def("rgb_to_hsv", &convert_colors<rgb_to_hsv>);
  module.def("hsv_to_rgb", &convert_colors<hsv_to_rgb>);
  module.def("sample", &sample_one);
  module.def("mix_channels", &mix_all);
  module.def("channel_means", &all_means, nb::arg(), nb::arg().none());
  module.def("copy_pixels", &copy_all);
  module.def("correlate", &correlate_all);
}
