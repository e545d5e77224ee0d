#include "positions.h"

#include <stdexcept>

namespace feedline::positions {

void find_runs(const Run* runs, size_t run_count, const int64_t* entries, size_t count, int64_t* found,
               RowId* row_ids) {
  if (count && !run_count) throw std::out_of_range("a position is outside the index");
  for (size_t i = 0; i < count; ++i) {
    const int64_t entry = entries[i];
    // Shuffled entries would make each branch of an ordinary binary search a toss-up.
    const Run* run = runs;
    for (size_t left = run_count; left > 1; left -= left / 2) {
      run += (run[left / 2].first_entry <= entry) * (left / 2);
    }
    found[i] = run - runs;
    const uint64_t record = static_cast<uint64_t>(entry) - run->first_entry + run->first_record;
    row_ids[i] = {run->file_id, static_cast<int64_t>(record), run->part};
  }
}

void find_ranges(const int64_t* bounds, size_t lines, const int64_t* entries, const int64_t* runs,
                 size_t count, int64_t* offsets, int64_t* sizes) {
  for (size_t i = 0; i < count; ++i) {
    const uint64_t entry = entries[i], line = entry + runs[i];
    if (entry >= lines || line >= lines - 1) throw std::out_of_range("a position is outside the index");
    offsets[i] = bounds[line];
    sizes[i] = static_cast<uint64_t>(bounds[line + 1]) - bounds[line];
  }
}

}  // namespace feedline::positions
