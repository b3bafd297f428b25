// The stand-in libcuda.so.1, as one unit, so that the system's headers are read once.
#include "access.cpp"
#include "block.cpp"
#include "context.cpp"
#include "copy.cpp"
#include "memory.cpp"
#include "module.cpp"
#include "stream.cpp"
#include "warp.cpp"
