// Philox 4x32-10 (Salmon and others, 2011), which TensorFlow's random operations draw from.
#pragma once

#include <array>
#include <cstdint>

namespace feedline::rng {

// The four words of a 128-bit counter.
inline std::array<uint32_t, 4> philox(uint64_t low, uint64_t high, uint64_t key) {
  uint32_t a = low, b = low >> 32, c = high, d = high >> 32, first_key = key, second_key = key >> 32;
  for (int round = 0; round < 10; ++round, first_key += 0x9E3779B9, second_key += 0xBB67AE85) {
    const uint64_t one = uint64_t(a) * 0xD2511F53, other = uint64_t(c) * 0xCD9E8D57;
    a = (other >> 32) ^ b ^ first_key, b = other;
    c = (one >> 32) ^ d ^ second_key, d = one;
  }
  return {a, b, c, d};
}

}  // namespace feedline::rng
