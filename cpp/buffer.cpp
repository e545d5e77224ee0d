#include "buffer.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <new>

namespace feedline {
namespace {

constexpr size_t kCacheLine = 64, kSmallestRecycled = 32 << 10;
// It holds all of a two-core pass's blocks between epochs. Freed ones would pile up in malloc's arenas.
constexpr size_t kIdleBytes = 48 << 20, kLargestRecycled = 256 << 20;

// Eight sizes for each power of two, so that blocks of about one size can use each other's memory.
size_t round_capacity(size_t size) {
  if (size < kSmallestRecycled) return size;
  const size_t step = size_t{1} << (60 - __builtin_clzll(size));
  return (size + step - 1) / step * step;
}

class FreeList {
 public:
  // Never destroyed: arrays may be freed late in the interpreter's exit.
  static FreeList& instance() { return *instance_; }

  // Raises `capacity` to that of the memory returned.
  uint8_t* take(size_t& capacity) {
    if (capacity >= kSmallestRecycled) {
      std::lock_guard<std::mutex> lock(mutex_);
      // The newest that this thread filled is the likeliest to be in its core's cache. Memory in another
      // core's cache is slower to write than memory in none.
      auto best = idle_.end();
      for (auto idle = idle_.end(); idle != idle_.begin();) {
        --idle;
        if (idle->capacity < capacity || idle->capacity > capacity + capacity / 4) continue;
        best = idle;
        if (idle->filler == std::this_thread::get_id()) break;
      }
      if (best != idle_.end()) {
        const Idle found = *best;
        idle_.erase(best);
        idle_bytes_ -= capacity = found.capacity;
        return found.data;
      }
    }
    void* fresh;
    if (posix_memalign(&fresh, capacity < kSmallestRecycled ? 16 : kCacheLine, capacity))
      throw std::bad_alloc();
    return static_cast<uint8_t*>(fresh);
  }

  void give(uint8_t* data, size_t capacity, std::thread::id filler) {
    if (capacity < kSmallestRecycled || capacity > kLargestRecycled) return std::free(data);
    std::lock_guard<std::mutex> lock(mutex_);
    idle_.push_back({data, capacity, filler});
    // A batch of images may be larger than the usual limit, and gains the most.
    largest_ = std::max(capacity, largest_ - largest_ / 256);
    for (idle_bytes_ += capacity; idle_bytes_ > kIdleBytes + 2 * largest_; idle_.pop_front()) {
      idle_bytes_ -= idle_.front().capacity;
      std::free(idle_.front().data);
    }
  }

 private:
  struct Idle {
    uint8_t* data;
    size_t capacity;
    std::thread::id filler;
  };

  FreeList() {
    // A child must not inherit the lock from a thread that does not exist in it.
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  static FreeList* const instance_;
  std::mutex mutex_;
  std::deque<Idle> idle_;
  size_t idle_bytes_ = 0, largest_ = 0;
};

FreeList* const FreeList::instance_ = new FreeList;

}  // namespace

Buffer::~Buffer() {
  ASAN_POISON_MEMORY_REGION(data_, capacity_);
  if (data_) FreeList::instance().give(data_, capacity_, filler_);
}

void Buffer::grow(size_t extra) {
  if (extra > (SIZE_MAX >> 2) - size_) throw std::bad_alloc();
  Buffer larger;
  larger.capacity_ = round_capacity(std::max(size_ + extra, 2 * capacity_));
  larger.data_ = FreeList::instance().take(larger.capacity_);
  larger.filler_ = std::this_thread::get_id();
  larger.fence(size_);
  larger.size_ = size_;
  if (size_) std::memcpy(larger.data_, data_, size_);
  swap(larger);
}

}  // namespace feedline
