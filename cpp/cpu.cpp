#include "cpu.h"

#include <atomic>

#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace feedline {
namespace {

bool cpu_has_vector_paths() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  return __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul") &&
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
         __builtin_cpu_supports("popcnt");
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
#elif defined(__aarch64__) && defined(__APPLE__)
  return true;
#else
  return false;
#endif
}

std::atomic<bool> vector_paths{cpu_has_vector_paths()};

}  // namespace

bool use_vector_paths() { return vector_paths.load(std::memory_order_relaxed); }

void force_portable(bool portable) { vector_paths = !portable && cpu_has_vector_paths(); }

}  // namespace feedline
