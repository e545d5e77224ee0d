// Colour changes, means and filters for images of floats, whose pixels are contiguous. Nothing is clipped.
//
// The float operations are TensorFlow's, in its order, so that a cast which truncates gives its levels.
#pragma once

#include <cstddef>

namespace feedline::image {

// These four take `count` RGB pixels. `out` may be `pixels`.
void turn_hue(const float* pixels, size_t count, float turns, float* out);
void scale_saturation(const float* pixels, size_t count, float factor, float* out);
void rgb_to_hsv(const float* pixels, size_t count, float* out);
void hsv_to_rgb(const float* pixels, size_t count, float* out);

// Each channel of the result is a weighted sum of the given ones. `weights` has a line for each.
void mix_channels(const float* pixels, size_t count, size_t channels, const double* weights,
                  size_t out_channels, float* out);

// The mean of each channel or, given a centre, of its squared distances from that.
void channel_means(const float* pixels, size_t count, size_t channels, const float* centre, double* means);

// The bytes from one pixel to the next.
struct Strides {
  ptrdiff_t down, across;
};

// For pixels of any type. NumPy takes several times as long, as it loops over the channels of each.
void copy_pixels(const char* from, const Strides& from_strides, char* to, const Strides& to_strides,
                 size_t height, size_t width, size_t pixel_size);

// Places along an axis of `length` pixels, whose centres lie at whole numbers.
struct Positions {
  const float* values;
  size_t count, length;
};

// Interpolates linearly at each pair of positions. T is uint8_t or float.
template <typename T>
void sample(const T* pixels, size_t channels, const Positions& rows, const Positions& columns, float outside,
            float* out);

// A filter's way along one axis of an image, which has `before` zeros in front and as many behind as needed.
struct Sweep {
  size_t length, taps, stride, dilation, before, count;

  size_t reach() const { return (count - 1) * stride + (taps - 1) * dilation + 1; }
};

// Filters each channel by itself. `filter` is rows x columns x channels. T is float or double.
template <typename T>
void correlate(const T* pixels, size_t channels, const T* filter, const Sweep& rows, const Sweep& columns,
               T* out);

}  // namespace feedline::image
