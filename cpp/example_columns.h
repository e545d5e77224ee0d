// Tracks to finished columns, in the usual cases. A track that does not fit is left as it is, for the caller
// to convert or to report.
#pragma once

#include <optional>

#include "example_decode.h"
#include "text.h"

namespace feedline {

// NumPy's characters for numbers serve as the other types.
constexpr char kBytesType = 'S', kStrType = 'U';

inline bool is_text(char type) { return type == kBytesType || type == kStrType; }

struct FieldSpec {
  char type;
  bool ragged;                 // Whether one more axis, which varies, comes before `shape`.
  std::vector<int64_t> shape;  // No axis is 0.
  // The default: each value of text followed by `kReadSlack` more bytes, or else the bytes of all its
  // numbers.
  std::optional<std::vector<std::string>> default_values;
  // In `Decoded::tracks`: the context's, then the feature lists that stand in for it.
  std::vector<size_t> tracks;
  bool exact = false;  // Whether a feature must be stored as `type`, even if it is empty.
};

struct FinishedColumn {
  char type;
  std::vector<int64_t> shape;  // Of `values`. That of text ends with the 2 of an Extent.
  Buffer values;
  std::optional<Buffer> offsets;
  PackedText text;  // Its extents are in `values`.
};

// It empties the track that it takes.
std::optional<FinishedColumn> finish_column(const FieldSpec& field, std::deque<Track>& tracks, int64_t rows,
                                            Source source);

// The default of a field of one value, as it would be stored, if it can be exactly.
std::optional<StandIn> stand_in_for(const FieldSpec& field);

// The field that gives a track's values as they are stored, if every row has them and they are of one kind.
std::optional<FieldSpec> field_as_stored(const std::deque<Track>& tracks, size_t index, int64_t rows);

}  // namespace feedline
