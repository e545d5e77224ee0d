#include "example_decode.h"

#include <algorithm>
#include <stdexcept>

namespace feedline {

void Track::spell_out() {
  for (int64_t row = 0; uniform && row <= last.row; ++row) entries.push(Entry{row, last.kind, last.length});
  uniform = false;
}

namespace {

void check_key(Span key) {
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < key.size;) {
    const uint32_t lead = key.data[at++];
    if (lead < 0x80) continue;
    const size_t length = __builtin_clz(~(lead << 24));
    bool valid = length >= 2 && length <= 4 && length - 1 <= key.size - at;
    uint32_t point = lead & (0x7f >> length);
    for (size_t i = 1; valid && i < length; ++i) {
      valid = (key.data[at] & 0xc0) == 0x80;
      point = point << 6 | (key.data[at++] & 0x3f);
    }
    if (!valid || point < kLeast[length] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) {
      throw Malformed{"a key is not UTF-8"};
    }
  }
}

// Finds the track of a key, in whatever order keys come. A key of up to 8 bytes is compared as one word.
class TrackTable {
 public:
  TrackTable(std::deque<Track>& tracks, const Request& request, bool is_list)
      : tracks_(tracks), other_keys_(request.other_keys), is_list_(is_list) {
    for (const auto& [key, keep] : is_list ? request.list_keys : request.context_keys) {
      const std::string padded = key + std::string(kReadSlack, '\0');
      find({reinterpret_cast<const uint8_t*>(padded.data()), key.size()}).keep = keep;
    }
  }

  __attribute__((always_inline)) Track& find(Span key) {
    const uint64_t digest = digest_of(key);
    for (size_t at = home(digest);; at = (at + 1) & (slots_.size() - 1)) {
      Track* track = slots_[at].track;
      if (!track) return add(key, digest);
      if (slots_[at].digest == digest && track->key.size() == key.size &&
          (key.size <= 8 || track->key == key.text())) {
        return *track;
      }
    }
  }

 private:
  static constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;

  struct Slot {
    uint64_t digest;
    Track* track;
  };

  static uint64_t digest_of(Span key) {
    if (key.size < 8) return load<uint64_t>(key.data) & ((uint64_t{1} << 8 * key.size) - 1);
    uint64_t digest = 0;
    for (size_t at = 0; at + 8 < key.size; at += 8) {
      digest = (digest ^ load<uint64_t>(key.data + at)) * kOdd;
      digest ^= digest >> 32;
    }
    return digest ^ load<uint64_t>(key.data + key.size - 8);
  }

  size_t home(uint64_t digest) const { return digest * multiplier_ >> (64 - bits_); }

  // Returns whether the slot got its home.
  bool place(Slot slot) {
    size_t at = home(slot.digest);
    while (slots_[at].track) at = (at + 1) & (slots_.size() - 1);
    slots_[at] = slot;
    return at == home(slot.digest);
  }

  bool place_again() {
    bool all_home = true;
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size_t{1} << bits_))) {
      if (slot.track) all_home &= place(slot);
    }
    return all_home;
  }

  __attribute__((noinline)) Track& add(Span key, uint64_t digest) {
    check_key(key);
    bool all_home = true;
    if (++count_ * 8 > slots_.size()) {
      ++bits_;
      all_home = place_again();
    }
    Track& track = tracks_.emplace_back();
    track.key = key.text();
    track.is_list = is_list_;
    track.uniform = !is_list_;
    track.keep = other_keys_;
    all_home &= place({digest, &track});
    // Every collision is a mispredicted branch in each record, so a few other hashes are worth trying.
    for (; !all_home && retries_; --retries_) {
      multiplier_ *= kOdd;
      all_home = place_again();
    }
    return track;
  }

  std::deque<Track>& tracks_;
  const Keep other_keys_;
  const bool is_list_;
  int bits_ = 6, retries_ = 16;
  uint64_t multiplier_ = kOdd;
  size_t count_ = 0;
  std::vector<Slot> slots_ = std::vector<Slot>(size_t{1} << bits_);
};

class Parser {
 public:
  Parser(Decoded& result, const Request& request, size_t rows_like_first)
      : result_(result),
        feature_lists_(request.feature_lists),
        rows_like_first_(rows_like_first),
        context_(result.tracks, request, false),
        lists_(result.tracks, request, true) {}

  void parse(Span payload) {
    ++row_;
    for (Fields fields(payload); fields.next();) {
      if (fields.tag == tag_of(1)) {
        parse_map(fields.content, false);
      } else if (fields.tag == tag_of(2)) {
        result_.has_feature_lists |= fields.content.size > 0;
        if (feature_lists_) parse_map(fields.content, true);
      } else {
        result_.has_unknown_fields = true;
      }
    }
  }

