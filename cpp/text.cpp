#include "text.h"

namespace feedline {
namespace {

// `out` has room for `kShortValue` bytes more. A fixed size makes the copy of a short value one instruction.
inline void copy_value(Span value, size_t readable, uint8_t* out) {
  if (value.size <= kShortValue && readable >= kShortValue) {
    std::memcpy(out, value.data, kShortValue);
  } else if (value.size) {
    std::memcpy(out, value.data, value.size);
  }
}

// The compiler's own vectors, which every CPU has. Bytes have their top bit flipped, as signed ones compare
// faster.
using Lanes = int8_t __attribute__((vector_size(16)));

constexpr int8_t flipped(int byte) { return static_cast<int8_t>(byte - 0x80); }

// Which of 16 bytes cannot follow the three before them.
inline auto utf8_errors(const uint8_t* at) {
  const auto bytes_at = [&](int offset) { return load<Lanes>(at + offset) ^ flipped(0); };
  const Lanes own = bytes_at(0), previous = bytes_at(-1);
  const auto must_continue =
      (previous > flipped(0xbf)) | (bytes_at(-2) > flipped(0xdf)) | (bytes_at(-3) > flipped(0xef));
  const auto continues = load<Lanes>(at) < static_cast<int8_t>(0xc0);
  const auto impossible = ((own & ~1) == flipped(0xc0)) | (own > flipped(0xf4));
  // Forms that are longer than is needed, surrogates, and what lies past the last code point.
  const auto from_a0 = own > flipped(0x9f), from_90 = own > flipped(0x8f);
  const auto out_of_range =
      ((previous == flipped(0xe0)) & ~from_a0) | ((previous == flipped(0xed)) & from_a0) |
      ((previous == flipped(0xf0)) & ~from_90) | ((previous == flipped(0xf4)) & from_90);
  return (must_continue ^ continues) | impossible | out_of_range;
}

// It moves `at` past the code point, and never past the end.
inline uint32_t next_code_point(Span utf8, size_t& at) {
  uint32_t point = utf8.data[at++];
  if (point < 0x80) return point;
  const size_t more = std::min<size_t>(1 + (point >= 0xe0) + (point >= 0xf0), utf8.size - at);
  point &= 0x3f >> more;
  for (const size_t end = at + more; at < end; ++at) point = point << 6 | (utf8.data[at] & 0x3f);
  return point;
}

inline bool is_space(uint32_t point) {
  if (point - '!' < 0x85 - '!') return false;
  return point - '\t' < 5 || point - 0x1c < 5 || point == 0x85 || point == 0xa0 || point == 0x1680 ||
         point - 0x2000 < 11 || point - 0x2028 < 2 || point == 0x202f || point == 0x205f || point == 0x3000;
}

}  // namespace

size_t TextView::total_size() const {
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) total += extents[i].size;
  return total;
}

void PackedText::append(const TextView& text) {
  auto* out = reinterpret_cast<Extent*>(extents.room(text.count * sizeof(Extent)));
  for (size_t i = 0; i < text.count; ++i) {
    const Span value = text[i];
    out[i] = {data.size(), value.size};
    copy_value(value, text.data.size - text.extents[i].start, data.room(value.size + kShortValue));
    data.resize(data.size() + value.size);
  }
  extents.resize(extents.size() + text.count * sizeof(Extent));
}

