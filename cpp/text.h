// Bytes and str values as extents of one buffer.
#pragma once

#include <stdexcept>

#include "buffer.h"
#include "example_wire.h"

namespace feedline {

constexpr size_t kShortValue = 16;

struct Extent {
  uint64_t start, size;
};

struct TextView {
  Span data;
  const Extent* extents;
  size_t count;

  Span operator[](size_t index) const {
    const Extent extent = extents[index];
    if (extent.start > data.size || extent.size > data.size - extent.start)
      throw std::invalid_argument("a value is outside the data");
    return {data.data + extent.start, extent.size};
  }
  size_t total_size() const;
};

struct PackedText {
  Buffer data, extents;
  bool borrowed = false;  // If so, `data` is empty and the extents are in the buffer that the values were in.

  // Copies the values to the end of `data`.
  void append(const TextView& text);
};

// A read buffer, and all the bytes that something which points into it keeps alive.
struct Source {
  Span data;
  size_t pinned;
};

// Takes a buffer of Spans, with `slack` readable bytes after each short value. The values stay in the source
// if they all lie there and are at least half of what it pins. Otherwise they are copied end to end.
PackedText pack_text(Buffer&& spans, Source source, size_t slack = 0);

bool is_ascii(Span text);
// As strict as Python: no surrogates, and no longer form than is needed.
bool is_utf8(Span text);
size_t count_code_points(Span utf8);
// How many bytes the first `count` code points take, or all if there are fewer.
size_t size_of_code_points(Span utf8, size_t count);

// Both append the first `most` tokens of a value, and give their number. A surrogate counts as a code point.
// This one appends each as a uint32.
size_t split_code_points(Span utf8, size_t most, Buffer& points);
// This one appends Extents, of a value that lies at `start`. White space is what Python's `str.split` takes.
size_t split_words(Span utf8, uint64_t start, size_t most, Buffer& words);

}  // namespace feedline
