#include "augment.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "render_paths.h"
#include "vectorized.h"

namespace feedline::image {
namespace {

// Adding 2^23 rounds to the nearest whole number, ties to even.
int32_t to_byte(float value) {
  value = value > 0 ? value : 0;
  return int((value < 255 ? value : 255) + 0x1p23f) - (1 << 23);
}

size_t reflected(int64_t place, int64_t length) {
  if (place >= 0 && place < length) return place;
  const int64_t period = std::max<int64_t>(2 * (length - 1), 1);
  place = std::abs(place) % period;
  return place < length ? place : period - place;
}

// `sums` has room for two rows.
void smooth_row(const uint8_t* __restrict row, size_t size, size_t channels, float share,
                uint16_t* __restrict sums, uint8_t* __restrict out) {
  if (size <= 2 * channels) return;
  uint16_t* const __restrict totals = sums + size;
  const uint8_t* const inner = row + channels;
  const size_t count = size - 2 * channels;
  for (size_t i = 0; i < size; ++i) sums[i] = (row - size)[i] + row[i] + row[i + size];
  for (size_t i = 0; i < count; ++i)
    totals[i] = sums[i] + sums[i + channels] + sums[i + 2 * channels] + 4 * inner[i];
  store_clipped(count, out + channels, [=](size_t i) {
    const float value = inner[i];
    return to_byte(value + (float(totals[i]) / 13 - value) * share);
  });
}

// Each of `size` sums adds up `lines[tap][i] * weights[tap]`, in the order of the taps.
void weighted_sums(const std::vector<const float*>& lines, const std::vector<float>& weights, size_t size,
                   float* out) {
  // Explicit vectors keep the sums in registers.
  using Lanes = float __attribute__((vector_size(32)));
  constexpr size_t kLanes = 8, kSums = 4, kStretch = kLanes * kSums;
  for (size_t i = 0; i < size && size < kStretch; ++i) {
    float sum = 0;
    for (size_t tap = 0; tap < weights.size(); ++tap) sum += lines[tap][i] * weights[tap];
    out[i] = sum;
  }
  for (size_t next = 0; next < size && size >= kStretch; next += kStretch) {
    const size_t first = std::min(next, size - kStretch);  // The last stretch overlaps the one before.
    Lanes sums[kSums] = {};
    for (size_t tap = 0; tap < weights.size(); ++tap)
      for (size_t k = 0; k < kSums; ++k)
        sums[k] += reinterpret_cast<const Unaligned<Lanes>*>(lines[tap] + first)[k].lanes * weights[tap];
    for (size_t k = 0; k < kSums; ++k) reinterpret_cast<Unaligned<Lanes>*>(out + first)[k].lanes = sums[k];
  }
}

template <typename T>
void add_weighted(const T* __restrict values, float weight, size_t size, float* __restrict sums) {
  for (size_t i = 0; i < size; ++i) sums[i] += values[i] * weight;
}

constexpr int kWeightBits = 22, kHalfWeight = 1 << (kWeightBits - 1);

uint8_t from_weighted(int32_t sum) { return std::min(std::max(sum >> kWeightBits, 0), 255); }

// In squares of 16, where four rounds of interleaving do it.
void transpose(const uint8_t* from, size_t from_pitch, size_t rows, size_t columns, uint8_t* to,
               size_t to_pitch) {
  constexpr size_t kSide = 16;
  if (rows < kSide || columns < kSide) {
    for (size_t y = 0; y < rows; ++y)
      for (size_t x = 0; x < columns; ++x) to[x * to_pitch + y] = from[y * from_pitch + x];
    return;
  }
  for (size_t next_row = 0; next_row < rows; next_row += kSide)
    for (size_t next_column = 0; next_column < columns; next_column += kSide) {
      const size_t top = std::min(next_row, rows - kSide), left = std::min(next_column, columns - kSide);
      uint8_t square[kSide * kSide], mixed[kSide * kSide];
      const auto interleave = [](const uint8_t* __restrict values, uint8_t* __restrict out) {
        constexpr size_t kHalf = kSide * kSide / 2;
        for (size_t i = 0; i < kHalf; ++i) out[2 * i] = values[i], out[2 * i + 1] = values[kHalf + i];
      };
      for (size_t k = 0; k < kSide; ++k)
        std::memcpy(square + k * kSide, from + (top + k) * from_pitch + left, kSide);
      for (int round = 0; round < 2; ++round) interleave(square, mixed), interleave(mixed, square);
      for (size_t k = 0; k < kSide; ++k)
        std::memcpy(to + (left + k) * to_pitch + top, square + k * kSide, kSide);
    }
}

// Each new pixel along an axis is a sum of the same number of old ones, some of which may weigh nothing.
struct Taps {
  Taps(int64_t source, int64_t target, bool bicubic) : starts(target) {
    const double step = double(source) / target, stretch = std::max(step, 1.0);
    const double reach = (bicubic ? 2 : 1) * stretch;
    count = std::min<int64_t>(int64_t(2 * reach) + 1, source);
    weights.resize(target * count);
    std::vector<double> shares;
    for (int64_t i = 0; i < target; ++i) {
      const double center = (i + 0.5) * step;
      const int64_t begin = std::max<int64_t>(center - reach + 0.5, 0);
      const int64_t end = std::min({int64_t(center + reach + 0.5), source, begin + int64_t(count)});
      double total = 0;
      shares.clear();
      for (int64_t at = begin; at < end; ++at) {
        const double x = std::abs((at - center + 0.5) * (1 / stretch));
        const double cubic = x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
        total += shares.emplace_back(bicubic ? (x < 2 ? cubic : 0) : std::max(1 - x, 0.0));
      }
      starts[i] = std::min<int64_t>(begin, source - count);
      int32_t* weight = &weights[i * count + begin - starts[i]];
      for (const double share : shares)
        *weight++ = share / total * (1 << kWeightBits) + (share < 0 ? -0.5 : 0.5);
    }
  }

