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
using FindPair = Pair (*)(const Groups&, int64_t least, int64_t most);

size_t count_within(const Groups& groups, int64_t room) {
  return std::partition_point(groups.begin(), groups.end(),
                              [&](const Group& group) { return group.length <= room; }) -
         groups.begin();
}

bool has_two(const Group& group) { return group.end - group.next > 1; }

Pair closest_pair(const Groups& groups, int64_t least, int64_t most) {
  size_t below = count_within(groups, most / 2);
  if (!below) return {};
  for (size_t high = below - has_two(groups[below - 1]); below && high < groups.size();) {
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

Pair furthest_pair(const Groups& groups, int64_t least, int64_t most) {
  for (size_t low = 0, end = count_within(groups, most - groups[0].length); low < end;) {
    const int64_t sum = groups[low].length + groups[end - 1].length;
    if (sum > most) {
      --end;
    } else if (sum < least || (low == end - 1 && !has_two(groups[low]))) {
      ++low;
    } else {
      return {{low, end - 1}};
    }
  }
  return {};
}

// Returns the number of rows.
int64_t fill_rows(Groups groups, const size_t* order, int64_t width, FindPair find_pair, int64_t* starts) {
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
      if (const Pair pair =
              longest < least && 2 * longest >= least ? find_pair(groups, least, room) : Pair()) {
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
  const int64_t rows = fill_rows(groups, order.data(), width, closest_pair, starts);
  // Pairs of like lengths can strand the shortest sequences. If over 1% is empty, pairs that use those get a
  // try.
  if (rows * width - std::accumulate(lengths, lengths + count, int64_t{0}) <= rows * width / 100) return;
  std::vector<int64_t> others(count);
  if (fill_rows(std::move(groups), order.data(), width, furthest_pair, others.data()) < rows)
    std::copy(others.begin(), others.end(), starts);
}

}  // namespace feedline::best_fit
