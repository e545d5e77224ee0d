// Random numbers as pure functions of keys. Seeded orders and saved states rest on these exact values.
#pragma once

#include <cstdint>
#include <vector>

namespace feedline::rng {

// SplitMix64's finaliser.
inline uint64_t scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

inline uint64_t mix(uint64_t key, uint64_t salt) {
  return scramble(scramble(key + 0x9E3779B97F4A7C15) + salt);
}

// In [0, 1).
inline double uniform(uint64_t key) { return int64_t(mix(key, 0) >> 11) * 0x1p-53; }

// One of the many such numbers that a key stands for.
inline double draw(uint64_t key, uint64_t number) { return uniform(mix(key, number)); }

// A Feistel network, which permutes the numbers below `side` squared.
inline uint64_t encrypt(uint64_t number, uint64_t side, const std::vector<uint64_t>& round_keys) {
  uint64_t left = number / side, right = number % side;
  for (const uint64_t key : round_keys) {
    const uint64_t sum = left + ((scramble(right + key) >> 32) * side >> 32);
    left = right;
    right = sum < side ? sum : sum - side;
  }
  return left * side + right;
}

}  // namespace feedline::rng
