// log(1 + x), with the same bits on every machine. Those of NumPy and the C library vary with the CPU.
#pragma once

#include <cstddef>

namespace feedline {

void log1p(const float* values, size_t count, float* out);
void log1p(const double* values, size_t count, double* out);

}  // namespace feedline
