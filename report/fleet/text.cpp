// The fleet on a terminal.
#include <map>
#include <ostream>
#include <span>

#include "report/fleet/fleet_report.h"
#include "report/fleet/wording.h"
#include "trace/shell_word.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

using analysis::FleetJob;
using Cells = std::vector<std::string>;

std::string share_cell(const analysis::GpuTime& time) {
  return time.wasted_share() ? percent_text(*time.wasted_share()) : "";
}
std::string cost_cell(std::optional<double> cost) { return cost ? amount_text(*cost) : ""; }
std::string cause_cell(const analysis::GpuTime& time) {
  return std::string(time.chief_cause() ? waste_label(*time.chief_cause()) : "");
}

/// "4711 (llama, ada)".
std::string job_and_owner(const FleetJob& job) {
  const std::string both = job.title() + (job.title().empty() || job.user.empty() ? "" : ", ") + job.user;
  return both.empty() ? job_label(job) : sformat("{} ({})", job_label(job), both);
}

/// Without a prediction, only the most that a fix could save is known.
std::string gain_cell(const FleetJob& job) {
  if (!job.finding || !job.gain) return "";
  return (job.finding->prediction || job.state == analysis::JobState::stalled ? "" : "<=") +
         hours_text(*job.gain);
}

class FleetPrinter {
 public:
  FleetPrinter(std::ostream& out, const analysis::Fleet& fleet, int top, const Terminal& terminal)
      : out_(out), fleet_(fleet), top_(top), terminal_(terminal) {}

  void print() const {
    terminal_.paragraph(out_, fleet_headline(fleet_), {}, Style::bold);
    if (const std::string period = period_text(fleet_.period); !period.empty())
      terminal_.paragraph(out_, period + '.');
    terminal_.paragraph(out_, unobserved_text(fleet_));
    jobs();
    advice();
    suspects();
    slowdowns();
    totals("User", fleet_.users);
    totals("Account", fleet_.accounts);
    causes();
    sites();
    problems();
    if (fleet_.jobs.empty()) return;
    // Not wrapped, so that it can be pasted.
    const FleetJob& worst = fleet_.jobs.front();
    const std::string command =
        sformat("The first job: stepscope analyze --job {} {}", shell_word(worst.id), shell_word(worst.path));
    out_ << '\n' << terminal_.styled(terminal_.safe(command), Style::dim) << '\n';
  }

 private:
  template <class Item>
  std::span<const Item> shown(const std::vector<Item>& items) const {
    return std::span(items).first(std::min(items.size(), top_));
  }

  void say_the_rest(std::size_t all) const {
    if (all > top_)
      terminal_.paragraph(
          out_,
          sformat("And {} more; --top all shows them.", number_text(static_cast<std::int64_t>(all - top_))),
          "  ", Style::dim);
  }

  /// Leaves out the columns that no row fills.
  void table(const Cells& headings, const std::vector<Cells>& rows, std::size_t all) const {
    if (rows.empty()) return;
    const auto filled = [&](const Cells& row) {
      Cells kept;
      for (std::size_t i = 0; i < row.size(); ++i)
        if (std::ranges::any_of(rows, [&](const Cells& other) { return !other[i].empty(); }))
          kept.push_back(row[i].empty() ? "-" : row[i]);
      return kept;
    };
    TextTable text(filled(headings));
    for (const Cells& row : rows) text.add(filled(row));
    out_ << '\n';
    text.print(out_, terminal_, 2);
    say_the_rest(all);
  }

  void list(std::string_view title, const Cells& lines, Style style = Style::bold) const {
    if (lines.empty()) return;
    out_ << '\n' << terminal_.styled(title, style) << '\n';
    for (const std::string& line : shown(lines)) terminal_.paragraph(out_, line, "  - ");
    say_the_rest(lines.size());
  }

  void jobs() const {
    std::vector<Cells> rows;
    for (const FleetJob& job : shown(fleet_.jobs))
      rows.push_back({job_label(job), job.title(), job.user,
                      job.gpus_recorded < job.gpus ? sformat("{}/{}", job.gpus_recorded, job.gpus)
                                                   : std::to_string(job.gpus),
                      hours_text(job.time.wasted.total()), share_cell(job.time), cost_cell(job.wasted_cost),
                      hours_text(job.time.unobserved), cause_cell(job.time),
                      job.finding ? job.finding->site.substr(0, job.finding->site.find(" in ")) : "",
                      gain_cell(job)});
    table({"Job", "Name", "User", ">GPUs", ">Wasted h", ">Share", ">Cost", ">Unseen h", "Cause", "Site",
           ">Gain h"},
          rows, fleet_.jobs.size());
  }

