// Many small reads in one system call, through Linux's io_uring. A disk also gets them all at once.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::files {

struct Read {
  int descriptor;
  int64_t offset;
  uint8_t* out;
  size_t size;
};

// Does what it can of each read, and moves that read on by as much. Whatever is left, for any reason (an
// error, or a system that lacks or forbids io_uring), is for the caller to read in the ordinary way.
void read_together(Read* reads, size_t count);

}  // namespace feedline::files
