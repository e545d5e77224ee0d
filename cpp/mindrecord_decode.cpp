#include "mindrecord_decode.h"

#include <cstring>
#include <numeric>

#include "packed_ints.h"
#include "streaming.h"
#include "text.h"

namespace feedline::mindrecord_decode {
namespace {

constexpr size_t kPrefixBytes = 8, kRowsAhead = 4, kHeadBytes = 320;

struct Damage {
  std::string text;
};

[[noreturn]] void misfit(const Field& field, const std::string& problem) {
  throw Damage{"field '" + field.name + "' " + problem};
}

size_t width_of(Type type) {
  if (type == Type::kString || type == Type::kBytes) return sizeof(Span);
  return type == Type::kInt32 || type == Type::kFloat32 ? 4 : 8;
}

// Reads the payload of one record.
class Reader {
 public:
  explicit Reader(Span record) : rest_(record) {
    if (load<uint64_t>(take(kPrefixBytes).data) != left()) throw Damage{"its length has changed"};
  }

  size_t left() const { return rest_.size; }

  Span take(uint64_t size) {
    if (size > rest_.size) throw Damage{"a value runs past the end of the record"};
    rest_ = {rest_.data + size, rest_.size - size};
    return {rest_.data - size, size};
  }

  uint64_t big_endian(size_t size) {
    const uint8_t* bytes = take(size).data;
    uint64_t value = 0;
    for (size_t i = 0; i < size; ++i) value = value << 8 | bytes[i];
    return value;
  }

  void finish() const {
    if (left()) throw Damage{"the record is longer than its fields"};
  }

 private:
  Span rest_;
};

struct Scalar {
  enum { kOther, kInteger, kHugeInteger, kReal, kText } kind = kOther;
  int64_t integer = 0;
  double real = 0;
  Span text{};
};

Scalar integer(int64_t value) { return {Scalar::kInteger, value, static_cast<double>(value)}; }

template <typename Real, typename Bits>
Scalar real(Reader& reader) {
  const auto bits = static_cast<Bits>(reader.big_endian(sizeof(Bits)));
  return {Scalar::kReal, 0, load<Real>(reinterpret_cast<const uint8_t*>(&bits))};
}

Scalar read_scalar(Reader& reader) {
  const auto tag = static_cast<uint8_t>(reader.big_endian(1));
  if (tag < 0x80 || tag >= 0xe0) return integer(static_cast<int8_t>(tag));
  if (tag >= 0xa0 && tag < 0xc0) return {Scalar::kText, 0, 0, reader.take(tag - 0xa0)};
  if (tag >= 0xd9 && tag <= 0xdb)
    return {Scalar::kText, 0, 0, reader.take(reader.big_endian(1 << (tag - 0xd9)))};
  if (tag >= 0xcc && tag <= 0xcf) {
    const uint64_t value = reader.big_endian(1 << (tag - 0xcc));
    return value >> 63 ? Scalar{Scalar::kHugeInteger, 0, static_cast<double>(value)} : integer(value);
  }
  if (tag >= 0xd0 && tag <= 0xd3) {
    const int size = 1 << (tag - 0xd0), spare = 64 - 8 * size;
    return integer(static_cast<int64_t>(reader.big_endian(size) << spare) >> spare);
  }
  if (tag == 0xca) return real<float, uint32_t>(reader);
  if (tag == 0xcb) return real<double, uint64_t>(reader);
  if (tag == 0xc0 || tag == 0xc2 || tag == 0xc3) return {};  // nil, false and true
  throw Damage{"it holds something other than a MessagePack scalar"};
}

size_t read_map_size(Reader& reader) {
  const uint64_t tag = reader.big_endian(1);
  if (tag >> 4 == 8) return tag & 15;
  if (tag == 0xde || tag == 0xdf) return reader.big_endian(tag == 0xde ? 2 : 4);
  throw Damage{"its scalars are not a MessagePack map"};
}

void store(const Field& field, const Scalar& value, Buffer& values, size_t row) {
  if (value.kind == Scalar::kOther || (value.kind == Scalar::kText) != (field.type == Type::kString)) {
    misfit(field, "holds a value of another type than the schema's");
  }
  switch (field.type) {
    case Type::kInt32:
      if (value.kind != Scalar::kInteger || value.integer != static_cast<int32_t>(value.integer)) {
        misfit(field, "holds a number that is not an int32");
      }
      values.as<int32_t>()[row] = static_cast<int32_t>(value.integer);
      break;
    case Type::kInt64:
      if (value.kind != Scalar::kInteger) misfit(field, "holds a number that is not an int64");
      values.as<int64_t>()[row] = value.integer;
      break;
    case Type::kFloat32:
      values.as<float>()[row] = static_cast<float>(value.real);
      break;
    case Type::kFloat64:
      values.as<double>()[row] = value.real;
      break;
    default:
      if (!is_utf8(value.text)) misfit(field, "is not UTF-8");
      values.as<Span>()[row] = value.text;
  }
}

// Arrays are measured in one pass and filled in another, so that no allocation rests on an unchecked number.
class Decoder {
 public:
  Decoder(const Plan& plan, size_t rows) : plan_(plan), rows_(rows), pieces_(plan.blob_fields) {
    for (const Field& field : plan.wanted) {
      (field.blob < 0 ? scalars_ : blobs_).push_back(columns.size());
      // Until `fill`, an array's values are the Spans of its stored bytes.
      columns.push_back({Buffer(rows * (field.blob < 0 ? width_of(field.type) : sizeof(Span))),
                         Buffer(is_array(field) ? rows * sizeof(int64_t) : 0)});
    }
    found_in_.resize(columns.size(), rows);
  }

