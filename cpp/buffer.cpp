#include "buffer.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <new>

namespace feedline {
namespace {

constexpr size_t kCacheLine = 64, kHugePage = 2 << 20;
constexpr int kSmallestBits = 15, kLargestBits = 28;
constexpr size_t kSmallestRecycled = size_t{1} << kSmallestBits, kLargestRecycled = size_t{1} << kLargestBits;
#ifdef FEEDLINE_SANITIZE
constexpr size_t kSmallestMapped = SIZE_MAX;  // AddressSanitizer watches only what malloc gives.
#else
constexpr size_t kSmallestMapped = 2 * kHugePage;
#endif
// There are four size classes for each power of two. A request may also take from the next two, or a large
// one from the next four.
constexpr size_t kClasses = 4 * (kLargestBits - kSmallestBits) + 1, kLargerTried = 2, kLargerTriedIfLarge = 4;
constexpr size_t kLarge = 2 * kHugePage;
constexpr size_t kNewestTried = 16;
constexpr int64_t kSecond = 1'000'000'000, kLongestIdle = 10 * kSecond, kNever = INT64_MAX;

size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }
int top_bit(size_t size) { return 63 - __builtin_clzll(size); }
size_t round_capacity(size_t size) {
  return size < kSmallestRecycled ? size : round_up(size, size_t{1} << (top_bit(size) - 2));
}
size_t class_of(size_t capacity) {
  return 4 * (top_bit(capacity) - kSmallestBits) + (capacity >> (top_bit(capacity) - 2)) % 4;
}
size_t capacity_of(size_t size_class) { return (4 + size_class % 4) << (size_class / 4 + kSmallestBits - 2); }
bool is_recycled(size_t capacity) { return capacity >= kSmallestRecycled && capacity <= kLargestRecycled; }

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Large buffers bypass malloc, in whose arenas they would pile up once freed.
uint8_t* allocate(size_t capacity) {
  void* fresh;
  if (capacity < kSmallestMapped) {
    if (posix_memalign(&fresh, capacity < kSmallestRecycled ? 16 : kCacheLine, capacity))
      throw std::bad_alloc();
    return static_cast<uint8_t*>(fresh);
  }
  const size_t size = round_up(capacity, kHugePage);
  fresh = mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (fresh == MAP_FAILED) throw std::bad_alloc();
  // Keeping the highest aligned part lets Linux merge it with the mapping before, as their number is limited.
  const size_t after = reinterpret_cast<uintptr_t>(fresh) % kHugePage;
  uint8_t* data = static_cast<uint8_t*>(fresh) + kHugePage - after;
  munmap(fresh, kHugePage - after);
  if (after) munmap(data + size, after);
#ifdef MADV_HUGEPAGE
  madvise(data, size, MADV_HUGEPAGE);
#endif
  return data;
}

void deallocate(uint8_t* data, size_t capacity) {
  if (capacity < kSmallestMapped) return std::free(data);
  munmap(data, round_up(capacity, kHugePage));
}

class Pool {
 public:
  // Never destroyed: arrays may be freed late in the interpreter's exit.
  static Pool& instance() { return *instance_; }

  // Raises `capacity` to that of the memory returned.
  uint8_t* take(size_t& capacity) {
    if (!is_recycled(capacity)) return allocate(capacity);
    const size_t first = class_of(capacity);
    const size_t tried = capacity < kLarge ? kLargerTried : kLargerTriedIfLarge;
    for (size_t each = first; each < std::min(first + tried + 1, kClasses); ++each) {
      if (uint8_t* data = classes_[each].pop(/*oldest_first=*/false)) {
        idle_bytes_ -= capacity = capacity_of(each);
        return data;
      }
    }
    // It replaces a smaller one whose requests it can serve too, or blocks that vary would fill every class.
    for (size_t each = first - tried; capacity >= kLarge && each < first; ++each) {
      if (capacity_of(each) >= kLarge && free_oldest(each)) break;
    }
    return allocate(capacity);
  }

  void give(uint8_t* data, size_t capacity, std::thread::id filler) {
    if (!is_recycled(capacity)) return deallocate(data, capacity);
    const int64_t time = now();
    // Threads may overwrite each other's values here, as any recent one will do.
    const size_t largest = largest_.load(std::memory_order_relaxed);
    largest_.store(std::max(capacity, largest - largest / 256), std::memory_order_relaxed);
    idle_bytes_ += capacity;
    classes_[class_of(capacity)].push({data, filler, time});
    if (idle_bytes_ > limit() || time > next_trim_) trim(time - kLongestIdle);
  }

