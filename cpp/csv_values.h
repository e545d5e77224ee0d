// The values of CSV cells. Only the usual ways to write one are taken here: a column with any other is for
// the caller to read as text, and to judge by the full rules.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "buffer.h"

namespace feedline::csv {

struct Notation {
  char decimal;
  bool plain;  // Refuses what is more likely a code than a number, or would be rounded, as type inference
               // does.
  std::vector<std::string> missing;
};

// Collects the cells of one column.
class Column {
 public:
  // So many bytes after a cell must be readable.
  static constexpr size_t kSlack = 8;

  // `type` is NumPy's character for a bool, an integer, float32 or float64, or 'S' for text.
  Column(char type, size_t most_rows, const Notation& notation);

  void add(std::string_view cell, size_t row) { (this->*add_)(cell, row); }
  void finish(size_t rows);

  bool refused = false;
  Buffer values;  // Of text, the cells end to end.
  // Of text, where each cell starts and the last ends, as int64. Otherwise whether each is missing, if any
  // is.
  Buffer marks;

 private:
  template <typename T>
  void take();
  template <typename T>
  void add_value(std::string_view cell, size_t row);
  void add_text(std::string_view cell, size_t row);
  void ignore(std::string_view, size_t) {}

  void (Column::*add_)(std::string_view, size_t);
  const Notation* notation_;
  size_t most_rows_, value_size_ = 0;
};

}  // namespace feedline::csv
