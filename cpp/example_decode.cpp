#include "example_decode.h"

#include <algorithm>
#include <stdexcept>

#include "framing.h"
#include "scalar_entry.h"
#include "streaming.h"
#include "track_table.h"

namespace feedline {

void Track::spell_out() {
  for (int64_t row = 0; uniform && row <= last.row; ++row) entries.push(Entry{row, last.kind, last.length});
  uniform = false;
}

namespace {

// Thrown where reading records side by side cannot give what reading them in turn would.
constexpr Malformed kIrregular{"the records differ in layout"};

// The entries of an Example that has nothing but its map, or else no bytes.
Span map_of(Span payload) {
  Fields fields(payload);
  const bool alone = fields.next() && fields.tag == tag_of(1) && fields.rest().size == 0;
  return alone ? fields.content : Span{nullptr, 0};
}

// Takes a field from the front of a message, tag and size included.
Span take_field(Span& message) {
  Fields fields(message);
  fields.next();
  const Span taken{message.data, message.size - fields.rest().size};
  message = fields.rest();
  return taken;
}

// A wide table writes to more places at once than the CPU follows by itself.
void prefetch_after(const Buffer& values, size_t distance) {
  __builtin_prefetch(
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(values.data()) + values.size() + distance), 1);
}

// The order of one record's entries. Writers seldom change it within a file.
struct Pattern {
  struct Step {
    std::optional<ScalarEntry> scalar;  // Any other entry is parsed in the ordinary way.
    Track* track;
  };

  std::vector<Step> steps;
  size_t reach = 0, scalars = 0;

  bool pays() const { return scalars >= 4 && 4 * scalars >= steps.size(); }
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

  // Learns the layout that `parse_across` expects, from a record that has been parsed.
  void learn(Span payload) {
    for (Span map = map_of(payload); map.size;) {
      const Span entry = take_field(map);
      auto& [scalar, track] = pattern_.steps.emplace_back(Pattern::Step{ScalarEntry::like(entry), nullptr});
      if (!scalar) continue;
      track = &context_.find(ScalarEntry::key_of(entry));
      if (std::exchange(track->read_across, true)) throw kIrregular;
      pattern_.reach += scalar->reach();
      ++pattern_.scalars;
    }
  }

  bool has_pattern() const { return pattern_.pays(); }

  // Parses records one entry at a time across all of them. Returns false, having done nothing, if one
  // is unsuited. A step that one of them does not follow is left to the ordinary way from then on.
  bool parse_across(const Span* payloads, size_t count, const uint8_t* readable_end) {
    const uint8_t *first[ScalarEntry::kMostRecords], *second[ScalarEntry::kMostRecords];
    const uint8_t *ends[ScalarEntry::kMostRecords], **cursors = first, **next = second;
    for (size_t i = 0; i < count; ++i) {
      const size_t readable = readable_end - payloads[i].data;
      if (readable < payloads[i].size + pattern_.reach + kReadSlack) return false;
      const Span map = map_of(payloads[i]);
      if (!map.size) return false;
      cursors[i] = map.data;
      ends[i] = map.data + map.size;
    }
    const auto rest = [&](size_t i) {
      if (cursors[i] > ends[i]) throw kIrregular;
      return Span{cursors[i], static_cast<size_t>(ends[i] - cursors[i])};
    };
    others_.clear();
    for (auto& [scalar, track] : pattern_.steps) {
      if (scalar && !read_scalars(*scalar, *track, cursors, count, next)) {
        scalar.reset();
        track->read_across = false;
        --pattern_.scalars;
      }
      for (size_t i = 0; !scalar && i < count; ++i) {
        Span left = rest(i);
        others_.push_back(take_field(left));
        next[i] = left.data;
      }
      std::swap(cursors, next);
    }
    across_ = true;
    for (size_t i = 0; i < count; ++i) {
      ++row_;
      for (size_t other = i; other < others_.size(); other += count) parse_map(others_[other], false);
      if (cursors[i] != ends[i]) parse_map(rest(i), false);
    }
    across_ = false;
    return true;
  }

