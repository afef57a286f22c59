#include "analysis/replay/gain_words.h"

#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// A replay is no more exact than this, so a smaller speed-up is no gain to count on.
constexpr double kLeastExpectedSpeedup = 1.02;

std::string faster_text(double speedup) {
  constexpr double kOneDecimal = 1.5, kNoDecimal = 20;
  return sformat("{:.{}f}x faster", speedup, speedup < kOneDecimal ? 2 : speedup < kNoDecimal ? 1 : 0);
}

std::string_view limit_clause(StepClass limit) {
  constexpr PerEnum<StepClass, std::string_view> kClauses{
      {"", "The kernels are", "Input is", "Work on the host is", "Launches are", "Blocking calls are",
       "Copies are", "The allocator is", "Communication is", "A straggler is"}};
  return kClauses[limit];
}

/// What follows the word "expect".
std::string expectation(const Prediction& prediction) {
  const bool gains = prediction.speedup() >= kLeastExpectedSpeedup;
  std::string text = "no gain from this alone.";
  if (gains) {
    const auto& range = prediction.range;
    text = sformat(
        "{} a step{}, {}.", duration_text(prediction.step),
        range ? sformat(" ({} to {})", duration_text(range->first), duration_text(range->second)) : "",
        faster_text(prediction.speedup()));
  }
  if (prediction.next_limit == StepClass::unknown) return text;
  return sformat("{} {} the limit{}.", text, limit_clause(prediction.next_limit), gains ? " after that" : "");
}

/// A finding has a ceiling only where the job has steps.
bool has_ceiling(const Finding& finding) {
  return finding.recoverable && finding.speedup_ceiling >= kLeastExpectedSpeedup;
}

}  // namespace

std::string gain_sentence(const Finding& finding) {
  if (finding.prediction) return "Expect " + expectation(*finding.prediction);
  return has_ceiling(finding)
             ? sformat("That would save at most {} a step.", duration_text(*finding.recoverable))
             : "";
}

std::string gain_phrase(const Finding& finding) {
  if (const auto& prediction = finding.prediction)
    return prediction->speedup() >= kLeastExpectedSpeedup ? faster_text(prediction->speedup())
                                                          : "no gain alone";
  return has_ceiling(finding) ? sformat("saves at most {} a step", duration_text(*finding.recoverable)) : "";
}

std::string together_sentence(const Verdict& verdict) {
  if (!verdict.together || verdict.together->speedup() < kLeastExpectedSpeedup) return "";
  return sformat("With the first {} fixed together, expect {}",
                 verdict.fixed_together.size() == 2 ? "two" : "three", expectation(*verdict.together));
}

}  // namespace stepscope::analysis
