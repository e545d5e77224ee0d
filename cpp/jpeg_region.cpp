#include "jpeg_region.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include <algorithm>

#include "cpu.h"
#include "image_memory.h"
#include "jpeg_fast_dct.h"
#include "jpeg_scan.h"

#define FEEDLINE_AVX2 __attribute__((target("avx2,bmi,bmi2")))

namespace feedline::image {
namespace {

// Unsigned, so that the sums of a damaged block wrap around.
using Lanes = uint32_t __attribute__((vector_size(32)));

constexpr uint32_t fixed(double value) { return value * (1 << 13) + 0.5; }

// Eight inverse DCTs side by side: Loeffler, Ligtenberg and Moschytz's, with 13-bit constants.
template <int kShift>
FEEDLINE_AVX2 void inverse_dct(__m256i (&lines)[8]) {
  Lanes x[8];
  for (int i = 0; i < 8; ++i) x[i] = Lanes(lines[i]);
  const Lanes sum = ((x[0] + x[4]) << 13) + (1 << (kShift - 1)), difference = sum - (x[4] << 14);
  const Lanes turn = (x[2] + x[6]) * fixed(0.541196100);
  const Lanes outer = turn + x[2] * fixed(0.765366865), inner = turn - x[6] * fixed(1.847759065);
  const Lanes even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
  const Lanes all = (x[1] + x[3] + x[5] + x[7]) * fixed(1.175875602);
  const Lanes x17 = (x[1] + x[7]) * fixed(0.899976223), x35 = (x[3] + x[5]) * fixed(2.562915447);
  const Lanes x37 = all - (x[3] + x[7]) * fixed(1.961570560), x15 = all - (x[1] + x[5]) * fixed(0.390180644);
  const Lanes odd[4] = {x[1] * fixed(1.501321110) - x17 + x15, x[3] * fixed(3.072711026) - x35 + x37,
                        x[5] * fixed(2.053119869) - x35 + x15, x[7] * fixed(0.298631336) - x17 + x37};
  for (int i = 0; i < 4; ++i) {
    lines[i] = _mm256_srai_epi32(__m256i(even[i] + odd[i]), kShift);
    lines[7 - i] = _mm256_srai_epi32(__m256i(even[i] - odd[i]), kShift);
  }
}

FEEDLINE_AVX2 void transpose(__m256i (&lines)[8]) {
  __m256i pairs[8], quads[8];
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = _mm256_unpacklo_epi32(lines[i], lines[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_epi32(lines[i], lines[i + 1]);
  }
  for (int i = 0; i < 4; ++i) {
    const int from = i / 2 * 4 + i % 2;
    quads[2 * i] = _mm256_unpacklo_epi64(pairs[from], pairs[from + 2]);
    quads[2 * i + 1] = _mm256_unpackhi_epi64(pairs[from], pairs[from + 2]);
  }
  for (int i = 0; i < 4; ++i) {
    lines[i] = _mm256_permute2x128_si256(quads[i], quads[i + 4], 0x20);
    lines[i + 4] = _mm256_permute2x128_si256(quads[i], quads[i + 4], 0x31);
  }
}

FEEDLINE_AVX2 __m256i load(const void* at) { return _mm256_loadu_si256(static_cast<const __m256i*>(at)); }
FEEDLINE_AVX2 __m128i load_half(const void* at) { return _mm_loadu_si128(static_cast<const __m128i*>(at)); }
FEEDLINE_AVX2 __m256i widen(const uint8_t* at) { return _mm256_cvtepu8_epi16(load_half(at)); }

// Turns a block into 8 x 8 samples, and clears it. It gives false for values that no picture gives, on which
// libjpeg's 16-bit sums may overflow.
FEEDLINE_AVX2 bool paint(int16_t* block, const int32_t* steps, uint8_t* out, size_t pitch) {
  __m256i lines[8], sizes = _mm256_setzero_si256();
  for (int i = 0; i < 8; ++i) {
    lines[i] = _mm256_madd_epi16(_mm256_cvtepu16_epi32(load_half(block + 8 * i)), load(steps + 8 * i));
    sizes |= _mm256_abs_epi32(lines[i]);
  }
  for (int i = 0; i < 4; ++i) _mm256_storeu_si256(reinterpret_cast<__m256i*>(block) + i, __m256i{});
  inverse_dct<11>(lines);
  for (const __m256i& line : lines) sizes |= _mm256_abs_epi32(line);
  transpose(lines);
  inverse_dct<18>(lines);
  const __m256i by_row =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  __m256i sides[2];
  for (int i = 0; i < 2; ++i) {
    const __m256i* four = lines + 4 * i;
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(four[0], four[1]), _mm256_packs_epi32(four[2], four[3]));
    sides[i] = _mm256_shuffle_epi8(bytes, by_row) ^ _mm256_set1_epi8(-128);
  }
  const __m256i rows[2] = {_mm256_unpacklo_epi32(sides[0], sides[1]),
                           _mm256_unpackhi_epi32(sides[0], sides[1])};
  for (int row = 0; row < 8; ++row) {
    const int64_t samples = rows[row / 2 % 2][row / 4 * 2 + row % 2];
    std::memcpy(out + row * pitch, &samples, sizeof samples);
  }
  return _mm256_testz_si256(sizes, _mm256_set1_epi32(-8192));
}

// The coded units along one axis that hold some pixels, and the chroma beside them that upsampling leans on.
struct Units {
  Units(size_t start, size_t length, size_t blocks, size_t side) : pixels(8 * blocks) {
    const size_t margin = blocks - 1;
    total = (side + pixels - 1) / pixels;
    first = (std::max(start, margin) - margin) / pixels;
    end = std::min((start + length - 1 + margin) / pixels + 1, total);
  }
  size_t pixels, total, first, end;
};

// The samples of one component in those units.
struct Plane {
  static constexpr size_t kSlack = 32;  // For whole vectors at the end of a row.

