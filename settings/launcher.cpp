#include "settings/launcher.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <vector>

#include "settings/environment.h"
#include "trace/descriptor.h"
#include "trace/node_ranks.h"
#include "trace/text.h"
#include "trace/typed_text.h"

namespace stepscope::settings {
namespace {

using Words = std::vector<std::string>;

struct Place {
  std::optional<int> rank, local_rank, world_size, node_rank;

  bool operator==(const Place&) const = default;
};

class Environment {
 public:
  void add(std::string_view entry) {
    if (const std::size_t equals = entry.find('='); equals != entry.npos)
      values_.emplace(entry.substr(0, equals), as_meant(entry.substr(equals + 1)));
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::optional<int> number(const std::string& name) const {
    return has(name) ? whole_number(values_.at(name)) : std::nullopt;
  }
  Place place(const char* rank, const char* local_rank, const char* world_size) const {
    return {number(rank), number(local_rank), number(world_size)};
  }
  /// The names of torchrun, which most other launchers of PyTorch have adopted.
  Place torch_place() const { return place("RANK", "LOCAL_RANK", "WORLD_SIZE"); }

 private:
  std::map<std::string, std::string> values_;
};

/// The contents of a file such as /proc/self/cmdline.
Words words_in(const std::string& path) {
  Words words;
  std::ifstream file(path);
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

/// Python's multiprocessing, which torch.multiprocessing.spawn uses, starts each child with this argument.
bool is_spawned(const Words& command) { return std::ranges::count(command, "--multiprocessing-fork") > 0; }

Environment environment_at_start() {
  Environment environment;
  for (const std::string& entry : words_in("/proc/self/environ")) environment.add(entry);
  return environment;
}

/// setenv() may free the list while it is being read. Reading through /proc/self/mem then gives an error or
/// nonsense, where following the pointers would crash the job. Empty if the list could not be read whole.
std::optional<Environment> environment_now() {
  const Descriptor memory(open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
  if (!memory) return std::nullopt;
  const auto copy = [&](void* to, std::size_t bytes, const void* from) {
    return pread(memory.get(), to, bytes, reinterpret_cast<off_t>(from)) > 0;
  };
  constexpr std::size_t kMostVariables = 65536, kLongestEntry = 64;  // Only short entries are of use here.
  Environment environment;
  char** const list = environ;
  bool whole = false;
  for (std::size_t index = 0; index < kMostVariables; ++index) {
    const char* entry = nullptr;
    std::array<char, kLongestEntry + 1> text{};
    if (!copy(static_cast<void*>(&entry), sizeof entry, static_cast<const void*>(list + index))) break;
    whole = entry == nullptr;
    if (whole || !copy(text.data(), kLongestEntry, entry)) break;
    environment.add(text.data());
  }
  return whole && list == environ ? std::optional(std::move(environment)) : std::nullopt;
}

/// A batch script gets SLURM_PROCID=0 and the SLURM_NTASKS of its whole allocation, though it is one process.
/// Only srun makes a job step. The shell that salloc opens has a step too, whose id is too large for an int.
Place slurm_place(const Environment& variables) {
  Place place = variables.place("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS");
  const char* step = variables.has("SLURM_STEP_ID") ? "SLURM_STEP_ID" : "SLURM_STEPID";
  const bool in_step =
      variables.has(step) ? variables.number(step).has_value() : place.world_size || place.rank > 0;
  if (!in_step) return {};
  if (!place.world_size) place.world_size = variables.number("SLURM_NTASKS");
  return place;
}

/// From mpirun or srun. mpirun goes first, since it starts its own daemons with srun.
Place cluster_place(const Environment& variables) {
  // A Ray worker inherits those variables from its node's daemon, and they say nothing of the worker.
  if (variables.has("RAY_RAYLET_PID")) return {};
  for (const Place& place :
       {variables.place("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
        variables.place("PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"), slurm_place(variables)})
    if (place.rank) return place;
  return {};
}

/// Lightning exports no rank. On the first node it is the local rank. On the others it may stay unknown until
/// the files of the whole job are read, and so the node's number is kept.
Place lightning_place(const Environment& variables, const Place& torch) {
  ProcessInfo process{
      .local_rank = torch.local_rank,
      .world_size = torch.world_size,
      .node_rank = variables.number("NODE_RANK").value_or(variables.number("GROUP_RANK").value_or(0))};
  fill_in_ranks_by_node({&process}, variables.number("LOCAL_WORLD_SIZE"));
  return {process.rank, process.local_rank, process.world_size, process.node_rank};
}

/// Kubeflow gives each pod one RANK. If Lightning starts several processes in the pod, they all inherit it.
bool rank_may_be_the_pods(const Environment& variables, const Place& torch) {
  return torch.local_rank && !variables.has("LOCAL_WORLD_SIZE") &&
         torch.rank == variables.number("NODE_RANK");
}

/// The innermost launcher has the true rank: torchrun under srun gives eight processes one SLURM_PROCID.
Place place_in(const Environment& variables) {
  const Place torch = variables.torch_place();
  // mp.spawn sets no variable, so what its children have not set themselves describes their parent. But a
  // parent with a local rank is one GPU's process, and its DataLoader workers do belong to its rank.
  const bool spawned = !torch.local_rank && is_spawned(words_in("/proc/self/cmdline"));
  if (spawned) return torch.rank && torch != environment_at_start().torch_place() ? torch : Place{};
  if (torch.rank && !rank_may_be_the_pods(variables, torch)) return torch;
  // A pod's first process may be its only one. Its RANK stands until other files show that it is not.
  if (torch.rank && torch.local_rank == 0)
    return {torch.rank, torch.local_rank, torch.world_size, torch.rank};

  const Place cluster = cluster_place(variables);
  const bool counts_itself = torch.local_rank && torch.world_size;
  const bool outnumbers_cluster =
      counts_itself && cluster.world_size && torch.world_size > cluster.world_size;
  if (cluster.rank && !outnumbers_cluster) return cluster;
  return counts_itself ? lightning_place(variables, torch) : Place{.local_rank = torch.local_rank};
}

/// Says whether anything changed.
bool assign(ProcessInfo& process, const Place& place) {
  const Place before{process.rank, process.local_rank, process.world_size, process.node_rank};
  process.rank = place.rank;
  process.local_rank = place.local_rank;
  process.world_size = place.world_size;
  process.node_rank = place.node_rank;
  return place != before;
}

}  // namespace

void read_rank(ProcessInfo& process) {
  Environment variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) variables.add(*entry);
  assign(process, place_in(variables));
}

bool read_rank_again(ProcessInfo& process) {
  const std::optional<Environment> variables = environment_now();
  if (!variables) return false;
  // Some jobs remove the variables once they have read them.
  const Place place = place_in(*variables);
  return variables->has("WORLD_SIZE") && place.world_size && assign(process, place);
}

void read_scheduler(ProcessInfo& process) {
  struct Scheduler {
    const char *sign, *name, *account, *partition;
  };
  // Kubernetes itself names only the pod. Charts commonly pass these two on, through the downward API.
  constexpr Scheduler kSchedulers[] = {
      {"SLURM_JOB_ID", "SLURM_JOB_NAME", "SLURM_JOB_ACCOUNT", "SLURM_JOB_PARTITION"},
      {"PBS_JOBID", "PBS_JOBNAME", "PBS_ACCOUNT", "PBS_QUEUE"},
      {"LSB_JOBID", "LSB_JOBNAME", "LSB_PROJECT_NAME", "LSB_QUEUE"},
      {"KUBERNETES_SERVICE_HOST", "JOB_NAME", "POD_NAMESPACE", ""}};
  const auto* running =
      std::ranges::find_if(kSchedulers, [](const Scheduler& one) { return !variable(one.sign).empty(); });
  // Slurm's names are the ones that people set by hand.
  const Scheduler& scheduler = running != std::end(kSchedulers) ? *running : kSchedulers[0];
  std::string name = typed_variable(scheduler.name);
  // LSF names a job after its whole command line by default, and arguments may hold secrets.
  if (std::string_view(scheduler.sign) == "LSB_JOBID" && name.find_first_of(" \t\n") != name.npos)
    name.clear();
  const auto chosen = [](const char* ours, const std::string& theirs) {
    return typed_variable(ours).empty() ? theirs : typed_variable(ours);
  };
  process.job_name = chosen("STEPSCOPE_JOB_NAME", name);
  process.account = chosen("STEPSCOPE_ACCOUNT", typed_variable(scheduler.account));
  process.partition = chosen("STEPSCOPE_PARTITION", typed_variable(scheduler.partition));
}

std::string program_name() {
  Words command = words_in("/proc/self/cmdline");
  // A child of multiprocessing runs its parent's script, and names none itself.
  if (is_spawned(command))
    if (Words parents = words_in(sformat("/proc/{}/cmdline", getppid())); !parents.empty())
      command = std::move(parents);
  if (command.empty()) return {};
  const auto base = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  if (base(command[0]).starts_with("python"))
    for (std::size_t i = 1; i < command.size() && command[i] != "-c"; ++i)
      if (command[i - 1] == "-m" || command[i].ends_with(".py")) return base(command[i]);
  return base(command[0]);
}

}  // namespace stepscope::settings
