#include "render.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "cpu.h"
#include "image_memory.h"
#include "render_paths.h"
#include "vectorized.h"

namespace feedline::image {
namespace {

// Arithmetic takes this many values at a time. Working memory has as many to spare at each end.
constexpr size_t kStretch = 32;
// Rows are copied in bands of about this size, which stay in the nearest cache.
constexpr size_t kBandBytes = 8 << 10;
constexpr size_t kCacheLine = 64;
constexpr size_t kMostWeightsHeld = 1 << 16;

template <typename T>
T* room(std::vector<float>& scratch, size_t count) {
  const size_t size = (count * sizeof(T) + kCacheLine) / sizeof(float) + 2 * kStretch + 1;
  if (scratch.size() < size) scratch.resize(size);
  float* const start = scratch.data() + kStretch;
  return reinterpret_cast<T*>(start + -reinterpret_cast<uintptr_t>(start) % kCacheLine / sizeof(float));
}

// The pixel that shows at a place beyond the ends of an axis.
int64_t reflected(int64_t place, int64_t length, Border border) {
  if (border == Border::kEdge || length == 1) return std::clamp<int64_t>(place, 0, length - 1);
  const int64_t repeats_edge = border == Border::kSymmetric, period = 2 * (length - 1 + repeats_edge);
  place = (place % period + period) % period;
  return place < length ? place : period - repeats_edge - place;
}

bool covers(size_t start, size_t length, size_t part_start, size_t part_length) {
  return part_start >= start && part_length <= length && part_start - start <= length - part_length;
}

}  // namespace

// One image. The loops are much tighter where `Count` is a number of channels that the compiler knows.
template <typename Path, typename Count>
struct Pass {
  using Lanes = typename Path::Lanes;
  static constexpr size_t kLanes = sizeof(Lanes) / sizeof(float);

  static Unaligned<Lanes>& at(float* values) { return *reinterpret_cast<Unaligned<Lanes>*>(values); }
  static const Unaligned<Lanes>& at(const float* values) {
    return *reinterpret_cast<const Unaligned<Lanes>*>(values);
  }

  static void round_to_bytes(Lanes& lanes) {
    auto whole = __builtin_convertvector(lanes + 0.5f, typename Path::Whole);
    whole = whole < 0 ? 0 : whole;
    whole = whole > 255 ? 255 : whole;
    lanes = __builtin_convertvector(whole, Lanes);
  }

  // For < > and #. A NaN stays, but is truncated to 0, as is all that an int32 cannot hold.
  static void limit(char sign, Lanes& lanes, const Unaligned<Lanes>& constants) {
    const Lanes bound = constants.lanes;
    if (sign == '#') {
      lanes = (lanes > 0) & (lanes < 0x1p31f) ? lanes : Lanes{};
      lanes = __builtin_convertvector(__builtin_convertvector(lanes, typename Path::Whole), Lanes);
      lanes = lanes > 255 ? 255 : lanes;
    } else if (sign == '<') {
      lanes = bound < lanes ? bound : lanes;
    } else {
      lanes = bound > lanes ? bound : lanes;
    }
  }

  Renderer& renderer;
  const Geometry& geometry;
  const Source& source;
  const Target& target;
  const Count channels;
  const Rendering& rendering = renderer.rendering_;
  const size_t height = geometry.rows.count, width = geometry.columns.count;

  void run() const { source.floats ? run<float>() : run<uint8_t>(); }

  template <typename T>
  void run() const {
    const auto& sampling = rendering.sampling;
    const Axis &rows = geometry.rows, &columns = geometry.columns;
    const bool same_size = rows.source == rows.target && columns.source == columns.target;
    if (!sampling || (sampling->across_first() && same_size)) return copy<T>();
    if (sampling->filter == Filter::kNearest) return resize_nearest<T>();
    if (sampling->across_first()) return resize_across_first<T>();
    rendering.rounded || sampling->single ? resize<false, T>() : resize<true, T>();
  }

