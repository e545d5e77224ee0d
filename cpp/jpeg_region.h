// Decoding one rectangle of a JPEG. Blocks outside it are stepped over, and those below it are never read.
//
// This is a short cut for the commonest kind of JPEG, and gives exactly the pixels of libjpeg's default
// settings. It declines everything else, damage included, and the caller then asks libjpeg.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::image {

struct Region {
  size_t top, left, height, width;
};

// Fills `rgb` with height x width x 3 bytes, or declines by giving false. It takes a baseline YCbCr JPEG of
// one scan without restart markers, sampled 4:4:4, 4:2:2 or 4:2:0, on a CPU with AVX2.
bool decode_jpeg_region(const uint8_t* data, size_t size, const Region& region, uint8_t* rgb);

}  // namespace feedline::image
