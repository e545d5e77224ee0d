// Which pixels of its source an image shows, after any crops, flips, padding and resizing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace feedline::image {

// The `source` pixels from `start` on are resized to `target`. Of those, `count` are kept, from `first` on,
// in steps of 1 or -1. After padding, the kept pixels reach beyond both ends.
struct Axis {
  explicit Axis(int64_t length);

  void flip();
  // These two follow only crops and, for `pad`, flips. They throw std::invalid_argument for a bad length.
  void pad(int64_t before, int64_t after);
  void resize(int64_t length);

  int64_t lowest() const { return step > 0 ? first : first - count + 1; }
  int64_t inside(int64_t pixel) const { return std::clamp<int64_t>(pixel, 0, source - 1); }

  int64_t start = 0, source, target, first = 0, step = 1, count;
};

struct Interval {
  double low, high;
};

// An image's random numbers, uniform in [0, 1), by their place.
using Draw = std::function<double(size_t)>;

// A crop that does not fit throws std::out_of_range.
struct Geometry {
  void crop(int64_t top, int64_t left, int64_t height, int64_t width);
  void center_crop(int64_t height, int64_t width);
  // Two draws choose the top and the left.
  void random_crop(int64_t height, int64_t width, const Draw& draw);
  // After those two, each pair of draws tries a share of the area and a ratio of width to height. If none
  // fits, the crop is the largest central one whose ratio is allowed.
  void random_area_crop(Interval scale, Interval ratio, size_t tries, const Draw& draw);

  Axis rows, columns;
};

}  // namespace feedline::image
