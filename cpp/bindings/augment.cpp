#include "augment.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "bindings/image_arrays.h"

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

void count_all_levels(nb::handle given, nb::handle given_counts) {
  const Image pixels(given);
  const View counts(given_counts, PyBUF_C_CONTIGUOUS | kWritable);
  require(counts.holds("lq") && counts.itemsize == sizeof(int64_t) &&
              size_t(counts.len) == pixels.extent.channels * kLevels * sizeof(int64_t),
          "the counts must be 256 int64 for each channel");
  pixels.run([&] { count_levels(pixels.data(), pixels.extent, static_cast<int64_t*>(counts.buf)); });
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

}  // namespace

void bind_augment(nb::module_& core) {
  nb::module_ augment = core.def_submodule("augment");
  augment.def("count_levels", &count_all_levels);
  augment.def("map_levels", &map_all_levels);
  augment.def("smooth", &smooth_image);
  augment.def("filter", &filter_image);
  augment.def("resize_exactly", &resize_image);
  augment.def("warp", &warp_image);
}
