// From the key of an entry to its track.
#pragma once

#include "example_decode.h"
#include "text.h"

namespace feedline {

inline void check_key(Span key) {
  if (!is_utf8(key)) throw Malformed{"a key is not UTF-8"};
}

// Finds the track of a key, in whatever order keys come. A key of up to 8 bytes is compared as one word.
class TrackTable {
 public:
  TrackTable(std::deque<Track>& tracks, const Request& request, bool is_list)
      : tracks_(tracks), other_keys_(request.other_keys), is_list_(is_list) {
    for (const auto& [key, keep] : is_list ? request.list_keys : request.context_keys) {
      const std::string padded = key + std::string(kReadSlack, '\0');
      find({reinterpret_cast<const uint8_t*>(padded.data()), key.size()}).keep = keep;
    }
  }

  __attribute__((always_inline)) Track& find(Span key) {
    const uint64_t digest = digest_of(key);
    const Slot& slot = slots_[home(digest)];
    if (holds(slot, key, digest)) return *slot.track;
    return search(key, digest);
  }

 private:
  static constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;

  struct Slot {
    uint64_t digest;
    Track* track;
  };

  static bool holds(const Slot& slot, Span key, uint64_t digest) {
    return slot.digest == digest && slot.track && slot.track->key.size() == key.size &&
           (key.size <= 8 || slot.track->key == key.text());
  }

  __attribute__((noinline)) Track& search(Span key, uint64_t digest) {
    for (size_t at = home(digest); slots_[at].track; at = (at + 1) & (slots_.size() - 1)) {
      if (holds(slots_[at], key, digest)) return *slots_[at].track;
    }
    return add(key, digest);
  }

  static uint64_t digest_of(Span key) {
    if (key.size < 8) return load<uint64_t>(key.data) & ((uint64_t{1} << 8 * key.size) - 1);
    uint64_t digest = 0;
    for (size_t at = 0; at + 8 < key.size; at += 8) {
      digest = (digest ^ load<uint64_t>(key.data + at)) * kOdd;
      digest ^= digest >> 32;
    }
    return digest ^ load<uint64_t>(key.data + key.size - 8);
  }

  size_t home(uint64_t digest) const { return digest * multiplier_ >> (64 - bits_); }

  // Returns whether the slot got its home.
  bool place(Slot slot) {
    size_t at = home(slot.digest);
    while (slots_[at].track) at = (at + 1) & (slots_.size() - 1);
    slots_[at] = slot;
    return at == home(slot.digest);
  }

  bool place_again() {
    bool all_home = true;
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size_t{1} << bits_))) {
      if (slot.track) all_home &= place(slot);
    }
    return all_home;
  }

  __attribute__((noinline)) Track& add(Span key, uint64_t digest) {
    check_key(key);
    bool all_home = true;
    if (++count_ * 8 > slots_.size()) {
      ++bits_;
      all_home = place_again();
    }
    Track& track = tracks_.emplace_back();
    track.key = key.text();
    track.is_list = is_list_;
    track.uniform = !is_list_;
    track.keep = other_keys_;
    all_home &= place({digest, &track});
    // Every collision is a mispredicted branch in each record, so a few other hashes are worth trying.
    for (; !all_home && retries_; --retries_) {
      multiplier_ *= kOdd;
      all_home = place_again();
    }
    return track;
  }

  std::deque<Track>& tracks_;
  const Keep other_keys_;
  const bool is_list_;
  int bits_ = 6, retries_ = 16;
  uint64_t multiplier_ = kOdd;
  size_t count_ = 0;
  std::vector<Slot> slots_ = std::vector<Slot>(size_t{1} << bits_);
};

}  // namespace feedline
