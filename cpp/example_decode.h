// Example and SequenceExample payloads to columns. It knows no schema: it reports what is stored.
#pragma once

#include <deque>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "buffer.h"
#include "example_wire.h"

namespace feedline {

// What becomes of the values of a key.
enum class Keep {
  kNothing,  // They are only checked.
  kValues,   // Each bytes value is a Span.
  kContent,  // Bytes values are joined, and their length is counted in bytes.
};

// One Feature, or (with the number of steps as its length) one FeatureList.
struct Entry {
  int64_t row, kind, length;
};

// Everything that a block of records holds under one key of the context, or of the feature lists.
struct Track {
  std::string key;
  bool is_list = false;
  Keep keep = Keep::kNothing;
  // While rows 0, 1, 2... each have one feature of the same kind and length, `entries` stays empty.
  bool uniform = true;
  bool read_across = false;  // A Pattern fills it, several records at a time.
  // If it is a kind, `values` has one of it for every row from the start, which an entry overwrites.
  int64_t prefilled = kNoKind;
  Entry last{-1, kNoKind, 0};
  Buffer values[4];  // By kind.
  Buffer entries;
  Buffer lists;

  size_t value_size(int64_t kind) const {
    return kind == kInt64 ? 8 : kind == kFloat ? 4 : keep == Keep::kContent ? 1 : sizeof(Span);
  }
  bool empty() const { return last.row < 0 && !lists.size(); }
  void clear() {
    last.row = -1;
    lists.resize(0);
  }
  // Fills `entries`, and ends `uniform`.
  void spell_out();
};

using Keys = std::vector<std::pair<std::string, Keep>>;

// What to take for stored, in the rows that lack a key which should have one value.
struct StandIn {
  size_t track;
  int64_t kind;
  std::string value;  // The bytes of an int64 or a float; or of a bytes value, and then `kReadSlack` more.
};

struct Request {
  bool feature_lists = false;  // If not, they are passed over unchecked, as an Example's unknown field is.
  Keys context_keys, list_keys;
  Keep other_keys = Keep::kValues;
  std::vector<StandIn> stand_ins;  // They are used only if all that is stored under their keys is like them.
};

struct Decoded {
  std::deque<Track> tracks;  // Those of `context_keys`, then of `list_keys`, then any others.
  // The tracks leave these payloads out, and number the others from 0.
  std::vector<std::pair<size_t, const char*>> malformed;
  bool has_feature_lists = false;
  bool has_unknown_fields = false;
  std::vector<Buffer> copies;  // Spans may point into these, and into the request.
};

struct ChecksumError : std::runtime_error {
  ChecksumError() : std::runtime_error("a record is damaged") {}
};

// Every payload lies inside `data`. If they are `framed` as in a file, a wrong frame throws ChecksumError.
Decoded decode_examples(Span data, const std::vector<Span>& payloads, const Request& request,
                        bool framed = false);

}  // namespace feedline
