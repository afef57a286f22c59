#include "report/page/operator_data.h"

#include "analysis/gpu/efficiency.h"
#include "analysis/operators/totals.h"
#include "report/page/frame.h"

namespace stepscope::report {

void write_operator_data(JsonWriter& json, const analysis::RankResult& rank) {
  constexpr std::size_t kMostRows = 60;  // It keeps the page small, and the rest do next to no work.
  const Duration all_work = per_step(rank, rank.steady.time(Tally::kernel_ns));
  const auto write_work = [&](const auto& total) {
    json.field("name", embeddable(total.name));
    json.field("work_ms", total.work);
    json.field("share", ratio(total.work, all_work));
  };
  const std::vector<analysis::OperatorTotal> operators = analysis::operators_of(rank);
  json.objects("operators", first_of(operators, kMostRows), [&](const analysis::OperatorTotal& total) {
    write_work(total);
    json.field("calls", total.calls);
    json.field("tflops", total.tflops);
    json.field("gb_per_second", total.gb_per_second);
    json.field("flops_per_byte", total.flops_per_byte());
    json.field("reachable_ms", total.reachable);
  });
  const std::vector<analysis::ModuleTotal> modules = analysis::modules_of(rank);
  json.objects("modules", first_of(modules, kMostRows), [&](const analysis::ModuleTotal& total) {
    write_work(total);
    json.field("kernels", total.kernels);
  });
  const analysis::Roof roof = analysis::roof_of(rank.info.gpu);
  json.object("roof", [&] {
    json.field("gb_per_second", roof.bytes_per_second.peak / 1e9);
    for (const analysis::Precision precision : all_of<analysis::Precision>())
      json.field(name_of(precision), roof.flops_per_second[precision].peak / 1e12);
  });
}

}  // namespace stepscope::report
