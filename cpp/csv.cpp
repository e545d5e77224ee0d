#include "csv.h"

#include <algorithm>

namespace feedline::csv {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Finds one character, at rising positions, without searching any text twice.
class Finder {
 public:
  Finder(std::string_view text, char wanted) : text_(text), wanted_(wanted), found_(text.find(wanted)) {}
  size_t from(size_t at) { return found_ < at ? found_ = text_.find(wanted_, at) : found_; }

 private:
  std::string_view text_;
  char wanted_;
  size_t found_;
};

struct Row {
  size_t end;  // Before the line break. kNone if more text is needed to tell.
  int64_t inner_lines = 0;
  int64_t quoted_delimiters = 0;
  bool bad_quotes = false;
};

int64_t count(std::string_view text, char wanted) {
  int64_t total = 0;
  // Counting in bytes lets the compiler use the whole width of a vector.
  for (size_t at = 0; at < text.size(); at += 240) {
    uint8_t some = 0;
    for (char found : text.substr(at, 240)) some += found == wanted;
    total += some;
  }
  return total;
}

class Scanner {
 public:
  Scanner(std::string_view text, Dialect dialect, bool last)
      : text_(text),
        dialect_(dialect),
        last_(last),
        feeds_(text, '\n'),
        returns_(text, '\r'),
        quotes_(text, '"') {}

  // A quote is special only at the start of a cell. A row whose quotes are bad ends with the line on which
  // the bad one opens, so that it never swallows the rows after it.
  Row row_at(size_t start, std::vector<size_t>* late_quotes = nullptr) {
    Row row{line_end(start)};
    for (size_t open = quotes_.from(start); dialect_.quoting && open < row.end;) {
      if (open > start && text_[open - 1] != dialect_.delimiter) {
        if (!follows_padding(start, open)) {
          open = quotes_.from(open + 1);
          continue;
        }
        if (late_quotes) late_quotes->push_back(open);
      }
      size_t close = text_.find('"', open + 1);
      while (close < text_.size() - 1 && text_[close + 1] == '"') close = text_.find('"', close + 2);
      size_t after = close == kNone ? kNone : close + 1;
      while (after < text_.size() && text_[after] == ' ' && dialect_.delimiter != ' ') ++after;
      const bool too_long = std::min(close, text_.size()) - open > kLongestQuote;
      if (after >= text_.size() && !last_ && !too_long) return {kNone};
      if (close == kNone || too_long || (after < text_.size() && !ends_cell(text_[after]))) {
        row.bad_quotes = true;
        break;
      }
      row.quoted_delimiters += count(text_.substr(open, close - open), dialect_.delimiter);
      for (; row.end < close; ++row.inner_lines) row.end = line_end(after_break(row.end));
      open = quotes_.from(after);
    }
    // A CR may yet be followed by its LF.
    if (!last_ && (row.end == text_.size() || text_.substr(row.end) == "\r")) row.end = kNone;
    return row;
  }

  size_t after_break(size_t end) const {
    return std::min(end + 1 + (text_.substr(end, 2) == "\r\n"), text_.size());
  }

 private:
  size_t line_end(size_t at) { return std::min({feeds_.from(at), returns_.from(at), text_.size()}); }
  bool follows_padding(size_t start, size_t at) const {
    return dialect_.padded && at - start >= 2 && text_[at - 1] == ' ' && text_[at - 2] == dialect_.delimiter;
  }
  bool ends_cell(char next) const { return next == dialect_.delimiter || next == '\n' || next == '\r'; }

  std::string_view text_;
  Dialect dialect_;
  bool last_;
  Finder feeds_, returns_, quotes_;
};

}  // namespace

void find_rows(std::string_view text, Dialect dialect, bool last, size_t most, std::vector<int64_t>& starts,
               std::vector<int64_t>& lines) {
  Scanner scanner(text, dialect, last);
  // 0x1A ends files that DOS tools have joined.
  const char filler[] = {dialect.delimiter, ' ', '\t', '\x1a', '\0'};
  size_t at = 0;
  int64_t line = 0;
  while (at < text.size() && starts.size() < most) {
    const Row row = scanner.row_at(at);
    if (row.end == kNone) break;
    if (text.substr(at, row.end - at).find_first_not_of(filler) != kNone) {
      starts.push_back(at);
      lines.push_back(line);
    }
    at = scanner.after_break(row.end);
    line += row.inner_lines + 1;
  }
  starts.push_back(at);
  lines.push_back(line);
}

int64_t measure_row(std::string_view& text, Dialect dialect, std::vector<size_t>* late_quotes) {
  const Row row = Scanner(text, dialect, true).row_at(0, late_quotes);
  text = text.substr(0, row.end);
  return row.bad_quotes ? kBadQuotes : count(text, dialect.delimiter) - row.quoted_delimiters + 1;
}

}  // namespace feedline::csv
