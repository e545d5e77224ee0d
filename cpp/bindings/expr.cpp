#include "bindings/arrays.h"
#include "fingerprint.h"
#include "key_table.h"
#include "log1p.h"

namespace nb = nanobind;
using namespace feedline;

namespace {

char type_of(nb::handle array) { return nb::cast<char>(array.attr("dtype").attr("char")); }

// Keeps alive the arrays of the keys that it has given.
class KeyReader {
 public:
  Keys read(nb::handle given) {
    if (nb::isinstance<nb::tuple>(given)) {
      const TextView text = texts_.emplace_back(given[0], given[1]).view();
      bytes += text.data.size + text.count * sizeof(Extent);
      return {text.count, text};
    }
    const bool is_signed = nb::cast<char>(given.attr("dtype").attr("kind")) != 'u';
    const Contents& integers = integers_.emplace_back(given, is_signed ? 'l' : 'L');
    bytes += 3 * integers.bytes.size;
    return {integers.bytes.size / sizeof(int64_t), {}, integers.as<int64_t>(), is_signed};
  }

  size_t bytes = 0;  // A guess at the work, made without reading them.

 private:
  std::vector<TextArrays> texts_;
  std::vector<Contents> integers_;
};

template <typename T>
nb::object as_array(Buffer&& buffer, char type) {
  const int64_t count = buffer.size() / sizeof(T);
  return make_array(std::move(buffer), type, {count});
}

// Runs `kernel(keys, argument, out)` on each pair of keys and an argument, with the GIL released just once.
template <typename Argument, typename Kernel>
nb::list for_each_column(nb::list columns, Kernel kernel) {
  KeyReader reader;
  std::vector<std::pair<Keys, Argument>> inputs;
  for (nb::handle column : columns)
    inputs.emplace_back(reader.read(column[0]), nb::cast<Argument>(column[1]));
  std::vector<Buffer> results(inputs.size());
  {
    ReleasedFor released(reader.bytes);
    for (size_t i = 0; i < inputs.size(); ++i) {
      results[i].resize(inputs[i].first.count * sizeof(int64_t));
      kernel(inputs[i].first, inputs[i].second, results[i].as<int64_t>());
    }
  }
  nb::list arrays;
  for (Buffer& result : results) arrays.append(as_array<int64_t>(std::move(result), 'l'));
  return arrays;
}

nb::list log1p_of_each(nb::list arrays) {
  std::vector<std::pair<Contents, bool>> inputs;
  size_t bytes = 0;
  for (nb::handle array : arrays) {
    const bool narrow = type_of(array) == 'f';
    bytes += inputs.emplace_back(Contents(array, narrow ? 'f' : 'd'), narrow).first.bytes.size;
  }
  std::vector<Buffer> results(inputs.size());
  {
    ReleasedFor released(4 * bytes);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [values, narrow] = inputs[i];
      results[i].resize(values.bytes.size);
      if (narrow) {
        feedline::log1p(values.as<float>(), values.bytes.size / sizeof(float), results[i].as<float>());
      } else {
        feedline::log1p(values.as<double>(), values.bytes.size / sizeof(double), results[i].as<double>());
      }
    }
  }
  nb::list logarithms;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Buffer& result = results[i];
    logarithms.append(inputs[i].second ? as_array<float>(std::move(result), 'f')
                                       : as_array<double>(std::move(result), 'd'));
  }
  return logarithms;
}

nb::object compare(nb::handle data, nb::handle spans, nb::handle other_data, nb::handle other_spans) {
  const TextArrays arrays(data, spans), other_arrays(other_data, other_spans);
  const TextView text = arrays.view(), other = other_arrays.view();
  if (text.count != other.count) throw std::invalid_argument("the texts differ in their number of values");
  Buffer signs(text.count);
  {
    ReleasedFor released(text);
    for (size_t i = 0; i < text.count; ++i) {
      const int order = text[i].text().compare(other[i].text());
      signs.as<int8_t>()[i] = (order > 0) - (order < 0);
    }
  }
  return as_array<int8_t>(std::move(signs), 'b');
}

nb::object sizes_of_code_points(nb::handle data, nb::handle spans, nb::handle given_counts) {
  const TextArrays arrays(data, spans);
  const TextView text = arrays.view();
  const Contents counts(given_counts, 'l');
  if (counts.bytes.size != text.count * sizeof(int64_t))
    throw std::invalid_argument("each value needs a count");
  Buffer sizes(counts.bytes.size);
  {
    ReleasedFor released(text);
    for (size_t i = 0; i < text.count; ++i)
      sizes.as<int64_t>()[i] = size_of_code_points(text[i], counts.as<int64_t>()[i]);
  }
  return as_array<int64_t>(std::move(sizes), 'l');
}

void add_keys(KeyTable& table, nb::handle given) {
  KeyReader reader;
  const Keys keys = reader.read(given);
  ReleasedFor released(reader.bytes);
  table.add(keys);
}

nb::tuple frequent_keys(const KeyTable& table, int64_t least) {
  Buffer keys, counts;
  for (size_t number = 0; number < table.size(); ++number) {
    if (table.count(number) < least) continue;
    const std::string_view key = table.key(number);
    keys.push(Span{reinterpret_cast<const uint8_t*>(key.data()), key.size()});
    counts.push(table.count(number));
  }
  return nb::make_tuple(make_objects(keys.as<Span>(), keys.size() / sizeof(Span)),
                        as_array<int64_t>(std::move(counts), 'l'));
}

}  // namespace

void bind_expr(nb::module_& core) {
  nb::module_ expr = core.def_submodule("expr");
  nb::class_<KeyTable>(expr, "KeyTable")
      .def(nb::init<>())
      .def("add", &add_keys)
      .def("frequent", &frequent_keys);
  expr.def("hash_buckets", [](nb::list columns) { return for_each_column<int64_t>(columns, hash_buckets); });
  expr.def("find", [](nb::list columns, int64_t first, int64_t unknown) {
    return for_each_column<const KeyTable*>(columns,
                                            [=](const Keys& keys, const KeyTable* table, int64_t* out) {
                                              if (!table)
                                                throw std::invalid_argument("each column needs a table");
                                              table->find(keys, first, unknown, out);
                                            });
  });
  expr.def("log1p", &log1p_of_each);
  expr.def("compare", &compare);
  expr.def("sizes_of_code_points", &sizes_of_code_points);
}