 private:
  bool read_scalars(const ScalarEntry& scalar, Track& track, const uint8_t** cursors, size_t count,
                    const uint8_t** next) {
    const int64_t kind = scalar.kind(), last_row = row_ + count;
    const size_t size = count * track.value_size(kind);
    Buffer& values = track.values[kind];
    if (!scalar.read(cursors, count, values.room(size), next)) return false;
    if (track.keep == Keep::kNothing) return true;
    for (size_t ahead = 0; ahead < size; ahead += 64) prefetch_after(values, size + ahead);
    values.resize(values.size() + size);
    if (!track.uniform || track.last.row != row_ || track.last.kind != kind || track.last.length != 1) {
      track.spell_out();
      for (int64_t row = row_ + 1; row <= last_row; ++row) track.entries.push(Entry{row, kind, 1});
    }
    track.last = {last_row, kind, 1};
    return true;
  }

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
    if (track.last.row >= row_) drop_feature(track);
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
    if (track.last.row >= row_) drop_feature(track);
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
    prefetch_after(values, 128);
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
  __attribute__((noinline)) void drop_feature(Track& track) {
    if (across_ && track.read_across) throw kIrregular;
    track.spell_out();
    drop_values(track, pop(track.entries));
  }

  Decoded& result_;
  const bool feature_lists_;
  const size_t rows_like_first_;
  TrackTable context_, lists_;
  Track discarded_;
  Streaming streaming_;
  Pattern pattern_;
  std::vector<Span> others_;  // By step, then by record.
  bool across_ = false;
  int64_t row_ = -1;
};

// With `across`, the first problem is thrown, as its record is not known.
Decoded decode_once(Span data, const std::vector<Span>& payloads, const Request& request, bool framed,
                    bool across) {
  Decoded result;
  if (payloads.empty()) return result;
  size_t total = 0;
  for (const Span& payload : payloads) total += payload.size;
  // A first record that is far larger than the rest says little about them.
  Parser parser(result, request, std::min(payloads.size() - 1, 3 * total / (payloads[0].size + 1)));
  // Checking a record just before it is parsed brings it into the cache once for both.
  size_t verified = framed ? 0 : payloads.size();
  const auto verify_until = [&](size_t end) {
    for (; verified < end; ++verified) {
      const Span payload = payloads[verified];
      // Shuffled records lie in no order that the CPU could foresee.
      const Span next = payloads[std::min(verified + 1, payloads.size() - 1)];
      if (next.data != payload.data + payload.size + framing::kFrameBytes) {
        for (size_t at = 0; at < std::min<size_t>(next.size, 2048); at += 64)
          __builtin_prefetch(next.data + at);
      }
      if (!framing::intact(data.data, data.size, payload.data - data.data, payload.size))
        throw ChecksumError();
    }
  };
  for (size_t index = 0; index < payloads.size(); ++index) {
    for (constexpr size_t kTile = ScalarEntry::kMostRecords;
         parser.has_pattern() && index + kTile < payloads.size(); index += kTile) {
      verify_until(index + kTile);
      if (!parser.parse_across(&payloads[index], kTile, data.data + data.size)) break;
    }
    verify_until(index + 1);
    Span payload = payloads[index];
    if (static_cast<size_t>(data.data + data.size - payload.data) < payload.size + kReadSlack) {
      Buffer& copy = result.copies.emplace_back(payload.size + kReadSlack);
      std::fill_n(std::copy_n(payload.data, payload.size, copy.data()), kReadSlack, 0);
      payload.data = copy.data();
    }
    try {
      parser.parse(payload);
      if (!index && across && payloads.size() > ScalarEntry::kMostRecords) parser.learn(payload);
    } catch (const Malformed& malformed) {
      if (across) throw;
      result.malformed.emplace_back(index, malformed.problem);
    }
  }
  return result;
}

}  // namespace

Decoded decode_examples(Span data, const std::vector<Span>& payloads, const Request& request, bool framed) {
  try {
    return decode_once(data, payloads, request, framed, true);
  } catch (const Malformed&) {
  }
  Decoded first = decode_once(data, payloads, request, framed, false);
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
  Decoded second = decode_once(data, sound, request, false, false);
  if (!second.malformed.empty())
    throw std::runtime_error("the records changed while they were being decoded");
  second.malformed = std::move(first.malformed);
  return second;
}

}  // namespace feedline
