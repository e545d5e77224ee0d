// The headers of tar archives, and the way that WebDataset groups their files into samples.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::tar {

constexpr size_t kBlock = 512;
// The most that the headers of one entry may take, long names and pax records included.
constexpr size_t kLongestHeaders = 16 << 20;

// Why a walk stopped. kGood means that it has found as many samples as were wanted.
enum Status { kGood, kNeedsMore, kZeroBlock, kBadHeader };

// The offset of the first whole block that is a header with a right checksum, or else `data.size()`.
size_t find_header(std::string_view data);

// Finds where samples lie from their headers alone, so the content of files need never be read.
// A sample runs from the first header of its first file to the padded end of its last.
struct Walker {
  // The offset in the archive of the next header.
  uint64_t position = 0;
  // After kNeedsMore, how many bytes from `position` the next step takes at least.
  size_t needed = kBlock;
  // The sample that may yet get more files. There is none if `start == stop`.
  uint64_t start = 0, stop = 0;
  std::string key;

  // `data` is the archive from `position` on. Appends the start and the stop of up to `limit` whole samples.
  Status walk(std::string_view data, size_t limit, std::vector<int64_t>& bounds);
};

// The files of some samples.
struct Members {
  enum Column { kRow, kSuffix, kStart, kSize, kIsSparse, kColumns };
  // kColumns numbers for each file. kSuffix is a position in `suffixes`, which keep their letter case.
  std::vector<int64_t> table;
  std::vector<std::string> suffixes;
  // The keys end to end, and the size of each.
  std::string keys;
  std::vector<int64_t> key_sizes;
  // The first row that is not exactly one sample, or -1. Nothing else is complete then.
  int64_t misplaced = -1;
};

// Each sample is a part of `data`, from whose start kStart counts.
Members list_members(std::string_view data, const std::vector<std::string_view>& samples);

}  // namespace feedline::tar
