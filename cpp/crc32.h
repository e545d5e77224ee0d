// The checksum of a PNG's chunks, which is not crc32c.h's.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::image {

// `after[n][byte]` is the remainder of that byte when n more follow it.
struct Crc32Tables {
  constexpr Crc32Tables() {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t remainder = byte;
      for (auto& table : after) {
        for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1 ? 0xEDB88320 : 0);
        table[byte] = remainder;
      }
    }
  }
  uint32_t after[16][256] = {};
};
inline constexpr Crc32Tables kCrc32;

inline uint32_t crc32(const uint8_t* data, size_t size) {
  uint32_t remainder = ~0u;
  for (; size >= 16; size -= 16, data += 16) {
    uint32_t next = 0;
    for (int i = 15; i >= 0; --i)
      next ^= kCrc32.after[15 - i][uint8_t(data[i] ^ (i < 4 ? remainder >> 8 * i : 0))];
    remainder = next;
  }
  while (size--) remainder = remainder >> 8 ^ kCrc32.after[0][uint8_t(remainder ^ *data++)];
  return ~remainder;
}

}  // namespace feedline::image
