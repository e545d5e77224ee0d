#include "mindrecord_encode.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "packed_ints.h"
#include "varint.h"

namespace feedline::mindrecord {
namespace {

using packed_ints::signed_code;
using packed_ints::unsigned_code;

constexpr size_t kPrefix = 8;
// More than a name's header, a value's header and a store that overshoots take together.
constexpr size_t kOverhead = 48;

uint8_t* put(uint8_t* out, const void* data, size_t size) {
  if (size) std::memcpy(out, data, size);
  return out + size;
}

uint8_t* put_big_endian(uint8_t* out, uint64_t value, size_t size) {
  while (size--) *out++ = static_cast<uint8_t>(value >> 8 * size);
  return out;
}

uint8_t* put_tagged(uint8_t* out, int tag, uint64_t value = 0, size_t size = 0) {
  *out = static_cast<uint8_t>(tag);
  return put_big_endian(out + 1, value, size);
}

uint8_t* put_integer(uint8_t* out, int64_t value) {
  if (value >= -32 && value < 128) return put_tagged(out, static_cast<int>(value));
  const int code = value < 0 ? signed_code(value) : unsigned_code(value);
  return put_tagged(out, (value < 0 ? 0xd0 : 0xcc) + code, value, 1 << code);
}

uint8_t* put_float(uint8_t* out, double value) {
  if (std::abs(value) <= FLT_MAX) {
    const float narrow = static_cast<float>(value);
    if (narrow == value) return put_tagged(out, 0xca, load<uint32_t>(&narrow), 4);
  }
  return put_tagged(out, 0xcb, load<uint64_t>(&value), 8);
}

uint8_t* put_string(uint8_t* out, const void* text, size_t size) {
  const int code = unsigned_code(size);
  out = size < 32 ? put_tagged(out, 0xa0 | size) : put_tagged(out, 0xd9 + code, size, 1 << code);
  return put(out, text, size);
}

// Checks a column, and gives an upper bound on the bytes that it takes.
size_t room_for(size_t rows, const Values& column) {
  const bool number = column.form == Values::kInteger || column.form == Values::kFloat;
  const bool packed = column.form == Values::kPackedBlob;
  const int64_t* offsets = column.offsets;
  bool valid =
      column.width == 8 || (column.width == 4 && !number) || (column.width == 1 && !number && !packed);
  valid = valid && offsets[0] >= 0 && std::is_sorted(offsets, offsets + rows + 1) &&
          static_cast<size_t>(offsets[rows]) <= column.size / column.width;
  for (size_t row = 0; valid && row < rows; ++row) {
    const int64_t count = offsets[row + 1] - offsets[row];
    valid = number ? count == 1 : count <= UINT32_MAX;
  }
  if (!valid)
    throw std::invalid_argument("the offsets or the width of " + column.name + " do not fit its data");
  const size_t count = offsets[rows] - offsets[0];
  return count * column.width + (packed ? count / 4 : 0) + rows * (column.name.size() + kOverhead);
}

// `begin(out)` writes what starts a payload, and `field(out, column, values, count)` one of its fields.
template <typename Begin, typename Field>
EncodedRecords encode(size_t rows, const std::vector<Values>& columns, Begin begin, Field field) {
  size_t room = (rows + 1) * kOverhead;
  for (const Values& column : columns) room += room_for(rows, column);
  EncodedRecords records;
  uint8_t* const start = records.bytes.room(room);
  uint8_t* out = start;
  records.offsets.push<int64_t>(0);
  for (size_t row = 0; row < rows; ++row) {
    uint8_t* const payload = out + kPrefix;
    out = begin(payload);
    for (const Values& column : columns) {
      const int64_t first = column.offsets[row];
      out = field(out, column, column.data + first * column.width, column.offsets[row + 1] - first);
    }
    const uint64_t length = out - payload;
    put(payload - kPrefix, &length, kPrefix);
    records.offsets.push<int64_t>(out - start);
  }
  records.bytes.resize(out - start);
  return records;
}

}  // namespace

EncodedRecords encode_scalars(size_t rows, const std::vector<Values>& columns) {
  const auto begin = [size = columns.size()](uint8_t* out) {
    if (!size) return put_integer(put_string(put_tagged(out, 0x81), "id", 2), 0);  // The format's filler.
    if (size < 16) return put_tagged(out, 0x80 | size);
    return size <= UINT16_MAX ? put_tagged(out, 0xde, size, 2) : put_tagged(out, 0xdf, size, 4);
  };
  return encode(rows, columns, begin,
                [](uint8_t* out, const Values& column, const uint8_t* values, size_t count) {
                  out = put_string(out, column.name.data(), column.name.size());
                  if (column.form == Values::kInteger) return put_integer(out, load<int64_t>(values));
                  if (column.form == Values::kFloat) return put_float(out, load<double>(values));
                  return put_string(out, values, count * column.width);
                });
}

EncodedRecords encode_blobs(size_t rows, const std::vector<Values>& columns) {
  const size_t filler = columns.empty() ? 4 : 0, prefix = columns.size() > 1 ? kPrefix : 0;
  const auto begin = [=](uint8_t* out) { return put_big_endian(out, 0, filler); };
  return encode(
      rows, columns, begin, [=](uint8_t* out, const Values& column, const uint8_t* values, size_t count) {
        uint8_t* const stored = out + prefix;
        uint8_t* const end = column.form != Values::kPackedBlob ? put(stored, values, count * column.width)
                             : column.width == 4 ? packed_ints::pack<int32_t>(values, count, stored)
                                                 : packed_ints::pack<int64_t>(values, count, stored);
        put_big_endian(out, end - stored, prefix);
        return end;
      });
}

}  // namespace feedline::mindrecord