 private:
  void parse_map(Span map, bool is_list) {
    const uint8_t *at = map.data, *end = at + map.size;
    while (at != end) {
      if (const size_t size = is_list ? 0 : parse_short_entry(at, end - at)) {
        at += size;
        continue;
      }
      Fields fields({at, static_cast<size_t>(end - at)});
      fields.next();
      at = fields.content.data + fields.content.size;
      if (fields.tag == tag_of(1)) {
        parse_entry(fields.content, is_list);
      } else {
        result_.has_unknown_fields = true;
      }
    }
  }

  // A shortcut for what fills wide tables: an entry in the usual layout, whose five sizes take a byte each.
  // Returns the bytes that it took, or 0 for any other entry.
  __attribute__((always_inline)) size_t parse_short_entry(const uint8_t* at, size_t available) {
    const size_t size = at[1], key_size = at[3];
    if ((load<uint32_t>(at) & 0x00ff80ff) != 0x000a000a || size + 2 > available || key_size + 8 > size)
      return 0;
    const uint8_t* feature = at + 4 + key_size;
    const Span values{feature + 6, size - key_size - 8};
    const int64_t kind = feature[2] >> 3;
    const uint64_t expected = 0x000a02020412 + values.size * 0x010001000100;
    if ((load<uint64_t>(feature) & 0xffffffe7ffff) != expected || kind == kNoKind) return 0;
    Track& track = context_.find({at + 4, key_size});
    if (track.last.row == row_) drop_feature(track);
    add_feature(track, kind, add_values(track, kind, values));
    return size + 2;
  }

  void parse_entry(Span entry, bool is_list) {
    Span key{entry.data, 0};
    bool has_key = false, known = true;
    for (Fields fields(entry); fields.next();) {
      if (fields.tag == tag_of(1)) {
        if (std::exchange(has_key, true)) check_key(key);
        key = fields.content;
      } else if (fields.tag != tag_of(2)) {
        known = false;
      }
    }
    if (!known) {  // Protobuf sets such an entry aside whole.
      check_key(key);
      result_.has_unknown_fields = true;
    }
    Track& track = !known ? discarded_ : (is_list ? lists_ : context_).find(key);
    is_list ? parse_list(entry, track) : parse_feature(entry, track);
  }

  // A message that appears twice in its parent is merged, so both of these loop over the entry's values.
  void parse_feature(Span entry, Track& track) {
    if (track.last.row == row_) drop_feature(track);
    Entry feature{row_, kNoKind, 0};
    for (Fields fields(entry); fields.next();) {
      if (fields.tag == tag_of(2)) merge_feature(fields.content, track, feature);
    }
    add_feature(track, feature.kind, feature.length);
  }

  void parse_list(Span entry, Track& track) {
    if (track.lists.size() && last_of(track.lists).row == row_) {
      for (int64_t steps = pop(track.lists).length; steps; --steps) drop_feature(track);
    }
    int64_t count = 0;
    for (Fields fields(entry); fields.next();) {
      if (fields.tag != tag_of(2)) continue;
      for (Fields steps(fields.content); steps.next();) {
        if (steps.tag != tag_of(1)) continue;
        Entry step{row_, kNoKind, 0};
        merge_feature(steps.content, track, step);
        add_feature(track, step.kind, step.length);
        ++count;
      }
    }
    if (track.keep != Keep::kNothing) track.lists.push(Entry{row_, kNoKind, count});
  }

  void merge_feature(Span message, Track& track, Entry& feature) {
    for (Fields kinds(message); kinds.next();) {
      const int64_t kind = kinds.tag >> 3;
      if ((kinds.tag & 7) != kDelimited || kind > kInt64) continue;
      if (kind != feature.kind) {
        drop_values(track, feature);
        feature = {row_, kind, 0};
      }
      // One unpacked number has the same bytes as a packed run of one.
      const uint32_t unpacked = tag_of(1, kind == kInt64 ? kVarint : kind == kFloat ? kFixed32 : kDelimited);
      for (Fields runs(kinds.content); runs.next();) {
        if (runs.tag == tag_of(1) || runs.tag == unpacked)
          feature.length += add_values(track, kind, runs.content);
      }
    }
  }

