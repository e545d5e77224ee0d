#include "mindrecord_decode.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <map>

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

std::vector<Span> records_in(nb::handle records) {
  if (records.is_none()) return {};
  // Without conversion, so that the caller's arrays are what the spans point into.
  return payloads_in(nb::cast<InputArray<uint8_t>>(records[0], false),
                     nb::cast<InputArray<int64_t>>(records[1]), nb::cast<InputArray<int64_t>>(records[2]));
}

nb::list strings_of(const Field& field, const Span* values, size_t rows, std::vector<Problem>& problems) {
  nb::list list;
  for (size_t row = 0; row < rows; ++row) {
    if (PyObject* value = PyUnicode_DecodeUTF8(values[row].text().data(), values[row].size, nullptr)) {
      list.append(nb::steal(value));
    } else if (PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) {
      PyErr_Clear();
      problems.push_back({row, false, "field '" + field.name + "' is not UTF-8"});
    } else {
      throw nb::python_error();
    }
  }
  return list;
}

nb::tuple decode_rows(const Plan& plan, size_t rows, nb::handle raw, nb::handle blob) {
  const std::vector<Span> raws = records_in(raw), blobs = records_in(blob);
  Decoded decoded = [&] {
    nb::gil_scoped_release released;
    return decode(plan, rows, raws, blobs);
  }();
  nb::list columns;
  for (size_t number = 0; number < decoded.columns.size(); ++number) {
    const Field& field = plan.wanted[number];
    Column& column = decoded.columns[number];
    if (field.type == Type::kString) {
      columns.append(strings_of(field, column.values.as<Span>(), rows, decoded.problems));
    } else if (field.type == Type::kBytes) {
      columns.append(bytes_list(column.values.as<Span>(), rows));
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

}  // namespace

void bind_mindrecord_decode(nb::module_& core) {
  nb::module_ module = core.def_submodule("mindrecord_decode");
  nb::class_<Plan>(module, "Plan").def("__init__", &make_plan);
  module.def("decode", &decode_rows, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("walk", [](InputArray<uint8_t> data, size_t limit) {
    return to_array<int64_t>(walk({data.data(), data.size()}, limit));
  });
}
