// Ways to have the compiler make plain loops over pixels quick.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "cpu.h"

namespace feedline::image {

// The loops are much tighter where the compiler knows the number of channels.
template <typename Work>
void with_count(size_t channels, Work work) {
  if (channels == 1) return work(std::integral_constant<size_t, 1>());
  channels == 3 ? work(std::integral_constant<size_t, 3>()) : work(channels);
}

#if defined(__x86_64__)
// Flattening compiles the work a second time, for AVX2.
template <typename Work>
__attribute__((target("avx2"), flatten)) void run_avx2(Work work) {
  work();
}
#endif

template <typename Work>
void vectorized(Work work) {
#if defined(__x86_64__)
  if (use_vector_paths()) return run_avx2(work);
#endif
  work();
}

// Works out `size` whole numbers with `value_at`, and stores them clipped to 0 to 255. Compilers narrow
// vectors poorly, so the numbers are made a stretch at a time and then packed.
template <typename ValueAt>
void store_clipped(size_t size, uint8_t* __restrict out, ValueAt value_at) {
  size_t done = 0;
#if defined(__x86_64__)
  constexpr size_t kStretch = 32;
  for (; done + kStretch <= size; done += kStretch) {
    alignas(32) int32_t values[kStretch];
#pragma GCC unroll 1
    for (size_t k = 0; k < kStretch; ++k) values[k] = value_at(done + k);
    for (size_t k = 0; k < kStretch; k += 16) {
      __m128i fours[4];
      std::memcpy(fours, values + k, sizeof fours);
      const __m128i bytes =
          _mm_packus_epi16(_mm_packs_epi32(fours[0], fours[1]), _mm_packs_epi32(fours[2], fours[3]));
      std::memcpy(out + done + k, &bytes, sizeof bytes);
    }
  }
#endif
  for (; done < size; ++done) out[done] = std::min(std::max<int32_t>(value_at(done), 0), 255);
}

}  // namespace feedline::image
