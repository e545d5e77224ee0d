#include "gather.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>
#include <stdexcept>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "read_queue.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

namespace feedline::files {
namespace {

constexpr size_t kFewestTogether = 4, kFewestWithoutAccessTimes = 16;
constexpr rlim_t kMostHeld = 16384;

struct Request {
  int64_t file, offset, size;
  size_t number;
};

int64_t nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

// Of an open file, or else of the file that has this name.
int sign(int descriptor, const char* name, Signature& signature) {
  struct stat status;
  if (name ? stat(name, &status) : fstat(descriptor, &status)) return errno;
  signature = {status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim),
               static_cast<int64_t>(status.st_ino)};
  return 0;
}

int check(int descriptor, const char* name, const Signature& expected) {
  Signature found{};
  if (const int error = sign(descriptor, name, found)) return error;
  if (!expected.inode) found.inode = 0;
  return std::memcmp(&found, &expected, sizeof found) ? kChanged : 0;
}

// Saves a look at the clock in every small read. Only a file's owner may ask, so a refusal is ignored.
void skip_access_times([[maybe_unused]] int descriptor) {
#ifdef O_NOATIME
  fcntl(descriptor, F_SETFL, O_NOATIME);
#endif
}

// A new descriptor takes the lowest free number, so this bounds those of all passes together, and leaves the
// process three quarters of its allowance.
int limit_on_held() {
  rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) ? 0 : std::min(limit.rlim_cur / 4, kMostHeld);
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

// The reads of any number of held files and at most one other, which are made together.
class Reads {
 public:
  explicit Reads(const Files& files) : files_(files) {}
  Reads(const Reads&) = delete;
  ~Reads() { close_own(); }

  // Adds the requests for one file, which lie end to end in memory from `out` on.
  Outcome add(const Request* first, const Request* last, uint8_t* out) {
    const int64_t file = first->file;
    int descriptor = files_.held ? files_.held->find(file) : -1;
    if (descriptor < 0) {
      if (const int error = open_file(file, last - first, descriptor)) {
        close_own();
        const Outcome earlier = finish();
        return earlier.error ? earlier : Outcome{error, file};
      }
    }
    for (; first != last; out += first->size, ++first)
      reads_.push_back({descriptor, first->offset, out, static_cast<size_t>(first->size)});
    ends_.emplace_back(file, reads_.size());
    return own_ < 0 ? Outcome{} : finish();
  }

  Outcome finish() {
    if (reads_.size() >= kFewestTogether) read_together(reads_.data(), reads_.size());
    size_t next = 0;
    for (const auto& [file, end] : ends_) {
      const int descriptor = reads_[next].descriptor;
      int error = 0;
      for (; next < end && !error; ++next) {
        error = read_fully(descriptor, reads_[next].offset, reads_[next].out, reads_[next].size);
      }
      // Checked last, so that a change made during the reads is seen too. A held file may have lost its name.
      if (!error)
        error = check(descriptor, descriptor == own_ ? nullptr : name(file), files_.signatures[file]);
      if (error) return {error, file};
    }
    reads_.clear();
    ends_.clear();
    close_own();
    return {};
  }

 private:
  const char* name(int64_t file) const { return files_.names + files_.name_starts[file]; }

  int open_file(int64_t file, size_t requests, int& descriptor) {
    do descriptor = own_ = open(name(file), O_RDONLY | O_CLOEXEC);
    while (own_ < 0 && errno == EINTR);
    if (own_ < 0) return errno;
    // Where inodes tell nothing, as on FUSE, only opening a file again shows that it was replaced.
    const bool holds = files_.held && files_.signatures[file].inode && files_.held->has_room(own_);
    if (holds || requests > kFewestWithoutAccessTimes) skip_access_times(own_);
    if (!holds) return 0;
    if (const int error = check(own_, nullptr, files_.signatures[file])) return error;
    if (const int held = files_.held->hold(file, own_); held >= 0) descriptor = held, own_ = -1;
    return 0;
  }

  void close_own() {
    if (own_ >= 0) close(std::exchange(own_, -1));
  }

