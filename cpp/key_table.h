// A hash table that numbers keys in the order in which it first sees them, and counts them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "keys.h"

namespace feedline {

// Any number of threads may `find` at once, while none is in `add`.
class KeyTable {
 public:
  void add(const Keys& keys);
  // Sets `out[i]` to the number of each key, counted from `first`, or to `unknown`.
  void find(const Keys& keys, int64_t first, int64_t unknown, int64_t* out) const;

  size_t size() const { return counts_.size(); }
  int64_t count(size_t number) const { return counts_[number]; }
  std::string_view key(size_t number) const {
    return std::string_view(data_).substr(offsets_[number], offsets_[number + 1] - offsets_[number]);
  }

 private:
  // With its size, the tag tells a key of up to 8 bytes from all others, so finding one reads only its slot.
  struct Slot {
    uint64_t tag = 0;
    uint32_t size = 0;
    int32_t number = -1;
  };

  size_t home(uint64_t tag) const;
  size_t place_of(std::string_view text, uint64_t tag) const;
  void grow();
  template <typename Visit>
  void for_each(const Keys& keys, Visit visit) const;

  int bits_ = 4;
  std::vector<Slot> slots_ = std::vector<Slot>(size_t{1} << bits_);
  std::string data_;
  std::vector<size_t> offsets_{0};
  std::vector<int64_t> counts_;
};

}  // namespace feedline
