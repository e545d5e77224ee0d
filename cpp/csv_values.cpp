#include "csv_values.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "digits.h"

namespace feedline::csv {
namespace {

constexpr size_t kMostDigits = 19;  // So many always fit in 64 bits.
constexpr size_t kMostPlainWholeDigits = 15;
// The powers of ten that a double holds exactly.
constexpr double kExactTens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

struct Cursor {
  const char *at, *end;

  explicit Cursor(std::string_view text) : at(text.data()), end(at + text.size()) {}
  bool done() const { return at == end; }
  bool take(char wanted) {
    const bool found = !done() & (*at == wanted);
    at += found;
    return found;
  }

  // Appends the next digits to `number`, eight at a time, and gives their count.
  size_t take_digits(uint64_t& number) {
    const char* const start = at;
    for (size_t count = 8; count == 8; at += count) count = append_digits(at, end - at, number);
    return at - start;
  }
};

bool is_word(std::string_view text, std::string_view lower) {
  return std::equal(text.begin(), text.end(), lower.begin(), lower.end(),
                    [](char found, char letter) { return (found | 0x20) == letter; });
}

bool parse(std::string_view cell, const Notation& notation, bool& value) {
  value = is_word(cell, "true") || cell == "1";
  return cell.size() == 1 ? !notation.plain && (value || cell == "0") : value || is_word(cell, "false");
}

template <typename T>
std::enable_if_t<std::is_integral_v<T>, bool> parse(std::string_view cell, const Notation& notation,
                                                    T& value) {
  Cursor text(cell);
  const bool negative = std::is_signed_v<T> && text.take('-');
  const char first = *text.at;
  uint64_t number = 0;
  const size_t digits = text.take_digits(number);
  value = static_cast<T>(negative ? 0 - number : number);
  if (notation.plain) {
    if (first == '0' && cell.size() > 1) return false;
  } else if (!text.done() && !(text.take(notation.decimal) && text.take('0'))) {
    return false;  // pandas writes 1.0 in a column of integers that has gaps.
  }
  return text.done() && digits - 1 < kMostDigits &&
         number <= static_cast<uint64_t>(std::numeric_limits<T>::max()) + negative;
}

// For a number that one multiplication or division cannot round correctly.
template <typename T>
bool parse_slowly([[maybe_unused]] std::string_view number, [[maybe_unused]] char decimal,
                  [[maybe_unused]] T& value) {
#ifdef __cpp_lib_to_chars
  char text[64];
  if (number.size() > sizeof text) return false;
  const char* const end = std::replace_copy(number.begin(), number.end(), text, decimal, '.');
  const auto [stop, error] = std::from_chars(text, end, value);
  return error == std::errc() && stop == end;
#else
  return false;
#endif
}

template <typename T>
std::enable_if_t<std::is_floating_point_v<T>, bool> parse(std::string_view cell, const Notation& notation,
                                                          T& value) {
  Cursor text(cell);
  const bool negative = text.take('-');
  const char first = *text.at;
  uint64_t number = 0, exponent = 0;
  const size_t whole = text.take_digits(number);
  const bool has_point = text.take(notation.decimal);
  const size_t fraction = has_point ? text.take_digits(number) : 0;
  if (!whole && !fraction) {
    const bool infinite = is_word(cell.substr(negative), "inf");
    value = infinite ? (negative ? -1 : 1) * std::numeric_limits<T>::infinity()
                     : std::numeric_limits<T>::quiet_NaN();
    return infinite || is_word(cell, "nan");
  }
  const bool has_exponent = !text.done();
  int64_t power = -static_cast<int64_t>(fraction);
  if (has_exponent) {
    if (!text.take('e') && !text.take('E')) return false;
    const bool small = !text.take('+') && text.take('-');
    if (text.take_digits(exponent) - 1 >= 4 || !text.done()) return false;
    power += small ? 0 - exponent : exponent;
  }
  if (notation.plain && whole > 1 &&
      (first == '0' || (!has_point && (has_exponent || whole > kMostPlainWholeDigits)))) {
    return false;
  }
  if (whole + fraction > kMostDigits || number >> 53 || power < -22 || power > 22)
    return parse_slowly(cell, notation.decimal, value);
  // Both operands are exact, so the result is the nearest double.
  const double nearest = power < 0 ? number / kExactTens[-power] : number * kExactTens[power];
  uint64_t bits;
  std::memcpy(&bits, &nearest, sizeof bits);
  // Rounding again can go wrong only from the very middle of two floats.
  if (sizeof(T) == 4 && bits % (1 << 29) == 1 << 28) return parse_slowly(cell, notation.decimal, value);
  value = static_cast<T>(negative ? -nearest : nearest);
  return true;
}

std::string_view trimmed(std::string_view cell) {
  cell.remove_prefix(std::min(cell.find_first_not_of(" \t"), cell.size()));
  return cell.substr(0, cell.find_last_not_of(" \t") + 1);
}

}  // namespace

Column::Column(char type, size_t most_rows, const Notation& notation)
    : notation_(&notation), most_rows_(most_rows) {
  // clang-format off
  switch (type) {
    case '?': take<bool>(); break;
    case 'b': take<int8_t>(); break;
    case 'B': take<uint8_t>(); break;
    case 'h': take<int16_t>(); break;
    case 'H': take<uint16_t>(); break;
    case 'i': take<int32_t>(); break;
    case 'I': take<uint32_t>(); break;
    case 'l': take<int64_t>(); break;
    case 'L': take<uint64_t>(); break;
    case 'f': take<float>(); break;
    case 'd': take<double>(); break;
    case 'S': add_ = &Column::add_text; marks.resize(8 * (most_rows + 1)); *marks.as<int64_t>() = 0; break;
    default: throw std::invalid_argument("a CSV column cannot have this type");
  }
  // clang-format on
}

template <typename T>
void Column::take() {
  add_ = &Column::add_value<T>;
  values.resize(most_rows_ * (value_size_ = sizeof(T)));
}

template <typename T>
void Column::add_value(std::string_view cell, size_t row) {
  T& value = values.as<T>()[row];
  while (__builtin_expect(!parse(cell, *notation_, value), 0)) {
    const std::string_view inner = trimmed(cell);
    if (std::find(notation_->missing.begin(), notation_->missing.end(), inner) != notation_->missing.end()) {
      if (!marks.size()) {
        marks.resize(most_rows_);
        std::memset(marks.data(), 0, most_rows_);
      }
      value = 0, marks.data()[row] = 1;
      return;
    }
    if (inner.size() == cell.size()) {
      refused = true, add_ = &Column::ignore;
      return;
    }
    cell = inner;
  }
}

void Column::add_text(std::string_view cell, size_t row) {
  uint8_t* const end = values.room(cell.size() + kSlack);
  // A copy of a fixed size needs no call.
  cell.size() <= kSlack ? std::memcpy(end, cell.data(), kSlack) : std::memcpy(end, cell.data(), cell.size());
  values.resize(values.size() + cell.size());
  marks.as<int64_t>()[row + 1] = values.size();
}

void Column::finish(size_t rows) {
  if (!value_size_) return marks.resize(8 * (rows + 1));
  values.resize(rows * value_size_);
  marks.resize(std::min(marks.size(), rows));
}

}  // namespace feedline::csv
