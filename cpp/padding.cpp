#include "padding.h"

#include <cstring>
#include <stdexcept>

#include "cpu.h"
#include "streaming.h"

namespace feedline::padding {
namespace {

constexpr size_t kLine = 64, kStagedBytes = 4096;
// A smaller result is better left in the cache.
constexpr size_t kSmallestStreamed = 512 << 10;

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

class PlainWriter {
 public:
  explicit PlainWriter(uint8_t* out) : out_(out) {}

  void copy(const uint8_t* from, size_t size) {
    if (size) std::memcpy(out_, from, size);
    out_ += size;
  }

  void fill(const Pattern& pattern, size_t size) {
    for (; size > kLine; size -= kLine) copy(pattern.bytes, kLine);
    copy(pattern.bytes, size);
  }

 private:
  uint8_t* out_;
};

#if defined(__x86_64__)

// Streams whole lines. Short runs, and the ends of long ones, are first gathered in memory that is in the
// cache.
class StreamingWriter {
 public:
  explicit StreamingWriter(uint8_t* out)
      : skipped_(reinterpret_cast<uintptr_t>(out) % kLine), held_(skipped_), out_(out) {}
  ~StreamingWriter() { std::memcpy(out_, staged_ + skipped_, held_ - skipped_); }

  void copy(const uint8_t* from, size_t size) {
    write(
        size, [&](uint8_t* to, size_t done, size_t part) { std::memcpy(to, from + done, part); },
        [&](size_t done, size_t part) { stream(from + done, part, kLine); });
  }

  void fill(const Pattern& pattern, size_t size) {
    const auto stage = [&](uint8_t* to, size_t, size_t part) {
      for (size_t at = 0; at < part; at += kLine) std::memcpy(to + at, pattern.bytes, kLine);
    };
    write(size, stage, [&](size_t, size_t part) { stream(pattern.bytes, part, 0); });
  }

 private:
  template <typename Stage, typename Stream>
  void write(size_t size, Stage stage, Stream stream_lines) {
    size_t done = 0;
    if (size >= kStagedBytes / 4 || held_ + size > kStagedBytes) {
      done = std::min(-held_ % kLine, size);
      stage(staged_ + held_, 0, done);
      flush(held_ + done);
      const size_t lines = (size - done) / kLine * kLine;
      stream_lines(done, lines);
      done += lines;
    }
    if (size > done) stage(staged_ + held_, done, size - done);
    held_ += size - done;
  }

  void flush(size_t size) {
    const size_t head = skipped_ ? kLine : 0;
    if (head) out_ = std::copy(staged_ + skipped_, staged_ + head, out_);
    stream(staged_ + head, size - head, kLine);
    held_ = skipped_ = 0;
  }

  void stream(const uint8_t* from, size_t size, size_t step) {
    for (const uint8_t* end = out_ + size; out_ != end; out_ += kLine, from += step) {
      for (size_t at = 0; at < kLine; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(out_ + at),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
      }
    }
  }

  Streaming streaming_;
  size_t skipped_, held_;  // The staged bytes begin at a line's start, which may be before the output's.
  uint8_t* out_;
  alignas(kLine) uint8_t staged_[kStagedBytes + kLine];
};

#endif

template <typename Writer>
void write_rows(const uint8_t* data, size_t entry_size, const Rows& rows, const Fills& fills, uint8_t* out) {
  Writer writer(out);
  Pattern pattern;
  for (size_t i = 0; i < rows.count; ++i) {
    if (i < fills.count) pattern.set(fills.values + i * fills.value_size, fills.value_size);
    writer.copy(data + rows.starts[i] * entry_size, rows.lengths[i] * entry_size);
    // The next row is fetched while this one's padding is written.
    if (i + 1 < rows.count) {
      const uint8_t* next = data + rows.starts[i + 1] * entry_size;
      const size_t size = std::min<size_t>(rows.lengths[i + 1] * entry_size, 1024);
      for (size_t at = 0; at < size; at += kLine) __builtin_prefetch(next + at);
    }
    writer.fill(pattern, (rows.slots[i] - rows.lengths[i]) * entry_size);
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
#if defined(__x86_64__)
  if (use_vector_paths() && out_size >= kSmallestStreamed &&
      reinterpret_cast<uintptr_t>(out) % value_size == 0)
    return write_rows<StreamingWriter>(data, entry_size, rows, fills, out);
#endif
  write_rows<PlainWriter>(data, entry_size, rows, fills, out);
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
