#include "crc32c.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu.h"
#include "streaming.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define CRC_TARGET __attribute__((target("sse4.2,pclmul")))
#elif defined(__aarch64__) && defined(__clang__)
#define CRC_TARGET __attribute__((target("crc")))
#elif defined(__aarch64__)
#define CRC_TARGET __attribute__((target("+crc")))
#endif

namespace feedline {
namespace {

constexpr uint32_t kPolynomial = 0x82F63B78;

constexpr uint32_t add_zero_bits(uint32_t crc, size_t bits) {
  for (; bits; --bits) crc = (crc >> 1) ^ (crc & 1 ? kPolynomial : 0);
  return crc;
}

// Table i gives what byte i of a word becomes at the word's end, so a word takes one look-up a byte.
std::array<std::array<uint32_t, 256>, 8> make_tables() {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (size_t i = 0; i < 8; ++i) {
    for (uint32_t byte = 0; byte < 256; ++byte) tables[i][byte] = add_zero_bits(byte, 64 - 8 * i);
  }
  return tables;
}

uint64_t word_at(const uint8_t* data) {
  uint64_t word;
  std::memcpy(&word, data, sizeof word);
  return word;
}

uint32_t portable(const uint8_t* data, size_t size, const uint8_t*) {
  static const auto tables = make_tables();
  uint32_t crc = ~0u;
  for (; size >= 8; data += 8, size -= 8) {
    const uint64_t word = word_at(data) ^ crc;
    crc = 0;
    for (int i = 0; i < 8; ++i) crc ^= tables[i][(word >> 8 * i) & 255];
  }
  for (; size; ++data, --size) crc = (crc >> 8) ^ tables[7][(crc ^ *data) & 255];
  return ~crc;
}

#ifdef CRC_TARGET

#if defined(__x86_64__)
CRC_TARGET inline uint64_t add_word(uint64_t crc, uint64_t word) { return _mm_crc32_u64(crc, word); }
CRC_TARGET inline uint32_t add_byte(uint32_t crc, uint8_t byte) { return _mm_crc32_u8(crc, byte); }
// Without carries.
CRC_TARGET inline uint64_t multiply(uint64_t crc, uint32_t factor) {
  return _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128(crc), _mm_cvtsi64_si128(factor), 0));
}
#else
CRC_TARGET inline uint64_t add_word(uint64_t crc, uint64_t word) {
  asm("crc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  return crc;
}
CRC_TARGET inline uint32_t add_byte(uint32_t crc, uint8_t byte) {
  asm("crc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(uint32_t{byte}));
  return crc;
}
// Arm's instruction for this is in another extension, which some boards lack.
inline uint64_t multiply(uint64_t crc, uint32_t factor) {
  uint64_t product = 0;
  for (int bit = 0; bit < 32; ++bit) product ^= (factor & uint32_t{1} << bit) * crc;
  return product;
}
#endif

constexpr size_t kLongestLane = 256;  // In words.
constexpr size_t kLeastAhead = 2048;

struct Constants {
  // The CRC that n zero bytes turn into the initial one.
  uint32_t before_zeros[8] = {~0u};
  // Multiplying by this, and reducing, carries a CRC over n words of zeros: x^(64n - 33).
  uint32_t over_words[2 * kLongestLane + 1] = {0, 1};

  constexpr Constants() {
    for (size_t n = 1; n < 8; ++n) {
      uint32_t crc = before_zeros[n - 1];
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 31 ? (crc ^ kPolynomial) << 1 | 1 : crc << 1;
      before_zeros[n] = crc;
    }
    for (size_t n = 2; n <= 2 * kLongestLane; ++n) over_words[n] = add_zero_bits(over_words[n - 1], 64);
  }
};
constexpr Constants kConstants;

CRC_TARGET uint32_t hardware(const uint8_t* data, size_t size, const uint8_t* following) {
  uint64_t crc = ~0u;
  if (size < 8) {
    for (; size; ++data, --size) crc = add_byte(crc, *data);
    return ~crc;
  }
  // Zeros before the data make it whole words, with no branch on its size.
  const size_t zeros = -size % 8;
  crc = add_word(kConstants.before_zeros[zeros], word_at(data) << 8 * zeros);
  data += 8 - zeros;
  size_t words = (size - 1) / 8;
  // One stream would wait on the instruction's latency, so three lanes run at once and are then joined.
  while (words >= 12) {
    const size_t lane = std::min(words / 3, kLongestLane);
    uint64_t second = 0, third = 0;
    // The CPU follows only one stream in a page, so what comes after the lanes is asked for here.
    const bool jumps = following && words - 3 * lane < 12;
    const uint8_t* const base = jumps ? following : data;
    size_t ahead = jumps ? 0 : std::max(24 * lane, kLeastAhead);
    for (const uint8_t* end = data + 8 * lane; data != end; data += 8, ahead += 24) {
      prefetch(base, ahead);
      crc = add_word(crc, word_at(data));
      second = add_word(second, word_at(data + 8 * lane));
      third = add_word(third, word_at(data + 16 * lane));
    }
    const uint32_t* over = kConstants.over_words;
    crc = add_word(0, multiply(crc, over[2 * lane]) ^ multiply(second, over[lane])) ^ third;
    data += 16 * lane;
    words -= 3 * lane;
  }
  for (; words; data += 8, --words) crc = add_word(crc, word_at(data));
  return ~crc;
}

#endif

}  // namespace

Crc32c choose_crc32c() {
#ifdef CRC_TARGET
  if (use_vector_paths()) return hardware;
#endif
  return portable;
}

}  // namespace feedline
