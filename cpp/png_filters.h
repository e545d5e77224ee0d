// Undoing the filters of a PNG's rows (the PNG specification, section 9).
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::image {

// `filtered` has `height` rows, each a filter's number and then width x channels bytes, with 1 to 4 channels.
// It gives false if a filter is unknown.
bool unfilter_png(const uint8_t* filtered, size_t height, size_t width, size_t channels, uint8_t* out);

}  // namespace feedline::image
