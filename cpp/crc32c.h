// CRC32C (Castagnoli), on the processor's own instruction where it has one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline {

// Meanwhile it fetches the bytes that are wanted next: those at `following`, or else those after the data.
using Crc32c = uint32_t (*)(const uint8_t* data, size_t size, const uint8_t* following);

// The quickest implementation allowed. Ask once for a block, not once for a record.
Crc32c choose_crc32c();

}  // namespace feedline
