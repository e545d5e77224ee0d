#include "jpeg_scan.h"

#include <algorithm>
#include <numeric>

namespace feedline::image {
namespace {

enum Marker : uint8_t {
  kBaselineFrame = 0xC0,
  kCodes = 0xC4,
  kStart = 0xD8,
  kEnd = 0xD9,
  kScan = 0xDA,
  kSteps = 0xDB,
  kFirstApplication = 0xE0,
  kAdobe = 0xEE,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

size_t big_endian(const uint8_t* at) { return at[0] << 8 | at[1]; }

Symbol symbol_of(bool ac, int length, uint8_t byte) {
  const int size = ac ? byte & 15 : byte;
  if (size > (ac ? 10 : 11) || (ac && !size && byte != 0 && byte != 0xF0)) return {1, kNoSuchCode, 0};
  const unsigned advance = !ac ? 0 : byte ? (byte >> 4) + 1 : kEndOfBlock;
  return {uint8_t(length + size), uint8_t(advance), uint16_t((1 << size) - 1)};
}

}  // namespace

void SkipTable::build(const HuffmanTable& table) {
  for (int window = 0; window <= kBits; ++window) {
    uint16_t* const entries = entries_ + (1 << window);
    std::fill_n(entries, 1 << window, window == kBits ? kNothing << kAdvanceShift : 0);
    for (int length = 1; length <= window; ++length) {
      const Symbol* symbol = table.symbols + table.firsts[length];
      for (uint32_t code = table.ends[length - 1]; code < table.ends[length];
           code += 1 << (16 - length), ++symbol) {
        if (symbol->advance == kNoSuchCode) continue;
        const bool ends = symbol->advance == kEndOfBlock;
        const uint16_t own = (ends ? kEnd : symbol->advance) << kAdvanceShift | symbol->bits;
        uint16_t *out = entries + (code >> (16 - window)), *const end = out + (1 << (window - length));
        if (ends || symbol->bits >= window) {
          std::fill(out, end, own);
          continue;
        }
        for (const int rest = 1 << (window - symbol->bits); out != end; out += rest)
          for (int i = 0; i < rest; ++i) out[i] = own + entries_[rest + i];
      }
    }
  }
}

bool JpegScan::read(const uint8_t* data, size_t size) { return read_segments(data, size, true); }

bool JpegScan::read_size(const uint8_t* data, size_t size) { return read_segments(data, size, false); }

bool JpegScan::read_segments(const uint8_t* data, size_t size, bool whole) {
  if (size < 2 || data[0] != 0xFF || data[1] != kStart) return false;
  const uint8_t *at = data + 2, *const end = data + size;
  while (end - at >= 4 && at[0] == 0xFF) {
    const size_t marker = at[1], length = big_endian(at + 2);
    if (length < 2 || length > size_t(end - at) - 2) return false;
    const uint8_t* body = at + 4;
    at += 2 + length;
    if (marker == kScan) return whole ? read_scan(body, at) && unstuff(at, end) : height && at - body >= 4;
    bool known = marker == kComment || (kFirstApplication <= marker && marker <= kLastApplication);
    if (marker == kAdobe) known = at - body >= 12 && body[11] == 1;  // It names the colour space.
    if (marker == kSteps) known = !whole || read_steps(body, at);
    if (marker == kCodes) known = !whole || read_codes(body, at);
    if (marker == kBaselineFrame) known = read_frame(body, at);
    if (!known) return false;
  }
  return false;
}

bool JpegScan::read_steps(const uint8_t* at, const uint8_t* end) {
  for (; end - at >= 65 && at[0] < 4; at += 65)
    for (int i = 0; i < 64; ++i) steps_[at[0]][kZigzag.places[i]] = at[1 + i];
  return at == end;
}

bool JpegScan::read_codes(const uint8_t* at, const uint8_t* end) {
  constexpr int kSlowBits = 16 - HuffmanTable::kQuickBits;
  while (end - at >= 17 && !(at[0] & 0xEE)) {
    const bool ac = at[0] >> 4;
    const uint8_t *counts = at, *bytes = at + 17;
    const int total = std::accumulate(counts + 1, bytes, 0);
    if (total > 256 || total > end - bytes) return false;
    HuffmanTable& table = tables_[ac][at[0] & 1];
    uint32_t code = 0, number = 0;
    for (int length = 1; length <= 16; ++length) {
      const uint32_t span = 1 << (16 - length);
      if (code + counts[length] * span > 0xFFFF) return false;
      table.firsts[length] = number;
      for (int i = 0; i < counts[length]; ++i, ++number, code += span) {
        if (!ac && bytes[number] > 15) return false;
        table.symbols[number] = symbol_of(ac, length, bytes[number]);
        // As one word, which the compiler can repeat with vectors.
        uint32_t word;
        std::memcpy(&word, &table.symbols[number], sizeof word);
        Symbol* const entries = table.quick + (code >> kSlowBits);
        for (uint32_t n = 0; n < span >> kSlowBits; ++n) std::memcpy(entries + n, &word, sizeof word);
      }
      table.ends[length] = code;
    }
    std::fill(table.quick + (table.ends[HuffmanTable::kQuickBits] >> kSlowBits), std::end(table.quick),
              Symbol{});
    table.defined = true;
    at = bytes + total;
  }
  return at == end;
}

bool JpegScan::read_frame(const uint8_t* at, const uint8_t* end) {
  component_count = end - at == 9 ? 1 : end - at == 15 ? 3 : 0;
  if (height || !component_count || at[0] != 8 || at[5] != component_count) return false;
  height = big_endian(at + 1);
  width = big_endian(at + 3);
  for (size_t i = 0; i < component_count; ++i) {
    const uint8_t id = at[6 + 3 * i], sampling = at[7 + 3 * i], steps = at[8 + 3 * i];
    const bool usual = sampling == 0x11 || (i == 0 && (sampling == 0x21 || sampling == 0x22));
    if (id != i + 1 || !usual || steps > 3) return false;
    components[i] = {size_t(sampling >> 4), size_t(sampling & 15), steps_[steps], nullptr, nullptr};
  }
  if (component_count == 1) components[0].across = components[0].down = 1;  // A lone one is not interleaved.
  // libjpeg upsamples very narrow images in another way, and refuses very large ones.
  return height && width > 4 && std::max(height, width) <= 65500;
}

bool JpegScan::read_scan(const uint8_t* at, const uint8_t* end) {
  if (!height || size_t(end - at) != 4 + 2 * component_count || at[0] != component_count) return false;
  if (end[-3] != 0 || end[-2] != 63 || end[-1] != 0) return false;
  for (size_t i = 0; i < component_count; ++i) {
    const uint8_t id = at[1 + 2 * i], tables = at[2 + 2 * i];
    if (id != i + 1 || tables & 0xEE) return false;
    Component& component = components[i];
    component.dc = &tables_[0][tables >> 4];
    component.ac = &tables_[1][tables & 1];
    if (!component.dc->defined || !component.ac->defined || !component.steps[0]) return false;
  }
  return true;
}

bool JpegScan::unstuff(const uint8_t* at, const uint8_t* end) {
  coded.reserve(end - at + kPadding);
  while (const auto* found = static_cast<const uint8_t*>(std::memchr(at, 0xFF, end - at))) {
    if (found + 1 == end) break;
    const bool stuffed = found[1] == 0;
    coded.insert(coded.end(), at, found + stuffed);
    if (!stuffed) {
      coded.resize(coded.size() + kPadding);
      return found[1] == kEnd;
    }
    at = found + 2;
  }
  return false;
}

}  // namespace feedline::image