  void set_threads(size_t threads) {
    threads_ = threads;
    trim(now() - kLongestIdle);
  }

  size_t idle_bytes() const { return idle_bytes_; }

 private:
  struct Idle {
    uint8_t* data;
    std::thread::id filler;
    int64_t since;
  };

  // The idle buffers of one capacity, oldest first. Its lock is never held over a system call of ours.
  struct alignas(kCacheLine) SizeClass {
    std::mutex mutex;
    std::deque<Idle> idle;
    std::atomic<int64_t> oldest = kNever;

    void push(const Idle& buffer) {
      std::lock_guard<std::mutex> lock(mutex);
      idle.push_back(buffer);
      oldest = idle.front().since;
    }

    uint8_t* pop(bool oldest_first) {
      if (oldest == kNever) return nullptr;
      std::lock_guard<std::mutex> lock(mutex);
      if (idle.empty()) return nullptr;
      // The newest that this thread filled is the likeliest to be in its core's cache. Memory in another
      // core's cache is slower to write than memory in none.
      auto chosen = oldest_first ? idle.begin() : idle.end() - 1;
      const auto last_tried = idle.end() - std::min(idle.size(), kNewestTried);
      while (chosen > last_tried && chosen->filler != std::this_thread::get_id()) --chosen;
      uint8_t* data = chosen->data;
      idle.erase(chosen);
      oldest = idle.empty() ? kNever : idle.front().since;
      return data;
    }
  };

  Pool() {
    // A child must not inherit a lock from a thread that does not exist in it. Nor has it a use for the
    // parent's idle memory, which both would have to copy before writing to it.
    pthread_atfork([] { instance().lock_all(); }, [] { instance().unlock_all(); },
                   [] {
                     instance().unlock_all();
                     instance().trim(kNever);
                     instance().idle_bytes_ = 0;
                   });
  }

  void lock_all() {
    for (SizeClass& each : classes_) each.mutex.lock();
  }
  void unlock_all() {
    for (SizeClass& each : classes_) each.mutex.unlock();
  }

  // A thread has two blocks under way and the bytes that it makes one from. All are idle between two epochs.
  size_t limit() const { return (24 << 20) + threads_ * ((8 << 20) + 3 * largest_); }

  // Frees the oldest buffers: those idle since before `deadline`, and those over the limit.
  void trim(int64_t deadline) {
    next_trim_ = now() + kSecond;
    while (true) {
      const auto oldest = std::min_element(classes_.begin(), classes_.end(),
                                           [](auto& one, auto& other) { return one.oldest < other.oldest; });
      const int64_t since = oldest->oldest;
      if (since == kNever || (since >= deadline && idle_bytes_ <= limit())) return;
      free_oldest(oldest - classes_.begin());
    }
  }

  bool free_oldest(size_t size_class) {
    uint8_t* data = classes_[size_class].pop(/*oldest_first=*/true);
    if (!data) return false;
    idle_bytes_ -= capacity_of(size_class);
    deallocate(data, capacity_of(size_class));
    return true;
  }

  static Pool* const instance_;
  std::array<SizeClass, kClasses> classes_;
  std::atomic<size_t> idle_bytes_ = 0, largest_ = 0, threads_ = 1;
  std::atomic<int64_t> next_trim_ = 0;
};

Pool* const Pool::instance_ = new Pool;

}  // namespace

void recycle_for(size_t threads) { Pool::instance().set_threads(threads); }

size_t idle_bytes() { return Pool::instance().idle_bytes(); }

Buffer::~Buffer() {
  ASAN_POISON_MEMORY_REGION(data_, capacity_);
  if (data_) Pool::instance().give(data_, capacity_, filler_);
}

void Buffer::grow(size_t extra) {
  if (extra > (SIZE_MAX >> 2) - size_) throw std::bad_alloc();
  Buffer larger;
  size_t capacity = round_capacity(std::max(size_ + extra, 2 * capacity_));
  larger.data_ = Pool::instance().take(capacity);
  larger.capacity_ = capacity;
  larger.filler_ = std::this_thread::get_id();
  larger.fence(size_);
  larger.size_ = size_;
  if (size_) std::memcpy(larger.data_, data_, size_);
  swap(larger);
}

}  // namespace feedline