  size_t count;
  std::vector<size_t> starts;
  std::vector<int32_t> weights;
};

// Blends lines of `size` values into line `i` of the result.
void blend_lines(const uint8_t* __restrict lines, size_t size, const Taps& taps, size_t i,
                 uint8_t* __restrict out) {
  constexpr size_t kStretch = 32;
  const size_t count = taps.count;
  const int32_t* const weights = &taps.weights[i * count];
  lines += taps.starts[i] * size;
  const auto blend = [&](size_t first, auto length) {
    int32_t sums[kStretch];
    for (size_t k = 0; k < length; ++k) sums[k] = kHalfWeight;
    for (size_t tap = 0; tap < count; ++tap)
      for (size_t k = 0; k < length; ++k) sums[k] += lines[tap * size + first + k] * weights[tap];
    for (size_t k = 0; k < length; ++k) out[first + k] = from_weighted(sums[k]);
  };
  if (size < kStretch) return blend(0, size);
  for (size_t first = 0; first < size; first += kStretch)
    blend(std::min(first, size - kStretch), std::integral_constant<size_t, kStretch>());
}

constexpr int kPlaceBits = 10, kBlendBits = 5;

// Far enough out to miss every image, and near enough that sums cannot overflow. NaN goes there too.
int64_t fixed_point(double place) {
  return std::abs(place) < 0x1p40 ? std::llrint(place * (1 << kPlaceBits)) : int64_t(1) << 52;
}

struct Place {
  int64_t x, y;
};

constexpr int kWhole = 1 << kBlendBits;

// The weights of four neighbours, for each place between the middle two.
const auto kCubicWeights = [] {
  const auto near = [](float x) { return (1.25f * x - 2.25f) * x * x + 1; };
  const auto far = [](float x) { return ((3.75f - 0.75f * x) * x - 6) * x + 3; };
  std::array<std::array<float, 4>, kWhole> weights;
  for (int step = 0; step < kWhole; ++step) {
    const float x = float(step) / kWhole;
    weights[step] = {far(1 + x), near(x), near(1 - x), far(2 - x)};
  }
  return weights;
}();

template <typename Count>
void warp_row(const uint8_t* __restrict pixels, uint64_t height, uint64_t width, Count channels, Place start,
              const std::vector<Place>& steps, Blending blending, const uint8_t* __restrict fill,
              uint8_t* __restrict out) {
  const auto at = [&](uint64_t x, uint64_t y) {
    return x < width && y < height ? pixels + (y * width + x) * channels : fill;
  };
  if (blending == Blending::kNearest) {
    for (const Place step : steps) {
      std::memcpy(out, at((start.x + step.x) >> kPlaceBits, (start.y + step.y) >> kPlaceBits), channels);
      out += channels;
    }
    return;
  }
  for (const Place step : steps) {
    const int64_t x = start.x + step.x, y = start.y + step.y, left = x >> kPlaceBits, top = y >> kPlaceBits;
    const int across = (x >> (kPlaceBits - kBlendBits)) & (kWhole - 1),
              down = (y >> (kPlaceBits - kBlendBits)) & (kWhole - 1);
    if (blending == Blending::kBicubic) {
      const auto &of_columns = kCubicWeights[across], &of_rows = kCubicWeights[down];
      const bool inside = left >= 1 && top >= 1 && left + 5 <= int64_t(width) && top + 3 <= int64_t(height);
      // Three channels are read as four, and all twelve values of a row as sixteen.
      if (channels == 3 && inside) {
        const uint8_t* const corner = pixels + ((top - 1) * width + left - 1) * 3;
        float columns[16] = {}, sums[4] = {};
        for (size_t row = 0; row < 4; ++row)
          add_weighted(corner + row * width * 3, of_rows[row], 16, columns);
        for (size_t column = 0; column < 4; ++column)
          add_weighted(columns + 3 * column, of_columns[column], 4, sums);
        for (size_t i = 0; i < 3; ++i) *out++ = to_byte(sums[i]);
        continue;
      }
      for (size_t i = 0; i < channels; ++i) {
        float sum = 0;
        for (int column = 0; column < 4; ++column) {
          float blended = 0;
          for (int row = 0; row < 4; ++row) blended += at(left - 1 + column, top - 1 + row)[i] * of_rows[row];
          sum += blended * of_columns[column];
        }
        *out++ = to_byte(sum);
      }
      continue;
    }
#if defined(__x86_64__)
    // Both pixels of a row are read as eight bytes. The sums are those below, in another order.
    if (channels == 3 && left >= 0 && top >= 0 && left + 3 <= int64_t(width) && top + 2 <= int64_t(height)) {
      const auto weighted = [&](int64_t row, int weight) {
        const __m128i both =
            _mm_loadl_epi64(reinterpret_cast<const __m128i*>(pixels + (row * width + left) * 3));
        return _mm_mullo_epi16(_mm_unpacklo_epi8(both, __m128i{}), _mm_set1_epi16(weight));
      };
      const __m128i columns = _mm_add_epi16(weighted(top, kWhole - down), weighted(top + 1, down));
      __m128i sums = _mm_madd_epi16(_mm_unpacklo_epi16(columns, _mm_srli_si128(columns, 6)),
                                    _mm_set1_epi32(across << 16 | (kWhole - across)));
      sums = _mm_srli_epi32(_mm_add_epi32(sums, _mm_set1_epi32(kWhole * kWhole / 2)), 2 * kBlendBits);
      const int32_t color = _mm_cvtsi128_si32(_mm_packus_epi16(_mm_packs_epi32(sums, sums), sums));
      std::memcpy(std::exchange(out, out + 3), &color, 3);
      continue;
    }
#endif
    const uint8_t *a = at(left, top), *b = at(left + 1, top), *c = at(left, top + 1),
                  *d = at(left + 1, top + 1);
    for (size_t i = 0; i < channels; ++i) {
      const int upper = a[i] * kWhole + (b[i] - a[i]) * across,
                lower = c[i] * kWhole + (d[i] - c[i]) * across;
      *out++ = (upper * kWhole + (lower - upper) * down + kWhole * kWhole / 2) >> 2 * kBlendBits;
    }
  }
}

// The nearest pixels of three channels, in two tight loops: one finds them, and one copies them as four
// bytes.
class NearestColors {
 public:
  NearestColors(Extent extent, const std::vector<Place>& steps) : extent_(extent), count_(steps.size()) {
    const auto [height, width, channels] = extent;
    if (channels != 3 || height * width >= kFar / 3 || !std::all_of(steps.begin(), steps.end(), is_near))
      return;
    numbers_.resize(3 * count_);
    for (size_t i = 0; i < count_; ++i) numbers_[i] = steps[i].x, numbers_[count_ + i] = steps[i].y;
  }