  // Counting from the starts of the axes.
  template <typename T>
  const T* pixel(int64_t row, int64_t column) const {
    row += geometry.rows.start - int64_t(source.region.top);
    column += geometry.columns.start - int64_t(source.region.left);
    return static_cast<const T*>(source.data) + row * source.stride + column * int64_t(channels);
  }

  // Reversing all the pixels of a band flips it both ways, so for a mirror image its rows are read upside
  // down.
  template <typename T>
  void copy() const {
    const Axis &rows = geometry.rows, &columns = geometry.columns;
    const Border border = rendering.border.value_or(Border::kConstant);
    const size_t row_size = width * channels,
                 band = std::clamp<size_t>(kBandBytes / sizeof(T) / row_size, 1, height);
    const int64_t left = columns.lowest(), right = left + columns.count;
    const int64_t begin = std::clamp<int64_t>(left, 0, columns.source);
    const size_t inner = std::clamp<int64_t>(right, 0, columns.source) - begin;
    const bool mirrored = columns.step < 0, filled = rendering.border == Border::kConstant;
    auto& border_columns = renderer.border_columns_;
    border_columns.clear();
    if (border != Border::kConstant)
      for (int64_t x = left; x < right; ++x)
        if (x < 0 || x >= columns.source)
          border_columns.emplace_back(x - left, reflected(x, columns.source, border));
    T* const plain = room<T>(renderer.scratch_[0], band * row_size);
    T* const reversed = room<T>(renderer.scratch_[1], band * row_size);
    for (size_t top = 0; top < height; top += band) {
      const size_t count = std::min(band, height - top);
      if (filled) fill(plain, count * row_size);
      for (size_t k = 0; k < count; ++k) {
        int64_t row = rows.first + rows.step * int64_t(top + (mirrored ? count - 1 - k : k));
        if (row < 0 || row >= rows.source) {
          if (filled) continue;
          row = reflected(row, rows.source, border);
        }
        T* line = plain + k * row_size;
        if (inner)
          std::memcpy(line + (begin - left) * channels, pixel<T>(row, begin), inner * channels * sizeof(T));
        for (const auto& [to, from] : border_columns)
          std::memcpy(line + to * channels, pixel<T>(row, from), channels * sizeof(T));
      }
      if (mirrored) Path::reverse(plain, count * width, channels * sizeof(T), reversed);
      write(mirrored ? reversed : plain, top * width, count * width);
    }
  }

  template <typename T>
  void fill(T* values, size_t size) const {
    std::vector<uint8_t>& bytes = renderer.fill_;
    if (bytes.size() < size * sizeof(T)) {
      for (size_t i = 0; i < size; ++i) values[i] = rendering.fill[i % channels];
      bytes.assign(reinterpret_cast<uint8_t*>(values), reinterpret_cast<uint8_t*>(values + size));
    }
    std::memcpy(values, bytes.data(), size * sizeof(T));
  }

  template <typename T>
  void resize_nearest() const {
    const Weights &rows = renderer.weights(geometry.rows), &columns = renderer.weights(geometry.columns);
    const Count channels = this->channels;
    const size_t begin = columns.begin;
    T* const line = room<T>(renderer.scratch_[0], width * channels);
    for (size_t y = 0; y < height; ++y) {
      if (!y || rows.runs[y].start != rows.runs[y - 1].start) {
        const T* const from = pixel<T>(rows.runs[y].start, begin);
        T* to = line;
        for (const Weights::Run& run : columns.runs)
          std::memcpy(std::exchange(to, to + channels), from + (run.start - begin) * channels,
                      channels * sizeof(T));
      }
      write(line, y * width, width);
    }
  }

