#include "packed_ints.h"

#include "cpu.h"
#include "varint.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline::packed_ints {
namespace {

constexpr size_t kCountBytes = 4;

constexpr unsigned width_at(unsigned codes, size_t place) { return 1u << (codes >> (6 - 2 * place) & 3); }

constexpr bool has_wide(uint64_t codes) { return codes & codes >> 1 & 0x5555555555555555; }

// For each byte of codes: the size of its four elements, the shuffle that puts each at the top of a 32-bit
// lane, and the shifts that then extend their signs; and the shuffle that packs the lanes again.
struct Quads {
  uint8_t sizes[256] = {};
  alignas(16) uint8_t shuffles[256][16] = {};
  alignas(16) uint8_t packs[256][16] = {};
  alignas(16) uint32_t shifts[256][4] = {};

  constexpr Quads() {
    for (unsigned codes = 0; codes < 256; ++codes) {
      for (unsigned place = 0; place < 4; ++place) {
        const unsigned width = width_at(codes, place);
        for (unsigned byte = 0; byte < width && width <= 4; ++byte) {
          shuffles[codes][4 * place + 4 - width + byte] = sizes[codes] + byte;
          if (!has_wide(codes)) packs[codes][sizes[codes] + byte] = 4 * place + byte;
        }
        shifts[codes][place] = 32 - 8 * width;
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

  int64_t take(size_t element) {
    const unsigned width = width_at(codes[element / 4], element % 4);
    const uint8_t* from = at;
    at += width;
    if (width == 1) return load<int8_t>(from);
    if (width == 2) return load<int16_t>(from);
    return width == 4 ? load<int32_t>(from) : load<int64_t>(from);
  }
};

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
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(values) + 2048));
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

// Unpacks four elements at a time while 16 bytes can be read, and returns how many it did.
template <typename T>
__attribute__((target("avx2"))) size_t unpack_vector(Cursor& shared, const uint8_t* end, T* out) {
  Cursor cursor = shared;  // A local stays in registers.
  size_t done = 0;
  for (; done + 4 <= cursor.count && end - cursor.at >= 16; done += 4) {
    const unsigned codes = cursor.codes[done / 4];
    if (has_wide(codes)) {
      for (size_t i = done; i < done + 4; ++i) out[i] = static_cast<T>(cursor.take(i));
      continue;
    }
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(out + done) + 2048), 1);
    const __m128i raised = _mm_shuffle_epi8(load<__m128i>(cursor.at), load<__m128i>(kQuads.shuffles[codes]));
    const __m128i values =
        _mm_srav_epi32(raised, _mm_load_si128(reinterpret_cast<const __m128i*>(kQuads.shifts[codes])));
    if constexpr (sizeof(T) == 4) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out + done), values);
    } else {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + done), _mm256_cvtepi32_epi64(values));
    }
    cursor.at += kQuads.sizes[codes];
  }
  shared = cursor;
  return done;
}

#endif

template <typename T>
void unpack_as(const uint8_t* data, [[maybe_unused]] size_t size, T* out) {
  Cursor cursor(data);
  size_t done = 0;
#if defined(__x86_64__)
  if (use_vector_paths()) done = unpack_vector(cursor, data + size, out);
#endif
  for (; done < cursor.count; ++done) out[done] = static_cast<T>(cursor.take(done));
}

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
  size_t total = kCountBytes + (count + 3) / 4;
  for (size_t quad = 0; quad < count / 4; ++quad) total += kQuads.sizes[codes[quad]];
  for (size_t place = 0; place < count % 4; ++place) total += width_at(codes[count / 4], place);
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

void unpack(const uint8_t* data, size_t size, int32_t* out) { unpack_as(data, size, out); }
void unpack(const uint8_t* data, size_t size, int64_t* out) { unpack_as(data, size, out); }

}  // namespace feedline::packed_ints
