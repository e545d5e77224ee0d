// A column of values to hash or look up: text, or integers, which count as their decimal digits.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <string_view>

#include "text.h"

namespace feedline {

struct Keys {
  using Digits = std::array<char, 20>;

  size_t count;
  TextView text;
  const int64_t* integers = nullptr;  // Null for text.
  bool is_signed = true;

  // The result may lie in `digits`.
  std::string_view at(size_t i, Digits& digits) const {
    if (!integers) return text[i].text();
    char *first = digits.data(), *limit = first + digits.size();
    const char* end = is_signed ? std::to_chars(first, limit, integers[i]).ptr
                                : std::to_chars(first, limit, static_cast<uint64_t>(integers[i])).ptr;
    return {first, static_cast<size_t>(end - first)};
  }
};

}  // namespace feedline