  // A band of rows is blended downwards, and then turned on its side, so that blending across takes a whole
  // vector of rows for each weight, whatever the number of channels.
  //
  // Rounded weights do not add up to exactly 1. With `kRelative` they are applied to the distances from the
  // first pixel, so that what is flat stays so.
  template <bool kRelative, typename T>
  void resize() const {
    const Weights &rows = renderer.weights(geometry.rows), &columns = renderer.weights(geometry.columns);
    const auto whole = [](size_t size) { return (size + kLanes - 1) / kLanes * kLanes; };
    const size_t wide = (columns.end - columns.begin) * channels, row_size = width * channels;
    const size_t pitch = whole(std::max(wide, row_size));
    float* const band = room<float>(renderer.scratch_[0], kLanes * pitch);
    float* const turned = room<float>(renderer.scratch_[1], kLanes * (whole(wide) + whole(row_size)));
    float* const blended = turned + kLanes * whole(wide);
    for (size_t top = 0; top < height; top += kLanes) {
      const size_t count = std::min(kLanes, height - top);
      for (size_t k = 0; k < count; ++k) {
        const auto [start, taps, offset] = rows.runs[top + k];
        blend_rows<kRelative>(pixel<T>(start, columns.begin), &rows.values[offset], taps, wide,
                              band + k * pitch);
      }
      for (size_t i = 0; i < wide; i += kLanes) Path::transpose(band + i, pitch, turned + i * kLanes, kLanes);
      blend_columns<kRelative>(turned, columns, blended);
      for (size_t i = 0; i < row_size; i += kLanes)
        Path::transpose(blended + i * kLanes, kLanes, band + i, whole(row_size));
      if (row_size % kLanes == 0)
        write(band, top * width, count * width);
      else
        for (size_t k = 0; k < count; ++k) write(band + k * whole(row_size), (top + k) * width, width);
    }
  }

  // A weighted sum. `load` fills its second argument with the values of a tap.
  template <bool kRelative, typename Value, size_t kSums, typename Load>
  static void blend(const float* weights, size_t taps, Value (&sums)[kSums], Load load) {
    Value loaded[kSums], bases[kSums];
    load(0, loaded);
    for (size_t k = 0; k < kSums; ++k) {
      // There is no distance from an infinity.
      if constexpr (kRelative) loaded[k] -= bases[k] = loaded[k] * 0 == 0 ? loaded[k] : Value{};
      sums[k] = weights[0] * loaded[k];
    }
    for (size_t tap = 1; tap < taps; ++tap) {
      load(tap, loaded);
      for (size_t k = 0; k < kSums; ++k) {
        if constexpr (kRelative) loaded[k] -= bases[k];
        sums[k] += weights[tap] * loaded[k];
      }
    }
    if constexpr (kRelative)
      for (size_t k = 0; k < kSums; ++k) sums[k] += bases[k];
  }

  template <bool kRelative, typename T>
  void blend_rows(const T* rows, const float* weights, size_t taps, size_t size, float* out) const {
    if (size >= kStretch) return blend_rows<kRelative, kStretch / kLanes>(rows, weights, taps, size, out);
    if (size >= kLanes) return blend_rows<kRelative, 1>(rows, weights, taps, size, out);
    for (size_t i = 0; i < size; ++i) {
      float sum[1];
      blend<kRelative>(weights, taps, sum,
                       [&](ptrdiff_t tap, auto& loaded) { loaded[0] = (rows + tap * source.stride)[i]; });
      out[i] = sum[0];
    }
  }

  template <bool kRelative, size_t kSums, typename T>
  void blend_rows(const T* rows, const float* weights, size_t taps, size_t size, float* out) const {
    const ptrdiff_t stride = source.stride;
    for (size_t next = 0; next < size; next += kSums * kLanes) {
      const size_t i = std::min(next, size - kSums * kLanes);  // The last stretch overlaps the one before.
      Lanes sums[kSums];
      blend<kRelative>(weights, taps, sums,
                       [&](ptrdiff_t tap, auto& loaded) { Path::load(rows + i + tap * stride, loaded); });
      for (size_t k = 0; k < kSums; ++k) at(out + i + k * kLanes).lanes = sums[k];
    }
  }

