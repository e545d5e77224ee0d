#include "example_columns.h"

#include <cctype>
#include <cfloat>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>

namespace feedline {
namespace {

template <typename T>
struct Items {
  const T *first, *last;

  explicit Items(const Buffer& buffer) : first(buffer.as<T>()), last(first + buffer.size() / sizeof(T)) {}
  const T* begin() const { return first; }
  const T* end() const { return last; }
  size_t size() const { return last - first; }
};

size_t size_of(char type) {
  constexpr std::string_view kTypes = "?bBhHeiIflLdSU";
  constexpr size_t kSizes[] = {1, 1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 8, sizeof(Span), sizeof(Span)};
  return kSizes[kTypes.find(type)];
}

int64_t product(const int64_t* first, const int64_t* last) {
  return std::accumulate(first, last, int64_t{1}, std::multiplies<>());
}

// Gives nothing unless every value lies in a range where the type is exact.
template <typename To>
std::optional<Buffer> from_ints(const Buffer& values) {
  const Items<int64_t> ints(values);
  Buffer converted(ints.size() * sizeof(To));
  To* out = converted.as<To>();
  constexpr int kBits = std::min(std::numeric_limits<To>::digits, 63);
  constexpr uint64_t kBias = std::is_signed_v<To> ? uint64_t{1} << kBits : 0;
  uint64_t bits = 0;
  for (const int64_t value : ints) {
    bits |= static_cast<uint64_t>(value) + kBias;
    *out++ = static_cast<To>(value);
  }
  if (bits >> kBits >> std::is_signed_v<To>) return std::nullopt;
  return converted;
}

std::optional<Buffer> convert(const Buffer& values, int64_t kind, char type) {
  if (kind == kFloat) {
    if (type != 'd') return std::nullopt;
    const Items<float> floats(values);
    Buffer converted(floats.size() * sizeof(double));
    std::copy(floats.begin(), floats.end(), converted.as<double>());
    return converted;
  }
  // clang-format off
  switch (type) {
    case '?': return from_ints<bool>(values);
    case 'b': return from_ints<int8_t>(values);
    case 'B': return from_ints<uint8_t>(values);
    case 'h': return from_ints<int16_t>(values);
    case 'H': return from_ints<uint16_t>(values);
    case 'i': return from_ints<int32_t>(values);
    case 'I': return from_ints<uint32_t>(values);
    case 'L': return from_ints<uint64_t>(values);
    case 'f': return from_ints<float>(values);
    case 'd': return from_ints<double>(values);
    default: return std::nullopt;
  }
  // clang-format on
}

// Whether a feature's bytes may be a serialized tensor or a .npy file, whose header must not pass for
// numbers.
bool may_have_headers(const Track& track, size_t width) {
  const uint8_t* content = track.values[kBytes].data();
  for (const Entry& entry : Items<Entry>(track.entries)) {
    if (entry.length >= 6 &&
        ((content[0] == 0x08 && content[2] == 0x12) || (width > 1 && !std::memcmp(content, "\x93NUMPY", 6))))
      return true;
    content += entry.length;
  }
  return false;
}

class Finisher {
 public:
  Finisher(const FieldSpec& field, Track& track, int64_t rows)
      : field_(field),
        track_(track),
        rows_(rows),
        width_(size_of(field.type)),
        unit_(product(field.shape.data(), field.shape.data() + field.shape.size())) {}

  std::optional<FinishedColumn> finish(Source source) {
    if (!choose_kind() || !(track_.is_list ? measure_lists() : measure_features()) || !take_values())
      return std::nullopt;
    FinishedColumn column{field_.type, {rows_}, missing_ ? with_defaults() : std::move(values_), {}, {}};
    if (field_.ragged) {
      column.offsets = offsets();
      column.shape = {column.offsets->as<int64_t>()[rows_]};
    }
    column.shape.insert(column.shape.end(), field_.shape.begin(), field_.shape.end());
    if (is_text(field_.type)) {
      column.text = pack_text(std::move(column.values), source, kReadSlack);
      column.values = std::move(column.text.extents);
      column.shape.push_back(2);
    }
    track_.clear();
    return column;
  }