  const Files& files_;
  std::vector<Read> reads_;
  std::vector<std::pair<int64_t, size_t>> ends_;  // Each file, and the end of its reads.
  int own_ = -1;
};

}  // namespace

Descriptors::Descriptors(size_t files) : held_(files), limit_(limit_on_held()) {
  for (auto& each : held_) each = -1;
}

Descriptors::~Descriptors() {
  for (const int each : held_) {
    if (each >= 0) close(each);
  }
}

int Descriptors::hold(size_t file, int descriptor) {
  // Other code may use select(), which takes only low numbers, so most of those are left free.
  if (descriptor >= FD_SETSIZE / 4) {
    const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, FD_SETSIZE);
    if (moved < 0 || moved >= limit_) {
      if (moved >= 0) close(moved);
      full_ = true;
      return -1;
    }
    close(std::exchange(descriptor, moved));
  }
  int earlier = -1;
  if (held_[file].compare_exchange_strong(earlier, descriptor)) return descriptor;
  close(descriptor);
  return earlier;
}

int read_at(int descriptor, int64_t file_size, int64_t mtime_ns, int64_t offset, uint8_t* out, size_t size,
            size_t threads) {
  constexpr size_t kSmallestPart = 512 << 10;
  const size_t part = size / std::max<size_t>(std::min(threads, size / kSmallestPart), 1);
  std::vector<std::future<int>> others;
  try {
    for (; part && size >= 2 * part; size -= part) {
      others.push_back(std::async(std::launch::async, read_fully, descriptor, offset + size - part,
                                  out + size - part, part));
    }
  } catch (const std::system_error&) {  // No more threads are to be had, so this one reads the rest.
  }
  int error = read_fully(descriptor, offset, out, size);
  for (auto& other : others) error = error ? error : other.get();
  Signature found{};
  if (error || (error = sign(descriptor, nullptr, found))) return error;
  return found.size == file_size && found.mtime_ns == mtime_ns ? 0 : kChanged;
}

Outcome gather(const Files& files, const Ranges& ranges, Buffer& out, int64_t* starts) {
  std::vector<Request> requests(ranges.count);
  for (size_t i = 0; i < ranges.count; ++i)
    requests[i] = {ranges.files[i], ranges.offsets[i], ranges.sizes[i], i};
  std::sort(requests.begin(), requests.end(), [](const Request& a, const Request& b) {
    return std::tie(a.file, a.offset) < std::tie(b.file, b.offset);
  });

  // Ranges that adjoin or overlap become one, whose `number` is that of the first.
  size_t used = 0, joined = 0;
  for (size_t i = 0; i < ranges.count; ++i) {
    const Request request = requests[i];
    if (static_cast<uint64_t>(request.file) >= files.count || request.offset < 0 ||
        static_cast<uint64_t>(request.size) > (SIZE_MAX >> 2) - used ||
        static_cast<uint64_t>(files.name_starts[request.file]) >= files.names_size) {
      throw std::invalid_argument("a range lies outside the files");
    }
    if (!joined || requests[joined - 1].file != request.file ||
        request.offset - requests[joined - 1].offset > requests[joined - 1].size) {
      requests[joined++] = {request.file, request.offset, 0, request.number};
    }
    Request& last = requests[joined - 1];
    const int64_t within = request.offset - last.offset;
    starts[request.number] = used - last.size + within;
    const int64_t added = std::max<int64_t>(within + request.size - last.size, 0);
    last.size += added;
    used += added;
  }
  requests.resize(joined);

  out.resize(used);

  Reads reads(files);
  for (const Request *first = requests.data(), *end = first + requests.size(); first != end;) {
    const Request* last =
        std::find_if(first, end, [&](const Request& request) { return request.file != first->file; });
    if (const Outcome outcome = reads.add(first, last, out.data() + starts[first->number]); outcome.error)
      return outcome;
    first = last;
  }
  return reads.finish();
}

void start_writeback([[maybe_unused]] int descriptor) {
#ifdef SYNC_FILE_RANGE_WRITE
  sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);  // Only a hint: fsync reports any failure.
#endif
}

}  // namespace feedline::files
