#include "resample.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline::image {
namespace {

constexpr double kPi = 3.14159265358979323846;

double keys(double x, double a) {
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

double lanczos(double x, double lobes) {
  if (x < 1e-6) return 1;
  return x < lobes ? lobes * std::sin(kPi * x) * std::sin(kPi * x / lobes) / (kPi * kPi * x * x) : 0;
}

// Mitchell and Netravali's cubic with B = C = 1/3.
double mitchell(double x) {
  if (x < 1) return ((21 * x - 36) * x * x + 16) / 18;
  return x < 2 ? (((36 - 7 * x) * x - 60) * x + 32) / 18 : 0;
}

double radius_of(Filter filter) {
  if (filter == Filter::kGaussian) return 1.5;
  if (filter == Filter::kLanczos3) return 3;
  if (filter == Filter::kLanczos5) return 5;
  return filter == Filter::kLinear ? 1 : 2;
}

double weight_at(Filter filter, double distance) {
  if (filter == Filter::kLinear) return std::max(0.0, 1 - distance);
  if (filter == Filter::kGaussian) return std::exp(-2 * distance * distance);
  if (filter == Filter::kMitchell) return mitchell(distance);
  if (filter == Filter::kCubic) return keys(distance, -0.5);
  return filter == Filter::kSharpCubic ? keys(distance, -0.75) : lanczos(distance, radius_of(filter));
}

// Fills `weights` for one output pixel, not yet adding up to 1, and gives the first source pixel.
int64_t weigh(const Axis& axis, const Sampling& sampling, int64_t pixel, std::vector<double>& weights) {
  const auto [filter, grid, antialias] = sampling;
  const auto inside = [&](double place) { return std::clamp<int64_t>(place, 0, axis.source - 1); };
  const int corners = grid == Grid::kCorners && axis.target > 1;
  const double scale = double(axis.source - corners) / (axis.target - corners);
  const double half = grid == Grid::kHalfPixel ? 0.5 : 0;
  weights.assign(1, 1);
  if (axis.source == axis.target && filter < Filter::kGaussian) return pixel;
  if (filter == Filter::kNearest) {
    // In single precision, so that ties fall as they do in TensorFlow.
    const float place = float(pixel + half) * float(scale);
    return inside(corners ? std::round(place) : place);
  }
  const bool area = filter == Filter::kArea;
  const double stretch = antialias ? std::max(scale, 1.0) : 1;
  const double centre = area ? (pixel + 0.5) * scale - 0.5 : (pixel + half) * scale - half;
  const double reach = area ? (scale + 1) / 2 : radius_of(filter) * stretch;
  const int64_t low = std::floor(centre - reach) + 1, high = std::ceil(centre + reach) - 1;
  const int64_t start = inside(low);
  weights.assign(inside(high) - start + 1, 0);
  for (int64_t at = low; at <= high; ++at) {
    if (at != inside(at) && !area && filter != Filter::kSharpCubic) continue;
    const double distance = std::abs(at - centre);
    weights[inside(at) - start] +=
        area ? std::min({reach - distance, scale, 1.0}) : weight_at(filter, distance / stretch);
  }
  return start;
}

// Rows are worked on in bands, which share each column weight and give the adders independent sums.
constexpr size_t kBand = 4;
using Quad = float __attribute__((vector_size(16)));
constexpr size_t kQuad = 4;

struct Portable {
  // A weighted sum of `taps` rows.
  template <typename T>
  static void blend_rows(const T* rows, ptrdiff_t stride, const float* weights, size_t taps, size_t size,
                         float* __restrict out) {
    for (size_t i = 0; i < size; ++i) out[i] = weights[0] * rows[i];
    for (size_t tap = 1; tap < taps; ++tap) {
      rows += stride;
      for (size_t i = 0; i < size; ++i) out[i] += weights[tap] * rows[i];
    }
  }
};

#if defined(__x86_64__)
#define FEEDLINE_AVX2 __attribute__((target("avx2")))

struct Avx2 {
  FEEDLINE_AVX2 static __m256 load(const float* values) { return _mm256_loadu_ps(values); }
  FEEDLINE_AVX2 static __m256 load(const uint8_t* values) {
    return _mm256_cvtepi32_ps(
        _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(values))));
  }

