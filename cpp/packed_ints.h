// MindRecord's packed integers: a big-endian count, a 2-bit width code for each element, then the elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace feedline::packed_ints {

// The base-2 logarithm of the fewest of 1, 2, 4 or 8 bytes that hold the value.
inline int unsigned_code(uint64_t value) {
  return (value > UINT8_MAX) + (value > UINT16_MAX) + (value > UINT32_MAX);
}
inline int signed_code(int64_t value) {
  return unsigned_code(static_cast<uint64_t>(value ^ (value >> 63)) << 1);
}

// Packs int32 or int64 values, and returns their end. It may overwrite 16 bytes after that.
template <typename T>
uint8_t* pack(const uint8_t* values, size_t count, uint8_t* out);

// The number of elements, or nothing unless they take exactly `size` bytes.
std::optional<size_t> checked_count(const uint8_t* data, size_t size);

// The rest take only what `checked_count` has accepted. They read up to 8 bytes before it, where a record
// has its length.
bool fits_int32(const uint8_t* data);
// `T` is int32 or int64. With `streaming`, the caller holds a Streaming.
template <typename T>
void unpack(const uint8_t* data, T* out, bool streaming);

}  // namespace feedline::packed_ints
