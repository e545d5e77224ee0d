// From row numbers to the places of records in files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline::positions {

// A page's value for an entry is `base`, plus the uint32 at byte `slot` of the entry's line unless that is
// -1.
struct Column {
  int64_t base, slot;
};

// Consecutive entries of one file, as _protocols/file_index.py has them. Its columns follow it in memory.
struct Page {
  int64_t first, origin, stride, file_id, part;
};

constexpr size_t kPageNumbers = 5, kRecordColumn = 1;

struct Index {
  const int64_t* pages;
  size_t page_count, page_numbers;
  const uint8_t* body;
  size_t body_size;
};

struct RowId {
  int64_t file_id, record, part;
};

// Finds the page and the row id of each entry. The first page starts at entry 0.
void find_pages(const Index& index, const int64_t* entries, size_t count, int64_t* found, RowId* row_ids);

// Finds the range of each entry in its file, which starts at the value of `column` and ends at that of the
// next.
void find_ranges(const Index& index, size_t column, const int64_t* entries, const int64_t* pages,
                 size_t count, int64_t* offsets, int64_t* sizes);

// The ranges whose first LF is not their last byte, or that have a lead byte before them that is no LF.
std::vector<int64_t> odd_lines(const uint8_t* data, size_t size, const int64_t* starts, const int64_t* sizes,
                               const int64_t* leads, size_t count);

}  // namespace feedline::positions