  template <typename T>
  FEEDLINE_AVX2 static void blend_rows(const T* rows, ptrdiff_t stride, const float* weights, size_t taps,
                                       size_t size, float* out) {
    constexpr size_t kLanes = 8, kSums = 4, kStretch = kLanes * kSums;
    if (size < kStretch) return Portable::blend_rows(rows, stride, weights, taps, size, out);
    for (size_t next = 0; next < size; next += kStretch) {
      const size_t i = std::min(next, size - kStretch);  // The last stretch overlaps the one before.
      const T* values = rows + i;
      __m256 sums[kSums];
      for (size_t k = 0; k < kSums; ++k) sums[k] = weights[0] * load(values + k * kLanes);
      for (size_t tap = 1; tap < taps; ++tap) {
        values += stride;
        for (size_t k = 0; k < kSums; ++k) sums[k] += weights[tap] * load(values + k * kLanes);
      }
      for (size_t k = 0; k < kSums; ++k) _mm256_storeu_ps(out + i + k * kLanes, sums[k]);
    }
  }
};
#endif

// A few rows of floats. Each has room to spare, so that its last pixel can be read or written as a whole
// Quad.
struct Band {
  explicit Band(size_t size) : size(size), pitch(size + kQuad), values(kBand * pitch) {}
  float* row(size_t number) { return values.data() + number * pitch; }

  const size_t size, pitch;
  std::vector<float> values;
};

Quad quad_at(const float* values) {
  Quad quad;
  std::memcpy(&quad, values, sizeof quad);
  return quad;
}

// Channels go four at a time. Lanes beyond a pixel's last channel are overwritten by the next pixel.
template <typename Count>
void blend_columns(Band& from, const Weights& columns, Count channels, Band& to) {
  const size_t from_pitch = from.pitch, to_pitch = to.pitch, begin = columns.begin;
  const float *const line = from.row(0), *const all_weights = columns.values.data();
  float* pixel = to.row(0);
  for (const auto [start, taps, offset] : columns.runs) {
    const float* weights = all_weights + offset;
    for (size_t channel = 0; channel < channels; channel += kQuad) {
      const float* values = line + (start - begin) * channels + channel;
      Quad sums[kBand];
      for (size_t k = 0; k < kBand; ++k) sums[k] = weights[0] * quad_at(values + k * from_pitch);
      for (size_t tap = 1; tap < taps; ++tap) {
        values += channels;
        for (size_t k = 0; k < kBand; ++k) sums[k] += weights[tap] * quad_at(values + k * from_pitch);
      }
      for (size_t k = 0; k < kBand; ++k) std::memcpy(pixel + channel + k * to_pitch, &sums[k], sizeof(Quad));
    }
    pixel += channels;
  }
}

void round_to_bytes(float* values, size_t size) {
  for (size_t i = 0; i < size; ++i) values[i] = std::min(std::max(int(values[i] + 0.5f), 0), 255);
}

void calculate(char sign, const float* constants, float* __restrict values, size_t size) {
  const auto each = [&](auto operation) {
    for (size_t i = 0; i < size; ++i) values[i] = operation(values[i], constants[i]);
  };
  if (sign == '+') each([](float a, float b) { return a + b; });
  if (sign == '-') each([](float a, float b) { return a - b; });
  if (sign == '*') each([](float a, float b) { return a * b; });
  if (sign == '/') each([](float a, float b) { return a / b; });
}

struct Pass {
  const Source& source;
  const Weights &rows, &columns;
  bool rounded;
  const std::vector<Operation>& operations;  // With a constant for every value of a row.
  const Target& target;

  template <typename Path>
  void run() const {
    // The loops are much tighter for a number of channels that the compiler knows.
    source.channels == 3 ? run<Path>(std::integral_constant<size_t, 3>()) : run<Path>(source.channels);
  }

