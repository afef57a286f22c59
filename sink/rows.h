// The records that the sink stores. Times count from Identity::epoch_ns, and NameIds index the Names that the
// Writer was given.
#pragma once

#include <variant>

#include "sink/tables/calls.h"
#include "sink/tables/copies.h"
#include "sink/tables/counters.h"
#include "sink/tables/facts.h"
#include "sink/tables/host_samples.h"
#include "sink/tables/kernels.h"
#include "sink/tables/nvtx.h"
#include "sink/tables/overheads.h"
#include "sink/tables/synchronizations.h"

namespace stepscope::sink {

template <class... Rows>
struct TableList {
  /// Points to a row of any of the tables. Its index() is the table's.
  using AnyRow = std::variant<const Rows*...>;
  static constexpr std::array kTables{&Rows::kTable...};
};

/// The one list of activity tables.
using ActivityList = TableList<KernelRow, CopyRow, MemsetRow, GraphRow, CallRow, SyncRow, EventRow,
                               OverheadRow, NvtxRow, CounterRow, HostSampleRow>;
using ActivityRow = ActivityList::AnyRow;

}  // namespace stepscope::sink
