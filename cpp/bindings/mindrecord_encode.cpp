#include "mindrecord_encode.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/buffers.h"

namespace nb = nanobind;
using namespace feedline;
using mindrecord::Values;

namespace {

using Given = std::tuple<std::string, Values::Form, size_t, InputArray<uint8_t>, InputArray<int64_t>>;

template <auto kernel>
nb::tuple encode(size_t rows, const std::vector<Given>& given) {
  std::vector<Values> columns;
  for (const auto& [name, form, width, data, offsets] : given) {
    if (offsets.size() != rows + 1) throw std::invalid_argument("a column needs one more offset than rows");
    columns.push_back({name, form, width, data.data(), data.size(), offsets.data()});
  }
  mindrecord::EncodedRecords records = [&] {
    nb::gil_scoped_release released;
    return kernel(rows, columns);
  }();
  return nb::make_tuple(to_array(std::move(records.bytes)), to_array<int64_t>(std::move(records.offsets)));
}

}  // namespace

void bind_mindrecord_encode(nb::module_& core) {
  nb::module_ module = core.def_submodule("mindrecord_encode");
  nb::enum_<Values::Form>(module, "Form")
      .value("INTEGER", Values::kInteger)
      .value("FLOAT", Values::kFloat)
      .value("STRING", Values::kString)
      .value("PLAIN_BLOB", Values::kPlainBlob)
      .value("PACKED_BLOB", Values::kPackedBlob);
  module.def("scalars", &encode<mindrecord::encode_scalars>);
  module.def("blobs", &encode<mindrecord::encode_blobs>);
}
