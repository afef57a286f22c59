// Samples of the host's threads. Their stacks are chains of names in StringIds; see trace/stack.h.
#pragma once

#include "sink/tables/table.h"
#include "trace/host_sample.h"

namespace stepscope::sink {

struct HostSampleRow {
  HostSample sample;

  static constexpr Table kTable{
      .name = "STEPSCOPE_HOST_SAMPLES",
      .definition = R"((
  start INTEGER NOT NULL, end INTEGER NOT NULL, weight_ns INTEGER NOT NULL, thread INTEGER NOT NULL,
  stack INTEGER, holder INTEGER, workers INTEGER, reason TEXT NOT NULL, process TEXT NOT NULL))",
      .inserted = "start, end, weight_ns, thread, stack, holder, workers, reason, process",
      .text_columns = 2,
  };
};

inline std::int64_t store(const HostSampleRow& row, TableWriter& table) {
  const HostSample& sample = row.sample;
  const auto stack = [&](NameId name) { return name == kNoName ? Batch::kNull : table.strings.id(name); };
  table.batch.add(cells(sample.start, sample.end, sample.weight.count(), sample.thread, stack(sample.stack),
                        stack(sample.holder), null_if_zero(sample.workers)),
                  {name_of(sample.reason), name_of(sample.process)});
  return 52;
}

}  // namespace stepscope::sink
