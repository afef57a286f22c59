// The one list of collectors.
#pragma once

#include "agent/collector.h"

// It declares the factory too, so that a collector needs no header.
#define STEPSCOPE_COLLECTOR(factory) \
  CollectorFactory factory;          \
  collectors.push_back((factory)(context))

namespace stepscope::agent {

inline Collectors make_collectors(const CollectorContext& context) {
  Collectors collectors;
  // CUPTI's is first: the others follow the level that it reaches, and the devices that it finds.
  STEPSCOPE_COLLECTOR(make_cupti_collector);
  STEPSCOPE_COLLECTOR(make_nvtx_collector);
  STEPSCOPE_COLLECTOR(make_counter_collector);
  STEPSCOPE_COLLECTOR(make_host_collector);
  return collectors;
}

}  // namespace stepscope::agent
