// The protobuf wire format, as far as Example and SequenceExample use it.
#pragma once

#include <string_view>

#include "varint.h"

namespace feedline {

// The field of a Feature that is set.
enum Kind : int64_t { kNoKind, kBytes, kFloat, kInt64 };

enum WireType : uint32_t { kVarint, kFixed64, kDelimited, kGroupStart, kGroupEnd, kFixed32 };

constexpr uint32_t tag_of(uint32_t field, WireType type = kDelimited) { return field << 3 | type; }

struct Span {
  const uint8_t* data;
  size_t size;

  std::string_view text() const { return {reinterpret_cast<const char*>(data), size}; }
};

// Thrown for what protobuf would refuse.
struct Malformed {
  const char* problem;
};

// Walks the fields of one message. `kReadSlack` bytes after the message must be readable.
class Fields {
 public:
  explicit Fields(Span message) : at_(message.data), end_(message.data + message.size) {}

  uint32_t tag = 0;
  Span content{};  // Without its size, if it is delimited.

  Span rest() const { return {at_, static_cast<size_t>(end_ - at_)}; }

  bool next() {
    if (at_ == end_) return false;
    read(0);
    if ((tag & 7) == kGroupEnd) throw Malformed{"a group ends that never began"};
    return true;
  }

 private:
  static constexpr int kDeepestGroup = 100;

  uint64_t varint(size_t longest) {
    uint64_t value = *at_;
    const size_t length = value < 0x80 ? 1 : decode_varint(at_, value);
    if (!length || length > longest) {
      take(longest);  // Bytes past the end must not decide which problem is named.
      throw Malformed{"a varint is too long"};
    }
    take(length);
    return value;
  }

  Span take(size_t size) {
    if (size > static_cast<size_t>(end_ - at_)) throw Malformed{"a field runs past the end of its message"};
    at_ += size;
    return {at_ - size, size};
  }

  __attribute__((always_inline)) void read(int depth) {
    const uint64_t found = varint(5);
    if (found < 8 || found > UINT32_MAX) throw Malformed{"a field has an impossible number"};
    tag = static_cast<uint32_t>(found);
    if ((tag & 7) == kDelimited) {
      content = take(varint(5));
    } else {
      read_undelimited(depth);
    }
  }

  __attribute__((noinline)) void read_undelimited(int depth) {
    const uint8_t* start = at_;
    const uint32_t own = tag;
    switch (tag & 7) {
      case kVarint:
        varint(kLongestVarint);
        break;
      case kFixed64:
        take(8);
        break;
      case kFixed32:
        take(4);
        break;
      case kGroupStart:
        if (depth == kDeepestGroup) throw Malformed{"groups are nested too deeply"};
        do read(depth + 1);
        while ((tag & 7) != kGroupEnd);
        if (tag != tag_of(own >> 3, kGroupEnd)) throw Malformed{"a group ends that never began"};
        break;
      case kGroupEnd:
        break;
      default:
        throw Malformed{"a field has an unknown wire type"};
    }
    tag = own;
    content = {start, static_cast<size_t>(at_ - start)};
  }

  const uint8_t* at_;
  const uint8_t* end_;
};

}  // namespace feedline