 private:
  bool is_allowed(int64_t kind) const {
    const int64_t own = is_text(field_.type) ? kBytes : field_.type == 'f' ? kFloat : kInt64;
    return !field_.exact || kind == kNoKind || kind == own;
  }

  bool choose_kind() {
    for (const int64_t kind : {kBytes, kFloat, kInt64}) {
      if (track_.values[kind].size() && std::exchange(kind_, kind) != kNoKind) return false;
    }
    if (!is_allowed(kind_)) return false;
    if (is_text(field_.type)) return kind_ == kBytes || kind_ == kNoKind;
    if (kind_ != kBytes) return true;
    stored_per_value_ = width_;
    track_.spell_out();
    return field_.type != '?' && !may_have_headers(track_, width_);
  }

  // Both of these find how many values each row has, unless all have `unit_`.
  bool measure_features() {
    const int64_t stored_unit = unit_ * stored_per_value_;
    if (!field_.ragged && track_.uniform && track_.last.row + 1 == rows_)
      return track_.last.length == stored_unit;
    track_.spell_out();
    int64_t* counts = start_counts();
    for (const Entry& entry : Items<Entry>(track_.entries)) {
      if (!is_allowed(entry.kind)) return false;
      if (field_.ragged) {
        if (stored_unit > 1 && entry.length % stored_unit) return false;
        counts[entry.row] = stored_per_value_ > 1 ? entry.length / stored_per_value_ : entry.length;
      } else if (entry.kind == kNoKind) {
        continue;
      } else {
        if (entry.length != stored_unit) return false;
        counts[entry.row] = unit_;
      }
      --missing_;
    }
    return !missing_ || field_.default_values;
  }

  bool measure_lists() {
    if (!field_.ragged && field_.shape.empty()) return false;
    const int64_t step = field_.ragged ? unit_ : unit_ / field_.shape[0];
    for (const Entry& entry : Items<Entry>(track_.entries)) {
      if (entry.length != step * stored_per_value_) return false;
    }
    int64_t* counts = start_counts();
    for (const Entry& list : Items<Entry>(track_.lists)) {
      if (!field_.ragged && list.length != field_.shape[0]) return false;
      counts[list.row] = list.length * step;
      --missing_;
    }
    return !missing_ || field_.default_values;
  }

  int64_t* start_counts() {
    counts_.resize(rows_ * sizeof(int64_t));
    missing_ = rows_;
    std::fill_n(counts_.as<int64_t>(), rows_, kMissing);
    return counts_.as<int64_t>();
  }

  // The last step that can fail, and the first that changes the track.
  bool take_values() {
    Buffer& stored = track_.values[kind_];
    if (field_.type == kStrType) {
      const Items<Span> spans(stored);
      if (!std::all_of(spans.begin(), spans.end(), is_utf8)) return false;
    }
    if (kind_ == kNoKind || kind_ == kBytes || field_.type == (kind_ == kFloat ? 'f' : 'l')) {
      values_ = std::move(stored);
      return true;
    }
    std::optional<Buffer> converted = convert(stored, kind_, field_.type);
    if (converted) values_ = std::move(*converted);
    return converted.has_value();
  }

  Buffer with_defaults() {
    std::string filler;
    for (const std::string& value : *field_.default_values) {
      const Span span{reinterpret_cast<const uint8_t*>(value.data()), value.size() - kReadSlack};
      filler +=
          is_text(field_.type) ? std::string_view(reinterpret_cast<const char*>(&span), sizeof span) : value;
    }
    if (filler.empty()) return std::move(values_);
    Buffer filled(values_.size() + missing_ * filler.size());
    uint8_t* out = filled.data();
    const uint8_t* next = values_.data();
    for (const int64_t count : Items<int64_t>(counts_)) {
      if (count == kMissing) {
        out = std::copy(filler.begin(), filler.end(), out);
      } else {
        out = std::copy_n(next, count * width_, out);
        next += count * width_;
      }
    }
    return filled;
  }

