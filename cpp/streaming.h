// Writing results straight to memory. An ordinary store first fetches the cache line that it replaces, and a
// block's worth of them pushes everything else out of the cache.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline {

constexpr size_t kLine = 64;
// A smaller result is better left in the cache.
constexpr size_t kSmallestStreamed = 512 << 10;

// Starts to fetch the line that lies so many bytes on, which need not exist.
__attribute__((always_inline)) inline void prefetch(const void* from, size_t ahead = 0) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(from) + ahead));
}

// While one lives, its thread may stream. Once it is gone, other threads see what was written.
struct Streaming {
  ~Streaming() {
#if defined(__x86_64__)
    _mm_sfence();
#endif
  }
};

// Appends bytes, or the same line over and over.
class PlainWriter {
 public:
  explicit PlainWriter(uint8_t* out) : out_(out) {}

  void copy(const uint8_t* from, size_t size) {
    if (size) std::memcpy(out_, from, size);
    out_ += size;
  }

  void fill(const uint8_t* line, size_t size) {
    for (; size > kLine; size -= kLine) copy(line, kLine);
    copy(line, size);
  }

 private:
  uint8_t* out_;
};

#if defined(__x86_64__)

// Streams whole lines. Short runs, and the ends of long ones, are first gathered in memory that is in the
// cache.
class StreamingWriter {
 public:
  explicit StreamingWriter(uint8_t* out)
      : skipped_(reinterpret_cast<uintptr_t>(out) % kLine), held_(skipped_), out_(out) {}
  ~StreamingWriter() { std::memcpy(out_, staged_ + skipped_, held_ - skipped_); }

  void copy(const uint8_t* from, size_t size) {
    write(
        size, [&](uint8_t* to, size_t done, size_t part) { std::memcpy(to, from + done, part); },
        [&](size_t done, size_t part) { stream(from + done, part, kLine); });
  }

  void fill(const uint8_t* line, size_t size) {
    const auto stage = [&](uint8_t* to, size_t, size_t part) {
      for (size_t at = 0; at < part; at += kLine) std::memcpy(to + at, line, kLine);
    };
    write(size, stage, [&](size_t, size_t part) { stream(line, part, 0); });
  }

 private:
  static constexpr size_t kStagedBytes = 4096;

  template <typename Stage, typename Stream>
  void write(size_t size, Stage stage, Stream stream_lines) {
    size_t done = 0;
    if (size >= kStagedBytes / 4 || held_ + size > kStagedBytes) {
      done = std::min(-held_ % kLine, size);
      stage(staged_ + held_, 0, done);
      flush(held_ + done);
      const size_t lines = (size - done) / kLine * kLine;
      stream_lines(done, lines);
      done += lines;
    }
    if (size > done) stage(staged_ + held_, done, size - done);
    held_ += size - done;
  }

  void flush(size_t size) {
    const size_t head = skipped_ ? kLine : 0;
    if (head) out_ = std::copy(staged_ + skipped_, staged_ + head, out_);
    stream(staged_ + head, size - head, kLine);
    held_ = skipped_ = 0;
  }

  void stream(const uint8_t* from, size_t size, size_t step) {
    for (const uint8_t* end = out_ + size; out_ != end; out_ += kLine, from += step) {
      prefetch(from, 32 * step);
      for (size_t at = 0; at < kLine; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(out_ + at),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
      }
    }
  }

  size_t skipped_, held_;  // The staged bytes begin at a line's start, which may be before the output's.
  uint8_t* out_;
  alignas(kLine) uint8_t staged_[kStagedBytes + kLine];
};

// Writes whole lines to an `out` that starts one, widening any uint16. Returns the end of the output.
template <typename From>
__attribute__((target("avx2"))) inline uint64_t* stream_lines(const From* from, size_t lines, uint64_t* out) {
  static_assert(sizeof(From) == 8 || sizeof(From) == 2);
  for (size_t half = 0; half < 2 * lines; ++half, from += 4, out += 4) {
    const __m256i values =
        sizeof(From) == 8 ? _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))
                          : _mm256_cvtepu16_epi64(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(out), values);
  }
  return out;
}

// The same for any number of values and any `out`. Only whole lines are quick.
template <typename From>
__attribute__((target("avx2"))) uint64_t* stream_out(const From* from, const From* end, uint64_t* out) {
  while (from != end && reinterpret_cast<uintptr_t>(out) % 64) *out++ = *from++;
  const size_t lines = (end - from) / 8;
  return std::copy(from + 8 * lines, end, stream_lines(from, lines, out));
}

#endif

// Gives `write` a writer that starts at `out`. If it `streams`, the caller holds a Streaming.
template <typename Write>
void with_writer(uint8_t* out, [[maybe_unused]] bool streams, Write write) {
#if defined(__x86_64__)
  if (streams && use_vector_paths()) {
    StreamingWriter writer(out);
    return write(writer);
  }
#endif
  PlainWriter writer(out);
  write(writer);
}

}  // namespace feedline
