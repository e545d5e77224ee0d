#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/buffers.h"
#include "bindings/image_arrays.h"
#include "bindings/image_geometries.h"
#include "color.h"
#include "jpeg_scan.h"
#include "png_decode.h"
#include "render.h"
#include "streaming.h"

namespace nb = nanobind;
using namespace feedline::image;

namespace {

using SamplingTuple = std::tuple<std::string_view, std::string_view, bool, bool>;
using BorderPair = std::pair<std::string_view, std::vector<float>>;
using Rows = std::optional<std::vector<size_t>>;

// Below this many values, getting the GIL back costs more than the work.
constexpr size_t kWorthReleasing = 1 << 14;
constexpr size_t kWorthStreaming = 1 << 18;

struct ReleasedIf {
  explicit ReleasedIf(bool worth_it) {
    if (worth_it) released.emplace();
  }
  std::optional<nb::gil_scoped_release> released;
};

template <typename Enum>
Enum named(std::string_view name, std::initializer_list<std::string_view> names) {
  for (const auto& each : names)
    if (each == name) return Enum(&each - names.begin());
  throw std::invalid_argument("no such filter, grid or border");
}

// The heights and widths, end to end.
auto to_sizes(const std::vector<int64_t>& sides) {
  feedline::Buffer buffer(sides.size() * sizeof(int64_t));
  std::copy(sides.begin(), sides.end(), buffer.as<int64_t>());
  return feedline::to_array<int64_t>(std::move(buffer));
}

auto sizes_of(const Geometries& geometries) {
  std::vector<int64_t> sides;
  for (size_t row = 0; row < geometries.size(); ++row) {
    const auto [height, width] = Geometries::size_of(geometries.at(row));
    sides.insert(sides.end(), {height, width});
  }
  return to_sizes(sides);
}

auto corner_of(const Geometries& geometries, size_t row) {
  const Geometry image = geometries.at(row);
  return std::pair(image.rows.first, image.columns.first);
}

// A small image is read too briefly, and in too odd an order, for the processor to fetch ahead by itself.
void prefetch(const Source& source) {
  const ptrdiff_t size = ptrdiff_t(source.region.height) * source.stride * (source.floats ? 4 : 1);
  if (size > 4096) return;
  for (ptrdiff_t i = 0; i < size; i += 64)
    __builtin_prefetch(static_cast<const char*>(source.data) + i, 0, 2);
}

// A block's images, and where they go. It keeps its own geometries, which no other thread can then change.
class Job {
 public:
  Job(const Geometries& geometries, size_t channels, const std::optional<SamplingTuple>& sampling,
      const std::optional<BorderPair>& border, bool rounded,
      const std::vector<std::pair<char, nb::handle>>& arithmetic, bool channels_first, nb::handle out,
      bool read_soon)
      : images_(geometries), channels_(channels), out_(out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE) {
    require(out_.size() == images_.size(), "the output has the wrong number of images");
    Rendering rendering{channels, {}, {}, {}, rounded, {}, channels_first};
    rendering.streams = !read_soon && out_.size() * out_.target(0).size >= kWorthStreaming;
    if (sampling) {
      const auto [filter, grid, antialias, single] = *sampling;
      rendering.sampling = {named<Filter>(filter, {"nearest", "bilinear", "bicubic", "sharp_bicubic", "area",
                                                   "lanczos3", "lanczos5", "gaussian", "mitchellcubic"}),
                            named<Grid>(grid, {"half_pixel", "origin", "corners"}), antialias, single};
    }
    if (border) {
      rendering.border = named<Border>(border->first, {"constant", "edge", "reflect", "symmetric"});
      if (rendering.border == Border::kConstant) rendering.fill = border->second;
    }
    for (const auto& [sign, constants] : arithmetic) {
      rendering.signs.push_back(sign);
      constants_.emplace_back(constants, images_.size(), 1);
    }
    renderer_.emplace(std::move(rendering));
  }

  Job(const Job&) = delete;

  size_t rows_needed(size_t row) {
    const Region region = renderer_->region(images_.at(row));
    return region.top + region.height;
  }

  void from_pixels(nb::handle given, const Rows& rows) {
    const Arrays pixels(given, 0);
    require(pixels.size() == (rows ? rows->size() : images_.size()), "there is a wrong number of images");
    if (!pixels.size()) return;
    const Region first = pixels.source(0).region;
    const size_t values = first.height * first.width * channels_ + out_.target(0).size;
    const ReleasedIf released(values * pixels.size() >= kWorthReleasing);
    each(rows, [&](size_t number, size_t row) {
      require(pixels.channels(number) == channels_, "an image has a wrong number of channels");
      if (number + 1 < pixels.size()) prefetch(pixels.source(number + 1));
      renderer_->render(images_.at(row), pixels.source(number), out_.target(row));
    });
  }

