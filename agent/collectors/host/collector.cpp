// Collects what the job's threads are doing on the host.
#include "agent/collector.h"

namespace stepscope::agent {
namespace {

class HostCollector final : public Collector {
 public:
  explicit HostCollector(const CollectorContext& context) : router_(context.router) {}

  void poll() override { router_.job().new_launchers.clear(); }

 private:
  Router& router_;
};

}  // namespace

std::unique_ptr<Collector> make_host_collector(const CollectorContext& context) {
  return std::make_unique<HostCollector>(context);
}

}  // namespace stepscope::agent
