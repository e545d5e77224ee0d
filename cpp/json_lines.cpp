#include "json_lines.h"

#include <charconv>
#include <unordered_map>
#include <vector>

#include "digits.h"

namespace feedline::json {
namespace {

// Both are well within what the full parsers take.
constexpr int kDeepest = 64;
constexpr ptrdiff_t kLongestNumber = 400;
constexpr ptrdiff_t kSafeDigits = 18;
// Each key has buffers of its own, which lines that share few keys do not pay for.
constexpr size_t kMostKeys = 4096;

// The first quote, backslash or control character, or else `end`.
const char* find_special(const char* at, const char* end) {
  using Lanes = uint8_t __attribute__((vector_size(16)));
  for (; end - at >= 16; at += 16) {
    const Lanes bytes = load<Lanes>(at);
    const auto special = (bytes == '"') | (bytes == '\\') | (bytes < ' ');
    uint64_t halves[2];
    std::memcpy(halves, &special, sizeof halves);
    if (halves[0] | halves[1])
      return at + (halves[0] ? __builtin_ctzll(halves[0]) : 64 + __builtin_ctzll(halves[1])) / 8;
  }
  while (at < end && *at != '"' && *at != '\\' && static_cast<uint8_t>(*at) >= ' ') ++at;
  return at;
}

void append(Buffer& out, const char* first, const char* last) {
  if (first == last) return;
  std::memcpy(out.room(last - first), first, last - first);
  out.resize(out.size() + (last - first));
}

void append_code_point(Buffer& out, uint32_t point) {
  const int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  out.push<uint8_t>(more ? 0xff80 >> more | point >> 6 * more : point);
  for (int left = more; left--;) out.push<uint8_t>(0x80 | (point >> 6 * left & 0x3f));
}

struct Number {
  const char* start;
  bool whole;
  uint64_t magnitude;  // Of the digits before any point, if there are at most `kSafeDigits`.
};

// Every method that fails leaves `at` anywhere in the line.
struct Cursor {
  const char *at, *end;

  char next() const { return at < end ? *at : 0; }
  bool take(char wanted) { return next() == wanted && ++at; }
  bool take(std::string_view word) {
    return std::string_view(at, end - at).substr(0, word.size()) == word && (at += word.size());
  }
  void skip_spaces() {
    while (next() == ' ' || next() == '\t') ++at;
  }
  bool take_mark(char mark) {
    if (next() != mark) skip_spaces();
    if (!take(mark)) return false;
    skip_spaces();
    return true;
  }

  // A list or an object, with `item` reading what lies between its commas.
  template <typename Item>
  bool take_items(char open, char close, Item item) {
    if (!take_mark(open)) return false;
    if (take(close)) return true;
    do {
      if (!item()) return false;
    } while (take_mark(','));
    return take(close);
  }

  bool take_digits(uint64_t& number) {
    const char *const start = at, *stop = at;
    uint64_t sum = 0;
    size_t count = 8;
    for (; count == 8 && end - stop >= 8; stop += count) count = append_digits(stop, 8, sum);
    for (; count == 8 && stop < end && static_cast<uint8_t>(*stop - '0') < 10; ++stop)
      sum = 10 * sum + (*stop - '0');
    number = sum, at = stop;
    return stop > start;
  }

  // With the three words that Python writes for floats.
  bool take_number(Number& number) {
    number = {at, false, 0};
    const bool negative = take('-');
    const char* const first = at;
    if (!take_digits(number.magnitude)) return take("Infinity") || (!negative && take("NaN"));
    if (*first == '0' && at - first > 1) return false;
    const char* const after_whole = at;
    uint64_t unused;
    if (take('.') && !take_digits(unused)) return false;
    if (take('e') || take('E')) {
      if (!take('+')) take('-');
      if (!take_digits(unused)) return false;
    }
    number.whole = at == after_whole;
    return at - first <= kLongestNumber;
  }

  bool take_hex(uint32_t& unit) {
    return end - at >= 4 && std::from_chars(at, at + 4, unit, 16).ptr == at + 4 && (at += 4);
  }

  // Appends it to `out`, if there is one. A lone surrogate can only be passed over.
  bool take_string(Buffer* out) {
    if (!take('"')) return false;
    for (;;) {
      const char* const stop = find_special(at, end);
      if (out) append(*out, at, stop);
      at = stop;
      if (take('"')) return true;
      if (!take('\\')) return false;
      uint32_t point = 0, low = 0;
      if (!take('u')) {
        const size_t which = std::string_view("n\"t\\/rbf").find(next());
        if (which == std::string_view::npos) return false;
        point = "\n\"\t\\/\r\b\f"[which], ++at;
      } else if (!take_hex(point)) {
        return false;
      } else if (out && point >> 11 == 0xd800 >> 11) {
        if (point >= 0xdc00 || !take("\\u") || !take_hex(low) || low >> 10 != 0xdc00 >> 10) return false;
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
      }
      if (out) append_code_point(*out, point);
    }
  }