  template <bool kRelative>
  void blend_columns(const float* turned, const Weights& columns, float* out) const {
    constexpr size_t kSums = [] {
      if constexpr (std::is_integral_v<Count>)
        return 1;
      else
        return Count::value;
    }();
    const float* const all_weights = columns.values.data();
    const size_t begin = columns.begin, channels = this->channels;
    for (const auto [start, taps, offset] : columns.runs) {
      for (size_t channel = 0; channel < channels; channel += kSums, out += kSums * kLanes) {
        const float* values = turned + ((start - begin) * channels + channel) * kLanes;
        Lanes sums[kSums];
        blend<kRelative>(all_weights + offset, taps, sums, [&](size_t tap, auto& loaded) {
          for (size_t k = 0; k < kSums; ++k) loaded[k] = at(values + (tap * channels + k) * kLanes).lanes;
        });
        for (size_t k = 0; k < kSums; ++k) at(out + k * kLanes).lanes = sums[k];
      }
    }
  }

  // Each source row is resized across, and the last two are kept, as the next resized row may need them too.
  template <typename T>
  void resize_across_first() const {
    const Weights &rows = renderer.weights(geometry.rows), &columns = renderer.weights(geometry.columns);
    const size_t wide = (columns.end - columns.begin) * channels, size = width * channels;
    const size_t pitch = (size / kStretch + 2) * kStretch;
    const Grid grid = rendering.sampling->grid;
    const bool linear = rendering.sampling->filter == Filter::kLinear;
    float* const given = room<float>(renderer.scratch_[0], wide);
    float* const line = room<float>(renderer.scratch_[1], 3 * pitch);
    constexpr bool kTakesBytes = std::is_same_v<T, uint8_t> && !std::is_same_v<Path, Portable>;
    const bool from_bytes = kTakesBytes && linear && channels <= 4;
    std::vector<size_t>& starts = renderer.starts_;
    float* const shares = room<float>(renderer.scratch_[4], 4 * width);
    if (from_bytes) {
      starts.assign(width + 1, 0);
      for (size_t x = 0; x < width; ++x) {
        const auto [start, taps, offset] = columns.runs[x];
        starts[x] = (start - columns.begin) * channels;
        std::fill_n(shares + 4 * x, 4, taps > 1 ? columns.values[offset] : 0);
      }
    }
    size_t kept[2] = {SIZE_MAX, SIZE_MAX};
    const auto across = [&](size_t row) {
      float* const out = line + (1 + row % 2) * pitch;
      if (std::exchange(kept[row % 2], row) == row) return out;
      const T* __restrict const from = pixel<T>(row, columns.begin);
      if constexpr (kTakesBytes) {
        if (from_bytes) {
          // The copy has room to spare at its end.
          const auto* bytes = static_cast<const uint8_t*>(std::memcpy(given, from, wide));
          Path::interpolate(bytes, starts.data(), shares, width, channels, out);
          return out;
        }
      }
      for (size_t i = 0; i < wide; ++i) given[i] = from[i];
      linear ? blend_across<true>(given, columns, out) : blend_across<false>(given, columns, out);
      return out;
    };
    const float per_area = 1.0 / (single_scale(geometry.rows, grid) * single_scale(geometry.columns, grid));
    for (size_t y = 0; y < height; ++y) {
      const auto [start, taps, offset] = rows.runs[y];
      const float* const weights = &rows.values[offset];
      if (linear) {
        const float *upper = across(start), *lower = across(start + taps - 1), share = weights[0];
        for (size_t i = 0; i < size; ++i) line[i] = upper[i] + (lower[i] - upper[i]) * share;
      } else {
        std::fill_n(line, size, 0);
        for (size_t tap = 0; tap < taps; ++tap) {
          const float *values = across(std::min(start + tap, rows.end - 1)), weight = weights[tap];
          const float factor = tap + 1 == taps ? per_area : 1;
          for (size_t i = 0; i < size; ++i) line[i] = (line[i] + values[i] * weight) * factor;
        }
      }
      write(line, y * width, width);
    }
  }

