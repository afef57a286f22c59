// STEPSCOPE_STEPS: summaries of the whole run, in a fixed number of bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "sink/options.h"
#include "sink/tables/steps.h"
#include "trace/text.h"

namespace stepscope::sink {

/// The newest steps stay whole. Older ones are merged into spans that grow with their age, so the number of
/// rows goes by the logarithm of the run's length. Sums over the run never change.
class ThinnedSteps {
 public:
  ThinnedSteps(const Database& database, const Names& names, NameToFile to_file, std::int64_t max_bytes)
      : database_(database),
        names_(names),
        encoder_(database, std::move(to_file)),
        max_bytes_(max_bytes),
        fineness_(max_bytes / (32 * kKiB)) {}

  /// Returns about how many bytes were written.
  std::int64_t add(int device, const Step& step) {
    now_ = std::max(now_, step.end);
    for (const Collective& collective : step.collectives)
      if (collective_kernels_.size() < kMostCollectiveKernels) collective_kernels_.insert(collective.kernel);

    // No one step may crowd out the run.
    const auto most_shares = static_cast<std::size_t>(max_bytes_ / 32 / kBytesOfShare);
    const auto most_collectives = static_cast<std::size_t>(max_bytes_ / 16 / kBytesOfCollective);
    std::int64_t written = 0;
    if (step.shares.size() + step.stacks.size() <= most_shares &&
        step.collectives.size() <= most_collectives) {
      written = store(std::nullopt, device, step);
    } else {
      Step smaller = step;
      keep_top_shares(smaller, most_shares / 2);
      trim(smaller.stacks, kStacksOfThinnedStep, names_);
      smaller.collectives.resize(std::min(smaller.collectives.size(), most_collectives));
      written = store(std::nullopt, device, smaller);
    }
    bytes_ += written;
    if (bytes_ <= max_bytes_) return written;
    thin();
    return max_bytes_;
  }

 private:
  static constexpr std::int64_t kBytesBesidesLists = 180, kBytesOfShare = 24, kBytesOfCollective = 72;
  static constexpr std::size_t kSharesOfThinnedStep = 16, kStacksOfThinnedStep = 8,
                               kMostCollectiveKernels = 64;
  /// Slow steps are what a user comes looking for, so they stay apart this many times longer.
  static constexpr std::int64_t kSlowFineness = 16;

  std::int64_t store(std::optional<std::int64_t> id, int device, const Step& step) {
    return kBytesBesidesLists + encoder_.store(id, device, step);
  }

  /// Keeps the `most` longest shares of each topic, and those of collectives besides.
  void keep_top_shares(Step& step, std::size_t most) const {
    if (step.shares.size() <= most) return;
    const auto collectives = std::ranges::stable_partition(step.shares, [&](const Share& share) {
      return share.topic != Topic::kernel || !collective_kernels_.contains(share.name);
    });
    const std::vector<Share> spared(collectives.begin(), collectives.end());
    step.shares.erase(collectives.begin(), collectives.end());
    trim(step.shares, most, names_);
    step.shares.insert(step.shares.end(), spared.begin(), spared.end());
    normalize(step.shares);
  }

  void thin() {
    std::int64_t whole_bytes = 0, last_old_id = 0;
    Statement newest_first = database_.prepare(
        "SELECT id, length(shares) + length(collectives) + length(counters) + length(stacks) + "
        "length(replays) "
        "FROM STEPSCOPE_STEPS ORDER BY id DESC");
    while (last_old_id == 0 && newest_first.next()) {
      const std::int64_t size = kBytesBesidesLists + newest_first.integer(1);
      if (whole_bytes + size > max_bytes_ / 2)
        last_old_id = newest_first.integer(0);
      else
        whole_bytes += size;
    }
    newest_first.with();

    // Freeing a quarter each time keeps the work for each step constant.
    std::int64_t old_bytes = merge_old_rows(last_old_id);
    while (old_bytes > max_bytes_ / 4 && fineness_ > 0) {
      fineness_ /= 2;
      old_bytes = merge_old_rows(last_old_id);
    }
    bytes_ = whole_bytes + std::min(old_bytes, max_bytes_ / 4);
  }

  /// Merges rows up to this id, and returns the bytes that they then take.
  std::int64_t merge_old_rows(std::int64_t last_id) {
    std::int64_t bytes = 0;
    Statement erase = database_.prepare("DELETE FROM STEPSCOPE_STEPS WHERE id = ?");
    const auto finish = [&](StoredStep& sum) {
      if (!sum.step.slow) sum.step.collectives.clear();
      keep_top_shares(sum.step, kSharesOfThinnedStep);
      trim(sum.step.stacks, kStacksOfThinnedStep, names_);
      bytes += store(sum.id, sum.device, sum.step);
    };
    const auto within_reach = [&](const Step& sum, const Step& later) {
      const std::int64_t fineness = fineness_ * (later.slow ? kSlowFineness : 1);
      return fineness == 0 || later.end - sum.start <= (now_ - later.end) / fineness;
    };

    // One for each device and kind of step, so that a slow step does not split the run of those around it.
    std::vector<StoredStep> sums;
    const StepDecoder decoder(database_, [](std::int64_t id) { return static_cast<NameId>(id); });
    decoder.read(sformat("WHERE id <= {} ORDER BY id", last_id), [&](StoredStep& row) {
      const auto sum = std::ranges::find_if(sums, [&](const StoredStep& open) {
        return open.device == row.device && alike(open.step, row.step);
      });
      if (sum == sums.end()) {
        sums.push_back(std::move(row));
      } else if (within_reach(sum->step, row.step)) {
        merge(sum->step, row.step);
        erase.run(row.id);
      } else {
        finish(*sum);
        *sum = std::move(row);
      }
    });
    std::ranges::for_each(sums, finish);
    return bytes;
  }

  const Database& database_;
  const Names& names_;
  StepEncoder encoder_;
  std::int64_t max_bytes_, bytes_ = 0;
  /// A merged row spans no more than its age divided by this.
  std::int64_t fineness_;
  Time now_ = kMinTime;
  std::set<NameId> collective_kernels_;
};

}  // namespace stepscope::sink