  // Appends one bytes value or one packed run, and returns the length that it adds.
  __attribute__((always_inline)) size_t add_values(Track& track, int64_t kind, Span run) {
    constexpr Malformed kBadInts{"an int64 list holds a broken varint"};
    if (kind == kFloat && run.size % 4) throw Malformed{"a float list ends inside a value"};
    if (track.keep == Keep::kNothing) {
      if (kind == kInt64 && !valid_varints(run.data, run.size)) throw kBadInts;
      return 0;
    }
    Buffer& values = track.values[kind];
    // A wide table writes to more places at once than the CPU follows by itself.
    __builtin_prefetch(
        reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(values.data()) + values.size() + 128), 1);
    if (kind == kInt64) {
      auto* out = reinterpret_cast<uint64_t*>(values.room(8 * (run.size + kWriteSlack)));
      size_t count = 1;
      if (!run.size || decode_varint(run.data, *out) != run.size) {
        const uint64_t* end = decode_varints(run.data, run.size, out);
        if (!end) throw kBadInts;
        count = end - out;
      }
      values.resize(values.size() + 8 * count);
      return count;
    }
    if (kind == kBytes && track.keep == Keep::kValues) {
      values.push(run);
      return 1;
    }
    if (run.size <= 16) {  // A fixed size makes it one instruction.
      std::memcpy(values.room(16), run.data, 16);
    } else {
      std::memcpy(values.room(run.size), run.data, run.size);
    }
    values.resize(values.size() + run.size);
    return kind == kFloat ? run.size / 4 : run.size;
  }

  __attribute__((always_inline)) void add_feature(Track& track, int64_t kind, int64_t length) {
    Entry& last = track.last;
    if (track.uniform && last.row + 1 == row_ && last.kind == kind && last.length == length && row_) {
      last.row = row_;
    } else if (track.keep != Keep::kNothing) {
      add_unusual_feature(track, {row_, kind, length});
    }
  }

  __attribute__((noinline)) void add_unusual_feature(Track& track, Entry feature) {
    if (track.uniform && row_ == 0) {
      // Room for the whole block, so that the values are written once. Varints ask for more than they use.
      const size_t rows =
          feature.kind == kInt64 && rows_like_first_ ? rows_like_first_ + 4 : rows_like_first_;
      const size_t size = feature.length * track.value_size(feature.kind);
      if (size && rows) track.values[feature.kind].room(rows * size + 128);
    } else {
      track.spell_out();
      track.entries.push(feature);
    }
    track.last = feature;
  }

  static Entry& last_of(Buffer& entries) { return entries.as<Entry>()[entries.size() / sizeof(Entry) - 1]; }

  static Entry pop(Buffer& entries) {
    const Entry entry = last_of(entries);
    entries.resize(entries.size() - sizeof(Entry));
    return entry;
  }

  static void drop_values(Track& track, Entry feature) {
    Buffer& values = track.values[feature.kind];
    values.resize(values.size() - feature.length * track.value_size(feature.kind));
  }

  // Of a key that comes twice, the last counts.
  __attribute__((noinline)) static void drop_feature(Track& track) {
    track.spell_out();
    drop_values(track, pop(track.entries));
  }

  Decoded& result_;
  const bool feature_lists_;
  const size_t rows_like_first_;
  TrackTable context_, lists_;
  Track discarded_;
  int64_t row_ = -1;
};

Decoded decode_once(Span data, const std::vector<Span>& payloads, const Request& request) {
  Decoded result;
  if (payloads.empty()) return result;
  size_t total = 0;
  for (const Span& payload : payloads) total += payload.size;
  // A first record that is far larger than the rest says little about them.
  Parser parser(result, request, std::min(payloads.size() - 1, 3 * total / (payloads[0].size + 1)));
  for (size_t index = 0; index < payloads.size(); ++index) {
    Span payload = payloads[index];
    if (static_cast<size_t>(data.data + data.size - payload.data) < payload.size + kReadSlack) {
      Buffer& copy = result.copies.emplace_back(payload.size + kReadSlack);
      std::fill_n(std::copy_n(payload.data, payload.size, copy.data()), kReadSlack, 0);
      payload.data = copy.data();
    }
    try {
      parser.parse(payload);
    } catch (const Malformed& malformed) {
      result.malformed.emplace_back(index, malformed.problem);
    }
  }
  return result;
}

}  // namespace

Decoded decode_examples(Span data, const std::vector<Span>& payloads, const Request& request) {
  Decoded first = decode_once(data, payloads, request);
  if (first.malformed.empty()) return first;
  // Damage is rare, so starting again without it is simpler than undoing half a record.
  std::vector<Span> sound;
  auto malformed = first.malformed.begin();
  for (size_t index = 0; index < payloads.size(); ++index) {
    if (malformed != first.malformed.end() && malformed->first == index) {
      ++malformed;
    } else {
      sound.push_back(payloads[index]);
    }
  }
  Decoded second = decode_once(data, sound, request);
  if (!second.malformed.empty())
    throw std::runtime_error("the records changed while they were being decoded");
  second.malformed = std::move(first.malformed);
  return second;
}

}  // namespace feedline
