// Choosing which sequences share a row, so that few rows hold them all.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::best_fit {

// Gives each sequence its start on a line of slots, in which row r begins at `r * width`. None crosses into
// the next row, and a row's sequences lie end to end from its first slot. Saved states rest on the result,
// so it must never change. Throws std::invalid_argument unless each length is from 1 to `width`.
void place(const int64_t* lengths, size_t count, int64_t width, int64_t* starts);

}  // namespace feedline::best_fit
