// Cropping, padding, resizing, flipping, arithmetic and a change of layout, in one pass over an image.
//
// An output value depends neither on which part of the image is asked for, nor on the CPU: every path does
// the same float operations in the same order.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "buffer.h"
#include "image_geometry.h"
#include "jpeg_region.h"
#include "png_decode.h"
#include "resample.h"

namespace feedline::image {

// What lies beyond an image's edge, as in `np.pad`.
enum class Border { kConstant, kEdge, kReflect, kSymmetric };

// The signs of arithmetic are + - * /, and < and > for an upper and a lower limit. With # a value is
// truncated and held within 0 to 255, as by a cast to uint8, whatever the constant.

// What is the same for all the images of a block.
struct Rendering {
  size_t channels;
  std::optional<Sampling> sampling;  // If they are resized.
  std::optional<Border> border;      // If they are padded. They cannot be both.
  std::vector<float> fill;           // For each channel of a constant border.
  bool rounded;                      // Whether resized values become whole numbers from 0 to 255.
  std::vector<char> signs;           // The arithmetic that follows.
  bool channels_first;
  bool streams =
      false;  // Whether the results are too many to keep in the cache. The caller then holds a `Streaming`.
};

// uint8 or float32 pixels, whose rows are each contiguous and `stride` values apart.
struct Source {
  const void* data;
  bool floats;
  Region region;  // The part of the image that is there.
  ptrdiff_t stride;
};

// Contiguous room for `size` uint8 or float32 values.
struct Target {
  void* data;
  bool floats;
  size_t size;
};

// Keeps weights and working memory from one image to the next. Bad arguments throw std::invalid_argument.
class Renderer {
 public:
  explicit Renderer(Rendering rendering);

  // For the images from now on: one constant, or one for each channel.
  void set_constants(size_t operation, const double* constants, size_t count);

  // The part of its source that an image needs.
  Region region(const Geometry& geometry);

  void render(const Geometry& geometry, const Source& source, const Target& target);

  // Of a PNG or a JPEG, of which it decodes only what is needed. It gives false if the decoder declines.
  bool render_file(const Geometry& geometry, const uint8_t* data, size_t size, bool fast_dct,
                   const Inflate& inflate, const Target& target);

 private:
  template <typename Path, typename Count>
  friend struct Pass;

  const Weights& weights(const Axis& axis);
  void check(const Geometry& geometry, bool from_floats, const Target& target) const;

  const Rendering rendering_;
  const size_t pattern_size_;
  // For each operation, and each plane if the channels come first, its constants repeated along a row.
  std::vector<float> patterns_;
  std::map<std::array<int64_t, 5>, Weights> weights_;
  size_t weights_held_ = 0;
  std::vector<uint8_t> fill_;  // The border's pixel, repeated.
  std::vector<std::pair<size_t, size_t>> border_columns_;
  std::vector<size_t> starts_;
  std::vector<float> scratch_[5];
  Buffer decoded_;
};

}  // namespace feedline::image
