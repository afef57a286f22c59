# The week's GPU-hours, as `stepscope fleet --since 7d` gives them; docs/guide/fleet.md explains.
# Add this file to `rule_files`.
#
# Each process's counters start at 0 and have a `started` label of their own, so they never reset. Their
# growth is therefore the last value, less the value before the week if there was one. increase() would
# lose all that a job did before its first scrape, which for a short job is everything.
groups:
  - name: stepscope-fleet
    interval: 5m
    rules:
      - record: job_part:stepscope_gpu_hours:7d
        expr: |
          sum by (job_id, job_name, user, account, part) (
              max without (instance, job, rank) (max_over_time(stepscope_gpu_seconds_total[7d]))
            - max without (instance, job, rank) (max_over_time(stepscope_gpu_seconds_total[1d] offset 7d))
            or max without (instance, job, rank) (max_over_time(stepscope_gpu_seconds_total[7d]))
          ) / 3600 > 0

      - record: job_cause:stepscope_wasted_gpu_hours:7d
        expr: |
          sum by (job_id, job_name, user, account, cause) (
              max without (instance, job, rank) (max_over_time(stepscope_gpu_wasted_seconds_total[7d]))
            - max without (instance, job, rank) (max_over_time(stepscope_gpu_wasted_seconds_total[1d] offset 7d))
            or max without (instance, job, rank) (max_over_time(stepscope_gpu_wasted_seconds_total[7d]))
          ) / 3600 > 0

      - record: job:stepscope_compute_gpu_hours:7d
        expr: |
          sum by (job_id, job_name, user, account) (
              max without (instance, job, rank) (max_over_time(stepscope_gpu_compute_seconds_total[7d]))
            - max without (instance, job, rank) (max_over_time(stepscope_gpu_compute_seconds_total[1d] offset 7d))
            or max without (instance, job, rank) (max_over_time(stepscope_gpu_compute_seconds_total[7d]))
          ) / 3600 > 0

      - record: job:stepscope_gpu_hours:7d
        expr: sum without (part) (job_part:stepscope_gpu_hours:7d)

      - record: job:stepscope_wasted_gpu_hours:7d
        expr: sum without (cause) (job_cause:stepscope_wasted_gpu_hours:7d)

      # Of the ranks that report. A rank with no agent has no series, and only `stepscope fleet` counts it.
      - record: job:stepscope_unobserved_gpu_hours:7d
        expr: |
          clamp_min(
              job:stepscope_gpu_hours:7d
            - (job:stepscope_wasted_gpu_hours:7d or 0 * job:stepscope_gpu_hours:7d)
            - (job:stepscope_compute_gpu_hours:7d or 0 * job:stepscope_gpu_hours:7d),
          0)

      - record: user:stepscope_wasted_gpu_hours:7d
        expr: sum by (user) (job:stepscope_wasted_gpu_hours:7d)

      - record: account:stepscope_wasted_gpu_hours:7d
        expr: sum by (account) (job:stepscope_wasted_gpu_hours:7d)

      - record: cause:stepscope_wasted_gpu_hours:7d
        expr: sum by (cause) (job_cause:stepscope_wasted_gpu_hours:7d)
