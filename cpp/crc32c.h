// CRC32C (Castagnoli), on the processor's own instruction where it has one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline {

using Crc32c = uint32_t (*)(const uint8_t* data, size_t size);

// The quickest implementation allowed. Ask once for a block, not once for a record.
Crc32c choose_crc32c();

}  // namespace feedline
