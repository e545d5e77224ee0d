#include "fingerprint.h"

#include <cstring>
#include <utility>

namespace feedline {
namespace {

constexpr uint64_t kPrime0 = 0xc3a5c85c97cb3127, kPrime1 = 0xb492b66fbe98f273, kPrime2 = 0x9ae16a3b2f90404f;

template <typename Word = uint64_t>
uint64_t word_at(const char* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

uint64_t rotate(uint64_t word, int bits) { return word >> bits | word << (64 - bits); }

uint64_t fold(uint64_t word) { return word ^ word >> 47; }

uint64_t combine(uint64_t one, uint64_t other, uint64_t factor) {
  return fold((other ^ fold((one ^ other) * factor)) * factor) * factor;
}

inline uint64_t up_to_16(const char* text, size_t size) {
  const uint64_t factor = kPrime2 + 2 * size;
  if (size >= 8) {
    const uint64_t head = word_at(text) + kPrime2, tail = word_at(text + size - 8);
    return combine(rotate(tail, 37) * factor + head, (rotate(head, 25) + tail) * factor, factor);
  }
  if (size >= 4)
    return combine(size + 8 * word_at<uint32_t>(text), word_at<uint32_t>(text + size - 4), factor);
  if (!size) return kPrime2;
  const uint64_t head = word_at<uint8_t>(text) + 256 * word_at<uint8_t>(text + size / 2);
  return fold(head * kPrime2 ^ (size + 4 * word_at<uint8_t>(text + size - 1)) * kPrime0) * kPrime2;
}

struct Pair {
  uint64_t low = 0, high = 0;
};

Pair of_four_words(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t salt) {
  return {rotate(a + b, 43) + rotate(c, 30) + d, a + rotate(b + salt, 18) + c};
}

uint64_t up_to_64(const char* text, size_t size) {
  const char* end = text + size;
  const uint64_t factor = kPrime2 + 2 * size, head = word_at(text) * (size <= 32 ? kPrime1 : kPrime2);
  const Pair outer =
      of_four_words(head, word_at(text + 8), word_at(end - 8) * factor, word_at(end - 16) * kPrime2, kPrime2);
  const uint64_t hash = combine(outer.low, outer.high, factor);
  if (size <= 32) return hash;
  const Pair inner =
      of_four_words(word_at(text + 16) * factor, word_at(text + 24), (outer.low + word_at(end - 32)) * factor,
                    (hash + word_at(end - 24)) * factor, head);
  return combine(inner.low, inner.high, factor);
}

Pair of_32_bytes(const char* text, uint64_t low_seed, uint64_t high_seed) {
  const uint64_t first = low_seed + word_at(text), three = first + word_at(text + 8) + word_at(text + 16);
  const uint64_t last = word_at(text + 24);
  return {three + last, rotate(high_seed + first + last, 21) + rotate(three, 44) + first};
}

struct State {
  uint64_t x, y, z;
  Pair front, back;

  void take_64_bytes(const char* text, uint64_t factor, uint64_t weight) {
    x = rotate(x + y + front.low + word_at(text + 8), 37) * factor ^ back.high * weight;
    y = rotate(y + front.high + word_at(text + 48), 42) * factor + front.low * weight + word_at(text + 40);
    z = rotate(z + back.low, 33) * factor;
    front = of_32_bytes(text, front.high * factor, x + back.low);
    back = of_32_bytes(text + 32, z + back.high, y + word_at(text + 16));
    std::swap(x, z);
  }
};

uint64_t over_64(const char* text, size_t size) {
  constexpr uint64_t kSeed = 81, kSecondSeed = kSeed * kPrime1 + 113;
  State state{
      kSeed * kPrime2 + word_at(text), kSecondSeed, fold(kSecondSeed * kPrime2 + 113) * kPrime2, {}, {}};
  for (size_t done = 0; size - done > 64; done += 64) state.take_64_bytes(text + done, kPrime1, 1);
  // The last 64 bytes may overlap those before them.
  const uint64_t factor = kPrime1 + 2 * (state.z & 0xff);
  state.back.low += (size - 1) % 64;
  state.front.low += state.back.low;
  state.back.low += state.front.low;
  state.take_64_bytes(text + size - 64, factor, 9);
  return combine(combine(state.front.low, state.back.low, factor) + fold(state.y) * kPrime0 + state.z,
                 combine(state.front.high, state.back.high, factor) + state.x, factor);
}

inline uint64_t of_any_size(std::string_view text) {
  if (text.size() <= 16) return up_to_16(text.data(), text.size());
  return (text.size() <= 64 ? up_to_64 : over_64)(text.data(), text.size());
}

}  // namespace

uint64_t fingerprint64(std::string_view text) { return of_any_size(text); }

void hash_buckets(const Keys& given, int64_t buckets, int64_t* out) {
  if (buckets < 1) throw std::invalid_argument("there must be at least one bucket");
  const Keys keys = given;  // A store to `out` cannot change a copy, so it stays in registers.
  // On older CPUs a division costs more than the hash. This quotient is at most 1 too small.
  const uint64_t divisor = buckets, inverse = UINT64_MAX / divisor;
  Keys::Digits digits;
  for (size_t i = 0; i < keys.count; ++i) {
    const uint64_t hash = of_any_size(keys.at(i, digits));
    const uint64_t rest =
        hash - static_cast<uint64_t>(static_cast<__uint128_t>(hash) * inverse >> 64) * divisor;
    out[i] = rest < divisor ? rest : rest - divisor;
  }
}

}  // namespace feedline
