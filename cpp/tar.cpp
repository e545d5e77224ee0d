#include "tar.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

namespace feedline::tar {
namespace {

using Text = std::string_view;
using Number = std::optional<uint64_t>;

// Sizes and offsets stay below this, so that no sum of them overflows.
constexpr uint64_t kLargest = uint64_t{1} << 60;
constexpr size_t kSizeAt = 124, kChecksumAt = 148, kTypeAt = 156, kMagicAt = 257, kPrefixAt = 345;
constexpr size_t kSparseGoesOnAt = 482, kSparseBlockGoesOnAt = 504;

uint64_t padded(uint64_t size) { return (size + kBlock - 1) / kBlock * kBlock; }
Text until_nul(Text field) { return field.substr(0, field.find('\0')); }
bool starts_with(Text text, Text start) { return text.substr(0, start.size()) == start; }

Number digits(Text text, unsigned base) {
  uint64_t value = 0;
  for (const char each : text) {
    const unsigned digit = each - '0';
    if (digit >= base || (value = value * base + digit) >= kLargest) return {};
  }
  return value;
}

// Octal text or, as GNU tar writes sizes from 8 GiB up, 0x80 and a big-endian number.
Number number_in(Text field) {
  if (field[0] == '\x80') {
    uint64_t value = 0;
    for (const uint8_t byte : field.substr(1)) {
      if (value >= kLargest >> 8) return {};
      value = value << 8 | byte;
    }
    return value;
  }
  field = until_nul(field);
  field.remove_prefix(std::min(field.find_first_not_of(' '), field.size()));
  return digits(field.substr(0, field.find_last_not_of(' ') + 1), 8);
}

bool is_header(Text block) {
  const Number stated = number_in(block.substr(kChecksumAt, 8));
  if (!stated || !*stated) return false;
  // The checksum's own field counts as spaces.
  uint32_t sum = 8 * ' ';
  for (size_t i = 0; i < kBlock; ++i) sum += static_cast<uint8_t>(block[i]);
  for (const uint8_t byte : block.substr(kChecksumAt, 8)) sum -= byte;
  if (*stated == sum) return true;
  // Some old programs summed signed bytes.
  const auto is_high = [](char byte) { return byte & 0x80; };
  return *stated + 256 * std::count_if(block.begin(), block.end(), is_high) == sum;
}

struct Entry {
  // What its headers take. After kNeedsMore, what they take at least.
  size_t headers = 0;
  uint64_t size = 0;
  bool is_file = false, is_sparse = false;
  // It points into the data, or into `joined`.
  Text name;
  std::string joined;

