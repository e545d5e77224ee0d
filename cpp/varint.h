// Protobuf's variable-length integers: seven bits a byte, low bits first, the top bit set on all but the
// last.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "feedline needs a little-endian CPU");

namespace feedline {

constexpr size_t kLongestVarint = 10;
// The decoders load whole words and vectors, so this many bytes past their input must be readable.
constexpr size_t kReadSlack = 80;
// They also store whole vectors: this many values past their output must be writable.
constexpr size_t kWriteSlack = 8;
constexpr uint64_t kTopBits = 0x8080808080808080;

template <typename T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// The low seven bits of each byte, side by side.
inline uint64_t join_sevens(uint64_t word) {
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  return (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
}

// Returns the varint's length, or 0 if it is too long. It may end in the slack: the caller checks that.
inline size_t decode_varint(const uint8_t* from, uint64_t& value) {
  const uint64_t word = load<uint64_t>(from), ends = ~word & kTopBits;
  value = join_sevens(word & (ends ^ (ends - 1)));
  if (ends) return __builtin_ctzll(ends) / 8 + 1;
  value |= uint64_t{from[8] & 0x7fu} << 56;
  if (from[8] < 0x80) return 9;
  value |= uint64_t{from[9]} << 63;
  return from[9] < 0x80 ? 10 : 0;
}

// Decodes a packed run into room for `size + kWriteSlack` values. Returns their end, or null if it is
// malformed. The caller holds a Streaming.
uint64_t* decode_varints(const uint8_t* from, size_t size, uint64_t* out);

// Whether `decode_varints` would succeed, found much faster.
bool valid_varints(const uint8_t* from, size_t size);

inline size_t varint_size(uint64_t value) { return ((63 - __builtin_clzll(value | 1)) * 9 + 73) / 64; }

// Writes just `varint_size(value)` bytes, and returns their end.
inline uint8_t* encode_varint(uint64_t value, uint8_t* out) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<uint8_t>(value | 0x80);
  *out++ = static_cast<uint8_t>(value);
  return out;
}

// Encodes a packed run into room for `count * kLongestVarint` bytes, and returns its end.
uint8_t* encode_varints(const uint64_t* values, size_t count, uint8_t* out);

}  // namespace feedline
