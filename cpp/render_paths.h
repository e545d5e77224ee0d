// The few operations of render.cpp that plain loops do badly, in a portable form and for AVX2.
//
// Vectors go by reference, since how they are passed by value depends on the instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline::image {

template <typename Lanes>
struct __attribute__((packed, may_alias)) Unaligned {
  Lanes lanes;
};

struct Portable {
  using Lanes = float __attribute__((vector_size(16)));
  using Whole = int32_t __attribute__((vector_size(16)));

  template <typename T, size_t kCount>
  static void load(const T* values, Lanes (&lanes)[kCount]) {
    float floats[4 * kCount];
    // Left as a loop, it becomes vector code.
#pragma GCC unroll 1
    for (size_t i = 0; i < 4 * kCount; ++i) floats[i] = values[i];
    for (size_t k = 0; k < kCount; ++k) std::memcpy(&lanes[k], floats + 4 * k, sizeof(Lanes));
  }

  // A store that may bypass the caches, as in streaming.h. `out` is aligned to a whole vector.
  static void stream(const Lanes& lanes, float* out) { std::memcpy(out, &lanes, sizeof lanes); }

  // Of a square with a vector for each row.
  static void transpose(const float* from, size_t from_pitch, float* to, size_t to_pitch) {
    Lanes q[4];
    for (size_t k = 0; k < 4; ++k) std::memcpy(&q[k], from + k * from_pitch, sizeof(Lanes));
    const Lanes a = {q[0][0], q[1][0], q[0][1], q[1][1]}, b = {q[0][2], q[1][2], q[0][3], q[1][3]};
    const Lanes c = {q[2][0], q[3][0], q[2][1], q[3][1]}, d = {q[2][2], q[3][2], q[2][3], q[3][3]};
    const Lanes turned[4] = {{a[0], a[1], c[0], c[1]},
                             {a[2], a[3], c[2], c[3]},
                             {b[0], b[1], d[0], d[1]},
                             {b[2], b[3], d[2], d[3]}};
    for (size_t k = 0; k < 4; ++k) std::memcpy(to + k * to_pitch, &turned[k], sizeof(Lanes));
  }

  // Puts `count` pixels of `size` bytes in reverse order. A path may read 16 bytes before them, and write 16
  // after.
  static void reverse(const void* from, size_t count, size_t size, void* to) {
    for (size_t i = 0; i < count; ++i)
      std::memcpy(static_cast<char*>(to) + i * size, static_cast<const char*>(from) + (count - 1 - i) * size,
                  size);
  }
};

#if defined(__x86_64__)
#define FEEDLINE_AVX2 __attribute__((target("avx2")))

struct Avx2 {
  using Lanes = float __attribute__((vector_size(32)));
  using Whole = int32_t __attribute__((vector_size(32)));

  template <size_t kCount>
  FEEDLINE_AVX2 static void load(const float* values, Lanes (&lanes)[kCount]) {
    for (size_t k = 0; k < kCount; ++k) lanes[k] = _mm256_loadu_ps(values + 8 * k);
  }

  template <size_t kCount>
  FEEDLINE_AVX2 static void load(const uint8_t* values, Lanes (&lanes)[kCount]) {
    for (size_t k = 0; k < kCount; ++k)
      lanes[k] = _mm256_cvtepi32_ps(
          _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(values + 8 * k))));
  }

  FEEDLINE_AVX2 static void stream(const Lanes& lanes, float* out) { _mm256_stream_ps(out, lanes); }

  // Loading by halves spares a round of shuffles.
  FEEDLINE_AVX2 static void transpose(const float* from, size_t from_pitch, float* to, size_t to_pitch) {
    for (size_t column = 0; column < 8; column += 4) {
      __m256 q[4];
      for (size_t k = 0; k < 4; ++k) {
        const float* low = from + k * from_pitch + column;
        q[k] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low)),
                                    _mm_loadu_ps(low + 4 * from_pitch), 1);
      }
      const __m256 a = _mm256_shuffle_ps(q[0], q[1], 0x44), b = _mm256_shuffle_ps(q[0], q[1], 0xEE);
      const __m256 c = _mm256_shuffle_ps(q[2], q[3], 0x44), d = _mm256_shuffle_ps(q[2], q[3], 0xEE);
      float* out = to + column * to_pitch;
      _mm256_storeu_ps(out, _mm256_shuffle_ps(a, c, 0x88));
      _mm256_storeu_ps(out + to_pitch, _mm256_shuffle_ps(a, c, 0xDD));
      _mm256_storeu_ps(out + 2 * to_pitch, _mm256_shuffle_ps(b, d, 0x88));
      _mm256_storeu_ps(out + 3 * to_pitch, _mm256_shuffle_ps(b, d, 0xDD));
    }
  }

  // Moves each of `count` pixels of up to 4 bytes toward the next one, two at a time. `starts` has their
  // places in `bytes`, and `shares` has how far, four times for each. Up to 8 values beyond the ends are
  // touched.
  FEEDLINE_AVX2 static void interpolate(const uint8_t* bytes, const size_t* starts, const float* shares,
                                        size_t count, int channels, float* out) {
    const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3),
                  order = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    const __m256i own = _mm256_or_si256(lanes, _mm256_set1_epi32(~0xFF)), width = _mm256_set1_epi32(channels);
    const __m256i next = _mm256_add_epi32(own, width);
    const __m256i packed = _mm256_add_epi32(
        order, _mm256_andnot_si256(_mm256_cmpgt_epi32(width, order), _mm256_set1_epi32(4 - channels)));
    for (size_t x = 0; x < count; x += 2, out += 2 * channels) {
      int64_t first, second;
      std::memcpy(&first, bytes + starts[x], 8), std::memcpy(&second, bytes + starts[x + 1], 8);
      const __m256i both = _mm256_blend_epi32(_mm256_set1_epi64x(first), _mm256_set1_epi64x(second), 0xF0);
      const __m256 left = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(both, own));
      const __m256 right = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(both, next));
      _mm256_storeu_ps(
          out, _mm256_permutevar8x32_ps(left + (right - left) * _mm256_loadu_ps(shares + 4 * x), packed));
    }
  }

  FEEDLINE_AVX2 static void reverse(const void* from, size_t count, size_t size, void* to) {
    if (size > 16) return Portable::reverse(from, count, size, to);
    alignas(16) uint8_t places[16];
    for (size_t i = 0; i < 16; ++i) places[i] = 16 - (i / size + 1) * size + i % size;
    const __m128i order = _mm_load_si128(reinterpret_cast<const __m128i*>(places));
    const char* last = static_cast<const char*>(from) + count * size - 16;
    for (size_t done = 0; done < count * size; done += 16 / size * size)
      _mm_storeu_si128(
          reinterpret_cast<__m128i*>(static_cast<char*>(to) + done),
          _mm_shuffle_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(last - done)), order));
  }
};
#endif

}  // namespace feedline::image
