// Decoding one rectangle of a JPEG. Blocks outside it are stepped over, and those below it are never read.
//
// This is a short cut for the commonest kind of JPEG, and gives exactly the pixels of libjpeg's default
// settings, or of its fast DCT. It declines everything else, damage included, and the caller then asks
// libjpeg.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::image {

struct Region {
  size_t top, left, height, width;
};

// Fills `out` with grey or RGB pixels (1 or 3 channels), or declines by giving false. It takes a baseline
// JPEG of one scan without restart markers, grey or YCbCr sampled 4:4:4, 4:2:2 or 4:2:0, on a CPU with AVX2.
bool decode_jpeg_region(const uint8_t* data, size_t size, const Region& region, size_t channels,
                        bool fast_dct, uint8_t* out);

}  // namespace feedline::image
