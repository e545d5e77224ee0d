// Weights in single precision. Each is rounded at the same steps as TensorFlow's, so the order of the
// operations here matters.
#include <algorithm>
#include <cmath>

#include "resample.h"

namespace feedline::image {
namespace {

constexpr float kPi = 3.14159265358979323846;
// A plain cubic's positions are rounded to this many steps from one pixel to the next.
constexpr int kCubicSteps = 1024;
constexpr float kLeastTotal = 1000 * 0x1p-126f;

float weight_at(Filter filter, float x) {
  const float radius = radius_of(filter);
  if (x > radius || (x == radius && filter != Filter::kLanczos3 && filter != Filter::kLanczos5)) return 0;
  if (filter == Filter::kLinear) return 1 - x;
  if (filter == Filter::kGaussian) return std::exp(2.0 * -(x * x));
  if (filter == Filter::kCubic)
    return x < 1 ? (1.5f * x - 2.5f) * x * x + 1 : ((2.5f - 0.5f * x) * x - 4) * x + 2;
  if (filter == Filter::kMitchell)
    return x < 1 ? (7.f / 6 * x - 2) * x * x + 8.f / 9 : ((2 - 7.f / 18 * x) * x - 10.f / 3) * x + 16.f / 9;
  return x <= 1e-3 ? 1 : radius * std::sin(kPi * x) * std::sin(kPi * x / radius) / (kPi * kPi * x * x);
}

void normalize(std::vector<float>& weights) {
  float total = 0;
  for (float weight : weights) total += weight;
  const float factor = std::abs(total) >= kLeastTotal ? 1 / total : 0;
  for (float& weight : weights) weight *= factor;
}

// Any filter, stretched if it is to antialias.
int64_t weigh_span(const Axis& axis, const Sampling& sampling, int64_t pixel, std::vector<float>& weights) {
  const float scale = 1.0 / (float(axis.target) / float(axis.source)), centre = (pixel + 0.5f) * scale;
  const float stretch = sampling.antialias ? std::max(scale, 1.f) : 1, shrink = 1 / stretch;
  const float reach = float(radius_of(sampling.filter)) * stretch;
  const int64_t first = axis.inside(std::ceil(centre - reach - 0.5f));
  for (int64_t at = first, last = axis.inside(std::floor(centre + reach - 0.5f)); at <= last; ++at)
    weights.push_back(weight_at(sampling.filter, std::abs((at + 0.5f - centre) * shrink)));
  if (weights.empty()) weights.push_back(0);
  normalize(weights);
  return first;
}

int64_t weigh_cubic(const Axis& axis, bool sharp, float position, std::vector<float>& weights) {
  const int64_t left = std::floor(position), first = axis.inside(left - 1);
  const double past = std::rint((position - left) * kCubicSteps) / double(kCubicSteps);
  weights.assign(axis.inside(left + 2) - first + 1, 0);
  for (int64_t at = left - 1; at <= left + 2; ++at)
    if (sharp || at == axis.inside(at))
      weights[axis.inside(at) - first] += float(keys(std::abs(at - left - past), sharp ? -0.75 : -0.5));
  if (!sharp) normalize(weights);
  return first;
}

// How much of each pixel is covered.
int64_t weigh_area(float scale, int64_t pixel, std::vector<float>& weights) {
  const float from = pixel * scale, to = (pixel + 1) * scale;
  const int64_t first = from;
  for (int64_t at = first; at == first || at < to; ++at) {
    const bool starts = at<from, ends = at + 1> to;
    weights.push_back(starts ? (ends ? scale : at + 1 - from) : (ends ? to - at : 1));
  }
  return first;
}

}  // namespace

float single_scale(const Axis& axis, Grid grid) {
  const int corners = grid == Grid::kCorners && axis.source > 1 && axis.target > 1;
  return (axis.source - corners) / float(axis.target - corners);
}

int64_t weigh_single(const Axis& axis, const Sampling& sampling, int64_t pixel, std::vector<float>& weights) {
  const Filter filter = sampling.filter;
  const float scale = single_scale(axis, sampling.grid);
  weights.clear();
  if (filter == Filter::kArea) return weigh_area(scale, pixel, weights);
  if (sampling.antialias || filter > Filter::kArea) return weigh_span(axis, sampling, pixel, weights);
  const float position = sampling.grid == Grid::kHalfPixel ? (pixel + 0.5f) * scale - 0.5f : pixel * scale;
  if (filter != Filter::kLinear) return weigh_cubic(axis, filter == Filter::kSharpCubic, position, weights);
  const float left = std::floor(position), share = position - left;
  weights.assign(axis.inside(std::ceil(position)) - axis.inside(left) + 1, share);
  return axis.inside(left);
}

}  // namespace feedline::image
