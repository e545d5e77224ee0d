// Changes of brightness, contrast, saturation and hue, in that order, on uint8 pixels. Alpha is left alone.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::image {

// Three factors, and turns of the colour wheel. NaN leaves a change out.
struct ColorChanges {
  double brightness, contrast, saturation, hue;
};

// The first channel is grey if there are fewer than three. Each change gives whole numbers from 0 to 255.
void adjust_colors(const uint8_t* pixels, size_t count, size_t channels, const ColorChanges& changes,
                   uint8_t* out);

}  // namespace feedline::image
