// A list of changes to one uint8 image, as the augmentation policies draw them, and the blend of MixUp.
#pragma once

#include "augment.h"

namespace feedline::image {

// `Kind` in image/_changes.py has the same numbers.
enum class Kind {
  kNone,
  kWarp,
  kBrightness,  // This and the next three take the amounts of `ColorChanges`.
  kContrast,
  kSaturation,
  kHue,
  kSharpness,     // The `share` of `smooth`.
  kPosterize,     // How many bits are kept.
  kSolarize,      // The lowest level that is inverted.
  kStretch,       // See `stretch`.
  kEqualize,      // As Pillow does it.
  kEqualizeFully  // As OpenCV does it, so that the darkest level becomes 0 and the lightest 255.
};

struct Change {
  Kind kind;
  Matrix values;  // The matrix of `warp`, or an amount in the first place.
};

// Stretches each channel from 0 to 255, leaving out the `ignored` levels and `cutoff` percent at each end.
void stretch(const uint8_t* pixels, Extent extent, double cutoff, const std::vector<uint8_t>& ignored,
             uint8_t* out);

// `blending` and `fill` are for the warps. `spare` is working memory, which the next image may use again.
void apply_changes(const uint8_t* pixels, Extent extent, const std::vector<Change>& changes,
                   Blending blending, const uint8_t* fill, std::vector<uint8_t>& spare, uint8_t* out);

// `one * share + other * (1 - share) + bias`, in float32. For uint8 that is then truncated.
template <typename T>
void blend(const T* one, const T* other, size_t size, float share, float bias, T* out);

}  // namespace feedline::image
