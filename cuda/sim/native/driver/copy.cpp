// Copies and fills. Each checks its memory when it is asked for, and again when it runs, since the memory
// may have been freed in between.
#include <cstring>

#include "memory.h"

namespace sim {
namespace {

void require_pinned(Address address, Address bytes) {
  if (!is_pinned(address, bytes)) {
    refuse(ILLEGAL_ADDRESS, "pinned memory was freed before its copy ran");
  }
}

void submit_copy(Handle stream, Address bytes, std::function<void()> run) {
  submit(stream, {std::move(run), 0, static_cast<int64_t>(bytes)});
}

void begin_pageable_copy(Handle stream) {
  forbid_in_capture("a copy with pageable memory", stream);
  counters->blocking_copies++;
}

// The source is read at once, and the device is written later, as with the driver's staging buffer.
void write_staged(Address to, Address from, Address bytes, Handle stream) {
  begin_pageable_copy(stream);
  std::string staged(static_cast<const char *>(pointer_to(from)), skipped(bytes) ? 0 : bytes);
  submit_copy(stream, bytes, [to, bytes, staged = std::move(staged)] {
    require_device_range(to, bytes);
    memcpy(pointer_to(to), staged.data(), staged.size());
  });
}

void read_device(Address to, Address from, Address bytes) {
  require_device_range(from, bytes);
  if (skipped(bytes)) {
    memset(pointer_to(to), 0, bytes);
  } else {
    memcpy(pointer_to(to), pointer_to(from), bytes);
  }
}

void read_blocking(Address to, Address from, Address bytes, Handle stream) {
  begin_pageable_copy(stream);
  submit_copy(stream, bytes, [=] { read_device(to, from, bytes); });
  finish(stream);
}

}  // namespace

SIM_EXPORT Result cuMemcpyHtoDAsync_v2(Address to, Address from, size_t bytes, Handle stream) {
  return call([&] {
    require_device_range(to, bytes);
    if (!is_pinned(from, bytes)) {
      return write_staged(to, from, bytes, stream);
    }
    submit_copy(stream, bytes, [=] {
      require_device_range(to, bytes);
      require_pinned(from, bytes);
      memcpy(pointer_to(to), pointer_to(from), skipped(bytes) ? 0 : bytes);
    });
  });
}

SIM_EXPORT Result cuMemcpyDtoHAsync_v2(Address to, Address from, size_t bytes, Handle stream) {
  return call([&] {
    require_device_range(from, bytes);
    if (!is_pinned(to, bytes)) {
      return read_blocking(to, from, bytes, stream);
    }
    submit_copy(stream, bytes, [=] {
      require_pinned(to, bytes);
      read_device(to, from, bytes);
    });
  });
}

SIM_EXPORT Result cuMemcpyHtoD_v2(Address to, Address from, size_t bytes) {
  return call([&] {
    require_device_range(to, bytes);
    write_staged(to, from, bytes, kDefaultStream);
  });
}

SIM_EXPORT Result cuMemcpyDtoH_v2(Address to, Address from, size_t bytes) {
  return call([&] {
    require_device_range(from, bytes);
    read_blocking(to, from, bytes, kDefaultStream);
  });
}

SIM_EXPORT Result cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Handle stream) {
  return call([&] {
    const auto check = [=] {
      require_device_range(to, bytes);
      require_device_range(from, bytes);
    };
    check();
    if (to < from + bytes && from < to + bytes) {
      refuse(INVALID_VALUE, "the source and destination of a copy overlap");
    }
    submit_copy(stream, bytes, [=] {
      check();
      memcpy(pointer_to(to), pointer_to(from), skipped(bytes) ? 0 : bytes);
    });
  });
}

SIM_EXPORT Result cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Handle stream) {
  return call([&] {
    require_device_range(to, bytes);
    submit(stream, {[=] {
             require_device_range(to, bytes);
             memset(pointer_to(to), value, skipped(bytes) ? 0 : bytes);
           }});
  });
}

SIM_EXPORT Result cuMemsetD8_v2(Address to, unsigned char value, size_t bytes) {
  return cuMemsetD8Async(to, value, bytes, kDefaultStream);
}

}  // namespace sim
