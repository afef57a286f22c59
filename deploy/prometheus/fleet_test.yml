# promtool test rules deploy/prometheus/fleet_test.yml
rule_files: [fleet.yml]
evaluation_interval: 1d

tests:
  - name: only the week's part of each run counts, and each run counts once
    interval: 1d
    input_series:
      # It wastes an hour a day, for longer than the week.
      - {series: 'stepscope_gpu_wasted_seconds_total{job_id="long",cause="input"}', values: 3600+3600x10}
      # One scrape saw it, after it had ended.
      - {series: 'stepscope_gpu_wasted_seconds_total{job_id="short",cause="input"}', values: _x8 1800}
      # Its file has lain there since before the week.
      - {series: 'stepscope_gpu_wasted_seconds_total{job_id="old",cause="input"}', values: 7200x10}
      # A container restarts with the same process id.
      - {series: 'stepscope_gpu_wasted_seconds_total{job_id="again",pid="7",started="1",cause="host"}', values: _x5 3600 7200}
      - {series: 'stepscope_gpu_wasted_seconds_total{job_id="again",pid="7",started="2",cause="host"}', values: _x8 3600}
      # The process learns its rank late, and two exporters offer it.
      - {series: 'stepscope_gpu_wasted_seconds_total{job_id="twice",rank="0",instance="a",cause="host"}', values: _x5 3600}
      - {series: 'stepscope_gpu_wasted_seconds_total{job_id="twice",rank="9",instance="b",cause="host"}', values: _x6 7200}
    promql_expr_test:
      - expr: job:stepscope_wasted_gpu_hours:7d + 0
        eval_time: 10d
        exp_samples:
          - {labels: '{job_id="long"}', value: 7}
          - {labels: '{job_id="short"}', value: 0.5}
          - {labels: '{job_id="again"}', value: 3}
          - {labels: '{job_id="twice"}', value: 2}
