// `operators`, `modules` and `shapes`: kernels' work by what launched it.
#include <map>

#include "analysis/analyzer.h"
#include "analysis/operators/operator_calls.h"
#include "analysis/operators/totals.h"
#include "analysis/stats/report.h"

namespace stepscope::analysis {
namespace {

template <class T>
CellView cell_of(const std::optional<T>& value) {
  return value ? CellView(*value) : std::nullopt;
}

double share_of_kernels(const RankResult& rank, Duration work) {
  return ratio(work, per_step(rank, rank.steady.time(Tally::kernel_ns)));
}

std::vector<Section> operator_sections(const JobResult& job) {
  std::vector<Section> sections;
  for (const RankResult& rank : job.ranks) {
    Section& section = sections.emplace_back(Section{rank.rank});
    for (const OperatorTotal& total : operators_of(rank))
      section.add_row({total.name, total.calls, total.work, share_of_kernels(rank, total.work),
                       cell_of(total.tflops), cell_of(total.gb_per_second), cell_of(total.reachable)});
  }
  return sections;
}

std::vector<Section> module_sections(const JobResult& job) {
  std::vector<Section> sections;
  for (const RankResult& rank : job.ranks) {
    Section& section = sections.emplace_back(Section{rank.rank});
    for (const ModuleTotal& total : modules_of(rank))
      section.add_row({total.name, total.kernels, total.work, share_of_kernels(rank, total.work)});
  }
  return sections;
}

/// Steps keep no shapes, so this has them cut again and looks at each as it passes.
class ShapePass final : public StatsPass {
 public:
  using StatsPass::StatsPass;

  void feed(const Activity& stretch, Time until) override { analyzer_.feed(stretch, until); }

  Section finish() override {
    analyzer_.finish();
    Section section;
    for (const auto& [key, sum] : sums_) {
      const auto per_ns = [&, ns = static_cast<double>(sum.work.count())](double amount) {
        return cell_if(amount > 0 && ns > 0, amount / ns);
      };
      section.add_row({key.first, key.second, sum.calls, sum.work,
                       to_us(sum.work) / static_cast<double>(sum.calls), per_ns(sum.flops / 1e3),
                       per_ns(sum.bytes), cell_of(sum.reachable)});
    }
    constexpr std::size_t kWorkColumn = 3;
    section.sort_rows(kWorkColumn);
    return section;
  }

 private:
  struct Sum {
    std::int64_t calls = 0;
    Duration work{};
    double flops = 0, bytes = 0;
    std::optional<Duration> reachable;
  };

  void add(const StepView& view) {
    if (view.damaged || !input_.wants(view.when)) return;
    for (const OperatorCall& call : operator_calls(view)) {
      if (call.origin.shapes == kNoName) continue;
      Sum& sum = sums_[{input_.names[call.origin.name], input_.names[call.origin.shapes]}];
      ++sum.calls;
      sum.work += call.work;
      sum.flops += call.origin.cost.flops;
      sum.bytes += call.origin.cost.bytes;
      if (call.reachable) sum.reachable = sum.reachable.value_or(0ns) + *call.reachable;
    }
  }

  std::map<std::pair<std::string_view, std::string_view>, Sum> sums_;  ///< By operator and shapes.
  Analyzer analyzer_{
      input_.names, input_.rank.gpu, input_.options, {.cut = [this](const StepView& view) { add(view); }}};
};

}  // namespace

const StatsReport kOperatorsReport{
    .name = "operators",
    .title = "Kernel work by operator, in a mean step",
    .columns = {text_column("operator"), "calls", "work_ms", percent_column("work_share"), "tflops",
                "gb_per_second", "reachable_ms"},
    .caveat =
        "A kernel counts for the innermost operator around its launch. Rates follow from the shapes, with "
        "each "
        "input read once. reachable_ms is the work at the rates that a well-tuned kernel reaches on this "
        "GPU.",
    .if_empty = "No operators were recorded. torch.profiler records them, and so does emit_nvtx().",
    .from_job = operator_sections};

const StatsReport kModulesReport{
    .name = "modules",
    .title = "Kernel work by module, in a mean step",
    .columns = {text_column("module"), "kernels", "work_ms", percent_column("work_share")},
    .caveat =
        "A kernel counts for the innermost module around its launch, so a module's work leaves out that of "
        "its "
        "children. Backward work counts for the module of its forward operator.",
    .if_empty = "No modules were recorded. Give torch.profiler with_stack=True.",
    .from_job = module_sections};

const StatsReport kShapesReport{
    .name = "shapes",
    .title = "Kernel work by operator and shapes, in all steps",
    .columns = {text_column("operator"), text_column("shapes"), "calls", "work_ms", "mean_us", "tflops",
                "gb_per_second", "reachable_ms"},
    .caveat = "Warm-up is included. A small tensor can stay in the cache, and then seems faster than memory.",
    .if_empty = "No shapes were recorded. Give torch.profiler or emit_nvtx() record_shapes=True.",
    .from_activity = make_pass<ShapePass>};

}  // namespace stepscope::analysis
