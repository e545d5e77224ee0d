#include "packed_ints.h"

#include <algorithm>

#include "cpu.h"
#include "streaming.h"
#include "varint.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline::packed_ints {
namespace {

constexpr size_t kCountBytes = 4;
constexpr uint64_t kLowBits = 0x5555555555555555;
// The lines at the two ends of a row are written in the ordinary way, so a short row gains nothing.
[[maybe_unused]] constexpr size_t kFewestStreamed = 64;

constexpr unsigned width_at(unsigned codes, size_t place) { return 1u << (codes >> (6 - 2 * place) & 3); }

constexpr bool has_wide(uint64_t codes) { return codes & codes >> 1 & kLowBits; }

// For each byte of codes: the size of its four elements, and the shuffle that packs them from 32-bit lanes.
struct Quads {
  uint8_t sizes[256] = {};
  alignas(16) uint8_t packs[256][16] = {};

  constexpr Quads() {
    for (unsigned codes = 0; codes < 256; ++codes) {
      for (unsigned place = 0; place < 4; ++place) {
        const unsigned width = width_at(codes, place);
        for (unsigned byte = 0; byte < width && !has_wide(codes); ++byte)
          packs[codes][sizes[codes] + byte] = 4 * place + byte;
        sizes[codes] += width;
      }
    }
  }
};
constexpr Quads kQuads;

struct Cursor {
  size_t count;
  const uint8_t *codes, *at;

  explicit Cursor(const uint8_t* data)
      : count(__builtin_bswap32(load<uint32_t>(data))),
        codes(data + kCountBytes),
        at(codes + (count + 3) / 4) {}

  // Loads end where their elements do, and so need no slack after the data.
  int64_t take(size_t element) {
    const unsigned width = width_at(codes[element / 4], element % 4);
    at += width;
    return load<int64_t>(at - 8) >> (64 - 8 * width);
  }
};

// The bytes that the elements take beyond one each. Codes 1, 2 and 3 add 1, 3 and 7.
__attribute__((always_inline)) inline size_t extra_bytes(const uint8_t* codes, size_t count) {
  size_t total = 0, quad = 0;
  for (; quad + 8 <= count / 4; quad += 8) {
    const uint64_t word = load<uint64_t>(codes + quad), low = word & kLowBits, high = word & ~kLowBits;
    total += __builtin_popcountll(low) + 3 * __builtin_popcountll(high | (low & high >> 1));
  }
  for (; quad < count / 4; ++quad) total += kQuads.sizes[codes[quad]] - 4;
  for (size_t place = 0; place < count % 4; ++place) total += width_at(codes[quad], place) - 1;
  return total;
}

// Packs up to four values, and gives their byte of codes.
template <typename T>
uint8_t pack_quad(const uint8_t* values, size_t count, uint8_t*& out) {
  int codes = 0;
  for (size_t i = 0; i < count; ++i) {
    const int64_t value = load<T>(values + i * sizeof(T));
    const int code = signed_code(value);
    std::memcpy(out, &value, sizeof value);
    out += size_t{1} << code;
    codes |= code << (6 - 2 * i);
  }
  return static_cast<uint8_t>(codes);
}

#if defined(__x86_64__)

template <typename T>
__attribute__((target("avx2")))
uint8_t* pack_vector(const uint8_t* values, size_t quads, uint8_t* codes, uint8_t* out) {
  for (; quads; --quads, values += 4 * sizeof(T)) {
    prefetch(values, 2048);
    __m128i lanes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(values));
    if constexpr (sizeof(T) == 8) {
      const __m256i wide = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(values));
      const __m256i biased = _mm256_add_epi64(wide, _mm256_set1_epi64x(int64_t{1} << 31));
      if (!_mm256_testz_si256(biased, _mm256_set1_epi64x(-(int64_t{1} << 32)))) {
        *codes++ = pack_quad<T>(values, 4, out);
        continue;
      }
      lanes = _mm256_castsi256_si128(
          _mm256_permutevar8x32_epi32(wide, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0)));
    }
    const __m128i magnitudes = _mm_xor_si128(lanes, _mm_srai_epi32(lanes, 31));
    const __m128i over_8 = _mm_cmpgt_epi32(magnitudes, _mm_set1_epi32(INT8_MAX));
    const __m128i over_16 = _mm_cmpgt_epi32(magnitudes, _mm_set1_epi32(INT16_MAX));
    // A code's low bit is set for two bytes and its high bit for four. The first value's code comes last.
    const __m128i bits = _mm_blend_epi16(_mm_xor_si128(over_8, over_16), over_16, 0xaa);
    const unsigned own = _mm_movemask_epi8(
        _mm_shuffle_epi8(bits, _mm_setr_epi8(12, 14, 8, 10, 4, 6, 0, 2, -1, -1, -1, -1, -1, -1, -1, -1)));
    *codes++ = static_cast<uint8_t>(own);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out),
                     _mm_shuffle_epi8(lanes, load<__m128i>(kQuads.packs[own])));
    out += kQuads.sizes[own];
  }
  return out;
}

