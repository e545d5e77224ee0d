#include "log1p.h"

#include <cstdint>
#include <cstring>
#include <limits>

#include "cpu.h"

namespace feedline {
namespace {

template <typename To, typename From>
[[gnu::always_inline]] inline To same_bits(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

// With 1 + x = 2^k (1 + f) and s = f / (2 + f), the logarithm is k log 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...).
// It has no branch, so that the compiler can work on several values at once.
template <int kTerms>
[[gnu::always_inline]] inline double series(double x) {
  // The first has trailing zeros, so that its product with k is exact.
  constexpr double kLog2High = 0x1.62e42fefa38p-1, kLog2Low = 0x1.ef35793c7673p-45;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr uint64_t kOne = 0x3ff0000000000000, kRootOfHalf = 0x3fe6a09e667f3bcd,
                     kMantissa = (uint64_t{1} << 52) - 1;
  const double sum = 1 + x;
  const uint64_t bits = same_bits<uint64_t>(sum) + (kOne - kRootOfHalf);
  const double k = same_bits<double>(same_bits<uint64_t>(0x1p52) | bits >> 52) - (0x1p52 + 1023);
  const double f = same_bits<double>((bits & kMantissa) + kRootOfHalf) - 1, s = f / (2 + f), square = s * s;
  double tail = 0;
#pragma GCC unroll 16
  for (int term = kTerms; term > 0; --term) tail = (tail + 2.0 / (2 * term + 1)) * square;
  const double lost_in_sum = (x - (sum - 1)) / sum, half = 0.5 * f * f;
  double result = k * kLog2High + (f - (half - (s * (half + tail) + (k * kLog2Low + lost_in_sum))));
  result = x == 0 ? x : result;
  result = x == kInfinity ? x : result;
  result = x > -1 ? result : std::numeric_limits<double>::quiet_NaN();
  return x == -1 ? -kInfinity : result;
}

template <typename T>
[[gnu::always_inline]] inline void each(const T* values, size_t count, T* out) {
  for (size_t i = 0; i < count; ++i) out[i] = static_cast<T>(series<sizeof(T) == 4 ? 7 : 11>(values[i]));
}

#ifdef __x86_64__
template <typename T>
[[gnu::target("avx2")]] void each_with_avx2(const T* values, size_t count, T* out) {
  each(values, count, out);
}
#endif

template <typename T>
void on_best_path(const T* values, size_t count, T* out) {
#ifdef __x86_64__
  if (use_vector_paths()) return each_with_avx2(values, count, out);
#endif
  each(values, count, out);
}

}  // namespace

void log1p(const float* values, size_t count, float* out) { on_best_path(values, count, out); }
void log1p(const double* values, size_t count, double* out) { on_best_path(values, count, out); }

}  // namespace feedline
