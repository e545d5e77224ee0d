// The choice between vector and portable code, which is made at run time.
#pragma once

namespace feedline {

// Whether this CPU has what the vector paths need (x86-64: SSE4.2, AVX2 and BMI2; Arm: CRC) and they are on.
bool use_vector_paths();

// Turns the vector paths off, or on again, for the whole process. Tests compare the two.
void force_portable(bool portable);

}  // namespace feedline
