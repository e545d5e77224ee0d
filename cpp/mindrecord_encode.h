// Columns to MindRecord's raw and blob records, each with its length prefix.
#pragma once

#include <string>
#include <vector>

#include "buffer.h"

namespace feedline::mindrecord {

// Row i is the values from `offsets[i]` to `offsets[i + 1]`, each of `width` bytes.
struct Values {
  enum Form { kInteger, kFloat, kString, kPlainBlob, kPackedBlob };

  std::string name;
  Form form;
  size_t width;
  const uint8_t* data;
  size_t size;
  const int64_t* offsets;
};

// Record i lies between int64 offsets i and i + 1.
struct EncodedRecords {
  Buffer bytes, offsets;
};

// Columns are written in the order given, and have `rows + 1` offsets. Throws std::invalid_argument.
EncodedRecords encode_scalars(size_t rows, const std::vector<Values>& columns);
EncodedRecords encode_blobs(size_t rows, const std::vector<Values>& columns);

}  // namespace feedline::mindrecord
