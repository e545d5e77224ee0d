#include "bindings/arrays.h"

namespace nb = nanobind;

namespace feedline {
namespace {

constexpr size_t kLargeValue = 1 << 10;

Buffer spans_of(const TextView& text) {
  Buffer values(text.count * sizeof(Span));
  for (size_t i = 0; i < text.count; ++i) values.as<Span>()[i] = text[i];
  return values;
}

nb::tuple own(nb::handle data, nb::handle spans) {
  const TextArrays arrays(data, spans);
  PackedText packed = [&] {
    ReleasedFor released(arrays.view());
    return pack_text(spans_of(arrays.view()), arrays.data.source());
  }();
  return as_tuple(std::move(packed), arrays.data.owner);
}

nb::object objects(nb::handle data, nb::handle spans, bool is_str) {
  const TextArrays arrays(data, spans);
  const TextView text = arrays.view();
  return make_objects(spans_of(text).as<Span>(), text.count, is_str);
}

nb::object from_objects(nb::handle objects) {
  const Contents given(objects, 'O');
  const size_t count = given.bytes.size / sizeof(PyObject*);
  const bool is_str = count && PyUnicode_CheckExact(given.as<PyObject*>()[0]);
  // Another thread may change the array while the GIL is released.
  std::vector<nb::object> held(count);
  Buffer spans(count * sizeof(Span));
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    PyObject* value = given.as<PyObject*>()[i];
    if (!(is_str ? PyUnicode_CheckExact(value) : PyBytes_CheckExact(value))) return nb::none();
    const bool ascii = is_str && PyUnicode_IS_COMPACT_ASCII(value);
    // PyUnicode_AsUTF8 would leave a second copy in the user's str.
    held[i] = is_str && !ascii ? nb::steal(PyUnicode_AsUTF8String(value)) : nb::borrow(value);
    if (!(value = held[i].ptr())) {
      if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) throw nb::python_error();
      PyErr_Clear();
      return nb::none();
    }
    const void* start = ascii ? PyUnicode_DATA(value) : PyBytes_AS_STRING(value);
    const size_t size = ascii ? PyUnicode_GET_LENGTH(value) : PyBytes_GET_SIZE(value);
    spans.as<Span>()[i] = {static_cast<const uint8_t*>(start), size};
    total += size;
  }
  PackedText packed = [&] {
    ReleasedFor released(total);
    return pack_text(std::move(spans), {{}, SIZE_MAX});
  }();
  return nb::make_tuple(as_tuple(std::move(packed)), is_str);
}

nb::tuple join(nb::list parts) {
  std::vector<TextArrays> texts;
  size_t total = 0, count = 0;
  for (nb::handle part : parts) {
    const TextView text = texts.emplace_back(part[0], part[1]).view();
    total += text.total_size();
    count += text.count;
  }
  PackedText packed;
  {
    ReleasedFor released(total + count * sizeof(Extent));
    packed.data.room(total + kReadSlack);
    packed.extents.room(count * sizeof(Extent));
    for (const TextArrays& text : texts) packed.append(text.view());
  }
  return as_tuple(std::move(packed));
}

template <typename Result, typename Function>
nb::object for_each_value(nb::handle data, nb::handle spans, char type, Function function) {
  const TextArrays arrays(data, spans);
  const TextView text = arrays.view();
  Buffer results(text.count * sizeof(Result));
  {
    ReleasedFor released(text);
    for (size_t i = 0; i < text.count; ++i) results.as<Result>()[i] = function(text[i]);
  }
  return make_array(std::move(results), type, {static_cast<int64_t>(text.count)});
}

nb::tuple split(nb::handle data, nb::handle spans, size_t most, bool as_words) {
  const TextArrays arrays(data, spans);
  const TextView text = arrays.view();
  Buffer tokens, offsets;
  int64_t total = 0;
  {
    ReleasedFor released(text);
    offsets.push(total);
    for (size_t i = 0; i < text.count; ++i) {
      total += as_words ? split_words(text[i], text.extents[i].start, most, tokens)
                        : split_code_points(text[i], most, tokens);
      offsets.push(total);
    }
  }
  return nb::make_tuple(
      as_words ? make_array(std::move(tokens), 'l', {total, 2}) : make_array(std::move(tokens), 'I', {total}),
      make_array(std::move(offsets), 'l', {static_cast<int64_t>(text.count) + 1}));
}

}  // namespace

nb::object make_objects(const Span* values, size_t count, bool is_str) {
  // Large values are made empty, and filled without the GIL. A str can be only if it is ASCII.
  std::vector<size_t> large;
  size_t large_bytes = 0;
  for (size_t i = 0; i < count; ++i) {
    if (values[i].size < kLargeValue) continue;
    large.push_back(i);
    large_bytes += values[i].size;
  }
  if (is_str) {
    ReleasedFor released(large_bytes);
    // Other text mostly shows itself at once.
    const auto is_other = [&](size_t i) { return !is_ascii({values[i].data, 64}) || !is_ascii(values[i]); };
    large.erase(std::remove_if(large.begin(), large.end(), is_other), large.end());
  }
  PyObject** slots;
  nb::object array = make_object_array(count, slots);
  auto next_large = large.begin();
  for (size_t i = 0; i < count; ++i) {
    const std::string_view value = values[i].size ? values[i].text() : "";
    const bool later = next_large != large.end() && *next_large == i;
    next_large += later;
    slots[i] = !is_str ? PyBytes_FromStringAndSize(later ? nullptr : value.data(), value.size())
               : later ? PyUnicode_New(value.size(), 0x7f)
                       : PyUnicode_DecodeUTF8(value.data(), value.size(), nullptr);
    if (!slots[i]) throw nb::python_error();
  }
  {
    ReleasedFor released(large_bytes);
    for (const size_t i : large)
      std::memcpy(is_str ? PyUnicode_DATA(slots[i]) : PyBytes_AS_STRING(slots[i]), values[i].data,
                  values[i].size);
  }
  return array;
}

}  // namespace feedline

void bind_text(nb::module_& core) {
  using namespace feedline;
  nb::module_ text = core.def_submodule("text");
  text.def("objects", &objects);
  text.def("from_objects", &from_objects);
  text.def("own", &own);
  text.def("join", &join);
  text.def("split", &split);
  text.def("total_size", [](nb::handle spans) {
    const Contents extents(spans, 'l');
    return TextView{{}, extents.as<Extent>(), extents.bytes.size / sizeof(Extent)}.total_size();
  });
  text.def("is_utf8",
           [](nb::handle data, nb::handle spans) { return for_each_value<bool>(data, spans, '?', is_utf8); });
  text.def("count_code_points", [](nb::handle data, nb::handle spans) {
    return for_each_value<int64_t>(data, spans, 'l', count_code_points);
  });
}
