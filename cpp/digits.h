// Decimal digits to numbers, eight at a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digits are loaded as they lie in memory");

namespace feedline {

// Appends to `number` the digits that begin the next `most` bytes, up to eight, and gives their count. It
// reads eight bytes in any case.
inline size_t append_digits(const char* at, size_t most, uint64_t& number) {
  static constexpr uint64_t kTens[] = {1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};
  uint64_t bytes;
  std::memcpy(&bytes, at, sizeof bytes);
  bytes ^= 0x3030303030303030;
  const uint64_t others = (bytes | (bytes + 0x7676767676767676)) & 0x8080808080808080;
  const size_t count = std::min<size_t>(others ? __builtin_ctzll(others) / 8 : 8, most);
  bytes = bytes << (32 - 4 * count) << (32 - 4 * count);
  bytes = (bytes * 10 + (bytes >> 8)) & 0x00FF00FF00FF00FF;
  bytes = (bytes * 100 + (bytes >> 16)) & 0x0000FFFF0000FFFF;
  number = number * kTens[count] + ((bytes * 10'000 + (bytes >> 32)) & 0xFFFFFFFF);
  return count;
}

}  // namespace feedline
