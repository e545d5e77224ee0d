// JSON objects, one to a line, to columns. It takes only what is plainly right: the caller reads the rest
// with a full parser, which names any problem.
#pragma once

#include <deque>
#include <string>

#include "text.h"

namespace feedline::json {

// NumPy's characters.
constexpr char kUnknown = 0, kBool = '?', kInt = 'l', kFloat = 'd', kStr = 'U';

// What the lines hold under one key. A null counts as no value.
struct Member {
  std::string key;
  char type = kUnknown;  // Of the value, or of a list's items. The first decides, unless it is declared.
  bool is_list = false;
  bool declared = false;  // If so, a whole number may stand for a float.
  bool refused = false;   // The values are not all of one such type, so only `rows` and `sources` are filled.
  Buffer rows;            // The int64 number of each line that has a value.
  Buffer sources;         // The Extent of each value's JSON, in the lines' data.
  Buffer values;          // For str, an Extent in `text`.
  Buffer text;
  Buffer offsets;  // For lists, where the items of each begin, and where the last ends, as int64.
  int64_t last_row = -1;
};

// Fills the members, and with `other_keys` adds one for each key that they lack. The lines are UTF-8.
// False if a line may not be one sound object, if a declared member is refused, or if keys are too many.
bool read_members(const TextView& lines, std::deque<Member>& members, bool other_keys);

}  // namespace feedline::json
