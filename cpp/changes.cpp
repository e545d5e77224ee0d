#include "changes.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "color.h"
#include "vectorized.h"

namespace feedline::image {
namespace {

// NaN becomes 0.
int clamped(double value, int most) { return value > 0 ? int(std::min<double>(value, most)) : 0; }

template <typename Function>
void map_values(const uint8_t* pixels, size_t size, uint8_t* out, Function function) {
  vectorized([=] {
    const uint8_t* const __restrict from = pixels;
    uint8_t* const __restrict to = out;
    const Function own = function;
    for (size_t i = 0, count = size; i < count; ++i) to[i] = own(from[i]);
  });
}

void stretch_table(const int64_t* counts, double cutoff, uint8_t* table) {
  int64_t sums[kLevels];
  std::partial_sum(counts, counts + kLevels, sums);
  const int64_t total = sums[kLevels - 1], cut = int64_t(total * cutoff) / 100;
  const auto level_of = [&](int64_t rank) { return std::lower_bound(sums, sums + kLevels, rank) - sums; };
  const int low = level_of(cut + 1), high = level_of(total - cut);
  if (low >= high) return std::iota(table, table + kLevels, 0);
  const double scale = 255.0 / (high - low);
  for (int level = 0; level < int(kLevels); ++level)
    table[level] = std::min(std::max(int(level * scale - low * scale), 0), 255);
}

void equalize_table(const int64_t* counts, uint8_t* table) {
  size_t lightest = kLevels - 1;
  while (lightest && !counts[lightest]) --lightest;
  const int64_t step = std::accumulate(counts, counts + lightest, int64_t(0)) / 255;
  if (!step) return std::iota(table, table + kLevels, 0);
  // The half keeps a rounded product on the right side of a whole number, and dividing would be slow.
  const double per_step = 1.0 / step;
  int64_t below = step / 2;
  for (size_t level = 0; level < kLevels; below += counts[level++])
    table[level] = std::min<int64_t>((below + 0.5) * per_step, 255);
}

void equalize_fully_table(const int64_t* counts, uint8_t* table) {
  const int64_t* const darkest = std::find_if(counts, counts + kLevels - 1, [](int64_t n) { return n; });
  const int64_t lighter = std::accumulate(darkest + 1, counts + kLevels, int64_t(0));
  if (!lighter) return std::iota(table, table + kLevels, 0);
  const double scale = 255.0 / lighter;
  int64_t sum = -*darkest;
  for (size_t level = 0; level < kLevels; ++level) {
    sum += counts[level];
    // Adding 2^52 rounds to the nearest whole number, ties to even.
    table[level] = clamped(sum * scale + 0x1p52 - 0x1p52, 255);
  }
}

// Counts only the darkest and the lightest value of each channel, which is far quicker than counting all.
void count_extremes(const uint8_t* pixels, Extent extent, int64_t* counts) {
  constexpr size_t kStretch = 96;
  const size_t size = extent.height * extent.width * extent.channels;
  if (kStretch % extent.channels || size < kStretch) return count_levels(pixels, extent, counts);
  uint8_t least[kStretch], most[kStretch];
  vectorized([&] {
    uint8_t low[kStretch], high[kStretch];
    std::memcpy(low, pixels + size - kStretch, kStretch), std::memcpy(high, low, kStretch);
    for (size_t first = 0; first + kStretch <= size; first += kStretch)
      for (size_t k = 0; k < kStretch; ++k) {
        const uint8_t value = pixels[first + k];
        low[k] = std::min(low[k], value), high[k] = std::max(high[k], value);
      }
    std::memcpy(least, low, kStretch), std::memcpy(most, high, kStretch);
  });
  for (size_t first = 0; first < kStretch; first += extent.channels)
    for (size_t k = 0; k < extent.channels; ++k)
      ++counts[k * kLevels + least[first + k]], ++counts[k * kLevels + most[first + k]];
}

template <typename MakeTable>
void map_by_histogram(const uint8_t* pixels, Extent extent, uint8_t* out, MakeTable make_table,
                      decltype(count_levels)* count = count_levels) {
  std::vector<int64_t> counts(extent.channels * kLevels);
  std::vector<uint8_t> tables(counts.size());
  count(pixels, extent, counts.data());
  for (size_t at = 0; at < counts.size(); at += kLevels) make_table(&counts[at], &tables[at]);
  uint8_t differs = 0;
  for (size_t at = 0; at < tables.size(); ++at) differs |= tables[at] ^ uint8_t(at);
  if (differs) return map_levels(pixels, extent, tables.data(), out);
  std::memcpy(out, pixels, extent.height * extent.width * extent.channels);
}

void apply(const uint8_t* pixels, Extent extent, const Change& change, Blending blending, const uint8_t* fill,
           uint8_t* out) {
  const size_t count = extent.height * extent.width, size = count * extent.channels;
  const double amount = change.values[0];
  const auto adjust = [&](double ColorChanges::* which) {
    ColorChanges changes{NAN, NAN, NAN, NAN};
    changes.*which = amount;
    adjust_colors(pixels, count, extent.channels, changes, out);
  };
  switch (change.kind) {
    case Kind::kNone:
      std::memcpy(out, pixels, size);
      return;
    case Kind::kWarp:
      return warp(pixels, extent, change.values, blending, fill, extent, out);
    case Kind::kBrightness:
      return adjust(&ColorChanges::brightness);
    case Kind::kContrast:
      return adjust(&ColorChanges::contrast);
    case Kind::kSaturation:
      return adjust(&ColorChanges::saturation);
    case Kind::kHue:
      return adjust(&ColorChanges::hue);
    case Kind::kSharpness:
      return smooth(pixels, extent, std::clamp(amount, -1e30, 1e30), out);
    case Kind::kPosterize:
      return map_values(pixels, size, out,
                        [mask = uint8_t(256 - (256 >> clamped(amount, 8)))](uint8_t v) { return v & mask; });
    case Kind::kSolarize:
      return map_values(pixels, size, out, [lowest = uint8_t(clamped(std::ceil(amount), 255))](uint8_t v) {
        return v >= lowest ? uint8_t(~v) : v;
      });
    case Kind::kStretch:
      return stretch(pixels, extent, 0, {}, out);
    case Kind::kEqualize:
      return map_by_histogram(pixels, extent, out, equalize_table);
    case Kind::kEqualizeFully:
      return map_by_histogram(pixels, extent, out, equalize_fully_table);
  }
}

}  // namespace

void stretch(const uint8_t* pixels, Extent extent, double cutoff, const std::vector<uint8_t>& ignored,
             uint8_t* out) {
  const auto make_table = [&](int64_t* counts, uint8_t* table) {
    for (const uint8_t level : ignored) counts[level] = 0;
    stretch_table(counts, cutoff, table);
  };
  map_by_histogram(pixels, extent, out, make_table,
                   cutoff || !ignored.empty() ? count_levels : count_extremes);
}

void apply_changes(const uint8_t* pixels, Extent extent, const std::vector<Change>& changes,
                   Blending blending, const uint8_t* fill, std::vector<uint8_t>& spare, uint8_t* out) {
  const auto acts = [](const Change& change) { return change.kind != Kind::kNone; };
  size_t left = std::count_if(changes.begin(), changes.end(), acts);
  if (!left) return apply(pixels, extent, {}, blending, fill, out);
  if (left > 1) spare.resize(extent.height * extent.width * extent.channels);
  for (const Change& change : changes) {
    if (!acts(change)) continue;
    // The two buffers take turns, so that the last change writes the output.
    uint8_t* const to = --left % 2 ? spare.data() : out;
    apply(pixels, extent, change, blending, fill, to);
    pixels = to;
  }
}

template <typename T>
void blend(const T* one, const T* other, size_t size, float share, float bias, T* out) {
  vectorized([=] {
    const T* const __restrict a = one, * const __restrict b = other;
    T* const __restrict to = out;
    const float kept = share, taken = 1 - share, added = bias;
    for (size_t i = 0, count = size; i < count; ++i) {
      const float sum = a[i] * kept + b[i] * taken;
      if constexpr (std::is_same_v<T, float>)
        to[i] = sum;
      else
        to[i] = int(sum + added);
    }
  });
}

template void blend(const uint8_t*, const uint8_t*, size_t, float, float, uint8_t*);
template void blend(const float*, const float*, size_t, float, float, float*);

}  // namespace feedline::image
