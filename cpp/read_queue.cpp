#include "read_queue.h"

#if __has_include(<linux/io_uring.h>)
#include <linux/io_uring.h>
#endif

// The headers have this flag since the release that brought IORING_OP_READ.
#ifdef IORING_FEAT_RW_CUR_POS

#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "cpu.h"

namespace feedline::files {
namespace {

constexpr unsigned kEntries = 256;
constexpr size_t kLargestRead = 1 << 30;

class Ring {
 public:
  Ring() {
    descriptor_ = static_cast<int>(syscall(SYS_io_uring_setup, kEntries, &layout_));
    if (descriptor_ < 0 || !(layout_.features & IORING_FEAT_RW_CUR_POS)) return;
    rings_size_ = std::max(layout_.sq_off.array + layout_.sq_entries * sizeof(unsigned),
                           layout_.cq_off.cqes + layout_.cq_entries * sizeof(io_uring_cqe));
    rings_ = map(rings_size_, IORING_OFF_SQ_RING);
    requests_ = map(kEntries * sizeof(io_uring_sqe), IORING_OFF_SQES);
    usable_ = rings_ != MAP_FAILED && requests_ != MAP_FAILED;
  }
  Ring(const Ring&) = delete;
  ~Ring() {
    if (rings_ != MAP_FAILED) munmap(rings_, rings_size_);
    if (requests_ != MAP_FAILED) munmap(requests_, kEntries * sizeof(io_uring_sqe));
    if (descriptor_ >= 0) close(descriptor_);
  }

  // A forked child shares its parent's ring, and must make its own.
  bool inherited() const { return owner_ != getpid(); }

  void read(Read* reads, unsigned count) {
    if (!usable_) return;
    unsigned tail = *at(layout_.sq_off.tail);
    for (unsigned i = 0; i < count; ++i, ++tail) {
      io_uring_sqe& request = static_cast<io_uring_sqe*>(requests_)[tail % kEntries] = {};
      request.opcode = IORING_OP_READ;
      request.fd = reads[i].descriptor;
      request.off = reads[i].offset;
      request.addr = reinterpret_cast<uintptr_t>(reads[i].out);
      request.len = std::min(reads[i].size, kLargestRead);
      request.user_data = i;
      at(layout_.sq_off.array)[tail % kEntries] = tail % kEntries;
    }
    __atomic_store_n(at(layout_.sq_off.tail), tail, __ATOMIC_RELEASE);
    const long submitted = enter(count, count);
    // Requests left in the queue must never run, since their memory is about to go back to the caller.
    usable_ = submitted == count;
    // For the same reason, every request that did start is waited for.
    for (long done = 0; done < submitted; ++done) {
      const unsigned head = *at(layout_.cq_off.head);
      while (__atomic_load_n(at(layout_.cq_off.tail), __ATOMIC_ACQUIRE) == head) {
        if (enter(0, submitted - done) < 0) sched_yield();
      }
      const io_uring_cqe result = at<io_uring_cqe>(layout_.cq_off.cqes)[head % layout_.cq_entries];
      __atomic_store_n(at(layout_.cq_off.head), head + 1, __ATOMIC_RELEASE);
      if (Read& read = reads[result.user_data]; result.res > 0) {
        read = {read.descriptor, read.offset + result.res, read.out + result.res, read.size - result.res};
      }
    }
  }

 private:
  void* map(size_t size, off_t what) const {
    return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, what);
  }
  template <typename T = unsigned>
  T* at(size_t offset) const {
    return reinterpret_cast<T*>(static_cast<char*>(rings_) + offset);
  }
  long enter(unsigned submit, unsigned wait) const {
    return syscall(SYS_io_uring_enter, descriptor_, submit, wait, IORING_ENTER_GETEVENTS, nullptr, 0);
  }

  const pid_t owner_ = getpid();
  io_uring_params layout_{};
  int descriptor_ = -1;
  void *rings_ = MAP_FAILED, *requests_ = MAP_FAILED;
  size_t rings_size_ = 0;
  bool usable_ = false;
};

}  // namespace

void read_together(Read* reads, size_t count) {
  // The switch that forces the portable paths lets tests take the ordinary way too.
  if (!use_vector_paths()) return;
  thread_local std::unique_ptr<Ring> ring;
  if (!ring || ring->inherited()) ring = std::make_unique<Ring>();
  for (size_t done = 0; done < count; done += kEntries) {
    ring->read(reads + done, std::min<size_t>(count - done, kEntries));
  }
}

}  // namespace feedline::files

#else

void feedline::files::read_together(Read*, size_t) {}

#endif
