#include "key_table.h"

#include <algorithm>
#include <cstring>

#include "fingerprint.h"

namespace feedline {
namespace {

constexpr size_t kLongestInTag = 8, kKeysAtOnce = 32;

uint64_t tag_of(std::string_view text) {
  const size_t size = text.size();
  if (size > kLongestInTag) return fingerprint64(text);
  if (size < 4)
    return size ? uint8_t(text[0]) | uint8_t(text[size / 2]) << 8 | uint8_t(text[size - 1]) << 16 : 0;
  uint32_t head, tail;
  std::memcpy(&head, text.data(), 4);
  std::memcpy(&tail, text.data() + size - 4, 4);
  return uint64_t{tail} << 32 | head;
}

}  // namespace

size_t KeyTable::home(uint64_t tag) const {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  tag *= kGoldenRatio;
  return (tag ^ tag >> 32) * kGoldenRatio >> (64 - bits_);
}

// The key's slot, or the free one that it would take.
inline size_t KeyTable::place_of(std::string_view text, uint64_t tag) const {
  for (size_t place = home(tag);; place = (place + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[place];
    if (slot.number < 0) return place;
    if (slot.tag == tag && slot.size == static_cast<uint32_t>(text.size()) &&
        (text.size() <= kLongestInTag || key(slot.number) == text))
      return place;
  }
}

void KeyTable::grow() {
  std::vector<Slot> slots(2 * slots_.size());
  slots.swap(slots_);
  ++bits_;
  for (const Slot& slot : slots)
    if (slot.number >= 0) slots_[place_of(key(slot.number), slot.tag)] = slot;
}

// The slots of several keys are fetched together, as those of a large table are not in the cache.
template <typename Visit>
void KeyTable::for_each(const Keys& keys, Visit visit) const {
  Keys::Digits digits[kKeysAtOnce];
  std::string_view texts[kKeysAtOnce];
  uint64_t tags[kKeysAtOnce];
  for (size_t first = 0; first < keys.count; first += kKeysAtOnce) {
    const size_t count = std::min(kKeysAtOnce, keys.count - first);
    for (size_t i = 0; i < count; ++i) {
      texts[i] = keys.at(first + i, digits[i]);
      tags[i] = tag_of(texts[i]);
      __builtin_prefetch(&slots_[home(tags[i])]);
    }
    for (size_t i = 0; i < count; ++i) visit(first + i, texts[i], tags[i]);
  }
}

void KeyTable::add(const Keys& keys) {
  for_each(keys, [this](size_t, std::string_view text, uint64_t tag) {
    Slot& slot = slots_[place_of(text, tag)];
    if (slot.number >= 0) {
      ++counts_[slot.number];
      return;
    }
    if (size() == INT32_MAX) throw std::length_error("a table holds fewer than 2**31 keys");
    data_ += text;
    offsets_.push_back(data_.size());
    counts_.push_back(1);
    slot = {tag, static_cast<uint32_t>(text.size()), static_cast<int32_t>(size() - 1)};
    if (2 * size() > slots_.size()) grow();
  });
}

void KeyTable::find(const Keys& keys, int64_t first, int64_t unknown, int64_t* out) const {
  for_each(keys, [&](size_t i, std::string_view text, uint64_t tag) {
    const int32_t number = slots_[place_of(text, tag)].number;
    out[i] = number < 0 ? unknown : first + number;
  });
}

}  // namespace feedline
