#include "varint.h"

#include <algorithm>

#include "cpu.h"
#include "streaming.h"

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

// For each set of starts among 8 bytes, the shuffle that gives each varint's first bytes a lane of their own.
template <typename Lane>
struct Gathers {
  alignas(32) Lane lanes[256][8] = {};

  constexpr Gathers() {
    for (unsigned starts = 0; starts < 256; ++starts) {
      for (unsigned byte = 0, lane = 0; byte < 8; ++byte) {
        if (starts >> byte & 1) lanes[starts][lane++] = static_cast<Lane>(0x03020100 + byte * 0x01010101);
      }
    }
  }
};
constexpr Gathers<uint32_t> kGathers;
constexpr Gathers<uint16_t> kPairGathers;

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
// `decoded` is told of the end of the values after each step.
template <typename Decoded>
FEEDLINE_AVX2 inline uint64_t* decode_avx2(const uint8_t* from, size_t size, uint64_t* out,
                                           Decoded&& decoded) {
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
    decoded(out);
  }
  return out;
}

FEEDLINE_AVX2 inline __m256i load_halves(const void* low, const void* high) {
  return _mm256_loadu2_m128i(static_cast<const __m128i*>(high), static_cast<const __m128i*>(low));
}

// Decodes the varints that start in 16 bytes, given that none is longer than 2.
FEEDLINE_AVX2 inline uint16_t* decode_pairs(const uint8_t* from, uint64_t starts, uint16_t* out) {
  const uint8_t low = starts, high = starts >> 8;
  const __m256i gather = load_halves(kPairGathers.lanes[low], kPairGathers.lanes[high]);
  const __m256i low_bits = _mm256_set1_epi8(0x7f);
  __m256i lanes = _mm256_shuffle_epi8(load_halves(from, from + 8), gather);
  const __m256i beyond = _mm256_add_epi16(_mm256_or_si256(lanes, low_bits), _mm256_set1_epi16(1));
  lanes = _mm256_andnot_si256(beyond, _mm256_and_si256(lanes, low_bits));
  lanes = _mm256_maddubs_epi16(_mm256_set1_epi32(0x80018001), lanes);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_castsi256_si128(lanes));
  out += __builtin_popcount(low);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_extracti128_si256(lanes, 1));
  return out + __builtin_popcount(high);
}

// For values under 16,384, such as the ids of characters. Returns null at a larger one.
template <typename Decoded>
FEEDLINE_AVX2 inline uint16_t* decode_narrow(const uint8_t* from, size_t size, uint16_t* out,
                                             Decoded&& decoded) {
  uint64_t carry = 0;
  for (size_t at = 0; at < size; at += 64) {
    const uint8_t* window = from + at;
    const size_t left = std::min<size_t>(size - at, 64);
    const uint64_t more = top_bits(window) | top_bits(window + 32) << 32, seconds = more << 1 | carry;
    if (_bzhi_u64(more & seconds, left)) return nullptr;
    carry = more >> 63;
    const uint64_t starts = _bzhi_u64(~seconds, left);
    for (int byte = 0; byte < 64; byte += 16) out = decode_pairs(window + byte, starts >> byte, out);
    decoded(out);
  }
  return out;
}

// Streams values out a little behind their decoder, so that the decoding hides the wait for memory.
template <typename Value, ptrdiff_t kAtOnce>
struct Trailing {
  const Value* from;
  uint64_t* out;

  FEEDLINE_AVX2 void operator()(const Value* end) {
    // Values that have only just been stored are slow to load.
    if (end - from < 3 * kAtOnce) return;
    while (reinterpret_cast<uintptr_t>(out) % 64) *out++ = *from++;
    out = stream_lines(from, kAtOnce / 8, out);
    from += kAtOnce;
  }
};

// Decodes a piece at a time into memory that stays in the cache.
FEEDLINE_AVX2 uint64_t* decode_long_run(const uint8_t* from, size_t size, uint64_t* out) {
  constexpr size_t kPieceBytes = 2048;
  uint16_t narrow[kPieceBytes + kWriteSlack];
  uint64_t wide[kPieceBytes + kWriteSlack];
  bool is_narrow = true;
  for (size_t piece; size; from += piece, size -= piece) {
    for (piece = std::min(size, kPieceBytes); from[piece - 1] & 0x80;) {
      if (!--piece) return nullptr;
    }
    Trailing<uint16_t, 32> few{narrow, out};
    if (const uint16_t* end = is_narrow ? decode_narrow(from, piece, narrow, few) : nullptr) {
      out = stream_out(few.from, end, few.out);
      continue;
    }
    is_narrow = false;
    // What has been written is right, and is not written again.
    Trailing<uint64_t, 24> many{wide + (few.out - out), few.out};
    const uint64_t* end = decode_avx2(from, piece, wide, many);
    if (!end) return nullptr;
    out = stream_out(many.from, end, many.out);
  }
  return out;
}

FEEDLINE_AVX2 uint64_t* decode_short_run(const uint8_t* from, size_t size, uint64_t* out) {
  return decode_avx2(from, size, out, [](const uint64_t*) {});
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
  if (use_vector_paths())
    return size < 256 ? decode_short_run(from, size, out) : decode_long_run(from, size, out);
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
