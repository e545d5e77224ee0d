#include "example_encode.h"

namespace feedline {
namespace {

constexpr size_t kHeaderBytes = 12, kChecksumBytes = 4;

class Writer {
 public:
  Writer(size_t rows, size_t payload_bytes) {
    out_.room(payload_bytes + rows * (kHeaderBytes + kChecksumBytes));
    offsets_.room((rows + 1) * sizeof(int64_t));
    offsets_.push(int64_t{0});
  }

  template <typename Body>
  void record(Body body) {
    skip(kHeaderBytes);
    body();
    skip(kChecksumBytes);
    offsets_.push(static_cast<int64_t>(out_.size()));
  }

  // A field whose size is known only afterwards. `width` guesses the bytes that the size will take, and keeps
  // the answer for the next row, so the content seldom has to move.
  template <typename Body>
  void nested(uint32_t field, size_t& width, Body body) {
    const size_t guess = width, start = out_.size() + 1;
    *skip(1 + guess) = tag_of(field);
    body();
    const size_t size = out_.size() - start - guess;
    width = varint_size(size);
    if (width != guess) {
      out_.resize(start + width + size);
      std::memmove(out_.data() + start + width, out_.data() + start + guess, size);
    }
    encode_varint(size, out_.data() + start);
  }

  void first_field(const void* content, size_t size) {
    uint8_t* header = skip(1 + varint_size(size));
    *header = tag_of(1);
    encode_varint(size, header + 1);
    copy(content, size);
  }

  void copy(const void* content, size_t size) {
    if (size) std::memcpy(skip(size), content, size);
  }

  void varints(const uint64_t* values, size_t count) {
    const uint8_t* end = encode_varints(values, count, out_.room(count * kLongestVarint));
    out_.resize(end - out_.data());
  }

  Encoded finish() { return {std::move(out_), std::move(offsets_)}; }

 private:
  uint8_t* skip(size_t size) {
    out_.resize(out_.size() + size);
    return out_.data() + out_.size() - size;
  }

  Buffer out_, offsets_;
};

struct Widths {
  size_t entry = 1, value = 1, step = 1, list = 1, run = 1;
};

void write_feature(Writer& writer, OutputColumn& column, Widths& widths) {
  const int64_t kind = column.kinds.next();
  const size_t length = column.lengths.next();
  if (kind == kNoKind) return;
  writer.nested(kind, widths.list, [&] {
    if (!length) return;
    if (kind == kInt64) {
      writer.nested(1, widths.run, [&] { writer.varints(column.ints.take(length), length); });
    } else if (kind == kFloat) {
      writer.first_field(column.floats.take(length), length * sizeof(float));
    } else {
      const Span* values = column.bytes.take(length);
      for (size_t i = 0; i < length; ++i) writer.first_field(values[i].data, values[i].size);
    }
  });
}

void write_entry(Writer& writer, OutputColumn& column, Widths& widths, int64_t count) {
  if (count < 0) return;
  writer.nested(1, widths.entry, [&] {
    writer.first_field(column.key.data(), column.key.size());
    writer.nested(2, widths.value, [&] {
      if (!column.is_list) return write_feature(writer, column, widths);
      for (; count; --count) writer.nested(1, widths.step, [&] { write_feature(writer, column, widths); });
    });
  });
}

size_t total_size(const Span* values, size_t count) {
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) total += values[i].size;
  return total;
}

}  // namespace

Encoded encode_examples(size_t rows, std::vector<OutputColumn> columns, bool all_sequences) {
  size_t estimate = 0;
  for (const OutputColumn& column : columns) {
    estimate += total_size(column.bytes.data, column.bytes.size) +
                4 * (column.bytes.size + column.floats.size) + 3 * column.ints.size +
                rows * (column.key.size() + 16);
  }
  Writer writer(rows, estimate);
  std::vector<Widths> widths(columns.size());
  std::vector<int64_t> counts(columns.size());
  size_t map_widths[] = {1, 1};
  const auto write_map = [&](bool is_list) {
    writer.nested(is_list ? 2 : 1, map_widths[is_list], [&] {
      for (size_t i = 0; i < columns.size(); ++i) {
        if (columns[i].is_list == is_list) write_entry(writer, columns[i], widths[i], counts[i]);
      }
    });
  };
  for (size_t row = 0; row < rows; ++row) {
    bool sequence = all_sequences;
    for (size_t i = 0; i < columns.size(); ++i) {
      counts[i] = columns[i].counts.next();
      sequence |= columns[i].is_list && counts[i] >= 0;
    }
    writer.record([&] {
      write_map(false);
      if (sequence) write_map(true);
    });
  }
  return writer.finish();
}

Encoded encode_raw(const std::vector<Span>& payloads) {
  Writer writer(payloads.size(), total_size(payloads.data(), payloads.size()));
  for (const Span& payload : payloads) writer.record([&] { writer.copy(payload.data, payload.size); });
  return writer.finish();
}

}  // namespace feedline
