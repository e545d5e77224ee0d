#include "deflate_blocks.h"

#include <algorithm>
#include <cstring>

namespace feedline::deflate {
namespace {

// The fields of a header are those of RFC 1951, section 3.2.7.
constexpr int kLengthOrder[19] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};

struct Bits {
  // At least 57, with zeros past the end.
  uint64_t at(size_t bit) const {
    uint64_t word = 0;
    if (const size_t byte = bit / 8; byte + 8 <= size) {
      std::memcpy(&word, data + byte, 8);
    } else if (byte < size) {
      std::memcpy(&word, data + byte, size - byte);
    }
    return word >> bit % 8;
  }

  const uint8_t* data;
  size_t size;
};

// The share of a code that four 3-bit lengths take, in 128ths. Those of a complete code take it all.
struct Shares {
  constexpr Shares() {
    for (int four = 1; four < 4096; ++four) of[four] = of[four >> 3] + (four & 7 ? 128 >> (four & 7) : 0);
  }
  uint16_t of[4096] = {};
};
constexpr Shares kShares;

// `bit` is that of the coded lengths, and `lengths` are those of their own code, which is complete.
bool has_complete_literals(const Bits& bits, size_t bit, uint64_t lengths, int literals) {
  int by_symbol[19], counts[8] = {}, sorted[19], used = 0;
  for (int i = 0; i < 19; ++i) ++counts[by_symbol[kLengthOrder[i]] = lengths >> 3 * i & 7];
  for (int length = 1; length < 8; ++length) {
    for (int symbol = 0; symbol < 19; ++symbol)
      if (by_symbol[symbol] == length) sorted[used++] = symbol;
  }
  int share = 0;
  for (int seen = 0, last = 0; seen < literals && share <= 1 << 15;) {
    uint64_t word = bits.at(bit);
    int rank = 0, shorter = 0;
    for (int length = 1;; rank -= counts[length], shorter += counts[length++]) {
      rank = 2 * rank + (word & 1), word >>= 1, ++bit;
      if (rank < counts[length]) break;
    }
    const int symbol = sorted[shorter + rank];
    const int extra = symbol < 16 ? 0 : symbol == 18 ? 7 : symbol - 14;
    const int repeats = (symbol < 16 ? 1 : symbol == 18 ? 11 : 3) + (word & ((1 << extra) - 1));
    last = symbol < 16 ? symbol : symbol == 16 ? last : 0;
    if (last) share += std::min(repeats, literals - seen) << (15 - last);
    bit += extra, seen += repeats;
  }
  return share == 1 << 15;
}

bool is_dynamic(const Bits& bits, size_t bit, uint64_t header) {
  const int width = 3 * (4 + (header >> 13 & 15));
  const uint64_t lengths = bits.at(bit + 17) & ((uint64_t{1} << width) - 1);
  int share = 0;
  for (int shift = 0; shift < 60; shift += 12) share += kShares.of[lengths >> shift & 4095];
  return share == 128 && has_complete_literals(bits, bit + 17 + width, lengths, 257 + (header >> 3 & 31));
}

}  // namespace

size_t find_block(const uint8_t* data, size_t size, size_t from, size_t to) {
  const Bits bits{data, size};
  for (size_t base = from / 8 * 8; base < to; base += 32) {
    const uint64_t word = bits.at(base), zeros = ~word & ~word >> 1,
                   fours = word & word >> 1 & word >> 2 & word >> 3;
    // The type is 2, and neither count of codes is over 29.
    uint32_t places = zeros & word >> 2 & ~fours >> 4 & ~fours >> 9;
    const uint64_t next = bits.at(base + 8), unlike = next ^ next >> 16;
    for (int at = 0; at < 32; at += 8)
      if (uint16_t(unlike >> at) == 0xffff && !(word >> at & 0xe0)) places |= 0x20u << at;
    for (; places; places &= places - 1) {
      const int at = __builtin_ctz(places);
      const size_t bit = base + at;
      if (bit >= from && (!(word >> at & 4) || is_dynamic(bits, bit, word >> at))) return std::min(bit, to);
    }
  }
  return to;
}

}  // namespace feedline::deflate
