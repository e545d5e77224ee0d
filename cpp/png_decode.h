// Decoding the commonest kind of PNG: 8 bits a sample, not interlaced, with no transparent colour or
// animation.
//
// This is a short cut that gives exactly Pillow's pixels. It declines everything else,
// damage included, and the caller then asks Pillow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace feedline::image {

// Fills `out` from a zlib stream. False unless the stream is sound and gives exactly that many bytes.
using Inflate = std::function<bool(const uint8_t* stream, size_t stream_size, uint8_t* out, size_t size)>;

class Png {
 public:
  // Reads the header alone. False unless it is that kind of PNG, so far as the header tells.
  bool read_size(const uint8_t* data, size_t size);

  // After `read_size`, fills `out` with grey, RGB or RGBA pixels (1, 3 or 4 channels), or declines by giving
  // false.
  bool decode(size_t channels, const Inflate& inflate, uint8_t* out) const;

  size_t height = 0, width = 0;

 private:
  const uint8_t *chunks_, *end_;
  size_t samples_;  // Of a pixel.
  bool indexed_;
};

}  // namespace feedline::image