  bool skip_value(int depth = 0) {
    if (depth == kDeepest) return false;
    const auto item = [&] { return skip_value(depth + 1); };
    Number unused;
    // clang-format off
    switch (next()) {
      case '"': return take_string(nullptr);
      case '[': return take_items('[', ']', item);
      case '{': return take_items('{', '}', [&] { return take_string(nullptr) && take_mark(':') && item(); });
      case 't': return take("true");
      case 'f': return take("false");
      case 'n': return take("null");
      default: return take_number(unused);
    }
    // clang-format on
  }
};

template <typename T>
bool push_parsed(Buffer& out, const char* first, const char* last) {
  T value{};
  const auto [stop, error] = std::from_chars(first, last, value);
  out.push(value);
  return error == std::errc() && stop == last;
}

bool add_int(Cursor& text, Member& member) {
  Number number;
  if (!text.take_number(number) || !number.whole) return false;
  if (text.at - number.start > kSafeDigits) return push_parsed<int64_t>(member.values, number.start, text.at);
  member.values.push<int64_t>(*number.start == '-' ? 0 - number.magnitude : number.magnitude);
  return true;
}

bool add_float([[maybe_unused]] Cursor& text, [[maybe_unused]] Member& member) {
#ifdef __cpp_lib_to_chars
  Number number;
  return text.take_number(number) && (member.declared || !number.whole) &&
         push_parsed<double>(member.values, number.start, text.at);
#else
  return false;
#endif
}

bool add_bool(Cursor& text, Member& member) {
  const bool value = text.take("true");
  member.values.push(value);
  return value || text.take("false");
}

bool add_str(Cursor& text, Member& member) {
  const size_t start = member.text.size();
  if (!text.take_string(&member.text)) return false;
  member.values.push(Extent{start, member.text.size() - start});
  return true;
}

template <bool (*add_item)(Cursor&, Member&), typename Item>
[[gnu::flatten]] bool add_items(Cursor& text, Member& member) {
  if (!member.is_list) return add_item(text, member);
  Cursor own = text;  // A copy can stay in registers.
  if (!own.take_items('[', ']', [&] { return add_item(own, member); })) return false;
  text = own;
  if (!member.offsets.size()) member.offsets.push<int64_t>(0);
  member.offsets.push<int64_t>(member.values.size() / sizeof(Item));
  return true;
}

// Of the value, or of its first item. It is still unknown after an empty list.
char type_at(Cursor text) {
  if (text.take_mark('[') && text.next() == ']') return kUnknown;
  if (text.next() == '"') return kStr;
  if (text.next() == 't' || text.next() == 'f') return kBool;
  Number number;
  return text.take_number(number) && !number.whole ? kFloat : kInt;
}

bool add_value(Cursor& text, Member& member) {
  if (!member.declared && !member.rows.size()) member.is_list = text.next() == '[';
  if (member.type == kUnknown) member.type = type_at(text);
  // clang-format off
  switch (member.type) {
    case kStr: return add_items<add_str, Extent>(text, member);
    case kBool: return add_items<add_bool, bool>(text, member);
    case kFloat: return add_items<add_float, double>(text, member);
    default: return add_items<add_int, int64_t>(text, member);
  }
  // clang-format on
}

class Reader {
 public:
  Reader(const char* data, std::deque<Member>& members, bool other_keys)
      : data_(data), members_(members), other_keys_(other_keys) {
    for (Member& member : members) by_key_.emplace(member.key, &member);
  }

  bool read_line(Span line, int64_t row) {
    Cursor text{line.text().data(), line.text().data() + line.size};
    size_t place = 0;
    if (!text.take_items('{', '}', [&] { return read_member(text, row, place++); })) return false;
    text.skip_spaces();
    return text.at == text.end;
  }

 private:
  bool read_member(Cursor& text, int64_t row, size_t place) {
    key_.resize(0);
    if (!text.take_string(&key_) || !text.take_mark(':')) return false;
    Member* const member = find({key_.as<char>(), key_.size()}, place);
    if (!member) return text.skip_value();
    if (other_keys_ && members_.size() > kMostKeys) return false;
    if (std::exchange(member->last_row, row) == row) return false;
    if (text.next() == 'n') return text.take("null");
    const char* const start = text.at;
    if (member->refused || !add_value(text, *member)) {
      member->refused = true, text.at = start;
      if (member->declared || !text.skip_value()) return false;
    }
    member->rows.push(row);
    member->sources.push(
        Extent{static_cast<uint64_t>(start - data_), static_cast<uint64_t>(text.at - start)});
    return true;
  }

  // Lines mostly have their keys in one order.
  Member* find(std::string_view key, size_t place) {
    if (place == by_place_.size()) by_place_.push_back(nullptr);
    Member*& member = by_place_[place];
    if (member && member->key == key) return member;
    if (const auto found = by_key_.find(key); found != by_key_.end()) return member = found->second;
    if (!other_keys_) return nullptr;
    member = &members_.emplace_back();
    member->key = key;
    by_key_.emplace(member->key, member);
    return member;
  }

  const char* const data_;
  std::deque<Member>& members_;
  const bool other_keys_;
  std::unordered_map<std::string_view, Member*> by_key_;
  std::vector<Member*> by_place_;
  Buffer key_;
};

}  // namespace

bool read_members(const TextView& lines, std::deque<Member>& members, bool other_keys) {
  Reader reader(lines.data.text().data(), members, other_keys);
  for (size_t row = 0; row < lines.count; ++row)
    if (!reader.read_line(lines[row], row)) return false;
  return true;
}

}  // namespace feedline::json
