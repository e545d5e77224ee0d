#include "positions.h"

#include <cstring>
#include <stdexcept>

namespace feedline::positions {
namespace {

const Page& page_at(const Index& index, size_t number) {
  return *reinterpret_cast<const Page*>(index.pages + number * index.page_numbers);
}

uint64_t value(const Index& index, const Page& page, size_t column, uint64_t entry) {
  const auto [base, slot] = reinterpret_cast<const Column*>(&page + 1)[column];
  uint32_t word = 0;
  if (slot >= 0) {
    const uint64_t at = entry * page.stride + page.origin + slot;
    if (at >= index.body_size || index.body_size - at < sizeof word) {
      throw std::out_of_range("a position is outside the index");
    }
    std::memcpy(&word, index.body + at, sizeof word);
  }
  return static_cast<uint64_t>(base) + word;
}

void require_column(const Index& index, size_t column) {
  if (index.page_numbers < kPageNumbers || column >= (index.page_numbers - kPageNumbers) / 2) {
    throw std::invalid_argument("the index has no such column");
  }
}

}  // namespace

void find_pages(const Index& index, const int64_t* entries, size_t count, int64_t* found, RowId* row_ids) {
  if (count && !index.page_count) throw std::out_of_range("a position is outside the index");
  require_column(index, kRecordColumn);
  for (size_t i = 0; i < count; ++i) {
    const int64_t entry = entries[i];
    // Shuffled entries would make each branch of an ordinary binary search a toss-up.
    size_t number = 0;
    for (size_t left = index.page_count; left > 1; left -= left / 2) {
      number += (page_at(index, number + left / 2).first <= entry) * (left / 2);
    }
    const Page& page = page_at(index, found[i] = number);
    row_ids[i] = {page.file_id, static_cast<int64_t>(value(index, page, kRecordColumn, entry) + entry),
                  page.part};
  }
}

void find_ranges(const Index& index, size_t column, const int64_t* entries, const int64_t* pages,
                 size_t count, int64_t* offsets, int64_t* sizes) {
  require_column(index, column);
  require_column(index, column + 1);
  for (size_t i = 0; i < count; ++i) {
    const Page& page = page_at(index, pages[i]);
    const uint64_t start = value(index, page, column, entries[i]);
    offsets[i] = start;
    sizes[i] = value(index, page, column + 1, entries[i]) - start;
  }
}

std::vector<int64_t> odd_lines(const uint8_t* data, size_t size, const int64_t* starts, const int64_t* sizes,
                               const int64_t* leads, size_t count) {
  std::vector<int64_t> odd;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t start = starts[i], length = sizes[i];
    if (start > size || length > size - start || (leads[i] && !start)) {
      throw std::out_of_range("a range is outside the data");
    }
    const uint8_t* line = data + start;
    if (!length || std::memchr(line, '\n', length) != line + length - 1 || (leads[i] && line[-1] != '\n')) {
      odd.push_back(i);
    }
  }
  return odd;
}

}  // namespace feedline::positions
