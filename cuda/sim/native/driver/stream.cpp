// Streams, events and graphs. Work runs only when something waits for it, and then only as much as must.
#include <pthread.h>

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <thread>

#include "memory.h"

namespace sim {

// A queue outlives its stream for as long as it has work.
struct Queue {
  const Context *owner;
  std::deque<std::function<bool()>> pending = {};  // each says whether it has ended
  uint64_t done = 0;

  uint64_t end() const { return done + pending.size(); }

  // Returns false if it has to stop for another rank.
  bool run_until(uint64_t position) {
    for (; done < position; done++, pending.pop_front()) {
      if (!pending.front()()) {
        return false;
      }
    }
    return true;
  }
};

namespace {

// Past this the oldest work runs, as a real launch blocks when the hardware's queue is full.
constexpr size_t kQueueDepth = 1024;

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

// Its queue is null until it is recorded.
struct Event : Mark {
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
bool try_to_reach(const Mark &mark) {
  Context &context = current();
  if (mark.queue->done >= mark.position) {
    return true;
  }
  const DeviceAccess access(context);
  try {
    return reach(mark);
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

void enqueue(const std::shared_ptr<Queue> &queue, std::function<bool()> attempt) {
  queue->pending.push_back(std::move(attempt));
  if (queue->pending.size() > kQueueDepth) {
    advance({queue, queue->done + kQueueDepth / 2});
  }
}

}  // namespace

bool reach(const Mark &mark) {
  return mark.queue->run_until(mark.position);
}

void advance(Mark mark) {
  using std::chrono::microseconds;
  for (microseconds pause(50); !try_to_reach(mark); pause = std::min(2 * pause, microseconds(5000))) {
    driver_lock.unlock();
    std::this_thread::sleep_for(pause);
    driver_lock.lock();
  }
}

// It does not wait for room in the queue, since no call of a non-blocking communicator may wait for a peer.
Mark submit_collective(Handle stream, std::function<bool()> attempt) {
  const auto queue = uncaptured(stream, "in the simulator, a collective").queue;
  queue->pending.push_back(std::move(attempt));
  return {queue, queue->end()};
}

bool submit(Handle handle, Work work) {
  Stream &stream = stream_of(handle);
  if (stream.capture) {
    stream.capture->graph->push_back(std::move(work));
    return false;
  }
  counters->kernels += work.kernels;
  counters->copied_bytes += work.copied_bytes;
  enqueue(stream.queue, [run = std::move(work.run)] {
    run();
    return true;
  });
  return true;
}

void finish(Handle handle) {
  const auto queue = stream_of(handle).queue;
  advance({queue, queue->end()});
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
    for (const auto &queue : std::vector(queues)) {
      if (queue->owner == &context) {
        advance({queue, queue->end()});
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
    const auto queue = uncaptured(stream, "in the simulator, waiting for an event").queue;
    if (const Event event = events[handle]; event.queue) {
      enqueue(queue, [event] { return reach(event); });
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
    event = {{queue, queue->end()}, time};
  });
}

SIM_EXPORT Result cuEventSynchronize(Handle handle) {
  return call([&] {
    forbid_in_capture("waiting for an event");
    counters->waits++;
    if (const Event &event = events[handle]; event.queue) {
      advance(event);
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
