#include "analysis/sites/sample_log.h"

#include <algorithm>
#include <span>

namespace stepscope::analysis {
namespace {

/// Keeps the samples of the older half that lie at even intervals of its time, each with the time up to it.
/// So no one sample comes to outweigh the rest, and a pause of hours keeps its shares.
void thin_older_half(std::vector<HostSample>& samples) {
  const std::span older = std::span(samples).first(samples.size() / 2);
  Duration total{}, owed{};
  for (const HostSample& sample : older) total += sample.weight;
  const Duration interval = total / (std::ssize(older) / 2) + 1ns;
  auto kept_end = samples.begin();
  for (const HostSample& sample : older) {
    owed += sample.weight;
    if (owed < interval && &sample != &older.back()) continue;
    *kept_end = sample;
    kept_end->weight = &sample == &older.back() ? owed : owed / interval * interval;
    owed -= (kept_end++)->weight;
  }
  samples.erase(kept_end, samples.begin() + std::ssize(older));
}

}  // namespace

void SampleLog::add(const HostSample& sample) {
  std::vector<HostSample>& samples = samples_[sample.process];
  if (samples.size() == kMostOfAProcess) thin_older_half(samples);
  samples.insert(std::ranges::upper_bound(samples, sample.start, {}, &HostSample::start), sample);
}

StackShares SampleLog::sum(Interval when, Occasion occasion) const {
  StackShares shares;
  for (const std::vector<HostSample>& samples : samples_.values)
    for (auto sample = std::ranges::lower_bound(samples, when.start, {}, &HostSample::start);
         sample != samples.end() && sample->start < when.end; ++sample)
      // Start-up and a stall are stored together, and only the stall has a use for the workers.
      if (occasion != Occasion::startup || sample->process == HostProcess::main)
        shares.push_back(share_of(*sample, occasion));
  normalize(shares);
  return shares;
}

}  // namespace stepscope::analysis