  template <typename Path, typename Count>
  void run(Count channels) const {
    const size_t height = rows.runs.size();
    Band wide((columns.end - columns.begin) * channels), done(columns.runs.size() * channels);
    for (size_t top = 0; top < height; top += kBand) {
      const size_t count = std::min(kBand, height - top);
      for (size_t k = 0; k < count; ++k) {
        if (source.floats)
          read<Path, float>(top + k, wide.row(k), wide.size);
        else
          read<Path, uint8_t>(top + k, wide.row(k), wide.size);
      }
      blend_columns(wide, columns, channels, done);
      for (size_t k = 0; k < count; ++k) {
        if (rounded) round_to_bytes(done.row(k), done.size);
        for (const auto& [sign, constants] : operations)
          calculate(sign, constants.data(), done.row(k), done.size);
        if (target.floats)
          write<float>(top + k, done.row(k), channels);
        else
          write<uint8_t>(top + k, done.row(k), channels);
      }
    }
  }

  template <typename Path, typename T>
  void read(size_t row, float* out, size_t size) const {
    const auto [start, taps, offset] = rows.runs[row];
    const T* first = static_cast<const T*>(source.data) + ptrdiff_t(start) * source.stride;
    Path::blend_rows(first + columns.begin * source.channels, source.stride, &rows.values[offset], taps, size,
                     out);
  }

  template <typename T, typename Count>
  void write(size_t row, const float* values, Count channels) const {
    const size_t height = rows.runs.size(), width = columns.runs.size();
    T* __restrict out = static_cast<T*>(target.data);
    if (!target.channels_first)
      return void(std::copy_n(values, width * channels, out + row * width * channels));
    for (size_t plane = 0; plane < channels; ++plane)
      for (size_t x = 0; x < width; ++x)
        out[(plane * height + row) * width + x] = values[x * channels + plane];
  }
};

#if defined(__x86_64__)
// Flattening compiles all the plain loops above a second time, for AVX2.
FEEDLINE_AVX2 __attribute__((flatten)) void run_avx2(const Pass& pass) { pass.run<Avx2>(); }
#endif

Operation along_row(const Operation& operation, size_t width, size_t channels) {
  const size_t given = operation.constants.size();
  if (given != 1 && given != channels) throw std::invalid_argument("the constants do not match the channels");
  Operation spread{operation.sign, operation.constants};
  spread.constants.resize(width * channels);
  for (size_t i = given; i < width * channels; ++i) spread.constants[i] = spread.constants[i - given];
  return spread;
}

}  // namespace

Weights::Weights(const Axis& axis, const Sampling& sampling) {
  const auto within = [](int64_t value, int64_t least, int64_t most) {
    return least <= value && value <= most;
  };
  if (!within(axis.source, 1, INT32_MAX) || !within(axis.target, 1, INT32_MAX) ||
      !within(axis.count, 1, axis.target) || !within(axis.first, 0, axis.target - 1) ||
      !within(axis.step, -1, 1) || !within(axis.first + axis.step * (axis.count - 1), 0, axis.target - 1))
    throw std::invalid_argument("the pixels to keep are outside the resized image");
  runs.reserve(axis.count);
  std::vector<double> weights;
  for (int64_t i = 0; i < axis.count; ++i) {
    const size_t start = weigh(axis, sampling, axis.first + i * axis.step, weights);
    runs.push_back({start, weights.size(), values.size()});
    double total = 0;
    for (double weight : weights) total += weight;
    for (double weight : weights) values.push_back(total ? weight / total : 1.0 / weights.size());
    begin = std::min(begin, start);
    end = std::max(end, start + weights.size());
  }
}

void resample(const Source& source, const Weights& rows, const Weights& columns, bool rounded,
              const std::vector<Operation>& operations, const Target& target) {
  if (rows.end > source.height || columns.end > source.width || !source.channels)
    throw std::invalid_argument("the weights reach outside the image");
  if (target.size != rows.runs.size() * columns.runs.size() * source.channels)
    throw std::invalid_argument("the output has the wrong size");
  if (rounded ? source.floats || (!target.floats && !operations.empty()) : !target.floats)
    throw std::invalid_argument("only uint8 is rounded, and only rounded values are written as uint8");
  std::vector<Operation> spread;
  for (const Operation& each : operations)
    spread.push_back(along_row(each, columns.runs.size(), source.channels));
  const Pass pass{source, rows, columns, rounded, spread, target};
#if defined(__x86_64__)
  if (use_vector_paths()) return run_avx2(pass);
#endif
  pass.run<Portable>();
}

}  // namespace feedline::image
