// The job runs in half precision, yet its tensor cores are mostly idle.
#include "analysis/gpu/busiest_kernels.h"
#include "analysis/rules/words.h"

namespace stepscope::analysis {

std::optional<Finding> rules::tensor_cores_underused(const KernelFacts& facts) {
  const MatrixWork matrix =
      matrix_work(facts.kernels, {TensorUse::used, TensorUse::unaligned, TensorUse::missed});
  const std::optional<Precision> dtype = facts.options.efficiency.dtype;
  const bool half = dtype ? *dtype != Precision::fp32 && *dtype != Precision::tf32
                          : matrix.share >= kNotable && matrix.mostly_half_precision();
  const std::int64_t samples = samples_of(facts.counters, Counter::tensor_active);
  if (!facts.limit_matters || !half || samples < kFewestSamples || tensor_cores_busy(facts.counters))
    return std::nullopt;
  return Finding{
      .evidence =
          sformat("The job runs in half precision, yet its tensor cores are active only {} of the time ({}).",
                  percent_text(*mean_of(facts.counters, Counter::tensor_active) / 100),
                  count_text(samples, "sample")),
      .remedy = sformat(
          "Make the matrices larger (batch, sequence length), and fuse more of the kernels between them{}.",
          habits_of(facts.rank).how_to_fuse())};
}

}  // namespace stepscope::analysis
