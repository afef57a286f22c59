// Every finding, one to a line: RULE(id, facts, needs). docs/internals/adding-a-rule.md has an example.
//
//   id     The name of the finding in JSON, of its FindingId, of its function and of its file.
//   facts  What the function takes: RankFacts, JobFacts or KernelFacts.
//   needs  What a recording must hold to show the finding: steps, kernels or counters.
//
// Findings are shown largest gain first. Those with equal gains, or with none, keep the order of this list.
// The file is included once for each use of the list, so it has no include guard.
RULE(input_stall, RankFacts, steps)
RULE(host_stall, RankFacts, steps)
RULE(launch_overhead, RankFacts, steps)
RULE(sync_stall, RankFacts, steps)
RULE(exposed_transfer, RankFacts, steps)
RULE(allocator_stall, RankFacts, steps)
RULE(slow_steps, RankFacts, steps)
RULE(pauses, RankFacts, steps)
RULE(drift, RankFacts, steps)
RULE(slow_startup, RankFacts, steps)
RULE(idle_gaps, RankFacts, steps)
RULE(queued_gaps, RankFacts, kernels)

RULE(hang, JobFacts, steps)
RULE(straggler, JobFacts, steps)
RULE(pipeline_bubble, JobFacts, steps)
RULE(late_arrival, JobFacts, steps)
RULE(moving_lateness, JobFacts, steps)
RULE(exposed_communication, JobFacts, steps)
RULE(memory_growth, JobFacts, counters)
RULE(throttling, JobFacts, counters)

RULE(tensor_cores_unused, KernelFacts, kernels)
RULE(tf32_matrices, KernelFacts, kernels)
RULE(unaligned_shapes, KernelFacts, kernels)
RULE(unfused_attention, KernelFacts, kernels)
RULE(unfused_kernels, KernelFacts, kernels)
RULE(unfused_optimizer, KernelFacts, kernels)
RULE(layout_conversions, KernelFacts, kernels)
RULE(compute_limit, KernelFacts, counters)
RULE(memory_limit, KernelFacts, counters)
RULE(latency_limit, KernelFacts, counters)
RULE(gpu_underutilized, KernelFacts, counters)
RULE(tensor_cores_underused, KernelFacts, counters)
RULE(small_grids, KernelFacts, counters)
RULE(low_occupancy, KernelFacts, counters)
