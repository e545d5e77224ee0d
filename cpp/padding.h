// Copying rows of different lengths into slots, with padding after each.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::padding {

// Row i is `lengths[i]` entries from entry `starts[i]`, and takes the next `slots[i]` entries of the output.
struct Rows {
  const int64_t *starts, *lengths, *slots;
  size_t count;
};

// One value for all the rows, or one for each. An entry is a whole number of them.
struct Fills {
  const uint8_t* values;
  size_t count, value_size;
};

// The slots must fill `out` exactly. Throws std::invalid_argument, before it writes, if anything does not
// fit.
void pad(const uint8_t* data, size_t size, size_t entry_size, const Rows& rows, const Fills& fills,
         uint8_t* out, size_t out_size);

// Lays sequences in turn along a line of slots, from `slot` on. One that would cross a multiple of `width`
// starts at that multiple instead.
void place(const int64_t* lengths, size_t count, int64_t slot, int64_t width, int64_t* starts);

}  // namespace feedline::padding
