#include "csv.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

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

csv::Dialect dialect_of(std::string_view separator, bool quoting) {
  if (separator.empty() || (separator.size() > 1 && separator.substr(1) != " ")) {
    throw std::invalid_argument("a separator is one byte, and then perhaps a space");
  }
  return {separator[0], quoting, separator.size() > 1};
}

auto find_rows(InputArray<uint8_t> data, std::string_view separator, bool quoting, bool last, size_t most) {
  const csv::Dialect dialect = dialect_of(separator, quoting);
  std::vector<int64_t> starts, lines;
  {
    nb::gil_scoped_release released;
    csv::find_rows(view(data), dialect, last, most, starts, lines);
  }
  return std::pair(to_numbers(starts), to_numbers(lines));
}

auto join_rows(InputArray<uint8_t> data, InputArray<int64_t> starts, InputArray<int64_t> sizes,
               std::string_view separator, bool quoting, int64_t width) {
  if (starts.size() != sizes.size()) throw std::invalid_argument("each row needs a start and a size");
  const csv::Dialect dialect = dialect_of(separator, quoting);
  Buffer joined;
  std::vector<size_t> late_quotes;
  std::vector<int64_t> cells(starts.size());
  {
    nb::gil_scoped_release released;
    joined.room(data.size() + starts.size() + 1);
    // The parser would drop a byte order mark that came first.
    append(joined, "\n", 1);
    for (size_t i = 0; i < cells.size(); ++i) {
      std::string_view row = view(data).substr(starts(i), sizes(i));
      late_quotes.clear();
      cells[i] = csv::measure_row(row, dialect, &late_quotes);
      if (cells[i] != width) continue;
      append(joined, row.data(), row.size());
      // The parser wants the quote first, so the space goes inside it.
      auto* copy = joined.data() + joined.size() - row.size();
      for (size_t at : late_quotes) std::swap(copy[at - 1], copy[at]);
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
