#include "gather.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "read_queue.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

namespace feedline::files {
namespace {

constexpr size_t kFewestTogether = 4;

struct Request {
  int64_t file, offset, size;
  size_t number;
};

int64_t nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

int sign(int descriptor, Signature& signature) {
  struct stat status;
  if (fstat(descriptor, &status)) return errno;
  signature = {status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim),
               static_cast<int64_t>(status.st_ino)};
  return 0;
}

int read_fully(int descriptor, int64_t offset, uint8_t* out, size_t size) {
  constexpr size_t kLargestRead = size_t{1} << 30;
  for (size_t done = 0; done < size;) {
    const ssize_t got = pread(descriptor, out + done, std::min(size - done, kLargestRead), offset + done);
    if (got == 0) return kChanged;
    if (got < 0 && errno != EINTR) return errno;
    if (got > 0) done += got;
  }
  return 0;
}

int read_file(const char* name, const Signature& expected, const Request* first, const Request* last,
              uint8_t* out, const int64_t* starts) {
  int descriptor;
  do descriptor = open(name, O_RDONLY | O_CLOEXEC);
  while (descriptor < 0 && errno == EINTR);
  if (descriptor < 0) return errno;
#ifdef O_NOATIME
  // Saves a look at the clock in every small read. Only a file's owner may ask, so a refusal is ignored.
  if (last - first > 16) fcntl(descriptor, F_SETFL, O_NOATIME);
#endif
  std::vector<Read> reads;
  while (first != last) {
    const Request& head = *first;
    uint64_t size = 0;
    for (; first != last && static_cast<uint64_t>(first->offset - head.offset) == size; ++first) {
      size += first->size;
    }
    reads.push_back({head.offset, out + starts[head.number], size});
  }
  if (reads.size() >= kFewestTogether) read_together(descriptor, reads.data(), reads.size());
  int error = 0;
  for (auto read = reads.begin(); read != reads.end() && !error; ++read) {
    error = read_fully(descriptor, read->offset, read->out, read->size);
  }
  // Checked last, so that a change made during the reads is seen too.
  Signature found{};
  if (!error) error = sign(descriptor, found);
  if (!expected.inode) found.inode = 0;
  if (!error && std::memcmp(&found, &expected, sizeof found)) error = kChanged;
  close(descriptor);
  return error;
}

}  // namespace

int read_at(int descriptor, int64_t file_size, int64_t mtime_ns, int64_t offset, uint8_t* out, size_t size) {
  Signature found{};
  if (const int error = read_fully(descriptor, offset, out, size)) return error;
  if (const int error = sign(descriptor, found)) return error;
  return found.size == file_size && found.mtime_ns == mtime_ns ? 0 : kChanged;
}

Outcome gather(const Files& files, const Ranges& ranges, uint8_t* out, size_t size, int64_t* starts) {
  std::vector<Request> requests(ranges.count);
  for (size_t i = 0; i < ranges.count; ++i)
    requests[i] = {ranges.files[i], ranges.offsets[i], ranges.sizes[i], i};
  std::sort(requests.begin(), requests.end(), [](const Request& a, const Request& b) {
    return std::tie(a.file, a.offset) < std::tie(b.file, b.offset);
  });

  size_t used = 0;
  for (const Request& request : requests) {
    if (static_cast<uint64_t>(request.file) >= files.count || request.offset < 0 ||
        static_cast<uint64_t>(request.size) > size - used ||
        static_cast<uint64_t>(files.name_starts[request.file]) >= files.names_size) {
      throw std::invalid_argument("a range lies outside the files or the buffer");
    }
    starts[request.number] = used;
    used += request.size;
  }

  for (const Request *first = requests.data(), *end = first + requests.size(); first != end;) {
    const int64_t file = first->file;
    const Request* last =
        std::find_if(first, end, [&](const Request& request) { return request.file != file; });
    const char* name = files.names + files.name_starts[file];
    if (const int error = read_file(name, files.signatures[file], first, last, out, starts))
      return {error, file};
    first = last;
  }
  return {0, 0};
}

void start_writeback([[maybe_unused]] int descriptor) {
#ifdef SYNC_FILE_RANGE_WRITE
  sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);  // Only a hint: fsync reports any failure.
#endif
}

}  // namespace feedline::files
