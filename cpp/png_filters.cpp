#include "png_filters.h"

#include <cstring>
#include <vector>

namespace feedline::image {
namespace {

enum Filter : uint8_t { kNone, kSub, kUp, kAverage, kPaeth };

// A lane for each channel. A pixel waits for the one to its left, so only its channels can go side by side.
using Pixel = int16_t __attribute__((vector_size(16)));

template <size_t kChannels>
Pixel pixel_at(const uint8_t* bytes) {
  Pixel pixel = {};
  for (size_t channel = 0; channel < kChannels; ++channel) pixel[channel] = bytes[channel];
  return pixel;
}

Pixel magnitude(Pixel values) { return values > -values ? values : -values; }

Pixel paeth(Pixel left, Pixel above, Pixel corner) {
  const Pixel from_left = magnitude(above - corner), from_above = magnitude(left - corner);
  const Pixel from_corner = magnitude(above - corner + left - corner);
  const Pixel other = from_above > from_corner ? corner : above;
  return from_left > (from_above < from_corner ? from_above : from_corner) ? other : left;
}

template <size_t kChannels, typename Predict>
void add_predictions(const uint8_t* row, const uint8_t* previous, size_t size, uint8_t* out,
                     Predict predict) {
  Pixel left = {}, corner = {};
  for (size_t i = 0; i < size; i += kChannels) {
    const Pixel above = pixel_at<kChannels>(previous + i);
    left = (pixel_at<kChannels>(row + i) + predict(left, above, corner)) & 255;
    corner = above;
    for (size_t channel = 0; channel < kChannels; ++channel) out[i + channel] = left[channel];
  }
}

template <size_t kChannels>
bool unfilter(const uint8_t* filtered, size_t height, size_t size, uint8_t* out) {
  const std::vector<uint8_t> zeros(size);
  for (const uint8_t* previous = zeros.data(); height--; filtered += size + 1, previous = out, out += size) {
    const uint8_t filter = filtered[0], *row = filtered + 1;
    const auto add = [&](auto predict) { add_predictions<kChannels>(row, previous, size, out, predict); };
    if (filter > kPaeth) return false;
    if (filter == kNone) std::memcpy(out, row, size);
    if (filter == kSub) add([](Pixel left, Pixel, Pixel) { return left; });
    if (filter == kUp)
      for (size_t i = 0; i < size; ++i) out[i] = row[i] + previous[i];
    if (filter == kAverage) add([](Pixel left, Pixel above, Pixel) { return (left + above) >> 1; });
    if (filter == kPaeth)
      add([](Pixel left, Pixel above, Pixel corner) { return paeth(left, above, corner); });
  }
  return true;
}

}  // namespace

bool unfilter_png(const uint8_t* filtered, size_t height, size_t width, size_t channels, uint8_t* out) {
  if (!width || !channels || channels > 4) return false;
  constexpr decltype(&unfilter<1>) kByChannels[] = {unfilter<1>, unfilter<2>, unfilter<3>, unfilter<4>};
  return kByChannels[channels - 1](filtered, height, width * channels, out);
}

}  // namespace feedline::image
