#include "float_images.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "cpu.h"

namespace feedline::image {
namespace {

#if defined(__x86_64__)
// Flattening compiles the loops a second time, for AVX2.
template <typename Work>
__attribute__((target("avx2"), flatten)) void with_avx2(const Work& work) {
  work();
}
#endif

template <typename Work>
void on_best_path(const Work& work) {
#if defined(__x86_64__)
  if (use_vector_paths()) return with_avx2(work);
#endif
  work();
}

float least(float a, float b) { return a < b ? a : b; }
float most(float a, float b) { return a > b ? a : b; }

// `change` gets the three values of each pixel, from planes, where the compiler can use vectors.
template <typename Change>
void change_colors(const float* pixels, size_t count, float* out, Change change) {
  constexpr size_t kPart = 256;
  on_best_path([=] {
    alignas(64) float red[kPart], green[kPart], blue[kPart];
    for (size_t first = 0; first < count; first += kPart) {
      const size_t size = std::min(kPart, count - first);
      const float* from = pixels + 3 * first;
      float* to = out + 3 * first;
      for (size_t i = 0; i < size; ++i)
        red[i] = from[3 * i], green[i] = from[3 * i + 1], blue[i] = from[3 * i + 2];
      for (size_t i = 0; i < size; ++i) change(red[i], green[i], blue[i]);
      for (size_t i = 0; i < size; ++i) to[3 * i] = red[i], to[3 * i + 1] = green[i], to[3 * i + 2] = blue[i];
    }
  });
}

// The colour at an angle, in sixths of a turn from red, that has these three values.
void place(float angle, float low, float middle, float high, float& red, float& green, float& blue) {
  const auto pick = [&](float from, float to, float inside, float other) {
    return (angle >= from) & (angle < to) ? inside : other;
  };
  red = pick(2, 4, low, pick(1, 5, middle, high));
  green = pick(1, 3, high, pick(4, 6, low, middle));
  blue = pick(3, 5, high, pick(2, 6, middle, low));
}

float modulo_two(float angle) { return angle - (angle >= 4 ? 4.f : angle >= 2 ? 2.f : 0.f); }

template <typename Count, typename OutCount>
void mix(const float* __restrict pixels, size_t count, Count channels, const float* __restrict weights,
         OutCount out_channels, float* __restrict out) {
  for (size_t i = 0; i < count; ++i)
    for (size_t k = 0; k < out_channels; ++k) {
      float sum = pixels[i * channels] * weights[k * channels];
      for (size_t c = 1; c < channels; ++c) sum += pixels[i * channels + c] * weights[k * channels + c];
      out[i * out_channels + k] = sum;
    }
}

}  // namespace

void turn_hue(const float* pixels, size_t count, float turns, float* out) {
  const float shift = (std::abs(turns) > 1 ? std::fmod(turns, 1.f) : turns) * 6;
  change_colors(pixels, count, out, [=](float& red, float& green, float& blue) {
    const float lesser = least(red, green), greater = most(red, green);
    const float low = least(lesser, blue), high = most(greater, blue), range = high - low;
    const float share = (most(lesser, least(greater, blue)) - low) / range, rest = 1 - share;
    const float if_greener = blue < red ? 1 + rest : blue > green ? 3 + rest : 2 + share;
    const float if_redder = blue < green ? share : blue > red ? 4 + share : 5 + rest;
    float angle = (range == 0 ? 0 : red < green ? if_greener : if_redder) + shift;
    angle += angle < 0 ? 6.f : 0.f;
    angle -= angle >= 12 ? 12.f : angle >= 6 ? 6.f : 0.f;
    const float part = modulo_two(angle);
    place(angle, low, low + (part < 1 ? part : 1 - (part - 1)) * range, high, red, green, blue);
  });
}

void scale_saturation(const float* pixels, size_t count, float factor, float* out) {
  change_colors(pixels, count, out, [=](float& red, float& green, float& blue) {
    const float high = most(red, most(green, blue)), range = high - least(red, least(green, blue));
    const float across = red == high ? green - blue : green == high ? blue - red : red - green;
    // TensorFlow adds the thirds of a turn in double precision. This keeps the sum's error in a second float.
    constexpr float kThird = 1.f / 3, kRest = 1.0 / 3 - kThird;
    const float thirds = red == high ? 0.f : green == high ? 1.f : 2.f, start = thirds * kThird;
    const float offset = 1 / (6 * range) * across, rough = start + offset;
    float hue = rough + (offset - (rough - start) + thirds * kRest);
    hue += hue < 0 ? 1.f : 0.f;
    // The hue of a grey is not a number, which `most` leaves out.
    const float angle = most(hue * 6, 0) - (hue >= 1 ? 6.f : 0.f);
    const float chroma = least(most(range / high * factor, 0), 1) * most(high, 0);
    const float low = high - chroma, middle = chroma * (1 - std::abs(modulo_two(angle) - 1));
    place(angle, low, middle + low, chroma + low, red, green, blue);
  });
}

void rgb_to_hsv(const float* pixels, size_t count, float* out) {
  change_colors(pixels, count, out, [](float& red, float& green, float& blue) {
    const float high = most(red, most(green, blue)), range = high - least(red, least(green, blue));
    const float across = red == high ? green - blue : green == high ? blue - red : red - green;
    const float hue = 1 / range * (1.f / 6) * across + (red == high     ? 0.f
                                                        : green == high ? 2.f / 6
                                                                        : 4.f / 6);
    red = range > 0 ? hue + (hue < 0 ? 1.f : 0.f) : 0.f, green = high > 0 ? range / high : 0.f, blue = high;
  });
}

void hsv_to_rgb(const float* pixels, size_t count, float* out) {
  change_colors(pixels, count, out, [](float& red, float& green, float& blue) {
    const float angle = red * 6, saturation = green, high = blue;
    const auto level = [=](float share) {
      return (1 - saturation + saturation * least(most(share, 0), 1)) * high;
    };
    red = level(std::abs(angle - 3) - 1), green = level(2 - std::abs(angle - 2)),
    blue = level(2 - std::abs(angle - 4));
  });
}

void mix_channels(const float* pixels, size_t count, size_t channels, const double* given,
                  size_t out_channels, float* out) {
  const std::vector<float> weights(given, given + channels * out_channels);
  constexpr std::integral_constant<size_t, 1> one;
  constexpr std::integral_constant<size_t, 3> three;
  on_best_path([&] {
    if (channels == 3 && out_channels == 1) return mix(pixels, count, three, weights.data(), one, out);
    if (channels == 1 && out_channels == 3) return mix(pixels, count, one, weights.data(), three, out);
    if (channels == 3 && out_channels == 3) return mix(pixels, count, three, weights.data(), three, out);
    mix(pixels, count, channels, weights.data(), out_channels, out);
  });
}

void channel_means(const float* pixels, size_t count, size_t channels, const float* centre, double* means) {
  const size_t total = count * channels, period = 32 * channels;
  std::vector<double> sums(period);
  const auto add = [&](auto term) {
    on_best_path([=, to = sums.data()] {
      for (size_t first = 0; first < total; first += period)
        for (size_t i = 0, size = std::min(period, total - first); i < size; ++i)
          to[i] += term(pixels[first + i]);
    });
  };
  if (centre)
    add([from = *centre](float value) { return (value - from) * (value - from); });
  else
    add([](float value) { return value; });
  std::fill_n(means, channels, 0);
  for (size_t i = 0; i < period; ++i) means[i % channels] += sums[i];
  for (size_t channel = 0; channel < channels; ++channel) means[channel] /= count;
}

void copy_pixels(const char* from, const Strides& from_strides, char* to, const Strides& to_strides,
                 size_t height, size_t width, size_t pixel_size) {
  const auto copy = [=](auto size) {
    // In strips, so that the lines which a transposition reads stay in the cache.
    const size_t strip = size_t(std::abs(from_strides.across)) > 64 ? 32 : width;
    for (size_t left = 0; left < width; left += strip)
      for (ptrdiff_t y = 0, right = std::min(left + strip, width); y < ptrdiff_t(height); ++y)
        for (ptrdiff_t x = left; x < right; ++x)
          std::memcpy(to + y * to_strides.down + x * to_strides.across,
                      from + y * from_strides.down + x * from_strides.across, size);
  };
  if (pixel_size == 1) return copy(std::integral_constant<size_t, 1>());
  if (pixel_size == 3) return copy(std::integral_constant<size_t, 3>());
  if (pixel_size == 4) return copy(std::integral_constant<size_t, 4>());
  pixel_size == 12 ? copy(std::integral_constant<size_t, 12>()) : copy(pixel_size);
}

template <typename T>
void sample(const T* pixels, size_t channels, const Positions& rows, const Positions& columns, float outside,
            float* out) {
  struct Between {
    size_t before, after;
    float share;  // Negative outside the image.
  };
  const auto between = [](const Positions& axis, size_t i, size_t stride) -> Between {
    const float at = axis.values[i];
    if (!(at >= 0 && double(at) <= axis.length - 1)) return {0, 0, -1};
    return {size_t(at) * stride, size_t(std::ceil(at)) * stride, at - std::floor(at)};
  };
  const auto blend = [](float from, float to, float share) {
    return share ? from + (to - from) * share : from;
  };
  std::vector<Between> across(columns.count);
  for (size_t x = 0; x < columns.count; ++x) across[x] = between(columns, x, channels);
  for (size_t y = 0; y < rows.count; ++y) {
    const Between down = between(rows, y, columns.length * channels);
    const T *upper = pixels + down.before, *lower = pixels + down.after;
    for (const auto [left, right, share] : across)
      for (size_t c = 0; c < channels; ++c)
        *out++ = down.share < 0 || share < 0
                     ? outside
                     : blend(blend(upper[left + c], upper[right + c], share),
                             blend(lower[left + c], lower[right + c], share), down.share);
  }
}

template void sample(const uint8_t*, size_t, const Positions&, const Positions&, float, float*);
template void sample(const float*, size_t, const Positions&, const Positions&, float, float*);

template <typename T>
void correlate(const T* pixels, size_t channels, const T* filter, const Sweep& rows, const Sweep& columns,
               T* out) {
  // Each row is filtered as one run of values, a stretch at a time, with each tap repeated along it.
  typedef T Lanes __attribute__((vector_size(32), aligned(sizeof(T)), may_alias));
  constexpr size_t kLanes = sizeof(Lanes) / sizeof(T), kSums = 8, kStretch = kSums * kLanes;
  const size_t taps = rows.taps * columns.taps, pattern_size = kStretch + channels;
  std::vector<T> patterns(taps * pattern_size);
  for (size_t tap = 0; tap < taps; ++tap)
    for (size_t i = 0; i < pattern_size; ++i)
      patterns[tap * pattern_size + i] = filter[tap * channels + i % channels];
  // A blur has the same taps for all channels, which spares half of the loads.
  bool alike = true;
  for (size_t i = 0; i < taps * channels; ++i)
    alike &= !std::memcmp(filter + i, filter + i - i % channels, sizeof(T));
  // Padded rows take turns in a ring, which has room for all that the filter spans.
  const size_t widest = std::max(columns.reach(), columns.before + columns.length) * channels;
  const size_t pitch = (widest / kStretch + 2) * kStretch + 2 * kLanes;
  const size_t span = (rows.taps - 1) * rows.dilation + 1, given_size = columns.length * channels;
  const size_t size = ((columns.count - 1) * columns.stride + 1) * channels;
  std::vector<T> rows_held(span * pitch + kLanes), line(size + kStretch);
  T* const ring =
      rows_held.data() + -reinterpret_cast<uintptr_t>(rows_held.data()) % sizeof(Lanes) / sizeof(T);
  std::vector<const T*> starts(taps);
  on_best_path([&] {
    for (size_t y = 0, next = 0; y < rows.count; ++y, out += columns.count * channels) {
      const size_t top = y * rows.stride;
      for (next = std::max(next, top); next < top + span; ++next) {
        T* const to = &ring[next % span * pitch + columns.before * channels];
        if (next >= rows.before && next - rows.before < rows.length)
          std::copy_n(pixels + (next - rows.before) * given_size, given_size, to);
        else
          std::fill_n(to, given_size, 0);
      }
      for (size_t row = 0; row < rows.taps; ++row) {
        const T* const start = &ring[(top + row * rows.dilation) % span * pitch];
        for (size_t column = 0; column < columns.taps; ++column)
          starts[row * columns.taps + column] = start + column * columns.dilation * channels;
      }
      const auto filter_row = [&](size_t step) {
        for (size_t i = 0; i < size; i += kStretch) {
          Lanes sums[kSums] = {};
          const T* weights = &patterns[step ? i % channels : 0];
          for (size_t tap = 0; tap < taps; ++tap, weights += pattern_size)
            for (size_t k = 0; k < kSums; ++k)
              sums[k] += *reinterpret_cast<const Lanes*>(weights + k * step) *
                         *reinterpret_cast<const Lanes*>(starts[tap] + i + k * kLanes);
          for (size_t k = 0; k < kSums; ++k) *reinterpret_cast<Lanes*>(&line[i + k * kLanes]) = sums[k];
        }
      };
      alike ? filter_row(0) : filter_row(kLanes);
      if (columns.stride == 1)
        std::copy_n(line.data(), size, out);
      else
        for (size_t x = 0; x < columns.count; ++x)
          std::copy_n(&line[x * columns.stride * channels], channels, out + x * channels);
    }
  });
}

template void correlate(const float*, size_t, const float*, const Sweep&, const Sweep&, float*);
template void correlate(const double*, size_t, const double*, const Sweep&, const Sweep&, double*);

}  // namespace feedline::image
