#include "counter_rng.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <stdexcept>

#include "bindings/buffers.h"

namespace nb = nanobind;
using namespace feedline;

namespace {

using Words = InputArray<uint64_t>;

// Below this many numbers, getting the GIL back costs more than the work.
constexpr size_t kWorthReleasing = 1 << 11;

template <typename T, typename Make>
OutputArray<T> generated(size_t count, size_t each, Make make) {
  if (each && count > PTRDIFF_MAX / sizeof(T) / each) throw std::bad_alloc();
  Buffer buffer(count * each * sizeof(T));
  {
    std::optional<nb::gil_scoped_release> released;
    if (count * each >= kWorthReleasing) released.emplace();
    for (size_t i = 0; i < count; ++i)
      for (size_t number = 0; number < each; ++number) buffer.as<T>()[i * each + number] = make(i, number);
  }
  return to_array<T>(std::move(buffer));
}

auto mix_with_one(const Words& keys, uint64_t salt) {
  return generated<uint64_t>(keys.size(), 1, [&](size_t i, size_t) { return rng::mix(keys(i), salt); });
}

auto mix_with_each(const Words& keys, const Words& salts) {
  if (keys.size() != salts.size()) throw std::invalid_argument("keys and salts differ in length");
  return generated<uint64_t>(keys.size(), 1, [&](size_t i, size_t) { return rng::mix(keys(i), salts(i)); });
}

auto uniform_draws(const Words& keys, size_t count) {
  return generated<double>(keys.size(), count,
                           [&](size_t i, size_t number) { return rng::draw(keys(i), number); });
}

// _columns/row_ids.py says what the three columns hold.
auto row_keys(const nb::ndarray<const int64_t, nb::shape<-1, 3>, nb::device::cpu>& ids, uint64_t seed,
              bool by_content) {
  return generated<uint64_t>(ids.shape(0), 1, [&](size_t i, size_t) {
    const uint64_t key = rng::mix(rng::mix(ids(i, 2), seed), ids(i, 1));
    return by_content ? rng::mix(key, ids(i, 0) >> 32) : key;
  });
}

auto permute(const Words& positions, uint64_t count, uint64_t side, const std::vector<uint64_t>& round_keys) {
  if (side > UINT32_MAX || side * side < count)
    throw std::invalid_argument("the square does not hold the rows");
  return generated<uint64_t>(positions.size(), 1, [&](size_t i, size_t) {
    uint64_t row = positions(i);
    if (row >= count) throw std::out_of_range("a position is beyond the last row");
    // The square is a little larger than `count`: walk on until back inside.
    do row = rng::encrypt(row, side, round_keys);
    while (row >= count);
    return row;
  });
}

}  // namespace

void bind_counter_rng(nb::module_& core) {
  nb::module_ module = core.def_submodule("counter_rng");
  module.def("mix", &mix_with_one, nb::arg(), nb::arg().noconvert());
  module.def("mix", &mix_with_each);
  module.def("uniform_draws", &uniform_draws);
  module.def("row_keys", &row_keys);
  module.def("permute", &permute);
}