__attribute__((target("popcnt"))) size_t extra_bytes_quickly(const uint8_t* codes, size_t count) {
  return extra_bytes(codes, count);
}

// For each byte of codes: the shuffle that takes its elements from the end of 16 bytes to the tops of 32-bit
// lanes, and the shifts that then extend their signs. An int64 has two lanes, of which one keeps only the
// sign.
template <typename T>
struct Unpacking {
  struct alignas(8 * sizeof(T)) {
    uint8_t shuffle[4 * sizeof(T)] = {};
    uint32_t shifts[sizeof(T)] = {};
  } quads[256];

  constexpr Unpacking() {
    constexpr unsigned kLanes = sizeof(T) / 4;
    for (unsigned codes = 0; codes < 256; ++codes) {
      for (unsigned lane = 0, end = 16 - kQuads.sizes[codes]; lane < 4 * kLanes && !has_wide(codes); ++lane) {
        const unsigned width = width_at(codes, lane / kLanes);
        if (lane % kLanes == 0) end += width;
        for (unsigned byte = 1; byte <= width; ++byte) quads[codes].shuffle[4 * lane + 4 - byte] = end - byte;
        quads[codes].shifts[lane] = lane % kLanes ? 31 : 32 - 8 * width;
      }
    }
  }
};
template <typename T>
constexpr Unpacking<T> kUnpacking;

template <bool kStreams, typename T>
__attribute__((target("avx2"))) inline void unpack_quad(const uint8_t*& at, uint8_t codes, T* out) {
  const auto& [shuffle, shifts] = kUnpacking<T>.quads[codes];
  at += kQuads.sizes[codes];
  const __m128i bytes = load<__m128i>(at - 16);
  if constexpr (sizeof(T) == 4) {
    auto* to = reinterpret_cast<__m128i*>(out);
    const __m128i values =
        _mm_srav_epi32(_mm_shuffle_epi8(bytes, load<__m128i>(shuffle)), load<__m128i>(shifts));
    kStreams ? _mm_stream_si128(to, values) : _mm_storeu_si128(to, values);
  } else {
    auto* to = reinterpret_cast<__m256i*>(out);
    const __m256i raised = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytes),
                                               _mm256_load_si256(reinterpret_cast<const __m256i*>(shuffle)));
    const __m256i values =
        _mm256_srav_epi32(raised, _mm256_load_si256(reinterpret_cast<const __m256i*>(shifts)));
    kStreams ? _mm256_stream_si256(to, values) : _mm256_storeu_si256(to, values);
  }
}

// Unpacks 16 elements at a time from element `done` on, and returns where it stopped.
template <typename T>
__attribute__((target("avx2,bmi2"))) size_t stream_steps(Cursor& cursor, size_t done, T* out) {
  const unsigned shift = 32 - 2 * (done % 4);
  for (const uint8_t* next = cursor.codes + done / 4; done + 16 <= cursor.count; done += 16, next += 4) {
    const uint32_t codes = __builtin_bswap64(load<uint64_t>(next)) >> shift;
    if (has_wide(codes)) {
      for (size_t i = done; i < done + 16; ++i) out[i] = static_cast<T>(cursor.take(i));
      continue;
    }
    prefetch(cursor.at, 1024);
    for (int quad = 0; quad < 4; ++quad)
      unpack_quad<true>(cursor.at, codes >> (24 - 8 * quad), out + done + 4 * quad);
  }
  return done;
}

