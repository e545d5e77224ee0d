#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <unordered_map>

#include "bindings/buffers.h"
#include "bindings/spans.h"
#include "example_columns.h"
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

// A Request, and the columns to finish.
struct Reading {
  Request request;
  std::vector<FieldSpec> fields;
  std::vector<nb::object> names;
  bool as_stored = false;   // Whether every key is a column, as `field_as_stored` gives it.
  nb::object ragged, text;  // The classes.
};

void ask_for_columns(Reading& reading, nb::handle fields, nb::object ragged, nb::object text, bool exact) {
  reading.ragged = ragged;
  reading.text = text;
  if ((reading.as_stored = fields.is_none())) return;
  const Keys &context = reading.request.context_keys, &lists = reading.request.list_keys;
  std::unordered_map<std::string, size_t> context_tracks, list_tracks;
  for (size_t i = 0; i < context.size(); ++i) context_tracks[context[i].first] = i;
  for (size_t i = 0; i < lists.size(); ++i) list_tracks[lists[i].first] = context.size() + i;
  for (const auto [name, given] : nb::cast<nb::dict>(fields)) {
    FieldSpec field{nb::cast<char>(given[0]),
                    nb::cast<bool>(given[1]),
                    nb::cast<std::vector<int64_t>>(given[2]),
                    {},
                    {context_tracks.at(nb::cast<std::string>(name))},
                    exact};
    if (!given[3].is_none()) {
      field.default_values.emplace();
      for (const nb::bytes& value : nb::cast<std::vector<nb::bytes>>(given[3]))
        field.default_values->emplace_back(value.c_str(), value.size())
            .append(is_text(field.type) ? kReadSlack : 0, 0);
    }
    for (nb::handle key : given[4]) field.tracks.push_back(list_tracks.at(nb::cast<std::string>(key)));
    if (auto stand_in = stand_in_for(field)) reading.request.stand_ins.push_back(std::move(*stand_in));
    reading.fields.push_back(std::move(field));
    reading.names.push_back(nb::borrow(name));
  }
}

// Each with the index of its field or, if there are no fields, of its track.
using Finished = std::vector<std::pair<size_t, FinishedColumn>>;

Finished finish_columns(const Reading& reading, Decoded& decoded, int64_t rows, Source source) {
  Finished finished;
  std::deque<Track>& tracks = decoded.tracks;
  const auto finish = [&](size_t index, const FieldSpec& field) {
    if (auto column = finish_column(field, tracks, rows, source))
      finished.emplace_back(index, std::move(*column));
  };
  for (size_t i = 0; rows && i < reading.fields.size(); ++i) finish(i, reading.fields[i]);
  // Which column a feature list belongs to depends on the context of each row.
  if (!rows || !reading.as_stored || (decoded.has_feature_lists && reading.request.feature_lists))
    return finished;
  std::vector<size_t> order(tracks.size());
  std::iota(order.begin(), order.end(), 0);
  if (reading.request.other_keys != Keep::kNothing)
    std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return tracks[a].key < tracks[b].key; });
  for (const size_t index : order) {
    if (const auto field = field_as_stored(tracks, index, rows)) finish(index, *field);
  }
  return finished;
}

nb::object column_of(FinishedColumn& finished, const Reading& reading, nb::handle data) {
  const char type = is_text(finished.type) ? 'l' : finished.type;
  nb::object column =
      make_array(std::move(finished.values), type, finished.shape.data(), finished.shape.size());
  if (finished.offsets) column = reading.ragged(column, to_array<int64_t>(std::move(*finished.offsets)));
  if (!is_text(finished.type)) return column;
  return reading.text(data_of(finished.text, data), column, finished.type == kStrType);
}

nb::object values_of(Track& track, int64_t kind) {
  Buffer& values = track.values[kind];
  if (kind == kInt64) return to_array<int64_t>(std::move(values));
  if (kind == kFloat) return to_array<float>(std::move(values));
  if (track.keep == Keep::kContent) return to_array(std::move(values));
  return make_objects(values.as<Span>(), values.size() / sizeof(Span));
}

nb::str key_of(const Track& track) { return nb::str(track.key.data(), track.key.size()); }

nb::tuple decode(nb::handle data_array, nb::handle starts, nb::handle sizes, const Reading& reading,
                 bool framed) {
  const Payloads given(data_array, starts, sizes);
  const Contents& data = given.data;
  Decoded decoded;
  Finished finished;
  int64_t rows;
  {
    nb::gil_scoped_release released;
    const std::vector<Span> payloads = given.spans();
    decoded = decode_examples(data.bytes, payloads, reading.request, framed);
    rows = payloads.size() - decoded.malformed.size();
    finished = finish_columns(reading, decoded, rows, data.source());
    // So that no time goes to freeing them under the GIL.
    if (!reading.as_stored &&
        std::all_of(decoded.tracks.begin(), decoded.tracks.end(), std::mem_fn(&Track::empty)))
      decoded.tracks.clear();
  }
  nb::dict columns, uniform, features, lists, malformed;
  for (auto& [index, column] : finished)
    columns[reading.as_stored ? key_of(decoded.tracks[index]) : reading.names[index]] =
        column_of(column, reading, data.owner);
  for (Track& track : decoded.tracks) {
    if (track.empty()) continue;
    const nb::str key = key_of(track);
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
  return nb::make_tuple(columns, uniform, features, lists, malformed, decoded.has_feature_lists,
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

  // Of None, a list of bytes, or the (data, spans) of a Text.
  const std::vector<Span>& spans(nb::handle values) {
    std::vector<Span>& spans = spans_.emplace_back();
    if (values.is_none()) return spans;
    if (nb::isinstance<nb::tuple>(values)) {
      const TextArrays arrays(values[0], values[1]);
      const TextView text = arrays.view();
      held_.push_back(arrays.data.owner);
      spans.resize(text.count);
      for (size_t i = 0; i < text.count; ++i) spans[i] = text[i];
      return spans;
    }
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
  nb::class_<Reading>(example, "Request")
      .def("__init__",
           [](Reading* self, bool feature_lists, nb::dict context, nb::dict lists, bool other_keys) {
             Request request{feature_lists,
                             keys_of(context),
                             keys_of(lists),
                             other_keys ? Keep::kValues : Keep::kNothing,
                             {}};
             (new (self) Reading())->request = std::move(request);
           })
      .def("ask_for_columns", &ask_for_columns, nb::arg().none(), nb::arg(), nb::arg(), "exact"_a = false);
  nb::exception<ChecksumError>(example, "ChecksumError");
  example.def("decode", &decode, "data"_a, "starts"_a, "sizes"_a, "request"_a, "framed"_a = false);
  example.def("join", &join);
  example.def("encode", &encode);
  example.def("encode_raw", [](nb::handle payloads) {
    Borrower borrower;
    const std::vector<Span>& spans = borrower.spans(payloads);
    return run_encoder([&] { return encode_raw(spans); });
  });
}
