// Memory for results, recycled because the page faults of a fresh block cost more than decoding into it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <thread>
#include <utility>

#ifdef FEEDLINE_SANITIZE
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, size) ((void)(data), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(data, size) ((void)(data), (void)(size))
#endif

namespace feedline {

// Sets for how many threads idle memory is kept, and frees what is over. It is one at first.
void recycle_for(size_t threads);

size_t idle_bytes();

// Uninitialised bytes that can grow. Throws std::bad_alloc.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) { resize(size); }
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer();

  uint8_t* data() const { return data_; }
  size_t size() const { return size_; }
  size_t spare() const { return capacity_ - size_; }
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  // Makes room for `extra` bytes after the end, and returns the end. The size stays.
  uint8_t* room(size_t extra) {
    if (capacity_ - size_ < extra) grow(extra);
    fence(extra);
    return data_ + size_;
  }
  void resize(size_t size) {
    if (size > size_) room(size - size_);
    size_ = size;
  }
  template <typename T>
  void push(const T& value) {
    *reinterpret_cast<T*>(room(sizeof(T))) = value;
    size_ += sizeof(T);
  }

 private:
  void grow(size_t extra);
  // Shows AddressSanitizer where the bytes that were asked for end, so that spare capacity hides no overrun.
  void fence(size_t extra) const {
    ASAN_UNPOISON_MEMORY_REGION(data_ + size_, extra);
    ASAN_POISON_MEMORY_REGION(data_ + size_ + extra, std::min<size_t>(capacity_ - size_ - extra, 256));
  }
  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    std::swap(filler_, other.filler_);
  }

  uint8_t* data_ = nullptr;
  size_t size_ = 0, capacity_ = 0;
  std::thread::id filler_;
};

}  // namespace feedline
