// Writing results straight to memory. An ordinary store first fetches the cache line that it replaces, and a
// block's worth of them pushes everything else out of the cache.
#pragma once

#include <algorithm>
#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline {

// While one lives, its thread may stream. Once it is gone, other threads see what was written.
struct Streaming {
#if defined(__x86_64__)
  ~Streaming() { _mm_sfence(); }
#endif
};

#if defined(__x86_64__)

// Copies values, widening uint16 to uint64 if those are the types. Returns the end of the output.
template <typename From, typename To>
__attribute__((target("avx2"))) To* stream_out(const From* from, const From* end, To* out) {
  static_assert(sizeof(From) == sizeof(To) || (sizeof(From) == 2 && sizeof(To) == 8));
  constexpr ptrdiff_t kHalfLine = 32 / sizeof(To);
  // Only whole lines are quick.
  while (from != end && reinterpret_cast<uintptr_t>(out) % 64) *out++ = *from++;
  while (end - from >= 2 * kHalfLine) {
    for (int half = 0; half < 2; ++half, from += kHalfLine, out += kHalfLine) {
      const __m256i values =
          sizeof(From) == sizeof(To)
              ? _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))
              : _mm256_cvtepu16_epi64(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
      _mm256_stream_si256(reinterpret_cast<__m256i*>(out), values);
    }
  }
  return std::copy(from, end, out);
}

#endif

}  // namespace feedline