  std::vector<Column> columns;

  bool wants_scalars() const { return !scalars_.empty(); }
  bool wants_blobs() const { return !blobs_.empty(); }

  void read_scalars(Span record, size_t row) {
    Reader reader(record);
    size_t next = 0;  // Keys nearly always come in field order, so the search starts after the last match.
    for (size_t entries = read_map_size(reader); entries; --entries) {
      const Scalar key = read_scalar(reader), value = read_scalar(reader);
      if (key.kind != Scalar::kText) throw Damage{"a field's name is not a string"};
      for (size_t tried = 0; tried < scalars_.size(); ++tried) {
        const size_t number = scalars_[next];
        if (++next == scalars_.size()) next = 0;
        if (plan_.wanted[number].name != key.text.text()) continue;
        store(plan_.wanted[number], value, columns[number].values, row);
        found_in_[number] = row;
        break;
      }
    }
    reader.finish();
    for (const size_t number : scalars_) {
      if (found_in_[number] != row) misfit(plan_.wanted[number], "is missing");
    }
  }

  void measure_blobs(Span record, size_t row) {
    Reader reader(record);
    for (Span& piece : pieces_)
      piece = reader.take(pieces_.size() == 1 ? reader.left() : reader.big_endian(8));
    reader.finish();
    for (const size_t number : blobs_) {
      const Field& field = plan_.wanted[number];
      const Span piece = columns[number].values.as<Span>()[row] = pieces_.at(field.blob);
      if (is_array(field)) columns[number].counts.as<int64_t>()[row] = count_elements(field, piece);
    }
  }

  void fill_arrays() {
    for (const size_t number : blobs_) {
      if (is_array(plan_.wanted[number])) fill(plan_.wanted[number], columns[number]);
    }
  }

 private:
  static bool is_array(const Field& field) { return field.blob >= 0 && field.type != Type::kBytes; }

  bool is_packed(const Field& field) const {
    return plan_.packed && (field.type == Type::kInt32 || field.type == Type::kInt64);
  }

  size_t count_elements(const Field& field, Span piece) const {
    size_t count = piece.size / width_of(field.type);
    if (is_packed(field)) {
      const auto checked = packed_ints::checked_count(piece.data, piece.size);
      if (!checked) misfit(field, "holds packed integers that disagree with their size");
      if (field.type == Type::kInt32 && !packed_ints::fits_int32(piece.data)) {
        misfit(field, "holds a number that is not an int32");
      }
      count = *checked;
    } else if (piece.size % width_of(field.type)) {
      misfit(field, "ends in the middle of a number");
    }
    if (field.varies ? count % field.elements != 0 : count != field.elements) {
      misfit(field, "has " + std::to_string(count) + " values, but its shape needs " +
                        (field.varies ? "a multiple of " : "") + std::to_string(field.elements));
    }
    return count;
  }

  void fill(const Field& field, Column& column) const {
    const size_t width = width_of(field.type);
    const int64_t* counts = column.counts.as<int64_t>();
    Buffer values(std::accumulate(counts, counts + rows_, size_t{0}) * width);
    uint8_t* out = values.data();
    [[maybe_unused]] const Streaming streaming;
    const bool large = values.size() >= kSmallestStreamed;
    for (size_t row = 0; row < rows_; out += counts[row++] * width) {
      const Span piece = column.values.as<Span>()[row];
      if (!counts[row]) continue;
      if (!is_packed(field)) {
        std::memcpy(out, piece.data, piece.size);
      } else if (field.type == Type::kInt32) {
        packed_ints::unpack(piece.data, reinterpret_cast<int32_t*>(out), large);
      } else {
        packed_ints::unpack(piece.data, reinterpret_cast<int64_t*>(out), large);
      }
    }
    column.values = std::move(values);
  }

  const Plan& plan_;
  const size_t rows_;
  std::vector<Span> pieces_;
  std::vector<size_t> scalars_, blobs_, found_in_;
};

}  // namespace

Decoded decode(const Plan& plan, size_t rows, const std::vector<Span>& raws, const std::vector<Span>& blobs) {
  Decoder decoder(plan, rows);
  std::vector<Problem> problems;
  for (size_t row = 0; row < rows; ++row) {
    // Each record's head lies far from the last one's, and the CPU would wait for it.
    if (const size_t ahead = row + kRowsAhead; ahead < blobs.size()) {
      for (size_t at = 0; at < std::min(blobs[ahead].size / 4, kHeadBytes); at += kLine)
        prefetch(blobs[ahead].data, at);
    }
    bool in_blob = false;
    try {
      if (decoder.wants_scalars()) decoder.read_scalars(raws.at(row), row);
      in_blob = true;
      if (decoder.wants_blobs()) decoder.measure_blobs(blobs.at(row), row);
    } catch (const Damage& damage) {
      problems.push_back({row, in_blob, damage.text});
    }
  }
  if (!problems.empty()) return {{}, std::move(problems)};
  decoder.fill_arrays();
  return {std::move(decoder.columns), {}};
}

Buffer walk(Span data, size_t limit) {
  Buffer bounds;
  bounds.push<int64_t>(0);
  for (size_t at = 0; limit && data.size - at >= kPrefixBytes; --limit) {
    const uint64_t length = load<uint64_t>(data.data + at);
    if (length > data.size - at - kPrefixBytes) break;
    bounds.push<int64_t>(at += kPrefixBytes + length);
  }
  return bounds;
}

}  // namespace feedline::mindrecord_decode
