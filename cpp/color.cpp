#include "color.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "vectorized.h"

namespace feedline::image {
namespace {

// Beyond a factor of 512 every value is clipped anyway.
float limited(double factor) { return std::clamp(factor, -512.0, 512.0); }

// Moves a value away from a base, or toward it. The result has yet to be clipped.
int blended(float value, float base, float factor) { return (value - base) * factor + base; }

// Some pixels with a plane for each colour, where the compiler can use vectors.
template <size_t kColors>
struct Planes {
  static constexpr size_t kSize = 256;

  template <typename Count>
  void read(const uint8_t* __restrict pixels, size_t size, Count channels) {
    count = size;
    for (size_t i = 0; i < size; ++i)
      for (size_t color = 0; color < kColors; ++color) values[color][i] = pixels[i * channels + color];
  }

  template <typename Count>
  void write(uint8_t* __restrict pixels, Count channels) const {
    for (size_t i = 0, size = count; i < size; ++i)
      for (size_t color = 0; color < kColors; ++color) pixels[i * channels + color] = values[color][i];
  }

  // ITU-R BT.601, in 65536ths. The sum is below 2^24, so floats hold it exactly.
  int luma(size_t i) const {
    if constexpr (kColors == 1)
      return values[0][i];
    else
      return int(19595.f * values[0][i] + 38470.f * values[1][i] + 7471.f * values[2][i] + 32768.f) >> 16;
  }

  template <typename Base>
  void blend(double given, Base base_of) {
    if (std::isnan(given)) return;
    const float factor = limited(given);
    for (size_t i = 0, size = count; i < size; ++i) {
      const float base = base_of(i);
      for (auto& plane : values) plane[i] = std::min(std::max(blended(plane[i], base, factor), 0), 255);
    }
  }

  // Angles are in sixths of a turn, times the chroma, which avoids dividing by it.
  void turn(const float (&shifts)[3]) {
    for (size_t i = 0, size = count; i < size; ++i) {
      const int red = values[0][i], green = values[1][i], blue = values[2][i];
      const int value = std::max(red, std::max(green, blue)),
                range = value - std::min(red, std::min(green, blue));
      const int others = value == green ? blue - red + 2 * range : red - green + 4 * range;
      const float angle = value == red ? green - blue : others, chroma = range;
      for (size_t color = 0; color < 3; ++color) {
        const float turned = std::abs(angle + shifts[color] * chroma);
        const float away =
            least(least(turned, std::abs(turned - 6 * chroma)), std::abs(turned - 12 * chroma));
        // Adding 2^23 rounds to the nearest whole number, ties to even.
        values[color][i] = int(value - least(most(away - chroma, 0), chroma) + 0x1p23f) - (1 << 23);
      }
    }
  }

  static float least(float a, float b) { return a < b ? a : b; }
  static float most(float a, float b) { return a > b ? a : b; }

  size_t count;
  alignas(64) int values[kColors][kSize];
};

template <size_t kColors, typename Count>
void adjust(const uint8_t* pixels, size_t count, Count channels, const ColorChanges& changes, uint8_t* out) {
  Planes<kColors> planes;
  const auto each_part = [&](auto use) {
    for (size_t first = 0; first < count; first += planes.kSize) {
      planes.read(pixels + first * channels, std::min(planes.kSize, count - first), channels);
      planes.blend(changes.brightness, [](size_t) { return 0; });
      use(first);
    }
  };
  uint64_t total = 0;
  if (!std::isnan(changes.contrast))
    each_part([&](size_t) {
      int sum = 0;
      for (size_t i = 0; i < planes.count; ++i) sum += planes.luma(i);
      total += sum;
    });
  const float mean = std::floor(double(total) / count + 0.5);
  float shifts[3];
  for (int color = 0; color < 3; ++color) {
    const double sixths = std::fmod(6 * changes.hue - 2 * color + 1, 6);
    shifts[color] = (sixths < 0 ? sixths + 6 : sixths) - 1;
  }
  // One change that treats all values alike needs no planes.
  const bool keeps_colors = std::isnan(changes.saturation) && std::isnan(changes.hue);
  if (channels == kColors && keeps_colors && std::isnan(changes.brightness) != std::isnan(changes.contrast)) {
    const bool brightens = std::isnan(changes.contrast);
    const float base = brightens ? 0 : mean,
                factor = limited(brightens ? changes.brightness : changes.contrast);
    return store_clipped(count * channels, out, [=](size_t i) { return blended(pixels[i], base, factor); });
  }
  if (channels != kColors) std::memcpy(out, pixels, count * channels);
  each_part([&](size_t first) {
    planes.blend(changes.contrast, [&](size_t) { return mean; });
    if constexpr (kColors == 3) {
      planes.blend(changes.saturation, [&](size_t i) { return planes.luma(i); });
      if (!std::isnan(shifts[0])) planes.turn(shifts);
    }
    planes.write(out + first * channels, channels);
  });
}

void adjust_any(const uint8_t* pixels, size_t count, size_t channels, const ColorChanges& changes,
                uint8_t* out) {
  if (channels == 1) return adjust<1>(pixels, count, std::integral_constant<size_t, 1>(), changes, out);
  if (channels == 3) return adjust<3>(pixels, count, std::integral_constant<size_t, 3>(), changes, out);
  channels < 3 ? adjust<1>(pixels, count, channels, changes, out)
               : adjust<3>(pixels, count, channels, changes, out);
}

}  // namespace

void adjust_colors(const uint8_t* pixels, size_t count, size_t channels, const ColorChanges& changes,
                   uint8_t* out) {
  if (!count || !channels) return;
  vectorized([&] { adjust_any(pixels, count, channels, changes, out); });
}

}  // namespace feedline::image
