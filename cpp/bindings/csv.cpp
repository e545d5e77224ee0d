#include "csv.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <cstring>
#include <stdexcept>
#include <utility>

#include "buffers.h"

namespace nb = nanobind;
using namespace feedline;

namespace {

std::string_view view(const InputArray<uint8_t>& data) {
  return {reinterpret_cast<const char*>(data.data()), data.size()};
}

void append(Buffer& buffer, const void* data, size_t size) {
  if (!size) return;
  std::memcpy(buffer.room(size), data, size);
  buffer.resize(buffer.size() + size);
}

OutputArray<int64_t> to_numbers(const std::vector<int64_t>& numbers) {
  Buffer buffer;
  append(buffer, numbers.data(), numbers.size() * sizeof(int64_t));
  return to_array<int64_t>(std::move(buffer));
}

using GivenDialect = std::tuple<std::string, bool, bool, bool, bool>;

csv::Dialect dialect_of(const GivenDialect& given) {
  const auto& [separator, quoting, backslash, returns, wary] = given;
  if (separator.empty() || (separator.size() > 1 && separator.substr(1) != " ")) {
    throw std::invalid_argument("a separator is one byte, and then perhaps a space");
  }
  return {separator[0], quoting, separator.size() > 1, backslash, returns, wary};
}

// Rewrites a row as the parser wants it, and gives its new size.
size_t mend(uint8_t* row, size_t size, const csv::Marks& marks) {
  // The quote must come first, so the space goes inside it.
  for (size_t at : marks.late_quotes) std::swap(row[at - 1], row[at]);
  if (marks.escapes.empty()) return size;
  size_t kept = 0;
  auto escape = marks.escapes.begin();
  for (size_t at = 0; at < size; ++at) {
    if (escape == marks.escapes.end() || *escape != at) {
      row[kept++] = row[at];
      continue;
    }
    ++escape;
    if (row[at + 1] == '"') row[kept++] = '"';
  }
  return kept;
}

auto find_rows(InputArray<uint8_t> data, const GivenDialect& given, bool last, size_t most) {
  const csv::Dialect dialect = dialect_of(given);
  std::vector<int64_t> starts, lines;
  {
    nb::gil_scoped_release released;
    csv::find_rows(view(data), dialect, last, most, starts, lines);
  }
  return std::pair(to_numbers(starts), to_numbers(lines));
}

auto join_rows(InputArray<uint8_t> data, InputArray<int64_t> starts, InputArray<int64_t> sizes,
               const GivenDialect& given, int64_t width) {
  if (starts.size() != sizes.size()) throw std::invalid_argument("each row needs a start and a size");
  const csv::Dialect dialect = dialect_of(given);
  Buffer joined;
  csv::Marks marks;
  std::vector<int64_t> cells(starts.size());
  {
    nb::gil_scoped_release released;
    joined.room(data.size() + starts.size() + 1);
    // The parser would drop a byte order mark that came first.
    append(joined, "\n", 1);
    for (size_t i = 0; i < cells.size(); ++i) {
      std::string_view row = view(data).substr(starts(i), sizes(i));
      marks.late_quotes.clear();
      marks.escapes.clear();
      cells[i] = csv::measure_row(row, dialect, &marks);
      if (cells[i] != width) continue;
      append(joined, row.data(), row.size());
      const size_t start = joined.size() - row.size();
      joined.resize(start + mend(joined.data() + start, row.size(), marks));
      append(joined, "\n", 1);
    }
  }
  return std::pair(to_array(std::move(joined)), to_numbers(cells));
}

}  // namespace

void bind_csv(nb::module_& core) {
  nb::module_ csv = core.def_submodule("csv");
  csv.attr("BAD_QUOTES") = csv::kBadQuotes;
  csv.def("find_rows", &find_rows);
  csv.def("join_rows", &join_rows);
}
