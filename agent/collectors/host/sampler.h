// The thread that samples the host. It shares one mailbox with the session's thread, and nothing with the
// job's.
#pragma once

#include <mutex>

#include "agent/base/wakeup.h"
#include "agent/collectors/host/launchers.h"
#include "agent/collectors/host/sampling_rate.h"
#include "trace/warning.h"

namespace stepscope::agent {

/// What the session knows of the job.
struct JobNews {
  LastLaunches launches;  ///< Since the last news.
  bool paused = false, stopped = false;
  bool gpu_busy = false;       ///< So the job is not held back by its input.
  bool silent = false;         ///< It has launched nothing for long.
  bool window_opened = false;  ///< Since the last news. Samples are worth most while kernels are traced.
};

struct SamplerOutput {
  std::vector<Observation> samples;
  std::vector<Warning> warnings;
};

/// Its thread may be waiting for a page of the job's, so it is never joined. It shares the ownership.
class Sampler {
 public:
  /// The thread inherits the caller's signal mask. Throws std::system_error if it cannot start.
  static std::shared_ptr<Sampler> start(SamplingRate rate, JobNews news);
  /// For start() alone.
  Sampler(SamplingRate rate, JobNews news) : rate_(std::move(rate)), news_(std::move(news)) {}

  /// Leaves the news, and takes all that is waiting.
  SamplerOutput exchange(JobNews news);

 private:
  void run() noexcept;
  void sample_until_stopped();
  JobNews take_news();
  void deliver(std::vector<Observation> samples, std::optional<Warning> warning);

  SamplingRate rate_;
  Wakeup wakeup_;
  std::mutex lock_;  ///< For the next two.
  JobNews news_;
  SamplerOutput output_;
};

}  // namespace stepscope::agent
