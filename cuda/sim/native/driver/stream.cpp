// Streams, events and graphs. Work runs only when something waits for it, and then only as much as must.
#include <pthread.h>

#include <chrono>
#include <deque>
#include <memory>
#include <optional>

#include "memory.h"

namespace sim {
namespace {

// Past this the oldest work runs, as a real launch blocks when the hardware's queue is full.
constexpr size_t kQueueDepth = 1024;

// A queue outlives its stream for as long as it has work.
struct Queue {
  const Context *owner;
  std::deque<std::function<void()>> pending = {};
  uint64_t done = 0;

  uint64_t end() const { return done + pending.size(); }

  void run_until(uint64_t position) {
    while (done < position) {
      const auto run = std::move(pending.front());
      pending.pop_front();
      done++;
      run();
    }
  }
};

using Graph = std::shared_ptr<std::vector<Work>>;

struct Capture {
  enum Mode { kGlobal, kThreadLocal, kRelaxed } mode;
  pthread_t thread;
  Graph graph;
  std::string spoiled_by;
};

struct Stream {
  std::shared_ptr<Queue> queue;
  std::optional<Capture> capture;
};

using Clock = std::chrono::steady_clock;

struct Event {
  std::shared_ptr<Queue> queue;  // null until it is recorded
  uint64_t position = 0;
  std::shared_ptr<Clock::time_point> time;
};

Table<Stream> streams("stream");
Table<Event> events("event");
Table<Graph> graphs("graph"), executable_graphs("executable graph");
std::map<const Context *, Stream> default_streams;
std::vector<std::shared_ptr<Queue>> queues;

template <class Predicate>
void forget_queues(Predicate unwanted) {
  for (auto queue = queues.begin(); queue != queues.end();) {
    queue = unwanted(*queue) ? queues.erase(queue) : std::next(queue);
  }
}

Stream new_stream() {
  forget_queues([](const auto &queue) { return queue.use_count() == 1 && queue->pending.empty(); });
  queues.push_back(std::make_shared<Queue>(Queue{&current()}));
  return {queues.back(), {}};
}

Stream &stream_of(Handle handle) {
  if (handle != kDefaultStream) {
    return streams[handle];
  }
  Stream &stream = default_streams[&current()];
  if (!stream.queue) {
    stream = new_stream();
  }
  return stream;
}

// A fault in the work poisons the context.
void advance(Queue &queue, uint64_t position) {
  Context &context = current();
  if (queue.done >= position) {
    return;
  }
  const DeviceAccess access(context);
  try {
    queue.run_until(position);
  } catch (const Failure &failure) {
    context.fault = failure;
    throw;
  }
}

[[noreturn]] void spoil(Capture &capture, const char *what) {
  capture.spoiled_by = what;
  refuse(STREAM_CAPTURE_UNSUPPORTED, "%s is not allowed while a stream is being captured", what);
}

// The driver can capture events and nested graphs, but a graph here is one chain of work.
Stream &uncaptured(Handle handle, const char *what) {
  Stream &stream = stream_of(handle);
  if (stream.capture) {
    spoil(*stream.capture, what);
  }
  return stream;
}

}  // namespace

bool submit(Handle handle, Work work) {
  Stream &stream = stream_of(handle);
  if (stream.capture) {
    stream.capture->graph->push_back(std::move(work));
    return false;
  }
  counters->kernels += work.kernels;
  counters->copied_bytes += work.copied_bytes;
  Queue &queue = *stream.queue;
  queue.pending.push_back(std::move(work.run));
  if (queue.pending.size() > kQueueDepth) {
    advance(queue, queue.done + kQueueDepth / 2);
  }
  return true;
}

void finish(Handle handle) {
  Queue &queue = *stream_of(handle).queue;
  advance(queue, queue.end());
}

void forbid_in_capture(const char *what, Handle stream) {
  for (auto &[handle, entry] : streams.entries) {
    auto &capture = entry.value.capture;
    if (capture &&
        (handle == stream || capture->mode == Capture::kGlobal ||
         (capture->mode == Capture::kThreadLocal && pthread_equal(capture->thread, pthread_self())))) {
      spoil(*capture, what);
    }
  }
}

void drop_streams(const Context &context) {
  streams.remove_all(context);
  events.remove_all(context);
  graphs.remove_all(context);
  executable_graphs.remove_all(context);
  default_streams.erase(&context);
  forget_queues([&](const auto &queue) { return queue->owner == &context; });
}

SIM_EXPORT Result cuCtxSynchronize() {
  return call([&] {
    const Context &context = current();
    for (auto &[handle, entry] : streams.entries) {
      if (entry.owner == &context) {
        uncaptured(handle, "waiting for the context");
      }
    }
    counters->waits++;
    shuffle(queues.data(), queues.size());
    for (const auto &queue : queues) {
      if (queue->owner == &context) {
        advance(*queue, queue->end());
      }
    }
  });
}

SIM_EXPORT Result cuStreamCreate(Handle *stream, unsigned flags) {
  return call([&] {
    constexpr unsigned kNonBlocking = 1;
    if (flags != kNonBlocking) {
      refuse(NOT_SUPPORTED, "the simulator has only non-blocking streams");
    }
    *stream = streams.add(new_stream());
  });
}

SIM_EXPORT Result cuStreamDestroy_v2(Handle stream) {
  return call([&] { streams.remove(stream); });
}

SIM_EXPORT Result cuStreamSynchronize(Handle stream) {
  return call([&] {
    forbid_in_capture("waiting for a stream", stream);
    counters->waits++;
    finish(stream);
  });
}

SIM_EXPORT Result cuStreamWaitEvent(Handle stream, Handle handle, unsigned) {
  return call([&] {
    uncaptured(stream, "in the simulator, waiting for an event");
    if (const Event event = events[handle]; event.queue) {
      submit(stream, {[event] { event.queue->run_until(event.position); }});
    }
  });
}

SIM_EXPORT Result cuEventCreate(Handle *event, unsigned) {
  return call([&] { *event = events.add({}); });
}

SIM_EXPORT Result cuEventDestroy_v2(Handle event) {
  return call([&] { events.remove(event); });
}

SIM_EXPORT Result cuEventRecord(Handle handle, Handle stream) {
  return call([&] {
    Event &event = events[handle];
    const auto queue = uncaptured(stream, "in the simulator, recording an event").queue;
    const auto time = std::make_shared<Clock::time_point>();
    submit(stream, {[time] { *time = Clock::now(); }});
    event = {queue, queue->end(), time};
  });
}

SIM_EXPORT Result cuEventSynchronize(Handle handle) {
  return call([&] {
    forbid_in_capture("waiting for an event");
    counters->waits++;
    if (const Event &event = events[handle]; event.queue) {
      advance(*event.queue, event.position);
    }
  });
}

// The time is the host's, and says nothing of a GPU.
SIM_EXPORT Result cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
  return call([&] {
    for (const Event &event : {events[start], events[end]}) {
      if (!event.queue) {
        refuse(INVALID_HANDLE, "the event was never recorded");
      }
      if (event.queue->done < event.position) {
        refuse(NOT_READY, "the event has not happened yet");
      }
    }
    *milliseconds = std::chrono::duration<float, std::milli>(*events[end].time - *events[start].time).count();
  });
}

