// MindRecord rows to columns: scalars from MessagePack, and bytes and arrays from blob records.
#pragma once

#include <string>
#include <vector>

#include "buffer.h"
#include "example_wire.h"

namespace feedline::mindrecord_decode {

enum class Type { kInt32, kInt64, kFloat32, kFloat64, kString, kBytes };

struct Field {
  std::string name;
  Type type;
  int64_t blob;     // Its place among the blob fields, or -1 for a scalar.
  size_t elements;  // The product of an array's fixed axes; at least 1.
  bool varies;
};

struct Plan {
  std::vector<Field> wanted;
  size_t blob_fields;
  bool packed;
};

struct Problem {
  size_t row;
  bool in_blob;
  std::string text;
};

// `values` are numbers, or a Span for each string or bytes. `counts` has the elements of each row's array.
struct Column {
  Buffer values, counts;
};

// If there are problems there are no columns: decode the other rows again.
struct Decoded {
  std::vector<Column> columns;
  std::vector<Problem> problems;
};

// Records include their length prefixes. Those of a kind that no wanted field needs may be left out.
Decoded decode(const Plan& plan, size_t rows, const std::vector<Span>& raws, const std::vector<Span>& blobs);

// The int64 bounds of the whole records at the start of the data, at most `limit` of them.
Buffer walk(Span data, size_t limit);

}  // namespace feedline::mindrecord_decode
