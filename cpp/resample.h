// The weights with which resizing blends pixels, along one axis.
//
// They depend only on a pixel's place in the resized image, never on which part of that image is asked for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "image_geometry.h"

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
  // Whether it is done as TensorFlow does it, to the last bit, rather than as exactly as can be.
  bool single = false;

  // Then these two blend across before they blend down. A linear run's weight is the share of its last pixel,
  // and an area's run may go on past the edge, whose pixel repeats.
  bool across_first() const {
    return single && (filter == Filter::kArea || (filter == Filter::kLinear && !antialias));
  }
};

double keys(double x, double a);
double radius_of(Filter filter);

// How many source pixels make one resized pixel.
float single_scale(const Axis& axis, Grid grid);
// Fills `weights` for one resized pixel, and gives its first source pixel. Not for kNearest.
int64_t weigh_single(const Axis& axis, const Sampling& sampling, int64_t pixel, std::vector<float>& weights);

// For each pixel that is kept along one axis, the weights of a run of source pixels.
class Weights {
 public:
  struct Run {
    size_t start, length, offset;
  };

  Weights(const Axis& axis, const Sampling& sampling);

  std::vector<Run> runs;
  std::vector<float> values;
  size_t begin = SIZE_MAX, end = 0;  // The pixels that any run reads, from the axis's start.
};

}  // namespace feedline::image
