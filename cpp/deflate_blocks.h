// Where a deflate block may start. This only narrows the search: zlib-ng confirms each place.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::deflate {

// The first bit in [from, to) at which the data looks like the start of a block that is not final, or else
// `to`. That is a dynamic block with a complete code for its literals, or a stored block, which counts as
// starting three bits before its length. Access points, and so seeded orders, rest on this rule.
size_t find_block(const uint8_t* data, size_t size, size_t from, size_t to);

}  // namespace feedline::deflate
