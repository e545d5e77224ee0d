// Changes of tone and sharpness, resizing and affine maps. An image is contiguous, with its channels last.
//
// The output must not overlap the input. Results do not depend on the CPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline::image {

constexpr size_t kLevels = 256;

struct Extent {
  size_t height, width, channels;
};

// `counts` gets 256 numbers for each channel.
void count_levels(const uint8_t* pixels, Extent extent, int64_t* counts);

// `tables` has 256 new values for each channel.
void map_levels(const uint8_t* pixels, Extent extent, const uint8_t* tables, uint8_t* out);

// Moves each value toward that of a smoothed image by `share`, or away from it. The outermost pixels stay.
void smooth(const uint8_t* pixels, Extent extent, float share, uint8_t* out);

// Filters downwards and then across, each with an odd number of weights. The image is reflected at its edges.
template <typename T>
void filter(const T* pixels, Extent extent, const std::vector<float>& down, const std::vector<float>& across,
            T* out);

// Bilinear or bicubic resizing with antialiasing, in whole numbers, across and then down, as Pillow does it.
void resize_exactly(const uint8_t* pixels, Extent extent, bool bicubic, Extent out_extent, uint8_t* out);

// The two rows of the matrix that takes (x, y, 1) of the output to (x, y) of the input.
using Matrix = std::array<double, 6>;

enum class Blending { kNearest, kBilinear, kBicubic };

// `fill` is the pixel that lies outside the input. Without blending, values are only copied, so the channels
// may be the bytes of wider numbers. Places are rounded to 1/1024 of a pixel, and to 1/32 for blending.
void warp(const uint8_t* pixels, Extent extent, const Matrix& back, Blending blending, const uint8_t* fill,
          Extent out_extent, uint8_t* out);

}  // namespace feedline::image
