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

// Thrown where a prefilled key holds something else than one value of its kind.
struct UnlikeStandIn {};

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

struct Run {
  int64_t kind;
  Span values;
};

// What a Feature holds, if that is just one bytes value or one packed run, with which it ends.
std::optional<Run> only_run(Span feature) {
  Fields kinds(feature);
  if (!kinds.next() || kinds.rest().size || (kinds.tag & 7) != kDelimited || kinds.tag >> 3 > kInt64)
    return std::nullopt;
  Fields runs(kinds.content);
  if (!runs.next() || runs.rest().size || runs.tag != tag_of(1)) return std::nullopt;
  return Run{kinds.tag >> 3, runs.content};
}

// A wide table writes to more places at once than the CPU follows by itself.
void prefetch_after(const Buffer& values, size_t distance) {
  prefetch(values.data(), values.size() + distance);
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
  Parser(Decoded& result, const Request& request, const std::vector<Span>& payloads)
      : result_(result),
        feature_lists_(request.feature_lists),
        payloads_(payloads),
        context_(result.tracks, request, false),
        lists_(result.tracks, request, true) {
    for (const Span& payload : payloads) {
      total_bytes_ += payload.size;
      largest_ = std::max(largest_, payload.size);
    }
  }

  void prefill(const StandIn& stand_in) {
    Track& track = result_.tracks.at(stand_in.track);
    const int64_t kind = track.prefilled = stand_in.kind, rows = payloads_.size();
    const auto* value = reinterpret_cast<const uint8_t*>(stand_in.value.data());
    Buffer& values = track.values[kind];
    // One more is kept after the end, for `restore`.
    values.resize((rows + 1) * track.value_size(kind));
    if (kind == kBytes)
      std::fill_n(values.as<Span>(), rows + 1, Span{value, stand_in.value.size() - kReadSlack});
    if (kind == kFloat) std::fill_n(values.as<uint32_t>(), rows + 1, load<uint32_t>(value));
    if (kind == kInt64) std::fill_n(values.as<uint64_t>(), rows + 1, load<uint64_t>(value));
    values.resize(rows * track.value_size(kind));
    track.last = {rows - 1, kind, 1};
  }

  // `payload` is the `original`, or a copy of it with slack.
  void parse(Span payload, const uint8_t* original) {
    ++row_;
    to_original_ = reinterpret_cast<uintptr_t>(original) - reinterpret_cast<uintptr_t>(payload.data);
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
    to_original_ = 0;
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
    if (track.prefilled) {
      // What a failed read stores must not replace the stand-ins.
      uint64_t read[ScalarEntry::kMostRecords];
      if (kind != track.prefilled || !scalar.read(cursors, count, reinterpret_cast<uint8_t*>(read), next))
        return false;
      std::memcpy(track.values[kind].data() + (row_ + 1) * track.value_size(kind), read, size);
      return true;
    }
    Buffer& values = track.values[kind];
    if (!scalar.read(cursors, count, room(track, values, size, row_ + 1), next)) return false;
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
    if (track.prefilled) {
      overwrite(track, kind, values.data, values.size);
    } else {
      set_feature(track, kind, values);
    }
    return size + 2;
  }

  __attribute__((always_inline)) void set_feature(Track& track, int64_t kind, Span values) {
    if (track.last.row >= row_) drop_feature(track);
    add_feature(track, kind, add_values(track, kind, values));
  }

  // Floats and bytes take the same branches, since a record may have its keys in any order.
  __attribute__((always_inline)) void overwrite(Track& track, int64_t kind, const uint8_t* run, size_t size) {
    if (across_ && track.read_across) throw kIrregular;
    if (kind != track.prefilled) throw UnlikeStandIn{};
    uint8_t* values = track.values[kind].data();
    if (kind == kInt64) {
      if (!size || decode_varint(run, reinterpret_cast<uint64_t*>(values)[row_]) != size)
        throw UnlikeStandIn{};
      return;
    }
    const uintptr_t is_float = kind - kBytes;
    if ((size ^ 4) & -is_float) throw UnlikeStandIn{};
    const uintptr_t own = reinterpret_cast<uintptr_t>(values) + (row_ << (4 - 2 * is_float));
    const auto unused = reinterpret_cast<uintptr_t>(&unused_), swap = (own ^ unused) & -is_float;
    prefetch(reinterpret_cast<void*>(own), 128);
    *reinterpret_cast<Span*>(own ^ swap) = {run, size};
    std::memcpy(reinterpret_cast<void*>(unused ^ swap), run, 4);
  }

  void overwrite(Track& track, Span entry) {
    std::optional<Span> feature;
    for (Fields fields(entry); fields.next();) {
      if (fields.tag == tag_of(2) && std::exchange(feature, fields.content)) throw UnlikeStandIn{};
    }
    if (feature && !feature->size) return restore(track);
    const std::optional<Run> run = feature ? only_run(*feature) : std::nullopt;
    if (!run) throw UnlikeStandIn{};
    const Span values = run->kind == kBytes ? in_original(run->values) : run->values;
    overwrite(track, run->kind, values.data, values.size);
  }

  // A feature of no kind counts as missing.
  void restore(Track& track) {
    if (across_ && track.read_across) throw kIrregular;
    const size_t size = track.value_size(track.prefilled);
    uint8_t* values = track.values[track.prefilled].data();
    std::memcpy(values + row_ * size, values + payloads_.size() * size, size);
  }

  void parse_entry(Span entry, bool is_list) {
    Span key{entry.data, 0};
    Span value{};
    size_t values = 0;
    bool has_key = false, known = true;
    for (Fields fields(entry); fields.next();) {
      if (fields.tag == tag_of(1)) {
        if (std::exchange(has_key, true)) check_key(key);
        key = fields.content;
      } else if (fields.tag == tag_of(2)) {
        value = fields.content;
        ++values;
      } else {
        known = false;
      }
    }
    if (!known) {  // Protobuf sets such an entry aside whole.
      check_key(key);
      result_.has_unknown_fields = true;
    }
    Track& track = !known ? discarded_ : (is_list ? lists_ : context_).find(key);
    if (is_list) return parse_list(entry, track);
    const std::optional<Run> run = values == 1 && !track.prefilled ? only_run(value) : std::nullopt;
    run ? set_feature(track, run->kind, run->values) : parse_feature(entry, track);
  }

  // A message that appears twice in its parent is merged, so both of these loop over the entry's values.
  void parse_feature(Span entry, Track& track) {
    if (track.prefilled) return overwrite(track, entry);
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
      for (Span rest = fields.content; rest.size;) {
        Fields steps(rest);
        steps.next();
        const Span step{rest.data, rest.size - steps.rest().size};
        rest = steps.rest();
        if (steps.tag != tag_of(1)) continue;
        if (const std::optional<Run> run = only_run(steps.content)) {
          count += add_alike_steps(track, step, *run, rest);
          continue;
        }
        Entry feature{row_, kNoKind, 0};
        merge_feature(steps.content, track, feature);
        add_step(track, feature);
        ++count;
      }
    }
    if (track.keep != Keep::kNothing) track.lists.push(Entry{row_, kNoKind, count});
  }

  // Adds a step, and takes from `rest` those after it that have the same tags and sizes. Returns how many.
  int64_t add_alike_steps(Track& track, Span step, Run run, Span& rest) {
    const size_t header = step.size - run.values.size;
    const auto same = [&](size_t at) {
      return load<uint32_t>(step.data + at) == load<uint32_t>(rest.data + at);
    };
    int64_t count = 1;
    for (; header <= 12 && rest.size >= step.size && same(0) && same(header / 2 - 2) && same(header - 4);
         ++count)
      rest = {rest.data + step.size, rest.size - step.size};
    if (run.kind == kFloat && run.values.size % 4 == 0 && track.keep != Keep::kNothing) {
      add_float_steps(track, run.values, step.size, count);
      return count;
    }
    for (int64_t i = 0; i < count; ++i) {
      for (size_t line = 0; line < std::min<size_t>(run.values.size, 2048); line += 64)
        prefetch_after(track.values[run.kind], 2048 + line);
      const Span values{run.values.data + i * step.size, run.values.size};
      add_step(track, {row_, run.kind, static_cast<int64_t>(add_values(track, run.kind, values))});
    }
    return count;
  }

  // Adds steps of one size, whose values lie `stride` bytes apart.
  void add_float_steps(Track& track, Span first, size_t stride, size_t count) {
    Buffer& values = track.values[kFloat];
    const size_t size = count * first.size;
    const Entry step{row_, kFloat, static_cast<int64_t>(first.size / 4)};
    std::fill_n(reinterpret_cast<Entry*>(room(track, track.entries, count * sizeof step, row_)), count, step);
    track.entries.resize(track.entries.size() + count * sizeof step);
    track.last = step;
    // The lines at the two ends are written in the ordinary way, so a short list gains nothing.
    const bool streams = size >= 2048 && total_bytes_ >= kSmallestStreamed;
    with_writer(room(track, values, size, row_), streams, [&](auto& writer) {
      for (size_t i = 0; i < count; ++i) writer.copy(first.data + i * stride, first.size);
    });
    values.resize(values.size() + size);
  }

  void add_step(Track& track, Entry step) {
    if (track.keep != Keep::kNothing) push(track, track.entries, track.last = step);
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
      auto* out = reinterpret_cast<uint64_t*>(room(track, values, 8 * (run.size + kWriteSlack), row_));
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
      push(track, values, in_original(run));
      return 1;
    }
    if (run.size <= 16) {  // A fixed size makes it one instruction.
      std::memcpy(room(track, values, 16, row_), run.data, 16);
    } else {
      std::memcpy(room(track, values, run.size, row_), run.data, run.size);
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
    if (!track.uniform || row_) {
      track.spell_out();
      push(track, track.entries, feature);
    }
    track.last = feature;
  }

  template <typename T>
  __attribute__((always_inline)) void push(const Track& track, Buffer& buffer, const T& value) {
    std::memcpy(room(track, buffer, sizeof value, row_), &value, sizeof value);
    buffer.resize(buffer.size() + sizeof value);
  }

  // `Buffer::room`, for a buffer of the track that holds what that many rows have.
  __attribute__((always_inline)) uint8_t* room(const Track& track, Buffer& buffer, size_t extra,
                                               size_t rows) {
    if (buffer.spare() < extra) reserve(track, buffer, extra, rows);
    return buffer.room(extra);
  }

  // Makes room for the whole block, judging by the rows so far, so that the values are written once.
  __attribute__((noinline)) void reserve(const Track& track, Buffer& buffer, size_t extra, size_t rows) {
    if (rows < (track.uniform || buffer.size() > 32 << 10 ? 2 : 8)) return;
    for (; counted_rows_ < rows; ++counted_rows_) counted_bytes_ += payloads_[counted_rows_].size;
    const double size = buffer.size(), by_bytes = size * total_bytes_ / (counted_bytes_ + 1);
    // Varints ask for more than they use. First records that are far larger than the rest say little about
    // them.
    const double expected = track.uniform ? std::min(size / rows * payloads_.size(), 3 * by_bytes) + extra / 4
                                          : 1.06 * by_bytes + std::min(by_bytes / 4, 8.0 * largest_);
    buffer.room(static_cast<size_t>(std::max(expected - size, 0.0)) + extra);
  }

  // A column of long values can stay in the read buffer if all of them lie there. Only short ones need slack.
  Span in_original(Span value) const {
    if (!to_original_ || value.size <= kShortValue) return value;
    return {reinterpret_cast<const uint8_t*>(reinterpret_cast<uintptr_t>(value.data) + to_original_),
            value.size};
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
  const std::vector<Span>& payloads_;
  size_t total_bytes_ = 0, largest_ = 0, counted_rows_ = 0, counted_bytes_ = 0;
  Span unused_;
  uintptr_t to_original_ = 0;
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
                    bool across, bool prefill = false) {
  Decoded result;
  if (payloads.empty()) return result;
  Parser parser(result, request, payloads);
  for (size_t i = 0; prefill && i < request.stand_ins.size(); ++i) parser.prefill(request.stand_ins[i]);
  // Checking a record just before it is parsed brings it into the cache once for both.
  size_t verified = framed ? 0 : payloads.size();
  const auto verify_until = [&](size_t end) {
    for (; verified < end; ++verified) {
      const Span payload = payloads[verified];
      // Shuffled records lie in no order that the CPU could foresee.
      const Span next = payloads[std::min(verified + 1, payloads.size() - 1)];
      const bool apart = next.data != payload.data + payload.size + framing::kFrameBytes;
      const uint8_t* following = apart ? next.data : nullptr;
      for (size_t at = 0; apart && at < 3 * kLine; at += kLine)
        prefetch(following, at - framing::kHeaderBytes);
      if (!framing::intact(data.data, data.size, payload.data - data.data, payload.size, following))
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
      parser.parse(payload, payloads[index].data);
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
    try {
      return decode_once(data, payloads, request, framed, true, true);
    } catch (const UnlikeStandIn&) {
      return decode_once(data, payloads, request, framed, true);
    }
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
