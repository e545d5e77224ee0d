#include "json_lines.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"

namespace nb = nanobind;

namespace feedline {
namespace {

nb::object as_array(Buffer&& buffer, char type) {
  const int64_t count = buffer.size() / (type == json::kBool || type == 'B' ? 1 : 8);
  return make_array(std::move(buffer), type, {count});
}

nb::object as_spans(Buffer&& extents) {
  const int64_t count = extents.size() / sizeof(Extent);
  return make_array(std::move(extents), 'l', {count, 2});
}

nb::tuple describe(json::Member& member) {
  nb::object values = nb::none(), text = nb::none(), offsets = nb::none();
  if (!member.refused && member.type != json::kUnknown && member.rows.size()) {
    const bool is_str = member.type == json::kStr;
    values = is_str ? as_spans(std::move(member.values)) : as_array(std::move(member.values), member.type);
    if (is_str) text = as_array(std::move(member.text), 'B');
    if (member.is_list) offsets = as_array(std::move(member.offsets), 'l');
  }
  return nb::make_tuple(as_array(std::move(member.rows), 'l'), as_spans(std::move(member.sources)), values,
                        text, offsets);
}

using Wanted = std::vector<std::tuple<nb::bytes, std::optional<char>, bool>>;

nb::object read_members(nb::handle data, nb::handle spans, const Wanted& wanted) {
  const TextArrays lines(data, spans);
  std::deque<json::Member> members;
  for (const auto& [key, type, is_list] : wanted) {
    if (type && std::string_view("?ldU").find(*type) == std::string_view::npos)
      throw std::invalid_argument("a JSON member cannot have this type");
    json::Member& member = members.emplace_back();
    member.key.assign(key.c_str(), key.size());
    member.type = type.value_or(json::kUnknown), member.is_list = is_list, member.declared = type.has_value();
  }
  bool sound;
  {
    ReleasedFor released(lines.view());
    sound = json::read_members(lines.view(), members, wanted.empty());
  }
  if (!sound) return nb::none();
  nb::dict found;
  for (json::Member& member : members)
    found[nb::bytes(member.key.data(), member.key.size())] = describe(member);
  return found;
}

}  // namespace
}  // namespace feedline

void bind_json_lines(nb::module_& core) {
  core.def_submodule("json_lines").def("read_members", &feedline::read_members);
}
