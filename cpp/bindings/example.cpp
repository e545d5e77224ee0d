#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "bindings/buffers.h"
#include "bindings/spans.h"
#include "example_decode.h"
#include "example_encode.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;

namespace {

Keys keys_of(nb::dict wanted) {
  Keys keys;
  for (const auto [key, content] : wanted) {
    keys.emplace_back(nb::cast<std::string>(key), nb::cast<bool>(content) ? Keep::kContent : Keep::kValues);
  }
  return keys;
}

nb::object values_of(Track& track, int64_t kind) {
  Buffer& values = track.values[kind];
  if (kind == kInt64) return nb::cast(to_array<int64_t>(std::move(values)));
  if (kind == kFloat) return nb::cast(to_array<float>(std::move(values)));
  if (track.keep == Keep::kContent) return nb::cast(to_array(std::move(values)));
  return bytes_list(values.as<Span>(), values.size() / sizeof(Span));
}

nb::tuple decode(InputArray<uint8_t> data, InputArray<int64_t> starts, InputArray<int64_t> sizes,
                 const Request& request, bool framed) {
  Decoded decoded = [&] {
    nb::gil_scoped_release released;
    return decode_examples({data.data(), data.size()}, payloads_in(data, starts, sizes), request, framed);
  }();
  const int64_t rows = starts.size() - decoded.malformed.size();
  nb::dict uniform, features, lists, malformed;
  for (Track& track : decoded.tracks) {
    if (track.last.row < 0 && !track.lists.size()) continue;
    const nb::str key(track.key.data(), track.key.size());
    if (track.uniform && track.last.row + 1 == rows && track.last.length) {
      uniform[key] = values_of(track, track.last.kind);
      continue;
    }
    track.spell_out();
    nb::dict values;
    for (const int64_t kind : {kBytes, kFloat, kInt64}) {
      if (track.values[kind].size()) values[nb::int_(kind)] = values_of(track, kind);
    }
    const auto entries = to_array<int64_t>(std::move(track.entries));
    if (track.is_list) {
      lists[key] = nb::make_tuple(entries, values, to_array<int64_t>(std::move(track.lists)));
    } else {
      features[key] = nb::make_tuple(entries, values);
    }
  }
  for (const auto& [index, problem] : decoded.malformed) malformed[nb::int_(index)] = problem;
  return nb::make_tuple(uniform, features, lists, malformed, decoded.has_feature_lists,
                        decoded.has_unknown_fields);
}

// Borrows from Python objects, and keeps them alive while the GIL is released.
class Borrower {
 public:
  template <typename T>
  Supply<T> array(nb::handle object) {
    if (object.is_none()) return {};
    const auto array = nb::cast<InputArray<T>>(object, false);
    held_.push_back(nb::borrow(object));
    return {array.data(), array.size()};
  }

  Numbers numbers(nb::handle object) {
    if (nb::isinstance<nb::int_>(object)) return {{}, true, nb::cast<int64_t>(object)};
    return {array<int64_t>(object)};
  }

  const std::vector<Span>& spans(nb::handle values) {
    std::vector<Span>& spans = spans_.emplace_back();
    if (values.is_none()) return spans;
    for (nb::handle value : held_.emplace_back(nb::tuple(values))) {
      const auto bytes = nb::cast<nb::bytes>(value);
      spans.push_back({static_cast<const uint8_t*>(bytes.data()), bytes.size()});
    }
    return spans;
  }

 private:
  std::vector<nb::object> held_;
  std::deque<std::vector<Span>> spans_;
};

// Recycled memory, with room for the decoder to read a little past the end.
OutputArray<uint8_t> joined(const std::vector<Span>& spans) {
  Buffer data;
  {
    nb::gil_scoped_release released;
    size_t total = 0;
    for (const Span& span : spans) total += span.size;
    uint8_t* at = data.room(total + kReadSlack);
    for (const Span& span : spans) at = std::copy_n(span.data, span.size, at);
    std::fill_n(at, kReadSlack, 0);
    data.resize(total + kReadSlack);
  }
  return to_array(std::move(data));
}

nb::tuple join(nb::list payloads) {
  Borrower borrower;
  const std::vector<Span>& spans = borrower.spans(payloads);
  Buffer offsets;
  int64_t total = 0;
  offsets.push(total);
  for (const Span& span : spans) offsets.push(total += span.size);
  return nb::make_tuple(joined(spans), to_array<int64_t>(std::move(offsets)));
}

template <typename Kernel>
nb::tuple run_encoder(Kernel kernel) {
  Encoded encoded = [&] {
    nb::gil_scoped_release released;
    return kernel();
  }();
  return nb::make_tuple(to_array(std::move(encoded.records)), to_array<int64_t>(std::move(encoded.offsets)));
}

nb::tuple encode(size_t rows, nb::list given, bool all_sequences) {
  Borrower borrower;
  std::vector<OutputColumn> columns;
  for (nb::handle column : given) {
    const auto key = nb::cast<nb::bytes>(column[0]);
    const std::vector<Span>& bytes = borrower.spans(column[5]);
    const Supply<int64_t> ints = borrower.array<int64_t>(column[7]);
    columns.push_back({std::string(key.c_str(), key.size()),
                       nb::cast<bool>(column[1]),
                       borrower.numbers(column[2]),
                       borrower.numbers(column[3]),
                       borrower.numbers(column[4]),
                       {bytes.data(), bytes.size()},
                       borrower.array<float>(column[6]),
                       {reinterpret_cast<const uint64_t*>(ints.data), ints.size}});
  }
  return run_encoder([&] { return encode_examples(rows, std::move(columns), all_sequences); });
}

}  // namespace

void bind_example(nb::module_& core) {
  nb::module_ example = core.def_submodule("example");
  nb::class_<Request>(example, "Request")
      .def("__init__",
           [](Request* self, bool feature_lists, nb::dict context, nb::dict lists, bool other_keys) {
             new (self) Request{feature_lists, keys_of(context), keys_of(lists),
                                other_keys ? Keep::kValues : Keep::kNothing};
           });
  nb::exception<ChecksumError>(example, "ChecksumError");
  example.def("decode", &decode, "data"_a, "starts"_a, "sizes"_a, "request"_a, "framed"_a = false);
  example.def("decode_raw",
              [](InputArray<uint8_t> data, InputArray<int64_t> starts, InputArray<int64_t> sizes) {
                const std::vector<Span> payloads = payloads_in(data, starts, sizes);
                return bytes_list(payloads.data(), payloads.size());
              });
  example.def("join", &join);
  example.def("encode", &encode);
  example.def("encode_raw", [](nb::list payloads) {
    Borrower borrower;
    const std::vector<Span>& spans = borrower.spans(payloads);
    return run_encoder([&] { return encode_raw(spans); });
  });
}
