// The operators and modules of the text verdict, the JSON and the page.
#pragma once

#include <iosfwd>

#include "analysis/model/result.h"
#include "report/json_writer.h"
#include "report/terminal.h"

namespace stepscope::report {

/// The few with most work, as "aten::mm 41%, aten::mul 20%". Empty if none was recorded.
std::string operators_line(const analysis::RankResult& rank);
std::string modules_line(const analysis::RankResult& rank);

/// The tables of `analyze --kernels`.
void print_operators(std::ostream& out, const analysis::RankResult& rank, const Terminal& terminal);

/// The fields `operators` and `modules` of one entry of `ranks`.
void write_operators(JsonWriter& json, const analysis::RankResult& rank);

}  // namespace stepscope::report