  uint64_t total() const { return headers + padded(size); }
};

// What GNU and pax headers say about the entry after them.
struct Overrides {
  std::optional<Text> long_name, path, sparse_name;
  Number size;
  bool is_sparse = false;
};

// Each record is "LENGTH KEY=VALUE\n", where LENGTH counts all of it.
bool read_pax(Text records, Overrides& overrides) {
  while (!records.empty() && records[0]) {
    const size_t space = records.find(' ');
    const Number length = digits(records.substr(0, space), 10);
    if (space == Text::npos || !length || *length < space + 3 || *length > records.size()) return false;
    const Text record = records.substr(space + 1, *length - space - 2);
    const size_t equals = record.find('=');
    if (equals == Text::npos || records[*length - 1] != '\n') return false;
    const Text key = record.substr(0, equals), value = record.substr(equals + 1);
    if (key == "path") overrides.path = value;
    if (key == "size" && !(overrides.size = digits(value, 10))) return false;
    if (key == "GNU.sparse.name") overrides.sparse_name = value;
    overrides.is_sparse |= starts_with(key, "GNU.sparse.");
    records.remove_prefix(*length);
  }
  return true;
}

void set_name(Entry& entry, Text block, const Overrides& overrides) {
  entry.name = until_nul(block.substr(0, 100));
  if (overrides.sparse_name || overrides.path || overrides.long_name) {
    entry.name = overrides.sparse_name.value_or(overrides.path.value_or(overrides.long_name.value_or("")));
  } else if (block[kPrefixAt] && block.substr(kMagicAt, 6) == Text("ustar\0", 6)) {
    // GNU tar, whose magic differs, keeps times in that field.
    entry.name = entry.joined.assign(until_nul(block.substr(kPrefixAt, 155))).append("/").append(entry.name);
  }
}

Status read_entry(Text data, Entry& entry) {
  Overrides overrides;
  entry.headers = 0;
  const auto take = [&](uint64_t size) {
    if (size > kLongestHeaders - entry.headers) return kBadHeader;
    return (entry.headers += size) > data.size() ? kNeedsMore : kGood;
  };
  for (;;) {
    if (const Status status = take(kBlock)) return status;
    const Text block = data.substr(entry.headers - kBlock, kBlock);
    if (!is_header(block))
      return entry.headers == kBlock && block.find_first_not_of('\0') == Text::npos ? kZeroBlock : kBadHeader;
    const Number size = number_in(block.substr(kSizeAt, 12));
    if (!size) return kBadHeader;
    const char type = block[kTypeAt];
    if (type == 'L' || type == 'K' || type == 'x' || type == 'X') {
      const Text content = data.substr(entry.headers, *size);
      if (const Status status = take(padded(*size))) return status;
      if (type == 'L') overrides.long_name = until_nul(content);
      if ((type == 'x' || type == 'X') && !read_pax(content, overrides)) return kBadHeader;
      continue;
    }
    for (bool goes_on = type == 'S' && block[kSparseGoesOnAt]; goes_on;) {
      if (const Status status = take(kBlock)) return status;
      goes_on = data[entry.headers - kBlock + kSparseBlockGoesOnAt];
    }
    set_name(entry, block, overrides);
    // Links, devices, folders and pipes have no content, whatever size they state.
    const bool is_old_folder = !type && !entry.name.empty() && entry.name.back() == '/';
    const bool is_bare = is_old_folder || (type >= '1' && type <= '6');
    entry.size = is_bare ? 0 : overrides.size.value_or(*size);
    entry.is_file = !is_bare && (!type || type == '0' || type == '7' || type == 'S');
    entry.is_sparse = type == 'S' || overrides.is_sparse;
    return kGood;
  }
}

// The size of the entry's key, which a dot and the suffix follow. 0 if it belongs to no sample.
size_t key_size(const Entry& entry) {
  if (!entry.is_file) return 0;
  const Text name = entry.name, top = name.substr(0, name.find('/'));
  if (top.size() >= 4 && starts_with(top, "__") && top.substr(top.size() - 2) == "__") return 0;
  const size_t base = name.rfind('/') + 1, dot = name.find('.', base);
  if (dot == Text::npos) return 0;
  if (dot > base) return dot;
  // macOS puts such a file before each real one, which would cut every sample apart.
  if (!base || starts_with(name.substr(base), "._") || name.substr(base) == ".DS_Store") return 0;
  // Any other hidden file has its folder for a key, unless that folder's own name has a dot.
  const Text folder = name.substr(0, base - 1);
  return folder.find('.', folder.rfind('/') + 1) == Text::npos ? dot : 0;
}

}  // namespace

size_t find_header(Text data) {
  for (size_t at = 0; at + kBlock <= data.size(); at += kBlock)
    if (is_header(data.substr(at, kBlock))) return at;
  return data.size();
}

Status Walker::walk(Text data, size_t limit, std::vector<int64_t>& bounds) {
  Entry entry;
  for (size_t found = 0; found < limit;) {
    const Status status = position < kLargest ? read_entry(data, entry) : kBadHeader;
    needed = status == kNeedsMore ? entry.headers : kBlock;
    if (status) return status;
    if (const Text own = entry.name.substr(0, key_size(entry)); !own.empty()) {
      if (start != stop && own != key) {
        bounds.insert(bounds.end(), {static_cast<int64_t>(start), static_cast<int64_t>(stop)});
        start = stop;
        if (++found == limit) break;
      }
      if (start == stop) start = position, key = own;
      stop = position + entry.total();
    }
    position += entry.total();
    data.remove_prefix(std::min<uint64_t>(entry.total(), data.size()));
  }
  return kGood;
}

Members list_members(Text data, const std::vector<Text>& samples) {
  Members found;
  std::unordered_map<std::string, int64_t> numbers;
  std::string suffix;
  Entry entry;
  for (size_t row = 0; row < samples.size(); ++row) {
    const size_t key_start = found.keys.size();
    Text left = samples[row];
    while (!left.empty() && read_entry(left, entry) == kGood && entry.total() <= left.size()) {
      if (const Text key = entry.name.substr(0, key_size(entry)); !key.empty()) {
        if (found.keys.size() == key_start) found.keys += key;
        if (Text(found.keys).substr(key_start) != key) break;
        suffix = entry.name.substr(key.size() + 1);
        const auto [known, is_new] = numbers.try_emplace(suffix, found.suffixes.size());
        if (is_new) found.suffixes.push_back(suffix);
        const int64_t start = left.data() - data.data() + entry.headers;
        found.table.insert(found.table.end(), {static_cast<int64_t>(row), known->second, start,
                                               static_cast<int64_t>(entry.size), entry.is_sparse});
      }
      left.remove_prefix(entry.total());
    }
    if (!left.empty() || found.keys.size() == key_start) {
      found.misplaced = row;
      break;
    }
    found.key_sizes.push_back(found.keys.size() - key_start);
  }
  return found;
}

}  // namespace feedline::tar