PackedText pack_text(Buffer&& spans, Source source, size_t slack) {
  PackedText packed{{}, std::move(spans)};
  const size_t count = packed.extents.size() / sizeof(Span);
  uint8_t* const cells = packed.extents.data();
  const auto start_of = [&](Span value) {
    return reinterpret_cast<uintptr_t>(value.data) - reinterpret_cast<uintptr_t>(source.data.data);
  };
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) total += load<Span>(cells + i * sizeof(Span)).size;
  packed.borrowed = total && 2 * total >= source.pinned;
  for (size_t i = 0; packed.borrowed && i < count; ++i) {
    const Span value = load<Span>(cells + i * sizeof(Span));
    packed.borrowed = !value.size || start_of(value) < source.data.size;
  }
  uint8_t* const out = packed.borrowed ? nullptr : packed.data.room(total + kShortValue);
  static_assert(sizeof(Span) == sizeof(Extent));
  for (size_t i = 0, used = 0; i < count; ++i) {
    const Span value = load<Span>(cells + i * sizeof(Span));
    if (out && i + 16 < count) __builtin_prefetch(load<Span>(cells + (i + 16) * sizeof(Span)).data);
    if (out) copy_value(value, slack, out + used);
    const Extent extent{out ? used : value.size ? start_of(value) : 0, value.size};
    std::memcpy(cells + i * sizeof(Span), &extent, sizeof extent);
    used += value.size;
  }
  if (out) packed.data.resize(total);
  return packed;
}

bool is_ascii(Span text) {
  uint8_t bits = 0;
  if (text.size < 8) {
    for (size_t at = 0; at < text.size; ++at) bits |= text.data[at];
    return bits < 0x80;
  }
  uint64_t words = load<uint64_t>(text.data + text.size - 8);
  for (size_t word = 0; word < text.size / 8; ++word) words |= load<uint64_t>(text.data + 8 * word);
  return !(words & kTopBits);
}

bool is_utf8(Span text) {
  // Other text mostly shows itself at once.
  if ((text.size < 256 || is_ascii({text.data, 64})) && is_ascii(text)) return true;
  // Zeros stand for what lies before and after the text. They show a sequence that is cut short.
  const auto errors_near_edge = [&](size_t at) {
    uint8_t padded[3 + sizeof(Lanes)] = {};
    const size_t before = std::min<size_t>(at, 3);
    std::memcpy(padded + 3 - before, text.data + at - before,
                before + std::min(text.size - at, sizeof(Lanes)));
    return utf8_errors(padded + 3);
  };
  auto errors = errors_near_edge(0);
  size_t at = sizeof(Lanes);
  for (; at + sizeof(Lanes) <= text.size; at += sizeof(Lanes)) errors |= utf8_errors(text.data + at);
  if (at <= text.size) errors |= errors_near_edge(at);
  return !(load<uint64_t>(&errors) | load<uint64_t>(reinterpret_cast<const uint8_t*>(&errors) + 8));
}

size_t count_code_points(Span utf8) {
  size_t count = utf8.size;
  if (is_ascii(utf8)) return count;
  for (size_t at = 0; at < utf8.size; ++at) count -= (utf8.data[at] & 0xc0) == 0x80;
  return count;
}

size_t size_of_code_points(Span utf8, size_t count) {
  if (count >= utf8.size) return utf8.size;
  if (is_ascii({utf8.data, count})) return count;
  for (size_t at = 0; at < utf8.size; ++at)
    if ((utf8.data[at] & 0xc0) != 0x80 && !count--) return at;
  return utf8.size;
}

size_t split_code_points(Span utf8, size_t most, Buffer& points) {
  auto* const out = reinterpret_cast<uint32_t*>(points.room(std::min(most, utf8.size) * sizeof(uint32_t)));
  size_t count = 0;
  for (size_t at = 0; at < utf8.size && count < most;) out[count++] = next_code_point(utf8, at);
  points.resize(points.size() + count * sizeof(uint32_t));
  return count;
}

size_t split_words(Span utf8, uint64_t start, size_t most, Buffer& words) {
  size_t count = 0;
  for (size_t at = 0; at < utf8.size && count < most;) {
    const size_t first = at;
    size_t end = at;
    while (at < utf8.size && !is_space(next_code_point(utf8, at))) end = at;
    if (end > first) words.push(Extent{start + first, end - first}), ++count;
  }
  return count;
}

}  // namespace feedline
