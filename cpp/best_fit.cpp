// Each row starts with the longest sequence that is left. It is then finished by one sequence, or else by
// two, if that fills it, and otherwise takes the longest that fits and tries again. Without the pairs this is
// best-fit decreasing, which leaves 3 to 7% empty where the lengths are alike and a row holds only a few.
#include "best_fit.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

namespace feedline::best_fit {
namespace {

// A row counts as filled if it lacks at most this part of its width.
constexpr int64_t kSlack = 512;

// The sequences of one length that are left: `order[next]` up to `order[end]`.
struct Group {
  int64_t length;
  size_t next, end;
};
using Groups = std::vector<Group>;

// The places of two groups, the shorter first. They may be one group.
using Pair = std::optional<std::pair<size_t, size_t>>;

size_t count_within(const Groups& groups, int64_t room) {
  return std::partition_point(groups.begin(), groups.end(),
                              [&](const Group& group) { return group.length <= room; }) -
         groups.begin();
}

// Of the pairs whose sum is from `least` to `most`, the one whose lengths are nearest to each other.
Pair closest_pair(const Groups& groups, int64_t least, int64_t most) {
  size_t below = count_within(groups, most / 2);
  if (!below) return {};
  const bool has_two = groups[below - 1].end - groups[below - 1].next > 1;
  for (size_t high = below - has_two; below && high < groups.size();) {
    const int64_t sum = groups[below - 1].length + groups[high].length;
    if (sum > most) {
      --below;
    } else if (sum < least) {
      ++high;
    } else {
      return {{below - 1, high}};
    }
  }
  return {};
}

// One sequence finishes a row if it leaves no more than `slack`. Returns the number of rows.
int64_t fill_rows(Groups groups, const size_t* order, int64_t width, int64_t slack, int64_t* starts) {
  int64_t rows = 0;
  for (; !groups.empty(); ++rows) {
    int64_t room = width;
    const auto take = [&](size_t place) {
      Group& group = groups[place];
      starts[order[group.next]] = (rows + 1) * width - room;
      room -= group.length;
      if (++group.next == group.end) groups.erase(groups.begin() + place);
    };
    take(groups.size() - 1);
    while (const size_t fitting = count_within(groups, room)) {
      const int64_t least = room - width / kSlack, longest = groups[fitting - 1].length;
      const bool wants_two = longest < room - slack && 2 * longest >= least;
      if (const Pair pair = wants_two ? closest_pair(groups, least, room) : Pair()) {
        take(pair->second);
        take(pair->first);
      } else {
        take(fitting - 1);
      }
    }
  }
  return rows;
}

}  // namespace

void place(const int64_t* lengths, size_t count, int64_t width, int64_t* starts) {
  const auto fits = [&](int64_t length) { return length > 0 && length <= width; };
  if (width <= 0 || width > (int64_t{1} << 61) / static_cast<int64_t>(count + 1) ||
      !std::all_of(lengths, lengths + count, fits))
    throw std::invalid_argument("the sequences do not fit the rows");
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return lengths[a] < lengths[b]; });
  Groups groups;
  for (size_t i = 0; i < count; ++i) {
    if (!i || lengths[order[i]] != groups.back().length) groups.push_back({lengths[order[i]], i, i});
    ++groups.back().end;
  }
  const int64_t tokens = std::accumulate(lengths, lengths + count, int64_t{0});
  int64_t rows = fill_rows(groups, order.data(), width, width / kSlack, starts);
  // Filling the first rows exactly can use up the short sequences that later rows need. So while over 1% is
  // empty, it tries being content with less.
  for (const int64_t part : {16, 8}) {
    if (rows * width - tokens <= rows * width / 100) break;
    std::vector<int64_t> others(count);
    if (const int64_t found = fill_rows(groups, order.data(), width, width / part, others.data());
        found < rows) {
      rows = found;
      std::copy(others.begin(), others.end(), starts);
    }
  }
}

}  // namespace feedline::best_fit
