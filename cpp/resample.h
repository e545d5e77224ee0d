// Resizing, cropping, flipping, arithmetic and a change of layout, in one pass over an image.
//
// An output value depends only on its place in the resized image, never on which part of that image is asked
// for, nor on the CPU: every path does the same float operations in the same order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline::image {

// kCubic is Keys' kernel with a = -0.5. kSharpCubic has a = -0.75 and repeats the edge pixel, where the
// others leave out what lies beyond the edge. The last two blur even an image that keeps its size.
enum class Filter {
  kNearest,
  kLinear,
  kCubic,
  kSharpCubic,
  kArea,
  kLanczos3,
  kLanczos5,
  kGaussian,
  kMitchell
};

// What the two images have in common: their outer edges, their first pixel's centre, or all corner centres.
enum class Grid { kHalfPixel, kOrigin, kCorners };

struct Sampling {
  Filter filter;
  Grid grid;
  bool antialias;
};

// `source` pixels are resized to `target`, and `count` of those are kept, from `first` on, in steps of 1 or
// -1.
struct Axis {
  int64_t source, target, first, step, count;
};

// For each pixel that is kept along one axis, the weights of a run of source pixels.
class Weights {
 public:
  struct Run {
    size_t start, length, offset;
  };

  Weights(const Axis& axis, const Sampling& sampling);

  std::vector<Run> runs;
  std::vector<float> values;
  size_t begin = SIZE_MAX, end = 0;  // The source pixels that any run reads.
};

// One of + - * /, with one constant or one for each channel.
struct Operation {
  char sign;
  std::vector<float> constants;
};

// uint8 or float32 pixels, whose rows are each contiguous and `stride` values apart.
struct Source {
  const void* data;
  bool floats;
  size_t height, width, channels;
  ptrdiff_t stride;
};

// Contiguous room for `size` uint8 or float32 values.
struct Target {
  void* data;
  bool floats;
  size_t size;
  bool channels_first;
};

// With `rounded`, resized values become whole numbers from 0 to 255 before the operations.
void resample(const Source& source, const Weights& rows, const Weights& columns, bool rounded,
              const std::vector<Operation>& operations, const Target& target);

}  // namespace feedline::image
