#include "scalar_entry.h"

#include <algorithm>

namespace feedline {

ScalarEntry::ScalarEntry(Span key, Kind kind) : kind_(kind), prefix_(key.size + kPrefixBytes) {
  const auto size = static_cast<uint8_t>(key.size);
  const uint8_t before[] = {tag_of(1), static_cast<uint8_t>(size + 8), tag_of(1), size};
  const uint8_t after[] = {tag_of(2), 4, static_cast<uint8_t>(tag_of(kind)), 2, tag_of(1), 0};
  std::copy_n(after, 6, std::copy_n(key.data, size, std::copy_n(before, 4, prefix_.data())));
  std::vector<uint8_t> growth(prefix_.size());
  growth[1] = growth[size + 5] = growth[size + 7] = growth[size + 9] = 1;
  head_growth_ = load<uint64_t>(growth.data());
  tail_growth_ = load<uint64_t>(growth.data() + growth.size() - 8);
}

std::optional<ScalarEntry> ScalarEntry::like(Span entry) {
  if (entry.size <= kPrefixBytes) return std::nullopt;
  const Span key = key_of(entry);
  // With the longest number, the entry's size must still take one byte.
  if (key.size + kPrefixBytes >= entry.size || key.size + 8 + kLongestVarint > 127) return std::nullopt;
  const ScalarEntry found(key, key.data[key.size + 2] == tag_of(kFloat) ? kFloat : kInt64);
  uint64_t value;
  const uint8_t* end;
  if (!found.read(&entry.data, 1, reinterpret_cast<uint8_t*>(&value), &end)) return std::nullopt;
  return found;
}

bool ScalarEntry::read(const uint8_t* const* cursors, size_t count, uint8_t* values,
                       const uint8_t** ends) const {
  return keys_match(cursors, count) && (kind_ == kFloat ? read_floats(cursors, count, values, ends)
                                                        : read_ints(cursors, count, values, ends));
}

// The prefix's first and last words hold all of its sizes. Those between, if any, are only key.
bool ScalarEntry::keys_match(const uint8_t* const* cursors, size_t count) const {
  uint64_t differences = 0;
  for (size_t next = 8; next + 8 < prefix_.size(); next += 8) {
    const size_t at = std::min(next, prefix_.size() - 14);
    const uint64_t expected = load<uint64_t>(prefix_.data() + at);
    for (size_t i = 0; i < count; ++i) differences |= load<uint64_t>(cursors[i] + at) ^ expected;
  }
  return !differences;
}

bool ScalarEntry::read_floats(const uint8_t* const* cursors, size_t count, uint8_t* values,
                              const uint8_t** ends) const {
  const size_t size = prefix_.size();
  const uint64_t head = load<uint64_t>(prefix_.data()) + 4 * head_growth_;
  const uint64_t tail = load<uint64_t>(prefix_.data() + size - 8) + 4 * tail_growth_;
  uint64_t differences = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint8_t *entry = cursors[i], *number = entry + size;
    differences |= (load<uint64_t>(entry) ^ head) | (load<uint64_t>(number - 8) ^ tail);
    std::memcpy(values + 4 * i, number, 4);
    ends[i] = number + 4;
  }
  return !differences;
}

bool ScalarEntry::read_ints(const uint8_t* const* cursors, size_t count, uint8_t* values,
                            const uint8_t** ends) const {
  const size_t size = prefix_.size();
  const uint64_t head = load<uint64_t>(prefix_.data()), tail = load<uint64_t>(prefix_.data() + size - 8);
  const uint64_t head_growth = head_growth_, tail_growth = tail_growth_;
  uint64_t differences = 0, words[kMostRecords];
  uint32_t longest = 0;  // A bit for each number that a word does not hold.
  for (size_t i = 0; i < count; ++i) {
    const uint8_t *entry = cursors[i], *number = entry + size;
    const uint64_t word = load<uint64_t>(number), stops = ~word & kTopBits;
    words[i] = word & (stops ^ (stops - 1));
    size_t length;
    if (__builtin_expect(stops != 0, 1)) {
      length = static_cast<unsigned>(__builtin_ctzll(stops)) / 8 + 1;
    } else if ((length = decode_varint(number, words[i]))) {
      longest |= 1u << i;
    } else {
      return false;
    }
    differences |= (load<uint64_t>(entry) ^ (head + length * head_growth)) |
                   (load<uint64_t>(number - 8) ^ (tail + length * tail_growth));
    ends[i] = number + length;
  }
  // A loop of its own, which the compiler makes into vector code.
  auto* out = reinterpret_cast<uint64_t*>(values);
  for (size_t i = 0; i < count; ++i) out[i] = join_sevens(words[i]);
  for (; longest; longest &= longest - 1) out[__builtin_ctz(longest)] = words[__builtin_ctz(longest)];
  return !differences;
}

}  // namespace feedline
