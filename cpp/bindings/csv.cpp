#include "csv.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "buffers.h"
#include "csv_values.h"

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

auto find_rows(InputArray<uint8_t> data, const GivenDialect& given, bool last, size_t most) {
  const csv::Dialect dialect = dialect_of(given);
  std::vector<int64_t> starts, lines;
  {
    nb::gil_scoped_release released;
    csv::find_rows(view(data), dialect, last, most, starts, lines);
  }
  return std::pair(to_numbers(starts), to_numbers(lines));
}

nb::object split_row(InputArray<uint8_t> data, const GivenDialect& given, size_t most) {
  csv::Cells cells(dialect_of(given));
  const int64_t width = cells.split(view(data), most);
  if (width > static_cast<int64_t>(most)) return nb::none();
  std::vector<Span> spans;
  for (int64_t cell = 0; cell < width; ++cell)
    spans.push_back({reinterpret_cast<const uint8_t*>(cells[cell].data()), cells[cell].size()});
  return make_objects(spans.data(), spans.size());
}

static_assert(csv::Cells::kSlack >= csv::Column::kSlack);

nb::tuple read_columns(InputArray<uint8_t> data, InputArray<int64_t> starts, InputArray<int64_t> sizes,
                       const GivenDialect& given, size_t width, const std::vector<size_t>& wanted,
                       const std::string& types,
                       const std::tuple<char, bool, std::vector<std::string>>& written) {
  if (starts.size() != sizes.size()) throw std::invalid_argument("each row needs a start and a size");
  if (wanted.size() != types.size()) throw std::invalid_argument("each column needs a cell and a type");
  const auto& [decimal, plain, missing] = written;
  const csv::Notation notation{decimal, plain, missing};
  csv::Cells cells(dialect_of(given));
  std::vector<csv::Column> columns;
  std::vector<int64_t> widths(starts.size());
  size_t rows = 0;
  {
    nb::gil_scoped_release released;
    // A row has a byte for each cell but one, and rows that are too short must not cost a value for each.
    const size_t most_rows = std::count_if(sizes.data(), sizes.data() + sizes.size(),
                                           [&](size_t size) { return size >= width - 1; });
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] >= width) throw std::invalid_argument("a column is outside the rows");
      columns.emplace_back(types[i], most_rows, notation);
    }
    for (size_t i = 0; i < widths.size(); ++i) {
      widths[i] = cells.split(view(data).substr(starts(i), sizes(i)), width);
      if (widths[i] < 0 || static_cast<size_t>(widths[i]) != width) continue;
      for (size_t column = 0; column < wanted.size(); ++column)
        columns[column].add(cells[wanted[column]], rows);
      ++rows;
    }
  }
  nb::list found;
  for (size_t i = 0; i < columns.size(); ++i) {
    csv::Column& column = columns[i];
    column.finish(rows);
    if (column.refused) {
      found.append(nb::none());
    } else if (types[i] == 'S') {
      found.append(
          nb::make_tuple(to_array(std::move(column.values)), to_array<int64_t>(std::move(column.marks))));
    } else {
      found.append(
          nb::make_tuple(make_array(std::move(column.values), types[i], {static_cast<int64_t>(rows)}),
                         column.marks.size() ? to_array<bool>(std::move(column.marks)) : nb::none()));
    }
  }
  return nb::make_tuple(to_numbers(widths), found);
}

}  // namespace

void bind_csv(nb::module_& core) {
  nb::module_ csv = core.def_submodule("csv");
  csv.attr("BAD_QUOTES") = csv::kBadQuotes;
  csv.def("find_rows", &find_rows);
  csv.def("split_row", &split_row);
  csv.def("read_columns", &read_columns);
}
