#include "analysis/rules/words_for_fixes.h"

#include <cmath>

#include "analysis/rules/fix_sites.h"

namespace stepscope::analysis {
namespace {

Duration work_of_kernels(const KernelFacts& facts) {
  Duration work{};
  for (const KernelWork& kernel : facts.kernels) work += kernel.steady.time;
  return std::max(work, facts.rank.steady.budget[BudgetPart::compute]);
}

/// Kernels that overlap share their time, so shortening them gives back less than their sum.
Duration gain_in_a_step(const KernelFacts& facts, Duration saved) {
  const Duration compute = facts.rank.steady.budget[BudgetPart::compute], work = work_of_kernels(facts);
  return per_step(facts.rank, scaled(std::min(saved, work), ratio(compute, work)));
}

/// Names give no shapes, so a speed-up of s stands for one from s^0.7 to s^1.3: 2 for 1.6 to 2.5, and 10 for
/// 5 to 20.
std::pair<Duration, Duration> rough_range(const KernelFacts& facts, const FixWork& work) {
  constexpr double kDoubt = 0.3;
  const double kept = 1 - ratio(work.saved, work.work);
  const auto gain = [&](double power) {
    return gain_in_a_step(facts, scaled(work.work, 1 - std::pow(kept, power)));
  };
  return {gain(1 - kDoubt), gain(1 + kDoubt)};
}

}  // namespace

FixWork measured_work(const KernelFacts& facts, KernelFix fix) {
  const Step& sum = facts.rank.steady;
  const FixTallies tallies = tallies_of(fix);
  return {fix, sum.time(tallies.work), sum.time(tallies.saved), sum.tallies[tallies.kernels]};
}

std::string work_text(const KernelFacts& facts, Duration work) {
  return sformat("{} {} ({} of kernel time)", duration_text(per_step(facts.rank, work)), per_text(facts.rank),
                 percent_text(std::min(ratio(work, work_of_kernels(facts)), 1.0)));
}

std::string kernels_text(const KernelFacts& facts, const FixWork& work, std::string_view noun) {
  return count_text(std::max<std::int64_t>(std::llround(per_step(facts.rank, work.kernels)), 1), noun);
}

bool worth_fixing(const KernelFacts& facts, const FixWork& work) {
  return ratio(gain_in_a_step(facts, work.saved), per_step(facts.rank, facts.rank.steady.length)) >=
         kMaterial;
}

Finding fix_finding(const KernelFacts& facts, const FixWork& work, Finding words) {
  const Duration step = per_step(facts.rank, facts.rank.steady.length),
                 gain = gain_in_a_step(facts, work.saved);
  words.fix = work.fix;
  words.recoverable = gain;
  words.speedup_ceiling = speedup_ceiling(step, gain);
  if (work.saved < work.work) words.recoverable_range = rough_range(facts, work);
  words.headline += sformat(", which costs {} {}", duration_text(gain), per_text(facts.rank));
  name_the_code(facts.rank, words);
  return words;
}

}  // namespace stepscope::analysis
