// The map entry of a feature that holds one number, read from many records at once.
//
// Within a record each entry waits for the size of the one before, and its key and kind must be looked up.
// Across records of one layout nothing waits, and the bytes before the number are known.
#pragma once

#include <optional>
#include <vector>

#include "example_wire.h"

namespace feedline {

class ScalarEntry {
 public:
  static constexpr size_t kMostRecords = 32;

  // Takes a whole entry, tag and size included. Gives nothing unless it is one number in the usual layout.
  static std::optional<ScalarEntry> like(Span entry);
  static Span key_of(Span entry) { return {entry.data + 4, entry.data[3]}; }

  Kind kind() const { return kind_; }
  // The most that `read` moves a cursor. `kReadSlack` more bytes must be readable.
  size_t reach() const { return prefix_.size() + kLongestVarint; }

  // If every cursor is at an entry with this key and kind, stores the numbers and gives where the entries
  // end. Otherwise returns false, having stored rubbish.
  bool read(const uint8_t* const* cursors, size_t count, uint8_t* values, const uint8_t** ends) const;

 private:
  // Before the number come the key and five pairs of a tag and a size.
  static constexpr size_t kPrefixBytes = 10;

  ScalarEntry(Span key, Kind kind);
  bool keys_match(const uint8_t* const* cursors, size_t count) const;
  bool read_floats(const uint8_t* const* cursors, size_t count, uint8_t* values, const uint8_t** ends) const;
  bool read_ints(const uint8_t* const* cursors, size_t count, uint8_t* values, const uint8_t** ends) const;

  Kind kind_;
  // As it would be before a number of no bytes.
  std::vector<uint8_t> prefix_;
  // What each byte of the number adds to the prefix's first and last words.
  uint64_t head_growth_, tail_growth_;
};

}  // namespace feedline