  /// The verdicts of the worst few jobs, as far as they have a finding.
  void advice() const {
    constexpr std::size_t kMostVerdicts = 3;  // As many as `analyze` has findings.
    for (std::size_t i = 0; i < std::min({fleet_.jobs.size(), kMostVerdicts, top_}); ++i) {
      const FleetJob& job = fleet_.jobs[i];
      if (!job.finding) continue;
      std::string text = sformat("Job {}. {}", job_and_owner(job), job.summary);
      if (!job.finding->site.empty()) text += sformat(" Look at {}.", job.finding->site);
      if (job.gain > 0.0)
        text += sformat(" A fix would save {} {} GPU-hours{}.", job.finding->prediction ? "about" : "at most",
                        hours_text(*job.gain),
                        job.finding->prediction ? sformat(" ({})", job.finding->gain) : "");
      if (job.state == analysis::JobState::unfinished) text += " It was killed, or is still running.";
      if (job.gpus_recorded < job.gpus)
        text += sformat(" Only {} of its {} ranks were recorded.", job.gpus_recorded, job.gpus);
      out_ << '\n';
      terminal_.paragraph(out_, text, sformat("{}. ", i + 1));
    }
  }

  /// The GPUs of a node that have the same evidence share a line.
  void suspects() const {
    std::map<std::pair<std::string, std::string>, std::vector<const analysis::FleetGpu*>> alike;
    for (const analysis::FleetGpu& gpu : fleet_.gpus)
      if (gpu.suspect) alike[{gpu.host, gpu.evidence}].push_back(&gpu);
    Cells lines;
    for (const auto& [key, gpus] : alike) {
      const analysis::FleetGpu& gpu = *gpus.front();
      const std::string which = gpus.size() > 1    ? sformat("each of {} GPUs", gpus.size())
                                : gpu.uuid.empty() ? sformat("GPU {}", gpu.device)
                                                   : gpu_uuid_text(gpu.uuid);
      lines.push_back(sformat("{}{}{}: {}", gpu.host, gpu.host.empty() ? "" : ", ", which, gpu.evidence));
    }
    list("Suspect nodes", lines, Style::bad);
    if (!lines.empty() || fleet_.gpus.empty()) return;
    const auto judged = std::ranges::count_if(fleet_.gpus, [](const auto& gpu) { return gpu.compared > 1; });
    out_ << '\n';
    terminal_.paragraph(out_, sformat("No node is suspect. {} of {} ran enough jobs to be judged.",
                                      number_text(judged), count_text(std::ssize(fleet_.gpus), "GPU")));
  }

  void slowdowns() const {
    Cells lines;
    for (const FleetJob& job : fleet_.jobs)
      if (job.slowdown)
        lines.push_back(sformat("Job {}. {}", job_and_owner(job), slowdown_text(*job.slowdown)));
    list("Slower than before", lines);
  }

  void totals(const std::string& kind, const std::vector<analysis::FleetTotal>& totals) const {
    if (totals.size() == 1 && totals.front().name.empty()) return;
    std::vector<Cells> rows;
    for (const analysis::FleetTotal& total : shown(totals))
      rows.push_back({total.name, number_text(total.jobs), hours_text(total.time.wasted.total()),
                      share_cell(total.time), cost_cell(total.wasted_cost), hours_text(total.time.unobserved),
                      cause_cell(total.time)});
    table({kind, ">Jobs", ">Wasted h", ">Share", ">Cost", ">Unseen h", "Chief cause"}, rows, totals.size());
  }

  void causes() const {
    constexpr int kBarColumns = 24;
    constexpr double kLeastShown = 0.005;  // Less would round to no percent.
    std::vector<Cells> rows;
    for (const analysis::CauseTotal& total : fleet_.causes)
      if (const double share = total.seconds / fleet_.total.time.wasted.total(); share >= kLeastShown)
        rows.push_back({std::string(waste_label(total.cause)), hours_text(total.seconds),
                        cost_cell(total.cost), percent_text(share), terminal_.bar(share, kBarColumns)});
    table({"Cause", ">Wasted h", ">Cost", ">Of all", " "}, rows, 0);
  }

  void sites() const {
    std::vector<Cells> rows;
    for (const analysis::SiteTotal& total : shown(fleet_.sites))
      rows.push_back({total.site, number_text(total.jobs), number_text(total.users),
                      hours_text(total.seconds), std::string(name_of(total.finding))});
    table({"Site in several jobs", ">Jobs", ">Users", ">To gain h", "Finding"}, rows, fleet_.sites.size());
  }

  /// Each is named, however many there are, and none is wrapped, so that its path can be copied.
  void problems() const {
    if (fleet_.problems.empty()) return;
    out_ << '\n' << terminal_.styled("Could not be read, so the totals may lack them", Style::warn) << '\n';
    for (const analysis::FileProblem& problem : fleet_.problems)
      out_ << "  - " << terminal_.safe(problem.message) << '\n';
  }

  std::ostream& out_;
  const analysis::Fleet& fleet_;
  std::size_t top_;
  const Terminal& terminal_;
};

}  // namespace

void print_fleet(std::ostream& out, const analysis::Fleet& fleet, int top, const Terminal& terminal) {
  FleetPrinter(out, fleet, top, terminal).print();
}

}  // namespace stepscope::report
