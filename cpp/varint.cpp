#include "varint.h"

#include <algorithm>

#include "cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline {
namespace {

uint64_t* decode_portable(const uint8_t* from, const uint8_t* end, uint64_t* out) {
  while (from < end) {
    if (end - from > 8 && !(load<uint64_t>(from) & load<uint64_t>(from + 1) & kTopBits)) {
      // None is longer than two bytes. Store a candidate at each byte, and keep those at real starts.
      uint64_t carry = 0;
      for (int byte = 0; byte < 8; ++byte) {
        const uint64_t pair = load<uint16_t>(from + byte), more = pair >> 7 & 1;
        *out = (pair & 0x7f) | (pair >> 1 & 0x3f80 & -more);
        out += 1 - carry;
        carry = more;
      }
      from += 8 + carry;
      continue;
    }
    const size_t length = decode_varint(from, *out++);
    if (!length) return nullptr;
    from += length;
  }
  return out;
}

#if defined(__x86_64__)

// For each set of starts among 8 bytes, the shuffle that gives each varint's first 4 bytes a lane of their
// own.
struct Gathers {
  alignas(32) uint32_t lanes[256][8] = {};

  constexpr Gathers() {
    for (unsigned starts = 0; starts < 256; ++starts) {
      for (unsigned byte = 0, lane = 0; byte < 8; ++byte) {
        if (starts >> byte & 1) lanes[starts][lane++] = 0x03020100 + byte * 0x01010101;
      }
    }
  }
};
constexpr Gathers kGathers;

#define FEEDLINE_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))

// Decodes the varints that start in 8 bytes, given that none is longer than 4.
FEEDLINE_AVX2 inline uint64_t* decode_short(const uint8_t* from, uint8_t starts, uint64_t* out) {
  const __m256i bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  __m256i lanes = _mm256_shuffle_epi8(bytes, *reinterpret_cast<const __m256i*>(kGathers.lanes[starts]));
  const __m256i low_bits = _mm256_set1_epi8(0x7f);
  // Adding 1 carries through the bytes that continue, and clears the low bits up to where the varint ends.
  const __m256i beyond = _mm256_add_epi32(_mm256_or_si256(lanes, low_bits), _mm256_set1_epi32(1));
  lanes = _mm256_andnot_si256(beyond, _mm256_and_si256(lanes, low_bits));
  lanes = _mm256_maddubs_epi16(_mm256_set1_epi32(0x80018001), lanes);
  lanes = _mm256_madd_epi16(lanes, _mm256_set1_epi32(0x40000001));
  auto* vectors = reinterpret_cast<__m256i*>(out);
  _mm256_storeu_si256(vectors, _mm256_cvtepu32_epi64(_mm256_castsi256_si128(lanes)));
  _mm256_storeu_si256(vectors + 1, _mm256_cvtepu32_epi64(_mm256_extracti128_si256(lanes, 1)));
  return out + __builtin_popcount(starts);
}

FEEDLINE_AVX2 inline uint64_t top_bits(const uint8_t* from) {
  return static_cast<uint32_t>(
      _mm256_movemask_epi8(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))));
}

// The stride is fixed, so that no step waits for the one before. The last 8 bytes of each 64 are look-ahead.
FEEDLINE_AVX2 uint64_t* decode_avx2(const uint8_t* from, size_t size, uint64_t* out) {
  constexpr size_t kStride = 56;
  uint64_t carry = 0;
  for (size_t at = 0; at < size; at += kStride) {
    const uint8_t* window = from + at;
    const size_t left = size - at;
    const uint64_t more = top_bits(window) | top_bits(window + 32) << 32, pairs = more & more >> 1;
    uint64_t starts = _bzhi_u64(~(more << 1 | carry), std::min(left, kStride));
    carry = more >> (kStride - 1) & 1;
    if (starts & pairs & pairs >> 2) {
      for (; starts; starts &= starts - 1) {
        if (!decode_varint(window + __builtin_ctzll(starts), *out++)) return nullptr;
      }
    } else {
      for (size_t byte = 0; byte < kStride; byte += 8) out = decode_short(window + byte, starts >> byte, out);
    }
  }
  return out;
}

#endif

// Stores a whole word, so that the length decides no branch.
uint8_t* encode_padded(uint64_t value, uint8_t* out) {
  const size_t length = varint_size(value);
  uint64_t word = (value & 0x000000000fffffff) | (value & 0x00fffffff0000000) << 4;
  word = (word & 0x00003fff00003fff) | (word & 0x0fffc0000fffc000) << 2;
  word = (word & 0x007f007f007f007f) | (word & 0x3f803f803f803f80) << 1;
  word |= length > 8 ? kTopBits : kTopBits >> 8 >> (64 - 8 * length);
  std::memcpy(out, &word, sizeof word);
  out[8] = static_cast<uint8_t>(value >> 56);
  out[9] = 1;
  return out + length;
}

}  // namespace

uint64_t* decode_varints(const uint8_t* from, size_t size, uint64_t* out) {
  if (!size) return out;
  if (from[size - 1] & 0x80) return nullptr;
#if defined(__x86_64__)
  if (use_vector_paths()) return decode_avx2(from, size, out);
#endif
  return decode_portable(from, from + size, out);
}

bool valid_varints(const uint8_t* from, size_t size) {
  if (size && from[size - 1] & 0x80) return false;
  // A varint that is too long fills one of these words with bytes that continue.
  unsigned suspect = 0;
  for (size_t word = 0; word < size / 4; ++word)
    suspect |= (~load<uint32_t>(from + 4 * word) & 0x80808080) == 0;
  for (size_t byte = 0, run = 0; suspect && byte < size; ++byte) {
    run = from[byte] & 0x80 ? run + 1 : 0;
    if (run == kLongestVarint) return false;
  }
  return true;
}

uint8_t* encode_varints(const uint64_t* values, size_t count, uint8_t* out) {
  for (; count >= 4; values += 4, count -= 4) {
    if ((values[0] | values[1] | values[2] | values[3]) >> 14) {
      for (int i = 0; i < 4; ++i) out = encode_padded(values[i], out);
      continue;
    }
    // Four values of one or two bytes, side by side in a word.
    uint64_t word = values[0] | values[1] << 16 | values[2] << 32 | values[3] << 48;
    const uint64_t high = word & 0x3f803f803f803f80;
    const uint64_t more = (high + 0x3f803f803f803f80) >> 14 & 0x0001000100010001;
    word += high + (more << 7);
    for (int shift = 0; shift < 64; shift += 16) {
      const auto pair = static_cast<uint16_t>(word >> shift);
      std::memcpy(out, &pair, sizeof pair);
      out += 1 + (more >> shift & 1);
    }
  }
  for (; count; --count) out = encode_padded(*values++, out);
  return out;
}

}  // namespace feedline