  // False if it leaves the row to `warp_row`.
  bool copy_row(const uint8_t* __restrict pixels, Place start, const uint8_t* __restrict fill,
                uint8_t* __restrict out) {
    if (numbers_.empty() || !is_near(start)) return false;
    const int32_t count = count_, x0 = start.x, y0 = start.y;
    const uint32_t height = extent_.height, width = extent_.width, last = 3 * (height * width - 1);
    const int32_t* const __restrict xs = numbers_.data(), * const __restrict ys = xs + count;
    int32_t* const __restrict offsets = numbers_.data() + 2 * count;
    // A straight line enters the image once, so the pixels inside it are neighbours.
    int32_t begin = count, inside = 0, reads_last = 0;
    for (int32_t i = 0; i < count; ++i) {
      const uint32_t x = (x0 + xs[i]) >> kPlaceBits, y = (y0 + ys[i]) >> kPlaceBits;
      const uint32_t offset = 3 * (y * width + x);
      const int32_t hits = (x < width) & (y < height);
      offsets[i] = offset;
      begin = std::min(begin, i + ((hits - 1) & count));
      inside += hits;
      reads_last |= hits & (offset == last);
    }
    if (reads_last) return false;
    uint8_t color[4] = {fill[0], fill[1], fill[2]};
    const auto copy = [&](int32_t from, int32_t to, auto source_of) {
#pragma GCC unroll 8
      for (size_t i = from, end = std::min(to, count - 1); i < end; ++i)
        std::memcpy(out + 3 * i, source_of(i), 4);
      if (from < to && to == count) std::memcpy(out + 3 * size_t(count - 1), source_of(count - 1), 3);
    };
    copy(0, begin, [&](size_t) { return color; });
    copy(begin, begin + inside, [&](size_t i) { return pixels + offsets[i]; });
    copy(begin + inside, count, [&](size_t) { return color; });
    return true;
  }

