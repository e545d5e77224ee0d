// FarmHash's Fingerprint64, by which TensorFlow puts text into buckets.
#pragma once

#include <cstdint>
#include <string_view>

#include "keys.h"

namespace feedline {

uint64_t fingerprint64(std::string_view text);

// Sets `out[i]` to each key's fingerprint modulo `buckets`.
void hash_buckets(const Keys& keys, int64_t buckets, int64_t* out);

}  // namespace feedline
