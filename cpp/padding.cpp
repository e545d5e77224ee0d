#include "padding.h"

#include <stdexcept>

#include "streaming.h"

namespace feedline::padding {
namespace {

void require(bool holds) {
  if (!holds) throw std::invalid_argument("the rows do not fit their values or the output");
}

// A value, repeated. Any line of it that starts at a multiple of the value's size is the same.
struct Pattern {
  alignas(kLine) uint8_t bytes[kLine];

  void set(const uint8_t* value, size_t size) {
    for (size_t at = 0; at < kLine; ++at) bytes[at] = value[at & (size - 1)];
  }
};

template <typename Writer>
void write_rows(const uint8_t* data, size_t entry_size, const Rows& rows, const Fills& fills,
                Writer& writer) {
  Pattern pattern;
  for (size_t i = 0; i < rows.count; ++i) {
    if (i < fills.count) pattern.set(fills.values + i * fills.value_size, fills.value_size);
    writer.copy(data + rows.starts[i] * entry_size, rows.lengths[i] * entry_size);
    // The next row is fetched while this one's padding is written.
    if (i + 1 < rows.count) {
      const uint8_t* next = data + rows.starts[i + 1] * entry_size;
      const size_t size = std::min<size_t>(rows.lengths[i + 1] * entry_size, 1024);
      for (size_t at = 0; at < size; at += kLine) prefetch(next, at);
    }
    writer.fill(pattern.bytes, (rows.slots[i] - rows.lengths[i]) * entry_size);
  }
}

}  // namespace

void pad(const uint8_t* data, size_t size, size_t entry_size, const Rows& rows, const Fills& fills,
         uint8_t* out, size_t out_size) {
  const size_t value_size = fills.value_size;
  require(value_size && kLine % value_size == 0 && entry_size % value_size == 0);
  require(fills.count == 1 || fills.count == rows.count);
  if (!entry_size) return require(!out_size);
  const size_t entries = size / entry_size;
  size_t room = out_size / entry_size;
  for (size_t i = 0; i < rows.count; ++i) {
    const size_t start = rows.starts[i], length = rows.lengths[i], slot = rows.slots[i];
    require(start <= entries && length <= entries - start && length <= slot && slot <= room);
    room -= slot;
  }
  require(!room && out_size % entry_size == 0);
  [[maybe_unused]] const Streaming streaming;
  with_writer(out, out_size >= kSmallestStreamed && reinterpret_cast<uintptr_t>(out) % value_size == 0,
              [&](auto& writer) { write_rows(data, entry_size, rows, fills, writer); });
}

void place(const int64_t* lengths, size_t count, int64_t slot, int64_t width, int64_t* starts) {
  constexpr int64_t kFurthest = int64_t{1} << 61;
  require(width > 0 && width < kFurthest && slot > -kFurthest);
  for (size_t i = 0; i < count; ++i) {
    require(lengths[i] >= 0 && lengths[i] < kFurthest && slot < kFurthest);
    const int64_t used = slot > 0 ? slot % width : 0;
    if (used && used + lengths[i] > width) slot += width - used;
    starts[i] = slot;
    slot += lengths[i];
  }
}

}  // namespace feedline::padding
