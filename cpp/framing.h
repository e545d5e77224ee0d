// TFRecord framing: a length, its checksum, the payload, its checksum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "buffer.h"

namespace feedline::framing {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFrameBytes = 16;

// The length in the header at `data`, if a header is there and its checksum holds.
std::optional<uint64_t> stated_length(const uint8_t* data, size_t size);

// The first place with a header whose checksum holds, or else the first where no whole header fits.
size_t find_header(const uint8_t* data, size_t size);

struct Walk {
  Buffer starts, sizes;  // int64, of the payloads
  size_t end = 0;        // of the last record
  uint64_t needed = 0;   // the bytes from `end` on that the next record needs; 0 if it is damaged
};

// Finds up to `limit` records by their headers. A record counts if a good header follows it or, failing that,
// if its payload is sound: one that has lost bytes must not swallow the records after it.
Walk walk(const uint8_t* data, size_t size, size_t limit);

// Whether the record with this payload has the right length and checksums.
// `following` is where the next to be checked lies, unless that is right after.
bool intact(const uint8_t* data, size_t size, int64_t start, int64_t length,
            const uint8_t* following = nullptr);

// Which of the records with these payloads have a wrong length or checksum.
std::vector<int64_t> verify(const uint8_t* data, size_t size, const int64_t* starts, const int64_t* sizes,
                            size_t count);

// Fills in the frame of each record. Record i, frame included, is data[offsets[i]:offsets[i + 1]].
void seal(uint8_t* data, size_t size, const int64_t* offsets, size_t count);

}  // namespace feedline::framing
