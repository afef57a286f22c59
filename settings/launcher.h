// What the launcher of a job tells each process about its place in it.
#pragma once

#include <string>

#include "trace/info.h"

namespace stepscope::settings {

/// Sets the rank, the local rank, the node's rank and the world size, as far as the variables prove them.
void read_rank(ProcessInfo& process);

/// Lightning and Ray Train set their variables from inside the process, often after CUDA has started. This
/// reads them again, and says whether anything changed. Unlike getenv(), it is safe while another thread of
/// the job calls setenv().
bool read_rank_again(ProcessInfo& process);

/// Sets the job's name, account and partition, from the user's variables or else the scheduler's.
void read_scheduler(ProcessInfo& process);

/// The executable or, for Python, its script or module. Other arguments may hold secrets.
std::string program_name();

}  // namespace stepscope::settings
