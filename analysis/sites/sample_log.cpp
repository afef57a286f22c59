#include "analysis/sites/sample_log.h"

#include <algorithm>

namespace stepscope::analysis {
namespace {

/// One of each pair in the older half takes the time of both, so a pause of hours keeps its shares.
void thin_older_half(std::vector<HostSample>& samples) {
  const std::size_t pairs = samples.size() / 4;
  for (std::size_t i = 0; i < pairs; ++i) {
    const Duration both = samples[2 * i].weight + samples[2 * i + 1].weight;
    samples[i] = samples[2 * i + i % 2];
    samples[i].weight = both;
  }
  const auto kept_end = samples.begin() + static_cast<std::ptrdiff_t>(pairs);
  samples.erase(kept_end, kept_end + static_cast<std::ptrdiff_t>(pairs));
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
