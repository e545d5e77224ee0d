#include "mindrecord_decode.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <map>
#include <optional>

#include "bindings/buffers.h"
#include "bindings/spans.h"

namespace nb = nanobind;
using namespace feedline;
using namespace feedline::mindrecord_decode;

namespace {

void make_plan(Plan* self, nb::list wanted, size_t blob_fields, bool packed) {
  static const std::map<std::string, Type> kTypes = {{"int32", Type::kInt32},     {"int64", Type::kInt64},
                                                     {"float32", Type::kFloat32}, {"float64", Type::kFloat64},
                                                     {"string", Type::kString},   {"bytes", Type::kBytes}};
  std::vector<Field> fields;
  for (nb::handle field : wanted) {
    fields.push_back({nb::cast<std::string>(field[0]), kTypes.at(nb::cast<std::string>(field[1])),
                      nb::cast<int64_t>(field[2]), nb::cast<size_t>(field[3]), nb::cast<bool>(field[4])});
    if (!fields.back().elements) throw std::invalid_argument("an axis is 0");
  }
  new (self) Plan{std::move(fields), blob_fields, packed};
}

// One kind of record: (data, starts, sizes), or None if no wanted field needs it.
struct Records {
  explicit Records(nb::handle given) {
    if (!given.is_none()) arrays.emplace(given[0], given[1], given[2]);
  }

  std::vector<Span> spans() const { return arrays ? arrays->spans() : std::vector<Span>(); }

  std::optional<Payloads> arrays;
};

bool is_text(const Field& field) { return field.type == Type::kString || field.type == Type::kBytes; }

nb::tuple decode_rows(const Plan& plan, size_t rows, nb::handle raw, nb::handle blob) {
  const Records raws(raw), blobs(blob);
  const auto data_with = [&](const Field& field) -> const Contents& {
    return (field.blob < 0 ? raws : blobs).arrays.value().data;
  };
  Decoded decoded;
  std::vector<PackedText> texts(plan.wanted.size());
  {
    nb::gil_scoped_release released;
    decoded = decode(plan, rows, raws.spans(), blobs.spans());
    for (size_t number = 0; number < decoded.columns.size(); ++number) {
      const Field& field = plan.wanted[number];
      if (is_text(field))
        texts[number] = pack_text(std::move(decoded.columns[number].values), data_with(field).source());
    }
  }
  nb::list columns;
  for (size_t number = 0; number < decoded.columns.size(); ++number) {
    const Field& field = plan.wanted[number];
    Column& column = decoded.columns[number];
    if (is_text(field)) {
      columns.append(as_tuple(std::move(texts[number]), data_with(field).owner));
    } else {
      columns.append(
          nb::make_tuple(to_array(std::move(column.values)), to_array<int64_t>(std::move(column.counts))));
    }
  }
  nb::dict problems;
  for (const auto& [row, in_blob, text] : decoded.problems)
    problems[nb::int_(row)] = nb::make_tuple(in_blob, text);
  return nb::make_tuple(columns, problems);
}

auto walk_records(nb::handle given, size_t limit) {
  const Contents data(given, 'B');
  Buffer bounds;
  {
    // A short walk takes less time than handing the GIL over and getting it back.
    std::optional<nb::gil_scoped_release> released;
    if (data.bytes.size >= 128 << 10) released.emplace();
    bounds = walk(data.bytes, limit);
  }
  return to_array<int64_t>(std::move(bounds));
}

}  // namespace

void bind_mindrecord_decode(nb::module_& core) {
  nb::module_ module = core.def_submodule("mindrecord_decode");
  nb::class_<Plan>(module, "Plan").def("__init__", &make_plan);
  module.def("decode", &decode_rows, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("walk", &walk_records);
}
