#include "crc32c.h"

#include <array>
#include <cstring>

#include "cpu.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define CRC_TARGET __attribute__((target("sse4.2")))
#elif defined(__aarch64__) && defined(__clang__)
#define CRC_TARGET __attribute__((target("crc")))
#elif defined(__aarch64__)
#define CRC_TARGET __attribute__((target("+crc")))
#endif

namespace feedline {
namespace {

constexpr uint32_t kPolynomial = 0x82F63B78;

// Table i gives what a byte becomes after `last - i` steps, so a word is handled by one look-up a byte.
template <size_t kTables>
std::array<std::array<uint32_t, 256>, kTables> make_tables(size_t last) {
  std::array<std::array<uint32_t, 256>, kTables> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (size_t steps = 1; steps <= last; ++steps) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? kPolynomial : 0);
      if (last - steps < kTables) tables[last - steps][byte] = crc;
    }
  }
  return tables;
}

uint64_t word_at(const uint8_t* data) {
  uint64_t word;
  std::memcpy(&word, data, sizeof word);
  return word;
}

uint32_t portable(const uint8_t* data, size_t size) {
  static const auto tables = make_tables<8>(8);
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
#else
CRC_TARGET inline uint64_t add_word(uint64_t crc, uint64_t word) {
  asm("crc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  return crc;
}
CRC_TARGET inline uint32_t add_byte(uint32_t crc, uint8_t byte) {
  asm("crc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(uint32_t{byte}));
  return crc;
}
#endif

// One stream would wait on the instruction's latency. Several lanes run at once, and are then joined by
// carrying the running CRC over a lane's worth of zeros.
CRC_TARGET uint32_t hardware(const uint8_t* data, size_t size) {
  constexpr size_t kLanes = 4, kLaneBytes = 64;
  static const auto carry = make_tables<4>(kLaneBytes);
  uint32_t crc = ~0u;
  for (; size >= kLanes * kLaneBytes; data += kLanes * kLaneBytes, size -= kLanes * kLaneBytes) {
    uint64_t lanes[kLanes] = {};
    for (size_t at = 0; at < kLaneBytes; at += 8) {
      for (size_t i = 0; i < kLanes; ++i) lanes[i] = add_word(lanes[i], word_at(data + i * kLaneBytes + at));
    }
    for (const uint64_t lane : lanes) {
      crc = static_cast<uint32_t>(lane) ^ carry[0][crc & 255] ^ carry[1][(crc >> 8) & 255] ^
            carry[2][(crc >> 16) & 255] ^ carry[3][crc >> 24];
    }
  }
  for (; size >= 8; data += 8, size -= 8) crc = static_cast<uint32_t>(add_word(crc, word_at(data)));
  for (; size; ++data, --size) crc = add_byte(crc, *data);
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
