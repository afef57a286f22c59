#include "simgpu/gpu.h"

#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "replay/fake/cues.h"
#include "replay/fake/gpu_timeline.h"
#include "replay/fake/loader.h"
#include "replay/fake/phase.h"
#include "replay/fake/tracer.h"
#include "simgpu/records.h"

namespace simgpu {
namespace {

using namespace replay;

// About what an H100 shows.
constexpr Nanos kCallCost = 4'000, kLaunchLatency = 6'000, kBetweenKernels = 1'000, kWakeUp = 8'000;
constexpr std::size_t kQueueDepth = 1024;
/// Long enough for the agent's thread to start, and to meet a driver that is not ready.
constexpr Nanos kRestOfCuInit = 50 * kMillisecond;

/// CUDA spins. This sleeps while it can, so that tests can share a small machine.
void wait_until(Nanos time) {
  constexpr Nanos kOversleep = 200'000;
  if (const Nanos left = time - job_time(); left > kOversleep)
    std::this_thread::sleep_for(std::chrono::nanoseconds(left - kOversleep));
  while (job_time() < time) {
  }
}

/// CUPTI has a thread of its own for the buffers that fill up between flushes.
void deliver_full_buffers() {
  pthread_setname_np(pthread_self(), "fake-cupti");
  for (; !in_teardown(); std::this_thread::sleep_for(std::chrono::milliseconds(20)))
    tracer().deliver_full_buffers();
}

void record_resource(const Event& event) { tracer().add({.event = &event}); }

}  // namespace

Gpu::Gpu() {
  const Nanos began = job_time();
  if (const char* path = std::getenv("REPLAY_LOG")) open_log(path);
  for (Cue& cue : cues()) cue.due = began + (cue.when.ends_with('%') ? 0 : seconds(cue.when));
  load_fake_cupti();
  load_fake_driver();
  set_driver_ready_at(kNever);
  inject();
  record_resource(device_event());
  wait_until(job_time() + kRestOfCuInit);
  set_driver_ready_at(0);
  record_resource(context_event());
  record_resource(stream_event());
  // Registered after the agent's handler, and so run before it.
  std::atexit(begin_teardown);
  std::atexit([] { log("cpu in flushes " + std::to_string(tracer().cpu_in_flushes())); });
  std::thread(deliver_full_buffers).detach();
}

void Gpu::wait_for_room() {
  std::unique_lock held(lock_);
  while (!queue_.empty() && queue_.front() <= job_time()) queue_.pop_front();
  if (queue_.size() < kQueueDepth) return;
  const Nanos room_at = queue_.front();
  held.unlock();
  wait_until(room_at);
}

Gpu::Call::Call(Gpu& gpu, CUpti_runtime_api_trace_cbid id)
    : gpu_(gpu), record_{.event = &call_event(id), .start = job_time(), .correlation = ++gpu.correlation_} {}

Gpu::Call::~Call() {
  wait_until(record_.start + kCallCost);
  record_.at = record_.end = record_.complete = job_time();
  tracer().add(record_);
}

void Gpu::Call::enqueue(const Event& work, Nanos length) {
  // A graph's nodes take one place in the queue together.
  const bool first = !std::exchange(launched_, true);
  if (first) gpu_.wait_for_room();
  Played played{.event = &work, .at = record_.start, .correlation = record_.correlation};
  {
    const std::lock_guard held(gpu_.lock_);
    played.start = std::max(gpu_.free_at_ + kBetweenKernels, first ? job_time() + kLaunchLatency : 0);
    gpu_.free_at_ = played.complete = played.end = played.start + std::max<Nanos>(length, 1);
    if (first) gpu_.queue_.emplace_back();
    if (!gpu_.queue_.empty()) gpu_.queue_.back() = played.end;
    if (work.is_kernel()) add_to_gpu_timeline(played.start, played.end);
  }
  tracer().add(played);
}

void Gpu::Call::wait_for_stream() const {
  std::unique_lock held(gpu_.lock_);
  const Nanos done = gpu_.free_at_;
  held.unlock();
  wait_until(std::max(done, job_time()) + kWakeUp);
}

}  // namespace simgpu
