// Reading ranges of files, noticing if a file has changed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::files {

// Results are 0, an errno, or this.
constexpr int kChanged = -1;

struct Signature {
  int64_t size, mtime_ns, ctime_ns, inode;  // An inode of 0 stands for any.
};

// Fills `out` from an open file, which must still have this size and modification time.
int read_at(int descriptor, int64_t file_size, int64_t mtime_ns, int64_t offset, uint8_t* out, size_t size);

struct Files {
  const char* names;  // each ends with a NUL
  size_t names_size;
  const int64_t* name_starts;
  const Signature* signatures;
  size_t count;
};

struct Ranges {
  const int64_t *files, *offsets, *sizes;
  size_t count;
};

struct Outcome {
  int error;
  int64_t file;
};

// Reads every range into `out`, and puts the place of each in `starts`. One file is open at a time.
Outcome gather(const Files& files, const Ranges& ranges, uint8_t* out, size_t size, int64_t* starts);

// Asks the system to begin writing a file to its disk, so that a later fsync has less to wait for.
void start_writeback(int descriptor);

}  // namespace feedline::files
