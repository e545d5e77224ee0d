#include "counter_rng.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "bindings/buffers.h"
#include "philox.h"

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

auto philox_words(const Words& states, size_t count) {
  std::array<uint32_t, 4> words{};
  return generated<uint32_t>(states.size() / 3, count, [&](size_t i, size_t number) {
    if (number % 4 == 0) {
      const uint64_t low = states(3 * i) + number / 4;
      words = rng::philox(low, states(3 * i + 1) + (low < states(3 * i)), states(3 * i + 2));
    }
    return words[number % 4];
  });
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

nb::tuple count_draws(const InputArray<int64_t>& inputs, const InputArray<int64_t>& left) {
  const size_t count = left.size();
  Buffer counts(count * sizeof(int64_t)), earlier(inputs.size() * sizeof(int64_t));
  size_t draw = 0;
  {
    nb::gil_scoped_release released;
    int64_t *taken = counts.as<int64_t>(), *out = earlier.as<int64_t>();
    const int64_t *chosen = inputs.data(), *most = left.data();
    std::fill_n(taken, count, 0);
    for (const size_t draws = inputs.size(); draw < draws; ++draw) {
      const uint64_t input = chosen[draw];
      if (input >= count) throw std::out_of_range("a draw names no input");
      if (taken[input] >= most[input]) break;
      out[draw] = taken[input]++;
    }
    std::fill(out + draw, out + inputs.size(), 0);
  }
  return nb::make_tuple(draw, to_array<int64_t>(std::move(earlier)), to_array<int64_t>(std::move(counts)));
}

auto draw_inputs(uint64_t seed, uint64_t first, uint32_t draws, const InputArray<double>& given_edges) {
  const size_t count = given_edges.size();
  if (!count) throw std::invalid_argument("there are no inputs");
  const double *edges = given_edges.data(), total = edges[count - 1];
  return generated<int64_t>(draws, 1, [=](size_t i, size_t) {
    const double point = int64_t(rng::mix(first + i, seed) >> 11) * 0x1p-53 * total;
    // Each branch of an ordinary binary search would be a toss-up.
    size_t input = 0;
    for (size_t left = count; left > 1; left -= left / 2)
      input += (edges[input + left / 2 - 1] <= point) * (left / 2);
    return input;
  });
}

}  // namespace

void bind_counter_rng(nb::module_& core) {
  nb::module_ module = core.def_submodule("counter_rng");
  module.def("mix", &mix_with_one, nb::arg(), nb::arg().noconvert());
  module.def("mix", &mix_with_each);
  module.def("uniform_draws", &uniform_draws);
  module.def("philox_words", &philox_words);
  module.def("row_keys", &row_keys);
  module.def("permute", &permute);
  module.def("draw_inputs", &draw_inputs);
  module.def("count_draws", &count_draws);
}
