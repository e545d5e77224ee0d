#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <stdexcept>

#include "jpeg_region.h"
#include "resample.h"

namespace nb = nanobind;
using namespace feedline::image;

namespace {

using AxisTuple = std::array<int64_t, 5>;
using SamplingTuple = std::tuple<std::string_view, std::string_view, bool>;
using Pixels = nb::ndarray<nb::ro, nb::ndim<3>, nb::device::cpu>;
using Room = nb::ndarray<nb::c_contig, nb::device::cpu>;

// Below this many values, getting the GIL back costs more than the work.
constexpr size_t kWorthReleasing = 1 << 14;

template <typename Enum>
Enum named(std::string_view name, std::initializer_list<std::string_view> names) {
  for (const auto& each : names)
    if (each == name) return Enum(&each - names.begin());
  throw std::invalid_argument("no such filter or grid");
}

Weights weights_of(const AxisTuple& axis, const SamplingTuple& sampling) {
  const auto [filter, grid, antialias] = sampling;
  return Weights({axis[0], axis[1], axis[2], axis[3], axis[4]},
                 {named<Filter>(filter, {"nearest", "bilinear", "bicubic", "sharp_bicubic", "area",
                                         "lanczos3", "lanczos5", "gaussian", "mitchellcubic"}),
                  named<Grid>(grid, {"half_pixel", "origin", "corners"}), antialias});
}

bool is_float(nb::dlpack::dtype type) {
  if (type != nb::dtype<float>() && type != nb::dtype<uint8_t>())
    throw std::invalid_argument("pixels must be uint8 or float32");
  return type == nb::dtype<float>();
}

void render(const Pixels& pixels, const AxisTuple& rows, const AxisTuple& columns,
            const SamplingTuple& sampling, bool rounded,
            const std::vector<std::pair<char, std::vector<float>>>& arithmetic, bool channels_first,
            const Room& out) {
  const size_t height = pixels.shape(0), width = pixels.shape(1), channels = pixels.shape(2);
  if ((channels > 1 && pixels.stride(2) != 1) || (width > 1 && pixels.stride(1) != int64_t(channels)))
    throw std::invalid_argument("each row of pixels must be contiguous");
  const Source source{pixels.data(), is_float(pixels.dtype()), height, width, channels, pixels.stride(0)};
  const Target target{out.data(), is_float(out.dtype()), out.size(), channels_first};
  std::vector<Operation> operations;
  for (const auto& [sign, constants] : arithmetic) operations.push_back({sign, constants});
  std::optional<nb::gil_scoped_release> released;
  if (pixels.size() + out.size() >= kWorthReleasing) released.emplace();
  resample(source, weights_of(rows, sampling), weights_of(columns, sampling), rounded, operations, target);
}

bool decode_region(const nb::bytes& data, size_t top, size_t left,
                   const nb::ndarray<uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>& out) {
  const auto* bytes = static_cast<const uint8_t*>(data.data());
  const size_t size = data.size();
  nb::gil_scoped_release released;
  return decode_jpeg_region(bytes, size, {top, left, out.shape(0), out.shape(1)}, out.data());
}

}  // namespace

void bind_image(nb::module_& core) {
  nb::module_ image = core.def_submodule("image");
  image.def("reach", [](const AxisTuple& axis, const SamplingTuple& sampling) {
    return weights_of(axis, sampling).end;
  });
  image.def("decode_jpeg_region", &decode_region, nb::arg(), nb::arg(), nb::arg(), nb::arg().noconvert());
  image.def("render", &render, nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
            nb::arg(), nb::arg().noconvert());
}