  // Four channels at a time. What that writes beyond a pixel, the next one replaces.
  template <bool kLinear>
  void blend_across(const float* given, const Weights& columns, float* out) const {
    using Four = Unaligned<Portable::Lanes>;
    const float* const all_weights = columns.values.data();
    const size_t begin = columns.begin, last = columns.end - 1;
    const Count channels = this->channels;
    for (const Weights::Run run : columns.runs) {
      const float* const weights = all_weights + run.offset;
      for (size_t channel = 0; channel < channels; channel += 4) {
        const auto load = [&](size_t x) {
          return reinterpret_cast<const Four*>(given + (x - begin) * channels + channel)->lanes;
        };
        Portable::Lanes sum = load(run.start);
        if constexpr (kLinear) {
          sum += (load(run.start + run.length - 1) - sum) * weights[0];
        } else {
          sum *= weights[0];
          for (size_t tap = 1; tap < run.length; ++tap)
            sum += load(std::min(run.start + tap, last)) * weights[tap];
        }
        reinterpret_cast<Four*>(out + channel)->lanes = sum;
      }
      out += channels;
    }
  }

  // Finishes `count` pixels, which belong from pixel `first` of the image on.
  template <typename T>
  void write(const T* values, size_t first, size_t count) const {
    if (!rendering.channels_first || channels == 1)
      return finish(values, count * channels, 0, first * channels);
    const size_t pitch = count + kStretch;
    T* const planes = room<T>(renderer.scratch_[2], pitch * channels);
    split(values, count, planes, pitch);
    for (size_t plane = 0; plane < channels; ++plane)
      finish(planes + plane * pitch, count, plane, plane * height * width + first);
  }

  template <typename T>
  void split(const T* __restrict values, size_t count, T* __restrict planes, size_t pitch) const {
    const Count channels = this->channels;
    for (size_t i = 0; i < count; ++i)
      for (size_t plane = 0; plane < channels; ++plane)
        planes[plane * pitch + i] = values[i * channels + plane];
  }

  template <typename T>
  void finish(const T* __restrict values, size_t size, size_t plane, size_t place) const {
    if (target.floats)
      return calculate(values, size, plane, static_cast<float*>(target.data) + place, rendering.streams);
    uint8_t* __restrict out = static_cast<uint8_t*>(target.data) + place;
    if (!rendering.signs.empty()) {
      float* const whole = room<float>(renderer.scratch_[3], size);
      calculate(values, size, plane, whole, false);
      for (size_t i = 0; i < size; ++i) out[i] = int(whole[i]);
    } else if constexpr (std::is_same_v<T, uint8_t>)
      std::memcpy(out, values, size);
    else
      store_clipped(size, out, [values](size_t i) { return int(values[i] + 0.5f); });
  }

