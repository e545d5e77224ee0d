// Ways to have the compiler make plain loops over pixels quick.
#pragma once

#include <cstddef>
#include <type_traits>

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

}  // namespace feedline::image
