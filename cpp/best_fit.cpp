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

// The one whose lengths are furthest apart.
Pair widest_pair(const Groups& groups, int64_t least, int64_t most) {
  for (size_t low = 0, above = count_within(groups, most); low < above;) {
    const int64_t sum = groups[low].length + groups[above - 1].length;
    if (sum > most) {
      --above;
    } else if (sum < least) {
      ++low;
    } else if (low + 1 < above || groups[low].end - groups[low].next > 1) {
      return {{low, above - 1}};
    } else {
      break;
    }
  }
  return {};
}

struct Rule {
  Pair (*find_pair)(const Groups&, int64_t, int64_t);
  int64_t slack;       // One sequence finishes a row if it leaves no more than this.
  int64_t plain_rows;  // That many rows, of the longest sequences, look for no pair.
};

// Returns the number of rows.
int64_t fill_rows(Groups groups, const size_t* order, int64_t width, Rule rule, int64_t* starts) {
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
      const bool wants_two = rows >= rule.plain_rows && longest < room - rule.slack && 2 * longest >= least;
      if (const Pair pair = wants_two ? rule.find_pair(groups, least, room) : Pair()) {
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
  const int64_t slack = width / kSlack;
  int64_t rows = fill_rows(groups, order.data(), width, {closest_pair, slack, 0}, starts);
  std::vector<int64_t> others(count);
  // Filling the first rows exactly can use up the short sequences that later rows need. So while over 1% is
  // empty, it tries other rules: being content with less, and leaving the longest sequences to each other.
  const auto attempt = [&](Rule rule) {
    if (rows * width - tokens <= rows * width / 100) return rows;
    const int64_t found = fill_rows(groups, order.data(), width, rule, others.data());
    if (found < rows) {
      rows = found;
      std::copy(others.begin(), others.end(), starts);
    }
    return found;
  };
  for (const int64_t part : {16, 8}) attempt({closest_pair, width / part, 0});
  for (const auto find_pair : {closest_pair, widest_pair}) {
    // The rows needed and the plain rows of the best try. Each round looks closer around it.
    std::pair<int64_t, int64_t> best{INT64_MAX, 0};
    const auto consider = [&](int64_t plain) {
      if (plain >= 0) best = std::min(best, {attempt({find_pair, slack, plain}), plain});
    };
    const int64_t coarse = rows / 8 + 1;
    for (int64_t part = 0; part < 8; ++part) consider(part * coarse);
    for (int64_t step = coarse / 2; step > coarse / 32; step /= 2) {
      const int64_t middle = best.second;
      consider(middle - step);
      consider(middle + step);
    }
  }
}

}  // namespace feedline::best_fit
