#include "agent/collectors/host/sampler.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <random>
#include <thread>
#include <utility>

#include "agent/collectors/host/worker_threads.h"
#include "agent/collectors/host/workers.h"
#include "trace/cpu_meter.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

constexpr std::size_t kJobCodeBytes = 2 << 20;
/// If the session is stuck on the disk or has failed, sampling pauses. That loses no step, so it is no Loss.
constexpr std::size_t kMostWaitingSamples = 2048;
/// A longer sleep than was asked for means that the whole process stood still, and no one line is to blame.
/// A CPU quota stops it for less than this.
constexpr Duration kLongestOversleep = 200ms;

/// Samples the job's threads and, while one of them waits and the GPU has too little to do, a worker.
class HostReader {
 public:
  HostReader() {
    PythonSearch search = find_python(job_.memory);
    if (search.image) job_.python.emplace(job_.memory, *search.image, kJobCodeBytes);
    obstacle_ = std::move(search.obstacle);
  }

  std::vector<Observation> look(const JobNews& news) {
    launchers_.update(news.launches);
    if (news.paused) return {};
    std::vector<Observation> samples = launchers_.look();
    const auto waiter = std::ranges::find(samples, HostReason::lock, &Observation::reason);
    if (news.gpu_busy || waiter == samples.end()) return samples;
    std::optional<Observation> worker = workers_.look(instant_now());
    // Where there are worker processes, a thread only relays their batches.
    if (!worker && !workers_.any()) worker = worker_threads_.look(*waiter);
    if (worker) samples.push_back(std::move(*worker));
    return samples;
  }

  /// What it has to do without. Each is given once.
  std::optional<Warning> take_limit() {
    if (!obstacle_.empty())
      return Warning("no_stacks",
                     sformat("Python's stacks cannot be read, because {}. Recording goes on, and "
                             "findings will name no lines",
                             std::exchange(obstacle_, {})));
    if (!launchers_.sees_calls() && !std::exchange(told_of_calls_, true))
      return Warning("no_wait_reasons",
                     "this system does not say what a thread waits for, so many waits will have no reason");
    if (workers_.forbidden() && !std::exchange(told_of_workers_, true))
      return Warning("no_worker_stacks",
                     "this system does not let the job read its DataLoader workers, so findings will name no "
                     "lines in them. kernel.yama.ptrace_scope must be 0 or 1");
    return std::nullopt;
  }

 private:
  WatchedProcess job_{getpid()};
  SamplingTools tools_;
  Launchers launchers_{job_, tools_};
  Workers workers_{job_, tools_};
  WorkerThreads worker_threads_{job_, tools_};
  std::string obstacle_;
  bool told_of_calls_ = false, told_of_workers_ = false;
};

}  // namespace

std::shared_ptr<Sampler> Sampler::start(SamplingRate rate, JobNews news) {
  auto sampler = std::make_shared<Sampler>(std::move(rate), std::move(news));
  std::thread(&Sampler::run, sampler).detach();
  return sampler;
}

SamplerOutput Sampler::exchange(JobNews news) {
  const std::lock_guard held(lock_);
  if (news.stopped || (news_.silent && !news.silent)) wakeup_.notify();
  if (news_.launches.size() < kMostWaitingSamples) news.launches.merge(news_.launches);
  news.window_opened |= news_.window_opened;
  news_ = std::move(news);
  return std::exchange(output_, {});
}

JobNews Sampler::take_news() {
  const std::lock_guard held(lock_);
  JobNews news = news_;
  news.paused |= output_.samples.size() >= kMostWaitingSamples;
  news_.launches.clear();
  news_.window_opened = false;
  return news;
}

void Sampler::deliver(std::vector<Observation> samples, std::optional<Warning> warning) {
  const std::lock_guard held(lock_);
  std::ranges::move(samples, std::back_inserter(output_.samples));
  if (warning) output_.warnings.push_back(std::move(*warning));
}

void Sampler::sample_until_stopped() {
  const auto reader = std::make_unique<HostReader>();
  // At even intervals, samples could keep in step with the job's loop.
  std::minstd_rand random(getpid());
  std::uniform_real_distribution jitter(0.5, 1.5);
  const auto own_id = static_cast<std::uint32_t>(syscall(SYS_gettid));
  PythonStack last_stack;
  Instant last_round = instant_now();
  Duration last_cpu{}, sleep = rate_.period(false);
  while (true) {
    wakeup_.wait(sleep);
    const JobNews news = take_news();
    if (news.stopped) return;
    const Instant now = instant_now();
    const Duration passed = now - std::exchange(last_round, now);
    std::vector<Observation> samples = reader->look(news);
    for (Observation& sample : samples) sample.weight = std::min(passed, sleep + kLongestOversleep);
    if (!samples.empty()) rate_.observe(std::exchange(last_stack, samples[0].stack), samples[0].stack);
    if (news.window_opened) rate_.start_burst();
    deliver(std::move(samples), reader->take_limit());

    const Duration cpu = cpu_time_of(own_id).value_or(last_cpu);
    rate_.spend(passed, cpu - std::exchange(last_cpu, cpu));
    meter_thread_cpu();
    sleep = scaled(rate_.period(news.silent), jitter(random));
  }
}

void Sampler::run() noexcept {
  pthread_setname_np(pthread_self(), "stepscope-host");
  try {
    sample_until_stopped();
  } catch (const std::exception&) {
    return;  // Memory has run out, and the job needs what is left more than we do.
  }
}

}  // namespace stepscope::agent
