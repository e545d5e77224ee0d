#include "resample.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace feedline::image {
namespace {

constexpr double kPi = 3.14159265358979323846;

double lanczos(double x, double lobes) {
  if (x < 1e-6) return 1;
  return x < lobes ? lobes * std::sin(kPi * x) * std::sin(kPi * x / lobes) / (kPi * kPi * x * x) : 0;
}

// Mitchell and Netravali's cubic with B = C = 1/3.
double mitchell(double x) {
  if (x < 1) return ((21 * x - 36) * x * x + 16) / 18;
  return x < 2 ? (((36 - 7 * x) * x - 60) * x + 32) / 18 : 0;
}

double weight_at(Filter filter, double distance) {
  if (filter == Filter::kLinear) return std::max(0.0, 1 - distance);
  if (filter == Filter::kGaussian) return std::exp(-2 * distance * distance);
  if (filter == Filter::kMitchell) return mitchell(distance);
  if (filter == Filter::kCubic) return keys(distance, -0.5);
  return filter == Filter::kSharpCubic ? keys(distance, -0.75) : lanczos(distance, radius_of(filter));
}

// Fills `weights` for one output pixel, not yet adding up to 1, and gives the first source pixel.
int64_t weigh(const Axis& axis, const Sampling& sampling, int64_t pixel, std::vector<double>& weights) {
  const auto [filter, grid, antialias, single] = sampling;
  const auto inside = [&](double place) { return axis.inside(place); };
  const int corners = grid == Grid::kCorners && axis.target > 1;
  const double scale = double(axis.source - corners) / (axis.target - corners);
  const double half = grid == Grid::kHalfPixel ? 0.5 : 0;
  weights.assign(1, 1);
  if (axis.source == axis.target && filter < Filter::kGaussian) return pixel;
  if (filter == Filter::kNearest) {
    // In single precision, so that ties fall as they do in TensorFlow.
    const float place = float(pixel + half) * float(scale);
    return inside(corners ? std::round(place) : place);
  }
  const bool area = filter == Filter::kArea;
  const double stretch = antialias ? std::max(scale, 1.0) : 1;
  const double centre = area ? (pixel + 0.5) * scale - 0.5 : (pixel + half) * scale - half;
  const double reach = area ? (scale + 1) / 2 : radius_of(filter) * stretch;
  const int64_t low = std::floor(centre - reach) + 1, high = std::ceil(centre + reach) - 1;
  const int64_t start = inside(low);
  weights.assign(inside(high) - start + 1, 0);
  for (int64_t at = low; at <= high; ++at) {
    if (at != inside(at) && !area && filter != Filter::kSharpCubic) continue;
    const double distance = std::abs(at - centre);
    weights[inside(at) - start] +=
        area ? std::min({reach - distance, scale, 1.0}) : weight_at(filter, distance / stretch);
  }
  return start;
}

}  // namespace

double keys(double x, double a) {
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

double radius_of(Filter filter) {
  if (filter == Filter::kGaussian) return 1.5;
  if (filter == Filter::kLanczos3) return 3;
  if (filter == Filter::kLanczos5) return 5;
  return filter == Filter::kLinear ? 1 : 2;
}

Weights::Weights(const Axis& axis, const Sampling& sampling) {
  if (axis.lowest() < 0 || axis.lowest() + axis.count > axis.target)
    throw std::invalid_argument("the pixels to keep are outside the resized image");
  runs.reserve(axis.count);
  values.reserve(2 * axis.count);
  std::vector<double> exact;
  std::vector<float> weights;
  for (int64_t i = 0; i < axis.count; ++i) {
    const int64_t pixel = axis.first + i * axis.step;
    size_t start;
    if (sampling.single && sampling.filter != Filter::kNearest) {
      start = axis.inside(weigh_single(axis, sampling, pixel, weights));
    } else {
      start = weigh(axis, sampling, pixel, exact);
      double total = 0;
      for (double weight : exact) total += weight;
      weights.clear();
      for (double weight : exact) weights.push_back(total ? weight / total : 1.0 / exact.size());
    }
    runs.push_back({start, weights.size(), values.size()});
    for (float weight : weights) values.push_back(weight);
    begin = std::min(begin, start);
    end = std::max(end, std::min<size_t>(start + weights.size(), axis.source));
  }
}

}  // namespace feedline::image
