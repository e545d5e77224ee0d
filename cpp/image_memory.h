// Working memory for decoding an image.
#pragma once

#include "buffer.h"

namespace feedline::image {

// It comes in few sizes, or parts of every size would pile up in the free list.
inline Buffer working_memory(size_t size) {
  size_t capacity = 1 << 12;
  while (capacity < size) capacity *= 2;
  Buffer buffer(capacity);
  buffer.resize(size);
  buffer.room(0);  // Shows AddressSanitizer the new end.
  return buffer;
}

}  // namespace feedline::image
