// Columns to Example and SequenceExample payloads, laid out so that the framing can be filled in around them.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "buffer.h"
#include "example_wire.h"

namespace feedline {

// Values that are used up from the front.
template <typename T>
struct Supply {
  const T* data = nullptr;
  size_t size = 0;

  const T* take(size_t count) {
    if (count > size) throw std::invalid_argument("a column has fewer values than its lengths say");
    size -= count;
    return std::exchange(data, data + count);
  }
};

// A number for each row or feature, or one for them all.
struct Numbers {
  Supply<int64_t> each;
  bool constant = false;
  int64_t value = 0;

  int64_t next() { return constant ? value : *each.take(1); }
};

// One key of the context, or of the feature lists.
struct OutputColumn {
  std::string key;
  bool is_list = false;
  Numbers counts;          // For each row, its features (1, or the steps), or -1 if it lacks the key.
  Numbers kinds, lengths;  // For each feature.
  Supply<Span> bytes;
  Supply<float> floats;
  Supply<uint64_t> ints;
};

// Record i lies between int64 offsets i and i + 1, with spare bytes for its header and its checksum.
struct Encoded {
  Buffer records, offsets;
};

// Keys are written in the order given. A row is a SequenceExample if it has a list, or if `all_sequences`.
Encoded encode_examples(size_t rows, std::vector<OutputColumn> columns, bool all_sequences);

Encoded encode_raw(const std::vector<Span>& payloads);

}  // namespace feedline
