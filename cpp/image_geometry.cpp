#include "image_geometry.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

namespace feedline::image {
namespace {

int64_t checked(int64_t length, int64_t least) {
  if (length < least || length > INT32_MAX)
    throw std::invalid_argument("a side of an image is from 1 to 2147483647 pixels");
  return length;
}

// Makes the kept pixels the whole source.
void drop_the_rest(Axis& axis) {
  axis.start += axis.lowest();
  axis.source = axis.target = axis.count;
  axis.first = axis.step > 0 ? 0 : axis.count - 1;
}

bool fits(const Axis& axis, int64_t offset, int64_t length) {
  return offset >= 0 && length > 0 && offset <= axis.count - length;
}

void keep(Axis& axis, int64_t offset, int64_t length) {
  axis.first += offset * axis.step;
  axis.count = length;
}

int64_t spare(const Axis& axis, int64_t length) {
  return axis.count - std::clamp<int64_t>(length, 0, axis.count);
}

int64_t drawn_offset(const Axis& axis, int64_t length, double draw) {
  if (!(0 <= draw && draw < 1)) throw std::invalid_argument("a draw is outside [0, 1)");
  return draw * (spare(axis, length) + 1);
}

std::string sides(int64_t height, int64_t width) {
  return std::to_string(height) + " x " + std::to_string(width);
}

}  // namespace

Axis::Axis(int64_t length) : source(checked(length, 1)), target(length), count(length) {}

void Axis::flip() {
  first += step * (count - 1);
  step = -step;
}

void Axis::pad(int64_t before, int64_t after) {
  const int64_t length = checked(count + checked(before, 0) + checked(after, 0), 1);
  drop_the_rest(*this);
  keep(*this, -before, length);
}

void Axis::resize(int64_t length) {
  checked(length, 1);
  drop_the_rest(*this);
  target = count = length;
}

void Geometry::crop(int64_t top, int64_t left, int64_t height, int64_t width) {
  if (!fits(rows, top, height) || !fits(columns, left, width))
    throw std::out_of_range("a crop of " + sides(height, width) + " does not fit in an image of " +
                            sides(rows.count, columns.count));
  keep(rows, top, height);
  keep(columns, left, width);
}

void Geometry::center_crop(int64_t height, int64_t width) {
  crop(spare(rows, height) / 2, spare(columns, width) / 2, height, width);
}

void Geometry::random_crop(int64_t height, int64_t width, const Draw& draw) {
  crop(drawn_offset(rows, height, draw(0)), drawn_offset(columns, width, draw(1)), height, width);
}

void Geometry::random_area_crop(Interval scale, Interval ratio, size_t tries, const Draw& draw) {
  const double tallest = rows.count, widest = columns.count;
  for (size_t at = 2; at < 2 + 2 * tries; at += 2) {
    const double area = rows.count * columns.count * (scale.low + (scale.high - scale.low) * draw(at));
    const double shape = ratio.low * std::pow(ratio.high / ratio.low, draw(at + 1));
    const double height = std::rint(std::sqrt(area / shape)), width = std::rint(std::sqrt(area * shape));
    if (0 < height && height <= tallest && 0 < width && width <= widest)
      return random_crop(height, width, draw);
  }
  center_crop(std::max(1.0, std::min(tallest, std::rint(widest / ratio.low))),
              std::max(1.0, std::min(widest, std::rint(tallest * ratio.high))));
}

}  // namespace feedline::image
