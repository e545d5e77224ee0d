#include "positions.h"

#include <optional>
#include <stdexcept>
#include <vector>

#include "bindings/buffers.h"
#include "gather.h"

namespace nb = nanobind;
using namespace feedline;

namespace {

// For fewer, the work takes less time than handing the GIL over and getting it back.
constexpr int64_t kFewestWithoutGil = 128;

// The values of an int64 array, as numbers or as structs of them.
template <typename T = int64_t>
struct Values {
  explicit Values(nb::handle array)
      : contents(array, 'l'), data(contents.as<T>()), size(contents.bytes.size / sizeof(T)) {}

  Contents contents;
  const T* data;
  int64_t size;
};

Buffer numbers(size_t count) { return Buffer(count * sizeof(int64_t)); }

nb::tuple locate(nb::handle given_entries, nb::handle given_pages, size_t page_numbers, nb::handle given_body,
                 nb::list columns) {
  const Values<> entries(given_entries), pages(given_pages);
  const Contents body(given_body, 'B');
  const positions::Index index{pages.data, page_numbers ? pages.size / page_numbers : 0, page_numbers,
                               body.as<uint8_t>(), body.bytes.size};
  const int64_t count = entries.size;
  struct Stream {
    size_t column;
    Buffer offsets, sizes;
  };
  std::vector<Stream> streams;
  for (nb::handle column : columns)
    streams.push_back({nb::cast<size_t>(column), numbers(count), numbers(count)});
  Buffer found = numbers(count), parts = numbers(count), row_ids = numbers(3 * count);
  {
    std::optional<nb::gil_scoped_release> released;
    if (count >= kFewestWithoutGil) released.emplace();
    positions::find_pages(index, entries.data, count, found.as<int64_t>(), row_ids.as<positions::RowId>());
    for (int64_t i = 0; i < count; ++i) parts.as<int64_t>()[i] = row_ids.as<positions::RowId>()[i].part;
    for (const auto& [column, offsets, sizes] : streams) {
      positions::find_ranges(index, column, entries.data, found.as<int64_t>(), count, offsets.as<int64_t>(),
                             sizes.as<int64_t>());
    }
  }
  nb::list ranges;
  for (Stream& each : streams) {
    ranges.append(
        nb::make_tuple(to_array<int64_t>(std::move(each.offsets)), to_array<int64_t>(std::move(each.sizes))));
  }
  return nb::make_tuple(to_array<int64_t>(std::move(found)), to_array<int64_t>(std::move(parts)),
                        make_array(std::move(row_ids), 'l', {count, 3}), ranges);
}

nb::list odd_lines(nb::handle given_data, nb::handle given_starts, nb::handle given_sizes,
                   nb::handle given_leads) {
  const Contents data(given_data, 'B');
  const Values<> starts(given_starts), sizes(given_sizes), leads(given_leads);
  if (sizes.size != starts.size || leads.size != starts.size) {
    throw std::invalid_argument("the arguments do not fit each other");
  }
  std::vector<int64_t> odd;
  {
    const ReleasedFor released(data.bytes.size);
    odd = positions::odd_lines(data.as<uint8_t>(), data.bytes.size, starts.data, sizes.data, leads.data,
                               starts.size);
  }
  nb::list rows;
  for (int64_t row : odd) rows.append(row);
  return rows;
}

// NumPy would take several times as long, and hand the GIL over twice.
nb::tuple trim(nb::handle given_starts, nb::handle given_sizes, uint64_t head, uint64_t tail) {
  const auto plus = [](const Values<uint64_t>& values, uint64_t added) {
    Buffer sums = numbers(values.size);
    for (int64_t i = 0; i < values.size; ++i) sums.as<uint64_t>()[i] = values.data[i] + added;
    return to_array<int64_t>(std::move(sums));
  };
  return nb::make_tuple(plus(Values<uint64_t>(given_starts), head),
                        plus(Values<uint64_t>(given_sizes), 0 - head - tail));
}

nb::object consecutive(int64_t file_id, int64_t part, int64_t first, uint32_t count) {
  Buffer row_ids = numbers(3 * size_t{count});
  {
    const ReleasedFor released(row_ids.size());
    for (uint32_t i = 0; i < count; ++i)
      row_ids.as<positions::RowId>()[i] = {file_id, static_cast<int64_t>(uint64_t{i} + first), part};
  }
  return make_array(std::move(row_ids), 'l', {count, 3});
}

nb::tuple gather(const nb::bytes& names, nb::handle given_name_starts, nb::handle given_signatures,
                 files::Descriptors* held, nb::handle given_files, nb::handle given_offsets,
                 nb::handle given_sizes) {
  const Values<> name_starts(given_name_starts), parts(given_files), offsets(given_offsets),
      sizes(given_sizes);
  const Values<files::Signature> signatures(given_signatures);
  const size_t count = parts.size, file_count = signatures.size;
  if (name_starts.size != signatures.size || offsets.size != parts.size || sizes.size != parts.size ||
      (held && held->size() != file_count)) {
    throw std::invalid_argument("the arguments do not fit each other");
  }
  const files::Files known{names.c_str(), names.size(), name_starts.data, signatures.data, file_count, held};
  Buffer data, starts = numbers(count);
  files::Outcome outcome;
  {
    nb::gil_scoped_release released;
    outcome = files::gather(known, {parts.data, offsets.data, sizes.data, count}, data, starts.as<int64_t>());
  }
  return nb::make_tuple(to_array(std::move(data)), to_array<int64_t>(std::move(starts)), outcome.error,
                        outcome.file);
}

}  // namespace

void bind_positions(nb::module_& core) {
  auto module = core.def_submodule("positions", "Reading records by position.");
  nb::class_<files::Descriptors>(module, "Descriptors", nb::is_weak_referenceable()).def(nb::init<size_t>());
  module.def("consecutive", consecutive);
  module.def("locate", locate);
  module.def("odd_lines", odd_lines);
  module.def("trim", trim);
  module.def("gather", gather, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg());
}
