#include "report/operators_section.h"

#include <cmath>
#include <ostream>

#include "analysis/operators/totals.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

constexpr std::size_t kMostOperatorRows = 12;

std::string kernel_share_text(const analysis::RankResult& rank, Duration work) {
  return percent_text(ratio(work, per_step(rank, rank.steady.time(Tally::kernel_ns))));
}

std::string leaders_line(const analysis::RankResult& rank, Topic topic) {
  // One line of the verdict. The first is named however long its name is.
  constexpr std::size_t kMostLeaders = 3, kMostLetters = 80;
  std::string line;
  std::size_t named = 0;
  for (const Share& share : ranked(rank.steady.shares, topic, *rank.names)) {
    const std::string entry = sformat("{} {}", printable((*rank.names)[share.name]),
                                      kernel_share_text(rank, per_step(rank, share.time)));
    ++named;
    if (named > kMostLeaders || (named > 1 && line.size() + entry.size() > kMostLetters)) break;
    line += named == 1 ? entry + " of the kernels' work" : ", " + entry;
  }
  return line;
}

std::string operator_rate_text(std::optional<double> rate) {
  if (!rate) return "-";
  return *rate >= 100 ? number_text(std::llround(*rate)) : sformat("{:.3g}", *rate);
}

}  // namespace

std::string operators_line(const analysis::RankResult& rank) {
  return leaders_line(rank, Topic::operator_work);
}
std::string modules_line(const analysis::RankResult& rank) { return leaders_line(rank, Topic::module); }

void print_operators(std::ostream& out, const analysis::RankResult& rank, const Terminal& terminal) {
  std::vector<analysis::OperatorTotal> operators = analysis::operators_of(rank);
  operators.resize(std::min(operators.size(), kMostOperatorRows));
  TextTable by_operator({">work", ">share", ">count", ">reachable", ">TFLOP/s", ">GB/s", "operator"});
  for (const analysis::OperatorTotal& total : operators)
    by_operator.add({duration_text(total.work), kernel_share_text(rank, total.work),
                     operator_rate_text(total.calls), total.reachable ? duration_text(*total.reachable) : "-",
                     operator_rate_text(total.tflops), operator_rate_text(total.gb_per_second), total.name});
  if (!operators.empty()) by_operator.print(out << '\n', terminal, 2);

  std::vector<analysis::ModuleTotal> modules = analysis::modules_of(rank);
  modules.resize(std::min(modules.size(), kMostOperatorRows));
  TextTable by_module({">work", ">share", ">count", "module, without its children"});
  for (const analysis::ModuleTotal& total : modules)
    by_module.add({duration_text(total.work), kernel_share_text(rank, total.work),
                   operator_rate_text(total.kernels), total.name});
  if (!modules.empty()) by_module.print(out << '\n', terminal, 2);
}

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
