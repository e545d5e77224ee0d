// MindRecord's packed integers: a big-endian count, a 2-bit width code for each element, then the elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace feedline::packed_ints {

// The number of elements, or nothing unless they take exactly `size` bytes.
std::optional<size_t> checked_count(const uint8_t* data, size_t size);

// The rest take only what `checked_count` has accepted.
bool fits_int32(const uint8_t* data);
void unpack(const uint8_t* data, size_t size, int32_t* out);
void unpack(const uint8_t* data, size_t size, int64_t* out);

}  // namespace feedline::packed_ints
