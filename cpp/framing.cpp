#include "framing.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "crc32c.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are copied as they lie in memory");

namespace feedline::framing {
namespace {

// No file is this long, and sums of such lengths cannot overflow.
constexpr uint64_t kLongest = uint64_t{1} << 62;

class Checksums {
 public:
  // The checksum of some bytes is stored right after them.
  bool hold(const uint8_t* data, size_t size, const uint8_t* following = nullptr) const {
    uint32_t stored;
    std::memcpy(&stored, data + size, sizeof stored);
    return stored == masked(data, size, following);
  }

  void append(uint8_t* data, size_t size) const {
    const uint32_t checksum = masked(data, size);
    std::memcpy(data + size, &checksum, sizeof checksum);
  }

  std::optional<uint64_t> length(const uint8_t* data, size_t size) const {
    uint64_t length;
    if (size < kHeaderBytes) return std::nullopt;
    std::memcpy(&length, data, sizeof length);
    if (length >= kLongest || !hold(data, sizeof length)) return std::nullopt;
    return length;
  }

 private:
  uint32_t masked(const uint8_t* data, size_t size, const uint8_t* following = nullptr) const {
    const uint32_t crc = crc32c_(data, size, following);
    return ((crc >> 15) | (crc << 17)) + 0xA282EAD8u;
  }

  Crc32c crc32c_ = choose_crc32c();
};

void check_record(int64_t start, int64_t payload, size_t size) {
  if (start < static_cast<int64_t>(kHeaderBytes) || payload < 0 || size < 4 ||
      static_cast<uint64_t>(start) + static_cast<uint64_t>(payload) > size - 4) {
    throw std::invalid_argument("a record lies outside its buffer");
  }
}

}  // namespace

std::optional<uint64_t> stated_length(const uint8_t* data, size_t size) {
  return Checksums().length(data, size);
}

size_t find_header(const uint8_t* data, size_t size) {
  const Checksums checksums;
  size_t at = 0;
  while (size - at >= kHeaderBytes && !checksums.length(data + at, size - at)) ++at;
  return at;
}

Walk walk(const uint8_t* data, size_t size, size_t limit) {
  const Checksums checksums;
  Walk found;
  auto length = checksums.length(data, size);
  while (length && limit-- && *length + kFrameBytes <= size - found.end) {
    const size_t start = found.end + kHeaderBytes, end = found.end + *length + kFrameBytes;
    // Each header is found from the one before. Guessing a later one's place hides the wait for memory.
    const size_t guess = end + 8 * std::min<uint64_t>(*length + kFrameBytes, size);
    __builtin_prefetch(data + std::min(guess - 24, size));
    __builtin_prefetch(data + std::min(guess + 36, size));
    const auto following = checksums.length(data + end, size - end);
    if (!following && !checksums.hold(data + start, *length)) {
      found.needed = size - end < kHeaderBytes ? *length + kFrameBytes + kHeaderBytes : 0;
      return found;
    }
    found.starts.push<int64_t>(start);
    found.sizes.push<int64_t>(*length);
    found.end = end;
    length = following;
  }
  found.needed = length ? *length + kFrameBytes : size - found.end < kHeaderBytes ? kHeaderBytes : 0;
  return found;
}

bool intact(const uint8_t* data, size_t size, int64_t start, int64_t length, const uint8_t* following) {
  check_record(start, length, size);
  const Checksums checksums;
  return checksums.length(data + start - kHeaderBytes, kHeaderBytes) == static_cast<uint64_t>(length) &&
         checksums.hold(data + start, length, following);
}

std::vector<int64_t> verify(const uint8_t* data, size_t size, const int64_t* starts, const int64_t* sizes,
                            size_t count) {
  std::vector<int64_t> damaged;
  for (size_t i = 0; i < count; ++i) {
    if (!intact(data, size, starts[i], sizes[i])) damaged.push_back(i);
  }
  return damaged;
}

void seal(uint8_t* data, size_t size, const int64_t* offsets, size_t count) {
  const Checksums checksums;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t begin = offsets[i], end = offsets[i + 1];
    if (end > size || begin > end || end - begin < kFrameBytes) {
      throw std::invalid_argument("a record has no room for its frame");
    }
    const uint64_t length = end - begin - kFrameBytes;
    std::memcpy(data + begin, &length, sizeof length);
    checksums.append(data + begin, sizeof length);
    checksums.append(data + begin + kHeaderBytes, length);
  }
}

}  // namespace feedline::framing
