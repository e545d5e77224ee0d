// From row numbers to the places of records in files.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::positions {

// Entries that lie end to end in a file, as `RecordIndex` has them.
struct Run {
  int64_t first_entry, file_id, first_record, part;
};

struct RowId {
  int64_t file_id, record, part;
};

// Finds the run and the row id of each entry. The first run starts at entry 0.
void find_runs(const Run* runs, size_t run_count, const int64_t* entries, size_t count, int64_t* found,
               RowId* row_ids);

// Finds the range of each entry in its file. `bounds` has a line for each entry, and one more for each run.
void find_ranges(const int64_t* bounds, size_t lines, const int64_t* entries, const int64_t* runs,
                 size_t count, int64_t* offsets, int64_t* sizes);

}  // namespace feedline::positions
