// Reading ranges of files, noticing if a file has changed.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "buffer.h"

namespace feedline::files {

// Results are 0, an errno, or this.
constexpr int kChanged = -1;

struct Signature {
  int64_t size, mtime_ns, ctime_ns, inode;  // An inode of 0 stands for any.
};

// Fills `out` from an open file, which must still have this size and modification time. A large read is
// shared among up to that many threads, which have ended when it returns.
int read_at(int descriptor, int64_t file_size, int64_t mtime_ns, int64_t offset, uint8_t* out, size_t size,
            size_t threads);

// Open files that threads share. They are closed with it.
class Descriptors {
 public:
  explicit Descriptors(size_t files);
  Descriptors(const Descriptors&) = delete;
  ~Descriptors();

  size_t size() const { return held_.size(); }
  // -1 unless the file is held.
  int find(size_t file) const { return held_[file]; }
  // False if a descriptor that was just opened shows that the process has too many.
  bool has_room(int descriptor) const { return descriptor < limit_ && !full_; }
  // Takes an open file over, if it can. Gives the descriptor to use from now on, or -1.
  int hold(size_t file, int descriptor);

 private:
  std::vector<std::atomic<int>> held_;
  const int limit_;
  std::atomic<bool> full_ = false;
};

struct Files {
  const char* names;  // each ends with a NUL
  size_t names_size;
  const int64_t* name_starts;
  const Signature* signatures;
  size_t count;
  Descriptors* held;  // May be null.
};

struct Ranges {
  const int64_t *files, *offsets, *sizes;
  size_t count;
};

struct Outcome {
  int error;
  int64_t file;
};

// Reads every range into `out`, and puts the place of each in `starts`. Ranges that overlap share their
// bytes. Of the files that are not held, one is open at a time.
Outcome gather(const Files& files, const Ranges& ranges, Buffer& out, int64_t* starts);

// Asks the system to begin writing a file to its disk, so that a later fsync has less to wait for.
void start_writeback(int descriptor);

}  // namespace feedline::files
