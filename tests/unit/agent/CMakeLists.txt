# The agent's pure parts join the unit tests. Linking the whole layer would bring its operator new along.
set(parts collectors/counters/host_memory
  collectors/host/contention collectors/host/proc_file collectors/host/sampling_rate collectors/host/stack_table
  counting/call_history counting/gpu_pace counting/step_counter counting/step_pattern
  pipeline/bad_timestamps pipeline/coverage_log pipeline/name_table pipeline/watermark
  policy/governor policy/host_load policy/leak_watch)
list(TRANSFORM parts REPLACE ".+" "${PROJECT_SOURCE_DIR}/agent/\\0.cpp")
target_sources(unit_tests PRIVATE ${parts})
target_link_libraries(unit_tests PRIVATE stepscope::demangler)