template <typename T>
__attribute__((target("avx2,bmi2"))) void unpack_vector(const uint8_t* data, T* out, bool streaming) {
  Cursor cursor(data);
  size_t done = 0;
  const auto take_until = [&](size_t end) {
    for (; done < end; ++done) out[done] = static_cast<T>(cursor.take(done));
  };
  streaming &= cursor.count >= kFewestStreamed;
  if (streaming) {
    // Only whole lines are streamed. The last ones are fetched meanwhile.
    take_until(-reinterpret_cast<uintptr_t>(out) % kLine / sizeof(T));
    for (size_t left = cursor.count - (cursor.count - done) % 16; left < cursor.count; left += 4)
      prefetch(out + left);
    done = stream_steps(cursor, done, out);
    take_until(std::min((done + 3) / 4 * 4, cursor.count));
  }
  while (done + 4 <= cursor.count) {
    if (const uint8_t codes = cursor.codes[done / 4]; has_wide(codes)) {
      take_until(done + 4);
    } else {
      if (!streaming) prefetch(out + done, 2048);
      unpack_quad<false>(cursor.at, codes, out + done);
      done += 4;
    }
  }
  take_until(cursor.count);
}

#endif

}  // namespace

template <typename T>
uint8_t* pack(const uint8_t* values, size_t count, uint8_t* out) {
  const uint32_t stated = __builtin_bswap32(count);
  std::memcpy(out, &stated, kCountBytes);
  uint8_t* const codes = out + kCountBytes;
  out = codes + (count + 3) / 4;
  size_t quad = 0;
#if defined(__x86_64__)
  if (use_vector_paths()) out = pack_vector<T>(values, quad = count / 4, codes, out);
#endif
  for (; quad < count / 4; ++quad) codes[quad] = pack_quad<T>(values + 4 * quad * sizeof(T), 4, out);
  if (count % 4) codes[quad] = pack_quad<T>(values + 4 * quad * sizeof(T), count % 4, out);
  return out;
}

template uint8_t* pack<int32_t>(const uint8_t*, size_t, uint8_t*);
template uint8_t* pack<int64_t>(const uint8_t*, size_t, uint8_t*);

std::optional<size_t> checked_count(const uint8_t* data, size_t size) {
  if (size < kCountBytes) return {};
  const size_t count = __builtin_bswap32(load<uint32_t>(data));
  if (count + (count + 3) / 4 > size - kCountBytes) return {};
  const uint8_t* codes = data + kCountBytes;
  const size_t least = kCountBytes + (count + 3) / 4 + count;
#if defined(__x86_64__)
  const size_t total =
      least + (use_vector_paths() ? extra_bytes_quickly(codes, count) : extra_bytes(codes, count));
#else
  const size_t total = least + extra_bytes(codes, count);
#endif
  return total == size ? std::optional(count) : std::nullopt;
}

bool fits_int32(const uint8_t* data) {
  Cursor cursor(data);
  uint8_t wide = 0;
  for (const uint8_t* codes = cursor.codes; codes < cursor.at; ++codes) wide |= *codes & *codes >> 1 & 0x55;
  for (size_t i = 0; wide && i < cursor.count; ++i) {
    if (const int64_t value = cursor.take(i); value != static_cast<int32_t>(value)) return false;
  }
  return true;
}

template <typename T>
void unpack(const uint8_t* data, T* out, [[maybe_unused]] bool streaming) {
  Cursor cursor(data);
#if defined(__x86_64__)
  if (use_vector_paths()) return unpack_vector(data, out, streaming);
#endif
  for (size_t i = 0; i < cursor.count; ++i) out[i] = static_cast<T>(cursor.take(i));
}

template void unpack(const uint8_t*, int32_t*, bool);
template void unpack(const uint8_t*, int64_t*, bool);

}  // namespace feedline::packed_ints
