// Where the rows of CSV text begin and end. Cells are left to the parser.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace feedline::csv {

struct Dialect {
  char delimiter;
  bool quoting;
  bool padded = false;     // A space follows each delimiter, and a quote after that space opens the cell.
  bool backslash = false;  // Within quotes, \" is a quote and \\ is a backslash.
  bool returns = false;    // A CR with no LF after it ends a line.
  bool wary = false;       // Quotes count as bad where they would make one row of lines that look like rows.
};

// The offsets in a row of what the parser cannot take as it stands.
struct Marks {
  std::vector<size_t> late_quotes;  // Each opens a cell after a space.
  std::vector<size_t> escapes;
};

// A quoted cell that is longer than this counts as never closed, so that a stray quote costs bounded memory.
inline constexpr size_t kLongestQuote = 64 << 20;
// The number of cells in a row whose quotes do not pair up.
inline constexpr int64_t kBadQuotes = -1;

// Appends the offset and the line (from 0) of each complete row that is not blank, up to `most` of them, and
// then of the place from which to go on. `last` says that no text follows.
void find_rows(std::string_view text, Dialect dialect, bool last, size_t most, std::vector<int64_t>& starts,
               std::vector<int64_t>& lines);

// The number of cells in the row at the start of `text`, which is then cut to that row, less its line break.
int64_t measure_row(std::string_view& text, Dialect dialect, Marks* marks = nullptr);

}  // namespace feedline::csv
