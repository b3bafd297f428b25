// What the stand-in NVRTC gives as a cubin: this header, and then a shared library.
#pragma once

namespace sim {

struct ImageHeader {
  char magic[8] = "simbin1";
  int capability = 0;
  int exact = 0;  // whether it is for that chip alone, as sm_90a is
  unsigned long library_bytes = 0;
};

}  // namespace sim
