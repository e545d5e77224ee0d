#include "text.h"

namespace feedline {
namespace {

constexpr size_t kShort = 16;

// `out` has room for `kShort` bytes more. A fixed size makes the copy of a short value one instruction.
inline void copy_value(Span value, size_t readable, uint8_t* out) {
  if (value.size <= kShort && readable >= kShort) {
    std::memcpy(out, value.data, kShort);
  } else if (value.size) {
    std::memcpy(out, value.data, value.size);
  }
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
    copy_value(value, text.data.size - text.extents[i].start, data.room(value.size + kShort));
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
  uint8_t* const out = packed.borrowed ? nullptr : packed.data.room(total + kShort);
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
  if (is_ascii(text)) return true;
  const uint8_t *at = text.data, *const end = at + text.size;
  const auto continues = [&](size_t byte) { return (at[byte] & 0xc0) == 0x80; };
  while (at != end) {
    const size_t left = end - at;
    const uint8_t lead = *at;
    if (lead < 0x80) {
      const uint64_t tops = left < 8 ? 0x8000 : load<uint64_t>(at) & kTopBits;
      at += tops ? __builtin_ctzll(tops) / 8 : 8;
    } else if (lead < 0xe0) {
      if (lead < 0xc2 || left < 2 || !continues(1)) return false;
      at += 2;
    } else if (lead < 0xf0) {
      if (left < 3 || !continues(1) || !continues(2)) return false;
      if ((lead == 0xe0 && at[1] < 0xa0) || (lead == 0xed && at[1] >= 0xa0)) return false;
      at += 3;
    } else {
      if (lead > 0xf4 || left < 4 || !continues(1) || !continues(2) || !continues(3)) return false;
      if ((lead == 0xf0 && at[1] < 0x90) || (lead == 0xf4 && at[1] >= 0x90)) return false;
      at += 4;
    }
  }
  return true;
}

size_t count_code_points(Span utf8) {
  size_t count = utf8.size;
  if (is_ascii(utf8)) return count;
  for (size_t at = 0; at < utf8.size; ++at) count -= (utf8.data[at] & 0xc0) == 0x80;
  return count;
}

}  // namespace feedline