  Plane(const Component& component, const Units& down, const Units& across)
      : top(down.first * 8 * component.down),
        left(across.first * 8 * component.across),
        pitch(across.end * 8 * component.across - left),
        samples(working_memory((down.end * 8 * component.down - top) * pitch + kSlack)) {}
  uint8_t* at(size_t row, size_t column) { return samples.data() + (row - top) * pitch + (column - left); }

  size_t top, left, pitch;
  Buffer samples;
};

FEEDLINE_AVX2 __attribute__((flatten)) bool read_planes(const JpegScan& scan, const Units& down,
                                                        const Units& across, size_t painted, bool fast_dct,
                                                        Plane (&planes)[3]) {
  BlockReader reader(scan);
  alignas(32) int16_t block[65] = {};
  int64_t dc[3] = {};
  FastDct fast[3];
  for (size_t i = 0; fast_dct && i < painted; ++i) fast[i].set_steps(scan.components[i].steps);
  SkipTable tables[3];
  const SkipTable* skips[3] = {};
  if (down.first || across.first || across.end < across.total || painted < scan.component_count) {
    for (size_t i = 0; i < scan.component_count; ++i) {
      const bool shared = i && scan.components[i].ac == scan.components[i - 1].ac;
      if (!shared) tables[i].build(*scan.components[i].ac);
      skips[i] = shared ? skips[i - 1] : &tables[i];
    }
  }
  for (size_t row = 0; row < down.end; ++row) {
    for (size_t column = 0; column < across.total; ++column) {
      const bool wanted = row >= down.first && column >= across.first && column < across.end;
      for (size_t i = 0; i < scan.component_count; ++i) {
        const Component& component = scan.components[i];
        for (size_t n = 0; n < component.across * component.down; ++n) {
          if (!wanted || i >= painted) {
            if (!reader.skip(component, *skips[i], dc[i])) return false;
            continue;
          }
          if (!reader.read(component, dc[i], block)) return false;
          block[0] = dc[i];
          uint8_t* out =
              planes[i].at(8 * (row * component.down + n / 2), 8 * (column * component.across + n % 2));
          if (fast_dct)
            fast[i].paint(block, out, planes[i].pitch);
          else if (!paint(block, component.steps, out, planes[i].pitch))
            return false;
        }
      }
    }
  }
  return true;
}

// One row of halved chroma at full size, each sample being 3/4 of the nearest and 1/4 of the next, on both
// axes.
FEEDLINE_AVX2 void upsample(Plane& plane, const JpegScan& scan, size_t row, int16_t* __restrict sums,
                            uint8_t* __restrict out) {
  const bool tall = scan.components[0].down == 2;
  const size_t near_row = tall ? row / 2 : row, last_row = (scan.height - 1) / 2;
  const size_t far_row = !tall ? row : row % 2 ? std::min(near_row + 1, last_row) : near_row - (near_row > 0);
  const uint8_t *near = plane.at(near_row, plane.left), *far = plane.at(far_row, plane.left);
  const size_t count = std::min(plane.pitch, (scan.width + 1) / 2 - plane.left);
  for (size_t i = 0; i < count; ++i) sums[i + 1] = 3 * near[i] + far[i];
  sums[0] = sums[1];
  sums[count + 1] = sums[count];
  // Neighbours round in opposite directions, so that the picture does not drift.
  const int16_t even_bias = tall ? 8 : 4, odd_bias = tall ? 7 : 8;
  for (size_t i = 0; i < count; ++i) {
    out[2 * i] = int16_t(3 * sums[i + 1] + sums[i] + even_bias) >> 4;
    out[2 * i + 1] = int16_t(3 * sums[i + 1] + sums[i + 2] + odd_bias) >> 4;
  }
}

// The rounded sum of 16 pairs of chroma values, with weights in 65536ths.
FEEDLINE_AVX2 __m256i weighted(__m256i cb, __m256i cr, int16_t cb_weight, int16_t cr_weight) {
  const __m256i weights = _mm256_unpacklo_epi16(_mm256_set1_epi16(cb_weight), _mm256_set1_epi16(cr_weight));
  __m256i halves[2] = {_mm256_unpacklo_epi16(cb, cr), _mm256_unpackhi_epi16(cb, cr)};
  for (__m256i& half : halves)
    half =
        _mm256_srai_epi32(_mm256_add_epi32(_mm256_madd_epi16(half, weights), _mm256_set1_epi32(1 << 15)), 16);
  return _mm256_packs_epi32(halves[0], halves[1]);
}

// Shuffles that interleave 8 reds and 8 greens, and 8 blues, into the first 16 bytes and the last 8 of RGB.
struct Interleaving {
  constexpr Interleaving() {
    for (int i = 0; i < 32; ++i) {
      red_green[i] = i % 3 == 2 ? -1 : i % 3 * 8 + i / 3 % 8;
      blue[i] = i % 3 == 2 ? i / 3 : -1;
    }
  }
  int8_t red_green[32] = {}, blue[32] = {};
};
constexpr Interleaving kInterleaving;

// JFIF's conversion, 16 pixels at a time. It reads and writes up to a whole vector past the end.
FEEDLINE_AVX2 void to_rgb(const uint8_t* lumas, const uint8_t* cbs, const uint8_t* crs, size_t count,
                          uint8_t* out) {
  using Words = int16_t __attribute__((vector_size(32)));
  for (size_t i = 0; i < count; i += 16, out += 48) {
    const Words y = Words(widen(lumas + i)), cb = Words(widen(cbs + i)) - 128,
                cr = Words(widen(crs + i)) - 128;
    // Whole multiples are taken out of 1.402, -0.71414 and 1.772, so that the weights fit in 16 bits.
    const Words red = y + cr + Words(weighted(__m256i(cb), __m256i(cr), 0, 26345));
    const Words green = y - cr + Words(weighted(__m256i(cb), __m256i(cr), -22554, 18734));
    const Words blue = y + cb + cb + Words(weighted(__m256i(cb), __m256i(cr), -14942, 0));
    const __m256i red_green = _mm256_packus_epi16(__m256i(red), __m256i(green));
    const __m256i blues = _mm256_packus_epi16(__m256i(blue), __m256i(blue));
    __m256i parts[2];
    for (int k = 0; k < 2; ++k)
      parts[k] =
          _mm256_shuffle_epi8(red_green,
                              _mm256_broadcastsi128_si256(load_half(kInterleaving.red_green + 16 * k))) |
          _mm256_shuffle_epi8(blues, _mm256_broadcastsi128_si256(load_half(kInterleaving.blue + 16 * k)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_permute2x128_si256(parts[0], parts[1], 0x20));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + 24),
                        _mm256_permute2x128_si256(parts[0], parts[1], 0x31));
  }
}

FEEDLINE_AVX2 void write_pixels(const JpegScan& scan, Plane (&planes)[3], const Region& region,
                                uint8_t* rgb) {
  const size_t room = planes[0].pitch + Plane::kSlack, row_bytes = 3 * region.width;
  std::vector<int16_t> sums(room);
  std::vector<uint8_t> upsampled(2 * room), line(3 * room);
  for (size_t row = region.top; row < region.top + region.height; ++row, rgb += row_bytes) {
    const uint8_t* chroma[2];
    for (int i = 0; i < 2; ++i) {
      if (scan.components[0].across == 1) {
        chroma[i] = planes[i + 1].at(row, region.left);
      } else {
        upsample(planes[i + 1], scan, row, sums.data(), &upsampled[i * room]);
        chroma[i] = &upsampled[i * room + region.left - planes[0].left];
      }
    }
    to_rgb(planes[0].at(row, region.left), chroma[0], chroma[1], region.width, line.data());
    std::memcpy(rgb, line.data(), row_bytes);
  }
}

FEEDLINE_AVX2 void write_grey(Plane& luma, const Region& region, size_t channels, uint8_t* __restrict out) {
  const size_t width = region.width;
  for (size_t row = region.top; row < region.top + region.height; ++row, out += width * channels) {
    const uint8_t* greys = luma.at(row, region.left);
    if (channels == 1)
      std::memcpy(out, greys, width);
    else
      for (size_t i = 0; i < width; ++i) out[3 * i] = out[3 * i + 1] = out[3 * i + 2] = greys[i];
  }
}

bool fits(size_t start, size_t length, size_t side) {
  return length && length <= side && start <= side - length;
}

}  // namespace

bool decode_jpeg_region(const uint8_t* data, size_t size, const Region& region, size_t channels,
                        bool fast_dct, uint8_t* out) {
  JpegScan scan;
  if (!use_vector_paths() || (channels != 1 && channels != 3) || !scan.read(data, size)) return false;
  if (!fits(region.top, region.height, scan.height) || !fits(region.left, region.width, scan.width))
    return false;
  const auto& [luma, cb, cr] = scan.components;
  const Units down(region.top, region.height, luma.down, scan.height);
  const Units across(region.left, region.width, luma.across, scan.width);
  Plane planes[3] = {{luma, down, across}, {cb, down, across}, {cr, down, across}};
  const size_t painted = std::min(channels, scan.component_count);
  if (!read_planes(scan, down, across, painted, fast_dct, planes)) return false;
  painted == 3 ? write_pixels(scan, planes, region, out) : write_grey(planes[0], region, channels, out);
  return true;
}

}  // namespace feedline::image

#else

bool feedline::image::decode_jpeg_region(const uint8_t*, size_t, const Region&, size_t, bool, uint8_t*) {
  return false;
}

#endif
