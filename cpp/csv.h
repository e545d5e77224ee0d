// Where the rows and the cells of CSV text begin and end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "buffer.h"

namespace feedline::csv {

struct Dialect {
  char delimiter;
  bool quoting;
  bool padded = false;     // A space follows each delimiter, and a quote after that space opens the cell.
  bool backslash = false;  // Within quotes, \" is a quote and \\ is a backslash.
  bool returns = false;    // A CR with no LF after it ends a line.
  bool wary = false;       // Quotes count as bad where they would make one row of lines that look like rows.
};

// A quoted cell that is longer than this counts as never closed, so that a stray quote costs bounded memory.
inline constexpr size_t kLongestQuote = 64 << 20;
// The number of cells in a row whose quotes do not pair up.
inline constexpr int64_t kBadQuotes = -1;

// Appends the offset and the line (from 0) of each complete row that is not blank, up to `most` of them, and
// then of the place from which to go on. `last` says that no text follows.
void find_rows(std::string_view text, Dialect dialect, bool last, size_t most, std::vector<int64_t>& starts,
               std::vector<int64_t>& lines);

// The cells of one row after another, without their quotes.
class Cells {
 public:
  // So many bytes after each cell are readable.
  static constexpr size_t kSlack = 8;

  explicit Cells(Dialect dialect) : dialect_(dialect) {}

  // Takes the row at the start of `text`, and gives its number of cells. They are there only if that is from
  // 1 to `most`.
  int64_t split(std::string_view text, size_t most);
  std::string_view operator[](size_t cell) const {
    return {text_.as<char>() + starts_[cell], starts_[cell + 1] - starts_[cell] - 1};
  }

 private:
  void unquote(std::string_view row, size_t cells);

  Dialect dialect_;
  Buffer text_;                 // A byte follows each cell.
  std::vector<size_t> starts_;  // Of each cell in `text_`, and of one more.
};

}  // namespace feedline::csv