  std::vector<size_t> from_files(nb::handle given, const Rows& rows, bool fast_dct,
                                 const nb::callable& inflater) {
    const Files encoded(given);
    require(encoded.files.size() == images_.size(), "there is a wrong number of files");
    const Inflate inflate = [&](const uint8_t* stream, size_t stream_size, uint8_t* out, size_t size) {
      const nb::gil_scoped_acquire acquired;
      // nanobind::bytes would abort on running out of memory.
      const nb::object copy =
          nb::steal(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(stream), stream_size));
      if (!copy.is_valid()) throw nb::python_error();
      const View inflated(inflater(copy, size), PyBUF_C_CONTIGUOUS);
      return size_t(inflated.len) == size && std::memcpy(out, inflated.buf, size);
    };
    std::vector<size_t> declined;
    const nb::gil_scoped_release released;
    each(rows, [&](size_t, size_t row) {
      const auto [data, size] = encoded.files[row];
      if (!renderer_->render_file(images_.at(row), data, size, fast_dct, inflate, out_.target(row)))
        declined.push_back(row);
    });
    return declined;
  }

 private:
  template <typename Render>
  void each(const Rows& rows, Render render) {
    const feedline::Streaming streaming;
    for (size_t number = 0; number < (rows ? rows->size() : images_.size()); ++number) {
      const size_t row = rows ? (*rows)[number] : number;
      require(row < images_.size(), "there is no such image");
      for (size_t n = 0; n < constants_.size(); ++n)
        if (!number || constants_[n].varies)
          renderer_->set_constants(n, constants_[n][row], constants_[n].width);
      render(number, row);
    }
  }

  const Geometries images_;
  const size_t channels_;
  const Arrays out_;
  std::deque<Numbers<double>> constants_;
  std::optional<Renderer> renderer_;
};

std::optional<feedline::OutputArray<int64_t>> pixel_sizes(const nb::list& given) {
  std::vector<int64_t> sides;
  try {
    const Arrays pixels(given, 0);
    for (size_t i = 0; i < pixels.size(); ++i) {
      const Region whole = pixels.source(i).region;
      if (!whole.height || !whole.width || !pixels.channels(i) || !pixels.alike(i, 0)) return {};
      sides.insert(sides.end(), {int64_t(whole.height), int64_t(whole.width)});
    }
  } catch (const std::invalid_argument&) {
    return {};
  } catch (const nb::python_error&) {
    return {};
  }
  return to_sizes(sides);
}

auto file_sizes(nb::handle given, double max_pixels) {
  const Files encoded(given);
  std::vector<int64_t> sides;
  std::vector<size_t> others;
  {
    const ReleasedIf released(encoded.files.size() >= 64);
    for (const auto& [data, size] : encoded.files) {
      const auto add = [&](bool usual, size_t height, size_t width) {
        if (!usual || height * width > max_pixels) others.push_back(sides.size() / 2);
        sides.insert(sides.end(), {int64_t(height), int64_t(width)});
      };
      if (Png png; png.read_size(data, size)) {
        add(true, png.height, png.width);
      } else {
        JpegScan scan;
        const bool usual = scan.read_size(data, size);
        add(usual, scan.height, scan.width);
      }
    }
  }
  return std::pair(to_sizes(sides), others);
}

void adjust_all_colors(nb::handle given, nb::handle given_changes, nb::handle given_out) {
  const Arrays pixels(given, PyBUF_C_CONTIGUOUS), out(given_out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  const Numbers<double> changes(given_changes, pixels.size(), 4);
  require(pixels.size() == out.size(), "the output has the wrong number of images");
  const ReleasedIf released(pixels.size() && pixels.size() * pixels.target(0).size >= kWorthReleasing);
  for (size_t i = 0; i < pixels.size(); ++i) {
    const Target from = pixels.target(i), to = out.target(i);
    require(!from.floats && !to.floats && from.size && from.size == to.size,
            "both must be uint8 pixels of one size");
    adjust_colors(static_cast<const uint8_t*>(from.data), from.size / pixels.channels(i), pixels.channels(i),
                  {changes[i][0], changes[i][1], changes[i][2], changes[i][3]},
                  static_cast<uint8_t*>(to.data));
  }
}

}  // namespace

void bind_image(nb::module_& core) {
  nb::module_ image = core.def_submodule("image");
  nb::class_<Geometries>(image, "Geometries")
      .def(nb::init<size_t, nb::handle>())
      .def("__len__", &Geometries::size)
      .def("copy", [](const Geometries& self) { return self; })
      .def("take", &Geometries::take)
      .def("sizes", &sizes_of)
      .def("corner", &corner_of)
      .def("common_size", &Geometries::common_size)
      .def("crop", &Geometries::crop)
      .def("center_crop", &Geometries::center_crop)
      .def("random_crop", &Geometries::random_crop)
      .def("random_area_crop", &Geometries::random_area_crop)
      .def("flip", &Geometries::flip)
      .def("pad", &Geometries::pad)
      .def("resize", &Geometries::resize);
  nb::class_<Job>(image, "Job")
      .def(nb::init<const Geometries&, size_t, const std::optional<SamplingTuple>&,
                    const std::optional<BorderPair>&, bool, const std::vector<std::pair<char, nb::handle>>&,
                    bool, nb::handle, bool>(),
           nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg() = false)
      .def("rows_needed", &Job::rows_needed)
      .def("from_pixels", &Job::from_pixels, nb::arg(), nb::arg().none())
      .def("from_files", &Job::from_files, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  image.def("file_sizes", &file_sizes);
  image.def("adjust_colors", &adjust_all_colors);
  image.def("pixel_sizes", &pixel_sizes);
}
