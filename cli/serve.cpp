// `stepscope serve`: the running jobs of a folder, for Prometheus to scrape.
#include <map>
#include <set>
#include <utility>

#include "analysis/gpu/efficiency.h"
#include "cli/http_server.h"
#include "cli/options.h"
#include "cli/output.h"
#include "job/gpu_seconds.h"
#include "job/live.h"
#include "report/live/liveness.h"
#include "report/live/metrics.h"
#include "settings/environment.h"
#include "source/catalog/catalog.h"
#include "trace/error.h"
#include "trace/node_ranks.h"
#include "trace/text.h"

namespace stepscope::cli {
namespace {

struct ServeArguments {
  std::string folder, host = "127.0.0.1";
  int port = 9473;
  bool keep_totals = false;
  analysis::EfficiencyOptions efficiency;
};

class Scraper {
 public:
  explicit Scraper(const ServeArguments& arguments) : arguments_(arguments) {}

  std::string metrics() {
    std::vector<report::Pulse> pulses;
    std::set<std::string> problems;
    for (const source::CatalogJob& job : source::find_jobs({arguments_.folder}))
      std::ranges::move(running_ranks(job, problems), std::back_inserter(pulses));
    add_totals(pulses, problems);
    for (const std::string& problem : problems)
      if (!reported_.contains(problem)) notice(problem);
    reported_ = std::move(problems);
    return report::metrics_text(pulses);
  }

 private:
  /// Also forgets the ranks that have gone.
  void add_totals(std::vector<report::Pulse>& pulses, std::set<std::string>& problems) {
    auto earlier = std::exchange(readers_, {});
    for (report::Pulse& pulse : pulses) {
      const std::pair key(pulse.info.path, pulse.info.device);
      readers_.insert(earlier.extract(key));
      try {
        pulse.totals = readers_[key].read(pulse.info);
      } catch (const Error& error) {
        problems.insert(error.what());
      }
    }
  }

  std::vector<report::Pulse> running_ranks(const source::CatalogJob& job,
                                           std::set<std::string>& problems) const {
    std::vector<report::Pulse> pulses;
    analysis::GpuCount gpus{.seen = 0};
    for (const std::filesystem::path& file : job.files) {
      if (job::silence_of(file) > report::kSilenceOfTheDead) continue;
      try {
        int in_file = 0;
        for (job::LiveReading& rank : job::read_live_file(file, job.files.size())) {
          rank.pulse.ended = !rank.running();
          if (rank.pulse.ended && !arguments_.keep_totals) continue;
          in_file += rank.pulse.trains && !rank.pulse.ended ? 1 : 0;
          pulses.push_back(std::move(rank.pulse));
        }
        gpus = {.seen = gpus.seen + in_file, .in_a_process = std::max(gpus.in_a_process, in_file)};
      } catch (const Error& error) {
        problems.insert(error.what());
      }
    }
    std::vector<ProcessInfo*> processes;
    for (report::Pulse& pulse : pulses) {
      pulse.efficiency = analysis::efficiency_of(
          or_stored(arguments_.efficiency, pulse.info.process.efficiency), pulse.step_time, pulse.info, gpus);
      processes.push_back(&pulse.info.process);
    }
    fill_in_ranks_by_node(processes);
    return pulses;
  }

  const ServeArguments& arguments_;
  std::set<std::string> reported_;
  std::map<std::pair<std::string, int>, job::GpuSecondsReader> readers_;
};

int run_serve(const ServeArguments& arguments) {
  if (std::error_code ignored; !std::filesystem::is_directory(arguments.folder, ignored))
    throw Error(sformat("{} is not a folder", arguments.folder));
  Scraper scraper(arguments);
  HttpServer server;
  server.Get("/metrics", [&](const httplib::Request&, httplib::Response& response) {
    try {
      response.set_content(scraper.metrics(), "text/plain; version=0.0.4; charset=utf-8");
    } catch (const std::exception& error) {
      response.status = 500;
      response.set_content(printable(error.what()) + "\n", "text/plain; charset=utf-8");
    }
  });
  server.Get("/",
             [](const httplib::Request&, httplib::Response& response) { response.set_redirect("/metrics"); });
  const int port = server.listen_on(arguments.host, arguments.port);
  const bool ipv6 = contains(arguments.host, ":");
  notice(sformat("serving http://{}:{}/metrics", ipv6 ? "[" + arguments.host + "]" : arguments.host, port));
  server.serve();
}

std::string parse_host(const std::string& text) {
  if (text.empty()) throw Error("the address is empty");  // The library would take it for every interface.
  return text;
}

int parse_port(const std::string& text) {
  const std::optional<int> port = settings::whole_number(text);
  if (!port || *port > 65535) throw Error(sformat("'{}' is not a port", text));
  return *port;
}

std::function<int()> declare_serve(Command& command) {
  auto arguments = std::make_shared<ServeArguments>();
  command.option("--host", "ADDRESS", arguments->host, parse_host,
                 "Where to listen (default: 127.0.0.1, which only this machine reaches)");
  command.option("--port", "PORT", arguments->port, parse_port,
                 "The port; 0 takes a free one (default: 9473)");
  command.flag("--keep-totals", arguments->keep_totals,
               "Go on serving an ended job's GPU-seconds for five minutes");
  declare_efficiency_options(command, arguments->efficiency);
  command.argument("DIR", arguments->folder, "The folder that jobs write to");
  return [arguments] { return run_serve(*arguments); };
}

const CommandEntry kServeCommand(90, "serve", "Offer the running jobs of a folder to Prometheus, at /metrics",
                                 "stepscope serve stepscope-out\n"
                                 "stepscope serve --host 0.0.0.0 --port 9473 /shared/stepscope",
                                 declare_serve);

}  // namespace
}  // namespace stepscope::cli
