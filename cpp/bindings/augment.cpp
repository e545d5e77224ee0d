#include "augment.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/image_arrays.h"
#include "changes.h"

namespace nb = nanobind;
using namespace feedline::image;

namespace {

// Below this many bytes, getting the GIL back costs more than the work.
constexpr Py_ssize_t kWorthReleasing = 1 << 14;
constexpr int kWritable = PyBUF_WRITABLE;

struct Image : View {
  explicit Image(nb::handle given, int flags = 0, const char* codes = "B")
      : View(given, flags | PyBUF_C_CONTIGUOUS) {
    require(holds(codes), "the pixels have the wrong type");
    require((ndim == 2 || ndim == 3) && len, "an image has two or three axes, and at least one pixel");
    extent = {size_t(shape[0]), size_t(shape[1]), ndim == 3 ? size_t(shape[2]) : 1};
  }

  void require_like(const Image& other) const {
    require(len == other.len && itemsize == other.itemsize, "the output has the wrong size or type");
  }

  template <typename Work>
  void run(Work work) const {
    std::optional<nb::gil_scoped_release> released;
    if (len >= kWorthReleasing) released.emplace();
    work();
  }

  template <typename T = uint8_t>
  T* data() const {
    return static_cast<T*>(buf);
  }

  Extent extent;
};

void stretch_image(nb::handle given, double cutoff, const std::vector<uint8_t>& ignored,
                   nb::handle given_out) {
  const Image pixels(given), out(given_out, kWritable);
  out.require_like(pixels);
  require(cutoff >= 0 && cutoff <= 100, "the cutoff is a percentage");
  pixels.run([&] { stretch(pixels.data(), pixels.extent, cutoff, ignored, out.data()); });
}

void map_all_levels(nb::handle given, nb::handle given_tables, nb::handle given_out) {
  const Image pixels(given), tables(given_tables), out(given_out, kWritable);
  out.require_like(pixels);
  require(size_t(tables.len) == pixels.extent.channels * kLevels,
          "there must be 256 values for each channel");
  pixels.run([&] { map_levels(pixels.data(), pixels.extent, tables.data(), out.data()); });
}

void smooth_image(nb::handle given, float share, nb::handle given_out) {
  const Image pixels(given), out(given_out, kWritable);
  out.require_like(pixels);
  pixels.run([&] { smooth(pixels.data(), pixels.extent, share, out.data()); });
}

void filter_image(nb::handle given, const std::vector<float>& down, const std::vector<float>& across,
                  nb::handle given_out) {
  const Image pixels(given, 0, "Bf"), out(given_out, kWritable, "Bf");
  out.require_like(pixels);
  require(down.size() % 2 && across.size() % 2, "the numbers of weights must be odd");
  pixels.run([&] {
    if (pixels.holds("f"))
      return filter(pixels.data<float>(), pixels.extent, down, across, out.data<float>());
    filter(pixels.data(), pixels.extent, down, across, out.data());
  });
}

void resize_image(nb::handle given, bool bicubic, nb::handle given_out) {
  const Image pixels(given), out(given_out, kWritable);
  require(pixels.extent.channels == out.extent.channels, "the image and the output differ in channels");
  pixels.run([&] { resize_exactly(pixels.data(), pixels.extent, bicubic, out.extent, out.data()); });
}

void warp_image(nb::handle given, const Matrix& back, int blending, const nb::bytes& fill,
                nb::handle given_out) {
  const Image pixels(given), out(given_out, kWritable);
  require(pixels.extent.channels == out.extent.channels && fill.size() == out.extent.channels,
          "the image, the fill and the output differ in channels");
  require(blending >= 0 && blending <= int(Blending::kBicubic), "no such blending");
  const auto* color = reinterpret_cast<const uint8_t*>(fill.c_str());
  out.run(
      [&] { warp(pixels.data(), pixels.extent, back, Blending(blending), color, out.extent, out.data()); });
}

void change_images(nb::handle given, nb::handle given_changes, int blending, const nb::bytes& fill,
                   nb::handle given_out) {
  constexpr size_t kNumbers = 1 + std::tuple_size_v<Matrix>;
  const Arrays images(given, PyBUF_C_CONTIGUOUS), out(given_out, PyBUF_C_CONTIGUOUS | kWritable);
  require(images.size() == out.size(), "there must be an output for each image");
  const Numbers<double> numbers(given_changes, images.size(), 0);
  require(numbers.width % kNumbers == 0, "a change is seven numbers");
  require(blending >= 0 && blending <= int(Blending::kBicubic), "no such blending");
  const auto* color = reinterpret_cast<const uint8_t*>(fill.c_str());
  const size_t channels = fill.size();
  const nb::gil_scoped_release released;
  std::vector<Change> changes(numbers.width / kNumbers);
  std::vector<uint8_t> spare;
  for (size_t i = 0; i < images.size(); ++i) {
    const Target from = images.target(i), to = out.target(i);
    require(!from.floats && !to.floats && from.size && from.size == to.size,
            "both must be uint8 pixels of one size");
    require(images.channels(i) == channels, "the image and the fill differ in channels");
    const double* next = numbers[i];
    for (Change& change : changes) {
      require(*next >= 0 && *next <= int(Kind::kEqualizeFully), "no such change");
      change.kind = Kind(int(*next));
      std::copy(next + 1, next + kNumbers, change.values.begin());
      next += kNumbers;
    }
    const Region size = images.source(i).region;
    apply_changes(static_cast<const uint8_t*>(from.data), {size.height, size.width, channels}, changes,
                  Blending(blending), color, spare, static_cast<uint8_t*>(to.data));
  }
}

void blend_images(nb::handle given, const std::vector<size_t>& partners, float share, bool rounds,
                  nb::handle given_out) {
  const Image images(given, 0, "Bf"), out(given_out, kWritable, "Bf");
  out.require_like(images);
  const size_t count = images.extent.height, size = images.extent.width * images.extent.channels;
  require(partners.size() == count && *std::max_element(partners.begin(), partners.end()) < count,
          "each image needs a partner among the others");
  require(share >= 0 && share <= 1, "the share is from 0 to 1");
  const auto blend_all = [&](auto* from, auto* to) {
    for (size_t i = 0; i < count; ++i)
      blend(from + i * size, from + partners[i] * size, size, share, rounds ? 0.5f : 0, to + i * size);
  };
  images.run([&] {
    images.holds("f") ? blend_all(images.data<float>(), out.data<float>())
                      : blend_all(images.data(), out.data());
  });
}

}  // namespace

void bind_augment(nb::module_& core) {
  nb::module_ augment = core.def_submodule("augment");
  augment.def("stretch", &stretch_image);
  augment.def("map_levels", &map_all_levels);
  augment.def("smooth", &smooth_image);
  augment.def("filter", &filter_image);
  augment.def("resize_exactly", &resize_image);
  augment.def("warp", &warp_image);
  augment.def("change", &change_images);
  augment.def("blend", &blend_images);
}