  Buffer offsets() const {
    Buffer offsets((rows_ + 1) * sizeof(int64_t));
    const int64_t of_default = !missing_              ? 0
                               : is_text(field_.type) ? field_.default_values->size()
                                                      : field_.default_values->at(0).size() / width_;
    int64_t *out = offsets.as<int64_t>(), total = *out++ = 0;
    for (const int64_t count : Items<int64_t>(counts_)) {
      total += count == kMissing ? of_default : count;
      *out++ = unit_ > 1 ? total / unit_ : total;
    }
    return offsets;
  }

  static constexpr int64_t kMissing = -1;

  const FieldSpec& field_;
  Track& track_;
  const int64_t rows_, width_, unit_;
  int64_t kind_ = kNoKind, stored_per_value_ = 1, missing_ = 0;
  Buffer counts_, values_;
};

}  // namespace

std::optional<FinishedColumn> finish_column(const FieldSpec& field, std::deque<Track>& tracks, int64_t rows,
                                            Source source) {
  Track* chosen = &tracks.at(field.tracks.at(0));
  for (const size_t index : field.tracks) {
    Track& track = tracks.at(index);
    if (track.empty() || &track == chosen) continue;
    if (!chosen->empty()) return std::nullopt;
    chosen = &track;
  }
  return Finisher(field, *chosen, rows).finish(source);
}

std::optional<StandIn> stand_in_for(const FieldSpec& field) {
  const bool single =
      std::all_of(field.shape.begin(), field.shape.end(), [](int64_t axis) { return axis == 1; });
  if (!field.default_values || field.ragged || !single || field.tracks.size() > 1 || field.type == 'e')
    return std::nullopt;
  const std::string& value = field.default_values->at(0);
  const auto stored_as = [&](int64_t kind, auto number) {
    return StandIn{field.tracks[0], kind, std::string(reinterpret_cast<const char*>(&number), sizeof number)};
  };
  if (is_text(field.type) || field.type == 'f')
    return StandIn{field.tracks[0], field.type == 'f' ? kFloat : kBytes, value};
  if (field.type == 'd') {
    const double number = load<double>(value.data());
    if (std::abs(number) > FLT_MAX || static_cast<float>(number) != number) return std::nullopt;
    return stored_as(kFloat, static_cast<float>(number));
  }
  int64_t number = 0;
  std::memcpy(&number, value.data(), size_of(field.type));
  const int spare_bits = std::islower(field.type) ? 64 - 8 * size_of(field.type) : 0;
  if (field.type == 'L' && number < 0) return std::nullopt;
  return stored_as(kInt64, static_cast<int64_t>(static_cast<uint64_t>(number) << spare_bits) >> spare_bits);
}

std::optional<FieldSpec> field_as_stored(const std::deque<Track>& tracks, size_t index, int64_t rows) {
  const Track& track = tracks[index];
  const Entry last = track.last;
  const Items<Entry> entries(track.entries);
  if (track.is_list || last.kind == kNoKind ||
      (track.uniform ? last.row + 1 : entries.size()) != size_t(rows) ||
      std::any_of(entries.begin(), entries.end(),
                  [&](const Entry& entry) { return entry.kind != last.kind; }))
    return std::nullopt;
  FieldSpec field{last.kind == kBytes ? kBytesType : last.kind == kFloat ? 'f' : 'l', true, {}, {}, {index}};
  if (track.uniform && last.length) {
    field.ragged = false;
    field.shape = {last.length};
  }
  return field;
}

}  // namespace feedline