 private:
  static constexpr int64_t kFar = 1 << 30;
  static bool is_near(Place place) { return std::abs(place.x) < kFar && std::abs(place.y) < kFar; }

  const Extent extent_;
  const size_t count_;
  std::vector<int32_t> numbers_;
};

}  // namespace

void count_levels(const uint8_t* pixels, Extent extent, int64_t* counts) {
  // Neighbours are often equal, so they are counted apart, lest each sum wait for the one before.
  constexpr size_t kCopies = 4;
  const size_t count = extent.height * extent.width, size = extent.channels * kLevels;
  std::vector<int64_t> copies(kCopies * size);
  with_count(extent.channels, [&](auto channels) {
    int64_t* const __restrict all = copies.data();
    const size_t period = kCopies * channels, total = count * channels;
    size_t i = 0;
    for (; i + period <= total; i += period)
      for (size_t k = 0; k < period; ++k) ++all[k * kLevels + pixels[i + k]];
    for (size_t k = 0; i + k < total; ++k) ++all[k * kLevels + pixels[i + k]];
  });
  std::fill_n(counts, size, 0);
  for (size_t copy = 0; copy < kCopies; ++copy)
    for (size_t i = 0; i < size; ++i) counts[i] += copies[copy * size + i];
}

void map_levels(const uint8_t* pixels, Extent extent, const uint8_t* tables, uint8_t* out) {
  with_count(extent.channels, [=](auto channels) {
    const uint8_t* const __restrict from = pixels, * const __restrict table = tables;
    uint8_t* const __restrict to = out;
    for (size_t i = 0, size = extent.height * extent.width * channels; i < size; i += channels)
      for (size_t k = 0; k < channels; ++k) to[i + k] = table[k * kLevels + from[i + k]];
  });
}

void smooth(const uint8_t* pixels, Extent extent, float share, uint8_t* out) {
  const size_t size = extent.width * extent.channels;
  std::memcpy(out, pixels, extent.height * size);
  std::vector<uint16_t> sums(2 * size);
  vectorized([&] {
    for (size_t y = 1; y + 1 < extent.height; ++y)
      smooth_row(pixels + y * size, size, extent.channels, share, sums.data(), out + y * size);
  });
}

template <typename T>
void filter(const T* pixels, Extent extent, const std::vector<float>& down, const std::vector<float>& across,
            T* out) {
  const size_t channels = extent.channels, size = extent.width * channels;
  const int64_t height = extent.height, width = extent.width, reach = across.size() / 2;
  std::vector<float> padded(size + 2 * reach * channels), sums(size);
  float* const row = padded.data() + reach * channels;
  // Each row of bytes is made floats once. The rows under the filter are neighbours, so they take turns here.
  const size_t slots = std::is_same_v<T, float> ? 0 : std::min<size_t>(down.size(), height);
  std::vector<float> widened(slots * size);
  std::vector<size_t> held(slots, SIZE_MAX);
  const auto floats_of = [&](size_t y) -> const float* {
    if constexpr (std::is_same_v<T, float>) {
      return pixels + y * size;
    } else {
      float* const slot = &widened[y % slots * size];
      if (std::exchange(held[y % slots], y) != y) std::copy_n(pixels + y * size, size, slot);
      return slot;
    }
  };
  std::vector<const float*> rows(down.size()), shifted;
  for (size_t tap = 0; tap < across.size(); ++tap) shifted.push_back(padded.data() + tap * channels);
  vectorized([&] {
    for (int64_t y = 0; y < height; ++y) {
      for (size_t tap = 0; tap < down.size(); ++tap)
        rows[tap] = floats_of(reflected(y + tap - down.size() / 2, height));
      weighted_sums(rows, down, size, row);
      for (int64_t away = 1; away <= reach; ++away)
        for (const int64_t x : {-away, width - 1 + away}) {
          const float* const from = row + reflected(x, width) * channels;
          for (size_t k = 0; k < channels; ++k) (row + x * int64_t(channels))[k] = from[k];
        }
      if constexpr (std::is_same_v<T, float>) {
        weighted_sums(shifted, across, size, out + y * size);
      } else {
        weighted_sums(shifted, across, size, sums.data());
        store_clipped(size, out + y * size, [values = sums.data()](size_t i) { return to_byte(values[i]); });
      }
    }
  });
}

template void filter(const uint8_t*, Extent, const std::vector<float>&, const std::vector<float>&, uint8_t*);
template void filter(const float*, Extent, const std::vector<float>&, const std::vector<float>&, float*);

void resize_exactly(const uint8_t* pixels, Extent extent, bool bicubic, Extent out_extent, uint8_t* out) {
  // To blend across, a band of rows is turned on its side, so that a column is a line.
  constexpr size_t kBand = 32;
  const Taps across(extent.width, out_extent.width, bicubic), down(extent.height, out_extent.height, bicubic);
  const size_t old_size = extent.width * extent.channels, size = out_extent.width * extent.channels;
  const size_t line = kBand * extent.channels;
  const bool keeps_width = size == old_size, keeps_height = extent.height == out_extent.height;
  std::vector<uint8_t> turned(old_size * kBand), blended(size * kBand);
  std::vector<uint8_t> between(keeps_width || keeps_height ? 0 : extent.height * size);
  uint8_t* const narrowed = keeps_height ? out : between.data();
  vectorized([&] {
    for (size_t top = 0; top < extent.height && !keeps_width; top += kBand) {
      const size_t rows = std::min(kBand, extent.height - top);
      transpose(pixels + top * old_size, old_size, rows, old_size, turned.data(), kBand);
      for (size_t x = 0; x < out_extent.width; ++x)
        blend_lines(turned.data(), line, across, x, &blended[x * line]);
      transpose(blended.data(), kBand, size, rows, &narrowed[top * size], size);
    }
    for (size_t y = 0; y < out_extent.height && (keeps_width || !keeps_height); ++y)
      blend_lines(keeps_width ? pixels : narrowed, size, down, y, out + y * size);
  });
}

void warp(const uint8_t* pixels, Extent extent, const Matrix& back, Blending blending, const uint8_t* fill,
          Extent out_extent, uint8_t* out) {
  // Blending changes nothing where every pixel lands on another.
  if (std::all_of(back.begin(), back.end(), [](double each) { return each == std::floor(each); }))
    blending = Blending::kNearest;
  const bool blend = blending != Blending::kNearest;
  const int64_t width = out_extent.width, half = 1 << (kPlaceBits - 1 - (blend ? kBlendBits : 0));
  std::vector<Place> steps(width);
  for (int64_t x = 0; x < width; ++x) steps[x] = {fixed_point(back[0] * x), fixed_point(back[3] * x)};
  const bool only_shifts_rows = !blend && back[0] == 1 && back[3] == 0;
  NearestColors nearest(extent,
                        blend || only_shifts_rows || width > INT32_MAX / 2 ? std::vector<Place>() : steps);
  with_count(extent.channels, [&](auto channels) {
    for (size_t y = 0; y < out_extent.height; ++y) {
      const Place start{fixed_point(back[1] * y + back[2]) + half, fixed_point(back[4] * y + back[5]) + half};
      uint8_t* const row = out + y * width * channels;
      if (!only_shifts_rows) {
        vectorized([&] {
          if (nearest.copy_row(pixels, start, fill, row)) return;
          warp_row(pixels, extent.height, extent.width, channels, start, steps, blending, fill, row);
        });
        continue;
      }
      const int64_t shift = start.x >> kPlaceBits, begin = std::clamp<int64_t>(-shift, 0, width);
      const uint64_t from = start.y >> kPlaceBits;
      const int64_t end =
          from < extent.height ? std::clamp<int64_t>(int64_t(extent.width) - shift, begin, width) : begin;
      for (int64_t x = 0; x < begin; ++x) std::memcpy(row + x * channels, fill, channels);
      if (begin < end)
        std::memcpy(row + begin * channels, pixels + (from * extent.width + begin + shift) * channels,
                    (end - begin) * channels);
      for (int64_t x = end; x < width; ++x) std::memcpy(row + x * channels, fill, channels);
    }
  });
}

}  // namespace feedline::image