SIM_EXPORT Result cuStreamBeginCapture_v2(Handle handle, Capture::Mode mode) {
  return call([&] {
    Stream &stream = streams[handle];
    if (stream.capture) {
      refuse(ILLEGAL_STATE, "the stream is already being captured");
    }
    stream.capture = Capture{mode, pthread_self(), std::make_shared<std::vector<Work>>(), {}};
  });
}

SIM_EXPORT Result cuStreamEndCapture(Handle handle, Handle *graph) {
  return call([&] {
    const auto capture = std::exchange(streams[handle].capture, std::nullopt);
    *graph = 0;
    if (!capture) {
      refuse(ILLEGAL_STATE, "the stream is not being captured");
    }
    if (!capture->spoiled_by.empty()) {
      refuse(STREAM_CAPTURE_INVALIDATED, "the capture was spoiled by %s", capture->spoiled_by.c_str());
    }
    *graph = graphs.add(capture->graph);
  });
}

SIM_EXPORT Result cuGraphDestroy(Handle graph) {
  return call([&] { graphs.remove(graph); });
}

SIM_EXPORT Result cuGraphInstantiateWithFlags(Handle *executable, Handle graph, unsigned long long) {
  return call([&] { *executable = executable_graphs.add(graphs[graph]); });
}

SIM_EXPORT Result cuGraphExecDestroy(Handle executable) {
  return call([&] { executable_graphs.remove(executable); });
}

SIM_EXPORT Result cuGraphLaunch(Handle executable, Handle stream) {
  return call([&] {
    uncaptured(stream, "launching a graph");
    const Graph graph = executable_graphs[executable];
    Work replay{[graph] {
      for (const Work &work : *graph) {
        work.run();
      }
    }};
    for (const Work &work : *graph) {
      replay.kernels += work.kernels;
      replay.copied_bytes += work.copied_bytes;
    }
    submit(stream, std::move(replay));
    counters->graph_launches++;
  });
}

}  // namespace sim
