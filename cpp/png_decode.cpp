#include "png_decode.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string_view>

#include "crc32.h"
#include "image_memory.h"
#include "png_filters.h"

namespace feedline::image {
namespace {

constexpr std::string_view kSignature = "\x89PNG\r\n\x1a\n";
// No DEFLATE stream grows by more, so a file that claims too many pixels is declined before memory is set
// aside.
constexpr size_t kMostGrowth = 1032;

uint32_t big_endian(const uint8_t* at) { return uint32_t(at[0]) << 24 | at[1] << 16 | at[2] << 8 | at[3]; }

std::string_view text(const uint8_t* at, size_t size) { return {reinterpret_cast<const char*>(at), size}; }

struct Chunk {
  std::string_view type;
  const uint8_t* data;
  size_t size;
};

// Steps over a chunk, if it is whole and its checksum is right.
std::optional<Chunk> read_chunk(const uint8_t*& at, const uint8_t* end) {
  if (end - at < 12) return {};
  const Chunk chunk{text(at + 4, 4), at + 8, big_endian(at)};
  if (chunk.size > size_t(end - at) - 12 ||
      crc32(at + 4, chunk.size + 4) != big_endian(chunk.data + chunk.size))
    return {};
  at += chunk.size + 12;
  return chunk;
}

// Pillow takes the size from the last header before the pixels.
bool has_another_header(const uint8_t* at, const uint8_t* end) {
  for (; end - at >= 12 && text(at + 4, 4) != "IDAT";
       at += 12 + std::min<size_t>(big_endian(at), end - at - 12)) {
    if (text(at + 4, 4) == "IHDR") return true;
  }
  return false;
}

// Whether it changes no pixel, and Pillow finds no fault with it.
bool harmless(const Chunk& chunk) {
  constexpr size_t kAny = SIZE_MAX;
  constexpr std::pair<std::string_view, size_t> kSizes[] = {
      {"gAMA", 4},    {"cHRM", 32},   {"sRGB", 1},    {"pHYs", 9},    {"tIME", kAny}, {"bKGD", kAny},
      {"sBIT", kAny}, {"tEXt", kAny}, {"zTXt", kAny}, {"iTXt", kAny}, {"iCCP", kAny}};
  return std::any_of(std::begin(kSizes), std::end(kSizes), [&](const auto& known) {
    return known.first == chunk.type && (known.second == kAny || known.second == chunk.size);
  });
}

// Grey is repeated, colours are weighted as in ITU-R BT.601, and alpha is dropped or is 255.
template <size_t kFrom, size_t kTo>
void convert(const uint8_t* __restrict from, size_t count, uint8_t* __restrict to) {
  for (size_t i = 0; i < count; ++i, from += kFrom, to += kTo) {
    if (kTo == 1 && kFrom >= 3)
      to[0] = (from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 32768) >> 16;
    else
      for (size_t color = 0; color < std::min<size_t>(kTo, 3); ++color)
        to[color] = from[kFrom >= 3 ? color : 0];
    if (kTo == 4) to[3] = kFrom % 2 ? 255 : from[kFrom - 1];
  }
}

template <size_t kTo>
constexpr std::array kConverters = {convert<1, kTo>, convert<2, kTo>, convert<3, kTo>, convert<4, kTo>};

}  // namespace

bool Png::read_size(const uint8_t* data, size_t size) {
  if (text(data, size).substr(0, kSignature.size()) != kSignature) return false;
  chunks_ = data + kSignature.size(), end_ = data + size;
  const std::optional<Chunk> header = read_chunk(chunks_, end_);
  if (!header || header->type != "IHDR" || header->size != 13 || has_another_header(chunks_, end_))
    return false;
  const uint8_t* fields = header->data;
  const uint8_t depth = fields[8], color_type = fields[9];
  constexpr size_t kSamples[] = {1, 0, 3, 1, 2, 0, 4};
  width = big_endian(fields), height = big_endian(fields + 4);
  samples_ = color_type < std::size(kSamples) ? kSamples[color_type] : 0;
  indexed_ = color_type == 3;
  const bool plain = !fields[10] && !fields[11] && !fields[12];  // Compression, filtering and interlacing.
  return depth == 8 && samples_ && plain && height && width && std::max(height, width) < 1 << 24;
}

bool Png::decode(size_t channels, const Inflate& inflate, uint8_t* out) const {
  if ((channels != 1 && channels != 3 && channels != 4) || (indexed_ && channels == 1)) return false;
  Buffer stream;
  std::optional<Chunk> chunk, palette;
  std::string_view previous;
  for (const uint8_t* at = chunks_; (chunk = read_chunk(at, end_)) && chunk->type != "IEND";
       previous = chunk->type) {
    if (chunk->type == "IDAT" && chunk->size && (!stream.size() || previous == "IDAT")) {
      std::memcpy(stream.room(chunk->size), chunk->data, chunk->size);
      stream.resize(stream.size() + chunk->size);
    } else if (chunk->type == "PLTE" && indexed_ && !palette && !stream.size()) {
      palette = chunk;
    } else if (!harmless(*chunk)) {
      return false;
    }
  }
  const size_t count = height * width, size = count * samples_;
  if (!chunk || size / kMostGrowth >= stream.size()) return false;
  if (indexed_ && (!palette || palette->size % 3 || palette->size > 3 * 256)) return false;
  const Buffer filtered = working_memory(size + height);
  if (!inflate(stream.data(), stream.size(), filtered.data(), filtered.size())) return false;
  if (samples_ == channels) return unfilter_png(filtered.data(), height, width, samples_, out);
  const Buffer stored = working_memory(size);
  if (!unfilter_png(filtered.data(), height, width, samples_, stored.data())) return false;
  if (!indexed_) {
    const auto& converters = channels == 1 ? kConverters<1> : channels == 3 ? kConverters<3> : kConverters<4>;
    converters[samples_ - 1](stored.data(), count, out);
    return true;
  }
  for (size_t i = 0; i < count; ++i, out += channels) {
    const size_t place = 3 * stored.data()[i];
    if (place >= palette->size) return false;
    std::memcpy(out, palette->data + place, 3);
    if (channels == 4) out[3] = 255;
  }
  return true;
}

}  // namespace feedline::image
