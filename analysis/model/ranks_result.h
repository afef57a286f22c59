// What comparing a job's ranks with each other shows. An `index` is a position in JobResult::ranks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/counters.h"
#include "trace/step.h"
#include "trace/time.h"

namespace stepscope::analysis {

/// A rank's clock against the first rank's, from the ends of the collectives that both took part in.
struct ClockFit {
  Duration offset{};  ///< How far this rank's clock runs ahead, once both epochs are added.
  /// The differences of the ends that remain after the offset is taken out.
  Duration residual_p05{}, residual_p95{};
  std::int64_t collectives = 0;
  bool weak = true;  ///< Too few collectives, or too wide a residual, to rest an exact figure on.
};

constexpr Duration spread_of(const ClockFit& fit) { return fit.residual_p95 - fit.residual_p05; }

/// One of a rank's steps, set beside its peers'.
struct PeerStep {
  /// The same number on every rank for the same step of the job, from 0.
  std::int32_t column = 0;
  /// How much later than its peers the rank arrived. Empty where nothing could be compared.
  std::optional<float> late_ms;
};

/// When one rank entered the collectives that it shared, against the median of their other ranks.
struct Arrivals {
  std::int64_t collectives = 0, last = 0;  ///< How many it shared, and in how many it came last.
  Duration late{};                         ///< The sum of its late arrivals, in a mean step.
  Duration worst{};                        ///< The longest that it came after another rank,
  std::size_t worst_after = 0;             ///< and that rank's index.
};

struct PeerRank {
  /// Added to a time on this rank's clock, gives the time on the first rank's: the best known, always set.
  Duration shift{};
  std::optional<ClockFit> clock;  ///< Empty for the first rank, and where no collective links the two.
  bool foreign = false;           ///< From another run, and so compared with no other rank.
  bool straggles = false;         ///< It is among the `stragglers`.
  int stage = 0;                  ///< Of a pipeline, from 0, in the order of the ranks.
  /// Exposed communication in a mean step, split in two. Empty where no collective was matched.
  std::optional<Duration> waiting, transferring;
  /// The part of a mean step's idle time in which it waits for its peers on the host.
  IdleCauses at_barrier;
  Arrivals arrivals;
  std::vector<PeerStep> steps;  ///< One for each of RankResult::steps.
};

enum class LateCause : std::uint8_t {
  unknown,
  input,
  host,
  launch,
  sync,
  allocator,
  transfer,
  kernels,
  work
};
constexpr auto names_of(LateCause) {
  return std::to_array<std::string_view>(
      {"unknown", "input", "host", "launch", "sync", "allocator", "transfer", "slower_kernels", "more_work"});
}

struct Straggler {
  std::size_t index = 0;
  Duration late{};  ///< In a mean step.
  std::int64_t late_steps = 0, steps = 0;
  LateCause cause = LateCause::unknown;
  /// What the cause takes in its mean step, and in its median peer's. Empty if it has no punctual peer.
  Duration time{};
  std::optional<Duration> peers_time;
  PerEnum<Counter, float> peers_counters;  ///< Their medians; 0 where not sampled.
};

/// The collectives that we know. Higher values stand for others, which go by their kernels' names.
enum class Operation : std::uint16_t {
  all_reduce,
  all_gather,
  reduce_scatter,
  all_to_all,
  send_recv,
  broadcast,
  reduce,
  gather,
  scatter
};

/// One kind of collective. Counts and times are means for one rank in one step.
struct CollectiveTotal {
  Operation kind{};
  std::string operation;          ///< "AllReduce", "SendRecv", or a short kernel name.
  std::optional<int> group_size;  ///< Ranks that take part.
  double calls = 0;
  Duration time{}, exposed{};
  std::optional<Duration> waiting, transferring;  ///< They add up to `time`; empty with nothing to match.
  std::optional<double> bytes_per_call;
  std::optional<double> algorithm_bandwidth, bus_bandwidth;  ///< Bytes a second while transferring.
};

/// The ranks that a stalled job waits for.
struct Hang {
  std::uint64_t communicator = 0;
  std::string operation;
  std::int64_t sequence = 0;           ///< The collective's number on its communicator, from 1.
  std::vector<int> enqueued, missing;  ///< Rank numbers.
};

/// Where the ranks lose time to each other.
enum class Imbalance : std::uint8_t { unknown, none, straggler, moving, pipeline_bubble };
constexpr auto names_of(Imbalance) {
  return std::to_array<std::string_view>({"unknown", "none", "straggler", "moving", "pipeline_bubble"});
}

struct RankComparison {
  std::vector<PeerRank> ranks;  ///< One for each of JobResult::ranks.
  std::int32_t columns = 0;     ///< One more than the highest PeerStep::column.
  bool numbered = false;        ///< Whether the recordings or their paths gave each rank a number of its own.
  int world_size = 0;           ///< How many ranks the job seems to have had; 0 if nothing says.
  bool pipeline = false;        ///< Whether the ranks are stages that pass micro-batches along.
  std::int64_t steps_compared = 0;  ///< The most steps in which any rank could be set against its peers.
  Imbalance imbalance = Imbalance::unknown;
  /// Set if the others wait for the stragglers on the host, and not in collectives on the GPU. It is how much
  /// shorter a step would be at the pace of the next rank.
  std::optional<Duration> gain_at_barrier;
  std::vector<Straggler> stragglers;         ///< Latest first.
  std::vector<CollectiveTotal> collectives;  ///< Most exposed first.
  std::vector<Hang> hangs;
};

}  // namespace stepscope::analysis
