// The quicker, less exact inverse DCT that TensorFlow asks libjpeg for: Arai, Agui and Nakajima's, in 16
// bits.
//
// Sums wrap around and products are rounded down, which gives the pixels of libjpeg-turbo on x86-64.
#pragma once

#include <emmintrin.h>

#include <cstddef>
#include <cstdint>

namespace feedline::image {

class FastDct {
 public:
  // Most of the transform's multiplications are folded into the steps of quantisation.
  void set_steps(const int32_t* steps) {
    // 1, and then sqrt(2) cos(k pi / 16).
    constexpr double kScales[8] = {1, 1.387039845, 1.306562965, 1.175875602,
                                   1, 0.785694958, 0.541196100, 0.275899379};
    for (int i = 0; i < 64; ++i)
      steps_[i / 8][i % 8] =
          (steps[i] * int(kScales[i / 8] * kScales[i % 8] * (1 << 14) + 0.5) + (1 << 11)) >> 12;
  }

  // Turns an aligned block into 8 x 8 samples, and clears it.
  void paint(int16_t* block, uint8_t* out, size_t pitch) const {
    Words x[8];
    for (int i = 0; i < 8; ++i) {
      auto* line = reinterpret_cast<__m128i*>(block) + i;
      x[i] = Words(_mm_load_si128(line)) * steps_[i];
      _mm_store_si128(line, __m128i{});
    }
    transform(x), transpose(x);
    transform(x), transpose(x);
    for (int i = 0; i < 8; ++i) {
      const __m128i samples = _mm_srai_epi16(__m128i(x[i]), 5);
      _mm_storel_epi64(reinterpret_cast<__m128i*>(out + i * pitch),
                       _mm_packs_epi16(samples, samples) ^ _mm_set1_epi8(-128));
    }
  }

 private:
  using Words = uint16_t __attribute__((vector_size(16)));

  // The factor is in 256ths.
  static Words times(Words values, int factor) {
    return Words(_mm_mulhi_epi16(__m128i(values << 2), _mm_set1_epi16(factor * 64)));
  }

  // Eight side by side.
  static void transform(Words (&x)[8]) {
    const Words sum = x[0] + x[4], difference = x[0] - x[4];
    const Words outer = x[2] + x[6], inner = times(x[2] - x[6], 362) - outer;
    const Words even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
    const Words sum53 = x[5] + x[3], gap53 = x[5] - x[3], sum17 = x[1] + x[7], gap17 = x[1] - x[7];
    const Words turn = times(gap53 + gap17, 473);
    Words odd[4] = {sum17 + sum53};
    odd[1] = times(gap53, -413) - gap53 + turn - odd[0];
    odd[2] = times(sum17 - sum53, 362) - odd[1];
    odd[3] = turn - times(gap17, 277) - odd[2];
    for (int i = 0; i < 4; ++i) x[i] = even[i] + odd[i], x[7 - i] = even[i] - odd[i];
  }

  // Three perfect shuffles.
  static void transpose(Words (&x)[8]) {
    for (int round = 0; round < 3; ++round) {
      Words mixed[8];
      for (int i = 0; i < 4; ++i) {
        mixed[2 * i] = Words(_mm_unpacklo_epi16(__m128i(x[i]), __m128i(x[i + 4])));
        mixed[2 * i + 1] = Words(_mm_unpackhi_epi16(__m128i(x[i]), __m128i(x[i + 4])));
      }
      for (int i = 0; i < 8; ++i) x[i] = mixed[i];
    }
  }

  Words steps_[8];
};

}  // namespace feedline::image
