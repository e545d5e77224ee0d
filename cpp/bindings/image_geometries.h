// The geometry of each image of a block.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "bindings/image_arrays.h"
#include "counter_rng.h"
#include "image_geometry.h"

namespace feedline::image {

// Random numbers for each image: `Numbers`, or a uint64 array with a key for each image, from which they are
// drawn.
class Draws {
 public:
  Draws(nanobind::handle given, size_t images, size_t count) {
    if (PyObject_CheckBuffer(given.ptr()) && keys_.emplace(given, PyBUF_C_CONTIGUOUS).holds("LQ"))
      require(keys_->itemsize == 8 && size_t(keys_->len) == 8 * images, "each image needs one key");
    else
      numbers_.emplace(given, images, count);
  }

  Draw of(size_t row) const {
    return [this, row](size_t number) {
      return numbers_ ? (*numbers_)[row][number]
                      : rng::draw(static_cast<const uint64_t*>(keys_->buf)[row], number);
    };
  }

 private:
  std::optional<View> keys_;
  std::optional<Numbers<double>> numbers_;
};

// An edit is tried on the first image and then only noted, unless another image might refuse it. So the work
// for each image is done as it is rendered, without the GIL. Edits hold their arguments, which must not
// change.
class Geometries {
 public:
  using Size = std::pair<int64_t, int64_t>;

  Geometries(size_t count, nanobind::handle given) : count_(count) {
    require(count, "there are no images");
    const Numbers<int64_t> sizes(given, count, 2);
    for (size_t i = 0; i < (sizes.varies ? count : 1); ++i)
      images_.push_back({Axis(sizes[i][0]), Axis(sizes[i][1])});
    alike_ = all_alike();
  }

  size_t size() const { return count_; }

  Geometry at(size_t row) const {
    require(row < count_, "there is no such image");
    Geometry image = images_[images_.size() > 1 ? row : 0];
    for (const Edit& edit : edits_) edit(image, row);
    return image;
  }

  Geometries take(nanobind::handle given) const {
    const Numbers<int64_t> rows(given, 1, 1);
    Geometries taken = *this;
    taken.count_ = rows.width, taken.images_.clear(), taken.edits_.clear();
    for (size_t i = 0; i < rows.width; ++i) taken.images_.push_back(at(rows[0][i]));
    taken.alike_ = taken.all_alike();
    return taken;
  }

  static Size size_of(const Geometry& image) { return {image.rows.count, image.columns.count}; }

  std::optional<Size> common_size() {
    if (!alike_) settle();
    return alike_ ? std::optional(size_of(at(0))) : std::nullopt;
  }

  void crop(nanobind::handle given) {
    const auto boxes = held<int64_t>(given, 4);
    add_crop(*boxes, [=](Geometry& image, size_t row) {
      const int64_t* box = (*boxes)[row];
      image.crop(box[0], box[1], box[2], box[3]);
    });
  }

  void center_crop(nanobind::handle given) {
    const auto sizes = held<int64_t>(given, 2);
    add_crop(*sizes,
             [=](Geometry& image, size_t row) { image.center_crop((*sizes)[row][0], (*sizes)[row][1]); });
  }

  void random_crop(nanobind::handle given_sizes, nanobind::handle given_draws) {
    const auto sizes = held<int64_t>(given_sizes, 2);
    const auto draws = std::make_shared<Draws>(given_draws, count_, 2);
    add_crop(*sizes, [=](Geometry& image, size_t row) {
      image.random_crop((*sizes)[row][0], (*sizes)[row][1], draws->of(row));
    });
  }

  void random_area_crop(std::pair<double, double> scale, std::pair<double, double> ratio, uint32_t tries,
                        nanobind::handle given) {
    const auto draws = std::make_shared<Draws>(given, count_, 2 + 2 * size_t(tries));
    add(false, [=](Geometry& image, size_t row) {
      image.random_area_crop({scale.first, scale.second}, {ratio.first, ratio.second}, tries, draws->of(row));
    });
  }

  void flip(bool vertically, double probability, nanobind::handle given) {
    const auto draws = std::make_shared<Draws>(given, count_, 1);
    add(alike_, [=](Geometry& image, size_t row) {
      if (draws->of(row)(0) < probability) (vertically ? image.rows : image.columns).flip();
    });
  }

  void pad(nanobind::handle given) {
    const auto margins = held<int64_t>(given, 4);
    add(alike_ && !margins->varies, [=](Geometry& image, size_t row) {
      image.rows.pad((*margins)[row][0], (*margins)[row][1]);
      image.columns.pad((*margins)[row][2], (*margins)[row][3]);
    });
  }

  void resize(nanobind::handle given) {
    const auto sizes = held<int64_t>(given, 2);
    add(!sizes->varies, [=](Geometry& image, size_t row) {
      image.rows.resize((*sizes)[row][0]);
      image.columns.resize((*sizes)[row][1]);
    });
  }

 private:
  using Edit = std::function<void(Geometry&, size_t)>;

  template <typename T>
  std::shared_ptr<const Numbers<T>> held(nanobind::handle given, size_t width) const {
    return std::make_shared<Numbers<T>>(given, count_, width);
  }

  void add(bool leaves_alike, Edit edit) {
    Geometry first = at(0);
    edit(first, 0);
    edits_.push_back(std::move(edit));
    alike_ = leaves_alike;
  }

  void add_crop(const Numbers<int64_t>& argument, Edit edit) {
    add(alike_ && !argument.varies, std::move(edit));
    if (!alike_) settle();
  }

  // Makes the edits now.
  void settle() {
    std::vector<Geometry> images;
    images.reserve(count_);
    for (size_t row = 0; row < count_; ++row) images.push_back(at(row));
    images_ = std::move(images);
    edits_.clear();
    alike_ = all_alike();
  }

  bool all_alike() const {
    return std::all_of(images_.begin(), images_.end(),
                       [&](const Geometry& image) { return size_of(image) == size_of(images_[0]); });
  }

  size_t count_;
  std::vector<Geometry> images_;  // Before the edits: one for each image, or one for all.
  std::vector<Edit> edits_;
  bool alike_;  // Whether they are known to have one size after the edits.
};

}  // namespace feedline::image
