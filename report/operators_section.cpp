#include "report/operators_section.h"

#include "analysis/operators/totals.h"

namespace stepscope::report {

void write_operators(JsonWriter& json, const analysis::RankResult& rank) {
  json.objects("operators", analysis::operators_of(rank), [&](const analysis::OperatorTotal& total) {
    json.field("name", total.name);
    json.field("calls", total.calls);
    json.field("work_ms", total.work);
    json.field("tflops", total.tflops);
    json.field("gb_per_second", total.gb_per_second);
    json.field("reachable_ms", total.reachable);
  });
  json.objects("modules", analysis::modules_of(rank), [&](const analysis::ModuleTotal& total) {
    json.field("name", total.name);
    json.field("kernels", total.kernels);
    json.field("work_ms", total.work);
  });
}

}  // namespace stepscope::report