  template <typename T>
  void calculate(const T* values, size_t size, size_t plane, float* out, bool may_stream) const {
    const size_t pattern_size = renderer.pattern_size_, operations = rendering.signs.size();
    const size_t next_pattern = pattern_size * (rendering.channels_first ? size_t(channels) : 1);
    const float* const patterns = renderer.patterns_.data();
    const char* const signs = rendering.signs.data();
    const bool streams = may_stream && reinterpret_cast<uintptr_t>(out) % kCacheLine == 0;
    const bool rounds = rendering.rounded && std::is_same_v<T, float>;
    for (size_t i = 0; i < size; i += kStretch) {
      Lanes stretch[kStretch / kLanes];
      const auto each = [&](auto change) {
        for (size_t k = 0; k < kStretch / kLanes; ++k) change(stretch[k], k * kLanes);
      };
      Path::load(values + i, stretch);
      if (rounds) each([](Lanes& lanes, size_t) { round_to_bytes(lanes); });
      for (size_t n = 0; n < operations; ++n) {
        const float* constants = patterns + n * next_pattern + plane * pattern_size + i % channels;
        if (signs[n] == '-')
          each([&](Lanes& lanes, size_t lane) { lanes -= at(constants + lane).lanes; });
        else if (signs[n] == '/')
          each([&](Lanes& lanes, size_t lane) { lanes /= at(constants + lane).lanes; });
        else if (signs[n] == '*')
          each([&](Lanes& lanes, size_t lane) { lanes *= at(constants + lane).lanes; });
        else if (signs[n] == '+')
          each([&](Lanes& lanes, size_t lane) { lanes += at(constants + lane).lanes; });
        else
          each([&](Lanes& lanes, size_t lane) { limit(signs[n], lanes, at(constants + lane)); });
      }
      if (streams && i + kStretch <= size) {
        each([&](Lanes& lanes, size_t lane) { Path::stream(lanes, out + i + lane); });
        continue;
      }
      float last[kStretch], *const to = i + kStretch <= size ? out + i : last;
      each([&](Lanes& lanes, size_t lane) { at(to + lane).lanes = lanes; });
      if (to == last) std::memcpy(out + i, last, (size - i) * sizeof(float));
    }
  }
};

namespace {

template <typename Path>
void run(Renderer& renderer, const Geometry& geometry, const Source& source, const Target& target,
         size_t channels) {
  const auto with = [&](auto count) {
    Pass<Path, decltype(count)>{renderer, geometry, source, target, count}.run();
  };
  if (channels == 1) return with(std::integral_constant<size_t, 1>());
  channels == 3 ? with(std::integral_constant<size_t, 3>()) : with(channels);
}

#if defined(__x86_64__)
// Flattening compiles all the plain loops above a second time, for AVX2.
FEEDLINE_AVX2 __attribute__((flatten)) void run_avx2(Renderer& renderer, const Geometry& geometry,
                                                     const Source& source, const Target& target,
                                                     size_t channels) {
  run<Avx2>(renderer, geometry, source, target, channels);
}
#endif

}  // namespace

Renderer::Renderer(Rendering rendering)
    : rendering_(std::move(rendering)), pattern_size_(kStretch + rendering_.channels) {
  const auto& [channels, sampling, border, fill, rounded, signs, channels_first, streams] = rendering_;
  if (!channels || channels > INT32_MAX)
    throw std::invalid_argument("the number of channels is out of range");
  if (sampling && border) throw std::invalid_argument("an image cannot be resized and padded in one pass");
  if (border == Border::kConstant && fill.size() != channels)
    throw std::invalid_argument("the fill does not match the channels");
  patterns_.resize(signs.size() * (channels_first ? channels : 1) * pattern_size_);
}

void Renderer::set_constants(size_t operation, const double* constants, size_t count) {
  if (operation >= rendering_.signs.size() || (count != 1 && count != rendering_.channels))
    throw std::invalid_argument("the constants do not match the channels");
  const size_t planes = rendering_.channels_first ? rendering_.channels : 1;
  float* pattern = &patterns_[operation * planes * pattern_size_];
  for (size_t plane = 0; plane < planes; ++plane, pattern += pattern_size_) {
    const size_t period = rendering_.channels_first ? 1 : count;
    for (size_t i = 0; i < pattern_size_; ++i)
      pattern[i] = i < period ? constants[(plane + i) % count] : pattern[i - period];
  }
}

__attribute__((noinline)) const Weights& Renderer::weights(const Axis& axis) {
  const auto [place, added] = weights_.try_emplace(
      {axis.source, axis.target, axis.first, axis.step, axis.count}, axis, *rendering_.sampling);
  if (added) weights_held_ += place->second.values.size();
  return place->second;
}

Region Renderer::region(const Geometry& geometry) {
  const auto needed = [&](const Axis& axis) -> std::pair<size_t, size_t> {
    if (axis.start < 0) throw std::invalid_argument("the pixels to keep are outside the image");
    if (rendering_.border || (rendering_.sampling && axis.count == axis.target))
      return {axis.start, axis.source};
    if (rendering_.sampling) {
      const Weights& found = weights(axis);
      return {axis.start + found.begin, found.end - found.begin};
    }
    if (axis.lowest() < 0 || axis.lowest() + axis.count > axis.source)
      throw std::invalid_argument("the pixels to keep are outside the image");
    return {axis.start + axis.lowest(), axis.count};
  };
  const auto [top, height] = needed(geometry.rows);
  const auto [left, width] = needed(geometry.columns);
  return {top, left, height, width};
}

void Renderer::check(const Geometry& geometry, bool from_floats, const Target& target) const {
  if (target.size % rendering_.channels ||
      target.size / rendering_.channels != size_t(geometry.rows.count * geometry.columns.count))
    throw std::invalid_argument("the output has the wrong size");
  const bool whole = rendering_.signs.empty() ? rendering_.rounded : rendering_.signs.back() == '#';
  if ((rendering_.rounded && from_floats) || !(target.floats || whole))
    throw std::invalid_argument("only uint8 is rounded, and only whole values are written as uint8");
  for (const float value : rendering_.fill)
    if (!from_floats && !(0 <= value && value <= 255))
      throw std::invalid_argument("the fill does not fit in uint8");
}

void Renderer::render(const Geometry& geometry, const Source& source, const Target& target) {
  check(geometry, source.floats, target);
  const Region needed = region(geometry), &given = source.region;
  if (!covers(given.top, given.height, needed.top, needed.height) ||
      !covers(given.left, given.width, needed.left, needed.width))
    throw std::invalid_argument("the pixels to keep are outside the image");
  auto* chosen = run<Portable>;
#if defined(__x86_64__)
  if (use_vector_paths()) chosen = run_avx2;
#endif
  chosen(*this, geometry, source, target, rendering_.channels);
  if (weights_held_ > kMostWeightsHeld) weights_.clear(), weights_held_ = 0;
}

bool Renderer::render_file(const Geometry& geometry, const uint8_t* data, size_t size, bool fast_dct,
                           const Inflate& inflate, const Target& target) {
  check(geometry, false, target);
  Png png;
  const bool is_png = png.read_size(data, size);
  const Region needed = region(geometry), decoded = is_png ? Region{0, 0, png.height, png.width} : needed;
  const size_t channels = rendering_.channels;
  if (decoded.height > UINT16_MAX || decoded.width > UINT16_MAX || channels > 4) return false;
  const auto decode = [&](void* room) {
    auto* out = static_cast<uint8_t*>(room);
    return is_png ? png.decode(channels, inflate, out)
                  : decode_jpeg_region(data, size, decoded, channels, fast_dct, out);
  };
  const bool only_cropped = !rendering_.sampling && !rendering_.border && !rendering_.channels_first &&
                            geometry.rows.step > 0 && geometry.columns.step > 0;
  const auto corners = [](const Region& each) {
    return std::array{each.top, each.left, each.height, each.width};
  };
  if (only_cropped && !target.floats && rendering_.signs.empty() && corners(decoded) == corners(needed))
    return decode(target.data);
  const size_t bytes = decoded.height * decoded.width * channels;
  if (decoded_.size() < bytes) decoded_ = working_memory(bytes);
  if (!decode(decoded_.data())) return false;
  render(geometry, {decoded_.data(), false, decoded, ptrdiff_t(decoded.width * channels)}, target);
  return true;
}

}  // namespace feedline::image
