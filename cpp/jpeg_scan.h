// The header and the Huffman-coded blocks of a baseline JPEG (ITU-T T.81), for jpeg_region.cpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace feedline::image {

// What a Huffman code stands for. In the stream, `mask`'s worth of value bits follow the code.
struct Symbol {
  uint8_t bits;     // Of the code and the value together.
  uint8_t advance;  // How many coefficients further on the value belongs.
  uint16_t mask;
};

// Both advances leave the block, and by how much tells which it was.
constexpr unsigned kNoSuchCode = 64, kEndOfBlock = 128;

struct HuffmanTable {
  static constexpr int kQuickBits = 11;

  // For the code at the top of `bits`.
  Symbol find(uint64_t bits) const {
    const Symbol symbol = quick[bits >> (64 - kQuickBits)];
    return __builtin_expect(symbol.bits != 0, 1) ? symbol : find_long(bits >> 48);
  }

  Symbol find_long(uint32_t code) const {
    for (int length = 16; length > kQuickBits && code < ends[16]; --length)
      if (code >= ends[length - 1])
        return symbols[firsts[length] + ((code - ends[length - 1]) >> (16 - length))];
    return {0, kNoSuchCode, 0};
  }

  bool defined = false;
  Symbol quick[1 << kQuickBits], symbols[256];
  // By code length: the first symbol, and where the codes end when they are padded to 16 bits.
  uint32_t firsts[17], ends[17] = {};
};

// For stepping over a block: what all the symbols whose codes lie in the next few bits add up to.
class SkipTable {
 public:
  // An entry is its advance, shifted, plus its bits. These two advances leave the block, as a Symbol's do.
  static constexpr unsigned kAdvanceShift = 6, kNothing = 256, kEnd = 512;

  void build(const HuffmanTable& table);
  unsigned find(uint64_t bits) const { return entries_[(1 << kBits) + (bits >> (64 - kBits))]; }

 private:
  static constexpr int kBits = 12;
  uint16_t entries_[2 << kBits];  // The table for the next n bits starts at 2^n, and is made from the smaller
                                  // ones.
};

struct Component {
  size_t across, down;  // Blocks in a coded unit.
  const int32_t* steps;
  const HuffmanTable *dc, *ac;
};

// The place in a block of each coefficient, in coded order. Beyond the block, it is the spare place 64.
struct Zigzag {
  constexpr Zigzag() {
    int next = 0;
    for (int sum = 0; sum < 15; ++sum)
      for (int i = 0; i <= sum; ++i)
        if (i < 8 && sum - i < 8) places[next++] = sum % 2 ? i * 8 + sum - i : (sum - i) * 8 + i;
    while (next < 192) places[next++] = 64;
  }
  uint8_t places[192] = {};
};
inline constexpr Zigzag kZigzag;

class JpegScan {
 public:
  // False unless this is the kind of JPEG that jpeg_region.h describes.
  bool read(const uint8_t* data, size_t size);
  // The same, judged from the header less its tables. It finds only the height and the width.
  bool read_size(const uint8_t* data, size_t size);

  // More than one block can take, so that the reader needs a check only after each block.
  static constexpr size_t kPadding = 256;

  size_t height = 0, width = 0, component_count = 0;
  Component components[3] = {};
  std::vector<uint8_t> coded;  // Without stuffed zeros, and with padding.

 private:
  bool read_segments(const uint8_t* data, size_t size, bool whole);
  bool read_steps(const uint8_t* at, const uint8_t* end);
  bool read_codes(const uint8_t* at, const uint8_t* end);
  bool read_frame(const uint8_t* at, const uint8_t* end);
  bool read_scan(const uint8_t* at, const uint8_t* end);
  bool unstuff(const uint8_t* at, const uint8_t* end);

  int32_t steps_[4][64] = {};
  HuffmanTable tables_[2][2];
};

class BlockReader {
 public:
  explicit BlockReader(const JpegScan& scan)
      : next_(scan.coded.data()), end_(next_ + scan.coded.size() - JpegScan::kPadding) {}

  // Reads a block, and gives false if it is damaged. `dc` runs on from block to block. The other
  // coefficients go into `block`, which must hold 65 zeros.
  bool read(const Component& component, int64_t& dc, int16_t* block) {
    refill();
    const Symbol first = component.dc->find(bits_);
    dc += take(first);
    const HuffmanTable& table = *component.ac;
    unsigned at = first.advance;
    const auto more = [&] {
      const Symbol symbol = table.find(bits_);
      const int value = take(symbol);
      at += symbol.advance;
      block[kZigzag.places[at]] = value;
      return at < 63;
    };
    if (at) return false;
    // A refill gives 56 bits, which is enough for two symbols.
    while (more() && (refill(), more())) continue;
    return ended(at);
  }

  // The same, but it keeps only `dc`.
  bool skip(const Component& component, const SkipTable& skips, int64_t& dc) {
    refill();
    const Symbol first = component.dc->find(bits_);
    dc += take(first);
    unsigned at = first.advance;
    const auto more = [&] {
      const unsigned entry = skips.find(bits_), next = at + (entry >> SkipTable::kAdvanceShift);
      if (__builtin_expect(next < 63, 1)) return drop(entry & 63), at = next, true;
      if (next - SkipTable::kEnd < 63) return drop(entry & 63), at = kEndOfBlock, false;
      // The code is long, or the block may be full before the last of these symbols.
      const Symbol symbol = component.ac->find(bits_);
      drop(symbol.bits);
      return (at += symbol.advance) < 63;
    };
    if (at) return false;
    while (more() && (refill(), more())) continue;
    return ended(at);
  }

 private:
  bool ended(unsigned at) const {
    return (at == 63 || at >= kEndOfBlock) && (next_ - end_) * 8 <= ptrdiff_t(count_);
  }

  void drop(unsigned bits) {
    bits_ <<= bits & 63;
    count_ -= bits;
  }

  void refill() {
    uint64_t word;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= __builtin_bswap64(word) >> count_;
    next_ += (63 - count_) >> 3;
    count_ |= 56;
  }

  int take(Symbol symbol) {
    const int raw = (bits_ >> (-symbol.bits & 63)) & symbol.mask;
    drop(symbol.bits);
    // A value whose first bit is 0 is negative. A branch here would be mispredicted half the time.
    return raw - (((2 * raw - symbol.mask) >> 31) & symbol.mask);
  }

  const uint8_t *next_, *end_;
  uint64_t bits_ = 0, count_ = 0;
};

}  // namespace feedline::image
