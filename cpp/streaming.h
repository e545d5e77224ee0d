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
  ~Streaming() {
#if defined(__x86_64__)
    _mm_sfence();
#endif
  }
};

#if defined(__x86_64__)

// Writes whole lines to an `out` that starts one, widening any uint16. Returns the end of the output.
template <typename From>
__attribute__((target("avx2"))) inline uint64_t* stream_lines(const From* from, size_t lines, uint64_t* out) {
  static_assert(sizeof(From) == 8 || sizeof(From) == 2);
  for (size_t half = 0; half < 2 * lines; ++half, from += 4, out += 4) {
    const __m256i values =
        sizeof(From) == 8 ? _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))
                          : _mm256_cvtepu16_epi64(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(out), values);
  }
  return out;
}

// The same for any number of values and any `out`. Only whole lines are quick.
template <typename From>
__attribute__((target("avx2"))) uint64_t* stream_out(const From* from, const From* end, uint64_t* out) {
  while (from != end && reinterpret_cast<uintptr_t>(out) % 64) *out++ = *from++;
  const size_t lines = (end - from) / 8;
  return std::copy(from + 8 * lines, end, stream_lines(from, lines, out));
}

#endif

}  // namespace feedline
