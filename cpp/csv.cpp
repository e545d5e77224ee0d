#include "csv.h"

#include <algorithm>
#include <cstring>

namespace feedline::csv {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Finds one character, at rising positions, without searching any text twice.
class Finder {
 public:
  Finder(std::string_view text, char wanted) : text_(text), wanted_(wanted), found_(text.find(wanted)) {}
  size_t from(size_t at) { return found_ < at ? found_ = text_.find(wanted_, at) : found_; }
  void rewind(size_t at) { found_ = text_.find(wanted_, at); }

 private:
  std::string_view text_;
  char wanted_;
  size_t found_;
};

struct Row {
  size_t end;  // Before the line break. kNone if more text is needed to tell.
  int64_t inner_lines = 0;
  int64_t quoted_delimiters = 0;
  bool bad_quotes = false, has_quotes = false;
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

// A bit for each of the first 64 cells of a line that is a number, with no regard to quotes.
uint64_t numeric_cells(std::string_view line, char delimiter) {
  uint64_t cells = 0;
  for (size_t cell = 0, at = 0; cell < 64 && at < line.size(); ++cell) {
    const std::string_view text = line.substr(at, line.find(delimiter, at) - at);
    if (!text.empty() && text.find_first_not_of("0123456789.-") == kNone) cells |= uint64_t{1} << cell;
    at += text.size() + 1;
  }
  return cells;
}

// Whether the lines of a row with quoted line breaks look like rows themselves.
bool holds_rows(std::string_view row, Dialect dialect, int64_t quoted_delimiters) {
  const int64_t delimiters = count(row, dialect.delimiter) - quoted_delimiters;
  if (!delimiters || !quoted_delimiters) return false;
  int64_t lines = 0, whole = 0, indented = 0;
  uint64_t numeric = ~uint64_t{0};
  for (size_t at = 0; at < row.size();) {
    std::string_view line = row.substr(at, row.find_first_of(dialect.returns ? "\r\n" : "\n", at) - at);
    at += line.size() + 1;
    line = line.substr(0, line.find_last_not_of('\r') + 1);
    lines += !line.empty();
    if (count(line, dialect.delimiter) != delimiters) continue;
    ++whole;
    indented += line[0] == dialect.delimiter;
    numeric &= numeric_cells(line, dialect.delimiter);
  }
  if (whole < 2 || 4 * whole < 3 * lines) return false;
  // Prose has commas and semicolons by chance, and code is indented with tabs, so these take more evidence.
  if (dialect.delimiter == ',' || dialect.delimiter == ';' || dialect.delimiter == ' ') {
    return numeric && (whole > 2 || delimiters > 1);
  }
  return numeric || row[0] == dialect.delimiter || indented < whole - 1;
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
  Row row_at(size_t start) {
    Row row{line_end(start)};
    const size_t first_end = row.end;
    for (size_t open = quotes_.from(start); dialect_.quoting && open < row.end;) {
      if (open > start && text_[open - 1] != dialect_.delimiter && !follows_padding(start, open)) {
        open = quotes_.from(open + 1);
        continue;
      }
      row.has_quotes = true;
      const size_t close = closing_quote(open);
      size_t after = close == kNone ? kNone : close + 1;
      while (after < text_.size() && is_padding(text_[after])) ++after;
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
    if (!last_ && (row.end == text_.size() || text_.substr(row.end) == "\r")) return {kNone};
    if (dialect_.wary && row.inner_lines &&
        holds_rows(text_.substr(start, row.end - start), dialect_, row.quoted_delimiters)) {
      // The next row starts before places that have been searched.
      for (Finder* finder : {&feeds_, &returns_, &quotes_}) finder->rewind(start);
      return {first_end, 0, 0, true};
    }
    return row;
  }

  size_t after_break(size_t end) const {
    return std::min(end + 1 + (text_.substr(end, 2) == "\r\n"), text_.size());
  }

 private:
  size_t line_end(size_t at) {
    return std::min({feeds_.from(at), dialect_.returns ? returns_.from(at) : kNone, text_.size()});
  }
  size_t closing_quote(size_t open) const {
    for (size_t at = open + 1;; at += 2) {
      at = dialect_.backslash ? text_.find_first_of("\"\\", at) : text_.find('"', at);
      if (at == kNone) return kNone;
      const char next = at + 1 < text_.size() ? text_[at + 1] : '\0';
      if (text_[at] == '"' && next != '"') return at;
    }
  }
  bool is_padding(char next) const {
    return next == ' ' ? dialect_.delimiter != ' ' : next == '\r' && !dialect_.returns;
  }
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
  const char filler[] = {dialect.delimiter, ' ', '\t', '\r', '\x1a', '\0'};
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

int64_t Cells::split(std::string_view text, size_t most) {
  const Row found = Scanner(text, dialect_, true).row_at(0);
  if (found.bad_quotes) return kBadQuotes;
  const std::string_view row = text.substr(0, text.substr(0, found.end).find_last_not_of('\r') + 1);
  const char delimiter = dialect_.delimiter;
  const size_t cells = count(row, delimiter) - found.quoted_delimiters + 1;
  if (cells > most) return cells;
  starts_.resize(cells + 1);
  char* const copy = reinterpret_cast<char*>(text_.room(row.size() + 1 + kSlack));
  if (found.has_quotes) {
    unquote(row, cells);
    return cells;
  }
  std::memset(std::copy(row.begin(), row.end(), copy), 0, 1 + kSlack);
  // Cells are short and their sizes vary, so a branch for each would often be guessed wrong.
  size_t* next = starts_.data() + 1;
  for (size_t at = 0; at < row.size(); ++at) {
    *next = at + 1;
    next += row[at] == delimiter;
  }
  *next = row.size() + 1;
  return cells;
}

void Cells::unquote(std::string_view row, size_t cells) {
  char *const begin = text_.as<char>(), *out = begin;
  size_t at = 0;
  const auto next = [&](size_t ahead) { return at + ahead < row.size() ? row[at + ahead] : '\0'; };
  const auto copy_to = [&](size_t end) {
    end = std::min(end, row.size());
    out = std::copy(row.begin() + at, row.begin() + end, out);
    at = end;
  };
  for (size_t cell = 0; cell < cells; ++cell) {
    if (dialect_.padded && cell && next(0) == ' ' && next(1) == '"') copy_to(at + 1);
    for (bool quoted = next(0) == '"' && ++at; quoted && at < row.size();) {
      copy_to(dialect_.backslash ? row.find_first_of("\"\\", at) : row.find('"', at));
      const bool escapes = next(1) == '"' || (next(0) == '\\' && next(1) == '\\');
      quoted = escapes || next(0) == '\\';
      at += escapes || next(0) == '"';
      if (quoted) copy_to(at + 1);
    }
    copy_to(row.find(dialect_.delimiter, at));
    at = std::min(at + 1, row.size());
    starts_[cell + 1] = ++out - begin;
  }
}

}  // namespace feedline::csv
